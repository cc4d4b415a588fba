"""Times the tool on graphs of 10,000 and 100,000 nodes:  scaling.py TENON [FORM...]"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

X = np.array([[1, 2, 3], [4, 5, 6]], np.float32)


@dataclass
class Graph:
    """Its input is `x`. Its first output, `y`, equals that."""

    nodes: list[onnx.NodeProto] = field(default_factory=list)
    weights: list[onnx.TensorProto] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def weight(self, array: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def chain(self, count: int, step: Callable[[str], str], value: str = "x") -> str:
        while len(self.nodes) < count:
            value = step(value)
        return value


def maps(graph: Graph, count: int) -> str:
    return graph.chain(count, lambda v: graph.add("Max", graph.add("Abs", v), "x"))


def products(graph: Graph, count: int) -> str:
    return graph.chain(count, lambda v: graph.add("MatMul", v, graph.weight(np.eye(3, dtype="f"))))


def views(graph: Graph, count: int) -> str:
    """No two of its shuffles merge into one view, and four undo each other."""
    shape = graph.weight(X.shape)

    def shuffle(value: str) -> str:
        return graph.add("Reshape", graph.add("Transpose", value), shape)

    return graph.chain(count, lambda v: shuffle(shuffle(shuffle(shuffle(v)))))


def constants(graph: Graph, count: int) -> str:
    """Listed backwards, so that they must be sorted too."""
    last = graph.chain(count, lambda v: graph.add("Neg", graph.add("Abs", v)), graph.weight(X))
    result = graph.add("Max", last, "x")
    graph.nodes.reverse()
    return result


def rows(graph: Graph, count: int) -> list[str]:
    """Each needs a kernel, and is no more than `x`."""
    values = ["x"]
    while len(graph.nodes) < count:
        values.append(graph.add("Softmax", values[-1]))
    return values


def fan_in(graph: Graph, count: int) -> str:
    """All of its tensors are alive at once."""
    return graph.add(
        "ReduceMax", stacked(graph, rows(graph, count // 2)), graph.weight([0]), keepdims=0
    )


def stacked(graph: Graph, values: list[str]) -> str:
    first = graph.weight([0])
    return graph.add("Concat", *(graph.add("Unsqueeze", v, first) for v in values), axis=0)


def outputs(graph: Graph, count: int) -> str:
    graph.outputs += rows(graph, count)[1:]
    return "x"


def branches(graph: Graph, count: int) -> str:
    """Each asks for a value midway, and so ends a segment."""
    many = graph.weight(np.ones((100, 2, 3), "f"))

    def branch(value: str, operator: str) -> onnx.GraphProto:
        node = helper.make_node(operator, [value], ["r"])
        return helper.make_graph([node], "b", [], [helper.make_empty_tensor_value_info("r")])

    def step(value: str) -> str:
        total = graph.add("ReduceSum", graph.add("Mul", value, many), keepdims=0)
        sides = {"then_branch": branch(value, "Abs"), "else_branch": branch(value, "Neg")}
        return graph.add("If", graph.add("Cast", total, to=TensorProto.BOOL), **sides)

    return graph.chain(count * 2 // 3, step)


def attention(graph: Graph, count: int) -> str:
    """Spelled out, for the patterns. Its last column stays zero."""
    wide = graph.add("MatMul", "x", graph.weight(np.eye(3, 4, dtype="f")))

    def layer(value: str) -> str:
        q, k, v = (graph.add("MatMul", value, graph.weight(np.eye(4, dtype="f"))) for _ in "qkv")
        scores = graph.add("MatMul", q, graph.add("Transpose", k))
        return graph.add("MatMul", graph.add("Softmax", scores), v)

    least = graph.add("ReduceMin", graph.chain(count, layer, wide))
    return graph.add("Max", least, "x")


def loops(graph: Graph, count: int) -> str:
    turns = graph.weight(2)
    ports = [helper.make_empty_tensor_value_info(name) for name in "icsr"]
    body = helper.make_graph([helper.make_node("Neg", "s", "r")], "b", ports[:3], ports[1::2])
    return graph.chain(count // 2, lambda v: graph.add("Loop", turns, "", v, body=body))


FORMS = {
    f.__name__: f
    for f in (maps, products, views, constants, fan_in, outputs, branches, attention, loops)
}


def write(form: str, count: int, folder: Path) -> list[str]:
    """Returns the tool's arguments."""
    graph = Graph()
    last = FORMS[form](graph, count)
    nodes = [*graph.nodes, helper.make_node("Identity", [last], ["y"])]
    given = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 3])
    results = [helper.make_empty_tensor_value_info(name) for name in ("y", *graph.outputs)]
    whole = helper.make_graph(nodes, form, [given], results, graph.weights)
    model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 21)])
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", X)
    return ["run", str(folder / "model.onnx"), "--input", str(folder / "x.npy"), "--threads", "1"]


def measure(command: list[str]) -> str:
    """The processor time and the peak memory. `time` starts the tool from a small process."""
    timed = ["/usr/bin/time", "--format", "%U %S %M", *command]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return f"{user + system:7.2f} s {kilobytes / 1024:6.0f} MiB"


if __name__ == "__main__":
    flags = ["--providers", os.environ.get("PROVIDER", "cpu")]
    for name in sys.argv[2:] or FORMS:
        with tempfile.TemporaryDirectory() as scratch:
            sizes = (10_000, 100_000)
            costs = [measure([sys.argv[1], *write(name, n, Path(scratch)), *flags]) for n in sizes]
        print(f"{name:10}", *costs, flush=True)
