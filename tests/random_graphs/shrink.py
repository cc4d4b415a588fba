"""Cuts a failing case down while it still fails."""

import time
from dataclasses import replace

from random_graphs import oracle


def without(items):
    """The list without each half, then without each quarter, and so on down to single items."""
    count = len(items)
    while count > 1:
        count = (count + 1) // 2
        for start in reversed(range(0, len(items), count)):
            yield items[:start] + items[start + count :]


def smaller(case):
    """Cases with fewer nodes, outputs or runs. What a node that goes has read becomes an output."""
    runs = oracle.evaluate(case)
    if case.bad_index:
        yield replace(case, bad_index=None)
    for nodes in without(case.nodes):
        made = [name for node in nodes for name in node.results]
        read = {name for node in nodes for name in node.reads}
        outputs = [name for name in made if name in case.outputs or name not in read]
        yield case.part(nodes, outputs, runs)
    for outputs in without(case.outputs):
        yield case.part(case.nodes, outputs, runs)
    for some in without(runs):
        yield case.part(case.nodes, case.outputs, some)


def shrink(case, fails, seconds):
    """The smallest case that it finds in that time for which `fails` is true."""
    end = time.monotonic() + seconds
    while True:
        for candidate in smaller(case):
            if time.monotonic() > end:
                return case
            if fails(candidate):
                case = candidate
                break
        else:
            return case
