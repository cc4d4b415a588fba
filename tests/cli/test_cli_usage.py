"""The command line itself, and the one-line refusals of wrong models and inputs."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from support import (
    CPU,
    ROOT,
    TENON,
    identity_model,
    make_model,
    refusal,
    run,
    save_array,
    save_model,
    tenon,
)

pytestmark = pytest.mark.usefixtures("in_tmp_path")

COMMANDS = ("run", "test", "bench", "info", "devices", "compare")
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90387606\n"


def test_version_is_that_of_the_header():
    header = (ROOT / "include" / "tenon" / "tenon.h").read_text()
    version = re.search(r'#define TENON_VERSION "(.*)"', header)[1]
    assert tenon("--version").stdout == f"tenon {version}\n"


@pytest.mark.parametrize("word", ["--help", "-h", "help"])
def test_help_lists_every_command(word):
    assert re.findall(r"^  (\w+) ", tenon(word).stdout, re.MULTILINE) == list(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_of_a_command_lists_the_common_flags_and_only_documented_ones(command):
    text = tenon(command, "--help").stdout
    assert text == tenon("help", command).stdout
    flags = set(re.findall(r"^  (--[\w-]+)", text, re.MULTILINE))
    assert flags >= {"--providers", "--strict", "--threads", "--dim", "--json"}
    assert flags <= set(re.findall(r"--[\w-]+", (ROOT / "docs" / "cli.md").read_text()))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "expected a command"),
        ("walk", 'not "walk"'),
        ("run", "run needs MODEL"),
        ("test", "test needs DIR"),
        ("run m.onnx cat.jpg", '"cat.jpg"; an input goes after --input'),
        ("devices extra", 'unexpected operand "extra"'),
        ("run m.onnx --inptu x", "--inptu is not a flag"),
        ("run m.onnx --runs 3", "--runs is not a flag"),
        ("devices --memory-limit 1G", "--memory-limit is not a flag"),
        ("run m.onnx --input", "--input needs a value"),
        ("run m.onnx --input --json", "--input needs a value"),
        ("run m.onnx --strict=yes", "--strict takes no value"),
        ("run m.onnx --threads -1", "--threads needs a whole number"),
        ("run m.onnx --threads 99999999999999999999", "--threads needs a whole number"),
        ("run m.onnx --dim batch", "NAME=SIZE"),
        ("run m.onnx --dim batch=-2", "NAME=SIZE"),
        ("run m.onnx --resize 224", "a width and a height"),
        ("run m.onnx --mean 1,2", "1, 3 or 4 numbers"),
        ("run m.onnx --std 1,0,1", "other than zero"),
        ("run m.onnx --scale 1/0", "above zero"),
        ("run m.onnx --log loud", "error, warning, info or debug"),
        ("run m.onnx --png", "--png needs --output-dir"),
        ("run m.onnx --top 3", "--top needs --labels"),
        ("run m.onnx --imagenet --mean 1", "cannot be combined"),
        ("test d --max-error 1 --rtol 1", "cannot be combined"),
        ("test d --atol nan", "not negative"),
        ("bench m.onnx --runs 0", "from 1"),
        ("compare m.onnx --providers cpu", "two names"),
    ],
)
def test_wrong_command_line_exits_with_2_and_points_to_the_help(line, cause):
    message = refusal(*line.split(), status=2)
    assert cause in message and message.endswith("--help)")


def test_flags_go_anywhere_and_two_dashes_end_them():
    Path(identity_model("float[2]")).rename("-odd.onnx")
    save_array(np.float32([1, 2]))
    done = tenon("run", "--input=x.npy", "--providers=cpu", "--", "-odd.onnx")
    assert done.stdout.startswith("y: float32 [2], min 1, max 2, mean 1.5\n")


@pytest.mark.parametrize("command", ["run", "bench", "info", "compare"])
def test_missing_model_is_named(command):
    assert refusal(command, "absent.onnx") == "absent.onnx: no such file"


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "Git LFS pointer"),
        (LFS_POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer"),
        (b"<!DOCTYPE html>\n<html><body>Sign in</body></html>", "HTML page"),
        (b"\xef\xbb\xbf\n\n  <html lang=en>", "HTML page"),
        (b"PK\x03\x04" + bytes(40), "PyTorch checkpoint"),
        (b'\x10\0\0\0\0\0\0\0{"weight":{}}   ', "safetensors"),
        (b"GGUF\x03\0\0\0", "GGUF"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b"Entry not found", "not an ONNX model"),
        (b'{"error": "Invalid credentials"}', "not an ONNX model"),
        (bytes(4096), "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_that_is_no_model_is_told_for_what_it_is(contents, cause):
    Path("model.onnx").write_bytes(contents)
    message = refusal("run", "model.onnx")
    assert message.startswith("model.onnx: ") and cause in message


def test_truncated_model_is_called_so():
    Path("model.onnx").write_bytes((ROOT / "demo" / "upscaler.onnx").read_bytes()[:50_000])
    assert "truncated after 50000 bytes" in refusal("run", "model.onnx")


def test_all_unknown_operators_are_listed_at_load_and_each_once():
    nodes = [
        helper.make_node("Frobnicate", ["x"], ["a"]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Twiddle", ["b"], ["c"], domain="org.example"),
        helper.make_node("Frobnicate", ["c"], ["y"]),
    ]
    message = refusal("run", save_model(make_model(nodes, {"x": np.float32([1])})))
    assert message.count("Frobnicate") == 1 and "org.example" in message and "Twiddle" in message
    assert "Relu" not in message


@pytest.mark.parametrize(
    ("array", "inputs", "expected"),
    [
        (np.zeros((1, 3), "f"), ["z=x.npy"], 'the model has no input "z"; it takes "x"'),
        (np.zeros((1, 3), "q"), ["x.npy"], "has type int64, but the model expects float32"),
        (np.zeros((1, 4), "f"), ["x.npy"], "has shape [1,4], but the model expects [batch,3]"),
        (np.zeros(3, "f"), ["x=x.npy"], "has shape [3], but the model expects [batch,3]"),
        (np.zeros((1, 3), "f"), [], 'input "x" (float32 [batch,3]) is missing: add --input x='),
        (np.zeros((1, 3), "f"), ["x=x.npy", "x=x.npy"], 'input "x" is given twice'),
        (np.zeros((1, 3), "f"), ["x.npy", "x.npy"], "one too many"),
        (np.zeros((1, 3), "f"), ["absent.npy"], "cannot read absent.npy: No such file"),
        (np.zeros((1, 3), "f"), ["."], "cannot read .: Is a directory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_input_is_refused_with_what_the_model_expects(array, inputs, expected):
    save_array(array)
    flags = [f"--input={given}" for given in inputs]
    assert expected in refusal("run", identity_model("float[batch, 3]"), *CPU.flags, *flags)


def test_dim_holds_an_input_to_its_size():
    flags = ("--input", save_array(np.zeros(2, "f")), "--dim", "n=5", *CPU.flags)
    assert "expects [5]" in refusal("run", identity_model("float[n]"), *flags)


def test_unknown_provider_is_refused_with_the_known_ones():
    message = refusal("info", identity_model("float[1]"), "--providers", "abacus")
    assert '"abacus"' in message and "webgpu" in message and "cpu" in message


def test_failure_is_also_a_json_document():
    done = tenon("run", "absent.onnx", "--json", check=False)
    assert done.returncode == 1
    assert json.loads(done.stdout) == {"failure": "absent.onnx: no such file"}


def test_control_characters_in_a_name_cannot_break_the_line():
    model = make_model(helper.make_node("Relu", ["a\n\x1b[2J"], ["y"]), {"a\n\x1b[2J": np.ones(1)})
    assert "\x1b" not in refusal("run", save_model(model), *CPU.flags)


def test_report_that_cannot_be_written_is_a_failure():
    done = run("sh", "-c", '"$0" --version >&-', TENON, check=False)
    assert done.returncode == 1 and "cannot write" in done.stderr
