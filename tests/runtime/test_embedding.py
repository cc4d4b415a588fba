"""The programs that play a host, and what a device with the default limits must still run."""

import re

import numpy as np
import pytest
from PIL import Image

from support import (
    BUILD,
    WEBGPU_DEFAULT_LIMITS,
    check_model,
    parse_model,
    random_floats,
    run,
    save_model,
)

BINDING_LIMIT = 128 << 20


@pytest.mark.usefixtures("in_tmp_path")
def test_render_loop_checks_and_saves_its_last_frame():
    assert "upscaled 8 frames" in run(BUILD / "examples" / "render_loop").stdout
    picture = np.asarray(Image.open("render_loop.png"))
    assert picture.shape == (180, 320, 4) and (picture[..., 3] == 255).all()
    assert np.abs(picture[:20, :20, :3] - 25.5).max() < 3  # the background
    assert (picture[50:130, 120:200, :3].max(axis=(0, 1)) > 200).all()  # the wheel


@pytest.mark.usefixtures("in_tmp_path")
def test_classify_names_the_strongest_class_or_says_what_is_wrong():
    classify = BUILD / "examples" / "classify"
    model = save_model("""g (float[1,3,224,224] x) => (float[1,3] y) {
        pooled = GlobalAveragePool(x)  y = Flatten(pooled) }""")
    for best, colour in enumerate(["red", "lime", "blue"]):
        Image.new("RGB", (50, 300), colour).save("picture.png")
        assert run(classify, model, "picture.png").stdout == f"class {best}\n"
    done = run(classify, "absent.onnx", "picture.png", check=False)
    assert (done.returncode, done.stderr) == (1, "absent.onnx: no such file\n")


def large_weight(rows, columns):
    """Small whole numbers, so that sums of products are exact, with no short period."""
    weight = np.random.default_rng(0).integers(-3, 4, (rows, columns), np.int8).astype(np.float32)
    assert weight.nbytes > BINDING_LIMIT
    return weight


def test_table_above_the_binding_limit_is_gathered_from_with_default_limits():
    table = large_weight(33_000, 1024)
    model = parse_model("g (int64[N] i) => (float[N,1024] y) { y = Gather(w, i) }", {"w": table})
    rows = np.array([0, 1, 16_499, 16_500, 32_767, 32_768, 32_999, -1, -33_000])
    check_model(model, {"i": rows}, WEBGPU_DEFAULT_LIMITS, [table[rows]])


@pytest.mark.parametrize("shape", [(1024, 33_000), (33_000, 1024)], ids=["wide", "deep"])
def test_matrix_above_the_binding_limit_multiplies_with_default_limits(shape):
    weight = large_weight(*shape)
    model = parse_model("g (float[N,K] x) => (float[N,M] y) { y = MatMul(x, w) }", {"w": weight})
    x = np.round(random_floats(2, shape[0]))
    check_model(model, {"x": x}, WEBGPU_DEFAULT_LIMITS, [x @ weight])


def test_embedding_benchmark_reports_every_figure(tmp_path):
    upscaler = """g (float[1,3,20,24] x) => (float[1,3,40,48] y) {
        c = Conv<pads=[1,1,1,1]>(x, w)  y = DepthToSpace<blocksize=2>(c) }"""
    classifier = """g (float[2,3,16,16] x) => (float[2,12,1,1] y) {
        c = Conv(x, w)  y = GlobalAveragePool(c) }"""
    weights = {"w": np.abs(random_floats(12, 3, 3, 3)) / 20}
    models = {"upscaler_540p": upscaler, "resnet50": classifier, "resnet50_b32": classifier}
    for name, text in models.items():
        (tmp_path / name).mkdir()
        save_model(parse_model(text, weights), tmp_path / name / "model.onnx")
    report = run(BUILD / "bench_embedding", tmp_path, 2).stdout
    assert "ms a frame, 0 bytes up, 0 bytes down" in report
    assert re.search(r"from the CPU provider: 0\.\d\d of 255", report)
    assert re.search(r"[\d.]+ ms to record, [\d.]+ ms in the host's Finish", report)
    assert re.search(r"add up to [\d.]+ ms, an unprofiled run takes [\d.]+ ms", report)
    assert report.count("GPU memory") == 11


def test_frames_benchmark_checks_its_frames_and_reports_every_figure(tmp_path):
    doubling = """g (float[1,3,height,width] x) => (float[1,3,H,W] y) {
        c = Conv<pads=[1,1,1,1]>(x, w)  y = DepthToSpace<blocksize=2>(c) }"""
    weights = {"w": np.abs(random_floats(12, 3, 3, 3)) / 20}
    model = save_model(parse_model(doubling, weights), tmp_path / "model.onnx")
    sizes = run(BUILD / "bench_frames", "sizes", model, 2, 18, 36).stdout
    assert sizes.count("times the first size's time per pixel") == 4
    video = run(BUILD / "bench_frames", "video", model, 7, 18).stdout
    assert " 0 objects created" in video
    assert re.search(r"at most [\d.]+ ms \(frame \d\)", video)
