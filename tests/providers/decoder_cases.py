"""Models for the kernels of a decoder's step."""

import ml_dtypes
import numpy as np

from kernel_cases import Graph
from support import random_floats


def n_bits(g, x, depth, columns, bits=4, block=32, zero_points=None):
    blocks, random = depth // block, np.random.default_rng(len(g.weights))
    codes = random.integers(0, 256, (columns, blocks, block * bits // 8), np.uint8)
    inputs = [x, g.fixed(codes), g.weight(columns * blocks)]
    if zero_points == "packed":
        inputs.append(g.fixed(random.integers(0, 256, columns * -(-blocks * bits // 8), np.uint8)))
    elif zero_points:
        inputs.append(g.weight(columns * blocks))
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return g.add("MatMulNBits", *inputs, domain="com.microsoft", **sizes)


def dequantised(g, x, depth, columns, dtype, block, has_zero_points):
    """Identity keeps ONNX Runtime from quantising the activations too."""
    limits, random = ml_dtypes.iinfo(dtype), np.random.default_rng(len(g.weights))
    shape = (depth // block, columns) if block else (columns,)
    codes, zeros = (
        random.integers(limits.min, limits.max + 1, size).astype(dtype)
        for size in ((depth, columns), shape)
    )
    inputs = [g.fixed(codes), g.weight(*shape), *[g.fixed(zeros)] * has_zero_points]
    weights = g.add("DequantizeLinear", *inputs, axis=0 if block else 1, block_size=block)
    return g.add("MatMul", x, g.add("Identity", weights))


def packed_products(folder, rows):
    g = Graph()
    x = g.input(rows, 352)
    g.add("Add", n_bits(g, x, 352, 132), g.input(rows, 132))
    n_bits(g, x, 352, 101, zero_points="packed")
    n_bits(g, x, 352, 100, block=16, zero_points="floats")
    n_bits(g, x, 352, 100, bits=8, zero_points="packed")
    dequantised(g, x, 352, 100, ml_dtypes.int4, 32, True)
    dequantised(g, x, 352, 102, np.int8, 0, False)
    dequantised(g, x, 352, 300, np.uint8, 0, False)
    return g.write(folder)


def gated_layers(folder, rows):
    """As PyTorch's exporter spells them, with an RMS norm in pieces."""
    g = Graph()
    x = g.input(1, rows, 352)
    squares = g.add("ReduceMean", g.add("Mul", x, x), g.fixed([-1]))
    root = g.add("Sqrt", g.add("Add", squares, g.fixed(np.float32(0.25))))
    normed = g.add("Mul", g.weight(352), g.add("Div", x, root))
    for product in (
        lambda: g.add("MatMul", normed, g.weight(352, 70)),
        lambda: g.add("MatMul", x, g.weight(352, 1200)),
        lambda: n_bits(g, normed, 352, 132),
        lambda: n_bits(g, x, 352, 101, zero_points="packed"),
    ):
        gate = product()
        g.add("Sub", g.add("Mul", gate, g.add("Sigmoid", gate)), product())
    return g.write(folder)


def grouped_products(folder):
    """A token, whose experts' results are summed, and sorted rows with float weights."""
    g = Graph()
    form = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "domain": "com.microsoft"}
    form["normalize_routing_weights"] = 1
    layers = [(g.fixed(np.full((4, n, 16), 7, np.uint8)), g.weight(4, n)) for n in (64, 32)]
    g.add("QMoE", g.input(1, 32), g.input(1, 4), *layers[0], "", *layers[1], **form)
    g.add(
        "MoE", g.input(70, 32), g.input(70, 4), g.weight(4, 64, 32), "", g.weight(4, 32, 32), **form
    )
    return g.write(folder)


def lone_queries(folder, keys):
    g = Graph()
    for queries, head, value in ((1, 64, 64), (3, 8, 4), (2, 80, 72), (1, 256, 256)):
        mask = np.where(random_floats(queries, keys) > 0.5, -np.inf, 0).astype(np.float32)
        mask[0, : keys // 2] = -np.inf  # so that whole parts are hidden
        turned = g.add("Transpose", g.input(2, keys, head), perm=[0, 2, 1])
        scores = g.add("MatMul", g.input(2, queries, head), turned)
        scaled = g.add("Add", g.add("Mul", scores, g.fixed(np.float32(head**-0.5))), g.given(mask))
        g.add("MatMul", g.add("Softmax", scaled), g.input(2, keys, value))
    return g.write(folder)
