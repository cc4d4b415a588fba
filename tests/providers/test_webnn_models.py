"""Whole models run with all their tensor arithmetic on real WebNN, and match ONNX Runtime."""

import onnx
import pytest

import prepare
from browser_cases import KEEPER, decode, describe_folder, read_data_sets
from models import MINILM, exported, hub_file
from models.compare import FLOAT16, FLOAT32, QUANTISED, expected_runs
from models.inputs import SENTENCES, encode
from support import write_case
from webnn_support import WEBNN

pytestmark = pytest.mark.browser

ARITHMETIC = {"Conv", "Gemm", "MatMul", "MatMulNBits", "Softmax", "Erf", "Clip", "ReduceMean"}


def check_model(browser, path, feeds, bound, folder):
    model = onnx.load(path)
    runs = expected_runs(model, feeds)
    write_case(folder, model, feeds, [list(outputs.values()) for _, outputs in runs])
    values = ([describe_folder(browser, folder)], WEBNN, list(KEEPER))
    [answer] = browser.call("harness/folders.js", "runFolders", *values)
    assert answer["refusal"] is None
    for actual, (_, expected) in zip(answer["outputs"], runs, strict=True):
        bound.check(dict(zip(expected, decode(actual), strict=True)), expected)
    # Strict mode leaves the host only constants and shapes.
    assert {node["place"] for node in answer["nodes"]} <= {"webnn", "host", "unused"}
    assert {node["place"] for node in answer["nodes"] if node["opType"] in ARITHMETIC} == {"webnn"}


def test_minilm_embeds_two_shapes_in_one_session(webnn_browser, tmp_path):
    feeds = [encode(SENTENCES[:1]), encode(SENTENCES)]
    check_model(webnn_browser, hub_file(MINILM, "onnx/model.onnx"), feeds, FLOAT32, tmp_path)


@pytest.mark.full
@pytest.mark.parametrize(("precision", "bound"), [("fp16", FLOAT16), ("q4", QUANTISED)])
def test_minilm_with_narrow_weights(webnn_browser, precision, bound, tmp_path):
    path = exported("minilm", precision) / "model.onnx"
    check_model(webnn_browser, path, [encode(SENTENCES)], bound, tmp_path)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "bound"), [("mobilenet_v2", FLOAT32), ("mobilenet_v2_fp16", FLOAT16)]
)
def test_suite_model(webnn_browser, name, bound, tmp_path):
    prepare.provide_suite(prepare.DEPS / "suite", [name])
    folder = prepare.DEPS / "suite" / name
    ports = onnx.load(folder / "model.onnx").graph.input
    names = [port.name for port in ports]
    feeds = [dict(zip(names, each, strict=True)) for each in read_data_sets(folder, "input", ports)]
    check_model(webnn_browser, folder / "model.onnx", feeds, bound, tmp_path)
