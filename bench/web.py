#!/usr/bin/env python3
"""Times the npm package beside onnxruntime-web in Chromium, and weighs what each downloads.

Every round starts a new browser for each program in turn. "First result" runs from importing the
program to the first output, with the model's bytes at hand. "Steady" is the median of the later
runs. "Stall" is the longest time without a turn for the page, from `create` to the first output.
For more threads than one, the page is cross-origin isolated. The exit status is 1 if a run fails
or exceeds its error bound.

With --node, each round is a Node process instead, and WebGPU is Dawn from the npm package webgpu.
There it has no peer but the one that --against names.
"""

import argparse
import functools
import gzip
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import prepare
from peer import read_tensors

sys.path.append(str(prepare.ROOT / "tools"))
from fetch import installed_chromium

# What web.js reported, or else a "failure".
Result = dict[str, Any]

TENON = prepare.ROOT / "bindings" / "js" / "dist" / "tenon.bundle.js"
# The peer's script for Node finds onnxruntime-common here.
MODULES = prepare.ROOT / "bindings" / "js" / "node_modules"
PEER = prepare.DEPS / "onnxruntime-web" / "dist"
# The peer's build for wasm alone is its smallest, and has no Asyncify to slow it.
PEERS = {"wasm": PEER / "ort.wasm.min.mjs", "webgpu": PEER / "ort.webgpu.min.mjs"}
NODE_PEERS = {"wasm": PEER / "ort.node.min.js"}
LINE = "{:<26}{:<10}{:<8}{:>10}{:>12}{:>17}{:>12}{:>12}{:>10}{:>10}"
HEADINGS = ("model", "provider", "", "raw KB", "gzipped KB", "first result ms", "steady ms")


class Program(NamedTuple):
    script: Path
    settings: str = ""


def programs_for(provider: str, options: argparse.Namespace) -> dict[str, Program]:
    programs = {"Tenon": Program(options.program)}
    for number, settings in enumerate(options.settings, 1):
        programs[f"set {number}"] = Program(options.program, settings)
    peer = options.against or (NODE_PEERS if options.node else PEERS).get(provider)
    return programs | ({"peer": Program(peer)} if peer else {})


def write_tensors(model: Path, kind: str, folder: Path) -> list[dict[str, Any]]:
    """Writes the model's inputs or outputs as raw bytes, and describes them."""
    tensors = []
    for index, array in enumerate(read_tensors(model, kind)):
        array.tofile(folder / f"{kind}_{index}")
        tensors.append({"file": f"{kind}_{index}", "type": array.dtype.name, "dims": array.shape})
    return tensors


def measure(task: dict[str, Any], options: argparse.Namespace) -> Result:
    script, timeout = "web_node.js" if options.node else "web.js", options.timeout
    command = ("node", prepare.BENCH / script, json.dumps(task, default=str))
    env = os.environ | {"NODE_PATH": str(MODULES)}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = process.communicate(timeout=timeout)[0]
        except subprocess.TimeoutExpired:
            process.terminate()  # unlike a kill, this lets it close its browser
            return {"failure": f"no result after {timeout:g} s"}
    return json.loads(output) if process.returncode == 0 else {"failure": f"{script} failed"}


@functools.cache
def sizes_of(path: Path) -> tuple[int, int]:
    contents = path.read_bytes()
    return len(contents), len(gzip.compress(contents))


def summarise(rounds: list[Result], program: Path) -> Result:
    if failed := next((each for each in rounds if "failure" in each), None):
        return failed
    sizes = [sizes_of(program.parent / name) for name in rounds[0]["downloads"]]
    times = [time for each in rounds for time in each["steady_ms"]]
    return {
        "device": rounds[0]["device"],
        "raw_bytes": sum(raw for raw, _ in sizes),
        "gzipped_bytes": sum(gzipped for _, gzipped in sizes),
        "first_ms": statistics.median(each["first_ms"] for each in rounds),
        "steady_ms": statistics.median(times),
        "least_ms": min(times),
        "stall_ms": statistics.median(each["stall_ms"] for each in rounds),
        "error": max(each["error"] for each in rounds),
    }


def compare(
    model: Path, provider: str, threads: int, options: argparse.Namespace
) -> dict[str, Result]:
    programs = programs_for(provider, options)
    rounds: dict[str, list[Result]] = {name: [] for name in programs}
    with tempfile.TemporaryDirectory() as scratch:
        task = {
            "chromium": installed_chromium() or prepare.DEPS / "chromium" / "chromium",
            "dawn": prepare.DEPS / "dawn",
            "provider": provider,
            "threads": threads,
            "proxy": options.proxy,
            "fetches": options.fetches,
            "seconds": options.seconds,
            "model": model,
            "tensors": scratch,
            "inputs": write_tensors(model, "input", Path(scratch)),
            "outputs": write_tensors(model, "output", Path(scratch)),
        }
        for _ in range(options.rounds):
            for name, (script, settings) in programs.items():
                own = {"program": script.resolve(), "settings": settings}
                rounds[name].append(measure(task | own, options))
            if rounds["Tenon"][0].get("is_software"):
                break  # its rounds take minutes, and only its outputs matter
    return {name: summarise(rounds[name], program.script) for name, program in programs.items()}


def print_rows(model: str, provider: str, results: dict[str, Result]) -> None:
    keys = ("raw_bytes", "gzipped_bytes", "first_ms", "steady_ms", "least_ms", "stall_ms")
    for name, result in results.items():
        if "failure" in result:
            print(f"{model}, {provider}, {name}: {result['failure']}")
            continue
        sizes = (f"{result[key] / 1000:,.0f}" if result[key] else "" for key in keys[:2])
        times = (f"{result[key]:,.2f}" for key in keys[2:])
        print(LINE.format(model, provider, name, *sizes, *times, f"{result['error']:.1e}"))
    if "peer" in results and not any("failure" in result for result in results.values()):
        own, peer = results["Tenon"], results["peer"]
        ratios = (f"{own[key] / peer[key]:.2f}" if peer[key] else "" for key in keys)
        print(LINE.format("", "", "ratio", *ratios, "").rstrip())
    sys.stdout.flush()


def is_right(model: str, results: dict[str, Result]) -> bool:
    """The peer's error in float16 sets Tenon's bound."""
    if any("failure" in result for result in results.values()):
        return False
    bound = prepare.error_bound(model, results.get("peer", {}).get("error"))
    return bound is not None and all(result["error"] <= bound for result in results.values())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", default=["mobilenet_v2", "minilm"])
    add("--providers", nargs="+", choices=PEERS, default=list(PEERS))
    counts = sorted({1, os.cpu_count() or 1})
    add("--threads", nargs="+", type=int, default=counts, help="for wasm (default: 1 and all)")
    add("--proxy", action="store_true", help="run the sessions in a worker")
    add("--fetches", action="store_true", help="give each run the same arrays for its outputs")
    add("--node", action="store_true", help="run in Node, and WebGPU on Dawn")
    add("--program", type=Path, default=TENON, help="the tenon.bundle.js to time")
    add("--against", type=Path, metavar="SCRIPT", help="another build's, as the peer")
    add("--settings", nargs="+", default=[], help="also time with each, as webgpu.matrix_units=1")
    add("--rounds", type=int, default=3, help="browsers for each figure (default: 3)")
    add("--seconds", type=float, default=2, help="of steady runs in a round (default: 2)")
    add("--timeout", type=float, default=600, help="seconds for one browser (default: 600)")
    add("--json", type=Path, metavar="FILE", help="also write every figure there")
    add("--suite", type=Path, default=prepare.DEPS / "suite", help="the models' folder")
    options = parser.parse_args()
    known = dict.fromkeys((*prepare.MODELS, *prepare.CPU_MODELS))
    for model in options.models:
        if model not in known and not (options.suite / model / "model.onnx").exists():
            parser.error(f"{model} is not in the suite, which has {', '.join(known)}")
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if not options.program.exists():
        parser.error(f"{options.program} is missing: run make js first")
    return options


def main() -> int:
    options = parse_options()
    fetch = (sys.executable, prepare.ROOT / "tools" / "fetch.py", prepare.DEPS)
    prepare.run(*fetch, "onnxruntime-web", "dawn" if options.node else "chromium")
    prepare.provide_suite(options.suite, options.models)
    print(LINE.format(*HEADINGS, "least ms", "stall ms", "error"), flush=True)
    rows: list[dict[str, Any]] = []
    devices = {}
    for provider in options.providers:
        counts = options.threads if provider == "wasm" else [1]
        for threads, model in itertools.product(counts, options.models):
            label = f"wasm x{threads}" if provider == "wasm" else provider
            results = compare(options.suite.resolve() / model, provider, threads, options)
            print_rows(model, label, results)
            devices[label] = results["Tenon"].get("device")
            row = {"model": model, "provider": provider, "threads": threads}
            rows.append({**row, "is_right": is_right(model, results), **results})
    if options.json:
        options.json.write_text(json.dumps(rows, indent=2) + "\n")
    for provider, device in devices.items():
        print(f"{provider}: {device or 'no result'}")
    print(f"Within the error bound: {sum(row['is_right'] for row in rows)} of {len(rows)}.")
    return 0 if all(row["is_right"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
