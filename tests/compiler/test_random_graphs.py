"""A quick share of the random graphs, and proof that their comparison can fail."""

import re
import sys

import onnx
import pytest
from onnx import helper

import support
from library import Error, Session
from operator_docs import READER_OPERATORS, read_operators
from random_graphs import check, coverage, judge
from random_graphs.case import Case
from random_graphs.generate import OPSETS, generate

pytestmark = pytest.mark.library

SEEDS = {"cpu": 150, "webgpu": 6, "cuda": 50}
RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomUniform")
# The forms that are not drawn, by how their names start.
LEFT_OUT = {
    "no two runtimes share random values": RANDOM,
    "the graphs have no strings": (
        *("Constant value_string", "TfIdfVectorizer pool_strings", "RegexFullMatch", "String"),
        *("ms.MurmurHash3", "ms.Tokenizer"),
    ),
    "Tenon refuses training before opset 14": tuple(
        f"BatchNormalization output {name}" for name in ("mean", "var", "saved_")
    ),
    "only opset 8 has these": ("Scan directions", "Scan input sequence_lens"),
    "the reference fails on it, and ONNX Runtime has no kernel": ("CastLike round_mode",),
    "Tenon refuses these, which serve ONNX Runtime's CUDA kernels and its beam search": (
        *(f"ms.{name} do_rotary" for name in ("Attention", "QAttention")),
        *(f"ms.{name} past_present_share_buffer" for name in ("Attention", "QAttention")),
        *(f"ms.{name} input past_sequence_length" for name in ("Attention", "MultiHeadAttention")),
        "ms.Attention rotary_embedding_dim",
        "ms.MatMulNBits weight_prepacked",
        "ms.MultiHeadAttention input cache_indirection",
    ),
    "Tenon refuses these, which serve CUDA, packed batches and speculative decoding": (
        *(
            f"ms.CausalConvWithState {form}"
            for form in ("input_", "ndim", "output state", "state_")
        ),
        *(
            f"ms.GatedDeltaNet {form}"
            for form in ("input c", "input state", "output state", "state")
        ),
        *(f"ms.QMoE input fc{layer}_{form}" for layer in "12" for form in ("act_", "global_")),
        "ms.GatedAdd input gate_weight",
        "ms.LinearAttention state_window",
        "ms.MRotaryEmbedding is_packed_batching",
        "ms.QMoE quant_type",
        "ms.QMoE weights_prepacked",
    ),
    "ONNX Runtime has no CPU kernel for these, so test_ops_experts.py compares with NumPy": (
        *(
            f"ms.{name} {form}"
            for name in ("MoE", "QMoE")
            for form in ("input fc3", "swiglu_limit_after", "use_sparse_mixer")
        ),
        "ms.QMoE fc",
    ),
}


@pytest.mark.parametrize("name", ["cuda"] if support.REAL_CUDA else ["cpu", "webgpu"])
def test_random_graphs_give_onnxruntimes_values(name):
    options = ("--provider", name, "--seeds", f"0:{SEEDS[name]}")
    command = (sys.executable, "-m", "random_graphs", *options)
    path = {"PYTHONPATH": str(support.ROOT / "tests" / "support")}
    done = support.run(*command, env=path, cwd=support.ROOT / "tests")
    assert done.stdout.splitlines()[-1].startswith(f"{SEEDS[name]} graphs on {name}")
    counts = {note: int(n) for n, note in re.findall(r"(?m)^ +(\d+) (.*)", done.stdout)}
    assert counts.get(check.REFUSED, 0) <= 1 + SEEDS[name] // 50
    if name != "webgpu":  # which runs too few
        assert counts[check.BY_REFERENCE] and counts[check.HUGE] and counts[check.RAISED]


@pytest.mark.full
def test_the_recipes_draw_every_form_in_the_schemas():
    assert max(OPSETS) == onnx.defs.onnx_opset_version()
    microsoft = [f"ms.{name}" for name in read_operators("MICROSOFT")]
    previews = [f"preview.{name}" for name in read_operators("PREVIEW")]
    names = [*read_operators("ONNX"), *READER_OPERATORS, *microsoft, *previews]
    forms = set().union(*map(coverage.schema_forms, names))
    starts = tuple(start for group in LEFT_OUT.values() for start in group)
    assert [start for start in starts if not any(form.startswith(start) for form in forms)] == []
    assert coverage.missing_forms({form for form in forms if not form.startswith(starts)}) == set()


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


@pytest.mark.parametrize(
    ("message", "fault"), [(None, "gave no error"), ("an index is out of range", "does not name")]
)
def test_a_bad_index_must_raise_an_error_that_names_its_node(monkeypatch, message, fault):
    def careless(session, *arguments, run=Session.run):
        try:
            return run(session, *arguments)
        except Error as error:
            if message:
                raise Error(message, error.status) from error
            return {}

    monkeypatch.setattr(Session, "run", careless)
    assert fault in first_failure("Gather").failure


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
