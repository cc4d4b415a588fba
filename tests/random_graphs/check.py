"""Checks the graph of one seed on one provider, with the passes on and off."""

import functools
import warnings
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

import library
import support
from random_graphs.generate import generate
from random_graphs.judge import Expected, Judge, Target, context
from random_graphs.shrink import shrink

SHRINKING_SECONDS = 30
# Seeds take these in turn, but for those that the machine lacks.
SETTINGS = {
    "cpu": [
        "",
        *(f"cpu.isa={isa}" for isa in ("baseline", "avx2", "avx2_vnni", "avx512", "avx512_vnni")),
        "",
    ],
    "webgpu": ["", "webgpu.limits=default", "webgpu.cores=132"],
    "cuda": [
        "cuda.tf32=0",
        "cuda.tf32=0,cuda.libraries=always",
        "cuda.tf32=0,cuda.libraries=never",
    ],
}
THREADS = (1, 1, 1, 2, 5)
# Lines of the summary.
BY_REFERENCE = "graphs with a node that only ONNX's reference evaluator could judge"
HUGE = "graphs with a float16 input past 16,384"
RAISED = "bad indices that raised an error"
REFUSED = "graphs refused by name"


@dataclass
class Verdict:
    notes: Counter
    failure: str | None = None
    shrunk_nodes: int = 0


@functools.cache
def usable(provider, settings):
    try:
        context(provider, settings)
    except library.Error:
        return SETTINGS[provider][0]
    return settings


def save(expected, folder):
    """Writes an ONNX test directory, and beside it one with the bad index, whose run must fail."""
    case = expected.case
    feeds = [{name: run[name] for name in case.feeds[0]} for run in expected.runs]
    outputs = [[run[name] for name in case.outputs] for run in expected.runs]
    support.write_case(folder, case.model(), feeds, outputs)
    if failing := [run for run, nodes in enumerate(expected.raising) if nodes]:
        run = failing[0]
        spoilt = case.bad_index.spoil(expected.runs[run])
        constants = {name: spoilt.get(name, x) for name, x in case.constants.items()}
        model = replace(case, constants=constants).model()
        support.write_case(f"{folder}_must_fail", model, feeds[run] | spoilt, outputs[run])


def report(case, target, folder):
    """Shrinks a failing case, and saves it in `folder`."""
    judge = Judge()
    small = shrink(case, lambda part: judge.fault(Expected(part), target), SHRINKING_SECONDS)
    expected = Expected(small)
    if folder:
        save(expected, folder)
    return small, judge.fault(expected, target) or "it did not fail again"


def tally(expected, refusal):
    """What the summary counts of a graph that has passed."""
    if refusal:
        return Counter([REFUSED, f"{REFUSED}: {refusal}"])
    case = expected.case
    counts = {
        BY_REFERENCE: any(node.session is None for node in case.nodes),
        HUGE: any(
            x.dtype == np.float16 and (np.isfinite(x) & (np.abs(x) > 2**14)).any()
            for x in case.feeds[0].values()
        ),
        RAISED: any(expected.raising),
    }
    kinds = {nodes[0].proto.op_type for nodes in expected.raising if nodes}
    counts.update({f"{RAISED}: {kind}": 1 for kind in kinds})
    return Counter({note: int(count) for note, count in counts.items()})


def check(seed, provider, folder=None, given=None):
    """`given` are settings for every seed, in place of those that they take in turn."""
    with warnings.catch_warnings(action="ignore"):  # NumPy's, of NaN and overflow
        case, judge = generate(seed), Judge()
        expected = Expected(case)
        settings = given or usable(provider, SETTINGS[provider][seed % len(SETTINGS[provider])])
        judge.notes["nodes"] = len(case.nodes)
        threads = THREADS[seed % len(THREADS)] if provider == "cpu" else 1
        for target in (Target(provider, settings, threads, on) for on in (True, False)):
            if first := judge.fault(expected, target):
                small, fault = report(case, target, folder and folder / f"{provider}_{seed}")
                lines = str(small).splitlines()[-12:]
                heading = f"seed {seed} on {target}: {first if small is case else fault}"
                return Verdict(judge.notes, "\n    ".join([heading, *lines]), len(small.nodes))
        return Verdict(judge.notes + tally(expected, judge.refusal))
