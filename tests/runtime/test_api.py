"""Runs each cmocka case of api/ in a process of its own."""

import re

import pytest

import make_decoder
from support import BUILD, IS_WINDOWS, REAL_GPU, ROOT, parse_model, random_floats, run, save_model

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


@pytest.mark.parametrize(("program", "case"), list(cases()))
def test_case_passes(program, case, decoder, models, tmp_path, pytestconfig):
    settings = {"TENON_TEST_CASE": case, "CMOCKA_MESSAGE_OUTPUT": "TAP"}
    settings["TENON_TEST_DECODER"] = str(decoder)
    settings["TENON_TEST_MODELS"] = str(models)
    settings["TENON_TEST_SCRATCH"] = str(tmp_path)
    settings["TENON_TEST_STRIDE"] = "1" if pytestconfig.getoption("--full") else "23"
    output = run(BUILD / program, env=settings, cwd=ROOT).stdout
    if "# SKIP" in output and not REAL_GPU:
        pytest.skip("needs a real GPU")
    assert re.search(r"^ok 1 ", output, re.MULTILINE), output
