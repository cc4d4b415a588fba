"""The outside values: each node by ONNX Runtime, or by ONNX's reference evaluator in float64."""

import copy
import functools
import math

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from random_graphs.case import assemble, type_code
from random_graphs.rounding import NARROW_FLOATS, is_float, names

INT32, UINT8 = onnx.TensorProto.INT32, onnx.TensorProto.UINT8
# Their operands' types are part of what they compute, or are fixed by a subgraph.
TYPED = names("Cast CastLike If Loop Scan")
# The reference computes these element by element.
SLOW, SLOW_ELEMENTS = names("GridSample Resize"), 400
# Where the products of bytes have their weights, and the zero point of those.
BYTE_WEIGHTS = {
    **dict.fromkeys(names("ConvInteger DynamicQuantizeMatMul MatMulInteger"), (1, 3)),
    **dict.fromkeys(names("QGemm QLinearConv QLinearMatMul"), (3, 5)),
    "MatMulIntegerToFloat": (1, 5),
}


class Invalid(Exception):
    """The node or the graph is not one that the standard gives a value."""


class Erf(OpRun):
    """The reference's own computes in float32."""

    def _run(self, x):
        return (np.vectorize(math.erf, [np.float64])(x).astype(x.dtype),)


class LRN(OpRun):
    """The reference's own takes the batch for the channels."""

    def _run(self, x, alpha=None, beta=None, bias=None, size=None):
        windows = (x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1] for c in range(x.shape[1]))
        sums = np.stack([np.square(window).sum(1) for window in windows], 1)
        return (x / (bias + alpha / size * sums) ** beta,)


@functools.cache
def session_options():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False
    return options


def inferred_types(proto, operands, opset):
    """The element type of each result, or None where there is no schema to say."""
    if proto.domain or proto.op_type in ("If", "Loop", "Scan", "SimplifiedLayerNormalization"):
        return None
    given = {
        name: helper.make_tensor_type_proto(type_code(array.dtype), array.shape)
        for name, array in operands.items()
    }
    data = {
        name: numpy_helper.from_array(array)
        for name, array in operands.items()
        if array.dtype == np.int64 and array.size <= 16
    }
    try:
        schema = onnx.defs.get_schema(proto.op_type, opset)
        imports = [helper.make_opsetid("", opset)]
        types = onnx.shape_inference.infer_node_outputs(schema, proto, given, data, None, imports)
        return {
            name: helper.tensor_dtype_to_np_dtype(types[name].tensor_type.elem_type)
            for name in filter(None, proto.output)
        }
    except (
        KeyError,
        onnx.checker.ValidationError,
        onnx.defs.SchemaError,
        onnx.shape_inference.InferenceError,
    ) as error:
        raise Invalid(str(error)) from error


def with_unsigned_weights(proto, operands):
    """The same product with uint8 weights. On AVX2, ONNX Runtime's uint8 x int8 sums saturate."""
    weights, zero = BYTE_WEIGHTS.get(proto.op_type, (None, None))
    if not weights or operands[proto.input[weights]].dtype != np.int8:
        return [proto]
    if operands[proto.input[0]].dtype == np.int8:
        return [proto]
    product = copy.deepcopy(proto)
    product.input.extend([""] * (zero + 1 - len(product.input)))
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.asarray(value)))
        for name, value in (("offset", np.int32(128)), ("no_zero", np.int8(0)))
    ]
    for at in (weights, zero):
        nodes += [
            helper.make_node("Cast", [product.input[at] or "no_zero"], [f"wide{at}"], to=INT32),
            helper.make_node("Add", [f"wide{at}", "offset"], [f"moved{at}"]),
            helper.make_node("Cast", [f"moved{at}"], [f"unsigned{at}"], to=UINT8),
        ]
        product.input[at] = f"unsigned{at}"
    return [*nodes, product]


class Node:
    """One node, which can be run alone. `operands` also holds what its subgraphs read."""

    def __init__(self, proto, operands, constants, opset):
        self.proto, self.opset = proto, opset
        self.protos = with_unsigned_weights(proto, operands)
        self.reads = list(operands)
        self.results = list(filter(None, proto.output))
        self.types = inferred_types(proto, operands, opset)
        floats = [name for name, array in operands.items() if is_float(array.dtype)]
        # Noise goes into this operand. A quantised result rounds by its scale, which comes last.
        self.shaken = floats[-proto.op_type.startswith("QLinear")] if floats else None
        self.fixed = {
            name: self.widened(array, np.float32)
            for name, array in operands.items()
            if name in constants and name != self.shaken
        }
        fed = {name: array for name, array in operands.items() if name not in self.fixed}
        self.fed = {name: self.widened(array, np.float32).dtype for name, array in fed.items()}
        narrow = [operands[name].dtype for name in floats if operands[name].dtype in NARROW_FLOATS]
        self.narrow = narrow[0] if narrow else None

    def widened(self, array, dtype):
        is_narrower = is_float(array.dtype) and array.itemsize < np.dtype(dtype).itemsize
        return array.astype(dtype) if is_narrower and self.proto.op_type not in TYPED else array

    def model(self, constants):
        inputs = [helper.make_tensor_value_info(n, type_code(t), None) for n, t in self.fed.items()]
        return assemble(self.protos, inputs, self.results, constants, self.opset)

    @functools.cached_property
    def session(self):
        """None for the types that ONNX Runtime has no kernel for, or cannot hand to Python."""
        if any(dtype.isbuiltin != 1 for dtype in (*self.fed.values(), *self.exact_types())):
            return None
        data = self.model(self.fixed).SerializeToString()
        try:
            return onnxruntime.InferenceSession(data, session_options(), ["CPUExecutionProvider"])
        except errors.NotImplemented:
            return None
        except (
            errors.Fail,
            errors.InvalidArgument,
            errors.InvalidGraph,
            errors.RuntimeException,
        ) as error:
            raise Invalid(str(error)) from error

    def exact_types(self):
        types = (self.types or {}).values()
        return [t for t in types if t not in NARROW_FLOATS or self.proto.op_type in TYPED]

    @functools.cached_property
    def reference(self):
        constants = {name: self.widened(array, np.float64) for name, array in self.fixed.items()}
        return ReferenceEvaluator(self.model(constants), new_ops=[Erf, LRN])

    def run(self, values, by_reference=False, noise=None):
        """Its results by name, from `values` by name."""
        by_reference = by_reference or self.session is None
        if self.proto.op_type == "MatMul":  # of depth 0, ONNX Runtime may leave it unwritten
            by_reference = by_reference or values[self.reads[0]].size == 0
        feed = {name: values[name] for name in self.fed}
        if by_reference and self.proto.op_type in SLOW and feed[self.reads[0]].size > SLOW_ELEMENTS:
            raise Invalid(f"the reference would take minutes over this {self.proto.op_type}")
        if noise and self.shaken:
            feed[self.shaken] = noise.operand(self.proto.op_type, feed[self.shaken])
        wide = np.float64 if by_reference else np.float32
        feed = {name: np.asarray(self.widened(x, wide), order="C") for name, x in feed.items()}
        try:
            results = (self.reference if by_reference else self.session).run(None, feed)
        except Exception as error:  # the reference raises whatever NumPy does
            raise Invalid(f"{self.proto.op_type}: {error}") from error
        results = dict(zip(self.results, map(np.asarray, results), strict=True))
        self.types = self.types or {
            name: self.narrow if self.narrow and x.dtype == np.float32 else x.dtype
            for name, x in results.items()
        }
        results = {name: x.astype(self.types[name], copy=False) for name, x in results.items()}
        if noise:
            return {name: noise.result(self.proto.op_type, x) for name, x in results.items()}
        return results


def evaluate(case, by_reference=(), noise=None):
    """Every value of every run. The nodes in `by_reference` are left to the reference."""
    runs = []
    for feed in case.feeds:
        values = {**case.constants, **feed}
        if runs:
            values.update({past: runs[-1][present] for past, present in case.fed_back.items()})
        for node in case.nodes:
            values.update(node.run(values, node in by_reference, noise))
        runs.append(values)
    return runs
