"""The cases of operators.py. Each is a function of `n`, and its work grows in proportion to `n`."""
# ruff: noqa: E501

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
OPSET = 21
random = np.random.default_rng(0)


@dataclass
class Weight:
    array: Array


@dataclass
class Case:
    model: bytes
    inputs: dict[str, Array]
    tolerance: float = 1e-4  # of the error's norm, relative to the result's


def model_of(
    nodes: list[onnx.NodeProto],
    inputs: dict[str, Array],
    results: list[str],
    stored: dict[str, Array],
) -> bytes:
    graph = helper.make_graph(
        nodes,
        "case",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(x, name) for name, x in stored.items()],
    )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def node(
    operator: str,
    *operands: Array | Weight | None,
    outputs: int = 1,
    tolerance: float = Case.tolerance,
    **attributes: Any,
) -> Case:
    """A model of one node. An array is an input, and None an operand that is left out."""
    named = {f"x{at}": operand for at, operand in enumerate(operands)}
    inputs = {name: x for name, x in named.items() if isinstance(x, np.ndarray)}
    results = [f"y{at}" for at in range(outputs)]
    names = ["" if x is None else name for name, x in named.items()]
    stored = {name: x.array for name, x in named.items() if type(x) is Weight}
    nodes = [helper.make_node(operator, names, results, **attributes)]
    return Case(model_of(nodes, inputs, results, stored), inputs, tolerance)


def transfers(inputs: dict[str, Array], outputs: list[Array]) -> Case:
    """A model that takes these inputs and gives outputs like these, with next to no work."""
    make, results = helper.make_node, [f"y{at}" for at in range(len(outputs))]
    stored = {"flat": np.array([-1]), "start": np.array([0]), "end": np.array([1])}
    nodes = []
    for name in inputs:
        nodes.append(make("Reshape", [name, "flat"], [f"{name}_list"]))
        nodes.append(make("Slice", [f"{name}_list", "start", "end"], [f"{name}_first"]))
        nodes.append(make("Cast", [f"{name}_first"], [f"{name}_real"], to=onnx.TensorProto.FLOAT))
    nodes.append(make("Sum", [f"{name}_real" for name in inputs], ["sum"]))
    for name, y in zip(results, outputs, strict=True):
        stored[f"{name}_shape"] = np.array(y.shape, np.int64)
        to = helper.np_dtype_to_tensor_dtype(y.dtype)
        nodes.append(make("Cast", ["sum"], [f"{name}_one"], to=to))
        nodes.append(make("Expand", [f"{name}_one", f"{name}_shape"], [name]))
    return Case(model_of(nodes, inputs, results, stored), inputs)


def floats(*shape: int) -> Array:
    return random.standard_normal(shape, np.float32)


def uniform(low: float, high: float, *shape: int) -> Array:
    return random.random(shape, np.float32) * (high - low) + low


def indices(end: int, *shape: int, dtype: Any = np.int64) -> Array:
    return np.asarray(random.integers(0, end, shape), dtype)


def pixels(*shape: int) -> Array:
    return indices(256, *shape, dtype=np.uint8)


def weights(*shape: int) -> Weight:
    return Weight(floats(*shape) / np.float32(np.prod(shape[1:]) ** 0.5))


def ints(*values: int) -> Weight:
    return Weight(np.array(values, np.int64))


def scalar(value: float, dtype: Any = np.float32) -> Weight:
    return Weight(np.array(value, dtype))


def pool(operator: str, x: Array, *window: int, stride: int = 1, **more: Any) -> Case:
    pads = [(size - 1) // 2 for size in window] * 2
    strides = [stride] * len(window)
    return node(operator, x, kernel_shape=window, strides=strides, pads=pads, **more)


def conv(x: Array, out: int, *window: int, group: int = 1, dilation: int = 1, **more: Any) -> Case:
    filters = weights(out, x.shape[1] // group, *window)
    more |= {"pads": [size // 2 * dilation for size in window] * 2, "group": group}
    return node("Conv", x, filters, weights(out), dilations=[dilation] * len(window), **more)


def transposed(x: Array, out: int, *window: int, stride: int, group: int = 1) -> Case:
    filters = weights(x.shape[1], out // group, *window)
    more: dict[str, Any] = {"pads": [(size - stride + 1) // 2 for size in window] * 2}
    return node("ConvTranspose", x, filters, strides=[stride] * len(window), group=group, **more)


def deformed(batch: int, channels: int, side: int) -> Case:
    x, filters = floats(batch, channels, side, side), weights(channels, channels, 3, 3)
    offsets, mask = floats(batch, 18, side, side), uniform(0, 1, batch, 9, side, side)
    return node("DeformConv", x, filters, offsets, None, mask, pads=[1] * 4)


def resize(x: Array, *sizes: int, **more: Any) -> Case:
    return node("Resize", x, None, None, ints(*x.shape[: -len(sizes)], *sizes), **more)


def warp(x: Array, **more: Any) -> Case:
    """Each pixel moves a little, as in optical flow."""
    batch, _, height, width = x.shape
    still = np.stack(np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height)), -1)
    grid = still.astype(np.float32) + uniform(-0.02, 0.02, batch, height, width, 2)
    return node("GridSample", x, grid, **more)


def boxes(count: int, side: float, largest: float) -> Array:
    corners = uniform(0, side - largest, count, 2)
    return np.hstack([corners, corners + uniform(largest / 4, largest, count, 2)])


def roi_align(count: int, samples: int, *, has_large: bool = False) -> Case:
    regions = boxes(count, 100, 14)
    regions[0] = (0, 0, 99, 99) if has_large else regions[0]
    more: dict[str, Any] = {"output_height": 7, "output_width": 7, "sampling_ratio": samples}
    return node("RoiAlign", floats(1, 256, 100, 100), regions, indices(1, count), **more)


def suppress(count: int, classes: int, most: int = 100) -> Case:
    scores = uniform(0, 0.2, 1, classes, count)
    scores[0, 0, ::8] = uniform(0.3, 1, len(scores[0, 0, ::8]))
    limits = ints(most), scalar(0.5), scalar(0.25)
    return node("NonMaxSuppression", boxes(count, 640, 100)[None], scores, *limits)


def nibbles(rows: int, columns: int, k: int = 2048) -> Case:
    """Both programs round the rows to 8 bits on the CPU, and a GPU does not."""
    codes, scales = pixels(columns, k // 32, 16), uniform(0.01, 0.02, columns * k // 32)
    form: dict[str, Any] = {"K": k, "N": columns, "block_size": 32, "accuracy_level": 4}
    operands = floats(rows, k), Weight(codes), Weight(scales)
    return node("MatMulNBits", *operands, domain="com.microsoft", tolerance=1e-2, **form)


def recurrent(operator: str, steps: int, batch: int, hidden: int, ways: int = 1) -> Case:
    width = {"RNN": 1, "GRU": 3, "LSTM": 4}[operator] * hidden
    matrices = [Weight(floats(ways, width, hidden) / np.float32(2 * hidden**0.5)) for _ in "WR"]
    more: dict[str, Any] = {"direction": ["forward", "bidirectional"][ways - 1]}
    more |= {"linear_before_reset": 1} if operator == "GRU" else {}
    x = floats(steps, batch, hidden)
    return node(operator, x, *matrices, weights(ways, 2 * width), hidden_size=hidden, **more)


def quantised_lstm(steps: int, inputs: int, hidden: int) -> Case:
    """ONNX Runtime quantises the activations too, and Tenon does not."""
    matrices = [
        Weight((indices(127, 2, rows, 4 * hidden) - 63).astype(np.int8))
        for rows in (inputs, hidden)
    ]
    parameters = [Weight(np.full(2, 1e-3, np.float32)), Weight(np.zeros(2, np.int8))] * 2
    operands = [floats(steps, 1, inputs), *matrices, *[None] * 5, *parameters]
    more: dict[str, Any] = {"direction": "bidirectional", "domain": "com.microsoft"}
    return node("DynamicQuantizeLSTM", *operands, hidden_size=hidden, tolerance=0.05, **more)


def shuffled(rows: int, length: int, taken: int) -> Array:
    """No row has an index twice."""
    return np.argsort(floats(rows, length))[:, :taken].copy()


# fmt: off
CASES: dict[str, Callable[[int], Case]] = {
    "map/add": lambda n: node("Add", floats(n, 64, 56, 56), floats(n, 64, 56, 56)),
    "map/add_short_rows": lambda n: node("Add", floats(100_000 * n, 3), floats(3)),
    "map/mul_column": lambda n: node("Mul", floats(100_000 * n, 4), floats(100_000 * n, 1)),
    "map/add_int64": lambda n: node("Add", indices(99, 200_000 * n), indices(99, 200_000 * n)),
    "map/gelu": lambda n: node("Gelu", floats(128 * n, 3072)),
    "map/sin": lambda n: node("Sin", floats(200_000 * n)),
    "map/pow": lambda n: node("Pow", uniform(0, 4, 200_000 * n), scalar(0.3)),
    "map/cube": lambda n: node("Pow", floats(200_000 * n), scalar(3)),
    "map/softplus": lambda n: node("Softplus", floats(200_000 * n)),
    "map/mish": lambda n: node("Mish", floats(200_000 * n)),
    "map/elu": lambda n: node("Elu", floats(200_000 * n)),
    "map/mod": lambda n: node("Mod", indices(9999, 200_000 * n), ints(7)),
    "map/where": lambda n: node("Where", floats(n, 1, 256, 256) > 0, floats(n, 8, 256, 256), scalar(0)),
    "map/cast_bytes": lambda n: node("Cast", pixels(n, 480, 640, 3), to=onnx.TensorProto.FLOAT),
    "map/quantise": lambda n: node("QuantizeLinear", floats(n, 64, 112, 112), scalar(1 / 32), scalar(128, np.uint8)),
    "move/to_planes": lambda n: node("Transpose", floats(n, 480, 640, 3), perm=[0, 3, 1, 2]),
    "move/to_pixels": lambda n: node("Transpose", floats(n, 3, 480, 640), perm=[0, 2, 3, 1]),
    "move/transpose_bytes": lambda n: node("Transpose", pixels(1000 * n, 1000)),
    "move/transpose_heads": lambda n: node("Transpose", floats(n, 384, 12, 64), perm=[0, 2, 1, 3]),
    "move/depth_to_space": lambda n: node("DepthToSpace", floats(n, 64, 90, 160), blocksize=2, mode="CRD"),
    "move/concat_short_rows": lambda n: node("Concat", *[floats(50_000 * n, 2) for _ in "ab"], axis=1),
    "move/slice_step": lambda n: node("Slice", floats(n, 3, 640, 640), ints(0, 1), ints(640, 640), ints(2, 3), ints(2, 2)),
    "move/tile": lambda n: node("Tile", floats(100 * n, 64, 4), ints(1, 4, 8)),
    "move/trilu": lambda n: node("Trilu", floats(n, 512, 512)),
    "move/one_hot": lambda n: node("OneHot", indices(500, 1000 * n), scalar(500, np.int64), Weight(np.arange(2, dtype="f"))),
    "pad/constant": lambda n: node("Pad", floats(n, 32, 128, 128), ints(0, 0, 1, 1, 0, 0, 1, 1)),
    "pad/reflect": lambda n: node("Pad", floats(n, 32, 128, 128), ints(0, 0, 4, 4, 0, 0, 4, 4), mode="reflect"),
    "pad/edge_long_row": lambda n: node("Pad", floats(1, 480_000 * n), ints(0, 200, 0, 200), mode="edge"),
    "gather/rows": lambda n: node("Gather", weights(30_000, 384), indices(30_000, 512 * n)),
    "gather/columns": lambda n: node("Gather", floats(256 * n, 1000), indices(1000, 500), axis=1),
    "gather/elements": lambda n: node("GatherElements", floats(256 * n, 1000), indices(1000, 256 * n, 1000), axis=1),
    "gather/elements_outer": lambda n: node("GatherElements", floats(1000, 256), indices(1000, 1000 * n, 256)),
    "gather/points": lambda n: node("GatherND", floats(500, 500), indices(500, 100_000 * n, 2)),
    "scatter/elements": lambda n: node("ScatterElements", floats(256 * n, 1000), shuffled(256 * n, 1000, 500), floats(256 * n, 500), axis=1),
    "scatter/add_edges": lambda n: node("ScatterElements", floats(2000, 64), indices(2000, 5000 * n, 1).repeat(64, 1), floats(5000 * n, 64), reduction="add"),
    "scatter/add_few_bins": lambda n: node("ScatterElements", floats(16), indices(16, 200_000 * n), uniform(0, 1, 200_000 * n), reduction="add"),
    "scatter/add_segments": lambda n: node("ScatterND", floats(32, 64), np.sort(indices(32, 10_000 * n, 1), 0), floats(10_000 * n, 64), reduction="add"),
    "scatter/count": lambda n: node("ScatterElements", indices(9, 1000), indices(1000, 200_000 * n), indices(9, 200_000 * n), reduction="add"),
    "scatter/max": lambda n: node("ScatterElements", floats(5000), indices(5000, 100_000 * n), floats(100_000 * n), reduction="max"),
    "scatter/rows": lambda n: node("ScatterND", floats(4000 * n, 128), shuffled(1, 4000 * n, 1000 * n).T.copy(), floats(1000 * n, 128)),
    "scatter/col2im": lambda n: node("Col2Im", floats(n, 32 * 9, 64 * 64), ints(64, 64), ints(3, 3), pads=[1] * 4),
    "scatter/overlap_add": lambda n: node("Col2Im", floats(1, 1024, 200 * n), ints(1, 768 + 256 * 200 * n), ints(1, 1024), strides=[1, 256]),
    "reduce/sum_rows": lambda n: node("ReduceSum", floats(512 * n, 768), ints(1)),
    "reduce/sum_columns": lambda n: node("ReduceSum", floats(512 * n, 768), ints(0)),
    "reduce/mean_short_rows": lambda n: node("ReduceMean", floats(100_000 * n, 3), ints(1)),
    "reduce/max_classes": lambda n: node("ReduceMax", floats(8400 * n, 80), ints(1)),
    "reduce/arg_max_long_row": lambda n: node("ArgMax", floats(1, 151_936 * n), axis=1),
    "reduce/arg_max_channels": lambda n: node("ArgMax", floats(n, 21, 128, 128), axis=1),
    "reduce/softmax": lambda n: node("Softmax", floats(12 * n, 128, 128)),
    "reduce/softmax_short_rows": lambda n: node("Softmax", floats(100_000 * n, 2)),
    "reduce/log_softmax_long_row": lambda n: node("LogSoftmax", floats(1, 151_936 * n)),
    "norm/layer": lambda n: node("LayerNormalization", floats(384 * n, 768), weights(768), weights(768)),
    "norm/instance": lambda n: node("InstanceNormalization", floats(n, 32, 160, 160), weights(32), weights(32)),
    "norm/lrn": lambda n: node("LRN", floats(n, 96, 54, 54), size=5),
    "order/cumsum_rows": lambda n: node("CumSum", floats(256 * n, 1000), scalar(1, np.int64)),
    "order/cumsum_columns": lambda n: node("CumSum", floats(n, 256, 1000), scalar(1, np.int64)),
    "order/top_50_long_row": lambda n: node("TopK", floats(1, 151_936 * n), ints(50), outputs=2),
    "order/top_2_short_rows": lambda n: node("TopK", floats(20_000 * n, 8), ints(2), outputs=2),
    "order/top_1000": lambda n: node("TopK", floats(n, 20_000), ints(1000), outputs=2),
    "order/sort": lambda n: node("TopK", floats(50_000 * n), ints(50_000 * n), outputs=2),
    "select/non_zero": lambda n: node("NonZero", floats(480 * n, 640) > 1),
    "select/compress": lambda n: node("Compress", floats(50_000 * n, 4), floats(50_000 * n) > 1, axis=0),
    "select/unique": lambda n: node("Unique", indices(1000, 50_000 * n), outputs=4),
    "select/suppress": lambda n: suppress(8400 * n, 80),
    "select/suppress_keeping_many": lambda n: suppress(24_000 * n, 1, most=1500),
    "pool/max": lambda n: pool("MaxPool", floats(n, 64, 112, 112), 3, 3, stride=2),
    "pool/max_one_channel": lambda n: pool("MaxPool", floats(1, 1, 480 * n, 640), 9, 9),
    "pool/max_13x13": lambda n: pool("MaxPool", floats(n, 256, 20, 20), 13, 13),
    "pool/max_bytes": lambda n: pool("MaxPool", pixels(n, 64, 112, 112), 3, 3, stride=2),
    "pool/max_with_indices": lambda n: pool("MaxPool", floats(n, 32, 112, 112), 2, 2, stride=2, outputs=2),
    "pool/average_three_channels": lambda n: pool("AveragePool", floats(n, 3, 480, 640), 2, 2, stride=2),
    "pool/average_long_window": lambda n: pool("AveragePool", floats(1, 1, 48_000 * n), 401),
    "pool/average_tiny_batches": lambda n: pool("AveragePool", floats(2000 * n, 4, 6, 6), 3, 3),
    "pool/global": lambda n: node("GlobalAveragePool", floats(4 * n, 2048, 7, 7)),
    "resize/nearest": lambda n: resize(floats(n, 128, 40, 40), 80, 80),
    "resize/linear": lambda n: resize(floats(n, 21, 64, 64), 256, 256, mode="linear"),
    "resize/cubic": lambda n: resize(floats(n, 3, 240, 320), 480, 640, mode="cubic"),
    "resize/antialiased": lambda n: resize(floats(n, 3, 720, 1280), 224, 224, mode="linear", antialias=1, exclude_outside=1),
    "sample/grid": lambda n: warp(floats(n, 32, 96, 128)),
    "sample/grid_three_channels": lambda n: warp(floats(n, 3, 360, 480), padding_mode="border"),
    "sample/grid_cubic": lambda n: warp(floats(n, 8, 96, 128), mode="cubic"),
    "sample/deform_conv": lambda n: deformed(n, 64, 48),
    "sample/roi_align": lambda n: roi_align(100 * n, 2),
    "sample/roi_align_one_large": lambda n: roi_align(50 * n, 0, has_large=True),
    "conv/3x3": lambda n: conv(floats(n, 64, 56, 56), 64, 3, 3),
    "conv/1x1": lambda n: conv(floats(n, 256, 28, 28), 128, 1, 1),
    "conv/stem": lambda n: conv(floats(n, 3, 224, 224), 64, 7, 7, strides=[2, 2]),
    "conv/dilated": lambda n: conv(floats(n, 256, 33, 33), 128, 3, 3, dilation=12),
    "conv/grouped": lambda n: conv(floats(n, 128, 56, 56), 128, 3, 3, group=32),
    "conv/depthwise": lambda n: conv(floats(n, 96, 56, 56), 96, 7, 7, group=96),
    "conv/blur": lambda n: conv(floats(n, 3, 256, 256), 3, 11, 11, group=3),
    "conv/one_channel": lambda n: conv(floats(n, 1, 480, 640), 1, 5, 5),
    "conv/to_three_channels": lambda n: conv(floats(n, 32, 128, 128), 3, 9, 9),
    "conv/1d": lambda n: conv(floats(1, 128, 2000 * n), 128, 7, dilation=3),
    "conv/1d_depthwise": lambda n: conv(floats(1, 256, 1000 * n), 256, 31, group=256),
    "conv/1d_long_window": lambda n: conv(floats(1, 1, 48_000 * n), 258, 256, strides=[128]),
    "conv/1d_to_one_channel": lambda n: conv(floats(1, 32, 24_000 * n), 1, 7),
    "conv/3d": lambda n: conv(floats(n, 16, 16, 32, 32), 16, 3, 3, 3),
    "conv/tiny_batches": lambda n: conv(floats(1000 * n, 8, 5, 5), 16, 3, 3),
    "conv/transposed": lambda n: transposed(floats(n, 128, 32, 32), 64, 4, 4, stride=2),
    "conv/transposed_1d": lambda n: transposed(floats(1, 256, 200 * n), 128, 16, stride=8),
    "conv/transposed_depthwise": lambda n: transposed(floats(n, 64, 64, 64), 64, 4, 4, stride=2, group=64),
    "conv/transposed_to_one_channel": lambda n: transposed(floats(n, 24, 160, 160), 1, 2, 2, stride=2),
    "matmul/weights": lambda n: node("MatMul", floats(128 * n, 768), weights(768, 768)),
    "matmul/one_row": lambda n: node("MatMul", floats(1, 1024), weights(1024, 1024 * n)),
    "matmul/one_column": lambda n: node("MatMul", floats(2000 * n, 384), floats(384, 1)),
    "matmul/tiny_batches": lambda n: node("MatMul", floats(10_000 * n, 4, 4), floats(10_000 * n, 4, 4)),
    "matmul/einsum": lambda n: node("Einsum", floats(8 * n, 128, 64), floats(8 * n, 128, 64), equation="bik,bjk->bij"),
    "matmul/4bit_token": lambda n: nibbles(1, 2048 * n),
    "matmul/4bit_prompt": lambda n: nibbles(128 * n, 2048),
    "matmul/int8": lambda n: node("MatMulInteger", pixels(128 * n, 768), Weight(indices(64, 768, 768, dtype=np.int8))),
    "recurrent/lstm": lambda n: recurrent("LSTM", 100 * n, 1, 256, ways=2),
    "recurrent/lstm_long": lambda n: recurrent("LSTM", 400 * n, 1, 256, ways=2),
    "recurrent/lstm_batched": lambda n: recurrent("LSTM", 25 * n, 32, 256),
    "recurrent/lstm_one_step": lambda n: recurrent("LSTM", 1, 4 * n, 512),
    "recurrent/lstm_small": lambda n: recurrent("LSTM", 500 * n, 1, 32),
    "recurrent/lstm_middling": lambda n: recurrent("LSTM", 200 * n, 1, 128),
    "recurrent/lstm_quantised": lambda n: quantised_lstm(24 * n, 512, 512),
    "recurrent/gru_batched": lambda n: recurrent("GRU", 30 * n, 64, 64, ways=2),
    "signal/dft": lambda n: node("DFT", floats(100 * n, 512, 1), onesided=1),
    "signal/stft": lambda n: node("STFT", floats(1, 16_000 * n, 1), scalar(160, np.int64), weights(400), tolerance=1e-3),
}
# fmt: on


def make_case(name: str, scale: int) -> Case:
    """With the same data, whichever cases came before."""
    random.bit_generator.state = np.random.default_rng(0).bit_generator.state
    return CASES[name](scale)
