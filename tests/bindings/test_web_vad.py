"""@ricky0123/vad-web, with this package as its `onnxruntime-web`, hears what ONNX Runtime does."""

import shutil

import numpy as np
import pytest

from browser import PACKAGE
from models.compare import Reference
from models.inputs import speech
from support import DEPS, run

pytestmark = pytest.mark.browser

RATE = 16000
LIBRARY = DEPS / "vad-web"
# For each model: a frame's samples, those before it that it also sees, and its states by output.
MODELS = {
    "legacy": (1536, 0, {"hn": "h", "cn": "c"}, 64),
    "v5": (512, 64, {"stateN": "state"}, 128),
    "v6": (512, 64, {"stateN": "state"}, 128),
}
SILENCE_BEFORE, SILENCE_AFTER = RATE // 2, 2 * RATE


@pytest.fixture(scope="module")
def setting(browser, tmp_path_factory):
    """Bundles the library's published CommonJS, with one alias."""
    project = tmp_path_factory.mktemp("vad")
    (project / "node_modules").mkdir()
    (project / "node_modules" / "tenon-onnx").symlink_to(PACKAGE)
    (project / "node_modules" / "vad-web").symlink_to(LIBRARY.absolute())
    (project / "main.js").write_text('export { MicVAD, NonRealTimeVAD } from "vad-web";')
    flags = ("--bundle", "--format=esm", "--alias:onnxruntime-web=tenon-onnx", "--outdir=site")
    run(PACKAGE / "node_modules" / ".bin" / "esbuild", "main.js", *flags, cwd=project)
    for module in (PACKAGE / "dist").glob("*.wasm"):  # Vite and webpack do this themselves
        shutil.copy(module, project / "site")
    return {
        "library": browser.url(project / "site" / "main.js"),
        "assets": browser.url(LIBRARY / "dist"),
    }


def recording():
    return np.pad(speech(RATE), (SILENCE_BEFORE, SILENCE_AFTER))


def frames_of(model):
    samples, size = recording(), MODELS[model][0]
    return samples[: len(samples) // size * size].reshape(-1, size)


def expected_chances(model):
    size, context, states, width = MODELS[model]
    reference = Reference(LIBRARY / "dist" / f"silero_vad_{model}.onnx")
    feeds = {name: np.zeros((2, 1, width), np.float32) for name in states.values()}
    samples, chances = np.pad(frames_of(model).ravel(), (context, 0)), []
    for start in range(0, len(samples) - context, size):
        window = samples[None, start : start + context + size]
        outputs = reference.run({"input": window, "sr": np.array(RATE, np.int64), **feeds})
        feeds = {name: outputs[output] for output, name in states.items()}
        chances.append(outputs["output"].item())
    return np.array(chances)


@pytest.mark.parametrize(
    "model", ["legacy", *(pytest.param(name, marks=pytest.mark.full) for name in ("v5", "v6"))]
)
def test_each_frame_gets_the_chance_that_onnxruntime_gives(browser, setting, model):
    heard = browser.call("vad.js", "listen", setting, model, frames_of(model).tolist())
    np.testing.assert_allclose(heard["chances"], expected_chances(model), atol=1e-4)
    assert len(heard["lengths"]) == 1


@pytest.mark.full
def test_a_recording_is_cut_where_the_speech_starts(browser, setting):
    ((start, end),) = browser.call("vad.js", "segment", setting, recording().tolist())
    spoken = np.flatnonzero(expected_chances("legacy") > 0.3) * 96  # its threshold, and its frames
    assert start == spoken[0] and end > spoken[-1]


@pytest.mark.full
def test_an_utterance_is_heard_in_a_live_stream(browser, setting):
    length = browser.call("vad.js", "listenLive", setting, recording().tolist(), seconds=120)
    assert length > len(speech(RATE))
