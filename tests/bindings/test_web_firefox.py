"""The tests that run in a page, and the graphs of cases/, in Firefox. `make test` has a share."""

import pytest

from browser import Browser, find_firefox, page_tests
from browser_cases import WASM, WEBGPU, run_folders
from test_cases import CASES
from test_web_pages import models  # noqa: F401
from test_web_threads import files, isolated  # noqa: F401
from test_web_threads import models as long_models  # noqa: F401

SHORT = "a video frame are inputs|playing video|int8 products"
# These need what only Chromium offers a test: `gc`, and an import map after the first import.
CHROMIUM_ONLY = "when it is collected|needs no bundler"


@pytest.fixture(scope="module")
def browser():
    with Browser(find_firefox(), kind="firefox") as firefox:
        yield firefox


def in_firefox(script, fixture="models", page="browser"):
    return page_tests(script, fixture, page, short=SHORT, without=CHROMIUM_ONLY)


test_sessions = in_firefox("sessions.js")
test_runs = in_firefox("runs.js")
test_strings = in_firefox("strings.js")
test_buffers = in_firefox("buffers.js")
test_images = in_firefox("images.js")
test_devices = in_firefox("devices.js")
test_reports = in_firefox("reports.js")
test_memory = in_firefox("memory.js")
test_threads = in_firefox("threads.js", "long_models", "isolated")
test_alive = in_firefox("alive.js", "long_models")
test_transfers = in_firefox("transfers.js", "long_models")


@pytest.mark.full
@pytest.mark.browser
@pytest.mark.parametrize("options", [WASM, WEBGPU], ids=["wasm", "webgpu"])
def test_hard_graphs_give_the_recorded_outputs(browser, options):
    results = run_folders(browser, CASES, options)
    assert [(each["name"], each["message"]) for each in results if not each["passed"]] == []
