"""Operators that few models use, most of them lowered to long chains of primitives."""

import math

import numpy as np
from onnx import helper, numpy_helper

from random_graphs.builder import F16, F32, I32, I64, at_run, is_fixed, least, require
from random_graphs.recipes import rows, windows


def small(g, rank):
    return g.real(lambda x: x.dtype in (F32, F16) and not x.is_empty and x.count < 3000, rank)


def determinant(g):
    side = g.randint(1, 5)
    x = g.leaf([*g.shape(g.randint(0, 1)), side, side], F32)
    require(not x.is_empty)
    g.op("Det", x)


def columns_to_image(g):
    x = small(g, 4)
    require(is_fixed(*x.dims[1:]))
    window = windows.padded_window(g, x)
    count, kernel = math.prod(windows.places(x, window)), window.pop("kernel_shape")
    columns = g.input([x.dims[0], x.dims[1] * math.prod(kernel), count], x.dtype, "plain")
    g.op("Col2Im", columns, image_shape=x.dims[2:], block_shape=kernel, **window)


def unpool(g):
    """Of a pool's results, or of any distinct places."""
    x = small(g, g.one_of(3, 4, 4, 5))
    require(x.is_exact and is_fixed(*x.dims))
    kernel = [g.randint(1, min(size, 3)) for size in x.dims[2:]]
    pads = [g.randrange(taps) * g.chance(0.3) for taps in kernel] * 2
    window = {"kernel_shape": kernel, "strides": kernel, "pads": pads if any(pads) else None}
    y, indices = g.op("MaxPool", x, results=2, **window)
    implied = [(n - 1) * k + k - 2 * p for n, k, p in zip(y.dims[2:], kernel, pads, strict=False)]
    shape = x.dims if implied != x.dims[2:] or g.chance(0.3) else None
    if g.chance(0.5):
        shape = g.maybe(shape)
        count = math.prod(shape or [*x.dims[:2], *implied])
        require(count >= y.count)
        chosen = g.per_run(lambda _: g.data.choice(count, y.dims, replace=False), fixed_chance=0.3)
        indices = g.guard(chosen, count)
    g.op("MaxUnpool", y, indices, output_shape=shape, **window)


def tensor_scatter(g):
    x = g.pick(lambda x: x.rank >= 3 and not x.is_empty)
    axis, mode = g.randrange(1, x.rank), g.one_of(None, "linear", "circular")
    dims, room = list(x.dims), least(x.dims[axis])
    dims[axis] = g.randint(1, room)
    end = 3 * room if mode == "circular" else room - dims[axis] + 1
    starts = g.maybe(g.indices(dims[:1], end, may_be_negative=False), 0.8)
    axis = g.one_of(axis, axis - x.rank, None if axis == x.rank - 2 else axis)
    g.op("TensorScatter", x, g.operand(dims, x.dtype), starts, axis=axis, mode=mode)


def fused_matmul(g):
    x = small(g, g.randint(2, 4))
    turns = {"transA": g.randint(0, 1), "transB": g.randint(0, 1)}
    turns |= {f"transBatch{side}": g.maybe(1, 0.3 * (x.rank > 2)) for side in "AB"}
    left = [*x.dims[1:-1], x.dims[0], x.dims[-1]] if turns["transBatchA"] else x.dims
    matrix = [left[-1 - turns["transA"]], g.size()][:: -1 if turns["transB"] else 1]
    batch = left[:-2] if turns["transBatchA"] else g.one_of([], left[:-2], left[:-2])
    dims = [matrix[0], *left[:-2], matrix[1]] if turns["transBatchB"] else [*batch, *matrix]
    alpha = g.maybe(g.one_of(0.5, 2**-16 if g.is_huge else 3.0))
    g.op("ms.FusedMatMul", x, g.operand(dims, x.dtype), alpha=alpha, **turns)


def bias_and_map(g):
    """The fusions of diffusion models."""
    x = g.input([g.size(), g.size(), g.one_of(2, 8, 20, 64)], g.float_type(), "plain")
    bias = g.operand(x.dims[-1:], x.dtype)
    if g.chance(0.5):
        g.op("ms.BiasAdd", x, bias, g.operand(x.dims, x.dtype))
    else:
        g.op("ms.BiasSplitGelu", x, bias)


def embed_and_normalise(g):
    dtype, dims, width = g.float_type(), [g.size((1, 2, 3)), g.size((1, 3, 8))], g.one_of(4, 17, 64)

    def ids(count):
        return g.indices(dims, count, I32, may_be_negative=False)

    options = {name: g.weight([width], dtype) for name in ("gamma", "beta")}
    options.update(word_embedding=g.operand([30, width], dtype), epsilon=rows.epsilon(g))
    options.update(position_embedding=g.operand([8, width], dtype), position_ids=g.maybe(ids(8)))
    if g.chance(0.6):
        options.update(segment_ids=ids(2), segment_embedding=g.operand([2, width], dtype))

    def mask(run):
        batch, length = at_run(dims, run)
        return np.arange(length) < g.data.integers(length + 1, size=(batch, 1))

    options.update(mask=g.maybe(g.per_run(mask, I32, 0.2)), mask_index_type=g.maybe(1))
    g.op("ms.EmbedLayerNormalization", ids(30), results=g.randint(2, 3), **options)


def count_ngrams(g):
    x = g.leaf([*[g.size((1, 2, 3))] * g.randint(0, 1), g.size()], g.one_of(I32, I64))
    singles = g.sample(range(-6, 7), g.randint(1, 5))
    pairs = g.sample([(a, b) for a in range(-6, 7) for b in range(-6, 7)], g.randint(1, 40))
    count, shortest = len(singles) + len(pairs), g.randint(1, 2)
    options = {"pool_int64s": singles + [n for pair in pairs for n in pair]}
    options.update(ngram_counts=[0, len(singles)], ngram_indexes=g.sample(range(count), count))
    options.update(min_gram_length=shortest, max_gram_length=g.randint(shortest, 2))
    options.update(max_skip_count=g.randint(0, 2), weights=g.maybe(g.data.random(count).tolist()))
    g.op("TfIdfVectorizer", x, mode=g.one_of("TF", "IDF", "TFIDF"), **options)


def constant_node(g):
    reals, integers = g.data.random(3).astype(F32), g.data.integers(-9, 9, 3)
    places = numpy_helper.from_array(np.array([0, 2, 7]))
    sparse = helper.make_sparse_tensor(numpy_helper.from_array(reals), places, [2, 4])
    forms = {"value": numpy_helper.from_array(reals), "sparse_value": sparse}
    forms.update(value_float=float(reals[0]), value_floats=reals.tolist())
    forms.update(value_int=int(integers[0]), value_ints=integers.tolist())
    g.op("Constant", **dict([g.choice(list(forms.items()))]))


RECIPES = (
    *[unpool, tensor_scatter] * 2,
    *(determinant, columns_to_image, fused_matmul, bias_and_map, embed_and_normalise),
    *(count_ngrams, constant_node),
)
