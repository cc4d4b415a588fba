"""The npm package keeps the API that was released. tests/released/ has its names, and a program."""

import pytest

from browser import SCRIPTS
from support import ROOT, run

pytestmark = pytest.mark.browser

RELEASED = ROOT / "tests" / "released"


@pytest.fixture(scope="module")
def listed():
    lines = (RELEASED / "js.txt").read_text().splitlines()
    assert lines == sorted(set(lines))
    return set(lines)


@pytest.fixture(scope="module")
def public():
    return set(run("node", SCRIPTS / "api.js").stdout.splitlines())


def test_no_released_name_is_gone_or_changed(listed, public):
    assert sorted(listed - public) == []


def test_every_public_name_is_listed(listed, public):
    assert sorted(public - listed) == [], "if they are meant for ever, add them to js.txt"


def test_released_program_runs_in_node():
    script = 'import { check } from "./program.mjs"; console.log(...await check("wasm"));'
    assert run("node", "--input-type=module", "-e", script, cwd=RELEASED).stdout == "wasm\n"


@pytest.mark.parametrize(
    ("chromium", "parts"),
    [("browser", ["wasm", "canvas", "webgpu"]), ("webnn_browser", ["webnn"])],
    ids=["webgpu", "webnn"],
)
def test_released_program_runs_in_a_page(chromium, parts, request):
    assert request.getfixturevalue(chromium).call("released.js", "check", *parts) == parts
