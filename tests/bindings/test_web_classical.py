"""What the real exporters of classical models write gives ONNX Runtime's results in a page."""

import math

import numpy as np
import pytest

from models.classical import EXPORTS, exported
from models.test_classical import check_output
from support import onnxruntime_outputs
from test_web_pages import plain_data

pytestmark = [pytest.mark.browser, pytest.mark.filterwarnings("ignore")]


def element(value):
    return int(value["bigint"]) if isinstance(value, dict) else value


def as_in_python(output):
    if isinstance(output, list):
        return [{element(key): value for key, value in entries} for entries in output]
    dtype = object if output["type"] == "string" else output["type"]
    return np.array(list(map(element, output["data"])), dtype).reshape(output["dims"])


def predict(browser, path, name, place, keeps_page):
    model, inputs = exported(name)
    path.write_bytes(model.SerializeToString())
    feeds = plain_data(inputs)
    if inputs["X"].dtype.kind == "f":
        feeds["X"]["data"] = [None if math.isnan(each) else each for each in feeds["X"]["data"]]
    values = (browser.url(path), feeds, {"executionProviders": [place]})
    return browser.call("classical.js", "predict", *values, keeps_page=keeps_page)


@pytest.fixture(scope="module", params=["wasm", pytest.param("webgpu", marks=pytest.mark.full)])
def results(request, browser, tmp_path_factory):
    """The provider, and each model's result on it. They share one page."""
    folder = tmp_path_factory.mktemp("classical")
    return request.param, {
        name: predict(browser, folder / f"{name}.onnx", name, request.param, keeps_page=at > 0)
        for at, name in enumerate(EXPORTS)
    }


@pytest.mark.parametrize("name", EXPORTS)
def test_an_exported_model_gives_the_results_of_onnxruntime(results, name):
    place, by_name = results
    assert place in by_name[name]["places"]
    outputs = zip(by_name[name]["outputs"], onnxruntime_outputs(*exported(name)), strict=True)
    for actual, expected in outputs:
        check_output(as_in_python(actual), expected)
