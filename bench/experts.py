#!/usr/bin/env python3
"""Times a layer with 4 of 32 experts beside a dense layer with as many active weights.

Both have 4-bit weights in blocks of 32, or with --float float32 weights. Each runs on one
thread, beside ONNX Runtime on the CPU. The exit status is 1 if an output differs.
"""

import argparse
import sys
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from loops import Form, measure

Array = NDArray[Any]

EXPERTS, CHOSEN, BLOCK = 32, 4, 32
HEADER = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> Array:
    return RANDOM.random(shape, np.float32) * 2 - 1


def matrix(name: str, *shape: int, is_float: bool) -> dict[str, Array]:
    """Of [..., N, K] weights, whose products have about the size of their inputs."""
    *rows, k = shape
    if is_float:
        return {name: floats(*shape) / np.float32(k**0.5)}
    scales = floats(*rows, k // BLOCK) / np.float32(4 * k**0.5)
    return {name: RANDOM.integers(0, 256, (*rows, k // 2), np.uint8), f"{name}_scales": scales}


def model(width: int, nodes: str, weights: dict[str, Array]) -> onnx.ModelProto:
    ports = f"(float[T, {width}] x) => (float[T, {width}] y)"
    parsed = onnx.parser.parse_model(f"{HEADER} g {ports} {{ {nodes} }}")
    parsed.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return parsed


def mixture(width: int, inner: int, is_float: bool) -> onnx.ModelProto:
    weights = {"router": floats(width, EXPERTS)}
    weights |= matrix("up", EXPERTS, 2 * inner, width, is_float=is_float)
    weights |= matrix("down", EXPERTS, width, inner, is_float=is_float)
    form = f'k = {CHOSEN}, activation_type = "swiglu", swiglu_fusion = 1'
    form += ", normalize_routing_weights = 1"
    node = (
        f"MoE<{form}>(x, logits, up, , down)"
        if is_float
        else f"QMoE<{form}, block_size = {BLOCK}>(x, logits, up, up_scales, , down, down_scales)"
    )
    return model(width, f"logits = MatMul(x, router) y = com.microsoft.{node}", weights)


def dense(width: int, inner: int, is_float: bool) -> onnx.ModelProto:
    weights: dict[str, Array] = {}

    def linear(x: str, name: str, n: int, k: int) -> str:
        weights.update(matrix(name, n, k, is_float=is_float))
        if is_float:
            return f"Gemm<transB = 1>({x}, {name})"
        weights[name] = weights[name].reshape(n, k // BLOCK, -1)
        form = f"K = {k}, N = {n}, bits = 4, block_size = {BLOCK}"
        return f"com.microsoft.MatMulNBits<{form}>({x}, {name}, {name}_scales)"

    inner *= CHOSEN
    nodes = f"""g = {linear("x", "gate", inner, width)} u = {linear("x", "up", inner, width)}
        s = Sigmoid(g) a = Mul(g, s) h = Mul(a, u) y = {linear("h", "down", width, inner)}"""
    return model(width, nodes, weights)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenon", help="the CLI to time")
    parser.add_argument("--providers", default="cpu", help="Tenon's")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each timing")
    parser.add_argument("--width", type=int, default=2048)
    parser.add_argument("--inner", type=int, default=768, help="the inner size of one expert")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 512])
    parser.add_argument("--float", action="store_true")
    options = parser.parse_args()
    forms = [
        Form(
            make(options.width, options.inner, options.float),
            lambda count: {"x": floats(count, options.width)},
        )
        for make in (mixture, dense)
    ]
    headings = (
        "tokens",
        "experts ms",
        "dense ms",
        "ratio",
        "ORT experts",
        "ORT dense",
        "ORT ratio",
    )
    print(*(f"{heading:>12}" for heading in headings))
    all_agree = True
    for tokens in options.tokens:
        reports = [measure(form, tokens, options) for form in forms]
        pairs = ([report[key] for report in reports] for key in ("median_ms", "reference_ms"))
        cells = (f"{figure:12.2f}" for a, b in pairs for figure in (a, b, a / b))
        agree = all(report["agrees"] for report in reports)
        print(f"{tokens:12}", *cells, "" if agree else "WRONG", flush=True)
        all_agree &= agree
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
