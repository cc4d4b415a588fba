"""An operator's inner sums, scores and scalings stay in float32, wherever its kernels are cut.

Each case's result fits float16, and some value on the way to it does not.
"""

import numpy as np
import pytest
from onnx import helper

from ops_cases import case, floats, given, i64, microsoft, widened, write
from support import check_case, tenon, write_case

LARGE = 40000


def near(value, *shape, seed=0):
    return (value * floats(*shape, low=0.9, high=1, seed=seed)).astype(np.float16)


def rotated_far(length, stored=(6,), **options):
    """A step or a prompt whose RoPE tables take the queries to several times float16's range."""
    query = floats(1, length, 32, low=-LARGE, high=LARGE, dtype=np.float16)
    key, value = (floats(1, length, 16, low=low, dtype=np.float16) for low in (-1, 0.5))
    past = near(1, 1, 1, 3 if length == 1 else 0, 16)
    total = length + past.shape[2]
    table = near(4, total, 8)
    operands = query, key, value, past, past, np.int32([total - 1]), np.int32(total)
    heads = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1, "scale": 3e-7, "outputs": 3}
    return microsoft(
        "GroupQueryAttention", *operands, table, table, **heads, **options, stored=stored
    )


def cases():
    image, weights = near(100, 1, 32, 24, 24), near(3.2, 32, 32, 3, 3)
    yield case("AveragePool", near(LARGE, 1, 4, 6, 6), kernel_shape=[3, 3])
    yield case("Conv", image, weights, near(-60000, 32), stored=(1, 2))
    yield case("Conv", near(100, 1, 4, 5, 5), near(100, 4, 1, 3, 3), near(-60000, 4), group=4)
    yield case(
        "ConvTranspose", near(200, 1, 2, 3), near(200, 2, 3, 3), near(-60000, 3), strides=[3]
    )
    yield case("Gemm", near(100, 128, 128), near(100, 128, 128), alpha=0.01, stored=(1,))
    yield case("Gemm", near(30, 128, 128), near(30, 128, 128), near(-60000, 128), stored=(1, 2))
    yield case("Gemm", near(100, 1, 8), near(100, 8, 4), near(-LARGE, 4), beta=2.0, stored=(1,))
    yield microsoft("FusedMatMul", near(100, 2, 5, 16), near(100, 2, 16, 3), alpha=0.01)
    yield case("Sum", near(LARGE, 9), near(LARGE, 9, seed=1), near(-LARGE, 9))
    yield case("Einsum", near(300, 3, 4), near(300, 4, 5), near(0.001, 5, 2), equation="ij,jk,kl")
    rows, ones = near(LARGE, 1, 2, 8), near(1, 8)
    yield microsoft("SkipLayerNormalization", rows, rows, ones, ones)
    yield microsoft("SkipSimplifiedLayerNormalization", rows, rows, ones)
    signs = np.float16([[1] + [0] * 7])
    yield case("LayerNormalization", signs, near(LARGE, 8), near(-LARGE, 8) * signs[0])
    updates = np.float16([LARGE, LARGE, -LARGE])
    yield case("ScatterElements", near(1, 2), i64(1, 1, 1), updates, reduction="add")
    x = near(LARGE, 1, 3, 16)
    tiny = {"num_heads": 2, "scale": 1e-9}
    columns = np.concatenate([near(1, 16, 32), near(0.01, 16, 16)], 1)
    yield microsoft("Attention", x, columns, near(1, 48), stored=(1, 2), **tiny)
    bias = np.concatenate([near(LARGE, 32), -x[0, 0]])
    yield microsoft("MultiHeadAttention", x, x, x, bias, **tiny)
    small, turn = near(1, 1, 3, 16), np.full((3, 8), 0.7, np.float16)
    lengths = None, None, np.int32([2]), np.int32(3)
    options = {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1, "scale": 1e-5, "outputs": 3}
    yield microsoft("GroupQueryAttention", x * 1.5, small, small, *lengths, turn, turn, **options)
    for length in (1, 18):  # a soft cap or a sink keeps attention from fusing
        for more in ({}, {"softcap": 30.0}, {"smooth_softmax": 1}):
            yield rotated_far(length, **more)
    yield rotated_far(18, stored=(6, 7, 8))  # known tables let a GPU keep the queries in float16
    offsets, mask = np.zeros((1, 2, 2, 2), np.float16), near(4, 1, 1, 2, 2)
    yield case("DeformConv", near(LARGE, 1, 1, 2, 2), near(0.1, 1, 1, 1, 1), offsets, None, mask)
    for size, options in ((6, {}), (8, {}), (8, {"softcap": 30.0})):
        q, k, v = (near(200, 1, 2, 5, size, seed=seed) for seed in range(3))
        yield case("Attention", q, k, v, opset=23, scale=1e-4, **options)


# Each reads the result `y0` in a way that moves the cut between kernels.
READERS = {
    "alone": [],
    "twice": [("Neg", ["y0"]), ("Abs", ["y0"])],
    "into_a_reduction": [("ReduceMax", ["y0"])],
    "into_another_operator": [("Softsign", ["y0"])],
}


def with_readers(one, readers):
    model, _ = one.build()
    nodes = [helper.make_node(name, reads, [f"z{at}"]) for at, (name, reads) in enumerate(readers)]
    one.nodes = [model.graph.node[0], *nodes]
    return one


def write_large_halves(parent, readers):
    folders = []
    for name in readers:
        for number, one in enumerate(with_readers(each, READERS[name]) for each in cases()):
            expected = widened(np.float16)(one)
            assert all(np.isfinite(result).all() for result in expected), one
            folder = parent / f"{one.operator}-{number}-{name}"
            folders.append(write_case(folder, *one.build(), expected))
    return folders


@pytest.mark.slow_shaders
@pytest.mark.parametrize("passes", ["1", "0"])
def test_a_result_that_fits_float16_is_finite_and_right(provider, passes, tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_PASSES", passes)
    check_case(write_large_halves(tmp_path, READERS if passes == "1" else ["alone"]), provider)


def test_a_weight_beside_an_attention_sink_does_not_round_to_zero(provider, tmp_path):
    zeros, values, sink = near(0, 1, 1, 16), near(LARGE, 1, 1, 16), np.float16([20])
    operands = zeros, zeros, values, None, None, np.int32([0]), np.int32(1), *[None] * 4, sink
    result = (values.astype(float) / (1 + np.exp(20))).astype(np.float16)
    expected = given(result, zeros[None], values[None])
    heads = {"num_heads": 1, "kv_num_heads": 1}
    one = microsoft("GroupQueryAttention", *operands, **heads, outputs=3, oracle=expected)
    tenon("test", write(one, tmp_path), "--atol", "0", *provider.flags)


def padded_prompt(junk, room, **options):
    """Two tokens, and three of padding whose keys and values are junk. It gives the tokens' Y."""
    query, key, value = (near(1, 1, 5, 16, seed=seed) for seed in range(3))
    key[:, 2:] = value[:, 2:] = junk
    past, table = near(1, 1, 1, room, 16), np.full((8, 8), 0.7, np.float16)
    operands = query, key, value, past, past, np.int32([1]), np.int32(5), table, table
    heads = {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1}
    one = microsoft("GroupQueryAttention", *operands, **heads, **options, outputs=3, opset=9)
    one.nodes = [
        one.build()[0].graph.node[0],
        helper.make_node("Slice", ["y0"], ["tokens"], starts=[0], ends=[2], axes=[1]),
    ]
    model, feed = one.build()
    with np.errstate(over="ignore"):
        expected = widened(np.float16)(one)[-1]
    assert np.isfinite(expected).all()
    del model.graph.output[:-1]  # the caches, whose padding may hold anything
    return model, feed, [expected]


def test_padding_that_is_not_finite_does_not_reach_a_prompts_tokens(provider, tmp_path):
    prompts = [
        padded_prompt(60000, room=0),  # which the rotation takes past float16's range
        padded_prompt(60000, room=0, smooth_softmax=1),
        padded_prompt(60000, room=8),
        padded_prompt(np.nan, room=0),
    ]
    check_case([write_case(tmp_path / str(at), *one) for at, one in enumerate(prompts)], provider)
