"""Times 3x3 convolutions on one CPU thread, with several builds or settings in turn.

    convolutions.py build/libtenon.so build/libtenon.so,cpu.winograd=4 --isa avx2

Each figure is the least CPU time of a run, which other work on the machine seldom spoils.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from rivals import Entry, Session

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


def write_data(folder: Path, image: tuple[int, ...], result: tuple[int, ...]) -> None:
    """Of the output, only the shape is used."""
    (data := folder / "test_data_set_0").mkdir()
    for name, shape in (("input", image), ("output", result)):
        values = np.random.default_rng(0).random((1, *shape), np.float32)
        onnx.save_tensor(numpy_helper.from_array(values), data / f"{name}_0.pb")


def cpu_ms(session: Session) -> float:
    start = time.thread_time()
    session.run()
    return 1e3 * (time.thread_time() - start)


def compare(programs: list[str], folder: Path, seconds: float) -> None:
    sessions = [
        Session(Entry(Path(library), folder, "cpu", settings, threads=1))
        for library, _, settings in (program.partition(",") for program in programs)
    ]
    rounds: list[list[float]] = []
    while len(rounds) < 2 or np.sum(rounds) < 1e3 * seconds:
        rounds.append([cpu_ms(session) for session in sessions])
    least = np.min(rounds, axis=0)
    print(f"{folder.name:14}", *(f"{ms:8.2f} ms ({ms / least[0]:.2f})" for ms in least), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", metavar="LIBRARY[,SETTING...]")
    parser.add_argument("--isa", help="a value of cpu.isa")
    parser.add_argument("--seconds", type=float, default=5, help="for each model")
    arguments = parser.parse_args()
    isa = f",cpu.isa={arguments.isa}" if arguments.isa else ""
    programs = [program + isa for program in arguments.programs]
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "upscaler")).mkdir()
        shutil.copy(UPSCALER, folder / "model.onnx")
        write_data(folder, (3, 270, 480), (3, 540, 960))
        compare(programs, folder, arguments.seconds)
        for name, (channels, side) in STACKS.items():
            (folder := Path(scratch, name)).mkdir()
            write_stack(folder / "model.onnx", channels, side)
            write_data(folder, (channels, side, side), (channels, 1, 1))
            compare(programs, folder, arguments.seconds)


if __name__ == "__main__":
    main()
