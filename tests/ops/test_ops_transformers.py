"""Attention in all its forms, rotary embeddings, and the fused layers of com.microsoft."""

import numpy as np

from ops_cases import (
    bools,
    case,
    floats,
    given,
    grid,
    i64,
    integers,
    microsoft,
    onnxruntime,
    reference,
    same_as,
    suite,
    widened,
)

BATCH, HEADS, SIZE = 2, 4, 16
HIDDEN = HEADS * SIZE
ANGLES = floats(20, SIZE // 2, low=-3, high=3)
TABLES = np.cos(ANGLES), np.sin(ANGLES)


def i32(*values):
    return np.array(values, np.int32)


def sequences(length, *sizes, batch=BATCH):
    return [floats(batch, length, size, seed=seed) for seed, size in enumerate(sizes)]


def cache(length, heads=HEADS, batch=BATCH):
    return [floats(batch, heads, length, SIZE, seed=seed) for seed in (5, 6)]


@suite
def test_attention_with_masks_caches_and_shared_heads():
    q = floats(BATCH, HEADS, 3, SIZE)
    allowed = bools(BATCH, 1, 3, 5) | np.eye(3, 5, dtype=bool)
    for options in grid(is_causal=[0, 1], scale=[None, 0.4], opset=[23]):
        for key_heads, mask in (
            (4, None),
            (2, allowed),
            (1, floats(3, 5)),
            (2, floats(BATCH, HEADS, 3, 5)),
        ):
            yield case("Attention", q, *cache(5, key_heads), mask, **options)
            past = cache(2, key_heads)
            yield case("Attention", q, *cache(3, key_heads), mask, *past, outputs=3, **options)
    joined = sequences(5, HIDDEN, 2 * SIZE, 14)
    yield case("Attention", *joined, q_num_heads=HEADS, kv_num_heads=2, softcap=0.5, opset=23)
    yield case("Attention", q, *cache(5), None, None, None, i64(5, 2), opset=24)
    yield case("Attention", q, *cache(70), allowed[..., :4], opset=24, oracle=reference)
    yield case("Attention", q, *cache(5), allowed & np.array([[True], [False], [True]]), opset=23)


@suite
def test_attention_with_its_own_projection():
    x, weights, bias = floats(BATCH, 5, 12), floats(12, 3 * HIDDEN), floats(3 * HIDDEN)
    flags = i32([1, 1, 1, 0, 0], [0, 1, 1, 1, 1])
    per_query = (bools(BATCH, 5, 5) | np.eye(5, dtype=bool)).astype(np.int32)
    for options in grid(num_heads=[HEADS], unidirectional=[0, 1]):
        for mask in (None, i32(5, 2), i32(5, 4, 0, 0), flags[[0, 0]], per_query):
            yield microsoft("Attention", x, weights, bias, mask, **options, stored=(1, 2))
        yield microsoft(
            "Attention", x, weights, bias, None, np.stack(cache(3)), outputs=2, **options
        )
        yield microsoft(
            "Attention", x, weights, bias, None, None, floats(1, HEADS, 5, 5), **options
        )
    for mask in (i32(5, 4, 1, 2), flags):
        options = {"num_heads": HEADS, "mask_filter_value": -2.0, "scale": 0.1}
        yield microsoft("Attention", x, weights, bias, mask, **options)
    yield microsoft("Attention", x, weights, bias, flags, num_heads=HEADS, unidirectional=1)
    yield microsoft("Attention", x, weights, bias, num_heads=2, qkv_hidden_sizes=[72, 72, 48])
    packed = integers(12, 3 * HIDDEN, dtype=np.int8, low=-63, high=63)
    for scale in (np.float32(0.01), floats(3 * HIDDEN, low=0.01, high=0.02)):
        tokens, zeros = integers(BATCH, 5, 12, dtype=np.uint8), np.zeros(scale.shape, np.int8)
        operands = tokens, packed, bias, np.float32(0.01), scale, flags, np.uint8(120), zeros
        yield microsoft("QAttention", *operands, num_heads=HEADS, stored=(1, 2))


@suite
def test_multi_head_attention():
    name, bias = "MultiHeadAttention", floats(3 * HIDDEN)
    q, k, v = sequences(3, HIDDEN, HIDDEN, HIDDEN)
    for options in grid(num_heads=[HEADS], unidirectional=[0, 1]):
        yield microsoft(name, q, k, v, **options)
        yield microsoft(name, q, k, v, bias, i32([1, 1, 0], [1, 0, 1]), **options)
        yield microsoft(name, q, k, v, None, i32(3, 1), floats(BATCH, 1, 3, 3), **options)
        for length in (1, 3):
            step = q[:, :length], k[:, :length], v[:, :length]
            yield microsoft(name, *step, bias, None, None, *cache(4), outputs=3, **options)
    yield microsoft(name, q, *sequences(7, HIDDEN, 24), floats(2 * HIDDEN + 24), num_heads=HEADS)
    yield microsoft(name, q, *cache(7), num_heads=HEADS, scale=0.3)
    yield microsoft(name, q, *cache(7), bias, num_heads=HEADS)
    halves = [x.astype(np.float16) for x in (q, k, v)]
    none_left = i32([0, 0, 0], [1, 0, 1])
    yield microsoft(name, *halves, None, none_left, num_heads=HEADS, oracle=widened(np.float16))
    apart = same_as(microsoft(name, q, k, v, num_heads=HEADS))
    heads = [x.reshape(BATCH, 3, HEADS, SIZE) for x in (q, k, v)]
    yield microsoft(name, np.stack(heads, 3), num_heads=HEADS, oracle=apart)
    yield microsoft(name, q, np.stack(heads[1:], 3), num_heads=HEADS, oracle=apart)


def grouped(length, past, totals, *more, is_packed=False, **options):
    """`length` new tokens, a cache with room for `past`, and each sample's total length."""
    batch = len(totals)
    q, k, v = sequences(length, HIDDEN, 2 * SIZE, 2 * SIZE, batch=batch)
    new = (np.concatenate([q, k, v], 2), None, None) if is_packed else (q, k, v)
    earlier = cache(past, 2, batch) if past is not None else (None, None)
    lengths = i32(*totals) - 1, np.int32(max(totals))
    heads = {"num_heads": HEADS, "kv_num_heads": 2, "outputs": 3}
    return microsoft("GroupQueryAttention", *new, *earlier, *lengths, *more, **{**heads, **options})


@suite
def test_group_query_attention():
    steps = ((5, None, [5, 5]), (5, 0, [5]), (1, 6, [7]), (3, 4, [7]), (1, 6, [7, 7]))
    for step in steps:
        yield grouped(*step)
        yield grouped(*step, is_packed=True, scale=0.5, softcap=0.8)
        yield grouped(*step, local_window_size=3)
        yield grouped(*step, smooth_softmax=1)
        for interleaved in (0, 1):
            yield grouped(*step, *TABLES, do_rotary=1, rotary_interleaved=interleaved)
        length, _, totals = step
        positions = integers(len(totals), length, low=0, high=9)
        if length == 1:
            yield grouped(*step, *TABLES, positions, do_rotary=1)
        yield grouped(*step, None, None, None, floats(1, HEADS, length, totals[0]), floats(HEADS))
    # Caches with spare room, and samples of different lengths. What lies past a length is free.
    for step in ((1, 9, [4]), (3, 9, [3, 3]), (1, 6, [7, 3]), (1, 9, [2, 6]), (2, 9, [6])):
        yield grouped(*step, *TABLES, do_rotary=1, outputs=3)
    yield grouped(5, None, [5, 3])
    fixed = grouped(1, 9, [4])
    fixed.operands[6] = np.int32(9)
    yield fixed
    yield grouped(4, None, [4], causal=0)
    halves = grouped(3, 4, [7], *TABLES, do_rotary=1, oracle=widened(np.float16))
    halves.operands = [
        x.astype(np.float16) if x.dtype == np.float32 else x for x in halves.operands
    ]
    yield halves


@suite
def test_rotary_embeddings():
    positions = integers(BATCH, 3, low=0, high=19)
    for interleaved in (0, 1):
        for x in (floats(BATCH, 3, HIDDEN), floats(BATCH, HEADS, 3, SIZE)):
            for width in (SIZE, 8):
                tables = [table[:, : width // 2] for table in TABLES]
                options = {
                    "interleaved": interleaved,
                    "num_heads": HEADS,
                    "rotary_embedding_dim": width % SIZE,
                }
                yield case("RotaryEmbedding", x, *tables, positions, opset=23, **options)
                yield case(
                    "RotaryEmbedding", x, *(t[positions] for t in tables), opset=23, **options
                )
                yield microsoft("RotaryEmbedding", x, positions, *tables, **options)
            yield microsoft("RotaryEmbedding", x, i64(4), *TABLES, interleaved=interleaved)


@suite
def test_fused_normalisations():
    x, gamma, beta, bias = floats(2, 3, 10), *(floats(10, seed=seed) for seed in range(3))
    for skip in (floats(2, 3, 10, seed=1), floats(1, 3, 10), floats(3, 10)):
        yield microsoft("SkipLayerNormalization", x, skip, gamma, epsilon=0.01)
        yield microsoft("SkipLayerNormalization", x, skip, gamma, beta, bias, outputs=(0, 3))
        yield microsoft("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, outputs=(0, 3))
    yield case("SimplifiedLayerNormalization", x, gamma, epsilon=0.1, outputs=2)
    yield case("SimplifiedLayerNormalization", x, x[0], axis=1)
    ids, segments = (integers(2, 5, dtype=np.int32, low=0, high=high) for high in (8, 1))
    tables = floats(9, 10), floats(7, 10)
    mask = i32([1, 1, 1, 0, 0], [1, 1, 1, 1, 1])
    name = "EmbedLayerNormalization"
    yield microsoft(name, ids, None, *tables, None, gamma, beta, outputs=2)
    yield microsoft(name, ids, segments, *tables, floats(2, 10), gamma, beta, mask, outputs=3)
    yield microsoft(name, ids, None, *tables, None, gamma, beta, None, ids[:1] % 7, outputs=2)


@suite
def test_group_norm_in_both_layouts():
    """ONNX Runtime has it only on GPUs."""
    x, gamma, beta = floats(2, 6, 3, 5), floats(6), floats(6, seed=1)
    (plain,) = onnxruntime(case("GroupNormalization", x, gamma, beta, num_groups=3, epsilon=0.01))
    for activation, y in enumerate((plain, plain / (1 + np.exp(-plain)))):
        for channels_last, order in enumerate(((0, 1, 2, 3), (0, 2, 3, 1))):
            options = {
                "groups": 3,
                "epsilon": 0.01,
                "activation": activation,
                "channels_last": channels_last,
            }
            oracle = given(y.transpose(order))
            yield microsoft("GroupNorm", x.transpose(order), gamma, beta, **options, oracle=oracle)


@suite
def test_fused_activations_and_products():
    x, bias = floats(2, 3, 10, low=-6, high=6), floats(10)
    yield microsoft("Gelu", x)
    yield microsoft("BiasGelu", x, bias)
    yield microsoft("FastGelu", x)
    yield microsoft("FastGelu", x, bias)
    yield microsoft("QuickGelu", x)
    yield microsoft("QuickGelu", x, alpha=1.0)
    (gate,) = onnxruntime(case("Gelu", (x + bias)[..., 5:]))
    yield microsoft("BiasSplitGelu", x, bias, oracle=given((x + bias)[..., :5] * gate))
    a, b = floats(3, 3, 3, 3), floats(3, 3, 3, 3, seed=1)
    for options in grid(transA=[0, 1], transB=[0, 1], transBatchA=[0, 1], transBatchB=[0, 1]):
        yield microsoft("FusedMatMul", a, b, alpha=0.25, **options)


@suite
def test_fused_layers_of_diffusion_models():
    """ONNX Runtime has these only on GPUs too."""
    x, gamma, beta, bias = floats(2, 3, 5, 6), *(floats(6, seed=seed) for seed in range(3))
    first, last = (0, 3, 1, 2), (0, 2, 3, 1)
    yield microsoft("BiasAdd", x[0], bias, x[1], oracle=given(x[0] + bias + x[1]))
    weights, window = floats(6, 2, 3, 3), {"group": 2, "pads": [1, 0, 0, 1]}
    (y,) = onnxruntime(case("Conv", x.transpose(first), weights.transpose(first), bias, **window))
    yield microsoft("NhwcConv", x, weights, bias, **window, oracle=given(y.transpose(last)))
    for skip in (floats(*x.shape, seed=1), floats(2, 1, 1, 6), floats(2, 6)):
        total = x + bias + (skip if skip.ndim == 4 else skip[:, None, None])
        (y,) = onnxruntime(
            case("GroupNormalization", total.transpose(first), gamma, beta, num_groups=2)
        )
        options = {
            "groups": 2,
            "activation": 0,
            "outputs": 2,
            "oracle": given(y.transpose(last), total),
        }
        yield microsoft("SkipGroupNorm", x, gamma, beta, skip, bias, **options)
