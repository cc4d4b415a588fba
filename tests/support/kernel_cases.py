"""Builds the models that the GPU kernels' tests run."""

import re

import numpy as np
from onnx import helper

import support
from support import DEPS, make_model, random_floats, tenon, write_case

NVRTC = {"LD_LIBRARY_PATH": str(DEPS / "nvrtc")}
NVRTC_12 = {"LD_LIBRARY_PATH": str(DEPS / "nvrtc-12")}
TILES_SOURCE = (support.ROOT / "src/providers/webgpu/kernels/tiles.c").read_text()
TILE_KINDS = re.findall(r"\{TILE_(\w+)(?:, \d+){11}\}", TILES_SOURCE)
PORTABLE_TILES, UNIT_TILES, HALO_TILES, PAIR_TILES, PAIR_HALO_TILES = (
    [number for number, each in enumerate(TILE_KINDS, 1) if each == kind]
    for kind in ("PORTABLE", "UNITS", "HALO", "PAIRS", "PAIRS_HALO")
)
TILE_COUNT = len(PORTABLE_TILES)


class Graph:
    """Independent nodes in one model, so that one process checks them all."""

    def __init__(self, dtype=np.float32):
        self.dtype, self.nodes, self.inputs, self.weights = dtype, [], {}, {}

    def given(self, array):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def fixed(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(array)
        return name

    def input(self, *shape):
        return self.given(random_floats(*shape, dtype=self.dtype, seed=len(self.inputs)))

    def weight(self, *shape):
        return self.fixed(random_floats(*shape, dtype=self.dtype, seed=100 + len(self.weights)))

    def add(self, operator, *inputs, **attributes):
        name = f"y{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def write(self, folder):
        return write_case(folder, make_model(self.nodes, self.inputs, self.weights), self.inputs)


def check(folder, device, settings="", error=1e-5):
    flags = ("--set", settings) if settings else ()
    support.check_case(folder, device, "--max-error", error, *flags)


def compile_for(target, case, cache="off", *flags, may_stop=False, nvrtc=NVRTC):
    """How many kernels NVRTC compiles for a card of this compute capability.

    With `may_stop`, the model may have a loop or a read-back, past which only a card can plan.
    """
    settings = ("--set", f"cuda.target={target}", "--set", f"cuda.cache={cache}")
    count = len(list(case.glob("test_data_set_0/input_*.pb")))
    inputs = [f"--input={case}/test_data_set_0/input_{index}.pb" for index in range(count)]
    command = ("info", case, *inputs, "--providers", "cuda", "--strict", "--log", "debug")
    done = tenon(*command, *settings, *flags, env=nvrtc, check=not may_stop)
    assert done.returncode == 0 or done.stderr.endswith("CUDA only compiles\n"), done.stderr
    return done.stderr.count("compiled a ")
