"""The Bevy example. `make test-bevy` builds it and names this file."""

import numpy as np
from PIL import Image

from support import ROOT, onnxruntime_outputs, parse_model, random_floats, run, save_model

EXAMPLE = ROOT / "build-rust" / "debug" / "tenon-bevy-example"


def test_the_saved_frame_is_the_models_output_for_the_scene(tmp_path):
    text = "g (float[1,3,H,W] x) => (float[1,3,H,W] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    model = parse_model(text, {"w": np.abs(random_floats(3, 3, 3, 3)) / 15})
    run(EXAMPLE, save_model(model, tmp_path / "model.onnx"), tmp_path / "frame.ppm")
    scene = np.full((72, 128, 3), (32, 64, 96), np.float32)
    scene[16:36, 20:60] = (240, 160, 16)
    (expected,) = onnxruntime_outputs(model, {"x": scene.transpose(2, 0, 1)[None] / 255})
    frame = np.asarray(Image.open(tmp_path / "frame.ppm")).transpose(2, 0, 1)
    np.testing.assert_allclose(frame, 255 * expected[0].clip(0, 1), atol=1.5)
