"""Random graphs whose values have several readers. A browser's compiler rewrites what it is given,
so operators that are right alone may still go wrong together."""

import numpy as np
from onnx import helper

from support import make_model, onnxruntime_outputs

MOST_ELEMENTS = 4000


class RandomGraph:
    """Grows a node at a time. ONNX Runtime gives the values, and thereby the shapes."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.dtype = (np.float32, np.float32, np.int32, np.int64)[seed % 4]
        self.is_float = self.dtype == np.float32
        self.inputs, self.weights, self.values, self.nodes = {}, {}, {}, []
        rank = 4 if seed % 2 == 0 else self.number(1, 7)
        first = self.operand([self.number(1, 6 if rank < 5 else 3) for _ in range(rank)], True)
        self.values[first] = self.inputs[first]

    def number(self, low, high):
        return int(self.random.integers(low, high, endpoint=True))

    def choice(self, items):
        return items[self.number(0, len(items) - 1)]

    def stored(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(array)
        return name

    def operand(self, shape, is_input=False):
        """Small whole numbers, with which floats are exact too."""
        array = self.random.integers(-2, 2, shape, endpoint=True).astype(self.dtype)
        if not is_input and self.number(0, 2):
            return self.stored(array)
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def partner(self, x):
        """Something that broadcasts with x: an earlier value if possible."""
        earlier = [name for name, value in self.values.items() if value.shape == x.shape]
        if self.number(0, 1):
            return self.choice(earlier)
        return self.operand([self.choice([1, size]) for size in x.shape[self.number(0, x.ndim) :]])

    # Each of these gives an operator, its operands after the first, and its attributes.

    def arithmetic(self, x):
        return self.choice(["Add", "Sub", "Mul", "Max", "Min"]), [self.partner(x)], {}

    def activation(self, _):
        bounds = [self.stored(self.dtype(self.choice(each))) for each in ([0, 0, -3, 1], [1, 6])]
        plain = [(name, [], {}) for name in ("Neg", "Abs", "Relu" if self.is_float else "Sign")]
        return self.choice([*plain, ("Clip", bounds, {}), ("Clip", bounds, {})])

    def transpose(self, x):
        return "Transpose", [], {"perm": self.random.permutation(x.ndim).tolist()}

    def reshape(self, x):
        sizes, rest = [], x.size
        for _ in range(self.number(0, 5)):
            sizes.append(self.choice([size for size in range(1, 7) if rest % size == 0]))
            rest //= sizes[-1]
        return "Reshape", [self.stored(self.random.permutation([*sizes, rest]))], {}

    def slice(self, x):
        steps = [self.choice([1, 1, 1, -1, 2, -2, 3]) for _ in x.shape]
        skips = [self.number(0, size // 3) for size in x.shape]
        starts = [skip if step > 0 else -1 - skip for skip, step in zip(skips, steps, strict=True)]
        lists = (starts, np.sign(steps) * MOST_ELEMENTS, range(x.ndim), steps)
        return "Slice", [self.stored(list(each)) for each in lists], {}

    def expand(self, x):
        shape = [self.number(1, 3) if size == 1 else size for size in x.shape]
        return "Expand", [self.stored(shape)], {}

    def concat(self, x):
        twins = [name for name, value in self.values.items() if value.shape == x.shape]
        return "Concat", [self.choice(twins)], {"axis": self.number(0, x.ndim - 1)}

    def pad(self, x):
        pads = [self.number(0, 1) * self.number(0, 1) for _ in range(2 * x.ndim)]
        return "Pad", [self.stored(pads)], {"mode": self.choice(["constant", "edge"])}

    def gather(self, x):
        axis = self.number(0, x.ndim - 1)
        is_list = self.number(0, 1)
        indices = self.random.integers(-x.shape[axis], x.shape[axis], [3] if is_list else x.shape)
        return "Gather" if is_list else "GatherElements", [self.stored(indices)], {"axis": axis}

    def reduce(self, x):
        axes = self.random.permutation(x.ndim)[: self.number(1, 2)]
        return self.choice(["ReduceSum", "ReduceMax", "ReduceMin"]), [self.stored(axes)], {}

    def running_sum(self, x):
        return "CumSum", [self.stored(self.number(0, x.ndim - 1))], {"reverse": self.number(0, 1)}

    def product(self, x):
        batch = [self.choice([1, size]) for size in x.shape[:-2]]
        return "MatMul", [self.operand([*batch, x.shape[-1], self.number(1, 4)])], {}

    def convolution(self, x):
        groups = self.choice([1, x.shape[1]])
        channels, size = groups * self.number(1, 3), self.choice([1, 3])
        weights = self.operand([channels, x.shape[1] // groups, size, size])
        attributes = {"group": groups, "pads": [size // 2] * 4, "strides": [self.number(1, 2)] * 2}
        return "Conv", [weights, self.operand([channels])], attributes

    def pool(self, _):
        return "MaxPool", [], {"kernel_shape": [3, 2], "pads": [1, 1, 1, 0]}

    def grow(self):
        source = self.choice(list(self.values)[-3:])
        x = self.values[source]
        kinds = [self.arithmetic] * 4 + [self.transpose, self.reshape] * 2
        kinds += [self.activation, self.slice, self.expand, self.concat, self.pad, self.gather]
        kinds += [self.reduce, self.running_sum] + [self.product] * (x.ndim > 1)
        if x.ndim == 4 and self.is_float:
            kinds += [self.convolution] * 4 + [self.pool, self.activation] * 2
        operator, others, attributes = self.choice(kinds)(x)
        name = f"v{len(self.nodes)}"
        node = helper.make_node(operator, [source, *others], [name], **attributes)
        feed = {**self.inputs, **self.values}
        [value] = onnxruntime_outputs(make_model(node, feed, self.weights), feed)
        if value.size <= MOST_ELEMENTS and np.abs(value).max() < 2**16:
            self.nodes.append(node)
            self.values[name] = value


def random_graph(seed, size=12):
    """A model, its inputs and its outputs."""
    graph = RandomGraph(seed)
    while len(graph.nodes) < size:
        graph.grow()
    model = make_model(graph.nodes, graph.inputs, graph.weights)
    return model, graph.inputs, [graph.values[output.name] for output in model.graph.output]
