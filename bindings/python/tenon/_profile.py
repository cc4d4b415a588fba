"""Gathers the kernel times of a session's runs into a trace in ONNX Runtime's format."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from tenon._providers import LONG_NAMES

Event = dict[str, Any]
NS_PER_US = 1000
trace_numbers = count(1)


def kernel_event(kernel: Event, run: Event) -> Event:
    """A fused kernel goes by its first node's name, and by all of its operators."""
    details = kernel["args"]
    name = next(filter(None, details["nodes"]), kernel["name"])
    return {
        **run,
        "cat": "Node",
        "name": f"{name}_kernel_time",
        "ts": run["ts"] + kernel["ts"],
        "dur": kernel["dur"],
        "args": {
            "op_name": "+".join(details["op_types"]),
            "provider": LONG_NAMES[kernel["cat"]],
            "kernel": kernel["name"],
            **details,
        },
    }


class Profile:
    """The runs so far. It holds no reference to its session."""

    def __init__(self, prefix: str) -> None:
        stamp = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{os.getpid()}_{next(trace_numbers)}"
        self.path = f"{prefix}_{stamp}.json"
        self.folder = Path.cwd()
        self.start_ns = time.perf_counter_ns()
        self.epoch_ns = time.time_ns()
        self.runs: list[tuple[Event, bytes]] = []
        self.thread = threading.local()

    def now(self) -> float:
        return (time.perf_counter_ns() - self.start_ns) / NS_PER_US

    def receive(self, trace: bytes) -> None:
        """The library calls it on the run's thread, as the run ends."""
        self.thread.trace = trace

    @contextmanager
    def timing(self) -> Iterator[None]:
        self.thread.trace, start = None, self.now()
        yield
        if self.thread.trace:
            event = {"cat": "Session", "name": "model_run", "ph": "X", "args": {}}
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            span = {"ts": start, "dur": self.now() - start}
            self.runs.append(({**event, **place, **span}, self.thread.trace))

    def write(self) -> str:
        events: list[Event] = []
        for run, trace in list(self.runs):
            kernels = json.loads(trace.decode(errors="replace"))["traceEvents"]
            events += [*(kernel_event(kernel, run) for kernel in kernels), run]
        lines = ",\n".join(map(json.dumps, events))
        (self.folder / self.path).write_text(f"[\n{lines}\n]\n")
        return self.path
