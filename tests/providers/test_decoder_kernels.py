"""The kernels of a decoder's step: a few rows times weights, packed codes, and a few queries."""

import copy
import ctypes
import dataclasses
import json
import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import make_decoder
import support
from decoder_cases import (
    dequantised,
    gated_layers,
    grouped_products,
    lone_queries,
    n_bits,
    packed_products,
)
from kernel_cases import TILE_COUNT, Graph, check, compile_for
from library import Error, Session
from support import WEBGPU

pytestmark = pytest.mark.slow_shaders

SIZES = make_decoder.Sizes(4, 4, 2, 64, inner=512, vocabulary=301, prompt=9, tokens=3)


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


@pytest.mark.parametrize(("rows", "cores"), [(1, 1), (1, 132), (2, 132), (15, 1)])
def test_a_few_rows_are_normed_and_gated_in_one_kernel(tmp_path, provider, rows, cores):
    folder = gated_layers(tmp_path, rows)
    check(folder, provider, f"webgpu.cores={cores}")
    dispatches = support.tenon_json("bench", folder, "--runs", 1, *provider.flags)["dispatches"]
    assert provider.name == "cpu" or dispatches == 4


@pytest.mark.parametrize(("keys", "parts"), [(300, 0), (70, 3), (1500, 0)])
def test_a_few_queries_among_many_keys(tmp_path, provider, keys, parts):
    check(lone_queries(tmp_path, keys), provider, f"webgpu.parts={parts},webgpu.cores=132")


@pytest.mark.parametrize(
    ("write", "size"),
    [(packed_products, 3), (packed_products, 19), (gated_layers, 1), (lone_queries, 1500)],
)
def test_nvrtc_compiles_them(tmp_path, write, size):
    assert compile_for(90, write(tmp_path, size)) >= 4


def decode(folder, provider, batch=1):
    command = "--batch", batch, folder, provider.name, provider.settings, 0
    return json.loads(support.run(support.BUILD / "bench_decoding", *command).stdout)


@pytest.mark.parametrize("is_quantised", [True, False], ids=["q4", "fp16"])
def test_a_decoder_gives_numpys_logits_in_few_kernels(tmp_path, provider, is_quantised):
    make_decoder.write(tmp_path / "decoder", SIZES, is_quantised)
    report = decode(tmp_path / "decoder", provider)
    assert 0 < report["error"] < 3e-3
    assert provider.name == "cpu" or report["dispatches"] <= 5 * SIZES.layers + 4


@pytest.mark.parametrize(
    ("experts", "batch", "launches"),
    [(8, 1, 8), (0, 16, 5), pytest.param(8, 3, 10, marks=pytest.mark.full)],
)
def test_experts_and_batches_take_few_kernels_too(tmp_path, provider, experts, batch, launches):
    sizes = dataclasses.replace(SIZES, layers=1, experts=experts)
    make_decoder.write(tmp_path / "decoder", sizes, is_quantised=True)
    report = decode(tmp_path / "decoder", provider, batch)
    assert 0 < report["error"] < 3e-3
    assert provider.name == "cpu" or report["dispatches"] <= launches + 4


def test_a_prompt_rotates_and_appends_in_one_launch_with_float16_queries(tmp_path):
    make_decoder.write(tmp_path / "decoder", dataclasses.replace(SIZES, prompt=130), True)
    command = tmp_path / "decoder", "webgpu", "", 0, "profile"
    done = support.run(support.BUILD / "bench_decoding", *command)
    prompt = done.stderr.partition("in all")[0]
    kernels = re.findall(r"(\w+) +GroupQueryAttention: (\w+)", prompt)
    assert [name[:9] for name, _ in kernels] == ["map", "attention"] * SIZES.layers
    assert kernels[1][1] == "float16" and json.loads(done.stdout)["error"] < 3e-3


# Of a step's attention: the head's size, the pairs that are rotated, further attributes, the
# settings, and the launches.
STEPS = {
    "halves": (32, 16, "", "webgpu.cores=132", 1),
    "neighbours": (80, 40, ", rotary_interleaved = 1", "webgpu.cores=1", 1),
    "window_in_parts": (16, 8, ", local_window_size = 3", "webgpu.parts=3", 2),
    "partial": (32, 8, "", "", 2),
}


def grouped_step(head, pairs, options):
    cache = f"float[B, 2, {{}}, {head}]"
    angles = np.outer(np.arange(512), np.linspace(0.01, 1, pairs))
    return support.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (float[B, T, {10 * head}] x, {cache.format("P")} k, {cache.format("P")} v,
           int32[B] lasts, int32 total)
            => (float[B, T, {6 * head}] y, {cache.format("L")} keys, {cache.format("L")} values) {{
            y, keys, values = com.microsoft.GroupQueryAttention
                <num_heads = 6, kv_num_heads = 2, do_rotary = 1 {options}>
                (x, , , k, v, lasts, total, cosines, sines)
        }}""",
        {"cosines": np.float32(np.cos(angles)), "sines": np.float32(np.sin(angles))},
    )


def step_feed(head, cache):
    total = np.asarray(cache[0]).shape[2] + 1
    feed = {
        "x": support.random_floats(2, 1, 10 * head, seed=total),
        "k": cache[0],
        "v": cache[1],
    }
    return feed | {"lasts": np.int32([total - 1] * 2), "total": np.array(total, np.int32)}


@pytest.mark.library
@pytest.mark.parametrize("kind", STEPS)
def test_a_steps_attention_rotates_and_appends_by_itself(kind):
    head, pairs, options, setting, launches = STEPS[kind]
    gpu = next(provider for provider in support.PROVIDERS if provider.name != "cpu")
    flags = ("--set", setting) if setting else ()
    model = grouped_step(head, pairs, options)
    session = Session(model, dataclasses.replace(gpu, flags=(*gpu.flags, *flags)))
    cache = [support.random_floats(2, 2, 70, head, seed=seed) for seed in range(2)]
    for _ in range(3):
        feed = step_feed(head, cache)
        expected = support.onnxruntime_outputs(
            model, {name: np.array(x) for name, x in feed.items()}
        )
        y, *cache = session.run(feed, keep_on_device=True).values()
        for actual, wanted in zip((y, *cache), expected, strict=True):
            np.testing.assert_allclose(np.asarray(actual), wanted, rtol=1e-4, atol=1e-5)
    assert session.stats().dispatches <= launches + 1  # and one for the position


@pytest.mark.library
@pytest.mark.skipif(support.REAL_CUDA, reason="the test before this runs the kernel")
def test_nvrtc_compiles_an_attention_that_appends():
    """Only a cache with spare room gets that plan, so WebGPU makes one."""
    for library in sorted((support.DEPS / "nvrtc").glob("libnvrtc*.so.*")):
        ctypes.CDLL(str(library))
    head, pairs, options, *_ = STEPS["window_in_parts"]
    model = grouped_step(head, pairs, options)
    feed = step_feed(head, [support.random_floats(2, 2, 70, head)] * 2)
    _, *cache = Session(model, WEBGPU).run(feed, keep_on_device=True).values()
    flags = "--set", "cuda.target=90", "--set", "cuda.cache=off"
    with pytest.raises(Error, match="only compiles"):
        Session(model, support.Provider("nvrtc", "cuda", flags)).run(
            step_feed(head, cache), keep_on_device=True
        )


def test_nvrtc_compiles_a_grouped_matmul(tmp_path):
    assert compile_for(90, grouped_products(tmp_path)) >= 2


def per_tensor(g, x, depth, columns):
    codes = np.random.default_rng(len(g.weights)).integers(-128, 128, (depth, columns), np.int8)
    numbers = g.fixed(np.float32(0.01 * len(g.weights) + 0.01)), g.fixed(np.int8(len(g.weights)))
    return g.add(
        "MatMul", x, g.add("Identity", g.add("DequantizeLinear", g.fixed(codes), *numbers))
    )


PROJECTIONS = {
    "per_tensor": per_tensor,
    "n_bits": n_bits,
    "int4": lambda *given: dequantised(*given, ml_dtypes.int4, 32, True),
}


@pytest.mark.parametrize("kind", PROJECTIONS)
def test_quantised_projections_stay_packed_after_a_node_on_the_cpu(tmp_path, kind):
    g = Graph()
    wide = g.add("Cast", g.add("Relu", g.input(1, 3, 256)), to=onnx.TensorProto.DOUBLE)
    x = g.add("Cast", g.add("Sin", wide), to=onnx.TensorProto.FLOAT)
    q, k, v = (PROJECTIONS[kind](g, x, 256, 128) for _ in range(3))
    scores = g.add("MatMul", q, g.add("Transpose", k, perm=[0, 2, 1]))
    g.add("MatMul", g.add("Softmax", g.add("Mul", scores, g.fixed(np.float32(1e-5)))), v)
    model = support.make_model(g.nodes, g.inputs, g.weights)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "rows"
    folder = support.write_case(tmp_path, model, g.inputs)
    both = support.Provider("both", "webgpu", ("--providers", "webgpu,cpu"))
    check(folder, both)
    table = support.tenon("bench", folder, *both.flags, "--runs", 1, "--profile", tmp_path / "t")
    kernels = re.findall(r"(webgpu|cpu) +(map|mat\w+|attention) ", table.stdout)
    assert [name for _, name in kernels] == ["map", "map", "matvec", "attention"], table.stdout


def test_a_lookup_that_two_kernels_repeat_is_bound_once_in_each(tmp_path, provider):
    g = Graph()
    y = rows = g.add("Gather", g.weight(50, 16), g.given(np.array([3, 7, 9])))
    for _ in range(13):
        y = g.add("Add", g.add("Mul", y, rows), rows)
    g.add("Relu", rows)
    check(g.write(tmp_path), provider)


def test_a_rounding_before_a_norm_is_kept(tmp_path, provider):
    g = Graph()
    narrow = g.add("Cast", g.input(1, 64), to=onnx.TensorProto.BFLOAT16)
    x = g.add("Cast", narrow, to=onnx.TensorProto.FLOAT)
    g.add("MatMul", g.add("RMSNormalization", x, g.weight(64)), g.weight(64, 32))
    model = support.make_model(g.nodes, g.inputs, g.weights, opset=23)
    check(support.write_case(tmp_path, model, g.inputs), provider)


def with_rotary_nodes(model):
    """The hub's older exports rotate before GroupQueryAttention, by given positions."""
    nodes = []
    for node in map(copy.deepcopy, model.graph.node):
        if node.op_type == "GroupQueryAttention":
            for at, name in enumerate(node.input[:2]):
                inputs, node.input[at] = [name, "positions", *node.input[7:]], f"{name} rotated"
                nodes.append(
                    helper.make_node(
                        "RotaryEmbedding", inputs, [node.input[at]], domain=node.domain
                    )
                )
            del node.input[7:]
            next(a for a in node.attribute if a.name == "do_rotary").i = 0
        nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    model.graph.input.append(
        helper.make_tensor_value_info("positions", onnx.TensorProto.INT64, None)
    )
    return model


@pytest.mark.library
def test_a_rotation_by_given_positions_takes_no_more_kernels(tmp_path):
    make_decoder.write(tmp_path / "decoder", SIZES, is_quantised=True)
    model = with_rotary_nodes(onnx.load(tmp_path / "decoder" / "model.onnx"))
    prompt, tokens, expected = (
        numpy_helper.to_array(onnx.load_tensor(tmp_path / "decoder" / f"{name}.pb"))
        for name in ("prompt", "tokens", "logits")
    )
    session = Session(model, WEBGPU)
    empty = np.zeros((1, SIZES.key_heads, 0, SIZES.head), np.float16)
    feed = {value.name: empty for value in model.graph.input}
    for step, ids in enumerate([prompt, *tokens[:, None]]):
        positions = np.arange(len(prompt) + step)[None]
        feed |= {"input_ids": ids[None], "attention_mask": np.ones_like(positions)}
        outputs = session.run(feed | {"positions": positions[:, -len(ids) :]}, keep_on_device=True)
        logits = np.asarray(outputs.pop("logits"))[0, -1]
        assert np.linalg.norm(logits - expected[step]) < 3e-3 * np.linalg.norm(expected[step])
        feed |= {name.replace("present", "past_key_values"): x for name, x in outputs.items()}
    assert session.stats().dispatches <= 6 * SIZES.layers + 4
