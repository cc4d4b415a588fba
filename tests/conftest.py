"""Fixtures and hooks for the whole suite."""

import os

import pytest

import support
from browser import SOFTWARE_GPU, Browser
from webnn_support import webnn_chromium


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")


def pytest_configure(config):
    # What a driver's globals point to would look leaked once the driver is unloaded.
    os.environ["VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING"] = "1"
    os.environ["XDG_CACHE_HOME"] = str(support.BUILD / "cache")
    if not support.REAL_GPU:
        support.use_software_adapter()
    if not config.getoption("--full"):
        # The short tests hardly run their shaders, so lavapipe need not optimise them.
        os.environ.setdefault("GALLIVM_PERF", "nopt")


def pytest_itemcollected(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    has_default_limits = any(value is support.WEBGPU_DEFAULT_LIMITS for value in parameters)
    if has_default_limits and item.get_closest_marker("slow_shaders"):
        item.add_marker(pytest.mark.full)


def pytest_collection_modifyitems(config, items):
    is_left_out = {
        "full": not config.getoption("--full"),
        **dict.fromkeys(("library", "browser"), support.is_sanitized()),
    }
    for mark in filter(is_left_out.get, is_left_out):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(mark)])
        items[:] = [item for item in items if not item.get_closest_marker(mark)]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not support.REAL_GPU:
        pytest.skip("needs a real GPU (set TENON_TEST_GPU=1 on a machine that has one)")
    if item.get_closest_marker("cuda") and not support.REAL_CUDA:
        pytest.skip("needs a real NVIDIA GPU (run make test-cuda on a machine that has one)")
    if item.get_closest_marker("tensorrt") and os.environ.get("TENON_TEST_TENSORRT") != "1":
        pytest.skip("needs a real NVIDIA GPU (run make test-tensorrt on a machine that has one)")


def pytest_unconfigure(config):
    """Ends the output with a line that scripts can read."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or config.option.collectonly:
        return
    passed, failed, errors, skipped = (
        len(reporter.stats.get(kind, ())) for kind in ("passed", "failed", "error", "skipped")
    )
    line = f"{passed} passed, {failed + errors} failed"
    reporter.write_line(f"{line}, {skipped} skipped" if skipped else line)


@pytest.fixture(params=support.PROVIDERS, ids=lambda provider: provider.id)
def provider(request):
    """Each `support.Provider` in turn."""
    return request.param


@pytest.fixture(scope="session")
def browser():
    with Browser(flags=() if support.REAL_GPU else SOFTWARE_GPU) as chromium:
        yield chromium


@pytest.fixture(scope="session")
def webnn_browser():
    with webnn_chromium() as chromium:
        yield chromium


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    """Runs a test in an empty folder of its own, so that it can use short relative names."""
    monkeypatch.chdir(tmp_path)
