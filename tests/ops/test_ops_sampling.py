"""Resize, Pad, GridSample and the operators on regions, with each of their attributes."""

import numpy as np

from ops_cases import case, f32, floats, given, grid, i64, integers, reference, suite

MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
IMAGE = floats(2, 2, 7, 10)
# The last operands of a Resize: scales, or sizes.
TARGETS = [
    (f32(1, 1, 2, 3),),
    (f32(1, 1, 0.6, 1.75),),
    (None, i64(2, 2, 12, 4)),
    (None, i64(2, 2, 1, 10)),
]


@suite
def test_resize_maps_and_rounds_coordinates_in_every_mode():
    for target in TARGETS:
        for options in (
            *grid(coordinate_transformation_mode=MAPPINGS, nearest_mode=ROUNDINGS),
            *grid(coordinate_transformation_mode=MAPPINGS, mode=["linear", "cubic"]),
            *grid(mode=["cubic"], cubic_coeff_a=[-0.5], exclude_outside=[0, 1]),
            *grid(coordinate_transformation_mode=["tf_half_pixel_for_nn"], opset=[13]),
        ):
            is_new = options.get("coordinate_transformation_mode") == "half_pixel_symmetric"
            options.setdefault("opset", 19 if is_new else 18)
            yield case("Resize", IMAGE, None, *target, **options, stored=(2, 3))


@suite
def test_antialiased_resize_widens_its_filter():
    for target in (*TARGETS, (f32(1, 1, 0.3, 0.25),)):
        for options in grid(
            mode=["linear", "cubic"],
            coordinate_transformation_mode=["half_pixel", "asymmetric"],
            exclude_outside=[0, 1],
        ):
            yield case("Resize", IMAGE, None, *target, antialias=1, cubic_coeff_a=-0.6, **options)


@suite
def test_resize_crops_and_keeps_aspect_ratios():
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    for region in (f32(0, 0, 0.1, 0.3, 1, 1, 0.8, 0.9), f32(0, 0, -0.2, 0.4, 1, 1, 0.7, 1.3)):
        for mode in ("nearest", "linear", "cubic"):
            for sizes in (i64(2, 2, 5, 12), i64(2, 2, 1, 3)):
                yield case("Resize", IMAGE, region, None, sizes, mode=mode, **crop)
    for options in grid(
        keep_aspect_ratio_policy=["stretch", "not_larger", "not_smaller"],
        axes=[[2, 3], [3, 2]],
        mode=["nearest", "linear"],
    ):
        yield case("Resize", IMAGE, None, None, i64(9, 16), **options)
    yield case("Resize", IMAGE, None, f32(2), axes=[-1], mode="linear")


@suite
def test_resize_of_other_ranks_types_and_opsets():
    yield case("Resize", floats(1, 2, 9), None, f32(1, 1, 300), mode="linear")
    yield case("Resize", floats(1, 2, 900), None, f32(1, 1, 1 / 300), mode="linear")
    yield case("Resize", floats(1, 2, 3, 4, 5), None, f32(1, 1, 2, 0.5, 1.4), mode="linear")
    yield case("Resize", floats(1, 4, 5, 3), None, f32(1, 2, 2, 1), mode="linear")
    yield case("Resize", floats(2, 3, 4), None, f32(2, 0.7, 1.5))
    yield case("Resize", floats(1, 1, 10, 10), None, f32(1, 1, 0.7, 1.05), mode="linear")
    yield case("Resize", IMAGE, f32(), f32(), i64(2, 2, 3, 15), opset=11)
    for dtype in (np.uint8, np.int8, np.int32):
        x = integers(1, 1, 5, 3, dtype=dtype, low=0, high=127)
        yield case("Resize", x, None, f32(1, 1, 1.5, 3))
        options = {"mode": "linear", "oracle": reference, "needs_float64": dtype == np.int32}
        yield case("Resize", x, None, f32(1, 1, 2, 2), **options)
    for mode in ("nearest", "linear"):
        for scales in (f32(1, 1, 2, 3), f32(1, 1, 1.5, 2.3)):
            yield case("Upsample", IMAGE, scales=scales.tolist(), mode=mode, opset=7)
            yield case("Upsample", IMAGE, scales, mode=mode, opset=9)
            yield case("Resize", IMAGE, scales, mode=mode, opset=10)
        yield case("Resize", IMAGE, f32(1, 1, 0.6, 0.45), mode=mode, opset=10)


@suite
def test_pad_in_every_mode():
    x = floats(3, 4, 5)
    for mode in ("constant", "reflect", "edge", "wrap"):
        for pads in (i64(0, 1, 2, 2, 0, 3), i64(0, -1, 2, 0, 1, -1), i64(-1, 0, 0, 0, -2, -1)):
            yield case("Pad", x, pads, np.float32(7), mode=mode)
        yield case("Pad", x, i64(1, 2, 3, 0), None, i64(-1, 1), mode=mode)
        yield case("Pad", integers(3, 5, dtype=np.uint8), i64(1, 2, 0, 1), mode=mode)
        for short in (floats(3), floats(1)):
            padded = np.pad(short, (7, 9), mode)
            yield case("Pad", short, i64(7, 9), mode=mode, oracle=given(padded))
    for mode in ("constant", "reflect", "edge"):
        yield case("Pad", x, pads=[0, 1, 2, 1, 0, 3], value=1.5, mode=mode, opset=7)
    yield case("Pad", floats(0, 2), i64(1, 0, 2, 1), np.float32(3))
    yield case("Pad", integers(3), i64(1, 2), np.int64(2**40 + 1))
    for sizes, axes in ((i64(2, 7, 5), None), (i64(2, 6), [-1, 0])):
        yield case("CenterCropPad", x, sizes, axes=axes)


@suite
def test_grid_sample_in_every_mode():
    for options in grid(
        mode=["linear", "nearest", "cubic"],
        padding_mode=["zeros", "border", "reflection"],
        align_corners=[0, 1],
    ):
        yield case("GridSample", IMAGE, floats(2, 5, 6, 2, low=-3, high=3), **options)
        yield case("GridSample", floats(1, 2, 2, 3), floats(1, 3, 4, 2, high=1.5), **options)
        if options["mode"] != "cubic":
            places = floats(2, 3, 2, 4, 3, low=-2, high=2)
            yield case("GridSample", floats(2, 2, 3, 4, 5), places, **options)
    for mode in ("bilinear", "nearest", "bicubic"):
        yield case("GridSample", IMAGE, floats(2, 3, 3, 2), mode=mode, opset=16)
    for align_corners in (0, 1):
        for size in (i64(2, 1, 3, 5), i64(2, 1, 2, 3, 4)):
            theta = floats(2, len(size) - 2, len(size) - 1)
            yield case("AffineGrid", theta, size, align_corners=align_corners)


@suite
def test_regions_are_aligned_and_pooled():
    x = floats(2, 3, 12, 14)
    regions = f32([0, 0, 13, 11], [2.3, 1.1, 7.9, 9.4], [-4, -3, 20, 6], [5, 5, 5.2, 5.3])
    for options in grid(
        mode=["avg", "max"],
        sampling_ratio=[0, 2],
        spatial_scale=[1.0, 0.5],
        coordinate_transformation_mode=["half_pixel", "output_half_pixel"],
    ):
        sizes = {"output_height": 3, "output_width": 2}
        yield case("RoiAlign", x, regions, i64(0, 1, 1, 0), **sizes, **options)
    yield case("RoiAlign", x, regions, i64(0, 1, 1, 0), output_height=2, opset=10)
    for scale in (1.0, 0.5):
        numbered = np.hstack([f32([0], [1], [1], [0]), regions])
        yield case("MaxRoiPool", x, numbered, pooled_shape=[3, 2], spatial_scale=scale)


@suite
def test_regions_of_very_different_sizes_keep_their_order():
    x = floats(2, 3, 40, 50, low=0.1)
    corners = floats(70, 2, low=-2, high=30)
    sizes = floats(70, 2, low=0.5, high=4, seed=1)
    sizes[[5, 33, 34, 60]] = [[45, 30], [20, 3], [2, 17], [9, 9]]
    regions, images = np.hstack([corners, corners + sizes]), np.arange(70) % 2
    for mode in ("avg", "max"):
        yield case("RoiAlign", x, regions, images, output_height=2, output_width=3, mode=mode)
    yield case("RoiAlign", x, regions[:0], images[:0], output_height=2, output_width=3)
    yield case("MaxRoiPool", x, np.column_stack([f32(*images), regions]), pooled_shape=[2, 3])


def crowded_boxes(batch, count, extent):
    corners = floats(batch, count, 2, low=0, high=extent)
    return np.concatenate([corners, corners + floats(batch, count, 2, low=1, high=3, seed=1)], 2)


@suite
def test_non_max_suppression_is_the_greedy_selection():
    name, everything = "NonMaxSuppression", i64(2**63 - 1)
    for count, extent in ((1, 1), (40, 5), (700, 12)):
        boxes, scores = crowded_boxes(2, count, extent), floats(2, 3, count)
        yield case(name, boxes, scores, everything, f32(0.3))
        yield case(name, boxes, scores, i64(5), f32(0.1), f32(0.2), center_point_box=1)
        yield case(name, boxes, scores, i64(90), None, f32(-0.5))
        yield case(name, boxes, scores, everything, f32(0.5), f32(2))
    yield case(name, boxes, scores)
    yield case(name, boxes[:, :30], np.ones((2, 1, 30), np.float32), everything, f32(0.05))
    # Each box overlaps only its neighbours, so its fate hangs on all those before it.
    starts = np.arange(61, dtype=np.float32)
    chain = np.stack([0 * starts, starts, 0 * starts + 1, starts + 2], 1)[None]
    yield case(name, chain, -starts[None, None], everything, f32(0.2))
    points = np.ones((1, 3, 4), np.float32)
    yield case(name, points, floats(1, 1, 3), everything, f32(0))
