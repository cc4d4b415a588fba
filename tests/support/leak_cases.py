"""Convolutions that go wrong if an element leaks into a result that does not depend on it.

The numbers are whole or powers of two, so that any order of summation gives the same bits.
"""

import itertools

import numpy as np
from onnx import helper

from support import make_model

node = helper.make_node

HUGE = 2.0**100
# The batch, the channels in and out, the image, and its padding. All suit Winograd's method.
IMAGES = (
    (1, 32, 32, (24, 24), [1, 1, 1, 1]),
    (2, 37, 70, (13, 19), [0, 0, 0, 0]),
    (1, 48, 12, (17, 115), [2, 0, 1, 3]),
    (1, 272, 40, (11, 12), [1, 1, 1, 1]),
    (1, 275, 280, (8, 9), [1, 1, 1, 1]),
)


def sprinkled(random, shape, values):
    """Small whole numbers, with `values` at some pixels of some channels and in the corners."""
    x = random.integers(-2, 3, shape).astype(np.float32)
    count = max(x[:, 0].size // 30, len(values))
    x.flat[random.choice(x.size, count, replace=False)] = np.resize(values, count)
    x.flat[[0, -1]] = values[0], values[-1]
    return x


def layer(x, w, pads, is_inner=False, **window):
    """An inner layer reads its input in place, and has its bias and Relu done in registers."""
    if not is_inner:
        return make_model(
            node("Conv", ["x", "w"], ["y"], pads=pads, **window), {"x": x}, {"w": w}
        ), {"x": x}
    steps = [
        node("Neg", ["x"], ["n"]),
        node("Conv", ["n", "w", "bias"], ["c"], pads=pads, **window),
        node("Relu", ["c"], ["r"]),
        node("AveragePool", ["r"], ["y"], kernel_shape=[1, 1], strides=[1, 2]),
    ]
    bias = np.arange(len(w), dtype=np.float32)
    return make_model(steps, {"x": x}, {"w": w, "bias": bias}), {"x": x}


def mask_counts():
    """Inpainting networks count the valid pixels of each window so."""
    random = np.random.default_rng(0)
    for batch, reads, writes, image, pads in IMAGES:
        mask = np.float32(random.random((batch, 1, *image)) < 0.2).repeat(reads, 1)
        yield layer(mask, np.ones((writes, reads, 3, 3), np.float32), pads)


def outliers():
    random = np.random.default_rng(1)
    for (batch, reads, writes, image, pads), is_inner in itertools.product(IMAGES, (False, True)):
        x = sprinkled(random, (batch, reads, *image), [-HUGE if is_inner else HUGE])
        yield layer(x, np.float32(random.integers(1, 3, (writes, reads, 3, 3))), pads, is_inner)


def non_finite_windows():
    random = np.random.default_rng(2)
    for (batch, reads, writes, image, pads), is_inner in itertools.product(IMAGES, (False, True)):
        x = sprinkled(random, (batch, reads, *image), [np.inf, -np.inf, np.nan, np.inf])
        yield layer(x, np.float32(random.integers(-2, 3, (writes, reads, 3, 3))), pads, is_inner)
        if reads < 40:
            w = np.float32(random.integers(-2, 3, (96, reads, 3, 3)))
            yield layer(np.tile(x, (2, 2)), w, pads, is_inner, dilations=[2, 2])
    # Winograd's transforms overflow here, and the direct sum does not.
    w = np.full((32, 32, 3, 3), 2.0**-20, np.float32)
    yield layer(np.full((1, 32, 12, 12), 2.0**127, np.float32), w, [1] * 4)
    w[3, 4, 0, 1] = np.inf
    yield layer(np.ones((1, 32, 14, 14), np.float32), w, [0] * 4)


def masked_filters():
    """A cross, and the mask of an autoregressive network."""
    random = np.random.default_rng(3)
    for mask in ([[0, 1, 0], [1, 1, 1], [0, 1, 0]], [[1, 1, 1], [1, 0, 0], [0, 0, 0]]):
        w = np.float32(random.integers(1, 3, (32, 32, 3, 3)) * mask)
        yield layer(sprinkled(random, (1, 32, 24, 24), [HUGE]), w, [1] * 4)


def leaky_sequences():
    """Outliers, and then numbers that are not finite, for Winograd's method in one dimension."""
    random = np.random.default_rng(5)
    windows = (7, 1, 1), (11, 1, 3), (8, 2, 1)
    for (size, stride, dilation), bad in itertools.product(windows, ([HUGE], [np.inf, np.nan])):
        x = {"x": sprinkled(random, (1, 140, 230), bad)}
        w = {"w": np.float32(random.integers(1, 3, (150, 140, size)))}
        step = node("Conv", "xw", "y", strides=[stride], dilations=[dilation], pads=[3, 4])
        yield make_model(step, x, w), x


def other_windows():
    """Sizes that leave parts of vectors, and kernels that are no multiple of their strides."""
    random = np.random.default_rng(4)
    for operator, image, w_shape, attributes in (
        ("Conv", (3, 15, 17), (5, 3, 5, 5), {"strides": [2, 2], "pads": [2] * 4}),
        ("Conv", (6, 15, 17), (4, 3, 3, 3), {"group": 2, "dilations": [2, 3]}),
        ("Conv", (19, 9, 11), (19, 1, 3, 3), {"group": 19, "pads": [1] * 4}),
        ("Conv", (16, 9, 11), (32, 1, 3, 3), {"group": 16, "pads": [1] * 4}),
        ("Conv", (7, 9, 11), (9, 7, 1, 1), {"strides": [2, 2]}),
        ("ConvTranspose", (5, 9, 11), (5, 3, 3, 3), {"strides": [2, 2], "pads": [1] * 4}),
        ("ConvTranspose", (4, 9, 11), (4, 3, 2, 5), {"strides": [3, 2], "group": 2}),
        ("ConvTranspose", (5, 9, 11), (5, 3, 3, 2), {"strides": [2, 2], "dilations": [2, 3]}),
        ("ConvTranspose", (3, 70), (3, 2, 7), {"strides": [4], "pads": [5, 1]}),
        ("ConvTranspose", (2, 4, 5, 6), (2, 2, 3, 3, 3), {"strides": [2, 2, 2]}),
    ):
        inputs = {"x": sprinkled(random, (2, *image), [np.inf, np.nan, -np.inf])}
        w = np.float32(random.choice([-2, -1, 1, 2], w_shape))
        yield make_model(node(operator, ["x", "w"], ["y"], **attributes), inputs, {"w": w}), inputs
