"""Spoils one index, length or divisor of a valid graph, so that a run must end with an error."""

from dataclasses import dataclass, replace

import numpy as np

from random_graphs import oracle
from random_graphs.rounding import widened

TRIES = 4


@dataclass(frozen=True)
class BadIndex:
    """One element of an input or a constant. It is tried ahead of each run that it makes fail."""

    name: str
    place: int  # among the elements, modulo their number
    value: int

    def spoil(self, values):
        """The spoilt array, by its name."""
        array = values[self.name].copy()
        if array.size:
            array.flat[self.place % array.size] = self.value
        return {self.name: array}

    def __str__(self):
        return f"{self.name}.flat[{self.place} % size] = {self.value}"


def beyond(end, dtype):
    """Values that may lie outside an axis. Some are valid again once they are cut to 32 bits."""
    limits = np.iinfo(dtype)
    values = (*[end] * 4, end + 1, end + 100, -end - 1, -end - 1, -1, 2**32, -(2**32))
    return [x for x in (*values, limits.min, limits.max) if limits.min <= x <= limits.max]


def run_changed(case, values, changed):
    """Adds the results of the nodes that the changed values reach, and gives those that raise."""
    raising = []
    for node in case.nodes:
        if not changed.keys().isdisjoint(node.reads):
            try:
                changed.update(node.with_inputs(changed).run(values | changed))
            except oracle.Invalid:
                raising.append(node)
    return raising


def is_needed(case, values, nodes):
    """Whether some output depends on the first result of one. If none does, Tenon skips it."""
    results = [node.results[0] for node in nodes]
    changed = {name: np.asarray(values[name] == 0, values[name].dtype) for name in results}
    run_changed(case, values, changed)
    return not all(
        np.array_equal(widened(changed[name]), widened(values[name]), equal_nan=True)
        for name in changed.keys() & case.outputs
    )


def raising_nodes(case, values):
    """The nodes that must raise an error over the bad index, in the run that has these values."""
    raising = run_changed(case, values, case.bad_index.spoil(values))
    return raising if is_needed(case, values, raising) else []


def with_bad_index(g, case):
    """The case with one of the builder's guarded values spoilt, if any makes a node raise."""
    guarded = [(x, bad) for x, bad in g.guarded if x.name in (*case.constants, *case.feeds[0])]
    runs = oracle.evaluate(case) if guarded else []
    for x, bad_values in g.choices(guarded, k=TRIES) if guarded else []:
        bad_index = BadIndex(x.name, g.randrange(max(x.count, 1)), g.choice(bad_values))
        spoilt = replace(case, bad_index=bad_index)
        if any(raising_nodes(spoilt, values) for values in runs):
            return spoilt
    return case
