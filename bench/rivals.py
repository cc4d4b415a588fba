"""Sessions that load side by side, each in a process of its own, and are then timed in turns.

Loading is most of a benchmark's time, and short turns give all rivals the same clocks and the same
neighbours. A run goes from host memory to host memory, as in `tenon bench`.
"""

import ctypes
import json
import multiprocessing
import statistics
import time
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from ort_api import Array
from peer import read_tensors, relative_error

LEAST_RUNS = 3
TRACE, TRACE_BYTES = 1, 1 << 22  # a tenon_profile_format, and room for its text


class ContextOptions(Structure):
    _fields_ = (("size", c_size_t), ("threads", c_int), ("settings", c_char_p), ("keep", c_bool))


class SessionOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("providers", c_char_p),
        ("contexts", c_void_p),
        ("context_count", c_size_t),
        ("context_options", POINTER(ContextOptions)),
        ("defaults", c_int64 * 9),
    )


class Binding(Structure):
    _fields_ = (("name", c_char_p), ("tensor", c_void_p))


@dataclass(frozen=True)
class Entry:
    library: Path
    folder: Path  # an ONNX test directory
    provider: str
    settings: str = ""
    threads: int = 0


class Session:
    """It lasts as long as its process."""

    def __init__(self, entry: Entry) -> None:
        self.library = ctypes.CDLL(str(entry.library.resolve()))
        self.library.tenon_last_error.restype = c_char_p
        self.library.tenon_session_context.restype = c_void_p
        self.library.tenon_tensor_data.restype = c_void_p
        settings = entry.settings.encode()
        context = ContextOptions(ctypes.sizeof(ContextOptions), entry.threads, settings)
        options = SessionOptions(ctypes.sizeof(SessionOptions), entry.provider.encode())
        options.context_options = ctypes.pointer(context)
        self.session = c_void_p()
        model = bytes(entry.folder / "model.onnx")
        self.call("tenon_session_create", model, byref(options), byref(self.session))
        self.expected = read_tensors(entry.folder, "output")
        self.inputs, _ = self.bind(read_tensors(entry.folder, "input"))
        self.outputs, self.results = self.bind([np.zeros_like(y) for y in self.expected])
        self.run()

    def call(self, function: str, *arguments: object) -> None:
        if getattr(self.library, function)(*arguments):
            raise RuntimeError(self.library.tenon_last_error().decode())

    def bind(self, arrays: list[Array]) -> tuple[Any, list[Array]]:
        """Copies them to host memory near the device, which for CUDA is pinned."""
        context = c_void_p(self.library.tenon_session_context(self.session, c_size_t(0)))
        bindings, views = (Binding * len(arrays))(), []
        for binding, x in zip(bindings, arrays, strict=True):
            tensor = c_void_p()
            form = helper.np_dtype_to_tensor_dtype(x.dtype), x.ctypes.shape_as(c_int64)
            self.call("tenon_tensor_create_near", context, *form, c_size_t(x.ndim), byref(tensor))
            binding.tensor = tensor
            data = (ctypes.c_char * x.nbytes).from_address(self.library.tenon_tensor_data(tensor))
            views.append(np.ndarray(x.shape, x.dtype, memoryview(data)))
            views[-1][...] = x
        return bindings, views

    def run(self) -> None:
        inputs = self.inputs, c_size_t(len(self.inputs))
        outputs = self.outputs, c_size_t(len(self.outputs))
        self.call("tenon_session_run", self.session, *inputs, *outputs)

    def median_ms(self, seconds: float) -> float:
        times: list[float] = []
        end = time.perf_counter() + seconds
        while len(times) < LEAST_RUNS or time.perf_counter() < end:
            start = time.perf_counter()
            self.run()
            times.append(1e3 * (time.perf_counter() - start))
        return statistics.median(times)

    def profile(self, runs: int = 4) -> list[dict[str, Any]]:
        """The events of a run's trace, each with its least time in several runs."""
        traces = []

        @ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
        def keep(_: int, profile: int) -> None:
            text = ctypes.create_string_buffer(TRACE_BYTES)
            self.library.tenon_profile_print(c_void_p(profile), TRACE, text, c_size_t(len(text)))
            traces.append([e for e in json.loads(text.value)["traceEvents"] if "dur" in e])

        self.call("tenon_session_set_profiler", self.session, keep, None)
        for _ in range(runs):
            self.run()
        self.call("tenon_session_set_profiler", self.session, None, None)
        return [min(events, key=lambda e: e["dur"]) for events in zip(*traces, strict=True)]

    def error(self) -> float:
        """That of one more run, whose outputs are erased first."""
        for y in self.results:
            y[...] = 0
        self.run()
        return relative_error(self.results, self.expected)


def serve(kind: type[Session], entry: Entry, pipe: Connection) -> None:
    try:
        session = kind(entry)
        pipe.send(None)
        while True:
            method, *arguments = pipe.recv()
            pipe.send(getattr(session, method)(*arguments))
    except RuntimeError as error:
        pipe.send(error)


class Rival:
    """A session's process, which starts loading at once. After a failure, all answers are NaN."""

    def __init__(self, entry: Entry, timeout: float, kind: type[Session] = Session) -> None:
        self.timeout, self.failure = timeout, ""
        self.pipe, theirs = multiprocessing.Pipe()
        fork = multiprocessing.get_context("fork")
        self.process = fork.Process(target=serve, args=(kind, entry, theirs), daemon=True)
        self.process.start()
        theirs.close()

    def answer(self) -> Any:
        try:
            answer = self.pipe.recv() if self.pipe.poll(self.timeout) else TimeoutError("no answer")
        except EOFError:
            answer = RuntimeError("it crashed")
        self.failure = str(answer) if isinstance(answer, Exception) else ""
        return np.nan if self.failure else answer

    def ask(self, method: str, *arguments: object) -> Any:
        if self.failure:
            return np.nan
        self.pipe.send((method, *arguments))
        return self.answer()

    def close(self) -> None:
        self.process.kill()
        self.process.join()


def time_in_turns(rivals: list[Rival], rounds: int, seconds: float) -> list[float]:
    """The least of each one's medians, in ms."""
    turns = [[rival.ask("median_ms", seconds) for rival in rivals] for _ in range(rounds)]
    return list(np.min(turns, axis=0))
