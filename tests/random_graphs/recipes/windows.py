"""Convolutions and pools."""

import math

from random_graphs.builder import F16, F32, I8, I32, U8, is_fixed, least, require
from random_graphs.recipes import maps, products

FUSED_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh")),
    "LeakyRelu": [0.2],
    "Clip": [-0.5, 1.0],
    "HardSigmoid": [0.25, 0.4],
}


def image(g, ranks=(3, 4, 4, 4, 5)):
    def fits(x):
        return x.dtype in (F32, F16) and not x.is_empty and x.count < 20_000 and is_fixed(x.dims[1])

    return g.real(fits, rank=g.choice(ranks))


def window(g, x, may_dilate=True, may_pad_itself=True):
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
    if may_pad_itself and not any(map(any, pads)) and g.chance(0.5):
        return {**attributes, "auto_pad": "VALID"}
    is_dense = all(s <= k for s, k in zip(attributes["strides"], kernel, strict=True))
    if may_pad_itself and is_dense and max(dilations) == 1 and g.chance(0.25):
        return {**attributes, "auto_pad": g.one_of("SAME_UPPER", "SAME_LOWER")}
    attributes["pads"] = [ends[side] for side in range(2) for ends in pads]
    return attributes | ({"auto_pad": "NOTSET"} if may_pad_itself and g.chance(0.2) else {})


def padded_window(g, x):
    return window(g, x, may_pad_itself=False)


def places(x, window):
    """How many a window with `pads` has along each axis."""
    require(is_fixed(*x.dims[2:]))
    rank, kernel, strides = x.rank - 2, window["kernel_shape"], window["strides"]
    spans = [
        (k - 1) * d + 1 for k, d in zip(kernel, window.get("dilations", [1] * rank), strict=True)
    ]
    padded = [size + sum(window["pads"][axis::rank]) for axis, size in enumerate(x.dims[2:])]
    return [(p - s) // t + 1 for p, s, t in zip(padded, spans, strides, strict=True)]


def grouping(g, channels):
    """The number of groups, and of the result's channels in each."""
    groups = g.one_of(1, 1, channels, g.choice([n for n in range(1, 9) if channels % n == 0]))
    return groups, g.one_of(1, 1, 2) if groups > 4 else g.one_of(1, 2, 3, 4, 8, 16, 17, 33)


def conv_operands(g, x):
    """The weights, perhaps a bias, and the attributes."""
    attributes, (groups, each) = window(g, x), grouping(g, x.dims[1])
    dims = [groups * each, x.dims[1] // groups, *attributes["kernel_shape"]]
    weights = g.weight(dims, x.dtype, scale=math.prod(dims[1:]) ** -0.5)
    bias = g.maybe(g.weight(dims[:1], x.dtype))
    attributes["kernel_shape"] = g.maybe(attributes["kernel_shape"], 0.8)
    return weights, bias, {**attributes, "group": groups}


def conv(g, x=None):
    x = x or image(g)
    weights, bias, attributes = conv_operands(g, x)
    return maps.finish(g, g.op("Conv", x, weights, bias, **attributes))


def fused_conv(g):
    x = image(g)
    weights, bias, attributes = conv_operands(g, x)
    if g.chance(0.4):
        last = [0, *range(2, x.rank), 1]
        x, weights = (g.op("Transpose", y, perm=last) for y in (x, weights))
        g.op("ms.NhwcConv", x, weights, bias, **attributes)
        return
    addend = (
        g.operand(g.op("Conv", x, weights, **attributes).dims, x.dtype) if g.chance(0.4) else None
    )
    activation, parameters = g.choice(list(FUSED_ACTIVATIONS.items()))
    attributes.update(activation=activation, activation_params=parameters)
    g.op("ms.FusedConv", x, weights, bias, addend, **attributes)


def conv_transpose(g, x=None):
    x = x or image(g)
    attributes, (groups, each) = window(g, x), grouping(g, x.dims[1])
    weights = g.weight([x.dims[1], each, *attributes["kernel_shape"]], x.dtype, scale=0.3)
    bias = g.maybe(g.weight([groups * each], x.dtype))
    if "pads" in attributes and g.chance(0.4):
        attributes["output_padding"] = [g.randrange(stride) for stride in attributes["strides"]]
    elif "pads" in attributes and is_fixed(*x.dims[2:]) and g.chance(0.4):
        uncropped = g.op("ConvTranspose", x, weights, group=groups, **attributes | {"pads": None})
        sizes = [max(size - g.randint(0, 3), 1) for size in uncropped.dims[2:]]
        attributes.update(pads=None, output_shape=sizes)
    return g.op("ConvTranspose", x, weights, bias, group=groups, **attributes)


def pool(g, x=None):
    x = x or image(g)
    kind = g.one_of("Max", "Max", "Average", "Average", "Lp")
    if g.chance(0.2):
        return g.op(f"Global{kind}Pool", x, p=g.maybe(g.randint(1, 3), 0.7 * (kind == "Lp")))
    attributes = window(g, x, g.opset >= {"Max": 10, "Lp": 18, "Average": 19}[kind])
    if "pads" in attributes:
        attributes["ceil_mode"] = g.maybe(1, 0.3)
    if kind == "Average":
        attributes["count_include_pad"] = g.flag()
    elif kind == "Lp":
        attributes["p"] = g.randint(1, 3)
    elif g.chance(0.2):
        return g.op("MaxPool", x, storage_order=g.flag(), results=2, **attributes)[0]
    return g.op(f"{kind}Pool", x, **attributes)


def picture(g, dtype, channels, style="plain"):
    sides = (g.size((4, 7, 8, 13, 14, 19, 20, 28, 33)) for _ in range(2))
    return g.input([g.size((1, 1, 1, 2)), g.choice(channels), *sides], dtype, style)


def square_conv(g, x):
    """3 by 3 with steps of 1, which the CPU may compute by Winograd's method."""
    dims = [g.one_of(x.dims[1], 16, 24, 32, 37, 64, 80), x.dims[1], 3, 3]
    weights = g.weight(dims, x.dtype, scale=(9 * dims[1]) ** -0.5)
    pads = g.one_of([1] * 4, [1] * 4, [0] * 4, [g.randint(0, 2) for _ in range(4)])
    return maps.finish(g, g.op("Conv", x, weights, g.maybe(g.weight(dims[:1], x.dtype)), pads=pads))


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


RECIPES = (*[conv] * 4, *[pool] * 3, conv_transpose, conv_transpose, fused_conv)
BLOCKS = (byte_conv, dequantised_conv)
