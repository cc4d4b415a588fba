"""Runs many small operator cases in one call of the tool, and judges each by an outside oracle."""

import itertools
import json
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from support import CPU, command_lines, make_model, onnxruntime_outputs, tenon, write_case

MICROSOFT = "com.microsoft"
NEWEST = 29
BFLOAT16 = ml_dtypes.bfloat16
SIGNED = (np.int8, np.int16, np.int32, np.int64)
UNSIGNED = (np.uint8, np.uint16, np.uint32, np.uint64)
INTEGERS = SIGNED + UNSIGNED
FLOATS = (np.float16, BFLOAT16, np.float32, np.float64)

# Compiling a case's shaders takes a software adapter far longer than the CPU takes to run it, so
# outside the full tests each GPU configuration gets one case in this many.
GPU_SHARE = 32


# ---- Data, the same on every run


def generator(shape, seed):
    return np.random.default_rng([seed, len(shape), *shape])


def floats(*shape, low=-1.0, high=1.0, dtype=np.float32, seed=0):
    return np.asarray(generator(shape, seed).uniform(low, high, shape)).astype(dtype)


def integers(*shape, dtype=np.int64, low=None, high=None, seed=0):
    """From `low` to `high` inclusive, by default over the type's whole range."""
    limits = ml_dtypes.iinfo(dtype)
    low, high = limits.min if low is None else low, limits.max if high is None else high
    drawn_as = np.uint64 if dtype == np.uint64 else np.int64
    values = generator(shape, seed).integers(low, high, shape, drawn_as, endpoint=True)
    return np.asarray(values).astype(dtype)


def bools(*shape, seed=0):
    return floats(*shape, seed=seed) > 0


def small(*shape, dtype, seed=0):
    """Whole numbers that every type holds exactly, and whose sums and products it holds too."""
    if dtype == np.bool_:
        return bools(*shape, seed=seed)
    return integers(*shape, low=0 if dtype in UNSIGNED else -3, high=3, seed=seed).astype(dtype)


def i64(*values):
    return np.array(values, np.int64)


def f32(*values):
    return np.array(values, np.float32)


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def grid(**choices):
    """Every combination of the choices, as dictionaries that leave out the Nones."""
    for values in itertools.product(*choices.values()):
        yield {name: v for name, v in zip(choices, values, strict=True) if v is not None}


# ---- Oracles: each gives a case's outputs


def onnxruntime(case):
    return onnxruntime_outputs(*case.build())


def reference(case):
    """ONNX's evaluator in Python, for what ONNX Runtime lacks."""
    model, feed = case.build()
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feed)


def widened(narrow, wide=np.float32, oracle=onnxruntime):
    """The oracle's result in a type that it has a kernel for, cast back."""

    def recast(value, old, new):
        return value.astype(new) if value is not None and value.dtype == old else value

    def outputs(case):
        operands = [recast(operand, narrow, wide) for operand in case.operands]
        results = oracle(Case(**{**vars(case), "operands": operands}))
        return [recast(result, wide, narrow) for result in results]

    return outputs


def given(*outputs):
    return lambda _: [np.asarray(output) for output in outputs]


def same_as(twin):
    """The outputs of another case, which says the same in a way that its oracle takes."""
    return lambda _: twin.oracle(twin)


# ---- Cases


@dataclass
class Case:
    """One node, or with `nodes` several, which read the operands as x0, x1 and so on."""

    operator: str
    operands: list
    attributes: dict = field(default_factory=dict)
    opset: int = 21
    other_opset: int = 1
    outputs: int | tuple = 1
    stored: tuple = ()
    oracle: Callable = onnxruntime
    refusal: str | None = None
    nodes: list | None = None
    needs_float64: bool = False  # although no operand has that type

    def build(self):
        """The model, and the operands that it does not store."""
        names = ["" if x is None else f"x{index}" for index, x in enumerate(self.operands)]
        arrays = {name: x for name, x in zip(names, self.operands, strict=True) if name}
        weights = {name: x for name, x in arrays.items() if int(name[1:]) in self.stored}
        feed = {name: x for name, x in arrays.items() if name not in weights}
        wanted = range(self.outputs) if isinstance(self.outputs, int) else self.outputs
        results = [f"y{index}" if index in wanted else "" for index in range(max(wanted) + 1)]
        domain, _, name = self.operator.rpartition(".")
        nodes = self.nodes or helper.make_node(
            name, names, results, domain=domain, **self.attributes
        )
        return make_model(
            nodes, feed, weights, opset=self.opset, other_opset=self.other_opset
        ), feed

    def __str__(self):
        operands = ", ".join(map(describe, self.operands))
        return f"{self.operator}-{self.opset}({operands}) {self.attributes}"


def describe(operand):
    if operand is None:
        return "-"
    shown = f"={operand.tolist()}" if 0 < operand.size <= 8 and operand.ndim <= 1 else ""
    return f"{operand.dtype}{list(operand.shape)}{shown}"


def case(operator, *operands, **options):
    """An option that is no field of Case is an attribute. None leaves an operand out.

    `stored` lists the operands that are initializers. `outputs` is their number, or lists those
    wanted. `refusal` is a part of the message with which the case must be refused.
    """
    own = {name: options.pop(name) for name in Case.__annotations__ if name in options}
    arrays = [None if operand is None else np.asarray(operand) for operand in operands]
    return Case(operator, arrays, **{"attributes": options, **own})


def microsoft(operator, *operands, **options):
    return case(f"{MICROSOFT}.{operator}", *operands, **options)


def ml(operator, *operands, **options):
    return case(f"ai.onnx.ml.{operator}", *operands, **options)


def graph_case(text, *operands, **options):
    """A case of several nodes, in ONNX's text syntax with `;` between them."""
    nodes = [onnx.parser.parse_node(line) for line in text.split(";")]
    return case(text, *operands, nodes=nodes, **options)


# ---- Running them


def run_folders(folders, provider):
    """The tool's result for each test directory."""
    results = []
    for batch in command_lines(folders):
        report = json.loads(tenon("test", *batch, *provider.flags, "--json", check=False).stdout)
        assert "results" in report, report
        results += report["results"]
    return results


def write(case, folder):
    model, feed = case.build()
    try:
        expected = [f32()] * len(model.graph.output) if case.refusal else case.oracle(case)
    except Exception as error:
        raise AssertionError(f"the oracle fails on {case}: {error}") from None
    return write_case(folder, model, feed, expected)


def is_as_expected(case, result, provider):
    if result["outcome"] != "refused":
        return result["passed"] and not case.refusal
    if case.refusal and case.refusal in result["message"]:
        return True
    has_float64 = case.needs_float64 or element_type(np.float64) in (
        *(element_type(operand.dtype) for operand in case.operands if operand is not None),
        case.attributes.get("to"),
    )
    return provider != CPU and has_float64 and "float64" in result["message"]


def check_cases(cases, provider, folder):
    folders = [write(case, folder / str(number)) for number, case in enumerate(cases)]
    faults = [
        f"{path.name} {case}\n    {result['outcome']}: {result['message']}"
        for path, case, result in zip(folders, cases, run_folders(folders, provider), strict=True)
        if not is_as_expected(case, result, provider)
    ]
    if faults:
        summary = f"{len(faults)} of {len(cases)} cases in {folder} fail:"
        pytest.fail("\n".join([summary, *faults]), pytrace=False)
    shutil.rmtree(folder)


def share_of(cases, provider):
    """A fixed sample, which is another for each GPU configuration."""
    if provider == CPU:
        return cases
    shuffled = sorted(cases, key=lambda case: zlib.crc32(f"{provider.id} {case}".encode()))
    return shuffled[: -(-len(cases) // GPU_SHARE)]


def suite(make_cases):
    """Turns a generator of cases into a test on each provider."""

    @pytest.mark.parametrize("extent", ["share", pytest.param("whole", marks=pytest.mark.full)])
    def test(provider, extent, tmp_path):
        cases = list(make_cases())
        check_cases(cases if extent == "whole" else share_of(cases, provider), provider, tmp_path)

    test.__doc__ = make_cases.__doc__
    test.make_cases = make_cases
    return test
