"""Branches, loops and sequences, whose subgraphs read the values around them."""

import numpy as np
from onnx import helper, numpy_helper

from random_graphs.builder import BOOL, F32, I32, I64, least, require
from random_graphs.case import type_code


def subgraph(nodes, inputs, outputs):
    """`inputs` and `outputs` map names to a type and a rank.

    A node is (type, inputs, output, attributes).
    """
    ports = (
        [helper.make_tensor_value_info(n, type_code(t), [None] * r) for n, (t, r) in side.items()]
        for side in (inputs, outputs)
    )
    protos = [helper.make_node(op, reads, [name], **rest) for op, reads, name, rest in nodes]
    return helper.make_graph(protos, "body", *ports)


def operands(g):
    x = g.pick(
        lambda x: x.largest < 100 and not x.is_empty and x.count < 5000, [F32, F32, I32, I64]
    )
    return x, g.operand(g.narrowed(x.dims), x.dtype)


def step(g, a, b, result):
    return g.one_of("Add", "Sub", "Max", "Min"), [a, b], result, {}


class Lines(list):
    """The nodes of a subgraph, which name their own results."""

    def __init__(self, g):
        self.g = g

    def add(self, op_type, *reads, result=None, **attributes):
        self.append((op_type, list(reads), result or self.g.name("s"), attributes))
        return self[-1][2]

    def number(self, value):
        return self.add("Constant", value=numpy_helper.from_array(np.array(value)))


def through_sequence(g, x, result):
    """Cuts `x` up along one axis, and joins the pieces again."""
    lines, axis = Lines(g), g.axis(x)
    if g.chance(0.6):
        pieces = lines.add("SplitToSequence", x.name, axis=axis, keepdims=0)
        lines.add("ConcatFromSequence", pieces, result=result, axis=g.axis(x), new_axis=1)
    else:
        pieces = lines.add("SplitToSequence", x.name, lines.number(g.randint(1, 3)), axis=axis)
        lines.add("ConcatFromSequence", pieces, result=result, axis=axis)
    return lines


def edited_sequence(g, x, result):
    """Builds a list of tensors of the shape of `x`, and adds its length to one of them."""
    lines = Lines(g)

    def position(count):
        return lines.number(g.randrange(-count, count))

    twice = lines.add("Add", x.name, x.name)
    if g.chance(0.5):
        items = lines.add("SequenceEmpty", dtype=type_code(x.dtype))
        items = lines.add("SequenceInsert", lines.add("SequenceInsert", items, x.name), twice)
    else:
        items = lines.add("SequenceConstruct", x.name, twice)
    items = lines.add("SequenceInsert", items, lines.add("Neg", x.name), position(2))
    if g.opset >= 17 and g.chance(0.5):
        item, mapped, like = g.name("s"), g.name("s"), (x.dtype, x.rank)
        body = subgraph([step(g, item, twice, mapped)], {item: like}, {mapped: like})
        items = lines.add("SequenceMap", items, body=body)
    items = lines.add("SequenceErase", items, *[position(3)] * g.randint(0, 1))
    count = lines.add("Cast", lines.add("SequenceLength", items), to=type_code(x.dtype))
    lines.add("Add", lines.add("SequenceAt", items, position(2)), count, result=result)
    return lines


def through_optional(g, x, result):
    """Adds to `x` whether an optional has an element."""
    lines, kind = Lines(g), helper.make_tensor_type_proto(type_code(x.dtype), None)
    full = lines.add("Optional", x.name)
    tested = lines.add("Optional", type=kind) if g.chance(0.5) else full
    flag = lines.add("Cast", lines.add("OptionalHasElement", tested), to=type_code(x.dtype))
    lines.add("Add", lines.add("OptionalGetElement", full), flag, result=result)
    return lines


def branch(g):
    (x, y), first, second = operands(g), g.name("s"), g.name("s")
    ways = [
        edited_sequence,
        *[through_sequence] * (x.rank > 1),
        *[through_optional] * (g.opset >= 15),
    ]
    is_plain = x.count >= 300 or g.opset < 11 or g.chance(0.3)
    other = [step(g, y.name, x.name, second)] if is_plain else g.choice(ways)(g, x, second)
    branches = {
        "then_branch": subgraph([step(g, x.name, y.name, first)], {}, {first: (x.dtype, x.rank)}),
        "else_branch": subgraph(other, {}, {second: (x.dtype, x.rank)}),
    }
    condition = g.leaf([], BOOL)
    g.op("If", g.op("Not", condition) if g.chance(0.5) else condition, reads=[x, y], **branches)


def loop(g):
    x, y = operands(g)
    turn, going, state, goes_on, after, item = (g.name("s") for _ in range(6))
    nodes = [("Identity", [going], goes_on, {}), step(g, state, y.name, after)]
    nodes.append(step(g, after, state, item))
    like, flag = (x.dtype, x.rank), (BOOL, 0)
    inputs = {turn: (I64, 0), going: flag, state: like}
    body = subgraph(nodes, inputs, {goes_on: flag, after: like, item: like})
    turns = g.per_run(lambda _: g.data.integers(1, 5))
    g.op("Loop", turns, g.constant(True), x, body=body, reads=[y], results=2)


def scan(g):
    x, _ = operands(g)
    require(x.rank > 0)
    axis = g.randrange(x.rank)
    require(least(x.dims[axis]) < 20 and x.count < 1000)
    state, row, after, item = (g.name("s") for _ in range(4))
    nodes = [step(g, state, row, after), step(g, after, row, item)]
    like = (x.dtype, x.rank - 1)
    body = subgraph(nodes, {state: like, row: like}, {after: like, item: like})
    start = g.operand(x.dims[:axis] + x.dims[axis + 1 :], x.dtype)
    ways = {f"scan_{side}_directions": [g.randint(0, 1)] for side in ("input", "output")}
    ways.update(scan_input_axes=[axis], scan_output_axes=[g.randrange(x.rank)])
    g.op("Scan", start, x, body=body, num_scan_inputs=1, results=2, **ways)


RECIPES = (branch, branch, loop, scan)
