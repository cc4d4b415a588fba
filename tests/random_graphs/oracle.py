"""The outside values: each node by ONNX Runtime, or by ONNX's reference evaluator in float64."""

import copy
import functools
import math
import re

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from random_graphs import stand_ins
from random_graphs.case import assemble, type_code
from random_graphs.rounding import NARROW_FLOATS, is_float, names
from random_graphs.schemas import find_schema, is_standard
from random_graphs.unspecified import unspecified

ONNXRUNTIME_OPSET = 28  # the newest that it loads
# The next versions of MaxRoiPool and of the optionals in a branch only add types. ONNX Runtime has
# no kernel for those versions, and the reference none that works.
LAST_OPSETS = {"MaxRoiPool": 21, "If": 27}
ONNXRUNTIME_ERRORS = (
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidGraph,
    errors.NotImplemented,
    errors.RuntimeException,
    RuntimeError,
)
# How ONNX Runtime words its refusal of a valid node.
LIMITATION = re.compile(
    r"NOT_IMPLEMENTED|only support|not supported|size_ % 2|Numpy type", re.IGNORECASE
)
CONTROL = names("If Loop Scan")
# Their operands' types are part of what they compute, or are fixed by a subgraph.
TYPED = CONTROL | names("BitCast Cast CastLike")
# From which opset the reference is right. It knows only the softmaxes' new rows, and ignores the
# recurrent layers' lengths, activations and clipping.
REFERENCE_OPSETS = {
    **dict.fromkeys(names("Hardmax LogSoftmax Softmax"), 13),
    **dict.fromkeys(names("DynamicQuantizeLSTM GRU LSTM RNN"), math.inf),
}
# The reference computes these element by element.
SLOW, SLOW_ELEMENTS = names("DeformConv GridSample"), 400


class Invalid(Exception):
    """The node or the graph is not one that the standard gives a value."""


class Erf(OpRun):
    """The reference's own computes in float32."""

    def _run(self, x):
        return (np.vectorize(math.erf, [np.float64])(x).astype(x.dtype),)


@functools.cache
def session_options():
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False
    return options


def inferred_types(proto, operands, opset):
    """The element type of each result, or None where there is no schema to say."""
    if proto.op_type in CONTROL or proto.domain or not is_standard(proto.domain, proto.op_type):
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


class Node:
    """One node, which can be run alone. `operands` also holds what its subgraphs read."""

    def __init__(self, proto, operands, constants, opset):
        self.proto, self.opset = proto, stand_ins.OPSET if proto.domain else opset
        self.protos = stand_ins.spelt_out(proto, operands)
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
        self.shapes = {}
        if proto.op_type == "EmbedLayerNormalization":  # whose inference needs its weights' shapes
            self.shapes = {n: x.shape if n in floats else [None] * 2 for n, x in operands.items()}
        narrow = [operands[name].dtype for name in floats if operands[name].dtype in NARROW_FLOATS]
        self.narrow = narrow[0] if narrow else None
        self.has_run = False
        self.has_overflowed = False  # a result was finite until it was narrowed

    def with_inputs(self, values):
        """The same node, which is fed these values even where it had constants."""
        if self.fixed.keys().isdisjoint(values):
            return self
        node = copy.copy(self)
        node.fixed = {name: x for name, x in self.fixed.items() if name not in values}
        node.fed = self.fed | {name: x.dtype for name, x in self.fixed.items() if name in values}
        for cached in ("session", "reference"):
            vars(node).pop(cached, None)
        return node

    def widened(self, array, dtype):
        is_narrower = is_float(array.dtype) and array.itemsize < np.dtype(dtype).itemsize
        return array.astype(dtype) if is_narrower and self.proto.op_type not in TYPED else array

    def model(self, constants, opset):
        inputs = [
            helper.make_tensor_value_info(name, type_code(dtype), self.shapes.get(name))
            for name, dtype in self.fed.items()
        ]
        model = assemble(self.protos, inputs, self.results, constants, opset)
        if self.proto.op_type == "MultiHeadAttention":  # whose scores have no inferred type
            for output in model.graph.output:
                output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        return model

    @functools.cached_property
    def session(self):
        """None for what ONNX Runtime has no kernel for, or cannot hand to Python."""
        if any(dtype.isbuiltin != 1 for dtype in (*self.fed.values(), *self.exact_types())):
            return None
        schema = find_schema(self.proto.domain, self.proto.op_type, self.opset)
        if schema.since_version > ONNXRUNTIME_OPSET:
            return None
        opset = min(self.opset, LAST_OPSETS.get(self.proto.op_type, ONNXRUNTIME_OPSET))
        data = self.model(self.fixed, opset).SerializeToString()
        try:
            return onnxruntime.InferenceSession(data, session_options(), ["CPUExecutionProvider"])
        except ONNXRUNTIME_ERRORS as error:
            if LIMITATION.search(str(error)):
                return None
            raise Invalid(str(error)) from error

    def exact_types(self):
        types = (self.types or {}).values()
        return [t for t in types if t not in NARROW_FLOATS or self.proto.op_type in TYPED]

    @functools.cached_property
    def reference(self):
        constants = {name: self.widened(array, np.float64) for name, array in self.fixed.items()}
        return ReferenceEvaluator(self.model(constants, self.opset), new_ops=[Erf])

    def widened_feed(self, feed, dtype):
        return {name: np.asarray(self.widened(x, dtype), order="C") for name, x in feed.items()}

    def by_onnxruntime(self, feed):
        """None if its first run shows that it lacks this form."""
        is_first, self.has_run = not self.has_run, True
        try:
            return self.session.run(None, self.widened_feed(feed, np.float32))
        except ONNXRUNTIME_ERRORS as error:
            if not is_first or not LIMITATION.search(str(error)):
                raise Invalid(f"{self.proto.op_type}: {error}") from error
        self.session = None
        return None

    def by_reference(self, feed):
        op_type = self.proto.op_type
        is_slow = op_type in SLOW and max(x.size for x in feed.values()) > SLOW_ELEMENTS
        if is_slow or self.opset < REFERENCE_OPSETS.get(op_type, 0):
            raise Invalid(f"the reference cannot judge this {op_type}")
        try:
            return self.reference.run(None, self.widened_feed(feed, np.float64))
        except Exception as error:  # the reference raises whatever NumPy does
            raise Invalid(f"{op_type}: {error}") from error

    def narrowed(self, results):
        self.types = self.types or {
            name: self.narrow if self.narrow and x.dtype == np.float32 else x.dtype
            for name, x in results.items()
        }
        stored = {name: x.astype(self.types[name], copy=False) for name, x in results.items()}
        self.has_overflowed = any(
            y.dtype in NARROW_FLOATS and (np.isinf(y) & np.isfinite(results[name])).any()
            for name, y in stored.items()
        )
        return stored

    def run(self, values, by_reference=False, noise=None):
        """Its results by name, from `values` by name."""
        feed = {name: values[name] for name in self.fed}
        if noise and self.shaken:
            feed[self.shaken] = noise.operand(self.proto.op_type, feed[self.shaken])
        results = None if by_reference or self.session is None else self.by_onnxruntime(feed)
        arrays = map(np.asarray, results or self.by_reference(feed))
        results = dict(zip(self.results, arrays, strict=True))
        for name, is_open in unspecified(self.proto, values | results).items():
            results[name] = np.where(is_open, 0, results[name])
        results = self.narrowed(results)
        if noise:
            return {name: noise.result(self.proto.op_type, x) for name, x in results.items()}
        return results


def evaluate(case, by_reference=(), noise=None, calm_runs=()):
    """Every value of every run. The nodes in `by_reference` are left to the reference.

    With `noise`, `calm_runs` has the values without it.
    """
    runs = []
    for run, feed in enumerate(case.feeds):
        values = {**case.constants, **feed}
        if runs:
            values.update({past: runs[-1][present] for past, present in case.fed_back.items()})
        for node in case.nodes:
            operands = noise.at_singularity(node.proto, values, calm_runs[run]) if noise else {}
            values.update(node.run(values | operands, node in by_reference, noise))
        runs.append(values)
    return runs
