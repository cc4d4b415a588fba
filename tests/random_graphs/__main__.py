"""Checks the random graphs of a range of seeds on one provider."""

import argparse
import os
import sys
import time
from collections import Counter
from pathlib import Path

import support
from random_graphs.check import SETTINGS
from random_graphs.workers import answers


def seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end) if end else int(first) + 1)


def parse_options():
    parser = argparse.ArgumentParser(prog="random_graphs", description=__doc__)
    parser.add_argument("--provider", choices=SETTINGS, default="cpu")
    parser.add_argument("--seeds", type=seed_range, default="0:1000", help="FIRST:END, or one seed")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="the time limit")
    parser.add_argument("--save", type=Path, help="a folder for the shrunk failures")
    parser.add_argument("--set", help="settings for every graph, such as webgpu.binding_kib=1")
    return parser.parse_args()


def main():
    options = parse_options()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if not support.REAL_GPU:
        support.use_software_adapter()
    start, notes, device, count, failures = time.monotonic(), Counter(), None, 0, 0
    for answer in answers(options):
        if isinstance(answer, str):
            device = answer
            continue
        count += 1
        notes += answer.notes
        if answer.failure:
            failures += 1
            print(answer.failure, flush=True)
    for note, times in sorted(notes.items()):
        print(f"{times:8} {note}")
    seconds = time.monotonic() - start
    print(f"{count} graphs on {options.provider} ({device}) in {seconds:.0f} s, {failures} failed")
    return int(failures > 0 or count == 0)


if __name__ == "__main__":
    sys.exit(main())
