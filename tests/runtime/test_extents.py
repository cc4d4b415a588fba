"""Run-time extents: one plan serves many steps of a decoder, with the values of ONNX Runtime."""

import numpy as np
import pytest

from library import Context, Error, Session
from support import PROVIDERS, onnxruntime_outputs, parse_model, random_floats

pytestmark = pytest.mark.library

GPUS = [provider for provider in PROVIDERS if provider.name != "cpu"]
HEADS, HEAD = 2, 8
WIDTH = HEADS * HEAD
PAST, PRESENT = (f"float[B, {HEADS}, {length}, {HEAD}]" for length in "PL")
SPLIT = " ".join(
    f"{n}4 = Reshape({n}, split) {n}h = Transpose<perm = [0, 2, 1, 3]>({n}4)" for n in "qkv"
)
CONSTANTS = f"""int64[4] split = {{0, 0, {HEADS}, {HEAD}}}, int64[3] join = {{0, 0, {WIDTH}}},
    int64[1] axis1 = {{1}}, int64[2] axes12 = {{1, 2}}, int64[1] first = {{0}},
    int64[1] last = {{-1}}, int64[1] end = {{9223372036854775807}}, int64 zero = {{0}},
    int64 one = {{1}}, int64 two = {{2}}, int64 twenty = {{20}}, float hidden = {{-1e9}},
    float shown = {{0}}"""
APPEND = f"""{SPLIT}
    present_k = Concat<axis = 2>(past_k, kh) present_v = Concat<axis = 2>(past_v, vh)
    keys = Transpose<perm = [0, 1, 3, 2]>(present_k) scores = MatMul(qh, keys)"""
MIX = """weights = Softmax(logits) mixed = MatMul(weights, present_v)
    joined = Transpose<perm = [0, 2, 1, 3]>(mixed) y = Reshape(joined, join)"""
LENGTHS = """past_shape = Shape(past_k) before = Gather(past_shape, two)
    mask_shape = Shape(mask) total = Gather(mask_shape, one)"""
IS_OPEN = "spread = Unsqueeze(mask, axes12) is_open = Cast<to = 9>(spread)"
GROUPED = """sums = ReduceSum<keepdims = 0>(mask, axis1) lasts = Sub(sums, one)
    seqlens = Cast<to = 6>(lasts) total32 = Cast<to = 6>(total)
    y, present_k, present_v = com.microsoft.GroupQueryAttention
        <num_heads = 2, kv_num_heads = 2 {}>(q, k, v, past_k, past_v, seqlens, total32 {})"""

# The attention of each model, after q, k and v.
SHARING = {
    "causal_mask_from_shapes": f"""{APPEND} {LENGTHS} {IS_OPEN}
        own = Range(before, total, one) column = Unsqueeze(own, axis1) all = Range(zero, total, one)
        is_earlier = LessOrEqual(all, column) is_seen = And(is_earlier, is_open)
        bias = Where(is_seen, shown, hidden) logits = Add(scores, bias) {MIX}""",
    "length_by_arithmetic": f"""{APPEND} {LENGTHS} {IS_OPEN}
        minus = Neg(total) negated = Unsqueeze(minus, first) pair = Concat<axis = 0>(last, negated)
        second = Gather(pair, one) length = Neg(second)
        all = Range(zero, length, one) is_new = GreaterOrEqual(all, before)
        is_seen = Or(is_new, is_open) bias = Where(is_seen, shown, hidden)
        logits = Add(scores, bias) {MIX}""",
    "not_fused": f"{APPEND} logits = Tanh(scores) {MIX}",
    "slices_of_a_table": f"""{APPEND} {LENGTHS} from = Unsqueeze(before, first)
        to = Unsqueeze(total, first) rows = Slice(table, from, to, first)
        bias = Slice(rows, first, to, axis1) logits = Add(scores, bias) {MIX}""",
    "positions_from_the_mask": f"""{APPEND} counted = CumSum(mask, one)
        latest = Slice(counted, last, end, axis1) real = Cast<to = 1>(latest)
        spread = Unsqueeze(real, axes12) small = Sin(spread) logits = Mul(scores, small) {MIX}""",
    "expanded_to_the_length": f"""{APPEND} size = Shape(scores)
        ones = ConstantOfShape<value = float[1] {{1}}>(size) count = ReduceSum(ones, last)
        wide = Expand(count, size) logits = Div(scores, wide) {MIX}""",
    "attention": f"""{IS_OPEN} shape = Shape<end = 2>(q) b = Slice(shape, first, axis1)
        t = Slice(shape, axis1, end) size = Concat<axis = 0>(b, axis1, t, axis1)
        each = Expand(is_open, size)
        y, present_k, present_v = Attention<q_num_heads = 2, kv_num_heads = 2, is_causal = 1>
            (q, k, v, each, past_k, past_v)""",
    "multi_head": """keep = Cast<to = 6>(mask) y, present_k, present_v =
        com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, v, , keep, , past_k, past_v)""",
    "latest_key": f"{APPEND} own = Gather<axis = 3>(scores, last) logits = Mul(scores, own) {MIX}",
    "gathered_mask": f"""{APPEND} {LENGTHS} all = Range(zero, total, one)
        own = Gather<axis = 1>(mask, all) spread = Unsqueeze(own, axes12)
        real = Cast<to = 1>(spread) logits = Mul(scores, real) {MIX}""",
    "mask_indexed_flat": f"""{APPEND} {LENGTHS} b = Gather(mask_shape, zero)
        samples = Range(zero, b, one) column = Unsqueeze(samples, axis1) starts = Mul(column, total)
        all = Range(zero, total, one) forward = Add(starts, all) size = Size(mask)
        at = Sub(forward, size) flat = Flatten<axis = 2>(mask) picked = Gather(flat, at)
        list = Reshape(picked, last) own = Reshape(list, mask_shape) spread = Unsqueeze(own, axes12)
        real = Cast<to = 1>(spread) logits = Mul(scores, real) {MIX}""",
    "heads_merged_with_the_batch": f"""{APPEND} shape = Shape(scores)
        rest = Shape<start = 2>(scores) target = Concat<axis = 0>(last, rest)
        merged = Reshape(scores, target) small = Tanh(merged)
        logits = Reshape(small, shape) {MIX}""",
    "group_query": f"{LENGTHS} {GROUPED.format(', local_window_size = 6', '')}",
    "group_query_softcap": f"{LENGTHS} {GROUPED.format(', softcap = 2.0', '')}",
}
# Each step of these needs a plan of its own, or the padding would reach a result.
NOT_SHARING = {
    "mean": f"{APPEND} mean = ReduceMean(scores, last) logits = Mul(scores, mean) {MIX}",
    "merged_axis": f"""{APPEND} flat = Flatten<axis = 2>(present_k) most = ReduceMax(flat)
        logits = Mul(scores, most) {MIX}""",
    "sum_of_merged_rows": f"""{APPEND} flat = Reshape(scores, last) sum = ReduceSum(flat)
        logits = Mul(scores, sum) {MIX}""",
    "argmax": f"""{APPEND} best = ArgMin<axis = 3>(scores) real = Cast<to = 1>(best)
        logits = Mul(scores, real) {MIX}""",
}
TURNING = f"""{APPEND} {LENGTHS} is_long = Greater(total, twenty)
    logits = If(is_long) <then_branch = long () => (a) {{ a = Neg(scores) }},
                          else_branch = short () => (b) {{ b = Abs(scores) }}> {MIX}"""


def decoder(attention):
    weights = {
        f"w{name}": random_floats(WIDTH, WIDTH, seed=at) / 4 for at, name in enumerate("qkv")
    }
    return parse_model(
        f"""<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>
        g (float[B, T, {WIDTH}] x, int64[B, L] mask, {PAST} past_k, {PAST} past_v)
            => (float[B, T, {WIDTH}] y, {PRESENT} present_k, {PRESENT} present_v) <{CONSTANTS}> {{
            q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv) {attention}
        }}""",
        {**weights, "table": random_floats(40, 40), "angles": random_floats(16, 8)},
    )


def generate(model, provider, counts, batch=1, padding=0):
    """Runs a prompt and then steps of so many tokens. Returns how many plans the steps made."""
    session = Session(model, provider)
    cache = [np.zeros((batch, HEADS, 0, HEAD), np.float32)] * 2
    mask = np.ones((batch, 0), np.int64)
    for step, count in enumerate(counts):
        mask = np.append(mask, np.ones((batch, count), np.int64), 1)
        mask[-1, counts[0] - padding : counts[0]] = 0
        x = random_floats(batch, count, WIDTH, seed=step)
        feed = {"x": x, "mask": mask, "past_k": cache[0], "past_v": cache[1]}
        expected = onnxruntime_outputs(model, {name: np.asarray(x) for name, x in feed.items()})
        y, *cache = session.run(feed, keep_on_device=True).values()
        for actual, wanted in zip((y, *cache), expected, strict=True):
            if step > 0 or not padding:
                np.testing.assert_allclose(np.asarray(actual), wanted, rtol=1e-4, atol=1e-4)
    return session.stats().plans_made - 1


@pytest.mark.parametrize("gpu", GPUS, ids=lambda gpu: gpu.id)
@pytest.mark.parametrize("kind", SHARING)
def test_the_steps_of_a_batch_share_a_plan(kind, gpu):
    assert generate(decoder(SHARING[kind]), gpu, [9, 1, 1, 1, 1], batch=2) == 1


@pytest.mark.parametrize("kind", ["causal_mask_from_shapes", "attention", "group_query"])
def test_steps_of_several_tokens_share_a_plan(kind):
    assert generate(decoder(SHARING[kind]), GPUS[0], [9, 6, 6, 6]) == 1


@pytest.mark.parametrize(
    "kind", ["causal_mask_from_shapes", "mask_indexed_flat", "multi_head", "group_query"]
)
def test_the_steps_after_a_padded_prompt_share_a_plan(kind):
    assert generate(decoder(SHARING[kind]), GPUS[0], [9, 1, 1, 1], batch=2, padding=3) == 1


@pytest.mark.parametrize("kind", NOT_SHARING)
def test_a_model_that_cannot_follow_the_length_is_planned_for_each_step(kind):
    assert generate(decoder(NOT_SHARING[kind]), GPUS[0], [9, 1, 1, 1]) == 3


def test_a_plan_ends_where_a_branch_on_the_length_turns():
    assert generate(decoder(TURNING), GPUS[0], [17, *[1] * 7]) == 2


def test_a_plan_ends_with_the_table_that_it_slices():
    model = decoder(SHARING["slices_of_a_table"])
    session = Session(model, GPUS[0])
    cache = [np.zeros((1, HEADS, 0, HEAD), np.float32)] * 2

    def step(count, total):
        feed = {"x": random_floats(1, count, WIDTH), "mask": np.ones((1, total), np.int64)}
        feed |= {"past_k": cache[0], "past_v": cache[1]}
        cache[:] = list(session.run(feed, keep_on_device=True).values())[1:]

    for count, total in ((38, 38), (1, 39), (1, 40)):
        step(count, total)
    with pytest.raises(Error, match="do not broadcast"):
        step(1, 41)


def test_an_index_into_the_padding_is_an_error():
    model = decoder(f"{APPEND} own = Gather<axis = 3>(scores, twenty) y = Identity(own)")
    session = Session(model, GPUS[0])

    def step(count, cache):
        feed = {"x": random_floats(1, count, WIDTH), "mask": np.ones((1, 1), np.int64)}
        outputs = session.run({**feed, "past_k": cache[0], "past_v": cache[1]}, keep_on_device=True)
        return list(outputs.values())[1:]

    cache = step(21, [np.zeros((1, HEADS, 0, HEAD), np.float32)] * 2)
    step(1, cache)
    feed = {"x": random_floats(1, 5, WIDTH), "mask": np.ones((1, 5), np.int64)}
    feed |= dict.fromkeys(("past_k", "past_v"), np.zeros((1, HEADS, 0, HEAD), np.float32))
    short = Session(decoder(SHARING["not_fused"]), session.context).run(feed, keep_on_device=True)
    with pytest.raises(Error, match="Gather"):
        step(1, list(short.values())[1:])
    assert session.stats().plans_made == 2


def test_a_long_cache_is_split_among_workgroups_and_then_enlarged():
    counts = [1600, 1, 1, 435, *[1] * 8]
    assert generate(decoder(SHARING["multi_head"]), GPUS[0], counts) <= 5


def test_lengths_that_the_caller_passes_in_follow_the_cache():
    model = parse_model(
        f"""<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>
        g (float[B, T, {WIDTH}] x, {PAST} past_k, {PAST} past_v, int32[B] lasts, int32 total)
            => (float[B, T, {WIDTH}] y, {PRESENT} present_k, {PRESENT} present_v) {{
            v = Neg(x)
            y, present_k, present_v = com.microsoft.GroupQueryAttention
                <num_heads = 2, kv_num_heads = 2>(x, x, v, past_k, past_v, lasts, total)
        }}"""
    )
    session = Session(model, GPUS[0])
    cache = [np.zeros((1, HEADS, 0, HEAD), np.float32)] * 2
    # The last step goes back to an earlier position, as speculative decoding does.
    for step, (count, last, total) in enumerate([(5, 4, 5), (1, 5, 6), (1, 6, 7), (1, 3, 8)]):
        feed = {"x": random_floats(1, count, WIDTH, seed=step), "lasts": np.int32([last])}
        feed |= {"total": np.array(total, np.int32), "past_k": cache[0], "past_v": cache[1]}
        before = {name: np.array(x) for name, x in feed.items()}
        y, *cache = session.run(feed, keep_on_device=True).values()
        wanted = onnxruntime_outputs(model, before)[0]
        np.testing.assert_allclose(np.asarray(y), wanted, rtol=1e-4, atol=1e-4)
        np.testing.assert_array_equal(np.asarray(feed["past_k"]), before["past_k"])
    assert session.stats().plans_made == 3


# Each goes on from `at`, the rows of x whose first element is positive, as [count, 1].
FOUND = """first = Gather<axis = 1>(x, zero) is_kept = Greater(first, nought)
    found = NonZero(is_kept) at = Transpose(found)"""
COUNTING = {
    "gathers": "rows = GatherND(x, at) y = MatMul(rows, w)",
    "compresses": "rows = Compress<axis = 0>(x, is_kept) y = Softmax<axis = 0>(rows)",
    "sums": "rows = GatherND(x, at) y = ReduceMin(rows, axis0)",
    "scatters": "rows = GatherND(x, at) more = Exp(rows) y = ScatterND(x, at, more)",
    "counts": """size = Shape(at) count = Gather(size, zero) real = Cast<to = 1>(count)
        y = Mul(x, real)""",
}
NOT_COUNTING = {
    "gaps": "rows = GatherND(x, at) y = Transpose(rows)",
    "mean": "rows = GatherND(x, at) y = ReduceMean(rows, axis0)",
}


def counting_model(rest):
    return parse_model(
        f"""g (float[300, 4] x) => (float[A, B] y)
            <int64 zero = {{0}}, float nought = {{0}}, int64[1] axis0 = {{0}}>
            {{ {FOUND if "at" in rest else FOUND.split("found")[0]} {rest} }}""",
        {"w": random_floats(4, 4)},
    )


def plans_for_counts(model, provider, counts):
    """Runs the model with so many rows kept. Returns how many plans follow the read-back."""
    session = Session(model, provider)
    for count in counts:
        x = np.abs(random_floats(300, 4, seed=count)) + 1
        x[np.random.default_rng(count).permutation(300)[count:], 0] *= -1
        (wanted,) = onnxruntime_outputs(model, {"x": x})
        np.testing.assert_allclose(session.run({"x": x})["y"], wanted, rtol=1e-4, atol=1e-4)
    return session.stats().plans_made - 1


@pytest.mark.parametrize("kind", COUNTING)
def test_counts_that_are_close_share_a_plan(kind, provider):
    assert plans_for_counts(counting_model(COUNTING[kind]), provider, [260, 257, 288, 271]) == 1


@pytest.mark.parametrize("kind", NOT_COUNTING)
def test_a_model_that_cannot_follow_a_count_is_planned_for_each(kind, provider):
    assert plans_for_counts(counting_model(NOT_COUNTING[kind]), provider, [6, 7, 8]) == 3


def test_small_counts_and_none_are_right(provider):
    model = counting_model("twice = Add(at, at) y = Cast<to = 1>(twice)")
    assert plans_for_counts(model, provider, [3, 0, 1, 2, 4, 5]) == 4


@pytest.mark.parametrize(
    "node",
    [
        "Add(rows, w)",
        "MatMul(w, rows)",
        "Gemm(rows, w, w)",
        "Concat<axis = 1>(rows, w)",
        "ScatterND(x, at, w)",
        "Expand(rows, square)",
    ],
)
def test_a_count_does_not_pass_for_the_fixed_size_that_it_is_padded_to(node, provider):
    model = counting_model(f"rows = GatherND(x, at) square = Shape(w) y = {node}")
    assert plans_for_counts(model, provider, [4]) == 1
    session = Session(model, provider)
    x = -np.ones((300, 4), np.float32)
    x[:3] = 1
    with pytest.raises(Error, match=node.split("(")[0].split("<")[0]):
        session.run({"x": x})


def test_a_bad_index_among_the_counted_is_still_reported(provider):
    model = counting_model("shifted = Add(at, at) y = GatherND(x, shifted)")
    session = Session(model, provider)
    x = -np.ones((300, 4), np.float32)
    x[:5] = 1
    assert session.run({"x": x})["y"].shape == (5, 4)
    x[150] = 1
    with pytest.raises(Error, match="GatherND"):
        session.run({"x": x})


def test_a_cache_that_is_cropped_and_continued_leaves_the_longer_one_as_it_was():
    context = Context(GPUS[0])
    ports = f"{PAST} past) => ({PRESENT} present) <{CONSTANTS}, int64[1] axis2 = {{2}}>"
    append, crop = (
        Session(parse_model(text), context)
        for text in (
            f"g ({PAST.replace('P', 'T')} x, {ports} {{ present = Concat<axis = 2>(past, x) }}",
            f"g ({ports} {{ present = Slice(past, first, last, axis2) }}",
        )
    )
    prompt, token = (random_floats(1, HEADS, count, HEAD) for count in (9, 1))
    whole = append.run({"x": prompt, "past": prompt[:, :, :0]}, keep_on_device=True)["present"]
    cropped = crop.run({"past": whole}, keep_on_device=True)["present"]
    continued = append.run({"x": token, "past": cropped}, keep_on_device=True)["present"]
    np.testing.assert_array_equal(np.asarray(continued), np.append(prompt[:, :, :-1], token, 2))
    np.testing.assert_array_equal(np.asarray(whole), prompt)


def test_a_fixed_size_that_equals_a_padded_count_stays_fixed(provider):
    """Three rows are padded to four."""
    rest = "rows = GatherND(x, at) size = Constant<value_ints = [4, -1]>() y = Reshape(rows, size)"
    assert plans_for_counts(counting_model(rest), provider, [4, 3]) == 2
