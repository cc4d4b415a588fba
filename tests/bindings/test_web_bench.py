"""The browser benchmark weighs both programs, and does not pass a wrong output."""

import json
import sys

import pytest

from browser import PACKAGE
from kernel_cases import UNIT_TILES
from support import ROOT, parse_model, random_floats, run, write_case

pytestmark = [pytest.mark.browser, pytest.mark.full]


def test_benchmark_reports_downloads_and_fails_on_a_wrong_output(tmp_path):
    model, x = parse_model("g (float[8] x) => (float[8] y) { y = Neg(x) }"), random_floats(8)
    write_case(tmp_path / "right", model, {"x": x}, [-x])
    write_case(tmp_path / "wrong", model, {"x": x}, [-x * 1.001])
    flags = ("--suite", tmp_path, "--rounds", 1, "--seconds", 0, "--json", tmp_path / "rows.json")
    flags += ("--threads", 1, 2)
    done = run(sys.executable, ROOT / "bench" / "web.py", "right", "wrong", *flags, check=False)
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert done.returncode == 1
    assert [(row["provider"], row["threads"], row["is_right"]) for row in rows] == [
        (*place, is_right)
        for place in (("wasm", 1), ("wasm", 2), ("webgpu", 1))
        for is_right in (True, False)
    ]
    assert all(rows[2][name]["device"].startswith("2 threads") for name in ("Tenon", "peer"))
    size = sum(
        (PACKAGE / "dist" / name).stat().st_size
        for name in ("tenon.bundle.js", "tenon.relaxed.wasm")
    )
    assert all(size == row["Tenon"]["raw_bytes"] < row["peer"]["raw_bytes"] / 10 for row in rows)


def test_benchmark_in_node_runs_the_matrix_units_beside_another_build(tmp_path):
    w, x = random_floats(64, 64), random_floats(64, 64)
    model = parse_model("g (float[64, 64] x) => (float[64, 64] y) { y = MatMul(x, w) }", {"w": w})
    write_case(tmp_path / "product", model, {"x": x}, [x @ w])
    flags = ("--suite", tmp_path, "--seconds", 0, "--json", tmp_path / "rows.json", "--fetches")
    flags += ("--node", "--providers", "webgpu", "--against", PACKAGE / "dist" / "tenon.js")
    flags += (
        "--settings",
        f"webgpu.matrix_units=1,webgpu.precision=float16,webgpu.tile={UNIT_TILES[2]}",
    )
    run(sys.executable, ROOT / "bench" / "web.py", "product", *flags, check=False)
    (row,) = json.loads((tmp_path / "rows.json").read_text())
    # Only the units round the operands to float16.
    assert row["Tenon"]["error"] == row["peer"]["error"] < 1e-5 < row["set 1"]["error"] < 1e-3
