"""Operators that few models use, most of them lowered to long chains of primitives."""

import math

import numpy as np

from random_graphs.builder import F32, I8, I32, I64, U8, at_run, is_fixed, least, most, require
from random_graphs.recipes import products, windows


def single(g, rank, most_elements=3000):
    return g.real(lambda x: x.dtype == F32 and not x.is_empty and x.count < most_elements, rank)


def roi_align(g):
    x, count = single(g, 4), g.randint(1, 5)
    corners = g.data.uniform(0, min(map(least, x.dims[2:])) * 0.6, (2, count, 2))
    boxes = g.per_run(lambda _: np.concatenate([corners[0], corners.sum(0)], -1), F32, 0.3)
    options = {"output_height": g.randint(1, 4), "output_width": g.randint(1, 4)}
    options.update(sampling_ratio=g.randint(0, 2), spatial_scale=g.maybe(0.5))
    if g.opset >= 16:
        options["coordinate_transformation_mode"] = g.one_of("half_pixel", "output_half_pixel")
    g.op("RoiAlign", x, boxes, g.indices([count], x.dims[0], may_be_negative=False), **options)


def suppress(g):
    batch, count = g.randint(1, 2), g.size((1, 3, 10, 40, 300))
    boxes = g.leaf([batch, count, 4], F32, "positive")
    scores = g.leaf([batch, g.randint(1, 3), count], F32)
    limits = g.constant([g.one_of(1, 5, 500)], I64), g.constant([g.one_of(0.1, 0.5)], F32)
    least_score = g.maybe(g.constant([0], F32))
    g.op("NonMaxSuppression", boxes, scores, *limits, least_score, center_point_box=g.flag())


def fourier(g):
    x = single(g, g.randint(2, 3), 600)
    signal = g.op("Unsqueeze", x, axes=[-1])
    is_complex = g.chance(0.4)
    if is_complex:
        signal = g.op("Concat", signal, g.operand(signal.dims, F32), axis=-1)
    is_inverse = is_complex and g.chance(0.5)
    axis, length = g.randrange(1, x.rank), g.maybe(g.randint(2, 20), 0.3)
    require(max(map(most, x.dims)) < 40)  # ONNX Runtime's error grows with the length
    sides = None if is_complex else g.flag()
    g.op("DFT", signal, dft_length=length, axis=axis, inverse=int(is_inverse), onesided=sides)


def determinant(g):
    side = g.randint(1, 5)
    x = g.leaf([*g.shape(g.randint(0, 1)), side, side], F32)
    require(not x.is_empty)
    g.op("Det", x)


def columns_to_image(g):
    x = single(g, 4)
    require(is_fixed(*x.dims[1:]))
    window = windows.window(g, x)
    require("pads" in window)
    kernel = window.pop("kernel_shape")
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, window.get("dilations", [1, 1]), strict=True)]
    padded = [size + sum(window["pads"][axis::2]) for axis, size in enumerate(x.dims[2:])]
    places = [(p - s) // t + 1 for p, s, t in zip(padded, spans, window["strides"], strict=True)]
    columns = g.leaf([x.dims[0], x.dims[1] * math.prod(kernel), math.prod(places)], F32)
    g.op("Col2Im", columns, image_shape=x.dims[2:], block_shape=kernel, **window)


def unpool(g):
    x = single(g, 4)
    require(x.is_exact and all(is_fixed(size) and size % 2 == 0 for size in x.dims[2:]))
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    g.op("MaxUnpool", *g.op("MaxPool", x, results=2, **window), **window)


def tensor_scatter(g):
    x = g.pick(lambda x: x.rank >= 3 and not x.is_empty)
    axis = g.randrange(1, x.rank)
    dims = list(x.dims)
    dims[axis] = g.randint(1, least(dims[axis]))
    starts = g.indices(dims[:1], least(x.dims[axis]) - dims[axis] + 1, may_be_negative=False)
    g.op("TensorScatter", x, g.operand(dims, x.dtype), g.maybe(starts, 0.8), axis=axis)


def fused_matmul(g):
    x = single(g, g.randint(2, 4))
    turns = {"transA": g.randint(0, 1), "transB": g.randint(0, 1)}
    dims = [x.dims[-1 - turns["transA"]], g.size()][:: -1 if turns["transB"] else 1]
    other = g.operand([*g.one_of([], x.dims[:-2]), *dims], F32)
    g.op("ms.FusedMatMul", x, other, alpha=g.maybe(0.5), **turns)


def packed_attention(g):
    x, heads, head = single(g, 3), g.randint(1, 3), g.one_of(3, 4, 8)
    _, length, depth = x.dims
    require(is_fixed(depth) and most(length) < 70 and x.largest < 10)
    weights = g.leaf([depth, 3 * heads * head], F32, "plain", depth**-0.5, 1)
    ends = [g.data.integers(n, size=b) + 1 for b, n, _ in (array.shape for array in x.arrays)]
    if g.chance(0.5):
        mask = g.given(end.astype(I32) for end in ends)
    else:
        mask = g.per_run(lambda r: np.arange(*at_run([length], r)) < ends[r][:, None], I32, 0)
    options = {"num_heads": heads, "unidirectional": g.flag(), "scale": g.maybe(0.3)}
    g.op("ms.Attention", x, weights, g.weight([3 * heads * head], F32), g.maybe(mask), **options)


def gather_quantised(g):
    count, block = g.one_of(5, 300), g.one_of(16, 32)
    width, code = block * g.one_of(1, 2, 6), g.one_of(products.I4, products.U4)
    codes = g.leaf([count, width], code, "wild", fixed_chance=1)
    scales = g.weight([count, width // block], F32)
    zeros = g.maybe(g.leaf([count, width // block], code, "wild", fixed_chance=1))
    indices = g.indices([g.size(), g.size()], count, g.one_of(I32, I64))
    g.op("ms.GatherBlockQuantized", codes, indices, scales, zeros, block_size=block)


def quantised_gemm(g):
    x = g.pick(lambda x: not x.is_empty and is_fixed(x.dims[1]), [U8], rank=2)
    width, is_turned = g.choice(products.COLUMNS), g.randint(0, 1)
    weights = products.byte_weights(g, [x.dims[1], width][:: -1 if is_turned else 1])
    grain = g.one_of([], [width])
    left = x, g.weight([], F32, "positive", 0.02), g.weight([], U8, "wild")
    right = weights, g.weight(grain, F32, "positive", 0.002), g.weight(grain, weights.dtype)
    result = g.one_of([], [g.weight([], F32, "positive", 0.05), g.weight([], U8, "wild")])
    g.op("ms.QGemm", *left, *right, g.maybe(g.weight([width], I32)), *result, transB=is_turned)


def quantised_pool(g):
    x = g.pick(lambda x: not x.is_empty, [U8, I8], rank=4)
    grids = [(g.weight([], F32, "positive", 0.05), g.weight([], x.dtype)) for _ in range(2)]
    g.op("ms.QLinearGlobalAveragePool", x, *grids[0], *grids[1], channels_last=g.randint(0, 1))


RECIPES = (
    *(roi_align, suppress, fourier, determinant, columns_to_image, unpool, tensor_scatter),
    *(fused_matmul, packed_attention, gather_quantised, quantised_gemm, quantised_pool),
)
