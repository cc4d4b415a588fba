"""Times ONNX Runtime on one test directory in one mode, from host input to host output.

It loads the model, prints a line, and waits for a line before it times anything, so that several
can load side by side and still be timed alone. Its second line is the result, in JSON.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from ctypes import c_size_t, c_void_p
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from ort_api import Array, PeerError, Runtime, pointers

# A captured graph is recorded in the second run and replayed from the third.
PRIMING_RUNS = 3
LEAST_RUNS = 3
WARM_UP_SHARE = 0.2  # of the time asked for, spent beforehand to raise the device's clocks
# The WebGPU provider leaves small operators to the CPU, but one of these there is a fallback.
HEAVY_OPERATORS = {"Conv", "FusedConv", "Gemm", "MatMul", "FusedMatMul"}


def read_tensors(folder: Path, kind: str) -> list[Array]:
    data = folder / "test_data_set_0"
    count = len(list(data.glob(f"{kind}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(data / f"{kind}_{i}.pb")) for i in range(count)]


def without_nan_guards(path: Path) -> bytes:
    """The model with each `Where(IsNaN(p), 0, p)` replaced by `p`."""
    model = onnx.load(path)
    nodes = model.graph.node
    tested = {node.output[0]: node.input[0] for node in nodes if node.op_type == "IsNaN"}
    for node in nodes:
        if node.op_type == "Where" and tested.get(node.input[0]) == node.input[2]:
            node.op_type = "Identity"  # which ONNX Runtime removes as it loads
            del node.input[:2]
    used = {name for node in nodes for name in node.input} | {v.name for v in model.graph.output}
    for index in reversed(range(len(nodes))):
        if nodes[index].op_type == "IsNaN" and nodes[index].output[0] not in used:
            del nodes[index]
    return bytes(model.SerializeToString())


def plain_run(
    runtime: Runtime, session: c_void_p, inputs: list[Array], outputs: list[Array]
) -> Callable[[], None]:
    input_names = pointers(runtime.names(session, "Input", len(inputs)))
    output_names = pointers(runtime.names(session, "Output", len(outputs)))
    given = pointers([runtime.host_tensor(array) for array in inputs])
    results = pointers([runtime.host_tensor(array) for array in outputs])
    arguments = input_names, given, c_size_t(len(inputs)), output_names, c_size_t(len(outputs))
    return lambda: runtime.call("Run", session, None, *arguments, results)


def captured_run(
    runtime: Runtime, session: c_void_p, inputs: list[Array], outputs: list[Array]
) -> Callable[[], None]:
    """A captured graph needs its inputs and outputs bound to fixed buffers on the device."""
    binding = runtime.make("CreateIoBinding", session)
    host, device = {}, {}
    for side, arrays in (("Input", inputs), ("Output", outputs)):
        tensors = runtime.device_tensors(session, arrays)
        for name, tensor in zip(runtime.names(session, side, len(arrays)), tensors, strict=True):
            runtime.call(f"Bind{side}", binding, name, tensor)
        host[side] = pointers([runtime.host_tensor(array) for array in arrays])
        device[side] = pointers(tensors)

    def run() -> None:
        runtime.copy(host["Input"], device["Input"])
        runtime.call("RunWithBinding", session, None, binding)
        runtime.copy(device["Output"], host["Output"])

    return run


def time_runs(run: Callable[[], None], seconds: float, least: int) -> list[float]:
    """The milliseconds of each run."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def relative_error(outputs: list[Array], expected: list[Array]) -> float:
    """The largest, over the outputs, of |out - expected| / |expected|; NaN if any is."""
    pairs = zip(outputs, (array.astype(np.float64) for array in expected), strict=True)
    return float(np.max([np.linalg.norm(got - want) / np.linalg.norm(want) for got, want in pairs]))


def measure(options: argparse.Namespace) -> dict[str, object]:
    real_inputs = read_tensors(options.folder, "input")
    expected = read_tensors(options.folder, "output")
    path = options.folder / "model.onnx"
    model = without_nan_guards(path) if options.int64 else path
    webgpu = {"enableGraphCapture": f"{options.capture:d}", "enableInt64": f"{options.int64:d}"}

    start = time.perf_counter()
    runtime = Runtime(options.library)
    session = runtime.open_session(model, None if options.cpu else webgpu, options.threads)
    load_ms = (time.perf_counter() - start) * 1e3
    on_cpu = {} if options.cpu else dict(runtime.operators_on_cpu(session))
    if heavy := sorted(HEAVY_OPERATORS & on_cpu.keys()):
        raise PeerError(f"it fell back to its CPU provider for {', '.join(heavy)}")

    # Priming on other inputs shows up a replay that hands back an old result.
    inputs = [np.ones_like(array) if options.capture else array.copy() for array in real_inputs]
    outputs = [np.zeros_like(array) for array in expected]
    run = (captured_run if options.capture else plain_run)(runtime, session, inputs, outputs)
    first_ms = time_runs(run, 0, PRIMING_RUNS if options.capture else 1)[0]
    for array, real in zip(inputs, real_inputs, strict=True):
        array[...] = real
    print("ready", flush=True)
    if not sys.stdin.readline():
        raise PeerError("it was never told to start")

    time_runs(run, options.seconds * WARM_UP_SHARE, 1)
    times = time_runs(run, options.seconds, LEAST_RUNS)
    return {
        "version": runtime.version,
        "load_ms": load_ms,
        "first_ms": first_ms,
        "median_ms": float(np.median(times)),
        "p95_ms": float(np.percentile(times, 95)),
        "runs": len(times),
        "error": relative_error(outputs, expected),
        "left_to_cpu": on_cpu,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--cpu", action="store_true", help="use the CPU provider, not WebGPU")
    parser.add_argument("--capture", action="store_true", help="replay a captured graph")
    parser.add_argument("--int64", action="store_true", help="enableInt64, and no IsNaN guards")
    try:
        result = measure(parser.parse_args())
    except PeerError as error:
        result = {"failure": " ".join(str(error).split())}
    print(json.dumps(result), flush=True)
    os._exit(0)  # the library's objects are still alive, which its destructors do not expect


if __name__ == "__main__":
    main()
