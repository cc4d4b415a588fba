"""What only Windows has. `make test-windows` names this file, and runs it under wine.py."""

import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from operator_docs import NODE_TESTS
from support import (
    BUILD,
    CPU,
    DEPS,
    ROOT,
    check_case,
    output_y,
    refusal,
    run,
    save_array,
    save_model,
    tenon,
)
from test_paths import FOLDERS, W, X, save_with_data

pytestmark = pytest.mark.usefixtures("in_tmp_path")

BUILT = BUILD.parent
HERE = Path(__file__).parent
CC = BUILT / "zig" / "cc"
STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic-errors")
ORT_HEADERS = ROOT / os.environ.get("ORT_HEADERS", DEPS / "ort-headers")


def wine(*command, **options):
    return run(os.environ["WINELOADER"], *command, **options)


def windows_path(path):
    return f"Z:{Path(path).resolve()}".replace("/", "\\")


# ---- Paths


@pytest.mark.parametrize("prefix", ["", "\\\\?\\"], ids=["drive", "verbatim"])
@pytest.mark.parametrize("folder", ["short", FOLDERS["long"]], ids=["short", "long"])
def test_backslashes_drives_and_verbatim_paths_work(prefix, folder):
    save_with_data(f"{folder}/model.onnx", "inner\\weights.bin")
    there = prefix + windows_path(folder)
    flags = ("--input", save_array(X), "--output-dir", f"{there}\\new\\out", *CPU.flags)
    tenon("run", f"{there}\\model.onnx", *flags)
    np.testing.assert_allclose(np.load(f"{folder}/new/out/y.npy"), X @ W, atol=1e-5)


@pytest.mark.parametrize("location", ["..\\weights.bin", "inner\\..\\..\\weights.bin"])
def test_external_data_cannot_leave_the_folder_by_backslashes(location):
    save_with_data("folder/model.onnx", location)
    assert "lies outside the model's folder" in refusal("info", "folder/model.onnx", *CPU.flags)


def test_an_output_with_the_name_of_a_device_is_saved_under_another():
    model = save_model(
        "g (float[2, 8] x) => (float[2, 8] y, float[2, 8] aux) { y = Neg(x) aux = Abs(x) }"
    )
    np.testing.assert_array_equal(output_y(model, "--input", save_array(X)), -X)
    np.testing.assert_array_equal(np.load("out/_aux.npy"), np.abs(X))


# ---- The providers


def test_the_processors_best_instructions_are_used():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {
        "avx512_vnni": "avx512_vnni",
        "avx512": "avx512vl",
        "avx2_vnni": "avx_vnni",
        "avx2": "avx2",
    }
    present = [*(name for name, flag in needs.items() if flag in flags), "baseline"]
    assert f"this processor ({present[0]}," in tenon("devices").stdout
    for name in present:
        cases = [
            NODE_TESTS / f"test_{case}" for case in ("matmul_4d", "qlinearconv", "gelu_tanh_2")
        ]
        check_case(cases, CPU, "--set", f"cpu.isa={name}")


def test_vulkan_goes_before_direct3d():
    """Wine's Direct3D 12 claims to be a GPU, which wgpu would prefer to lavapipe."""
    assert re.search(r"^webgpu +llvmpipe", tenon("devices").stdout, re.MULTILINE)


def test_the_plugin_serves_default_contexts_and_wgpu_native_does_on_request():
    assert "plugin" in tenon("devices").stdout
    assert "wgpu-native" in tenon("devices", "--set", "webgpu.implementation=native").stdout


def test_without_vulkan_direct3d_needs_dxc():
    no_vulkan = {"WINEDLLOVERRIDES": f"{os.environ['WINEDLLOVERRIDES']};vulkan-1="}
    assert "put dxcompiler.dll beside Tenon" in tenon("devices", env=no_vulkan).stdout


def test_a_library_is_found_by_a_variable_or_on_path_but_not_in_the_working_folder():
    for folder, names in {
        "tool": ("tenon.exe", "libtenon.dll"),
        "büro": ("wgpu_native.dll",),
    }.items():
        Path(folder).mkdir()
        for name in names:
            shutil.copy(BUILT / name, folder)
    devices = (windows_path("tool/tenon.exe"), "devices")
    assert "wgpu_native.dll was not found" in wine(*devices, cwd="büro").stdout
    assert "llvmpipe" in wine(*devices, env={"TENON_WEBGPU_LIBRARY": "büro/wgpu_native.dll"}).stdout
    assert "llvmpipe" in wine(*devices, env={"WINEPATH": windows_path("büro")}).stdout


def test_nvrtc_is_found_on_path_and_its_kernels_are_cached_for_the_user():
    command = ("info", NODE_TESTS / "test_add", "--providers", "cuda", "--set", "cuda.target=90")
    assert "nvrtc64_130_0.dll was not found (install CUDA's NVRTC" in refusal(*command)
    for cache in BUILT.glob("prefix/drive_c/users/*/AppData/Local/tenon"):
        shutil.rmtree(cache)
    on_path = {"WINEPATH": windows_path(DEPS / "nvrtc-windows")}
    logs = [tenon(*command, "--log", "debug", env=on_path).stderr for _ in range(2)]
    assert [log.count("compiled a ") for log in logs] == [1, 0]
    assert len(list(BUILT.glob("prefix/drive_c/users/*/AppData/Local/tenon/*"))) == 1


# ---- The files that are handed on


def headers_of(library):
    return run("objdump", "--private-headers", library).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILT, "--prefix", folder)
    return folder


def test_the_installed_tool_finds_webgpu(prefix):
    assert "llvmpipe" in wine(prefix / "bin" / "tenon.exe", "devices").stdout


def test_the_dll_exports_the_api_and_needs_only_windows(prefix):
    text = "".join(header.read_text() for header in (prefix / "include" / "tenon").iterdir())
    declared = set(re.findall(r"^TENON_API[^(]*?(\w+)\(", text, re.MULTILINE))
    headers = headers_of(prefix / "bin" / "libtenon.dll")
    assert set(re.findall(r"^\t\[ *\d+\] (\w+)$", headers, re.MULTILINE)) == declared
    needed = re.findall(r"DLL Name: (\S+)", headers)
    assert [name for name in needed if not name.startswith("api-ms-win-crt-")] == ["KERNEL32.dll"]


def test_the_plugin_is_installed_with_its_licences_and_needs_only_windows(prefix):
    needed = re.findall(r"DLL Name: (\S+)", headers_of(prefix / "bin" / "tenon_wgpu.dll"))
    own = {name.lower() for name in needed if not name.startswith("api-ms-win-")}
    system = ("bcryptprimitives", "dxgi", "kernel32", "ntdll", "oleaut32", "user32")
    assert own <= {f"{name}.dll" for name in system}
    assert "==== windows-core " in next(prefix.rglob("tenon_wgpu.licences.txt")).read_text()


def test_the_nuget_package_has_the_libraries_of_both_systems():
    (package,) = (ROOT / "build" / "nuget").glob("*.nupkg")
    assert set(zipfile.ZipFile(package).namelist()) >= {
        *(f"runtimes/win-x64/native/{n}.dll" for n in ("libtenon", "tenon_wgpu", "wgpu_native")),
        *(f"runtimes/linux-x64/native/lib{n}.so" for n in ("tenon", "tenon_wgpu", "wgpu_native")),
        "licenses/LICENSE.MinGW",
        "licenses/libtenon_wgpu.licences.txt",
        "licenses/tenon_wgpu.licences.txt",
    }


@pytest.mark.parametrize(
    "language", [("-xc", "-std=c11"), ("-xc++", "-std=c++17")], ids=["c", "c++"]
)
def test_code_for_msvcs_abi_links_with_the_import_library(prefix, language):
    clang = (DEPS / "zig" / "zig", "clang", "--target=x86_64-pc-windows-msvc")
    includes = ("-nostdinc", "-isystem", DEPS / "zig" / "lib" / "include", f"-I{prefix}/include")
    run(*clang, *language, *STRICT, *includes, "-c", HERE / "msvc_host.c", "-o", "host.obj")
    Path("marks.c").write_text("int _fltused;")  # MSVC's C library has it
    run(CC, "host.obj", "marks.c", prefix / "lib" / "tenon.lib", "-o", "host.exe")
    save_model("g (float[3] x) => (float[3] y) { y = Mul(x, x) }")
    done = wine("host.exe", env={"WINEPATH": windows_path(prefix / "bin")}, check=False)
    assert done.returncode == 14, done.stderr


def test_no_name_in_the_headers_is_a_macro_of_windows(prefix):
    Path("both.c").write_text(f'#include <windows.h>\n#include "{HERE}/msvc_host.c"\n')
    run(CC, *STRICT, f"-I{prefix}/include", "-c", "both.c")


@pytest.mark.parametrize("provider", ["cpu", "webgpu"])
def test_onnxruntime_dll_takes_wide_paths(prefix, provider):
    folder = prefix / "lib" / "tenon-ort"
    assert re.search(
        r"\[ *0\] OrtGetApiBase$", headers_of(folder / "onnxruntime.dll"), re.MULTILINE
    )
    link = (folder / "onnxruntime.lib", "-o", "client.exe")
    run(CC, "-isystem", ORT_HEADERS, HERE / "ort_client.c", *link)
    save_with_data("模型/modèle.onnx", "données.bin")
    variables = {"WINEPATH": windows_path(folder), "TENON_PROVIDERS": provider}
    values, profile = wine("client.exe", env=variables).stdout.splitlines()
    np.testing.assert_allclose(np.float32(values.split()), W.sum(axis=0), atol=1e-5)
    assert provider in json.dumps(json.loads(Path(profile.replace("\\", "/")).read_text())).lower()


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Windows' Python, with the wheel unpacked where it is found."""
    site, home = tmp_path_factory.mktemp("site"), DEPS / "python-windows"
    (wheel,) = BUILT.glob("python/dist/*-cp311-abi3-win_amd64.whl")
    shutil.unpack_archive(wheel, site, "zip")
    paths = {"PYTHONPATH": windows_path(site), "WINEPATH": windows_path(home / "Library" / "bin")}
    return lambda *words, **options: wine(
        home / "python.exe", *words, env=paths, input="", **options
    )


@pytest.mark.parametrize("provider", ["cpu", "webgpu"])
def test_the_wheel_runs_a_model(python, provider):
    save_with_data("模型/modèle.onnx", "données.bin")
    program = f"""import numpy, tenon
session = tenon.InferenceSession("模型/modèle.onnx", providers=["{provider}"])
numpy.save("y.npy", session.run(None, {{"x": numpy.load("{save_array(X)}")}})[0])
print(session.get_providers()[0])"""
    assert provider in python("-c", program).stdout.lower()
    np.testing.assert_allclose(np.load("y.npy"), X @ W, atol=1e-5)


def test_the_wheel_has_the_plugin(python):
    program = """import ctypes, tenon
tenon.InferenceSession("model.onnx", tenon.SessionOptions(strict=True), ["webgpu"])
find = ctypes.windll.kernel32.GetModuleHandleW
print([bool(find(name)) for name in ("tenon_wgpu", "wgpu_native-release")])"""
    save_model("g (float[3] x) => (float[3] y) { y = Neg(x) }")
    assert python("-c", program).stdout.strip() == "[True, False]"
    assert "plugin" in python("-m", "tenon", "devices").stdout


def test_the_wheels_command_is_the_tool_and_passes_its_status_on(python):
    assert "llvmpipe" in python("-m", "tenon", "devices").stdout
    assert python("-m", "tenon", "nonsense", check=False).returncode == 2
