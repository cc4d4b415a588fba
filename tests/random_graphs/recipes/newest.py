"""The operators that came with opsets 27 to 29, and the preview domain's."""

import math

from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from random_graphs.builder import (
    BF16,
    F16,
    F32,
    F64,
    I32,
    I64,
    U8,
    U32,
    at_run,
    is_fixed,
    most,
    require,
)
from random_graphs.case import type_code
from random_graphs.recipes.control import subgraph
from random_graphs.recipes.maps import REALS

FORMATS = [
    name for name in GGUF_FORMATS if not name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3"))
]
GROUPINGS = ((3, 5), (3, 1), (5, 3), (6, 12), (10, 18), (256, 2))


def gated_unit(g):
    x = g.real()
    options = g.one_of(
        {"op_type": "SwiGLU", "alpha": g.maybe(1.702)},
        {"op_type": "GeGLU", "approximate": g.one_of(None, "none", "tanh")},
    )
    g.op(options.pop("op_type"), x, g.operand(x.dims, x.dtype), **options)


def exact_curve(g):
    g.op(g.one_of("Expm1", "Log1p"), g.pick(types=REALS))


def log_cum_sum_exp(g):
    x = g.pick(lambda x: x.count < 20_000, REALS)
    g.op("LogCumSumExp", x, axis=g.maybe(g.axis(x), 0.8))


def linear_attention(g):
    """Keys of about unit length, and rates below 1, keep the state from exploding."""
    require(g.opset >= 27)
    dtype, batch, length = (
        g.float_type(),
        g.size((1, 1, 2)),
        g.size((1, 1, 2, 4, 5, 17, 64, 70, 150)),
    )
    key_size, value_size, heads = g.one_of(1, 4, 7, 16), g.one_of(1, 4, 5, 32), g.randint(1, 3)
    query_heads, value_heads = heads * g.one_of(1, 1, 2), None
    if query_heads == heads:
        value_heads = g.since(29, g.maybe(heads * g.randint(1, 3)))
    count = value_heads or heads

    def drawn(width, low, high):
        dims = [batch, length, width]
        return g.per_run(lambda run: g.data.uniform(low, high, at_run(dims, run)), dtype, 0.1)

    rule = g.one_of(None, "linear", "gated", "delta", "gated_delta")
    options = {"q_num_heads": query_heads, "kv_num_heads": heads, "v_num_heads": value_heads}
    options.update(update_rule=rule, scale=g.maybe(0.3), chunk_size=g.maybe(16, 0.2))
    if g.chance(0.7):
        state = [batch, count, key_size, value_size]
        options["past_state"] = g.operand(state, g.one_of(dtype, dtype, F32))
    if "gated" in (rule or "gated"):
        options["decay"] = drawn(count * g.one_of(1, key_size), g.one_of(-0.1, -2, -200), 0)
    if "delta" in (rule or "delta"):
        options["beta"] = drawn(g.one_of(1, count), 0, 1)
    query = g.leaf([batch, length, query_heads * key_size], dtype)
    key = drawn(heads * key_size, -(key_size**-0.5), key_size**-0.5)
    value = g.operand([batch, length, count * value_size], dtype)
    g.op("LinearAttention", query, key, value, results=g.since(29, g.maybe(3, 0.3)) or 2, **options)


def causal_convolution(g):
    require(g.opset >= 27)
    x = g.real(lambda x: x.dtype != F64 and is_fixed(x.dims[1]) and not x.is_empty, rank=3)
    (batch, channels, _), taps = x.dims, g.one_of(1, 2, 3, 4, 4, 5, 9)
    dilation = g.since(29, g.maybe(g.randint(1, 3)))
    weight = g.weight([channels, 1, taps], x.dtype, scale=1 / taps)
    bias = g.maybe(g.weight([channels], x.dtype))
    past = g.maybe(g.operand([batch, channels, (taps - 1) * (dilation or 1)], x.dtype), 0.7)
    options = {"activation": g.one_of(None, "none", "silu", "swish"), "dilation": dilation}
    g.op("CausalConvWithState", x, weight, bias, past, results=2, **options)


def grouped_matmul(g):
    require(g.opset >= 29)
    x = g.real(lambda x: is_fixed(x.dims[1]) and x.count < 3000, rank=2)
    (rows, depth), groups, width = x.dims, g.one_of(1, 2, 5, 16), g.size(may_change=False)
    is_transposed = g.flag()
    dims = [groups, width, depth] if is_transposed else [groups, depth, width]
    if x.dtype in (F32, F16) and g.chance(0.3):
        axis = g.randrange(3)
        scales = g.leaf([dims[axis]], x.dtype, "positive", 0.002, 1)
        weights = g.op("DequantizeLinear", g.weight(dims, U8, "wild"), scales, axis=axis)
    else:
        weights = g.weight(dims, x.dtype, scale=max(depth, 1) ** -0.5)
    chosen = g.indices([rows, g.randint(1, 3)], groups, g.one_of(I32, I64), may_be_negative=False)
    bias = g.maybe(g.weight([groups, width], x.dtype))
    g.op("GroupedMatMul", x, weights, chosen, bias, transB=is_transposed)


def pack_and_unpack(g):
    require(g.opset >= 29)
    dims, bits = g.shape(g.randint(1, 3)), g.maybe(g.randint(1, 8))
    require(math.prod(map(most, dims)) < 3000)
    radix, size = (None, None) if bits else g.choice(GROUPINGS)
    codes = g.per_run(
        lambda run: g.data.integers(radix or 2**bits, size=at_run(dims, run)), U8, 0.2
    )
    axis = g.maybe(g.axis(codes), 0.7)
    options = {"bits": bits, "radix": radix, "group_size": size, "axis": axis}
    words = g.op("Pack", codes, output_type=g.maybe(type_code(U32)), **options)
    if g.chance(0.7):
        g.outputs.append(words)
        count = g.per_run(lambda run: at_run(dims, run)[-1 if axis is None else axis])
        g.op("Unpack", words, count, **options)


def dequantise_blocks(g):
    """Bytes this low are small scales in every format, whichever of a scale's bytes they are."""
    require(g.opset >= 29)
    name = g.choice(FORMATS)
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    blocks = [g.randint(1, 3) for _ in range(g.randint(1, 3))]
    x = g.per_run(lambda _: g.data.integers(8, 0x28, math.prod(blocks) * size), U8, 0.5)
    dtype = g.maybe(type_code(g.one_of(F32, F16, BF16)))
    shape = [*blocks[:-1], blocks[-1] * elements]
    g.op("DequantizePacked", x, format=name, shape=shape, output_dtype=dtype)


def flex_attention(g):
    require(g.opset >= 13 and not g.is_huge)
    dtype, batch, queries, keys = g.float_type(), g.size((1, 2)), g.size(), g.size()
    groups, size = g.randint(1, 2), g.one_of(3, 4, 8, 32)
    heads = groups * g.randint(1, 3)
    q = g.operand([batch, heads, queries, size], dtype)
    k, v = (g.leaf([batch, groups, keys, width], dtype) for width in (size, g.one_of(size, 5)))
    options, reads = {"scale": g.maybe(0.3), "softmax_precision": g.maybe(type_code(F32))}, []
    for name in (name for name in ("score_mod", "prob_mod") if g.chance(0.6)):
        before, after, like = g.name("s"), g.name("s"), (F32, 4)
        op_type = g.one_of("Add", "Add", "Mul", "Tanh")
        read = [g.leaf(g.narrowed([batch, heads, queries, keys]), F32)] * (op_type != "Tanh")
        node = op_type, [before, *(x.name for x in read)], after, {}
        options[name] = subgraph([node], {before: like}, {after: like})
        reads += read
    g.op("preview.FlexAttention", q, k, v, reads=reads, **options)


RECIPES = (
    *[linear_attention, grouped_matmul] * 2,
    *(gated_unit, exact_curve, log_cum_sum_exp, causal_convolution),
    *(pack_and_unpack, dequantise_blocks, flex_attention),
)
