"""The graph of a seed: a mix of operators, or a block of a real model with a few after it."""

from contextlib import suppress

from random_graphs.builder import F32, Builder, merge
from random_graphs.oracle import Invalid
from random_graphs.recipes import control, maps, moves, products, rare, rows, transformers, windows
from random_graphs.twists import twist

OPSETS = (11, 13, 14, 17, 18, 19, 21, 21, 22, 23, 23, 24)
BLOCK_OPSETS = (21, 23)
FAMILIES = (maps, moves, rows, products, windows, transformers, control, rare)
# How often each of those is drawn from, in each kind of mix.
MIXES = (
    (8, 8, 3, 2, 2, 1, 0.5, 1),
    (8, 12, 1, 1, 0, 0, 0, 0),
    (6, 4, 5, 1, 0, 0, 1, 2),
    (6, 4, 1, 3, 4, 1, 0, 1),
)
BLOCK_SHARE = 0.3


def grow(g, count):
    mix, goal = g.choice(MIXES), len(g.nodes) + count
    for _ in range(4 * count):
        if len(g.nodes) < goal:
            with suppress(Invalid):
                g.choice(g.choices(FAMILIES, mix)[0].RECIPES)(g)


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


BLOCKS = (*products.BLOCKS, *windows.BLOCKS, *transformers.BLOCKS, like_layers, like_layers)


def generate(seed):
    g = Builder(seed)
    has_block = g.chance(BLOCK_SHARE)
    g.begin(seed, BLOCK_OPSETS if has_block else OPSETS, g.maybe(twist, 0.4))
    if has_block:
        with suppress(Invalid):
            g.choice(BLOCKS)(g)
    if not g.fed_back:
        grow(g, g.one_of(0, 0, 1, 3) if has_block else g.one_of(2, 4, 6, 8, 12, 20))
    while not g.nodes:
        grow(g, 2)
    return g.finish(g.one_of(0, 0, 0.03 if has_block else 0.2))
