"""The npm package outside a browser: in Node, and before the TypeScript compiler."""

import json
import sys

import numpy as np
import pytest

from browser import PACKAGE, SCRIPTS
from support import DEPS, ROOT, run
from test_web_pages import write_dense

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("place", ["wasm", pytest.param("webgpu", marks=pytest.mark.full)])
def test_node_runs_a_model_from_a_path_a_url_or_a_buffer_and_then_exits(place, tmp_path):
    example = write_dense(tmp_path)
    dawn = [DEPS / "dawn"] if place == "webgpu" else []
    if dawn:
        run(sys.executable, ROOT / "tools" / "fetch.py", DEPS, "dawn")
    output = run("node", SCRIPTS / "node.js", tmp_path, json.dumps(example["inputs"]), *dawn).stdout
    *results, refusal = map(json.loads, output.splitlines())
    assert [result["place"] for result in results] == [place] * 4
    for result in results:
        np.testing.assert_allclose(result["y"], example["outputs"]["y"]["data"], 1e-3, 1e-5)
    assert refusal["code"] == "file" and "absent.onnx cannot be read: ENOENT" in refusal["message"]


def test_a_program_for_onnxruntime_web_type_checks():
    run("node", PACKAGE / "node_modules/typescript/bin/tsc", "--project", SCRIPTS / "types")
