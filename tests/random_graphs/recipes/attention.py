"""The attention operators and rotary embeddings, with all their options."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from random_graphs.builder import BOOL, F16, F32, I8, I32, I64, U8, at_run, is_fixed, merge, require
from random_graphs.recipes import products
from random_graphs.recipes.transformers import HEAD_SIZES, KEYS, QUERIES


def added(g, *sizes):
    return merge(sum(at_run(sizes, run)) for run in range(g.runs))


def lengths_up_to(g, batch, end, dtype, least_length=1):
    """For each sample."""

    def make(run):
        count, longest = at_run([batch, end], run)
        return g.data.integers(least_length, longest + 1, count)

    return g.guard(g.per_run(make, dtype, 0.2), added(g, end, 1))


def attention_mask(g, dims, dtype):
    """Of bools or of floats. It may hide all keys from a query."""
    dims = [*g.narrowed(dims[:2]), *dims[2:]]
    if g.opset >= 24 and is_fixed(dims[-1]) and g.chance(0.15):
        dims[-1] = g.randint(1, dims[-1])
    kind = g.one_of("bools", "bools", "bias", "hiding")
    if kind == "bias":
        return g.leaf(dims, dtype)

    def make(run):
        seen = g.data.random(at_run(dims, run)) < 0.75
        return seen if kind == "bools" else np.where(seen, g.data.random(seen.shape), -np.inf)

    return g.per_run(make, BOOL if kind == "bools" else dtype, 0.3)


def softmax_precision(g, dtype):
    """No narrower than the inputs. Huge scores would overflow in float16."""
    if g.seldom():
        return TensorProto.DOUBLE
    is_narrow = dtype == F16 and not g.is_huge and g.chance(0.5)
    return g.maybe(TensorProto.FLOAT16 if is_narrow else TensorProto.FLOAT, 0.25)


def standard_attention(g):
    require(g.opset >= 23)
    dtype, groups, head = g.float_type(), g.randint(1, 2), g.choice(HEAD_SIZES)
    batch, queries, keys = g.size((1, 1, 2, 3)), g.size(QUERIES), g.size(KEYS[:9])
    heads, value_head, is_joined = groups * g.randint(1, 3), g.one_of(head, head, 12), g.chance(0.4)
    q, k, v = (
        g.input([batch, n, count * size] if is_joined else [batch, count, n, size], dtype, "plain")
        for count, n, size in (
            (heads, queries, head),
            (groups, keys, head),
            (groups, keys, value_head),
        )
    )
    if g.chance(0.1):  # no mask may hide a NaN among the queries
        q = g.given(np.where(g.data.random(a.shape) < 0.01, np.nan, a) for a in q.arrays)
    options = {"q_num_heads": heads, "kv_num_heads": groups} if is_joined else {}
    wanted, cache = g.some(4), g.one_of(None, "inside", g.since(24, "outside"))
    before = g.size((0, 1, 6, 40)) if cache == "inside" else 0
    if cache == "inside":
        options["past_key"] = g.input([batch, groups, before, head], dtype, "plain")
        options["past_value"] = g.input([batch, groups, before, value_head], dtype, "plain")
        wanted[1:3] = True, True
    elif cache == "outside" or g.chance(0.7):
        wanted = [True, False, False, True] if len(wanted) == 4 else [True]
    else:
        wanted[1:3] = True, True
    mask = g.maybe(attention_mask(g, [batch, heads, queries, added(g, before, keys)], dtype))
    if cache == "outside":
        longest = mask.dims[-1] if mask else keys
        options["nonpad_kv_seqlen"] = lengths_up_to(g, batch, longest, I64, int(g.chance(0.8)))
    options.update(
        is_causal=g.flag(), scale=g.maybe(0.2), softcap=g.maybe(g.one_of(0.0, 1.5, 30.0))
    )
    options["softmax_precision"] = softmax_precision(g, dtype)
    options["qk_matmul_output_mode"] = g.one_of(None, 0, 1, 2, 3)
    if cache == "inside" and options["is_causal"] and not options["qk_matmul_output_mode"]:
        # ONNX Runtime may show a lone query later keys, and the reference caps even raw scores.
        options["softcap"] = None if len(wanted) == 4 else options["softcap"]
    options["left_window_size"] = g.since(25, g.maybe(g.one_of(-1, 0, 1, 2, 16)))
    right = g.one_of(-1, 0) if options["is_causal"] else g.one_of(-1, 0, 1, 3)
    options["right_window_size"] = g.since(25, g.maybe(right))
    y, *_ = g.op("Attention", q, k, v, mask, results=wanted, is_masked=True, **options)
    g.values.append(y)


def key_padding(g, batch, queries, keys, may_start_late=False):
    """As lengths, or as a flag for each key. A query always has a key.

    Without one, every score would be rounded beside the mask's -10,000.
    """
    kind = g.one_of("lengths", "keys", "pairs", "spans" if may_start_late else "keys")

    def flags(run):
        dims = [batch, keys] if kind == "keys" else [batch, queries, keys]
        kept = g.data.random(at_run(dims, run)) < 0.7
        kept[..., 0] = True
        return kept

    def spans(run):
        count, longest = at_run([batch, keys], run)
        ends = g.data.integers(1, longest + 1, count)
        return np.concatenate([ends, g.data.integers(ends)])

    if kind == "lengths":
        return lengths_up_to(g, batch, keys, I32)
    return g.per_run(spans if kind == "spans" else flags, I32, 0.2)


def score_options(g):
    hidden = g.one_of(None, None, -3.0, -1e6)  # where it is small, hidden keys keep a weight
    if g.is_huge:  # such scores cancel beside any mask
        hidden = None
    return {"scale": g.maybe(0.3), "mask_filter_value": hidden, "unidirectional": g.flag()}


def score_bias(g, batch, heads, queries, keys, dtype):
    return g.maybe(g.leaf([g.one_of(1, batch), g.one_of(1, heads), queries, keys], dtype), 0.4)


def multi_head_attention(g):
    dtype, head, heads = g.float_type(), g.choice(HEAD_SIZES), g.randint(1, 3)
    batch, queries = g.size((1, 2, 3)), g.size(QUERIES[:9])
    options, form = score_options(g), g.one_of("joined", "joined", "past", "past", "split")
    keys = queries if options["unidirectional"] or form == "past" else g.size(KEYS[:7])
    value_head = g.one_of(head, head, 12) if form == "joined" else head
    q = g.input([batch, queries, heads * head], dtype, "plain")
    k, v = (
        g.input(
            [batch, heads, keys, n] if form == "split" else [batch, keys, heads * n], dtype, "plain"
        )
        for n in (head, value_head)
    )
    # The score of a later key has no set value: ONNX Runtime gives the lowest float.
    has_scores = not options["unidirectional"] and g.chance(0.4)
    wanted = [True, *[form == "past"] * 2, *[True] * has_scores]
    if form == "past":
        before = g.one_of(0, 1, 6)
        for name in ("past_key", "past_value"):
            options[name] = g.input([batch, heads, before, head], dtype, "plain")
        keys = added(g, before, keys)
    options["bias"] = g.maybe(g.weight([heads * (2 * head + value_head)], dtype))
    options["key_padding_mask"] = g.maybe(key_padding(g, batch, queries, keys))
    options["attention_bias"] = score_bias(g, batch, heads, queries, keys, dtype)
    wanted = wanted if any(wanted[1:]) else [True]
    y, *_ = g.op(
        "ms.MultiHeadAttention", q, k, v, num_heads=heads, results=wanted, is_masked=True, **options
    )
    g.values.append(y)


def projected_attention(g):
    """com.microsoft's Attention and QAttention, which hold their projections."""
    dtype, heads, head = g.float_type(), g.randint(1, 3), g.one_of(3, 4, 8, 32)
    batch, length, depth = g.size((1, 2, 3)), g.size(QUERIES[:10]), g.one_of(5, 16, 64)
    is_quantised, keys = dtype == F32 and g.chance(0.35), length
    options, sizes = {**score_options(g), "num_heads": heads}, [heads * head] * 3
    if g.chance(0.4):
        before = g.one_of(0, 1, 6)
        options.update(past=g.leaf([2, batch, heads, before, head], dtype), results=2)
        keys = added(g, before, length)
    elif not is_quantised and g.chance(0.3):
        sizes[2] = heads * 5
        options["qkv_hidden_sizes"] = sizes
    may_start_late = not options["unidirectional"]
    options["mask_index"] = g.maybe(key_padding(g, batch, length, keys, may_start_late))
    options["bias"] = g.weight([sum(sizes)], dtype)
    if is_quantised:
        x = g.input([batch, length, depth], U8, "wild")
        weights, grain = products.byte_weights(g, [depth, sum(sizes)]), g.one_of([], [sum(sizes)])
        options["input_scale"] = g.weight([], F32, "positive", 0.01)
        options["weight_scale"] = g.weight(grain, F32, "positive", 0.005 * depth**-0.5)
        options["input_zero_point"] = g.maybe(g.weight([], U8, "wild"))
        options["weight_zero_point"] = g.maybe(g.weight(grain, weights.dtype))
        g.op("ms.QAttention", x, weights, **options)
        return
    if "past" not in options:
        options["attention_bias"] = score_bias(g, batch, heads, length, keys, dtype)
    x = g.input([batch, length, depth], dtype, "plain")
    g.op("ms.Attention", x, g.weight([depth, sum(sizes)], dtype, scale=depth**-0.5), **options)


# ---- GroupQueryAttention


@dataclass
class Step:
    """One run's sizes. The arrays have an element for each sample."""

    room: int  # in the past
    tokens: int  # with their padding
    valid: np.ndarray  # of those tokens
    cached: np.ndarray  # after the step
    total: int


def cache_steps(g, batch, has_lengths, is_windowed):
    """A prompt that may be padded, or a cache that is partly filled, and then further tokens."""
    room = g.one_of(4, 7) if is_windowed else g.one_of(0, 0, 3, 17, 70)
    is_prompt = room == 0 or g.chance(0.4)
    cached = np.zeros(batch, int) if is_prompt else g.data.integers(1, room + 1, batch)
    is_bound_loose, steps = g.chance(0.4), []
    for run in range(g.runs):
        is_first = is_prompt and run == 0
        may_be_many = is_first or has_lengths or batch == 1
        tokens = g.one_of(1, 2, 5, 18) if is_first else g.one_of(1, 1, 3 if may_be_many else 1)
        tokens = min(tokens, room) if is_first and room else tokens
        valid = np.full(batch, tokens)
        if ((is_first and not is_windowed) or has_lengths) and g.chance(0.7):
            valid = g.data.integers(int(is_first), tokens + 1, batch)
        total = tokens if is_first else int(cached.max()) + tokens
        if not is_first and not is_windowed and (total > room or is_bound_loose):
            # The cache grows by the tokens, even after a padded prompt, or else has room for them.
            total = room + (tokens if total > room else g.one_of(0, tokens))
        cached = cached + valid
        steps.append(Step(room, tokens, valid, cached, total))
        room = room if is_windowed else max(room, total)
    return steps


def grouped_rotation(g, steps, head, dtype):
    longest = steps[-1].total + 3
    width = g.one_of(head // 2, head // 2, 8)
    options = {
        name: g.weight([longest, width], dtype, scale=0.5) for name in ("cos_cache", "sin_cache")
    }
    if g.chance(0.3):
        shift = g.randint(0, 2)
        ids = ((s.cached - s.valid)[:, None] + np.arange(s.tokens) + shift for s in steps)
        options["position_ids"] = g.guard(g.given(ids), longest)
    return {**options, "do_rotary": 1, "rotary_interleaved": g.flag()}


def head_norms(g, head, dtype):
    options = {name: g.weight([head], dtype) for name in ("q_norm_weight", "k_norm_weight")}
    epsilons = {"qk_norm_epsilon": 0.1, "q_norm_epsilon": 0.5, "k_norm_epsilon": 0.02}
    return options | {name: g.maybe(value) for name, value in epsilons.items()}


def quantised_cache(g, groups, head):
    kind, dims = g.one_of(("PER_TENSOR", [1]), ("PER_CHANNEL", [1, groups, 1, head]))
    scales = {name: g.weight(dims, F32, "positive", 0.05) for name in ("k_scale", "v_scale")}
    return {**scales, "k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": 8}


def grouped_attention(g):
    """Steps of samples of several lengths. What lies past a sample's end in its cache is junk."""
    dtype, head, groups = g.float_type(), g.one_of(16, 16, 32, 64), g.randint(1, 2)
    batch, heads = g.one_of(1, 1, 2, 3), groups * g.randint(1, 3)
    has_lengths, is_windowed, is_quantised = g.chance(0.35), g.seldom(), g.seldom()
    steps = cache_steps(g, batch, has_lengths, is_windowed)
    tokens, room, total = (merge(getattr(s, n) for s in steps) for n in ("tokens", "room", "total"))
    options = {"num_heads": heads, "kv_num_heads": groups, "scale": g.maybe(0.2, 0.3)}
    options.update(softcap=g.maybe(1.5, 0.2), local_window_size=g.maybe(g.one_of(1, 3, 16), 0.3))
    if is_windowed:
        options.update(sliding_window_cache=1, local_window_size=g.randint(1, room))
    elif not has_lengths and not options["local_window_size"]:
        options["causal"] = g.one_of(None, None, 0, 1)
    options |= grouped_rotation(g, steps, head, dtype) if g.chance(0.5) else {}
    options |= quantised_cache(g, groups, head) if is_quantised else {}
    options["attention_bias"] = score_bias(g, batch, heads, tokens, total, dtype)
    options["head_sink"] = g.maybe(g.weight([heads], dtype), 0.2)
    options["smooth_softmax"] = g.maybe(g.randint(0, 1), 0.2)
    options["seqlens_k"] = g.guard(g.given((s.cached - 1).astype(I32) for s in steps), total)
    options["total_sequence_length"] = g.given(np.array(s.total, I32) for s in steps)
    if has_lengths:
        valid = g.given(s.valid.astype(I32) for s in steps)
        options["query_seqlens"] = g.guard(valid, added(g, tokens, 1))
    widths = [count * head for count in (heads, groups, groups)]
    if g.chance(0.2):
        options |= head_norms(g, head, dtype)
    elif g.chance(0.25):
        widths = [sum(widths)]
    operands = [g.input([batch, tokens, width], dtype, "plain") for width in widths]
    pasts = {}
    if room != 0 or has_lengths or is_quantised or g.chance(0.5):
        dims, kind = [batch, groups, room, head], I8 if is_quantised else dtype
        pasts = {name: g.leaf(dims, kind, fixed_chance=0) for name in ("past_key", "past_value")}
    options["qk_output"] = g.randint(1, 2) if g.seldom() and not is_windowed else None
    count = 4 if options["qk_output"] else 3
    results = g.op(
        "ms.GroupQueryAttention", *operands, results=count, is_masked=True, **pasts, **options
    )
    if pasts and g.chance(0.5):
        g.fed_back.update(
            {a.name: b.name for a, b in zip(pasts.values(), results[1:], strict=False)}
        )


# ---- Rotary embeddings


def rotation(g):
    dtype, heads, head = g.float_type(), g.randint(1, 3), g.one_of(2, 6, 8, 16, 64)
    batch, length, is_joined = g.size((1, 1, 2, 3)), g.size(QUERIES[:9]), g.chance(0.4)
    x = g.input(
        [batch, length, heads * head] if is_joined else [batch, heads, length, head], dtype, "plain"
    )
    turned, longest = g.one_of(head, 2 * g.randint(1, head // 2)), 20
    options = {
        "interleaved": g.flag(),
        "rotary_embedding_dim": g.maybe(turned, 0.3 + (turned < head)),
    }
    options["num_heads"] = heads if is_joined or options["rotary_embedding_dim"] else None
    is_standard = g.opset >= 23 and g.chance(0.6)
    has_positions = not is_standard or g.chance(0.7)
    dims = [longest, turned // 2] if has_positions else [batch, length, turned // 2]
    options |= {name: g.weight(dims, dtype, scale=0.5) for name in ("cos_cache", "sin_cache")}
    if not is_standard and g.chance(0.3):  # just the first position
        first = g.per_run(lambda _: g.data.integers(0, 4, 1), fixed_chance=0.3)
        options["position_ids"] = g.guard(first, longest)
    elif has_positions:
        options["position_ids"] = g.indices([batch, length], longest, may_be_negative=False)
    if not is_standard:
        options.update(scale=g.maybe(1.0, 0.2), is_packed_batching=1 if g.seldom() else None)
    g.op("RotaryEmbedding" if is_standard else "ms.RotaryEmbedding", x, **options)


RECIPES = (rotation, rotation, standard_attention, multi_head_attention, projected_attention)
BLOCKS = (*[standard_attention, grouped_attention] * 3, multi_head_attention, projected_attention)
