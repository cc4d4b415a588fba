"""The package takes large weights out of a model's bytes, which the user must not notice."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import library
from library import Session
from support import CPU, parse_model, random_floats

pytestmark = [pytest.mark.browser, pytest.mark.library]

WEIGHT = random_floats(3000)
GRAPH, INITIALIZER = 7, 5


def varint(value):
    return bytes([value]) if value < 128 else bytes([128 | value % 128]) + varint(value >> 7)


def field(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def encoded(**fields):
    return TensorProto(**fields).SerializeToString()


def model_with(tensor, declared="float", before=b""):
    """A model that returns the weight `w`, whose encoding is `tensor`."""
    model = parse_model(f"g () => ({declared}[N] y) {{ y = Identity(w) }}")
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    return before + model.SerializeToString() + field(GRAPH, graph + field(INITIALIZER, tensor))


HEAD = encoded(name="w", data_type=TensorProto.FLOAT, dims=WEIGHT.shape)
RAW = encoded(raw_data=WEIGHT.tobytes())
SOUND = model_with(HEAD + RAW)


def outcomes(browser, folder, files):
    for number, contents in enumerate(files):
        (folder / str(number)).write_bytes(contents)
    urls = [browser.url(folder / str(number)) for number in range(len(files))]
    return browser.call("damage.js", "outcomes", urls)


def native_outcome(contents):
    try:
        return Session(contents, CPU).run({})["y"][-4:].astype(float).tolist()
    except library.Error as error:
        return f"TenonError: {error}"


def test_a_weight_is_found_however_it_is_encoded(browser, tmp_path):
    default_location = encoded(data_location=TensorProto.DEFAULT)
    unknown_fields = bytes.fromhex("f80601 f9060102030405060708 fd0601020304") + field(111, b"x")
    tensors = [
        HEAD + RAW,
        RAW + HEAD,
        HEAD + RAW + default_location,
        HEAD + default_location + RAW,
        HEAD + encoded(raw_data=bytes(WEIGHT.nbytes)) + RAW,
        HEAD + encoded(float_data=WEIGHT),
        unknown_fields + HEAD + RAW + unknown_fields,
    ]
    # Each length of the padding leaves the weight at another alignment.
    paddings = [field(111, bytes(length)) for length in (1, 2, 3, 20000)]
    files = [*map(model_with, tensors), *(model_with(HEAD + RAW, before=p) for p in paddings)]
    assert outcomes(browser, tmp_path, files) == [WEIGHT[-4:].tolist()] * len(files)


def test_large_bools_are_normalised(browser, tmp_path):
    tensor = numpy_helper.from_array(np.tile(np.uint8([0, 1, 2, 255]), 3000), "w")
    tensor.data_type = TensorProto.BOOL
    model = model_with(tensor.SerializeToString(), "bool")
    assert outcomes(browser, tmp_path, [model]) == [[0, 1, 1, 1]]


def test_a_damaged_model_gives_what_the_library_gives(browser, tmp_path):
    start = SOUND.index(WEIGHT.tobytes())
    flips = [(at, bit) for at in range(start) for bit in (1, 0x10, 0x80)]
    files = [
        *(SOUND[:length] for length in (*range(0, start + 2, 3), len(SOUND) - 1)),
        *(SOUND[:at] + bytes([SOUND[at] ^ bit]) + SOUND[at + 1 :] for at, bit in flips),
        SOUND + b"\xff" * 11,
        model_with(HEAD + encoded(raw_data=WEIGHT.tobytes()[:-4])),
        model_with(HEAD + encoded(raw_data=WEIGHT.tobytes() + bytes(4))),
        model_with(HEAD + RAW + encoded(data_location=TensorProto.EXTERNAL)),
        model_with(HEAD + RAW + encoded(dims=[1 << 30, 4])),
        model_with(HEAD + RAW + encoded(data_type=TensorProto.STRING)),
        b"<!doctype html>" + bytes(20000),
        b"version https://git-lfs.github.com/spec/v1\n",
    ]
    expected = [native_outcome(contents) for contents in files]
    assert sum(isinstance(outcome, str) for outcome in expected) > len(files) / 2
    pairs = zip(outcomes(browser, tmp_path, files), expected, strict=True)
    assert [pair for pair in pairs if pair[0] != pair[1]] == []
