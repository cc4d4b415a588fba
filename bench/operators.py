"""Times single operators beside ONNX Runtime's CPU provider, and checks their results.

    operators.py pool/ conv/1d --scale 1

The programs take turns, and each figure is the least time of a run, from host to host. Each case is
timed again at ten times the size. The exit status is 1 if a case fails or gives a wrong result.

Flags:  slow    on the CPU, Tenon takes over 1.5 times as long as ONNX Runtime
                on a GPU, at either size: it takes over 1 ms, longer than ONNX Runtime, and over 1.2
                times as long as moving the same inputs and outputs with no work in between
        time    its time grows twice as fast as the work, and faster than ONNX Runtime's
        memory  its scratch memory grows faster than the work, or dwarfs the inputs and outputs
"""

import argparse
import contextlib
import ctypes
import fcntl
import functools
import math
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from ctypes import Structure, byref, c_int64, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np
from onnx import helper

from operator_cases import CASES, Array, Case, make_case, transfers
from rivals import Binding, ContextOptions, SessionOptions

SLOW = 1.5
BRIEF_MS = 1
TRANSFER_MARGIN = 1.2
TIME_MARGIN = 2  # larger tensors leave the caches
MEMORY_MARGIN = 1.5
DWARFING = 16
MIB = 1 << 20
FEW_TURNS = 3
PATIENCE = 20  # how much longer the timing may take, to get so many turns
FORK = multiprocessing.get_context("fork")
LINE = "{:<32}{:>9}{:>9}{:>7}{:>9}{:>8}{:>8}{:>10}  {}"
HEADINGS = "case", "Tenon ms", "ORT ms", "ratio", "MiB", "growth", "ORT's", "then MiB", "flags"


class Stats(Structure):
    _fields_ = (("size", c_size_t), ("before", c_uint64 * 4), ("scratch_bytes", c_uint64))


class Tenon:
    """A session with its inputs. Its context lasts as long as its process."""

    def __init__(self, case: Case, output_count: int, options: argparse.Namespace) -> None:
        self.library = ctypes.CDLL(str(options.library.resolve()))
        self.library.tenon_last_error.restype = ctypes.c_char_p
        self.library.tenon_tensor_count.restype = c_size_t
        settings = f"cuda.tf32=0,{options.settings}".rstrip(",").encode()  # as the checks need
        context = ContextOptions(ctypes.sizeof(ContextOptions), options.threads, settings, True)
        wanted = SessionOptions(ctypes.sizeof(SessionOptions), options.providers.encode())
        wanted.context_options = ctypes.pointer(context)
        self.session = c_void_p()
        model = case.model, c_size_t(len(case.model))
        self.call("tenon_session_create_from_bytes", *model, byref(wanted), byref(self.session))
        self.inputs = (Binding * len(case.inputs))(*map(self.bind, case.inputs.values()))
        self.outputs = (Binding * output_count)()

    def call(self, function: str, *arguments: object) -> None:
        if getattr(self.library, function)(*arguments):
            raise RuntimeError(self.library.tenon_last_error().decode())

    def bind(self, x: Array) -> Binding:
        tensor = c_void_p()
        form = helper.np_dtype_to_tensor_dtype(x.dtype), x.ctypes.shape_as(c_int64)
        data = c_void_p(x.ctypes.data)
        self.call("tenon_tensor_wrap", *form, c_size_t(x.ndim), data, byref(tensor))
        return Binding(None, tensor)

    def run(self) -> None:
        for output in self.outputs:
            self.library.tenon_tensor_release(c_void_p(output.tensor))
            output.tensor = None
        inputs = self.inputs, c_size_t(len(self.inputs))
        outputs = self.outputs, c_size_t(len(self.outputs))
        self.call("tenon_session_run", self.session, *inputs, *outputs)

    def result(self, index: int) -> Array:
        tensor = c_void_p(self.outputs[index].tensor)
        values = np.empty(self.library.tenon_tensor_count(tensor))
        data = c_void_p(values.ctypes.data)
        self.call("tenon_tensor_read_doubles", tensor, data, c_size_t(values.size))
        return values

    def close(self) -> None:
        for binding in (*self.inputs, *self.outputs):
            self.library.tenon_tensor_release(c_void_p(binding.tensor))
        self.library.tenon_session_release(self.session)

    def scratch_bytes(self) -> int:
        stats = Stats(ctypes.sizeof(Stats))
        self.call("tenon_session_get_stats", self.session, byref(stats))
        return int(stats.scratch_bytes)


def open_peer(case: Case, threads: int) -> Callable[[], list[Array]]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # here, since the parent of a fork must have no threads

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(case.model, options, ["CPUExecutionProvider"])
    return lambda: list(session.run(None, case.inputs))


def check(got: Array, expected: Array, tolerance: float) -> None:
    if got.size != expected.size:
        raise RuntimeError(f"WRONG: {got.size} elements, not {expected.size}")
    wanted = expected.ravel().astype(np.float64)
    error, norm = np.linalg.norm(got - wanted), np.linalg.norm(wanted)
    if not error <= (tolerance * norm if expected.dtype.kind == "f" else 0):
        raise RuntimeError(f"WRONG: the error is {error / norm:.1e}")


@dataclass
class Figures:
    ms: float
    peer_ms: float
    scratch_bytes: int
    tensor_bytes: int  # of the model, its inputs and its outputs
    is_on_gpu: bool
    transfer_ms: float = 0  # measured only where it may excuse a GPU's time

    def is_slow(self) -> bool:
        if not self.is_on_gpu:
            return self.ms > SLOW * self.peer_ms
        return self.ms > max(BRIEF_MS, self.peer_ms, TRANSFER_MARGIN * self.transfer_ms)


def least_times(runs: list[Callable[[], object]], options: argparse.Namespace) -> list[float]:
    """In ms. The first is Tenon's, which has a GPU to itself: the library's file is the lock."""
    clock = time.thread_time if options.cpu_time else time.perf_counter

    def run_ms(run: Callable[[], object]) -> float:
        start = clock()
        run()
        return 1e3 * (clock() - start)

    # The second of two runs finds the caches as its own program left them.
    def turn_ms(run: Callable[[], object]) -> float:
        with options.library.open() as lock:
            if run is runs[0] and options.providers != "cpu":
                fcntl.flock(lock, fcntl.LOCK_EX)
            return min(run_ms(run), run_ms(run))

    turns: list[list[float]] = []
    while 2 * np.sum(turns) < 1e3 * options.seconds * (PATIENCE if len(turns) < FEW_TURNS else 1):
        turns.append([turn_ms(run) for run in runs])
    return list(np.min(turns, axis=0))


def measure(case: Case, options: argparse.Namespace) -> Figures:
    peer = open_peer(case, options.threads)
    expected = peer()
    tenon = Tenon(case, len(expected), options)
    tenon.run()
    for index, array in enumerate(expected):
        check(tenon.result(index), array, case.tolerance)
    ms, peer_ms = least_times([tenon.run, peer], options)
    tensor_bytes = len(case.model) + sum(x.nbytes for x in (*case.inputs.values(), *expected))
    figures = Figures(ms, peer_ms, tenon.scratch_bytes(), tensor_bytes, options.providers != "cpu")
    tenon.close()
    if figures.is_on_gpu and figures.is_slow():
        idle = Tenon(transfers(case.inputs, expected), len(expected), options)
        (figures.transfer_ms,) = least_times([idle.run], options)
        idle.close()
    return figures


def serve(pipe: Connection, other_end: Connection) -> None:
    other_end.close()
    with contextlib.suppress(EOFError):
        while True:
            name, scale, options = pipe.recv()
            try:
                pipe.send(measure(make_case(name, scale), options))
            except Exception as error:  # ONNX Runtime's errors share no other class
                pipe.send(" ".join(str(error).split()))


@functools.cache
def server() -> tuple[BaseProcess, Connection]:
    """A process that measures. It is kept until a case fails, since opening a GPU takes seconds."""
    ours, theirs = multiprocessing.Pipe()
    process = FORK.Process(target=serve, args=(theirs, ours), daemon=True)
    process.start()
    theirs.close()
    return process, ours


def measure_apart(name: str, scale: int, options: argparse.Namespace) -> Figures | str:
    """The figures from another process, or why there are none."""
    process, pipe = server()
    pipe.send((name, scale, options))
    answer: Figures | str
    try:
        answer = (
            pipe.recv() if pipe.poll(options.timeout) else f"no answer in {options.timeout:g} s"
        )
    except EOFError:
        answer = "it crashed"
    if isinstance(answer, str):
        process.kill()
        process.join()
        server.cache_clear()
    return answer


def measure_sizes(name: str, options: argparse.Namespace) -> list[Figures | str]:
    small = measure_apart(name, 1, options)
    is_last = isinstance(small, str) or options.scale == 1
    return [small] if is_last else [small, measure_apart(name, options.scale, options)]


def beside_transfers(figures: Figures) -> str:
    return f" ({figures.ms:.2f} ms, transfers {figures.transfer_ms:.2f})" * figures.is_on_gpu


def row_text(name: str, small: Figures, large: Figures | str | None, scale: int) -> str:
    flags = {
        f"slow{beside_transfers(small)}": small.is_slow(),
        "memory": small.scratch_bytes > DWARFING * small.tensor_bytes,
    }
    growths = ["-"] * 3
    if isinstance(large, Figures):
        growth, peer_growth = large.ms / small.ms, large.peer_ms / small.peer_ms
        memory_growth = large.scratch_bytes / max(small.scratch_bytes, small.tensor_bytes)
        flags[f"then slow{beside_transfers(large)}"] = large.is_on_gpu and large.is_slow()
        flags["time"] = growth > max(TIME_MARGIN * scale, SLOW * peer_growth)
        flags["memory"] |= memory_growth > MEMORY_MARGIN * scale
        growths = [f"{x:.1f}" for x in (growth, peer_growth, large.scratch_bytes / MIB)]
    elif large:
        flags[f"at {scale} times the size, {large}"] = True
    times = f"{small.ms:.3f}", f"{small.peer_ms:.3f}", f"{small.ms / small.peer_ms:.2f}"
    raised = ", ".join(flag for flag, is_raised in flags.items() if is_raised)
    return LINE.format(name, *times, f"{small.scratch_bytes / MIB:.1f}", *growths, raised).rstrip()


def parse_options() -> argparse.Namespace:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    add("filters", nargs="*", metavar="TEXT", help="only the cases whose names contain one")
    add("--library", type=Path, default=Path(__file__).parent.parent / "build" / "libtenon.so")
    add("--providers", default="cpu", help="Tenon's (default: cpu)")
    add("--settings", default="", help="Tenon's, such as cpu.isa=avx2")
    add("--threads", type=int, default=1, help="for both programs (default: 1)")
    add("--cpu-time", action="store_true", help="count one thread's CPU time, on a busy machine")
    add("--scale", type=int, default=10, help="of the larger size; 1 skips it (default: 10)")
    add("--processes", type=int, default=1, help="for so many cases at once (default: 1)")
    add("--seconds", type=float, default=0.2, help="to time each size (default: 0.2)")
    add("--timeout", type=float, default=30, help="seconds for each size (default: 30)")
    options = parser.parse_args()
    options.cases = [name for name in CASES if any(t in name for t in options.filters or [""])]
    if not options.cases:
        parser.error(f"no case matches; there are {', '.join(CASES)}")
    if options.cpu_time and (options.threads != 1 or options.providers != "cpu"):
        parser.error("--cpu-time needs the CPU provider and one thread")
    return options


def main() -> int:
    options = parse_options()
    print(LINE.format(*HEADINGS), flush=True)
    ratios, slow, failures = [], 0, 0
    with ProcessPoolExecutor(options.processes, FORK) as pool:
        answers = pool.map(functools.partial(measure_sizes, options=options), options.cases)
        for name, (small, *large) in zip(options.cases, answers, strict=True):
            failures += any(isinstance(answer, str) for answer in (small, *large))
            if isinstance(small, str):
                print(f"{name:<32}{small}", flush=True)
                continue
            print(row_text(name, small, large[0] if large else None, options.scale), flush=True)
            ratios.append(small.ms / small.peer_ms)
            slow += small.is_slow()
    mean = statistics.geometric_mean(ratios) if ratios else math.nan
    print(f"\nGeometric mean of the ratio: {mean:.2f}. Slow: {slow}. Failed: {failures}.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
