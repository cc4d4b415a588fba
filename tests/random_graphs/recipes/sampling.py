"""Operators that read an image between its pixels, or in regions."""

import math

import numpy as np

from random_graphs.builder import F16, F32, I64, at_run, is_fixed, least, most, require
from random_graphs.recipes import rows, windows

# Where the result's elements `at` lie in an axis of `old` elements that is scaled to `new`.
PLACINGS = {
    "half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda at, scale, old, new: (
        old / 2 * (1 - new / (scale * old)) + (at + 0.5) / scale - 0.5
    ),
    "tf_half_pixel_for_nn": lambda at, scale, old, new: (at + 0.5) / scale,
    "asymmetric": lambda at, scale, old, new: at / scale,
    "align_corners": lambda at, scale, old, new: at * (old - 1) / max(new - 1, 1),
}
CROP = "tf_crop_and_resize"
LONGEST_SIDE = 40  # further out, float32 blurs the coordinates


def has_clear_ties(real, placing, scale, old, new):
    """Whether each coordinate near a multiple of a half is just that, in the type `real`."""
    places = PLACINGS[placing](np.arange(new, dtype=real), real(scale), old, new)
    gaps = np.abs(places - np.round(2 * places) / 2)
    return np.all((gaps > 1e-3) | (gaps == 0))


def resize_options(g):
    mode = g.one_of(None, "nearest", "linear", "linear", "cubic")
    placings = [*PLACINGS, CROP, None]
    placings.remove("half_pixel_symmetric" if g.opset < 19 else "tf_half_pixel_for_nn")
    placing = g.choice(placings)
    require(placing != "tf_half_pixel_for_nn" or g.opset < 13)
    options = {"mode": mode, "coordinate_transformation_mode": placing}
    if mode in (None, "nearest"):
        roundings = ("floor", "ceil", "round_prefer_ceil", "round_prefer_floor")
        options["nearest_mode"] = g.one_of(None, *roundings)
    else:
        options["antialias"] = g.since(18, g.maybe(1, 0.3))
        # Past the last pixel, `asymmetric` leaves so little weight inside that its digits cancel.
        is_wide = (mode == "cubic" or options["antialias"]) and placing != "asymmetric"
        options["exclude_outside"] = g.maybe(1, 0.4) if is_wide else None
        options["cubic_coeff_a"] = g.maybe(-0.5)
    if placing == CROP:
        options["extrapolation_value"] = g.maybe(2.5)
    return options


def scaled_sizes(g, olds, options):
    """Chooses `sizes` or `scales`, and gives each axis's scale and new size in each run."""
    runs = [at_run(olds, run) for run in range(g.runs)]
    if g.chance(0.5):
        scales = [g.one_of(1, 2, 2, 3, 1.25, 1.5, 0.75, 0.5) for _ in olds]
        require(all(least(old) * scale >= 1 for old, scale in zip(olds, scales, strict=True)))
        options["scales"] = scales
        return [[(s, n, int(s * n)) for s, n in zip(scales, run, strict=True)] for run in runs]
    sizes = options["sizes"] = [g.randint(1, 20) for _ in olds]
    policy = (
        g.one_of(None, None, "stretch", "not_larger", "not_smaller") if "axes" in options else None
    )
    options["keep_aspect_ratio_policy"] = policy
    stretched = [[(new / n, n, new) for new, n in zip(sizes, run, strict=True)] for run in runs]
    if policy in (None, "stretch"):
        return stretched
    commons = [(min if policy == "not_larger" else max)(run)[0] for run in stretched]
    ends = [[(s, n, s * n + 0.5) for n in run] for s, run in zip(commons, runs, strict=True)]
    require(all(1 < end < 100 and abs(end - round(end)) > 1e-3 for run in ends for *_, end in run))
    return [[(s, n, int(end)) for s, n, end in run] for run in ends]


def resize(g, x=None):
    """Of a picture's sides, or else of any axes."""
    axes = [2, 3]
    if not x and g.chance(0.5):
        x = g.real(lambda x: x.dtype in (F32, F16) and x.rank and not x.is_empty and x.count < 3000)
        axes = sorted(g.sample(range(x.rank), g.randint(1, min(3, x.rank))))
    x, options = x or windows.image(g, (4,)), resize_options(g)
    require(all(most(x.dims[axis]) < LONGEST_SIDE for axis in axes))
    if g.opset >= 18 and g.chance(0.5):
        axes = g.sample(axes, len(axes))
        options["axes"] = [axis - x.rank * g.chance(0.3) for axis in axes]
    runs = scaled_sizes(g, [x.dims[axis] for axis in axes], options)
    placing = options["coordinate_transformation_mode"] or "half_pixel"
    if placing == "tf_half_pixel_for_nn":  # the reference lacks it; ONNX Runtime copies like sizes
        require(
            "nearest_mode" in options and all(old != new for run in runs for _, old, new in run)
        )
    # Even with a filter, the reference takes the wrong neighbours a last bit past a pixel.
    for real in (np.float64, np.float32)[: 1 + ("nearest_mode" in options)] * (placing != CROP):
        require(all(has_clear_ties(real, placing, *axis) for run in runs for axis in run))

    def listed(values, others):
        chosen = dict(zip(axes, values, strict=True))
        return values if "axes" in options else [chosen.get(a, n) for a, n in enumerate(others)]

    nothing = g.constant([], F32) if g.opset < 13 else None
    roi, scales, sizes = nothing, options.pop("scales", None), options.pop("sizes", None)
    if placing == CROP:
        starts, ends = (g.data.uniform(low, low + 0.5, len(axes)).tolist() for low in (-0.1, 0.6))
        roi = g.constant(listed(starts, [0] * x.rank) + listed(ends, [1] * x.rank), F32)
    if sizes:
        sizes = g.per_run(lambda run: at_run(listed(sizes, x.dims), run))
    scales = g.per_run(lambda _: listed(scales, [1] * x.rank), F32) if scales else nothing
    return g.op("Resize", x, roi, scales, sizes, **options)


def grid_sample(g):
    x = windows.image(g, (4, 4, g.since(20, 5) or 4))
    require(max(map(most, x.dims[2:])) < 20)
    sides = [g.size((1, 2, 3, 5, 8)) for _ in x.dims[2:]]
    if g.opset >= 20 and g.chance(0.4):
        theta = g.leaf([x.dims[0], x.rank - 2, x.rank - 1], x.dtype, scale=0.5)
        size = g.per_run(lambda run: at_run([*x.dims[:2], *sides], run))
        grid = g.op("AffineGrid", theta, size, align_corners=g.flag())
    else:
        grid = g.leaf([x.dims[0], *sides, x.rank - 2], x.dtype, scale=0.7)
    modes = ("linear", "nearest", "cubic") if g.opset >= 20 else ("bilinear", "nearest", "bicubic")
    mode, padding = g.choice(modes), g.one_of(None, "zeros", "border", "reflection")
    # Only the reference runs this, and in two axes it disagrees with ONNX Runtime.
    require((x.rank, mode, padding) != (5, "cubic", "border"))
    g.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=g.flag())


def regions(g, x, count):
    """Corners as x1, y1, x2, y2."""
    corners = g.data.uniform(0, min(map(least, x.dims[2:])) * 0.6, (2, count, 2))
    return np.concatenate([corners[0], corners.sum(0)], -1)


def small_image(g):
    x = windows.image(g, (4,))
    require(x.count < 3000 and max(map(most, x.dims[2:])) < LONGEST_SIDE)
    return x


def roi_align(g):
    x, count = small_image(g), g.randint(1, 5)
    corners = regions(g, x, count)
    options = {"output_height": g.randint(1, 4), "output_width": g.randint(1, 4)}
    options.update(sampling_ratio=g.randint(0, 2), spatial_scale=g.maybe(0.5))
    options["mode"] = g.one_of(None, "avg", "max")
    placing = g.one_of("half_pixel", "output_half_pixel")
    options["coordinate_transformation_mode"] = g.since(16, placing)
    samples = g.indices([count], x.dims[0], may_be_negative=False)
    g.op("RoiAlign", x, g.per_run(lambda _: corners, x.dtype, 0.3), samples, **options)


def max_roi_pool(g):
    x, count = small_image(g), g.randint(1, 5)
    rows = np.column_stack([g.data.integers(least(x.dims[0]), size=count), regions(g, x, count)])
    rois = g.per_run(lambda _: rows, x.dtype, 0.3)
    bins = [g.one_of(1, 2, 4) for _ in range(2)]  # whose edges are exact
    g.op("MaxRoiPool", x, rois, pooled_shape=bins, spatial_scale=g.maybe(0.5))


def deform_conv(g):
    x = small_image(g)
    window = windows.padded_window(g, x)
    (groups, each), taps = windows.grouping(g, x.dims[1]), math.prod(window["kernel_shape"])
    offset_groups, places = g.one_of(1, x.dims[1], groups), windows.places(x, window)
    dims = [groups * each, x.dims[1] // groups, *window["kernel_shape"]]
    weights = g.weight(dims, x.dtype, scale=math.prod(dims[1:]) ** -0.5)
    offsets = g.leaf([x.dims[0], offset_groups * taps * 2, *places], x.dtype)
    mask = g.maybe(g.leaf([x.dims[0], offset_groups * taps, *places], x.dtype))
    bias = g.maybe(g.weight(dims[:1], x.dtype))
    g.op(
        "DeformConv",
        x,
        weights,
        offsets,
        bias,
        mask,
        group=groups,
        offset_group=offset_groups,
        **window,
    )


def suppress(g):
    batch, count = g.randint(1, 2), g.size((1, 3, 10, 40, 300))
    boxes = g.leaf([batch, count, 4], F32, "positive")
    scores = g.leaf([batch, g.randint(1, 3), count], F32)
    limits = g.constant([g.one_of(1, 5, 500)], I64), g.constant([g.one_of(0.1, 0.5)], F32)
    least_score = g.maybe(g.constant([0], F32))
    g.op("NonMaxSuppression", boxes, scores, *limits, least_score, center_point_box=g.flag())


def conv_net(g):
    x = windows.picture(g, g.float_type(), (3, 8, 16, 16, 20, 32, 32, 48, 67, 80))
    layers = (*[windows.square_conv] * 4, windows.conv, windows.conv, windows.conv_transpose)
    layers += (windows.pool, resize, rows.channel_norm)
    for _ in range(g.randint(1, 4)):
        require(x.rank == 4 and is_fixed(x.dims[1]) and x.count < 100_000)
        y = g.choice(layers)(g, x)
        if y.dims[2:] == x.dims[2:] and g.chance(0.4):
            y = g.op("Add", x, y) if y.dims == x.dims else g.op("Concat", x, y, axis=1)
        x = y


RECIPES = (*[resize] * 5, grid_sample, grid_sample, roi_align, max_roi_pool, deform_conv, suppress)
BLOCKS = (conv_net,) * 3
