"""Sorts, scans, scatters, suppression and recurrent layers that many workgroups share."""

import dataclasses

import numpy as np
import pytest

from kernel_cases import compile_for
from ops_cases import case, check_cases, f32, floats, given, i64, integers
from support import WEBGPU, write_case
from test_ops_recurrent import layer
from test_ops_sampling import crowded_boxes

EVERYTHING = i64(2**63 - 1)


def top_k(x, k, axis=-1, largest=1):
    """Judged by NumPy's stable sort, which puts NaN above every number."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    expected = given(np.take_along_axis(x, order, axis), order)
    return case(
        "TopK", x, i64(k), axis=axis, largest=largest, outputs=2, stored=(1,), oracle=expected
    )


def with_odd_numbers(x):
    odd = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    x = x.copy()
    x.flat[::7] = np.resize(odd, x.flat[::7].size)
    return x


def sorts():
    yield top_k(with_odd_numbers(floats(2, 9001).round(2)), 9001, largest=0)
    yield top_k(integers(3, 1100, 2, low=-2, high=2) * 2**31, 70, axis=1)


def more_sorts():
    yield top_k(floats(300_000), 50)
    yield top_k(floats(70_000).round(3), 1500)
    for length in (1, 2, 5, 1023, 1024, 1025, 8192, 8193):
        yield top_k(with_odd_numbers(floats(5, length)), (length + 1) // 2)
    yield top_k(floats(700, 3), 3)
    rising = np.sort(floats(2, 20_000))
    rising[1, 9 * 1024 - 1] = 2  # only one border between runs is out of order
    yield top_k(rising, 20_000, largest=0)
    yield top_k(rising, 30, largest=0)
    for dtype in (np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64):
        extremes = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
        x = np.concatenate([integers(1300, dtype=dtype), extremes])
        yield top_k(x, x.size, largest=int(x.dtype.kind == "u"))
    for dtype in (np.float16, np.float64):
        yield top_k(with_odd_numbers(floats(1300, dtype=dtype)), 1300)
    yield case("Unique", integers(20_000, low=-300, high=300), outputs=4)


def scans():
    yield case("CumSum", integers(2, 20_001, low=-(2**40), high=2**40), i64(1)[0], stored=(1,))


def more_scans():
    yield case("CumSum", floats(4100, 2, low=0), i64(0)[0], reverse=1, exclusive=1, stored=(1,))
    yield case("NonZero", floats(600, 1001) > 0.9)


def suppressions():
    boxes, scores = crowded_boxes(2, 1300, 40), floats(2, 2, 1300).round(2)
    yield case("NonMaxSuppression", boxes, scores, EVERYTHING, f32(0.3), f32(-0.8))


def more_suppressions():
    name = "NonMaxSuppression"
    boxes, scores = crowded_boxes(1, 9000, 90), floats(1, 2, 9000)
    yield case(name, boxes, scores, i64(700), f32(0.2), stored=(2,))
    yield case(name, boxes, scores, i64(400), f32(0), f32(0.9), stored=(2,))
    yield case(name, boxes[:, :600], with_odd_numbers(scores[..., :600]), i64(99), f32(0), f32(0))
    yield case(name, boxes, scores + np.float32([[2], [0]]), i64(50), f32(0.5), f32(1.5))
    # Each box overlaps only its neighbours, so its fate hangs on all those before it.
    starts = np.arange(700, dtype=np.float32)
    chain = np.stack([0 * starts, starts, 0 * starts + 1, starts + 2], 1)[None]
    yield case(name, chain, -starts[None, None], EVERYTHING, f32(0.2))


def crowded_scatter(dtype, reduction, low, high, order=np.asarray):
    indices = order(integers(3001, 2, low=0, high=4).T).T
    data, updates = (integers(n, 2, low=low, high=high).astype(dtype) for n in (6, 3001))
    expected = data.copy()
    combine = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}[reduction]
    combine.at(expected, (indices, np.arange(2)), updates)
    operands = data, indices, updates
    return case("ScatterElements", *operands, reduction=reduction, oracle=given(expected))


def scatters():
    yield crowded_scatter(np.float32, "add", -9, 9)
    yield crowded_scatter(np.int64, "add", -(2**34), 2**34, np.sort)


def more_scatters():
    for dtype in (np.int32, np.float32, np.int64, np.int8):
        for reduction in ("add", "min", "max"):
            yield crowded_scatter(dtype, reduction, -100, 100)
    yield crowded_scatter(np.float32, "add", -9, 9, np.sort)
    yield crowded_scatter(np.int32, "mul", 3, 3)


def recurrences():
    yield layer("GRU", hidden=171, direction="bidirectional", lengths=(2, 5, 0))


def more_recurrences():
    for operator, hidden in (
        ("LSTM", 141),
        ("LSTM", 144),
        ("GRU", 164),
        ("RNN", 256),
        ("RNN", 257),
    ):
        yield layer(operator, hidden=hidden, direction="reverse", lengths=(4, 5, 1))
    for batch in (1, 6):
        weights = floats(2, 640, 3), floats(2, 640, 160, low=-0.1, high=0.1)
        x = floats(70, batch, 3)
        yield case("LSTM", x, *weights, hidden_size=160, direction="bidirectional", outputs=3)


SHORT = [sorts, scans, suppressions, scatters, recurrences]
LONG = [more_sorts, more_scans, more_suppressions, more_scatters, more_recurrences]


@pytest.mark.parametrize("cases", SHORT + [pytest.param(c, marks=pytest.mark.full) for c in LONG])
def test_results(cases, provider, tmp_path):
    check_cases(list(cases()), provider, tmp_path)


def with_bindings_of(kib):
    return dataclasses.replace(WEBGPU, flags=(*WEBGPU.flags, "--set", f"webgpu.binding_kib={kib}"))


def test_webgpu_sorts_rows_in_turns_if_one_buffer_cannot_hold_them_all(tmp_path):
    check_cases([*sorts(), *suppressions()], with_bindings_of(150), tmp_path / "rows")
    check_cases(list(suppressions()), with_bindings_of(64), tmp_path / "classes")


def test_webgpu_refuses_a_row_whose_sort_fits_no_buffer(tmp_path):
    refused = dataclasses.replace(top_k(floats(5000), 5000), refusal="too long for this device")
    check_cases([refused], with_bindings_of(64), tmp_path)


@pytest.mark.parametrize("cases", SHORT)
def test_nvrtc_compiles_them(cases, tmp_path):
    for number, one in enumerate(cases()):
        folder = write_case(tmp_path / str(number), *one.build())
        assert compile_for(90, folder, may_stop=True) > 0
