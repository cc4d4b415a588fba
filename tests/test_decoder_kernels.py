"""The kernels of a decoder's step: a few rows times weights, packed codes, and a few queries."""

import json
import re

import pytest

import make_decoder
import support
from decoder_cases import gated_layers, lone_queries, n_bits, packed_products
from kernel_cases import TILE_COUNT, Graph, check, compile_for
from support import WEBGPU


@pytest.mark.parametrize("rows", [1, 7, 19])
def test_packed_weights_of_every_kind(tmp_path, provider, rows):
    check(packed_products(tmp_path, rows), provider)


def test_a_row_times_packed_weights_is_one_kernel(tmp_path):
    command = ("run", packed_products(tmp_path, 1), *WEBGPU.flags, "--profile", tmp_path / "t")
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


@pytest.mark.parametrize(("rows", "cores"), [(1, 1), (1, 132), (2, 132)])
def test_a_lone_row_is_normed_and_gated_in_one_kernel(tmp_path, provider, rows, cores):
    folder = gated_layers(tmp_path, rows)
    check(folder, provider, f"webgpu.cores={cores}")
    dispatches = support.tenon_json("bench", folder, "--runs", 1, *provider.flags)["dispatches"]
    assert provider.name == "cpu" or dispatches == (4 if rows == 1 else 9)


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
