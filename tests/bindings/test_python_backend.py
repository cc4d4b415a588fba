"""ONNX's own test runner drives the Python package."""

import unittest
import warnings
import zlib

import pytest

from operator_docs import NODE_TESTS, read_exceptions
from python_package import UPSCALER, backend, tenon

pytestmark = pytest.mark.library
# `tenon test` passes these. The runner allows 1e-7, where the recorded zeros of the first two are
# 1.9e-7, and it cannot compare a sequence that holds a scalar.
RUNNER_FAULTS = {
    "test_dft_inverse": "Max absolute difference among violations: 1.9073487e-07",
    "test_dft_inverse_opset19": "Max absolute difference among violations: 1.9073487e-07",
    "test_loop16_seq_none": "len() of unsized object",
    # Its recorded result is rounded to float16 after each node, and Tenon's only after each kernel.
    "test_attention_4d_causal_fp16_expanded": "among violations: 0.0004883",
}
# These spell out Log(ReduceSum(Exp)), whose sum rounds to 1, but expect LogSoftmax's own digits.
RUNNER_FAULTS |= {
    f"test_logsoftmax_small_log_probability_{kind}_axis_{axis}_expanded{version}": f": {lost}"
    for kind, lost in (("float32", "3.0459958e-08"), ("float64", "8.49670851e-18"))
    for axis in (0, 1, -1)
    for version in ("", "_ver18")
}


@pytest.fixture(scope="module")
def node_cases():
    """The runner's operator tests. Its others would download models."""
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test import BackendTest

        return BackendTest(backend.TenonBackend).test_cases["OnnxBackendNodeModelTest"]


@pytest.mark.parametrize(("name", "share"), [("cpu", 1), ("webgpu", 40)])
def test_onnxs_runner_passes_all_but_the_listed_tests(node_cases, name, share, monkeypatch):
    # The runner knows only the devices CPU and CUDA.
    prepare = backend.prepare
    monkeypatch.setattr(backend.TenonBackend, "prepare", lambda model, _: prepare(model, name))
    tests = sorted({folder.name for folder in NODE_TESTS.iterdir()} - set(read_exceptions(name)))
    chosen = [test for test in tests if zlib.crc32(test.encode()) % share == 0]
    result = unittest.TestResult()
    unittest.TestSuite(node_cases(f"{test}_cpu") for test in chosen).run(result)
    failures = {
        test.id().rpartition(".")[2].removesuffix("_cpu"): text
        for test, text in result.failures + result.errors
    }
    assert failures.keys() == RUNNER_FAULTS.keys() & chosen, failures
    assert all(RUNNER_FAULTS[test] in text for test, text in failures.items()), failures
    assert result.testsRun == len(chosen) > 1200 / share and not result.skipped


def test_devices_are_supported_if_their_provider_is_available():
    assert [backend.supports_device(name) for name in ("CPU", "WEBGPU", "TPU")] == [
        True,
        True,
        False,
    ]


def test_a_missing_device_is_refused_and_not_replaced_by_the_cpu():
    with pytest.raises(tenon.errors.Unavailable, match="tpu"):
        backend.prepare(UPSCALER, "TPU")
