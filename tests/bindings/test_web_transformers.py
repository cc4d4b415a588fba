"""transformers.js, with this package as its `onnxruntime-web/webgpu`, gives its own results."""

import functools

import numpy as np
import pytest

from browser import PACKAGE
from models import DISTILGPT2, MINILM, SMOLLM2, exported, hub_file
from models.decoding import WHISPER_RATE
from models.inputs import SENTENCES, SPOKEN, speech
from models.test_trained_decoders import QUESTION
from support import DEPS

pytestmark = pytest.mark.browser

full = pytest.mark.full

SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json")
WHISPER = "Xenova/whisper-tiny"
BATCHES = (SENTENCES[:1], SENTENCES[1:3])
STORIES = ("The capital of France is", "Once upon a time, in a small village by the sea,")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


def provide(models, repository, files, settings=SETTINGS):
    """Lays a model out as on the hub. `files` has the paths of those under onnx/, by name."""
    links = {name: hub_file(repository, name) for name in settings}
    for name, target in (links | {f"onnx/{name}": path for name, path in files.items()}).items():
        link = models / repository / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target.absolute())


@pytest.fixture(scope="module")
def call(browser, models):
    """Calls an export of transformers.js in bindings/js/test, on "tenon" or on the "peer"."""
    own_files = browser.url(DEPS / "transformers-js-runtime" / "dist")
    common = browser.url(PACKAGE / "node_modules/onnxruntime-common/dist/esm/index.js")

    def imports(runtime):
        return {"onnxruntime-web/webgpu": runtime, "onnxruntime-common": common}

    runtimes = {
        "tenon": {"imports": imports(browser.url(PACKAGE / "dist" / "tenon.bundle.js"))},
        "peer": {"imports": imports(f"{own_files}ort.webgpu.min.mjs"), "wasmPaths": own_files},
    }
    setting = {
        "library": browser.url(DEPS / "transformers-js" / "dist" / "transformers.web.js"),
        "models": browser.url(models),
    }
    return lambda runtime, name, *values: browser.call(
        "transformers.js", name, setting | {"runtime": runtimes[runtime]}, *values
    )


@pytest.fixture(scope="module")
def embed(call, models):
    @functools.cache
    def embeddings(runtime, device, dtype):
        name = {"fp32": "model.onnx", "q8": "model_quantized.onnx"}[dtype]
        provide(models, MINILM, {name: hub_file(MINILM, f"onnx/{name}")})
        result = call(runtime, "embed", MINILM, {"device": device, "dtype": dtype}, BATCHES)
        assert runtime == "peer" or result["providers"][0] == device
        assert np.shape(result["embeddings"]) == (3, 384)
        return np.array(result["embeddings"])

    return embeddings


@pytest.mark.parametrize(
    ("device", "peer_device"),
    [
        ("wasm", "wasm"),
        pytest.param("webgpu", "wasm", marks=full),
        pytest.param("webgpu", "webgpu", marks=full),
    ],
)
def test_minilm_embeddings_match_its_own(embed, device, peer_device):
    distances = embed("tenon", device, "fp32") - embed("peer", peer_device, "fp32")
    assert np.linalg.norm(distances, axis=1).max() < 1e-5  # between vectors of length 1


@full
@pytest.mark.parametrize("device", ["wasm", "webgpu"])
def test_minilm_embeddings_in_8_bits_are_as_near_to_float32_as_its_own(embed, device):
    """The last bit of a sum can decide a rounding, after which two runtimes go different ways."""
    exact = embed("peer", "wasm", "fp32")
    own_error = np.linalg.norm(embed("peer", "wasm", "q8") - exact)
    assert np.linalg.norm(embed("tenon", device, "q8") - exact) < 1.2 * own_error


@full
@pytest.mark.parametrize("dtype", ["q8", "fp32"])
def test_whisper_as_published_hears_a_sentence(call, models, dtype):
    """On wasm only, since a software adapter needs many minutes for the encoder."""
    suffix = {"fp32": "", "q8": "_quantized"}[dtype]
    names = [f"{part}{suffix}.onnx" for part in ("encoder_model", "decoder_model_merged")]
    settings = (*SETTINGS, "preprocessor_config.json", "generation_config.json")
    provide(models, WHISPER, {name: hub_file(WHISPER, f"onnx/{name}") for name in names}, settings)
    samples = np.pad(speech(WHISPER_RATE), WHISPER_RATE // 2).tolist()
    result = call("tenon", "transcribe", WHISPER, {"device": "wasm", "dtype": dtype}, samples)
    assert (result["text"].strip(), result["providers"][0]) == (SPOKEN, "wasm")


@full
def test_built_in_operations_match_its_own(call):
    expected = call("peer", "operate")
    for name, actual in call("tenon", "operate").items():
        assert actual["dims"] == expected[name]["dims"], name
        np.testing.assert_allclose(actual["data"], expected[name]["data"], atol=1e-5, err_msg=name)


@full
@pytest.mark.parametrize(
    ("device", "prompts", "count", "location"),
    # A software adapter takes many seconds for a token.
    [("wasm", STORIES, 12, "cpu"), ("webgpu", STORIES[:1], 3, "gpu-buffer")],
    ids=["wasm", "webgpu"],
)
def test_distilgpt2_writes_its_own_text_from_a_cache(
    call, models, device, prompts, count, location
):
    provide(models, DISTILGPT2, {"model.onnx": exported("distilgpt2", "legacy") / "model.onnx"})

    def generate(runtime, device):
        options = {"device": device, "dtype": "fp32"}
        return call(runtime, "generate", DISTILGPT2, options, prompts, count)

    texts = generate("peer", "wasm")["texts"]
    assert all(len(text.split()) >= count // 2 for text in texts), texts
    assert generate("tenon", device) == {"texts": texts, "cacheLocations": [location]}


@full
def test_smollm2_in_4_bits_answers_from_external_data(call, models):
    """Its own runtime cannot load this model on wasm, for want of GatherBlockQuantized."""
    folder = exported("smollm2", "int4")
    provide(models, SMOLLM2, {path.name: path for path in folder.glob("model.onnx*")})
    data = [{"path": "model.onnx.data", "data": "onnx/model.onnx.data"}]
    sizes = {"kv_cache_dim": 64}  # the library takes a free size of the cache for 0
    session = {"externalData": data, "freeDimensionOverrides": sizes}
    options = {"dtype": "fp32", "session_options": session}
    (text,) = call("tenon", "generate", SMOLLM2, options, [QUESTION], 12)["texts"]
    assert "The capital of France is Paris." in text
