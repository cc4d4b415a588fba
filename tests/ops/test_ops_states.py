"""The operators of hybrid decoders, which carry a state of fixed size from one run to the next."""

import numpy as np
import pytest

from library import Session
from ops_cases import BFLOAT16, NEWEST, case, floats, grid, reference, suite, widened, write
from support import CPU, tenon_json

RULES = ("linear", "gated", "delta", "gated_delta")
KEY, VALUE = 8, 6


def attention(length, rule="gated_delta", heads=(2, 2, 0), dtype=np.float32, batch=2, **options):
    """`heads` are those of the queries, the keys and the values, as the attributes give them."""
    count = heads[2] or heads[1]
    keys = floats(batch, length, heads[1], KEY, seed=1)
    keys /= np.linalg.norm(keys, axis=-1, keepdims=True)
    decay = floats(batch, length, count * options.pop("decays", 1), low=-0.2, high=0, dtype=dtype)
    beta = floats(batch, length, options.pop("betas", count), low=0, dtype=dtype)
    operands = {
        "query": floats(batch, length, heads[0] * KEY, dtype=dtype),
        "key": keys.reshape(batch, length, heads[1] * KEY).astype(dtype),
        "value": floats(batch, length, count * VALUE, dtype=dtype, seed=2),
        "past": floats(batch, count, KEY, VALUE, dtype=dtype),
        "decay": decay if "gated" in rule else None,
        "beta": beta if "delta" in rule else None,
    }
    operands = [options.pop(name, operand) for name, operand in operands.items()]
    counts = dict(zip(("q_num_heads", "kv_num_heads", "v_num_heads"), heads, strict=True))
    options = {"outputs": 2, "opset": NEWEST, "oracle": reference, **counts, **options}
    return case("LinearAttention", *operands, update_rule=rule, **options)


@suite
def test_linear_attention_by_token_and_in_chunks():
    for options in grid(length=(0, 1, 4, 5, 64, 65, 200), rule=RULES, outputs=(2, 3)):
        yield attention(**options)
    for options in grid(length=(1, 37), rule=RULES[1::2], outputs=(2, 3)):
        yield attention(decays=KEY, **options)
    for options in grid(length=(1, 70), heads=((4, 2, 0), (3, 1, 0), (2, 2, 6)), betas=(None, 1)):
        yield attention(**options)
        yield attention(decays=KEY, past=None, scale=0.7, outputs=3, **options)
    yield attention(9, batch=0, outputs=3)


@suite
def test_linear_attention_composes_the_chunks_of_a_long_prompt():
    for options in grid(length=(18 * 64, 18 * 64 + 1), rule=RULES):
        yield attention(batch=1, heads=(1, 1, 0), **options)
    for options in grid(length=(16 * 36, 16 * 71 + 3), rule=RULES[1::2]):
        yield attention(batch=1, heads=(1, 1, 2), decays=KEY, **options)


@suite
def test_linear_attention_with_decays_that_erase_the_state():
    for length, decays in ((3, 1), (100, 1), (100, KEY)):
        steep = floats(2, length, 2 * decays, low=-0.1, high=0)
        steep[0, 1::7], steep[1, 2::30] = -1e6, -np.inf
        yield attention(length, decay=steep)


@suite
def test_a_nan_in_a_prompt_reaches_only_what_depends_on_it():
    names = {"query": 0, "key": 1, "value": 2, "decay": 4, "beta": 5}
    for options in grid(rule=RULES, name=names, decays=(1, KEY)):
        name = options.pop("name")
        operand = attention(20, **options).operands[names[name]]
        if operand is not None:
            operand[1, 9, 1] = np.nan
            yield attention(20, **options, outputs=3, **{name: operand})


@pytest.mark.library
@pytest.mark.slow_shaders
def test_linear_attention_is_stable_when_all_keys_are_alike(provider):
    """Near a beta of 2 the updates swing and cancel, so the error follows the largest element."""
    keys = np.full((2, 128, 2 * KEY), KEY**-0.5, np.float32)
    beta = np.broadcast_to(np.float32([1, 1.9]), (2, 128, 2)).copy()
    made = attention(128, "delta", key=keys, beta=beta)
    model, feed = made.build()
    results = Session(model, provider).run(feed).values()
    for actual, expected in zip(results, reference(made), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=3e-5 * np.abs(expected).max())


@suite
def test_linear_attention_of_narrow_floats_has_a_float32_state():
    for options in grid(length=(1, 70), dtype=(np.float16, BFLOAT16)):
        yield attention(outputs=3, **options)
        yield attention(past=floats(2, 2, KEY, VALUE), **options)
    for length in (2, 70):
        huge = floats(2, length, 2 * VALUE, low=4e4, high=6e4, dtype=np.float16)
        keys = floats(2, length, 2 * KEY, low=1, high=4, dtype=np.float16)
        queries = floats(2, length, 2 * KEY, low=1, high=4, dtype=np.float16)
        operands = {"query": queries, "key": keys, "value": huge}
        state = floats(2, 2, KEY, VALUE)
        yield attention(length, "gated", dtype=np.float16, past=state, scale=1e-6, **operands)


def test_linear_attention_takes_few_kernels_at_any_length(tmp_path):
    def kernels(length):
        folder = write(attention(length, batch=1), tmp_path / str(length))
        return tenon_json("bench", folder, *CPU.flags, "--runs", 1, "--warmup", 0)["dispatches"]

    assert kernels(1) <= 5
    assert kernels(8192) < 2 * kernels(1024) < 200


@suite
def test_linear_attention_refuses_what_does_not_fit():
    yield attention(3, "linear", decay=floats(2, 3, 2), refusal="takes no decay")
    yield attention(3, beta=None, refusal="needs beta")
    yield attention(3, decays=3, refusal="the decay, by heads, has shape [2,2,3,3]")
    yield attention(3, betas=3, refusal="beta, by heads, has shape")
    yield attention(3, heads=(3, 2, 0), refusal="no multiple of 2")
    yield attention(3, heads=(4, 2, 4), refusal="must equal kv_num_heads")
    yield attention(3, heads=(2, 2, 3), refusal="no multiple of 2")
    yield attention(3, v_num_heads=-1, refusal="v_num_heads is -1")
    yield attention(3, past=floats(2, 2, VALUE, KEY), refusal="the past state has shape")
    yield attention(3, key=floats(2, 4, 2 * KEY), refusal="the key, by heads, has shape")
    yield attention(3, value=floats(2, 3, 0), refusal="a value's head is 0")
    yield attention(3, query=floats(2, 2 * KEY), refusal="rank must be 3")


def convolution(length, taps=4, dilation=1, dtype=np.float32, channels=5, **options):
    operands = {
        "x": floats(2, channels, length, dtype=dtype),
        "weight": floats(channels, 1, taps, dtype=dtype),
        "bias": floats(channels, dtype=dtype),
        "past": floats(2, channels, max(taps - 1, 0) * dilation, dtype=dtype, seed=1),
    }
    operands = [options.pop(name, operand) for name, operand in operands.items()]
    oracle = widened(dtype, oracle=reference)
    options = {"outputs": 2, "opset": NEWEST, "oracle": oracle, "stored": (1, 2), **options}
    return case("CausalConvWithState", *operands, dilation=dilation, **options)


@suite
def test_causal_convolution():
    for options in grid(length=(0, 1, 40), taps=(1, 4, 7), dilation=(1, 3)):
        yield convolution(**options)
        yield convolution(bias=None, past=None, activation="silu", stored=(), **options)
    for options in grid(taps=(3, 6), dtype=(np.float16, BFLOAT16)):
        yield convolution(9, activation="swish", **options)
    for taps in (2, 6):
        x, weight = np.full((2, 5, 9), 5e4, np.float16), np.full((5, 1, taps), 2 / taps, np.float16)
        operands = {"x": x, "weight": weight, "bias": np.full(5, -6e4, np.float16)}
        yield convolution(9, taps, dtype=np.float16, **operands)
        special = floats(2, 5, 20)
        special[0, :, 3], special[1, :, 19] = np.nan, np.inf
        yield convolution(20, taps, x=special)


@suite
def test_causal_convolution_refuses_what_does_not_fit():
    yield convolution(3, taps=0, refusal="the kernel's size is 0")
    yield convolution(3, dilation=0, refusal="dilation is 0")
    yield convolution(3, weight=floats(5, 2, 4), refusal="the weight has shape")
    yield convolution(3, bias=floats(4), refusal="the bias has shape")
    yield convolution(3, past=floats(2, 5, 4), refusal="the past state has shape")
    yield convolution(3, x=floats(5, 3), refusal="rank must be 3")
    yield convolution(3, activation="relu", refusal='activation "relu"')
