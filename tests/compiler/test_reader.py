"""The ONNX reader: external data, local functions, unusual encodings, and damaged files."""

import os
import shutil
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper

from support import (
    CPU,
    check_case,
    check_model,
    make_model,
    onnxruntime_outputs,
    output_y,
    parse_model,
    random_floats,
    refusal,
    save_array,
    save_model,
    tenon,
    tenon_json,
    write_case,
)

pytestmark = pytest.mark.usefixtures("in_tmp_path")

X = np.float32([[1, -2, 3]])
WEIGHTS = {"w": np.float32([[1, 2], [3, 4], [5, 6]]), "b": np.float32([0.5, -1])}
Y = X @ WEIGHTS["w"] + WEIGHTS["b"]
HEADER = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]>\n'
FUNCTION = '<domain: "local", opset_import: ["" : 21, "local" : 1]>\n'


def affine_model():
    text = "g (float[1, 3] x) => (float[1, 2] y) { p = MatMul(x, w)\n y = Add(p, b) }"
    return parse_model(text, WEIGHTS)


def result(model="model.onnx"):
    return output_y(model, "--input", save_array(X))


def refused(model="model.onnx"):
    return refusal("run", model, *CPU.flags, "--input", save_array(X))


def write_bytes(contents, path="model.onnx"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(contents)
    return path


# ---- External data


def with_external_weight(**entries):
    """The affine model's bytes, with `w` where the entries say. The caller puts it there."""
    model = affine_model()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=str(value))
    return model.SerializeToString()


def external_model(path="model.onnx", **entries):
    return write_bytes(with_external_weight(**entries), path)


def write_weight(path, padding=0):
    return write_bytes(bytes(padding) + WEIGHTS["w"].tobytes(), path)


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_as_onnx_saves_it_is_found_from_another_folder(one_file):
    Path("a folder").mkdir()
    options = {"all_tensors_to_one_file": one_file, "size_threshold": 0}
    onnx.save(affine_model(), "a folder/model.onnx", save_as_external_data=True, **options)
    assert len(list(Path("a folder").iterdir())) > 1
    assert_array_equal(result("a folder/model.onnx"), Y)


@pytest.mark.parametrize("location", ["w.bin", "./w.bin", "data/w.bin", "..w..bin", "poids é.bin"])
def test_external_data_needs_no_offset_or_length(location):
    write_weight(location)
    assert_array_equal(result(external_model(location=location)), Y)


@pytest.mark.parametrize("form", ["list", "raw", "external"])
def test_six_bit_floats_are_read_in_each_form(form):
    codes = np.uint8([1, 63, 34]).view(ml_dtypes.float6_e3m2fn)
    model = parse_model(
        "g (float[1, 3] x) => (float[1, 3] y) { f = Cast<to = 1>(w) y = Add(x, f) }"
    )
    weight = model.graph.initializer.add(name="w", dims=[3], data_type=TensorProto.FLOAT6E3M2)
    if form == "list":
        weight.int32_data.extend(codes.view(np.uint8))
    else:
        weight.raw_data = (1 | 63 << 6 | 34 << 12).to_bytes(3, "little")
    onnx.save(model, "model.onnx", save_as_external_data=form == "external", size_threshold=0)
    assert_array_equal(result(), X + np.float32(codes))


def test_external_data_at_an_odd_offset_is_read(provider):
    case = write_case("case", affine_model(), {"x": X}, [Y])
    write_weight(case / "w.bin", padding=4099)
    external_model(case / "model.onnx", location="w.bin", offset=4099, length=24)
    check_case(case, provider)


def test_model_and_data_may_be_links_into_the_blobs_of_a_download_cache():
    external_model("blobs/1f3a", location="model.onnx_data")
    write_weight("blobs/9c7e")
    snapshot = Path("snapshots/main/onnx")
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1f3a")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/9c7e")
    assert_array_equal(result(snapshot / "model.onnx"), Y)


def test_link_to_a_model_finds_the_data_beside_the_model():
    write_weight("store/w.bin")
    Path("latest.onnx").symlink_to(external_model("store/model.onnx", location="w.bin"))
    assert_array_equal(result("latest.onnx"), Y)


@pytest.mark.parametrize(
    "location",
    [
        "../models2/w.bin",
        "inner/../../models2/w.bin",
        "{here}/models2/w.bin",
        "file",
        "folder/w.bin",
        "\\models2\\w.bin",
    ],
)
def test_external_data_outside_the_models_folder_is_refused(location):
    write_weight("models2/w.bin")
    Path("models/inner").mkdir(parents=True)
    Path("models/file").symlink_to("../models2/w.bin")
    Path("models/folder").symlink_to("../models2")
    model = external_model("models/model.onnx", location=location.format(here=Path.cwd()))
    assert "outside the model's folder" in refused(model)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent.bin"}, '"absent.bin" was not found (put that file beside the model)'),
        ({}, "names no file"),
        ({"location": "w.bin\0.txt"}, "names no file"),
        ({"location": "w.bin", "offset": 1}, "which has only 24: the file is truncated"),
        ({"location": "w.bin", "offset": 2**63}, "which has only 24"),
        ({"location": "w.bin", "offset": 2**64}, "not a number of bytes"),
        ({"location": "w.bin", "offset": -8}, "not a number of bytes"),
        ({"location": "w.bin", "length": 20}, "holds 20 bytes, but float32 [3,2] takes 24"),
        ({"location": "pointer"}, "Git LFS pointer"),
        ({"location": "folder"}, 'external data "folder"'),
        ({"location": "pipe"}, 'external data "pipe"'),
    ],
    ids=str,
)
def test_unusable_external_data_is_refused_with_the_cause(entries, cause):
    write_weight("w.bin")
    write_bytes(
        b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 24\n", "pointer"
    )
    Path("folder").mkdir()
    os.mkfifo("pipe")
    message = refused(external_model(**entries))
    assert 'initializer "w"' in message and cause in message


# ---- Local functions


def with_functions(body, *functions, outputs="float[1, 3] y"):
    graph = f"g (float[1, 3] x) => ({outputs}) {{ {body} }}\n"
    return parse_model(HEADER + graph + "\n".join(FUNCTION + text for text in functions))


LEAK = "Leak <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"
TWICE = """Twice <s> (a) => (b) {
    x = local.Leak<slope: float = @s>(a)
    b = local.Leak<slope: float = @s>(x)
}"""
BOUND = "Bound (a, low, high) => (b) { b = Clip(a, low, high) }"
BOTH = "Both (a) => (b, c) { b = Neg(a)\n c = Abs(b) }"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = local.Leak(x)", [1, -1, 3]),
        ("a = local.Leak<slope = 2.0>(x)\n y = local.Leak<slope = 3.0>(a)", [1, -12, 3]),
        ("y = local.Twice<s = 4.0>(x)", [1, -32, 3]),
        ("y = local.Twice(x)", [1, -0.5, 3]),
        ("c = Constant<value_float = 2.0>()\n y = local.Bound(x, c)", [2, 2, 3]),
        ('c = Constant<value_float = 2.0>()\n y = local.Bound(x, "", c)', [1, -2, 2]),
        ("y = local.Both(x)", [-1, 2, -3]),
        ('"", y = local.Both(x)', [1, 2, 3]),
        ("y = local.Same(x)", [1, -2, 3]),
    ],
)
def test_local_function_is_inlined_with_its_arguments(body, expected):
    model = with_functions(body, LEAK, TWICE, BOUND, BOTH, "Same (a) => (a) {}")
    assert_array_equal(result(save_model(model)), [expected])


def test_overload_picks_among_functions_of_one_name():
    model = with_functions(
        "y = local.F(x)", "F (a) => (b) {b = Abs(a)}", "F (a) => (b) {b = Neg(a)}"
    )
    model.functions[1].overload = model.graph.node[0].overload = "second"
    assert_array_equal(result(save_model(model)), -X)


DOUBLINGS = [
    f"F{n} (a) => (c) {{ b = local.F{n + 1}(a)\n c = local.F{n + 1}(b) }}" for n in range(40)
]


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        (["F0 (a) => (b) { b = local.F0(a) }"], "calls itself"),
        (["F0 (a) => (b) { b = Abs(a) }"] * 2, "defined twice"),
        (["F0 () => (b) { b = Constant<value_float = 1.0>() }"], "its function has 0 and 1"),
        (["F0 (a) => (b) { a = Constant<value_float = 1.0>()\n b = Abs(a) }"], "defined twice"),
        (["F0 (a) => (b) { b = Add(a, x) }"], '"x" is used, but'),
        (["F0 (a) => (b) { b = Frobnicate(a) }"], "Frobnicate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_function_that_cannot_be_inlined_is_refused(functions, cause):
    assert cause in refused(save_model(with_functions("y = local.F0(x)", *functions)))


# ---- Unusual but valid encodings


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, contents):
    """A protobuf field of an integer, a float or bytes."""
    if isinstance(contents, int):
        return varint(number * 8) + varint(contents)
    if isinstance(contents, float):
        return varint(number * 8 + 5) + struct.pack("<f", contents)
    return varint(number * 8 + 2) + varint(len(contents)) + contents


def with_bias_encoded(tensor):
    """The affine model, with these bytes for its initializer `b`."""
    model = affine_model()
    del model.graph.initializer[1]
    graph = model.graph.SerializeToString() + field(5, tensor)
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph)


NAMED_FLOATS = field(2, TensorProto.FLOAT) + field(8, b"b")
RAW = field(9, WEIGHTS["b"].tobytes())
UNKNOWN_FIELDS = field(900, 7) + field(901, 1.0) + field(902, b"?") + varint(903 * 8 + 1) + bytes(8)
BIAS_ENCODINGS = {
    "packed dims": field(1, b"\x01\x02") + NAMED_FLOATS + RAW,
    "fields backwards": RAW + NAMED_FLOATS + field(1, 2),
    "unpacked floats": field(1, 2) + NAMED_FLOATS + field(4, 0.5) + field(4, -1.0),
    "mixed packing": field(1, 2) + field(4, struct.pack("<f", 0.5)) + NAMED_FLOATS + field(4, -1.0),
    "padded varint": b"\x08\x82\x80\x80\x00" + NAMED_FLOATS + RAW,
    "last value wins": field(2, TensorProto.INT8) + field(1, 2) + NAMED_FLOATS + RAW,
    "unknown fields": UNKNOWN_FIELDS + field(1, 2) + NAMED_FLOATS + RAW + UNKNOWN_FIELDS,
}


@pytest.mark.parametrize("name", BIAS_ENCODINGS)
def test_tensor_is_read_as_protobuf_reads_it(name):
    encoded = BIAS_ENCODINGS[name]
    assert_array_equal(numpy_helper.to_array(TensorProto.FromString(encoded)).flat, WEIGHTS["b"])
    assert_array_equal(result(write_bytes(with_bias_encoded(encoded))), Y)


TYPED_LISTS = {
    **{np.dtype(code): [-128, 0, 127] for code in "bhiqefd"},
    **{np.dtype(code): [0, 1, np.iinfo(code).max] for code in "BHIQ"},
    np.dtype(bool): [True, False, True],
    np.dtype(ml_dtypes.bfloat16): [-1.5, 0, 3e38],
    np.dtype(ml_dtypes.float8_e4m3fn): [-448, 0, 0.5],
    np.dtype(ml_dtypes.int4): [-8, 7, -1],
}


@pytest.mark.parametrize("dtype", TYPED_LISTS, ids=str)
def test_initializer_may_be_a_list_of_numbers_and_an_output(dtype):
    expected = np.array(TYPED_LISTS[dtype], dtype)
    element = helper.np_dtype_to_tensor_dtype(dtype)
    tensor = helper.make_tensor("y", element, [3], expected)
    assert not tensor.raw_data
    graph = helper.make_graph(
        [], "g", [], [helper.make_tensor_value_info("y", element, [3])], [tensor]
    )
    assert_array_equal(output_y(save_model(helper.make_model(graph))).tolist(), expected.tolist())


@pytest.mark.parametrize("padding", range(8))
def test_raw_data_may_start_at_any_address(padding):
    inputs = {"x": random_floats(40, 40, dtype=np.float64)}
    nodes = [
        helper.make_node("Mul", ["x", "w"], ["p"]),
        helper.make_node("MatMul", ["p", "w"], ["y"]),
    ]
    model = make_model(nodes, inputs, {"w": random_floats(40, 40, dtype=np.float64, seed=1)})
    model.producer_name = "p" * (1 + padding)
    check_model(model, inputs, CPU)


def with_sparse_weight(indices, shape=(3, 2)):
    model = affine_model()
    del model.graph.initializer[0]
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    positions = numpy_helper.from_array(np.asarray(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, positions, shape))
    return model


@pytest.mark.parametrize("dtype", ["int64", "int32", "int16", "int8", "uint8"])
@pytest.mark.parametrize("indices", [[0, 5], [[0, 0], [2, 1]]], ids=["flat", "coordinates"])
def test_sparse_initializer_is_made_dense(indices, dtype):
    model = with_sparse_weight(np.array(indices, dtype))
    assert_array_equal(result(save_model(model)), X @ [[7, 0], [0, 0], [0, 9]] + WEIGHTS["b"])


@pytest.mark.parametrize(
    ("indices", "cause"),
    [
        (np.int8([0, -1]), "lies outside [3,2]"),
        (np.int16([[0, 0], [0, 2]]), "lies outside [3,2]"),
        (np.uint64([0, 2**63]), "lies outside [3,2]"),
        (np.float32([0, 5]), "not an integer position"),
        (np.array([False, True]), "not an integer position"),
    ],
    ids=str,
)
def test_impossible_sparse_indices_are_refused(indices, cause):
    assert cause in refused(save_model(with_sparse_weight(indices)))


def define_bias_again(graph, kind):
    bias = numpy_helper.from_array(np.float32([70, 90]), "b")
    if kind == "dense":
        graph.initializer.append(bias)
    elif kind == "sparse":
        positions = numpy_helper.from_array(np.int64([0, 1]))
        graph.sparse_initializer.append(helper.make_sparse_tensor(bias, positions, [2]))
    else:
        graph.node.insert(0, helper.make_node("Constant", [], ["b"], value=bias))


def check_last_bias_is_used(model):
    flags = ("--input", save_array(X), "--output-dir", ".")
    warnings = tenon("run", save_model(model), *CPU.flags, *flags).stderr
    assert 'initializer "b" is defined twice' in warnings
    assert_array_equal(np.load("y.npy"), X @ WEIGHTS["w"] + [70, 90])


@pytest.mark.parametrize("kind", ["dense", "sparse", "Constant"])
def test_initializer_defined_twice_takes_the_last_with_a_warning(kind):
    model = affine_model()
    define_bias_again(model.graph, kind)
    check_last_bias_is_used(model)
    assert_array_equal(np.load("y.npy"), onnxruntime_outputs(model, {"x": X})[0])


def test_initializer_of_a_subgraph_may_be_defined_twice():
    model = parse_model(
        """g (float[1, 3] x) => (float[1, 2] y) { y = If(yes) <
            then_branch = t () => (float[1, 2] z) <float[2] b = {1, 2}> {
                p = MatMul(x, w)
                z = Add(p, b)
            },
            else_branch = e () => (float[1, 2] z) { z = MatMul(x, w) }
        > }""",
        {"yes": True, "w": WEIGHTS["w"]},
    )
    define_bias_again(model.graph.node[0].attribute[0].g, "dense")
    check_last_bias_is_used(model)


def test_sparse_initializer_defined_twice_is_refused_as_by_onnxruntime():
    model = with_sparse_weight(np.int64([0, 5]))
    model.graph.sparse_initializer.append(model.graph.sparse_initializer[0])
    assert '"w" is defined twice' in refused(save_model(model))


def list_weights_as_inputs(model):
    for name, array in WEIGHTS.items():
        model.graph.input.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape)
        )


def spell_out_the_domain(model):
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"


def hint_at_a_string(model):
    model.graph.value_info.append(helper.make_tensor_value_info("p", TensorProto.STRING, [1] * 9))


def free_a_dimension_with_minus_one(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1


HABITS = {
    "weights as inputs": list_weights_as_inputs,
    "ai.onnx": spell_out_the_domain,
    "useless hint": hint_at_a_string,
    "dimension of -1": free_a_dimension_with_minus_one,
    "nodes out of order": lambda model: model.graph.node.reverse(),
    "untyped output": lambda model: model.graph.output[0].ClearField("type"),
    "shapeless input": lambda model: model.graph.input[0].type.tensor_type.ClearField("shape"),
    "no IR version": lambda model: model.ClearField("ir_version"),
    "unused domain": lambda model: model.opset_import.add(domain="org.example", version=9),
}


@pytest.mark.parametrize("habit", HABITS)
def test_habit_of_exporters_and_graph_editors_is_accepted(habit):
    model = affine_model()
    HABITS[habit](model)
    assert_array_equal(result(save_model(model)), Y)


def test_attribute_that_does_not_state_its_kind_is_read():
    model = parse_model("g (float[1, 3] x) => (float[1, 3] y) { y = LeakyRelu<alpha = 2.0>(x) }")
    model.graph.node[0].attribute[0].ClearField("type")
    assert_array_equal(result(save_model(model)), [[1, -4, 3]])


# ---- Invalid and damaged files


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Add(x, ghost)", '"ghost" is used, but no input, initializer or node defines it'),
        ("z = Abs(x)", '"y" is used, but'),
        ("y = Abs(x)\n y = Neg(x)", '"y" is defined twice'),
        ("a = Add(x, y)\n y = Neg(a)", "cycle"),
    ],
)
def test_invalid_graph_is_refused_with_the_cause(body, cause):
    assert cause in refused(save_model(with_functions(body)))


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (field(1, 3) + NAMED_FLOATS + RAW, "holds 8 bytes, but float32 [3] takes 12"),
        (field(1, 2) + NAMED_FLOATS, "holds 0 bytes"),
        (field(1, -2) + NAMED_FLOATS + RAW, "negative or too large"),
        (field(1, 2**32) * 2 + NAMED_FLOATS, "negative or too large"),
        (field(1, 1) * 17 + NAMED_FLOATS, "17 axes"),
        (NAMED_FLOATS + field(2, TensorProto.STRING), "lists 0 strings"),
        (NAMED_FLOATS + field(2, 99), "element type 99"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_impossible_initializer_is_refused_by_name(tensor, cause):
    message = refused(write_bytes(with_bias_encoded(tensor)))
    assert 'initializer "b"' in message and cause in message


def results_of(variants):
    """What `tenon test` says of each variant of the affine model's bytes."""
    original = write_case("original", affine_model(), {"x": X}, [Y])
    folders = [shutil.copytree(original, str(number)) for number in range(len(variants))]
    for folder, contents in zip(folders, variants, strict=True):
        write_bytes(contents, f"{folder}/model.onnx")
    return tenon_json("test", *folders, *CPU.flags, check=False)["results"]


def test_model_cut_at_any_length_is_called_truncated():
    whole = affine_model().SerializeToString()
    results = results_of([whole[:length] for length in range(1, len(whole) + 1)])
    assert results.pop()["passed"]
    assert [
        r for r in results if r["outcome"] != "refused" or "truncated" not in r["message"]
    ] == []


@pytest.mark.parametrize("mask", [0x01, 0x08, 0x80, 0xFF])
def test_damage_to_any_byte_gives_an_answer_or_a_one_line_message(mask):
    whole = affine_model().SerializeToString()
    results = results_of(
        [whole[:i] + bytes([b ^ mask]) + whole[i + 1 :] for i, b in enumerate(whole)]
    )
    failures = [result["message"] for result in results if not result["passed"]]
    assert len(failures) > len(whole) / 2 and all(len(m.splitlines()) == 1 for m in failures)
