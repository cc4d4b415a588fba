"""Nodes that ONNX Runtime's CPU provider lacks or only approximates, spelt with those that it runs.

A stand-in takes a `Spelling`, and gives the names of its results, or None to leave the node alone.
"""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from random_graphs.case import PREFIXES
from random_graphs.rounding import names

OPSET = 21  # of the stand-ins for com.microsoft
# These allow a lower precision, which the tolerance of a narrow float covers.
PRECISIONS = names("accuracy_level softmax_precision stash_type")
# Where the products of bytes have their weights, and the zero point of those.
BYTE_WEIGHTS = {
    **dict.fromkeys(names("ConvInteger ms.DynamicQuantizeMatMul MatMulInteger"), (1, 3)),
    **dict.fromkeys(names("ms.QGemm QLinearConv QLinearMatMul"), (3, 5)),
    "ms.MatMulIntegerToFloat": (1, 5),
    "ms.QAttention": (1, 7),
}
MOST_INPUTS = 20


def full_name(proto):
    """The operator's, with `ms.` for com.microsoft."""
    return PREFIXES[proto.domain] + proto.op_type


class Spelling:
    """A node's parts, which a stand-in may change, and the nodes that take its place."""

    def __init__(self, proto, operands):
        self.proto, self.operands, self.nodes = proto, operands, []
        self.inputs = [*proto.input, *[""] * (MOST_INPUTS - len(proto.input))]
        self.attributes = {
            a.name: helper.get_attribute_value(a)
            for a in proto.attribute
            if a.name not in PRECISIONS
        }
        self.serials = itertools.count()

    def array(self, index):
        return self.operands.get(self.inputs[index])

    def op(self, op_type, *operands, **attributes):
        """An operand is a name, or the elements of a constant."""
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        result = f"spelt{next(self.serials)}"
        self.nodes.append(helper.make_node(op_type, inputs, [result], **attributes))
        return result

    def constant(self, elements):
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(elements)))

    def again(self, op_type=None):
        """The node with its present inputs and attributes, or a standard operator with those."""
        inputs = list(self.inputs)
        while inputs and not inputs[-1]:
            inputs.pop()
        results = [name and f"spelt{next(self.serials)}" for name in self.proto.output]
        domain, op_type = ("", op_type) if op_type else (self.proto.domain, self.proto.op_type)
        self.nodes.append(
            helper.make_node(op_type, inputs, results, domain=domain, **self.attributes)
        )
        return results


def in_full_precision(s):
    return s.again() if len(s.attributes) < len(s.proto.attribute) else None


def group_norm_in_float64(s):
    """ONNX spells its variance as a difference of squares, which cancels in float32."""
    s.attributes["stash_type"] = TensorProto.DOUBLE
    return s.again()


def unsigned_weights(s):
    """On AVX2, ONNX Runtime's sums of uint8 x int8 saturate."""
    weights, zero = BYTE_WEIGHTS[full_name(s.proto)]
    if s.array(weights).dtype != np.int8 or s.array(0).dtype == np.int8:
        return None
    for at in (weights, zero):
        wide = s.op("Cast", s.inputs[at] or np.int8(0), to=TensorProto.INT32)
        s.inputs[at] = s.op("Cast", s.op("Add", wide, np.int32(128)), to=TensorProto.UINT8)
    return s.again()


def batch_first_recurrence(s):
    if not s.attributes.pop("layout", 0):
        return None
    for at in (0, 5, 6):
        s.inputs[at] = s.inputs[at] and s.op("Transpose", s.inputs[at], perm=[1, 0, 2])
    orders = ([2, 0, 1, 3], [1, 0, 2], [1, 0, 2])
    return [y and s.op("Transpose", y, perm=p) for y, p in zip(s.again(), orders, strict=False)]


def quantised_lstm(s):
    """ONNX Runtime rounds the activations to 8 bits at each step."""
    for codes, scale, zero in ((1, 8, 9), (2, 10, 11)):
        column = [len(s.array(scale)), -1, 1]
        points, factors = (s.op("Reshape", s.inputs[at], column) for at in (zero, scale))
        rows = s.op("Transpose", s.inputs[codes], perm=[0, 2, 1])
        moved = s.op("Sub", *(s.op("Cast", x, to=TensorProto.FLOAT) for x in (rows, points)))
        s.inputs[codes] = s.op("Mul", moved, factors)
    del s.inputs[8:]
    return s.again("LSTM")


def normalised_heads(s):
    """GroupQueryAttention's norms of Q and K."""
    if not s.inputs[14]:
        return None
    shared = s.attributes.pop("qk_norm_epsilon", 1e-6)
    for at, gains, own in ((0, 14, "q_norm_epsilon"), (1, 15, "k_norm_epsilon")):
        heads = s.op("Reshape", s.inputs[at], [0, 0, -1, len(s.array(gains))])
        epsilon = s.attributes.pop(own, shared)
        y = s.op("SimplifiedLayerNormalization", heads, s.inputs[gains], epsilon=epsilon)
        s.inputs[at], s.inputs[gains] = s.op("Reshape", y, [0, 0, -1]), ""
    return s.again()


def channels_last_conv(s):
    last = s.array(0).ndim - 1
    for at in (0, 1):
        s.inputs[at] = s.op("Transpose", s.inputs[at], perm=[0, last, *range(1, last)])
    return [s.op("Transpose", *s.again("Conv"), perm=[0, *range(2, last + 1), 1])]


def group_norm(s):
    """With SkipGroupNorm's sum, which is its second result."""
    x, gains, bias, skip, early_bias = s.inputs[:5]
    is_last = s.attributes.get("channels_last", 1)
    by_channel = [1, 1, 1, -1] if is_last else [1, -1, 1, 1]
    if skip and s.array(3).ndim == 2:
        skip = s.op("Reshape", skip, [0, *by_channel[1:]])
    for term in filter(None, (skip, early_bias and s.op("Reshape", early_bias, by_channel))):
        x = s.op("Add", x, term)
    y = s.op("Transpose", x, perm=[0, 3, 1, 2]) if is_last else x
    options = {"num_groups": s.attributes["groups"], "epsilon": s.attributes.get("epsilon", 1e-5)}
    y = s.op("GroupNormalization", y, gains, bias, stash_type=TensorProto.DOUBLE, **options)
    y = s.op("Mul", y, s.op("Sigmoid", y)) if s.attributes["activation"] else y
    return [s.op("Transpose", y, perm=[0, 2, 3, 1]) if is_last else y, x]


def bias_split_gelu(s):
    x, half = s.op("Add", *s.inputs[:2]), len(s.array(1)) // 2
    left, right = (s.op("Slice", x, [start], [start + half], [2]) for start in (0, half))
    return [s.op("Mul", left, s.op("Gelu", right))]


def gemm_fast_gelu(s):
    x = s.op("MatMul", *s.inputs[:2])
    return [s.op("Gelu", s.op("Add", x, s.inputs[2]) if s.inputs[2] else x, approximate="tanh")]


def bias_softmax(s):
    """For a bias that also broadcasts in the usual way."""
    x = s.op("Add", *s.inputs[:2])
    rows = s.op("Softmax", s.op("Flatten", x, axis=s.attributes["axis"]))
    return [s.op("Reshape", rows, s.op("Shape", x))]


def distances(s):
    """ONNX Runtime's differences of squares cancel."""
    differences = s.op("Sub", s.op("Unsqueeze", s.inputs[0], [1]), s.inputs[1])
    op_type = "ReduceL2" if s.attributes.get("metric") == b"euclidean" else "ReduceSumSquare"
    return [s.op(op_type, differences, [2], keepdims=0)]


def position_bias(s):
    """For lengths below 64."""
    (rows, heads), is_bidirectional = s.array(0).shape, s.attributes.get("is_bidirectional", 0)
    count, ahead = rows // (1 + is_bidirectional), np.arange(64) - np.arange(64)[:, None]
    distance, near = np.abs(ahead) if is_bidirectional else np.maximum(-ahead, 0), count // 2
    share = np.log(np.maximum(distance, 1) / near) / np.log(s.attributes["max_distance"] / near)
    far = np.minimum(near + (share * (count - near)).astype(int), count - 1)
    buckets = np.where(distance < near, distance, far) + count * (ahead > 0) * is_bidirectional
    buckets = s.op("Slice", buckets, [0, 0], s.op("Expand", s.inputs[1], [2]))
    return [s.op("Gather", s.op("Reshape", s.inputs[0], [1, heads, rows]), buckets, axis=2)]


def untransposed_weights(s):
    """Without `transB`, ONNX Runtime's MatMulBnb4 still reads its weights transposed."""
    if s.attributes.pop("transB", 1):
        return None
    x, s.inputs[0] = s.inputs[0], s.constant(np.eye(s.attributes["K"], dtype=np.float32))
    return [s.op("MatMul", x, s.op("Transpose", *s.again()))]


def positive_axes(s):
    """ONNX Runtime's Resize ignores negative ones when it keeps the aspect ratio."""
    if "axes" not in s.attributes:
        return None
    s.attributes["axes"] = [axis % s.array(0).ndim for axis in s.attributes["axes"]]
    return s.again()


def dense_constant(s):
    """ONNX Runtime gives a sparse tensor."""
    if not (sparse := s.attributes.get("sparse_value")):
        return None
    values, places = map(numpy_helper.to_array, (sparse.values, sparse.indices))
    dense = np.zeros(sparse.dims, values.dtype)
    dense.flat[places] = values
    return [s.constant(dense)]


def flex_attention(s):
    def modified(x, name):
        if not (graph := s.attributes.get(name)):
            return x
        s.nodes += [helper.make_node("Identity", [x], [graph.input[0].name]), *graph.node]
        return graph.output[0].name

    (_, heads, _, size), groups = s.array(0).shape, s.array(1).shape[1]
    shared = np.arange(heads) // (heads // groups)
    k, v = (s.op("Gather", x, shared, axis=1) for x in s.inputs[1:3])
    scores = s.op("MatMul", s.inputs[0], s.op("Transpose", k, perm=[0, 1, 3, 2]))
    scores = s.op("Mul", scores, np.float32(s.attributes.get("scale", size**-0.5)))
    weights = s.op("Softmax", modified(scores, "score_mod"))
    return [s.op("MatMul", modified(weights, "prob_mod"), v)]


STAND_INS = {
    **dict.fromkeys(BYTE_WEIGHTS, unsigned_weights),
    **dict.fromkeys(names("GRU LSTM RNN"), batch_first_recurrence),
    **dict.fromkeys(names("ms.GroupNorm ms.SkipGroupNorm"), group_norm),
    "Constant": dense_constant,
    "GroupNormalization": group_norm_in_float64,
    "Resize": positive_axes,
    "ms.BiasAdd": lambda s: s.again("Sum"),
    "ms.BiasSoftmax": bias_softmax,
    "ms.BiasSplitGelu": bias_split_gelu,
    "ms.CDist": distances,
    "ms.DynamicQuantizeLSTM": quantised_lstm,
    "ms.GemmFastGelu": gemm_fast_gelu,
    "ms.GroupQueryAttention": normalised_heads,
    "ms.MatMulBnb4": untransposed_weights,
    "ms.NhwcConv": channels_last_conv,
    "ms.RelativePositionBias": position_bias,
    "preview.FlexAttention": flex_attention,
}


def spelt_out(proto, operands):
    """The nodes that compute this one."""
    s = Spelling(proto, operands)
    results = STAND_INS.get(full_name(proto), in_full_precision)(s)
    if not results:
        return [proto]
    pairs = zip(results, proto.output, strict=False)
    return s.nodes + [helper.make_node("Identity", [y], [name]) for y, name in pairs if name]
