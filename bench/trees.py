#!/usr/bin/env python3
"""Times tree ensembles beside ONNX Runtime on the CPU, for one row and for many.

It trains them with scikit-learn and XGBoost, and checks the results. With --threads 1 it counts
the thread's own time, so that other programs disturb it less.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))
from library import Context, Session, Tensor
from support import CPU

FEATURES = 30
LINE = "{:<34}{:>8}{:>12}{:>12}{:>8}"


def trained(trees: int, x: Any, y: Any) -> dict[str, Any]:
    forest = ensemble.RandomForestClassifier(trees, random_state=0).fit(x, y)
    boosted = xgboost.XGBClassifier(n_estimators=trees, n_jobs=1).fit(x, y > 0)
    types = [("X", FloatTensorType([None, FEATURES]))]
    return {
        f"forest of {trees}, 3 classes": skl2onnx.to_onnx(forest, x[:1], options={"zipmap": False}),
        f"XGBoost of {trees}, depth 6": onnxmltools.convert_xgboost(boosted, initial_types=types),
    }


def least_times(calls: list[Callable[[], Any]], rounds: int, threads: int) -> list[float]:
    clock = time.thread_time if threads == 1 else time.perf_counter
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, times, strict=True):
            start = clock()
            call()
            own.append(clock() - start)
    return [min(own) * 1e3 for own in times]


def finish(session: Any, inputs: Any) -> None:
    session.finish(session.start(inputs))


def compare(name: str, model: Any, table: Any, threads: int) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    peer = onnxruntime.InferenceSession(model.SerializeToString(), options)
    session = Session(model, Context(CPU, threads))
    for rows, rounds in ((1, 300), (len(table), 2)):
        feed = {"X": table[:rows]}
        held = {"X": Tensor.of(feed["X"])}
        _, chances = session.run(feed).values()
        np.testing.assert_allclose(chances, peer.run(None, feed)[1], atol=1e-5)
        calls: list[Callable[[], Any]] = [
            partial(finish, session, held),
            partial(peer.run, None, feed),
        ]
        ours, theirs = least_times(calls, rounds, threads)
        print(LINE.format(name, rows, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    known = 3000
    x, y = datasets.make_classification(
        known + options.rows, FEATURES, n_informative=20, n_classes=3, random_state=0
    )
    x = x.astype(np.float32)
    print(LINE.format("model", "rows", "Tenon, ms", "ORT, ms", "ratio"))
    for name, model in trained(options.trees, x[:known], y[:known]).items():
        compare(name, model, x[known:], options.threads)


if __name__ == "__main__":
    main()
