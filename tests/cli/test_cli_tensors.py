"""`tenon run` on tensor files: what it reads, writes and prints."""

import io
import shutil
import wave
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper, numpy_helper
from PIL import Image

from support import (
    CPU,
    identity_model,
    make_model,
    output_y,
    random_floats,
    refusal,
    save_array,
    save_model,
    tenon,
    tenon_json,
    write_case,
)

pytestmark = pytest.mark.usefixtures("in_tmp_path")

SCORES = np.float32([[1, 5, 2, 4, 3]])
LABELS = ["tench, Tinca tinca", "shark", "café crème", 'potter\'s "wheel"', "piñata"]
DIFFERENCE = "g (float[1] a, float[1] b) => (float[1] y) { y = Sub(a, b) }"


def passed_through(array, path):
    """What a model for arrays like this one makes of a file."""
    model = make_model(helper.make_node("Identity", ["x"], ["y"]), {"x": array})
    return output_y(save_model(model), "--input", path)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.mark.parametrize("code", "efdbhiqBHIQ?")
def test_npy_of_each_type_comes_back_unchanged(code):
    extremes = np.iinfo(code) if code in "bhiqBHIQ" else np.finfo(np.float16)
    array = np.array([[extremes.min, 0, 1], [extremes.max, 2, 3]], code)
    assert_array_equal(passed_through(array, save_array(array)), array, strict=True)


@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (2, 1, 2, 1, 2, 1, 2, 3)], ids=str)
def test_npy_of_any_rank_comes_back_unchanged(shape):
    array = random_floats(*shape)
    assert_array_equal(passed_through(array, save_array(array)), array, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
@pytest.mark.parametrize(("code", "order"), [("<f4", "F"), (">f4", "C"), (">f4", "F")])
def test_npy_is_read_in_every_version_and_order(version, code, order):
    array = random_floats(2, 3, 5)
    Path("x.npy").write_bytes(npy_bytes(array.astype(code, order), version))
    assert_array_equal(passed_through(array, "x.npy"), array)


def test_pb_is_read_whatever_its_name():
    array = random_floats(4, 2)
    Path("x.npy").write_bytes(numpy_helper.from_array(array).SerializeToString())
    assert_array_equal(passed_through(array, "x.npy"), array)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (np.float64([0.1, -1e30, np.inf, np.nan]), np.float32),
        (np.float32([1 / 3, 65504, 6e-8, 1e-9, -2049, 2051, np.nan]), np.float16),
        (np.int32([-(2**31), 7]), np.int64),
        (np.int64([0, 255]), np.uint8),
    ],
)
def test_another_width_is_converted_as_numpy_does(given, wanted):
    expected = given.astype(wanted)
    assert_array_equal(passed_through(expected, save_array(given)), expected, strict=True)


@pytest.mark.parametrize(
    ("given", "declared"),
    [(np.int64([2**31]), "int32"), (np.int8([-1]), "uint8"), (np.float32([65520]), "float16")],
)
def test_value_that_does_not_fit_the_models_type_is_refused(given, declared):
    model = identity_model(f"{declared}[1]")
    message = refusal("run", model, *CPU.flags, "--input", save_array(given))
    assert f"the value {int(given[0])} cannot be converted to {declared}" in message


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (numpy_helper.from_array(SCORES).SerializeToString()[:-1], "damaged"),
        (npy_bytes(SCORES)[:7], "truncated"),
        (npy_bytes(SCORES)[:40], "truncated"),
        (npy_bytes(SCORES)[:-1], "needs 20 bytes, but there are 19"),
        (npy_bytes(SCORES).replace(b"(1, 5)", b"(-1,5)"), "damaged"),
        (
            npy_bytes(SCORES).replace(b"(1, 5), }" + b" " * 20, b"(1, 5" + b"0" * 20 + b"), }"),
            "truncated",
        ),
        (npy_bytes(np.array(["text"])), "has type string, but the model expects float32"),
        (npy_bytes(np.array(["text"]))[:-1], "needs 16 bytes, but there are 15"),
        (npy_bytes(np.array(["text"])).replace(b"<U4", b"<U0"), "'<U0' is not supported"),
        (npy_bytes(np.array(["\ud800"])), "U+D800, which is no character"),
        (npy_bytes(np.array(["text"], object)), "astype(str)"),
        (npy_bytes(np.complex64([1j])), "'<c8' is not supported"),
        (npy_bytes(np.zeros(1, [("a", "f")])), "named fields"),
        (npy_bytes(np.zeros((1,) * 9, "f")), "more than 8 dimensions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_tensor_file_is_refused_with_the_cause(contents, cause):
    Path("x.npy").write_bytes(contents)
    message = refusal("run", identity_model("float[1, 5]"), *CPU.flags, "--input", "x.npy")
    assert message.startswith("x.npy: ") and cause in message


def write_wav(path):
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(64))


def write_picture(path):
    Image.new("RGB", (8, 8), "teal").save(path)


OTHER_FILES = {
    "x.webp": write_picture,
    "x.tiff": write_picture,
    "x.avif": write_picture,
    "x.ico": write_picture,
    "x.heic": lambda path: Path(path).write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"),
    "x.npz": lambda path: np.savez(path, x=SCORES),
    "x.wav": write_wav,
    "x.csv": lambda path: np.savetxt(path, SCORES, delimiter=","),
    "like_bmp.csv": lambda path: Path(path).write_text("BMI,age,height,weight\n22,40,1.8,71\n"),
    "like_pnm.csv": lambda path: Path(path).write_text("P1 P2 P3\n1 2 3\n"),
    "x.json": lambda path: Path(path).write_text("\n[[1, 5, 2, 4, 3]]"),
}


@pytest.mark.parametrize("path", OTHER_FILES)
def test_intact_file_of_another_kind_is_told_which_kinds_are_read(path):
    OTHER_FILES[path](path)
    assert refusal("run", identity_model("float[1, 5]"), *CPU.flags, "--input", path) == (
        f"{path}: this kind of file is not supported: give a .npy or .pb tensor, "
        "or a PNG, JPEG, BMP, GIF, TGA, PSD, PNM, HDR or PIC picture"
    )


def test_pb_that_starts_like_a_tga_file_is_a_tensor():
    array = np.full(9, 8, np.uint8)
    Path("x.pb").write_bytes(b"\x0a\x01\x09\x10\x02\x42\x01\x18\x4a\x09" + array.tobytes())
    assert_array_equal(passed_through(array, "x.pb"), array)


@pytest.mark.parametrize(
    "inputs", [("7.npy", "k=2.npy"), ("b=k=2.npy", "a=7.npy"), ("k=2.npy", "a=7.npy")], ids=str
)
def test_files_go_to_inputs_by_name_and_then_in_order(inputs):
    save_array(np.float32([7]), "7.npy")
    save_array(np.float32([2]), "k=2.npy")
    assert output_y(save_model(DIFFERENCE), *(f"--input={given}" for given in inputs)) == [5]


def test_directory_supplies_its_first_data_set():
    model = onnx.load(save_model(DIFFERENCE))
    assert output_y(write_case("case", model, {"a": np.float32([9]), "b": np.float32([1])})) == [8]


def test_summary_gives_range_mean_and_nans_as_text_and_json():
    array = save_array(np.float32([[1, np.nan], [-3, 8]]))
    command = ("run", identity_model("float[2, 2]"), *CPU.flags, "--input", array)
    lines = tenon(*command, "--output-dir", "a/b").stdout.splitlines()
    assert lines[:2] == ["y: float32 [2,2], min -3, max 8, mean 2, 1 NaN", "wrote a/b/y.npy"]
    assert lines[2].startswith("provider: cpu ") and lines[3].startswith("time: ")
    report = tenon_json(*command)
    summary = {"min": -3, "max": 8, "mean": 2, "nans": 1, "path": None}
    assert report["outputs"] == [{"name": "y", "type": "float32", "shape": [2, 2], **summary}]
    assert report["provider"] == "cpu" and report["load_ms"] > 0 and report["run_ms"] > 0


def test_each_output_gets_a_file_of_its_own_inside_the_folder():
    files = {"a/b": "a_b_2", "a_b": "a_b", "A_B": "A_B_3", "../up": "_._up", "out:0": "out_0"}
    nodes = [helper.make_node("Add", ["x", f"c{i}"], [name]) for i, name in enumerate(files)]
    constants = {f"c{i}": np.float32(i) for i in range(len(files))}
    model = save_model(make_model(nodes, {"x": SCORES}, constants))
    tenon("run", model, *CPU.flags, "--input", save_array(SCORES), "--output-dir", "out")
    assert sorted(path.stem for path in Path("out").iterdir()) == sorted(files.values())
    for index, stem in enumerate(files.values()):
        assert_array_equal(np.load(f"out/{stem}.npy"), SCORES + index)


def test_type_that_numpy_lacks_is_written_wider():
    array = random_floats(9)
    model = save_model("g (float[9] x) => (bfloat16[9] y) { y = Cast<to = 16>(x) }")
    expected = array.astype(ml_dtypes.bfloat16).astype(np.float32)
    assert_array_equal(output_y(model, "--input", save_array(array)), expected, strict=True)


def test_output_folder_that_is_a_file_is_refused():
    flags = ("--input", save_array(SCORES), "--output-dir", shutil.copy("x.npy", "taken"))
    assert "folder taken" in refusal("run", identity_model("float[1, 5]"), *CPU.flags, *flags)


def ranking_command(scores, labels):
    Path("labels.txt").write_bytes(labels)
    flags = ("--input", save_array(scores), "--labels", "labels.txt")
    return ("run", identity_model("float[n, 5]"), *CPU.flags, *flags)


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [
        ("utf-8", "\n"),
        ("utf-8", "\r"),
        ("utf-8", " \r\r\n"),
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("latin-1", "\r\n"),
    ],
)
def test_labels_are_read_as_editors_save_them(encoding, newline):
    text = newline.join([*LABELS, "", ""]).encode(encoding)
    (top,) = tenon_json(*ranking_command(SCORES, text))["outputs"][0]["top"]
    assert [(guess["class"], guess["label"]) for guess in top] == [
        (index, LABELS[index]) for index in (1, 3, 4, 2, 0)
    ]


def test_top_classes_of_each_row_are_softmaxed_unless_they_sum_to_one():
    scores = np.concatenate([SCORES, np.float32([[0.7, 0, 0.2, 0.1, 0]])])
    softmax = 100 * np.exp(SCORES[0]) / np.exp(SCORES).sum()
    text = tenon(*ranking_command(scores, "\n".join(LABELS).encode()), "--top", 2).stdout
    assert [line.strip() for line in text.splitlines()[1:7]] == [
        "row 0:",
        f"{softmax[1]:.2f}%  shark (class 1)",
        f"{softmax[3]:.2f}%  {LABELS[3]} (class 3)",
        "row 1:",
        f"70.00%  {LABELS[0]} (class 0)",
        f"20.00%  {LABELS[2]} (class 2)",
    ]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (b"name\na\nb\nc\nd\ne\n", "has 6 lines, but the model scores 5 classes"),
        (b"\n\n", "holds no labels"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_labels_that_cannot_be_the_models_are_refused(labels, cause):
    assert cause in refusal(*ranking_command(SCORES, labels))
