#!/usr/bin/env python3
"""Measures what loading a large model costs a bare process: the time from its start to the first
result, and its peak resident memory, beside another build of Tenon or ONNX Runtime's library.

The model is a chain of matmuls, with fixed or free shapes and with embedded or external weights.
Each is also loaded while its files are open for writing, so that Tenon gets no lease and must copy
them. Times are medians, with the driver's shader cache warm.
"""

import argparse
import contextlib
import statistics
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import prepare
from compare_start import start

WIDTH = 1024
ROWS = 16
LAYER_MIB = WIDTH * WIDTH * 4 // 2**20
ERROR_LIMIT = 1e-2  # CUDA's TF32 stays under it


def write_case(folder: Path, layers: int, *, is_free: bool, is_external: bool) -> None:
    random = np.random.default_rng(0)
    x = y = random.standard_normal((ROWS, WIDTH), np.float32)
    matrix = random.standard_normal((WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)
    nodes, weights = [], []
    for layer in range(layers):
        weight = np.roll(matrix, layer, axis=0)
        y = y @ weight
        nodes.append(helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"x{layer + 1}"]))
        weights.append(numpy_helper.from_array(weight, f"w{layer}"))
    shape = ["rows" if is_free else ROWS, WIDTH]
    first, last = (
        helper.make_tensor_value_info(f"x{at}", onnx.TensorProto.FLOAT, shape) for at in (0, layers)
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    (folder / "test_data_set_0").mkdir()
    onnx.save(
        model, folder / "model.onnx", save_as_external_data=is_external, location="model.data"
    )
    for side, array in (("input", x), ("output", y)):
        onnx.save_tensor(numpy_helper.from_array(array), folder / f"test_data_set_0/{side}_0.pb")


def measure(folder: Path, options: argparse.Namespace, cache: str) -> list[list[float]]:
    """The times and the peaks of the other program, of this one, and of this one as it copies."""
    ours: list[object] = [options.program, folder, options.provider]
    theirs = [options.other, *ours[1:]] if options.other else [*ours, options.peer_library]
    trials = [(theirs, []), (ours, []), (ours, list(folder.glob("model.*")))]
    rounds = []
    for _ in range(1 + options.repeats):
        results = []
        for command, held_open in trials:
            with contextlib.ExitStack() as stack:
                for path in held_open:
                    stack.enter_context(path.open("r+b"))
                results.append(start(command, cache, ERROR_LIMIT))
        rounds.append(results)
    return [
        [statistics.median(run[key] for run in runs) for runs in zip(*rounds[1:], strict=True)]
        for key in ("first_ms", "peak_mib")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    rival = parser.add_mutually_exclusive_group(required=True).add_argument
    rival("--other", type=Path, metavar="PROGRAM", help="another build's bench_first_result")
    rival("--peer-library", type=Path, help="ONNX Runtime's")
    add("--program", type=Path, default=prepare.ROOT / "build" / "bench_first_result")
    add("--provider", choices=("webgpu", "cuda", "cpu"), default="webgpu")
    add("--mebibytes", type=int, default=400, help="of weights (default: 400)")
    add("--repeats", type=int, default=3, help="of each process (default: 3)")
    options = parser.parse_args()
    titles = ("other ms", "leased", "copied", "other MiB", "leased", "copied")
    print(f"{'':<16}" + "".join(f"{title:>12}" for title in titles))
    with tempfile.TemporaryDirectory() as cache:
        for is_free, is_external in ((False, False), (True, False), (True, True)):
            with tempfile.TemporaryDirectory() as folder:
                layers = options.mebibytes // LAYER_MIB
                write_case(Path(folder), layers, is_free=is_free, is_external=is_external)
                line = f"{'free' if is_free else 'fixed'}{', external' * is_external}".ljust(16)
                for theirs, *ours in measure(Path(folder), options, cache):
                    line += f"{theirs:12.0f}"
                    line += "".join(f"{own:6.0f}{own / theirs - 1:+6.0%}" for own in ours)
                print(line, flush=True)


if __name__ == "__main__":
    main()
