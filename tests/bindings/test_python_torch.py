"""The Python package with PyTorch's tensors, on the host and on a real card."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from python_package import UPSCALER, negation, open_session, tenon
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


@pytest.fixture(params=["default", "own"])
def stall(torch, request):
    """Runs the test on one of PyTorch's streams, and gives a call that holds that stream up.

    A kernel's first launch waits for the card, so each test repeats its work.
    """
    stream = torch.cuda.default_stream() if request.param == "default" else torch.cuda.Stream()
    with torch.cuda.stream(stream):
        yield lambda: torch.cuda._sleep(SLOW_CYCLES)


@pytest.mark.cuda
@pytest.mark.parametrize("way", ["dlpack", "address"])
def test_shared_memory_is_not_reused_while_a_kernel_reads_a_dropped_output(torch, stall, way):
    session, copy = negation("float[A, B]", "cuda"), torch.zeros(4, 6, device="cuda")
    for step in (1, 2, 3):
        value = kept_output(session, GRID + step, "cuda")
        if way == "address":
            data = (value.data_ptr(), False)
            interface = {"shape": (4, 6), "typestr": "<f4", "data": data, "version": 2}
            y = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
        else:
            y = torch.from_dlpack(value)
        stall()
        copy.copy_(y)
        del value, y
        kept_output(session, GRID * 0, "cuda")
        assert_array_equal(copy.cpu().numpy(), -GRID - step)


def bind_x(binding, x, way):
    if way == "address":
        binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.data_ptr())
    else:
        binding.bind_ortvalue_input("x", tenon.OrtValue.from_dlpack(x) if way == "value" else x)


@pytest.mark.cuda
@pytest.mark.parametrize("way", ["address", "tensor", "value"])
def test_shared_memory_is_read_after_the_kernels_that_write_a_bound_input(torch, stall, way):
    session, x = negation("float[A, B]", "cuda"), torch.zeros(4, 6, device="cuda")
    binding = session.io_binding()
    bind_x(binding, x, way)
    binding.bind_output("y")
    for step, options in enumerate([None, None, tenon.RunOptions()], 1):
        stall()
        x += 1
        session.run_with_iobinding(binding, options)
        assert_array_equal(binding.copy_outputs_to_cpu()[0], np.full((4, 6), -step))


@pytest.mark.cuda
def test_shared_memory_in_a_bound_sequence_is_read_after_the_kernels_that_write_it(torch, stall):
    text = (
        "g (seq(float[4, 6]) x, int64 at) => (float[4, 6] y) { t = SequenceAt(x, at) y = Neg(t) }"
    )
    session, x = open_session(text, "cuda"), torch.zeros(4, 6, device="cuda")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", [x])
    binding.bind_cpu_input("at", np.int64(0))
    binding.bind_output("y")
    for step in (1, 2, 3):
        stall()
        x += 1
        session.run_with_iobinding(binding)
        assert_array_equal(binding.copy_outputs_to_cpu()[0], np.full((4, 6), -step))


@pytest.mark.cuda
def test_shared_memory_is_written_after_the_kernels_that_read_a_bound_output(torch, stall):
    session = negation("float[A, B]", "cuda")
    y, copy = (torch.zeros(4, 6, device="cuda") for _ in range(2))
    binding = session.io_binding()
    binding.bind_ortvalue_output("y", y)
    for step in (0, 1, 2):
        binding.bind_cpu_input("x", np.full((4, 6), step + 1, np.float32))
        stall()
        copy.copy_(y)
        session.run_with_iobinding(binding)
        assert_array_equal(copy.cpu().numpy(), np.full((4, 6), -step))


@pytest.mark.cuda
def test_shared_memory_is_copied_in_order_with_the_kernels_that_use_it(torch, stall):
    session, copy = negation("float[A, B]", "cuda"), torch.zeros(4, 6, device="cuda")
    value = kept_output(session, -GRID, "cuda")
    y = torch.from_dlpack(value)
    for _ in range(3):
        stall()
        y += 1
        assert_array_equal(value.numpy(), GRID + 1)
        stall()
        y += 1
        assert_array_equal(session.run(None, {"x": value})[0], -GRID - 2)
        stall()
        copy.copy_(y)
        value.update_inplace(GRID)
        assert_array_equal(copy.cpu().numpy(), GRID + 2)


@pytest.mark.cuda
def test_a_wait_for_the_card_spoils_no_graph_that_another_thread_captures():
    session = tenon.InferenceSession(UPSCALER, providers=[("cuda", {"use_tf32": False})])
    feeds = [{"picture": random_floats(1, 3, 12, width)} for width in (8, 12, 16, 20)]
    binding = session.io_binding()
    with ThreadPoolExecutor() as pool:
        # A shape that comes again is captured.
        work = pool.submit(lambda: [[session.run(None, f) for _ in range(3)][-1] for f in feeds])
        while not work.done():
            binding.synchronize_inputs()
    for feed, results in zip(feeds, work.result(), strict=True):
        assert_allclose(results, onnxruntime_outputs(UPSCALER, feed), atol=1e-4)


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
