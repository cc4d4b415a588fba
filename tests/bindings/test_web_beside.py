"""In Node, external data is found beside a model's path, under the native library's rules."""

import json
import os

import numpy as np
import onnx
import pytest

from browser import SCRIPTS
from support import parse_model, run

pytestmark = pytest.mark.browser

WEIGHT = np.float32([10, 20])
SUM = {"y": [11, 22]}
OUTSIDE = ("model", "lies outside the model's folder")
MISSING = ("file", "was not found (put that file beside the model)")
ADD = "g (float[2] x) => (float[2] y) { y = Add(x, w) }"
NESTED = """<ir_version: 10, opset_import: ["" : 21, "own" : 1]>
g (float[2] x) => (float[2] y) <bool yes = {1}> {
    y = If(yes) <
        then_branch = a () => (float[2] z) <float[2] w = {0, 0}> { s = Add(x, w) z = own.f(s) },
        else_branch = b () => (float[2] z) { z = Neg(x) }>
}
<domain: "own", opset_import: ["" : 21]>
f (p) => (q) { c = Constant<value = float[2] {0, 0}>() q = Mul(p, c) }"""


def move_out(tensor, location):
    tensor.ClearField("float_data")
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)


def write_model(path, location, *weights):
    """Writes a model that adds the weight at `location`, and that weight to each of `weights`."""
    model = parse_model(ADD, {"w": WEIGHT})
    move_out(model.graph.initializer[0], location)
    write(path, model.SerializeToString())
    for each in weights:
        write(each, WEIGHT.tobytes())


def write_nested(folder):
    model = onnx.parser.parse_model(NESTED)
    move_out(model.graph.node[0].attribute[0].g.initializer[0], "in_branch")
    move_out(model.functions[0].node[0].attribute[0].t, "in_function")
    write(folder / "m.onnx", model.SerializeToString())
    write(folder / "in_branch", WEIGHT.tobytes())
    write(folder / "in_function", np.float32([2, 3]).tobytes())


def write_folders(root):
    for name, location in {"beside": "w", "dot": "./w", "below": "data/é..w"}.items():
        write_model(root / name / "m.onnx", location, root / name / location)
    write_nested(root / "nested")
    # The hub's cache links both files into one folder of blobs.
    write_model(root / "blobs" / "1", "w", root / "blobs" / "2")
    write_model(root / "real" / "m.onnx", "w", root / "real" / "w")
    write_model(root / "up" / "m.onnx", "../beside/w")
    write_model(root / "up_and_back" / "m.onnx", "../up_and_back/w", root / "up_and_back" / "w")
    write_model(root / "absolute" / "m.onnx", str(root / "absolute" / "w"), root / "absolute" / "w")
    for name in ("escaping_link", "missing", "pipe", "short"):
        write_model(root / name / "m.onnx", "w")
    write_model(root / "bes" / "m.onnx", "link/w")
    links = {
        "cache/m.onnx": "blobs/1",
        "cache/w": "blobs/2",
        "linked_model/m.onnx": "real/m.onnx",
        "escaping_link/w": "beside/w",
        "bes/link": "beside",  # whose path starts as the model's folder does
    }
    for link, target in links.items():
        (root / link).parent.mkdir(exist_ok=True)
        (root / link).symlink_to(root / target)
    os.mkfifo(root / "pipe" / "w")
    write(root / "short" / "w", b"1234")
    write(root / "damaged" / "m.onnx", (root / "beside" / "m.onnx").read_bytes()[:-20])
    write(root / "other", np.float32([100, 200]).tobytes())


def given(location):
    return {"options": {"externalData": [{"path": location, "data": "other"}]}}


# The folder of the model, more of the job, and the output or the error's code and text.
CASES = {
    "beside": ("beside", {}, SUM),
    "file_url": ("beside", {"as": "url"}, SUM),
    "leading_dot": ("dot", {}, SUM),
    "subfolder": ("below", {}, SUM),
    "subgraph_and_function": ("nested", {}, {"y": [22, 66]}),
    "download_cache": ("cache", {}, SUM),
    "beside_the_resolved_model": ("linked_model", {}, SUM),
    "given_data_comes_first": ("beside", given("./w"), {"y": [101, 202]}),
    "given_data_may_be_anywhere": ("up", given("../beside/w"), {"y": [101, 202]}),
    "bytes_open_no_file": ("beside", {"as": "bytes"}, ("file", 'is in the file "w"')),
    "parent": ("up", {}, OUTSIDE),
    "parent_and_back": ("up_and_back", {}, OUTSIDE),
    "absolute": ("absolute", {}, OUTSIDE),
    "link_outwards": ("escaping_link", {}, OUTSIDE),
    "link_to_a_similar_name": ("bes", {}, OUTSIDE),
    "missing": ("missing", {}, MISSING),
    "pipe": ("pipe", {}, ("file", "not a regular file")),
    "short": ("short", {}, ("model", "which has only 4")),
    "damaged_model": ("damaged", {}, ("model", "truncated")),
}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    root = tmp_path_factory.mktemp("beside")
    write_folders(root)
    jobs = [{"path": f"{folder}/m.onnx", **more} for folder, more, _ in CASES.values()]
    lines = run("node", SCRIPTS / "beside.js", json.dumps(jobs), cwd=root).stdout.splitlines()
    return dict(zip(CASES, map(json.loads, lines), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_node_finds_external_data_only_under_the_folder_of_the_model(answers, name):
    answer, expected = answers[name], CASES[name][-1]
    if isinstance(expected, dict):
        assert answer == expected
    else:
        assert answer.get("code") == expected[0] and expected[1] in answer["message"], answer
