"""The demo's upscaler, run by the tool."""

import numpy as np
import onnx
import pytest
from PIL import Image

from photographs import HELD_OUT, judge, planes
from support import CPU, ROOT, check_case, onnxruntime_outputs, tenon, write_case

MODEL = ROOT / "demo" / "upscaler.onnx"
PICTURE = ROOT / "demo" / "picture.png"


def test_model_is_under_200_kb():
    assert MODEL.stat().st_size < 200_000


@pytest.mark.parametrize("name", HELD_OUT)
def test_upscaler_beats_bicubic_by_half_a_decibel_on_an_unseen_photograph(name, tmp_path):
    def upscale(small):
        np.save(tmp_path / "small.npy", small[None])
        tenon("run", MODEL, "--input", tmp_path / "small.npy", "--output-dir", tmp_path, *CPU.flags)
        return np.load(tmp_path / "upscaled.npy")[0]

    bicubic, ours = judge(name, upscale)
    assert ours >= bicubic + 0.5


def test_upscaler_takes_any_height_and_width(provider, tmp_path):
    picture = planes(Image.open(PICTURE))[None]
    crops = [{"picture": picture[..., 90:123, 100:147]}, {"picture": picture[..., :8, :1]}]
    check_case(write_case(tmp_path, onnx.load(MODEL), crops), provider)


def test_demo_writes_the_picture_that_onnxruntime_computes(tmp_path):
    done = tenon("run", MODEL, "--input", PICTURE, "--png", "--output-dir", tmp_path)
    written = tmp_path / "upscaled.png"
    assert str(written) in done.stdout
    (expected,) = onnxruntime_outputs(MODEL, {"picture": planes(Image.open(PICTURE))[None]})
    levels = np.abs(planes(Image.open(written)) - np.clip(expected[0], 0, 1)) * 255
    assert levels.max() < 0.51
