#!/usr/bin/env python3
"""Times the CPU provider beside ONNX Runtime's at several thread counts, in one short run.

All sessions of a thread count load side by side. Each model's then take turns, and a figure is the
least of the turns' medians. ONNX Runtime gets the stock file. On all cores its figure is the faster
of that thread count and its "default", which pins the threads. The exit status is 1 if a model
fails or exceeds its error bound.
"""

import argparse
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import prepare
from compare import HEADINGS, LINE, Result, Row, geometric_mean, judge, print_summary, row_text
from ort_api import PeerError, Runtime
from peer import plain_run, read_tensors, relative_error
from rivals import Entry, Rival, Session, time_in_turns

TURN_SECONDS = 0.08


class TimedSession(Session):
    def error(self) -> float:
        """That of the last timed run, since one more would take long on one thread."""
        return relative_error(self.results, self.expected)


class PeerSession(TimedSession):
    """ONNX Runtime, behind the calls of a session of Tenon's."""

    def __init__(self, entry: Entry) -> None:
        self.expected = read_tensors(entry.folder, "output")
        self.results = [np.zeros_like(y) for y in self.expected]
        self.inputs = read_tensors(entry.folder, "input")
        try:
            runtime = Runtime(entry.library)
            session = runtime.open_session(entry.folder / "model.onnx", None, entry.threads)
            self.run_peer = plain_run(runtime, session, self.inputs, self.results)
            self.run()
        except PeerError as error:
            raise RuntimeError(" ".join(str(error).split())) from error

    def run(self) -> None:
        self.run_peer()


class StoppedRival(Rival):
    """Its process is stopped between turns, since idle threads spin and would take cores away."""

    def send_signal(self, number: int) -> None:
        if self.process.pid and self.process.is_alive():
            os.kill(self.process.pid, number)

    def answer(self) -> Any:
        self.send_signal(signal.SIGCONT)
        answer = super().answer()
        self.send_signal(signal.SIGSTOP)
        return answer


def peer_threads(threads: int) -> dict[str, int]:
    """By mode."""
    return {"stock": threads} | ({"default": 0} if 1 < threads == os.cpu_count() else {})


def start_rivals(model: str, threads: int, options: argparse.Namespace) -> list[Rival]:
    """Tenon, and then the peer's modes."""
    folder = options.suite / model
    ours = Entry(options.library, folder, "cpu", ",".join(options.set), threads)
    rivals: list[Rival] = [StoppedRival(ours, options.timeout, TimedSession)]
    for count in peer_threads(threads).values():
        theirs = Entry(options.peer_library, folder, "cpu", "", count)
        rivals.append(StoppedRival(theirs, options.timeout, PeerSession))
    return rivals


def result_of(rival: Rival, ms: float) -> Result:
    error = rival.ask("error")
    return {"failure": rival.failure} if rival.failure else {"median_ms": ms, "error": error}


def measure_row(model: str, threads: int, rivals: list[Rival], seconds: float) -> Row:
    turns: list[list[float]] = []
    end = time.monotonic() + seconds
    while not turns or time.monotonic() < end:
        turns.append(time_in_turns(rivals, 1, TURN_SECONDS))
    tenon, *peers = map(result_of, rivals, np.min(turns, axis=0))
    return judge(model, tenon, dict(zip(peer_threads(threads), peers, strict=True)), "cpu")


def measure_rows(threads: int, options: argparse.Namespace) -> Iterator[Row]:
    groups = {model: start_rivals(model, threads, options) for model in options.models}
    everyone = [rival for rivals in groups.values() for rival in rivals]
    try:
        for rival in everyone:
            rival.answer()
        for model, rivals in groups.items():
            yield measure_row(model, threads, rivals, options.seconds)
    finally:
        for rival in everyone:
            rival.close()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="default: the wider suite")
    add("--threads", type=int, nargs="+", default=[16, 4, 1], help="default: 16 4 1")
    add("--seconds", type=float, default=0.3, help="of turns for each row (default: 0.3)")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of Tenon's")
    add("--timeout", type=float, default=120, help="seconds for one answer (default: 120)")
    add("--suite", type=Path, default=prepare.DEPS / "suite", help="the models' folder")
    add("--library", type=Path, default=prepare.ROOT / "build" / "libtenon.so", help="Tenon's")
    add("--peer-library", type=Path, help="ONNX Runtime's (default: PyPI's)")
    options = parser.parse_args()
    options.models = options.models or list(prepare.WIDER_MODELS)
    if not options.library.exists():
        parser.error(f"{options.library} is missing: run make first")
    return options


def main() -> int:
    options = parse_options()
    options.peer_library = options.peer_library or prepare.provide_cpu_peer()
    prepare.provide_suite(options.suite, options.models)
    is_good = True
    for threads in options.threads:
        print(f"\nThreads: {threads}\n" + LINE.format(*HEADINGS, "peer error", "in bound"))
        rows = []
        for row in measure_rows(threads, options):
            rows.append(row)
            print(row_text(row), flush=True)
        print_summary(rows)
        if mean := geometric_mean([r for r in rows if not r.model.endswith(prepare.QUANTISED)]):
            print(f"Geometric mean of the float models: {mean:.2f}.", flush=True)
        is_good &= all(row.ratio and row.within_bound for row in rows)
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
