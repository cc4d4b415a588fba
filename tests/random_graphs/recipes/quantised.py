"""Quantisation, and the operators of com.microsoft that work on quantised tensors."""

import numpy as np

from random_graphs.builder import BOOL, F16, F32, I8, I32, I64, U8, is_fixed, require
from random_graphs.recipes import maps, products, windows


def grid(g, dtype, may_lack_zero=False):
    """A scale and a zero point."""
    zero = g.maybe(g.weight([], dtype), 0.8 if may_lack_zero else 1)
    return g.weight([], F32, "positive", 0.05), zero


def codes(g, rank=None):
    return g.pick(lambda x: not x.is_empty, [I8, U8], rank)


def float8_quantise(g):
    x = g.real(lambda x: x.dtype == F32 and x.is_exact)
    scale, zero = g.constant(g.one_of(2**-8, 0.5), F32), g.constant(0, g.choice(maps.FLOAT8))
    narrow = g.op("QuantizeLinear", x, scale, zero, saturate=g.flag(), is_masked=True)
    g.op("DequantizeLinear", narrow, scale, zero, is_masked=True)


def quantised_map(g):
    x = codes(g)
    op_type = g.one_of("Add", "Mul", "Sigmoid", "LeakyRelu")
    second = [g.partner(x), *grid(g, x.dtype)] if op_type in ("Add", "Mul") else []
    alpha = g.maybe(0.3) if op_type == "LeakyRelu" else None
    first, result = grid(g, x.dtype, may_lack_zero=not second), grid(g, x.dtype)
    g.op(f"ms.QLinear{op_type}", x, *first, *second, *result, alpha=alpha)


def quantised_softmax(g):
    x = codes(g)
    result = g.constant(1 / 256, F32), g.constant(np.iinfo(x.dtype).min, x.dtype)
    options = {"axis": g.axis(x), "opset": g.one_of(11, 13)}
    g.op("ms.QLinearSoftmax", x, *grid(g, x.dtype, True), *result, **options)


def quantised_choice(g):
    x = codes(g)
    first, second, result = (grid(g, x.dtype) for _ in range(3))
    if g.chance(0.5):
        g.op("ms.QLinearWhere", g.partner(x, BOOL), x, *first, g.partner(x), *second, *result)
    else:
        other = g.operand(x.dims, x.dtype)
        g.op("ms.QLinearConcat", *result, x, *first, other, *second, axis=g.axis(x))


def quantised_pool(g):
    x, is_last = codes(g, 4), g.randint(0, 1)
    if g.chance(0.4):
        grids = (*grid(g, x.dtype), *grid(g, x.dtype))
        g.op("ms.QLinearGlobalAveragePool", x, *grids, channels_last=is_last)
        return
    options = windows.window(g, x, may_dilate=False)
    options.update(count_include_pad=g.flag(), channels_last=is_last)
    if "pads" in options and not options["count_include_pad"]:
        options["ceil_mode"] = g.maybe(1, 0.3)
    x = g.op("Transpose", x, perm=[0, 2, 3, 1]) if is_last else x
    g.op("ms.QLinearAveragePool", x, *grid(g, x.dtype), *grid(g, x.dtype), **options)


def quantised_gemm(g):
    x, turns = g.pick(lambda x: not x.is_empty, [U8], 2), {"transA": g.flag(), "transB": g.flag()}
    depth, width = x.dims[0 if turns["transA"] else 1], g.choice(products.COLUMNS)
    require(is_fixed(depth))
    weights = products.byte_weights(g, [depth, width][:: -1 if turns["transB"] else 1])
    grain = g.one_of([], [width])
    left = x, g.weight([], F32, "positive", 0.02), g.weight([], U8, "wild")
    right = weights, g.weight(grain, F32, "positive", 0.002), g.weight(grain, weights.dtype)
    result = g.one_of([], [g.weight([], F32, "positive", 0.05), g.weight([], U8, "wild")])
    bias = g.maybe(g.weight([width], I32))
    g.op("ms.QGemm", *left, *right, bias, *result, alpha=g.maybe(0.5), **turns)


def gather_quantised(g):
    count, block = g.one_of(5, 300), g.one_of(16, 32)
    blocks, code = g.one_of(1, 2, 6), g.one_of(products.I4, products.U4, U8)
    bits = g.one_of(2, 4, 8) if code == U8 else 4
    packed = 8 // bits if code == U8 else 1
    order = slice(None, None, 1 if code == U8 else g.one_of(1, 1, -1))
    table = g.leaf([count, blocks * block // packed][order], code, "wild", fixed_chance=1)
    scales = g.weight([count, blocks][order], g.one_of(F32, F32, F16), scale=0.1)
    zeros = g.maybe(g.leaf([count, -(-blocks // packed)][order], code, "wild", fixed_chance=1))
    indices = g.indices([g.size(), g.size()], count, g.one_of(I32, I64))
    options = dict(zip(("gather_axis", "quantize_axis"), [0, 1][order], strict=True))
    options.update(block_size=block, bits=bits)
    g.op("ms.GatherBlockQuantized", table, indices, scales, zeros, **options)


def normal_floats_product(g):
    """With weights of 4 bits, as bitsandbytes packs them."""
    dtype, block = g.float_type(), g.one_of(16, 32, 64)
    depth, width = g.one_of(16, 30, 64, 128), g.choice(products.COLUMNS)
    weights = g.leaf([(depth * width + 1) // 2], U8, "wild", fixed_chance=1)
    scales = g.leaf([-(-depth * width // block)], dtype, "positive", depth**-0.5, 1)
    options = {"K": depth, "N": width, "block_size": block, "quant_type": g.randint(0, 1)}
    options.update(training_mode=g.flag(), transB=g.flag())
    x = products.few_rows(g, width if options["transB"] == 0 else depth, dtype)
    g.op("ms.MatMulBnb4", x, weights, scales, **options)


RECIPES = (
    *[quantised_map, gather_quantised] * 2,
    *(float8_quantise, quantised_softmax, quantised_choice, quantised_pool, quantised_gemm),
    normal_floats_product,
)
