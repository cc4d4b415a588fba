"""Masks, windows and padding in attention, and what NaN and infinities may reach."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from ops_cases import bools, case, f32, floats, given, grid, i64, microsoft, reference, suite, write
from support import WEBGPU, save_array, save_model, tenon

LOWEST = np.finfo(np.float32).min


def heads(queries, keys, size=8):
    """Four heads of queries share two of keys and values."""
    shapes = (2, 4, queries, size), (2, 2, keys, size), (2, 2, keys, size)
    return [floats(*shape, low=-3, high=3, seed=seed) for seed, shape in enumerate(shapes)]


@suite
def test_attention_composes_its_masks_and_windows():
    masks = [None, bools(5, 7), np.where(bools(2, 1, 5, 7), floats(7), np.float32(-np.inf))]
    for options in grid(
        is_causal=[0, 1], left_window_size=[None, 0, 2], right_window_size=[None, 1]
    ):
        for mask in masks:
            for counts in (None, i64(7, 3), i64(0, 6)):
                operands = *heads(5, 7), mask, None, None, counts
                yield case("Attention", *operands, opset=25, oracle=reference, **options)
        q, k, v = heads(7, 2)
        yield case("Attention", q, k, v, opset=25, oracle=reference, **options)
        yield case("Attention", q, k, v, None, k, v, opset=25, oracle=reference, **options)


@suite
def test_attention_caps_before_it_masks_and_gives_each_stage():
    mask = np.where(bools(3, 6), floats(3, 6), np.float32(-np.inf))
    mask[1] = -np.inf
    for mode in range(4):
        options = {"softcap": 1.5, "qk_matmul_output_mode": mode, "outputs": (0, 3)}
        # ONNX's evaluator caps in mode 0 too, against its own text.
        oracle = {"oracle": reference} if mode else {}
        yield case("Attention", *heads(3, 6), mask, opset=24, **oracle, **options)
    yield case("Attention", *heads(3, 6), opset=24, scale=0.0, oracle=reference)


@suite
def test_nan_in_a_query_gives_nan_unless_it_sees_no_key():
    for queries in (2, 9):
        for size in (8, 6):
            q, k, v = heads(queries, 7, size)
            q[0, :, :, 0] = np.nan
            mask = np.ones((queries, 7), bool)
            mask[0], mask[1, 3] = False, False
            yield case("Attention", q, k, v, mask, opset=24, oracle=reference)
            yield case(
                "Attention", q, k, v, None, None, None, i64(3, 7), opset=24, oracle=reference
            )


def grouped(length, past, last, total, positions=None, counts=None, **options):
    batch = len(last)
    q, k, v = (floats(batch, length, width, seed=width) for width in (64, 32, 32))
    caches = [floats(batch, 2, past, 16, seed=seed) for seed in range(2)]
    angles = floats(12, 8)
    later = [] if counts is None else [None] * 6 + [np.int32(counts)]
    operands = q, k, v, *caches, np.int32(last), np.int32(total), np.cos(angles), np.sin(angles)
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3, **options}
    return microsoft("GroupQueryAttention", *operands, positions, *later, **options)


def with_valid_rows(one, rows):
    """ONNX Runtime leaves the rows of padding unspecified."""
    model, _ = one.build()
    model.graph.node[0].output[0] = "all"
    bounds = ", ".join(f"x{len(one.operands) + at}" for at in range(3))
    cut = onnx.parser.parse_node(f"y0 = Slice(all, {bounds})")
    one.operands += [i64(0), i64(rows), i64(1)]
    one.nodes = [model.graph.node[0], cut]
    return one


@suite
def test_group_query_attention_heeds_its_lengths():
    for options in grid(local_window_size=[None, 2]):
        yield grouped(1, 6, [3], 7, **options)
        yield grouped(2, 6, [4], 8, **options)
        yield grouped(5, 0, [1], 5, **options)
        yield grouped(5, 8, [1, 4], 5, **options)
        yield with_valid_rows(grouped(3, 8, [4, 1], 8, counts=[3, 2], **options), 2)
        yield with_valid_rows(grouped(4, 8, [1], 4, counts=[1], **options), 1)
    yield grouped(3, 0, [2, 2], 3, i64([5, 1, 2], [3, 3, 3]))
    yield with_valid_rows(grouped(3, 8, [1], 8, i64([5, 1, 99]), counts=[2]), 2)


@suite
def test_finite_extremes_and_masked_scores_come_out_right():
    row = f32(LOWEST, LOWEST, LOWEST)
    yield case("ReduceMax", row)
    yield case("ReduceMin", -row)
    yield case("ReduceMax", f32(-np.inf, -np.inf))
    yield case(
        "MaxPool",
        row[None, None],
        kernel_shape=[2],
        pads=[1, 1],
        oracle=given(np.full((1, 1, 4), LOWEST)),
    )
    yield case("Softmax", f32([-np.inf, 1, 2, -np.inf], [LOWEST, -np.inf, LOWEST, -np.inf]))
    for queries in (1, 9):
        mask = np.where(bools(queries, 7), LOWEST, -np.inf).astype(np.float32)
        mask[:, 0] = LOWEST
        yield case("Attention", *heads(queries, 7), mask, opset=24, oracle=reference)


def test_wgsl_reductions_compare_bits_and_name_no_constant_infinity(in_tmp_path):
    """Metal compiles with fast math, which may drop an operation on a known infinity."""
    text = """g (float[1, 4, 9] x) => (float[] y, float[] z) {
        y = ReduceMax(x)
        z = MaxPool<kernel_shape = [3], pads = [1, 1]>(x)
    }"""
    inputs = "--input", save_array(floats(1, 4, 9))
    tenon("run", save_model(text), *inputs, *WEBGPU.flags, "--dump-kernels", ".")
    sources = [path.read_text() for path in Path().glob("*.wgsl")]
    assert len(sources) == 2
    for source in sources:
        assert "f32_greatest(" in source and "f32_max(" not in source
        assert "bitcast<f32>(bits | (u.groups >> 31))" in source


@suite
def test_a_transposed_convolution_spreads_nan_no_further_than_its_kernel():
    x = floats(1, 2, 5, 5)
    x[0, 0, 2, 2], x[0, 1, 0, 4] = np.nan, np.inf
    for size, stride, dilation in ((3, 2, 1), (1, 2, 1), (4, 3, 1), (3, 2, 2), (3, 3, 2)):
        weights = floats(2, 3, size, size)
        options = {"strides": [stride] * 2, "dilations": [dilation] * 2}
        yield case("ConvTranspose", x, weights, floats(3), **options)


@pytest.mark.parametrize("shape", [(3, 5), (4, 64), (2, 40000), (40000, 2)], ids=str)
def test_a_log_probability_near_zero_keeps_its_digits(shape, provider, tmp_path):
    axis = int(np.argmax(shape))
    x = np.moveaxis(floats(*sorted(shape), low=-34, high=-30), 1, axis)
    rows = np.moveaxis(x, axis, 1)
    rows[:, -2], rows[:, 0], rows[0, 1] = 2, -np.inf, 2  # the first row has two maxima
    rest = np.exp(np.delete(rows, -2, axis=1).astype(np.float64) - 2).sum(axis=1, keepdims=True)
    expected = np.moveaxis(rows - 2 - np.log1p(rest), 1, axis).astype(np.float32)
    folder = write(case("LogSoftmax", x, axis=axis, oracle=given(expected)), tmp_path)
    tenon("test", folder, "--atol", "0", "--rtol", "1e-4", *provider.flags)
