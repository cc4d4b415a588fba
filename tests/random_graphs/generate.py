"""The graph of a seed: a mix of operators, or a block of a real model with a few after it."""

from contextlib import suppress

import numpy as np

from random_graphs.bad_indices import with_bad_index
from random_graphs.builder import F32, Builder, merge
from random_graphs.oracle import Invalid
from random_graphs.recipes import (
    attention,
    contributed,
    control,
    legacy,
    maps,
    moves,
    newest,
    products,
    quantised,
    rare,
    recurrent,
    rows,
    sampling,
    signals,
    transformers,
    windows,
)
from random_graphs.twists import twist

OPSETS = (7, 9, 10, 11, 13, 14, 17, 18, 19, 21, 21, 22, 23, 23, 24, 25, 26, 27, 28, 28, *[29] * 4)
BLOCK_OPSETS = (21, 23, 24, 25, 28, 29)
# How often each family is drawn from, in each kind of mix. The last is that of huge float16.
FAMILIES = {
    maps: (8, 8, 6, 6, 3, 5),
    moves: (8, 12, 4, 4, 3, 2),
    rows: (3, 1, 5, 1, 2, 8),
    products: (2, 1, 1, 3, 1, 3),
    windows: (1.5, 0, 0, 3, 1, 3),
    sampling: (1, 0, 0, 1.5, 3, 2),
    transformers: (0.7, 0, 0, 0.7, 0, 1),
    attention: (0.3, 0, 0, 0.3, 1, 1.5),
    recurrent: (0.2, 0, 0.2, 0.3, 1, 0.5),
    control: (0.5, 0, 1, 0, 1, 0),
    quantised: (0.5, 0, 0.5, 0.5, 2, 0.2),
    signals: (0.2, 0, 0.3, 0, 1, 0.5),
    newest: (1, 0, 1, 1.5, 3, 2),
    contributed: (0.7, 0, 0.5, 1, 3, 1.5),
    rare: (1, 0, 1.5, 0.5, 3, 2),
}
*MIXES, HUGE_MIX = zip(*FAMILIES.values(), strict=True)
LEGACY_SHARE = 0.3  # of the nodes before opset 11
BLOCK_SHARE, HUGE_SHARE, BAD_INDEX_SHARE = 0.3, 0.15, 0.6


def grow(g, count):
    mix, goal = HUGE_MIX if g.is_huge else g.choice(MIXES), len(g.nodes) + count
    for _ in range(4 * count):
        if len(g.nodes) < goal:
            is_legacy = g.opset < 11 and g.chance(LEGACY_SHARE)
            family = legacy if is_legacy else g.choices(list(FAMILIES), mix)[0]
            with suppress(Invalid):
                g.choice(family.RECIPES)(g)


def like_layers(g):
    """A few random nodes again and again with other weights, so that they may share a plan."""
    g.runs = max(g.runs, 2)
    rows_in_runs = merge(g.sample(range(1, 9), g.runs))
    x, shared = (g.input([rows_in_runs, 6], F32, "plain") for _ in range(2))
    turns, structure = g.randint(3, 5), g.getstate()
    for _ in range(turns):
        g.setstate(structure)
        g.values = [shared, g.op("MatMul", x, g.leaf([6, 6], F32, "plain", 0.4, 1))]
        grow(g, g.randint(1, 3))
        latest = g.values[-1]
        g.outputs.append(latest)
        fitting = [y for y in g.values if (y.dims, y.dtype, y.finite_share) == (x.dims, F32, 1)]
        x = g.op("Tanh", g.op("Add", x, fitting[-1]))


BLOCKS = (
    *(block for family in FAMILIES for block in getattr(family, "BLOCKS", ())),
    *[like_layers] * 2,
)


@np.errstate(all="ignore")  # of the nodes that overflow, and are dropped
def generate(seed):
    g = Builder(seed)
    has_block = g.chance(BLOCK_SHARE)
    g.begin(seed, BLOCK_OPSETS if has_block else OPSETS, g.maybe(twist, 0.4), g.chance(HUGE_SHARE))
    if has_block:
        with suppress(Invalid):
            g.choice(BLOCKS)(g)
    if not g.fed_back:
        grow(g, g.one_of(0, 0, 1, 3) if has_block else g.one_of(2, 4, 6, 8, 12, 20))
    while not g.nodes:
        grow(g, 2)
    case = g.finish(g.one_of(0, 0, 0.03 if has_block else 0.2))
    return with_bad_index(g, case) if g.chance(BAD_INDEX_SHARE) else case
