"""Attention in its spellings, and decoders whose caches are fed back."""

import itertools

import ml_dtypes
import numpy as np

from random_graphs.builder import BOOL, F16, F32, I32, I64, at_run, is_fixed, merge, most, require
from random_graphs.recipes import maps, products, rows

HEAD_SIZES = (4, 8, 8, 16, 16, 20, 32, 64, 6, 80)
QUERIES = (1, 1, 1, 2, 3, 4, 5, 9, 17, 40, 70)
KEYS = (1, 2, 3, 7, 16, 17, 33, 65, 130, 300, 1100)


def mask_for(g, dims, may_hide_all):
    """Which keys are seen."""
    dims, hides_half = [*g.narrowed(dims[:-1]), dims[-1]], g.chance(0.3)

    def make(run):
        seen = g.data.random(at_run(dims, run)) < 0.6
        seen[..., : seen.shape[-1] // 2] &= not hides_half
        seen[..., -1] = True
        return seen & (g.data.random((*seen.shape[:-1], 1)) >= 0.25 * may_hide_all)

    return g.per_run(make, BOOL, 0.5)


def masked(g, scores, may_hide_all):
    kind = g.one_of("bias", "add", "add", "where", "where", "scale")
    if kind in ("bias", "scale"):
        dims = g.narrowed(scores.dims)
        other = g.leaf(dims, scores.dtype) if kind == "bias" else g.constant(0.5, scores.dtype)
        return g.op("Add" if kind == "bias" else "Mul", scores, other, is_masked=True)
    seen = mask_for(g, scores.dims, may_hide_all)
    # A fused sum does not overflow where one of float16 would, so several masks must fit.
    lowest = ml_dtypes.finfo(scores.dtype).min / (4 if scores.dtype == F16 else 1)
    hidden = g.constant(g.one_of(-np.inf, -1e4, lowest, lowest), scores.dtype)
    if kind == "where" and g.chance(0.5):
        return g.op("Where", g.op("Not", seen), hidden, scores, is_masked=True)
    if kind == "where":
        return g.op("Where", seen, scores, hidden, is_masked=True)
    bias = g.op("Where", seen, g.constant(0, scores.dtype), hidden, is_masked=True)
    return g.op("Add", *g.sample([scores, bias], 2), is_masked=True)


def spelt_attention(g, q, k, v):
    factor, place = q.dims[-1] ** -0.5, g.one_of("query", "both", "scores", "divided")
    k = g.op("Transpose", k, perm=[*range(k.rank - 2), k.rank - 1, k.rank - 2])
    if place == "both":
        q, k = (g.op("Mul", x, g.constant(factor**0.5, x.dtype)) for x in (q, k))
    elif place == "query":
        q = g.op("Mul", q, g.constant(factor, q.dtype))
    scores = g.op("MatMul", q, k)
    if place == "scores":
        scores = g.op("Mul", scores, g.constant(factor, q.dtype))
    elif place == "divided":
        scores = g.op("Div", scores, g.constant(1 / factor, q.dtype))
    may_hide_all = g.chance(0.3) and q.dtype == F32  # in float16, a mask rounds the scores away
    for _ in range(g.one_of(0, 1, 1, 1, 2, 3)):
        scores = masked(g, scores, may_hide_all)
    shares = g.op("Softmax", scores, axis=-1, is_masked=True)
    if g.chance(0.2) or shares.finite_share < 1:
        shares = g.op("Where", g.op("IsNaN", shares), g.constant(0, q.dtype), shares)
    return g.op("MatMul", shares, v)


def attention_on_any(g):
    q = g.real(lambda x: x.rank >= 2 and x.count < 5000 and is_fixed(x.dims[-1]))
    require(not q.is_empty)
    batch, keys = g.narrowed(q.dims[:-2]), g.size(KEYS[:7])
    k, v = (g.operand([*batch, keys, n], q.dtype) for n in (q.dims[-1], g.choice(HEAD_SIZES)))
    spelt_attention(g, q, k, v)


def lone_attention(g):
    dtype, head = g.float_type(), g.one_of(*HEAD_SIZES, 128, 256)
    batch, groups, shared = g.size((1, 1, 2)), g.randint(1, 2), g.one_of(1, 1, 2, 3)
    queries, keys = g.size(QUERIES), g.size(KEYS[: -1 if head > 32 else None])
    if head <= 32 and g.chance(0.15):  # so many keys that workgroups share them
        queries, keys = g.randint(1, 4), g.size((1025, 1100, 1500))
    q = g.input([batch, groups * shared, queries, head], dtype, "plain")
    k, v = (g.input([batch, groups, keys, n], dtype, "plain") for n in (head, g.one_of(head, 12)))
    if g.opset < 23 or g.chance(0.3):
        y = spelt_attention(g, q, *(repeated(g, x, shared) for x in (k, v)))
    else:
        seen = g.maybe(g.per_run(lambda r: g.data.random(at_run([queries, keys], r)) < 0.8, BOOL))
        options = {"scale": g.maybe(0.2), "softcap": g.maybe(3.0, 0.2), "is_causal": g.flag()}
        y = g.op("Attention", q, k, v, seen, **options)
    maps.finish(g, y)


def repeated(g, x, times):
    """Each head several times over."""
    if times == 1:
        return x
    batch, heads, _, size = x.dims
    wide = g.op("Expand", g.op("Unsqueeze", x, axes=[2]), g.constant([1, 1, times, 1, 1], I64))
    return g.reshape(wide, [batch, heads * times, -1, size])


def split_heads(g, x, size):
    return g.op("Transpose", g.reshape(x, [0, 0, -1, size]), perm=[0, 2, 1, 3])


def join_heads(g, x):
    return g.reshape(g.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, -1])


def project(g, layer, x, width):
    y = layer(x, width)
    return g.op("Add", y, g.weight([width], x.dtype)) if g.chance(0.3) else y


def encoder(g):
    """Self- or cross-attention behind projections, which may be merged."""
    dtype, heads, head = g.float_type(), g.randint(1, 4), g.choice(HEAD_SIZES)
    batch, depth = g.size((1, 1, 2)), g.one_of(8, 30, 64, 160, 288)
    x = g.input([batch, g.size(QUERIES), depth], dtype, "plain")
    other = g.input([batch, g.size(KEYS[:8]), depth], dtype, "plain") if g.chance(0.3) else x
    layer = products.any_layer(g, dtype)
    q, k, v = (
        project(g, products.any_layer(g, dtype) if g.chance(0.1) else layer, source, heads * head)
        for source in (x, other, other)
    )
    if g.chance(0.3):
        is_causal = g.maybe(1, 0.4 * (other is x))
        y = g.op("ms.MultiHeadAttention", q, k, v, num_heads=heads, unidirectional=is_causal)
    else:
        y = join_heads(g, spelt_attention(g, *(split_heads(g, z, head) for z in (q, k, v))))
    maps.finish(g, layer(y, depth))


class Decoder:
    """Like layers, run on a prompt and then on single tokens."""

    def __init__(self, g):
        self.g, self.dtype = g, g.float_type()
        g.runs = g.randint(3, 4)
        self.groups, self.shared = g.randint(1, 2), g.one_of(1, 2, 3)
        self.head = g.one_of(16, 16, 32, 64)
        self.is_fused = g.chance(0.6)
        self.batch, first = g.one_of(1, 1, 1, 2), g.one_of(0, 0, 0, 3, 30, 255)
        prompt = 1 if first else g.one_of(1, 2, 5, 18)
        is_chunked = self.batch == 1 and g.chance(0.2)
        tokens = [prompt, *(g.randint(1, 5) if is_chunked else 1 for _ in range(g.runs - 1))]
        self.ends = list(itertools.accumulate(tokens, initial=first))
        self.tokens = merge(tokens)
        angles = g.data.uniform(0, 6, (self.ends[-1] + 1, self.head // 2))
        self.tables = [g.constant(wave(angles), self.dtype) for wave in (np.cos, np.sin)]
        self.positions = g.given(
            np.tile(np.arange(*span), (self.batch, 1)) for span in itertools.pairwise(self.ends)
        )
        self.lasts = g.given(np.full(self.batch, end - 1, I32) for end in self.ends[1:])
        g.guard(self.positions, len(angles))
        g.guard(self.lasts, self.ends[-1])
        self.total = g.given(np.array(end, I32) for end in self.ends[1:])

    def past(self):
        dims = [self.batch, self.groups, merge(self.ends[:-1]), self.head]
        return self.g.leaf(dims, self.dtype, fixed_chance=0)

    def rotated(self, x, spelling):
        g = self.g
        if spelling == "operator" and g.opset >= 23:
            return g.op("RotaryEmbedding", x, *self.tables, self.positions)
        if spelling == "operator":
            return g.op("ms.RotaryEmbedding", x, self.positions, *self.tables)
        rows_at = [g.op("Gather", table, self.positions) for table in self.tables]
        cos, sin = (g.op("Unsqueeze", g.op("Concat", y, y, axis=-1), axes=[1]) for y in rows_at)
        low, high = g.op("Split", x, axis=-1, num_outputs=2, results=2)
        turned = g.op("Concat", g.op("Neg", high), low, axis=-1)
        return g.op("Add", g.op("Mul", x, cos), g.op("Mul", turned, sin))

    def fused(self, q, k, v, pasts):
        g = self.g
        options = {"num_heads": self.groups * self.shared, "kv_num_heads": self.groups}
        options.update(scale=g.maybe(0.2, 0.3), softcap=g.maybe(4.0, 0.1))
        options.update(local_window_size=g.maybe(g.one_of(2, 16), 0.2))
        tables = self.tables if g.chance(0.6) else []
        if tables:
            options.update(do_rotary=1, rotary_interleaved=g.flag())
        if g.chance(0.2):
            q, k, v = g.op("Concat", q, k, v, axis=-1), None, None
        operands = (q, k, v, *pasts, self.lasts, self.total, *tables)
        return g.op("ms.GroupQueryAttention", *operands, results=3, **options)

    def spelt(self, q, k, v, pasts):
        g = self.g
        q, k, v = (split_heads(g, x, self.head) for x in (q, k, v))
        if g.chance(0.2):
            q, k = rows.rms_norm(g, q), rows.rms_norm(g, k)
        if spelling := g.one_of(None, "operator", "spelt"):
            q, k = self.rotated(q, spelling), self.rotated(k, spelling)
        if g.opset >= 23 and g.chance(0.3):
            y, *presents = g.op("Attention", q, k, v, None, *pasts, results=3)
        else:
            presents = [g.op("Concat", *pair, axis=2) for pair in zip(pasts, (k, v), strict=True)]
            y = spelt_attention(g, q, *(repeated(g, x, self.shared) for x in presents))
        return join_heads(g, y), *presents

    def layer(self, x):
        g, width = self.g, self.groups * self.head
        layer, pasts = products.any_layer(g, self.dtype), [self.past(), self.past()]
        normed = rows.rms_norm(g, x)
        q, k, v = (project(g, layer, normed, n) for n in (width * self.shared, width, width))
        y, *presents = (self.fused if self.is_fused else self.spelt)(q, k, v, pasts)
        g.fed_back.update({a.name: b.name for a, b in zip(pasts, presents, strict=True)})
        g.outputs += presents
        x = g.op("Add", x, layer(y, x.dims[-1]))
        if g.chance(0.4):
            normed = rows.rms_norm(g, x)
            gate = maps.spelt_activation(g, layer(normed, 128))
            x = g.op("Add", x, layer(g.op("Mul", gate, layer(normed, 128)), x.dims[-1]))
        return x


def decoder(g):
    model = Decoder(g)
    depth = g.one_of(32, 64, 160, 288) if most(model.tokens) < 10 else 64
    if g.chance(0.3):
        table, tokens = g.weight([50, depth], model.dtype), [model.batch, model.tokens]
        x = g.op("Gather", table, g.indices(tokens, 50))
    else:
        x = g.input([model.batch, model.tokens, depth], model.dtype, "plain")
    structure = g.getstate()
    for _ in range(g.one_of(1, 1, 1, 2, 3, 4)):
        g.setstate(structure)  # the same choices, but other weights
        x = model.layer(x)


RECIPES = (attention_on_any,)
BLOCKS = (*[lone_attention, encoder] * 2, *[decoder] * 3)
