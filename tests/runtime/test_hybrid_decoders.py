"""Decoders with experts and with recurrent layers, as ONNX Runtime's model builder writes them.

Each side feeds its own states back, so an error that grows from token to token shows.
"""

import itertools

import numpy as np
import onnxruntime
import pytest

from library import Session
from support import CPU, PROVIDERS, parse_model

pytestmark = pytest.mark.library

WIDTH, VOCABULARY, BLOCK, PROMPT = 64, 96, 32, 21
HEADS, KEY_HEADS, HEAD, WINDOW, ROOM = 4, 2, 16, 8, 12
EXPERTS, CHOSEN, INNER = 8, 2, 32
GPU = next(provider for provider in PROVIDERS if provider != CPU)
GROUPED = f"GroupQueryAttention<num_heads = {HEADS}, kv_num_heads = {KEY_HEADS}"
ANGLES = np.outer(np.arange(512), 1e4 ** -np.linspace(0, 1, HEAD // 2, endpoint=False))


class Decoder:
    """Each method adds nodes, and gives the name of their result."""

    def __init__(self):
        self.random, self.serials = np.random.default_rng(0), itertools.count()
        self.nodes, self.weights, self.states, self.empty = [], {}, [], {}
        ones, total = self.constant([1]), self.op("Shape", "attention_mask")
        last = self.op("Sub", self.op("ReduceSum", "attention_mask", ones), ones)
        total = self.op("Gather", total, self.constant(1))
        self.lengths = [self.op("Cast<to = 6>", length) for length in (last, total)]
        self.tables = [self.constant(np.float32(curve(ANGLES))) for curve in (np.cos, np.sin)]

    def op(self, head, *inputs, results=1):
        names = [f"v{next(self.serials)}" for _ in range(results)]
        head = head.replace("ms.", "com.microsoft.")
        self.nodes.append(f"{', '.join(names)} = {head}({', '.join(inputs)})")
        return names[0] if results == 1 else names

    def constant(self, array):
        self.weights[name := f"w{next(self.serials)}"] = np.asarray(array)
        return name

    def floats(self, *shape, size=1.0, around=0.0):
        return self.constant(np.float32(around + size * self.random.uniform(-1, 1, shape)))

    def nibbles(self, *shape):
        return self.constant(self.random.integers(0, 256, shape, np.uint8))

    def linear(self, x, n, k=WIDTH):
        scales = self.floats(n, k // BLOCK, size=0.3 / k**0.5)
        head = f"ms.MatMulNBits<K = {k}, N = {n}, bits = 4, block_size = {BLOCK}>"
        return self.op(head, x, self.nibbles(n, k // BLOCK, BLOCK // 2), scales)

    def past(self, *shape):
        """A size that is a name is free. Those of a growing cache start at 0."""
        name = f"past{len(self.empty)}"
        self.states.append(", ".join(map(str, shape)))
        sizes = [{"P": 0, "C": ROOM}.get(size, size) for size in shape]
        self.empty[name] = np.zeros((1, *sizes), np.float32)
        return name

    def stateful(self, head, *inputs):
        """A node whose later results are the next values of the pasts among its inputs."""
        pasts = [name for name in inputs if name in self.empty]
        results = [
            y := f"v{next(self.serials)}",
            *(name.replace("past", "present") for name in pasts),
        ]
        self.nodes.append(f"{', '.join(results)} = com.microsoft.{head}({', '.join(inputs)})")
        return y

    def reshape(self, x, *sizes):
        return self.op("Reshape", x, self.constant(sizes))

    def grouped(self, operands, options, length="P", later=()):
        pasts = [self.past(KEY_HEADS, length, HEAD) for _ in "kv"]
        head = f"{GROUPED} {options}>"
        return self.linear(self.stateful(head, *operands, *pasts, *self.lengths, *later), WIDTH)

    def attention(self, x, options="", length="P"):
        """With sinks, as in gpt-oss."""
        packed = self.linear(x, (HEADS + 2 * KEY_HEADS) * HEAD), "", ""
        later = *self.tables, "", "", self.floats(HEADS)
        return self.grouped(packed, f", do_rotary = 1 {options}", length, later)

    def windowed(self, x):
        return self.attention(x, f", local_window_size = {WINDOW}, sliding_window_cache = 1", "C")

    def borrowing(self, x):
        """It has no keys of its own, and reads the cache of the attention before it."""
        caches = [name.replace("past", "present") for name in list(self.empty)[-2:]]
        operands = self.linear(x, WIDTH), *[self.floats(1, 0, KEY_HEADS * HEAD)] * 2, *caches
        head = f"ms.{GROUPED}, do_rotary = 1>"
        return self.op(head, *operands, *self.lengths, *self.tables, results=3)[0]

    def multimodal(self, x):
        def rotated(heads):
            sections = "mrope_section = [3, 3, 2], mrope_layout = 1"
            head = f"ms.MRotaryEmbedding<num_heads = {heads}, {sections}>"
            return self.op(head, self.linear(x, heads * HEAD), "position_ids", *self.tables)

        return self.grouped(
            (rotated(HEADS), rotated(KEY_HEADS), self.linear(x, KEY_HEADS * HEAD)), ""
        )

    def gated_delta(self, x):
        """As in Qwen3.5, with fewer heads for the queries and keys than for the values."""

        def unit(x):
            heads = self.op("LpNormalization<axis = -1>", self.reshape(x, 0, 0, -1, HEAD))
            return self.reshape(heads, 0, 0, -1)

        widths = [KEY_HEADS * HEAD, KEY_HEADS * HEAD, HEADS * HEAD]
        channels, turn = sum(widths), "Transpose<perm = [0, 2, 1]>"
        taps = self.floats(channels, 1, 4), self.floats(channels), self.past(channels, 3)
        projected = self.op(turn, self.linear(x, channels))
        mixed = self.stateful(
            'CausalConvWithState<ndim = 1, activation = "silu">', projected, *taps
        )
        q, k, v = self.op(
            "Split<axis = -1>", self.op(turn, mixed), self.constant(widths), results=3
        )
        a, b = (self.op("MatMul", x, self.floats(WIDTH, HEADS, size=0.2)) for _ in "ab")
        rates = self.floats(HEADS), self.floats(HEADS, size=0.1, around=-0.11)
        gates = self.op("ms.LinearAttentionGate", a, *rates, b, results=2)
        head = f"LinearAttention<q_num_heads = {KEY_HEADS}, kv_num_heads = {HEADS}, scale = 0.25>"
        y = self.stateful(head, unit(q), unit(k), v, self.past(HEADS, HEAD, HEAD), *gates)
        gains = self.floats(HEAD, size=0.5, around=1)
        return self.linear(self.op("ms.GatedRMSNorm", y, gains, self.linear(x, WIDTH)), WIDTH)

    def experts(self, x):
        def layer(n, k):
            scales = self.floats(EXPERTS, n, k // BLOCK, size=0.3 / k**0.5)
            return self.nibbles(EXPERTS, n, k // 2), scales, self.floats(EXPERTS, n, size=0.1)

        logits = self.reshape(
            self.op("MatMul", x, self.floats(WIDTH, EXPERTS, size=0.3)), -1, EXPERTS
        )
        head = f"""ms.QMoE<k = {CHOSEN}, activation_type = "swiglu", swiglu_fusion = 1,
            activation_alpha = 1.702, activation_beta = 1.0, swiglu_limit = 7.0,
            normalize_routing_weights = 1, expert_weight_bits = 4, block_size = {BLOCK}>"""
        return self.op(head, x, logits, *layer(2 * INNER, WIDTH), *layer(WIDTH, INNER))

    def with_shared_expert(self, x):
        gate = self.linear(x, INNER)
        inner = self.op(
            "Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), self.linear(x, INNER)
        )
        share = self.op("Sigmoid", self.op("MatMul", x, self.floats(WIDTH, 1, size=0.2)))
        return self.op("ms.GatedAdd", self.experts(x), self.linear(inner, WIDTH, INNER), share)

    def model(self, layers):
        total = self.op("Gather", self.floats(VOCABULARY, WIDTH), "input_ids")
        x = self.op("SimplifiedLayerNormalization", total, self.floats(WIDTH, size=0.5, around=1))
        for layer in layers:
            inputs = total, layer(self, x), self.floats(WIDTH, size=0.5, around=1)
            x, total = (f"v{next(self.serials)}" for _ in range(2))
            norm = "com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 1e-6>"
            self.nodes.append(f"{x}, , , {total} = {norm}({', '.join(inputs)})")
        self.nodes.append(f"logits = Identity({self.linear(x, VOCABULARY)})")
        pasts = "".join(f", float[B, {shape}] past{at}" for at, shape in enumerate(self.states))
        presents = pasts.replace("past", "present").replace("P", "L")
        return parse_model(
            f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
            g (int64[B, T] input_ids, int64[B, L] attention_mask,
               int64[3, B, T] position_ids {pasts})
                => (float[B, T, {VOCABULARY}] logits {presents}) {{ {" ".join(self.nodes)} }}""",
            self.weights,
        )


MODELS = {
    "experts": [Decoder.windowed, Decoder.experts, Decoder.attention, Decoder.borrowing],
    "hybrid": [
        Decoder.gated_delta,
        Decoder.with_shared_expert,
        Decoder.multimodal,
        Decoder.experts,
    ],
}


def generate(layers, provider, steps):
    """Runs a prompt and then single tokens. Gives the session and the last states."""
    decoder = Decoder()
    model = decoder.model(layers)
    ours, theirs = Session(model, provider), onnxruntime.InferenceSession(model.SerializeToString())
    our_states = their_states = list(decoder.empty.values())
    tokens = decoder.random.integers(0, VOCABULARY, (1, PROMPT + steps))
    for start, end in itertools.pairwise([0, *range(PROMPT, PROMPT + steps + 1)]):
        feed = {
            "input_ids": tokens[:, start:end],
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(start, end) // np.reshape([1, 2, 3], (3, 1, 1)),
        }
        ours_fed, theirs_fed = (
            feed | dict(zip(decoder.empty, states, strict=True))
            for states in (our_states, their_states)
        )
        expected, *their_states = theirs.run(None, theirs_fed)
        logits, *our_states = ours.run(ours_fed, keep_on_device=True).values()
        np.testing.assert_allclose(np.asarray(logits), expected, rtol=1e-4, atol=1e-4)
    return ours, our_states


@pytest.mark.parametrize("kind", MODELS)
def test_64_tokens_match_onnx_runtime_on_the_cpu(kind):
    generate(MODELS[kind] * 3, CPU, 64)


@pytest.mark.slow_shaders
@pytest.mark.parametrize(("depth", "steps"), [(1, 4), pytest.param(3, 64, marks=pytest.mark.full)])
@pytest.mark.parametrize("kind", MODELS)
def test_a_gpu_keeps_the_states_and_one_plan_for_all_tokens(kind, depth, steps):
    session, states = generate(MODELS[kind] * depth, GPU, steps)
    assert all(state.is_on_device for state in states)
    assert session.stats().plans_made == 2
