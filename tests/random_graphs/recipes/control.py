"""Branches, loops and sequences, whose subgraphs read the values around them."""

from onnx import helper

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


def through_sequence(g, x, result):
    """Cuts `x` up along one axis, and stacks the pieces along another."""
    pieces = g.name("s")
    return [
        ("SplitToSequence", [x.name], pieces, {"axis": g.axis(x), "keepdims": 0}),
        ("ConcatFromSequence", [pieces], result, {"axis": g.axis(x), "new_axis": 1}),
    ]


def branch(g):
    (x, y), first, second = operands(g), g.name("s"), g.name("s")
    is_small = x.rank > 1 and x.count < 300
    other = through_sequence(g, x, second) if is_small else [step(g, y.name, x.name, second)]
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


RECIPES = (branch, loop, scan)
