"""A model's names stay text, wherever they are shown or used."""

import json
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from support import CPU, WEBGPU, make_model, refusal, save_array, save_model, tenon

pytestmark = pytest.mark.usefixtures("in_tmp_path")

MARK = "zqzq"
NAME = f'../{MARK}"\\ */ ${{x}} %n%s \x1b[2J \x9b \u202e \n#if <b>'
X = np.ones((64, 64), "f")


def named_model(operator="Softmax"):
    x, w, p, y = (NAME + suffix for suffix in "xwpy")
    nodes = [
        helper.make_node("MatMul", [x, w], [p], name=NAME + "1"),
        helper.make_node(operator, [p], [y], name=NAME + "2"),
    ]
    model = make_model(nodes, {x: X}, {w: X})
    model.graph.name = model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = NAME
    return save_model(model)


def is_plain(text):
    return all(line.isprintable() for line in text.split("\n")) and "\n#if" not in text


@pytest.mark.parametrize("command", ["run", "info"])
def test_terminal_gets_no_control_characters_and_json_the_very_name(command):
    arguments = command, named_model(), "--input", save_array(X), *CPU.flags, "--log", "debug"
    text, data = tenon(*arguments), tenon(*arguments, "--json")
    assert MARK in text.stdout and is_plain(text.stdout + text.stderr + data.stdout)
    assert json.loads(data.stdout)["outputs"][0]["name"] == NAME + "y"


def test_refusal_shows_an_operators_name_as_text():
    message = refusal("run", named_model(NAME), *CPU.flags)
    assert MARK in message and is_plain(message)


def test_names_reach_a_profile_as_text_and_no_shader_or_path():
    places = "--dump-kernels", "kernels", "--profile", "trace.json", "--output-dir", "deep/out"
    flags = *WEBGPU.flags, "--debug", "--log", "debug"
    done = tenon("run", named_model(), "--input", save_array(X), *flags, *places)
    assert MARK in done.stdout and is_plain(done.stdout + done.stderr)
    trace = json.dumps(json.loads(Path("trace.json").read_text()))
    assert json.dumps(NAME + "1")[1:-1] in trace
    kernels = list(Path("kernels").iterdir())
    assert kernels and not any(MARK in path.name + path.read_text() for path in kernels)
    assert [path.parent for path in Path().rglob(f"*{MARK}*")] == [Path("deep/out")]


def test_output_that_cannot_be_written_whole_leaves_the_old_file():
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (X.nbytes // 2,) * 2)

    arguments = "run", named_model(), "--input", save_array(X), *CPU.flags, "--output-dir", "out"
    tenon(*arguments)
    (output,) = Path("out").iterdir()
    output.write_bytes(b"old")
    assert "cannot write" in refusal(*arguments, preexec_fn=fill_the_disk)
    assert [path.read_bytes() for path in Path("out").iterdir()] == [b"old"]


def test_paths_may_hold_spaces_and_accents():
    folder = Path("mes données (1)")
    folder.mkdir()
    model = Path(named_model()).rename(folder / "modèle à moi.onnx")
    tensor = save_array(X, folder / "entrée n°1.npy")
    tenon("run", model, "--input", tensor, *CPU.flags, "--output-dir", folder / "résultats ç")
    (output,) = (folder / "résultats ç").iterdir()
    np.testing.assert_allclose(np.load(output), X / 64)
