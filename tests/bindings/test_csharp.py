"""The NuGet package, restored from a folder feed into projects outside the checkout.

The tests themselves are a console program, in bindings/csharp/tests/.
"""

import functools
import json
import os
import re
import shutil
import zipfile

import numpy as np
import onnx
import pytest

from csharp_support import FEED, SOURCES, build_program, dotnet
from released_names import RELEASED, check_released_names
from support import (
    DEPS,
    ROOT,
    endless_model,
    onnxruntime_outputs,
    parse_model,
    random_floats,
    save_model,
)
from value_models import VALUE_MODELS

pytestmark = pytest.mark.library

TEST_SOURCES = {path.name: path.read_text() for path in sorted(SOURCES.glob("tests/*.cs"))}
# A provider, and the assembly that the program runs with.
SETUPS = [("cpu", "net8.0"), ("webgpu", "net8.0"), ("cpu", "netstandard2.1"), ("cuda", "net8.0")]
# The other files' tests run in every setup.
WITH_A_CARD, WITHOUT_A_CARD = {"CudaTests.cs"}, {"OptionsTests.cs", "WebGpuTests.cs"}
UPSCALER = ROOT / "demo" / "upscaler.onnx"
CASTS = ["UINT8", "INT8", "UINT16", "INT16", "UINT32", "INT32", "UINT64", "INT64", "DOUBLE"]
CASTS += ["BOOL", "FLOAT16", "BFLOAT16"]
AFFINE = """affine (float[batch, 3] x) => (float[batch, 2] y, float[batch, 3] same) {
    p = MatMul(x, w)
    y = Relu(p)
    same = Identity(x)
}"""
SEQUENCE = """g (seq(float[1, 3]) items, float[1, 3] x) => (seq(float[1, 3]) longer) {
    longer = SequenceInsert(items, x)
}"""
# Each output is an input that no kernel has touched.
UNTOUCHED = """g (float[1, 3] x, seq(float[1, 3]) items, int64 turns)
    => (float[1, 3] x, float[1, 3] same, float[1, 3] y, float[1, 3] item, seq(float[1, 3]) items) {
    same = Identity(x)
    y = Loop(turns, "", x) <body = b (int64 i, bool c, float[1, 3] v) => (bool on, float[1, 3] w) {
        w = Abs(v)
        on = Identity(c)
    }>
    item = SequenceAt(items, turns)
}"""


def names_for(provider):
    left_out = WITHOUT_A_CARD if provider == "cuda" else WITH_A_CARD
    return [
        test
        for name, text in TEST_SOURCES.items()
        if name.endswith("Tests.cs") and name not in left_out
        for test in re.findall(r"public static void (\w+)\(\)", text)
    ]


def affine_model():
    model = parse_model(AFFINE, {"w": np.float32([[1, -2], [3, 4], [5, -6]])})
    model.graph.node[0].name = 'a "product"\n'
    model.graph.doc_string = "a graph"
    model.doc_string = "a model"
    model.producer_name = "tests"
    model.domain = "org.example"
    model.model_version = 1 << 40
    onnx.helper.set_model_props(model, {"größe": "小", "empty": ""})
    return model


def casts_model():
    outputs = ", ".join(f"{name.lower()}[1, 3] {name}" for name in CASTS)
    nodes = " ".join(f"{name} = Cast<to = {getattr(onnx.TensorProto, name)}>(x)" for name in CASTS)
    return f"g (float[1, 3] x) => ({outputs}) {{ {nodes} }}"


def write_models(folder):
    save_model(affine_model(), folder / "affine.onnx")
    save_model(casts_model(), folder / "casts.onnx")
    save_model("g (double[1] x) => (double[1] y) { y = Exp(x) }", folder / "double.onnx")
    save_model("g (float x) => (float y) { y = Neg(x) }", folder / "scalar.onnx")
    future = parse_model("g (float[1, 3] x) => (float[1, 3] y) { y = Neg(x) }", opset=99)
    save_model(future, folder / "future.onnx")
    save_model(SEQUENCE, folder / "sequence.onnx")
    save_model(endless_model(), folder / "endless.onnx")
    save_model(UNTOUCHED, folder / "untouched.onnx")
    for name, text in VALUE_MODELS.items():
        save_model(text, folder / f"{name}.onnx")
    (folder / "apart").mkdir()
    apart = {"save_as_external_data": True, "size_threshold": 0}
    onnx.save(affine_model(), folder / "apart" / "model.onnx", **apart)
    shutil.copy(UPSCALER, folder)
    picture = np.abs(random_floats(1, 3, 12, 16)) % 1
    picture.tofile(folder / "picture.raw")
    onnxruntime_outputs(UPSCALER, {"picture": picture})[0].tofile(folder / "upscaled.raw")
    return folder


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def package():
    with zipfile.ZipFile(max(FEED.glob("*.nupkg"), key=lambda path: path.stat().st_mtime)) as files:
        yield files


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    built = build_program(tmp_path_factory.mktemp("program"), TEST_SOURCES)
    assert not built.is_relative_to(ROOT)
    return built


@pytest.fixture(scope="module")
def released_program(tmp_path_factory):
    sources = {"Program.cs": (RELEASED / "csharp_program.cs").read_text()}
    return build_program(tmp_path_factory.mktemp("released"), sources)


def use_assembly(program, package, framework):
    program.with_name("Tenon.dll").write_bytes(package.read(f"lib/{framework}/Tenon.dll"))


@pytest.fixture(scope="module")
def outcome(program, models, package):
    """Runs the program once for a setup, and gives what it printed."""
    libraries = filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(DEPS / "nvrtc")])
    environment = {
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "TENSORRT_LIBRARIES": str(DEPS / "tensorrt"),
    }

    @functools.cache
    def run_all(provider, framework):
        use_assembly(program, package, framework)
        env = environment if provider == "cuda" else {**environment, "CUDA_VISIBLE_DEVICES": "-1"}
        try:
            return dotnet(program, provider, *names_for(provider), cwd=models, env=env).stdout, ""
        except AssertionError as crash:
            return "", str(crash)

    return run_all


@pytest.mark.parametrize(
    ("target", "framework", "name"),
    [
        pytest.param(*setup, name, marks=[pytest.mark.cuda] if "cuda" in setup else [])
        for setup in SETUPS
        for name in names_for(setup[0])
    ],
)
def test_program(outcome, target, framework, name):
    printed, crash = outcome(target, framework)
    assert not crash, crash
    failure = dict(map(json.loads, printed.splitlines()))[name]
    assert not failure, failure


@pytest.mark.parametrize("framework", ["net8.0", "netstandard2.1"])
def test_the_public_names_are_the_listed_ones(program, package, framework):
    use_assembly(program, package, framework)
    found = dotnet(program, "--public-api").stdout.splitlines()
    check_released_names("csharp.txt", found)


@pytest.mark.parametrize(("name", "framework"), [setup for setup in SETUPS if "cuda" not in setup])
def test_a_program_for_the_first_release_still_runs(
    released_program, package, name, framework, tmp_path
):
    use_assembly(released_program, package, framework)
    assert dotnet(released_program, name, cwd=tmp_path).stdout == f"passed on {name}\n"


def test_the_package_has_documentation_licences_and_native_libraries(package):
    names = {re.sub(r"linux-\w+", "RID", name) for name in package.namelist()}
    assert names >= {
        "LICENSE",
        "licenses/LICENSE.TRE",
        "licenses/wgpu-native/LICENSE.APACHE",
        "licenses/wgpu-native/LICENSE.MIT",
        "licenses/wgpu-native/THIRDPARTY.yml",
        "lib/net8.0/Tenon.xml",
        "lib/netstandard2.1/Tenon.xml",
        "licenses/libtenon_wgpu.licences.txt",
        "runtimes/RID/native/libtenon.so",
        "runtimes/RID/native/libtenon_wgpu.so",
        "runtimes/RID/native/libwgpu_native.so",
    }


def test_the_examples_in_the_docs_print_what_they_say(tmp_path, models):
    page = (ROOT / "docs" / "csharp.md").read_text()
    examples = re.findall(r"```csharp\n(.*?)```", page, re.DOTALL)
    text = "using Tenon;\n" + "".join(f"{{\n{example}}}\n" for example in examples)
    expected = re.findall(r"WriteLine\(.*\); // (.*)", text)
    assert len(expected) == len(examples) > 0
    program = build_program(tmp_path, {"Program.cs": text})
    assert dotnet(program, cwd=models).stdout.splitlines() == expected
