"""The benchmark suite stays within its bounds. Its models are written on first use."""

import onnx
import pytest

import prepare
from liveness import live_bytes
from support import CPU, CUDA, WEBGPU, check_case, parse_model, random_floats, tenon_json

SUITE = prepare.DEPS / "suite"


@pytest.mark.full
@pytest.mark.parametrize(
    "provider",
    [CPU, pytest.param(WEBGPU, marks=pytest.mark.gpu), pytest.param(CUDA, marks=pytest.mark.cuda)],
    ids=lambda provider: provider.id,
)
@pytest.mark.parametrize("model", prepare.MODELS)
def test_suite_model_gives_the_output_of_pytorch(model, provider):
    prepare.provide_suite(SUITE, [model])
    check_case(SUITE / model, provider, "--max-error", prepare.error_bound(model))


@pytest.mark.full
@pytest.mark.parametrize(
    "model", [name for name in prepare.WIDER_MODELS if not name.endswith(prepare.QUANTISED)]
)
def test_wider_suite_model_gives_the_output_of_pytorch(model):
    prepare.provide_suite(SUITE, [model])
    check_case(SUITE / model, CPU, "--max-error", prepare.error_bound(model))


def check_memory(model):
    report = tenon_json("bench", model, "--runs", 1, "--warmup", 0, *WEBGPU.flags)
    assert 0 < report["peak_device_bytes"] - report["weight_bytes"] <= 1.5 * live_bytes(model)


@pytest.mark.full
@pytest.mark.gpu
@pytest.mark.parametrize("model", prepare.MODELS)
def test_suite_model_takes_at_most_half_as_much_again_as_its_live_tensors(model):
    prepare.provide_suite(SUITE, [model])
    check_memory(SUITE / model / "model.onnx")


def test_a_deep_network_takes_at_most_half_as_much_again_as_its_live_tensors(tmp_path):
    blocks = "".join(
        f"a{n} = Conv(x{n}, w) b{n} = Relu(a{n}) c{n} = Conv(b{n}, v) x{n + 1} = Add(c{n}, x{n}) "
        for n in range(12)
    )
    text = f"g (float[1, 16, 40, 40] x0) => (float[1, 16, 40, 40] x12) {{ {blocks} }}"
    weights = {"w": random_floats(64, 16, 1, 1), "v": random_floats(16, 64, 1, 1)}
    onnx.save(parse_model(text, weights), tmp_path / "model.onnx")
    check_memory(tmp_path / "model.onnx")
