"""Programs that use ONNX Runtime's C ABI, and the models that they load."""

import numpy as np
import onnx

from support import BUILD, endless_model, parse_model, random_floats

LIBRARY = BUILD / "ort" / "libonnxruntime.so"

NET = """g (float[batch, 3, 8, 8] image) => (float[batch, 5] chances, int64[batch] label) {
    features = Conv<pads = [1, 1, 1, 1]>(image, filters)
    active = Relu(features)
    pooled = GlobalAveragePool(active)
    flat = Flatten(pooled)
    scores = MatMul(flat, weights)
    chances = Softmax(scores)
    label = ArgMax<axis = 1, keepdims = 0>(scores)
}"""
VALUES = """<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 1]>
g (string[3] words, float[N, 3] scores)
    => (string[2] picked, seq(float[1, 3]) rows, seq(map(int64, float)) ranked) {
    picked = Gather(words, order)
    rows = SplitToSequence(scores)
    ranked = ai.onnx.ml.ZipMap<classlabels_int64s = [10, 20, 30]>(scores)
}"""
AFFINE = "g (float[N, 2] x{}) => (float[N, 2] y) {{ scaled = Mul(x, a)\n y = Add(scaled, b) }}"
OPTIONAL = "g (optional(float[N]) x) => (optional(float[N]) y) { y = Identity(x) }"


def described(model):
    model.producer_name, model.domain, model.model_version = "joiner", "org.example", 7
    model.doc_string, model.graph.doc_string = "a model", "a graph"
    onnx.helper.set_model_props(model, {"labels": "oak,ash"})
    return model


def write_models(folder):
    weights = {"filters": random_floats(4, 3, 3, 3), "weights": random_floats(4, 5) / 4}
    terms = {"a": np.float32([2, 2]), "b": np.float32([1, 1])}
    models = {
        "net": described(parse_model(NET, weights)),
        "values": parse_model(VALUES, {"order": np.int64([2, 0])}),
        "affine": described(parse_model(AFFINE.format(""), terms)),
        "overridable": parse_model(AFFINE.format(", float[2] b"), terms),
        "optional": parse_model(OPTIONAL),
        "endless": endless_model(),
    }
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    external = {"save_as_external_data": True, "location": "external.bin", "size_threshold": 0}
    onnx.save(models["affine"], folder / "external.onnx", **external)
