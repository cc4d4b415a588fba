"""The tool's commands, flags, exit statuses and JSON keys are those that were released."""

import re
import sys
from pathlib import Path

import pytest

from released_names import RELEASED, check_released_names, released_names
from support import (
    CPU,
    ROOT,
    TENON,
    parse_model,
    random_floats,
    run,
    save_array,
    save_model,
    tenon,
    tenon_json,
    write_case,
)

pytestmark = pytest.mark.usefixtures("in_tmp_path")

JSON_TYPES = {bool: "bool", int: "number", float: "number", str: "string"}
FREE_KEYS = (".places", ".maps[]")
SINES = "g (float[n, 2] x) => (float[n, 2] y) { y = Sin(x) }"
CLASSIFIER = """<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>
g (float[1, 2] x) => (string[1] label, seq(map(string, float)) scores)
<string[1] name = {"a"}> {
    label = Identity(name)
    scores = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(x)
}"""
PORTS = """<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>
g (map(int64, float) x, float[n, 1] w) => (float[1, 1] y) <float[1, 1] w = {1}> {
    v = ai.onnx.ml.DictVectorizer<int64_vocabulary = [1]>(x)
    y = Add(v, w)
}"""
# Between them, these print every key. No two providers round ten thousand sines alike.
REPORTS = (
    ("run", "sines", "--labels", "labels.txt", "--output-dir", "out", *CPU.flags),
    ("run", "classifier.onnx", "--input", "x.npy", *CPU.flags),
    ("run", "absent.onnx"),
    ("test", "sines", *CPU.flags),
    ("bench", "sines", "--runs", 1, *CPU.flags),
    ("info", "sines", *CPU.flags),
    ("info", "classifier.onnx", *CPU.flags),
    ("info", "ports.onnx", *CPU.flags),
    ("devices", "--providers", "webgpu,cpu", "--set", "webgpu.library=absent.so"),
    ("devices", "--providers", "webgpu"),
    ("compare", "sines", "--max-error", 0),
)
EXITS = {
    "success": ("test", "sines", *CPU.flags),
    "a test fails": ("test", "absent"),
    "two providers part": ("compare", "sines", "--max-error", 0),
    "the command gives up": ("run", "absent.onnx"),
    "a wrong command line": ("run",),
}


def commands_and_flags():
    for command, operands in re.findall(r"^  (\w+) (\S*)", tenon("--help").stdout, re.MULTILINE):
        yield f"command {command} {operands}".rstrip()
        text = tenon(command, "--help").stdout
        for flag in re.findall(r"^  (--[\w-]+(?: \S+)?)", text, re.MULTILINE):
            yield f"flag {command} {flag}"


def keys(value, path):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from keys(item, f"{path}.{'*' if path.endswith(FREE_KEYS) else key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif value is not None:
        yield f"{path} {JSON_TYPES[type(value)]}"


def interface():
    write_case("sines", parse_model(SINES), {"x": random_floats(5000, 2)})
    save_model(CLASSIFIER, "classifier.onnx")
    save_model(PORTS, "ports.onnx")
    save_array(random_floats(1, 2))
    Path("labels.txt").write_text("a\nb\n")
    yield from commands_and_flags()
    for command in REPORTS:
        yield from keys(tenon_json(*command, check=False), f"json {command[0]} ")
    for cause, command in EXITS.items():
        yield f"exit {tenon(*command, check=False).returncode} {cause}"


def test_interface_is_the_released_one():
    check_released_names("tool.txt", set(interface()))


def test_no_json_key_escapes_the_list():
    sources = "".join(path.read_text() for path in (ROOT / "cli").rglob("*.c"))
    written = set(re.findall(r'json_\w+\(json, "(\w+)"', sources))
    assert written and written <= set(re.findall(r"\.(\w+)", "\n".join(released_names("tool.txt"))))


def test_script_written_against_the_released_tool_still_runs():
    assert run(sys.executable, RELEASED / "tool_program.py", TENON).stdout == "ok\n"
