"""The WebGPU kernels at awkward sizes, in each of the forms that the provider may choose."""

import numpy as np
import pytest

from kernel_cases import TILE_COUNT, TILE_KINDS, Graph, check
from support import (
    WEBGPU,
    WEBGPU_DEFAULT_LIMITS,
    check_case,
    make_model,
    random_floats,
    tenon,
    tenon_json,
    write_case,
)

pytestmark = pytest.mark.slow_shaders

DEVICES = pytest.mark.parametrize("device", [WEBGPU, WEBGPU_DEFAULT_LIMITS], ids=lambda p: p.id)
# The short tests take a third of them here, and each of them in test_decoder_kernels.py.
TILES = [
    pytest.param(tile, marks=() if tile % 3 == 1 else pytest.mark.full)
    for tile in range(1, TILE_COUNT + 1)
]


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    """More rows, columns and depth than any tile has, with a remainder in each."""
    g = Graph()
    g.add(
        "Relu",
        g.add("Conv", g.input(2, 16, 13, 11), g.weight(132, 16, 3, 3), g.weight(132), pads=[1] * 4),
    )
    g.add("MatMul", g.input(2, 9, 131), g.input(2, 131, 21))
    return g.write(tmp_path_factory.mktemp("products"))


@pytest.mark.parametrize("tile", TILES)
def test_every_tile_multiplies_exactly(products, tile):
    check(products, WEBGPU, f"webgpu.tile={tile},webgpu.parts=1")


@pytest.mark.full
@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("tile", range(1, TILE_COUNT + 1))
def test_every_tile_multiplies_exactly_in_little_memory(products, tile, parts):
    check(products, WEBGPU_DEFAULT_LIMITS, f"webgpu.tile={tile},webgpu.parts={parts}")


def test_a_tile_past_the_last_is_refused(products):
    done = tenon(
        "test", products, *WEBGPU.flags, "--set", f"webgpu.tile={len(TILE_KINDS) + 1}", check=False
    )
    assert done.returncode != 0 and f"tile=0..{len(TILE_KINDS)} " in done.stdout + done.stderr


@DEVICES
@pytest.mark.parametrize("parts", [0, 3])
def test_products_of_every_layout(tmp_path, device, parts):
    g = Graph()
    g.add("Gemm", g.input(70, 5), g.weight(7, 70), g.weight(7), transA=1, transB=1)
    g.add("MatMul", g.input(3, 1, 5, 72), g.weight(2, 72, 8))
    g.add("Conv", g.input(1, 3, 17, 15), g.weight(6, 3, 5, 5), strides=[2, 3], pads=[2, 0, 1, 2])
    g.add("Conv", g.input(2, 72, 7, 7), g.weight(8, 72, 1, 1), strides=[2, 2])
    g.add(
        "Conv", g.input(1, 16, 6, 6), g.weight(12, 8, 3, 3), g.weight(12), group=2, dilations=[2, 1]
    )
    g.add("Conv", g.input(1, 8, 4, 5, 6), g.input(4, 8, 2, 3, 2), pads=[1, 0, 1, 0, 1, 1])
    g.add("Conv", g.input(2, 12, 50), g.weight(8, 12, 7), pads=[3, 3])
    check(g.write(tmp_path), device, f"webgpu.parts={parts}")


@DEVICES
def test_windows_of_every_kind(tmp_path, device):
    g = Graph()
    for channels, multiplier in ((8, 1), (5, 1), (4, 3)):
        weights = g.weight(channels * multiplier, 1, 3, 3)
        g.add(
            "Conv",
            g.add("Tanh", g.input(2, channels, 9, 7)),
            weights,
            group=channels,
            pads=[1] * 4,
            strides=[2, 1],
        )
    g.add("Conv", g.input(1, 4, 12, 12), g.weight(4, 1, 9, 9), group=4, pads=[4] * 4)
    g.add("MaxPool", g.input(1, 8, 9, 9), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    g.add("AveragePool", g.input(1, 3, 4, 5, 6), kernel_shape=[2, 3, 2], pads=[1] * 6)
    check(g.write(tmp_path), device)


@DEVICES
@pytest.mark.parametrize("parts", [0, 3])
def test_rows_of_every_length_and_direction(tmp_path, device, parts):
    g = Graph()
    for shape, axis in (
        ((70, 3), 1),
        ((5, 100), 1),
        ((3, 4999), 1),
        ((2, 8192), 1),
        ((600, 37), 0),
    ):
        x = g.input(*shape)
        g.add("Softmax", x, axis=axis)
        g.add("ArgMax", x, axis=axis)
        g.add("ReduceL1", x, g.fixed([axis]))
    g.add(
        "LayerNormalization", g.add("Add", g.input(7, 384), g.fixed(np.float32(30))), g.weight(384)
    )
    g.add("InstanceNormalization", g.input(2, 3, 41, 43), g.weight(3), g.weight(3))
    g.add("CumSum", g.input(3, 1000), g.fixed(1))
    check(g.write(tmp_path), device, f"webgpu.parts={parts}")


@DEVICES
@pytest.mark.parametrize(("head", "value"), [(8, 4), (64, 64), (80, 72), (256, 256)])
def test_attention_with_ragged_blocks(tmp_path, device, head, value):
    g = Graph()
    mask = np.where(random_floats(37, 70) > 0.5, -np.inf, 0).astype(np.float32)
    scores = g.add(
        "MatMul",
        g.input(2, 3, 37, head),
        g.add("Transpose", g.input(2, 3, 70, head), perm=[0, 1, 3, 2]),
    )
    scaled = g.add("Add", g.add("Mul", scores, g.fixed(np.float32(head**-0.5))), g.given(mask))
    g.add("MatMul", g.add("Softmax", scaled), g.input(2, 3, 70, value))
    folder = g.write(tmp_path / "case")
    check(folder, device)
    assert tenon_json("bench", folder, "--runs", 1, *device.flags)["dispatches"] == 1


@DEVICES
def test_attention_passes_over_the_keys_that_a_mask_hides(tmp_path, device):
    """The first queries see nothing, and one late key is seen by one early query alone."""
    g = Graph()
    mask = np.triu(np.full((150, 170), -np.inf, np.float32), -39)
    mask[70, 161] = 1
    scores = g.add("MatMul", g.input(2, 150, 16), g.input(2, 16, 170))
    shares = g.add("Softmax", g.add("Add", scores, g.given(mask)))
    guarded = g.add("Where", g.add("IsNaN", shares), g.fixed(np.float32(0)), shares)
    g.add("MatMul", guarded, g.input(2, 170, 16))
    folder = g.write(tmp_path / "case")
    check(folder, device)
    assert tenon_json("bench", folder, "--runs", 1, *device.flags)["dispatches"] == 1


@DEVICES
def test_float16_is_stored_narrow_and_summed_wide(tmp_path, device):
    g = Graph(np.float16)
    g.add("MatMul", g.input(5, 4096), g.weight(4096, 12))
    g.add("Conv", g.input(1, 3, 9, 9), g.weight(5, 3, 3, 3))
    g.add("Softmax", g.input(3, 7))
    check(g.write(tmp_path), device, error=1e-3)


SPECIAL = [
    0.0,
    -0.0,
    np.inf,
    -np.inf,
    np.nan,
    1,
    -1,
    0.5,
    -2.5,
    1e-30,
    1e30,
    -1e30,
    88.5,
    -100,
    12345.678,
]
FUNCTIONS = {
    **{
        name: getattr(np, name.lower())
        for name in ("Sqrt", "Exp", "Log", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")
    },
    **{
        f"A{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_functions_are_right_everywhere(tmp_path):
    """To a relative error, also near zero, at the edges of their domains and far out."""
    sweep = np.geomspace(1e-6, 80, 400)
    x = np.concatenate([SPECIAL, sweep, -sweep, 1 + sweep, 1 - sweep]).astype(np.float32)
    a, b = (
        grid.ravel() for grid in np.meshgrid(*[np.float32([*SPECIAL[:9], 3, -7, 40, 41, 1e10])] * 2)
    )
    g = Graph()
    name, first, second = g.given(x), g.given(a), g.given(b)
    expected = []
    for operator, function in FUNCTIONS.items():
        g.add(operator, name)
        expected.append(function(x.astype(np.float64)))
    for operator, function, attributes in (
        ("Pow", np.power, {}),
        ("Mod", np.fmod, {"fmod": 1}),
        ("Max", np.maximum, {}),
        ("Div", np.divide, {}),
    ):
        g.add(operator, first, second, **attributes)
        expected.append(function(a.astype(np.float64), b))
    for operator, function in (("Div", np.divide), ("Sub", np.subtract)):
        g.add(operator, first, first)
        expected.append(function(a, a))
    model = make_model(g.nodes, g.inputs)
    folder = write_case(tmp_path, model, g.inputs, [array.astype(np.float32) for array in expected])
    check_case(folder, WEBGPU, "--rtol", 2e-5, "--atol", 1e-37)


def test_integers_are_exact_at_every_width(tmp_path):
    g = Graph()
    expected = []
    for dtype in (np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64):
        limits = np.iinfo(dtype)
        random = np.random.default_rng(limits.bits)
        a, b = (
            random.integers(limits.min, limits.max, 203, dtype)
            >> random.integers(0, limits.bits - 1, 203).astype(dtype)
            for _ in range(2)
        )
        b[b == 0] = 3
        first, second = g.given(a), g.given(b)
        quotient = (a - np.fmod(a, b)) // b
        for operator, result in (
            ("Sub", a - b),
            ("Mul", a * b),
            ("Div", quotient),
            ("Mod", a % b),
            ("Less", a < b),
            ("Max", np.maximum(a, b)),
        ):
            g.add(operator, first, second)
            expected.append(result)
        g.add("Cast", first, to=1)
        expected.append(a.astype(np.float32))
    folder = write_case(tmp_path, make_model(g.nodes, g.inputs), g.inputs, expected)
    check_case(folder, WEBGPU, "--rtol", 0, "--atol", 0)
