"""The wheels for manylinux_2_28. `make test-manylinux` builds them and names this file."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from operator_docs import NODE_TESTS
from python_package import UPSCALER
from support import DEPS, ROOT, onnxruntime_outputs, random_floats, run

pytestmark = pytest.mark.usefixtures("in_tmp_path")

MACHINES = {"x86_64": "X86-64", "aarch64": "AArch64"}
BINARIES = ("tenon/_native.abi3.so", "tenon/bin/tenon", "tenon/bin/libtenon_wgpu.so")
GLIBC = re.compile(r"lib(c|m|dl|pthread|rt|util)\.so\.\d|ld-linux.*")
TOOLS = DEPS / "python-tools"
QEMU = (DEPS / "qemu" / "qemu-aarch64", "-L", DEPS / "qemu")


def wheel_for(processor):
    folder = ROOT / f"build-manylinux-{processor}" / "python" / "dist"
    (wheel,) = folder.glob(f"*-cp311-abi3-manylinux_2_28_{processor}.whl")
    return wheel


def unpacked(processor):
    shutil.unpack_archive(wheel_for(processor), "site", "zip")
    Path("site/tenon/bin/tenon").chmod(0o755)
    return Path("site").absolute()


@pytest.mark.parametrize("processor", MACHINES)
def test_the_binaries_need_only_glibc_2_28(processor):
    site = unpacked(processor)
    for name in BINARIES:
        report = run("readelf", "--wide", "-h", "-d", "-V", site / name, env={"LC_ALL": "C"}).stdout
        assert re.search(rf"Machine:.*{MACHINES[processor]}", report), name
        needed = re.findall(r"Shared library: \[(.*)\]", report)
        assert needed and all(map(GLIBC.fullmatch, needed)), needed
        assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", report))) <= 28, name
        assert str(ROOT) not in "".join(re.findall(r"(?:runpath|rpath): .*", report)), name
    tools = {"PYTHONPATH": str(TOOLS)}
    audit = run(sys.executable, "-m", "auditwheel", "show", wheel_for(processor), env=tools).stdout
    assert int(re.search(rf"tag:\s+\"manylinux_2_(\d+)_{processor}", audit)[1]) <= 28, audit


@pytest.mark.parametrize("processor", MACHINES)
def test_the_wheel_has_types_and_licences_and_shows_only_its_module(processor):
    site = unpacked(processor)
    assert (site / "tenon/py.typed").exists()
    licences = {path.name for path in site.glob("*.dist-info/licenses/*")}
    assert licences == {"LICENSE", "LICENSE.TRE", "libtenon_wgpu.licences.txt"}
    shown = run("readelf", "--wide", "--dyn-syms", site / BINARIES[0]).stdout
    assert re.findall(r"FUNC +GLOBAL +DEFAULT +\d+ (\S+)", shown) == ["PyInit__native"]


@pytest.mark.parametrize("provider", ["cpu", "webgpu"])
def test_the_wheel_for_x86_64_runs_a_model(provider):
    program = """import sys, numpy, tenon
session = tenon.InferenceSession(sys.argv[1], tenon.SessionOptions(strict=True), [sys.argv[2]])
numpy.save("y.npy", session.run(None, {"picture": numpy.load("x.npy")})[0])"""
    np.save("x.npy", x := random_floats(1, 3, 12, 20))
    # Without wgpu-py on the path, only the plug-in can give WebGPU.
    packages = {"PYTHONPATH": str(unpacked("x86_64"))}
    run(sys.executable, "-c", program, UPSCALER, provider, env=packages)
    (expected,) = onnxruntime_outputs(UPSCALER, {"picture": x})
    np.testing.assert_allclose(np.load("y.npy"), expected, atol=1e-4)


def test_the_tool_for_aarch64_passes_operator_tests_and_loads_the_plugin():
    tool = (*QEMU, unpacked("aarch64") / "tenon" / "bin" / "tenon")
    names = ("matmul_4d", "qlinearconv", "matmulinteger", "gelu_tanh_2", "basic_conv_with_padding")
    cases = [NODE_TESTS / f"test_{name}" for name in names]
    assert run(*tool, "test", *cases, "--providers", "cpu").stdout.endswith("5 passed, 0 failed\n")
    devices = run(*tool, "devices").stdout
    assert "dotprod" in devices and "one of wgpu's enabled backends" in devices
