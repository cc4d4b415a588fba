"""Sessions on real WebNN: partitions, tensors, lifetimes and faults. See webnn.js for the tests."""

import numpy as np
import onnx
import pytest

from browser import page_tests
from support import onnxruntime_outputs, parse_model, random_floats

WEIGHTS = {"w": random_floats(4, 4), "b": random_floats(4), "m": np.float32(0.75)}
MODELS = {
    "layer": "g (float[N, 4] x) => (float[N, 4] y) { p = MatMul(x, w) y = Add(p, b) }",
    "fixed": "g (float[2, 4] x) => (float[2, 4] y) { p = MatMul(x, w) y = Add(p, b) }",
    # WebNN has no remainder of floats.
    "cut": """g (float[N, 4] x) => (float[N, 4] y) {
        p = MatMul(x, w) q = Mod<fmod = 1>(p, m) r = Add(q, p) s = Mod<fmod = 1>(r, m)
        t = Tanh(s) y = Add(t, x) }""",
    "pair": "g (float[N, 4] x, float[N, 4] z) => (float[N, 4] y) { p = Exp(x) y = Sub(p, z) }",
    "cache": """g (float[N, 4] past, float[1, 4] x) => (float[M, 4] y) {
        y = Concat<axis = 0>(past, x) }""",
    "kinds": """g (float[N, 4] x) => (bool[N, 4] y, double[N, 4] wide, int64[2, M] places) {
        y = Less(x, m) wide = Cast<to = 11>(x) nan = IsNaN(x) places = NonZero(nan) }""",
}


@pytest.fixture(scope="module")
def models(webnn_browser, tmp_path_factory):
    """Each model's URL, and ONNX Runtime's `y` for the first 1, 2 and 3 rows of `x`."""
    folder = tmp_path_factory.mktemp("webnn")
    x = random_floats(3, 4)
    described = {"x": x.ravel().tolist()}
    for name, text in MODELS.items():
        model = parse_model(text, WEIGHTS)
        onnx.save(model, folder / f"{name}.onnx")
        described[name] = {"url": webnn_browser.url(folder / f"{name}.onnx")}
        if name in ("layer", "cut"):
            outputs = [onnxruntime_outputs(model, {"x": x[:rows]})[0] for rows in (1, 2, 3)]
            described[name]["y"] = {len(y): y.ravel().tolist() for y in outputs}
    layer = parse_model(MODELS["layer"], WEIGHTS)
    twice = onnxruntime_outputs(layer, {"x": onnxruntime_outputs(layer, {"x": x})[0]})[0]
    return {**described, "twice": twice.ravel().tolist()}


test_webnn = page_tests("webnn.js", fixture="models", browser="webnn_browser")
