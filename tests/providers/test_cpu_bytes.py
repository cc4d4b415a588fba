"""Quantised networks on the CPU: requantising, depthwise sums, and the passes that keep bytes.

The scales are powers of two or small multiples of one, so that all sums are exact, and many results
are ties.
"""

import functools
import itertools
import re

import numpy as np
import pytest

from browser_cases import WASM, run_folders
from cpu_cases import (
    EXACT,
    available_instruction_sets,
    node,
    packed_fields,
    random_bytes,
    random_window,
    single,
)
from support import CPU, check_case, make_model, tenon, write_case


class Network:
    """Builds a model in QDQ form."""

    def __init__(self, seed, dtype, *shape):
        self.random = np.random.default_rng(seed)
        self.dtype, self.nodes, self.constants = dtype, [], {}
        self.inputs = {"x": random_bytes(self.random, shape, dtype)}

    def __call__(self, operator, *operands, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.nodes.append(node(operator, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.float32(value) if isinstance(value, float) else value
        return name

    def zero(self, shift=0):
        return self.dtype(np.iinfo(self.dtype).min + 120 + shift)

    def start(self):
        return self("DequantizeLinear", "x", 0.5, self.zero())

    def through_bytes(self, x, scale, shift=0):
        quantised = self("QuantizeLinear", x, scale, self.zero(shift))
        return self("DequantizeLinear", quantised, scale, self.zero(shift))

    def conv(self, x, *shape, **attributes):
        scales = np.float32(self.random.choice([0.25, 0.5], shape[0]))
        zeros = self.random.integers(-2, 3, shape[0], np.int8) * np.int8(shape[0] % 2)
        w = self(
            "DequantizeLinear", random_bytes(self.random, shape, np.int8, 5), scales, zeros, axis=0
        )
        return self("Conv", x, w, np.float32(self.random.integers(-9, 9, shape[0])), **attributes)

    def case(self):
        self.nodes[-1].output[0] = "y"
        return make_model(self.nodes, self.inputs, self.constants), self.inputs, None


def gated(net, x):
    x = net.through_bytes(x, 4.0)
    gate = net.through_bytes(net("HardSigmoid", x, alpha=1 / 512), 1 / 128, -120)
    return net("QuantizeLinear", net("Mul", x, gate), 3.0, net.zero(-100))


ENDINGS = (
    lambda net, x: net("QuantizeLinear", x, 6.0, net.zero()),
    lambda net, x: net("QuantizeLinear", net("Relu", x), 1.0),
    lambda net, x: net("QuantizeLinear", net("Clip", x, -45.0, 303.0), 6.0, net.zero(9)),
    lambda net, x: net("QuantizeLinear", x, -4.0, net.zero()),
    lambda net, x: net("Add", net.through_bytes(x, 8.0), x),
    lambda net, x: net("Transpose", net("QuantizeLinear", x, 2.0, net.zero())),
    lambda net, x: net("DequantizeLinear", gated(net, x), 3.0, net.zero()),
    lambda net, x: net("Neg", x),
    gated,
)


def convolutions():
    sizes = [(3, 16, 1), (8, 5, 1), (20, 37, 1), (5, 150, 1)]
    sizes += [(channels, channels, channels) for channels in (2, 16, 21, 200)]
    for seed, (size, ending) in enumerate(itertools.product(sizes, ENDINGS)):
        reads, writes, groups = size
        image, window = random_window(np.random.default_rng(seed))
        net = Network(seed, (np.uint8, np.int8)[seed % 2], 1 + seed % 3 // 2, reads, *image)
        kernel = window["kernel_shape"]
        ending(net, net.conv(net.start(), writes, reads // groups, *kernel, group=groups, **window))
        yield net.case()


def operators():
    for seed, (channels, groups) in enumerate([(24, 1), (24, 24), (7, 7), (130, 130), (19, 1)] * 2):
        net = Network(seed, np.uint8, 1, channels, 23, 18)
        w = random_bytes(net.random, (channels, channels // groups, 3, 3), np.uint8)
        scales = np.float32(net.random.choice([1, 2], channels if seed % 2 else ())) / 512
        bias = net.random.integers(-9999, 9999, channels, np.int32)
        operands = "x", 0.5, net.zero(), w, scales, np.uint8(99), 0.25, net.zero(5), bias
        y = net("QLinearConv", *operands[: 8 + seed // 5], group=groups, pads=[1] * 4)
        if seed % 3 == 0:
            gated(net, net("DequantizeLinear", y, 4.0, net.zero()))
        yield net.case()


def depthwise_lines():
    """The usual windows, with sums as large as bytes can make them."""
    forms = ((3, 1, 1), (3, 2, 1), (5, 1, 2), (5, 2, 1), (7, 1, 1))
    for seed, (form, channels) in enumerate(itertools.product(forms, (16, 45, 1000))):
        size, stride, dilation = form
        net = Network(seed, np.uint8, 1 + seed % 2, channels, 9, 37 if channels > 16 else 11)
        net.inputs["x"][:, 0] = 255
        w = random_bytes(net.random, (channels, 1, size, size), np.uint8)
        w[0] = 0
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [size // 2] * 4}
        # A transposed image lies channels last.
        net.inputs["x"] = net.inputs["x"].transpose(0, 2, 3, 1).copy()
        x = net("Transpose", "x", perm=[0, 3, 1, 2])
        net("ConvInteger", x, w, np.uint8(seed % 3), np.uint8(255), group=channels, **window)
        yield net.case()


def joined(dtype):
    """As in a detector's neck: parts of a layer, an enlarged one and a plain float."""
    net = Network(0, dtype, 1, 40, 6, 9)
    x = net.start()
    halves = (net("Slice", x, *np.int64([[first], [first + 20], [1]])) for first in (0, 20))
    parts = [net.through_bytes(half, scale) for half, scale in zip(halves, (0.5, 3.0), strict=True)]
    whole = net.through_bytes(net("Concat", *parts, net("Abs", x), axis=1), 0.75, 4)
    large = net("Resize", whole, "", np.float32([1, 1, 1.5, 2.5]))
    net("QuantizeLinear", large, 1.5, net.zero())
    return net.case()


def lone_gate(dtype):
    net = Network(1, dtype, 3, 500)
    gated(net, net("DequantizeLinear", "x", 4.0, net.zero()))
    return net.case()


def chains():
    for dtype in (np.uint8, np.int8):
        yield joined(dtype)
        yield lone_gate(dtype)
        net = Network(2, dtype, 700, 3)  # to the other type, and back
        other = np.int8(3) if dtype == np.uint8 else np.uint8(3)
        x = net("DequantizeLinear", net("QuantizeLinear", net.start(), 0.25, other), 0.25, other)
        net("QuantizeLinear", net("Transpose", x), 0.75, net.zero())
        yield net.case()


def rounded(x, block):
    """As accuracy_level 4 allows: each block is rounded to 127 steps on either side of 0."""
    blocks = x.reshape(len(x), -1, block)
    steps = np.maximum(abs(blocks).max(-1, keepdims=True) / 127, 2.0**-20)
    return (np.rint(blocks / steps) * steps).reshape(x.shape)


def rounded_matmuls():
    shapes = [(1, 256, 3), (2, 1024, 130), (3, 256, 65), (7, 512, 1100), (101, 256, 70)]
    for seed, ((m, k, n), block) in enumerate(itertools.product(shapes, (16, 32, 128))):
        random = np.random.default_rng(seed)
        codes = random.integers(0, 16, (n, k // block, block))
        zeros = random.integers(0, 16, (n, k // block)) if seed % 2 else np.full((n, 1), 8)
        scales = np.float32(random.choice([-0.5, 1], (n, k // block)))
        constants = {"w": packed_fields(codes, 4), "scales": scales}
        constants |= {"zeros": packed_fields(zeros, 4)} if seed % 2 else {}
        x = np.float32(random.integers(-254, 255, (m, k)) / 2)
        x[:, ::block], x[0, :block] = 127, 0
        x[:, -block:] /= 2
        w = ((codes - zeros[..., None]) * scales[..., None]).reshape(n, k)
        form = {"K": k, "N": n, "block_size": block, "accuracy_level": 4, "domain": "com.microsoft"}
        yield single(
            "MatMulNBits", {"x": x}, np.float32(rounded(x, block) @ w.T), constants, **form
        )


FAMILIES = convolutions, operators, depthwise_lines, chains


@pytest.fixture(scope="module")
def cases_of(tmp_path_factory):
    @functools.cache
    def write(family):
        folder = tmp_path_factory.mktemp(family.__name__)
        return [write_case(folder / str(number), *case) for number, case in enumerate(family())]

    return write


@pytest.mark.parametrize("isa", available_instruction_sets())
@pytest.mark.parametrize("family", FAMILIES)
def test_quantised_layers_are_exact(cases_of, family, isa):
    for threads in (1, 3):
        check_case(cases_of(family), CPU, "--set", f"cpu.isa={isa}", "--threads", threads, *EXACT)


@pytest.mark.parametrize("isa", available_instruction_sets()[1:])
def test_accuracy_level_4_rounds_each_block_of_the_rows(cases_of, isa):
    for threads in (1, 3):
        flags = "--set", f"cpu.isa={isa}", "--threads", threads, *EXACT
        check_case(cases_of(rounded_matmuls), CPU, *flags)


@pytest.mark.browser
def test_quantised_layers_are_right_on_wasm(browser, cases_of):
    results = run_folders(browser, [case for each in FAMILIES for case in cases_of(each)], WASM)
    assert [f"{each['name']}: {each['message']}" for each in results if not each["passed"]] == []


def schedule(folder, case):
    return tenon("info", write_case(folder, *case), "--dump=schedule", *CPU.flags).stdout


def test_a_function_of_one_byte_is_one_lookup(tmp_path):
    text = schedule(tmp_path, lone_gate(np.int8))
    assert (text.count("kernel "), text.count("= take"), text.count("float32")) == (1, 1, 0)


def test_a_concat_and_a_resize_move_bytes(tmp_path):
    text = schedule(tmp_path, joined(np.uint8))
    assert "uint8" in re.findall(r"output b\d+ (\w+)", text)
    assert "float32[1," not in text


def test_a_depthwise_convolution_reads_bytes(tmp_path):
    net = Network(0, np.uint8, 1, 32, 9, 9)
    net.conv(net.start(), 32, 1, 3, 3, group=32)
    assert re.search(r"conv groups=32 .* int8 accumulator=int32", schedule(tmp_path, net.case()))
