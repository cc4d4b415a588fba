"""Spoils one index, length or divisor of a valid graph, so that a run must end with an error."""

from dataclasses import dataclass, replace

import numpy as np

from random_graphs import oracle

TRIES = 4
READ_ELEMENTS = {"CastLike": 1, "EyeLike": 0, "Shape": 0, "Size": 0}  # of how many operands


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


def needed_values(case, values):
    """The names of those whose elements an output needs. Tenon does not compute the others."""
    needed = set(case.outputs)
    for node in reversed(case.nodes):
        needed -= {name for name in node.results if values[name].size == 0}
        if needed.intersection(node.results):
            needed.update(node.reads[: READ_ELEMENTS.get(node.proto.op_type)])
    return needed


def raising_nodes(case, values):
    """The nodes that raise an error over the bad index, in the run that has these values."""
    spoilt = case.bad_index.spoil(values)
    raising = []
    for node in case.nodes:
        if not spoilt.keys().isdisjoint(node.reads):
            try:
                spoilt.update(node.with_inputs(spoilt).run({**values, **spoilt}))
            except oracle.Invalid:
                raising.append(node)
    needed = needed_values(case, values)
    return raising if any(needed.intersection(node.results) for node in raising) else []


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
