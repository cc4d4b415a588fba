"""The tests of test_web_pages.py again, in Firefox. `make test` runs a share of them."""

import pytest

from browser import Browser, find_firefox, page_tests
from test_web_pages import models  # noqa: F401

SHORT = "a video frame are inputs|playing video|overlapping runs each"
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
