"""Convolutions and pools, with each of their attributes."""

import numpy as np

from ops_cases import (
    case,
    floats,
    given,
    grid,
    i64,
    integers,
    microsoft,
    reference,
    same_as,
    suite,
    widened,
)
from support import check_model, parse_model, random_floats

IMAGES = {1: (11,), 2: (9, 8), 3: (6, 7, 5)}
KERNELS = {1: (4,), 2: (3, 2), 3: (2, 3, 2)}
AUTO_PADS = ("SAME_UPPER", "SAME_LOWER", "VALID")


def windows(rank, dilations=True):
    """Strides, dilations and padding that differ between the axes and the two ends."""
    for window in grid(
        strides=[None, [2, 3, 1][:rank]], dilations=[None, [2, 1, 2][:rank]][: 1 + dilations]
    ):
        yield window
        yield {**window, "pads": [1, 0, 1][:rank] + [0, 1, 1][:rank]}
        yield from ({**window, "auto_pad": mode} for mode in AUTO_PADS)


def pads_dilated_automatically(window):
    return "dilations" in window and window.get("auto_pad", "").startswith("SAME")


def with_explicit_pads(window, image, kernel):
    """The padding that ONNX defines for SAME, which ONNX Runtime lacks for dilated kernels."""
    strides = np.array(window.get("strides", [1] * len(image)))
    span = (np.array(kernel) - 1) * window["dilations"] + 1
    total = np.maximum((-(-np.array(image) // strides) - 1) * strides + span - image, 0)
    before = (total + (window["auto_pad"] == "SAME_LOWER")) // 2
    return {**window, "auto_pad": "NOTSET", "pads": [*before.tolist(), *(total - before).tolist()]}


@suite
def test_conv_follows_every_attribute():
    for rank, image in IMAGES.items():
        for number, window in enumerate(windows(rank)):
            for group, channels, filters in ((1, 3, 5), (2, 4, 6), (4, 4, 4), (3, 3, 6)):
                operands = (
                    floats(2, channels, *image),
                    floats(filters, channels // group, *KERNELS[rank]),
                    floats(filters) if number % 3 else None,
                )
                options = {"group": group, "stored": (1, 2) if number % 2 else ()}
                tested = case("Conv", *operands, **options, **window)
                if pads_dilated_automatically(window):
                    explicit = with_explicit_pads(window, image, KERNELS[rank])
                    twin = case("Conv", *operands, **options, **explicit)
                    tested.oracle = same_as(twin)
                yield tested


@suite
def test_conv_of_awkward_sizes():
    yield case("Conv", floats(1, 17, 5, 5), floats(33, 17, 1, 1), strides=[2, 2], stored=(1,))
    yield case("Conv", floats(1, 2, 2, 2), floats(3, 2, 5, 5), pads=[2, 2, 2, 2])
    yield case("Conv", floats(1, 2, 4, 4), floats(3, 2, 1, 1), pads=[3, 0, 0, 3])
    yield case("Conv", floats(1, 3, 8, 8), floats(4, 3, 8, 8), floats(4))
    yield case("Conv", floats(3, 1, 400), floats(9, 1, 64), strides=[16], stored=(1,))
    yield case("Conv", floats(1, 2, 7), floats(2, 2, 1), strides=[4], auto_pad="SAME_UPPER")
    yield case("Conv", floats(1, 24, 13, 19), floats(24, 1, 5, 5), group=24, pads=[2] * 4)
    for activation, parameters in (
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.1]),
        ("Clip", [-0.5, 0.25]),
        ("HardSigmoid", [0.3, 0.4]),
    ):
        for addend in (None, floats(1, 4, 3, 3)):
            operands = floats(1, 3, 5, 5), floats(4, 3, 3, 3), floats(4), addend
            options = {"activation": activation, "activation_params": parameters}
            yield microsoft("FusedConv", *operands, **options, stored=(1, 2))


@suite
def test_conv_transpose_follows_every_attribute():
    for rank, image in IMAGES.items():
        image = [size - 3 for size in image]
        for number, window in enumerate(windows(rank)):
            for group, channels, filters in ((1, 3, 2), (2, 4, 3), (3, 3, 1)):
                operands = (
                    floats(2, channels, *image),
                    floats(channels, filters, *KERNELS[rank]),
                    floats(filters * group) if number % 3 else None,
                )
                options = {"group": group, "stored": (1, 2) if number % 2 else (), **window}
                tested = case("ConvTranspose", *operands, **options)
                if "strides" in window and window.get("auto_pad", "").startswith("SAME"):
                    # Left to itself, ONNX Runtime falls short where a stride exceeds the kernel.
                    sizes = np.multiply(image, window["strides"]).tolist()
                    twin = case("ConvTranspose", *operands, **options, output_shape=sizes)
                    tested.oracle = same_as(twin)
                yield tested
                if "strides" in window and group == 2:
                    extra = [stride - 1 for stride in window["strides"]]
                    yield case("ConvTranspose", *operands, **options, output_padding=extra)
    x, weights = floats(1, 2, 4, 5), floats(2, 3, 3, 4)
    for options in grid(
        output_shape=[[9, 12], [8, 9], [6, 11], [10, 13]],
        auto_pad=[None, "SAME_UPPER", "SAME_LOWER"],
        opset=[10, 11],
    ):
        yield case("ConvTranspose", x, weights, strides=[2, 2], **options)
    yield case("ConvTranspose", x, weights, strides=[5, 7], pads=[4, 6, 0, 1])
    yield case("ConvTranspose", floats(1, 8, 9), floats(8, 4, 16), strides=[8], pads=[4, 4])


@suite
def test_pools_follow_every_attribute():
    for rank, image in IMAGES.items():
        x = floats(2, 3, *image)
        for window in windows(rank):
            for ceil_mode in (0, 1) if "auto_pad" not in window else (0,):
                shared = {"kernel_shape": KERNELS[rank], "ceil_mode": ceil_mode, "opset": 22}
                for name, options in (
                    ("MaxPool", {}),
                    ("MaxPool", {"outputs": 2, "storage_order": ceil_mode}),
                    ("AveragePool", {}),
                    ("AveragePool", {"count_include_pad": 1}),
                    ("LpPool", {"p": 2 + ceil_mode}),
                ):
                    tested = case(name, x, **shared, **options, **window)
                    if pads_dilated_automatically(window):
                        explicit = with_explicit_pads(window, image, KERNELS[rank])
                        twin = case(name, x, **shared, **options, **explicit)
                        tested.oracle = same_as(twin)
                    yield tested
        yield case("GlobalAveragePool", x)
        yield case("GlobalMaxPool", x)
        yield case("GlobalLpPool", x, p=3)


@suite
def test_auto_pad_overrides_a_pools_pads():
    for name in ("MaxPool", "AveragePool", "LpPool"):
        for mode in AUTO_PADS:
            yield case(name, floats(1, 2, 7), kernel_shape=[3], auto_pad=mode, pads=[2, 0])


@suite
def test_rounded_up_pool_never_starts_a_window_in_the_padding():
    for size in (2, 4, 5, 6):
        for options in grid(strides=[[2], [3]], pads=[[0, 0], [1, 1], [0, 1]], opset=[10, 22]):
            x = floats(1, 2, size)
            yield case("MaxPool", x, kernel_shape=[2], ceil_mode=1, **options)
            yield case("AveragePool", x, kernel_shape=[2], ceil_mode=1, **options)


@suite
def test_max_pool_of_bytes_and_ties():
    for dtype in (np.int8, np.uint8):
        x = integers(1, 3, 5, 7, dtype=dtype)
        yield case("MaxPool", x, kernel_shape=[3, 2], pads=[1, 1, 1, 1], strides=[2, 1])
    yield case("MaxPool", np.ones((1, 2, 4, 4), np.float32), kernel_shape=[2, 2], outputs=2)
    lowest = np.zeros((1, 1, 4), np.uint8)
    options = {"kernel_shape": [2], "dilations": [2], "pads": [1, 1], "outputs": 2}
    yield case("MaxPool", lowest, **options, oracle=given(lowest, i64([[1, 0, 1, 2]])))


@suite
def test_operators_that_undo_or_bend_windows():
    x = floats(1, 2, 2, 3)
    places = i64(0, 3, 10, 13, 20, 23, 25, 32, 29, 42, 39, 46).reshape(x.shape)
    yield case("MaxUnpool", x, places, kernel_shape=[2, 2], strides=[2, 2])
    yield case("MaxUnpool", x, places, i64(1, 2, 5, 7), kernel_shape=[2, 2], strides=[2, 2])
    for options, positions in (
        ({}, 16),
        ({"strides": [2, 1]}, 8),
        ({"dilations": [2, 2]}, 6),
        ({"pads": [1, 0, 2, 1]}, 35),
    ):
        yield case("Col2Im", floats(2, 18, positions), i64(5, 6), i64(2, 3), **options)
    for group, offset_group in ((1, 1), (2, 1), (2, 2), (1, 4)):
        operands = (
            floats(2, 4, 5, 6),
            floats(6, 4 // group, 2, 3),
            floats(2, offset_group * 12, 3, 3, low=-2, high=2),
            floats(6),
            floats(2, offset_group * 6, 3, 3),
        )
        window = {"strides": [2, 1], "pads": [1, 1, 0, 0], "dilations": [1, 2]}
        yield case("DeformConv", *operands, group=group, offset_group=offset_group, **window)
    for options in grid(size=[1, 3, 5], beta=[None, 0.4]):
        yield case("LRN", floats(2, 7, 3, 4, high=9), alpha=0.3, bias=1.5, **options)
    yield case("LRN", floats(4, 4, 3, 4, high=9), size=4, alpha=0.3, oracle=reference)


@suite
def test_float16_windows_add_up_in_float32():
    x = floats(1, 2, 16, 16, low=20000, high=60000, dtype=np.float16)
    oracle = widened(np.float16)
    yield case("AveragePool", x, kernel_shape=[5, 5], pads=[2] * 4, oracle=oracle)
    yield case("LpPool", x / 8, kernel_shape=[3, 3], oracle=oracle)
    yield case("GlobalAveragePool", x, oracle=oracle)
    yield case("GlobalLpPool", x / 32, oracle=oracle)
    yield case("LRN", x, size=3, oracle=oracle)
    ones = np.ones((1, 4096, 1, 1), np.float16)
    yield case("Conv", ones, ones, oracle=oracle)


def test_depthwise_weights_may_be_computed_with_the_channels_last(provider):
    model = parse_model(
        """g (float[1, 8, 6] x, float[3, 1] scales) => (float[1, 8, 4] y) {
            scaled = Mul(w, scales)
            turned = Transpose(scaled)
            taps = Unsqueeze(turned, axis)
            y = Conv<group = 8>(x, taps)
        }""",
        {"w": random_floats(3, 8), "axis": np.array([1])},
    )
    check_model(model, {"x": random_floats(1, 8, 6), "scales": random_floats(3, 1)}, provider)
