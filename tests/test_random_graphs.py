"""A quick share of the random graphs, and proof that their comparison can fail."""

import sys

import onnx
import pytest
from onnx import helper

import support
from library import Session
from random_graphs import check, judge
from random_graphs.case import Case
from random_graphs.generate import generate

pytestmark = pytest.mark.library

SEEDS = {"cpu": 150, "webgpu": 6, "cuda": 50}


@pytest.mark.parametrize("name", ["cuda"] if support.REAL_CUDA else ["cpu", "webgpu"])
def test_random_graphs_give_onnxruntimes_values(name):
    options = ("--provider", name, "--seeds", f"0:{SEEDS[name]}")
    done = support.run(sys.executable, "-m", "random_graphs", *options, cwd=support.ROOT / "tests")
    assert done.stdout.splitlines()[-1].startswith(f"{SEEDS[name]} graphs on {name}")


def test_a_seed_gives_the_same_graph_each_time():
    assert all(generate(seed).model() == generate(seed).model() for seed in range(5))


def first_failure(op_type):
    """Among the first graphs that hold the operator."""
    for seed in range(500):
        is_held = any(node.proto.op_type == op_type for node in generate(seed).nodes)
        if is_held and (verdict := check.check(seed, "cpu")).failure:
            return verdict
    return pytest.fail(f"the fault in {op_type} was not noticed")


def swap_operands(node):
    node.input.reverse()


def change_epsilon(node):
    for attribute in node.attribute:
        attribute.f *= 2 if attribute.name == "epsilon" else 1


def scale_slightly(node):
    if all(attribute.name != "alpha" for attribute in node.attribute):
        node.attribute.append(helper.make_attribute("alpha", 1.0001))


@pytest.mark.parametrize(
    ("op_type", "spoil"),
    [("Sub", swap_operands), ("LayerNormalization", change_epsilon), ("Gemm", scale_slightly)],
)
def test_a_planted_fault_is_caught_and_shrunk_to_its_node(monkeypatch, op_type, spoil):
    def spoilt(case, make=Case.model):
        model = make(case)
        for node in model.graph.node:
            if node.op_type == op_type:
                spoil(node)
        return model

    monkeypatch.setattr(Case, "model", spoilt)
    verdict = first_failure(op_type)
    assert verdict.shrunk_nodes == 1 and f"= {op_type}(" in verdict.failure


def test_a_failure_is_saved_as_a_test_directory(monkeypatch, tmp_path):
    def zeroed(*arguments, run=judge.run_in_tenon):
        return [{name: (x == 0).astype(x.dtype) for name, x in y.items()} for y in run(*arguments)]

    monkeypatch.setattr(judge, "run_in_tenon", zeroed)
    assert check.check(0, "cpu", tmp_path).failure
    assert len(onnx.load(tmp_path / "cpu_0" / "model.onnx").graph.node) == 1
    support.check_case(tmp_path / "cpu_0", support.CPU)


@pytest.mark.parametrize(("passes", "dispatches"), [("", 1), ("0", 3)])
def test_the_passes_can_be_turned_off(monkeypatch, passes, dispatches):
    monkeypatch.setenv("TENON_PASSES", passes)
    text = "g (float[4, 4] x) => (float[4, 4] y) { p = MatMul(x, x) s = Add(p, x) y = Tanh(s) }"
    session = Session(support.parse_model(text), support.CPU)
    session.run({"x": support.random_floats(4, 4)})
    assert session.stats().dispatches == dispatches
