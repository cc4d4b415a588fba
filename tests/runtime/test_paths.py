"""Models, external data, inputs and outputs under paths that are relative, long or not ASCII."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from support import CPU, WEBGPU, check_case, parse_model, random_floats, tenon, write_case

pytestmark = pytest.mark.usefixtures("in_tmp_path")

X, W = random_floats(2, 8), random_floats(8, 8)
FOLDERS = {
    "here": ".",
    "dots": "up/../down/./again",
    "spaces": "a b/ c",
    "unicode": "größe/模型/🙂",
    "long": "/".join(["ü" + "x" * 99] * 6),  # Windows' usual limit is 260
}


def product():
    return parse_model("g (float[2, 8] x) => (float[2, 8] y) { y = MatMul(x, w) }", {"w": W})


def save_with_data(path, location):
    """Writes `product` with its weights in a file of their own, wherever `location` points."""
    model = product()
    (weight,) = model.graph.initializer
    onnx.external_data_helper.set_external_data(weight, location)
    weight.ClearField("raw_data")
    data = Path(path).parent / location.replace("\\", "/")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    data.parent.mkdir(parents=True, exist_ok=True)
    data.write_bytes(W.tobytes())
    Path(path).write_bytes(model.SerializeToString())


@pytest.fixture(params=FOLDERS)
def folder(request):
    Path("up").mkdir()
    Path(FOLDERS[request.param]).mkdir(parents=True, exist_ok=True)
    return FOLDERS[request.param]


@pytest.mark.parametrize("start", ["", "{}/"], ids=["relative", "absolute"])
def test_a_run_reads_and_writes_there(folder, start, tmp_path):
    save_with_data(f"{folder}/modèle.onnx", "données/重み.bin")
    np.save(f"{folder}/entrée.npy", X)
    there = start.format(tmp_path) + folder
    files = (f"{there}/modèle.onnx", "--input", f"{there}/entrée.npy")
    for _ in range(2):  # the second run replaces the output
        tenon("run", *files, *CPU.flags, "--output-dir", f"{there}/neuf/résultats")
    np.testing.assert_allclose(np.load(f"{folder}/neuf/résultats/y.npy"), X @ W, atol=1e-5)


def test_a_test_folder_is_listed_and_kernels_are_dumped_there(folder):
    case = write_case(f"{folder}/épreuve", product(), {"x": X}, [X @ W])
    check_case(case, WEBGPU, "--max-error", 1e-5, "--dump-kernels", f"{folder}/noyaux")
    assert list(Path(folder, "noyaux").glob("*.wgsl"))
