"""The WebGPU kernels on matrix units, in naga's dialect and in Dawn's.

lavapipe has units of 8 x 8 x 8, and takes seconds to compile each such kernel.
"""

import sys

import numpy as np
import pytest
from onnx import helper

from decoder_cases import dequantised, n_bits
from device_loss import shim_environment
from kernel_cases import HALO_TILES, PAIR_HALO_TILES, PAIR_TILES, UNIT_TILES, Graph
from support import (
    DEPS,
    ROOT,
    WEBGPU,
    check_case,
    make_model,
    random_floats,
    run,
    save_array,
    save_model,
    tenon,
    write_case,
)

pytestmark = pytest.mark.library

SMALLEST = f"webgpu.tile={UNIT_TILES[4]}"
PAIRS = f"webgpu.tile={PAIR_TILES[0]}"
HALF = 1e-3  # a float16 result is rounded by up to half of this
full = pytest.mark.full


def on_naga(folder, settings, error, *flags):
    check_case(folder, WEBGPU, "--set", settings, "--max-error", error, *flags)


def on_dawn(folder, settings, error, old="", new=""):
    run(sys.executable, ROOT / "tools" / "fetch.py", DEPS, "native-dawn")
    command = (sys.executable, "-m", "on_dawn", settings, error, old, new, folder)
    run(*command, env=shim_environment(folder))


def names_in(dump):
    return sorted(path.name.rsplit("_", 1)[0] for path in dump.glob("*.wgsl"))


def kernels_run(runner, folder, settings, error, *spoiling):
    """Checks a case with the units on, and gives the names of the kernels that it compiled."""
    (dump := folder / "kernels").mkdir()
    runner(folder, f"webgpu.matrix_units=1,webgpu.dump={dump},{settings}", error, *spoiling)
    return names_in(dump)


def check_on_units(runner, folder, settings, error):
    names = kernels_run(runner, folder, settings, error)
    assert not {"matmul", "conv", "attention"} & set(names)
    assert (
        sum(name.endswith(("_units", "_pairs")) for name in names) > 1
    )  # one is the device's check


def convolution(g):
    """More rows, columns and depth than any tile has, with a remainder in each."""
    x, weights = g.input(2, 16, 9, 8), g.weight(132, 16, 3, 3)
    g.add("Relu", g.add("Conv", x, weights, g.weight(132), pads=[1] * 4))
    return g


DIALECTS = pytest.mark.parametrize("runner", [on_naga, on_dawn])


@pytest.mark.parametrize("runner", [pytest.param(on_naga, marks=full), on_dawn])
def test_a_convolution(runner, tmp_path):
    check_on_units(runner, convolution(Graph(np.float16)).write(tmp_path), SMALLEST, HALF)


@pytest.mark.parametrize(
    "tile", [pytest.param(tile, marks=() if tile == UNIT_TILES[4] else full) for tile in UNIT_TILES]
)
def test_every_tile_sums_in_float32(tile, tmp_path):
    """The operands are exact in float16, so rounding them loses nothing."""
    g = convolution(Graph(np.float16))
    for arrays in (g.inputs, g.weights):
        arrays.update({name: x.astype(np.float32) for name, x in arrays.items()})
    settings = f"webgpu.tile={tile},webgpu.parts={1 + tile % 2}"
    names = kernels_run(on_naga, g.write(tmp_path), settings, 1e-5, "--precision=float16")
    assert "conv_units" in names and "conv" not in names


def run_on_pairs(model, inputs, tile, folder):
    flags = [f"--input={save_array(x, folder / f'{name}.npy')}" for name, x in inputs.items()]
    flags += ["--set", f"webgpu.matrix_units=1,webgpu.tile={tile},webgpu.dump={folder}"]
    tenon("run", save_model(model, folder / "m"), *WEBGPU.flags, *flags, "--output-dir", folder)
    return np.load(folder / "y.npy")


@pytest.mark.parametrize(
    "tile", [pytest.param(tile, marks=() if tile == PAIR_TILES[0] else full) for tile in PAIR_TILES]
)
def test_pairs_keep_the_accuracy_of_float32_over_its_whole_range(tile, tmp_path):
    """Each result is judged alone, against the size of its own terms."""
    x, w = random_floats(40, 72), random_floats(72, 44, seed=1)
    x[:8] *= np.float32([[1e-30], [1e-12], [1e-6], [1e-3], [1e4], [1e9], [1e20], [0]])
    w[:, :6] *= np.float32([1e-7, 1e-4, 1e3, 1e6, 1e12, 0])
    x[20, :36] *= 1e10  # and the weights pick the small half
    x[20, 36:] *= 1e-10
    w[:36, 20] = 0
    x[21] *= np.logspace(-8, 8, 72, dtype=np.float32)
    w[:, 21] *= np.logspace(8, -8, 72, dtype=np.float32)
    x[22, 5], x[23, 6], w[7, 30] = np.inf, np.nan, -np.inf
    inputs = {"x": x, "w": w}
    y = run_on_pairs(
        make_model(helper.make_node("MatMul", inputs, ["y"]), inputs), inputs, tile, tmp_path
    )
    assert names_in(tmp_path) == ["matmul_pairs", "matmul_units"]  # the second is the check
    x, w = x.astype(np.float64), w.astype(np.float64)
    with np.errstate(invalid="ignore"):
        terms = x[:, :, None] * w
        expected, sizes = terms.sum(1), np.abs(terms).sum(1)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(y[~is_finite], expected[~is_finite])
    assert np.all(np.abs(y[is_finite] - expected[is_finite]) <= 5e-7 * sizes[is_finite] + 1e-37)


@full
def test_pairs_take_windows_and_quantised_weights(tmp_path):
    g = convolution(Graph())
    g.add("Conv", g.input(1, 3, 11, 9), g.weight(10, 3, 3, 2), strides=[2, 1], pads=[1] * 4)
    n_bits(g, g.input(19, 352), 352, 132)
    check_on_units(on_naga, g.write(tmp_path), f"{PAIRS},webgpu.parts=2", 1e-6)


@pytest.mark.parametrize(
    "tile", [pytest.param(tile, marks=() if tile == HALO_TILES[0] else full) for tile in HALO_TILES]
)
def test_taps_along_a_line_share_a_tile(tile, tmp_path):
    g = Graph(np.float16)
    x, weights = g.input(2, 32, 3, 133), g.weight(40, 32, 2, 3)
    g.add("Conv", x, weights, g.weight(40), pads=[1, 2, 0, 0], strides=[2, 1])
    check_on_units(
        on_naga, g.write(tmp_path), f"webgpu.tile={tile},webgpu.parts={1 + tile % 2}", HALF
    )
    assert any("TAPS = 3" in path.read_text() for path in tmp_path.glob("kernels/conv*"))


@full
@pytest.mark.parametrize("tile", PAIR_HALO_TILES)
def test_pairs_with_a_halo_keep_faint_pixels_beside_bright_ones(tile, tmp_path):
    x, w = random_floats(1, 16, 3, 140), random_floats(20, 16, 3, 3, seed=1)
    x[..., 10:20] *= 1e9
    x[..., 40:60] *= 1e-9
    x[..., 100:110] = 0
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    expected, sizes = (np.einsum("nchwij,ocij->nohw", f(windows), f(w)) for f in (np.array, np.abs))
    node = helper.make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4)
    y = run_on_pairs(make_model(node, {"x": x}, {"w": w}), {"x": x}, tile, tmp_path)
    assert any("TAPS = 3" in path.read_text() for path in tmp_path.glob("conv_pairs*"))
    assert np.all(np.abs(y - expected) <= 2e-5 * sizes)


def bytes_like(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


@pytest.mark.parametrize(
    ("left", "right", "channels", "results", "is_symmetric"),
    [
        (np.uint8, np.int8, 16, 48, True),
        pytest.param(np.int8, np.int8, 32, 16, False, marks=full),
        pytest.param(np.uint8, np.uint8, 12, 20, False, marks=full),
        pytest.param(np.int8, np.int8, 3, 7, True, marks=full),
    ],
)
def test_an_integer_convolution_is_exact(left, right, channels, results, is_symmetric, tmp_path):
    inputs = {"x": bytes_like(left, 2, channels, 7, 6)}
    zeros = np.zeros(results, right) if is_symmetric else bytes_like(right, results, seed=2)
    weights = {"w": bytes_like(right, results, channels, 3, 3), "xz": left(57), "wz": zeros}
    x = np.pad(inputs["x"].astype(np.int32) - 57, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    w = weights["w"].astype(np.int32) - zeros.reshape(-1, 1, 1, 1)
    node = helper.make_node("ConvInteger", ["x", *weights], ["y"], pads=[1] * 4)
    expected = [np.einsum("nchwij,ocij->nohw", windows, w)]
    case = write_case(tmp_path, make_model(node, inputs, weights), inputs, expected)
    check_on_units(on_naga, case, f"{SMALLEST},webgpu.parts={1 + channels // 32}", 0)


@full
def test_integer_sums_past_the_bits_of_float32_stay_exact(tmp_path):
    x, w = bytes_like(np.uint8, 40, 1200) | 0xF0, bytes_like(np.uint8, 1200, 16, seed=1) | 0xF0
    model = make_model(helper.make_node("MatMulInteger", ["x", "w"], ["y"]), {"x": x}, {"w": w})
    case = write_case(tmp_path, model, {"x": x}, [x.astype(np.int32) @ w.astype(np.int32)])
    check_on_units(on_naga, case, SMALLEST, 0)


@full
@DIALECTS
def test_awkward_operands(runner, tmp_path):
    g = Graph(np.float16)
    g.add("MatMul", g.input(2, 19, 131), g.input(2, 131, 21))
    g.add("Conv", g.input(1, 6, 11, 9), g.weight(10, 3, 3, 2), group=2, strides=[2, 1])
    g.add("Conv", g.input(2, 3, 11, 9), g.weight(24, 3, 5, 5), strides=[2, 2], pads=[2] * 4)
    g.add("ConvTranspose", g.input(1, 8, 5, 6), g.weight(8, 4, 2, 2), strides=[2, 2])
    check_on_units(runner, g.write(tmp_path), SMALLEST, HALF)


@full
@pytest.mark.parametrize("tile", UNIT_TILES[1:3])
def test_quantised_weights_are_decoded_into_the_tiles(tile, tmp_path):
    g = Graph(np.float16)
    x = g.input(19, 352)
    n_bits(g, x, 352, 132)
    n_bits(g, x, 352, 100, bits=8, zero_points="packed")
    dequantised(g, x, 352, 300, np.uint8, 0, False)
    check_on_units(on_naga, g.write(tmp_path), f"webgpu.tile={tile}", HALF)


def attention(folder, head, values, mask=None, scale=1, **attributes):
    shapes = {"q": (1, 2, 37, head), "k": (1, 2, 45, head), "v": (1, 2, 45, values)}
    inputs = {
        name: random_floats(*shape, dtype=np.float16, seed=seed)
        * np.float16(1 if name == "v" else scale)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    q, k, v = (x.astype(np.float64) for x in inputs.values())
    is_seen = np.tri(37, 45, dtype=bool) if attributes.get("is_causal") else True
    if mask is not None:
        inputs["mask"] = is_seen = mask
    scores = np.where(is_seen, q @ k.swapaxes(2, 3) / np.sqrt(head), -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    expected = weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    model = make_model(helper.make_node("Attention", inputs, ["y"], **attributes), inputs, opset=23)
    return write_case(folder, model, inputs, [expected.astype(np.float16)])


@pytest.mark.parametrize("runner", [on_naga, pytest.param(on_dawn, marks=full)])
def test_causal_attention(runner, tmp_path):
    check_on_units(runner, attention(tmp_path, 12, 20, is_causal=1), "webgpu.cores=132", HALF)


@full
@pytest.mark.parametrize("cores", [1, 132])
@pytest.mark.parametrize(("head", "values"), [(8, 8), (32, 36)])
def test_attention_in_each_blocking_with_rows_that_see_nothing(tmp_path, head, values, cores):
    mask = np.random.default_rng(0).random((37, 45)) < 0.5
    mask[3], mask[:, 30:] = False, False
    check_on_units(on_naga, attention(tmp_path, head, values, mask), f"webgpu.cores={cores}", HALF)


@full
def test_scores_past_the_range_of_float16_are_not_rounded(tmp_path):
    check_on_units(on_naga, attention(tmp_path, 16, 16, scale=300), "webgpu.cores=132", HALF)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("fn load_left", "fn lost", id="does not compile"),
        pytest.param("(left, right, added);", "(left, right, Sums());", id="is wrong", marks=full),
    ],
)
def test_the_portable_kernel_takes_over_from_one_that(old, new, tmp_path):
    case = convolution(Graph(np.float16)).write(tmp_path)
    assert {"conv_units", "conv"} <= set(kernels_run(on_dawn, case, SMALLEST, HALF, old, new))
