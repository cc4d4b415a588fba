"""The wider suite: other kinds of network than make_suite.py's own, with seeded weights."""

from collections.abc import Callable
from itertools import pairwise

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

Workload = tuple[nn.Module, tuple[Tensor, ...]]

DETECTIONS = 50


def calibrated(model: nn.Module, image: Tensor, batch: int = 1) -> Workload:
    """Gives the batch norms the statistics of images like this one.

    Their bias keeps most activations on the linear side, so that rounding errors grow as slowly
    with depth as in a trained network.
    """
    model.eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = None
            nn.init.uniform_(module.bias, 0.8, 1.6)
    model(torch.cat([picture(*image.shape[1:]) for _ in range(batch)]))
    return model, (image,)


def picture(channels: int, height: int, width: int) -> Tensor:
    """Noise with detail at every scale, between 0 and 1."""
    layers = (torch.rand(1, channels, side, side) for side in (2, 8, 32, 128))
    return sum(functional.interpolate(x, (height, width), mode="bilinear") for x in layers) / 4


def unit(inputs: int, outputs: int, window: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class CrossStage(nn.Module):
    """Splits the channels in two, and joins both halves with each step of a chain on the second."""

    def __init__(self, inputs: int, outputs: int, depth: int, block: type = nn.Sequential) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = unit(inputs, outputs), unit((2 + depth) * half, outputs)
        self.chain = nn.ModuleList(
            block(unit(half, half, 3), unit(half, half, 3)) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        parts = list(x.split(self.first[0].out_channels // 2, 1))
        for step in self.chain:
            parts.append(step(parts[-1]))
        return self.last(torch.cat(parts, 1))


class PoolPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = unit(width, width // 2), unit(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


class Yolo(nn.Module):
    """YOLOv8n's layers. Each anchor gets a box's corners, as shares of the side, and 80 scores."""

    BINS, CLASSES = 16, 80

    def __init__(self, side: int) -> None:
        super().__init__()

        def stage(width: int, depth: int) -> nn.Module:
            halve = unit(width // 2, width, 3, 2)
            return nn.Sequential(halve, CrossStage(width, width, depth, Residual))

        def head(inputs: int, width: int) -> nn.Module:
            last = nn.Conv2d(width, width, 1)
            return nn.Sequential(unit(inputs, width, 3), unit(width, width, 3), last)

        self.fine = nn.Sequential(unit(3, 16, 3, 2), stage(32, 1), stage(64, 2))
        self.middle = stage(128, 2)
        self.coarse = nn.Sequential(stage(256, 1), PoolPyramid(256))
        widths = (384, 128), (192, 64), (192, 128), (384, 256)
        self.merges = nn.ModuleList(CrossStage(*pair, 1) for pair in widths)
        self.halves = nn.ModuleList(unit(width, width, 3, 2) for width in (64, 128))
        self.boxes = nn.ModuleList(head(width, 4 * self.BINS) for width in (64, 128, 256))
        self.scores = nn.ModuleList(head(width, self.CLASSES) for width in (64, 128, 256))
        self.mean_bin = nn.Conv2d(self.BINS, 1, 1, bias=False)
        self.mean_bin.weight.copy_(torch.arange(self.BINS).reshape(1, -1, 1, 1))
        grids = [side // stride for stride in (8, 16, 32)]
        centres = [torch.cartesian_prod(*2 * [torch.arange(n) + 0.5]).T.flip(0) for n in grids]
        self.centres = nn.Buffer(torch.cat(centres, 1))
        self.cell_sizes = nn.Buffer(torch.cat([torch.full((n * n,), 1 / n) for n in grids]))

    def features(self, image: Tensor) -> list[Tensor]:
        def merge(index: int, *parts: Tensor) -> Tensor:
            return self.merges[index](torch.cat(parts, 1))

        fine = self.fine(image)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = merge(0, functional.interpolate(coarse, scale_factor=2.0), middle)
        fine = merge(1, functional.interpolate(middle, scale_factor=2.0), fine)
        middle = merge(2, self.halves[0](fine), middle)
        return [fine, middle, merge(3, self.halves[1](middle), coarse)]

    def forward(self, image: Tensor) -> Tensor:
        levels = zip(self.features(image), self.boxes, self.scores, strict=True)
        joined = [torch.cat([box(x), score(x)], 1) for x, box, score in levels]
        rows = torch.cat([x.reshape(1, 4 * self.BINS + self.CLASSES, -1) for x in joined], 2)
        bins, logits = rows.split([4 * self.BINS, self.CLASSES], 1)
        shares = bins.reshape(1, 4, self.BINS, -1).transpose(1, 2).softmax(1)
        before, after = self.mean_bin(shares).reshape(1, 4, -1).split(2, 1)
        corners = torch.cat([self.centres - before, self.centres + after], 1) * self.cell_sizes
        return torch.cat([corners, logits.sigmoid()], 1)


class Suppression(nn.Module):
    """Gives the best boxes that overlap no better one of their class, with their scores."""

    def __init__(self, threshold: float) -> None:
        super().__init__()
        self.threshold = threshold

    def forward(self, rows: Tensor) -> Tensor:
        boxes, (scores, classes) = rows[0, :4].T, rows[0, 4:].max(0)
        chosen = (scores > self.threshold).nonzero()[:, 0]
        boxes, scores, apart = boxes[chosen], scores[chosen], 4.0 * classes[chosen, None]
        kept = torchvision.ops.nms(boxes + apart, scores, 0.45)[:DETECTIONS]
        return torch.cat([boxes[kept], scores[kept, None]], 1)


def yolo() -> Workload:
    return calibrated(Yolo(640), picture(3, 640, 640))


def yolo_with_nms(candidates: int = 1000) -> Workload:
    model, inputs = yolo()
    best = model.eval()(*inputs)[0, 4:].amax(0).topk(candidates + 1).values
    return nn.Sequential(model, Suppression(float(best[-2:].mean()))), inputs


class Picked(nn.Module):
    """Makes one tensor of what a model returns."""

    def __init__(self, model: nn.Module, pick: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.pick = model, pick

    def forward(self, x: Tensor) -> Tensor:
        return self.pick(self.model(x))


def faster_rcnn(side: int = 320) -> Workload:
    def table(found: list[dict[str, Tensor]]) -> Tensor:
        return torch.cat([found[0]["boxes"] / side, found[0]["scores"][:, None]], 1)

    detection = torchvision.models.detection
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=nn.BatchNorm2d, trainable_layers=5
    )
    limits = {"rpn_post_nms_top_n_test": 200, "box_detections_per_img": DETECTIONS}
    model = detection.FasterRCNN(backbone, 21, min_size=side, max_size=side, **limits)
    return calibrated(Picked(model, table), picture(3, side, side))


def deeplab() -> Workload:
    model = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return calibrated(Picked(model, lambda maps: maps["out"]), picture(3, 512, 512), 4)


def classifier(name: str) -> Workload:
    return calibrated(torchvision.models.get_model(name), picture(3, 224, 224), 4)


def style_transfer() -> Workload:
    """The network of Johnson et al., with instance norms and reflected borders."""

    def conv(inputs: int, outputs: int, window: int, stride: int = 1) -> list[nn.Module]:
        norm = nn.InstanceNorm2d(outputs, affine=True)
        pad = nn.ReflectionPad2d(window // 2)
        return [pad, nn.Conv2d(inputs, outputs, window, stride), norm, nn.ReLU()]

    layers = [*conv(3, 32, 9), *conv(32, 64, 3, 2), *conv(64, 128, 3, 2)]
    layers += [Residual(*conv(128, 128, 3), *conv(128, 128, 3)[:-1]) for _ in range(5)]
    for width in (128, 64):
        layers += [nn.Upsample(scale_factor=2.0), *conv(width, width // 2, 3)]
    return nn.Sequential(*layers, *conv(32, 3, 9)[:2]), (picture(3, 224, 224),)


def normed_conv(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.GroupNorm(32, inputs, 1e-6), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)]


class DecoderBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*normed_conv(inputs, outputs), *normed_conv(outputs, outputs))
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.body(x)


class PixelAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.out = nn.GroupNorm(32, width, 1e-6), nn.Linear(width, width)
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in "qkv")

    def forward(self, x: Tensor) -> Tensor:
        pixels = self.norm(x).flatten(2).transpose(1, 2)[:, None]
        mixed = functional.scaled_dot_product_attention(*(p(pixels) for p in self.projections))
        return x + self.out(mixed[:, 0]).transpose(1, 2).reshape(x.shape)


def vae_decoder() -> Workload:
    """Stable Diffusion's, at half its width, for a picture of 128 by 128."""
    layers = [nn.Conv2d(4, 4, 1), nn.Conv2d(4, 256, 3, padding=1)]
    layers += [DecoderBlock(256, 256), PixelAttention(256), DecoderBlock(256, 256)]
    for level, (before, width) in enumerate(pairwise((256, 256, 256, 128, 64))):
        if level:
            layers += [nn.Upsample(scale_factor=2.0), nn.Conv2d(before, before, 3, padding=1)]
        layers += [DecoderBlock(inputs, width) for inputs in (before, width, width)]
    return nn.Sequential(*layers, *normed_conv(64, 3)), (torch.randn(1, 4, 16, 16),)


class Crnn(nn.Module):
    """Reads a line of text with convolutions and two LSTMs, as Shi et al. do."""

    def __init__(self, letters: int = 97) -> None:
        super().__init__()
        pools = {0: (2, 2), 1: (2, 2), 3: (2, 1), 5: (2, 1)}
        layers: list[nn.Module] = []
        for index, pair in enumerate(pairwise((1, 64, 128, 256, 256, 512, 512))):
            layers += [nn.Conv2d(*pair, 3, padding=1), nn.BatchNorm2d(pair[1]), nn.ReLU()]
            layers += [nn.MaxPool2d(pools[index])] if index in pools else []
        self.convs = nn.Sequential(*layers, nn.Conv2d(512, 512, 2), nn.ReLU())
        self.lstms = nn.ModuleList(nn.LSTM(n, 256, bidirectional=True) for n in (512, 256))
        self.linears = nn.ModuleList(nn.Linear(512, n) for n in (256, letters))

    def forward(self, line: Tensor) -> Tensor:
        x = self.convs(line)[:, :, 0].permute(2, 0, 1)
        for lstm, linear in zip(self.lstms, self.linears, strict=True):
            x = linear(lstm(x)[0])
        return x


def hifigan() -> Workload:
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    sizes = {"upsample_rates": [8, 8, 2, 2], "upsample_kernel_sizes": [16, 16, 4, 4]}
    model = SpeechT5HifiGan(SpeechT5HifiGanConfig(upsample_initial_channel=256, **sizes))
    for module in model.modules():
        if isinstance(module, nn.Conv1d | nn.ConvTranspose1d):
            module.reset_parameters()  # the library's own start lets the signal die out
    return model, (torch.randn(1, 86, 80),)


def distilhubert() -> Workload:
    from transformers import HubertConfig, HubertModel

    model = HubertModel(HubertConfig(num_hidden_layers=2))
    return Picked(model, lambda out: out.last_hidden_state), (torch.randn(1, 48000),)


WIDER_SUITE: dict[str, Callable[[], Workload]] = {
    "yolov8n": yolo,
    "yolov8n_nms": yolo_with_nms,
    "faster_rcnn": faster_rcnn,
    "deeplab_v3": deeplab,
    "densenet121": lambda: classifier("densenet121"),
    "mobilenet_v3": lambda: classifier("mobilenet_v3_large"),
    "swin_tiny": lambda: classifier("swin_t"),
    "style_transfer": style_transfer,
    "vae_decoder": vae_decoder,
    "crnn": lambda: calibrated(Crnn(), picture(1, 32, 320), 4),
    "hifigan": hifigan,
    "distilhubert": distilhubert,
}
