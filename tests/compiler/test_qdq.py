"""What the QDQ pass states on anchors, and the kinds of kernel that providers make of it."""

import re

import numpy as np
import pytest

from support import CPU, WEBGPU, check_case, parse_model, random_floats, tenon, write_case

HEADER = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>\n'
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.integers(0, 256, (5, 256), np.uint8)
IMAGE = RANDOM.integers(0, 256, (1, 8, 6, 6), np.uint8)
CONSTANTS = {
    "w": RANDOM.integers(-64, 64, (256, 96), np.int8),
    "filters": RANDOM.integers(-64, 64, (256, 8, 3, 3), np.int8),
    "nibbles": RANDOM.integers(0, 256, (96, 8, 16), np.uint8),
    "block_scales": random_floats(96 * 8),
    "scales": 2.0 ** RANDOM.integers(-8, -4, 96).astype(np.float32),
    "step": np.float32(2**-6),
    "wide_step": np.float32(4),
    "zero": np.uint8(120),
    "none": np.int8(0),
}
DEQUANTISED = "b = DequantizeLinear<axis = 1>(w, scales)\n c = Identity(b)\n y = MatMul(a, c)"

# For each: the nodes, x, y's type, what is stated for a GPU, and the CPU's kernel and the GPU's.
CASES = {
    "Integer": (
        "y = MatMulInteger(x, w, zero)",
        ROWS,
        "int32",
        "int8",
        "int8 accumulator=int32",
        "decoding accumulator=int32",
    ),
    "QOperator": (
        "y = QLinearConv(x, step, zero, filters, step, none, wide_step, zero)",
        IMAGE,
        "uint8",
        "int8",
        "int8 accumulator=int32",
        "decoding accumulator=int32",
    ),
    "QDQ": (
        f"a = DequantizeLinear(x, step, zero)\n {DEQUANTISED}",
        ROWS,
        "float",
        "int8 bits=8 block=256",
        "int8 accumulator=int32",
        "gemv block_quantised bits=8 block=256 accumulator=float32",
    ),
    "MatMulNBits": (
        "y = com.microsoft.MatMulNBits<K = 256, N = 96, block_size = 32>(x, nibbles, block_scales)",
        random_floats(70, 256) / 16,
        "float",
        "bits=4 block=32",
        "block_quantised bits=4 block=32 accumulator=float32",
        "block_quantised bits=4 block=32 accumulator=float32",
    ),
}


def case_of(folder, nodes, x, result):
    given = "uint8" if x.dtype == np.uint8 else "float"
    shape = ", ".join("?" * x.ndim)
    text = f"{HEADER}g ({given}{list(x.shape)} x) => ({result}[{shape}] y) {{ {nodes} }}"
    used = {name: value for name, value in CONSTANTS.items() if re.search(rf"\b{name}\b", nodes)}
    return write_case(folder, parse_model(text, used), {"x": x})


def anchor_line(case, stage, *flags):
    text = tenon("info", case, "--dump", stage, *flags).stdout
    (line,) = re.findall(r"(?:=|kernel \d+:) (?:matmul|conv) (.*?)  #", text)
    return line


@pytest.mark.parametrize("name", CASES)
def test_each_spelling_is_stated_and_each_provider_runs_a_form_that_it_has(tmp_path, name):
    nodes, x, result, stated, on_cpu, on_gpu = CASES[name]
    case = case_of(tmp_path, nodes, x, result)
    assert anchor_line(case, "qdq", *WEBGPU.flags).endswith(stated)
    assert stated not in anchor_line(case, "sink", *WEBGPU.flags)
    for provider, kernel in ((CPU, on_cpu), (WEBGPU, on_gpu)):
        assert anchor_line(case, "schedule", *provider.flags).endswith(kernel)
        check_case(case, provider)


def test_an_input_with_a_scale_for_each_row_makes_no_int8_gemm(tmp_path):
    nodes = f"""steps = Constant<value_floats = [0.5, 0.25, 0.125, 0.25, 0.5]>()
        a = DequantizeLinear<axis = 0>(x, steps)
        {DEQUANTISED}"""
    case = case_of(tmp_path, nodes, ROWS, "float")
    assert anchor_line(case, "schedule", *CPU.flags).startswith("block_quantised bits=8")
    check_case(case, CPU)
