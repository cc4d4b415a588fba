"""What ONNX Runtime's optimisers and quantisers write, and its copies of standard operators."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from ops_cases import (
    case,
    floats,
    given,
    graph_case,
    grid,
    i64,
    integers,
    microsoft,
    same_as,
    suite,
    widened,
)
from support import CPU, check_case, onnxruntime_outputs, parse_model, tenon, write_case

ALPHA, BETA = {"activation_alpha": 0.3}, {"activation_beta": 0.4}
ACTIVATIONS = {
    **{name: {} for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")},
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ALPHA),
    "HardSigmoid": ALPHA | BETA,
    "Selu": ALPHA | {"activation_gamma": 1.5},
}


def halves(value, *shape):
    return (value * floats(*shape, low=0.9, high=1)).astype(np.float16)


@suite
def test_fused_matmuls():
    a, b = floats(3, 8), floats(8, 5)
    for name, parameters in ACTIVATIONS.items():
        yield microsoft("FusedGemm", a, b, floats(5), activation=name, **parameters, stored=(1,))
    yield microsoft("FusedGemm", a.T, b.T, activation="Relu", transA=1, transB=1, alpha=2.0)
    yield microsoft("FusedGemm", a, b, floats(3, 1), activation="Tanh", alpha=0.5, beta=3.0)
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.01, "oracle": widened(np.float16)}
    yield microsoft("FusedGemm", halves(300, 3, 8), halves(-300, 8, 5), **leaky)
    yield microsoft("TransposeMatMul", floats(2, 8, 3), b.T, transA=1, transB=1, alpha=0.5)
    text = "p = MatMul(x0, x1); y0 = com.microsoft.FastGelu(p, x2)"
    for operands in (
        (floats(2, 3, 8), b, floats(5)),
        (halves(100, 3, 8), halves(100, 8, 5), halves(-60000, 5)),
    ):
        twin = graph_case(text, *operands, oracle=widened(operands[0].dtype))
        yield microsoft("GemmFastGelu", *operands, oracle=same_as(twin))


@suite
def test_softmax_with_a_bias():
    x = floats(2, 3, 4, 5)
    for bias, axis, is_inner in (((2, 1, 1, 5), 3, 1), ((3, 4, 5), 3, 0), ((2, 1, 4, 5), -2, 1)):
        twin = case("Softmax", x + floats(*bias), axis=axis, opset=11)
        options = {"axis": axis, "is_inner_broadcast": is_inner, "oracle": same_as(twin)}
        yield microsoft("BiasSoftmax", x, floats(*bias), **options)
    large = np.float16([[60000, 50000]])
    yield microsoft(
        "BiasSoftmax", large, large, is_inner_broadcast=0, oracle=given(np.float16([[1, 0]]))
    )


def t5_bias(table, length, is_bidirectional, farthest):
    buckets = len(table) // (1 + is_bidirectional)
    ahead = np.arange(length) - np.arange(length)[:, None]
    distance, near = np.abs(ahead) if is_bidirectional else np.maximum(-ahead, 0), buckets // 2
    share = np.log(np.maximum(distance, 1) / near) / np.log(farthest / near)
    far = np.minimum(near + (share * (buckets - near) + 1e-9).astype(int), buckets - 1)
    chosen = np.where(distance < near, distance, far) + buckets * (ahead > 0) * is_bidirectional
    return table[chosen].transpose(2, 0, 1)[None]


@suite
def test_relative_position_bias():
    table = floats(32, 3)
    for length, is_bidirectional in ((1, 0), (150, 0), (150, 1)):
        expected = given(t5_bias(table, length, is_bidirectional, 128))
        operands = table.T.reshape(table.shape), np.int64(length), np.int64(length)
        options = {"is_bidirectional": is_bidirectional, "max_distance": 128, "oracle": expected}
        yield microsoft("RelativePositionBias", *operands, **options)


@suite
def test_inverses_and_distances():
    for dtype in (np.float16, np.float32, np.float64):
        for shape in ((1, 1), (3, 3), (2, 3, 5, 5), (20, 20)):
            # The large elements are off the diagonal, so that rows must be swapped.
            x = floats(*shape) + shape[-1] * np.roll(np.eye(shape[-1]), 1, 0)
            yield microsoft("Inverse", x.astype(dtype))
    yield microsoft("Inverse", np.float32([[0, 2], [4, 0]]))
    for options in grid(dtype=[np.float32, np.float64], metric=["euclidean", "sqeuclidean"]):
        a, b = (floats(rows, 7, dtype=options["dtype"]) for rows in (3, 40))
        yield microsoft("CDist", a, b, metric=options["metric"])
    far = np.float32([[4096, 0], [4096, 0.5]])
    yield microsoft(
        "CDist", far, far, metric="euclidean", oracle=given(np.float32([[0, 0.5], [0.5, 0]]))
    )


@suite
def test_copies_of_standard_operators():
    x = floats(2, 3, 4, 5)
    yield microsoft("Trilu", x)
    yield microsoft("Trilu", x, np.int64(-1), upper=0)
    for dtype in (np.int32, np.int64):
        yield microsoft("GatherND", x, np.array([[1, 2], [0, -1]], dtype))
    for options in grid(mode=[None, "nearest", "bicubic"], padding_mode=[None, "reflection"]):
        yield microsoft("GridSample", x, floats(2, 3, 3, 2, low=-1.2), align_corners=1, **options)


def quantised_embedding(dtype, has_segments):
    def optional(x):
        return x if has_segments else None

    def five(make):
        return [optional(make(at)) if at == 2 else make(at) for at in range(5)]

    shapes = (9, 8), (6, 8), (2, 8), (8,), (8,)
    ids, segments, mask = (integers(2, 5, dtype=np.int32, low=0, high=n, seed=n) for n in (8, 1, 1))
    tables = five(lambda at: integers(*shapes[at], dtype=dtype, seed=at))
    scales = five(lambda at: np.float32(0.01 + at / 100))
    zero_points = five(lambda at: dtype(5 + at))
    operands = (
        ids,
        optional(segments),
        *tables,
        optional(np.sort(mask)[:, ::-1]),
        *scales,
        *zero_points,
    )
    return microsoft("QEmbedLayerNormalization", *operands, outputs=2, stored=range(2, 7))


@suite
def test_quantised_operators():
    for dtype in (np.uint8, np.int8):
        x, weights = integers(2, 7, 6, 4, dtype=dtype), integers(6, 2, 3, 3, dtype=dtype)
        yield microsoft("NhwcMaxPool", x, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1])
        yield microsoft("NhwcMaxPool", x[0], kernel_shape=[3], strides=[2], ceil_mode=1)
        step, zero, bias = (
            np.float32(2**-6),
            dtype(3),
            integers(6, dtype=np.int32, low=-900, high=900),
        )
        later = step, zero, weights, step, zero, np.float32(0.37), zero, bias
        options = {"group": 2, "pads": [1] * 4, "stored": range(1, 9)}
        yield microsoft("QLinearConv", x, *later, channels_last=1, **options)
        yield microsoft("QLinearConv", x.transpose(0, 3, 1, 2), *later, **options)
        yield quantised_embedding(dtype, has_segments=True)
        yield quantised_embedding(dtype, has_segments=False)


@suite
def test_what_does_not_fit_is_refused():
    a = floats(3, 4)
    yield microsoft("FusedGemm", a, a.T, refusal="activation is missing")
    yield microsoft("FusedGemm", a, a.T, activation="Reshape", refusal="activation")
    yield microsoft("FusedGemm", a, a, activation="Relu", refusal="cannot multiply")
    yield microsoft("GemmFastGelu", a, a.T, floats(4), refusal="bias has shape [4]")
    yield microsoft("BiasSoftmax", a, floats(3), is_inner_broadcast=0, refusal="no multiple of 4")
    yield microsoft(
        "BiasSoftmax", a, floats(2, 4), is_inner_broadcast=0, refusal="no multiple of 8"
    )
    yield microsoft("Inverse", a, refusal="square matrices")
    yield microsoft("Inverse", floats(129, 129), refusal="more than 128 rows")
    yield microsoft("CDist", a, a.T, refusal="B has shape [4,3]")
    yield microsoft("CDist", a, a, metric="cosine", refusal="metric")
    yield microsoft("NhwcMaxPool", integers(3, dtype=np.int8), kernel_shape=[1], refusal="rank")
    two, table = i64(2), floats(8, 2)
    yield microsoft("RelativePositionBias", table, two, two, max_distance=4, refusal="from 5 to")
    yield microsoft(
        "RelativePositionBias", table, two, i64(3), max_distance=9, refusal="must equal"
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_file_that_the_optimiser_wrote(activation, tmp_path):
    text = f"g (float[3, 8] x) => (float[3, 5] y) {{ p = Gemm(x, w, b) y = {activation}(p) }}"
    model = parse_model(text, {"w": floats(8, 5), "b": floats(5)}, opset=17)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    ort.InferenceSession(model.SerializeToString(), options)
    optimised, feed = onnx.load(options.optimized_model_filepath), {"x": floats(3, 8)}
    assert [node.op_type for node in optimised.graph.node] == ["FusedGemm"]
    check_case(
        write_case(tmp_path / "case", optimised, feed, onnxruntime_outputs(model, feed)), CPU
    )


def test_a_file_that_was_optimised_for_one_processor_is_refused_as_such(tmp_path):
    model = parse_model("""<ir_version: 10, opset_import: ["" : 21, "com.microsoft.nchwc" : 1]>
        g (float[1, 8, 2, 2] x) => (float[1, 8, 2, 2] y) {
            y = com.microsoft.nchwc.ReorderInput(x)
        }""")
    onnx.save(model, tmp_path / "model.onnx")
    done = tenon("info", tmp_path / "model.onnx", check=False)
    assert done.returncode != 0 and "optimised this file for one processor" in done.stderr
