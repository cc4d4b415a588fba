"""The commands on strings, maps and overridable initializers."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper
from PIL import Image

from support import (
    CPU,
    identity_model,
    output_y,
    refusal,
    save_array,
    save_model,
    tenon,
    tenon_json,
)

pytestmark = pytest.mark.usefixtures("in_tmp_path")

HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>'
TEXTS = np.array([["", "naïve", "🦜 小"], ["a\0b", 'say "\x1b"', "x" * 100]])
SCORES = np.float32([[0.25, 0.75], [1, 0]])
VECTORIZER = f"""{HEADER} g (map(string, double) x) => (double[1, 2] y) {{
    y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "1"]>(x)
}}"""
SCALING = """g (float[2] x, float[2] w, float b) => (float[2] y)
<float[2] w = {2, 3}, float b = {100}> { p = Mul(x, w) y = Add(p, b) }"""


def classifier(key="string", labels='classlabels_strings = ["dog", "cat"]'):
    return save_model(f"""{HEADER} g (float[N, 2] x) => (string[N] label, seq(map({key}, float)) p)
    <string[2] names = {{"dog", "cat"}}> {{
        best = ArgMax<axis = 1, keepdims = 0>(x)
        label = Gather(names, best)
        p = ai.onnx.ml.ZipMap<{labels}>(x)
    }}""")


def transposed(path):
    model = save_model("g (string[A, B] x) => (string[B, A] y) { y = Transpose(x) }")
    return output_y(model, "--input", path)


@pytest.mark.parametrize(
    "array",
    [
        TEXTS,
        TEXTS.astype(">U100", "F"),
        np.char.encode(TEXTS),
        np.char.encode(TEXTS).copy("F"),
    ],
    ids=["str", "big-endian", "bytes", "fortran"],
)
def test_strings_go_from_npy_to_npy(array):
    assert_array_equal(transposed(save_array(array)), TEXTS.T, strict=True)


def test_strings_come_from_pb():
    Path("x.pb").write_bytes(numpy_helper.from_array(TEXTS.astype(object)).SerializeToString())
    assert_array_equal(transposed("x.pb"), TEXTS.T)


@pytest.mark.parametrize("array", [np.array([[b"ok", b"caf\xe9"]]), np.zeros((0, 2), "U1")])
def test_bytes_that_are_no_text_and_empty_arrays_are_kept(array):
    assert_array_equal(transposed(save_array(array)), array.T, strict=True)


def test_strings_are_printed_escaped_and_short_but_whole_in_json():
    texts = np.concatenate([TEXTS.ravel(), ["z"] * 6])
    command = ("run", identity_model("string[N]"), *CPU.flags, "--input", save_array(texts))
    assert tenon(*command).stdout.splitlines()[0] == (
        'y: string [12], "", "naïve", "🦜 小", "a\ufffdb", "say "\\x1b"", '
        f'"{"x" * 60}...", "z", "z", "z", "z" and 2 more'
    )
    (y,) = tenon_json(*command)["outputs"]
    assert y["strings"] == [text.replace("\0", "\ufffd") for text in texts]


def test_strings_are_neither_numbers_nor_pictures():
    command = ("run", identity_model("string[1, 1, 2, 2]"), *CPU.flags, "--input")
    assert "the model expects string" in refusal(*command, save_array(np.ones((1, 1, 2, 2))))
    Image.new("L", (2, 2)).save("x.png")
    assert "string" in refusal(*command, "x.png")
    texts = save_array(np.full((1, 1, 2, 2), "a"))
    assert "no output is one picture" in refusal(*command, texts, "--png", "--output-dir", "out")


@pytest.mark.parametrize(
    ("key", "labels", "keys", "first"),
    [
        ("string", 'classlabels_strings = ["dog", "cat"]', ["cat", "dog"], '"cat": 0.75, "dog"'),
        ("int64", f"classlabels_int64s = [{2**60 + 1}, -1]", [-1, 2**60 + 1], "-1: 0.75, 115"),
    ],
)
def test_a_classifiers_labels_and_maps_are_printed_and_saved(key, labels, keys, first):
    command = ("run", classifier(key, labels), *CPU.flags, "--input", save_array(SCORES))
    lines = tenon(*command, "--output-dir", "out").stdout.splitlines()
    assert lines[:2] == ['label: string [2], "cat", "dog"', f"p: 2 maps of {key} to float32"]
    assert lines[2].startswith("  {" + first) and lines[2].endswith(": 0.25}")
    assert np.load("out/label.npy").tolist() == ["cat", "dog"]
    assert np.load("out/p.keys.npy").tolist() == keys
    assert_array_equal(np.load("out/p.values.npy"), SCORES[:, ::-1], strict=True)
    Path("labels.txt").write_text("a\nb\n")
    outputs = tenon_json(*command, "--labels", "labels.txt")["outputs"]
    assert outputs[1]["maps"] == [
        dict(zip(map(str, keys), r, strict=True)) for r in SCORES[:, ::-1]
    ]
    assert [output["name"] for output in outputs if "top" in output] == ["p.values"]


@pytest.mark.parametrize(("rows", "line"), [(0, "p: empty sequence"), (13, "  and 3 more")])
def test_no_maps_or_many_take_few_lines(rows, line):
    scores = save_array(np.ones((rows, 2), np.float32))
    assert line in tenon("run", classifier(), *CPU.flags, "--input", scores).stdout.splitlines()


def test_info_names_strings_maps_and_initializers():
    def ports(model):
        return tenon("info", model, *CPU.flags).stdout.partition("\nprovider")[0].splitlines()

    assert ports(classifier())[1:] == [
        "output    label: string [N]",
        "output    p: sequence of maps of string to float32",
    ]
    assert ports(save_model(VECTORIZER))[0] == "input     x: map of string to float64"
    assert ports(save_model(SCALING))[1:3] == [
        "override  w: float32 [2]",
        "override  b: float32 []",
    ]


@pytest.mark.parametrize(
    "model",
    [classifier, lambda: save_model(VECTORIZER), lambda: identity_model("string[N, 3]")],
    ids=["classifier", "map", "strings"],
)
def test_bench_and_compare_make_up_their_inputs(model):
    assert tenon_json("bench", model(), *CPU.flags, "--runs", 3, "--profile", "p.json")["runs"] == 3
    assert tenon_json("compare", model(), "--providers", "cpu,cpu")["agree"]


def test_what_cannot_be_given_or_made_up_is_refused():
    assert "can pass maps" in refusal("run", save_model(VECTORIZER), *CPU.flags)
    flags = (*CPU.flags, "--input", save_array(np.float64([1])))
    assert "must be a map" in refusal("run", save_model(VECTORIZER), *flags)
    assert "too large to make up" in refusal(
        "bench", identity_model("string[99999999]"), *CPU.flags
    )


def test_an_initializer_is_overridden_by_its_name_only():
    model, x = save_model(SCALING), save_array(np.float32([1, 10]))
    b = "--input=b=" + str(save_array(np.float64(5), "b.npy"))
    assert output_y(model, "--input", x).tolist() == [102, 130]
    assert output_y(model, b, "--input", x).tolist() == [7, 35]
    assert output_y(model, b, "--input", x, f"--input=w={x}").tolist() == [6, 105]
    assert tenon_json("bench", model, *CPU.flags, b, "--runs", 1)["runs"] == 1
    assert "one too many" in refusal("run", model, *CPU.flags, "--input", x, "--input", x)
    assert "given twice" in refusal("run", model, *CPU.flags, b, b)
