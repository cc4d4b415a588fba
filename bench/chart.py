#!/usr/bin/env python3
"""Draws the chart of docs/performance.md from the JSON of compare.py and compare_decoding.py."""

import argparse
import importlib.util
import json
import os
import sys
from pathlib import Path

import prepare

COLOURS = {"Tenon": "#d9662b", "ONNX Runtime at its best": "#9aa3ad"}


def read_times(suite: Path, decoding: Path) -> dict[str, tuple[float, float]]:
    """Tenon's and the peer's milliseconds, by model."""
    times = {
        row["model"]: (row["tenon"]["median_ms"], row["peer"][row["best_mode"]]["median_ms"])
        for row in json.loads(suite.read_text())["models"]
    }
    for model, results in json.loads(decoding.read_text()).items():
        peers = [r for name, r in results.items() if name.startswith("peer") and "failure" not in r]
        for key, step in {"prompt_ms": "prompt", "token_ms": "token"}.items():
            times[f"{model}, {step}"] = results["webgpu"][key], min(peer[key] for peer in peers)
    return times


def draw(times: dict[str, tuple[float, float]], title: str, path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tenon", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(7.5, 0.26 * len(times) + 1), layout="constrained")
    ratios = [peer / ours for ours, peer in times.values()]
    ours_colour, peer_colour = COLOURS.values()
    bars = axes.barh(list(times), ratios, color=ours_colour)
    labels = [f"{b / a:.1f}\N{MULTIPLICATION SIGN}  ({a:.2f} ms)" for a, b in times.values()]
    axes.bar_label(bars, labels, padding=4)
    line = axes.axvline(1, color=peer_colour, linestyle="--")
    axes.legend([bars, line], COLOURS, loc="lower right", frameon=False)
    axes.set(xlim=(0, 1.25 * max(ratios)), ylim=(len(times) - 0.4, -0.6), title=title)
    axes.set_xlabel("times as fast as ONNX Runtime")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(
        path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("decoding", type=Path)
    parser.add_argument("title", help="such as: WebGPU on an NVIDIA H100")
    parser.add_argument("--output", type=Path, default=prepare.ROOT / "docs" / "performance.svg")
    options = parser.parse_args()
    if not importlib.util.find_spec("matplotlib"):
        python = prepare.python_with("venv-plots", "matplotlib")
        os.execv(python, [str(python), *sys.argv])
    draw(read_times(options.suite, options.decoding), options.title, options.output)


if __name__ == "__main__":
    main()
