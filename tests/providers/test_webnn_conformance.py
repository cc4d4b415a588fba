"""On real WebNN, ONNX's operator tests pass but for those that conformance/webnn.txt lists."""

import shutil

import onnx
import pytest

from browser_cases import run_folders
from operator_docs import NODE_TESTS, read_exceptions
from test_conformance import (
    SHAPE_OPERATORS,
    TESTS,
    TEXT_OPERATORS,
    behind_identities,
    deviation,
    load_model,
)
from webnn_support import WEBNN

pytestmark = pytest.mark.browser

LEAST_PASSING = 1560
LEAST_COMPUTED = 1240


def test_exactly_the_listed_tests_do_not_pass(webnn_browser):
    exceptions = read_exceptions("webnn")
    results = run_folders(webnn_browser, [NODE_TESTS / name for name in TESTS], WEBNN)
    changes = [
        f"{name}: {change}"
        for name, result in zip(TESTS, results, strict=True)
        if (change := deviation(result, exceptions.get(name)))
    ]
    assert not changes, "\n".join(changes)
    assert set(exceptions) <= set(TESTS)
    assert sum(result["passed"] for result in results) >= LEAST_PASSING


def has_elements(value):
    return all(dim.dim_value or dim.dim_param for dim in value.type.tensor_type.shape.dim)


@pytest.mark.full
def test_the_tests_that_pass_compute_their_data_on_webnn(webnn_browser, tmp_path):
    """Only shapes, constants, text and empty tensors may leave WebNN nothing to compute."""
    passing = sorted(set(TESTS) - set(read_exceptions("webnn")))
    webnn_browser.url(tmp_path)
    for name in passing:
        shutil.copytree(NODE_TESTS / name, tmp_path / name)
        onnx.save(behind_identities(load_model(name)), tmp_path / name / "model.onnx")
    results = run_folders(webnn_browser, [tmp_path / name for name in passing], WEBNN)
    unexplained, computed = [], 0
    for name, result in zip(passing, results, strict=True):
        assert result["passed"], f"{name}: {result['message']}"
        graph = load_model(name).graph
        if any(node["place"] == "webnn" for node in result["nodes"][: len(graph.node)]):
            computed += 1
        elif all(map(has_elements, (*graph.input, *graph.output))) and graph.input:
            on_host = SHAPE_OPERATORS | TEXT_OPERATORS
            unexplained += [name] * on_host.isdisjoint(node.op_type for node in graph.node)
    assert not unexplained
    assert computed >= LEAST_COMPUTED
