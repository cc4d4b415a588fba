"""Cuts a failing case down while it still fails."""

import time

from random_graphs import oracle


def smaller(case):
    """Cases with fewer nodes, outputs or runs, the boldest first."""
    runs = oracle.evaluate(case)
    parts = [([node], node.results) for node in case.nodes]
    parts += [(case.nodes, [name]) for node in case.nodes for name in node.results]
    parts += [(case.nodes, [n for n in case.outputs if n != name]) for name in case.outputs]
    for node in reversed(case.nodes):
        others = [other for other in case.nodes if other is not node]
        made = [name for other in others for name in other.results]
        freed = [name for name in node.reads if name in made and name not in case.outputs]
        kept = [name for name in case.outputs if name in made]
        parts += [(others, kept), (others, kept + freed)] if freed else [(others, kept)]
    for nodes, outputs in parts:
        if outputs:
            yield case.part(nodes, outputs, runs)
    for run in range(len(runs) if len(runs) > 1 else 0):
        yield case.part(case.nodes, case.outputs, runs[:run] + runs[run + 1 :])


def size(case):
    return len(case.nodes), len(case.outputs), len(case.feeds)


def shrink(case, fails, seconds):
    """The smallest case that it finds in that time for which `fails` is true."""
    end = time.monotonic() + seconds
    while True:
        for candidate in smaller(case):
            if time.monotonic() > end:
                return case
            if size(candidate) < size(case) and fails(candidate):
                case = candidate
                break
        else:
            return case
