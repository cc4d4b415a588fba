#!/usr/bin/env python3
"""Times loops beside ONNX Runtime on the CPU, at some number of iterations and at ten times that.

Each row has the time of a steady run, the time of the first, which plans, and the memory that the
process takes beyond a run of two iterations. Tenon's outputs are checked against ONNX Runtime's;
the exit status is 1 if any differs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper

CASES = Path(__file__).resolve().parents[1] / "tests" / "cases"
HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
Inputs = dict[str, NDArray[Any]]


@dataclass
class Form:
    model: onnx.ModelProto
    inputs: Callable[[int], Inputs]  # for a number of iterations
    iterations: int = 2000


def floats(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def rows(count: int) -> Inputs:
    return {"x": floats(count, 8)}


def over_rows(nodes: str) -> Form:
    """A model from `x`, which has `n` rows of 8, to `y`."""
    return Form(
        onnx.parser.parse_model(f"""{HEADER}
        g (float[N, 8] x) => (float[] y)
            <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64[1] first = {{0}}> {{
            shape = Shape(x)
            n = Gather(shape, zero)
            row = Gather(x, zero)
            {nodes}
        }}"""),
        rows,
    )


def summing(before: str, term: str) -> Form:
    """Adds up a term `t` for each iteration `i`."""
    return over_rows(f"""{before}
        y = Loop(n, "", row) <body = b (int64 i, bool on, float[] old) => (bool on, float[] new) {{
            {term}
            new = Add(old, t)
        }}>""")


def listing(step: str) -> Form:
    """Changes the sequence `old` to `new` in each iteration, given row `r`; and joins the last."""
    return over_rows(f"""
        start = SequenceConstruct(row, row)
        all = Loop(n, "", start) <body = b (int64 i, bool on, seq(float[8]) old)
            => (bool on, seq(float[8]) new) {{
            r = Gather(x, i)
            {step}
        }}>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(all)""")


SCAN = f"""{HEADER}
g (float[N] x) => (float[N] y) <float zero = {{0}}, float decay = {{0.9}}> {{
    last, y = Scan<num_scan_inputs = 1,
        body = b (float old, float sample) => (float new, float out) {{
        kept = Mul(old, decay)
        new = Add(kept, sample)
        out = Identity(new)
    }}>(zero, x)
}}"""

FORMS = {
    "appends_to_list": Form(
        onnx.load(CASES / "loop_appends_to_list" / "model.onnx"),
        lambda count: {"x": floats(10 * count - 5)},
        1600,
    ),
    "selective_scan": Form(
        onnx.load(CASES / "loop_selective_scan" / "model.onnx"),
        lambda count: {
            "decay": floats(count, 16, 16),
            "drive": floats(count, 16, 16) + 1,
            "read": floats(count, 16),
        },
        1600,
    ),
    "split_and_at": summing("items = SplitToSequence(x)", "t = SequenceAt(items, i)"),
    "scan": Form(onnx.parser.parse_model(SCAN), lambda count: {"x": floats(count)}, 20_000),
    "at_from_the_end": summing(
        "items = SplitToSequence(x)", "j = Sub(i, n) t = SequenceAt(items, j)"
    ),
    "slice": summing(
        "",
        """a = Unsqueeze(i, first) z = Add(a, two)
        window = Slice(x, a, z) t = ReduceSum(window, first)""",
    ),
    "range": summing(
        "",
        """a = Div(i, two) z = Add(a, two) at = Range(a, z, one)
        window = Gather(x, at) t = ReduceSum(window, first)""",
    ),
    "branch": summing(
        "",
        """parity = Mod(i, two) is_odd = Equal(parity, one) r = Gather(x, i)
        t = If(is_odd) <then_branch = p () => (float[8] u) { u = Neg(r) },
            else_branch = q () => (float[8] v) { v = Abs(r) }>""",
    ),
    "nested": summing(
        "items = SplitToSequence(x)",
        """t = Loop(two, "", row) <body = c (int64 j, bool go, float[] p) => (bool go, float[] q) {
            k = Sub(i, j) item = SequenceAt(items, k) q = Max(p, item)
        }>""",
    ),
    "scatter": over_rows("""
        y = Loop(n, "", x) <body = b (int64 i, bool on, float[N, 8] old)
            => (bool on, float[N, 8] new) {
            before = Sub(i, one) last = Gather(old, before) r = Tanh(last)
            at = Unsqueeze(i, first) new = ScatterND(old, at, r)
        }>"""),
    "passes_through": over_rows("""
        same, y = Loop(n, "", x) <body = b (int64 i, bool on, float[N, 8] old)
            => (bool on, float[N, 8] old, float[8] r) { r = Gather(old, i) }>"""),
    "prepends": listing("new = SequenceInsert(old, r, zero)"),
    "queue": listing("more = SequenceInsert(old, r) new = SequenceErase(more, zero)"),
    "stack": listing("""
        length = SequenceLength(old) top = Sub(length, one) last = SequenceAt(old, top)
        fewer = SequenceErase(old) sum = Max(last, r)
        more = SequenceInsert(fewer, r) new = SequenceInsert(more, sum)"""),
    "map": over_rows("""
        items = SplitToSequence(x)
        all = SequenceMap<body = b (float[] item, float[] extra) => (float[] out) {
            out = Mul(item, extra)
        }>(items, row)
        y = ConcatFromSequence<axis = 0>(all)"""),
}


def time_onnxruntime(form: Form, inputs: Inputs, seconds: float) -> tuple[float, NDArray[Any]]:
    """The median in milliseconds, and the output."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(form.model.SerializeToString(), options)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        (output,) = session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:])) * 1000, output


def measure(form: Form, count: int, options: argparse.Namespace) -> dict[str, Any]:
    """Tenon's report, with ONNX Runtime's time and the peak memory of one run."""
    inputs = form.inputs(count)
    reference_ms, output = time_onnxruntime(form, inputs, options.seconds)
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch) / "test_data_set_0"
        data.mkdir()
        onnx.save(form.model, data.parent / "model.onnx")
        for index, (name, array) in enumerate(inputs.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), data / f"input_{index}.pb")
        onnx.save_tensor(numpy_helper.from_array(output), data / "output_0.pb")
        flags = [scratch, "--providers", options.providers, "--threads", "1"]
        bench = [options.tenon, "bench", *flags, "--json", "--seconds", str(options.seconds)]
        report = json.loads(subprocess.run(bench, stdout=subprocess.PIPE, check=True).stdout)
        test = ["/usr/bin/time", "--format", "%M", options.tenon, "test", *flags]
        done = subprocess.run(test, capture_output=True, check=False)
    peak_mib = int(done.stderr.split()[-1]) / 1024
    return dict(report, reference_ms=reference_ms, peak_mib=peak_mib, agrees=done.returncode == 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenon", help="the CLI to time")
    parser.add_argument("forms", nargs="*", help=f"of {', '.join(FORMS)} (default: all)")
    parser.add_argument("--providers", default="cpu", help="Tenon's")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each timing")
    options = parser.parse_args()
    headings = ("iterations", "ms", "ORT ms", "over ORT", "first ms", "MiB")
    print(f"{'':16}", *(f"{heading:>10}" for heading in headings))
    all_agree = True
    for name in options.forms or FORMS:
        form = FORMS[name]
        base_mib = measure(form, 2, options)["peak_mib"]
        for count in (form.iterations, 10 * form.iterations):
            got = measure(form, count, options)
            ms, reference_ms = got["median_ms"], got["reference_ms"]
            figures = ms, reference_ms, ms / reference_ms, got["first_ms"]
            cells = (f"{figure:10.2f}" for figure in (*figures, got["peak_mib"] - base_mib))
            print(f"{name:16} {count:10}", *cells, "" if got["agrees"] else "WRONG", flush=True)
            all_agree &= got["agrees"]
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
