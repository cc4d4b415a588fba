"""Times Tenon and ONNX Runtime in turns on one test directory, for compare.py --cpu-time.

Each has one thread, and its figure is the least CPU time of a run, which other work on the machine
seldom spoils. The results are one line of JSON.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from operator_cases import Case
from operators import Tenon
from ort_api import Runtime
from peer import plain_run, read_tensors, relative_error

LEAST_TURNS = 4


def cpu_ms(run: Callable[[], None]) -> float:
    start = time.thread_time()
    run()
    return 1e3 * (time.thread_time() - start)


def measure(options: argparse.Namespace) -> dict[str, dict[str, float]]:
    inputs, expected = (read_tensors(options.folder, kind) for kind in ("input", "output"))
    path = options.folder / "model.onnx"
    case = Case(path.read_bytes(), {str(index): x for index, x in enumerate(inputs)})
    tenon = Tenon(case, len(expected), options)
    runtime = Runtime(options.peer_library)
    theirs = [np.zeros_like(array) for array in expected]
    peer = plain_run(runtime, runtime.open_session(path, None, 1), inputs, theirs)
    turns: list[list[float]] = []
    while len(turns) < LEAST_TURNS or np.sum(turns[1:]) < 2e3 * options.seconds:
        turns.append([cpu_ms(tenon.run), cpu_ms(peer)])
    ours = [tenon.result(index).reshape(array.shape) for index, array in enumerate(expected)]
    sides = zip(("tenon", "peer"), np.min(turns, axis=0), (ours, theirs), strict=True)
    return {side: {"least_ms": ms, "error": relative_error(y, expected)} for side, ms, y in sides}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("library", "peer_library", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seconds", type=float, default=1, help="for each program")
    parser.add_argument("--settings", default="", help="Tenon's")
    options = parser.parse_args(namespace=argparse.Namespace(providers="cpu", threads=1))
    print(json.dumps(measure(options)), flush=True)
    os._exit(0)  # as in peer.py


if __name__ == "__main__":
    main()
