"""ONNX's operator tests and the graphs of cases/ end in Chromium as they do natively."""

import zlib

import pytest
from onnx import helper

from browser_cases import WASM, WEBGPU, run_folders
from operator_docs import NODE_TESTS, read_exceptions
from support import make_model, random_floats, write_case
from test_cases import CASES
from test_conformance import TESTS, deviation

pytestmark = pytest.mark.browser

OPTIONS = {"cpu": WASM, "webgpu": WEBGPU}
# Outside the full tests, WebGPU runs one in this many, since a software adapter compiles slowly.
GPU_SHARE = 48
GPU_SAMPLE = [name for name in TESTS if zlib.crc32(f"browser {name}".encode()) % GPU_SHARE == 0]
# The cases that take it several seconds each.
SLOW_ON_GPU = {
    "concat_empty_then_growing",
    "conv_same_pad_strided",
    "dispatch_16m_elements",
    "fusion_second_consumer",
    "gated_delta_layer",
    "matmul_batch_broadcast",
    "resize_cubic_antialias",
    "same_tensor_both_operands",
}


@pytest.mark.parametrize(
    ("provider", "names"),
    [
        pytest.param("cpu", TESTS, id="wasm"),
        pytest.param("webgpu", GPU_SAMPLE, id="webgpu-share"),
        pytest.param("webgpu", TESTS, id="webgpu-whole", marks=pytest.mark.full),
    ],
)
def test_exactly_the_listed_tests_do_not_pass(browser, provider, names):
    exceptions = read_exceptions(provider)
    results = run_folders(browser, [NODE_TESTS / name for name in names], OPTIONS[provider])
    changes = [
        f"{name}: {change}"
        for name, result in zip(names, results, strict=True)
        if (change := deviation(result, exceptions.get(name)))
    ]
    assert not changes, "\n".join(changes)


def hard_graphs():
    for case in CASES:
        marks = [pytest.mark.full] if case.name in SLOW_ON_GPU else []
        yield pytest.param(case, WASM, id=f"{case.name}-wasm")
        yield pytest.param(case, WEBGPU, id=f"{case.name}-webgpu", marks=marks)


@pytest.mark.parametrize(("case", "options"), list(hard_graphs()))
def test_hard_graph_gives_the_recorded_outputs(browser, case, options):
    [result] = run_folders(browser, [case], options)
    assert result["passed"], result["message"]


def test_judge_notices_a_wrong_value_type_or_shape(browser, tmp_path):
    x = random_floats(2, 3)
    model = make_model(helper.make_node("Neg", ["x"], ["y"]), {"x": x})
    outputs = [-x * 1.0005, -x * 1.002, -x.astype("float64"), -x.reshape(3, 2)]
    folders = [
        write_case(tmp_path / str(number), model, {"x": x}, [y]) for number, y in enumerate(outputs)
    ]
    outcomes = [result["outcome"] for result in run_folders(browser, folders, WASM)]
    assert outcomes == ["passed", "wrong", "wrong", "wrong"]
