"""Matrix products: of floats, of bytes, and with quantised weights."""

import ml_dtypes
import numpy as np

from random_graphs.builder import F16, F32, I8, I32, I64, U8
from random_graphs.case import type_code
from random_graphs.recipes import maps, rows

I4, U4 = np.dtype(ml_dtypes.int4), np.dtype(ml_dtypes.uint4)
COLUMNS = (1, 2, 3, 4, 5, 8, 15, 16, 17, 32, 33, 64, 70, 130)
FEW_ROWS = (1, 1, 1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 17, 40, 150)
PACKED_BYTES = 64 * 1024  # smaller weights are decoded ahead


def matmul(g):
    x = g.pick(lambda x: x.rank > 0 and (x.largest < 1000 or g.is_huge), [*maps.REALS, I32, I64])
    batch = [g.size((1, 2, 3)) if size == 1 else size for size in g.narrowed(x.dims[:-2])]
    other = g.size(COLUMNS)
    kind = g.randrange(8)
    if kind == 0:
        g.op("MatMul", x, g.operand(x.dims[-1:], x.dtype))
    elif kind == 1:
        g.op("MatMul", g.operand([*batch, other, x.dims[-min(2, x.rank)]], x.dtype), x)
    elif kind == 2 and x.rank >= 2:
        turned = g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        g.op("MatMul", x, turned)
    else:
        dims = [*g.one_of(batch, []), x.dims[-1], other]
        maps.finish(g, g.op("MatMul", x, g.operand(dims, x.dtype)))


def gemm(g):
    x = g.real(lambda x: not x.is_empty, rank=g.one_of(1, 2, 2, 3, 4) if g.opset >= 29 else 2)
    turns = {"transA": g.randint(0, 1), "transB": g.randint(0, 1)}
    *outer, depth = [*x.dims[:-2], *x.dims[-2:][:: -1 if turns["transA"] else 1]]
    width = g.size(COLUMNS)
    weights = g.operand([depth, width][:: -1 if turns["transB"] else 1], x.dtype)
    bias = g.maybe(g.operand(g.narrowed([*outer, width]), x.dtype), 0.7)
    alpha = g.one_of(2**-4, 2**-16) if g.is_huge else g.maybe(g.one_of(0.5, -2.0))
    g.op("Gemm", x, weights, bias, **turns, alpha=alpha, beta=g.maybe(g.one_of(0.0, 0.25)))


def einsum(g):
    x = g.real(lambda x: 0 < x.rank <= 4 and not x.is_empty)
    sizes = dict(zip("abcd", x.dims, strict=False))
    terms, operands = ["".join(sizes)], [x]
    sizes.update(y=g.size(), z=g.size())
    for _ in range(g.one_of(0, 1, 1, 1, 2)):
        terms.append("".join(g.sample(list(sizes), g.randint(1, 3))))
        operands.append(g.operand([sizes[letter] for letter in terms[-1]], x.dtype))
    letters = sorted(set("".join(terms)))
    result = "->" + "".join(g.sample(letters, g.randint(0, len(letters))))
    g.op("Einsum", *operands, equation=",".join(terms) + g.one_of(result, result, result, ""))


# ---- A layer's weights. Each of these chooses a form, and gives a function that makes a layer.


def dense(g, dtype):
    form = g.one_of("plain", "plain", "turned", "gemm", "narrow")

    def layer(x, width):
        depth = x.dims[-1]
        dims = [width, depth] if form in ("turned", "gemm") else [depth, width]
        weights = g.leaf(dims, F16 if form == "narrow" else dtype, "plain", depth**-0.5, 0.98)
        if form == "gemm" and x.rank == 2:
            return g.op("Gemm", x, weights, transB=1)
        if form == "narrow":
            weights = g.op("Cast", weights, to=type_code(dtype))
        elif form != "plain":
            weights = g.op("Transpose", weights)
        return g.op("MatMul", x, weights)

    return layer


def n_bits(g, dtype):
    bits, block = g.one_of(4, 4, 4, 8, 8, 2), g.one_of(16, 32, 32, 64, 128)
    zeros = g.one_of(None, None, "packed", "packed", "floats" if bits == 4 else None)
    has_bias, level = g.chance(0.2), g.maybe(g.randint(0, 3), 0.3)  # at 4 the CPU rounds to 8 bits
    # With `g_idx`, ONNX Runtime misreads packed zero points.
    is_reordered = bits == 4 and zeros != "packed" and g.chance(0.2)

    def layer(x, width):
        depth = x.dims[-1]
        blocks = -(-depth // block)
        codes = g.leaf([width, blocks, block * bits // 8], U8, "wild", fixed_chance=1)
        scales = g.leaf([width, blocks], dtype, "plain", 2 * depth**-0.5 / 2**bits, 1)
        points = None
        if zeros == "packed":
            points = g.leaf([width, -(-blocks * bits // 8)], U8, "wild", fixed_chance=1)
        elif zeros:
            points = g.leaf([width, blocks], dtype, "positive", 6, 1)
        bias = g.leaf([width], dtype, fixed_chance=1) if has_bias else None
        sizes = {"K": depth, "N": width, "bits": bits, "block_size": block}
        order = None
        if is_reordered:
            order = g.guard(g.constant(g.data.permutation(depth) // block, I32), blocks)
        operands = (x, codes, scales, points, order, bias)
        return g.op("ms.MatMulNBits", *operands, accuracy_level=level, **sizes)

    return layer


def dequantised(g, dtype):
    code = g.one_of(I8, U8, I4, U4)
    grain = g.one_of("tensor", "column", "column", "row", 16, 32, 32, 24)
    has_zeros, is_turned = g.chance(0.6), g.chance(0.3)

    def layer(x, width):
        depth = x.dims[-1]
        order = slice(None, None, -1 if is_turned else 1)
        if isinstance(grain, int):
            dims = [-(-depth // grain), width][order]
            where = {"axis": int(is_turned), "block_size": grain}
        else:
            dims = {"tensor": [], "column": [width], "row": [depth]}[grain]
            where = {"axis": int((grain == "column") != is_turned)}
        codes = g.leaf([depth, width][order], code, "wild", fixed_chance=1)
        scales = g.leaf(dims, dtype, "positive", depth**-0.5 / ml_dtypes.iinfo(code).max, 1)
        zeros = g.leaf(dims, code, "wild", fixed_chance=1) if has_zeros else None
        weights = g.op("DequantizeLinear", codes, scales, zeros, **where)
        return g.op("MatMul", x, g.op("Transpose", weights) if is_turned else weights)

    return layer


def any_layer(g, dtype):
    return g.one_of(dense, dense, n_bits, n_bits, dequantised)(g, dtype)


def layer_sizes(g):
    """A depth and a width, most often of weights that are large enough to stay packed."""
    depth = g.one_of(32, 64, 96, 100, 128, 130, 160, 256, 352, 516, 1056)
    width = PACKED_BYTES // g.one_of(2, 2, 4, 16) // depth + g.randint(1, 9)
    return depth, g.one_of(width, width + -width % 4, width + -width % 32)


def few_rows(g, depth, dtype, style="plain"):
    dims = g.one_of([], [1], [1], [g.size((1, 1, 2, 3))])
    return g.input([*dims, g.size(FEW_ROWS), depth], dtype, style)


def feed_forward(g):
    """Perhaps a norm, one product or a gated pair, and perhaps one more."""
    dtype = g.float_type()
    (depth, width), layer = layer_sizes(g), any_layer(g, dtype)
    start = few_rows(g, depth, dtype)
    x = g.op("Add", start, g.partner(start)) if g.chance(0.3) else start
    x = rows.rms_norm(g, x) if g.chance(0.6) else x
    y = layer(x, width)
    if g.chance(0.6):
        twin = (any_layer(g, dtype) if g.chance(0.25) else layer)(x, width)
        gate = g.one_of(maps.spelt_activation, maps.activation, maps.finish)(g, y)
        y = g.op(g.one_of("Mul", "Mul", "Sub"), *g.sample([gate, twin], 2))
    if g.chance(0.4):
        y = g.op("Add", layer(y, depth), start)
    maps.finish(g, y)


def byte_weights(g, dims):
    """Of either sign, and at times of the reduced range that has a faster kernel."""
    code = g.one_of(I8, I8, U8)
    if g.chance(0.3):
        return g.constant(g.data.integers(-64 * (code == I8), 65, dims), code)
    return g.weight(dims, code, "wild")


def byte_product(g):
    depth, width = layer_sizes(g) if g.chance(0.6) else (g.randint(1, 70), g.choice(COLUMNS))
    weights = byte_weights(g, [depth, width])
    grain = g.one_of([], [width])
    zeros = g.weight(grain, weights.dtype, g.one_of("plain", "wild"))
    scales = g.weight(grain, F32, "positive", 0.01 * depth**-0.5)
    kind = g.randrange(5)
    if kind == 0:
        x, bias = few_rows(g, depth, F32), g.maybe(g.weight([width], F32))
        g.op("ms.DynamicQuantizeMatMul", x, weights, scales, g.maybe(zeros), bias)
        return
    if kind == 1:
        x, scale, zero = g.op("DynamicQuantizeLinear", few_rows(g, depth, F32), results=3)
    else:
        x = few_rows(g, depth, g.one_of(U8, weights.dtype), "wild")
        scale, zero = g.weight([], F32, "positive", 0.02), g.weight([], x.dtype, "wild")
    if kind == 2:
        result = g.weight([], F32, "positive", 0.05), g.weight([], x.dtype)
        g.op("QLinearMatMul", x, scale, zero, weights, scales, zeros, *result)
    elif kind == 3:
        bias = g.maybe(g.weight([width], F32))
        g.op("ms.MatMulIntegerToFloat", x, weights, scale, scales, zero, g.maybe(zeros), bias)
    else:
        sums = g.op("MatMulInteger", x, weights, g.maybe(zero, 0.8), g.maybe(zeros))
        if g.chance(0.6):
            reals = g.op("Cast", sums, to=type_code(F32), is_masked=True)
            maps.finish(g, g.op("Mul", reals, g.op("Mul", scale, scales)))


def from_bytes(g, codes, axis, scale):
    """Dequantises by tensor or along `axis`, and at times along another, or in pieces."""
    axis = g.one_of(None, None, axis, axis, axis, g.axis(codes) if g.chance(0.5) else axis)
    dims = [] if axis is None else [codes.dims[axis]]
    scales = g.weight(dims, F32, "positive", scale)
    zeros = g.maybe(g.weight(dims, codes.dtype, g.one_of("plain", "wild")), 0.7)
    if g.chance(0.7):
        return g.op("DequantizeLinear", codes, scales, zeros, axis=axis)
    spread = [-1, *[1] * (0 if axis is None else codes.rank - 1 - axis % codes.rank)]
    reals = g.op("Cast", codes, to=type_code(F32))
    if zeros:
        points = g.op("Cast", zeros, to=type_code(F32)) if g.chance(0.7) else g.weight(dims, F32)
        reals = g.op("Sub", reals, g.reshape(points, spread))
    return g.op("Mul", reals, g.reshape(scales, spread))


def input_from_bytes(g, x):
    """Floats of the shape of `x` that have been bytes."""
    if g.chance(0.4):
        return maps.quantise(g, x)
    return from_bytes(g, g.input(x.dims, g.one_of(U8, I8), "wild"), None, 0.02)


def dequantised_product(g):
    """A product of floats that the CPU may compute in bytes."""
    depth, width = layer_sizes(g) if g.chance(0.6) else (g.randint(1, 70), g.choice(COLUMNS))
    x, scale = input_from_bytes(g, few_rows(g, depth, F32)), 0.01 * depth**-0.5
    if x.rank == 2 and g.chance(0.5):
        weights = from_bytes(g, byte_weights(g, [width, depth]), 0, scale)
        y = g.op("Gemm", x, weights, g.maybe(g.weight([width], F32)), transB=1)
    else:
        y = g.op("MatMul", x, from_bytes(g, byte_weights(g, [depth, width]), 1, scale))
    maps.quantise(g, maps.finish(g, y))


def large_product(g):
    """Of several tiles and blocks, with ragged edges."""
    dtype = g.float_type()
    height, depth, width = (g.size((1, 5, 33, 64, 100, 150, 260, 300)) for _ in range(3))
    batch = g.one_of([], [], [2])
    x = g.input([*batch, height, g.one_of(depth, depth, 2100)], dtype, "plain")
    other = g.leaf([*g.one_of(batch, []), x.dims[-1], width], dtype, scale=0.1)
    maps.finish(g, g.op("MatMul", x, other))


RECIPES = (*[matmul] * 5, gemm, gemm, einsum, einsum)
BLOCKS = (*[feed_forward] * 5, *[byte_product, dequantised_product] * 2, large_product)
