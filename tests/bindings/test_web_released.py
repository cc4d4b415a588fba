"""The npm package keeps the API that was released. tests/released/ has its names, and a program."""

import pytest

from browser import SCRIPTS
from released_names import RELEASED, check_released_names
from support import run

pytestmark = pytest.mark.browser


def test_the_public_names_are_the_released_ones():
    check_released_names("js.txt", run("node", SCRIPTS / "api.js").stdout.splitlines())


def test_released_program_runs_in_node():
    script = 'import { check } from "./js_program.mjs"; console.log(...await check("wasm"));'
    assert run("node", "--input-type=module", "-e", script, cwd=RELEASED).stdout == "wasm\n"


@pytest.mark.parametrize(
    ("chromium", "parts"),
    [("browser", ["wasm", "canvas", "webgpu"]), ("webnn_browser", ["webnn"])],
    ids=["webgpu", "webnn"],
)
def test_released_program_runs_in_a_page(chromium, parts, request):
    assert request.getfixturevalue(chromium).call("released.js", "check", *parts) == parts
