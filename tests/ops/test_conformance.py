"""ONNX's own operator tests: all pass but those that conformance/PROVIDER.txt lists."""

import zlib

import ml_dtypes
import onnx
import pytest
from onnx import helper, numpy_helper

from operator_docs import NODE_TESTS, read_exceptions
from ops_cases import run_folders
from support import CPU, PROVIDERS, WEBGPU, check_case, is_sanitized, tenon_json, write_case

TESTS = sorted(folder.name for folder in NODE_TESTS.iterdir())
LEAST_PASSING = {"cpu": 2170, "webgpu": 2040, "cuda": 2140}
# Outside the full tests, WebGPU runs one in this many with default limits or under a sanitizer.
GPU_SHARE = 48
RANDOM_OPERATORS = {"Bernoulli", "RandomUniformLike"}
# What these give depends on sizes and constants, and on no input's elements as data.
SHAPE_OPERATORS = {
    "BlackmanWindow",
    "ConstantOfShape",
    "EyeLike",
    "HammingWindow",
    "HannWindow",
    "If",  # both branches of its example are constants
    "OptionalHasElement",
    "Shape",
    "Size",
}
# The host runs these, since they read text or count tokens.
TEXT_OPERATORS = {
    "RegexFullMatch",
    "StringConcat",
    "StringNormalizer",
    "StringSplit",
    "TfIdfVectorizer",
}


def load_model(name):
    return onnx.load(NODE_TESTS / name / "model.onnx")


def input_files(name):
    return sorted((NODE_TESTS / name / "test_data_set_0").glob("input_*.pb"))


def share_of(provider):
    if provider == CPU or (provider == WEBGPU and not is_sanitized()):
        return TESTS
    return [name for name in TESTS if zlib.crc32(f"{provider.id} {name}".encode()) % GPU_SHARE == 0]


def deviation(result, exception):
    """How a result departs from the list, or None."""
    outcome, fragment = (exception.outcome, exception.fragment) if exception else ("passed", "")
    if result["outcome"] == outcome and fragment in result["message"]:
        return None
    if result["outcome"] == "passed" and exception.reason.startswith("random values"):
        return None  # ten draws match the stored ones now and then
    return f"listed as {outcome} {fragment!r}, but {result['outcome']}: {result['message']}"


@pytest.mark.parametrize("extent", ["share", pytest.param("whole", marks=pytest.mark.full)])
def test_exactly_the_listed_tests_do_not_pass(provider, extent):
    names = TESTS if extent == "whole" else share_of(provider)
    exceptions = read_exceptions(provider.name)
    results = run_folders([NODE_TESTS / name for name in names], provider)
    changes = [
        f"{name}: {change}"
        for name, result in zip(names, results, strict=True)
        if (change := deviation(result, exceptions.get(name)))
    ]
    assert not changes, "\n".join(changes)


@pytest.mark.parametrize("name", sorted({provider.name for provider in PROVIDERS}))
def test_lists_name_real_tests_and_leave_enough_passing(name):
    exceptions = read_exceptions(name)
    assert len(TESTS) == 2228
    assert set(exceptions) <= set(TESTS)
    assert len(TESTS) - len(exceptions) >= LEAST_PASSING[name]


def test_other_values_are_random_undefined_or_those_of_onnx_runtime(provider, tmp_path):
    """An exception that is no refusal must be one in which the recorded values are no measure."""
    for name, exception in read_exceptions(provider.name).items():
        model = load_model(name)
        is_random = RANDOM_OPERATORS & {node.op_type for node in model.graph.node}
        if exception.outcome == "refused" or is_random:
            continue
        arrays = [numpy_helper.to_array(onnx.load_tensor(path)) for path in input_files(name)]
        expected = None
        if model.graph.node[0].op_type in ("Cast", "CastLike"):
            # Only the elements out of range are undefined, so the others must be right.
            narrow = helper.tensor_dtype_to_np_dtype(
                model.graph.output[0].type.tensor_type.elem_type
            )
            limits = ml_dtypes.iinfo(narrow)
            inside = arrays[0].clip(limits.min, limits.max)
            assert (inside != arrays[0]).any()
            arrays[0], expected = inside, [inside.astype(int).astype(narrow)]
        feed = dict(zip((value.name for value in model.graph.input), arrays, strict=True))
        check_case(write_case(tmp_path / name, model, feed, expected), provider)


def behind_identities(model):
    """A provider always writes the outputs, and that copy would count as the last node's work."""
    if all(opset.domain for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", 21))
    for output in model.graph.output:
        model.graph.node.append(
            helper.make_node("Identity", [output.name], [f"{output.name} copy"])
        )
        output.name += " copy"
    return model


def test_no_operator_computes_its_data_while_lowering(tmp_path):
    """Every provider shares the lowerings, and a result that one computes is placed on `host`."""
    exceptions = read_exceptions(CPU.name)
    examples = {}
    for name in reversed(TESTS):
        graph = load_model(name).graph
        shapes = [value.type.tensor_type.shape for value in (*graph.input, *graph.output)]
        has_data = all(v.type.HasField("tensor_type") for v in graph.input) and all(
            dim.dim_value > 0 for shape in shapes for dim in shape.dim
        )
        if len(graph.node) == 1 and graph.input and has_data and name not in exceptions:
            examples[graph.node[0].op_type] = name
    assert len(examples) > 150
    on_host = set()
    for operator, name in examples.items():
        inputs = [f"--input={path}" for path in input_files(name)]
        onnx.save(behind_identities(load_model(name)), tmp_path / "model.onnx")
        report = tenon_json("info", tmp_path / "model.onnx", *inputs, *CPU.flags)
        if report["nodes"][0]["place"] == "host":
            on_host.add(operator)
    assert {"Shape"} <= on_host <= SHAPE_OPERATORS | TEXT_OPERATORS
