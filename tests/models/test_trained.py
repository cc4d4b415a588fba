"""Trained text encoders and vision models give ONNX Runtime's results, on every provider."""

import functools
import json

import numpy as np
import onnx
import pytest
from PIL import Image

from library import Session
from models import DETR, EXPORTERS, MINILM, exported, hub_file
from models.compare import FLOAT16, FLOAT32, QUANTISED, check_runs, cut_at, expected_runs
from models.inputs import PHOTOGRAPHS, SENTENCES, encode
from support import check_case, random_floats, tenon, tenon_json, write_case

MAX_ERROR = ("--max-error", "1e-4")
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
EMBEDDING_BATCHES = (SENTENCES[:1], SENTENCES, [" ".join(SENTENCES * 3)], [""] * 5, SENTENCES[:1])


@pytest.fixture(scope="module")
def minilm(tmp_path_factory):
    model = onnx.load(hub_file(MINILM, "onnx/model.onnx"))
    return write_case(
        tmp_path_factory.mktemp("minilm"), model, list(map(encode, EMBEDDING_BATCHES))
    )


@pytest.fixture(scope="module")
def resnet18(tmp_path_factory):
    """A test directory, which also holds the names of the classes."""
    import timm
    import torch

    folder = tmp_path_factory.mktemp("resnet18")
    network = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    pictures = [Image.open(PHOTOGRAPHS / name) for name in ("chelsea.png", "coffee.png")]
    batch = torch.stack([transform(picture) for picture in pictures])
    program = torch.onnx.export(
        network, (batch,), input_names=["x"], dynamic_shapes=[{0: "batch"}], verbose=False
    )
    classes = timm.data.ImageNetInfo()
    (folder / "labels.txt").write_text("\n".join(map(classes.index_to_description, range(1000))))
    batches = [batch[:1].numpy(), batch.numpy(), random_floats(3, 3, 224, 224)]
    return write_case(folder, program.model_proto, [{"x": batch} for batch in batches])


@pytest.mark.slow_shaders
def test_minilm_embeds_several_batch_sizes_and_lengths_in_one_session(minilm, provider):
    check_case(minilm, provider, *MAX_ERROR)


def test_minilm_from_the_hubs_cache_puts_a_paraphrase_nearest(tmp_path):
    inputs = encode(SENTENCES)
    for name, array in inputs.items():
        np.save(tmp_path / f"{name}.npy", array)
    flags = [f"--input={name}={tmp_path / name}.npy" for name in inputs]
    tenon("run", hub_file(MINILM, "onnx/model.onnx"), *flags, "--output-dir", tmp_path)
    tokens = np.load(tmp_path / "last_hidden_state.npy")
    sums = (tokens * inputs["attention_mask"][..., None]).sum(axis=1)
    guitar, music, market = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    assert guitar @ music > guitar @ market + 0.3


# Where an activation lies on the border between two 8-bit steps, the last bit of a float32 sum
# decides, and all later layers then round differently. ONNX Runtime parts from itself in this way
# when its optimisations are turned on. So the bound cannot hold for each input of the whole model,
# but a far closer one holds from each rounding to the next.
@pytest.mark.library
@pytest.mark.slow_shaders
def test_minilm_in_int8_matches_onnxruntime_from_each_rounding_to_the_next(provider):
    model = onnx.load(hub_file(MINILM, "onnx/model_quantized.onnx"))
    rounded = [
        node.input[0] for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"
    ]
    cut, runs = cut_at(model, rounded, map(encode, EMBEDDING_BATCHES[:2]))
    check_runs(Session(cut, provider), runs, FLOAT32)


@pytest.mark.full
@pytest.mark.library
def test_minilm_in_int8_points_the_way_of_onnxruntime_for_most_inputs(provider):
    path = hub_file(MINILM, "onnx/model_quantized.onnx")
    words = " ".join(SENTENCES).split()
    phrases = [" ".join(words[start : start + 8]) for start in range(len(words))]
    session, name = Session(path, provider), "last_hidden_state"
    distances = [
        QUANTISED.distance(session.run(inputs)[name], expected[name])
        for inputs, expected in expected_runs(path, (encode([phrase]) for phrase in phrases))
    ]
    assert np.median(distances) <= QUANTISED.most


@pytest.mark.full
@pytest.mark.library
@pytest.mark.parametrize("precision", ["fp16", "q4"])
def test_minilm_converted_to_fewer_bits_matches_onnxruntime(precision, provider):
    path = exported("minilm", precision) / "model.onnx"
    runs = expected_runs(path, map(encode, EMBEDDING_BATCHES))
    check_runs(Session(path, provider), runs, FLOAT16 if precision == "fp16" else QUANTISED)


@pytest.mark.full
def test_resnet18_gives_the_scores_of_onnxruntime(resnet18, provider):
    check_case(resnet18, provider, *MAX_ERROR)


@pytest.mark.full
@pytest.mark.parametrize(("name", "subject"), [("chelsea.png", "cat"), ("coffee.png", "espresso")])
def test_resnet18_names_what_is_in_a_photograph(resnet18, name, subject, provider):
    picture = ("--input", PHOTOGRAPHS / name, "--imagenet", "--crop")
    labels = ("--labels", resnet18 / "labels.txt")
    (output,) = tenon_json("run", resnet18, *picture, *labels, *provider.flags)["outputs"]
    assert subject in output["top"][0][0]["label"].replace(",", " ").split()


def detr_inputs(*pictures):
    """The inputs of DETR for pairs of a photograph and a size, padded to the largest."""
    width, height = np.max([size for _, size in pictures], axis=0)
    pixels = np.zeros((len(pictures), 3, height, width), np.float32)
    mask = np.zeros((len(pictures), height, width), np.int64)
    for index, (name, (width, height)) in enumerate(pictures):
        colours = np.asarray(Image.open(PHOTOGRAPHS / name).resize((width, height))) / 255
        normalised = (colours - IMAGENET_MEAN) / IMAGENET_DEVIATION
        pixels[index, :, :height, :width] = normalised.transpose(2, 0, 1)
        mask[index, :height, :width] = 1
    return {"pixel_values": pixels, "pixel_mask": mask}


@functools.cache
def detr_runs(path):
    cat = detr_inputs(("chelsea.png", (288, 192)))
    padded = detr_inputs(("coffee.png", (171, 114)), ("astronaut.png", (130, 130)))
    return expected_runs(path, [cat, padded])


@pytest.mark.full
@pytest.mark.library
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_detr_finds_a_cat_and_matches_onnxruntime_at_other_sizes(exporter, provider):
    path = exported("detr", exporter) / "model.onnx"
    cat, _ = check_runs(Session(path, provider), detr_runs(path), FLOAT32)
    classes = cat["logits"][0].argmax(axis=1)
    labels = json.loads(hub_file(DETR, "config.json").read_text())["id2label"]
    assert "cat" in {labels.get(str(number)) for number in classes}
