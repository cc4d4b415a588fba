"""Tensors that are larger than a binding: tiles, and inputs and outputs in pages.

`webgpu.binding_kib` lowers the limit, so that small pictures show what large frames do.
"""

import re

import numpy as np
import onnx
import pytest

import support
from kernel_cases import Graph
from support import ROOT, WEBGPU, WEBGPU_DEFAULT_LIMITS, random_floats, refusal, tenon, write_case

LIMIT_KIB = 16
SMALL_BINDINGS = ("--set", f"webgpu.limits=default,webgpu.binding_kib={LIMIT_KIB}")
UPSCALER = ROOT / "demo" / "upscaler.onnx"


def conv(g, x, inputs, outputs, size=3, **attributes):
    weights = random_floats(outputs, inputs // attributes.get("group", 1), size, size, seed=size)
    scaled = (weights / np.sqrt(weights[0].size)).astype(g.dtype)
    return g.add("Conv", x, g.fixed(scaled), **{"pads": [size // 2] * 4, **attributes})


def ints(g, *values):
    return g.fixed(np.int64(values))


def upscaler(g):
    frame = g.input(1, 3, 45, 33)
    x = g.add("Relu", conv(g, frame, 3, 8))
    x = g.add("DepthToSpace", conv(g, x, 8, 12), blocksize=2, mode="CRD")
    g.add("Add", x, g.add("Resize", frame, "", g.fixed(np.float32([1, 1, 2, 2]))))


def residual_blocks(g):
    """So deep that the halos would outgrow a tile, and the chain is cut."""
    x = conv(g, g.input(1, 2, 40, 16), 2, 8)
    for _ in range(3):
        x = g.add("Add", x, conv(g, g.add("Relu", conv(g, x, 8, 8)), 8, 8))
    conv(g, x, 8, 1)


def u_net(g):
    skip = g.add("Relu", conv(g, g.input(1, 1, 48, 20), 1, 6))
    x = conv(g, g.add("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2]), 6, 8)
    x = g.add("Resize", x, "", g.fixed(np.float32([1, 1, 2, 2])), mode="linear")
    conv(g, g.add("Concat", x, skip, axis=1), 14, 2, size=1)


def strided_and_transposed(g):
    x = conv(g, g.input(1, 4, 61, 23), 4, 16, strides=[2, 1], dilations=[2, 1], pads=[5, 0, 0, 2])
    x = conv(g, x, 16, 16, group=16)
    g.add("ConvTranspose", x, g.weight(16, 2, 4, 4), strides=[2, 2], pads=[1, 1, 1, 1])


def style_transfer(g):
    x = g.add("Pad", g.input(1, 3, 40, 24), ints(g, 0, 0, 2, 2, 0, 0, 2, 2), mode="reflect")
    x = conv(g, x, 3, 8, size=5, pads=[0] * 4)
    x = g.add("Relu", g.add("InstanceNormalization", x, g.weight(8), g.weight(8)))
    conv(g, g.add("Pad", x, ints(g, 0, 0, 1, 1, 0, 0, 1, 1), mode="edge"), 8, 3, pads=[0] * 4)


def exported_group_norm(g):
    x = g.add("Reshape", conv(g, g.input(1, 2, 40, 24), 2, 8), ints(g, 1, 2, -1))
    x = g.add("InstanceNormalization", x, g.weight(2), g.weight(2))
    conv(g, g.add("Reshape", x, ints(g, 1, 8, 40, 24)), 8, 2)


def squeeze_and_excite(g):
    x = conv(g, g.input(1, 2, 40, 24), 2, 8)
    g.add("Mul", x, g.add("Sigmoid", conv(g, g.add("GlobalAveragePool", x), 8, 8, size=1)))
    g.add("ReduceMax", x)
    g.add("ReduceL2", x, ints(g, 2, 3))


def batch_of_small_pictures(g):
    x = g.add("Relu", conv(g, g.input(24, 3, 8, 8), 3, 8))
    g.add("Softmax", g.add("Gemm", g.add("Flatten", x), g.weight(512, 4)))


def whole_image_softmax_and_gram_matrix(g):
    x = g.add("Reshape", g.input(1, 3, 60, 50), ints(g, 3, -1))
    g.add("MatMul", g.add("Softmax", x), g.add("Transpose", x))


def tokens(g):
    x = g.add("MatMul", g.input(1, 150, 8), g.weight(8, 48))
    x = g.add("LayerNormalization", x, g.weight(48), g.weight(48))
    g.add("MatMul", g.add("Softmax", g.add("MatMul", x, g.weight(48, 40))), g.weight(40, 36))


def moves_alone(g):
    x = g.input(2, 3, 37, 41)
    g.add("Identity", x)
    g.add("Transpose", x, perm=[0, 2, 3, 1])
    g.add("Slice", x, ints(g, -2, 3), ints(g, 1, 39), ints(g, 2, 3), ints(g, -3, 2))


@pytest.mark.parametrize(
    "build",
    [
        upscaler,
        residual_blocks,
        u_net,
        strided_and_transposed,
        style_transfer,
        exported_group_norm,
        squeeze_and_excite,
        batch_of_small_pictures,
        whole_image_softmax_and_gram_matrix,
        tokens,
        moves_alone,
    ],
)
def test_tiles_give_what_onnx_runtime_gives_uncut(tmp_path, build):
    g = Graph()
    build(g)
    case = g.write(tmp_path)
    support.check_case(case, WEBGPU, *SMALL_BINDINGS, "--max-error", 1e-5)
    assert "(tiled)" in tenon("info", case, *WEBGPU.flags, *SMALL_BINDINGS, "--log", "info").stderr


def test_a_chain_of_layers_keeps_its_epilogues_in_each_band(tmp_path):
    """PRelu's comparison alone would fit a binding."""
    g = Graph()
    x = g.input(1, 1, 100, 16)
    for channels in (1, 4, 4):
        x = g.add("PRelu", conv(g, x, channels, 4), g.weight(4, 1, 1))
    conv(g, x, 4, 1)
    dump = tenon(
        "info", g.write(tmp_path), *WEBGPU.flags, *SMALL_BINDINGS, "--dump=schedule"
    ).stdout
    kernels = re.findall(r"kernel \d+: (\w+)", dump)
    assert kernels.count("conv") == 2 * 4 and kernels.count("map") <= 3


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int64])
def test_pages_hold_any_type_at_odd_sizes(tmp_path, dtype):
    g = Graph()
    x = g.given((np.arange(3 * 99 * 101) % 251).astype(dtype).reshape(1, 3, 99, 101))
    g.add(
        "Concat",
        g.add("Transpose", x, perm=[0, 1, 3, 2]),
        g.add("Reshape", x, ints(g, 1, 3, 101, 99)),
        axis=2,
    )
    support.check_case(g.write(tmp_path), WEBGPU, *SMALL_BINDINGS, "--max-error", 0)


def test_partial_sums_of_float16_keep_their_range(tmp_path):
    x = np.full((1, 1, 200, 100), 30, np.float16)
    x[:, :, 100:] = -30
    x[0, 0, 0, 0] = 37
    model = support.make_model(onnx.helper.make_node("ReduceSum", ["x"], ["y"]), {"x": x})
    case = write_case(tmp_path, model, {"x": x}, [np.float16([[[[7]]]])])
    support.check_case(case, WEBGPU, *SMALL_BINDINGS, "--max-error", 0)


def test_float16_keeps_its_range_where_a_weight_is_cut_too(tmp_path):
    """The sums overflow float16 until alpha scales them."""
    x, w = np.full((200, 32), 64, np.float16), np.full((32, 400), 64, np.float16)
    node = onnx.helper.make_node("Gemm", ["x", "w"], ["y"], alpha=2**-10)
    model = support.make_model(node, {"x": x}, {"w": w})
    case = write_case(tmp_path, model, {"x": x}, [np.full((200, 400), 128, np.float16)])
    support.check_case(case, WEBGPU, *SMALL_BINDINGS, "--max-error", 0)


def test_a_bad_index_in_any_tile_ends_the_run(tmp_path):
    g = Graph()
    indices = np.zeros(600, np.int64)
    g.add("Gather", g.weight(5, 16), g.given(indices))
    case = g.write(tmp_path)
    support.check_case(case, WEBGPU, *SMALL_BINDINGS)
    indices[-1] = 5
    bad = support.save_array(indices, tmp_path / "bad.npy")
    command = ("run", case / "model.onnx", "--input", bad, *WEBGPU.flags, *SMALL_BINDINGS)
    assert "index" in refusal(*command)


def test_what_has_no_tiles_is_refused_or_left_to_the_cpu(tmp_path):
    g = Graph()
    g.add("CumSum", g.input(5000), g.fixed(np.int64(0)))
    case = g.write(tmp_path)
    inputs = ("--input", case / "test_data_set_0" / "input_0.pb")
    message = refusal("run", case / "model.onnx", *inputs, *WEBGPU.flags, *SMALL_BINDINGS)
    assert f"20000 bytes is larger than the {LIMIT_KIB * 1024}" in message
    done = tenon("test", case, "--providers", "webgpu,cpu", *SMALL_BINDINGS, "--max-error", 1e-5)
    assert done.stdout.endswith("1 passed, 0 failed\n")


@pytest.mark.full
@pytest.mark.parametrize("size", [(1080, 1920), (2160, 3840)], ids=["1080p", "4K"])
def test_the_demos_model_takes_whole_frames_under_default_limits(tmp_path, size):
    model = onnx.load(UPSCALER)
    frame = np.random.default_rng(0).random((1, 3, *size), np.float32)
    case = write_case(tmp_path, model, {model.graph.input[0].name: frame})
    support.check_case(case, WEBGPU_DEFAULT_LIMITS, "--max-error", 1e-5)
