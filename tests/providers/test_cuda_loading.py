"""Which of NVIDIA's libraries the CUDA provider loads, among stand-ins of CUDA 12 and 13."""

import ctypes.util
import re
import shutil

import pytest

from support import ROOT, run, tenon

pytestmark = pytest.mark.skipif(
    ctypes.util.find_library("nvrtc") is not None, reason="this system has NVIDIA's own libraries"
)

SYMBOLS = re.findall(r"X\(\w+, ((?:cu|nvrtc)\w+),", (ROOT / "src/providers/cuda/api.h").read_text())
# Every other function does nothing, and succeeds.
STAND_IN = """
#include <stdio.h>
#include <stdlib.h>
static int given(const char *name) { return atoi(getenv(name)); }
int cuDriverGetVersion(int *version) { *version = given("DRIVER"); return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGetAttribute(int *value, int which) {
    *value = which == 75 ? given("CAPABILITY") / 10 : which == 76 ? given("CAPABILITY") % 10 : 1;
    return 0;
}
int cudnnGetCudartVersion(void) { return given("CUDNN"); }
"""
CUDA_12 = ("libnvrtc.so.12", "libcublasLt.so.12")
CUDA_13 = ("libnvrtc.so.13", "libcublasLt.so.13")
CUDNN = "libcudnn.so.9"
BOTH = (*CUDA_12, *CUDA_13, CUDNN)


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    library = tmp_path_factory.mktemp("stand_in") / "any.so"
    others = [f"int {name}(void) {{ return 0; }}" for name in SYMBOLS if f"{name}(" not in STAND_IN]
    source = STAND_IN + "\n".join(others)
    run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library, input=source)
    return library


@pytest.fixture
def load(stand_in, tmp_path):
    """Opens CUDA among these files, and gives those that were loaded and what the tool said."""

    def load(files, driver=13000, cudnn=13000, capability=90, settings=()):
        for folder, names in {"system": ["libcuda.so.1"], "more": files}.items():
            (tmp_path / folder).mkdir()
            for name in names:
                shutil.copy(stand_in, tmp_path / folder / name)
        variables = {
            "LD_LIBRARY_PATH": tmp_path / "system",
            "TENON_CUDA_PATH": f"{tmp_path}/absent::{tmp_path}/more",
            "LD_DEBUG": "files",
            "DRIVER": driver,
            "CUDNN": cudnn,
            "CAPABILITY": capability,
        }
        command = ("info", ROOT / "demo/upscaler.onnx", "--providers", "cuda", *settings)
        done = tenon(*command, env={k: str(v) for k, v in variables.items()}, check=False)
        loaded = re.findall(r"calling init: \S+/more/(\S+)", done.stderr)
        refusals = re.findall(r"provider cuda is unavailable: (.*)", done.stderr)
        return set(loaded), "".join(refusals)

    return load


@pytest.mark.parametrize(
    ("driver", "cudnn", "wanted"),
    [
        (13000, 13000, CUDA_13),
        (13000, 12040, CUDA_12),
        (12020, 12090, CUDA_12),
        (14000, 13010, CUDA_13),
    ],
)
def test_the_libraries_are_of_cudnns_release(load, driver, cudnn, wanted):
    assert load(BOTH, driver, cudnn) == ({*wanted, CUDNN}, "")


@pytest.mark.parametrize(
    ("files", "machine", "wanted"),
    [
        (BOTH, {}, "libnvrtc.so.13"),
        (BOTH, {"driver": 12080}, "libnvrtc.so.12"),
        (BOTH, {"capability": 70}, "libnvrtc.so.12"),
        (CUDA_12, {}, "libnvrtc.so.12"),
    ],
)
def test_nvrtc_alone_is_the_newest_that_fits(load, files, machine, wanted):
    assert load(files, **machine, settings=("--set", "cuda.libraries=never")) == ({wanted}, "")


@pytest.mark.parametrize(
    ("files", "machine", "message"),
    [
        (
            BOTH,
            {"driver": 12080},
            "CUDA 13, which the driver does not take (install cuDNN 9 for CUDA 12)",
        ),
        (BOTH, {"capability": 70}, "CUDA 13, which this GPU does not take"),
        (BOTH, {"cudnn": 11080}, "CUDA 11, which Tenon does not take"),
        (BOTH, {"driver": 11080}, "driver is for CUDA 11, and Tenon needs 12 or later"),
        ((*CUDA_13, CUDNN), {"cudnn": 12040}, "for CUDA 12, but libnvrtc.so.12 was not found"),
        ((CUDA_12[1], CUDA_13[0], CUDNN), {}, "for CUDA 13, but libcublasLt.so.13 was not found"),
        (CUDA_13, {}, "libcudnn.so.9 was not found (install cuDNN 9"),
    ],
)
def test_a_set_that_does_not_fit_is_refused_with_the_reason(load, files, machine, message):
    assert message in load(files, **machine)[1]
