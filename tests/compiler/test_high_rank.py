"""Intermediates with 9 to 16 axes, against ONNX Runtime."""

import math
import os

import numpy as np
import pytest
from onnx import helper

from ops_cases import run_folders
from support import (
    CPU,
    check_model,
    make_model,
    parse_model,
    random_floats,
    refusal,
    save_model,
    write_case,
)

pytestmark = pytest.mark.usefixtures("in_tmp_path")

MOST_AXES = 16
MOST_ELEMENTS = 1 << 14
REDUCTIONS = ["Sum", "Max", "Min", "Mean", "L1", "L2", "SumSquare", "LogSumExp"]


class Graph:
    """A chain of random operators on `x`, whose shape it follows. The values stay small."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights = [], {}, {}
        self.shape = self.random_shape()
        self.x = self.tensor(self.shape, may_store=False)

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def random_shape(self):
        shape = [1] * int(self.rng.integers(7, MOST_AXES + 1))
        for axis in self.rng.permutation(len(shape))[: self.rng.integers(4, 15)]:
            size = self.pick([2, 2, 2, 2, 3])
            shape[axis] = size if math.prod(shape) * size <= MOST_ELEMENTS else 1
        return shape

    def node(self, operator, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def stored(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = array
        return name

    def given(self, array):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def ints(self, values):
        """A list, which now and then has to be read back from the device."""
        values = np.array(values, np.int64)
        if values.size == 0 or self.rng.random() < 0.85:
            return self.stored(values)
        rows = self.given(np.tile(values, (70, 1)).astype(np.int32))
        best = self.node("ReduceMax", rows, self.stored(np.array([0])), keepdims=0)
        return self.node("Cast", best, to=7)

    def array(self, values, may_store=True):
        if may_store and self.rng.random() < 0.3:
            return self.stored(values)
        return self.node("Reshape", self.given(values.reshape(-1)), self.ints(values.shape))

    def tensor(self, shape, may_store=True):
        return self.array(self.rng.integers(-8, 9, shape).astype("f") / 4, may_store)

    def operand(self):
        """Something that broadcasts with x, and may widen it."""
        shape = [self.pick([1, size]) for size in self.shape[self.pick([0, 0, 1, 5]) :]]
        for at in range(-len(shape), 0):
            if self.shape[at] == 1 and self.has_room(2) and self.rng.random() < 0.3:
                shape[at] = self.shape[at] = 2
        return shape

    def has_room(self, factor):
        return math.prod(self.shape) * factor <= MOST_ELEMENTS

    def axis(self):
        return int(self.rng.integers(-len(self.shape), len(self.shape)))

    def axes(self, among=None):
        among = range(len(self.shape)) if among is None else among
        return [int(axis) for axis in self.rng.permutation(among) if self.rng.random() < 0.4]

    # ---- The steps

    def transpose(self):
        order = self.rng.permutation(len(self.shape)).tolist()
        self.x = self.node("Transpose", self.x, perm=order)
        self.shape = [self.shape[axis] for axis in order]

    def reshape(self):
        padding = [1] * int(self.rng.integers(MOST_AXES - len(self.shape) + 1))
        self.shape = self.rng.permutation(self.shape + padding).tolist()
        wanted = list(self.shape)
        wanted[self.axis()] = -1
        self.x = self.node("Reshape", self.x, self.ints(wanted))

    def flatten_and_restore(self):
        flat = self.node("Flatten", self.node("Identity", self.x), axis=self.axis())
        self.x = self.node("Reshape", flat, self.node("Shape", self.x))

    def unsqueeze(self):
        if len(self.shape) < MOST_AXES:
            axis = int(self.rng.integers(len(self.shape) + 1))
            self.x = self.node("Unsqueeze", self.x, self.ints([axis]))
            self.shape.insert(axis, 1)

    def squeeze(self):
        if axes := self.axes([at for at, size in enumerate(self.shape) if size == 1 and at]):
            self.x = self.node("Squeeze", self.x, self.ints(axes))
            self.shape = [size for at, size in enumerate(self.shape) if at not in axes]

    def expand(self):
        self.x = self.node("Expand", self.x, self.ints(self.operand()))

    def unary(self):
        if self.rng.random() < 0.3:
            self.x = self.node("Clip", self.x, "", self.stored(np.float32(1.5)))
        else:
            self.x = self.node(self.pick(["Neg", "Abs", "Relu", "Sign", "LeakyRelu"]), self.x)

    def binary(self):
        operands = [self.x, self.tensor(self.operand())][:: self.pick([1, -1])]
        self.x = self.node(self.pick(["Add", "Sub", "Mul", "Min", "Max"]), *operands)

    def variadic(self):
        others = [self.tensor(self.operand()) for _ in range(3)]
        self.x = self.node(self.pick(["Sum", "Max"]), self.x, *others)

    def where(self):
        condition = self.node("Less", self.tensor(self.operand()), self.stored(np.float32(0)))
        self.x = self.node("Where", condition, self.x, self.tensor(self.operand()))

    def fill(self):
        size = self.node("Cast", self.node("Size", self.x), to=1)
        zeros = self.node("ConstantOfShape", self.node("Shape", self.x))
        self.x = self.node("Min", self.node("Add", zeros, size), self.x)

    def drop(self, axes, keeps):
        kept = [(1 if at in axes else size, at) for at, size in enumerate(self.shape)]
        self.shape = [size for size, at in kept if keeps or at not in axes]

    def reduce(self):
        axes = self.axes()
        keeps = int(self.rng.random() < 0.7 or len(axes) == len(self.shape))
        if axes:
            operator = "Reduce" + self.pick(REDUCTIONS)
            bounded = self.node("Tanh", self.x)
            self.x = self.node(operator, bounded, self.ints(axes), keepdims=keeps)
            self.drop(axes, keeps)

    def arg_reduce(self):
        axis = self.axis() % len(self.shape)
        places = self.node("ArgMax", self.tensor(self.shape), axis=axis)
        self.x = self.node("Add", self.x, self.node("Cast", places, to=1))

    def concat(self):
        axis, shape = self.axis(), list(self.shape)
        if self.has_room(3):
            shape[axis] = 1
            self.x = self.node("Concat", self.x, self.tensor(shape), self.x, axis=axis)
            self.shape[axis] += 1 + self.shape[axis]

    def split(self):
        axis, part = self.axis(), self.pick([0, 1])
        if self.shape[axis] > 1:
            sizes = [1, self.shape[axis] - 1]
            self.x = self.node("Split", self.x, self.ints(sizes), axis=axis, outputs=2)[part]
            self.shape[axis] = sizes[part]

    def slice(self):
        axes = self.axes()
        cuts = [self.pick([(-1, -99, -1), (0, 99, 2), (-2, 99, 1), (0, 1, 1)]) for _ in axes]
        if axes:
            starts, ends, steps = map(self.ints, zip(*cuts, strict=True))
            self.x = self.node("Slice", self.x, starts, ends, self.ints(axes), steps)
            for axis, cut in zip(axes, cuts, strict=True):
                self.shape[axis] = len(range(self.shape[axis])[slice(*cut)])

    def gather(self):
        axis = self.axis() % len(self.shape)
        shape = self.pick([[1], [3], [2, 1, 2], [1] * 8 + [2]])
        if self.has_room(4) and len(self.shape) + len(shape) - 1 <= MOST_AXES:
            indices = self.rng.integers(-self.shape[axis], self.shape[axis], shape)
            self.x = self.node("Gather", self.x, self.array(indices), axis=axis)
            self.shape[axis : axis + 1] = shape

    def tile(self):
        repeats = [1] * len(self.shape)
        for axis in self.axes():
            if self.has_room(2):
                repeats[axis] = 2
                self.shape[axis] *= 2
        self.x = self.node("Tile", self.x, self.ints(repeats))

    def model(self):
        steps = "transpose transpose reshape flatten_and_restore unsqueeze squeeze expand unary"
        steps += (
            " binary binary variadic where fill reduce arg_reduce concat split slice gather tile"
        )
        for _ in range(self.rng.integers(1, 7)):
            getattr(self, self.pick(steps.split()))()
        outputs = [self.node("Flatten", self.x, axis=self.axis()), self.node("Shape", self.x)]
        outputs.append(self.node("Shape", self.x, start=-3, end=self.pick([-1, 99])))
        return make_model(self.nodes, self.inputs, self.weights, outputs)


def test_random_graphs_give_onnxruntimes_results(provider):
    count = int(os.environ.get("TENON_TEST_HIGH_RANK", 200 if provider == CPU else 8))
    graphs = [Graph(seed) for seed in range(count)]
    folders = [write_case(str(at), graph.model(), graph.inputs) for at, graph in enumerate(graphs)]
    results = zip(folders, run_folders(folders, provider), strict=True)
    assert not [
        (folder.name, result["message"]) for folder, result in results if not result["passed"]
    ]


NINE = np.array([2, 1, 3, 1, 1, 2, 1, 1, -1])
X = random_floats(24)


def with_wide(body, inputs="", outputs="float[] y", **weights):
    """A model whose `wide` is its input `x` with nine axes."""
    text = f"g (float[N] x{inputs}) => ({outputs}) {{ wide = Reshape(x, nine) {body} }}"
    return parse_model(text, {"nine": NINE, **weights})


def test_sixteen_axes_that_never_merge(provider):
    body = """g (float[256] a, float[256] b) => (float[] y, float[] z) {
        even = Reshape(a, evens)
        odd = Reshape(b, odds)
        all = Sub(even, odd)
        turned = Transpose(all)
        y = Flatten<axis = 5>(turned)
        z = ReduceMax<keepdims = 0>(all, axes)
    }"""
    weights = {
        "evens": np.array([2, 1] * 8),
        "odds": np.array([1, 2] * 8),
        "axes": np.arange(8) * 2,
    }
    inputs = {"a": random_floats(256), "b": random_floats(256, seed=1)}
    check_model(parse_model(body, weights), inputs, provider)


def test_next_segment_tells_shapes_apart_that_have_as_many_elements(provider):
    body = """g (float[24] x, int64[9] s, float[100] m) => (float[] y, int64[] found) {
        wide = Reshape(x, s)
        found = NonZero(m)
        turned = Transpose(wide)
        y = Flatten<axis = 4>(turned)
    }"""
    shapes = NINE, NINE[::-1], np.roll(NINE, 2), NINE
    check_model(body, [{"x": X, "s": s, "m": random_floats(100)} for s in shapes], provider)


def test_empty_value_and_weights_live_across_a_read_back():
    body = """none = Slice(wide, zero, zero) found = NonZero(x) joined = Concat<axis = 0>(none, w)
        c = Constant<value = float[1, 1, 1, 1, 1, 1, 1, 1, 2] {3, 4}>() sum = Add(joined, c)
        y = Flatten<axis = 3>(sum) s = Shape(none)"""
    weights = {"zero": np.array([0]), "w": random_floats(2, 1, 3, 1, 1, 2, 1, 1, 2)}
    model = with_wide(body, outputs="float[] y, int64[] s, int64[] found", **weights)
    check_model(model, {"x": random_floats(24)}, CPU)


def test_branches_and_loops_carry_declared_values(provider):
    nine = "float[?, ?, ?, ?, ?, ?, ?, ?, ?]"
    body = f"""chosen = If(c) <then_branch = t () => ({nine} a) {{ a = Transpose(wide) }},
                               else_branch = e () => ({nine} b) {{ b = Neg(wide) }}>
        last = Loop(three, "", chosen)
            <body = b (int64 i, bool go, {nine} v) => (bool on, {nine} w) {{
            on = Identity(go)
            turned = Transpose<perm = [1, 2, 3, 4, 5, 6, 7, 8, 0]>(v)
            w = Add(turned, turned)
        }}>
        y = Flatten<axis = 4>(last)"""
    feeds = [{"x": X, "c": np.array(c)} for c in (True, False)]
    check_model(with_wide(body, ", bool c", three=3), feeds, provider)


def test_quantising_with_one_scale():
    body = "q = QuantizeLinear(wide, s) t = Transpose(q) d = DequantizeLinear(t, s) y = Flatten(d)"
    check_model(with_wide(body, s=np.float32(0.1)), {"x": X}, CPU)


GATHERING = """all = Loop(two, "") <body = b (int64 i, bool go) => (bool on, float[] item) {
    on = Identity(go)
    item = Neg(wide)
}> y = Flatten(all)"""
REFUSED = {
    "y = Neg(wide)": 'output "y" has 9 axes, above the limit of 8',
    "s = Softmax(wide) y = Flatten(s)": "(Softmax): input 0 has 9 axes",
    "s = SequenceConstruct(wide) y = SequenceAt(s, two)": "(SequenceConstruct): input 0 has 9 axes",
    "y = SequenceAt(wide, two)": "(SequenceAt): input 0 has 9 axes",
    "q = QuantizeLinear<axis = 0>(wide, pair) y = Flatten(q)": "single numbers",
    "u = Unsqueeze(wide, eight) y = Flatten(u)": "above the limit of 16",
    "u = Reshape(wide, many) y = Flatten(u)": "rank 17 is above the limit of 16",
    "u = Add(wide, x) y = Flatten(u)": "[2,1,3,1,1,2,1,1,2] and [24] do not broadcast",
    "u = Concat<axis = 0>(wide, x) y = Flatten(u)": "cannot join",
    GATHERING: "has 9 axes, but what a loop gathers",
}


@pytest.mark.parametrize(("body", "cause"), REFUSED.items(), ids=range(len(REFUSED)))
def test_what_cannot_take_a_high_rank_says_so(body, cause):
    weights = {"two": 2, "pair": np.ones(2, "f"), "eight": np.arange(8), "many": np.ones(17, int)}
    np.save("x.npy", X)
    assert cause in refusal(
        "run", save_model(with_wide(body, **weights)), "--input", "x.npy", *CPU.flags
    )


@pytest.mark.parametrize("port", ["input", "output"])
def test_models_own_ports_keep_eight_axes(port):
    nine = "float[1, 1, 1, 1, 1, 1, 1, 1, 1]"
    x, y = (nine, "float[]") if port == "input" else ("float[]", nine)
    message = refusal("info", save_model(f"g ({x} x) => ({y} y) {{ y = Neg(x) }}"))
    assert f'{port} "' in message and "9 axes, but at most 8" in message
