"""tenon_run_options.output_contexts, and how tenon_webgpu_get_stretches finds an output."""

from ctypes import byref, c_int64, c_uint64

import numpy as np
import pytest
from onnx import TensorProto

import library
from c_api import WebGpuBuffer
from library import Context, Session, Tensor, api, array_of, check, created
from support import CPU, WEBGPU, parse_model, random_floats

pytestmark = pytest.mark.library

KINDS = """g (float[N] x, double[N] d) => (float[N] y, double[N] e, int64[1] shape, float[N] same) {
    y = Neg(x)
    e = Mul(d, d)
    shape = Shape(x)
    same = Identity(x)
}"""
CACHE = """g (float[B, P, 4] past, float[B, T, 4] x) => (float[B, L, 4] present, float[B, T, 4] y) {
    y = Neg(x)
    present = Concat<axis = 1>(past, y)
}"""
X, D = random_floats(5), random_floats(5, dtype=np.float64)


def stretches(tensor):
    buffer, count, pitch = WebGpuBuffer(), c_uint64(), c_uint64()
    check(api().webgpu_get_stretches(tensor.handle, byref(buffer), byref(count), byref(pitch)))
    return buffer, count.value, pitch.value


def read_stretches(tensor, context):
    """The elements, found in the whole buffer as a host would find them."""
    buffer, count, pitch = stretches(tensor)
    size = (count - 1) * pitch + buffer.bytes
    whole = WebGpuBuffer(buffer=buffer.buffer, offset=buffer.offset)
    form = (TensorProto.UINT8, array_of(c_int64, [size]), 1)
    stored = np.asarray(
        Tensor(created(api().webgpu_wrap_buffer, context.handle, byref(whole), *form))
    )
    parts = [stored[at * pitch :][: buffer.bytes] for at in range(count)]
    return np.concatenate(parts).view(tensor.dtype).reshape(tensor.shape)


@pytest.mark.parametrize("places", ["gggg", "----", "cccc", "g-g-", "-gcg"])
@pytest.mark.parametrize("keep_on_device", [False, True])
def test_each_output_goes_to_its_context_wherever_it_was_computed(places, keep_on_device):
    contexts = {"g": Context(WEBGPU), "c": Context(CPU), "-": None}
    session = Session(parse_model(KINDS), contexts["g"], fallback=contexts["c"])
    wanted = [contexts[letter] for letter in places]
    outputs = session.run_placed({"x": X, "d": D}, wanted, keep_on_device=keep_on_device).values()
    assert [output.is_on_device for output in outputs] == [letter == "g" for letter in places]
    for output, expected in zip(outputs, (-X, D * D, [5], X), strict=True):
        np.testing.assert_array_equal(np.asarray(output), expected)


def test_a_context_that_is_not_the_sessions_is_refused():
    session = Session(parse_model(CACHE), WEBGPU)
    feed = {"past": random_floats(2, 1, 4), "x": random_floats(2, 1, 4)}
    with pytest.raises(library.Error, match="output context 1 is not one of the session's"):
        session.run_placed(feed, [session.context, Context(WEBGPU)])
    np.testing.assert_array_equal(session.run(feed)["y"], -feed["x"])


@pytest.mark.parametrize("batch", [1, 3])
def test_a_cache_grows_in_place_beside_an_output_on_the_host(batch):
    session = Session(parse_model(CACHE), context := Context(WEBGPU))
    expected = cache = np.zeros((batch, 0, 4), np.float32)
    buffers = set()
    for step in range(4):
        x = random_floats(batch, 1, 4, seed=step)
        cache, y = session.run_placed({"past": cache, "x": x}, [context, None]).values()
        expected = np.concatenate([expected, -x], axis=1)
        assert cache.is_on_device and not y.is_on_device
        buffer, count, pitch = stretches(cache)
        buffers.add(buffer.buffer)
        assert (count, buffer.bytes) == (batch, expected[0].nbytes) and pitch > buffer.bytes
        np.testing.assert_array_equal(read_stretches(cache, context), expected)
    assert len(buffers) == 1
    status = api().webgpu_get_buffer(cache.handle, byref(WebGpuBuffer()))
    assert (status == 0) == (batch == 1)

    # With the places swapped, the cache arrives without its gaps, and its past stays as it was.
    last, y = session.run_placed({"past": cache, "x": x}, [None, context]).values()
    assert y.is_on_device and not last.is_on_device
    np.testing.assert_array_equal(np.asarray(last), np.concatenate([expected, -x], axis=1))
    np.testing.assert_array_equal(np.asarray(cache), expected)


@pytest.mark.parametrize("shape", [(2, 3, 4), (0, 3, 4), (2, 0, 4)])
def test_a_dense_or_empty_tensor_is_one_stretch(shape):
    session = Session(parse_model(CACHE), context := Context(WEBGPU))
    x = random_floats(*shape)
    present, y = session.run_placed({"past": x, "x": x}, [context, context]).values()
    for tensor in [y] if x.size else [y, present]:
        buffer, count, pitch = stretches(tensor)
        assert (count, buffer.bytes, pitch) == (1, x.nbytes, x.nbytes)


def test_a_tensor_on_the_host_has_no_stretches():
    with pytest.raises(library.Error, match="not on a WebGPU device"):
        stretches(Tensor.of(X))
