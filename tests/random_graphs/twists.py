"""Small changes to an operand that keep its shape and type.

They turn a pattern into one that a pass must not match, and a plain tensor into a strided view.
"""

from random_graphs.builder import F16, F32, I64, is_fixed, least
from random_graphs.case import type_code
from random_graphs.rounding import is_float

FAR = 2**63 - 1


def reverse(g, x):
    return g.op("Slice", x, starts=[-1], ends=[-FAR], axes=[g.axis(x)], steps=[-1])


def repeat_one_slice(g, x):
    axis = g.axis(x)
    start = g.randrange(least(x.dims[axis]))
    one = g.op("Slice", x, starts=[start], ends=[start + 1], axes=[axis])
    return g.op("Expand", one, g.constant(x.dims, I64) if is_fixed(*x.dims) else g.op("Shape", x))


def shuffle(g, x):
    """Transposes it, and reads the result in the old shape."""
    turned = g.op("Transpose", x, perm=g.sample(range(x.rank), x.rank))
    return g.op("Reshape", turned, g.op("Shape", x))


def cut_from_larger(g, x):
    axis, other = g.axis(x), g.leaf(x.dims, x.dtype, "positive", fixed_chance=1)
    joined = g.op("Concat", other, x, axis=axis)
    start = g.per_run(lambda run: [x.arrays[run].shape[axis]], fixed_chance=1)
    return g.op("Slice", joined, starts=start, ends=[FAR], axes=[axis])


def recast(g, x):
    other = g.op("Cast", x, to=type_code(F32 if x.dtype == F16 else F16))
    return g.op("Cast", other, to=type_code(x.dtype))


def scale(g, x):
    return g.op(g.one_of("Mul", "Div", "Add"), x, g.constant(g.one_of(-1, 0.5, 2, 1), x.dtype))


def expose(g, x):
    g.outputs.append(x)
    return x


def twist(g, x):
    if x.rank == 0 or x.is_empty or x.dtype.isbuiltin != 1:
        return x
    of_floats = (recast, scale) * is_float(x.dtype)
    return g.one_of(reverse, repeat_one_slice, shuffle, cut_from_larger, expose, *of_floats)(g, x)
