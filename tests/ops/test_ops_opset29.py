"""What opsets 28 and 29 added. ONNX Runtime has none of it, so NumPy and ONNX's reference judge."""

import ml_dtypes
import numpy as np
import pytest
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

import ops_cases
from library import Session
from ops_cases import (
    BFLOAT16,
    FLOATS,
    INTEGERS,
    NEWEST,
    element_type,
    f32,
    floats,
    given,
    graph_case,
    grid,
    i64,
    integers,
    reference,
    suite,
    widened,
    write,
)
from support import CPU, tenon_json

SPECIAL = (0.0, -0.0, np.inf, -np.inf, np.nan)


def case(operator, *operands, **options):
    return ops_cases.case(operator, *operands, **{"opset": NEWEST, "oracle": reference, **options})


# ---- Accuracy. The tool's tolerance is partly absolute, so these compare each element themselves.


def assert_accurate(made, provider, exact, units):
    model, feed = made.build()
    (actual,) = Session(model, provider).run(feed).values()
    expected = exact.astype(actual.dtype)
    np.testing.assert_allclose(actual, expected, rtol=units * np.finfo(actual.dtype).eps)
    np.testing.assert_array_equal(np.signbit(actual[exact == 0]), np.signbit(exact[exact == 0]))


def types_of(provider):
    return (np.float32, np.float64) if provider == CPU else (np.float32,)


@pytest.mark.library
@np.errstate(all="ignore")
def test_expm1_and_log1p_are_accurate_at_every_size(provider):
    sizes = np.concatenate([np.geomspace(1e-30, 1, 300), np.linspace(0.2, 3, 300), [20, 1e3]])
    for dtype in types_of(provider):
        x = np.concatenate([sizes, -sizes, SPECIAL]).astype(dtype)
        wide = x.astype(np.longdouble)
        assert_accurate(case("Expm1", x), provider, np.expm1(wide), 8)
        assert_accurate(case("Log1p", x), provider, np.log1p(wide), 8)


@pytest.mark.library
def test_log_cum_sum_exp_is_accurate_near_zero_and_over_a_wide_range(provider):
    for dtype in types_of(provider):
        near_zero = np.concatenate([[0], np.linspace(-40, -10, 1000)])
        rising = np.linspace(-1e4, 1e4, 1001) + 3
        x = np.stack([near_zero, rising, rising[::-1], np.full(1001, 5e30)]).astype(dtype)
        exact = np.logaddexp.accumulate(x.astype(np.longdouble), axis=1)
        # Rounding an exponent of -40 alone moves its exponential by up to 20 units.
        assert_accurate(case("LogCumSumExp", x, axis=1), provider, exact, 40)


@suite
def test_log_cum_sum_exp():
    for options in grid(axis=(None, 1, -1)):
        for dtype in FLOATS:
            yield case("LogCumSumExp", floats(6, 1, 37, low=-9, high=9, dtype=dtype), **options)
        yield case("LogCumSumExp", floats(3, 0, 2), **options)
    yield case("LogCumSumExp", floats(2, 300, low=5e4, high=65e3, dtype=np.float16), axis=1)
    inf, nan = np.inf, np.nan
    for row, result in (
        ([-inf, -inf, -inf, 2, -inf], [-inf, -inf, -inf, 2, 2]),
        ([1, inf, inf, -inf, 3, nan, inf], [1, inf, inf, inf, inf, nan, nan]),
        ([-inf, nan, 0, inf], [-inf, nan, nan, nan]),
    ):
        yield case("LogCumSumExp", f32(*row), oracle=given(f32(*result)))
    yield case("LogCumSumExp", np.float32(1), refusal="axis 0 is out of range")
    yield case("LogCumSumExp", i64(1, 2), refusal="must be a float")


@suite
def test_curves_and_gated_units():
    forms = [("SwiGLU", {}), ("SwiGLU", {"alpha": 1.702}), ("GeGLU", {})]
    for name, options in [*forms, ("GeGLU", {"approximate": "tanh"})]:
        for dtype in FLOATS:
            gate, value = (floats(3, 50, low=-6, high=6, dtype=dtype, seed=n) for n in range(2))
            yield case(name, gate, value, oracle=widened(dtype, np.float64, reference), **options)
        huge = np.float16([6e4, -6e4, 300]), np.float16([0.5, 6e4, 200])
        yield case(name, *huge, oracle=given(np.float16([3e4, 0, 6e4])), **options)
        yield case(name, f32(*SPECIAL), f32(1, np.inf, 2, 3, 4), **options)
        yield case(name, floats(0, 3), floats(0, 3), **options)
        yield case(name, floats(2, 3), floats(3), refusal="B has shape [3]", **options)
    yield case("Expm1", np.float16([11, 11.1, -6e4, 1e-7]))
    yield case("Expm1", i64(1), refusal="must be a float")


# ---- GroupedMatMul


def grouped(rows, choices=2, groups=5, depth=12, width=7, dtype=np.float32, **options):
    matrix = (width, depth) if options.get("transB") else (depth, width)
    operands = {
        "x": floats(rows, depth, dtype=dtype),
        "weights": floats(groups, *matrix, dtype=dtype),
        "chosen": integers(rows, choices, low=0, high=max(groups - 1, 0)),
        "bias": floats(groups, width, dtype=dtype),
    }
    operands = [options.pop(name, operand) for name, operand in operands.items()]
    options = {"oracle": widened(dtype, np.float64, reference), **options}
    return case("GroupedMatMul", *operands, **options)


@suite
def test_grouped_matmul_of_few_rows_and_of_many():
    for options in grid(rows=(1, 5, 6, 150), transB=(None, 1), stored=((), (1, 3))):
        yield grouped(**options)
    for options in grid(rows=(2, 90), dtype=FLOATS):
        yield grouped(bias=None, stored=(1,), **options)
    for rows in (2, 90):
        yield grouped(rows, groups=1)
        yield grouped(rows, depth=0)
        yield grouped(rows, width=0)
        yield grouped(rows, choices=0)
        yield grouped(rows, chosen=np.full((rows, 2), 3, np.int32))
        # Each group but the first is one row past a whole tile, which takes the most tiles.
        uneven = np.repeat([0, 1, 2, 3, 4], [6, 21, 21, 21, 31]).reshape(-1, 1)
        yield grouped(100, chosen=uneven[::-1], width=rows)
        unused = floats(5, 12, 7)
        unused[[0, 4]] = np.nan
        yield grouped(rows, weights=unused, chosen=integers(rows, 2, low=1, high=3))
        x, weights = np.full((rows, 12), 100, np.float16), np.full((5, 12, 7), 100, np.float16)
        bias = np.full((5, 7), -6e4, np.float16)
        yield grouped(rows, dtype=np.float16, x=x, weights=weights, bias=bias)


def after_decoding(text, rows, *weights, **options):
    """`text` makes the weights w from x2 on."""
    x, chosen = floats(rows, 32), integers(rows, 2, low=0, high=63)
    text = f"{text}; y = GroupedMatMul<transB = {options.pop('transB', 0)}>(x0, w, x1)"
    options = {"opset": NEWEST, "oracle": reference, "stored": (2, 3, 4), **options}
    return graph_case(text, x, chosen, *weights, **options)


CODES = integers(64, 32, 32, dtype=np.int8)
IN_BLOCKS = "w = DequantizeLinear<axis = 1, block_size = 16>(x2, x3)"


@suite
def test_grouped_matmul_of_weights_that_are_computed():
    for options in grid(rows=(1, 3, 70), transB=(0, 1)):
        rows = options.pop("rows")
        yield after_decoding(IN_BLOCKS, rows, CODES, floats(64, 2, 32) / 128, **options)
        for axis, size in enumerate(CODES.shape):
            text = f"w = DequantizeLinear<axis = {axis}>(x2, x3, x4)"
            zeros = integers(size, dtype=np.int8)
            yield after_decoding(text, rows, CODES, floats(size) / 128, zeros, **options)
        turned = "t = Neg(x2); w = Transpose<perm = [1, 0, 2]>(t)"
        yield after_decoding(turned, rows, floats(32, 64, 32), **options)
        backward = "t = Abs(x2); w = Slice(t, x3, x4, x5, x6)"
        bounds = i64(-1, -1), i64(-99, -99), i64(0, 2), i64(-1, -1)
        yield after_decoding(backward, rows, floats(64, 32, 32), *bounds, **options)


def test_grouped_matmul_decodes_only_the_chosen_groups(tmp_path):
    folder = write(after_decoding(IN_BLOCKS, 1, CODES, floats(64, 2, 32)), tmp_path)
    report = tenon_json("bench", folder, *CPU.flags, "--runs", 1, "--warmup", 0)
    assert report["scratch_bytes"] < CODES.nbytes / 2


@suite
def test_grouped_matmul_refuses_what_does_not_fit():
    for options in grid(rows=(2, 90), bad=(-1, 5, 2**32)):
        chosen = integers(options["rows"], 2, low=0, high=4)
        chosen[1, 1] = options["bad"]
        yield grouped(options["rows"], chosen=chosen, bias=None, refusal="out of range")
    yield grouped(1, depth=0, chosen=i64([0, 5]), bias=None, refusal="out of range")
    yield grouped(1, groups=1, chosen=i64([0, 1]), bias=None, refusal="out of range")
    yield grouped(2, groups=0, refusal="out of range for 0 groups")
    yield grouped(2, weights=floats(5, 7, 12), refusal="weights has shape")
    yield grouped(2, chosen=i64(0, 1), refusal="group_indices has shape")
    yield grouped(2, chosen=floats(2, 2), refusal="must be integers")
    yield grouped(2, bias=floats(7), refusal="bias has shape")


# ---- Scatters that take the mean


def exact_means(data, indices, updates):
    """Along the first axis, in Python's own integers."""
    pooled = [
        [x, *updates[indices % len(data) == at].tolist()] for at, x in enumerate(data.tolist())
    ]
    return np.array([sum(group) // len(group) for group in pooled], data.dtype)


@suite
def test_scatters_that_take_the_mean():
    indices = integers(40, low=-5, high=2)
    for dtype in INTEGERS:
        data, updates = integers(9, dtype=dtype), integers(40, dtype=dtype)
        options = {"reduction": "mean", "oracle": given(exact_means(data, indices, updates))}
        yield case("ScatterElements", data, indices, updates, **options)
        yield case("ScatterND", data, indices[:, None], updates, **options)
    for dtype in FLOATS:
        high = min(float(ml_dtypes.finfo(dtype).max), 1e6)
        data, updates = (floats(n, 3, low=0, high=high, dtype=dtype) for n in (9, 40))
        options = {"reduction": "mean", "oracle": widened(dtype, np.float64, reference)}
        yield case("ScatterND", data, indices[:, None], updates, **options)
        corner = integers(4, 2, low=-3, high=2)
        yield case("ScatterElements", data, corner, updates[:4, :2], axis=1, **options)
    special = f32(1, 2, 3), i64(0, 0, 1, 2), f32(np.inf, -np.inf, np.inf, np.nan)
    yield case("ScatterElements", *special, reduction="mean")
    for data in (integers(2, 3), integers(0, 3)):
        nothing = integers(1, 0)
        yield case("ScatterElements", data, nothing, nothing, reduction="mean", oracle=given(data))
    one = i64(1, 2), i64(0), i64(4)
    yield case("ScatterElements", *one, reduction="mean", opset=28, refusal="needs opset 29")
    yield case("ScatterElements", one[0], i64(2), one[2], reduction="mean", refusal="out of range")
    yield case("ScatterElements", [True], i64(0), [True], reduction="mean", refusal="of number")


@suite
def test_unpooling_has_any_number_of_spatial_axes():
    x, places = floats(1, 1, 2, 1, 1, 1, 2), i64(0, 5, 22, 47)
    expected = np.zeros(48, np.float32)
    expected[places] = x.ravel()
    window = {"kernel_shape": [2, 1, 3, 1, 2], "strides": [2] * 5}
    oracle = given(expected.reshape(1, 1, 4, 1, 3, 1, 4))
    yield case("MaxUnpool", x, places.reshape(x.shape), oracle=oracle, **window)
    yield case("MaxUnpool", x, places.reshape(x.shape), pads=[0], refusal="pads has 1", **window)


# ---- Packed codes

GROUPINGS = [
    *({"bits": bits} for bits in range(1, 9)),
    *(
        {"radix": radix, "group_size": size}
        for radix, size in ((3, 5), (3, 1), (2, 2), (5, 3), (256, 4), (3, 20), (7, 12), (2, 62))
    ),
    {"radix": 3, "group_size": 39},
]


@suite
def test_packing_and_unpacking():
    for grouping in GROUPINGS:
        highest = grouping.get("radix", 2 ** grouping.get("bits", 0)) - 1
        for shape, axis, word in (
            ((2, 131), -1, np.uint8),
            ((3, 70, 2), 1, np.uint32),
            ((0, 2), 0, np.uint32),
            ((5, 0), 0, np.uint8),
        ):
            codes = integers(*shape, dtype=np.uint8, high=highest)
            packing = case("Pack", codes, axis=axis, output_type=element_type(word), **grouping)
            yield packing
            (words,), count = reference(packing), np.int64(shape[axis])
            yield case("Unpack", words, count, axis=axis, oracle=given(codes), **grouping)
    yield case("Unpack", np.uint8([255]), np.int64(2), bits=3, oracle=given(np.uint8([7, 7])))


@suite
def test_packing_refuses_what_does_not_fit():
    codes = np.uint8([1, 0, 1])
    yield case("Pack", codes, refusal="attribute bits is missing")
    yield case("Pack", codes, bits=9, refusal="bits is 9")
    yield case("Pack", codes, bits=2, radix=4, refusal="cannot go with")
    yield case("Pack", codes, radix=4, refusal="group_size is missing")
    yield case("Pack", codes, radix=3, group_size=40, refusal="does not fit int64")
    yield case("Pack", codes, bits=2, output_type=4, refusal="must be uint8 or uint32")
    yield case("Pack", np.int8(codes), bits=2, refusal="must be uint8")
    yield case("Pack", np.uint8(1), bits=2, refusal="out of range for rank 0")
    yield case("Unpack", codes, np.int64(13), bits=2, refusal="13 codes take 4 words")
    yield case("Unpack", codes, np.int64(-1), bits=2, refusal="count is -1")


WITH_LARGE_CODEBOOKS = ("gguf:iq1", "gguf:iq2", "gguf:iq3")


def blocks_of(name, count, seed=0):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    return integers(count * size, dtype=np.uint8, seed=seed), [count, elements]


@pytest.mark.library
@pytest.mark.slow_shaders
def test_each_gguf_format_decodes_any_bytes_exactly(provider):
    """Some scales are NaN or infinite. A GPU may flush subnormals, and fuse the scale's sum."""
    for name in (name for name in GGUF_FORMATS if not name.startswith(WITH_LARGE_CODEBOOKS)):
        x, shape = blocks_of(name, 300 if provider == CPU else 10)
        made = case("DequantizePacked", x, format=name, shape=shape)
        model, feed = made.build()
        (actual,), (expected,) = Session(model, provider).run(feed).values(), reference(made)
        slack = {"rtol": 0} if provider == CPU else {"rtol": 1e-6, "atol": 1e-36}
        np.testing.assert_allclose(actual, expected, err_msg=name, **slack)


@suite
def test_gguf_types_shapes_and_refusals():
    x, _ = blocks_of("gguf:q4_k", 6)
    x = x & 0x3F
    for options in grid(output_dtype=map(element_type, (np.float16, BFLOAT16, np.float64))):
        options["needs_float64"] = options["output_dtype"] == element_type(np.float64)
        yield case("DequantizePacked", x & 0x1F, format="gguf:q4_k", shape=[3, 1, 512], **options)
    q4_k = {"format": "gguf:q4_k", "shape": [6, 256]}
    yield case("DequantizePacked", x, stored=(0,), **q4_k)
    yield case("DequantizePacked", x[:0], format="gguf:tq1_0", shape=[0, 256])
    yield case("DequantizePacked", x[1:], refusal="must have [864]", **q4_k)
    yield case("DequantizePacked", np.int8(x), refusal="must be uint8", **q4_k)
    yield case("DequantizePacked", x, output_dtype=6, refusal="must be a float", **q4_k)
    yield case("DequantizePacked", x, format="gguf:q4_k", shape=[12, 128], refusal="no multiple")
    yield case("DequantizePacked", x, format="gguf:q4_k", refusal="shape is missing")
    yield case("DequantizePacked", x, shape=[6, 256], refusal="format is missing")
    yield case("DequantizePacked", x, format="gguf:iq2_s", shape=[256], refusal='"gguf:iq2_s"')
