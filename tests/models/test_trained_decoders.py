"""Trained decoders, fed their own cache on one session, give ONNX Runtime's tokens."""

import functools

import numpy as np
import onnx
import pytest

from library import Context, Session
from models import DISTILGPT2, EXPORTERS, SMOLLM2, exported
from models.compare import FLOAT32, Reference
from models.decoding import WHISPER_RATE, Text, decode, transcribe
from models.inputs import SPOKEN, speech

pytestmark = [pytest.mark.full, pytest.mark.library]

STORY = "Once upon a time, in a small village by the sea,"
QUESTION = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"


def with_mask(positions):
    return {"attention_mask": np.ones((1, positions[-1] + 1), np.int64)}


def with_mask_and_positions(positions):
    return {**with_mask(positions), "position_ids": positions[None]}


@functools.cache
def expected_from(path, procedure):
    return procedure(Reference(path))


def tell_story(session):
    return decode(session, Text(DISTILGPT2, 12, 64), STORY, 32, with_mask_and_positions)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_distilgpt2_chooses_the_32_tokens_of_onnxruntime(exporter, provider):
    path = exported("distilgpt2", exporter) / "model.onnx"
    expected_tokens, expected = expected_from(path, tell_story)
    tokens, actual = tell_story(Session(path, provider))
    assert tokens == expected_tokens and len(tokens) == 32
    FLOAT32.check(actual, expected)


def answer(session):
    return decode(session, Text(SMOLLM2, 3, 64), QUESTION, 12, with_mask)


def with_float_activations(path):
    """The builder lets MatMulNBits round them to 8 bits, which magnifies any last bit."""
    model = onnx.load(path)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    return model


def test_smollm2_in_4_bits_answers_a_question_like_onnxruntime(provider):
    path = exported("smollm2", "int4") / "model.onnx"
    session = Session(path, provider)
    assert {"MatMulNBits", "GroupQueryAttention"} <= {node.op_type for node in session.nodes()}
    tokens, _ = answer(session)
    assert tokens == expected_from(path, answer)[0]
    assert Text(SMOLLM2, 3, 64).decode(tokens) == "The capital of France is Paris."
    exact = with_float_activations(path)
    FLOAT32.check(answer(Session(exact, provider))[1], answer(Reference(exact))[1])


@functools.cache
def expected_transcription(folder):
    return transcribe(Reference, folder, speech(WHISPER_RATE))


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_whisper_transcribes_a_spoken_sentence(exporter, provider):
    folder = exported("whisper", exporter)
    open_session = functools.partial(Session, where=Context(provider))
    words, actual = transcribe(open_session, folder, speech(WHISPER_RATE))
    assert words == SPOKEN
    FLOAT32.check(actual, expected_transcription(folder)[1])
