#!/usr/bin/env python3
"""Runs bench_frames on the demo's model and on the suite's upscaler, with its size set free."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import onnx

import prepare

ROOT = Path(__file__).resolve().parent.parent


def with_free_size(source: Path, target: Path) -> Path:
    model = onnx.load(source)
    del model.graph.value_info[:]
    for value, prefix in ((model.graph.input[0], ""), (model.graph.output[0], "upscaled_")):
        height, width = value.type.tensor_type.shape.dim[2:]
        height.dim_param, width.dim_param = f"{prefix}height", f"{prefix}width"
    onnx.save(model, target)
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--suite", type=Path, default=prepare.DEPS / "suite")
    parser.add_argument("--heights", nargs="+", default=["540", "1080", "2160"])
    parser.add_argument("--repeats", default="7")
    parser.add_argument("--video-height", default="1080")
    parser.add_argument("--video-frames", default="1000")
    options = parser.parse_args()
    program, demo = options.build / "bench_frames", ROOT / "demo" / "upscaler.onnx"
    subprocess.run([program, "video", demo, options.video_frames, options.video_height], check=True)
    with tempfile.TemporaryDirectory() as folder:
        fixed = options.suite / "upscaler_540p" / "model.onnx"
        for model in (demo, with_free_size(fixed, Path(folder, "upscaler.onnx"))):
            subprocess.run([program, "sizes", model, options.repeats, *options.heights], check=True)


if __name__ == "__main__":
    main()
