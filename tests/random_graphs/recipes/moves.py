"""Operators that rearrange, gather and scatter elements."""

import math

import numpy as np
from onnx import numpy_helper

from random_graphs.builder import (
    BOOL,
    F16,
    F32,
    F64,
    I32,
    I64,
    at_run,
    is_fixed,
    least,
    most,
    require,
)
from random_graphs.case import type_code
from random_graphs.rounding import is_float

FAR = 2**63 - 1


def shaped(g, rank=1):
    return g.pick(lambda x: x.rank >= rank)


def transpose(g):
    x = shaped(g, 2)
    g.op("Transpose", x, perm=g.maybe(g.sample(range(x.rank), x.rank), 0.9))


def regrouped(g, dims):
    """Sizes with the same product. Only fixed ones are split and merged."""
    factors = []
    for size in dims:
        divisors = [d for d in (2, 3, 4, 5) if is_fixed(size) and size % d == 0 and size]
        divisor = g.choice(divisors) if divisors and g.chance(0.6) else None
        factors += g.sample([divisor, size // divisor], 2) if divisor else [size]
    if g.chance(0.3):
        g.shuffle(factors)
    grouped = []
    for size in factors:
        if grouped and is_fixed(size, grouped[-1]) and g.chance(0.4):
            grouped[-1] *= size
        else:
            grouped += [size, 1] if g.chance(0.1) else [size]
    return grouped


def reshape(g):
    x = g.pick()
    dims = regrouped(g, x.dims)
    if x.is_empty:
        g.op("Reshape", x, g.per_run(lambda run: at_run(dims, run)), allowzero=1)
        return
    free = [axis for axis, size in enumerate(dims) if not is_fixed(size)] or range(len(dims))
    if free and g.chance(0.6):
        dims[g.choice(free)] = -1
    if dims and dims[:1] == x.dims[:1] and g.chance(0.5):
        dims[0] = 0
    g.op("Reshape", x, g.per_run(lambda run: at_run(dims, run)))


def reshape_by_shape(g):
    """As exporters do it, through arithmetic on the shape."""
    x = g.pick(lambda x: x.rank >= 2 and not x.is_empty)
    kept = g.op("Gather", g.op("Shape", x), g.constant(g.sample(range(x.rank), x.rank - 1), I64))
    g.op("Reshape", x, g.op("Concat", *g.sample([kept, g.constant([-1], I64)], 2), axis=0))


def change_rank(g):
    x = g.pick()
    ones = [axis - x.rank * g.chance(0.3) for axis, size in enumerate(x.dims) if size == 1]
    if ones and g.chance(0.5):
        g.op("Squeeze", x, axes=g.maybe(g.sample(ones, g.randint(1, len(ones))), 0.8))
    elif g.chance(0.3):
        g.op("Flatten", x, axis=g.randint(-x.rank, x.rank))
    else:
        added = g.randint(1, 2)
        g.op("Unsqueeze", x, axes=g.sample(range(x.rank + added), added))


def slice_(g):
    x = shaped(g)
    axes = g.axes(x.rank)[:3]
    steps = [g.one_of(1, 1, 1, 2, 3, -1, -1, -2) for _ in axes]
    starts, ends = [], []
    for axis, step in zip(axes, steps, strict=True):
        size = most(x.dims[axis])
        low, high = sorted(g.randint(0, size) for _ in range(2))
        high += g.chance(0.9)
        low, high = g.one_of(low, low, low - size, 0), g.one_of(high, high, FAR, size + 3)
        starts.append(low if step > 0 else high)
        ends.append(high if step > 0 else g.one_of(low - 1, -FAR))
    g.op("Slice", x, starts=starts, ends=ends, axes=axes, steps=g.maybe(steps, 0.9))


def concat(g):
    x = shaped(g)
    axis = g.axis(x)
    parts = [x]
    for _ in range(g.one_of(0, 1, 1, 1, 2, 3, 11)):
        dims = list(x.dims)
        dims[axis] = g.one_of(dims[axis], g.size(), g.size((0, 1, 2)))
        parts.append(g.operand(dims, x.dtype))
    g.op("Concat", *g.sample(parts, len(parts)), axis=axis)


def split(g):
    x = shaped(g)
    axis, count = g.axis(x), g.randint(2, 3)
    size = x.dims[axis]
    require(is_fixed(size))
    if g.opset >= 18 and g.chance(0.4):
        g.op("Split", x, axis=axis, num_outputs=count, results=count)
    else:
        cuts = [0, *sorted(g.randint(0, size) for _ in range(count - 1)), size]
        g.op("Split", x, axis=axis, split=np.diff(cuts).tolist(), results=count)


def expand(g):
    x = g.pick(lambda x: x.count < 5000)
    if g.chance(0.4):
        g.op("Tile", x, repeats=[g.one_of(1, 1, 1, 2, 2, 3, g.randint(0, 4)) for _ in x.dims])
        return
    dims = [g.size() if size == 1 else g.one_of(1, size) for size in [1, *x.dims]]
    dims = dims[g.one_of(0, 1, 1, 2) :]
    g.op("Expand", x, g.per_run(lambda run: at_run(dims, run)))


def pad(g):
    x = g.pick(lambda x: x.rank > 0 and not x.is_empty)
    mode = g.one_of("constant", "constant", "reflect", "edge", "wrap" if g.opset >= 19 else None)
    axes = g.maybe(g.axes(x.rank), 0.4 * (g.opset >= 18))
    sizes = [least(x.dims[axis]) for axis in axes or range(x.rank)] * 2
    pads = [g.one_of(0, 0, 1, 2, 3, -(mode == "constant" and size > 2)) for size in sizes]
    if mode in ("reflect", "wrap"):
        pads = [min(amount, size - 1) for amount, size in zip(pads, sizes, strict=True)]
    value = g.maybe(g.leaf([], x.dtype), 0.6 * (mode == "constant"))
    g.op("Pad", x, pads=pads, constant_value=value, axes=axes, mode=mode)


def gather(g):
    x = shaped(g)
    axis = g.axis(x)
    dims = [g.size((1, 2, 3, 4, 7)) for _ in range(g.one_of(0, 1, 1, 2))]
    g.op("Gather", x, g.indices(dims, x.dims[axis], g.one_of(I32, I64)), axis=axis)


def shared_lookup(g):
    """Rows of a table that several kernels read."""
    dtype, width, length = g.real().dtype, g.size(may_change=False), g.size()
    table = g.weight([g.randint(1, 40), width], dtype)
    found = g.op("Gather", table, g.indices([length], table.dims[0], g.one_of(I32, I64)))
    for _ in range(g.randint(2, 5)):
        other = g.operand([*g.one_of([], [2], [3, 1]), length, width], dtype)
        mixed = g.op(g.one_of("Mul", "Add"), other, found)
        if g.chance(0.5):
            g.op(g.one_of("Softmax", "ReduceSum", "Transpose"), mixed)


def gather_elements(g):
    x = g.pick(lambda x: x.rank > 0 and not x.is_empty)
    axis = g.axis(x)
    dims = [g.one_of(size, size, g.randint(1, least(size))) for size in x.dims]
    dims[axis] = g.size()
    g.op("GatherElements", x, g.indices(dims, x.dims[axis], g.one_of(I32, I64)), axis=axis)


def tuple_type(g):
    return g.one_of(I32, I64) if g.opset >= 29 else I64


def gather_nd(g):
    x = g.pick(lambda x: x.rank > 0 and not x.is_empty)
    batch = g.one_of(0, g.randrange(x.rank))
    depth = g.randint(1, x.rank - batch)
    dims = [*x.dims[:batch], *[g.size()] * g.randint(0, 1), depth]
    indices = g.indices(dims, min(map(least, x.dims[batch : batch + depth])), tuple_type(g))
    g.op("GatherND", x, indices, batch_dims=batch if batch else None)


def scatter_reduction(g, x):
    if x.dtype == BOOL or x.finite_share < 1 or g.opset < 16:
        return None
    later = (g.since(18, "min"), g.since(18, "max"), *[g.since(29, "mean")] * 2)
    return g.one_of(None, "none", "add", "mul", *later)


def scatter_updates(g, x, dims, reduction):
    """Factors are small, so that no order of a product overflows."""
    if reduction == "mul" and is_float(x.dtype):
        return g.leaf(dims, x.dtype, scale=0.5)
    require(reduction != "mean" or x.largest < 100 or is_float(x.dtype))
    return g.operand(dims, x.dtype, "plain" if reduction == "mean" and not g.is_huge else None)


def scatter_elements(g):
    x = g.pick(lambda x: x.rank > 0 and not x.is_empty)
    axis, reduction = g.axis(x), scatter_reduction(g, x)
    dims, kind = [g.one_of(size, g.randint(1, least(size))) for size in x.dims], g.one_of(I32, I64)
    if reduction not in (None, "none"):
        indices = g.indices(dims, x.dims[axis], kind)
    else:  # no place may be written twice
        indices = g.per_run(lambda run: g.data.random(at_run(dims, run)).argsort(axis), kind, 0.5)
        g.guard(indices, x.dims[axis])
    op_type, updates = (
        "Scatter" + "Elements" * (g.opset >= 11),
        scatter_updates(g, x, dims, reduction),
    )
    g.op(op_type, x, indices, updates, axis=axis, reduction=reduction)


def scatter_nd(g):
    x = g.pick(lambda x: x.rank > 0 and not x.is_empty)
    depth, reduction = g.randint(1, x.rank), scatter_reduction(g, x)
    sizes = list(map(least, x.dims[:depth]))
    count = g.randint(1, min(math.prod(sizes), 20))
    places = g.data.choice(math.prod(sizes), count, replace=reduction not in (None, "none"))
    tuples = np.stack(np.unravel_index(places, sizes), -1)
    indices = g.guard(g.per_run(lambda _: tuples, tuple_type(g), 0.5), g.choice(sizes))
    updates = scatter_updates(g, x, [count, *x.dims[depth:]], reduction)
    g.op("ScatterND", x, indices, updates, reduction=reduction)


def blocks(g):
    x, side = g.pick(lambda x: x.count < 5000, rank=4), g.one_of(2, 2, 3)
    if g.chance(0.5):
        for axis in (2, 3):
            others = (g.operand(x.dims, x.dtype) for _ in range(side - 1))
            x = g.op("Concat", x, *others, axis=axis)
        g.op("SpaceToDepth", x, blocksize=side, mode=g.since(28, g.one_of(None, "DCR", "CRD")))
    else:
        deep = g.op("Concat", *(g.operand(x.dims, x.dtype) for _ in range(side * side)), axis=1)
        g.op("DepthToSpace", deep, blocksize=side, mode=g.one_of("DCR", "CRD"))


def triangle(g):
    g.op("Trilu", shaped(g, 2), k=g.maybe(g.randint(-3, 3), 0.7), upper=g.flag())


def reverse_sequence(g):
    x = g.pick(lambda x: x.rank >= 2 and not x.is_empty)
    batch = g.randint(0, 1)
    lengths = g.indices([x.dims[batch]], least(x.dims[1 - batch]) + 1, may_be_negative=False)
    g.op("ReverseSequence", x, lengths, batch_axis=batch, time_axis=1 - batch)


def crop(g):
    x = g.pick(lambda x: x.rank > 0 and not x.is_empty)
    axes = g.axes(x.rank)[:2]
    g.op("CenterCropPad", x, shape=[g.randint(1, 9) for _ in axes], axes=axes)


def from_shape(g):
    x = shaped(g)
    kind = g.randrange(4)
    if kind == 0:
        value = numpy_helper.from_array(np.array([g.randint(0, 3)]).astype(x.dtype))
        bounds = {name: g.since(15, g.maybe(g.axis(x), 0.4)) for name in ("start", "end")}
        g.op("ConstantOfShape", g.op("Shape", x, **bounds), value=value)
    elif kind == 1:
        size = g.op("Gather", g.op("Shape", x), g.constant(g.axis(x), I64))
        steps = g.op("Range", g.constant(g.randint(0, 1), I64), size, g.constant(g.one_of(1, 1, 2)))
        g.op("Cast", steps, to=type_code(x.dtype))
    elif kind == 2:
        g.op("EyeLike", g.pick(rank=2), k=g.randint(-2, 2), dtype=g.maybe(type_code(I32)))
    else:
        g.op("Size", x)


def real_range(g):
    """Each of its numbers is exact."""
    dtype = g.one_of(F32, g.since(27, F16) or F32)
    start, step = g.randint(-8, 8) / 4, g.one_of(0.25, 1.5, -2)
    limit = start + step * g.randint(0, 60) / 2
    bounds = (g.per_run(lambda _, v=v: v, dtype) for v in (start, limit, step))
    g.op("Range", *bounds, stash_type=g.since(27, g.maybe(type_code(g.one_of(F32, F64)))))


def one_hot(g):
    x = g.pick(lambda x: x.count < 5000, [I64, I32])
    values = g.leaf([2], g.one_of(F32, I64))
    g.op("OneHot", x, g.constant(g.randint(1, 8), I64), values, axis=g.randint(-1, x.rank))


def select(g):
    """Their results' sizes depend on the data, which must therefore be exact."""
    x = g.pick(lambda x: x.is_exact and x.rank > 0 and x.count < 5000)
    kind = g.randrange(3)
    if kind == 0:
        g.op("NonZero", x)
    elif kind == 1:
        axis = g.axis(x)
        g.op("Compress", x, g.leaf([x.dims[axis]], BOOL), axis=g.maybe(axis, 0.8))
    else:
        require(not x.is_empty)
        g.op("Unique", x, sorted=g.flag(), axis=g.maybe(g.axis(x), 0.3), results=g.some(4))


RECIPES = (
    *[transpose, reshape, slice_] * 4,
    *[concat, change_rank, gather, expand, pad, split] * 2,
    *(reshape_by_shape, shared_lookup, gather_elements, gather_nd, scatter_elements, scatter_nd),
    *(blocks, triangle, reverse_sequence, crop, from_shape, real_range, one_hot, select),
)
