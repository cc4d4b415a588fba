"""Runs each cmocka case of api/ in a process of its own."""

import os
import re
import sys

import pytest

import make_decoder
from support import (
    BUILD,
    DEPS,
    IS_WINDOWS,
    REAL_GPU,
    ROOT,
    parse_model,
    random_floats,
    run,
    save_model,
)

LOOPS = """
g (float[N, 8] x) => (float[8] y) <int64[1] first = {0}, int64 zero = {0}, int64 one = {1}> {
    items = SplitToSequence(x)
    doubled = SequenceMap<body = m (float[] p) => (float[] q) { q = Add(p, p) }>(items)
    n = SequenceLength(doubled)
    none = SequenceEmpty()
    list, table, scanned = Loop(n, "", none, x)
        <body = b (int64 i, bool on, seq(float[]) old, float[] state)
        => (bool on, seq(float[]) new, float[] next, float[] sum) {
        item = SequenceAt(doubled, i)
        more = SequenceInsert(old, item, zero)
        most = SequenceInsert(more, item)
        new = SequenceErase(most, one)
        at = Unsqueeze(i, first)
        to = Add(at, one)
        row = Slice(x, at, to)
        sum = Add(row, row)
        flat = Squeeze(sum, first)
        next = ScatterND(state, at, flat)
    }>
    joined = ConcatFromSequence<axis = 0>(list)
    rows = Flatten(scanned)
    all = Sum(joined, table, rows)
    y = ReduceSum<keepdims = 0>(all, first)
}"""

# WebGPU gives y, and then the CPU reads x for z.
BESIDE_FLOAT64 = """g (float[5, 8] x) => (float[5, 8] y, double[5, 8] z) {
    y = Neg(x)
    z = Cast<to = 11>(x)
}"""


def cases():
    for source in sorted((ROOT / "tests" / "runtime" / "api").glob("test_*.c")):
        family = source.stem.removeprefix("test_")
        if IS_WINDOWS and family.startswith("cuda"):
            continue  # not built
        names = run(BUILD / source.stem, env={"TENON_TEST_LIST": "1"}).stdout.splitlines()
        assert names, f"{source.name} runs no case"
        marks = [pytest.mark.cuda] if family.startswith("cuda") else []
        for name in dict.fromkeys(names):
            yield pytest.param(source.stem, name, id=f"{family}.{name}", marks=marks)


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    """Of the sizes that api/test_decoder_faults.c expects."""
    folder = tmp_path_factory.mktemp("api") / "decoder"
    sizes = {"layers": 3, "heads": 2, "key_heads": 1, "head": 16, "inner": 32, "vocabulary": 32}
    make_decoder.write(folder, make_decoder.Sizes(**sizes, prompt=2, tokens=3), is_quantised=True)
    return folder / "model.onnx"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The folder of those that api/models.c cannot write."""
    folder = tmp_path_factory.mktemp("models")
    save_model(LOOPS, folder / "loops.onnx")
    save_model(BESIDE_FLOAT64, folder / "beside_float64.onnx")
    weights = {f"w{at}": random_floats(8, 8, seed=at) for at in range(60)}
    products = " ".join(f"v{at + 1} = MatMul(v{at}, w{at})" for at in range(60))
    chain = f"g (float[5, 8] x) => (float[5, 8] y) {{ v0 = Neg(x) {products} y = Neg(v60) }}"
    save_model(parse_model(chain, weights), folder / "chain.onnx")
    return folder


@pytest.fixture
def check_case(decoder, models, tmp_path, pytestconfig):
    def check(program, case, **settings):
        settings |= {"TENON_TEST_CASE": case, "CMOCKA_MESSAGE_OUTPUT": "TAP"}
        settings["TENON_TEST_DECODER"] = str(decoder)
        settings["TENON_TEST_MODELS"] = str(models)
        settings["TENON_TEST_SCRATCH"] = str(tmp_path)
        settings["TENON_TEST_STRIDE"] = "1" if pytestconfig.getoption("--full") else "23"
        output = run(BUILD / program, env=settings, cwd=ROOT).stdout
        if "# SKIP" in output and not REAL_GPU:
            pytest.skip("needs a real GPU")
        assert re.search(r"^ok 1 ", output, re.MULTILINE), output

    return check


CASES = list(cases())


@pytest.mark.parametrize(("program", "case"), CASES)
def test_case_passes(program, case, check_case):
    check_case(program, case)


# ---- With native Dawn as the host's WebGPU

ON_DAWN = ("buffers", "frames", "textures", "video")
ON_DAWN_IN_FULL = ("diagnosis", "lifetimes", "threads")
# Parts of the names of cases that need wgpu-native's extensions, or call it on Tenon's own device.
NOT_ON_DAWN = ("timed_inside_one_pass", "default_context", "keep_alive")


def dawn_cases():
    for case in CASES:
        family = case.id.partition(".")[0]
        if family in ON_DAWN + ON_DAWN_IN_FULL and not any(p in case.id for p in NOT_ON_DAWN):
            marks = [] if family in ON_DAWN else [pytest.mark.full]
            yield pytest.param(*case.values, id=case.id, marks=marks)


@pytest.fixture(scope="module")
def dawn(tmp_path_factory):
    """The variables with which the programs get it in place of wgpu-native."""
    folder = tmp_path_factory.mktemp("dawn")
    run(sys.executable, ROOT / "tools" / "fetch.py", DEPS, "native-dawn")
    packages = {"PYTHONPATH": f"{ROOT}/tests/support:{DEPS}/native-dawn"}
    run(sys.executable, "-m", "dawn_library", folder, env=packages)
    variables = {"LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    assert f"{folder}/libwgpu_native.so" in run("ldd", BUILD / "test_buffers", env=variables).stdout
    return variables


@pytest.mark.library
@pytest.mark.parametrize(("program", "case"), list(dawn_cases()))
def test_case_passes_on_dawn(program, case, check_case, dawn):
    check_case(program, case, **dawn)
