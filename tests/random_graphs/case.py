"""A graph together with the inputs of its runs."""

from dataclasses import dataclass, field, replace

import onnx
from onnx import helper

from support import tensors

MICROSOFT, PREVIEW = "com.microsoft", "ai.onnx.preview"
PREFIXES = {"": "", MICROSOFT: "ms.", PREVIEW: "preview."}  # of an operator's name, by its domain
IR_VERSION = 13


def split_name(name):
    """The domain and the operator, from a name such as `ms.Gelu`."""
    op_type = name.rpartition(".")[2]
    return next(domain for domain, prefix in PREFIXES.items() if prefix + op_type == name), op_type


def type_code(dtype):
    return helper.np_dtype_to_tensor_dtype(dtype)


def assemble(nodes, inputs, outputs, constants, opset):
    """A model. `inputs` lists value infos, and `outputs` names."""
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "random", inputs, results, tensors(constants))
    opsets = [helper.make_opsetid(domain, 1 if domain else opset) for domain in PREFIXES]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def declare(name, arrays):
    """An input whose axes are free where its runs differ."""
    sizes = zip(*(array.shape for array in arrays), strict=True)
    dims = [s[0] if len(set(s)) == 1 else "n" + "_".join(map(str, s)) for s in sizes]
    return helper.make_tensor_value_info(name, type_code(arrays[0].dtype), dims)


@dataclass(frozen=True)
class Case:
    opset: int
    nodes: list  # of oracle.Node, in order
    constants: dict
    feeds: list  # for each run, its inputs by name
    outputs: list
    fed_back: dict = field(default_factory=dict)  # an input, and the last run's output that it is
    bad_index: object = None  # a bad_indices.BadIndex

    def model(self):
        inputs = [declare(name, [feed[name] for feed in self.feeds]) for name in self.feeds[0]]
        protos = [node.proto for node in self.nodes]
        model = assemble(protos, inputs, self.outputs, self.constants, self.opset)
        types = {name: dtype for node in self.nodes for name, dtype in node.types.items()}
        for output in model.graph.output:
            output.type.tensor_type.elem_type = type_code(types[output.name])
        return model

    def part(self, nodes, outputs, runs):
        """What `outputs` need of `nodes`. Other values become inputs, with those of `runs`."""
        needed, kept = dict.fromkeys(outputs), []
        for node in reversed(nodes):
            if any(name in needed for name in node.types):
                kept.insert(0, node)
                needed.update(dict.fromkeys(node.reads))
        made = {name for node in kept for name in node.types}
        leaves = [name for name in needed if name not in made]
        inputs = [name for name in leaves if name not in self.constants]
        return replace(
            self,
            nodes=kept,
            constants={name: self.constants[name] for name in needed if name in self.constants},
            feeds=[{name: values[name] for name in inputs} for values in runs],
            outputs=list(outputs),
            fed_back={
                past: present
                for past, present in self.fed_back.items()
                if past in inputs and present in outputs and len(runs) == len(self.feeds)
            },
            bad_index=self.bad_index if self.bad_index and self.bad_index.name in leaves else None,
        )

    def __str__(self):
        """A line for each node, with the first run's inputs in place."""

        def operand(name):
            array = self.constants.get(name, self.feeds[0].get(name))
            if array is None:
                return name
            values = f"={array.tolist()}" if array.size <= 6 else ""
            return f"{name}:{array.dtype}{list(array.shape)}{values}"

        def attribute(proto):
            is_graph = proto.type == onnx.AttributeProto.GRAPH
            value = "..." if is_graph else helper.get_attribute_value(proto)
            return f"{proto.name}={' '.join(str(value).split())}"

        lines = []
        for proto in (node.proto for node in self.nodes):
            words = [*map(operand, proto.input), *map(attribute, proto.attribute)]
            lines.append(f"{', '.join(proto.output)} = {proto.op_type}({', '.join(words)})")
        runs = f"opset {self.opset}, {len(self.feeds)} run(s), outputs {' '.join(self.outputs)}"
        return "\n".join([*lines, runs + (f", bad {self.bad_index}" if self.bad_index else "")])
