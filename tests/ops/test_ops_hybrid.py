"""com.microsoft's operators for hybrid and multimodal decoders, and its kinds of KV cache."""

import numpy as np

from ops_cases import floats, grid, integers, microsoft, onnxruntime, suite, widened

HALF = {"oracle": widened(np.float16)}
RULES = {"linear": (0, 0), "gated": (1, 0), "delta": (0, 1), "gated_delta": (1, 1)}


def narrowed(case):
    case.operands = [
        x.astype(np.float16) if x is not None and x.dtype == np.float32 else x
        for x in case.operands
    ]
    case.oracle = widened(np.float16)
    return case


@suite
def test_causal_convolutions():
    for length, dilation in ((1, 1), (2, 2), (9, 1)):
        weights, options = (floats(6, 1, 4), floats(6)), {"dilation": dilation, "outputs": 2}
        x, past = floats(2, 6, length), floats(2, 6, 3 * dilation, seed=1)
        yield microsoft("CausalConvWithState", x, *weights, past, activation="silu", **options)
        yield microsoft("CausalConvWithState", x, weights[0], ndim=1, state_window=0, **options)
        for channels in ((6,), (2, 3)):
            x, past = floats(2, length, *channels), floats(2, 3 * dilation, *channels, seed=1)
            last = microsoft("CausalConvWithState", x, *weights, past, channels_last=1, **options)
            yield narrowed(last) if length == 9 else last


def linear_attention(length, heads, rule="gated_delta", decay_size=1, **options):
    """`heads` are those of Q, K and V."""
    q, k = (floats(2, length, count * 8, seed=at) / 3 for at, count in enumerate(heads[:2]))
    has_decay, has_beta = RULES[rule]
    decay = floats(2, length, heads[2] * decay_size, high=0) if has_decay else None
    beta = floats(2, length, heads[2], low=0) if has_beta else None
    operands = q, k, floats(2, length, heads[2] * 4), floats(2, heads[2], 8, 4), decay, beta
    counts = {"q_num_heads": heads[0], "kv_num_heads": heads[2]}
    return microsoft("LinearAttention", *operands, update_rule=rule, outputs=2, **counts, **options)


@suite
def test_linear_attention():
    for length in (1, 70):
        for rule in RULES:
            yield linear_attention(length, (2, 2, 2), rule)
        for heads in ((4, 2, 2), (2, 2, 4), (4, 1, 2), (2, 1, 4)):
            yield linear_attention(length, heads, scale=0.5)
        yield linear_attention(length, (2, 2, 2), decay_size=8)
        yield narrowed(linear_attention(length, (2, 2, 4)))


def delta_net(tokens, is_packed=False, update_rule="gated_delta", decay_size=(), **options):
    """`tokens` are the leading axes, for two samples."""
    q, k = (floats(*tokens, 2, 8, seed=seed) / 3 for seed in range(2))
    parts = q, k, floats(*tokens, 4, 6)
    if is_packed:
        parts = np.concatenate([x.reshape(*tokens, -1) for x in parts], -1), None, None
    has_decay, has_beta = RULES[update_rule]
    decay = floats(*tokens, 4, *decay_size, high=0) if has_decay else None
    beta = floats(*tokens, 4, low=0) if has_beta else None
    rates = (floats(4), floats(4, *decay_size, seed=1)) if "gate_activation" in options else ()
    operands = *parts, None, decay, beta, floats(2, 4, 6, 8), *rates
    return microsoft("GatedDeltaNet", *operands, update_rule=update_rule, outputs=2, **options)


@suite
def test_gated_delta_nets():
    for options in grid(tokens=[(2, 1), (2, 20), (6,)], is_packed=[False, True]):
        yield delta_net(**options, gate_activation="qwen", beta_activation="sigmoid", qk_l2_norm=1)
    for rule in RULES:
        yield delta_net((2, 3), update_rule=rule, scale=0.7)
    for options in grid(gate_activation=["softplus", "sigmoid", "kda"], decay_size=[(), (8,)]):
        yield delta_net((2, 3), **options, gate_lower_bound=-2.0)
    tiny = delta_net((2, 3), qk_l2_norm=1)
    tiny.operands[0] *= 1e-6
    tiny.operands[1][0] = 0
    yield tiny
    half = delta_net((2, 3), qk_l2_norm=1)
    half.operands[:3] = [(x * 10000).astype(np.float16) for x in half.operands[:3]]
    yield half


@suite
def test_gates():
    x, y, rates = floats(2, 3, 12), floats(2, 3, 12, seed=1), floats(12)
    yield microsoft("LinearAttentionGate", x * 100, rates, -np.exp(rates), y, outputs=2)
    yield microsoft("LinearAttentionGate", x.astype(np.float16), rates, rates)
    yield microsoft("GatedAdd", x, y, floats(2, 3, 1))
    for options in grid(activation=[None, "swish", "sigmoid"], epsilon=[None, 0.5]):
        yield microsoft("GatedRMSNorm", x, floats(4), y, **options)
    large = np.full((2, 4), 60000, np.float16)
    yield microsoft("GatedRMSNorm", large, large[0], large / 60000 / 4, **HALF)
    yield microsoft("GatedAdd", -large, large, np.float16([[2], [1.5]]), **HALF)


def multimodal(x, pairs, **options):
    positions = integers(3, x.shape[0], x.shape[-2], low=0, high=9)
    tables = floats(10, pairs), floats(10, pairs, seed=1)
    return microsoft("MRotaryEmbedding", x, positions, *tables, **options)


@suite
def test_multimodal_rotary_embeddings():
    for options in grid(
        mrope_layout=[0, 1], interleaved=[0, 1], mrope_section=[[4, 3, 1], [8, 0, 0]]
    ):
        yield multimodal(floats(2, 5, 32), 8, num_heads=2, **options)
    partial = {"num_heads": 3, "rotary_embedding_dim": 8, "mrope_section": [2, 1, 1]}
    yield multimodal(floats(2, 3, 5, 16), 4, **partial, scale=1.5)
    yield narrowed(multimodal(floats(1, 1, 48), 4, **partial, mrope_layout=1))


# ---- GroupQueryAttention


def specified(lengths):
    """Zeros for the rows of each sample's cache past its length, which may hold anything."""

    def outputs(case):
        y, *caches = onnxruntime(case)
        is_kept = np.arange(caches[0].shape[2])[:, None] < np.reshape(lengths, (-1, 1, 1, 1))
        return [y, *(np.where(is_kept, cache, 0).astype(cache.dtype) for cache in caches)]

    return outputs


def grouped(tokens, totals, past, *later, keys=None, **options):
    batch, keys = len(totals), tokens if keys is None else keys
    new = floats(batch, tokens, 64), floats(batch, keys, 32), floats(batch, keys, 32, seed=1)
    lengths = np.int32(totals) - 1, np.int32(max(totals))
    options = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **options}
    return microsoft(
        "GroupQueryAttention", *new, past, past[..., ::-1], *lengths, *later, **options
    )


TABLES = floats(40, 8), floats(40, 8, seed=1)


@suite
def test_a_cache_with_room_for_only_a_window():
    for room, window in ((4, 4), (7, 4), (5, 1)):
        steps = (
            (1, [1]),
            (1, [room, room + 1, 23]),
            (3, [3]),
            (3, [room + 2]),
            (11, [11]),
            (9, [30]),
        )
        for tokens, totals in steps:
            step = room - window + 1
            kept = [total + step * (max(total - room, 0) // -step) for total in totals]
            options = {
                "sliding_window_cache": 1,
                "local_window_size": window,
                "oracle": specified(kept),
            }
            past = floats(len(totals), 2, room, 16)
            yield grouped(tokens, totals, past, *TABLES, do_rotary=1, **options)
            bias = floats(1, 4, tokens, max(totals))
            yield grouped(tokens, totals, past, None, None, None, bias, floats(4), **options)


@suite
def test_a_quantised_cache():
    for bits, dtype in ((8, np.int8), (4, np.uint8)):
        for mode, shape in (("PER_TENSOR", (1,)), ("PER_CHANNEL", (1, 2, 1, 16))):
            scales = [floats(*shape, low=0.8, seed=seed) / 2 ** (bits - 1) for seed in range(2)]
            options = {"k_quant_type": mode, "v_quant_type": mode, "kv_cache_bit_width": bits}
            for tokens, before in ((5, 0), (1, 6), (2, 3)):
                past = integers(1, 2, before, 2 * bits, dtype=dtype)
                later = *TABLES, None, None, None, *scales
                yield grouped(tokens, [before + tokens], past, *later, do_rotary=1, **options)


@suite
def test_a_layer_that_reads_the_cache_of_another():
    for tokens, total in ((5, 5), (1, 6), (2, 7)):
        past = floats(1, 2, total, 16)
        yield grouped(tokens, [total], past, keys=0)
        yield grouped(tokens, [total], past, *TABLES, keys=0, do_rotary=1, local_window_size=3)
    yield grouped(1, [6, 3], floats(2, 2, 6, 16), keys=0, outputs=1)


@suite
def test_what_does_not_fit_is_refused():
    x, past = floats(2, 3, 12), floats(1, 2, 4, 16)
    yield microsoft("CausalConvWithState", x, floats(3, 1, 2), ndim=2, outputs=2, refusal="ndim")
    yield microsoft(
        "CausalConvWithState", x, floats(3, 1, 2), channels_last=1, refusal="must have [12,1,2]"
    )
    yield linear_attention(1, (2, 2, 2), state_window=2, refusal="state_window")
    yield linear_attention(1, (2, 2, 3), refusal="no multiple")
    yield delta_net((5,), refusal="the number of tokens is 5")
    yield delta_net((2, 3), decay_size=(3,), refusal="decay")
    yield microsoft("LinearAttentionGate", x, floats(3), floats(12), refusal="dt_bias has shape")
    yield microsoft("GatedAdd", x, x, x, refusal="must have [2,3,1]")
    yield microsoft("GatedRMSNorm", x, floats(5), x, refusal="no multiple of 5")
    yield multimodal(x, 3, num_heads=2, mrope_section=[1, 1, 2], refusal="add up to the 3 pairs")
    yield multimodal(x, 3, num_heads=2, mrope_section=[3], refusal="must have 3")
    yield grouped(1, [9], past, sliding_window_cache=1, local_window_size=5, refusal="from 1 to 4")
    yield grouped(1, [5], past, keys=0, refusal="must hold the whole sequence")
    yield grouped(3, [7], past, keys=2, refusal="as many as the queries")
    yield grouped(1, [5], past, k_quant_type="PER_TENSOR", refusal="has a scale exactly if")
    scaled = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
    yield grouped(1, [5], past, *[None] * 5, floats(1), floats(1), **scaled, refusal="must be int8")
