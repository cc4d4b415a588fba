"""Checks the graph of one seed on one provider, with the passes on and off."""

import functools
import warnings
from collections import Counter
from dataclasses import dataclass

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


def report(case, target, folder):
    """Shrinks a failing case, and writes it to `folder` as an ONNX test directory."""
    judge = Judge()
    small = shrink(case, lambda part: judge.fault(Expected(part), target), SHRINKING_SECONDS)
    expected = Expected(small)
    if folder:
        feeds = [{name: run[name] for name in small.feeds[0]} for run in expected.runs]
        outputs = [[run[name] for name in small.outputs] for run in expected.runs]
        support.write_case(folder, small.model(), feeds, outputs)
    return small, judge.fault(expected, target) or "it did not fail again"


def check(seed, provider, folder=None):
    with warnings.catch_warnings(action="ignore"):  # NumPy's, of NaN and overflow
        case, judge = generate(seed), Judge()
        expected = Expected(case)
        settings = usable(provider, SETTINGS[provider][seed % len(SETTINGS[provider])])
        judge.notes["nodes"] = len(case.nodes)
        threads = THREADS[seed % len(THREADS)] if provider == "cpu" else 1
        for target in (Target(provider, settings, threads, on) for on in (True, False)):
            if first := judge.fault(expected, target):
                small, fault = report(case, target, folder and folder / f"{provider}_{seed}")
                lines = str(small).splitlines()[-12:]
                heading = f"seed {seed} on {target}: {first if small is case else fault}"
                return Verdict(judge.notes, "\n    ".join([heading, *lines]), len(small.nodes))
        return Verdict(judge.notes)
