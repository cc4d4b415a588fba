"""CUDA's GEMM for int8, and for float32 that may not be rounded to TF32."""

import numpy as np
import pytest

from cpu_cases import EXACT
from kernel_cases import compile_for
from ops_cases import case, check_cases, floats, given, graph_case, grid, integers, reference
from support import CUDA, check_case, write_case
from test_cpu_bytes import FAMILIES

BYTES = (np.uint8, np.int8)


def integer_matmul(shape, columns, left=np.uint8, right=np.int8):
    x, w = integers(*shape, dtype=left), integers(shape[-1], columns, dtype=right)
    zeros = integers(dtype=left, seed=1), integers(columns, dtype=right)
    expected = (np.int32(x) - zeros[0]) @ (np.int32(w) - zeros[1])
    return case("MatMulInteger", x, w, *zeros, stored=(1, 3), oracle=given(expected))


def integer_conv(shape, results, window, left=np.uint8, **options):
    x, w = integers(*shape, dtype=left), integers(results, shape[1], *window, dtype=np.int8)
    zeros = integers(dtype=left, seed=1), np.int8(3)
    centred = case("Conv", np.float64(x) - zeros[0], np.float64(w) - zeros[1], **options)
    expected = given(np.int32(reference(centred)[0]))
    return case("ConvInteger", x, w, *zeros, stored=(1, 3), oracle=expected, **options)


def qdq_conv():
    text = """a = DequantizeLinear(x0, x1, x2); w = DequantizeLinear<axis = 0>(x3, x4);
        c = Conv<pads = [1, 1, 1, 1]>(a, w, x5); y = Relu(c)"""
    weights = integers(40, 48, 3, 3, dtype=np.int8), floats(40, low=1e-3, high=2e-3), floats(40)
    x = integers(1, 48, 14, 14, dtype=np.uint8), np.float32(0.02), np.uint8(100)
    return graph_case(text, *x, *weights, stored=(1, 2, 3, 4, 5), oracle=reference)


def one_of_each_load():
    yield qdq_conv()
    yield integer_matmul((2, 9, 132), 70, np.int8, np.uint8)
    yield integer_conv((2, 3, 19, 17), 18, (5, 5), pads=[2, 1, 0, 2], strides=[2, 1])


def int8_cases():
    yield from one_of_each_load()
    for types in grid(left=BYTES, right=BYTES):
        yield integer_matmul((37, 1040), 33, **types)
    for shape, columns in (((1, 4096), 64), ((5, 7), 1), ((9000, 64), 256), ((3000, 333), 100)):
        yield integer_matmul(shape, columns)
    yield integer_conv((1, 32, 9, 9), 64, (1, 1), strides=[2, 2])
    yield integer_conv((3, 20, 50), 8, (7,), np.int8, pads=[9, 9], dilations=[3])
    yield integer_conv((1, 16, 5, 6, 7), 36, (3, 2, 3), pads=[1] * 6)


@pytest.mark.cuda
def test_int8_products_are_exact(tmp_path):
    check_cases(list(int8_cases()), CUDA, tmp_path)


def float_matmul(x, w):
    with np.errstate(invalid="ignore"):
        expected = np.float32(np.float64(x) @ np.float64(w))
    return case("MatMul", x, w, stored=(1,), oracle=given(expected))


@pytest.mark.cuda
def test_float32_keeps_its_precision_over_a_long_sum_of_one_sign(tmp_path):
    product = float_matmul(floats(2100, 8192, low=0), floats(8192, 520, low=0))
    folder = write_case(tmp_path, *product.build(), product.oracle(product))
    check_case([folder], CUDA, "--max-error", 2e-6)


@pytest.mark.cuda
def test_float32_keeps_infinities_and_the_largest_numbers(tmp_path):
    x, w = floats(40, 128), floats(128, 36).round(1)
    x[:4, 5] = np.inf, -np.inf, np.nan, np.finfo(np.float32).max
    w[5] /= 2
    check_cases([float_matmul(x, w)], CUDA, tmp_path)


def test_nvrtc_compiles_it(tmp_path):
    cases = [*one_of_each_load(), float_matmul(floats(40, 128), floats(128, 36))]
    for number, one in enumerate(cases):
        folder = write_case(tmp_path / str(number), *one.build())
        settings = "--set", "cuda.tf32=0", "--set", f"cuda.dump={folder}"
        assert compile_for(80, folder, "off", *settings) > 0
        assert any("left_half" in source.read_text() for source in folder.glob("*.cu"))


@pytest.mark.cuda
@pytest.mark.parametrize("family", FAMILIES)
def test_networks_that_stay_in_8_bits_are_exact(family, tmp_path):
    folders = [write_case(tmp_path / str(number), *one) for number, one in enumerate(family())]
    check_case(folders, CUDA, *EXACT)
