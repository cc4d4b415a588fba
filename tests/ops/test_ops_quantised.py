"""Quantised operators, alone and as ONNX Runtime's quantiser writes them."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from ops_cases import (
    NEWEST,
    bools,
    case,
    element_type,
    f32,
    floats,
    given,
    graph_case,
    grid,
    i64,
    integers,
    microsoft,
    reference,
    same_as,
    small,
    suite,
    widened,
)
from support import check_model, parse_model

BYTES = (np.uint8, np.int8)
BYTE_PAIRS = ((np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8))


def scales(*shape, dtype=np.float32, seed=0):
    return floats(*shape, low=0.01, high=0.03, dtype=dtype, seed=seed)


def weights(*shape, dtype, seed=0):
    """Within 7 bits, beyond which ONNX Runtime's sums saturate on some processors."""
    return integers(*shape, dtype=dtype, low=-63 if dtype == np.int8 else 0, high=63, seed=seed)


def parameters(dtype, *shape, size=1.0, seed=0):
    """A scale and a zero point."""
    middle = 128 if dtype == np.uint8 else 0
    zero = integers(*shape, dtype=dtype, low=middle - 30, high=middle + 30, seed=seed)
    return scales(*shape, seed=seed) * np.float32(size), zero


def operand(*shape, dtype, seed=0):
    return integers(*shape, dtype=dtype, seed=seed), *parameters(dtype, seed=seed)


@suite
def test_quantisation_per_tensor_axis_and_block():
    x = floats(3, 7, 5, low=-4, high=4)
    layouts = (
        ((), {}),
        ((7,), {}),
        ((5,), {"axis": -1}),
        ((3, 2, 5), {"axis": 1, "block_size": 4}),
        ((3, 7, 3), {"axis": 2, "block_size": 2}),
    )
    sub_bytes = (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2)
    for dtype in (*BYTES, np.int16, np.uint16, *sub_bytes):
        for number, (shape, layout) in enumerate(layouts):
            scale = scales(*shape) * np.float32(30 if dtype in sub_bytes else 1)
            zero = integers(*shape, dtype=dtype, seed=1)
            options = {**layout, "opset": NEWEST, "oracle": reference}
            yield case("QuantizeLinear", x, scale, zero, **options)
            packed = integers(*x.shape, dtype=dtype)
            stored = (0, 1, 2) if number % 2 else ()
            yield case("DequantizeLinear", packed, scale, zero, **options, stored=stored)
    halves = f32(-300, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 300, 1e30, -1e30, np.inf, -np.inf)
    for dtype in BYTES:
        yield case("QuantizeLinear", halves, np.float32(1), dtype(3), opset=10)
        yield case("QuantizeLinear", halves, np.float32(1), output_dtype=element_type(dtype))
        yield microsoft("QuantizeLinear", x, *parameters(dtype))
        yield microsoft("DequantizeLinear", *operand(7, dtype=dtype))
        yield case("DequantizeLinear", integers(7, dtype=dtype), scales(dtype=np.float16))
    yield case("DequantizeLinear", integers(3, 5, dtype=np.int32), scales(5))


@suite
def test_dynamic_quantisation_and_integer_products():
    for x in (floats(3, 7), floats(9, low=1, high=5), floats(9, low=-5, high=-1), f32(0, 0, 0)):
        yield case("DynamicQuantizeLinear", x, outputs=3)
    for a, b in BYTE_PAIRS:
        left, right = integers(2, 5, 37, dtype=a), weights(37, 7, dtype=b)
        zero, column_zeros = integers(dtype=a), weights(7, dtype=b)
        yield case("MatMulInteger", left, right, stored=(1,))
        yield case("MatMulInteger", left, right, zero, column_zeros[0])
        yield case("MatMulInteger", left, right, zero, column_zeros, stored=(1, 3))
        operands = left, right, scales(), scales(7), zero, column_zeros, floats(7)
        yield microsoft("MatMulIntegerToFloat", *operands)
        operands = floats(2, 5, 37), right, scales(7), column_zeros, floats(7)
        yield microsoft("DynamicQuantizeMatMul", *operands, stored=(1, 2, 3))
        image, filters = integers(2, 4, 7, 5, dtype=a), weights(6, 2, 3, 3, dtype=b)
        for window in ({"pads": [1, 0, 2, 1]}, {"auto_pad": "SAME_UPPER", "strides": [2, 2]}):
            yield case("ConvInteger", image, filters, zero, column_zeros[0], group=2, **window)
    a, b = integers(5, 9, dtype=np.uint8), integers(9, 3, dtype=np.int8)
    rows = integers(5, dtype=np.uint8)
    exact = given((a.astype(np.int32) - rows[:, None]) @ b)
    yield case("MatMulInteger", a, b, rows, oracle=exact)
    # The sum passes 2^24, beyond which float32 would round it.
    a, b = np.full((2, 1031), 255, np.uint8), np.full((1031, 3), 127, np.int8)
    yield case("MatMulInteger", a, b, oracle=given(a.astype(np.int32) @ b))
    tail = "f = Cast<to=1>(p); k = Mul(s, x2); y = Mul(f, k)"
    for product, x, w in (
        ("MatMulInteger(q, x1, z)", floats(2, 9, 33), weights(33, 5, dtype=np.int8)),
        (
            "ConvInteger<pads=[1,1,1,1]>(q, x1, z)",
            floats(1, 3, 5, 5),
            weights(4, 3, 3, 3, dtype=np.uint8),
        ),
    ):
        text = f"q, s, z = DynamicQuantizeLinear(x0); p = {product}; {tail}"
        yield graph_case(text, x, w, scales(), stored=(1, 2))


@suite
def test_qlinear_products_round_and_saturate():
    for a, b in BYTE_PAIRS:
        result = parameters(a, size=12, seed=3)
        for columns in ((), (7,)):
            left = operand(5, 19, dtype=a)
            right = weights(19, 7, dtype=b), scales(*columns), weights(*columns, dtype=b)
            yield case("QLinearMatMul", *left, *right, *result, stored=(3, 4, 5))
            bias = integers(7, dtype=np.int32, low=-5000, high=5000)
            yield microsoft("QGemm", *left, *right, bias, *result, alpha=0.5)
            flipped = left[0].T, *left[1:], right[0].T, *right[1:]
            yield microsoft("QGemm", *flipped, transA=1, transB=1)
            for group, window in (
                (1, {"pads": [1] * 4}),
                (7, {"strides": [2, 1], "pads": [0, 1] * 2}),
            ):
                image = operand(1, 7, 5, 6, dtype=a)
                filters = (
                    weights(7, 7 // group, 3, 2, dtype=b),
                    scales(*columns),
                    np.zeros(columns, b),
                )
                yield case("QLinearConv", *image, *filters, *result, bias, group=group, **window)


@suite
def test_qlinear_forms_of_float_operators():
    for dtype in BYTES:
        x, y = operand(2, 3, 5, 7, dtype=dtype), operand(3, 1, 7, dtype=dtype, seed=1)
        result = parameters(dtype, seed=2)
        share = np.float32(1 / 256), dtype(np.iinfo(dtype).min)
        yield microsoft("QLinearAdd", *x, *y, *result)
        zeros = same_as(
            microsoft("QLinearAdd", *x[:2], dtype(0), *y[:2], dtype(0), result[0], dtype(0))
        )
        yield microsoft("QLinearAdd", *x[:2], None, *y[:2], None, result[0], oracle=zeros)
        yield microsoft("QLinearMul", *x, *y, *result)
        yield microsoft("QLinearSigmoid", *x, *share)
        yield microsoft("QLinearLeakyRelu", *x, *result, alpha=0.2)
        yield microsoft("QLinearWhere", bools(5, 1), *x, *y, *result)
        yield microsoft(
            "QLinearConcat", *result, *x, *operand(2, 1, 5, 7, dtype=dtype, seed=4), axis=1
        )
        for opset in (12, 13):
            attributes = {"opset": opset, "axis": 2}
            yield microsoft("QLinearSoftmax", *x, *share, attributes=attributes)
        for layout in grid(channels_last=[0, 1]):
            yield microsoft("QLinearGlobalAveragePool", *x, *result, **layout)
            for window in grid(count_include_pad=[0, 1], kernel_shape=[[2, 3]], pads=[[1] * 4]):
                yield microsoft("QLinearAveragePool", *x, *result, **layout, **window)


@suite
def test_qdq_graphs_round_between_their_layers():
    for dtype in BYTES:
        inner = "q = QuantizeLinear(x0, x1, x2); x = DequantizeLinear(q, x1, x2)"
        outer = "r = Relu(p); s = QuantizeLinear(r, x1, x2); y = DequantizeLinear(s, x1, x2)"
        for layer, axis, x, w in (
            ("Conv<pads=[1,1,1,1]>", 0, floats(1, 3, 5, 5), integers(4, 3, 3, 3, dtype=np.int8)),
            ("MatMul", 1, floats(5, 9), integers(9, 4, dtype=np.int8)),
        ):
            text = f"{inner}; w = DequantizeLinear<axis={axis}>(x3, x4); p = {layer}(x, w); {outer}"
            yield graph_case(text, x, *parameters(dtype), w, scales(4) / 4, stored=(1, 2, 3, 4))


def block_weights(depth, columns, bits, block_size):
    blocks = -(-depth // block_size)
    return (
        integers(columns, blocks, block_size * bits // 8, dtype=np.uint8),
        scales(columns, blocks) / 2**bits * 16,
        integers(columns, -(-blocks * bits // 8), dtype=np.uint8),
    )


@suite
def test_products_with_packed_weights():
    name, stored = "MatMulNBits", (1, 2, 3, 4, 5)
    for options in grid(bits=[2, 4, 8], block_size=[16, 32], K=[96, 70], N=[5]):
        packed, scale, zeros = block_weights(
            options["K"], 5, options["bits"], options["block_size"]
        )
        for rows, zero in ((1, None), (7, zeros)):
            yield microsoft(
                name, floats(1, rows, options["K"]), packed, scale, zero, stored=stored, **options
            )
    options = {"bits": 4, "block_size": 32, "K": 96, "N": 9, "stored": stored}
    x, (packed, scale, zeros) = floats(3, 96), block_weights(96, 9, 4, 32)
    yield microsoft(name, x, packed, scale.ravel(), zeros.ravel(), None, floats(9), **options)
    yield microsoft(name, x, packed, scale, floats(9, 3, low=0, high=15), **options)
    groups = integers(96, dtype=np.int32, low=0, high=2)
    fields = np.stack([packed & 15, packed >> 4], -1).reshape(9, 96).astype(np.float32)
    regrouped = given(x @ ((fields - 8) * scale[:, groups]).T)
    yield microsoft(name, x, packed, scale, None, groups, **options, oracle=regrouped)
    halves = x.astype(np.float16), packed, scale.astype(np.float16)
    yield microsoft(name, *halves, **options, oracle=widened(np.float16))
    for options in grid(quant_type=[0, 1], block_size=[16, 64]):
        packed = integers((35 * 7 + 1) // 2, dtype=np.uint8)
        scale = floats(-(-35 * 7 // options["block_size"]), low=0.5)
        yield microsoft(
            "MatMulBnb4", floats(2, 3, 35), packed, scale, K=35, N=7, stored=(1, 2), **options
        )


@suite
def test_rows_gathered_from_packed_tables():
    name, picks = "GatherBlockQuantized", i64([4, 0, -1], [2, 2, -5])
    for dtype in (ml_dtypes.int4, ml_dtypes.uint4):
        for zero in (None, integers(5, 3, dtype=dtype)):
            table = integers(5, 41, dtype=dtype)
            yield microsoft(name, table, picks, scales(5, 3), zero, block_size=16, stored=(0, 2, 3))
        table, axes = integers(32, 5, dtype=dtype), {"gather_axis": 1, "quantize_axis": 0}
        yield microsoft(name, table, picks, scales(2, 5), block_size=16, **axes, stored=(0, 2))
        table, axes = integers(32, 3, dtype=dtype), {"gather_axis": 0, "quantize_axis": 0}
        yield microsoft(name, table, picks, scales(2, 3), block_size=16, **axes, stored=(0, 2))
        options = {**axes, "block_size": 16, "refusal": "has shape [1,3], but must have [2,3]"}
        yield microsoft(name, table, picks, scales(1, 3), **options)
        yield microsoft(name, table, picks, scales(2, 3), table[:1], **options)
    for bits in (2, 4, 8):
        table = integers(5, 48 * bits // 8, dtype=np.uint8)
        for zero in (None, integers(5, -(-3 * bits // 8), dtype=np.uint8)):
            options = {"bits": bits, "block_size": 16, "stored": (0, 2, 3)}
            yield microsoft(name, table, picks, scales(5, 3), zero, **options)


NETWORK = """
g (float[2, 3, 12, 12] x) => (float[2, 5] logits, float[2, 5] y) {
    a = Conv<pads=[1, 1, 1, 1]>(x, stem, stem_bias)
    b = LeakyRelu<alpha=0.1>(a)
    c = Conv<pads=[1, 1, 1, 1], group=8>(b, depthwise)
    gate = Sigmoid(c)
    d = Mul(c, gate)
    e = Add(d, b)
    f = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(e)
    g = AveragePool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(e)
    h = Concat<axis=1>(f, g)
    i = GlobalAveragePool(h)
    j = Flatten(i)
    k = MatMul(j, hidden)
    logits = Gemm<transB=1>(k, head, head_bias)
    y = Softmax(logits)
}
"""
NETWORK_WEIGHTS = {
    "stem": (8, 3, 3, 3),
    "stem_bias": (8,),
    "depthwise": (8, 1, 3, 3),
    "hidden": (16, 9),
    "head": (5, 9),
    "head_bias": (5,),
}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = [feed]

    def get_next(self):
        return self.feeds.pop() if self.feeds else None


@pytest.mark.parametrize(
    ("form", "witness"),
    [("QOperator", "QLinearSoftmax"), ("QDQ", "DequantizeLinear"), ("dynamic", "ConvInteger")],
)
@pytest.mark.slow_shaders
def test_networks_from_the_quantiser_of_onnx_runtime(form, witness, provider, tmp_path):
    model = parse_model(NETWORK, {name: floats(*s) / 2 for name, s in NETWORK_WEIGHTS.items()})
    feed, path = {"x": floats(2, 3, 12, 12)}, tmp_path / "quantised.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, reduce_range=True)
    else:
        quantization.quantize_static(
            model,
            path,
            Calibration(feed),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,
        )
    quantised = onnx.load(path)
    assert witness in {node.op_type for node in quantised.graph.node}
    check_model(quantised, feed, provider)


@suite
def test_products_of_8_bit_floats():
    for dtype in (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2):
        a, b, zero = small(3, 5, dtype=dtype), small(5, 4, dtype=dtype), np.zeros((), dtype)
        y = (np.float32(a) @ np.float32(b) / 16).astype(dtype)
        scales = np.float32([0.5, 0.25, 2])
        operands = a, scales[0], zero, b, scales[1], zero, scales[2], zero
        yield case("QLinearMatMul", *operands, oracle=given(y))
