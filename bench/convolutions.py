"""Times 3x3 convolutions on one CPU thread, with several builds or settings in turn.

    convolutions.py build/libtenon.so build/libtenon.so,cpu.winograd=4 --isa avx2

Each figure is the least CPU time of a run, which other work on the machine seldom spoils.
"""

import argparse
import ctypes
import tempfile
import time
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

UPSCALER = Path(__file__).resolve().parent.parent / "demo" / "upscaler.onnx"
LAYERS = 6
# Channels, and the side of the image.
STACKS = {
    "resnet_64x56": (64, 56),
    "resnet_128x28": (128, 28),
    "resnet_256x14": (256, 14),
    "vgg_128x112": (128, 112),
    "vgg_256x56": (256, 56),
    "unet_16x256": (16, 256),
    "unet_32x256": (32, 256),
    "unet_64x128": (64, 128),
}


def write_stack(path: Path, channels: int, side: int) -> None:
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for layer in range(LAYERS):
        taps = random.normal(0, (4.5 * channels) ** -0.5, (channels, channels, 3, 3))
        weights.append(numpy_helper.from_array(taps.astype(np.float32), f"w{layer}"))
        weights.append(numpy_helper.from_array(np.full(channels, 0.1, np.float32), f"b{layer}"))
        inputs = [f"x{layer}", f"w{layer}", f"b{layer}"]
        nodes.append(helper.make_node("Conv", inputs, [f"c{layer}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"c{layer}"], [f"x{layer + 1}"]))
    nodes.append(helper.make_node("GlobalAveragePool", [f"x{LAYERS}"], ["y"]))
    x = helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, channels, side, side])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, path.stem, [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


class ContextOptions(Structure):
    _fields_ = (("size", c_size_t), ("threads", c_int), ("settings", c_char_p), ("keep", c_bool))


class SessionOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("providers", c_char_p),
        ("contexts", c_void_p),
        ("context_count", c_size_t),
        ("context_options", POINTER(ContextOptions)),
        ("defaults", c_int64 * 9),
    )


class Binding(Structure):
    _fields_ = (("name", c_char_p), ("tensor", c_void_p))


class Runner:
    """A session of one build of the library, with its input."""

    def __init__(self, program: str, model: Path, x: NDArray[np.float32]) -> None:
        path, _, settings = program.partition(",")
        self.library = ctypes.CDLL(str(Path(path).resolve()))
        self.library.tenon_last_error.restype = c_char_p
        context = ContextOptions(ctypes.sizeof(ContextOptions), 1, settings.encode())
        options = SessionOptions(ctypes.sizeof(SessionOptions), b"cpu")
        options.context_options = ctypes.pointer(context)
        self.session, tensor = c_void_p(), c_void_p()
        self.call("tenon_session_create", bytes(model), byref(options), byref(self.session))
        shape, data = x.ctypes.shape_as(c_int64), c_void_p(x.ctypes.data)
        self.call("tenon_tensor_wrap", TensorProto.FLOAT, shape, c_size_t(4), data, byref(tensor))
        self.input, self.output = Binding(None, tensor), Binding()

    def call(self, function: str, *arguments: object) -> None:
        if getattr(self.library, function)(*arguments):
            raise SystemExit(self.library.tenon_last_error().decode())

    def run_ms(self) -> float:
        one = c_size_t(1)
        start = time.thread_time()
        self.call(
            "tenon_session_run", self.session, byref(self.input), one, byref(self.output), one
        )
        return 1e3 * (time.thread_time() - start)

    def release(self) -> None:
        for binding in (self.input, self.output):
            self.library.tenon_tensor_release(c_void_p(binding.tensor))
        self.library.tenon_session_release(self.session)


def compare(programs: list[str], model: Path, shape: tuple[int, ...], seconds: float) -> None:
    x = np.random.default_rng(0).random((1, *shape), np.float32)
    runners = [Runner(program, model, x) for program in programs]
    rounds: list[list[float]] = []
    while len(rounds) < 2 or np.sum(rounds) < 1e3 * seconds:
        rounds.append([runner.run_ms() for runner in runners])
    least = np.min(rounds, axis=0)
    print(f"{model.stem:14}", *(f"{ms:8.2f} ms ({ms / least[0]:.2f})" for ms in least), flush=True)
    for runner in runners:
        runner.release()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", metavar="LIBRARY[,SETTING...]")
    parser.add_argument("--isa", help="a value of cpu.isa")
    parser.add_argument("--seconds", type=float, default=5, help="for each model")
    arguments = parser.parse_args()
    isa = f",cpu.isa={arguments.isa}" if arguments.isa else ""
    programs = [program + isa for program in arguments.programs]
    compare(programs, UPSCALER, (3, 270, 480), arguments.seconds)
    with tempfile.TemporaryDirectory() as folder:
        for name, (channels, side) in STACKS.items():
            model = Path(folder) / f"{name}.onnx"
            write_stack(model, channels, side)
            compare(programs, model, (channels, side, side), arguments.seconds)


if __name__ == "__main__":
    main()
