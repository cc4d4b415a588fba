"""The Python package in clean virtual environments, outside the checkout."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from models import MINILM, hub_file
from models.inputs import SENTENCES, encode
from python_package import UPSCALER
from support import BUILD, ROOT, onnxruntime_outputs, random_floats, run
from test_python_ray import EXAMPLE, check_local_cluster_is_private

pytestmark = [pytest.mark.library, pytest.mark.full, pytest.mark.usefixtures("in_tmp_path")]
UPSCALE = """
import sys, numpy, tenon
session = tenon.InferenceSession(sys.argv[1], tenon.SessionOptions(strict=True), [sys.argv[2]])
numpy.save("y.npy", session.run(None, {"picture": numpy.load("x.npy")})[0])
"""
WRITE_ROWS = """
import json, sys, pyarrow, pyarrow.parquet
pyarrow.parquet.write_table(pyarrow.table(json.load(sys.stdin)), "rows.parquet")
"""
READ_ROWS = """
import json, pyarrow.parquet
print(json.dumps(pyarrow.parquet.read_table("out").sort_by("row").to_pydict()))
"""


def install(*requirements):
    """The `bin` folder of a new environment."""
    run(sys.executable, "-m", "venv", "venv")
    pins = [f"--constraint={ROOT}/tools/requirements/{name}.txt" for name in ("test", "python")]
    run("venv/bin/pip", "install", "--no-compile", *pins, *requirements)
    return Path("venv/bin").absolute()


def wheel():
    (path,) = (BUILD / "python" / "dist").glob("*.whl")
    return path


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_install_runs_a_model_from_python_and_from_the_command(source):
    programs = install(wheel() if source == "wheel" else f"git+{ROOT.as_uri()}")
    np.save("x.npy", x := random_floats(1, 3, 12, 20))
    (expected,) = onnxruntime_outputs(UPSCALER, {"picture": x})
    for name in ("webgpu", "cpu"):
        run(programs / "python", "-c", UPSCALE, UPSCALER, name)
        flags = (f"--providers={name}", "--strict", "--input=x.npy", f"--output-dir={name}")
        run(programs / "tenon", "run", UPSCALER, *flags)
        for path in ("y.npy", f"{name}/upscaled.npy"):
            assert_allclose(np.load(path), expected, atol=1e-4)


def test_two_ray_workers_embed_a_data_set(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    check_local_cluster_is_private()  # or else the real Ray must not start
    python = install(wheel(), f"--requirement={ROOT}/tools/requirements/ray.txt") / "python"
    model, feed = hub_file(MINILM, "onnx/model.onnx"), encode(SENTENCES * 128)
    rows = {name: array.tolist() for name, array in feed.items()}
    run(python, "-c", WRITE_ROWS, input=json.dumps({**rows, "row": [*range(len(SENTENCES) * 128)]}))
    run(python, EXAMPLE, model, *(Path(name).absolute() for name in ("rows.parquet", "out")))
    results = json.loads(run(python, "-c", READ_ROWS).stdout)
    sums = (onnxruntime_outputs(model, feed)[0] * feed["attention_mask"][..., None]).sum(axis=1)
    expected = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    assert_allclose(results["embedding"], expected, atol=1e-4)
    assert len(set(results["worker"])) == 2
