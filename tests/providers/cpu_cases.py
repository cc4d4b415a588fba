"""Families of cases for the CPU's kernels, and the instruction sets that they can run with.

Products get small whole numbers, so that any order of summation gives the same bits.
"""

import functools
import itertools
import math

import ml_dtypes
import numpy as np
from onnx import helper

from leak_cases import leaky_sequences, mask_counts, masked_filters, non_finite_windows, outliers
from support import (
    CPU,
    make_model,
    onnxruntime_outputs,
    random_floats,
    refusal,
    tenon_json,
)

node = helper.make_node

EXACT = ("--rtol", 0, "--atol", 0)
# From the plainest to the best, and those of them that differ only in int8 GEMM.
X86_SETS = ("baseline", "avx2", "avx2_vnni", "avx512", "avx512_vnni", "amx")
ARM_SETS = ("baseline", "dotprod")
FOR_BYTES = ("avx2_vnni", "avx512_vnni", "amx", "dotprod")
# What follows a product `p`: nothing, the steps that stay in registers, and some that do not.
EPILOGUES = (
    [node("Identity", ["p"], ["y"])],
    [node("Add", ["p", "bias"], ["a"]), node("Relu", ["a"], ["y"])],
    [node("Add", ["p", "residual"], ["a"]), node("Clip", ["a", "low", "high"], ["y"])],
    [node("Add", ["p", "bias"], ["a"]), node("PRelu", ["a", "bias"], ["y"])],
    [node("Abs", ["p"], ["a"]), node("Sub", ["residual", "a"], ["y"])],
    [node("Transpose", ["p"], ["y"])],
    [node("Add", ["p", "bias"], ["a"]), node("LeakyRelu", ["a"], ["y"], alpha=0.5)],
)


@functools.cache
def available_instruction_sets():
    def is_available(name):
        report = tenon_json("devices", *CPU.flags, "--set", f"cpu.isa={name}")
        return report["providers"][0]["available"]

    known = refusal("devices", *CPU.flags, "--set", "cpu.isa=mmx")
    return list(filter(is_available, ARM_SETS if "dotprod" in known else X86_SETS))


def whole_numbers(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-2, 3, shape).astype(dtype)


def with_epilogue(number, nodes, inputs, constants, channel_axis, is_inner=False):
    """Ends `nodes` with one of the epilogues, and gives that the operands that it reads.

    An inner result goes on to a pool, so it lies channels last and can be finished in registers.
    """
    (result,) = onnxruntime_outputs(make_model(nodes, inputs, constants), inputs)
    channels = [result.shape[channel_axis]] + [1] * (-1 - channel_axis)
    operands = {"bias": whole_numbers(*channels), "low": np.float32(-7), "high": np.float32(9)}
    epilogue = EPILOGUES[number % len(EPILOGUES)]
    read = {name for step in epilogue for name in step.input}
    constants = constants | {name: value for name, value in operands.items() if name in read}
    if "residual" in read:
        inputs = inputs | {"residual": whole_numbers(*result.shape, seed=2)}
    if is_inner:
        pair = [1] * (result.ndim - 3) + [2]
        pool = node("AveragePool", "y", "z", kernel_shape=pair, auto_pad="SAME_UPPER")
        epilogue = [*epilogue, pool]
    return make_model(nodes + epilogue, inputs, constants), inputs, None


def single(operator, inputs, expected=None, constants=None, **attributes):
    step = node(operator, [*inputs, *(constants or {})], ["y"], **attributes)
    return make_model(step, inputs, constants), inputs, None if expected is None else [expected]


def matmuls():
    depths = itertools.cycle((1, 3, 16, 17, 257, 530, 64))
    rows = (1, 2, 5, 6, 7, 11, 13, 145, 301)
    columns = (1, 3, 8, 15, 17, 33, 49, 64, 65, 257, 300)
    shapes = [
        ((m, k), (k, n))
        for (m, n), k in zip(itertools.product(rows, columns), depths, strict=False)
    ]
    shapes += [((3, 50, 133), (3, 133, 2)), ((2, 9, 70), (70, 1)), ((150, 64), (64, 4))] * 2
    shapes += [((1, 4200), (4200, 70)), ((3, 50, 33), (33, 20)), ((2, 1, 7, 300), (3, 300, 19))]
    for number, (left, right) in enumerate(shapes):
        a, b = {"x": whole_numbers(*left)}, {"w": whole_numbers(*right, seed=1)}
        inputs, constants = (a, b) if number % 5 < 3 else (a | b, {})
        yield with_epilogue(number, [node("MatMul", ["x", "w"], ["p"])], inputs, constants, -1)
    for turn_a, turn_b in itertools.product((0, 1), repeat=2):
        a, b = whole_numbers(151, 270), whole_numbers(270, 67)
        inputs = {"a": a.T if turn_a else a, "b": b.T if turn_b else b}
        yield single("Gemm", inputs, a @ b, transA=turn_a, transB=turn_b)
    for dtype in (np.float16, np.float64, np.int32, np.int64):
        a, b = whole_numbers(2, 77, 270, dtype=dtype), whole_numbers(270, 67, dtype=dtype)
        yield single("MatMul", {"a": a}, a @ b, {"b": b})
        yield single("MatMul", {"a": a, "b": b}, a @ b)
    # With no axis to spare, 64-bit integers cannot be lowered to a sum of products.
    a = whole_numbers(1, 1, 1, 1, 1, 2, 77, 270, dtype=np.int64) << 33
    b = whole_numbers(270, 67, dtype=np.int64)
    yield single("MatMul", {"a": a}, a @ b, {"b": b})
    yield single("MatMul", {"a": a, "b": b}, a @ b)


def integer_products():
    """With operands at the ends of 16 bits, and with one number past them in either operand."""
    shapes = ((5, 9, 8), (6, 1, 3), (7, 33, 17), (150, 257, 20), (30, 530, 9))
    for (m, k, n), wide in itertools.product(shapes, ("neither", "a", "b")):
        random = np.random.default_rng([m, k, n])
        a, b = (random.integers(-(2**15), 2**15, shape, np.int32) for shape in ((m, k), (k, n)))
        a[0, :2] = b[:2, 0] = -(2**15)
        a[-1, -1], b[-1, -1] = 2**15 - (wide != "a"), -(2**15) - (wide == "b")
        yield single("MatMul", {"a": a}, a @ b, {"b": b})
        yield single("MatMul", {"a": np.uint32(a), "b": np.uint32(b)}, np.uint32(a @ b))
    for channels, size in ((3, 3), (37, 3), (50, 1), (20, 7)):
        random = np.random.default_rng(channels)
        x = {"x": random.integers(0, 256, (1, channels, 9, 19), np.uint8)}
        w = random.integers(0, 256, (11, channels, size, size), np.uint8)
        zeros = {"x_zero": np.uint8(255), "w_zero": np.uint8(101)}
        yield single("ConvInteger", x, None, {"w": w, **zeros}, pads=[size // 2] * 4)


def random_bytes(random, shape, dtype, limit=None):
    """Over the type's whole range, or within `limit` of its middle, and with both ends in it."""
    info = np.iinfo(dtype)
    middle = (info.min + info.max + 1) // 2
    low, high = (middle - limit, middle + limit) if limit else (info.min, info.max)
    x = random.integers(low, high + 1, shape, dtype)
    x.flat[:4], x.flat[-4:] = high, low
    return x


def byte_matmuls():
    """Weights up to 64 have a kernel of their own, whose sums would saturate at 65."""
    shapes = [(1, 1, 2), (1, 530, 70), (4, 64, 16), (5, 3, 17), (7, 33, 49), (16, 128, 33)]
    shapes += [(13, 257, 300), (48, 192, 130), (301, 67, 8), (35, 2100, 65)]
    kinds = [(np.uint8, np.int8, limit) for limit in (None, 64, 65)]
    kinds += [(np.uint8, np.uint8, None), (np.int8, np.int8, None)]
    for number, ((m, k, n), kind) in enumerate(itertools.product(shapes, kinds)):
        random = np.random.default_rng(number)
        a = random_bytes(random, (1 + number % 3 // 2, m, k), kind[0])
        b = random_bytes(random, (k, n), *kind[1:])
        a[0, 0], b[:, 0] = a.max(), b.max()
        a_zero = random.integers(0, 128, (), kind[0])
        b_zero = random.integers(0, 128 if number % 4 else 1, (n,) if number % 2 else (), kind[1])
        y = (np.int32(a) - a_zero) @ (np.int32(b) - b_zero)
        step = node("MatMulInteger", ["a", "b", "a_zero", "b_zero"], ["y"])
        inputs = {"a": a, "a_zero": np.array(a_zero)}
        yield make_model(step, inputs, {"b": b, "b_zero": np.array(b_zero)}), inputs, [y]


def byte_convolutions():
    random = np.random.default_rng(0)
    for reads, writes in [(1, 2), (3, 17), (16, 64), (37, 5), (70, 70), (4, 270)] * 3:
        image, window = random_window(random)
        x = {"x": random_bytes(random, (2, reads, *image), np.uint8)}
        w = random_bytes(random, (writes, reads, *window["kernel_shape"]), np.uint8)
        zeros = {"x_zero": np.uint8(random.integers(256)), "w_zero": np.uint8(131)}
        before = node("BitwiseNot" if random.random() < 0.7 else "Identity", ["x"], ["c"])
        conv = node("ConvInteger", ["c", "w", *zeros], ["y"], **window)
        yield make_model([before, conv], x, {"w": w, **zeros}), x, None


def dequantised_products():
    """Both operands come through DequantizeLinear, with scales that are powers of two."""
    random = np.random.default_rng(0)
    sizes = [((2, 9, 33), (33, 70)), ((1, 64), (64, 3)), ((1, 16, 9, 8), (20, 16, 1, 1))]
    sizes += [((2, 5, 9, 8), (67, 5, 3, 3))]
    for (left, right), dtype in itertools.product(sizes, (np.uint8, np.int8)):
        axis = 0 if len(right) == 4 else 1
        x = {"x": random_bytes(random, left, dtype)}
        constants = {
            "x_scale": np.float32(0.5),
            "x_zero": dtype(100),
            "w": random_bytes(random, right, np.int8),
            "w_scale": np.float32(random.choice([0.25, 1, 2], right[axis])),
            "w_zero": whole_numbers(right[axis], dtype=np.int8),
        }
        steps = [
            node("DequantizeLinear", ["x", "x_scale", "x_zero"], ["a"]),
            node("DequantizeLinear", ["w", "w_scale", "w_zero"], ["b"], axis=axis),
            node("Conv", "ab", "y", auto_pad="SAME_UPPER")
            if axis == 0
            else node("MatMul", "ab", "y"),
        ]
        yield make_model(steps, x, constants), x, None


def packed_fields(fields, bits):
    """Along the last axis, low bits first."""
    padding = [(0, 0)] * (fields.ndim - 1) + [(0, -fields.shape[-1] % (8 // bits))]
    groups = np.pad(fields, padding).reshape(*fields.shape[:-1], -1, 8 // bits)
    return np.uint8((groups << np.arange(0, 8, bits)).sum(-1))


def coded_matmuls():
    """The scales are powers of two, so these sums are exact too."""
    shapes = [(1, 32, 3), (1, 1088, 130), (2, 96, 65), (3, 576, 17), (7, 64, 300), (300, 288, 70)]
    forms = [(4, 32, False), (4, 16, True), (8, 32, True), (8, 16, False), (2, 32, False)]
    for number, ((m, k, n), form) in enumerate(itertools.product(shapes, forms)):
        bits, block, has_zeros = form
        random = np.random.default_rng(number)
        codes = random.integers(0, 2**bits, (n, k // block, block))
        zeros = random.integers(0, 2**bits, (n, k // block))
        scales = np.float32(random.choice([-0.5, 0.25, 1, 2], zeros.shape))
        w = (codes - (zeros[..., None] if has_zeros else 2 ** (bits - 1))) * scales[..., None]
        constants = {"w": packed_fields(codes, bits), "scales": scales}
        constants |= {"zeros": packed_fields(zeros, bits)} if has_zeros else {}
        x = whole_numbers(m, k)
        sizes = {"K": k, "N": n, "bits": bits, "block_size": block, "domain": "com.microsoft"}
        y = np.float32(x @ w.reshape(n, k).T)
        yield single("MatMulNBits", {"x": x}, y, constants, **sizes)
    types = (np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4)
    for dtype, m, block in itertools.product(types, (1, 9), (0, 8)):
        random = np.random.default_rng([m, block])
        info = ml_dtypes.iinfo(dtype)
        shape = (264 // block, 35) if block else (35,)
        w, zeros = (random.integers(info.min, info.max + 1, each) for each in ((264, 35), shape))
        scales = np.float32(random.choice([0.25, 1, 2], shape))
        spread = [np.repeat(each, block, 0) if block else each for each in (zeros, scales)]
        constants = {"w": w.astype(dtype), "scales": scales, "zeros": zeros.astype(dtype)}
        steps = [
            node("DequantizeLinear", [*constants], ["b"], axis=0 if block else 1, block_size=block),
            node("MatMul", ["x", "b"], ["y"]),
        ]
        x = whole_numbers(2, m, 264)
        y = np.float32(x @ ((w - spread[0]) * spread[1]))
        yield make_model(steps, {"x": x}, constants, opset=21), {"x": x}, [y]


def coded_infinities():
    """Each meets weights above, below and at zero. The third row is huge, but stays finite."""
    k, n, block = 96, 70, 32
    for m, bits, has_zeros in itertools.product((1, 3, 7), (4, 8), (False, True)):
        random = np.random.default_rng([m, bits])
        middle = 2 ** (bits - 1)
        zeros = middle + has_zeros * random.integers(-3, 4, (n, k // block))
        steps = random.integers(-2, 3, (n, k // block, block))
        scales = np.float32(random.choice([-0.5, 0.25, 2], zeros.shape))
        constants = {"w": packed_fields(zeros[..., None] + steps, bits), "scales": scales}
        constants |= {"zeros": packed_fields(zeros, bits)} if has_zeros else {}
        x = whole_numbers(m, k)
        x[0, 41] = np.inf
        x[1:2, [2, 95]] = -np.inf
        x[2:3] *= 2.0**118
        with np.errstate(invalid="ignore"):
            y = np.float32((x[:, None] * (steps * scales[..., None]).reshape(n, k)).sum(-1))
        sizes = {"K": k, "N": n, "bits": bits, "block_size": block, "domain": "com.microsoft"}
        yield single("MatMulNBits", {"x": x}, y, constants, **sizes)


def random_window(random, most_dilation=3):
    """The sizes of an image, and the attributes of a window that fits in it."""
    rank = int(random.choice([1, 2, 2, 2, 3]))
    size = random.choice([1, 2, 3, 3, 5], rank)
    dilations = np.where(random.random(rank) < 0.7, 1, random.integers(1, most_dilation + 1, rank))
    image = (size - 1) * dilations + random.integers(1, {1: 400, 2: 24, 3: 6}[rank], rank)
    attributes = {
        "kernel_shape": size,
        "dilations": dilations,
        "strides": random.choice([1, 1, 2, 4], rank),
        "pads": random.integers(0, np.tile(size, 2)),
    }
    return image.tolist(), {name: value.tolist() for name, value in attributes.items()}


def convolutions(count=90, seed=0):
    random = np.random.default_rng(seed)
    # Groups, and the channels in and out of each.
    channels = [(1, 1, 1), (1, 3, 17), (1, 16, 64), (1, 37, 5), (1, 70, 70), (1, 330, 3)]
    channels += [(1, 4, 270), (2, 5, 9), (3, 16, 1), (5, 1, 2), (7, 1, 1), (48, 1, 1), (133, 1, 1)]
    channels += [(16, 1, 1), (144, 1, 1)]
    for number in range(count):
        image, window = random_window(random)
        groups, reads, writes = channels[number % len(channels)]
        inputs = {"x": whole_numbers(1 + number % 5 // 3, groups * reads, *image)}
        constants = {"w": whole_numbers(groups * writes, reads, *window["kernel_shape"], seed=1)}
        # A kernel before it leaves the input channels-last, where it is read in place.
        before = node("Abs" if number % 7 < 5 else "Identity", ["x"], ["c"])
        conv = node("Conv", ["c", "w"], ["p"], group=groups, **window)
        yield with_epilogue(number, [before, conv], inputs, constants, -1 - len(image))
    x, w = whole_numbers(2, 19, 13, 11), whole_numbers(21, 19, 3, 3)
    (y,) = onnxruntime_outputs(*single("Conv", {"x": x, "w": w}, pads=[1] * 4)[:2])
    for dtype in (np.float16, np.float32, np.float64):
        inputs = {"x": x.astype(dtype), "w": w.astype(dtype)}
        yield single("Conv", inputs, y.astype(dtype), pads=[1] * 4)
    yield single(
        "ConvInteger", {"x": np.uint8(x + 2) * 63}, None, {"w": np.uint8(w + 2) * 63}, pads=[1] * 4
    )
    for channels in (5, 32, 70):
        codes = {"x": np.uint8(whole_numbers(2, channels, 9, 11) + 2) * 63}
        taps = {"w": np.uint8(whole_numbers(channels, 1, 3, 3) + 2) * 63, "zero": np.uint8(77)}
        yield single("ConvInteger", codes, None, taps, group=channels, pads=[1] * 4)
    yield single("ConvTranspose", {"x": x}, None, {"w": w.swapaxes(0, 1)}, strides=[2, 3])


def inner_convolutions(forms):
    """Each form is the input's shape, the weights' shape and the attributes."""
    for number, (image, filters, window) in enumerate(forms):
        inputs, constants = {"x": whole_numbers(*image)}, {"w": whole_numbers(*filters, seed=1)}
        conv = node("Conv", ["c", "w"], ["p"], group=image[1] // filters[1], **window)
        steps = [node("Abs", ["x"], ["c"]), conv]
        yield with_epilogue(number, steps, inputs, constants, 1 - len(image), number % 5 > 0)


def padded_convolutions():
    """Some taps meet nothing but padding, and so do some whole windows."""
    sizes = ((1, 40, 9, 14), (20, 40, 3, 3)), ((2, 340, 5, 7), (70, 340, 3, 2))
    sizes += (((1, 64, 17, 33), (34, 32, 2, 5)),)
    return inner_convolutions(
        (image, filters, {"dilations": [apart, apart], "pads": [pad] * 4, "strides": [1, stride]})
        for image, filters in sizes
        for apart, pad, stride in ((1, 1, 2), (4, 4, 1), (12, 24, 1), (1, 6, 3))
    )


def dilated_convolutions():
    """For Winograd's method. Some phases of the dilation have fewer lines or pixels than others."""
    sizes = (1, 96, 33, 41), (2, 100, 32, 35), (1, 288, 31, 30)
    return inner_convolutions(
        (image, (image[1] - 7, image[1], 3, 3), {"dilations": [apart] * 2, "pads": [pad] * 4})
        for image in sizes
        for apart, pad in ((2, 2), (2, 5), (3, 3))
    )


def depthwise_convolutions():
    random = np.random.default_rng(0)
    windows = (3, 1, 1), (3, 2, 1), (5, 1, 1), (5, 2, 1), (7, 1, 1), (3, 1, 3), (5, 1, 2)
    forms = []
    for channels, (width, stride, dilation) in itertools.product((19, 32, 72, 275), windows):
        image = [random.integers(1, 4), channels, random.integers(4, 9), random.integers(22, 90)]
        pads = random.integers(0, 2 * width, 4).tolist()
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": pads}
        forms.append((image, (channels, 1, 1 + len(forms) % 2, width), window))
    forms.append(((2, 300, 500), (300, 1, 3), {"dilations": [4], "pads": [8, 0]}))
    forms.append(((1, 48, 7, 7), (48, 1, 7, 7), {"pads": [3] * 4}))
    return inner_convolutions(forms)


def paired_convolutions():
    """Windows that leave one, two or no taps over from pieces of three, and odd lengths."""
    sizes = ((2, 150, 211), 131, 150), ((1, 200, 701), 200, 100)
    windows = (3, 1, 1), (5, 1, 3), (7, 1, 5), (11, 1, 16), (7, 2, 1), (12, 2, 1)
    forms = [
        (image, (writes, reads, size), {"strides": [stride], "dilations": [apart], "pads": [70, 3]})
        for (image, writes, reads), (size, stride, apart) in itertools.product(sizes, windows)
    ]
    halving = (1, 320, 401), (330, 320, 4), {"strides": [2]}
    return inner_convolutions([*forms, ((1, 290, 200), (270, 290, 3), {}), halving])


def tiled_convolutions():
    """Large enough for Winograd's method. The bias keeps the results away from 0."""
    sizes = [(1, 32, 32, 21, 160), (2, 70, 70, 13, 18), (1, 48, 12, 33, 30), (1, 96, 130, 10, 9)]
    sizes += [(9, 64, 64, 5, 6), (1, 130, 81, 14, 11), (1, 32, 48, 2, 99)]
    sizes = [*sizes, *sizes, (1, 272, 32, 14, 14), (1, 32, 272, 14, 14), (2, 290, 263, 9, 11)]
    paddings = itertools.cycle(([1, 1, 1, 1], [1, 1, 1, 1], [0, 0, 1, 0], [2, 0, 1, 3], [1] * 4))
    for number, (batch, reads, writes, *image) in enumerate(sizes):
        inputs = {"x": random_floats(batch, reads, *image)}
        w = random_floats(writes, reads, 3, 3, seed=1) / np.float32(3 * reads**0.5)
        constants = {"w": w, "shift": np.float32(np.resize([20, -20], writes))}
        before = node("Abs" if number % 3 else "Identity", ["x"], ["c"])
        conv = node("Conv", ["c", *constants], ["p"], pads=next(paddings))
        yield with_epilogue(number, [before, conv], inputs, constants, -3)
    # Only a result that another convolution reads lies channels last, and is finished in registers.
    curves = [node("PRelu", ["a", "slope"], "r"), node("Clip", ["a", "low", "high"], "r")]
    curves += [node("LeakyRelu", "a", "r")]
    for number, channels in enumerate((32, 40, 32, 40, 32, 40)):
        inputs = {"x": random_floats(2, channels, 22, 39) + 5}
        w = np.abs(random_floats(channels, channels, 3, 3, seed=1)) / np.float32(9 * channels)
        constants = {"w": w, "shift": np.float32(np.resize([20, -20], channels))}
        constants |= {"slope": np.resize(np.float32([2, 3, 4]), (channels, 1, 1))}
        constants |= {"low": np.float32(-12), "high": np.float32(29)}
        steps = [
            node("Abs", ["x"], ["c"]),
            node("Conv", ["c", "w", "shift"], ["p"], pads=[1] * 4),
            node("Add", ["p", "c"], ["a"]),
            curves[number // 2],
            node("MaxPool", ["r"], ["y"], kernel_shape=[1, 2]),
        ]
        yield make_model(steps, inputs, constants), inputs, None


def pools(count=40, seed=0):
    random = np.random.default_rng(seed)
    for number, channels in zip(range(count), itertools.cycle((1, 3, 16, 17, 48, 70, 133))):
        is_maximum = number % 2 == 0
        image, window = random_window(random, most_dilation=1 + is_maximum)
        # Negative values show up a padding of zeros in a maximum.
        inputs = {"x": random_floats(2, channels, *image) - 3}
        options = {} if is_maximum else {"count_include_pad": number // 2 % 2}
        pool = node("MaxPool" if is_maximum else "AveragePool", ["c"], ["y"], **window, **options)
        before = node("Identity" if number % 3 else "Floor", ["x"], ["c"])
        yield make_model([before, pool], inputs), inputs, None
    for dtype in (np.int8, np.uint8, np.float16, np.float64):
        x = whole_numbers(1, 5, 20, 21, dtype=np.int8).astype(dtype)
        y = x[..., :20].reshape(1, 5, 10, 2, 10, 2).max(axis=(3, 5))
        yield single("MaxPool", {"x": x}, y, kernel_shape=[2, 2], strides=[2, 2])


def softmax(x, axis=-1):
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


ATTENTION = [
    node("Transpose", ["k"], ["keys"], perm=[0, 1, 3, 2]),
    node("MatMul", ["q", "keys"], ["products"]),
    node("Mul", ["products", "scale"], ["scaled"]),
    node("Add", ["scaled", "mask"], ["scores"]),
    node("Softmax", ["scores"], ["shares"]),
    node("IsNaN", ["shares"], ["is_nan"]),
    node("Where", ["is_nan", "zero", "shares"], ["guarded"]),
    node("MatMul", ["guarded", "v"], ["y"]),
]


def attention(queries, keys, depth, width, key_heads=3):
    """Early queries see only late keys, so whole blocks are masked. The last query sees none."""
    q, k = random_floats(2, 3, queries, depth), random_floats(2, key_heads, keys, depth, seed=1)
    v = random_floats(2, key_heads, keys, width, seed=2)
    hidden = np.arange(keys)[::-1] > 3 * np.arange(queries)[:, None] + keys // 4
    mask = np.where(hidden, -np.inf, random_floats(queries, keys)).astype(np.float32)
    y = softmax(np.float64(q) @ k.swapaxes(2, 3) * 0.25 + mask) @ v
    if queries > 1:
        mask[-1], y[:, :, -1] = -np.inf, 0
    inputs = {"q": q, "k": k, "v": v, "mask": mask}
    constants = {"scale": np.float32(0.25), "zero": np.float32(0)}
    return make_model(ATTENTION, inputs, constants), inputs, [np.float32(y)]


def attentions():
    sizes = [(1, 2, 4, 4), (1, 700, 64, 64), (5, 17, 12, 20), (7, 257, 36, 4), (193, 65, 8, 68)]
    sizes += [(1, 300, 16, 16, 1), (131, 70, 8, 12, 1), (401, 260, 4, 8)]
    return itertools.starmap(attention, [*sizes, (200, 530, 32, 32), (13, 31, 256, 256)])


def normalised(x, axis):
    axes = tuple(range(axis, x.ndim))
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def rows():
    shapes = [(1, 1, 1), (3, 7, 1), (70, 65, 1), (2, 4097, 1), (2, 17001, 1), (1, 2, 5001)]
    shapes.append((1, 2**18 + 5, 1))
    for shape in (*shapes, (5, 9, 17), (2, 300, 70), (3, 5000, 3), (900, 3, 2)):
        x = random_floats(*shape) + 1
        wide = np.float64(x)
        ties = {"x": np.round(x)}
        axes = {"axes": np.int64([1])}
        yield single("Softmax", {"x": x}, np.float32(softmax(wide, 1)), axis=1)
        yield single("LogSoftmax", {"x": x}, np.float32(np.log(softmax(wide, 1))), axis=1)
        scale = {"scale": np.ones(shape[1:], np.float32)}
        yield single("LayerNormalization", {"x": x}, np.float32(normalised(wide, 1)), scale, axis=1)
        yield single("ReduceMean", {"x": x}, np.float32(wide.mean(1, keepdims=True)), axes)
        yield single("ReduceMax", {"x": x - 9}, (x - 9).max(1, keepdims=True), axes)
        yield single(
            "ReduceMin", {"x": x}, x.min((0, 2), keepdims=True), {"axes": np.int64([0, 2])}
        )
        yield single("ReduceMin", {"x": x}, x.min(keepdims=True))
        yield single("ReduceSum", {"x": np.int64(x * 9)}, np.int64(x * 9).sum(keepdims=True))
        yield single("ArgMax", ties, ties["x"].argmax(1, keepdims=True), axis=1)
        yield single("CumSum", ties, ties["x"].cumsum(1), {"axis": np.int64(1)})
        top = node("TopK", ["x", "k"], ["y", "at"], axis=1)
        yield make_model(top, ties, {"k": np.int64([(shape[1] + 2) // 3])}), ties, None


def image_norms():
    """Of channels-last images whose means dwarf their spread, with steps that fold and others."""
    after = {
        "relu": ([node("Relu", "n", "y")], lambda n, x, k: np.maximum(n, 0)),
        "modulated": ([node("Mul", "nk", "y")], lambda n, x, k: n * k),
        "residual": ([node("Add", "nt", "y")], lambda n, x, k: n + x),
        "twice": ([node("Add", "nk", "a"), node("Mul", "an", "y")], lambda n, x, k: (n + k) * n),
    }
    sizes = (1, 8, 8, 70, 71), (3, 37, 37, 9, 8), (2, 70, 10, 33, 35), (1, 640, 32, 8, 13)
    for (batch, channels, groups, *image), (steps, finish) in itertools.product(
        sizes, after.values()
    ):
        raw, bias = random_floats(batch, channels, *image) + 30, random_floats(channels, 1, 1)
        x = raw + bias
        k = random_floats(batch, channels, 1, 1, seed=1)
        scale, shift = random_floats(2, channels, 1, 1, seed=2)
        n = normalised(np.float64(x).reshape(batch, groups, -1), 2).reshape(x.shape) * scale + shift
        norm = node("GroupNormalization", ["c", "scale", "shift"], ["n"], num_groups=groups)
        steps = [
            node("Transpose", "x", "t", perm=[0, 3, 1, 2]),
            node("Add", "tb", "c"),
            norm,
            *steps,
        ]
        inputs = {"x": raw.transpose(0, 2, 3, 1)} | ({"k": k} if "k" in steps[3].input else {})
        model = make_model(
            steps, inputs, {"b": bias, "scale": scale.ravel(), "shift": shift.ravel()}
        )
        yield model, inputs, [np.float32(finish(n, raw, k))]


def extremes():
    """Rows that lie side by side and short ones, with ties, infinities and NaNs, which win."""
    for shape, operator in itertools.product(((2, 37, 531), (300, 21, 1)), ("ArgMax", "ArgMin")):
        x = whole_numbers(*shape)
        x.flat[::97], x.flat[5::211] = np.nan, np.inf
        x[0, :, 0], x[1, :, 0] = np.inf, -np.inf
        y = getattr(x, operator.lower())(1, keepdims=True)
        yield single(operator, {"x": x}, y, axis=1)
    folds = ("Max", np.max), ("Min", np.min)
    for length, (operator, fold) in itertools.product((9, 16, 53), folds):
        x = random_floats(length + 2, length)
        np.fill_diagonal(x, np.nan)
        axes = {"axes": np.int64([1])}
        yield single("Reduce" + operator, {"x": x}, fold(x, 1, keepdims=True), axes)


def functions():
    """Over all magnitudes and the special values, in a length that ends inside a vector."""
    sizes = np.concatenate([np.geomspace(1e-37, 1e37, 1000), np.arange(0, 90, 1 / 16), [np.inf]])
    sizes = np.concatenate([sizes, np.arange(1, 90_000, 97) * np.pi / 2])
    x = np.float32([*sizes, *-sizes, np.nan])
    references = {
        "Exp": np.exp,
        "Log": np.log,
        "Sin": np.sin,
        "Cos": np.cos,
        "Softplus": lambda x: np.logaddexp(0, x),
        "Tanh": np.tanh,
        "Erf": np.vectorize(math.erf),
        "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "Sqrt": np.sqrt,
        "Floor": np.floor,
        "Ceil": np.ceil,
        "Round": np.round,
    }
    with np.errstate(all="ignore"):
        for operator, reference in references.items():
            yield single(operator, {"x": x}, np.float32(reference(np.float64(x))))


def recurrences():
    """Stored weights are packed ahead, and others in the run, unless the sequence is short."""
    layers = (("RNN", 1), ("GRU", 3), ("LSTM", 4))
    for (operator, gates), hidden, steps in itertools.product(layers, (33, 48, 70), (1, 6)):
        x = {"x": random_floats(steps, 2, 9)}
        w = random_floats(2, gates * hidden, 9, seed=1) / 3
        r = random_floats(2, gates * hidden, hidden, seed=2) / np.float32(hidden**0.5)
        constants = {"w": w, "r": r, "start": random_floats(2, 2, hidden, seed=3)}
        reads = ["x", "w", "r", "", "", "start"]
        step = node(operator, reads, ["y"], hidden_size=hidden, direction="bidirectional")
        inputs = x if hidden == 70 else x | {"r": constants.pop("r")}
        yield make_model(step, inputs, constants), inputs, None


def batched_recurrences():
    """Examples of different lengths share a task, and the last task has fewer."""
    layers = (
        ("RNN", 1, {"activations": ["Relu", "Softsign"]}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1, "clip": 0.7}),
        ("LSTM", 4, {}),
        ("LSTM", 4, {"input_forget": 1}),
    )
    sizes = ((5, 53, 19), (2, 7, 32), (1, 1, 48), (4, 3, 144))
    for (operator, gates, options), (steps, batch, hidden) in itertools.product(layers, sizes):
        lengths = np.int32(steps - np.arange(batch) % steps)
        inputs = {"x": random_floats(steps, batch, 9), "lengths": lengths}
        constants = {
            "w": random_floats(2, gates * hidden, 9, seed=1) / 3,
            "r": random_floats(2, gates * hidden, hidden, seed=2) / np.float32(hidden**0.5),
            "b": random_floats(2, 2 * gates * hidden, seed=3),
        }
        reads, results = ["x", "w", "r", "b", "lengths"], ["y", "output"]
        if operator == "LSTM":
            constants["peepholes"] = random_floats(2, 3 * hidden) * (batch % 3 == 1)
            reads, results = [*reads, "", "", "peepholes"], [*results, "cell"]
        both = {"hidden_size": hidden, "direction": "bidirectional"}
        step = node(operator, reads, results, **both, **options)
        yield make_model(step, inputs, constants), inputs, None


# An image, and a window with its strides and dilations.
PLANAR_WINDOWS = (
    ((4500,), (31,), (1,), (1,)),
    ((900,), (13,), (4,), (6,)),
    ((70, 67), (9, 7), (1, 1), (1, 1)),
    ((41, 75), (3, 5), (2, 3), (1, 1)),
    ((40, 70), (2, 2), (2, 2), (1, 1)),
    ((30, 90), (1, 2), (3, 5), (1, 1)),
    ((33, 45), (3, 4), (2, 2), (2, 3)),
    ((9, 12, 37), (3, 2, 3), (2, 1, 1), (1, 2, 1)),
)


def planar_window(sizes, strides, dilations):
    pads = [size // 2 for size in sizes] + [size // 3 for size in sizes]
    return {"kernel_shape": sizes, "strides": strides, "dilations": dilations, "pads": pads}


def planar_pools():
    forms = itertools.product(PLANAR_WINDOWS, ("MaxPool", "AveragePool"), (1, 2, 19))
    for (image, *window), operator, channels in forms:
        x = whole_numbers(2, channels, *image) * whole_numbers(*image) - 5
        yield single(operator, {"x": x}, **planar_window(*window))
    for dtype in (np.int8, np.float64):
        x = (random_floats(1, 2, 40, 50) * 30).astype(dtype)
        yield single("MaxPool", {"x": x}, kernel_shape=[7, 6], pads=[3, 2, 1, 0])
    # A window that holds a NaN gives NaN, and no other does.
    x = random_floats(1, 1, 30, 40)
    x[0, 0, 11, 39] = np.nan
    y = np.lib.stride_tricks.sliding_window_view(x, (5, 7), (2, 3)).max((4, 5))
    yield single("MaxPool", {"x": x}, y, kernel_shape=[5, 7])


def planar_convolutions():
    """The channels are groups, and the inputs and outputs of each. Some are stored last."""
    channels = ((1, 1, 1), (2, 1, 1), (1, 5, 2), (19, 2, 1), (3, 1, 2))
    forms = itertools.product(PLANAR_WINDOWS, channels)
    for number, ((image, *window), (groups, ins, outs)) in enumerate(forms):
        x = {"x": whole_numbers(2, groups * ins, *image)}
        w = {"w": whole_numbers(groups * outs, ins, *window[0], seed=1)}
        before = node("Neg" if number % 2 else "Identity", ["x"], ["c"])
        conv = node("Conv", ["c", "w"], ["p"], group=groups, **planar_window(*window))
        yield with_epilogue(number, [before, conv], x, w, -1 - len(image))


def narrow_convolutions():
    """They are planar on the wider instruction sets, and one feeds another."""
    for outs in range(3, 9):
        x = {"x": whole_numbers(1, 20, 23, 30)}
        w = {"v": whole_numbers(5 * outs, 4, 3, 2), "w": whole_numbers(outs, 5 * outs, 1, 3)}
        steps = [node("Conv", ["x", "v"], ["c"], group=5), node("Conv", ["c", "w"], ["y"])]
        yield make_model(steps, x, w), x, None


def takes():
    """Indices that are neighbours, near one another, backwards, and anywhere."""
    random = np.random.default_rng(0)
    steps = (1, 0.5, 2, 3.9, 4.5, -1)
    lists = [np.int64(np.arange(77) * step) for step in steps] + [random.integers(-400, 400, 77)]
    lists += [np.r_[5:37, 36:0:-1, 340:400], np.r_[0, 2, 1, 3:40]]
    for indices, dtype in itertools.product(lists, (np.float32, np.int64, np.uint8)):
        x = random.integers(0, 256, (5, 400)).astype(dtype)
        yield single("Gather", {"x": x, "at": indices}, x[:, indices], axis=1)
        each = np.int32(indices + np.arange(5)[:, None] % 2 * -1)
        yield single("GatherElements", {"x": x, "at": each}, np.take_along_axis(x, each, 1), axis=1)
        across = np.int32(random.integers(0, 5, (3, len(indices))))
        x = x[:, : len(indices)]
        yield single("GatherElements", {"x": x, "at": across}, np.take_along_axis(x, across, 0))
    # The rows are neighbours in memory, or their indices are, but for a few.
    for rows in (3, 12, 37):
        x, at = random_floats(400, rows), random.integers(0, 400, 77)
        steps = [node("Gather", ["x", "at"], ["g"]), node("Transpose", ["g"], ["y"])]
        yield make_model(steps, {"x": x, "at": at}), {"x": x, "at": at}, [x[at].T]
        yield single("Gather", {"x": x, "at": at}, x[at])
        x, at = random_floats(400), np.minimum(at + np.arange(rows)[:, None], 399)
        yield single("Gather", {"x": x, "at": at}, x[at])
    x = random_floats(3, 21, 300)
    for mode in ("constant", "reflect", "edge", "wrap"):
        y = np.pad(x, ((0, 0), (2, 1), (3, 19)), mode)
        yield single("Pad", {"x": x}, y, {"pads": np.int64([0, 2, 3, 0, 1, 19])}, mode=mode)
    for step in (2, 3, 4):
        bounds = zip(("starts", "ends", "axes", "steps"), (3, 300, 2, step), strict=True)
        yield single("Slice", {"x": x}, x[..., 3::step], {k: np.int64([v]) for k, v in bounds})
    for dtype in (np.uint8, np.int16):
        x = random.integers(0, 30_000, (75, 45)).astype(dtype)
        yield single("Transpose", {"x": x}, x.T)
    for planes in (2, 3, 4):
        x = random_floats(planes, 701)
        yield single("Transpose", {"x": x}, x.T)


def scatters():
    random = np.random.default_rng(0)
    forms = itertools.product(("add", "mul", "min", "max"), (np.float32, np.int64), (0, 1))
    for reduction, dtype, axis in forms:
        inputs = {
            "x": whole_numbers(50, 70, dtype=dtype),
            "at": random.integers(-50, 50, (50, 70)),
            "updates": whole_numbers(50, 70, dtype=dtype, seed=1),
        }
        yield single("ScatterElements", inputs, axis=axis, reduction=reduction)
    for width in (5, 16, 45, 150):
        sizes = {"image": np.int64([7, width]), "window": np.int64([3, 3])}
        yield single("Col2Im", {"x": whole_numbers(2, 45, 7 * width)}, None, sizes, pads=[1] * 4)
    inputs = {"x": whole_numbers(9, 4, 70), "i": np.int64([7, -9, 2]).reshape(3, 1, 1)}
    inputs |= {"u": whole_numbers(3, 4, 70, seed=1)}
    nodes = [
        node("Shape", "u", "s"),
        node("Expand", "is", "e"),
        node("ScatterElements", "xeu", "y"),
    ]
    yield make_model(nodes, inputs), inputs, None
    for reduction, dtype in itertools.product(("add", "mul", "max"), (np.float32, np.int64)):
        inputs = {"x": whole_numbers(6, 37, dtype=dtype), "at": random.integers(-6, 6, (20, 1))}
        inputs |= {"updates": whole_numbers(20, 37, dtype=dtype, seed=1)}
        yield single("ScatterND", inputs, reduction=reduction)


def orders():
    """Rows for the heap and for the sort, with ties, both zeros and NaNs, which rank highest."""
    random = np.random.default_rng(0)
    sizes = ((9000, 1), (9000, 70), (9000, 9000), (300, 5), (300, 40))
    for (length, k), dtype, sign in itertools.product(sizes, (np.float32, np.int64), (1, -1)):
        x = random.integers(-2000, 2000, (3, length)).astype(dtype)
        if dtype == np.float32:
            x[1, ::50], x[2, ::7], x[2, 1::7] = np.nan, -0.0, 0.0
        at = np.argsort(-sign * np.nan_to_num(x, nan=1e9), 1, stable=True)[:, :k]
        step = node("TopK", ["x", "k"], ["y", "at"], largest=int(sign > 0))
        model = make_model(step, {"x": x}, {"k": np.int64([k])})
        yield model, {"x": x}, [np.take_along_axis(x, at, 1), at]
    for shape, dtype in itertools.product(((2, 9, 1100), (3, 700, 9)), (np.float32, np.int64)):
        x = whole_numbers(*shape, dtype=dtype)
        yield single("CumSum", {"x": x}, x.cumsum(1), {"axis": np.int64(1)})


def integer_maps():
    for dtype in (np.int32, np.int64):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = np.array([low, low + 1, -(2**24) - 1, -7, -1, 1, 2, 7, 2**24 + 1, high - 1, high])
        a, b = (each.ravel().astype(dtype) for each in np.meshgrid(values, values))
        pair = {"a": a, "b": b}
        with np.errstate(over="ignore"):
            rest = np.fmod(a, b)
            yield single("Div", pair, (a - rest) // b)
        yield single("Mod", pair, rest, fmod=1)
        results = {"Add": a + b, "Sub": a - b, "Min": np.minimum(a, b), "Max": np.maximum(a, b)}
        results |= {"Equal": a == b, "Less": a < b, "LessOrEqual": a <= b}
        for operator, y in results.items():
            yield single(operator, pair, y)
        yield single("Where", {"c": a < 2, **pair}, np.where(a < 2, a, b))
        yield single("Cast", {"a": a}, a.astype(np.int32), to=6)
        yield single("Cast", {"a": a}, a.astype(np.int64), to=7)


def idioms():
    """Steps that run as one loop, and some that only look like them."""
    x = np.float32([*np.arange(-12, 12, 1 / 128), -1e30, 1e30, np.inf, np.nan])
    gate = 1 + np.vectorize(math.erf)(np.float64(x) / 2**0.5)
    numbers = {"root": 2**0.5, "one": 1, "half": 0.5, "two": 2}
    constants = {name: np.float32(number) for name, number in numbers.items()}
    yield single("Gelu", {"x": x}, np.float32(x * gate / 2))
    values = {"x": x, "gate": gate, **numbers}
    orders = [*itertools.permutations(("x", "gate", "half")), ("x", "gate", "one")]
    for a, b, c in (*orders, ("x", "half", "two"), ("gate", "gate", "half")):
        steps = [
            node("Div", ["x", "root"], ["scaled"]),
            node("Erf", ["scaled"], ["erf"]),
            node("Add", ["erf", "one"], ["gate"]),
            node("Mul", [a, b], ["inner"]),
            node("Mul", ["inner", c], ["y"]),
        ]
        y = np.float32(values[a] * values[b] * values[c])
        yield make_model(steps, {"x": x}, constants, ["y"]), {"x": x}, [y]
    wide = np.float64(x)
    steps = [node("Sigmoid", ["x"], ["gate"]), node("Mul", ["gate", "x"], ["y"])]
    yield make_model(steps, {"x": x}), {"x": x}, [np.float32(wide * (1 + np.tanh(wide / 2)) / 2)]
    yield single("HardSwish", {"x": x}, np.float32(wide * np.clip(wide / 6 + 0.5, 0, 1)))
    yield single("LeakyRelu", {"x": x}, np.where(x < 0, x / 4, x), alpha=0.25)
    steps = [node("Mul", ["x", "two"], "m"), node("Add", ["m", "one"], "a"), node("Relu", "a", "y")]
    yield make_model(steps, {"x": x}, constants), {"x": x}, [np.maximum(2 * x + 1, 0)]
    limits = {"low": np.float32(-3), "high": np.float32(4)}
    yield single("Clip", {"x": x}, np.clip(x, -3, 4), limits)
    codes = np.clip(np.round(x[:-1] * 16) + 3, -128, 127)
    parameters = {"scale": np.float32(1 / 16), "zero": np.int8(3)}
    yield single("QuantizeLinear", {"x": x[:-1]}, np.int8(codes), parameters)
    parameters["zero"] = np.uint8(131)
    yield single("QuantizeLinear", {"x": x[:-1]}, np.uint8(codes + 128), parameters)


def conversions():
    """Every float16, and the floats at and beside the middle between each two."""
    halves = np.arange(2**16 - 1, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        exact = np.float32(halves)
        middles = (exact[1:] + exact[:-1]) / 2
        beside = [np.nextafter(middles, np.float32(end)) for end in (-np.inf, np.inf)]
        floats = np.concatenate([exact, middles, *beside, np.float32([65519.9, 65520, 1e30])])
        yield single("Cast", {"x": halves}, exact, to=1)
        yield single("Cast", {"x": floats}, np.float16(floats), to=10)


def small_matmuls():
    """Batches whose results share a task, with transposed and repeated operands too."""
    shapes = [((301, 4, 4), (301, 4, 4)), ((5, 7, 1, 3), (5, 7, 3, 2)), ((20, 16, 32), (20, 32, 8))]
    shapes += [((9, 1, 5, 3), (6, 3, 7)), ((40, 7, 2), (3, 40, 2, 1)), ((11, 13, 9), (11, 9, 17))]
    for number, (left, right) in enumerate(shapes):
        a, b = whole_numbers(*left), whole_numbers(*right, seed=1)
        yield with_epilogue(number, [node("MatMul", ["x", "w"], ["p"])], {"x": a, "w": b}, {}, -1)
        yield single("MatMul", {"a": np.float16(a), "b": np.float16(b)}, np.float16(a @ b))
    a, b = whole_numbers(50, 6, 5), whole_numbers(50, 7, 6)
    yield single("Einsum", {"a": a, "b": b}, equation="bki,bjk->bij")


def borders():
    """Pads of a large input, and of an image that lies channels last between convolutions."""
    x = whole_numbers(2, 16, 23, 29)
    filters = {"w": whole_numbers(16, 16, 1, 1), "v": whole_numbers(16, 16, 3, 3, seed=1)}
    amounts = ([0, 0, 1, 1, 0, 0, 1, 1], [0, 0, 22, 0, 0, 0, 3, 28], [1, 0, 0, 2, 0, 0, 5, 0])
    for mode, pads in itertools.product(("constant", "reflect", "edge", "wrap"), amounts):
        widths = list(zip(pads[:4], pads[4:], strict=True))
        for dtype in (np.float32, np.int8):
            more = {"constant_values": 7} if mode == "constant" else {}
            constants = {"pads": np.int64(pads), "fill": dtype(7)}
            expected = np.pad(x.astype(dtype), widths, mode, **more)
            yield single("Pad", {"x": x.astype(dtype)}, expected, constants, mode=mode)
        nodes = [node("Conv", "xw", "a"), node("Relu", "a", "r"), node("Pad", "rp", "b", mode=mode)]
        nodes += [node("Conv", "bv", "y"), node("Add", "rx", "z")]
        yield make_model(nodes, {"x": x}, filters | {"p": np.int64(pads)}), {"x": x}, None


def narrow_transposes():
    for dtype, shape in itertools.product((np.uint8, np.int16), ((16, 16), (17, 45), (130, 67))):
        x = np.arange(math.prod(shape)).reshape(shape).astype(dtype)
        yield single("Transpose", {"x": x}, x.T)


def reshaped_outputs():
    """A tensor that lies in an output's buffer, where other kernels read it."""
    inputs = {"x": whole_numbers(40, 3, 8), "u": whole_numbers(5, 3, 8, seed=1)}
    constants = {"i": np.int64([[3], [39], [0], [-2], [17]]), "f": np.int64([-1, 12])}
    constants |= {"r": np.int64([2, 1, 3])}
    rest = [node("Reshape", "sf", "y"), node("Flatten", "s", "z"), node("Abs", "s", "w")]
    for first in (
        node("ScatterND", "xiu", "s"),
        node("Concat", "xu", "s", axis=0),
        node("Tile", "xr", "s"),
    ):
        given = {name: x for name, x in inputs.items() if name in first.input}
        for nodes in ([first, *rest[:1]], [first, *rest]):
            yield make_model(nodes, given, constants), given, None


def samples():
    """Weighted sums of a table's rows. An infinite pixel beside the edge must not leak outside."""
    for channels, dtype in ((16, np.int32), (70, np.int64), (300, np.int64)):
        inputs = {"i": np.random.default_rng(0).integers(-50, 50, (9, 13), dtype)}
        constants = {"t": whole_numbers(50, channels), "a": np.int64([1])}
        bag = [node("Gather", "ti", "g"), node("ReduceSum", "ga", "y")]
        yield make_model(bag, inputs, constants), inputs, None
        inputs |= {"w": whole_numbers(9, 13, 1)}
        bag[1:] = node("Mul", "wg", "m"), node("ReduceSum", "ma", "y", keepdims=0)
        yield make_model(bag, inputs, constants), inputs, None
    x, grid = random_floats(2, 37, 6, 7), 1.3 * np.tanh(random_floats(2, 9, 11, 2))
    for mode, padding in (("linear", "zeros"), ("linear", "reflection"), ("cubic", "zeros")):
        yield single("GridSample", {"x": x, "grid": grid}, mode=mode, padding_mode=padding)
    outside = {"x": np.full_like(x, np.inf), "grid": np.full_like(grid, 3)}
    yield single("GridSample", outside, np.zeros((2, 37, 9, 11), np.float32))
    moved = {"x": x, "w": random_floats(5, 37, 3, 3), "offsets": random_floats(2, 18, 4, 5)}
    yield single("DeformConv", moved)
    boxes = np.float32([[0, 0, 6, 5], [-3, 1, 2, 9], [2.5, 2.5, 3, 3]])
    regions = {"x": x, "boxes": boxes, "images": np.int64([1, 0, 1])}
    yield single("RoiAlign", regions, output_height=7, output_width=5, sampling_ratio=2)
    constants = {"roi": np.float32([]), "scales": np.float32([1, 1, 0.25, 0.5])}
    image = {"x": random_floats(1, 2, 36, 150)}
    yield single("Resize", image, None, constants, mode="linear", antialias=1, exclude_outside=1)


def quantised_ties():
    """Quotients at and beside each half, which a product with the reciprocal rounds wrongly."""
    halves = np.arange(-300, 300, dtype=np.float32) + np.float32(0.5)
    for scale in np.float32([0.1, 3, 0.0235, 1 / 255, 2 - 2**-23, 7e-25, 9e20]):
        near = (halves * scale).view(np.int32) + np.arange(-3, 4, dtype=np.int32)[:, None]
        x = np.append(near.view(np.float32), np.float32([np.inf, -np.inf, 3e38, 1e-44, 0]))
        for zero in (np.uint8(0), np.uint8(131), np.int8(-7)):
            limits = np.iinfo(zero.dtype)
            with np.errstate(over="ignore"):
                y = np.clip(np.rint(x / scale) + zero, limits.min, limits.max).astype(zero.dtype)
            yield single("QuantizeLinear", {"x": x}, y, {"scale": scale, "zero": zero})


def byte_recurrences():
    """DynamicQuantizeLSTM, against an LSTM with the same weights as floats."""
    forms = ((8, 1, 5), (24, 2, 1), (136, 1, 4), (136, 3, 5), (136, 17, 3), (400, 1, 3))
    for number, (hidden, batch, steps) in enumerate(forms):
        random = np.random.default_rng(number)
        ways, dtype = 2 - number % 3 // 2, (np.int8, np.uint8)[number % 2]
        shape = (ways, 4 * hidden) if number % 4 < 2 else (ways,)
        constants, weights = {}, {}
        for name, rows in (("w", 16), ("r", hidden)):
            integers = random_bytes(random, (ways, rows, 4 * hidden), dtype)
            scale = np.float32(random.uniform(5e-4, 1e-3, shape))
            zero = np.full(shape, 120 if dtype == np.uint8 else 0, dtype)
            constants |= {name: integers, f"{name}_scale": scale, f"{name}_zero": zero}
            centred = np.float32(integers) - zero.reshape(ways, 1, -1)
            weights[name] = (centred * scale.reshape(ways, 1, -1)).transpose(0, 2, 1)
        inputs = {"x": random_floats(steps, batch, 16)}
        form = {"hidden_size": hidden, "direction": ("reverse", "bidirectional")[ways - 1]}
        floats = make_model(node("LSTM", "xwr", "y", **form), inputs, weights)
        names = [*"xwr", *[""] * 5, "w_scale", "w_zero", "r_scale", "r_zero"]
        step = node("DynamicQuantizeLSTM", names, "y", domain="com.microsoft", **form)
        yield make_model(step, inputs, constants), inputs, onnxruntime_outputs(floats, inputs)


FAMILIES = {
    matmuls: EXACT,
    small_matmuls: EXACT,
    integer_products: EXACT,
    byte_matmuls: EXACT,
    byte_convolutions: EXACT,
    dequantised_products: EXACT,
    coded_matmuls: EXACT,
    coded_infinities: EXACT,
    convolutions: EXACT,
    padded_convolutions: EXACT,
    dilated_convolutions: EXACT,
    depthwise_convolutions: EXACT,
    paired_convolutions: EXACT,
    leaky_sequences: EXACT,
    mask_counts: EXACT,
    outliers: EXACT,
    non_finite_windows: EXACT,
    masked_filters: EXACT,
    tiled_convolutions: ("--rtol", 1e-5, "--atol", 0),
    idioms: ("--rtol", 5e-7, "--atol", 1e-6),
    conversions: EXACT,
    pools: ("--rtol", 1e-5),
    planar_pools: ("--rtol", 1e-6, "--atol", 0),
    planar_convolutions: EXACT,
    narrow_convolutions: EXACT,
    takes: EXACT,
    borders: EXACT,
    narrow_transposes: EXACT,
    reshaped_outputs: EXACT,
    samples: ("--rtol", 1e-5, "--atol", 2e-5),
    quantised_ties: EXACT,
    byte_recurrences: ("--rtol", 1e-5, "--atol", 1e-5),
    scatters: EXACT,
    orders: EXACT,
    integer_maps: EXACT,
    batched_recurrences: ("--rtol", 1e-5, "--atol", 1e-5),
    attentions: ("--rtol", 1e-5),
    recurrences: ("--rtol", 1e-5),
    rows: ("--rtol", 1e-5, "--atol", 1e-6),
    image_norms: ("--rtol", 1e-5, "--atol", 1e-4),
    extremes: EXACT,
    functions: ("--rtol", 5e-7, "--atol", 1e-44),
}
