"""Reductions, softmax, norms, scans and sorts."""

import numpy as np

from random_graphs.builder import BOOL, F16, F32, F64, I32, I64, is_fixed, least, require
from random_graphs.case import type_code
from random_graphs.rounding import is_float, widened

SUMS = ("Sum", "Sum", "Mean", "Mean", "L1", "L2", "SumSquare", "Prod", "LogSum", "LogSumExp")


def epsilon(g):
    return g.one_of(1e-5, 1e-6, 1e-3, 0.1)


def filled(g, rank=1):
    return g.real(lambda x: x.rank >= rank and not x.is_empty)


def stash_type(g, x):
    """No narrower than the input."""
    return g.maybe(type_code(F64 if x.dtype == F64 else g.one_of(F32, F32, F64)), 0.3)


def has_bounded_products(x, axes):
    """Whether no order of a product along the axes overflows before it meets a small factor."""

    def fits(array):
        sizes = np.abs(widened(array).astype(F64))
        return np.prod(np.maximum(sizes, 1), axes and tuple(axes)) < 1e18

    return x.all(fits)


def reduce(g):
    x = g.pick()
    kind = g.one_of("Max", "Min") if g.chance(0.3) else g.choice(SUMS)
    if not is_float(x.dtype) and kind not in ("Max", "Min"):
        require(kind in SUMS[:5] and x.largest < 1000)  # an overflow has no defined result
    require(not x.is_empty or kind in ("Sum", "L1", "L2", "SumSquare", "Prod"))
    axes = g.maybe(g.axes(x.rank), 0.85) if x.rank else None
    require(kind != "Prod" or has_bounded_products(x, axes))
    skips = g.since(13 if kind == "Sum" else 18, g.maybe(1, 0.2 if axes else 0.5))
    g.op(f"Reduce{kind}", x, axes=axes, keepdims=g.flag(), noop_with_empty_axes=skips)


def arg_reduce(g):
    x = g.pick(lambda x: not x.is_empty)
    last = g.flag() if g.opset >= 12 else None
    g.op(g.one_of("ArgMax", "ArgMin"), x, axis=g.axis(x), keepdims=g.flag(), select_last_index=last)


def softmax(g):
    x = g.real()
    axis = g.maybe(g.axis(x), 0.8 if x.rank > 1 or g.opset >= 13 else 1)  # the old default is 1
    # Among many rounded values that tie, the noise would not try each as Hardmax's winner.
    g.op(g.one_of("Softmax", "Softmax", "LogSoftmax", *["Hardmax"] * x.is_exact), x, axis=axis)


def cumulative(g):
    x, op_type = g.pick(lambda x: x.largest < 1e5), g.one_of("CumSum", g.since(26, "CumProd"))
    axis = g.axis(x)
    require(op_type != "CumProd" or has_bounded_products(x, [axis]))
    flags = {"exclusive": g.flag(), "reverse": g.flag()}
    g.op(op_type or "CumSum", x, g.constant(axis, g.one_of(I32, I64)), **flags)


def top_k(g):
    x = g.pick(lambda x: not x.is_empty)
    axis = g.axis(x)
    count = g.randint(1, least(x.dims[axis]))
    is_sorted = g.maybe(int(count > 1))  # any order will do for those that are not
    _, places = g.op("TopK", x, K=[count], axis=axis, largest=g.flag(), sorted=is_sorted, results=2)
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
    options = {"axis": axis, "epsilon": epsilon(g), "stash_type": stash_type(g, x)}
    if g.opset >= 23 and g.chance(0.3):
        g.op("RMSNormalization", x, gains, **options)
    elif x.dtype == F32 and g.chance(0.2):
        results = 1 if options["stash_type"] else g.randint(1, 2)
        g.op("SimplifiedLayerNormalization", x, gains, results=results, **options)
    else:
        is_single = x.dtype != F64 and options["stash_type"] != type_code(F64)
        results = g.one_of(1, g.some(3)) if is_single else 1
        g.op("LayerNormalization", x, gains, g.maybe(bias), results=results, **options)


def skip_norm(g):
    x = g.real(lambda x: x.dtype in (F32, F16) and not x.is_empty, rank=3)
    op_type, count = g.one_of(
        ("ms.SkipLayerNormalization", 3), ("ms.SkipSimplifiedLayerNormalization", 2)
    )
    gains, *biases = (g.weight(x.dims[-1:], x.dtype) for _ in range(count))
    skip = g.operand(g.one_of(x.dims, x.dims, [1, *x.dims[1:]], x.dims[1:]), x.dtype)
    results = g.one_of(1, g.some(4) if x.dtype == F32 else [True, False, False, True])
    g.op(op_type, x, skip, gains, *map(g.maybe, biases), epsilon=epsilon(g), results=results)


def group_count(g, channels):
    require(is_fixed(channels))
    return g.choice([count for count in range(1, 9) if channels % count == 0])


def channel_norm(g, x=None):
    x = x or filled(g, 3)
    channels = x.dims[1]
    gains, bias, mean = (g.weight([channels], x.dtype) for _ in range(3))
    kind, options = g.randrange(4), {"epsilon": epsilon(g)}
    if kind == 0:
        return g.op("InstanceNormalization", x, gains, bias, **options)
    if kind == 1 and g.opset >= 21:
        options.update(num_groups=group_count(g, channels), stash_type=stash_type(g, x))
        return g.op("GroupNormalization", x, gains, bias, **options)
    operands = (x, gains, bias, mean, g.weight([channels], x.dtype, "positive"))
    if g.opset >= 14 and g.chance(0.3):
        options.update(training_mode=1, momentum=g.maybe(0.7))
        return g.op("BatchNormalization", *operands, results=3, **options)[0]
    return g.op("BatchNormalization", *operands, momentum=g.maybe(0.7, 0.2), **options)


def activated_group_norm(g):
    x, is_last = g.real(lambda x: x.dtype in (F32, F16) and not x.is_empty, rank=4), g.flag()
    batch, channels = x.dims[0], x.dims[1 if is_last == 0 else 3]
    gains, bias, early_bias = (g.weight([channels], x.dtype) for _ in range(3))
    options = {"groups": group_count(g, channels), "activation": g.randint(0, 1)}
    options.update(channels_last=is_last, epsilon=epsilon(g))
    if g.chance(0.5):
        g.op("ms.GroupNorm", x, gains, bias, **options)
        return
    shapes = (x.dims,) if is_last == 0 else (x.dims, [batch, 1, 1, channels], [batch, channels])
    operands = (x, gains, bias, g.operand(g.choice(shapes), x.dtype), g.maybe(early_bias))
    g.op("ms.SkipGroupNorm", *operands, results=g.randint(1, 2), **options)


def other_norm(g):
    kind = g.randrange(3)
    if kind == 0:
        x = filled(g)
        g.op("LpNormalization", x, axis=g.axis(x), p=g.randint(1, 2))
    elif kind == 1:
        # The reference divides alpha by the size in float32.
        x = g.real(lambda x: not x.is_empty and x.dtype != F64, rank=4)
        options = {"alpha": g.maybe(0.1), "beta": g.maybe(0.5), "bias": g.maybe(2.0)}
        g.op("LRN", x, size=g.randint(1, 5), **options)
    else:
        x = g.input(g.shape(g.randint(1, 4)), g.float_type(), "plain")
        axes = sorted(g.sample(range(x.rank), g.randint(1, x.rank)))
        require(not x.is_empty and max(least(x.dims[axis]) for axis in axes) > 3)
        axes = None if axes == [0, 2, 3] else axes
        g.op("MeanVarianceNormalization", x, axes=axes, epsilon=g.since(29, g.maybe(0.1)))


def loss(g):
    x = filled(g, 2)
    labels = g.indices([x.dims[0], *x.dims[2:]], x.dims[1], g.one_of(I32, I64), False)
    weights = g.maybe(g.weight([x.dims[1]], x.dtype, "positive"))
    options = {"reduction": g.one_of(None, "none", "sum", "mean")}
    options["ignore_index"] = g.maybe(g.one_of(0, 1, -1, 100), 0.4)
    if options["ignore_index"] and g.chance(0.5):  # which need not be a class
        other = g.constant(options["ignore_index"], labels.dtype)
        labels = g.op("Where", g.leaf(labels.dims, BOOL), labels, other)
    if g.chance(0.5):
        g.op("NegativeLogLikelihoodLoss", x, labels, weights, **options)
    else:
        g.op("SoftmaxCrossEntropyLoss", x, labels, weights, results=g.randint(1, 2), **options)


RECIPES = (
    *[reduce] * 6,
    *[softmax, any_spelt_norm, layer_norm] * 2,
    *(arg_reduce, cumulative, top_k, skip_norm, channel_norm, other_norm, loss),
    activated_group_norm,
)
