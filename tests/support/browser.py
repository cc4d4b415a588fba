"""Drives Chromium and Firefox, in which the npm package's tests run."""

import json
import os
import re
import subprocess
from itertools import filterfalse
from pathlib import Path

import pytest

from fetch import installed_chromium
from support import DEPS, HANG_SECONDS, ROOT

PACKAGE = ROOT / "bindings" / "js"
SCRIPTS = PACKAGE / "test"
PAGE_TEST = re.compile(r'^(test|testEach|fullTest)\(\s*"([^"]+)"', re.MULTILINE)
PAGE_TEST_SECONDS = 120
NODE = ("node", "--experimental-websocket")
# With no GPU, video frames and a canvas's texture reach WebGPU only if SwiftShader draws the page.
SOFTWARE_GPU = (
    "--use-angle=swiftshader",
    "--use-vulkan=swiftshader",
    "--use-webgpu-adapter=swiftshader",
    "--enable-features=Vulkan",
)


def find_chromium():
    """The system's, else the one that make fetched."""
    return Path(installed_chromium() or DEPS / "chromium" / "chromium")


def find_firefox():
    """The one that TENON_FIREFOX names, else the one that make fetched."""
    return Path(os.environ.get("TENON_FIREFOX") or DEPS / "firefox" / "firefox-esr")


class Browser:
    """A headless browser, and a server on the loopback address that has the repository as `/`."""

    def __init__(self, executable=None, flags=(), env=None, kind="chromium"):
        driver = SCRIPTS / "harness" / "driver.js"
        self.mounts = {ROOT: "/"}
        self.process = subprocess.Popen(
            [*NODE, driver, ROOT, kind, executable or find_chromium(), *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **(env or {})},
            encoding="utf-8",
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=HANG_SECONDS)

    def ask(self, command, **arguments):
        print(json.dumps({"command": command, **arguments}), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, "the browser's driver has ended"
        answer = json.loads(line)
        for message in answer["messages"]:
            print(message)
        if "error" in answer:
            pytest.fail(answer["error"], pytrace=False)
        return answer["result"]

    def url(self, path):
        """The address of a file, or of a folder with a final slash, which is served from now on."""
        path = Path(path).absolute()
        folder = next((each for each in (path, *path.parents) if each in self.mounts), None)
        if folder is None:
            folder = path if path.is_dir() else path.parent
            self.mounts[folder] = self.ask("mount", folder=str(folder))
        parts = (*path.relative_to(folder).parts, *([""] if path.is_dir() else []))
        return self.mounts[folder] + "/".join(parts)

    def call(self, script, name, *values, keeps_page=False, seconds=HANG_SECONDS):
        """Calls an export of a module in bindings/js/test, in a new page. Values cross as JSON.

        An error or a rejection that the page leaves uncaught fails the test.
        """
        request = {"name": name, "values": values, "keepsPage": keeps_page, "seconds": seconds}
        return self.ask("call", module=self.url(SCRIPTS / script), **request)


def page_tests(script, fixture=None, browser="browser", short="", without="^$"):
    """Turns the tests of a module in bindings/js/test into pytest's, each with a page of its own.

    `fixture` names the fixture whose value they get, and `browser` the one that they run in.
    The pattern `without` leaves tests out by name; those that `short` does not match get `full`.
    """
    declared, found = 0, []
    for kind, name in PAGE_TEST.findall((SCRIPTS / script).read_text()):
        names = [f"{name} on wasm", f"{name} on webgpu"] if kind == "testEach" else [name]
        declared += len(names)
        for each in filterfalse(re.compile(without).search, names):
            marks = [] if kind != "fullTest" and re.search(short, each) else [pytest.mark.full]
            found.append(pytest.param(each, marks=marks, id=each.replace(" ", "_")))
    assert found, f"{script} declares no tests"

    @pytest.mark.browser
    @pytest.mark.parametrize("name", found)
    def test(name, request):
        driven = request.getfixturevalue(browser)
        value = request.getfixturevalue(fixture) if fixture else None
        seconds = HANG_SECONDS if request.node.get_closest_marker("full") else PAGE_TEST_SECONDS
        module = driven.url(SCRIPTS / script)
        driven.call("harness/page.js", "runTest", module, name, declared, value, seconds=seconds)

    return test
