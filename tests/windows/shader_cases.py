"""Every kind of WebGPU kernel becomes MSL and HLSL through naga, and FXC and DXC compile the HLSL.

`make test-shaders` names this file, and runs it under wine.py. DXC gets every kernel, and FXC
those of the kinds that it is not too slow for.
"""

import os
import runpy
from collections import Counter

import pytest

from kernel_cases import Graph
from operator_docs import NODE_TESTS
from ops_cases import floats
from support import BUILD, DEPS, ROOT, WEBGPU, WEBGPU_DEFAULT_LIMITS, run, tenon, write_case
from test_api import decoder as whole_decoder  # noqa: F401
from test_ops_svms import classifier
from test_ops_trees import regressor, table

TRANSLATE = ROOT / "build-rust" / "debug" / "translate"
DAWN = DEPS / "dawn" / "node_modules" / "webgpu" / "dist" / "win32-x64"
COMPILERS = {
    "fxc": (DAWN / "d3dcompiler_47.dll", "5_1"),
    "dxc": (DAWN / "dxcompiler.dll", "6_2"),
}
QUICK_IN_FXC = ("depthwise", "image", "map", "pool", "scan", "scatter", "split_k", "top_k")
OPERATOR_TESTS = [
    "cumsum_2d_int32",
    "top_k",
    "gru_defaults",
    "lstm_defaults",
    "scatternd_add",
    "scatter_elements_with_axis",
    "cast_FLOAT_to_FLOAT8E4M3FN",
    "mod_mixed_sign_int64",
    "mod_mixed_sign_float32",
    "pow",
    "erf",
    "qlinearconv",
    "gather_0",
    "argmax_keepdims_example",
    "maxpool_2d_default",
    "nonmaxsuppression_suppress_by_IOU",
]


def layers(folder):
    g = Graph()
    g.add("Relu", g.add("Conv", g.input(1, 16, 13, 11), g.weight(132, 16, 3, 3), pads=[1] * 4))
    g.add("Conv", g.input(1, 8, 9, 7), g.weight(8, 1, 3, 3), group=8)
    g.add("MatMul", g.input(2, 19, 131), g.input(2, 131, 21))
    g.add("Softmax", g.input(3, 4999))
    g.add("LayerNormalization", g.input(7, 384), g.weight(384))
    scores = g.add("MatMul", g.input(1, 2, 37, 64), g.input(1, 2, 64, 70))
    g.add("MatMul", g.add("Softmax", scores), g.input(1, 2, 70, 64))
    return g.write(folder)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    decoder = runpy.run_path(ROOT / "tests" / "providers" / "decoder_cases.py")
    classical = (regressor(table(3), 20), classifier(floats(3, 4), [1, 2, 2], "RBF", True))
    return [
        *(NODE_TESTS / f"test_{name}" for name in OPERATOR_TESTS),
        *(write_case(folder / case.operator, *case.build()) for case in classical),
        layers(folder / "layers"),
        decoder["gated_layers"](folder / "gated", 1),
        decoder["lone_queries"](folder / "queries", 300),
    ]


# On a device of its own with the best limits, Tenon turns wgpu's checks of bounds and loops off.
@pytest.fixture(scope="module", params=["trusted", "checked"])
def kernels(request, models, whole_decoder, tmp_path_factory):  # noqa: F811
    """The folder of the kernels and their translations."""
    folder = tmp_path_factory.mktemp(request.param)
    device = WEBGPU if request.param == "trusted" else WEBGPU_DEFAULT_LIMITS
    settings = ("--set", "webgpu.cores=132", "--dump-kernels", folder)
    tenon("test", *models, *device.flags, *settings, "--max-error", 1e-4)
    tenon(
        "test", models[-3], *device.flags, *settings, "--set", "webgpu.parts=3", "--max-error", 1e-4
    )
    # Attention appends only to a cache that is kept on the device, which the tool never does.
    steps = {
        "TENON_TEST_CASE": "on_webgpu_it_goes_on_after_any_device_call_has_failed",
        "TENON_TEST_DECODER": str(whole_decoder),
        "TENON_TEST_SETTINGS": f"webgpu.dump={folder}",
        "TENON_TEST_STRIDE": "23",
    }
    run(BUILD / "test_decoder_faults", env=steps)
    run(BUILD / "image_kernels", f"webgpu.dump={folder}")
    run(TRANSLATE, request.param, *folder.glob("*.wgsl"))
    return folder


def lines_of(paths):
    return {line.strip() for path in paths for line in path.read_text().splitlines()}


def test_every_template_is_translated_to_msl(kernels):
    translated = lines_of(path.with_suffix(".wgsl") for path in kernels.glob("*.metal"))
    templates = {path: lines_of([path]) for path in (ROOT / "src").rglob("*.wgsl")}
    uses = Counter(line for lines in templates.values() for line in lines)
    own = {line for line in translated if uses[line] == 1}
    missing = {path.name for path, lines in templates.items() if not lines & own}
    # Neither Metal nor Direct3D 12 has the matrix units that these need.
    assert missing == {"units.wgsl", "gemm_units.wgsl", "gemm_pairs.wgsl", "attention_units.wgsl"}


def test_every_branch_of_the_image_template_is_translated(kernels):
    translated = lines_of(path.with_suffix(".wgsl") for path in kernels.glob("image*.metal"))
    template = lines_of([ROOT / "src/providers/webgpu/image.wgsl"])
    plain = {line for line in template if not line.startswith(("#", "//")) and "${" not in line}
    # Only a browser has external textures.
    assert plain - translated == {
        "alias Plane = texture_external;",
        "return saturate(textureLoad(image, at));",
    }


def compile_hlsl(compiler, folder, paths):
    library = f"Z:{COMPILERS[compiler][0].resolve()}".replace("/", "\\")
    own_fxc = {"WINEDLLOVERRIDES": f"{os.environ['WINEDLLOVERRIDES']};d3dcompiler_47=native"}
    names = sorted(path.name for path in paths)
    return run(BUILD / "compile_hlsl", library, *names, cwd=folder, env=own_fxc, check=False)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_hlsl_compiles(kernels, compiler, pytestconfig):
    share = pytestconfig.getoption("--share", default=1)
    paths = sorted(kernels.glob(f"*_{COMPILERS[compiler][1]}.hlsl"))[::share]
    if compiler == "fxc":
        paths = [path for path in paths if path.name.startswith(QUICK_IN_FXC)]
    report = compile_hlsl(compiler, kernels, paths).stdout
    print(report)
    assert [line.split()[0] for line in report.splitlines()] == ["ok"] * len(paths) != [], report


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_compilers_refuse_too_much_workgroup_memory(compiler, tmp_path):
    path = tmp_path / f"large.main.cs_{COMPILERS[compiler][1]}.hlsl"
    path.write_text("""groupshared uint words[8193]; RWByteAddressBuffer y;
        [numthreads(64, 1, 1)] void main(uint at : SV_GroupIndex) {
            words[at] = at; GroupMemoryBarrierWithGroupSync();
            y.Store(4 * at, words[y.Load(0)]); }""")
    done = compile_hlsl(compiler, tmp_path, [path])
    assert done.returncode == 1 and "32768" in done.stdout, done.stdout
