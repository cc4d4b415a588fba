"""The tests of test_web_pages.py and the graphs of cases/, in Firefox. `make test` has a share."""

import pytest

from browser import Browser, find_firefox, page_tests
from browser_cases import WASM, WEBGPU, run_folders
from test_cases import CASES
from test_web_pages import models  # noqa: F401

SHORT = "a video frame are inputs|playing video"
# These need what only Chromium offers a test: `gc`, and an import map after the first import.
CHROMIUM_ONLY = "when it is collected|needs no bundler"


@pytest.fixture(scope="module")
def browser():
    with Browser(find_firefox(), kind="firefox") as firefox:
        yield firefox


def in_firefox(script):
    return page_tests(script, fixture="models", short=SHORT, without=CHROMIUM_ONLY)


test_sessions = in_firefox("sessions.js")
test_runs = in_firefox("runs.js")
test_strings = in_firefox("strings.js")
test_buffers = in_firefox("buffers.js")
test_images = in_firefox("images.js")
test_devices = in_firefox("devices.js")
test_reports = in_firefox("reports.js")
test_memory = in_firefox("memory.js")


@pytest.mark.full
@pytest.mark.browser
@pytest.mark.parametrize("options", [WASM, WEBGPU], ids=["wasm", "webgpu"])
def test_hard_graphs_give_the_recorded_outputs(browser, options):
    results = run_folders(browser, CASES, options)
    assert [(each["name"], each["message"]) for each in results if not each["passed"]] == []
