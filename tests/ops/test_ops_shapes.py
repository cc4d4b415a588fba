"""Empty tensors, scalars, broadcasting, indices, and the forms that older opsets give operators."""

import numpy as np
import onnx
from onnx import numpy_helper

from ops_cases import (
    NEWEST,
    bools,
    case,
    f32,
    floats,
    given,
    graph_case,
    grid,
    i64,
    integers,
    microsoft,
    reference,
    suite,
)

UNARY = (
    *("Abs", "Acos", "Asinh", "Celu", "Cos", "Dropout", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid"),
    *("HardSwish", "Identity", "IsInf", "IsNaN", "LeakyRelu", "Mish", "Neg", "Reciprocal", "Relu"),
    *("Round", "Selu", "Shape", "Shrink", "Sigmoid", "Sign", "Size", "Softplus", "Softsign"),
    *("Squeeze", "Tanh", "ThresholdedRelu", "Transpose"),
)
BINARY = ("Add", "Div", "Equal", "Greater", "Max", "Mean", "Mul", "Pow", "Sum")
REDUCTIONS = [
    f"Reduce{name}"
    for name in (
        "L1",
        "L2",
        "LogSum",
        "LogSumExp",
        "Max",
        "Mean",
        "Min",
        "Prod",
        "Sum",
        "SumSquare",
    )
]
SCALAR = np.float32(0.75)


@suite
def test_scalars_everywhere():
    for name in (*UNARY, *REDUCTIONS):
        yield case(name, SCALAR)
    for name in (*BINARY, "PRelu", "CastLike"):
        yield case(name, SCALAR, SCALAR * 2)
    yield case("Where", True, SCALAR, floats(3))
    yield case("Clip", SCALAR, None, SCALAR / 2)
    yield case("Reshape", f32([5]), i64())
    yield case("Reshape", SCALAR, i64(1, -1))
    yield case("Flatten", SCALAR, axis=0)
    yield case("Unsqueeze", SCALAR, i64(0, 1))
    yield case("Expand", SCALAR, i64())
    yield case("Expand", SCALAR, i64(2, 3))
    yield case("Tile", SCALAR, i64())
    yield case("Gather", floats(4), np.int64(-1))
    yield case("GatherND", floats(2, 3), i64(1, 2))
    yield case("ScatterND", floats(2, 3), i64(1, 2), SCALAR)
    yield case("OneHot", np.int64(2), np.int64(4), f32(0, 1), oracle=given(f32(0, 0, 1, 0)))
    yield case("ConstantOfShape", i64())
    yield case("MatMul", floats(5), floats(5, seed=1))
    yield case("ArgMax", floats(5), keepdims=0)
    yield case("Einsum", SCALAR, floats(3), equation=",i->i")
    yield case("Gemm", floats(2, 3), floats(3, 2), SCALAR)
    yield case("Det", f32([3]))
    yield case("NonZero", SCALAR)
    yield case("NonZero", SCALAR * 0)
    yield case("Unique", SCALAR, outputs=4)
    yield case("QuantizeLinear", SCALAR, SCALAR / 9)
    yield case("DequantizeLinear", np.int8(-3), SCALAR)
    yield case("DynamicQuantizeLinear", SCALAR, outputs=3)


@suite
def test_empty_tensors_keep_their_shapes():
    x = floats(2, 0, 3)
    for name in (*UNARY, "Softmax", "LogSoftmax", "Hardmax", "Flatten", "NonZero", "Trilu"):
        yield case(name, x)
    for name in BINARY:
        yield case(name, x, floats(1, 3))
    for name in REDUCTIONS:
        for axis in (1, 2):
            if (name, axis) != ("ReduceMean", 1):  # which ONNX leaves undefined
                yield case(name, x, i64(axis), keepdims=0)
    yield case("ReduceMax", integers(0, 2, dtype=np.int32), i64(0))
    yield case("ReduceMin", bools(0, 2), i64(0), oracle=reference)
    yield case("Where", bools(2, 1, 1), x, SCALAR)
    yield case("Reshape", x, i64(3, -1))
    yield case("Reshape", x, i64(0, 0, -1), oracle=given(x))
    yield case("Reshape", x, i64(0, 7), allowzero=1)
    yield case("Expand", floats(1, 3), i64(0, 1))
    yield case("Tile", floats(2, 3), i64(0, 2))
    yield case("Tile", x, i64(2, 2, 2))
    yield case("Slice", floats(4, 3), i64(3), i64(1))
    yield case("Slice", x, i64(-1), i64(-9), i64(1), i64(-1))
    yield case("Split", floats(4, 3), i64(0, 4, 0), outputs=3)
    yield case("Split", x, axis=2, num_outputs=2, outputs=2)
    yield case("Concat", x, floats(2, 2, 3), x, axis=1)
    yield case("Concat", x, x, axis=2)
    yield case("Concat", f32(), floats(2, 3), axis=0, oracle=given(floats(2, 3)))
    yield case("Gather", floats(4, 3), i64())
    yield case("Gather", x, i64(1, 0, 1))
    yield case("GatherElements", floats(2, 3), integers(0, 3))
    yield case("GatherND", floats(2, 3), integers(0, 1))
    yield case("ScatterElements", floats(2, 3), integers(0, 3), floats(0, 3))
    yield case("ScatterND", floats(2, 3), integers(0, 1), floats(0, 3))
    yield case("Compress", floats(3, 2), np.zeros(3, bool), axis=0)
    yield case("Compress", x, np.ones(2, bool), axis=0)
    yield case("NonZero", np.zeros((2, 3), np.float32))
    yield case("Unique", f32(), outputs=4)
    yield case("OneHot", i64(), np.int64(3), f32(0, 1))
    yield case("Range", np.int64(3), np.int64(3), np.int64(1))
    yield case("ConstantOfShape", i64(2, 0))
    yield case("EyeLike", floats(0, 3))
    yield case("CumSum", x, np.int64(1), exclusive=1, reverse=1)
    yield case("TopK", floats(2, 3), i64(0), outputs=2)
    yield case("TopK", x, i64(2), outputs=2, oracle=given(floats(2, 0, 2), integers(2, 0, 2)))
    yield case("ArgMax", x, axis=2)
    yield case("Pad", x, i64(1, 0, 1, 0, 0, 1), mode="edge")
    for a, b in (((2, 0), (0, 3)), ((0, 2), (2, 3)), ((0, 2, 3), (3, 4)), ((0,), (0,))):
        yield case("MatMul", floats(*a), floats(*b), oracle=reference)
    yield case("Gemm", floats(2, 0), floats(0, 3), floats(3))
    yield case("Einsum", x, x, equation="abc,abd->acd", oracle=reference)


@suite
def test_an_empty_batch_goes_through_every_layer():
    x, channel = floats(0, 4, 6, 6), floats(4, low=0.5)
    heads, nothing = floats(0, 2, 3, 8), i64()

    def empty(*shape):
        return given(floats(0, *shape))

    yield case("Conv", x, floats(3, 4, 3, 3), floats(3), oracle=empty(3, 4, 4))
    yield case("ConvTranspose", x, floats(4, 3, 2, 2), strides=[2, 2], oracle=empty(3, 12, 12))
    yield case("MaxPool", x, kernel_shape=[2, 2], oracle=empty(4, 5, 5))
    yield case("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, oracle=given(x))
    yield case("GlobalAveragePool", x, oracle=empty(4, 1, 1))
    yield case("GlobalMaxPool", x, oracle=empty(4, 1, 1))
    yield case("LRN", x, size=3, oracle=given(x))
    yield case("BatchNormalization", x, *[channel] * 4, oracle=given(x))
    yield case("InstanceNormalization", x, channel, channel, oracle=given(x))
    yield case("GroupNormalization", x, channel, channel, num_groups=2, oracle=given(x))
    yield case("LayerNormalization", x, floats(6), oracle=given(x))
    yield case("Resize", x, None, f32(1, 1, 2, 2), mode="linear", oracle=empty(4, 12, 12))
    yield case("GridSample", x, floats(0, 2, 3, 2), oracle=empty(4, 2, 3))
    yield case("DepthToSpace", x, blocksize=2, oracle=empty(1, 12, 12))
    yield case("SpaceToDepth", x, blocksize=2, oracle=empty(16, 3, 3))
    yield case("Det", x, oracle=empty(4))
    yield case("DFT", floats(0, 6, 1), oracle=empty(6, 2))
    yield case("STFT", floats(0, 9, 1), np.int64(2), floats(4), oracle=empty(3, 3, 2))
    yield case("Attention", heads, heads, heads, is_causal=1, opset=23, oracle=given(heads))
    yield case("RoiAlign", floats(1, 2, 4, 4), floats(0, 4), nothing, oracle=empty(2, 1, 1))
    yield case("NonMaxSuppression", floats(1, 0, 4), floats(1, 2, 0), i64(3))
    yield case("QuantizeLinear", x, channel, oracle=given(x.astype(np.uint8)))
    yield case("DynamicQuantizeLinear", x, outputs=3)
    yield case("NegativeLogLikelihoodLoss", floats(0, 3), nothing, reduction="none", oracle=empty())
    yield microsoft(
        "SkipLayerNormalization", heads[:, 0], heads[:, 0], floats(8), oracle=empty(3, 8)
    )


@suite
def test_operands_broadcast_along_any_axes():
    shapes = [(), (5,), (3, 1), (2, 1, 5), (2, 3, 1), (1, 1, 1, 1), (4, 1, 3, 5)]
    for number, (a, b) in enumerate((a, b) for a in shapes for b in shapes):
        c = shapes[number * 3 % len(shapes)]
        name = ("Sub", "Less", "Max")[number % 3]
        yield case(name, floats(*a), floats(*b, seed=1), stored=(1,) if number % 2 else ())
        yield case("Where", bools(*c), floats(*a), floats(*b, seed=1))
    yield case("Add", floats(2, 1, 2, 1, 2, 1, 2, 1), floats(3, 1, 3, 1, 3, 1, 3))
    yield case("PRelu", floats(2, 3, 4, 5), floats(3, 1, 1))
    yield case("Expand", floats(3, 1), i64(2, 1, 5))
    for a, b in (
        ((7,), (2, 7, 3)),
        ((2, 3, 7), (7,)),
        ((3, 7), (2, 1, 7, 5)),
        ((2, 1, 3, 7), (4, 7, 5)),
        ((1, 2, 1, 3, 7), (3, 1, 2, 7, 1)),
    ):
        yield case("MatMul", floats(*a), floats(*b))
        yield case("MatMul", floats(*a), floats(*b), stored=(1,))
        yield microsoft("FusedMatMul", floats(*a), floats(*b), alpha=0.5)
        yield case("MatMulInteger", integers(*a, dtype=np.uint8), integers(*b, dtype=np.uint8))
    for options in grid(transA=[0, 1], transB=[0, 1]):
        for addend in ((), (4,), (4, 1), (4, 4)):
            operands = floats(4, 4), floats(4, 4, seed=1), floats(*addend, seed=2)
            yield case("Gemm", *operands, **options, alpha=0.5, beta=-2.0)


@suite
def test_operators_take_more_operands_than_a_shader_can_bind():
    many = [floats(3, 5, seed=seed) for seed in range(37)]
    for name in ("Sum", "Mean", "Min", "Max"):
        yield case(name, *many)
    yield case("Concat", *(bools(3, 1, seed=seed) for seed in range(37)), axis=1)
    yield case("Split", floats(2, 74), axis=1, num_outputs=37, outputs=37)
    yield case("Einsum", *many[:10], equation=",".join(["ij"] * 10) + "->i")
    yield case("GatherND", floats(*[2] * 8), integers(5, 8, low=-2, high=1))
    yield case("GatherND", floats(*[2] * 7, 3), integers(2, 3, 6, low=-2, high=1), batch_dims=1)
    yield case("Pad", floats(*[2] * 8), np.ones(16, np.int64), mode="reflect")
    yield case("Pad", floats(*[2] * 8), np.ones(16, np.int64))


@suite
def test_negative_indices_count_from_the_end():
    x = floats(3, 4, 5)
    for dtype in (np.int32, np.int64):
        for axis in (0, -2, 2):
            size = x.shape[axis]
            picks = integers(2, 3, 2, dtype=dtype, low=-size, high=size - 1)
            yield case("Gather", x, picks, axis=axis)
            yield case("Gather", x, picks, axis=axis, stored=(0,))
            yield case("GatherElements", x, picks, axis=axis)
            for reduction in ("add", "mul", "min", "max"):
                yield case(
                    "ScatterElements", x, picks, x[1:, 1:, :2], axis=axis, reduction=reduction
                )
    picks = i64([-1, 0], [1, -4], [-3, -1])
    yield case("Gather", x, i64([-2]), axis=1, stored=(1,))
    yield case("GatherND", x, picks)
    yield case("GatherND", x, picks, batch_dims=1)
    yield case("GatherND", x, integers(3, 4, 2, 1, low=-5, high=4), batch_dims=2)
    for reduction in ("none", "add", "mul", "min", "max"):
        yield case("ScatterND", x, picks, floats(3, 5), reduction=reduction)
    yield case("ScatterElements", x[0], i64([-1, 0], [1, -2]), floats(2, 2), axis=1)
    for axis in (0, 1, -1):
        yield case("OneHot", picks, np.int64(3), f32(2, 7), axis=axis)
    yield case(
        "OneHot",
        f32(1.7, -1, 9),
        f32(3.5),
        f32(0, 1),
        oracle=given(f32([0, 1, 0], [0, 0, 1], [0, 0, 0])),
    )
    for start, end, step in (
        (-2, 9, 1),
        (-9, -1, 2),
        (9, -9, -1),
        (-1, -(2**63), -3),
        (0, 2**63 - 1, 2**62),
    ):
        yield case("Slice", x, i64(start), i64(end), i64(-1), i64(step))
    yield case("ReverseSequence", x, i64(3, 0, 1, 2))
    yield case("ReverseSequence", x, i64(4, 1, 2), batch_axis=0, time_axis=1)


@suite
def test_one_tensor_serves_as_several_operands():
    x = floats(2, 4, 4, 4)
    for text in (
        "y = MatMul(x0, x0)",
        "y = Conv(x0, x0)",
        "y = Concat<axis=1>(x0, x0, x0)",
        "y = Sum(x0, x0, x0)",
        "y = PRelu(x0, x0)",
        'y = Einsum<equation="abij,abjk->abik">(x0, x0)',
        "y = Attention(x0, x0, x0, x0)",
        "a = Transpose<perm=[0,1,3,2]>(x0); y = Sub(a, x0)",
        "a = Exp(x0); b = Softmax(a); c = ReduceMax(a); y = Mul(b, c); z = Add(a, b)",
        "a = MatMul(x0, x0); b = Add(a, x0); c = Relu(b); y = Mul(c, a); z = Neg(b)",
        "a = MaxPool<kernel_shape=[1,2]>(x0); y = Tanh(a); z = Abs(a)",
        "y = Identity(x0); z = Identity(x0); w = Dropout(x0)",
    ):
        yield graph_case(text, x, opset=23)
    yield graph_case("y = ScatterElements(x0, x0, x0)", i64(2, 0, 1))
    yield graph_case("y = Gather(x0, x0)", i64(2, 0, 1))


@suite
def test_more_elements_than_one_axis_of_a_dispatch_holds():
    """Each step turns x into a b of its size. To keep files small, x is made from two short lists,
    and only the extremes of b's rows and columns are compared."""
    side = 4100
    operands = (
        *(floats(side, 1), floats(1, side)),
        *(np.int64(1), i64(0, 1), i64(-1, 2), i64(side, side), np.arange(side)[::-1]),
    )
    axis, front, pairs, square, reversal = (f"x{index}" for index in range(2, 7))
    for step in (
        "b = Concat<axis=1>(x, x0)",
        "t = Transpose(x); b = Max(t, x)",
        f"c = Abs(x); b = CumSum(c, {axis})",
        f"b = Gather<axis=1>(x, {reversal})",
        f"i = Cast<to=6>({reversal}); j = Expand(i, {square}); b = ScatterElements<axis=1>(x,j,x)",
        "m = MatMul(x0, x1); b = Add(m, x)",
        f"r = Reshape(x, {pairs}); c = Softmax(r); b = Reshape(c, {square})",
        f"r = Reshape(x, {pairs}); c = Hardmax(r); d = Mul(c, r); b = Reshape(d, {square})",
        f"u = Unsqueeze(x, {front}); p = MaxPool<kernel_shape=[2,1]>(u); b = Squeeze(p, {front})",
        f"u = Unsqueeze(x, {front}); w = ReduceMax(u); p = Conv(u, w); b = Squeeze(p, {front})",
    ):
        text = f"x = Add(x0, x1); {step}; y = ReduceMax<axes=[0]>(b); z = ReduceMin<axes=[1]>(b)"
        yield graph_case(text, *operands, opset=17)


def versions(name):
    """Each opset from 7 on in which the operator has a new definition."""
    schemas = onnx.defs.get_all_schemas_with_history()
    return sorted({max(s.since_version, 7) for s in schemas if s.name == name and not s.domain})


def versioned_forms():
    """For each operator, a function from an opset to a node as that opset spells it."""
    x, channel = floats(2, 4, 3, 6), floats(4, low=0.5)

    def moved(name, first, operands, **attributes):
        """The attributes became inputs, in this order, with opset `first`."""
        inputs = [
            np.asarray(v, np.float32 if isinstance(v, float) else np.int64)
            for v in attributes.values()
        ]
        return (
            name,
            lambda opset: ((*operands, *inputs), {}) if opset >= first else (operands, attributes),
        )

    def fixed(name, *operands, **attributes):
        return name, lambda _: (operands, attributes)

    for name in REDUCTIONS:
        yield moved(name, 13 if name == "ReduceSum" else 18, [np.abs(x)], axes=[1, 3])
    yield moved("Clip", 11, [x], min=-0.25, max=0.5)
    yield moved("Pad", 11, [x], pads=[0, 0, 1, 2, 0, 0, 0, 1], value=2.0)
    yield moved("Slice", 10, [x], starts=[1, -4], ends=[9, -1], axes=[1, 3])
    yield moved("Squeeze", 13, [x[:1, :, :1]], axes=[2])
    yield moved("Unsqueeze", 13, [x], axes=[4, 0])
    yield "Split", lambda opset: ((x, i64(2)), {}) if opset >= 13 else ((x,), {"split": [2]})
    yield (
        "TopK",
        lambda opset: (
            ((x, i64(2)), {"outputs": 2}) if opset >= 10 else ((x,), {"k": 2, "outputs": 2})
        ),
    )
    yield "DFT", lambda _: ((x[..., :2],), {})
    for name in ("Softmax", "LogSoftmax", "Hardmax", "Flatten", "ArgMax", "ArgMin"):
        yield fixed(name, x)
        yield fixed(name, x, axis=2)
    for name in ("Add", "Div", "Less", "Max", "Mean", "PRelu", "Sum"):
        yield fixed(name, x, floats(*x.shape, seed=1))
    yield fixed("AveragePool", x, kernel_shape=[2, 3], pads=[1, 1, 0, 1], count_include_pad=1)
    yield fixed("MaxPool", x, kernel_shape=[2, 3], auto_pad="SAME_LOWER", strides=[2, 2])
    yield fixed("LpPool", x, kernel_shape=[2, 3])
    yield fixed("BatchNormalization", x, channel, -channel, channel / 2, channel)
    yield fixed("Conv", x, floats(3, 4, 2, 2), auto_pad="SAME_UPPER", strides=[2, 2])
    yield fixed("ConvTranspose", x, floats(4, 3, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2])
    yield fixed("DepthToSpace", x, blocksize=2)
    yield fixed("Dropout", x)
    yield fixed("Gemm", x[0, 0], x[1, 0], floats(3), transB=1)
    yield fixed("MeanVarianceNormalization", x)
    yield fixed("OneHot", i64(0, 2, 5), np.int64(3), f32(0, 1))


@suite
def test_each_opset_has_its_own_meaning():
    for name, spell in versioned_forms():
        for opset in versions(name):
            operands, options = spell(opset)
            oracle = {"oracle": reference} if opset == NEWEST else {}  # ONNX Runtime lacks it
            yield case(name, *operands, **options, **oracle, opset=opset)
    x, each = floats(2, 4, 3), floats(4, 3, low=0.5)
    yield case("BatchNormalization", x, each, -each, each / 2, each, spatial=0, opset=7)
    yield case("Scatter", x[0], i64([1, 0, 3]), floats(1, 3), opset=9)
    yield case("ImageScaler", floats(1, 3, 2, 2), scale=0.5, bias=[1.0, 2.0, 3.0], opset=8)
    yield case("Dropout", x, np.float32(0.5), False, outputs=2)
    yield case("Shape", x, start=-9, end=-1)
    yield case("ConstantOfShape", i64(2, 3), value=numpy_helper.from_array(i64(2**40)), opset=9)
    yield case("CumProd", x, np.int64(1), exclusive=1, reverse=1, opset=NEWEST, oracle=reference)
    for name in REDUCTIONS:
        yield case(name, np.abs(x), i64(), noop_with_empty_axes=1)


@suite
def test_the_forms_of_opsets_27_to_29():
    newest = {"opset": NEWEST, "oracle": reference}
    yield case("SpaceToDepth", floats(2, 3, 4, 6), blocksize=2, mode="CRD", **newest)
    yield case("HammingWindow", np.int32(9), **newest)
    yield case("HammingWindow", np.int32(9), alpha=0.6, beta=0.3, periodic=0, **newest)
    yield case("MeanVarianceNormalization", floats(2, 3, 4, 2), epsilon=0.5, **newest)
    for a in (floats(5), floats(2, 3, 5)):
        yield case("Gemm", a, floats(4, 5), floats(4), transB=1, beta=0.5, **newest)
    yield case("Gemm", floats(2, 5, 3), floats(5, 4), transA=1, **newest)
    yield case("GatherND", floats(3, 4), np.int32([[2, -1]]), **newest)
    x, y = np.float32([5, -5, 3, -3, 0, np.inf, 1]), np.float32([-3, 3, np.inf, np.inf, -2, 2, 0])
    yield case("Mod", x, y, **newest)
    # The sign of a zero shows in its reciprocal.
    yield graph_case("r = Mod(x0, x1); y = Reciprocal(r)", x[:5] * 3, y[[0, 1, 0, 1, 4]], **newest)
    for dtype in (np.int8, np.int16, np.int32, np.int64):
        values, amounts = (
            np.array([-7, 7, -7, 7, -128, 1], dtype),
            np.array([1, 1, -1, 99, 64, 7], dtype),
        )
        for direction in ("LEFT", "RIGHT"):
            yield case("BitShift", values, amounts, direction=direction, **newest)
    yield case("Range", *np.float16([2040, 2060, 1]), **newest)
    yield case("Range", *np.float16([0, 4, 1]), stash_type=10, opset=NEWEST, refusal="stash_type")
