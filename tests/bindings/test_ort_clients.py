"""ONNX Runtime's own clients, unmodified, print on Tenon what they print on the real library.

Each fixture builds a program of tests/clients/, and returns a function that runs it: on the real
library, or after the step that docs/switching.md gives.
"""

import json
import re
import shutil

import numpy as np
import pytest

from clients import LIBRARY, write_models
from csharp_support import SOURCES as CSHARP
from csharp_support import dotnet
from models import silero_vad
from models.inputs import speech
from support import BUILD, DEPS, ROOT, run

pytestmark = pytest.mark.library

SOURCES = ROOT / "tests" / "clients"
# Go and Rust need the API of 1.31, and come with no library.
REAL = DEPS / "ort-node/node_modules/onnxruntime-node/bin/napi-v6/linux/x64/libonnxruntime.so.1"
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)")
# The assembly's members for System.Numerics.Tensors need a package from NuGet, so they stay out.
PROJECT = """<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <OutputType>Exe</OutputType>
    <TargetFramework>net8.0</TargetFramework>
    <AllowUnsafeBlocks>true</AllowUnsafeBlocks>
    <DisableImplicitFrameworkDefines>true</DisableImplicitFrameworkDefines>
    <DefineConstants>NETCOREAPP3_0_OR_GREATER;NET5_0_OR_GREATER</DefineConstants>
    <RunAnalyzers>false</RunAnalyzers>
    <UseAppHost>false</UseAppHost>
  </PropertyGroup>
  <ItemGroup>
    <Using Include="System.Reflection" />
  </ItemGroup>
</Project>
"""


def preloading(*command, **variables):
    def start(on_tenon, env, cwd):
        step = {"LD_PRELOAD": str(LIBRARY)} if on_tenon else {}
        return run(*command, env={**env, **variables, **step}, cwd=cwd)

    return start


@pytest.fixture(scope="module")
def cpp(tmp_path_factory):
    program, prefix = tmp_path_factory.mktemp("cpp") / "client", DEPS / "ort-cpp"
    (header,) = prefix.rglob("onnxruntime_cxx_api.h")
    link = (f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lonnxruntime", "-pthread")
    run("c++", "-std=c++17", f"-I{header.parent}", SOURCES / "client.cpp", "-o", program, *link)
    return preloading(program)


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    (jar,) = (DEPS / "ort-java").glob("*.jar")
    run("javac", "-cp", jar, "-d", folder, SOURCES / "Client.java")
    return preloading("java", "-cp", f"{jar}:{folder}", "Client")


@pytest.fixture(scope="module")
def node():
    modules = DEPS / "ort-node" / "node_modules"
    return preloading("node", SOURCES / "node.cjs", NODE_PATH=str(modules))


@pytest.fixture(scope="module")
def rust():
    target, manifest = BUILD / "clients" / "rust", SOURCES / "rust" / "Cargo.toml"
    run("cargo", "build", "--locked", "--manifest-path", manifest, "--target-dir", target)

    def start(on_tenon, env, cwd):
        step = {"ORT_DYLIB_PATH": str(LIBRARY if on_tenon else REAL)}
        return run(target / "debug" / "ort-client", env={**env, **step}, cwd=cwd)

    return start


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "client"
    run("go", "build", "-buildvcs=false", "-o", program, cwd=SOURCES / "go")
    return lambda on_tenon, **options: run(program, LIBRARY if on_tenon else REAL, **options)


@pytest.fixture(scope="module")
def csharp(tmp_path_factory):
    project = tmp_path_factory.mktemp("csharp")
    shutil.copytree(DEPS / "ort-csharp" / "sources", project / "microsoft")
    for path in (CSHARP / "nuget.config", SOURCES / "Client.cs"):
        shutil.copy(path, project)
    (project / "Client.csproj").write_text(PROJECT)
    dotnet("build", "--output", "out", "--disable-build-servers", cwd=project)

    def start(on_tenon, **options):
        link = project / "out" / "libonnxruntime.so"
        link.unlink(missing_ok=True)
        link.symlink_to(LIBRARY if on_tenon else DEPS / "ort-csharp" / "native" / link.name)
        return dotnet(project / "out" / "Client.dll", **options)

    return start


def printed(start, folder, providers=None):
    """What a client prints: on Tenon with these providers, or with None on the real library."""
    env = {"ORT_DISABLE_TELEMETRY": "1", "TENON_PROVIDERS": providers or ""}
    return start(providers is not None, env=env, cwd=folder).stdout


def assert_same_words_and_numbers(found, expected):
    ours, theirs = NUMBER.split(found), NUMBER.split(expected)
    assert ours[::2] == theirs[::2], f"{found}\n{expected}"
    numbers = [np.array(words[1::2], float) for words in (ours, theirs)]
    np.testing.assert_allclose(*numbers, rtol=1e-4, atol=1e-6)


def providers_in_profile(folder):
    """Where the kernels ran. Only Tenon's events have a `kernel`."""
    (path,) = folder.glob("*profile*.json")
    events = json.loads(path.read_text())
    path.unlink()
    return {event["args"]["provider"] for event in events if "kernel" in event["args"]}


def slow(*names):
    return (pytest.param(name, marks=pytest.mark.full) for name in names)


@pytest.mark.parametrize("client", ["cpp", "java", *slow("rust", "go", "csharp", "node")])
def test_a_client_gives_the_real_librarys_results(client, request, tmp_path):
    start = request.getfixturevalue(client)
    write_models(tmp_path)
    expected = printed(start, tmp_path)
    assert len(NUMBER.findall(expected)) > 20
    for path in tmp_path.glob("*.json"):
        path.unlink()
    for providers, name in (("", "CPU"), ("webgpu,cpu", "WebGpu")):
        assert_same_words_and_numbers(printed(start, tmp_path, providers), expected)
        assert providers_in_profile(tmp_path) == {f"{name}ExecutionProvider"}


@pytest.mark.full
def test_sherpa_finds_the_same_speech(tmp_path):
    modules = DEPS / "ort-sherpa" / "node_modules"
    start = preloading("node", SOURCES / "sherpa.cjs", NODE_PATH=str(modules))
    (tmp_path / "vad.onnx").symlink_to(silero_vad("silero_vad.onnx"))
    np.tile(np.pad(speech(16000), 8000), 2).tofile(tmp_path / "speech.raw")
    expected = printed(start, tmp_path)
    assert expected.count("speech") >= 2
    assert printed(start, tmp_path, "") == expected
    assert printed(start, tmp_path, "webgpu") == expected
    assert printed(start, tmp_path, "abacus") == ""  # so it was Tenon that ran
