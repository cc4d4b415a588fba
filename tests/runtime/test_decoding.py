"""What new lengths cost on WebGPU: caches that grow in place, few kernels, and narrow weights."""

import numpy as np
import pytest
from onnx import helper

import support
from library import Binding, Context, Error, Session, Tensor, api, array_of, check
from models import hub_file
from support import WEBGPU, make_model, onnxruntime_outputs, parse_model, random_floats

pytestmark = pytest.mark.library

HEADS, HEAD = 2, 16
WIDTH = HEADS * HEAD
WEIGHTS = {
    name: random_floats(WIDTH, WIDTH, seed=seed) / 4 for seed, name in enumerate(("wq", "wk", "wv"))
}
PAST, PRESENT = (f"float[1, {HEADS}, {length}, {HEAD}]" for length in "PL")
PORTS = f"""(float[1, T, {WIDTH}] x, int32[1, L] mask, {PAST} past_k, {PAST} past_v)
    => (float[1, T, {WIDTH}] y, {PRESENT} present_k, {PRESENT} present_v)"""
SPLIT_HEADS = " ".join(
    f"{n}4 = Reshape({n}, split) {n}h = Transpose<perm = [0, 2, 1, 3]>({n}4)" for n in "qkv"
)
PROJECTIONS = "q = MatMul(x, wq)\n k = MatMul(x, wk)\n v = MatMul(x, wv)"
DECODERS = {
    "concat": f"""g {PORTS} {{
        {PROJECTIONS}
        split = Constant<value = int64[4] {{1, -1, {HEADS}, {HEAD}}}>()
        whole = Shape(x)
        {SPLIT_HEADS}
        present_k = Concat<axis = 2>(past_k, kh)
        present_v = Concat<axis = 2>(past_v, vh)
        keys = Transpose<perm = [0, 1, 3, 2]>(present_k)
        scores = MatMul(qh, keys)
        open = Cast<to = 1>(mask)
        bias = Log(open)
        masked = Add(scores, bias)
        weights = Softmax(masked)
        mixed = MatMul(weights, present_v)
        joined = Transpose<perm = [0, 2, 1, 3]>(mixed)
        y = Reshape(joined, whole)
    }}""",
    "group_query": f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]> g {PORTS} {{
        {PROJECTIONS}
        one = Constant<value = int32 {{1}}>()
        axes = Constant<value = int64[1] {{1}}>()
        sum = ReduceSum<keepdims = 0>(mask, axes)
        last = Sub(sum, one)
        size = Size(mask)
        total = Cast<to = 6>(size)
        y, present_k, present_v = com.microsoft.GroupQueryAttention
            <num_heads = {HEADS}, kv_num_heads = {HEADS}>(q, k, v, past_k, past_v, last, total)
    }}""",
}
EMPTY = np.zeros((1, HEADS, 0, HEAD), np.float32)


class Decoder:
    def __init__(self, kind, provider=WEBGPU):
        self.model = parse_model(DECODERS[kind], WEIGHTS)
        self.context = Context(provider)
        self.session = Session(self.model, self.context)

    def feed(self, x, cache):
        mask = np.ones((1, cache[0].shape[2] + x.shape[1]), np.int32)
        return {"x": x, "mask": mask, "past_k": cache[0], "past_v": cache[1]}

    def step(self, x, cache):
        y, *cache = self.session.run(self.feed(x, cache), keep_on_device=True).values()
        return np.asarray(y), cache

    def checked_step(self, x, cache):
        expected = onnxruntime_outputs(self.model, self.feed(x, [np.asarray(c) for c in cache]))
        y, cache = self.step(x, cache)
        for actual, wanted in zip((y, *cache), expected, strict=True):
            np.testing.assert_allclose(np.asarray(actual), wanted, rtol=1e-4, atol=1e-5)
        return cache

    def objects(self):
        info = self.context.info()
        return info.pipelines_created, info.buffers_created, info.bind_groups_created


def token(seed):
    return random_floats(1, 1, WIDTH, seed=seed)


@pytest.mark.parametrize("kind", DECODERS)
def test_decoding_makes_device_objects_only_when_the_cache_is_full(kind):
    decoder = Decoder(kind)
    _, cache = decoder.step(random_floats(1, 250, WIDTH), [EMPTY, EMPTY])
    busy_steps, dispatches = [], []
    for step in range(300):
        before = decoder.objects()
        _, cache = decoder.step(token(step), cache)
        busy_steps += [step] * (decoder.objects() != before)
        dispatches.append(decoder.session.stats().dispatches)
    # The first steps change from a prompt to tokens. The cache moves at 505 of its 512 positions.
    assert set(busy_steps) <= {0, 1, 255, 256, 257}
    # Beside the two copies, that step has a launch for what attention otherwise appends itself.
    more = 2 + (kind == "group_query")
    assert dispatches[255] == dispatches[1] + more and set(dispatches[:255]) == {dispatches[1]}
    assert decoder.session.stats().plans_made == 4
    error_word = 4 * (kind == "group_query")  # of the prompt, whose length the device checks
    assert decoder.context.info().downloaded_bytes == (250 + 300) * WIDTH * 4 + error_word
    decoder.checked_step(token(0), cache)


@pytest.mark.parametrize("kind", DECODERS)
def test_two_continuations_of_one_past_are_both_right(kind, provider):
    decoder = Decoder(kind, provider)
    past = decoder.checked_step(random_floats(1, 3, WIDTH), [EMPTY, EMPTY])
    first = decoder.checked_step(token(1), past)
    kept = [np.array(tensor) for tensor in (*past, *first)]
    second = decoder.checked_step(token(2), past)
    decoder.checked_step(token(3), second)
    decoder.checked_step(token(4), first)
    decoder.checked_step(token(5), [first[0], first[0]])
    for tensor, values in zip((*past, *first), kept, strict=True):
        np.testing.assert_array_equal(np.asarray(tensor), values)


@pytest.mark.parametrize("kind", DECODERS)
def test_single_tokens_share_a_plan_also_after_a_longer_step(kind):
    decoder = Decoder(kind)
    cache = decoder.checked_step(random_floats(1, 3, WIDTH), [EMPTY, EMPTY])
    for step in range(4):
        cache = decoder.checked_step(token(step), cache)
    assert decoder.session.stats().plans_made == 2
    cache = decoder.checked_step(random_floats(1, 2, WIDTH), cache)
    decoder.checked_step(token(9), cache)
    assert decoder.session.stats().plans_made == 3


@pytest.mark.parametrize("given", [0, 1])
def test_a_cache_grows_in_place_unless_the_caller_has_a_tensor_for_it(given):
    decoder = Decoder("group_query")
    cache = decoder.checked_step(random_floats(1, 3, WIDTH), [EMPTY, EMPTY])
    cache = decoder.checked_step(token(0), cache)
    feed = decoder.feed(token(1), cache)
    expected = onnxruntime_outputs(decoder.model, {name: np.asarray(x) for name, x in feed.items()})
    own = Tensor.of(np.zeros_like(expected[given]))
    bindings = array_of(
        Binding, [Binding(None, own.handle if at == given else None) for at in range(3)]
    )
    run = decoder.session.start(feed, keep_on_device=True, outputs=bindings, output_count=3)
    for actual, wanted in zip(decoder.session.finish(run).values(), expected, strict=True):
        np.testing.assert_allclose(np.asarray(actual), wanted, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(np.asarray(own), expected[given], rtol=1e-4, atol=1e-5)
    assert decoder.session.stats().plans_made == 2 + given  # one more, which copies the cache


def test_a_cache_with_spare_capacity_serves_any_session_and_any_use():
    model = parse_model(
        """g (float[2, P, 4] past) => (float[2, L, 4] present) {
        last = ReduceMax<axes = [1]>(past)
        next = Add(last, last)
        present = Concat<axis = 1>(past, next)
    }""",
        opset=17,
    )
    grower = Session(model, WEBGPU)
    expected = cache = random_floats(2, 1, 4)
    for _ in range(3):
        cache = grower.run({"past": cache}, keep_on_device=True)["present"]
        (expected,) = onnxruntime_outputs(model, {"past": expected})
    flatten = parse_model("g (float[2, P, 4] x) => (float[2, N] y) { y = Flatten(x) }")
    for where in (grower.context, WEBGPU, support.CPU):
        np.testing.assert_array_equal(
            np.asarray(Session(flatten, where).run({"x": cache})["y"]), expected.reshape(2, -1)
        )


def test_a_cache_may_also_be_the_input_that_its_new_part_is_made_from():
    model = parse_model("""
    g (float[P, 4] past, float[Q, 4] other) => (float[L, 4] present) {
        next = Neg(other)
        present = Concat<axis = 0>(past, next)
    }""")
    session = Session(model, WEBGPU)
    expected = cache = random_floats(1, 4)
    for _ in range(3):
        cache = session.run({"past": cache, "other": cache}, keep_on_device=True)["present"]
        expected = np.concatenate([expected, -expected])
    np.testing.assert_array_equal(np.asarray(cache), expected)


def test_quantised_weights_stay_packed_on_the_device():
    rows, columns, block = 512, 256, 32
    random = np.random.default_rng(0)
    weights = {
        "nibbles": random.integers(0, 256, (columns, rows // block, block // 2), np.uint8),
        "scales": random_floats(columns * rows // block),
        "bytes": random.integers(-128, 128, (rows, columns), np.int8),
        "others": random.integers(0, 256, (rows, columns), np.uint8),
        "filters": random.integers(-128, 128, (columns, 64, 3, 3), np.int8),
        "steps": np.abs(random_floats(columns)),
        "filter_steps": np.abs(random_floats(columns, seed=1)),
        "zero": np.uint8(120),
    }
    nodes = [
        helper.make_node(
            "MatMulNBits",
            ["x", "nibbles", "scales"],
            ["a"],
            domain="com.microsoft",
            K=rows,
            N=columns,
            bits=4,
            block_size=block,
        ),
        helper.make_node("DequantizeLinear", ["bytes", "steps"], ["matrix"]),
        helper.make_node("MatMul", ["x", "matrix"], ["b"]),
        helper.make_node("MatMulInteger", ["codes", "others", "zero", "zero"], ["c"]),
        helper.make_node("DequantizeLinear", ["filters", "filter_steps"], ["kernels"], axis=0),
        helper.make_node("Conv", ["image", "kernels"], ["d"]),
    ]
    inputs = {
        "x": random_floats(3, rows),
        "codes": random.integers(0, 256, (3, rows), np.uint8),
        "image": random_floats(1, 64, 4, 4),
    }
    model = make_model(nodes, inputs, weights)
    context = Context(WEBGPU)
    outputs = (session := Session(model, context)).run(inputs)
    for actual, wanted in zip(outputs.values(), onnxruntime_outputs(model, inputs), strict=True):
        assert np.linalg.norm(np.asarray(actual) - wanted) <= 1e-5 * np.linalg.norm(wanted)
    assert session.stats().weight_bytes <= sum(array.nbytes for array in weights.values())
    assert session.stats().scratch_bytes < rows * columns


def test_a_new_length_makes_no_weight_from_the_part_of_a_table_that_it_needs():
    model = parse_model(
        """g (float[T, 64] x) => (float[T, 64] y) <int64[1] zero = {0}> {
        length = Shape<end = 1>(x)
        first = Slice(positions, zero, length)
        rows = Gather(table, first)
        y = Add(x, rows)
    }""",
        {"positions": np.arange(100)[::-1], "table": random_floats(100, 64)},
    )
    session = Session(model, WEBGPU)
    held = []
    for length in (30, 9, 20, 25):
        inputs = {"x": random_floats(length, 64)}
        np.testing.assert_array_equal(
            session.run(inputs)["y"], onnxruntime_outputs(model, inputs)[0]
        )
        held.append(session.stats().weight_bytes)
    assert len(set(held)) == 1


def minilm_inputs(length):
    return dict.fromkeys(
        ("input_ids", "attention_mask", "token_type_ids"), np.ones((1, length), np.int64)
    )


@pytest.mark.parametrize("cores", [16, 132])
def test_minilm_at_200_lengths_needs_few_more_kernels_than_at_one(cores):
    """The choice of tiles depends on the GPU's size, so this plans for a small and a large one."""
    device = support.Provider("sized", "webgpu", ("--set", f"webgpu.cores={cores}"))
    session = Session(hub_file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), device)
    counts = []
    for length in np.random.default_rng(0).integers(1, 513, 200):
        session.prepare(minilm_inputs(length))
        counts.append(session.context.info().pipelines_created)
    assert counts[-1] <= 3 * counts[0], counts[::20]


@pytest.mark.parametrize(
    ("count", "longest"), [(8, 24), pytest.param(200, 128, marks=pytest.mark.full)]
)
def test_memory_stops_growing_with_new_lengths(count, longest):
    session = Session(hub_file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), WEBGPU)

    def held_after(length):
        session.run(minilm_inputs(length))
        return session.context.info().device_bytes - session.stats().weight_bytes

    fullest = held_after(longest)
    lengths = np.random.default_rng(0).integers(1, longest, count)
    first, again = ([held_after(length) for length in lengths] for _ in range(2))
    assert set(again) == {first[-1]} and first[-1] <= 2 * fullest


def padded_decoder():
    """Like layers, which share a plan, and whose `seqlens_k` is computed before the first."""
    layers = range(3)
    cache = ", ".join(f"{PAST} past_{n}{i}" for i in layers for n in "kv")
    presents = ", ".join(f"{PRESENT} present_{n}{i}" for i in layers for n in "kv")
    body = " ".join(
        f"""q{i} = MatMul(x{i}, wq{i}) k{i} = MatMul(x{i}, wk{i}) v{i} = MatMul(x{i}, wv{i})
        a{i}, present_k{i}, present_v{i} = com.microsoft.GroupQueryAttention
            <num_heads = {HEADS}, kv_num_heads = {HEADS}>
            (q{i}, k{i}, v{i}, past_k{i}, past_v{i}, last, total)
        x{i + 1} = Add(x{i}, a{i})"""
        for i in layers
    )
    return parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (float[1, T, {WIDTH}] x, int32[1, L] mask, {cache})
            => (float[1, T, {WIDTH}] y, {presents}) {{
            one = Constant<value = int32 {{1}}>()
            axes = Constant<value = int64[1] {{1}}>()
            sum = ReduceSum<keepdims = 0>(mask, axes)
            last = Sub(sum, one)
            size = Size(mask)
            total = Cast<to = 6>(size)
            x0 = Tanh(x) {body} y = Tanh(x3)
        }}""",
        {f"{name}{i}": weight * (i + 1) / 2 for name, weight in WEIGHTS.items() for i in layers},
    )


@pytest.mark.parametrize("padding", [0, 3])
def test_tokens_follow_a_prompt_that_may_be_padded(padding, provider):
    """The mask is longer than the values that the host reads as shapes."""
    model = padded_decoder()
    session = Session(model, provider)
    names = [value.name for value in model.graph.input][2:]
    mask = np.int32([[1] * (70 - padding) + [0] * padding])
    x, cache = random_floats(1, 70, WIDTH), [EMPTY] * len(names)
    for step in range(5):
        feed = {"x": x, "mask": mask, **dict(zip(names, cache, strict=True))}
        expected = onnxruntime_outputs(model, feed)
        y, *cache = session.run(feed, keep_on_device=True).values()
        for actual, wanted in zip((y, *cache), expected, strict=True):
            np.testing.assert_allclose(np.asarray(actual), wanted, rtol=1e-4, atol=1e-5)
        x, mask = token(step), np.append(mask, np.int32([[1]]), 1)
    if provider.name != "cpu":
        assert session.stats().plans_made == 2
        with pytest.raises(Error, match="cache cannot be written"):  # it has spare capacity
            check(api().tensor_write(cache[0].handle, None, 0))
