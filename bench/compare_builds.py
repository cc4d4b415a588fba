#!/usr/bin/env python3
"""Times two builds of Tenon on the suite, turn by turn, to show what a change costs or gains.

Each figure is the least of the rounds' medians. The exit status is 1 if a model fails, or if the
new build's error is past its bound.
"""

import argparse
import math
import statistics
import sys
from pathlib import Path

import prepare
from compare_cuda import TF32_BOUND
from rivals import Entry, Rival, time_in_turns

LINE = "{:<10}{:<28}{:>9}{:>9}{:>8}{:>10}{:>10}"


def start(options: argparse.Namespace, build: Path, provider: str, model: str) -> Rival:
    settings = ",".join([*prepare.settings_for(model), *options.set])
    entry = Entry(build / "libtenon.so", options.suite / model, provider, settings, options.threads)
    return Rival(entry, options.timeout)


def bound_of(model: str, provider: str, old_error: float) -> float:
    is_tf32 = provider == "cuda" and not model.endswith((prepare.HALF, *prepare.QUANTISED))
    reference = old_error if model.endswith(prepare.QUANTISED) else None
    return TF32_BOUND if is_tf32 else prepare.error_bound(model, reference) or math.inf


def compare(
    options: argparse.Namespace, provider: str, model: str, pair: list[Rival]
) -> float | None:
    """Prints a row, and gives the new time over the old."""
    old, new = time_in_turns(pair, options.rounds, options.seconds)
    errors = [rival.ask("error") for rival in pair]
    if failure := pair[0].failure or pair[1].failure:
        print(provider, model, "failed:", failure, flush=True)
        return None
    cells = f"{old:.3f}", f"{new:.3f}", f"{new / old:.3f}", *(f"{error:.1e}" for error in errors)
    print(LINE.format(provider, model, *cells), flush=True)
    return new / old if errors[1] <= bound_of(model, provider, errors[0]) else None


def compare_all(options: argparse.Namespace, provider: str) -> list[float | None]:
    builds = options.old, options.new
    pairs = {m: [start(options, build, provider, m) for build in builds] for m in options.models}
    rivals = [rival for pair in pairs.values() for rival in pair]
    for rival in rivals:
        rival.answer()
    ratios = [compare(options, provider, model, pair) for model, pair in pairs.items()]
    for rival in rivals:
        rival.close()
    return ratios


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="a build folder")
    parser.add_argument("new", type=Path, help="another")
    parser.add_argument("--suite", type=Path, default=prepare.DEPS / "suite")
    parser.add_argument("--providers", nargs="+", default=["webgpu"])
    parser.add_argument(
        "--models", nargs="+", default=prepare.MODELS, help="all are loaded at once"
    )
    parser.add_argument("--wider", dest="models", action="store_const", const=prepare.WIDER_MODELS)
    parser.add_argument("--set", action="append", default=[], help="a setting for both builds")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="of one turn")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=120)
    options = parser.parse_args()
    prepare.provide_suite(options.suite, options.models)
    print(LINE.format("provider", "model", "old ms", "new ms", "new/old", "old error", "new error"))
    has_failed = False
    for provider in options.providers:
        ratios = compare_all(options, provider)
        if good := [ratio for ratio in ratios if ratio]:
            print(f"{provider}: geometric mean {statistics.geometric_mean(good):.3f}", flush=True)
        has_failed |= None in ratios
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
