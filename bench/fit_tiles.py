#!/usr/bin/env python3
"""Measures every tile of the WebGPU matrix product, and fits the cost model that picks among them.

fit_tiles.py measure TIMES.json    needs a GPU; takes about a minute
fit_tiles.py fit TIMES.json        prints the rows for src/providers/webgpu/kernels/tiles.c
"""

import argparse
import itertools
import json
import math
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rivals import Entry, Rival

ROOT = Path(__file__).resolve().parent.parent
TILES_SOURCE = ROOT / "src" / "providers" / "webgpu" / "kernels" / "tiles.c"
CORES = 132
HALO_TAPS = 3
TIMING_NS = 6800  # the profile of a kernel that does nothing
LAUNCH_NS = 2800  # what such a kernel adds to a run
RESIDENTS = 1, 2, 3, 4, 6, 8, 16
SIDE_BY_SIDE = 24  # processes

Times = dict[str, float]  # nanoseconds, by a layer's index


class Tile(NamedTuple):
    kind: str
    rows: int
    columns: int
    k: int
    thread_rows: int
    thread_columns: int
    slices: int

    @property
    def dtype(self) -> str:
        return "float16" if self.kind in ("UNITS", "HALO") else "float32"

    def name_in_profile(self) -> str:
        return (
            "conv"
            if self.kind == "PORTABLE"
            else "conv_pairs"
            if "PAIRS" in self.kind
            else "conv_units"
        )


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
    Layer(1, 512, 4, 32, 3),
    Layer(1, 256, 128, 128, 3),
    Layer(1, 128, 256, 256, 3),
    Layer(1, 64, 512, 512, 3),
    Layer(4096, 1, 4096, 4096),
]


def read_tiles() -> list[Tile]:
    rows = re.findall(r"\{TILE_(\w+), ((?:\d+, ){6})", TILES_SOURCE.read_text())
    return [Tile(kind, *map(int, sizes.split(", ")[:6])) for kind, sizes in rows]


def write_case(folder: Path, dtype: str) -> None:
    """Each layer's image is made on the device, and only one of its results leaves it."""
    random = np.random.default_rng(0)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes, weights, outputs = [], [], []
    for index, layer in enumerate(LAYERS):
        name = str(index)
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
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, folder / "model.onnx")
    onnx.save_tensor(numpy_helper.from_array(np.ones(1, dtype)), data / "input_0.pb")
    for index in range(len(outputs)):  # only their shapes are used
        result = numpy_helper.from_array(np.zeros((1, 1, 1, 1), dtype))
        onnx.save_tensor(result, data / f"output_{index}.pb")


def times_of(rival: Rival, tile: Tile) -> Times:
    rival.ask("median_ms", 0.05)  # raises the clocks
    events = rival.ask("profile")
    if rival.failure:
        sys.exit(f"{tile}: {rival.failure}")
    times = {
        next(filter(None, event["args"]["nodes"])): 1000 * event["dur"] - TIMING_NS
        for event in events
        if event["name"] == tile.name_in_profile()
    }
    return {name: time for name, time in times.items() if suits(tile, LAYERS[int(name)])}


def suits(tile: Tile, layer: Layer) -> bool:
    return "HALO" not in tile.kind or (layer.window == HALO_TAPS and layer.channels % tile.k == 0)


def measure(library: Path, numbers: list[int]) -> dict[str, Times]:
    tiles, times = read_tiles(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for dtype in ("float16", "float32"):
            write_case(Path(scratch, dtype), dtype)
        for start in range(0, len(numbers), SIDE_BY_SIDE):
            rivals = {}
            for number in numbers[start : start + SIDE_BY_SIDE]:
                folder = Path(scratch, tiles[number - 1].dtype)
                settings = f"webgpu.tile={number},webgpu.parts=1"
                rivals[number] = Rival(Entry(library, folder, "webgpu", settings), timeout=120)
            for rival in rivals.values():
                rival.answer()
            for number, rival in rivals.items():
                times[str(number)] = times_of(rival, tiles[number - 1])
                rival.close()
    return times


def features(tile: Tile, layer: Layer, residents: int, splits: int = 1) -> list[float]:
    """What multiplies each of a tile's four costs in `estimate`."""
    rows, columns, depth = layer.sizes
    line, depth = (layer.side, depth // HALO_TAPS) if "HALO" in tile.kind else (rows, depth)
    groups = rows // line * math.ceil(line / tile.rows) * math.ceil(columns / tile.columns)
    steps = math.ceil(depth / splits / tile.k)
    each = math.ceil(groups * splits / CORES)
    waves = math.ceil(each / residents)
    return [(each - waves) * steps, waves * steps, each - waves, waves]


def fit_tile(tile: Tile, times: Times) -> tuple[float, int, list[int]]:
    """The relative error, the residents and the four costs that explain the times best."""
    measured = np.array(list(times.values()))
    scale = measured + LAUNCH_NS
    fits = []
    for residents, kept in itertools.product(RESIDENTS, itertools.product((1, 0), repeat=4)):
        terms = np.array([features(tile, LAYERS[int(name)], residents) for name in times]) * kept
        costs = np.linalg.lstsq(terms / scale[:, None], measured / scale)[0].round()
        if costs.min() >= 0:
            error = float(np.sqrt(np.mean(((terms @ costs - measured) / scale) ** 2)))
            fits.append((error, residents, list(map(int, costs))))
    return min(fits)


def fit(times: dict[str, Times]) -> None:
    tiles = read_tiles()
    for number, own in times.items():
        tile = tiles[int(number) - 1]
        error, residents, costs = fit_tile(tile, own)
        print(f"{{TILE_{', '.join(map(str, (*tile, residents, *costs)))}}},")
        print(f"tile {number} is typically off by {error:.0%}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=("measure", "fit"))
    parser.add_argument("times", type=Path)
    parser.add_argument("--library", type=Path, default=ROOT / "build" / "libtenon.so")
    parser.add_argument(
        "--tiles", type=int, nargs="+", help="their numbers, from 1; by default all"
    )
    arguments = parser.parse_args()
    if arguments.action == "fit":
        fit(json.loads(arguments.times.read_text()))
        return
    numbers = arguments.tiles or list(range(1, len(read_tiles()) + 1))
    arguments.times.write_text(json.dumps(measure(arguments.library, numbers)))


if __name__ == "__main__":
    main()
