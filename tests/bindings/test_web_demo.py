"""The demo page, as `make web` serves it. demo.js in bindings/js/test does the visiting."""

import io
import json
import os
import re
import signal
import subprocess

import numpy as np
import onnx
import pytest
from PIL import Image

from browser import SCRIPTS, find_chromium
from models.test_demo import MODEL, PICTURE
from photographs import planes
from support import ROOT, onnxruntime_outputs, parse_model, random_floats, run
from webnn_support import WEBNN_CHROMIUM, WEBNN_FLAGS, WEBNN_LIBRARIES

pytestmark = pytest.mark.browser

TIME = re.compile(r"\d+(\.\d+)? m?s")
FORMATS = {"png": "PNG", "jpg": "JPEG", "gif": "GIF", "webp": "WEBP", "bmp": "BMP"}
# Only WebAssembly has doubles.
OWN_MODEL = """g (float[batch, width] x, int64[batch] ids, double[2] d)
    => (float[batch, width] y, double[2] e) {
    row = Gather(w, ids)
    y = Mul(x, row)
    e = Mul(d, d)
}"""


def write_logo(path):
    """A white square and a half-transparent orange one, on a transparent background."""
    logo = Image.new("RGBA", (64, 32))
    logo.paste((255, 255, 255, 255), (6, 6, 26, 26))
    logo.paste((240, 120, 20, 128), (38, 6, 58, 26))
    logo.save(path)


def write_own_model(folder):
    model = parse_model(OWN_MODEL, {"w": random_floats(8, 1)})
    for port in (model.graph.input[0], model.graph.output[0]):
        port.type.tensor_type.shape.dim[1].dim_param = "<b>width"
    (folder / "half.onnx").write_bytes(model.SerializeToString()[:100])
    options = {"save_as_external_data": True, "location": "w", "size_threshold": 0}
    onnx.save(model, folder / "own.onnx", **options)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    picture = Image.open(PICTURE).convert("RGB")
    small = picture.crop((100, 90, 147, 123))
    small.save(folder / "small.png")
    picture.resize((4032, 3024), Image.Resampling.NEAREST).save(folder / "photo.jpg")
    picture.resize((1100, 15)).save(folder / "wide.png")
    picture.resize((5, 513)).save(folder / "tall.png")
    Image.new("RGBA", (1, 1)).save(folder / "dot.png")
    (folder / "notes.txt").write_text("no picture")
    for suffix, name in FORMATS.items():
        picture.resize((12, 8)).save(folder / f"whole.{suffix}", name)
        with (folder / f"whole.{suffix}").open("ab") as file:
            file.write(b"\0\0")  # which some programs add
        whole = io.BytesIO()
        picture.resize((96, 64)).save(whole, name)
        (folder / f"half.{suffix}").write_bytes(whole.getvalue()[: whole.tell() // 2])
    write_logo(folder / "logo.png")
    write_own_model(folder)
    return folder


@pytest.fixture(scope="module")
def visit(files):
    """Gives what the page shows after each step of a visit."""

    def steps(name, executable=None, flags=(), env=None):
        command = (SCRIPTS / "demo.js", executable or find_chromium(), url, files, name, *flags)
        answer = json.loads(run("node", *command, env=env, timeout=1800).stdout)
        assert answer["uncaught"] == []
        return answer["seen"]

    command = ("make", "--old-file=js", "web", f"SITE={files / 'site'}", "PORT=0")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stdout)
            url = next(filter(None, found))[0]
            yield steps
        finally:
            os.killpg(server.pid, signal.SIGTERM)


@pytest.fixture(scope="module")
def seen(visit):
    return visit("usual")


def level_errors(source, saved):
    """How far a saved picture is from what ONNX Runtime makes of the whole source."""
    (expected,) = onnxruntime_outputs(MODEL, {"picture": planes(source)[None]})
    return np.abs(planes(saved.convert("RGB")) - np.clip(expected[0], 0, 1)) * 255


@pytest.mark.parametrize(
    ("saved", "source"),
    [("example", PICTURE), ("wide", "wide.png"), ("tall", "tall.png")],
)
@pytest.mark.usefixtures("seen")
def test_page_saves_the_picture_that_onnxruntime_computes(files, saved, source):
    result = Image.open(files / f"saved-{saved}.png")
    assert level_errors(Image.open(files / source), result).max() < 0.51
    assert result.convert("RGBA").getextrema()[3] == (255, 255)


def test_long_pictures_are_cut_into_tiles(seen):
    assert "one tile of 375 \xd7 15" in seen["wide"]["note"]
    assert "one tile of 5 \xd7 263" in seen["tall"]["note"]


@pytest.mark.usefixtures("seen")
def test_transparent_picture_keeps_its_alpha_and_gets_no_fringe(files):
    saved = np.asarray(Image.open(files / "saved-logo.png"), int)
    white, orange = saved[:, :64], saved[:, 64:]
    for square, alpha in ((white, 255), (orange, 128)):
        assert (square[14:50, 14:50, 3] == alpha).all()
        assert np.count_nonzero(square[..., 3]) == np.count_nonzero(square[11:53, 11:53, 3])
    assert white[white[..., 3] > 32, :3].min() >= 250
    assert np.abs(orange[20:44, 20:44, :3] - (240, 120, 20)).max() <= 4
    # In the original's pane, the white square stands out from what is behind it.
    shown = Image.open(files / "shown-logo.png").convert("L")
    square, behind = (shown.getpixel((shown.width * x // 64, shown.height // 4)) for x in (8, 62))
    assert square == 255 and behind < 200


def check_upscaler_times(step, provider):
    kernels = step["kernels"]
    assert len(step["times"]) == 2
    assert all(map(TIME.fullmatch, step["times"] + [row[3] for row in kernels]))
    assert sum(row[0].startswith(("conv", "winograd")) for row in kernels) == 6
    assert {row[2] for row in kernels} == {provider}
    assert sum(int(row[4].rstrip("%")) for row in kernels) == pytest.approx(100, abs=len(kernels))


def test_page_shows_the_times_and_a_row_for_each_kernel(seen):
    check_upscaler_times(seen["interrupted"], "WebAssembly")


def test_page_avoids_a_software_gpu_and_says_why_a_provider_is_unavailable(seen):
    providers = seen["opened"]["providers"]
    assert list(providers) == ["webgpu", "webnn", "wasm"]
    assert providers["wasm"]["isChosen"]
    assert providers["webgpu"]["isEnabled"] and "software" in providers["webgpu"]["note"]
    assert not providers["webnn"]["isEnabled"] and providers["webnn"]["note"].startswith("Not ")


def test_arrow_keys_move_both_magnifiers(seen):
    before, after = seen["opened"]["loupes"], seen["magnified"]["loupes"]
    assert after[0] == after[1] > before[0] == before[1]


def test_photo_keeps_its_size_shows_progress_and_can_be_cancelled(seen):
    large, cancelled = seen["large"], seen["cancelled"]
    assert large["sizes"] == ["4032 \xd7 3024", ""] and "of 63" in large["status"]
    assert 0 < large["progress"] < 1 and large["inView"]["cancel"]
    assert cancelled["status"] == "Cancelled." and cancelled["inView"]["again"]
    assert not cancelled["inView"]["cancel"] and not cancelled["inView"]["save"]


def test_second_picture_interrupts_a_run_without_the_network(seen):
    assert seen["interrupted"]["sizes"] == ["47 \xd7 33", "94 \xd7 66"]
    assert seen["interrupted"]["problem"] == ""


def test_file_that_is_no_picture_is_refused_in_view_and_the_result_stays(seen):
    step = seen["notPicture"]
    assert step["problem"].startswith("<i>notes.txt is not a picture")
    assert step["scrolled"] > 300 and step["inView"]["problem"]
    assert step["sizes"] == seen["logo"]["sizes"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_half_a_picture_is_refused(seen, suffix):
    step = seen[f"half.{suffix}"]
    assert re.match(rf"half.{suffix} is (cut short|not a picture)", step["problem"])
    assert step["status"] == seen["logo"]["status"]


def test_whole_pictures_of_those_formats_are_taken(seen):
    assert "whole.bmp" in seen["formats"]["status"] and seen["formats"]["problem"] == ""


def test_sample_still_opens_after_a_bad_file_and_the_complaint_stays(seen):
    assert seen["badFileFirst"]["status"] == "Upscaled picture.png on WebAssembly."
    assert seen["badFileFirst"]["problem"].startswith("notes.txt is not a picture")


def test_provider_that_never_answers_holds_up_no_other(seen):
    providers, trials = seen["badFileFirst"]["providers"], seen["modelBesideHang"]["trials"]
    assert providers["wasm"]["isChosen"] and not providers["webgpu"]["isEnabled"]
    assert trials["WebGPU"]["note"] == "No answer so far." and trials["WebAssembly"]["times"]


def test_names_from_files_are_shown_as_text(seen):
    assert seen["interrupted"]["status"] == "Upscaled <b>small.png on WebAssembly."
    assert "<b>width" in seen["model"]["fields"]
    assert all(step["elements"] == [] for step in seen.values())


def test_visitors_get_no_advice_for_programmers(seen):
    advice = re.compile(r"env\.|navigator|localhost|timestamp-query|session|MLContext|pass that")
    assert [name for name, step in seen.items() if advice.search(step["text"])] == []


def test_on_a_phone_the_result_and_a_large_save_button_are_on_the_first_screen(seen):
    in_view = seen["phone"]["inView"]
    assert seen["phone"]["scrolled"] == 0 and in_view["upscaled"][0] > 300
    assert min(in_view["save"]) >= 44
    assert not any(step["overflows"] for step in seen.values())


def test_page_follows_the_colour_scheme(seen):
    def brightness(step):
        return np.mean([int(level) for level in re.findall(r"\d+", seen[step]["background"])])

    assert brightness("phone") < 64 and brightness("opened") > 192


def test_failure_is_shown_with_no_stale_result_and_the_next_picture_works(seen):
    assert seen["failed"]["problem"].endswith("cannot be downloaded. Check your connection.")
    assert (seen["failed"]["sizes"][1], seen["failed"]["times"]) == ("", [])
    assert (seen["recovered"]["problem"], seen["recovered"]["sizes"][1]) == ("", "2 \xd7 2")


def check_trial(trial, provider):
    assert len(trial["times"]) == 3 and all(map(TIME.fullmatch, trial["times"]))
    assert {row[2] for row in trial["kernels"]} == {provider, "WebAssembly"}
    if provider == "WebAssembly":
        assert trial["placement"] == ["3 nodes on WebAssembly"]
    else:
        assert trial["placement"][0] == f"2 nodes on {provider}"
        assert re.fullmatch(r"1 node on WebAssembly Mul \(.*float64.*\)", trial["placement"][1])


@pytest.mark.parametrize("provider", ["WebAssembly", "WebGPU"])
def test_own_model_gets_times_a_profile_and_a_placement_on_each_provider(seen, provider):
    check_trial(seen["model"]["trials"][provider], provider)
    assert seen["model"]["trials"]["WebNN"]["note"].startswith("Not ")


def test_visitor_sets_the_free_sizes_and_the_integers_of_the_inputs(seen):
    def outputs(step):
        return {row[1] for row in seen[step]["trials"]["WebAssembly"]["kernels"]}

    assert seen["model"]["fields"] == {"batch": "1", "<b>width": "16", "Each value of ids": "1"}
    assert "1 \xd7 16" in outputs("model") and "1 \xd7 5" in outputs("resized")
    assert re.match(r"It fails.*Gather", seen["badIndex"]["trials"]["WebAssembly"]["note"])


def test_model_that_cannot_be_loaded_is_explained(seen):
    assert re.match(r"half.onnx cannot be run: .*truncated", seen["damagedModel"]["problem"])
    assert seen["modelWithoutData"]["problem"].endswith(
        'in the file "w". Choose the model and its data together.'
    )


@pytest.mark.full
def test_page_upscales_on_webgpu_when_asked_to(visit, files):
    check_upscaler_times(visit("webgpu")["webgpu"], "WebGPU")
    pictures = (Image.open(files / name) for name in ("small.png", "saved-webgpu.png"))
    assert level_errors(*pictures).max() < 0.51


@pytest.mark.full
def test_page_runs_on_webnn_where_the_browser_has_it(visit, files):
    seen = visit("webnn", WEBNN_CHROMIUM, WEBNN_FLAGS, WEBNN_LIBRARIES)
    assert seen["wide"]["status"] == "Upscaled wide.png on WebNN."
    pictures = (Image.open(files / name) for name in ("wide.png", "saved-wide.png"))
    assert level_errors(*pictures).max() < 0.51
    check_trial(seen["model"]["trials"]["WebNN"], "WebNN")


@pytest.mark.full
def test_whole_photo_is_upscaled_without_seams(visit, files):
    assert visit("photo")["photo"]["sizes"] == ["4032 \xd7 3024", "8064 \xd7 6048"]
    source, saved = Image.open(files / "photo.jpg"), Image.open(files / "saved-photo.png")
    assert saved.size == (8064, 6048)
    box = np.array([3400, 2400, 4032, 3024])  # four tiles meet in it
    errors = level_errors(source.crop(box.tolist()), saved.crop((2 * box).tolist()))
    assert errors[:, 12:, 12:].max() < 0.51
