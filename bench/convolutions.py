"""Times stacks of 3x3 convolutions on one CPU thread, with several builds or settings in turn.

    convolutions.py build/tenon build/tenon,cpu.winograd=4 --isa avx2

Each figure is the least of several short medians, which other work on the machine seldom spoils.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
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


def median_ms(program: str, model: list[str], isa: str | None) -> float:
    tool, *settings = program.split(",")
    settings += [f"cpu.isa={isa}"] if isa else []
    command = [tool, "bench", *model, "--providers=cpu", "--threads=1", "--runs=3", "--json"]
    command += ["--warmup=1", *(f"--set={setting}" for setting in settings)]
    report = subprocess.run(command, check=True, capture_output=True).stdout
    return float(json.loads(report)["median_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", metavar="TENON[,SETTING...]")
    parser.add_argument("--isa", help="a value of cpu.isa")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--only", default="", help="a part of the models' names")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        models = {"upscaler_270p": [str(UPSCALER), "--dim=height=270", "--dim=width=480"]}
        for name, sizes in STACKS.items():
            models[name] = [f"{folder}/{name}.onnx"]
            write_stack(Path(models[name][0]), *sizes)
        for name in filter(lambda name: arguments.only in name, models):
            rounds = [
                [median_ms(program, models[name], arguments.isa) for program in arguments.programs]
                for _ in range(arguments.rounds)
            ]
            least = np.min(rounds, axis=0)
            cells = (f"{ms:8.2f} ms ({ms / least[0]:.2f})" for ms in least)
            print(f"{name:14}", *cells, flush=True)


if __name__ == "__main__":
    main()
