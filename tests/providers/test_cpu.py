"""The CPU provider's kernels at sizes that leave parts of vectors, panels, blocks and chunks.

Each family runs with every instruction set that this processor has, on several thread counts.
"""

import functools
import itertools
import json
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from browser_cases import WASM, run_folders
from cpu_cases import (
    EXACT,
    FAMILIES,
    FOR_BYTES,
    attentions,
    available_instruction_sets,
    byte_convolutions,
    byte_matmuls,
    byte_recurrences,
    coded_infinities,
    coded_matmuls,
    convolutions,
    depthwise_convolutions,
    dequantised_products,
    dilated_convolutions,
    functions,
    image_norms,
    integer_products,
    matmuls,
    paired_convolutions,
    planar_convolutions,
    samples,
    single,
    tiled_convolutions,
    whole_numbers,
)
from leak_cases import leaky_sequences, mask_counts, non_finite_windows, outliers
from support import (
    CPU,
    check_case,
    is_sanitized,
    output_y,
    random_floats,
    refusal,
    run,
    save_array,
    save_model,
    tenon,
    tenon_json,
    write_case,
)

# Three threads divide no block evenly, and seven are more than some kernels have tasks for.
THREADS = (3,) if is_sanitized() else (1, 3, 7)  # the sanitizers are slow


@pytest.fixture(scope="module")
def cases_of(tmp_path_factory):
    @functools.cache
    def write(family):
        folder = tmp_path_factory.mktemp(family.__name__)
        return [write_case(folder / str(number), *case) for number, case in enumerate(family())]

    return write


def families_and_instruction_sets():
    return [
        pytest.param(family, isa, id=f"{family.__name__}-{isa}")
        for isa, family in itertools.product(available_instruction_sets(), FAMILIES)
        if isa not in FOR_BYTES or family in (byte_matmuls, byte_convolutions, byte_recurrences)
    ]


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize(("family", "isa"), families_and_instruction_sets())
def test_cpu_kernels_are_right_at_awkward_sizes(cases_of, family, isa, threads):
    flags = ("--set", f"cpu.isa={isa}", "--threads", threads, *FAMILIES[family])
    check_case(cases_of(family), CPU, *flags)


def in_wasm(family):
    """The products and functions have code of their own there, so they are always tested."""
    is_quick = family in (
        matmuls,
        integer_products,
        byte_matmuls,
        convolutions,
        non_finite_windows,
        functions,
    )
    marks = [] if is_quick else [pytest.mark.full]
    return pytest.param(family, marks=marks, id=family.__name__)


@pytest.mark.browser
@pytest.mark.parametrize("family", list(map(in_wasm, FAMILIES)))
def test_wasm_kernels_are_right_at_awkward_sizes(browser, cases_of, family):
    results = run_folders(browser, cases_of(family), WASM)
    assert [f"{each['name']}: {each['message']}" for each in results if not each["passed"]] == []


def test_cpu_runs_the_attention_cases_as_one_kernel(cases_of):
    for case in cases_of(attentions):
        assert tenon_json("bench", case, *CPU.flags, "--runs", 1)["dispatches"] == 1


def test_cpu_picks_the_widest_instruction_set():
    (device,) = tenon_json("devices", *CPU.flags)["providers"]
    assert available_instruction_sets()[-1] in device["device"]


# Only the request for AMX is counted: 158 is arch_prctl.
REFUSES_AMX = """long write(int, const void *, unsigned long);
long syscall(long number) { if (number == 158) write(2, "asked\\n", 6); return -1; }"""


def test_cpu_asks_for_amx_only_to_use_it_and_does_without_if_refused(cases_of, tmp_path):
    if "amx" not in available_instruction_sets() or is_sanitized():
        pytest.skip("needs AMX, and a tool with no sanitizer")
    run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "refuses.so", input=REFUSES_AMX)

    def requests(family):
        command = ("test", *cases_of(family), *CPU.flags, "--threads", 1, *EXACT)
        return tenon(*command, env={"LD_PRELOAD": str(tmp_path / "refuses.so")}).stderr.count(
            "asked"
        )

    assert [requests(matmuls), requests(byte_matmuls)] == [0, 1]


def kernel_names(case, *flags):
    trace = case / "trace.json"
    tenon("run", case, *CPU.flags, "--profile", trace, *flags)
    return {event["name"] for event in json.loads(trace.read_text())["traceEvents"]}


@pytest.mark.parametrize(
    ("family", "kernels"),
    [
        (byte_matmuls, {"matmul_int8"}),
        (byte_convolutions, {"conv_int8"}),
        (dequantised_products, {"matmul_int8", "conv_int8"}),
        (coded_matmuls, {"matmul_4bit", "matmul_8bit"}),
        (coded_infinities, {"matmul_4bit", "matmul_8bit"}),
        (tiled_convolutions, {"winograd_2x2"}),
        (planar_convolutions, {"planar_conv"}),
        (dilated_convolutions, {"winograd_2x2"}),
        (depthwise_convolutions, {"depthwise_lines"}),
        (paired_convolutions, {"winograd_1d"}),
        (leaky_sequences, {"winograd_1d"}),
        (image_norms, {"image_norm"}),
        (samples, {"samples"}),
        (mask_counts, {"winograd_2x2"}),
        (outliers, {"winograd_2x2"}),
        (non_finite_windows, {"winograd_2x2"}),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_cpu_runs_each_case_by_the_kernels_that_it_is_there_for(cases_of, family, kernels):
    used = [kernel_names(case) & kernels for case in cases_of(family)]
    assert [number for number, names in enumerate(used) if not names] == []
    assert set.union(*used) == kernels


@pytest.mark.parametrize(
    ("value", "kernel"),
    [(0, "conv"), (1, "winograd_2x2"), (2, "winograd_2x2"), (4, "winograd_4x4")],
)
def test_cpu_convolves_by_the_method_that_it_is_told(cases_of, value, kernel):
    assert kernel in kernel_names(cases_of(tiled_convolutions)[0], f"--set=cpu.winograd={value}")


@pytest.mark.parametrize(
    "isa", [isa for isa in available_instruction_sets() if isa not in FOR_BYTES]
)
def test_cpu_large_tiles_are_right_but_for_their_rounding(cases_of, isa):
    flags = ("--set", f"cpu.isa={isa}", "--set", "cpu.winograd=4", "--threads", 3)
    check_case(cases_of(tiled_convolutions), CPU, *flags, *FAMILIES[tiled_convolutions])
    check_case(cases_of(non_finite_windows), CPU, *flags, "--atol", 0.01)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_cpu_gives_the_same_bits_outside_the_windows_of_a_bad_pixel(in_tmp_path, bad):
    x = random_floats(1, 32, 20, 21)
    constants = {"w": random_floats(32, 32, 3, 3)}
    model = save_model(single("Conv", {"x": x}, None, constants, pads=[1] * 4)[0])
    expected = output_y(model, "--input", save_array(x))
    x[0, 5, 7, 10] = bad
    actual = output_y(model, "--input", save_array(x))
    assert not (np.abs(actual[..., 6:9, 9:12]) < 1e20).any()
    actual[..., 6:9, 9:12] = expected[..., 6:9, 9:12]
    assert_array_equal(actual, expected)


def test_cpu_reports_a_bad_index_in_a_sum_of_rows(tmp_path):
    model, inputs, _ = next(samples())
    inputs["i"][4, 5] = 50
    case = write_case(tmp_path, model, inputs, [np.zeros((9, 1, 16), np.float32)])
    assert "index 50 is out of range for an axis of size 50" in refusal("bench", case, *CPU.flags)


def test_cpu_keeps_four_bit_weights_packed(tmp_path):
    k, n = 512, 256
    constants = {"w": np.zeros((n, k // 32, 16), np.uint8), "s": np.ones((n, k // 32), np.float32)}
    sizes = {"K": k, "N": n, "block_size": 32, "domain": "com.microsoft"}
    case = write_case(
        tmp_path, *single("MatMulNBits", {"x": whole_numbers(1, k)}, None, constants, **sizes)
    )
    report = tenon_json("bench", case, *CPU.flags, "--runs", 1)
    assert report["weight_bytes"] == sum(array.nbytes for array in constants.values())
    assert report["scratch_bytes"] == 0


def test_cpu_takes_no_more_threads_than_its_affinity_allows():
    core = min(os.sched_getaffinity(0))
    report = tenon_json("devices", *CPU.flags, preexec_fn=lambda: os.sched_setaffinity(0, {core}))
    assert "1 thread)" in report["providers"][0]["device"]


@pytest.mark.parametrize(
    ("setting", "choices"),
    [
        ("cpu.isa=mmx", "must be baseline"),
        ("cpu.speed=high", "cpu.isa="),
        ("cpu.winograd=3", "0, 2 or 4"),
    ],
)
def test_cpu_refuses_an_unknown_setting_with_the_choices(setting, choices):
    assert choices in refusal("devices", *CPU.flags, "--set", setting)
