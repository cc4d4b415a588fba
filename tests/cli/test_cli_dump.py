"""`tenon info --dump`, which prints a model after a stage of the compiler."""

import re

import numpy as np
import pytest

from support import CPU, parse_model, random_floats, refusal, save_model, tenon

pytestmark = pytest.mark.usefixtures("in_tmp_path")

NORMED_LAYER = parse_model(
    """g (float[3, 16] x) => (float[3, 8] y) {
        square = Mul(x, x)
        mean = ReduceMean(square, last)
        safe = Add(mean, epsilon)
        root = Sqrt(safe)
        normed = Div(x, root)
        doubled = Add(w, w)
        [dense] z = MatMul(normed, doubled)
        [rectifier] y = Relu(z)
    }""",
    {"w": random_floats(16, 8), "last": np.array([-1]), "epsilon": np.float32(0.25)},
)


def dump(stage, model=NORMED_LAYER, flags=CPU.flags):
    return tenon("info", save_model(model), f"--dump={stage}", *flags).stdout


def known_stages():
    message = refusal("info", save_model(NORMED_LAYER), "--dump=nonsense", *CPU.flags)
    assert '"nonsense"' in message
    return message.split("the stages are ")[1].strip().split(", ")


def test_each_stage_that_an_unknown_one_lists_gives_a_graph_in_order():
    first, *passes, last = known_stages()
    assert (first, last) == ("lower", "schedule") and "norms" in passes
    for stage in (first, *passes):
        heading, *nodes, results = dump(stage).splitlines()
        assert heading == "plan for nodes 0 to 7" and results == f"  results %{len(nodes) - 1}"
        for place, node in enumerate(nodes):
            own, *inputs = map(int, re.findall(r"%(\d+)", node))
            assert own == place and all(number < place for number in inputs)


def test_a_dump_shows_what_its_pass_did():
    assert "float32[16,8] = add %" in dump("lower")
    folded, normed = dump("fold"), dump("norms")
    assert "float32[16,8] = folded add" in folded
    assert "= sqrt" in folded and "normalise" not in folded
    assert "= sqrt" not in normed and "= normalise %0 rms epsilon=0.25 axes=[1]" in normed


def test_the_schedule_shows_kernels_with_their_expressions_and_buffers(provider):
    text = dump("schedule", flags=provider.flags)
    assert f"partition on {provider.name}" in text
    (matmul,) = (part for part in text.split("  kernel ") if '# MatMul "dense"' in part)
    assert '# Relu "rectifier"' in matmul and "= result 0" in matmul and "= max $" in matmul
    (output,) = re.findall(r"output (b\d+) float32\[3,8\]", matmul)
    assert f"  {output}: 96 bytes, output 0" in text


def test_every_plan_of_a_model_with_a_read_back_is_dumped():
    model = "g (float[5] x) => (int64[1, n] y) { found = NonZero(x)\n y = Neg(found) }"
    assert dump("lower", model).count("plan for nodes") == 2


def test_names_from_the_model_stay_text():
    model = parse_model("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    model.graph.node[0].name = 'a"\n\x1b[2J%s%n\x9b'
    for stage in ("lower", "schedule"):
        text = dump(stage, model)
        assert r'# Neg "a\"\u000a\u001b[2J%s%n' in text
        assert all(line.isprintable() for line in text.split("\n"))


def test_a_dump_is_not_json():
    flags = ("--dump=lower", "--json")
    assert "--json" in refusal("info", save_model(NORMED_LAYER), *flags, status=2)
