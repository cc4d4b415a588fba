"""The Python package with PyTorch's tensors, on the host and on a real card."""

import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from python_package import UPSCALER, negation, tenon
from support import onnxruntime_outputs, random_floats

pytestmark = pytest.mark.library
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
SLOW_CYCLES = 200_000_000  # about a tenth of a second


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(
    params=[
        pytest.param("cpu", marks=pytest.mark.full),
        pytest.param("cuda", marks=pytest.mark.cuda),
    ]
)
def name(request):
    return request.param


def kept_output(session, x, name):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y", name)
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0]


@pytest.mark.parametrize("kind", ["float", "float16", "bfloat16", "int64"])
def test_tensors_go_in_and_come_out_with_no_copy(torch, name, kind):
    session = negation(f"{kind}[A, B]", name)
    x = torch.tensor(GRID, device=name).to(getattr(torch, kind))
    before = session.get_devices()[0]["downloaded_bytes"]
    value = kept_output(session, x + 1, name)
    y = torch.from_dlpack(value)
    assert (y.device.type, y.dtype, y.data_ptr()) == (name, x.dtype, value.data_ptr())
    assert session.get_devices()[0]["downloaded_bytes"] == before
    kept_output(session, x, name)
    del session, value
    gc.collect()
    assert_array_equal(y.float().cpu().numpy(), -GRID - 1)


def test_tensors_are_bound_whole_or_by_their_address(torch, name):
    session = negation("float[A, B]", name)
    x, y, z = (torch.tensor(GRID, device=name) for _ in range(3))
    binding = session.io_binding()
    binding.bind_input("x", name, 0, np.float32, x.shape, x.data_ptr())
    binding.bind_ortvalue_output("y", y)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.bind_output("y", name, 0, np.float32, z.shape, z.data_ptr())
    session.run_with_iobinding(binding)
    results = [y.cpu().numpy(), z.cpu().numpy(), *binding.copy_outputs_to_cpu()]
    assert_array_equal(results, [-GRID] * 3)


def test_empty_tensors_and_slices_are_taken(torch, name):
    session, x = negation("float[A, B]", name), torch.tensor(GRID, device=name)
    assert torch.from_dlpack(kept_output(session, x[:0], name)).shape == (0, 6)
    assert_array_equal(session.run(None, {"x": x[2:]})[0], -GRID[2:])


@pytest.mark.full
def test_a_strided_tensor_of_a_type_that_numpy_lacks_is_copied(torch):
    x = torch.tensor(GRID).bfloat16()[:, ::2].T
    (y,) = negation("bfloat16[A, B]").run(None, {"x": x})
    assert_array_equal(y.astype(np.float32), -GRID[:, ::2].T)


def test_a_value_shares_a_tensor_with_no_session(torch, name):
    x = torch.tensor(GRID, device=name)
    value = tenon.OrtValue.from_dlpack(x)
    assert (value.device_name(), value.data_ptr()) == (name, x.data_ptr())
    assert_array_equal(negation("float[A, B]", name).run(None, {"x": value})[0], -GRID)


@pytest.mark.cuda
def test_synchronize_inputs_waits_for_the_programs_own_kernels(torch):
    session, x = negation("float[A, B]", "cuda"), torch.zeros(4, 6, device="cuda")
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.data_ptr())
    binding.bind_output("y")
    for step in (1, 2):
        torch.cuda._sleep(SLOW_CYCLES)
        x += 1
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        assert_array_equal(binding.copy_outputs_to_cpu()[0], np.full((4, 6), -step))


@pytest.mark.cuda
def test_a_strided_tensor_on_the_card_is_refused(torch):
    with pytest.raises(ValueError, match="contiguous"):
        negation("float[A, B]", "cuda").run(None, {"x": torch.tensor(GRID, device="cuda").T})


@pytest.mark.cuda
@pytest.mark.parametrize("stream_kind", ["default", "own", "shared"])
def test_a_run_waits_for_the_kernel_that_fills_its_input(torch, stream_kind):
    stream = torch.cuda.default_stream() if stream_kind == "default" else torch.cuda.Stream()
    options = {"user_compute_stream": str(stream.cuda_stream)} if stream_kind == "shared" else {}
    with torch.cuda.stream(stream):
        x = torch.zeros(4, 6, device="cuda")
        session = negation("float[A, B]", ("CUDAExecutionProvider", options))
        session.run(None, {"x": x})
        x += 1
        torch.cuda._sleep(SLOW_CYCLES)
        x += 1
        assert_array_equal(session.run(None, {"x": x})[0], np.full((4, 6), -2))


@pytest.mark.cuda
def test_a_ported_program_runs_a_trained_model_on_the_card():
    options = {"device_id": 0, "use_tf32": False, "cudnn_conv_algo_search": "DEFAULT"}
    session = tenon.InferenceSession(UPSCALER, providers=[("CUDAExecutionProvider", options)])
    assert session.get_providers() == ["CUDAExecutionProvider", "CPUExecutionProvider"]
    assert "CUDAExecutionProvider" in tenon.get_available_providers()
    feed = {"picture": random_floats(1, 3, 12, 20)}
    results = pickle.loads(pickle.dumps(session)).run(None, feed)
    assert_allclose(results, onnxruntime_outputs(UPSCALER, feed), atol=1e-4)
