"""On real WebNN a graph gives the right values or is declined, whatever its attributes and data."""

import importlib
import zlib

import numpy as np
import pytest

from browser_cases import run_folders
from fault_cases import check_faults, write_faults
from ops_cases import case, f32, floats, given, graph_case, i64, integers, reference, write
from support import ROOT, write_case
from test_cases import CASES
from test_float16_range import write_large_halves
from webnn_graphs import random_graph
from webnn_support import WEBNN

pytestmark = pytest.mark.browser

# Outside the full tests, one in this many of the operators' own cases runs.
SHARE = 32
NAN, INF = np.nan, np.inf


def is_declined(result):
    return result["outcome"] == "refused" and "provider webnn declines it" in result["message"]


def run_cases(browser, cases, folder):
    """The faults, and the number of cases that were declined."""
    browser.url(folder)
    folders = [write(each, folder / str(number)) for number, each in enumerate(cases)]
    faults, declined = [], 0
    for each, result in zip(cases, run_folders(browser, folders, WEBNN), strict=True):
        is_right = each.refusal in result["message"] if each.refusal else result["passed"]
        if not is_right and is_declined(result):
            declined += 1
        elif not is_right:
            faults.append(f"{each}\n    {result['outcome']}: {result['message']}")
    return faults, declined


def cases_of_every_operator():
    for path in sorted((ROOT / "tests" / "ops").glob("test_ops_*.py")):
        for test in vars(importlib.import_module(path.stem)).values():
            yield from getattr(test, "make_cases", list)()


@pytest.mark.parametrize("share", [SHARE, pytest.param(1, marks=pytest.mark.full)])
def test_cases_of_every_operator_pass_or_are_declined(webnn_browser, share, tmp_path):
    cases = [c for c in cases_of_every_operator() if zlib.crc32(f"nn {c}".encode()) % share == 0]
    faults, declined = run_cases(webnn_browser, cases, tmp_path)
    assert not faults, "\n".join(faults)
    assert declined < len(cases) / 4


def test_each_fault_in_the_data_is_reported_with_its_node(webnn_browser, tmp_path):
    webnn_browser.url(tmp_path)
    folders = write_faults(tmp_path)
    results = run_folders(webnn_browser, folders, WEBNN)
    judged = [pair for pair in zip(folders, results, strict=True) if not is_declined(pair[1])]
    check_faults(judged)
    assert len(judged) > 0.9 * len(folders)


def test_a_result_that_fits_float16_is_finite_and_right(webnn_browser, tmp_path):
    webnn_browser.url(tmp_path)
    results = run_folders(webnn_browser, write_large_halves(tmp_path, ["alone"]), WEBNN)
    assert not [f"{each['name']}: {each['message']}" for each in results if not each["passed"]]


def test_hard_graphs_give_the_recorded_outputs(webnn_browser):
    results = zip(CASES, run_folders(webnn_browser, CASES, WEBNN), strict=True)
    faults = {case.name: each["message"] for case, each in results if not each["passed"]}
    # Trees compare floats by their bits, which WebNN cannot do, so another provider must run them.
    assert "provider webnn declines it" in faults.pop("ml_tree_classifier")
    assert not faults


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 1000), marks=pytest.mark.full)]
)
def test_random_graphs_give_the_values_of_onnx_runtime(webnn_browser, seeds, tmp_path):
    webnn_browser.url(tmp_path)
    folders = [write_case(tmp_path / str(seed), *random_graph(seed)) for seed in seeds]
    results = run_folders(webnn_browser, folders, WEBNN)
    faults = [f"{each['name']}: {each['message']}" for each in results if not each["passed"]]
    assert not faults, "\n".join(faults)


# ---- What WebNN leaves open, or Chromium gets wrong. None of these may be declined.


def with_nans(*shape, seed=0):
    """Long enough for vector instructions, in whose lanes NaN may fare differently."""
    x = floats(*shape, low=-3, high=3, seed=seed)
    x.ravel()[seed :: 11 + seed] = NAN
    return x


def nan_is_passed_on():
    x, y = with_nans(9, 37), with_nans(9, 37, seed=2)
    sparse = floats(37, 37)
    np.fill_diagonal(sparse[:30], NAN)
    for operator, function in (("Max", np.maximum), ("Min", np.minimum)):
        yield case(operator, x, y, oracle=given(function(x, y)))
        yield case(operator, x, f32(0.5), stored=(1,), oracle=given(function(x, f32(0.5))))
        for axis in (0, 1):
            best = function.reduce(sparse, axis, keepdims=True)
            yield case(f"Reduce{operator}", sparse, i64(axis), stored=(1,), oracle=given(best))
            yield case(f"Arg{operator}", sparse, axis=axis, oracle=reference)
    for operator in ("Relu", "Exp", "Sqrt", "Sigmoid", "Tanh", "Erf", "Cosh", "HardSwish"):
        yield case(operator, x, oracle=reference)
    for operator in ("Softmax", "LogSoftmax"):
        yield case(operator, sparse, oracle=reference)
    image = sparse.reshape(1, 1, 37, 37)
    windows = np.lib.stride_tricks.sliding_window_view(image, (2, 2), (2, 3))
    yield case("MaxPool", image, kernel_shape=[2, 2], oracle=given(windows.max((4, 5))))
    yield case("AveragePool", image, kernel_shape=[2, 2], oracle=given(windows.mean((4, 5))))
    yield case("Conv", image, np.ones((1, 1, 2, 2), np.float32), oracle=given(windows.sum((4, 5))))
    scaled = np.clip(image * f32(2, -3).reshape(1, 2, 1, 1), 0, 1)
    operands = (image, f32(2, -3).reshape(2, 1, 1, 1), np.float32(0), np.float32(1))
    text = "c = Conv(x0, x1); y = Clip(c, x2, x3)"
    yield graph_case(text, *operands, stored=(1, 2, 3), oracle=given(scaled))


def the_lowest_float_stays_finite():
    """Attention masks are made with it."""
    yield case("Mul", f32(0, 1), np.finfo(np.float32).min, stored=(1,))


def a_key_that_where_hides_may_hold_anything():
    text = """keys = Transpose<perm = [0, 2, 1]>(x1); scores = MatMul(x0, keys);
        masked = Where(x3, scores, x4); shares = Softmax(masked); y = MatMul(shares, x2)"""
    q, k, v = floats(2, 7, 8), floats(2, 9, 8, seed=1), floats(2, 9, 8, seed=2)
    k[:, 0], k[:, 4, 5], k[:, 8, 0] = NAN, INF, -INF
    seen = np.arange(9) % 4 != 0
    weights = np.exp(q @ k[:, seen].transpose(0, 2, 1))
    mixed = given(weights / weights.sum(-1, keepdims=True) @ v[:, seen])
    for hidden in (-INF, -3e38):
        yield graph_case(text, q, k, v, seen, np.float32(hidden), stored=(4,), oracle=mixed)


def roots_and_powers_reach_infinity():
    yield case("Sqrt", f32(3e38, INF, 4))
    yield case("Pow", f32(1e20, -1e20, 2), np.float32(5))


def computed_weights_keep_infinity_apart_from_nan():
    for dtype in (np.float32, np.float16):
        x = floats(1, 1, 9, 37).astype(dtype)
        x[0, 0, 1, 3], x[0, 0, 4, 9], x[0, 0, 7, 20], x[0, 0, 7, 21:23] = INF, -INF, NAN, INF
        x[0, 0, 2, 30:32] = np.finfo(dtype).max
        weights = np.array([[1, 1], [-1, 1]], dtype).reshape(2, 1, 1, 2)
        left, right = x[..., :-1], x[..., 1:]
        with np.errstate(all="ignore"):
            sums = np.concatenate([left + right, right - left], axis=1)
        yield case("Conv", x, weights, oracle=given(sums))


def bounds_leave_the_operator_before_them_alone():
    x, weights = floats(1, 4, 3, 3, low=-4, high=4), floats(4, 1, 3, 3)
    for first in (
        "Conv<group = 4, pads = [1, 1, 1, 1]>(x0, x1)",
        "MaxPool<kernel_shape = [2, 2]>(x0)",
        "Relu(x0)",
    ):
        for low, high in ((0, 6), (0, 1), (0, INF), (2, INF), (-3, -1)):
            operands = (x, weights, np.float32(low), np.float32(high))
            yield graph_case(f"t = {first}; y = Clip(t, x2, x3)", *operands, stored=(1, 2, 3))


def padding_is_no_part_of_a_maximum():
    yield case("MaxPool", floats(1, 2, 5, 5, high=-0.1), kernel_shape=[2, 3], pads=[1, 2, 1, 0])


def floats_saturate_in_integers():
    x = f32(NAN, INF, -INF, 3e9, -3e9, 2**31 - 128, -1.7, 300.7)
    low, high = -(2**31), 2**31 - 1
    words = np.array([0, high, low, high, low, 2**31 - 128, -1, 300], np.int32)
    yield case("Cast", x, to=6, oracle=given(words))
    yield case("Cast", x, to=2, oracle=given(words.astype(np.uint8)))
    longs = i64(0, 2**63 - 1, -(2**63), 3 * 10**9, -3 * 10**9, 2**31 - 128, -1, 300)
    yield case("Cast", x, to=7, oracle=given(longs))


def integer_division_truncates_and_wraps():
    a, b = np.int32([7, -7, 5, -(2**31)]), np.int32([2, 2, 6, -1])
    yield case("Div", a, b, oracle=given(np.int32([3, -3, 0, -(2**31)])))
    yield case("Mod", a, b, fmod=1, oracle=given(np.int32([1, -1, 5, 0])))


def quantised_sums_stay_exact_past_24_bits():
    a, b = (integers(*shape, dtype=np.uint8, low=200) for shape in ((64, 1031), (1031, 300)))
    sums = given(a.astype(np.int32) @ b.astype(np.int32))
    yield case("MatMulInteger", a, b, oracle=sums)
    yield case("MatMulInteger", a, b, stored=(1,), oracle=sums)
    x, weights = (integers(*s, dtype=np.uint8, low=200) for s in ((2, 140, 5, 5), (4, 70, 3, 3)))
    yield case("ConvInteger", x, weights, np.uint8(3), group=2, stored=(1, 2), oracle=reference)


def a_weight_of_over_128_mib_is_cut_up():
    table = (np.arange(33 << 20, dtype=np.int32) % 1009).astype(np.float32).reshape(-1, 256)
    rows = i64(0, 70000, len(table) - 1)
    yield case("Gather", table, rows, stored=(0,), oracle=given(table[rows]))


def scatters_take_repeated_and_negative_indices():
    data, indices, updates = f32(1, 2, 3, INF), i64(1, 1, -4), f32(8, 8, 6)
    yield case("ScatterElements", data, indices, updates, oracle=given(f32(6, 8, 3, INF)))
    summed = given(f32(7, 18, 3, INF))
    yield case("ScatterElements", data, indices, updates, reduction="add", oracle=summed)


def a_reshaped_integer_is_not_overwritten():
    text = "n = Neg(x0); t = Sub(n, x0); r = Reshape(t, x1); p = Mul(r, x2); y = Gather(p, t)"
    for dtype in (np.int32, np.int64):
        x, factors = (integers(*shape, dtype=dtype, low=-5, high=5) for shape in ((2, 6), (12,)))
        expected = given((-2 * x.ravel() * factors)[-2 * x])
        yield graph_case(text, x, i64(12), factors, stored=(1,), oracle=expected)


def a_transposed_weight_keeps_its_order_when_reshaped():
    text = "t = Transpose(x1); r = Reshape(t, x2); y = Add(x0, r)"
    yield graph_case(text, floats(6, 2), floats(4, 3), i64(6, 2), stored=(1, 2))


def ranks_above_the_limits_are_taken_in_steps():
    shape = (2, 3, 2, 2, 3, 2, 2, 3)
    x = floats(*shape)
    yield case("Transpose", x, perm=[7, 5, 3, 1, 6, 4, 2, 0])
    yield case("ReduceSum", x, i64(1, 4, 5), stored=(1,))
    yield case("Concat", x, x, axis=6)
    ones = i64(*[1] * 8)
    yield case("Slice", floats(*[3] * 8), ones, ones * 3, stored=(1, 2))
    yield case("Less", floats(2, 1, 2, 1, 3, 1, 2, 1), floats(1, 3, 1, 2, 1, 2, 1, 3))
    yield case("Gather", floats(7), integers(*shape, low=-7, high=6))
    yield case("MatMul", floats(2, 1, 2, 1, 3, 2, 4), floats(1, 3, 1, 2, 1, 4, 2))


def missing_functions_are_accurate():
    """Each result is divided by the true one, so that small ones count as much as large ones."""
    sizes = np.geomspace(1e-12, 1e12, 97, dtype=np.float32)
    x = np.concatenate([-sizes, sizes])
    for operator in ("Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"):
        function = getattr(np, operator.replace("A", "arc").lower())
        with np.errstate(all="ignore"):
            true = function(x.astype(np.float64)).astype(np.float32)
        kept = np.isfinite(true) & (true != 0)
        text = f"f = {operator}(x0); q = Div(f, x1); one = Div(x1, x1); y = Sub(q, one)"
        yield graph_case(text, x[kept], true[kept], oracle=given(np.zeros_like(true[kept])))


@pytest.mark.parametrize(
    "make_cases",
    [
        nan_is_passed_on,
        the_lowest_float_stays_finite,
        a_key_that_where_hides_may_hold_anything,
        roots_and_powers_reach_infinity,
        computed_weights_keep_infinity_apart_from_nan,
        bounds_leave_the_operator_before_them_alone,
        padding_is_no_part_of_a_maximum,
        floats_saturate_in_integers,
        integer_division_truncates_and_wraps,
        quantised_sums_stay_exact_past_24_bits,
        pytest.param(a_weight_of_over_128_mib_is_cut_up, marks=pytest.mark.full),
        scatters_take_repeated_and_negative_indices,
        a_reshaped_integer_is_not_overwritten,
        a_transposed_weight_keeps_its_order_when_reshaped,
        ranks_above_the_limits_are_taken_in_steps,
        missing_functions_are_accurate,
    ],
)
def test_mapping(webnn_browser, make_cases, tmp_path):
    assert run_cases(webnn_browser, list(make_cases()), tmp_path) == ([], 0)
