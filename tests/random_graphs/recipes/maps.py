"""Element-wise operators."""

import ml_dtypes
import numpy as np

from random_graphs.builder import ANY_TYPE, BOOL, F16, F32, I8, I32, I64, INTEGERS, U8, require
from random_graphs.case import type_code
from random_graphs.rounding import is_float, names

NUMBERS = [dtype for dtype in ANY_TYPE if dtype != BOOL]
REALS = list(filter(is_float, ANY_TYPE))
CURVES = sorted(
    names("""Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish IsNaN Log Mish
    Reciprocal Round Sigmoid Sin Sinh Softplus Softsign Sqrt Tan Tanh""")
)
ACTIVATIONS = {
    "Celu": {"alpha": (0.5, 2.0)},
    "Elu": {"alpha": (0.5, 2.0)},
    "Gelu": {"approximate": ("none", "tanh")},
    "HardSigmoid": {"alpha": (0.1, 0.5), "beta": (0.25, 0.6)},
    "HardSwish": {},
    "LeakyRelu": {"alpha": (0.2, -0.5, 1.5)},
    "Relu": {},
    "Selu": {"alpha": (1.5,), "gamma": (0.5, 2.0)},
    "Shrink": {"bias": (0.25,), "lambd": (0.0, 1.0)},
    "Sigmoid": {},
    "Swish": {"alpha": (0.5, 1.702)},
    "Tanh": {},
    "ThresholdedRelu": {"alpha": (0.0, 0.5)},
    "ms.FastGelu": {},
    "ms.Gelu": {},
    "ms.QuickGelu": {"alpha": (1.0,)},
}
# In a rounded operand of a periodic function. With more, the noise may land a whole period away.
MOST_PERIODS = 64
FLOAT8 = (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fnuz)


def curve(g):
    op_type, x = g.choice(CURVES), g.pick(types=REALS)
    if op_type == "Acosh":  # or too few elements would give a number
        x = g.op("Add", g.op("Abs", x), g.constant(0.75, x.dtype))
    require(op_type not in ("Cos", "Sin", "Tan") or x.is_exact or x.largest < MOST_PERIODS)
    g.op(op_type, x)


def signed(g):
    op_type = g.one_of("Abs", "Neg", "Sign", "Relu", "Identity", "IsInf")
    flags = {"detect_negative": g.flag(), "detect_positive": g.flag()} if op_type == "IsInf" else {}
    g.op(op_type, g.pick(types=NUMBERS), **flags)


def dropout(g):
    """Outside training, or with a ratio of 0, it drops nothing."""
    x, is_training = g.real(), g.chance(0.3)
    ratio = g.per_run(lambda _: 0.5 * (not is_training), F32, 1)
    operands = (ratio, g.constant(is_training))[: 2 if is_training else g.randint(0, 2)]
    g.op("Dropout", x, *operands, seed=g.maybe(7), results=g.randint(1, 2) if g.opset >= 12 else 1)


def biased_gelu(g):
    x = g.real(lambda x: x.dtype in (F32, F16) and x.rank > 0 and not x.is_empty)
    g.op(g.one_of("ms.BiasGelu", "ms.FastGelu"), x, g.operand(x.dims[-1:], x.dtype))


def activation(g, x=None):
    x = x or g.pick(types=REALS)
    op_type = g.choice(list(ACTIVATIONS))
    require(x.dtype in (F32, F16) or not op_type.startswith("ms."))
    return g.op(op_type, x, **{k: g.maybe(g.choice(v)) for k, v in ACTIVATIONS[op_type].items()})


def spelt_activation(g, x=None):
    """SiLU, or GELU as exporters write it, or something that is nearly one."""
    x = x or g.real()
    if g.chance(0.5):
        return g.op("Mul", *g.sample([x, g.op("Sigmoid", x)], 2))
    root, one, half = (g.constant(v * g.one_of(*[1] * 9, 1.1), x.dtype) for v in (2**0.5, 1, 0.5))
    step = g.op("Add", g.op("Erf", g.op("Div", x, root)), one)
    a, b, c = g.sample([x, step, half], 3)
    return g.op("Mul", g.op("Mul", a, b), c)


def arithmetic(g):
    x = g.pick(types=NUMBERS)
    y = g.constant(g.one_of(0, 1, 1, 2), x.dtype) if g.chance(0.1) else g.partner(x)
    g.op(g.one_of("Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"), *g.sample([x, y], 2))


def division(g):
    x = g.pick(types=g.one_of(NUMBERS, NUMBERS, INTEGERS))
    y = g.partner(x)
    if not is_float(x.dtype) and not (y.is_exact and y.all(lambda a: (a != 0) & (a != -1))):
        y = g.given(np.where((a == 0) | (a == -1), a.dtype.type(3), a) for a in y.arrays)
    if g.chance(0.6):
        g.op("Div", x, y)
    else:
        if is_float(x.dtype) and not (x.is_exact and y.is_exact):
            require(y.all(lambda a: np.abs(a) * MOST_PERIODS > x.largest))
        g.op("Mod", x, y, fmod=1 if is_float(x.dtype) and g.opset < 28 else g.flag())
    if not is_float(x.dtype):
        g.guarded.append((y, [0]))


def power(g):
    x = g.pick(lambda x: x.largest < 100, [*REALS, I32, I64])
    exponents = (0, 1, 2, 2, 3, -1, -2, 0.5, -0.5, 1.5) if is_float(x.dtype) else (0, 1, 2, 3)
    dims = g.one_of([], [], [size if isinstance(size, int) else 1 for size in x.dims[-1:]])
    chosen = g.data.choice(exponents, dims)
    g.op("Pow", x, g.per_run(lambda _: chosen, g.one_of(x.dtype, x.dtype, F32, I64)))


def variadic(g):
    x = g.pick(types=NUMBERS)
    others = [g.partner(x) for _ in range(g.one_of(0, 1, 2, 3, 10))]
    g.op(g.one_of("Sum", "Mean", "Min", "Max"), x, *others)


def comparison(g):
    x = g.pick()
    g.op(g.one_of("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"), x, g.partner(x))


def bits(g):
    x = g.pick(types=[BOOL, BOOL, *INTEGERS])
    op_type = ("" if x.dtype == BOOL else "Bitwise") + g.one_of("And", "Or", "Xor", "Not")
    if x.dtype.kind in ("ui" if g.opset >= 28 else "u") and g.chance(0.4):
        is_any = g.opset >= 28  # which says what a shift past either end gives
        end = 8 * x.dtype.itemsize + 3 * is_any
        shifts = g.indices(g.narrowed(x.dims), end, x.dtype, is_any and x.dtype.kind == "i")
        g.op("BitShift", x, shifts, direction=g.one_of("LEFT", "RIGHT"))
    else:
        g.op(op_type, x, *[] if op_type.endswith("Not") else [g.partner(x)])


def where(g):
    x = g.pick()
    g.op("Where", g.partner(x, BOOL), *g.sample([x, g.partner(x)], 2))


def clip(g, x=None):
    x = x or g.pick(types=NUMBERS)
    require(g.opset >= 11)
    low = g.one_of(0, 1, 3) if x.dtype.kind == "u" else g.one_of(-2, -1, 0, 3)
    bounds = (g.per_run(lambda _, v=v: v, x.dtype) for v in (low, g.one_of(1, 2, 6)))
    return g.op("Clip", x, *(g.maybe(bound, 0.8) for bound in bounds))


def prelu(g):
    x = g.real()
    g.op("PRelu", x, g.operand(g.narrowed(x.dims), x.dtype))


def cast(g):
    x, to = g.pick(), g.choice(ANY_TYPE)
    if is_float(x.dtype) and to in INTEGERS:  # a float out of range has no defined result
        limits = np.iinfo(to)
        require(x.all(lambda a: (a >= limits.min / 2) & (a.astype(float) <= limits.max / 2)))
    if g.chance(0.2):
        g.op("CastLike", x, g.constant([], to))
    else:
        g.op("Cast", x, to=type_code(to))


def reinterpret(g):
    x = g.pick(lambda x: x.is_exact and x.finite_share == 1 and x.all(lambda a: a != 0), NUMBERS)
    to = g.choice([dtype for dtype in INTEGERS if dtype.itemsize == x.dtype.itemsize])
    bits = g.op("BitCast", x, to=type_code(to))
    if g.chance(0.5):
        g.op("BitCast", bits, to=type_code(x.dtype))


def through_float8(g):
    x = g.real(lambda x: x.is_exact and x.dtype in (F32, F16))
    to, options = np.dtype(g.choice(FLOAT8)), {"saturate": g.flag()}
    if g.opset >= 24 and g.chance(0.4):
        to, x = np.dtype(ml_dtypes.float8_e8m0fnu), g.input(x.dims, x.dtype, "positive")
        options["round_mode"] = g.one_of(None, "up", "down", "nearest")
    elif x.dtype == F32:  # so that some are out of range
        x = g.op("Mul", x, g.constant(g.one_of(1, 256), F32))
    if g.chance(0.4):
        narrow = g.op("CastLike", x, g.constant(1, to), is_masked=True, **options)
    else:
        narrow = g.op("Cast", x, to=type_code(to), is_masked=True, **options)
    g.op("Cast", narrow, to=type_code(x.dtype), is_masked=narrow.finite_share < 1)


def quantise(g, x=None):
    """To integers and back, by tensor, by axis or by block."""
    x = x or g.real(lambda x: x.dtype in (F32, F16))
    dims, where = [], {}
    if x.rank and g.chance(0.4):
        axis = g.axis(x)
        dims, where = [x.dims[axis]], {"axis": axis}
        if isinstance(x.dims[axis], int) and not x.is_empty and g.chance(0.3):
            where["block_size"] = g.one_of(2, 3, 4)
            dims = list(x.dims)
            dims[axis] = -(-dims[axis] // where["block_size"])
    scale = g.weight(dims, x.dtype, "positive", 100 if g.is_huge else 0.05)
    code = g.one_of(I8, I8, U8, U8, *INTEGERS[1::4])
    zero = g.maybe(g.weight(dims, code), 0.8)
    if "block_size" not in where and g.chance(0.15):
        codes = g.op("ms.QuantizeLinear", x, scale, zero, **where)
        return g.op("ms.DequantizeLinear", codes, scale, zero, **where)
    options = {"output_dtype": g.since(21, g.maybe(type_code(code), 0.3))}
    options["precision"] = g.since(23, g.maybe(type_code(g.one_of(F32, x.dtype)), 0.3))
    codes = g.op("QuantizeLinear", x, scale, zero, **where, **options)
    to = g.since(23, g.maybe(type_code(x.dtype), 0.3))
    return g.op("DequantizeLinear", codes, scale, zero, output_dtype=to, **where)


def finish(g, x):
    """What often follows a product: a few maps that can join its kernel."""
    for _ in range(g.one_of(0, 1, 1, 2, 3)):
        if g.chance(0.5):
            x = g.op(g.one_of("Add", "Add", "Mul", "Sub"), *g.sample([x, g.partner(x)], 2))
        elif is_float(x.dtype):
            x = g.one_of(activation, spelt_activation, clip, lambda g, x: g.op("Relu", x))(g, x)
    return x


RECIPES = (
    *[arithmetic] * 6,
    *[curve, activation, cast, where, comparison, division, signed] * 2,
    *(spelt_activation, power, variadic, bits, clip, prelu),
    *(through_float8, quantise, reinterpret, dropout, biased_gelu),
)
