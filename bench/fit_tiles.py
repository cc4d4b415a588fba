#!/usr/bin/env python3
"""Measures every tile of the WebGPU matrix product, and fits the cost model that picks among them.

fit_tiles.py measure TIMES.json    needs a GPU; takes a few minutes
fit_tiles.py fit TIMES.json        prints the rows for src/providers/webgpu/kernels/tiles.c
"""

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parent.parent
TILES_SOURCE = ROOT / "src" / "providers" / "webgpu" / "kernels" / "tiles.c"
CORES = 132
COMBINE_LATENCY_NS = 2500
COMBINE_NS_PER_BYTE = 0.0006
LARGEST_SPLIT_RESULT = 1 << 20  # elements; larger results fill the device without splitting


class Layer(NamedTuple):
    """A convolution over square images, which with a window of 1 is a plain product."""

    images: int
    side: int
    channels: int
    results: int
    window: int = 1

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.images * self.side**2, self.results, self.channels * self.window**2


STAGES = ((56, 64), (28, 128), (14, 256), (7, 512))
LAYERS = [
    *(
        Layer(images, side, *shape)
        for images in (1, 4, 32)
        for side, width in STAGES
        for shape in ((width, width, 3), (width, 4 * width), (4 * width, width))
    ),
    *(
        Layer(1, side, *shape)
        for side, width in ((112, 16), (56, 24), (28, 32), (14, 96), (7, 160))
        for shape in ((width, 6 * width), (6 * width, width))
    ),
    *(
        Layer(tokens, 1, *shape)
        for tokens, width in (
            (1, 1024),
            (16, 512),
            (128, 384),
            (200, 768),
            (1024, 768),
            (1500, 384),
        )
        for shape in ((width, width), (width, 3 * width), (4 * width, width))
    ),
    Layer(1, 512, 32, 32, 3),
    Layer(1, 512, 64, 64, 3),
    Layer(1, 512, 32, 12, 3),
    Layer(1, 512, 32, 4, 3),
    Layer(4096, 1, 4096, 4096),
]


def read_tiles() -> list[tuple[int, ...]]:
    rows = re.findall(r"\{((?:\d+, ){6})[\d., F]+\}", TILES_SOURCE.read_text())
    return [tuple(int(word) for word in row.split(", ")[:6]) for row in rows]


def is_on_units(number: int) -> bool:
    """Whether a tile is for matrix units, which is so if it has no slices."""
    return number > 0 and read_tiles()[number - 1][5] == 0


def write_model(path: Path, layers: list[Layer], dtype: str = "float32") -> None:
    """Each layer's image is made on the device, and only one of its results leaves it."""
    random = np.random.default_rng(0)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes, weights, outputs = [], [], []
    for layer in layers:
        name = str(LAYERS.index(layer))
        arrays = {
            "pixels": random.random((layer.images, 1, layer.side, layer.side), np.float32),
            "channels": random.random((1, layer.channels, 1, 1), np.float32),
            "weights": random.random(
                (layer.results, layer.channels, layer.window, layer.window), np.float32
            ),
            "bias": random.random(layer.results, np.float32),
        }
        weights += [
            numpy_helper.from_array((array - 0.5).astype(dtype), key + name)
            for key, array in arrays.items()
        ]
        nodes += [
            helper.make_node("Mul", ["x", f"pixels{name}"], [f"scaled{name}"]),
            helper.make_node("Add", [f"scaled{name}", f"channels{name}"], [f"image{name}"]),
            helper.make_node(
                "Conv",
                [key + name for key in ("image", "weights", "bias")],
                [f"sums{name}"],
                name,
                pads=[layer.window // 2] * 4,
            ),
            helper.make_node("Relu", [f"sums{name}"], [f"all{name}"]),
            helper.make_node("Slice", [f"all{name}", "zeros", "ones"], [f"y{name}"]),
        ]
        outputs.append(helper.make_tensor_value_info(f"y{name}", element, None))
    weights += [
        numpy_helper.from_array(np.full(4, n, np.int64), key)
        for n, key in enumerate(("zeros", "ones"))
    ]
    inputs = [helper.make_tensor_value_info("x", element, [1])]
    graph = helper.make_graph(nodes, "layers", inputs, outputs, weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path
    )


def profile(tenon: Path, model: Path, tile: int, parts: int) -> dict[str, float]:
    """Nanoseconds by layer. A tile of 0 leaves the choice to the cost model."""
    trace = model.with_suffix(".json")
    settings = f"webgpu.tile={tile},webgpu.parts={parts},webgpu.matrix_units={is_on_units(tile):d}"
    options = ["--providers", "webgpu", "--runs", "1", "--set", settings, "--profile", str(trace)]
    subprocess.run([tenon, "bench", model, *options], check=True, capture_output=True)
    events = json.loads(trace.read_text())["traceEvents"]
    return {
        next(filter(None, event["args"]["nodes"])): 1000 * event["dur"]
        for event in events
        if event["name"] in ("conv", "conv_units")
    }


def measure(tenon: Path, tiles: list[int], splits: list[int]) -> dict[str, dict[str, float]]:
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        small = [x for x in LAYERS if x.sizes[0] * x.sizes[1] <= LARGEST_SPLIT_RESULT]
        for tile in tiles:
            dtype = "float16" if is_on_units(tile) else "float32"
            for parts in splits:
                model = Path(folder, f"{'whole' if parts == 1 else 'small'}_{dtype}.onnx")
                if not model.exists():
                    write_model(model, LAYERS if parts == 1 else small, dtype)
                times[f"{tile},{parts}"] = profile(tenon, model, tile, parts)
    return times


def features(tile: tuple[int, ...], layer: Layer, parts: int) -> tuple[list[float], float]:
    """What multiplies each of a tile's four costs in `estimate`, and the cost of combining."""
    rows, columns, depth = layer.sizes
    steps = math.ceil(math.ceil(depth / parts) / tile[2])
    parts = math.ceil(depth / (steps * tile[2]))
    groups = math.ceil(rows / tile[0]) * math.ceil(columns / tile[1]) * parts
    others = math.ceil(groups / CORES) - 1
    combining = COMBINE_LATENCY_NS + COMBINE_NS_PER_BYTE * 4 * parts * rows * columns
    return [others * steps, steps, others, 1], combining if parts > 1 else 0


def fit(times: dict[str, dict[str, float]]) -> None:
    choices: dict[str, list[tuple[float, float]]] = {}  # by layer: estimated and measured
    for number, tile in enumerate(read_tiles(), 1):
        samples = [
            (name, time, *features(tile, LAYERS[int(name)], int(key.split(",")[1])))
            for key, layers in times.items()
            if key.startswith(f"{number},")
            for name, time in layers.items()
        ]
        if not samples:
            continue
        matrix = np.array([np.array(terms) / time for _, time, terms, _ in samples])
        shares = np.array([1 - combining / time for _, time, _, combining in samples])
        costs = np.maximum(np.linalg.lstsq(matrix, shares)[0], 0).round()
        print(f"{{{', '.join(str(int(value)) for value in (*tile, *costs))}}},")
        for name, time, terms, combining in samples:
            choices.setdefault(name, []).append((costs @ terms + combining, time))
    losses = [min(pairs)[1] / min(time for _, time in pairs) for pairs in choices.values()]
    mean = np.exp(np.log(losses).mean())
    print(f"Against the best choices: {mean:.2f}, and at most {max(losses):.2f}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=("measure", "fit"))
    parser.add_argument("times", type=Path)
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "tenon")
    parser.add_argument(
        "--tiles", type=int, nargs="+", help="their numbers, from 1; by default all"
    )
    parser.add_argument("--parts", type=int, nargs="+", default=[1, 4])
    arguments = parser.parse_args()
    if arguments.action == "fit":
        fit(json.loads(arguments.times.read_text()))
        return
    tiles = arguments.tiles or list(range(1, len(read_tiles()) + 1))
    arguments.times.write_text(json.dumps(measure(arguments.tenon, tiles, arguments.parts)))


if __name__ == "__main__":
    main()
