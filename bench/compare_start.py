#!/usr/bin/env python3
"""Measures a bare process on Tenon and on ONNX Runtime: the time from its start to the first result
in host memory, and its peak resident memory. Both get the stock file, and their defaults.

"Cold" is with the driver's shader cache empty, and "warm" with the cache that the cold run left.
The model's file is in the system's page cache for both. The exit status is 1 if a program fails.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

import prepare
from compare import Result, last_line, peer_error_limit

CACHE_VARIABLES = ("__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "XDG_CACHE_HOME")
FIGURES = {
    "cold_ms": "cold, ms",
    "warm_ms": "warm, ms",
    "cold_mib": "cold, MiB",
    "warm_mib": "warm, MiB",
}


def start(command: list[object], cache: str, limit: float) -> Result:
    environment = os.environ | dict.fromkeys(CACHE_VARIABLES, cache)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        began = time.perf_counter()
        with subprocess.Popen(
            [str(word) for word in command], stdout=subprocess.PIPE, stderr=log, env=environment
        ) as process:
            assert process.stdout
            process.stdout.readline()
            first_ms = (time.perf_counter() - began) * 1e3
            rest = process.stdout.read()
        log.seek(0)
        if process.returncode != 0:
            sys.exit(f"{command[1]}: {last_line(log.read()) or process.returncode}")
    result: Result = json.loads(rest)
    if not result["error"] <= limit:
        sys.exit(f"{command[1]}: the result is wrong, with an error of {result['error']:.1e}")
    return result | {"first_ms": first_ms}


def measure(model: str, options: argparse.Namespace) -> dict[str, Result]:
    """The least of each time, and the most memory. The two programs take turns."""
    ours = [options.program, options.suite / model, options.providers]
    commands = {"tenon": ours, "peer": [*ours, options.peer_library.resolve()]}
    limit = peer_error_limit(model)
    pairs: dict[str, list[list[Result]]] = {name: [] for name in commands}
    for _ in range(options.repeats):
        for name, command in commands.items():
            with tempfile.TemporaryDirectory() as cache:
                pairs[name].append([start(command, cache, limit) for _ in ("cold", "warm")])
    return {
        name: {
            "cold_ms": min(cold["first_ms"] for cold, _ in runs),
            "warm_ms": min(warm["first_ms"] for _, warm in runs),
            "cold_mib": max(cold["peak_mib"] for cold, _ in runs),
            "warm_mib": max(warm["peak_mib"] for _, warm in runs),
        }
        for name, runs in pairs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", help="by default the whole suite")
    add("--providers", choices=("webgpu", "cpu"), default="webgpu", help="for both programs")
    add("--repeats", type=int, default=1, help="of each cold and warm pair (default: 1)")
    options = prepare.parse_with_places(parser, "bench_first_result")
    options.models = options.models or list(
        prepare.CPU_MODELS if options.providers == "cpu" else prepare.MODELS
    )
    prepare.provide_suite(options.suite, options.models)
    print(f"{'Tenon, peer and ratio':<26}" + "".join(f"{title:>21}" for title in FIGURES.values()))
    figures = {}
    for model in options.models:
        figures[model] = measure(model, options)
        ours, peer = figures[model].values()
        cells = (f"{ours[key]:9.0f}{peer[key]:6.0f}{peer[key] / ours[key]:6.2f}" for key in FIGURES)
        print(f"{model:<26}{''.join(cells)}", flush=True)
        if options.json:
            options.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
