"""Trained models that speak, or that listen for speech, give ONNX Runtime's results."""

import json

import numpy as np
import onnx
import pytest
from scipy.signal import resample_poly

from library import Session
from models import KOKORO, PIPER, exported, hub_file, kokoro_voice, silero_vad
from models.compare import FLOAT32, WAVEFORM, Reference, check_runs, cut_at, expected_runs
from models.decoding import WHISPER_RATE, transcribe
from models.inputs import HELLO_PHONEMES, SPOKEN, SPOKEN_PHONEMES, VOICE, piper_inputs, speech

pytestmark = [pytest.mark.library, pytest.mark.slow_shaders]

KOKORO_RATE = 24000
# For each sample rate: the new samples in a window, and those before them that it also sees.
VAD_WINDOWS = {16000: (512, 64), 8000: (256, 32)}
SILENT_WINDOWS = 8


@pytest.mark.full
def test_piper_speaks_like_onnxruntime(provider):
    path = hub_file(PIPER, VOICE)
    feeds = [piper_inputs(SPOKEN_PHONEMES), piper_inputs(HELLO_PHONEMES, slowness=1.3)]
    check_runs(Session(path, provider), expected_runs(path, feeds), WAVEFORM)


def kokoro_inputs(phonemes):
    tokenizer = json.loads(hub_file(KOKORO, "tokenizer.json").read_text(encoding="utf-8"))
    ids = [tokenizer["model"]["vocab"][symbol] for symbol in f"${phonemes}$"]
    return {
        "input_ids": np.array([ids], np.int64),
        "style": np.fromfile(kokoro_voice(), np.float32).reshape(-1, 1, 256)[len(phonemes)],
        "speed": np.ones(1, np.float32),
    }


# Kokoro has no random nodes, but two places where it magnifies the last bit of a float32. It takes
# the sine of phases in the tens of thousands, and in unvoiced frames the angle of bins that hold
# only rounding noise. ONNX Runtime's own waveform moves by 1e-2 when its optimisations are turned
# on, and by 0.1 given an exact STFT. So both runtimes go on from the same phases and spectrum.
@pytest.mark.full
def test_kokoro_matches_onnxruntime_from_the_same_phases_and_spectrum(provider):
    model = onnx.load(hub_file(KOKORO, "onnx/model.onnx"))
    (spectrum,) = (node.output[0] for node in model.graph.node if node.op_type == "STFT")
    (phases,) = (node.input[0] for node in model.graph.node if node.name.endswith("sin_gen/Sin"))
    cut, runs = cut_at(model, [phases, spectrum], [kokoro_inputs(HELLO_PHONEMES)])
    check_runs(Session(cut, provider), runs, WAVEFORM)


@pytest.mark.full
@pytest.mark.parametrize("name", ["model", "model_quantized"])
def test_kokoro_as_published_says_a_sentence_that_whisper_understands(name, provider):
    path, inputs = hub_file(KOKORO, f"onnx/{name}.onnx"), kokoro_inputs(SPOKEN_PHONEMES)
    waveform = Session(path, provider).run(inputs)["waveform"]
    samples = resample_poly(waveform[0], WHISPER_RATE, KOKORO_RATE)
    words, _ = transcribe(Reference, exported("whisper", "legacy"), samples)
    assert words == SPOKEN
    # With the phase of the lowest bin a whole turn off, it speaks clearly but a fifth softer.
    assert waveform.std() == pytest.approx(Reference(path).run(inputs)["waveform"].std(), rel=0.1)


def vad_windows(rate):
    """Overlapping windows of silence and then speech."""
    step, context = VAD_WINDOWS[rate]
    samples = np.pad(speech(rate), (SILENT_WINDOWS * step + context, 0))
    return np.lib.stride_tricks.sliding_window_view(samples, context + step)[::step].copy()


def listen(session, rate):
    """Streams the windows through the model, which gets its own state back each time."""
    state, chances = np.zeros((2, 1, 128), np.float32), []
    for window in vad_windows(rate):
        inputs = {"input": window[None], "state": state, "sr": np.array(rate, np.int64)}
        outputs = session.run(inputs, keep_on_device=True)
        state = outputs["stateN"]
        chances.append(outputs["output"])
    return {"chances": np.concatenate(chances).ravel(), "state": np.asarray(state)}


def assert_speech_follows_silence(chances):
    assert chances[:SILENT_WINDOWS].max() < 0.5 < np.median(chances[SILENT_WINDOWS:])


@pytest.mark.parametrize(
    ("name", "rates"), [("silero_vad", (16000, 8000)), ("silero_vad_16k_op15", (16000,))], ids=str
)
def test_silero_vad_hears_speech_in_a_stream(name, rates, provider):
    path = silero_vad(f"{name}.onnx")
    session, reference = Session(path, provider), Reference(path)
    for rate in rates:
        heard = listen(session, rate)
        FLOAT32.check(heard, listen(reference, rate))
        assert_speech_follows_silence(heard["chances"])


def test_silero_vad_hears_speech_in_a_whole_recording(provider):
    path = silero_vad("silero_vad_16k_sequence.onnx")
    state = np.zeros((1, 1, 128), np.float32)
    runs = expected_runs(path, [{"input": vad_windows(16000), "h": state, "c": state}])
    (heard,) = check_runs(Session(path, provider), runs, FLOAT32)
    assert_speech_follows_silence(heard["speech_probs"])
