"""Reductions, softmax, norms, scans and sorts."""

from random_graphs.builder import F16, F32, F64, I32, I64, is_fixed, least, require
from random_graphs.case import type_code
from random_graphs.rounding import is_float

SUMS = ("Sum", "Sum", "Mean", "Mean", "L1", "L2", "SumSquare", "Prod", "LogSum", "LogSumExp")


def epsilon(g):
    return g.one_of(1e-5, 1e-6, 1e-3, 0.1)


def filled(g, rank=1):
    return g.real(lambda x: x.rank >= rank and not x.is_empty)


def reduce(g):
    x = g.pick()
    kind = g.one_of("Max", "Min") if g.chance(0.3) else g.choice(SUMS)
    if not is_float(x.dtype) and kind not in ("Max", "Min"):
        require(kind in SUMS[:5] and x.largest < 1000)  # an overflow has no defined result
    require(not x.is_empty or kind in ("Sum", "L1", "L2", "SumSquare", "Prod"))
    axes = g.maybe(g.axes(x.rank), 0.85) if x.rank else None
    if axes and x.is_empty:  # ONNX Runtime then ignores the negative ones
        axes = [axis % x.rank for axis in axes]
    skips = g.maybe(1, 0.2 * (axes is None and kind == "Sum"))
    g.op(f"Reduce{kind}", x, axes=axes, keepdims=g.flag(), noop_with_empty_axes=skips)


def arg_reduce(g):
    x = g.pick(lambda x: not x.is_empty)
    last = g.flag() if g.opset >= 12 else None
    g.op(g.one_of("ArgMax", "ArgMin"), x, axis=g.axis(x), keepdims=g.flag(), select_last_index=last)


def softmax(g):
    x = g.real(lambda x: g.opset >= 13 or x.dtype != F64)  # the reference knows only the new rows
    g.op(g.one_of("Softmax", "Softmax", "LogSoftmax", "Hardmax"), x, axis=g.maybe(g.axis(x), 0.8))


def cumulative(g):
    x = g.pick(lambda x: x.largest < 1e4)
    g.op(
        "CumSum", x, g.constant(g.axis(x), g.one_of(I32, I64)), exclusive=g.flag(), reverse=g.flag()
    )


def top_k(g):
    x = g.pick(lambda x: not x.is_empty)
    axis = g.axis(x)
    count = g.randint(1, least(x.dims[axis]))
    _, places = g.op("TopK", x, K=[count], axis=axis, largest=g.flag(), results=2)
    if g.chance(0.3):
        g.op("GatherElements", g.operand(x.dims, F32), places, axis=axis)


def spelt_norm(g, x, axes, is_centred):
    """A norm as exporters write it, and now and then something that only looks like one."""
    dtype = x.dtype
    is_widened = dtype == F16 and g.chance(0.7)
    x = g.op("Cast", x, to=type_code(F32)) if is_widened else x

    def nearly(y):
        return g.leaf(y.dims, y.dtype) if g.chance(0.08) else y

    if is_centred:
        others = g.axes(x.rank) if g.chance(0.1) else axes
        x = g.op("Sub", x, g.op("ReduceMean", nearly(x), axes=others))
    if g.chance(0.5):
        square = g.op("Mul", *[nearly(x)] * 2)
    else:
        square = g.op("Pow", nearly(x), g.constant(2, x.dtype))
    mean = g.op("ReduceMean", square, axes=axes, keepdims=g.maybe(0, 0.05))
    root = g.op("Sqrt", g.op("Add", mean, g.constant(max(epsilon(g), 1e-4), x.dtype)))
    if g.chance(0.5):
        y = g.op("Div", x, root)
    else:
        y = g.op("Mul", *g.sample([x, g.op("Reciprocal", root)], 2))
    return g.op("Cast", y, to=type_code(dtype)) if is_widened else y


def rms_norm(g, x):
    """Over the last axis, with gains, in one of its spellings."""
    gains = g.weight(x.dims[-1:], x.dtype)
    if g.chance(0.4):
        y = spelt_norm(g, x, [-1], False)
        require(y.dims == x.dims)
        return g.op("Mul", *g.sample([y, gains], 2))
    op_type = "RMSNormalization" if g.opset >= 23 else "SimplifiedLayerNormalization"
    return g.op(op_type, x, gains, axis=-1, epsilon=epsilon(g))


def any_spelt_norm(g):
    x = filled(g)
    spelt_norm(g, x, g.one_of([-1], g.axes(x.rank)), g.chance(0.5))


def layer_norm(g):
    x = filled(g)
    axis = g.one_of(-1, g.axis(x))
    gains, bias = (g.weight(x.dims[axis:], x.dtype) for _ in range(2))
    if g.opset >= 23 and g.chance(0.4):
        g.op("RMSNormalization", x, gains, axis=axis, epsilon=epsilon(g))
    else:
        results = g.one_of(1, 1, 3) if x.dtype == F32 else 1
        options = {"axis": axis, "epsilon": epsilon(g), "results": results}
        g.op("LayerNormalization", x, gains, g.maybe(bias), **options)


def skip_norm(g):
    x = g.real(lambda x: x.dtype in (F32, F16) and not x.is_empty, rank=3)
    op_type = g.one_of("ms.SkipLayerNormalization", "ms.SkipSimplifiedLayerNormalization")
    rows = [g.weight(x.dims[-1:], x.dtype) for _ in range(g.randint(1, 2))]
    results = g.one_of(1, [True, False, False, True])
    g.op(op_type, x, g.operand(x.dims, x.dtype), *rows, epsilon=epsilon(g), results=results)


def channel_norm(g, x=None):
    x = x or filled(g, 3)
    channels = x.dims[1]
    gains, bias, mean = (g.weight([channels], x.dtype) for _ in range(3))
    kind = g.randrange(4)
    if kind == 0:
        return g.op("InstanceNormalization", x, gains, bias, epsilon=epsilon(g))
    if kind == 1 and g.opset >= 21 and is_fixed(channels):
        groups = g.choice([count for count in range(1, 9) if channels % count == 0])
        return g.op("GroupNormalization", x, gains, bias, num_groups=groups, epsilon=epsilon(g))
    variance = g.weight([channels], x.dtype, "positive")
    return g.op("BatchNormalization", x, gains, bias, mean, variance, epsilon=epsilon(g))


def other_norm(g):
    if g.chance(0.5):
        x = filled(g)
        g.op("LpNormalization", x, axis=g.axis(x), p=g.randint(1, 2))
    else:
        x = g.real(lambda x: not x.is_empty and x.dtype in (F32, F16), rank=4)
        g.op("LRN", x, size=g.one_of(1, 3, 5), alpha=g.maybe(0.1), beta=g.maybe(0.5))


def loss(g):
    x = filled(g, 2)
    labels = g.indices([x.dims[0], *x.dims[2:]], x.dims[1], may_be_negative=False)
    weights = g.maybe(g.weight([x.dims[1]], x.dtype, "positive"))
    op_type = g.one_of("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
    g.op(op_type, x, labels, weights, reduction=g.one_of("none", "sum", "mean"))


RECIPES = (
    *[reduce] * 6,
    *[softmax, any_spelt_norm, layer_norm] * 2,
    *(arg_reduce, cumulative, top_k, skip_norm, channel_norm, other_norm, loss),
)
