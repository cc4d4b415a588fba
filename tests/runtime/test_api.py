"""Runs each cmocka case of api/ in a process of its own."""

import re

import pytest

import make_decoder
from support import BUILD, REAL_GPU, ROOT, run


def cases():
    for source in sorted((ROOT / "tests" / "runtime" / "api").glob("test_*.c")):
        names = run(BUILD / source.stem, env={"TENON_TEST_LIST": "1"}).stdout.splitlines()
        assert names, f"{source.name} runs no case"
        family = source.stem.removeprefix("test_")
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


@pytest.mark.parametrize(("program", "case"), list(cases()))
def test_case_passes(program, case, decoder, pytestconfig):
    settings = {"TENON_TEST_CASE": case, "CMOCKA_MESSAGE_OUTPUT": "TAP"}
    settings["TENON_TEST_DECODER"] = str(decoder)
    settings["TENON_TEST_STRIDE"] = "1" if pytestconfig.getoption("--full") else "23"
    output = run(BUILD / program, env=settings, cwd=ROOT).stdout
    if "# SKIP" in output and not REAL_GPU:
        pytest.skip("needs a real GPU")
    assert re.search(r"^ok 1 ", output, re.MULTILINE), output
