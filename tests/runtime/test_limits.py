"""Past each limit of docs/limits.md comes a clear refusal, within a cap on memory and on time."""

import resource
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

import scaling
from support import (
    CPU,
    ROOT,
    endless_model,
    identity_model,
    is_sanitized,
    parse_model,
    refusal,
    run,
    save_array,
    save_model,
    tenon,
)
from test_reader import DOUBLINGS, field, with_functions, with_sparse_weight, write_bytes

pytestmark = pytest.mark.usefixtures("in_tmp_path")

MIB = 2**20
X = np.float32([[1, 2, 3]])


def capped(mebibytes=512, seconds=20):
    """Options for `run`. A sanitizer reserves terabytes, so it gets only the cap on time."""
    caps = {resource.RLIMIT_CPU: seconds * 10}
    if not is_sanitized():
        caps = {
            resource.RLIMIT_CPU: seconds,
            resource.RLIMIT_AS: mebibytes * MIB,
            resource.RLIMIT_STACK: MIB // 4,
        }
    return {"preexec_fn": lambda: [resource.setrlimit(*(k, (v, v))) for k, v in caps.items()]}


def command(model, *flags):
    path = write_bytes(model) if isinstance(model, bytes) else save_model(model)
    return "run", path, "--input", save_array(X), "--threads", "1", *flags


def graph(body, **weights):
    return parse_model(f"g (float[1, 3] x) => (float[] y) {{ {body} }}", weights)


def nested_branches(depth):
    """As bytes, since protobuf itself refuses such depths."""

    def branch(name, contents):
        return field(5, field(1, name) + field(20, onnx.AttributeProto.GRAPH) + field(6, contents))

    inner = plain = field(12, field(1, b"x"))
    for _ in range(depth):
        sides = branch(b"then_branch", inner) + branch(b"else_branch", plain)
        node = field(1, b"yes") + field(2, b"y") + field(4, b"If") + sides
        inner = field(1, node) + field(12, field(1, b"y"))
    model = graph("", yes=True)
    model.graph.ClearField("output")
    return model.SerializeToString() + field(7, model.graph.SerializeToString() + inner)


def with_attributes(count):
    model = graph("y = Abs(x)")
    model.graph.node[0].attribute.extend(helper.make_attribute(f"a{n}", n) for n in range(count))
    return model


def with_wordy_functions():
    model = with_functions("y = local.F0(x)", *DOUBLINGS[:30], "F30 (a) => (b) { b = Abs(a) }")
    model.functions[-1].doc_string = "?" * MIB
    return model


def doubled_weight(times, rows=2):
    body = "".join(f"w{n + 1} = Concat<axis = 0>(w{n}, w{n}) " for n in range(times))
    return graph(f"{body} p = Mul(w{times}, x) y = ReduceSum(p)", w0=np.ones((rows, 3), "f"))


def with_shared_bools(count):
    """Each of its weights is the model's own first MiB, whose bytes are not 0 or 1."""
    model = graph("y = Abs(x)")
    model.doc_string = "?" * MIB
    for number in range(count):
        weight = model.graph.initializer.add(name=f"w{number}", dims=[MIB])
        weight.data_type, weight.data_location = weight.BOOL, weight.EXTERNAL
        weight.external_data.add(key="location", value="model.onnx")
    return model.SerializeToString()


def with_many_slices(count):
    """Each split makes 2²⁰ primitives that no other shares."""
    body = "".join(
        f"r{n} = Range(z, size, one) a{n} = Add(r{n}, c{n}) s{n} = SplitToSequence(a{n}) "
        f"n{n} = SequenceLength(s{n}) "
        for n in range(count)
    )
    lengths = ", ".join(f"n{n}" for n in range(count))
    offsets = {f"c{n}": n for n in range(count)}
    return graph(f"{body} y = Sum({lengths})", z=0, size=2**20, one=1, **offsets)


SOFTMAX = "e = Expand(x, s) p = Softmax<axis = 0>(e) y = ReduceMax(p)"
GATHERING = """y = Loop(turns, "") <body = b (int64 i, bool c) => (bool on, float[] item) {
    on = Identity(c)
    e = Expand(x, s)
    item = Neg(e)
}>"""
EXCESSES = {
    "rank": (lambda: graph("y = Reshape(x, s)", s=[3] + [1] * 8), "limit of 8"),
    "nesting": (lambda: nested_branches(1000), "nested more than 64 deep"),
    "attributes": (lambda: with_attributes(257), "at most 256"),
    "function_nodes": (
        lambda: with_functions("y = local.F0(x)", *DOUBLINGS),
        "expand to more than 1048576 nodes",
    ),
    "function_bytes": (with_wordy_functions, "expand to more than 256 MiB"),
    "sparse": (lambda: with_sparse_weight([0, 5], [2**20, 2**10]), "more than 256 MiB"),
    "bools": (lambda: with_shared_bools(1000), "more than 256 MiB of bools"),
    "elements": (lambda: graph("y = Expand(x, s)", s=[2**39, 3]), "too large"),
    "overflow": (lambda: graph("y = Tile(x, s)", s=[2**32, 2**32]), "too large"),
    "output": (lambda: graph("y = Expand(x, s)", s=[2**31, 3]), "past the memory limit of"),
    "scratch": (lambda: graph(SOFTMAX, s=[2**31, 3]), "past the memory limit of"),
    "weight": (lambda: doubled_weight(35), "past the memory limit"),
    "size_from_a_constant": (
        lambda: graph(
            "c = ConstantOfShape(s) p = Softmax(c) m = ReduceMax(p) n = Cast<to = 7>(m)"
            "y = Expand(x, n)",
            s=[2**35],
        ),
        "past the memory limit",
    ),
    "sequence": (lambda: graph("e = Expand(x, s) y = SplitToSequence(e)", s=[2**30, 3]), "items"),
    "appended_item": (
        lambda: graph(
            "e = Expand(x, s) q = SplitToSequence(e) y = SequenceInsert(q, x)", s=[2**20, 3]
        ),
        "at most 1048576 items",
    ),
}


@pytest.mark.parametrize(
    "excess",
    [
        pytest.param(name, marks=[pytest.mark.full] * (name == "function_nodes"))
        for name in EXCESSES
    ],
)
def test_model_past_a_default_limit_is_refused(excess):
    make, cause = EXCESSES[excess]
    assert cause in refusal(*command(make(), *CPU.flags), **capped())


@pytest.mark.full
def test_plan_may_have_only_so_many_primitives():
    room = capped(3072, seconds=60)
    assert f"max {3 * 2**20:g}," in tenon(*command(with_many_slices(3), *CPU.flags), **room).stdout
    message = refusal(*command(with_many_slices(4), *CPU.flags), **room)
    assert "more than 4194304 primitives" in message


def test_sequence_that_nodes_append_to_takes_memory_in_step_with_its_length():
    count = 20_000
    body = "".join(f"s{n + 1} = SequenceInsert(s{n}, x) " for n in range(count))
    model = graph(f"s0 = SequenceEmpty() {body} y = SequenceLength(s{count})")
    assert f"max {count}," in tenon(*command(model, *CPU.flags), **capped(128)).stdout


def test_input_that_a_model_only_declares_is_not_made_up_at_any_size():
    model = identity_model("float[1024, 1024, 1024]")
    assert "too large to make up" in refusal("bench", model, *CPU.flags, "--threads=1", **capped())


def test_the_deepest_nesting_runs_on_a_small_stack():
    done = tenon(*command(nested_branches(64), *CPU.flags), **capped())
    assert "min 1, max 3" in done.stdout


@pytest.mark.parametrize(
    "model",
    [graph(SOFTMAX, s=[2**17, 3]), graph(GATHERING, s=[2**12, 3], turns=20)],
    ids=["scratch", "gathered"],
)
def test_memory_limit_is_the_callers_to_set(model, provider):
    message = refusal(*command(model, *provider.flags, "--memory-limit", "0.5M"))
    assert "past the memory limit of 524288" in message
    tenon(*command(model, *provider.flags, "--memory-limit", "4M"))


# The machine's GiB, the process's control groups, their files, and the default limit in GiB.
MACHINES = {
    "large": (64, "0::/", {}, 16),
    "small": (8, "0::/", {"memory.max": "max"}, 6),
    "own_group": (64, "0::/a/b", {"a/b/memory.max": 4 << 30, "a/memory.max": "max"}, 3),
    "group_above": (64, "0::/a/b", {"a/b/memory.max": 8 << 30, "a/memory.max": 4 << 30}, 3),
    "container": (64, "0::/not/mounted", {"memory.max": 4 << 30}, 3),
    "other_group": (8, "0::/a", {"b/memory.max": 4 << 30}, 6),
    "version_1": (64, "5:cpu:/b\n4:memory:/a", {"memory/a/memory.limit_in_bytes": 4 << 30}, 3),
    "version_1_unlimited": (8, "4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, 6),
}


def mock_machine(gibibytes, groups, files):
    """The environment for it. A test needs the mark `library`, as a sanitizer must load first."""
    files = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, value in {**files, "proc/self/cgroup": groups}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{value}\n")
    run("cc", "-shared", "-fPIC", ROOT / "tests/runtime/mock_machine.c", "-ldl", "-o", "mock.so")
    return {"LD_PRELOAD": "./mock.so", "MOCK_GIBIBYTES": str(gibibytes)}


@pytest.mark.library
@pytest.mark.parametrize("machine", MACHINES)
def test_default_memory_limit_fits_the_machine_and_the_control_group(machine):
    *facts, limit = MACHINES[machine]
    arguments = command(graph("y = Expand(x, s)", s=[2**31, 3]), *CPU.flags)
    message = refusal(*arguments, env=mock_machine(*facts), **capped())
    assert f"memory limit of {limit << 30} " in message


@pytest.mark.library
def test_constants_may_expand_past_the_machines_memory_only_if_the_caller_says_so():
    small = mock_machine(64, "0::/", {"memory.max": 16 * MIB})
    arguments = command(doubled_weight(4, rows=2**17), *CPU.flags)
    assert "past the memory limit" in refusal(*arguments, env=small)
    tenon(*arguments, "--memory-limit", "64M", env=small)


def test_what_a_loop_lets_go_of_does_not_count():
    state = "b (int64 i, bool c, float[] v) => (bool c, float[] w) { w = Neg(v) }"
    model = graph(f'e = Expand(x, s) y = Loop(n, "", e) <body = {state}>', s=[2**12, 3], n=1000)
    tenon(*command(model, *CPU.flags, "--memory-limit", "256K"))


def test_loop_limit_counts_the_iterations(provider):
    model = graph(GATHERING, s=[1, 3], turns=40)
    assert "loop limit of 39 iterations" in refusal(
        *command(model, *provider.flags, "--loop-limit=39")
    )
    assert "[40,1,3]" in tenon(*command(model, *provider.flags, "--loop-limit=40")).stdout


@pytest.mark.full
def test_endless_loop_ends_by_default():
    message = refusal(*command(endless_model(), *CPU.flags), **capped())
    assert "loop limit of 1000000 iterations" in message


@pytest.mark.parametrize("count", [10_000, pytest.param(100_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("form", scaling.FORMS)
def test_long_graph_runs_on_a_small_stack_in_memory_that_is_in_step(form, count):
    arguments = scaling.write(form, count, Path())
    written = () if form == "outputs" else ("--output-dir", "out")
    report = tenon(*arguments, *CPU.flags, *written, **capped(64 + count // 50, seconds=60)).stdout
    assert report.startswith("y: float32 [2,3], min 1, max 6, mean 3.5")
    if written:
        assert_array_equal(np.load("out/y.npy"), scaling.X)
