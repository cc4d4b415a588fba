"""Runs a case in Tenon, and says whether its outputs are right."""

import functools
import os
import re
from collections import Counter
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

import library
import support
from random_graphs import oracle
from random_graphs.bad_indices import raising_nodes
from random_graphs.rounding import EXACT, MARGIN, Noise, is_float, names, typical, widened
from random_graphs.unspecified import unspecified

UNSUPPORTED = 5  # of tenon_status
PAIRS = (0, 1, 4, 16)  # of noisy evaluations: more are made only while something differs
SLIGHT_UNITS = 2  # of the last place: less than any noise gives, so it need not be evaluated
ROUNDING = 1e-4  # of a typical element: the references agree on a node that they differ on by less
# ONNX Runtime folds their mean into a bias, which cancels where the variance is small.
CANCELLING = names("BatchNormalization InstanceNormalization")


@dataclass(frozen=True)
class Target:
    provider: str
    settings: str = ""
    threads: int = 1
    has_passes: bool = True

    def __str__(self):
        words = [self.provider, self.settings, f"threads={self.threads}"]
        words += ["" if self.has_passes else "TENON_PASSES=0"]
        return " ".join(filter(None, words))


@functools.cache
def context(provider, settings="", threads=1):
    return library.Context(support.Provider(provider, provider, ("--set", settings)), threads)


class Unnoticed(Exception):
    """A bad index did not give the error that it must."""


def open_session(case, target, fallback):
    os.environ["TENON_PASSES"] = str(int(target.has_passes))
    try:
        where = context(target.provider, target.settings, target.threads)
        return library.Session(case.model(), where, fallback=fallback)
    finally:
        del os.environ["TENON_PASSES"]


def expect_error(attempt, nodes):
    """The attempt must fail, at the latest when its outputs are read, and name one of the nodes."""
    culprits = " or ".join(f"{node.proto.name} ({node.proto.op_type})" for node in nodes)
    try:
        for output in attempt().values():
            np.asarray(output)
    except library.Error as error:
        if error.status == UNSUPPORTED:
            raise
        if not any(f'"{node.proto.name}"' in str(error) for node in nodes):
            raise Unnoticed(f"a bad index's error does not name {culprits}: {error}") from error
    else:
        raise Unnoticed(f"a bad index gave no error in {culprits}")


def run_in_tenon(expected, target, fallback=None):
    """The outputs of each run. Those that are fed back stay on the device in between.

    A bad index is tried ahead of a run: an input in the same session, a constant in another.
    """
    case, runs = expected.case, []
    session, is_kept = open_session(case, target, fallback), bool(case.fed_back)

    def spoilt_run(feed, values):
        spoilt = case.bad_index.spoil(values)
        if case.bad_index.name in feed:
            return session.run(feed | spoilt, is_kept)
        other = replace(case, constants=case.constants | spoilt)
        return open_session(other, target, fallback).run(feed, is_kept)

    for feed, values, raising in zip(case.feeds, expected.runs, expected.raising, strict=True):
        feed = feed | {past: runs[-1][present] for past, present in case.fed_back.items() if runs}
        if raising:
            expect_error(functools.partial(spoilt_run, feed, values), raising)
        runs.append(session.run(feed, is_kept))
    return [{name: np.asarray(x) for name, x in outputs.items()} for outputs in runs]


def refusal(error):
    """The message without its nodes' names and its numbers, so that like ones add up."""
    return re.sub(r"(?<!\w)\d+", "N", re.sub(r'node "\w*" ', "", str(error)))


def distance(a, b):
    """Between elements: infinite for unequal integers, and where just one is not a number."""
    if a.dtype.kind in "iub":
        return np.where(a == b, 0, np.inf)
    a, b = widened(a), widened(b)
    apart = np.abs(a - b)
    if not np.isnan(apart).any():
        return apart
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0, np.where(np.isnan(apart), np.inf, apart))


class Expected:
    """A case's outside values, with tolerances that are worked out when they are first needed."""

    def __init__(self, case, by_reference=()):
        self.case, self.by_reference = case, by_reference
        self.runs = oracle.evaluate(case, by_reference)
        self.spreads = [dict.fromkeys(case.outputs, 0.0) for _ in self.runs]
        for spread, values in zip(self.spreads, self.runs, strict=True):
            for node in case.nodes:
                for name, is_open in unspecified(node.proto, values).items():
                    if name in spread:
                        spread[name] = np.where(is_open, np.inf, 0)
        # For each run, the nodes that the bad index makes fail.
        self.raising = [case.bad_index and raising_nodes(case, values) for values in self.runs]
        self.pairs = 0
        self.rounded = set()
        for node in case.nodes:
            if node.proto.op_type not in EXACT or self.rounded.intersection(node.reads):
                self.rounded.update(node.results)

    def measure(self, pairs):
        for noise in (Noise(pair, sign) for pair in range(self.pairs, pairs) for sign in (1, -1)):
            shaken = oracle.evaluate(self.case, self.by_reference, noise, self.runs)
            for spread, values, moved in zip(self.spreads, self.runs, shaken, strict=True):
                for name in spread:
                    spread[name] = np.maximum(spread[name], distance(moved[name], values[name]))
        self.pairs = max(self.pairs, pairs)

    def tolerance(self, run, name):
        wanted = self.runs[run][name]
        slight = 0
        if is_float(wanted.dtype) and name in self.rounded:
            unit = float(ml_dtypes.finfo(wanted.dtype).eps)
            slight = SLIGHT_UNITS * unit * np.where(np.isfinite(wanted), np.abs(widened(wanted)), 0)
        return np.broadcast_to(np.maximum(MARGIN * self.spreads[run][name], slight), wanted.shape)

    def first_difference(self, actual):
        for run, outputs in enumerate(actual):
            for name, got in outputs.items():
                wanted, where = self.runs[run][name], f"{name} of run {run}"
                if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
                    return f"{where} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
                allowed = self.tolerance(run, name)
                is_wrong = distance(got, wanted) > allowed
                if is_wrong.any():
                    at = tuple(np.argwhere(is_wrong)[0].tolist())
                    return (
                        f"{where}: {is_wrong.sum()} of {got.size} differ; at {list(at)} it is "
                        f"{got[at]!s}, not {wanted[at]!s} within {allowed[at]:.2g}"
                    )
        return None

    def difference(self, actual):
        """In words, or None."""
        for pairs in PAIRS:
            self.measure(pairs)
            if not (found := self.first_difference(actual)):
                break
        return found


def is_refined(node, runs):
    """Whether the reference gives what ONNX Runtime does, but for ONNX Runtime's rounding."""
    if node.proto.op_type in EXACT or not node.shaken or node.session is None:
        return False
    try:
        pairs = [(y, run[name]) for run in runs for name, y in node.run(run, True).items()]
    except oracle.Invalid:
        return False
    return node.proto.op_type in CANCELLING or all(
        a.shape == b.shape and np.all(distance(a, b) <= ROUNDING * typical(widened(b)))
        for a, b in pairs
    )


class Judge:
    def __init__(self):
        self.notes, self.refusal = Counter(), None

    def outputs(self, expected, target):
        try:
            return run_in_tenon(expected, target)
        except library.Error as error:
            is_declined = any(word in str(error) for word in ("float64", "64-bit"))
            if target.provider == "cpu" or not is_declined:
                raise
        self.notes["sessions that left 64-bit arithmetic to the CPU"] += 1
        return run_in_tenon(expected, target, fallback=context("cpu"))

    def disputed(self, expected, target):
        """The nodes on which, run alone, Tenon and ONNX Runtime disagree."""
        case = replace(expected.case, bad_index=None)
        for node in case.nodes:
            alone = Expected(case.part([node], node.results, expected.runs))
            if alone.difference(self.outputs(alone, target)):
                yield node

    def settles(self, case, actual, nodes):
        """Whether the outputs are right once the reference computes these nodes."""
        try:
            return bool(nodes) and not Expected(case, nodes).difference(actual)
        except oracle.Invalid:
            return False

    def fault(self, expected, target):
        """What Tenon gets wrong, in words, or None. To refuse a graph by name is not wrong."""
        case = expected.case
        try:
            actual = self.outputs(expected, target)
            if not (found := expected.difference(actual)):
                return None
            disputed = list(self.disputed(expected, target))
        except Unnoticed as error:
            return str(error)
        except library.Error as error:
            if error.status != UNSUPPORTED:
                return f"a valid run failed: {error}"
            self.refusal = refusal(error)
            return None
        if self.settles(case, actual, disputed):
            kinds = {node.proto.op_type for node in disputed}
            self.notes.update(f"the reference sides with Tenon on {kind}" for kind in kinds)
            return None
        refined = [node for node in case.nodes if is_refined(node, expected.runs)]
        if refined and self.settles(case, actual, disputed + refined):
            self.notes["the reference sides with Tenon on the last digits of several nodes"] += 1
            return None
        return found
