"""The Rust crate: its own tests, its example, the programs of its page, and its released API."""

import json
import re
import shutil
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest

from device_loss import shim_environment
from operator_docs import NODE_TESTS, read_exceptions
from released_names import RELEASED, check_released_names
from rust_api import public_api
from support import ROOT, onnxruntime_outputs, parse_model, run, save_model
from value_models import VALUE_MODELS

pytestmark = pytest.mark.library

CRATE = ROOT / "bindings" / "rust"
TARGET = ROOT / "build-rust"
SHARED_BUILD = {"CARGO_TARGET_DIR": str(TARGET), "TENON_CORE_BUILD": str(TARGET / "core")}
UPSCALER = ROOT / "demo" / "upscaler.onnx"
# Outside the full tests, one in this many of ONNX's operator tests is run.
SHARE = 40
TESTS = [
    f"{path.stem}::{name}"
    for path in sorted((CRATE / "tests" / "api").glob("*.rs"))
    for name in re.findall(r"#\[test\]\nfn (\w+)", path.read_text())
]
MODELS = {
    "square": "g (float[N] x) => (float[N] y) { y = Mul(x, x) }",
    "described": """<ir_version: 10, opset_import: ["" : 21], producer_name: "maker",
        producer_version: "2.1", domain: "org", model_version: 7, doc_string: "says",
        metadata_props: ["labels" : "a,b"]> g (float x) => (float y) { y = Neg(x) }""",
    "doubling": """g (int64 turns, float[4] x) => (float[4] y) {
        y = Loop(turns, "", x) <body = b (int64 i, bool c, float[4] v) => (bool on, float[4] w) {
            on = Identity(c)
            w = Add(v, v)
        }> }""",
    "future": """<ir_version: 10, opset_import: ["" : 99]>
        g (float[N] x) => (float[N] y) { y = Neg(x) }""",
    "negate": "g (float[1,3,H,W] x) => (float[1,3,H,W] y) { y = Neg(x) }",
    "matmul": "g (float[32,32] x) => (float[32,32] y) { y = MatMul(x, x) }",
    "nonzero": "g (float[N] x) => (int64[1,M] y) { s = Mul(x, x)  i = NonZero(s)  y = Abs(i) }",
    "sequence": """g (seq(float[N]) items, float[N] x) => (seq(float[N]) y) {
        y = SequenceInsert(items, x) }""",
    **VALUE_MODELS,
}
# Calls the page's `upscale` on a ramp, and prints what it wrote.
UPSCALE_MAIN = """
fn main() -> tenon::Result<()> {
    use wgpu::TextureUsages as Usages;
    let context = Context::new("webgpu", &Default::default())?;
    let (device, queue) = context.wgpu().unwrap();
    let [small, large] = [4, 8].map(|side| device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: side, height: side, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::Rgba8Unorm,
        usage: Usages::TEXTURE_BINDING | Usages::COPY_DST,
        view_formats: &[],
    }));
    let rows = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(16), ..Default::default() };
    let texels = Vec::from_iter((0..64).map(|index| index * 4));
    queue.write_texture(small.as_image_copy(), &texels, rows, small.size());
    upscale(device, queue, &std::env::args().nth(1).unwrap(), &small, &large)?;
    let result = Tensor::from_texture(&context, &large, Float32, &[3, 8, 8], &Default::default())?;
    println!("{:?}", result.to_vec::<f32>()?);
    Ok(())
}
"""


def build(folder, *flags, env=SHARED_BUILD):
    """Builds a crate, and returns its programs and the libraries under them, by name."""
    done = run("cargo", "build", "--release", "--message-format=json", *flags, cwd=folder, env=env)
    messages = map(json.loads, done.stdout.splitlines())
    return {m["target"]["name"]: Path(m["filenames"][0]) for m in messages if "filenames" in m}


@pytest.fixture(scope="module")
def programs():
    return build(CRATE, "--locked", "--all-targets")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, text in MODELS.items():
        save_model(text, folder / f"{name}.onnx")
    return folder


@pytest.mark.parametrize("name", TESTS)
def test_api(programs, models, name):
    done = run(programs["api"], "--exact", name, env={"TENON_TEST_MODELS": str(models)})
    assert " 1 passed" in done.stdout


@pytest.mark.full
def test_api_on_wgpu_31(models, tmp_path):
    features = ("--no-default-features", "--features=vulkan,wgpu-31")
    env = {**SHARED_BUILD, "TENON_TEST_MODELS": str(models), "CARGO_PROFILE_DEV_DEBUG": "false"}
    command = ("cargo", "test", "--locked", *features)
    assert f" {len(TESTS)} passed" in run(*command, cwd=CRATE, env=env).stdout
    env |= shim_environment(tmp_path)
    assert " 1 passed" in run(*command, "--", "--ignored", "resets::", cwd=CRATE, env=env).stdout


def test_reset_of_the_hosts_device(programs, models, tmp_path):
    env = {**shim_environment(tmp_path), "TENON_TEST_MODELS": str(models)}
    assert " 1 passed" in run(programs["api"], "--ignored", "resets::", env=env).stdout


def has_only_tensors(folder):
    graph = onnx.load(folder / "model.onnx").graph
    return all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output))


@pytest.mark.parametrize("share", [SHARE, pytest.param(1, marks=pytest.mark.full)])
def test_operator_tests_pass_on_the_wgpu_crate(programs, share, tmp_path):
    exceptions = read_exceptions("webgpu")
    folders = [
        str(folder)
        for folder in sorted(NODE_TESTS.iterdir())
        if zlib.crc32(folder.name.encode()) % share == 0
        and folder.name not in exceptions
        and has_only_tensors(folder)
    ]
    assert len(folders) * share > 1000
    cases = tmp_path / "cases.txt"
    cases.write_text("\n".join(folders))
    done = run(programs["api"], "--ignored", "cases::", env={"TENON_TEST_CASES": str(cases)})
    assert " 1 passed" in done.stdout


def test_example_classifies_what_it_drew_and_reads_back_only_the_scores(programs, tmp_path):
    text = """g (float[1,3,224,224] x) => (float[1,3] y) {
        pooled = GlobalAveragePool(x)  y = Flatten(pooled) }"""
    report = run(programs["classify"], save_model(parse_model(text), tmp_path / "m.onnx")).stdout
    frames = np.array(re.findall(r"class (\d+), score (\S+)", report), float)
    disc = np.pi * 0.7**2 / 4
    scores = (disc + (1 - disc) * 0.2 - np.array([0.485, 0.456, 0.406])) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(frames, np.column_stack([range(3), scores]), atol=0.005)
    assert report.endswith(f"\n{3 * 3 * 4} bytes read back\n")
    done = run(programs["classify"], "absent.onnx", check=False)
    assert (done.returncode, done.stderr) == (1, "absent.onnx: no such file\n")


def test_benchmark_times_both_languages(programs):
    assert re.search(r"[\d.]+ us in C and [\d.]+ us in Rust", run(programs["call"]).stdout)


@pytest.fixture(scope="module", params=["path", pytest.param("git", marks=pytest.mark.full)])
def page(request, tmp_path_factory):
    """The page's programs and the released one, outside the checkout.

    By git, they get the last commit, built afresh.
    """
    folder = tmp_path_factory.mktemp("consumer")
    text = (ROOT / "docs" / "rust.md").read_text()
    (manifest,) = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    first, second = re.findall(r"```rust\n(.*?)```", text, re.DOTALL)
    by_path = request.param == "path"
    source = f'path = "{CRATE}"' if by_path else f'git = "{ROOT.as_uri()}"'
    (folder / "Cargo.toml").write_text(
        '[package]\nname = "consumer"\nedition = "2024"\n' + manifest.replace('git = "URL"', source)
    )
    shutil.copy(CRATE / "Cargo.lock", folder)
    sources = folder / "src" / "bin"
    sources.mkdir(parents=True)
    (sources / "first.rs").write_text(first)
    (sources / "second.rs").write_text(second + UPSCALE_MAIN)
    shutil.copy(RELEASED / "rust_program.rs", sources / "released.rs")
    return build(folder, env=SHARED_BUILD if by_path else {"CARGO_TARGET_DIR": str(folder / "out")})


@pytest.mark.parametrize("name", ["cpu", "webgpu"])
def test_page_runs_a_trained_model(page, name):
    picture = np.arange(48, dtype=np.float32).reshape(1, 3, 4, 4) / 48
    (expected,) = onnxruntime_outputs(UPSCALER, {"picture": picture})
    actual = json.loads(run(page["first"], UPSCALER, name).stdout)
    np.testing.assert_allclose(actual, expected.ravel(), atol=1e-5)


def test_page_upscales_one_texture_into_another(page):
    texels = np.arange(64, dtype=np.float32).reshape(1, 4, 4, 4) * 4 / 255
    (expected,) = onnxruntime_outputs(UPSCALER, {"picture": texels.transpose(0, 3, 1, 2)[:, :3]})
    actual = json.loads(run(page["second"], UPSCALER).stdout)
    np.testing.assert_allclose(actual, expected.clip(0, 1).ravel(), atol=1 / 255)


def test_program_written_against_the_released_api_still_runs(page, tmp_path):
    assert run(page["released"], tmp_path).stdout == "ok\n"


def test_public_api_is_the_released_one(programs, tmp_path):
    check_released_names("rust.txt", public_api(CRATE, programs, tmp_path))
