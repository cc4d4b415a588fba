"""The generated kernels also pass Dawn's compiler, which is stricter than wgpu's."""

import sys
from pathlib import Path

import onnx
import pytest

import make_decoder
from decoder_cases import gated_layers, grouped_products, lone_queries, packed_products
from support import BUILD, DEPS, ROOT, WEBGPU, run, tenon

CHECKER = """
const { create } = await import("webgpu");
const fs = await import("node:fs");
const gpu = create(["backend=null"]);
const device = await (await gpu.requestAdapter()).requestDevice();
for (const name of fs.readdirSync(process.argv[1])) {
    device.pushErrorScope("validation");
    device.createShaderModule({ code: fs.readFileSync(`${process.argv[1]}/${name}`, "utf8") });
    const error = await device.popErrorScope();
    if (error) console.log(name, error.message.split("\\n")[0]);
}
process.exit(0);
"""


def check_with_dawn(kernels):
    (kernels / "faulty.wgsl").write_text("fn f() -> u32 { return 1u << 2u + 3u & 4u; }")
    run(sys.executable, ROOT / "tools" / "fetch.py", DEPS, "dawn")
    refused = run("node", "--input-type=module", "-e", CHECKER, kernels, cwd=DEPS / "dawn").stdout
    assert [line.split()[0] for line in refused.splitlines()] == ["faulty.wgsl"], refused


@pytest.mark.full
def test_dawn_takes_the_kernels_of_every_operator_test(tmp_path):
    operator_tests = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
    folders = [*operator_tests.iterdir(), *(ROOT / "tests" / "cases").glob("*/")]
    tenon("test", *folders, *WEBGPU.flags, "--dump-kernels", tmp_path, check=False)
    assert len(list(tmp_path.iterdir())) > 1000
    check_with_dawn(tmp_path)


@pytest.mark.full
def test_dawn_takes_the_kernels_of_a_decoder(tmp_path):
    folders = [packed_products(tmp_path / f"packed {rows}", rows) for rows in (1, 3, 19)]
    folders.append(grouped_products(tmp_path / "grouped"))
    folders += [gated_layers(tmp_path / "gated", 1), lone_queries(tmp_path / "queries", 1500)]
    (kernels := tmp_path / "kernels").mkdir()
    for cores in (1, 132):
        flags = ("--set", f"webgpu.cores={cores}", "--dump-kernels", kernels, "--max-error", 1e-5)
        tenon("test", *folders, *WEBGPU.flags, *flags)
    assert len(list(kernels.iterdir())) > 30
    check_with_dawn(kernels)


@pytest.mark.full
def test_dawn_takes_the_kernels_of_a_decoders_step(tmp_path):
    sizes = make_decoder.Sizes(1, 4, 2, 64, inner=256, vocabulary=64, prompt=3, tokens=1, experts=8)
    make_decoder.write(tmp_path / "decoder", sizes, is_quantised=True)
    (kernels := tmp_path / "kernels").mkdir()
    run(BUILD / "bench_decoding", tmp_path / "decoder", "webgpu", f"webgpu.dump={kernels}", 0)
    assert any("compute_fresh" in path.read_text() for path in kernels.iterdir())
    check_with_dawn(kernels)
