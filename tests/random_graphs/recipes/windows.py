"""Convolutions, pools and resampling."""

import math

from random_graphs.builder import F16, F32, I8, I32, U8, is_fixed, least, most, require
from random_graphs.recipes import maps, products, rows


def image(g, ranks=(3, 4, 4, 4, 5)):
    def fits(x):
        return x.dtype in (F32, F16) and not x.is_empty and x.count < 20_000 and is_fixed(x.dims[1])

    return g.real(fits, rank=g.choice(ranks))


def window(g, x, may_dilate=True):
    """Attributes of a window that fits the padded image, and never lies wholly in the padding."""
    kernel, dilations, pads = [], [], []
    for size in map(least, x.dims[2:]):
        taps = g.one_of(1, 2, 3, 3, 3, 4, 5)
        dilation = g.one_of(1, 1, 1, 2, 3) if may_dilate and size > 3 else 1
        ends = [g.one_of(0, taps // 2, g.randrange(taps)) for _ in range(2)]
        is_fit = (taps - 1) * dilation < size + sum(ends)
        kernel.append(taps if is_fit else 1)
        dilations.append(dilation)
        pads.append(ends if is_fit else [0, 0])
    attributes = {"kernel_shape": kernel, "strides": [g.one_of(1, 1, 2, 2, 3) for _ in kernel]}
    if max(dilations) > 1:
        attributes["dilations"] = dilations
    elif all(s <= k for s, k in zip(attributes["strides"], kernel, strict=True)) and g.chance(0.2):
        return {**attributes, "auto_pad": g.one_of("SAME_UPPER", "SAME_LOWER")}
    return {**attributes, "pads": [ends[side] for side in range(2) for ends in pads]}


def grouping(g, channels):
    """The number of groups, and of the result's channels in each."""
    groups = g.one_of(1, 1, channels, g.choice([n for n in range(1, 9) if channels % n == 0]))
    return groups, g.one_of(1, 1, 2) if groups > 4 else g.one_of(1, 2, 3, 4, 8, 16, 17, 33)


def conv(g, x=None):
    x = x or image(g)
    attributes, (groups, each) = window(g, x), grouping(g, x.dims[1])
    dims = [groups * each, x.dims[1] // groups, *attributes["kernel_shape"]]
    weights = g.weight(dims, x.dtype, scale=math.prod(dims[1:]) ** -0.5)
    bias = g.maybe(g.weight(dims[:1], x.dtype))
    return maps.finish(g, g.op("Conv", x, weights, bias, group=groups, **attributes))


def conv_transpose(g, x=None):
    x = x or image(g)
    attributes, (groups, each) = window(g, x), grouping(g, x.dims[1])
    weights = g.weight([x.dims[1], each, *attributes["kernel_shape"]], x.dtype, scale=0.3)
    bias = g.maybe(g.weight([groups * each], x.dtype))
    if "pads" in attributes and g.chance(0.4):
        attributes["output_padding"] = [g.randrange(stride) for stride in attributes["strides"]]
    return g.op("ConvTranspose", x, weights, bias, group=groups, **attributes)


def pool(g, x=None):
    x = x or image(g)
    kind = g.one_of("Max", "Max", "Average", "Average", "Lp")
    if g.chance(0.2):
        return g.op(f"Global{kind}Pool", x)
    attributes = window(g, x, kind == "Max" or g.opset >= 19)
    if "pads" in attributes:
        attributes["ceil_mode"] = g.maybe(1, 0.3)
    if kind == "Average":
        attributes["count_include_pad"] = g.flag()
    elif kind == "Lp":
        attributes["p"] = g.randint(1, 3)
    elif g.chance(0.2):
        return g.op("MaxPool", x, storage_order=g.flag(), results=2, **attributes)[0]
    return g.op(f"{kind}Pool", x, **attributes)


def resize(g, x=None):
    x = x or image(g, (4,))
    mode = g.one_of("nearest", "nearest", "linear", "linear", "cubic")
    placings = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    options = {"mode": mode, "coordinate_transformation_mode": g.choice(placings)}
    if mode == "nearest":
        options["nearest_mode"] = g.one_of(None, "floor", "ceil", "round_prefer_ceil")
    else:
        options["antialias"] = g.maybe(1, 0.2 * (g.opset >= 18))
        options["exclude_outside"] = g.maybe(1, 0.3 * (mode == "cubic"))
    require(max(map(most, x.dims[2:])) < 70)  # further out, float32 blurs the coordinates
    nothing = g.constant([], F32) if g.opset < 13 else None
    if g.chance(0.5) and is_fixed(x.dims[0]):
        sizes = [*x.dims[:2], g.randint(2, 20), g.randint(2, 20)]
        return g.op("Resize", x, nothing, nothing, sizes=sizes, **options)
    scales = [g.one_of(1, 2, 2, 3, 1.5, 0.5 if least(size) > 3 else 4) for size in x.dims[2:]]
    is_whole = all(scale == int(scale) for scale in scales)
    require(is_whole or "align_corners" not in options.values())  # the references disagree
    return g.op("Resize", x, nothing, g.constant([1, 1, *scales], F32), **options)


def resize_some_axes(g):
    x = g.real(lambda x: x.dtype == F32 and x.rank > 0 and not x.is_empty and x.count < 300)
    axes = sorted(g.sample(range(x.rank), g.randint(1, min(2, x.rank))))
    require(max(map(most, x.dims)) < 70)
    placing = g.one_of("half_pixel", "half_pixel_symmetric" if g.opset >= 19 else "asymmetric")
    options = {"mode": g.one_of("nearest", "linear"), "coordinate_transformation_mode": placing}
    if g.chance(0.5):
        options["sizes"] = [g.randint(1, 9) for _ in axes]
    else:
        options["scales"] = g.constant([g.one_of(1.25, 2, 2.5) for _ in axes], F32)
    g.op("Resize", x, axes=axes, **options)


def grid_sample(g):
    x = image(g, (4,))
    require(x.dtype == F32 and max(map(most, x.dims[2:])) < 20)
    grid = g.leaf([x.dims[0], g.size(), g.size(), 2], F32, scale=0.7)
    modes = ("linear", "nearest", "cubic") if g.opset >= 20 else ("bilinear", "nearest", "bicubic")
    padding = g.one_of("zeros", "border", "reflection")
    g.op("GridSample", x, grid, mode=g.choice(modes), padding_mode=padding, align_corners=g.flag())


def picture(g, dtype, channels, style="plain"):
    sides = (g.size((4, 7, 8, 13, 14, 19, 20, 28, 33)) for _ in range(2))
    return g.input([g.size((1, 1, 1, 2)), g.choice(channels), *sides], dtype, style)


def square_conv(g, x):
    """3 by 3 with steps of 1, which the CPU may compute by Winograd's method."""
    dims = [g.one_of(x.dims[1], 16, 24, 32, 37, 64, 80), x.dims[1], 3, 3]
    weights = g.weight(dims, x.dtype, scale=(9 * dims[1]) ** -0.5)
    pads = g.one_of([1] * 4, [1] * 4, [0] * 4, [g.randint(0, 2) for _ in range(4)])
    return maps.finish(g, g.op("Conv", x, weights, g.maybe(g.weight(dims[:1], x.dtype)), pads=pads))


def conv_net(g):
    x = picture(g, g.one_of(F32, F32, F32, F16), (3, 8, 16, 16, 20, 32, 32, 48, 67, 80))
    layers = (*[square_conv] * 4, conv, conv, pool, resize, conv_transpose, rows.channel_norm)
    for _ in range(g.randint(1, 4)):
        require(x.rank == 4 and is_fixed(x.dims[1]) and x.count < 100_000)
        y = g.choice(layers)(g, x)
        if y.dims[2:] == x.dims[2:] and g.chance(0.4):
            y = g.op("Add", x, y) if y.dims == x.dims else g.op("Concat", x, y, axis=1)
        x = y


def byte_conv(g):
    x = picture(g, g.one_of(U8, U8, I8), (1, 3, 4, 8, 16, 19, 32, 64), "wild")
    scale, zero = g.weight([], F32, "positive", 0.02), g.weight([], x.dtype, "wild")
    for _ in range(g.randint(1, 2)):
        attributes, (groups, each) = window(g, x), grouping(g, x.dims[1])
        dims = [groups * each, x.dims[1] // groups, *attributes["kernel_shape"]]
        weights = products.byte_weights(g, dims)
        if g.chance(0.3):
            zeros = g.maybe(g.weight([], weights.dtype))
            g.op("ConvInteger", x, weights, g.maybe(zero), zeros, group=groups, **attributes)
            return
        grain = g.one_of([], dims[:1])
        scales = g.weight(grain, F32, "positive", 0.01 * math.prod(dims[1:]) ** -0.5)
        zeros = g.constant(g.data.integers(0, 9) + 0 * scales.arrays[0], weights.dtype)
        result = g.weight([], F32, "positive", 0.05), g.weight([], x.dtype)
        operands = (
            x,
            scale,
            zero,
            weights,
            scales,
            zeros,
            *result,
            g.maybe(g.weight(dims[:1], I32)),
        )
        x, (scale, zero) = g.op("QLinearConv", *operands, group=groups, **attributes), result


def dequantised_conv(g):
    x = products.input_from_bytes(g, picture(g, F32, (1, 3, 8, 16, 19, 32, 64)))
    for _ in range(g.randint(1, 2)):
        require(is_fixed(x.dims[1]))  # a broadcast may have freed it
        attributes, (groups, each) = window(g, x), grouping(g, x.dims[1])
        dims = [groups * each, x.dims[1] // groups, *attributes["kernel_shape"]]
        codes = products.byte_weights(g, dims)
        weights = products.from_bytes(g, codes, 0, 0.01 * math.prod(dims[1:]) ** -0.5)
        y = g.op("Conv", x, weights, g.maybe(g.weight(dims[:1], F32)), group=groups, **attributes)
        x = maps.quantise(g, maps.finish(g, y))


RECIPES = (
    *[conv] * 4,
    *[pool] * 3,
    conv_transpose,
    conv_transpose,
    resize,
    resize,
    resize_some_axes,
    grid_sample,
)
BLOCKS = (conv_net, conv_net, conv_net, byte_conv, dequantised_conv)
