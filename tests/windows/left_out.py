"""A pytest plug-in that skips what cannot pass on Windows, among the tests that run under Wine."""

import zlib

import pytest

from support import BUILD

# Parts of the tests' names, by reason.
LEFT_OUT = {
    "it takes Linux's NVRTC; windows_cases.py has a test with Windows'": (
        "test_cuda_kernels_are_dumped_too",
    ),
    "the benchmarks are not built for Windows": (
        "test_embedding_benchmark",
        "test_frames_benchmark",
    ),
}
if not (BUILD.parent / "tenon_wgpu.dll").exists():
    LEFT_OUT["this build has no plug-in"] = ("plugin",)


def pytest_addoption(parser):
    parser.addoption("--share", type=int, default=1, help="take one in N tests and shaders")


def pytest_itemcollected(item):
    for reason, parts in LEFT_OUT.items():
        if any(part in item.name for part in parts):
            item.add_marker(pytest.mark.skip(reason=reason))
    if item.get_closest_marker("library"):
        item.add_marker(pytest.mark.skip(reason="it loads libtenon.so into Linux's Python"))
    if item.get_closest_marker("browser"):
        item.add_marker(pytest.mark.skip(reason="it tests the npm package"))


def pytest_collection_modifyitems(config, items):
    share = config.getoption("--share")
    items[:] = [
        item
        for item in items
        if item.path.parent.name == "windows" or zlib.crc32(item.nodeid.encode()) % share == 0
    ]
