"""Nodes that are malformed, or beyond Tenon's limits, are refused with the cause."""

import numpy as np

from ops_cases import case, f32, floats, given, graph_case, i64, integers, microsoft, suite

X = floats(2, 4, 5, 6)
MATRIX = floats(3, 4)


@suite
def test_operands_that_do_not_fit_are_refused():
    yield case("Add", MATRIX, floats(3), refusal="do not broadcast")
    yield case("Add", MATRIX, integers(3, 4), refusal="differ in type")
    yield case("Add", MATRIX, refusal="input 1 is missing")
    yield case("Exp", integers(3), refusal="needs floats")
    yield case("MatMul", MATRIX, MATRIX, refusal="cannot multiply")
    yield case("Concat", MATRIX, MATRIX.T, axis=0, refusal="cannot join")
    yield case("Reshape", MATRIX, i64(5, -1), refusal="cannot reshape")
    yield case("Squeeze", MATRIX, i64(0), refusal="size is not 1")
    yield case("Split", MATRIX, i64(1, 1), outputs=2, refusal="add up to 2")
    yield case("Conv", X, floats(3, 3, 2, 2), refusal="do not fit")
    yield case("Conv", X, floats(3, 4, 2, 2), floats(4), refusal="B has shape [4]")
    yield case("MaxPool", X, kernel_shape=[9, 1], refusal="does not fit")
    yield case("Pad", MATRIX, i64(1, 1), refusal="pads has 2 values")
    yield case("TopK", MATRIX, i64(5), outputs=2, refusal="k is 5")
    yield case("Gather", MATRIX, np.int64(3), stored=(1,), refusal="index 3 is out of range")
    yield case("GatherND", X, i64([0]), batch_dims=1, refusal="do not fit data")
    yield case("ScatterND", MATRIX, i64([0], [1]), floats(4, 2), refusal="must have [2,4]")
    yield case("Einsum", MATRIX, MATRIX, equation="ij,jk", refusal="sizes 4 and 3")
    yield case("DFT", floats(1, 4, 3), refusal="1 (real) or 2 (complex)")
    yield case("NonMaxSuppression", floats(1, 3, 4), floats(1, 1, 2), refusal="boxes has shape")
    yield case(
        "DequantizeLinear", integers(3, 4, dtype=np.int8), floats(3), refusal="must have [4]"
    )
    yield microsoft("MultiHeadAttention", X[0], X[0], X[0], num_heads=4, refusal="no multiple of 4")


@suite
def test_attributes_and_sizes_out_of_range_are_refused():
    yield case("Softmax", MATRIX, axis=2, refusal="axis 2 is out of range")
    yield case("Softmax", MATRIX, axis=1.0, refusal="must be an integer")
    yield case("ReduceSum", MATRIX, keepdims=2, refusal="keepdims is 2, but must be from 0 to 1")
    yield case("Concat", MATRIX, MATRIX, refusal="attribute axis is missing")
    yield case("BitShift", *np.uint8([1, 2]), refusal="attribute direction is missing")
    yield case("Transpose", MATRIX, perm=[0, 0], refusal="listed twice")
    yield case("MaxPool", X, kernel_shape=[2, 2], strides=[-1, 1], refusal="strides holds -1")
    yield case("Slice", MATRIX, i64(0), i64(2), i64(0), i64(0), refusal="a step is 0")
    yield case("Range", *f32(0, 1, 0), refusal="delta is 0")
    yield case("Resize", X, None, f32(1, 1, np.nan, 1), refusal="not positive, or too large")
    yield case("Resize", X, None, f32(1, 1, 2, 2), mode="area", refusal='mode "area"')
    yield case("Expand", MATRIX, i64(2**62, 3, 4), refusal="too large")
    yield case("Tile", MATRIX, i64(2**40, 2**40), refusal="too large")
    yield case("ConstantOfShape", i64(-1), refusal="negative")
    yield case("Einsum", MATRIX, equation="ij->ik", refusal="malformed")


@suite
def test_limits_are_named():
    yield case("Add", MATRIX, MATRIX, opset=6, refusal="before opset 7")
    yield case("Unsqueeze", X, i64(0, 1, 2, 3, 4), refusal="limit of 8")
    yield case("MaxPool", X[None, None], kernel_shape=[1] * 4, refusal="4 spatial axes")
    yield case("Det", floats(129, 129), refusal="more than 128 rows")
    yield case("Dropout", X, np.float32(0.5), True, refusal="training mode")
    yield microsoft("Attention", X[0], floats(6, 6), num_heads=1, do_rotary=1, refusal="do_rotary")


@suite
def test_very_long_axes_are_refused_or_exact():
    """Each is a broadcast, of which little is read."""

    def long(size, text, *operands, **options):
        operands = f32(1), i64(size), *operands
        text = f"e = Expand(x0, x1); {text}"
        return graph_case(text, *operands, stored=(1, 2), **options)

    mirrored = 'p = Pad<mode = "reflect">(e, x2); y = Shape(p)'
    yield long(900_000_000, mirrored, i64(0, 1), refusal="positions is above the limit")
    yield long(
        900_000_000, mirrored.replace("reflect", "edge"), i64(0, 1), oracle=given(i64(900_000_001))
    )
    size = 2**25 + 1  # which float32 rounds
    yield long(size, 'r = Resize(e, "", x2); y = Shape(r)', f32(1), oracle=given(i64(size)))
    yield long(size, 'r = Resize(e, "", "", x2); y = Shape(r)', i64(size - 1), refusal="a table")


@suite
def test_nothing_that_a_node_says_is_passed_over():
    row, gates = MATRIX[0], floats(1, 8, 2)
    yield case("LayerNormalization", MATRIX, row, stash_type=7, refusal="stash_type 7")
    yield case("QuantizeLinear", row, np.float32(1), precision=6, opset=23, refusal="precision 6")
    yield case("MaxPool", X, kernel_shape=[2, 2], storage_order=2, refusal="storage_order 2")
    yield case("Resize", MATRIX, None, f32(2, 2), i64(3, 3), refusal="both scales and sizes")
    yield case("Split", row, i64(1, 3), outputs=2, num_outputs=3, refusal="num_outputs is 3")
    names = ["Sigmoid", "Tanh", "Tanh", "Relu"]
    x = floats(2, 1, 2)
    yield case("LSTM", x, gates, gates, hidden_size=2, activations=names, refusal="list 3 names")
    image, kernel = np.ones((1, 1, 5), np.uint8), np.ones((1, 1, 3), np.uint8)
    for mode in ("VALID", "SAME_UPPER", "SAME_LOWER"):
        padded = {"auto_pad": mode, "pads": [2, 0], "refusal": "both pads and auto_pad"}
        yield case("ConvInteger", image, kernel, **padded)
        for name in ("Conv", "ConvTranspose"):
            yield case(name, np.float32(image), np.float32(kernel), **padded)
    yield case("ScatterElements", floats(0), i64(0), floats(1), refusal="axis of size 0")
    yield case("ScatterND", floats(0, 2), i64([0]), floats(1, 2), refusal="axis of size 0")
    body = "b (float item) => (float negated) { negated = Neg(item) }"
    scan = f"y = Scan<num_scan_inputs = 1, scan_input_directions = [2], body = {body}>(x0)"
    yield graph_case(scan, row, refusal="scan_input_directions 2")
    for name in ("input_axes", "input_directions", "output_axes", "output_directions"):
        scan = f"y = Scan<num_scan_inputs = 1, scan_{name} = [0, 0], body = {body}>(x0)"
        yield graph_case(scan, row, refusal=f"scan_{name} has 2 items, but needs 1")
    yield graph_case("y = Elu<alpha = 1.0, alpha = 2.0>(x0)", row, refusal="given twice")
