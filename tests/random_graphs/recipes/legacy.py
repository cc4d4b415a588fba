"""Forms that only the opsets before 11 have."""

from random_graphs.builder import F16, F32, least, most, require
from random_graphs.recipes import moves, rows, sampling, windows


def upsample(g):
    x = windows.image(g, (4,))
    require(max(map(most, x.dims[2:])) < sampling.LONGEST_SIDE and g.opset < 11)
    scales = [1.0, 1.0, *(g.one_of(1.0, 2.0, 2.0, 4.0, 1.5) for _ in range(2))]
    scales = g.constant(scales, F32) if g.opset >= 9 else scales
    mode = g.one_of(None, "nearest", "linear")
    g.op("Upsample" if g.opset < 10 else "Resize", x, scales=scales, mode=mode)


def with_attributes(g):
    """What later opsets take as inputs."""
    x = g.real(lambda x: x.dtype in (F32, F16) and x.rank > 0 and not x.is_empty)
    axis, kind = g.randrange(x.rank), g.randrange(5)
    require(g.opset < 11)
    if kind == 0:
        g.op("Clip", x, min=g.maybe(-0.5), max=g.maybe(1.5))
    elif kind == 1:
        g.op("Pad", x, pads=[g.randint(0, 2) for _ in range(2 * x.rank)], value=g.maybe(1.5))
    elif kind == 2:
        g.op("TopK", x, k=g.randint(1, least(x.dims[axis])), axis=axis, results=2)
    elif kind == 3:
        g.op("Slice", x, starts=[g.randint(-2, 1)], ends=[g.one_of(-1, 3, moves.FAR)], axes=[axis])
    else:
        g.op("Dropout", x, ratio=0.25)


def batch_norm_by_element(g):
    require(g.opset < 9)
    x = rows.filled(g, 3)
    gains, bias, mean, variance = (g.weight(x.dims[1:], x.dtype, "positive") for _ in range(4))
    g.op("BatchNormalization", x, gains, bias, mean, variance, spatial=0)


def scale_image(g):
    require(g.opset < 10)
    x = windows.image(g, (4,))
    g.op("ImageScaler", x, scale=g.maybe(0.5), bias=g.data.random(x.dims[1]).tolist())


RECIPES = (upsample, upsample, *[with_attributes] * 3, batch_norm_by_element, scale_image)
