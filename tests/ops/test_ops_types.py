"""Every element type through every kind of operator, and the values at each type's edges."""

import math

import ml_dtypes
import numpy as np

from ops_cases import (
    BFLOAT16,
    FLOATS,
    INTEGERS,
    NEWEST,
    SIGNED,
    UNSIGNED,
    bools,
    case,
    element_type,
    f32,
    floats,
    given,
    graph_case,
    i64,
    integers,
    microsoft,
    reference,
    small,
    suite,
    widened,
)

ALL_TYPES = (np.bool_, *INTEGERS, *FLOATS)
FLOAT8S = (
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
)
SUB_BYTE_INTEGERS = (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2)
EDGES = f32(0, -0.0, 1, -1, 0.5, -0.5, 2.5, -3, 20, -20, 95, -95, 1e4, -1e4, 3e38, -3e38)
NOT_FINITE = f32(np.inf, -np.inf, np.nan)

ARITHMETIC = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}
BITWISE = {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softplus(x):
    return np.logaddexp(x, 0)


erf = np.vectorize(math.erf)

FUNCTIONS = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Celu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Cosh": np.cosh,
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Erf": erf,
    "Exp": np.exp,
    "Floor": np.floor,
    "Gelu": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
    "HardSigmoid": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "IsInf": np.isinf,
    "IsNaN": np.isnan,
    "LeakyRelu": lambda x: np.where(x < 0, x / 100, x),
    "Log": np.log,
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Neg": np.negative,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.rint,
    "Selu": lambda x: 1.05070102 * np.where(x < 0, 1.67326319 * np.expm1(x), x),
    "Sigmoid": sigmoid,
    "Sign": np.sign,
    "Sinh": np.sinh,
    "Softplus": softplus,
    "Sqrt": np.sqrt,
    "Swish": lambda x: x * sigmoid(x),
    "Tanh": np.tanh,
}


def in_float64(function, x, *others):
    """The oracle for a function of floats: NumPy's result in float64, rounded once."""
    with np.errstate(all="ignore"):
        y = function(*(operand.astype(np.float64) for operand in (x, *others)))
        return given(y if y.dtype == np.bool_ else y.astype(x.dtype))


def extremes(dtype):
    """Values from the whole range of an integer type, with both its ends."""
    limits = np.iinfo(dtype)
    return np.concatenate(
        [np.array([limits.min, limits.max, 0, 1], dtype), integers(9, dtype=dtype)]
    )


@suite
def test_functions_saturate_and_pass_on_what_is_not_finite():
    x = np.concatenate([EDGES, NOT_FINITE])
    for name, function in FUNCTIONS.items():
        yield case(name, x, opset=NEWEST, oracle=in_float64(function, x))
    yield case("Reciprocal", x, oracle=in_float64(np.reciprocal, x))
    yield case("Softsign", EDGES[:-2])
    yield case("Gelu", EDGES, approximate="tanh", oracle=reference)
    yield microsoft("QuickGelu", EDGES, oracle=in_float64(lambda x: x * sigmoid(1.702 * x), EDGES))
    angles = f32(0, 1e-4, 1, -2, 3.2, 50, -333, 1e4, 123456, np.inf, np.nan)
    for name, function in (("Sin", np.sin), ("Cos", np.cos), ("Tan", np.tan)):
        yield case(name, angles, oracle=in_float64(function, angles))


@suite
def test_functions_of_every_float_type():
    for dtype in (np.float16, BFLOAT16, np.float64):
        x = floats(3, 7, low=-3, high=3, dtype=dtype)
        for name, function in FUNCTIONS.items():
            yield case(name, x, opset=NEWEST, oracle=in_float64(function, x))
        y = floats(7, low=0.5, high=2, dtype=dtype)
        for name, function in {**ARITHMETIC, "Div": np.divide}.items():
            yield case(name, x, y, oracle=in_float64(function, x, y))


@suite
def test_binary_functions_at_the_edges_of_floats():
    values = np.concatenate([EDGES[:10], NOT_FINITE])
    a, b = values[:, None], values
    for name, function in {**ARITHMETIC, "Div": np.divide, "Pow": np.power}.items():
        yield case(name, a, b, oracle=in_float64(function, a, b))
    yield case("Mod", a, b, fmod=1, oracle=in_float64(np.fmod, a, b))
    for exponent in (0, 1, 2, 3, 4, 5, -1, -2, 0.5, 1.5):
        power = np.float32(exponent)
        yield case("Pow", b, power, stored=(1,), oracle=in_float64(np.float_power, b, power))
    for base in (np.float32, np.float16, np.int32, np.int64):
        for power in (np.float32, np.int32, np.int64):
            x, y = np.array([-3, -2, -1, 0, 2, 5], base), np.array([[0], [1], [2], [5]], power)
            is_mixed = base in INTEGERS and power in FLOATS
            yield case("Pow", x, y, oracle=in_float64(np.power, x, y), needs_float64=is_mixed)
    yield case("Pow", i64(3, -7, 2), i64(39, 21, 62), oracle=given(i64(3**39, (-7) ** 21, 2**62)))
    yield case("Clip", values, np.float32(2), np.float32(-1))


@suite
def test_integer_arithmetic_is_exact_over_the_whole_range():
    for dtype in INTEGERS:
        a, b = extremes(dtype)[:, None], extremes(dtype)
        for name, function in {**ARITHMETIC, **BITWISE}.items():
            yield case(name, a, b, oracle=given(function(a, b)))
        divisor = np.concatenate([b[b != 0], np.array([3, 7, 100], dtype)])
        yield case("Div", a, divisor, oracle=given((a - np.fmod(a, divisor)) // divisor))
        yield case("Mod", a, divisor, oracle=given(a % divisor))
        yield case("Mod", a, divisor, fmod=1, oracle=given(np.fmod(a, divisor)))
        for name, function in (("Abs", np.abs), ("Sign", np.sign), ("BitwiseNot", np.invert)):
            yield case(name, b, oracle=given(function(b)))
        low, high = np.sort(b)[[3, -4]]
        yield case("Clip", b, low, high, oracle=given(np.clip(b, low, high)))
    for dtype in SIGNED:
        x = extremes(dtype)
        yield case("Neg", x, oracle=given(-x))
        yield case("Relu", x, oracle=given(np.maximum(x, 0)))
    for dtype in UNSIGNED:
        x = extremes(dtype)[:, None]
        steps = np.arange(0, x.itemsize * 8, 3).astype(dtype)
        yield case("BitShift", x, steps, direction="LEFT", oracle=given(x << steps))
        yield case("BitShift", x, steps, direction="RIGHT", oracle=given(x >> steps))


@suite
def test_integers_stay_exact_along_axes():
    for dtype in (np.int32, np.int64, np.uint32, np.uint64):
        x = integers(5, 7, dtype=dtype)
        for name, result in (
            ("ReduceSum", x.sum(1, dtype)),
            ("ReduceProd", x.prod(1, dtype)),
            ("ReduceSumSquare", (x * x).sum(1, dtype)),
            ("ReduceL1", np.abs(x).sum(1, dtype)),
            ("ReduceMin", x.min(1)),
            ("ReduceMax", x.max(1)),
        ):
            yield case(name, x, i64(1), keepdims=0, oracle=given(result))
        yield case("CumSum", x, np.int64(1), oracle=given(x.cumsum(1, dtype)))
        yield case("MatMul", x, x.T, oracle=given(x @ x.T))
        yield case("Einsum", x, x, equation="ij,ij->i", oracle=given((x * x).sum(1, dtype)))
    for dtype in (np.int32, np.int64):
        x = integers(4, 6, dtype=dtype, low=-90, high=90)
        for name in ("ReduceMean", "ReduceL2"):
            yield case(name, x, i64(0), needs_float64=name == "ReduceL2")
    large = integers(3, 9, dtype=np.int32, low=2**30)
    yield case("ReduceMean", large, i64(1), oracle=given(large.mean(1, keepdims=True).astype("i4")))
    # Neighbours that differ only in the low word, or only in the high word.
    wide = i64(2**53 + 1, 2**53, 5, 2**32 + 5, -(2**32) + 5, 2**53 + 1, 2**31, -(2**63))
    for name in ("ArgMax", "ArgMin", "NonZero"):
        yield case(name, wide)
    yield case("TopK", wide, i64(6), outputs=2)
    yield case("Unique", wide, outputs=4)
    yield case("Cast", i64(2**32, 0, -(2**40)), to=element_type(np.bool_))
    yield case("Range", np.int64(2**53), np.int64(2**53 + 7), np.int64(3), oracle=reference)
    yield case("Range", np.int64(-(2**40)), np.int64(2**40), np.int64(2**38 + 1))
    yield case("OneHot", i64(2**32 + 1, 1), np.int64(3), i64(2**40, -(2**41)))
    yield case("ScatterElements", wide, i64(1, 1, 7), wide[:3], reduction="add")
    yield case("Trilu", floats(3, 3), np.int64(2**32))
    yield case("Slice", floats(5), i64(-(2**32) + 1), i64(2**32 + 2))


@suite
def test_every_type_moves_whole_at_odd_sizes():
    """Narrow types share words on a GPU, so no size here is a multiple of four."""
    for dtype in ALL_TYPES:
        x = integers(3, 5, dtype=dtype) if dtype in INTEGERS else small(3, 5, dtype=dtype)
        mask, rows = bools(3, 1), i64(2, -3, 1)
        scattered = x.copy()
        scattered[[2, 0]] = x[1:]
        for name, operands, options, result in (
            ("Transpose", (), {}, x.T),
            ("Slice", (i64(3), i64(0), i64(1), i64(-1)), {}, x[:, 3:0:-1]),
            ("Concat", (x[:, :2], x), {"axis": 1}, np.hstack([x, x[:, :2], x])),
            ("Gather", (rows,), {"axis": 1}, x[:, rows]),
            ("Tile", (i64(1, 3),), {}, np.tile(x, (1, 3))),
            ("Pad", (i64(0, 1, 0, 1),), {}, np.pad(x, ((0, 0), (1, 1)))),
            ("Trilu", (), {}, np.triu(x)),
            ("ScatterND", (i64([2], [0]), x[1:]), {}, scattered),
            ("Compress", (mask[:, 0],), {"axis": 0}, x[mask[:, 0]]),
            ("ReduceMax", (i64(1),), {}, x.max(1, keepdims=True)),
        ):
            yield case(name, x, *operands, **options, oracle=given(result))
        yield case("Where", mask, x, x[0], oracle=given(np.where(mask, x, x[0])))
        if dtype != np.bool_:
            order = np.argsort(x, 1, kind="stable")[:, :3]
            best = given(np.take_along_axis(x, order, 1), order)
            yield case("TopK", x, i64(3), largest=0, outputs=2, opset=NEWEST, oracle=best)
            yield case("ArgMax", x, axis=1, keepdims=0, oracle=given(x.argmax(1)))
    for dtype in (*SUB_BYTE_INTEGERS, *FLOAT8S, ml_dtypes.float4_e2m1fn):
        x = integers(3, 5, low=0, high=1).astype(dtype)
        yield case("Transpose", x, opset=NEWEST, oracle=given(x.T))
        yield case("Reshape", x, i64(-1), opset=NEWEST, oracle=given(x.ravel()))
    for name, function in (("And", np.logical_and), ("Or", np.logical_or), ("Xor", np.logical_xor)):
        a, b = bools(3, 1, 7), bools(5, 1)
        yield case(name, a, b, oracle=given(function(a, b)))


@suite
def test_six_bit_floats():
    for dtype in (ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn):
        codes = np.arange(65, dtype=np.uint8).clip(0, 63).view(dtype)
        values = np.float32(codes)
        for stored in ((), (0,)):
            options = {"opset": NEWEST, "stored": stored}
            yield case("Cast", codes, to=1, oracle=given(values), **options)
            yield case(
                "DequantizeLinear", codes, np.float32(2), oracle=given(2 * values), **options
            )
        x = np.concatenate([values, (values[1:] + values[:-1]) / 2, f32(30, -1e9, np.inf, 1e-9)])
        options = {"opset": NEWEST, "oracle": given(x.astype(dtype))}
        yield case("Cast", x, to=element_type(dtype), **options)
        yield case("QuantizeLinear", x * 4, np.float32(4), np.zeros((), dtype), **options)


@suite
def test_casts_between_all_types():
    for source in ALL_TYPES:
        for target in ALL_TYPES:
            if source in INTEGERS and target != np.float16:
                x = extremes(source)
            else:
                x = floats(13, low=0 if {source, target} & {*UNSIGNED} else -120, high=120)
                x = (x * bools(13)).astype(source)
            yield case("Cast", x, to=element_type(target), oracle=given(x.astype(target)))
    for target in (*SUB_BYTE_INTEGERS, ml_dtypes.float4_e2m1fn, *FLOAT8S):
        for source in (np.float32, np.float16, np.int32):
            x = floats(13, low=0, high=1.9 if target in SUB_BYTE_INTEGERS else 6).astype(source)
            narrow = x.astype(np.float32).astype(target)
            back = narrow.astype(np.float32).astype(source)
            yield case("Cast", x, to=element_type(target), opset=NEWEST, oracle=given(narrow))
            yield case("Cast", narrow, to=element_type(source), opset=NEWEST, oracle=given(back))
    for target in FLOAT8S:
        for saturate in (0, 1):
            x = np.concatenate([EDGES, NOT_FINITE, f32(449, 465, 250, 6e4, 1e-3, 1e-5)])
            options = {"to": element_type(target), "saturate": saturate, "opset": NEWEST}
            yield case("Cast", x, **options, oracle=reference)


@suite
def test_a_cast_inside_a_fused_chain_still_rounds():
    x = f32(1.0004, 2049, 2051, 70000, -1e-9, 257, 0.3333)
    for narrow in (np.float16, BFLOAT16):
        text = f"a = Cast<to={element_type(narrow)}>(x0); b = Cast<to=1>(a); y = Equal(b, x1)"
        with np.errstate(over="ignore"):
            yield graph_case(text, x, x.astype(narrow).astype("f4"), oracle=given(x == x))
    for narrow in (np.int8, np.uint8, np.int16, np.bool_):
        text = f"a = Cast<to={element_type(narrow)}>(x0); b = Cast<to=7>(a); y = Add(b, x0)"
        yield graph_case(text, extremes(np.int64))


@suite
def test_a_fused_sum_of_halves_is_tested_as_it_would_be_stored():
    x, y = np.float16([1, 2048, 60000]), np.float16([0.0004, 1, 60000])
    for test, wanted in (
        ("k = ThresholdedRelu<alpha=0.5>(s); y = Equal(k, s)", [True, True, True]),
        ("y = Less(x0, s)", [False, False, True]),
        ("y = IsInf(s)", [False, False, True]),
    ):
        yield graph_case(f"s = Add(x0, x1); {test}", x, y, oracle=given(np.array(wanted)))


def layers(dtype):
    x, row = floats(2, 4, 5, 6, dtype=dtype), floats(6, dtype=dtype)
    channel = floats(4, low=0.5, high=2, dtype=dtype)
    yield case("Conv", x, floats(3, 4, 2, 2, dtype=dtype), stored=(1,))
    yield case("Conv", x, floats(4, 1, 3, 3, dtype=dtype), channel, group=4)
    yield case("ConvTranspose", x, floats(4, 3, 2, 2, dtype=dtype), strides=[2, 2])
    yield case("MatMul", x, floats(6, 7, dtype=dtype), stored=(1,))
    yield case("Gemm", x[0, 0], x[1, 1], row[:5], transB=1, alpha=0.3, beta=0.7)
    yield case("MaxPool", x, kernel_shape=[2, 2], outputs=2)
    yield case("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4)
    yield case("BatchNormalization", x, channel, -channel, channel / 2, channel)
    yield case("InstanceNormalization", x, channel, channel)
    yield case("GroupNormalization", x, channel, channel, num_groups=2)
    yield case("LayerNormalization", x, row, row)
    yield case("RMSNormalization", x, row, opset=23)
    yield case("Attention", x, x, x, is_causal=1, opset=23)
    yield case("Resize", x, None, None, i64(2, 4, 7, 9), mode="cubic")
    yield case("GridSample", x, floats(2, 3, 3, 2, dtype=dtype))
    yield case("DFT", x[..., :2])
    yield case("Det", x[..., :3, :3])
    yield case("CumSum", x, np.int64(2))
    yield case("PRelu", x, row)
    yield case("Mean", x, row, x)
    yield case("ScatterElements", row, i64(1, 1, 4), row[:3], reduction="add")
    for name in ("Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "GlobalAveragePool"):
        yield case(name, x)
    for name in ("Sum", "Mean", "Prod", "L1", "L2", "LogSumExp", "SumSquare"):
        yield case(f"Reduce{name}", x, i64(1))


@suite
def test_layers_of_every_float_type():
    for dtype in (np.float16, BFLOAT16, np.float64):
        for layer in layers(dtype):
            layer.operands = [
                x.astype(dtype) if x is not None and x.dtype.type in FLOATS else x
                for x in layer.operands
            ]
            layer.oracle = widened(dtype)
            yield layer


@suite
def test_float16_statistics_do_not_overflow():
    x = floats(2, 4, 64, low=-30000, high=50000, dtype=np.float16)
    ones, channel = np.ones(64, np.float16), np.ones(4, np.float16)
    cases = [
        case("LayerNormalization", x, ones),
        case("RMSNormalization", x, ones, opset=23),
        case("SimplifiedLayerNormalization", x, ones),
        case("InstanceNormalization", x, channel, channel),
        case("GroupNormalization", x, channel, channel, num_groups=2),
        case("MeanVarianceNormalization", x, axes=[0, 2]),
        case("LpNormalization", x),
        case("Softmax", x),
        case("Mean", x, x, x),
        case("ReduceMean", x),
        case("ReduceL2", x / 64, i64(2)),
        case("ReduceLogSumExp", x, i64(2)),
        case("ReduceLogSum", np.abs(x), i64(2)),
        case("Gemm", x[0] / 128, x[1] / 128, transB=1, alpha=2.0**-10),
        case("Attention", x[None] / 256, x[None] / 256, x[None], opset=23),
        case("Attention", x[None, ..., :63] / 256, x[None, ..., :63] / 256, x[None], opset=23),
        case("ReduceSum", np.ones(9000, np.float16)),
        case("CumSum", np.ones(5000, np.float16), np.int64(0)),
        microsoft("FusedMatMul", x[0] / 128, x[1] / 128, transB=1, alpha=2.0**-10),
        microsoft("SkipLayerNormalization", x / 2, x / 2, ones),
        microsoft("SkipSimplifiedLayerNormalization", x / 2, x / 2, ones),
        microsoft("FastGelu", x),
    ]
    for each in cases:
        each.oracle = widened(np.float16)
        yield each
