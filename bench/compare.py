#!/usr/bin/env python3
"""Times Tenon beside ONNX Runtime at its best, from inputs to outputs in host memory.

On WebGPU the peer's figure is the fastest of four modes: the stock file; "capture", which replays
a captured graph; "int64", with enableInt64 on a copy without the IsNaN guards; and both together.
On the CPU it is the faster of the stock file and "unguarded", the copy without those guards.
Tenon always gets the stock file. The exit status is 1 if a model fails or exceeds its error bound.
"""

import argparse
import contextlib
import json
import math
import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import prepare

# What one program reported: its times and "error", or else a "failure".
Result = dict[str, Any]

PEER_MODES = {
    "webgpu": {
        "stock": [],
        "capture": ["--capture"],
        "int64": ["--int64"],
        "capture+int64": ["--capture", "--int64"],
    },
    "cpu": {"stock": ["--cpu"], "unguarded": ["--cpu", "--int64"]},
}
# Beyond these errors a mode of the peer computes something else, so its time does not count.
PEER_FLOAT32_LIMIT = 1e-3
PEER_NARROW_LIMIT = 0.2
LINE = "{:<26}{:>9}{:>9}{:>7}  {:<14}{:>10}{:>12}{:>11}  {}"
HEADINGS = ("model", "Tenon ms", "peer ms", "ratio", "peer's mode", "stock ms", "Tenon error")


@dataclass
class Row:
    model: str
    tenon: Result
    peer: dict[str, Result]  # by mode
    best_mode: str | None = None
    ratio: float | None = None  # how many times faster Tenon is
    error_bound: float | None = None
    within_bound: bool = False


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


class Peer:
    """One process of peer.py, which starts loading its model at once."""

    def __init__(self, command: list[str], timeout: float, stack: contextlib.ExitStack) -> None:
        self.timeout = timeout
        self.result: Result | None = None
        self.log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        pipe = subprocess.PIPE
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self.log, bufsize=0)
        )
        stack.callback(self.process.kill)

    def listen(self) -> None:
        """Waits until the process is ready, has given its result, or has failed."""
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], self.timeout)[0]:
            self.result = {"failure": f"no answer in {self.timeout:g} s"}
        elif (line := self.process.stdout.readline()).startswith(b"{"):
            self.result = json.loads(line)
        elif line != b"ready\n":
            self.log.seek(0)
            cause = last_line((line + self.log.read()).decode(errors="replace"))
            self.result = {"failure": f"it stopped: {cause or 'no message'}"}
        if self.result is not None:
            self.process.kill()
            self.process.wait()

    def measure(self) -> Result:
        if self.result is None:
            assert self.process.stdin
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.write(b"start\n")
            self.listen()
        assert self.result is not None
        return self.result


def common_flags(options: argparse.Namespace) -> list[str]:
    threads = ["--threads", str(options.threads)] if options.threads else []
    return ["--seconds", str(options.seconds), *threads]


def measure_peers(models: list[str], options: argparse.Namespace) -> dict[str, dict[str, Result]]:
    """Loads every mode of these models side by side, and then times one process at a time."""
    program = [options.python, prepare.BENCH / "peer.py", options.peer_library.resolve()]
    with contextlib.ExitStack() as stack:
        peers = {}
        for model in models:
            for mode, flags in PEER_MODES[options.providers].items():
                command = [*program, options.suite / model, *flags, *common_flags(options)]
                peers[model, mode] = Peer(list(map(str, command)), options.timeout, stack)
                if options.load_alone:
                    peers[model, mode].listen()
        if not options.load_alone:
            for peer in peers.values():
                peer.listen()
        results: dict[str, dict[str, Result]] = {model: {} for model in models}
        for (model, mode), peer in peers.items():
            results[model][mode] = peer.measure()
            if not options.load_alone:  # times taken in a crowd would flatter Tenon
                results[model][mode].pop("load_ms", None)
                results[model][mode].pop("first_ms", None)
    return results


def report_of(command: list[str | Path], key: str, timeout: float) -> Result:
    """What a program prints in JSON, if that has the key."""
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", timeout=timeout, check=False
        )
    except subprocess.TimeoutExpired:
        return {"failure": f"no answer in {timeout:g} s"}
    with contextlib.suppress(ValueError):
        if key in (result := json.loads(done.stdout)):
            return dict(result)
    return {"failure": last_line(done.stderr) or f"exit status {done.returncode}"}


def measure_tenon(model: str, options: argparse.Namespace, *settings: str) -> Result:
    command = [options.tenon, "bench", options.suite / model, "--json", *common_flags(options)]
    command += ["--providers", options.providers, "--strict"]
    return report_of(command + [f"--set={each}" for each in settings], "median_ms", options.timeout)


def time_of(result: Result) -> float | None:
    return result.get("median_ms", result.get("least_ms"))


def error_of(result: Result) -> float:
    """The tool leaves out an error that is not a number."""
    return math.nan if result.get("error") is None else float(result["error"])


def peer_error_limit(model: str) -> float:
    is_narrow = model.endswith((prepare.HALF, *prepare.QUANTISED))
    return PEER_NARROW_LIMIT if is_narrow else PEER_FLOAT32_LIMIT


def judge(model: str, tenon: Result, peer: dict[str, Result], provider: str) -> Row:
    limit = peer_error_limit(model)
    for mode, result in peer.items():
        if "failure" not in result and not error_of(result) <= limit:
            peer[mode] = {"failure": f"its output is wrong, with an error of {result['error']:.1e}"}
    times = {mode: ms for mode, result in peer.items() if (ms := time_of(result))}
    row = Row(model, tenon, peer, error_bound=prepare.error_bound(model))
    if times:
        row.best_mode = min(times, key=times.__getitem__)
        # The peer's CPU provider widens most of float16 to float32.
        if provider == "webgpu" or model.endswith(prepare.QUANTISED):
            row.error_bound = prepare.error_bound(model, error_of(peer[row.best_mode]))
        if ms := time_of(tenon):
            row.ratio = times[row.best_mode] / ms
    row.within_bound = row.error_bound is not None and error_of(tenon) <= row.error_bound
    return row


def fastest(results: list[Result]) -> Result:
    """A failure in any turn counts."""
    return min(results, key=lambda result: result.get("median_ms", -math.inf))


def measure_in_turns(model: str, options: argparse.Namespace) -> Row:
    """Tenon is timed as often as all the peer's modes together, so that luck favours neither."""
    tenon: list[Result] = []
    peers: list[dict[str, Result]] = []
    end = time.monotonic() + options.turns
    while not peers or time.monotonic() < end:
        tenon.append(measure_tenon(model, options, *options.set))
        peers.append(measure_peers([model], options)[model])
        tenon += [measure_tenon(model, options, *options.set) for _ in range(len(peers[0]) - 1)]
    peer = {mode: fastest([each[mode] for each in peers]) for mode in peers[0]}
    return judge(model, fastest(tenon), peer, options.providers)


def measure_cpu_time(model: str, options: argparse.Namespace) -> Row:
    libraries = options.tenon.with_name("libtenon.so"), options.peer_library
    command = [options.python, prepare.BENCH / "turns.py", *libraries, options.suite / model]
    command += [f"--seconds={options.seconds}", f"--settings={','.join(options.set)}"]
    both = report_of(command, "tenon", options.timeout)
    return judge(model, both.get("tenon", both), {"stock": both.get("peer", both)}, "cpu")


def measure_rows(options: argparse.Namespace) -> Iterator[Row]:
    if options.turns or options.cpu_time:
        measure = measure_cpu_time if options.cpu_time else measure_in_turns
        yield from (measure(model, options) for model in options.models)
        return
    modes = len(PEER_MODES[options.providers])
    group_size = 1 if options.load_alone else max(1, (os.cpu_count() or 1) // modes)
    for start in range(0, len(options.models), group_size):
        peers = measure_peers(options.models[start : start + group_size], options)
        for model, peer in peers.items():
            yield judge(model, measure_tenon(model, options, *options.set), peer, options.providers)


def cell(number: float | None, form: str) -> str:
    return "-" if number is None else format(number, form)


def row_text(row: Row) -> str:
    best = row.peer[row.best_mode] if row.best_mode else {}
    verdict = "yes" if row.within_bound else "NO"
    return LINE.format(
        row.model,
        cell(time_of(row.tenon), ".2f"),
        cell(time_of(best), ".2f"),
        cell(row.ratio, ".2f"),
        row.best_mode or "-",
        cell(time_of(row.peer["stock"]), ".2f"),
        cell(row.tenon.get("error"), ".1e"),
        cell(best.get("error"), ".1e"),
        "-" if "failure" in row.tenon or row.error_bound is None else verdict,
    )


def geometric_mean(rows: list[Row]) -> float | None:
    ratios = [row.ratio for row in rows if row.ratio]
    return statistics.geometric_mean(ratios) if ratios else None


def print_summary(rows: list[Row]) -> None:
    print()
    for row in rows:
        programs = {"Tenon": row.tenon} | {f"peer ({m})": result for m, result in row.peer.items()}
        for program, result in programs.items():
            if "failure" in result:
                print(f"{row.model}, {program}: {result['failure']}")
    if ratios := {row.model: row.ratio for row in rows if row.ratio}:
        worst = min(ratios, key=ratios.__getitem__)
        print(
            f"Geometric mean of the ratio: {geometric_mean(rows):.2f} over {len(ratios)} of "
            f"{len(rows)} models. Lowest: {ratios[worst]:.2f}, on {worst}."
        )
    print(f"Within the error bound: {sum(row.within_bound for row in rows)} of {len(rows)}.")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    known = dict.fromkeys(prepare.MODELS + prepare.CPU_MODELS + prepare.WIDER_MODELS)
    add("models", nargs="*", metavar="MODEL", help=f"some of {', '.join(known)}")
    add("--wider", action="store_true", help="time the wider suite")
    add("--providers", choices=PEER_MODES, default="webgpu", help="for both programs")
    add("--threads", type=int, default=0, help="for both programs (default: each one's own)")
    add("--seconds", type=float, default=0.5, help="to time each program and mode (default: 0.5)")
    add("--turns", type=float, metavar="S", help="take turns for S seconds; keep the best medians")
    add("--cpu-time", action="store_true", help="one thread's least CPU time, on a busy machine")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of Tenon's")
    add("--timeout", type=float, default=120, help="seconds for one process (default: 120)")
    add("--json", type=Path, metavar="FILE", help="also write every figure there")
    add("--load-alone", action="store_true", help="slower, but gives the peer's load times too")
    add("--suite", type=Path, default=prepare.DEPS / "suite", help="the models' folder")
    add("--tenon", type=Path, default=prepare.ROOT / "build" / "tenon", help="the tool to time")
    add(
        "--peer-library",
        type=Path,
        help="an ONNX Runtime library (default: npm's, or PyPI's for cpu)",
    )
    options = parser.parse_intermixed_args()
    usual = prepare.CPU_MODELS if options.providers == "cpu" else prepare.MODELS
    usual = prepare.WIDER_MODELS if options.wider else usual
    options.models = list(dict.fromkeys(options.models or usual))
    if options.cpu_time and (options.providers != "cpu" or options.threads > 1):
        parser.error("--cpu-time needs --providers cpu and one thread")
    for model in options.models:
        if model not in known and not (options.suite / model / "model.onnx").exists():
            parser.error(f"{model} is not in the suite, which has {', '.join(known)}")
    if not options.tenon.exists():
        parser.error(f"{options.tenon} is missing: run make first")
    if options.peer_library and not options.peer_library.exists():
        parser.error(f"{options.peer_library} is missing")
    return options


def main() -> int:
    options = parse_options()
    provide = prepare.provide_cpu_peer if options.providers == "cpu" else prepare.provide_peer
    options.peer_library = options.peer_library or provide()
    options.python = prepare.python_with("venv", "numpy", "onnx")
    prepare.provide_suite(options.suite, options.models)
    print(LINE.format(*HEADINGS, "peer error", "in bound"), flush=True)
    rows: list[Row] = []
    for row in measure_rows(options):
        rows.append(row)
        print(row_text(row), flush=True)
        if options.json:  # after every row, so that an interrupted run keeps what it has
            report = {
                "provider": options.providers,
                "geometric_mean": geometric_mean(rows),
                "models": [asdict(row) for row in rows],
            }
            options.json.write_text(json.dumps(report, indent=2) + "\n")
    print_summary(rows)
    return 0 if all(row.ratio and row.within_bound for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
