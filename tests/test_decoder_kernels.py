"""The kernels of a decoder's step: a few rows times weights, packed codes, and a few queries."""

import json
import re

import ml_dtypes
import numpy as np
import pytest

import make_decoder
import support
from kernel_cases import TILE_COUNT, Graph, check, compile_for
from support import WEBGPU, random_floats

RANDOM = np.random.default_rng(0)


def n_bits(g, x, depth, columns, bits=4, block=32, zero_points=None):
    blocks = depth // block
    codes = RANDOM.integers(0, 256, (columns, blocks, block * bits // 8), np.uint8)
    inputs = [x, g.fixed(codes), g.weight(columns * blocks)]
    if zero_points == "packed":
        inputs.append(g.fixed(RANDOM.integers(0, 256, columns * -(-blocks * bits // 8), np.uint8)))
    elif zero_points:
        inputs.append(g.weight(columns * blocks))
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return g.add("MatMulNBits", *inputs, domain="com.microsoft", **sizes)


def dequantised(g, x, depth, columns, dtype, block, has_zero_points):
    """Identity keeps ONNX Runtime from quantising the activations too."""
    limits = ml_dtypes.iinfo(dtype)
    shape = (depth // block, columns) if block else (columns,)
    codes, zeros = (
        RANDOM.integers(limits.min, limits.max + 1, size).astype(dtype)
        for size in ((depth, columns), shape)
    )
    inputs = [g.fixed(codes), g.weight(*shape), *[g.fixed(zeros)] * has_zero_points]
    weights = g.add("DequantizeLinear", *inputs, axis=0 if block else 1, block_size=block)
    return g.add("MatMul", x, g.add("Identity", weights))


def packed_products(folder, rows):
    g = Graph()
    x = g.input(rows, 352)
    g.add("Add", n_bits(g, x, 352, 132), g.input(rows, 132))
    n_bits(g, x, 352, 101, zero_points="packed")
    n_bits(g, x, 352, 100, block=16, zero_points="floats")
    n_bits(g, x, 352, 100, bits=8, zero_points="packed")
    dequantised(g, x, 352, 100, ml_dtypes.int4, 32, True)
    dequantised(g, x, 352, 102, np.int8, 0, False)
    dequantised(g, x, 352, 300, np.uint8, 0, False)
    return g.write(folder)


@pytest.mark.parametrize("rows", [1, 7, 19])
def test_packed_weights_of_every_kind(tmp_path, provider, rows):
    check(packed_products(tmp_path, rows), provider)


def test_a_row_times_packed_weights_is_one_kernel(tmp_path):
    command = ("run", packed_products(tmp_path, 1), *WEBGPU.flags, "--profile", "trace.json")
    done = support.tenon(*command)
    assert re.search(r" 7 +matvec\n.* 7 +in all", done.stdout + done.stderr), done


@pytest.mark.parametrize("tile", range(1, TILE_COUNT + 1))
def test_every_tile_decodes_packed_weights(tmp_path, tile):
    g = Graph()
    n_bits(g, g.input(9, 352), 352, 132, bits=4 + 4 * (tile % 2))
    check(g.write(tmp_path), WEBGPU, f"webgpu.tile={tile},webgpu.parts={1 + tile % 3}")


@pytest.mark.parametrize("cores", [1, 132])
def test_a_few_rows_in_teams_of_every_size(tmp_path, provider, cores):
    g = Graph()
    g.add("Gemm", g.input(1, 2052), g.weight(70, 2052), g.weight(70), transB=1)
    g.add("MatMul", g.input(2, 3, 260), g.weight(260, 520))
    n_bits(g, g.input(1, 4128), 4128, 20)
    n_bits(g, g.input(3, 2080), 2080, 36)
    check(g.write(tmp_path), provider, f"webgpu.cores={cores}")


def gated_layers(folder, rows):
    """As PyTorch's exporter spells them, with an RMS norm in pieces."""
    g = Graph()
    x = g.input(1, rows, 352)
    squares = g.add("ReduceMean", g.add("Mul", x, x), g.fixed([-1]))
    root = g.add("Sqrt", g.add("Add", squares, g.fixed(np.float32(0.25))))
    normed = g.add("Mul", g.weight(352), g.add("Div", x, root))
    for product in (
        lambda: g.add("MatMul", normed, g.weight(352, 70)),
        lambda: g.add("MatMul", x, g.weight(352, 1200)),
        lambda: n_bits(g, normed, 352, 132),
        lambda: n_bits(g, x, 352, 101, zero_points="packed"),
    ):
        gate = product()
        g.add("Sub", g.add("Mul", gate, g.add("Sigmoid", gate)), product())
    return g.write(folder)


@pytest.mark.parametrize(("rows", "cores"), [(1, 1), (1, 132), (2, 132)])
def test_a_lone_row_is_normed_and_gated_in_one_kernel(tmp_path, provider, rows, cores):
    folder = gated_layers(tmp_path, rows)
    check(folder, provider, f"webgpu.cores={cores}")
    dispatches = support.tenon_json("bench", folder, "--runs", 1, *provider.flags)["dispatches"]
    assert provider.name == "cpu" or dispatches == (4 if rows == 1 else 9)


def lone_queries(folder, keys):
    g = Graph()
    for queries, head, value in ((1, 64, 64), (3, 8, 4), (2, 80, 72), (1, 256, 256)):
        mask = np.where(random_floats(queries, keys) > 0.5, -np.inf, 0).astype(np.float32)
        mask[0, : keys // 2] = -np.inf  # so that whole parts are hidden
        turned = g.add("Transpose", g.input(2, keys, head), perm=[0, 2, 1])
        scores = g.add("MatMul", g.input(2, queries, head), turned)
        scaled = g.add("Add", g.add("Mul", scores, g.fixed(np.float32(head**-0.5))), g.given(mask))
        g.add("MatMul", g.add("Softmax", scaled), g.input(2, keys, value))
    return g.write(folder)


@pytest.mark.parametrize(("keys", "parts"), [(300, 0), (70, 3), (1500, 0)])
def test_a_few_queries_among_many_keys(tmp_path, provider, keys, parts):
    check(lone_queries(tmp_path, keys), provider, f"webgpu.parts={parts},webgpu.cores=132")


@pytest.mark.parametrize(
    ("write", "size"),
    [(packed_products, 3), (packed_products, 19), (gated_layers, 1), (lone_queries, 1500)],
)
def test_nvrtc_compiles_them(tmp_path, write, size):
    assert compile_for(90, write(tmp_path, size)) >= 4


@pytest.mark.parametrize("is_quantised", [True, False], ids=["q4", "fp16"])
def test_a_decoder_gives_numpys_logits_in_few_kernels(tmp_path, provider, is_quantised):
    sizes = make_decoder.Sizes(4, 4, 2, 64, inner=512, vocabulary=301, prompt=9, tokens=3)
    make_decoder.write(tmp_path / "decoder", sizes, is_quantised)
    program = support.BUILD / "bench_decoding"
    done = support.run(program, tmp_path / "decoder", provider.name, provider.settings, 0)
    report = json.loads(done.stdout)
    assert 0 < report["error"] < 3e-3
    assert provider.name == "cpu" or report["dispatches"] <= 9 * sizes.layers + 4
