"""Models for the TensorRT provider's tests, each with the inputs of a few runs."""

import numpy as np

from support import DEPS, parse_model, random_floats

LIBRARIES = ("--set", f"tensorrt.libraries={DEPS / 'tensorrt'}")


def feeds(*shapes):
    return [{"x": random_floats(*shape)} for shape in shapes]


def convolution(seed=0):
    """All of it is TensorRT's. The weights are too large to lie in the written model."""
    text = """g (float[N, 8, H, W] x) => (float[N, 16] y) {
        c = Conv <pads = [1, 1, 1, 1]> (x, w)
        r = Relu(c)
        p = GlobalAveragePool(r)
        y = Flatten(p)
    }"""
    weights = {"w": random_floats(16, 8, 3, 3, seed=seed) / 8}
    sizes = [(1, 8, 8, 8), (2, 8, 8, 8), (3, 8, 8, 8), (1, 8, 8, 8), (9, 8, 5, 12)]
    return parse_model(text, weights), feeds(*sizes)


def partitioned():
    """Det is not TensorRT's. `r` and the sizes in `s` pass around it, and no border has a type."""
    text = """g (float[N, 3, 3] x) => (float[N, 9] y, int64[2] s) {
        r = Tanh(x)
        n = Shape <end = 1> (x)
        s = Concat <axis = 0> (n, rest)
        d = Det(r)
        column = Reshape(d, s)
        rows = Reshape(r, s)
        y = Mul(rows, column)
    }"""
    return parse_model(text, {"rest": np.array([-1])}), feeds((2, 3, 3), (5, 3, 3), (3, 3, 3))


def cache():
    """A past that starts empty and grows."""
    text = """g (float[1, P, 4] past, float[1, 1, 4] x)
    => (float[1, Q, 4] present, float[1, 1, 4] y) {
        present = Concat <axis = 1> (past, x)
        y = ReduceMax <keepdims = 1> (present, axes)
    }"""
    steps = [{"past": random_floats(1, n, 4), "x": random_floats(1, 1, 4)} for n in range(6)]
    return parse_model(text, {"axes": np.array([1])}), steps


def decoder(prompt=5, tokens=8):
    """A prompt and then single tokens, under a mask that is as long as all so far."""
    text = """g (float[1, P, 4] past, float[1, S, 4] x, float[1, T, 1] mask)
    => (float[1, T, 4] present, float[1, 1, 4] y) {
        present = Concat <axis = 1> (past, x)
        masked = Mul(present, mask)
        y = ReduceSum <keepdims = 1> (masked, axes)
    }"""
    sizes = [(0, prompt), *((prompt + step, 1) for step in range(tokens))]
    steps = [
        {
            "past": random_floats(1, p, 4),
            "x": random_floats(1, s, 4),
            "mask": random_floats(1, p + s, 1),
        }
        for p, s in sizes
    ]
    return parse_model(text, {"axes": np.array([1])}), steps


def sizes_as_input():
    text = "g (float[24] x, int64[2] s) => (float[A, B] y) { r = Reshape(x, s) y = Softmax(r) }"
    sizes = ([2, 12], [4, 6], [3, 8], [-1, 4])
    return parse_model(text), [{"x": random_floats(24), "s": np.array(s)} for s in sizes]


def size_from_data():
    text = """g (float[N] x) => (float[M] y) {
        positive = Greater(x, zero)
        kept = Compress(x, positive)
        y = Sqrt(kept)
    }"""
    runs = [*feeds((200,), (300,)), {"x": -np.ones(200, np.float32)}]
    return parse_model(text, {"zero": np.float32(0)}), runs


def control_flow():
    text = """g (float[4] x, bool c, int64 n) => (float[4] y) {
        b = If(c) <then_branch = t () => (float[4] u) { u = Sin(x) },
                   else_branch = e () => (float[4] v) { v = Cos(x) }>
        y = Loop(n, , b) <body = l (int64 i, bool go, float[4] a) => (bool on, float[4] z) {
            on = Identity(go)
            h = Add(a, x)
            z = Tanh(h)
        }>
    }""".replace("n, , b", 'n, "", b')
    runs = [{"x": random_floats(4), "c": np.array(n == 2), "n": np.array(n)} for n in (2, 3, 0)]
    return parse_model(text), runs


def sequence():
    text = """g (float[4, 6] x) => (float[4, 6] y) {
        e = Exp(x)
        items = SplitToSequence(e)
        joined = ConcatFromSequence <axis = 0> (items)
        y = Add(joined, x)
    }"""
    return parse_model(text), feeds((4, 6))


def quantised():
    text = """g (float[N, 64] x) => (float[N, 64] y) {
        wide = DequantizeLinear(w, scale)
        turned = Transpose(wide)
        bias = Neg(b)
        product = MatMul(x, turned)
        y = Add(product, bias)
    }"""
    weights = {
        "w": (random_floats(64, 64) * 20).astype(np.int8),
        "scale": np.float32(0.01),
        "b": random_floats(64),
    }
    return parse_model(text, weights), feeds((2, 64))


MODELS = (
    convolution,
    partitioned,
    cache,
    decoder,
    sizes_as_input,
    size_from_data,
    control_flow,
    sequence,
    quantised,
)
