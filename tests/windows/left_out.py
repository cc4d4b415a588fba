"""A pytest plug-in that skips what cannot pass on Windows, among the tests that run under Wine."""

import pytest

# Parts of the tests' names, by reason.
LEFT_OUT = {
    "the WebGPU plug-in is not built for Windows": (
        "lifetimes.the_plugin_has_no_handles",
        "lifetimes.a_context_of_ones_own_is_on_the_plugin",
    ),
    "it takes Linux's NVRTC; windows_cases.py has a test with Windows'": (
        "test_cuda_kernels_are_dumped_too",
    ),
    "the benchmarks are not built for Windows": (
        "test_embedding_benchmark",
        "test_frames_benchmark",
    ),
}


def pytest_itemcollected(item):
    for reason, parts in LEFT_OUT.items():
        if any(part in item.name for part in parts):
            item.add_marker(pytest.mark.skip(reason=reason))
    if item.get_closest_marker("library"):
        item.add_marker(pytest.mark.skip(reason="it loads libtenon.so into Linux's Python"))
