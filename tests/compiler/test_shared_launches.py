"""Kernels with several outputs: how few launches they take, with the values of ONNX Runtime."""

import numpy as np
import pytest

from library import Error, Session
from support import WEBGPU_DEFAULT_LIMITS, onnxruntime_outputs, parse_model, random_floats

pytestmark = pytest.mark.library


def launches(text, inputs, provider, weights=None, tolerance=1e-4):
    model = parse_model(text, weights)
    session = Session(model, provider)
    outputs = session.run(inputs).values()
    for actual, wanted in zip(outputs, onnxruntime_outputs(model, inputs), strict=True):
        assert actual.dtype == wanted.dtype
        np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)
    return session.stats().dispatches


def expect(count, wanted, provider):
    """The CPU has no launches to save."""
    assert provider.name == "cpu" or count == wanted


@pytest.mark.parametrize(
    ("name", "dtype", "axis"),
    [("float", np.float32, 1), ("float16", np.float16, 2), ("uint8", np.uint8, 2)],
)
def test_a_concat_of_eight_inputs_is_one_launch_as_bindings_allow(name, dtype, axis, provider):
    """Along the last axis, narrow parts of odd sizes share their words."""
    shapes = [[2, 4, 4] for _ in range(8)]
    for at, shape in enumerate(shapes):
        shape[axis] = at + 1
    inputs = {
        f"x{at}": np.abs(random_floats(*shape, seed=at) * 50).astype(dtype)
        for at, shape in enumerate(shapes)
    }
    ports = ", ".join(f"{name}{shape} x{at}" for at, shape in enumerate(shapes))
    text = f"g ({ports}) => ({name}[2, A, B] y) {{ y = Concat<axis = {axis}>({','.join(inputs)}) }}"
    expect(
        launches(text, inputs, provider), 2 if provider is WEBGPU_DEFAULT_LIMITS else 1, provider
    )


@pytest.mark.parametrize(("rows", "width", "wanted"), [(5, 30, 1), (64, 768, 1), (1, 70000, 2)])
def test_a_norm_also_gives_its_sum(rows, width, wanted, provider):
    """A very long row is split, which takes a second launch."""
    port = f"float[{rows}, {width}]"
    text = f"""g ({port} a, {port} b) => ({port} y, {port} sum) {{
        sum = Add(a, b)
        y = LayerNormalization(sum, scale, shift)
    }}"""
    inputs = {"a": random_floats(rows, width), "b": random_floats(rows, width, seed=1)}
    weights = {"scale": random_floats(width, seed=2), "shift": random_floats(width, seed=3)}
    expect(launches(text, inputs, provider, weights), wanted, provider)


def test_a_float16_output_is_used_as_it_is_given_out(provider):
    text = """g (float16[64] x) => (float16[64] square, float16[64] y) {
        square = Mul(x, x)
        scaled = Mul(square, k)
        whole = Floor(scaled)
        y = Sub(scaled, whole)
    }"""
    session = Session(parse_model(text, {"k": np.float16(1024)}), provider)
    square, y = session.run({"x": np.linspace(1, 2, 64, dtype=np.float16)}).values()
    assert square.min() >= 1  # so its step is 1/1024 or more, and no fraction is left
    np.testing.assert_array_equal(y, 0)
    expect(session.stats().dispatches, 1, provider)


def test_a_side_output_serves_the_kernels_after_its_own(provider):
    text = """g (float[6, 8] a, float[8, 6] b) => (float[8, 8] z) {
        turned = Transpose(a)
        shared = Mul(turned, b)
        y = Softmax<axis = 0>(shared)
        back = Transpose(y)
        z = MatMul(shared, back)
    }"""
    inputs = {"a": random_floats(6, 8), "b": random_floats(8, 6, seed=1)}
    expect(launches(text, inputs, provider), 2, provider)


@pytest.mark.parametrize(("shape", "wanted"), [((3, 7), 1), ((2, 300, 768), 2)])
def test_dynamic_quantisation_takes_two_launches_at_most(shape, wanted, provider):
    text = f"""g (float{list(shape)} x) => (uint8{list(shape)} y, float scale, uint8 zero) {{
        y, scale, zero = DynamicQuantizeLinear(x)
    }}"""
    # Quarters of a step keep every element away from a tie in rounding.
    x = (np.random.default_rng(0).integers(-100, 155, shape) + 0.25).astype(np.float32)
    x.flat[:2] = -100, 155
    expect(launches(text, {"x": x}, provider), wanted, provider)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("int32", np.int32)])
def test_two_reductions_of_one_input_share_a_launch(axis, name, dtype, provider):
    text = f"""g ({name}[9, 40] x) => ({name}[A, B] y) <int64[1] axes = {{{axis}}}> {{
        most = ReduceMax(x, axes)
        sum = ReduceSum(x, axes)
        y = Sub(most, sum)
    }}"""
    expect(launches(text, {"x": (random_floats(9, 40) * 9).astype(dtype)}, provider), 1, provider)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_reduction_goes_on_to_the_elements_that_it_scales(axis, provider):
    text = f"""g (float[3, 20, 12] x) => (float[3, 20, 12] y) <int64[1] axes = {{{axis}}}> {{
        least = ReduceMin(x, axes)
        y = Sub(x, least)
    }}"""
    expect(launches(text, {"x": random_floats(3, 20, 12)}, provider), 1, provider)


def test_maps_of_different_sizes_share_a_launch_and_keep_their_checks(provider):
    text = """g (float[300, 4] a, float[7] b, int64[3] at)
        => (float[300, 4] x, bool[7] y, float[3] z) {
        x = Exp(a)
        y = IsNaN(b)
        z = Gather(b, at)
    }"""
    inputs = {"a": random_floats(300, 4), "b": random_floats(7), "at": np.int64([6, -7, 2])}
    expect(launches(text, inputs, provider), 1, provider)
    with pytest.raises(Error, match="Gather"):
        Session(parse_model(text), provider).run({**inputs, "at": np.int64([0, 7, 0])})


def dense_block(layers, read):
    parts, body = ["x0"], "x0 = Conv(x, w0)"
    for at in range(1, layers + 1):
        body += f" c{at} = Concat<axis = 1>({','.join(parts)}) {read.format(at=at)}"
        parts.append(f"x{at}")
    return f"""g (float[1, 8, 6, 6] x) => (float[1, C, 1, 1] y) {{
        {body} all = Concat<axis = 1>({",".join(parts)}) y = GlobalMaxPool(all) }}"""


def dense_weights(layers):
    return {
        f"w{at}": random_floats(8, 8 * max(at, 1), 1, 1, seed=at) / 4 for at in range(layers + 1)
    }


def test_a_dense_block_copies_nothing(provider):
    text = dense_block(6, "r{at} = Relu(c{at}) x{at} = Conv(r{at}, w{at})")
    count = launches(text, {"x": random_floats(1, 8, 6, 6)}, provider, dense_weights(6))
    assert count <= 1 + 1 + 2 * 6 + 1  # the input is also made channels-last


def test_a_layer_may_read_the_concat_that_it_extends(provider):
    """WebGPU cannot bind that buffer for both, so some parts are copied."""
    text = dense_block(4, "x{at} = Conv(c{at}, w{at})")
    count = launches(text, {"x": random_floats(1, 8, 6, 6)}, provider, dense_weights(4))
    assert count <= 1 + 1 + 2 * 4 + 1


def test_a_part_may_be_computed_from_its_neighbour(provider):
    text = """g (float[4, 6] x) => (float[4, 18] y) {
        a = Softmax(x)
        b = Softmax<axis = 0>(a)
        c = Add(a, b)
        y = Concat<axis = 1>(c, a, b)
    }"""
    assert launches(text, {"x": random_floats(4, 6)}, provider) <= 5


def test_two_kernels_may_bind_the_same_buffers_and_write_different_ones(provider):
    """The maps and the matmul all bind y, x and z, but only the maps write z."""
    text = """g (float[4, 4] x) => (float[8, 4] y, float[4, 4] z) {
        a = Sin(x) z = Cos(x) b = MatMul(x, z) y = Concat<axis = 0>(a, b)
    }"""
    expect(launches(text, {"x": random_floats(4, 4)}, provider), 2, provider)
