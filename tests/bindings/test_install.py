"""The installed library, used from outside the checkout with the examples of docs/c.md."""

import json
import os
import re

import numpy as np
import onnxruntime
import pytest

from support import BUILD, DEPS, ROOT, run

pytestmark = pytest.mark.library

MODEL = ROOT / "demo" / "upscaler.onnx"
PAGE = (ROOT / "docs" / "c.md").read_text()
WARNINGS = ("-Wall", "-Wextra", "-Werror")


def example(language, start=""):
    blocks = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return next(block for block in blocks if block.startswith(start))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libtenon.so")).parent


def assert_gives_the_mean(program, **env):
    picture = (np.arange(3 * 16 * 16) % 7 / 7).astype(np.float32).reshape(1, 3, 16, 16)
    (upscaled,) = onnxruntime.InferenceSession(MODEL).run(None, {"picture": picture})
    for provider in ("cpu", "webgpu"):
        mean = float(run(program, MODEL, provider, env=env).stdout)
        assert mean == pytest.approx(upscaled.mean(), abs=2e-6)


def built_by_cmake(folder, recipe, *options):
    (folder / "mean.c").write_text(example("c"))
    (folder / "CMakeLists.txt").write_text(recipe)
    run("cmake", "-S", folder, "-B", folder / "build", *options)
    run("cmake", "--build", folder / "build", "--target", "mean", "--parallel", os.cpu_count())
    return folder / "build" / "mean"


def test_find_package_gives_the_shared_library(prefix, tmp_path):
    program = built_by_cmake(tmp_path, example("cmake"), f"-DCMAKE_PREFIX_PATH={prefix}")
    assert_gives_the_mean(program)


def test_find_package_gives_the_static_library(prefix, libraries, tmp_path):
    recipe = example("cmake").replace("tenon::tenon", "tenon::static")
    program = built_by_cmake(tmp_path, recipe, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert "libtenon" not in run("readelf", "--dynamic", program).stdout
    (program.parent / "libwgpu_native.so").symlink_to(libraries / "libwgpu_native.so")
    assert_gives_the_mean(program)


@pytest.mark.full
def test_add_subdirectory_gives_the_same_target(tmp_path):
    recipe = example("cmake").replace(
        "find_package(tenon REQUIRED)",
        f'add_library(stb INTERFACE)\nadd_subdirectory("{ROOT}" tenon)',
    )
    assert_gives_the_mean(built_by_cmake(tmp_path, recipe))


@pytest.mark.parametrize("compiler", ["cc -std=c11", "c++ -std=c++17 -x c++"])
def test_pkg_config_gives_the_flags(compiler, libraries, tmp_path):
    (tmp_path / "mean.c").write_text(example("c"))
    command = example("sh", "cc").replace("cc", " ".join([compiler, *WARNINGS]), 1)
    run("sh", "-c", command, cwd=tmp_path, env={"PKG_CONFIG_PATH": str(libraries / "pkgconfig")})
    path = os.pathsep.join(filter(None, [str(libraries), os.environ.get("LD_LIBRARY_PATH")]))
    assert_gives_the_mean(tmp_path / "mean", LD_LIBRARY_PATH=path)


def test_each_header_compiles_alone_as_cpp(prefix):
    headers = sorted((prefix / "include" / "tenon").iterdir())
    assert len(headers) == len(list((ROOT / "include" / "tenon").iterdir()))
    folders = (f"-I{prefix / 'include'}", f"-isystem{DEPS / 'wgpu'}")
    for header in headers:
        run("c++", "-fsyntax-only", "-std=c++11", "-pedantic", *WARNINGS, *folders, "-xc++", header)


def test_the_installed_tool_finds_webgpu(prefix):
    command = (prefix / "bin" / "tenon", "info", MODEL, "--providers", "webgpu", "--strict")
    assert "webgpu 15" in run(*command).stdout


def implementation(tool, *flags, **env):
    report = run(tool, "devices", "--providers=webgpu", "--json", *flags, env=env).stdout
    (device,) = json.loads(report)["providers"]
    return device["implementation"] or device["reason"]


def test_the_installed_plugin_is_the_default_and_needs_no_rust(prefix, libraries):
    assert implementation(prefix / "bin" / "tenon") == "plugin"
    section = run("readelf", "--dynamic", libraries / "libtenon_wgpu.so", env={"LC_ALL": "C"})
    needed = set(re.findall(r"Shared library: \[(?:lib)?(\w+)", section.stdout))
    assert needed <= {"c", "m", "dl", "pthread", "gcc_s", "ld"}
    licences = next(prefix.rglob("libtenon_wgpu.licences.txt")).read_text()
    assert "==== wgpu-core " in licences and "gfx-rs developers" in licences


def test_wgpu_native_serves_if_it_is_named_or_the_plugin_is_missing(prefix, libraries):
    tool, native = prefix / "bin" / "tenon", str(libraries / "libwgpu_native.so")
    assert implementation(tool, "--set=webgpu.implementation=native") == "wgpu-native"
    assert implementation(tool, f"--set=webgpu.library={native}") == "wgpu-native"
    assert implementation(tool, TENON_WEBGPU_LIBRARY=native) == "wgpu-native"
    assert implementation(tool, TENON_WEBGPU_PLUGIN="absent.so") == "wgpu-native"
    insisting = "--set=webgpu.implementation=plugin"
    assert "absent.so" in implementation(tool, insisting, TENON_WEBGPU_PLUGIN="absent.so")
    assert "not the plug-in" in implementation(tool, insisting, TENON_WEBGPU_PLUGIN=native)
