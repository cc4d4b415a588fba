"""Random graphs over a KV cache, run for several steps and compared with ONNX Runtime.

They use the operators that follow run-time extents, so padding must reach none of their results.
"""

import random
from dataclasses import dataclass

import numpy as np
import pytest

from library import Context, Session
from support import PROVIDERS, onnxruntime_session, parse_model, random_floats

pytestmark = pytest.mark.library

GPU = next(provider for provider in PROVIDERS if provider.name != "cpu")
BATCH, WIDTH, PROMPT, STEPS = 2, 4, 9, 4
END = 2**63 - 1
PREFILL = parse_model(
    f"""g (float[B, T, {WIDTH}] x, float[B, P, {WIDTH}] past) => (float[B, L, {WIDTH}] present) {{
        present = Concat<axis = 1>(past, x)
    }}"""
)


@dataclass(frozen=True)
class Grows:
    """The size of an axis that is so much longer than the past."""

    by: int


def resized(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


class Decoder:
    """Each method that `RULES` names adds a few nodes to x, and gives a name and a shape."""

    def __init__(self, seed, rules=6):
        self.random = random.Random(seed)
        self.lines = ["present = Concat<axis = 1>(past, x)"]
        self.weights = {}
        squares = self.node("Mul", "present", "present")
        self.shapes = {
            "past": (BATCH, Grows(0), WIDTH),
            "present": (BATCH, Grows(1), WIDTH),
            self.node("Cast<to = 1>", "mask"): (BATCH, Grows(1)),
            # Padding that holds zeros becomes NaNs.
            self.node("Div", squares, "present"): (BATCH, Grows(1), WIDTH),
        }
        unread = []
        while rules:
            x = self.random.choice(unread[-1:] * 4 + list(self.shapes))
            if made := self.random.choice(self.RULES)(self, x, self.shapes[x]):
                self.shapes[made[0]] = tuple(made[1])
                unread = [name for name in unread if name != x] + [made[0]]
                rules -= 1
        self.outputs = [self.without_growth(name) for name in unread]

    def model(self):
        ports = "".join(f", float[] {name}" for name in self.outputs)
        text = f"""g (float[B, T, {WIDTH}] x, int64[B, L] mask, float[B, P, {WIDTH}] past)
            => (float[B, L, {WIDTH}] present {ports}) {{ {chr(10).join(self.lines)} }}"""
        return parse_model(text, self.weights)

    def node(self, operator, *inputs):
        """An input that is no name becomes a weight."""
        names = [
            x if isinstance(x, str) else f"w{len(self.lines)}_{at}" for at, x in enumerate(inputs)
        ]
        self.weights |= {n: x for n, x in zip(names, inputs, strict=True) if n is not x}
        self.lines.append(f"v{len(self.lines)} = {operator}({', '.join(names)})")
        return f"v{len(self.lines) - 1}"

    def size(self, size):
        """As a list of one element."""
        if not isinstance(size, Grows):
            return self.node("Identity", [size])
        name, by = self.random.choice([("past", 0), ("present", 1), ("mask", 1)])
        return self.node("Add", self.node("Shape<start = 1, end = 2>", name), [size.by - by])

    def sizes(self, shape):
        return self.node("Concat<axis = 0>", *map(self.size, shape))

    def without_growth(self, x):
        axes = [at for at, size in enumerate(self.shapes[x]) if isinstance(size, Grows)]
        operator = self.random.choice(["ReduceSum", "ReduceSum", "ReduceMax", "ReduceMin"])
        return self.node(operator, x, axes) if axes else self.node("Neg", x)

    def axis(self, shape):
        growing = [at for at, size in enumerate(shape) if isinstance(size, Grows)]
        return self.random.choice(growing * 2 + list(range(len(shape))))

    def unary(self, x, shape):
        return self.node(self.random.choice(["Cos", "Neg", "Tanh", "Relu", "Abs"]), x), shape

    def cast(self, x, shape):
        """The shift keeps whole numbers, which rounding could tip either way, off the steps."""
        kind = self.random.choice([6, 7, 9])
        shifted = self.node("Add", x, np.float32(0.37))
        return self.node("Cast<to = 1>", self.node(f"Cast<to = {kind}>", shifted)), shape

    def binary(self, x, shape):
        y, other = self.random.choice(list(self.shapes.items()))
        rank = max(len(shape), len(other))
        pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (shape, other)), strict=True))
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            return None
        operator = self.random.choice(["Add", "Mul", "Sub", "Max"])
        return self.node(operator, x, y), [b if a == 1 else a for a, b in pairs]

    def along(self, x, shape):
        axis = self.axis(shape)
        if self.random.random() < 0.4:
            return self.node("CumSum", x, axis), shape
        return self.node(
            f"{self.random.choice(['Softmax', 'LogSoftmax'])}<axis = {axis}>", x
        ), shape

    def reduce(self, x, shape):
        axes = sorted({self.axis(shape) for _ in range(self.random.choice([1, 1, 2]))})
        operator = self.random.choice(["ReduceSum", "ReduceMax", "ReduceMin"])
        return self.node(operator, x, axes), [1 if at in axes else n for at, n in enumerate(shape)]

    def transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        return self.node(f"Transpose<perm = {order}>", x), [shape[at] for at in order]

    def reshape(self, x, shape):
        sizes = [size for size in shape if size != 1]
        sizes.insert(self.random.randint(0, len(sizes)), 1)
        listed = list(sizes)
        listed[self.axis(sizes)] = -1
        return self.node("Reshape", x, self.sizes(listed)), sizes

    def expand(self, x, shape):
        sizes = [self.random.choice([3, Grows(1), Grows(0)]) if n == 1 else n for n in shape]
        if sum(isinstance(size, Grows) for size in sizes) > 2 or sizes == list(shape):
            return None
        return self.node("Expand", x, self.sizes(sizes)), sizes

    def slice(self, x, shape):
        axis = self.axis(shape)
        size = shape[axis]
        choices = [(0, 1, 1), (-1, END, 1)]
        if isinstance(size, Grows) and size.by > -3:
            shorter = Grows(size.by - 1)
            choices += [(1, END, shorter), (0, -1, shorter), (0, shorter, shorter), (-3, END, 3)]
            choices += [(shorter, size, 1), (1, 4, 3), (0, 100, size), (-100, END, size)]
        start, end, count = self.random.choice(choices)
        name = self.node("Slice", x, self.size(start), self.size(end), [axis])
        return name, resized(shape, axis, count)

    def concat(self, x, shape):
        axis = self.axis(shape)
        size = shape[axis]
        if isinstance(size, Grows):
            y, size = self.node("ReduceMax", x, [axis]), Grows(size.by + 1)
        else:
            y, size = self.node("Cos", x), 2 * size
        return self.node(f"Concat<axis = {axis}>", x, y), resized(shape, axis, size)

    def gather(self, x, shape):
        axis = self.axis(shape)
        if isinstance(shape[axis], Grows):
            return None
        return self.node(f"Gather<axis = {axis}>", x, [-1, 0]), resized(shape, axis, 2)

    def matmul(self, x, shape):
        y, other = self.random.choice(list(self.shapes.items()))
        if len(shape) < 2 or len(other) < 2 or other[:-2] not in ((), shape[:-2]):
            return None
        if other[-2] != shape[-1]:
            order = [*range(len(other) - 2), len(other) - 1, len(other) - 2]
            y, other = self.node(f"Transpose<perm = {order}>", y), [other[at] for at in order]
        if other[-2] != shape[-1]:
            return None
        return self.node("Tanh", self.node("MatMul", x, y)), (*shape[:-1], other[-1])

    def attend(self, x, shape):
        if len(shape) < 2:
            return None
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        keys = self.node(f"Transpose<perm = {order}>", self.node("Cos", x))
        weights = self.node("Softmax", self.node("MatMul", self.node("Tanh", x), keys))
        return self.node("MatMul", weights, x), shape

    def trilu(self, x, shape):
        if len(shape) < 2:
            return None
        k = self.node("Squeeze", self.size(self.random.choice([0, 1, Grows(-2)])))
        return self.node(f"Trilu<upper = {self.random.randint(0, 1)}>", x, k), shape

    def generate(self, x, shape):
        kind = self.random.choice(["ones", "range", "table", "size"])
        if kind == "ones":
            return self.node("ConstantOfShape<value = float[1] {1}>", self.node("Shape", x)), shape
        if kind == "size":
            return self.node("Div", x, self.node("Cast<to = 1>", self.node("Size", x))), shape
        size = Grows(self.random.randint(0, 1))
        if kind == "table":
            return self.node("Slice", random_floats(300, WIDTH), [0], self.size(size)), (
                size,
                WIDTH,
            )
        positions = self.node("Range", 0, self.node("Squeeze", self.size(size)), 1)
        return self.node("Cast<to = 1>", positions), (size,)

    RULES = (unary, cast, along, reduce, transpose, reshape, concat, gather, attend, trilu)
    RULES += (binary, expand, slice, matmul, generate) * 2


def compare(model, provider, prompt=PROMPT):
    """Runs some steps after a prompt, and returns how many plans they made."""
    context = Context(provider)
    session, reference = Session(model, context), onnxruntime_session(model)
    x = random_floats(BATCH, prompt, WIDTH)
    past = Session(PREFILL, context).run({"x": x, "past": x[:, :0]}, keep_on_device=True)["present"]
    held = [(past, x)]
    for step in range(1, STEPS + 1):
        mask = np.random.default_rng(step).integers(0, 2, (BATCH, prompt + step))
        feed = {"x": random_floats(BATCH, 1, WIDTH, seed=step), "mask": mask, "past": past}
        expected = reference.run(None, {name: np.asarray(x) for name, x in feed.items()})
        outputs = list(session.run(feed, keep_on_device=True).values())
        for actual, wanted in zip(map(np.asarray, outputs), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-3, atol=1e-3, strict=True)
        past = outputs[0]
        held.append((past, expected[0]))
    for cache, wanted in held:
        np.testing.assert_array_equal(np.asarray(cache), wanted)
    return session.stats().plans_made


@pytest.mark.parametrize("seed", range(10))
def test_the_steps_of_a_random_decoder_share_a_plan(seed):
    assert compare(Decoder(seed).model(), GPU) == 1
