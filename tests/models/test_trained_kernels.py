"""What the exporters spell out in pieces comes back together as one kernel."""

import json

import pytest

from models import EXPORTERS, exported
from support import CPU, tenon_json

pytestmark = pytest.mark.full

ONE_TOKEN = {"batch": 1, "past": 4, "length": 1}
# The script, its file, the sizes to try, and how many attentions and norms the model has.
EXPORTS = {
    "distilgpt2": ("distilgpt2", "model.onnx", {**ONE_TOKEN, "total": 5}, 6, 13),
    "whisper_encoder": ("whisper", "encoder.onnx", {"batch": 1}, 4, 9),
    "whisper_decoder": ("whisper", "decoder.onnx", ONE_TOKEN, 8, 13),
    # Its first attention and norm in the decoder depend on no input, so they are not counted.
    "detr": ("detr", "model.onnx", {"batch": 1, "height": 64, "width": 96}, 17, 30),
}


def bench(name, exporter, *flags):
    script, file, sizes, *_ = EXPORTS[name]
    dims = [f"--dim={dim}={size}" for dim, size in sizes.items()]
    path = exported(script, exporter) / file
    return tenon_json("bench", path, *CPU.flags, *dims, "--runs=1", "--warmup=0", *flags)


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", EXPORTS)
def test_attention_and_norms_are_recognised(name, exporter, tmp_path):
    bench(name, exporter, "--profile", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    kernels = [event["name"] for event in events]
    *_, attentions, norms = EXPORTS[name]
    assert kernels.count("attention") >= attentions and kernels.count("normalise") >= norms


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_token_does_not_pack_the_output_projection_again(exporter):
    assert bench("distilgpt2", exporter)["scratch_bytes"] < 2**20  # the projection has 147 MiB
