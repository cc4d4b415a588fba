"""The demo page, as `make web` serves it. demo.js in bindings/js/test does the visiting."""

import json
import os
import re
import signal
import subprocess

import numpy as np
import pytest
from PIL import Image

from browser import SCRIPTS, find_chromium
from models.test_demo import MODEL, PICTURE
from photographs import planes
from support import ROOT, onnxruntime_outputs, run

pytestmark = pytest.mark.browser

TIME = re.compile(r"\d+(\.\d+)? m?s")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    Image.open(PICTURE).crop((100, 90, 147, 123)).save(folder / "small.png")
    Image.new("RGB", (3200, 1800), "teal").save(folder / "large.png")
    Image.new("RGBA", (1, 1)).save(folder / "dot.png")
    (folder / "notes.txt").write_text("no picture")
    return folder


@pytest.fixture(scope="module")
def seen(files):
    """What the page shows after each step."""
    command = ("make", "--old-file=js", "web", f"SITE={files / 'site'}", "PORT=0")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stdout)
            url = next(filter(None, found))[0]
            visit = json.loads(run("node", SCRIPTS / "demo.js", find_chromium(), url, files).stdout)
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    assert visit["uncaught"] == []
    return visit["seen"]


@pytest.mark.parametrize(("saved", "source"), [("example", PICTURE), ("webgpu", "small.png")])
@pytest.mark.usefixtures("seen")
def test_page_saves_the_picture_that_onnxruntime_computes(files, saved, source):
    (expected,) = onnxruntime_outputs(MODEL, {"picture": planes(Image.open(files / source))[None]})
    actual = planes(Image.open(files / f"saved-{saved}.png").convert("RGB"))
    assert (np.abs(actual - np.clip(expected[0], 0, 1)) * 255).max() < 0.51


@pytest.mark.parametrize(("step", "provider"), [("interrupted", "wasm"), ("webgpu", "webgpu")])
def test_page_shows_the_times_and_a_row_for_each_kernel(seen, step, provider):
    kernels = seen[step]["kernels"]
    assert len(seen[step]["times"]) == 2
    assert all(map(TIME.fullmatch, seen[step]["times"] + [row[3] for row in kernels]))
    assert sum(row[0].startswith(("conv", "winograd")) for row in kernels) == 6
    assert {row[2] for row in kernels} == {provider}
    assert sum(int(row[4].rstrip("%")) for row in kernels) == pytest.approx(100, abs=len(kernels))


def test_page_avoids_a_software_gpu_and_says_why_a_provider_is_unavailable(seen):
    providers = seen["opened"]["providers"]
    assert list(providers) == ["webgpu", "webnn", "wasm"]
    assert providers["wasm"]["isChosen"]
    assert providers["webgpu"]["isEnabled"] and "software" in providers["webgpu"]["note"]
    assert not providers["webnn"]["isEnabled"]
    assert re.match(r"Unavailable: .*(WebNN|MLContext)", providers["webnn"]["note"])


def test_arrow_keys_move_both_magnifiers(seen):
    before, after = seen["opened"]["loupes"], seen["magnified"]["loupes"]
    assert after[0] == after[1] > before[0] == before[1]


def test_large_picture_is_shrunk_and_another_can_interrupt_it(seen):
    assert seen["large"]["sizes"][0] == "1280 \xd7 720, shrunk from 3200 \xd7 1800"
    assert seen["interrupted"]["sizes"] == ["47 \xd7 33", "94 \xd7 66"]


def test_file_that_is_no_picture_is_refused_and_the_result_stays(seen):
    assert seen["notPicture"]["problem"].startswith("<i>notes.txt is not a picture")
    assert seen["notPicture"]["sizes"] == seen["webgpu"]["sizes"]


def test_names_of_files_are_shown_as_text(seen):
    assert seen["notPicture"]["status"] == "Upscaled <b>small.png on WebGPU."
    assert seen["notPicture"]["elements"] == []


def test_page_fits_a_narrow_screen_and_follows_the_colour_scheme(seen):
    def brightness(step):
        return np.mean([int(level) for level in re.findall(r"\d+", seen[step]["background"])])

    assert not seen["narrowAndDark"]["overflows"]
    assert brightness("narrowAndDark") < 64 and brightness("opened") > 192


def test_failure_is_shown_with_no_stale_result_and_the_next_picture_works(seen):
    assert "upscaler.onnx cannot be read" in seen["failed"]["problem"]
    assert (seen["failed"]["sizes"][1], seen["failed"]["times"]) == ("", [])
    assert (seen["recovered"]["problem"], seen["recovered"]["sizes"][1]) == ("", "2 \xd7 2")
