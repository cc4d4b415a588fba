"""What ONNX Runtime's optimisers and its model builder write."""

import math

import numpy as np

from random_graphs.builder import (
    F16,
    F32,
    I8,
    I32,
    U8,
    at_run,
    is_fixed,
    least,
    merge,
    most,
    require,
)
from random_graphs.recipes import rare, rows, windows

ALPHA = {"activation_alpha": 0.25}
ACTIVATIONS = {
    **{name: {} for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")},
    **dict.fromkeys(("Elu", "LeakyRelu"), ALPHA),
    "HardSigmoid": ALPHA | {"activation_beta": 0.4},
    "Selu": ALPHA | {"activation_gamma": 1.5},
    "ThresholdedRelu": {"activation_alpha": 0.0},  # so that it has no step
}
RULES = ("linear", "gated", "delta", "gated_delta")
LENGTHS = (1, 1, 2, 5, 17, 70)


def plain(g, dims, dtype, scale=1):
    """An input that stays small where the others fill float16's range."""
    return g.leaf(dims, dtype, scale=scale, fixed_chance=0.05)


def drawn(g, dims, dtype, low, high):
    return g.per_run(lambda run: g.data.uniform(low, high, at_run(dims, run)), dtype, 0.1)


# ---- Fusions, and copies of standard operators


def fused_product(g):
    a, width, turns = rare.small(g, 2), g.size(), {"transA": g.flag(), "transB": g.flag()}
    depth = a.dims[0 if turns["transA"] else 1]
    if g.chance(0.2):
        weights = g.weight([a.dims[1], width], a.dtype)
        g.op("ms.GemmFastGelu", a, weights, g.maybe(g.weight([width], a.dtype)))
        return
    b = g.weight(
        [width, depth] if turns["transB"] else [depth, width], a.dtype, scale=most(depth) ** -0.5
    )
    if g.chance(0.2):
        g.op("ms.TransposeMatMul", a, b, alpha=g.maybe(0.5), **turns)
        return
    name = g.choice(list(ACTIVATIONS))
    options = {"alpha": g.maybe(0.5), "beta": g.maybe(2.0), "activation": name, **ACTIVATIONS[name]}
    g.op("ms.FusedGemm", a, b, g.maybe(g.operand([width], a.dtype)), **turns, **options)


def biased_softmax(g):
    x = plain(g, [g.size() for _ in range(g.randint(2, 3))], g.float_type())
    axis, is_inner = g.randrange(x.rank), g.randint(0, 1)
    cut = g.randint(0, axis)
    outer = [*x.dims[:cut], *[1] * (axis - cut)] if is_inner else x.dims[cut:axis]
    bias = g.weight([*outer, *x.dims[axis:]], x.dtype)
    g.op("ms.BiasSoftmax", x, bias, axis=axis, is_inner_broadcast=is_inner)


def position_bias(g):
    table, length = g.weight([g.one_of(8, 12), g.randint(1, 3)], g.float_type()), g.size()
    lengths = [g.per_run(lambda run: at_run([length], run)[0])] * 2
    g.op("ms.RelativePositionBias", table, *lengths, max_distance=11, is_bidirectional=g.flag())


def inverse(g):
    side = g.randint(1, 6)
    dims = [*[g.size()] * g.randint(0, 1), side, side]
    swaps = 2 * side * g.data.permutation(np.eye(side))
    g.op(
        "ms.Inverse",
        g.per_run(lambda run: g.data.uniform(-1, 1, at_run(dims, run)) + swaps, F32, 0.1),
    )


def distances(g):
    a = rare.small(g, 2)
    b = g.operand([g.size(), a.dims[1]], a.dtype)
    g.op("ms.CDist", a, b, metric=g.one_of(None, "euclidean", "sqeuclidean"))


def triangle(g):
    g.op("ms.Trilu", rare.small(g, g.randint(2, 4)), k=g.maybe(g.randint(-3, 3)), upper=g.flag())


def gather_nd(g):
    x = rare.small(g, g.randint(1, 4))
    depth = g.randint(1, x.rank)
    g.op("ms.GatherND", x, g.indices([g.size(), depth], min(map(least, x.dims[:depth]))))


def grid_sample(g):
    x = rare.small(g, 4)
    require(max(map(most, x.dims[2:])) < 20)
    grid = g.leaf([x.dims[0], g.size(), g.size(), 2], x.dtype, scale=0.7)
    mode, padding = (
        g.one_of("bilinear", "nearest", "bicubic"),
        g.one_of("zeros", "border", "reflection"),
    )
    g.op("ms.GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=g.flag())


# ---- Quantised


def channels_last_bytes(g):
    planar = windows.picture(g, U8, (1, 3, 8, 19), "wild")
    window, is_pool, is_last = windows.window(g, planar), g.chance(0.4), g.chance(0.8)
    x = g.op("Transpose", planar, perm=[0, 2, 3, 1]) if is_pool or is_last else planar
    if is_pool:
        g.op("ms.NhwcMaxPool", x, ceil_mode=g.flag() if "pads" in window else None, **window)
        return
    groups, each = windows.grouping(g, planar.dims[1])
    dims = [groups * each, planar.dims[1] // groups, *window["kernel_shape"]]
    scales = 0.02, 0.01 * math.prod(dims[1:]) ** -0.5, 0.05
    a, b, c = ((g.weight([], F32, "positive", s), g.weight([], U8, "wild")) for s in scales)
    operands = x, *a, g.weight(dims, U8, "wild"), *b, *c, g.maybe(g.weight(dims[:1], I32))
    g.op("ms.QLinearConv", *operands, group=groups, channels_last=int(is_last), **window)


def quantised_embedding(g):
    dtype, dims, width = (
        g.one_of(U8, I8),
        [g.size((1, 2, 3)), g.size((1, 3, 8))],
        g.one_of(4, 17, 64),
    )
    shapes = {"word_embedding": [30, width], "position_embedding": [8, width]}
    shapes |= {"gamma": [width], "beta": [width]}
    options = {
        "epsilon": rows.epsilon(g),
        "mask": g.maybe(g.per_run(lambda run: np.ones(at_run(dims, run)), I32)),
    }
    if g.chance(0.6):
        shapes["segment_embedding"] = [2, width]
        options["segment_ids"] = g.indices(dims, 2, I32, may_be_negative=False)
    for name, shape in shapes.items():
        options[name + "_quant" * (name != "segment_embedding")] = g.weight(shape, dtype, "wild")
        options[f"{name}_scale"] = g.weight([], F32, "positive", 0.01)
        options[f"{name}_zero_point"] = g.weight([], dtype)
    ids = g.indices(dims, 30, I32, may_be_negative=False)
    g.op("ms.QEmbedLayerNormalization", ids, results=2, **options)


# ---- Experts


def experts(g):
    """The logits are all different, so that no tie and no noise changes a choice."""
    count, width, inner = g.one_of(2, 3, 8), g.one_of(32, 64), g.one_of(32, 96)
    tokens, dtype, bits = g.size(LENGTHS), g.float_type(), g.one_of(None, None, 2, 4, 4, 8)
    curve = g.one_of("relu", "gelu", "silu", "identity", "swiglu", "swiglu")
    options = {"k": g.randint(1, count), "activation_type": curve}
    if curve == "swiglu":
        options.update(swiglu_fusion=1, swiglu_limit=g.maybe(1.5))
        options.update(activation_alpha=g.maybe(1.702), activation_beta=g.maybe(1.0))
    # ONNX Runtime rounds the activations for blocks of 8 bits.
    block = g.maybe(g.one_of(16, 32)) if bits in (2, 4) else None
    has_points = g.chance(0.5)  # ONNX Runtime is inexact if only one layer has them
    for layer, (n, k) in enumerate([((1 + (curve == "swiglu")) * inner, width), (width, inner)], 1):
        dims = [count, n, k // block] if block else [count, n]
        options[f"fc{layer}_experts_bias"] = g.maybe(g.weight([count, n], dtype))
        options[f"fc{layer}_experts_weights"] = (
            g.weight([count, n, k * bits // 8], U8, "wild")
            if bits
            else g.weight([count, n, k], dtype, scale=k**-0.5)
        )
        if bits:
            options[f"fc{layer}_scales"] = g.weight(dims, dtype, scale=k**-0.5 / 2**bits)
            points = g.weight([*dims[:-1], -(-dims[-1] * bits // 8)], U8, "wild")
            options[f"fc{layer}_zero_points"] = points if has_points else None
    if bits:
        options.update(expert_weight_bits=bits, block_size=block, accuracy_level=g.maybe(1, 0.2))
        options["router_weights"] = g.maybe(drawn(g, [tokens, count], dtype, 0.1, 1), 0.3)
    # Without router_weights, ONNX Runtime's QMoE always normalises.
    options["normalize_routing_weights"] = 1 if bits and not options["router_weights"] else g.flag()
    ranks = g.per_run(
        lambda run: g.data.random(at_run([tokens, count], run)).argsort() / 2, dtype, 0.1
    )
    x = plain(g, [*[1] * g.randint(0, 1), tokens, width], dtype)
    g.op("ms.QMoE" if bits else "ms.MoE", x, ranks, **options)


# ---- Hybrid decoders


def causal_conv(g):
    dtype, taps, dilation, is_last = g.float_type(), g.randint(1, 6), g.one_of(1, 1, 2), g.flag()
    batch, channels = g.size((1, 2, 3)), g.one_of(1, 5, 32)

    def sequence(length):
        return g.input([batch, *[channels, length][:: -1 if is_last else 1]], dtype, "plain")

    weights = g.weight([channels, 1, taps], dtype), g.maybe(g.weight([channels], dtype))
    operands = sequence(g.size(LENGTHS)), *weights, g.maybe(sequence((taps - 1) * dilation))
    options = {"activation": g.one_of(None, "none", "silu", "swish"), "dilation": dilation}
    g.op("ms.CausalConvWithState", *operands, results=2, channels_last=is_last, **options)


def linear_attention(g):
    dtype, tokens, rule = g.float_type(), [g.size((1, 2)), g.size(LENGTHS)], g.choice(RULES)
    heads, size, value_size = (
        g.one_of((2, 2, 2), (4, 2, 2), (2, 2, 4), (2, 1, 2)),
        g.one_of(4, 16),
        g.one_of(3, 16),
    )
    q, k = (
        drawn(g, [*tokens, count * size], dtype, -(size**-0.5), size**-0.5) for count in heads[:2]
    )
    options = {"update_rule": rule, "q_num_heads": heads[0], "kv_num_heads": heads[2]}
    options["past_state"] = g.maybe(plain(g, [tokens[0], heads[2], size, value_size], dtype))
    if "gated" in rule:
        options["decay"] = drawn(g, [*tokens, heads[2] * g.one_of(1, size)], dtype, -1, 0)
    if "delta" in rule:
        options["beta"] = drawn(g, [*tokens, g.one_of(1, heads[2])], dtype, 0, 1)
    options.update(scale=g.maybe(0.5), chunk_size=g.maybe(16))
    g.op(
        "ms.LinearAttention",
        q,
        k,
        plain(g, [*tokens, heads[2] * value_size], dtype),
        results=2,
        **options,
    )


def gated_delta_net(g):
    """Of float32, since its state always is."""
    batch, length, rule = g.randint(1, 2), g.size(LENGTHS), g.choice(RULES)
    tokens = g.one_of(
        [batch, length], [merge(batch * at_run([length], run)[0] for run in range(g.runs))]
    )
    groups, size, value_size = g.randint(1, 2), g.one_of(4, 16), g.one_of(3, 16)
    heads, bound = groups * g.randint(1, 2), size**-0.5
    shapes = [[groups, size]] * 2 + [[heads, value_size]]
    shapes = shapes if g.chance(0.7) else [[sum(map(math.prod, shapes))]]
    options = {
        "update_rule": rule,
        "qk_l2_norm": g.flag(),
        "scale": g.maybe(0.5),
        "chunk_size": g.maybe(32),
    }
    if "gated" in rule:
        each, curve = (
            [heads, *g.one_of([], [size])],
            g.one_of("none", "softplus", "qwen", "sigmoid", "kda"),
        )
        options.update(decay=drawn(g, [*tokens, *each], F32, -1, 0), gate_activation=curve)
        if curve != "none":
            options.update(
                a_log=g.weight([heads], F32),
                dt_bias=g.weight(each, F32),
                gate_lower_bound=g.maybe(-2.0),
            )
    if "delta" in rule:
        options.update(
            beta=drawn(g, [*tokens, heads], F32, 0, 1), beta_activation=g.one_of("none", "sigmoid")
        )
    operands = [drawn(g, [*tokens, *shape], F32, -bound, bound) for shape in shapes]
    state = plain(g, [batch, heads, value_size, size], F32)
    g.op("ms.GatedDeltaNet", *operands, initial_state=state, results=g.randint(1, 2), **options)


def gate(g):
    x, kind = rare.small(g, 3), g.randrange(3)
    require(is_fixed(x.dims[-1]))
    other, width = g.operand(x.dims, x.dtype), x.dims[-1]
    if kind == 0:
        g.op("ms.GatedAdd", x, other, g.operand([*x.dims[:-1], 1], x.dtype))
    elif kind == 1:
        gains = g.weight([g.choice([n for n in range(1, width + 1) if width % n == 0])], x.dtype)
        curve = g.one_of(None, "silu", "swish", "sigmoid")
        g.op("ms.GatedRMSNorm", x, gains, other, activation=curve, epsilon=rows.epsilon(g))
    else:
        count, rates = g.randint(1, 2), [g.weight([width], F32) for _ in range(2)]
        g.op("ms.LinearAttentionGate", x, *rates, other if count == 2 else None, results=count)


def multimodal_rotation(g):
    dtype, heads, pairs = g.one_of(F32, F16), g.randint(1, 3), g.one_of(3, 4, 8, 32)
    batch, length, head = g.size((1, 2)), g.size(LENGTHS[:5]), 2 * pairs + g.one_of(0, 0, 6)
    x = g.input(
        g.one_of([batch, length, heads * head], [batch, heads, length, head]), dtype, "plain"
    )
    later = [g.randint(0, pairs // 3) for _ in range(2)]
    options = {"mrope_section": [pairs - sum(later), *later], "mrope_layout": g.flag()}
    options.update(num_heads=heads, interleaved=g.flag(), scale=g.maybe(1.5, 0.2))
    options["rotary_embedding_dim"] = g.maybe(2 * pairs, 0.3 + (head > 2 * pairs))
    # A stream that no pair uses is not checked, so these are not among the bad indices.
    positions = g.per_run(
        lambda run: g.data.integers(0, 20, at_run([3, batch, length], run)), fixed_chance=0.3
    )
    tables = (g.weight([20, pairs], dtype, scale=0.5) for _ in range(2))
    g.op("ms.MRotaryEmbedding", x, positions, *tables, **options)


RECIPES = (
    *(fused_product, biased_softmax, position_bias, inverse, distances, triangle, gather_nd),
    *(grid_sample, channels_last_bytes, quantised_embedding, experts, experts, causal_conv),
    *(linear_attention, gated_delta_net, gate, multimodal_rotation),
)
