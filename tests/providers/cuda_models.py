"""Products and attention in each form that the CUDA provider treats differently."""

import numpy as np

from support import parse_model, random_floats

TYPES = {"float": np.float32, "float16": np.float16}
# The inputs' shapes, the weights' shapes, and the nodes.
MODELS = {
    "linear": (
        {"x": (2, 72, 128)},
        {"w": (128, 136), "b": (136,)},
        "p = MatMul(x, w) y = Add(p, b)",
    ),
    "linear_residual_relu": (
        {"x": (130, 96), "r": (130, 96)},
        {"w": (96, 96), "b": (96,)},
        "p = MatMul(x, w) q = Add(b, p) s = Add(q, r) y = Relu(s)",
    ),
    "relu_before_the_residual": (
        {"x": (64, 64), "r": (64, 64)},
        {"w": (64, 64)},
        "p = MatMul(x, w) q = Relu(p) y = Add(q, r)",
    ),
    "an_addend_for_each_row": (
        {"x": (64, 64)},
        {"w": (64, 64), "b": (64, 1)},
        "p = MatMul(x, w) y = Add(p, b)",
    ),
    "linear_gelu": (
        {"x": (197, 64)},
        {"w": (64, 256), "b": (256,)},
        "p = MatMul(x, w) q = Add(p, b) y = Gelu(q)",
    ),
    "odd_sizes": (
        {"x": (131, 67)},
        {"w": (67, 129), "b": (129,)},
        "p = MatMul(x, w) y = Add(p, b)",
    ),
    "one_row": (
        {"x": (1, 2048)},
        {"w": (1000, 2048), "b": (1000,)},
        "y = Gemm<transB = 1>(x, w, b)",
    ),
    "one_column": ({"x": (300, 40)}, {"w": (40, 1)}, "y = MatMul(x, w)"),
    "transposed_inputs": (
        {"x": (64, 136), "z": (144, 64)},
        {},
        "y = Gemm<transA = 1, transB = 1>(x, z)",
    ),
    "batches": ({"x": (3, 2, 40, 48), "z": (3, 2, 48, 56)}, {}, "y = MatMul(x, z)"),
    "broadcast_batches": ({"x": (3, 1, 40, 48), "z": (2, 48, 56)}, {}, "y = MatMul(x, z)"),
    "transposed_result": (
        {"x": (4, 72, 64)},
        {"w": (64, 80)},
        "p = MatMul(x, w) y = Transpose<perm = [2, 0, 1]>(p)",
    ),
    "many_tiles": (
        {"x": (9000, 20)},
        {"w": (20, 70), "v": (70, 12)},
        "p = MatMul(x, w) y = MatMul(p, v)",
    ),
    "picture": (
        {"x": (2, 3, 150, 130)},
        {"w": (72, 3, 7, 7), "v": (24, 72, 1, 1), "b": (72,)},
        "p = Conv<pads = [3, 3, 3, 3], strides = [2, 2]>(x, w, b) q = Relu(p) y = Conv(q, v)",
    ),
    "bottleneck": (
        {"x": (2, 3, 40, 36)},
        {
            "s": (32, 3, 7, 7),
            "a": (16, 32, 1, 1),
            "b": (32, 16, 3, 3),
            "c": (32,),
            "d": (64, 32, 1, 1),
        },
        """x0 = Conv<pads = [3, 3, 3, 3], strides = [2, 2]>(x, s, c) x1 = Relu(x0)
        x2 = Conv(x1, a) x3 = Relu(x2)
        x4 = Conv<pads = [1, 1, 1, 1]>(x3, b, c) x5 = Add(x4, x1) x6 = Relu(x5)
        x7 = Conv<strides = [2, 2]>(x6, d) y = GlobalAveragePool(x7)""",
    ),
    "convolutions_with_each_epilogue": (
        {"x": (1, 32, 24, 20)},
        {"w": (32, 32, 3, 3), "b": (32,)},
        """x0 = Conv<pads = [1, 1, 1, 1]>(x, w) x1 = Conv<pads = [1, 1, 1, 1]>(x0, w, b)
        x2 = Conv<pads = [1, 1, 1, 1]>(x1, w, b) x3 = Relu(x2)
        x4 = Conv<pads = [1, 1, 1, 1]>(x3, w) x5 = Relu(x4)
        x6 = Conv<pads = [1, 1, 1, 1]>(x5, w, b) x7 = PRelu(x6, x0)
        x8 = Conv<pads = [1, 1, 1, 1]>(x7, w, b) y = DepthToSpace<blocksize = 2>(x8)""",
    ),
    "uneven_windows": (
        {"x": (2, 16, 23, 30)},
        {"w": (24, 16, 3, 2), "v": (16, 12, 3, 3)},
        """p = Conv<pads = [0, 1, 2, 0], strides = [2, 3], dilations = [2, 1]>(x, w)
        y = Conv<group = 2, pads = [1, 1, 1, 1]>(p, v)""",
    ),
    "one_axis": (
        {"x": (1, 80, 300)},
        {"w": (96, 80, 3), "b": (96,)},
        "p = Conv<pads = [1, 1], strides = [2]>(x, w, b) y = Gelu(p)",
    ),
    "three_axes": ({"x": (1, 8, 9, 10, 11)}, {"w": (16, 8, 3, 3, 3)}, "y = Conv(x, w)"),
}
# The queries, the keys, and the sizes of a head and of its values.
for sizes in (
    (70, 131, 64, 64),
    (1, 300, 32, 32),
    (17, 9, 20, 12),
    (600, 70, 72, 40),
    (20, 40, 256, 256),
):
    queries, keys, head, values = sizes
    MODELS["attention_" + "_".join(map(str, sizes))] = (
        {
            "q": (2, 2, queries, head),
            "k": (2, 2, keys, head),
            "v": (2, 2, keys, values),
            "m": (queries, keys),
        },
        {},
        "y = Attention(q, k, v, m)",
    )


def fan_in(shape):
    return shape[0] if len(shape) == 2 and shape[0] < shape[1] else np.prod(shape[1:])


def build(name, element="float"):
    """The model and its inputs. The values are those of float16, whatever the type."""
    shapes, weight_shapes, nodes = MODELS[name]

    def values(shape, seed, scale=1):
        return (random_floats(*shape, seed=seed) * scale).astype(np.float16).astype(TYPES[element])

    inputs = {key: values(shape, ord(key)) for key, shape in shapes.items()}
    weights = {
        key: values(shape, ord(key), fan_in(shape) ** -0.5) for key, shape in weight_shapes.items()
    }
    declared = ", ".join(f"{element}{list(shape)} {key}" for key, shape in shapes.items())
    return parse_model(f"g ({declared}) => ({element}[] y) {{ {nodes} }}", weights, 23), inputs
