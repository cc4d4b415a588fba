#!/usr/bin/env python3
"""Write the benchmark suite as ONNX test directories, without downloading anything.

    make_suite.py OUT [NAME...]

Each model is a public architecture with seeded random weights, written twice: NAME (float32)
and NAME_fp16 (float16 inside, float32 inputs and outputs). Both carry PyTorch's float32 outputs.
Those of wider_suite.py are written only if named, in float32, and by the TorchScript exporter, as
most published files of their kinds were.
Needs torch, torchvision, transformers, onnx and onnxscript.
"""

import copy
import multiprocessing
import os
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from wider_suite import WIDER_SUITE, Workload


class Output(nn.Module):
    """Calls a transformers model with named inputs and returns its last hidden state."""

    def __init__(self, model: nn.Module, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True))).last_hidden_state


class Half(nn.Module):
    """Runs a model in float16 behind float32 inputs and outputs."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).half()

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(*(x.half() if x.is_floating_point() else x for x in inputs)).float()


class Upscaler(nn.Module):
    """Doubles a frame's size: the kind of network a renderer or video player runs per frame."""

    def __init__(self, width: int = 32, depth: int = 8) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for channels in [3] + [width] * depth:
            conv = nn.Conv2d(channels, width, 3, padding=1)
            nn.init.kaiming_normal_(conv.weight, a=0.25)
            layers += [conv, nn.PReLU(width)]
        self.body = nn.Sequential(*layers, nn.Conv2d(width, 12, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, frame: Tensor) -> Tensor:
        return self.body(frame) + functional.interpolate(frame, scale_factor=2.0)


def classifier(name: str, batch: int) -> Workload:
    import torchvision

    model = torchvision.models.get_model(name)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
    # Unit statistics make activations explode or vanish, so take them from one batch, and damp
    # the residual branches as training does, so that rounding errors do not grow with depth.
    for path, parameter in model.named_parameters():
        if path.endswith(("bn3.weight", "conv.3.weight")):
            nn.init.constant_(parameter, 0.2)
    model.train()(torch.randn(8, 3, 224, 224))
    return model, (torch.randn(batch, 3, 224, 224),)


def bert(batch: int, **sizes: int) -> Workload:
    from transformers import BertConfig, BertModel

    model = BertModel(BertConfig(**sizes), add_pooling_layer=False)
    ids = torch.randint(1000, 30000, (batch, 128))
    mask = (torch.arange(128) < 120).long().repeat(batch, 1)
    return Output(model, "input_ids", "attention_mask"), (ids, mask)


def vit() -> Workload:
    from transformers import ViTConfig, ViTModel

    model = ViTModel(ViTConfig(), add_pooling_layer=False)
    return Output(model, "pixel_values"), (torch.randn(1, 3, 224, 224),)


def whisper_encoder() -> Workload:
    from transformers import WhisperConfig, WhisperModel

    return Output(WhisperModel(WhisperConfig()).encoder, "input_features"), (
        torch.randn(1, 80, 3000),
    )


SUITE: dict[str, Callable[[], Workload]] = {
    "mobilenet_v2": lambda: classifier("mobilenet_v2", 1),
    "resnet50": lambda: classifier("resnet50", 1),
    "resnet50_b32": lambda: classifier("resnet50", 32),
    "upscaler_540p": lambda: (Upscaler(), (torch.rand(1, 3, 540, 960),)),
    "minilm": lambda: bert(1, hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "bert_base_b8": lambda: bert(8),
    "vit_base": vit,
    "whisper_tiny_encoder": whisper_encoder,
}


@torch.no_grad()
def build(name: str) -> Workload:
    torch.manual_seed(0)
    model, inputs = (SUITE | WIDER_SUITE)[name]()
    return model.eval(), inputs


@torch.no_grad()
def write(out: Path, name: str, half: bool) -> None:
    from onnx import numpy_helper

    torch.set_num_threads(1)
    model, inputs = build(name)
    data = out / (name + "_fp16" * half) / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    for kind, tensors in (("input", inputs), ("output", (model(*inputs),))):
        for index, tensor in enumerate(tensors):
            proto = numpy_helper.from_array(tensor.numpy())
            (data / f"{kind}_{index}.pb").write_bytes(proto.SerializeToString())
    exported = Half(model).eval() if half else model
    exporter = {"dynamo": False, "opset_version": 17} if name in WIDER_SUITE else {}
    path = data.parent / "model.onnx"
    torch.onnx.export(exported, inputs, path, external_data=False, verbose=False, **exporter)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    jobs = [
        (Path(sys.argv[1]), name, half)
        for name in sys.argv[2:] or SUITE
        for half in ((False, True) if name in SUITE else (False,))
    ]
    with multiprocessing.get_context("spawn").Pool(min(len(jobs), os.cpu_count() or 1)) as pool:
        pool.starmap(write, jobs, chunksize=1)
