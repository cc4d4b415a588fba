"""The Python package: strings, maps and overridable initializers, as ONNX Runtime gives them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper

from python_package import backend, tenon
from support import onnxruntime_session, parse_model, random_floats

pytestmark = pytest.mark.library
HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>'
ECHO = "g (string[A, B] x) => (string[B, A] y) { y = Transpose(x) }"
WORDS = [["tenon", "", "é 榫 🪚"], ["a", "a", " b "]]


def both(model):
    """Tenon's session and ONNX Runtime's, which describe their values alike."""
    model = parse_model(HEADER + model) if isinstance(model, str) else model
    sessions = (
        tenon.InferenceSession(model.SerializeToString(), providers=["cpu"]),
        onnxruntime_session(model),
    )
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        ours, theirs = (list(map(str, getattr(session, method)())) for session in sessions)
        assert ours == theirs
    return sessions


def assert_same_results(model, feed):
    ours, theirs = (session.run(None, feed) for session in both(model))
    assert repr(ours) == repr(theirs)  # which has the types, and the order of a dict's keys


def map_type(key, value):
    return helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))


def one_node(node, given, result):
    model = parse_model(HEADER + "g () => () {}")
    model.graph.node.append(node)
    model.graph.input.append(helper.make_value_info("x", given))
    model.graph.output.append(helper.make_value_info("y", result))
    return model


def zip_map(labels):
    is_text = isinstance(labels[0], str)
    attributes = {"classlabels_strings" if is_text else "classlabels_int64s": labels}
    return one_node(
        helper.make_node("ZipMap", ["x"], ["y"], domain="ai.onnx.ml", **attributes),
        helper.make_tensor_type_proto(TensorProto.FLOAT, [None, len(labels)]),
        helper.make_sequence_type_proto(
            map_type(TensorProto.STRING if is_text else TensorProto.INT64, TensorProto.FLOAT)
        ),
    )


def vectorizer(vocabulary, value):
    is_text = isinstance(vocabulary[0], str)
    attributes = {"string_vocabulary" if is_text else "int64_vocabulary": vocabulary}
    return one_node(
        helper.make_node("DictVectorizer", ["x"], ["y"], domain="ai.onnx.ml", **attributes),
        map_type(TensorProto.STRING if is_text else TensorProto.INT64, value),
        helper.make_tensor_type_proto(value, [1, len(vocabulary)]),
    )


@pytest.mark.parametrize(
    "x",
    [
        WORDS,
        np.array(WORDS),
        np.array(WORDS, object).T,
        np.array([[1, None, np.nan]], object),
        np.empty((0, 2), object),
    ],
    ids=["lists", "text", "strided_objects", "other_objects", "empty"],
)
def test_strings_go_in_and_come_out(x):
    assert_same_results(ECHO, {"x": x})


@pytest.mark.parametrize(
    "x", [np.array([[b"a\0\xc3\xa9"]]), np.array([["a\0é"]], ">U3"), np.array([["a\0é"]], "T")]
)
def test_bytes_are_utf8_and_a_string_may_hold_a_zero(x):
    assert both(ECHO)[0].run(None, {"x": x})[0].tolist() == [["a\0é"]]


def test_a_sequence_of_strings_and_a_scalar():
    text = """g (seq(string[N]) s, string x) => (seq(string[N]) t, string y) {
        t = Identity(s) y = Identity(x) }"""
    assert_same_results(text, {"s": [np.array(row, object) for row in WORDS], "x": np.array("a")})


def test_strings_are_values_and_can_be_bound():
    session, value = both(ECHO)[0], tenon.OrtValue.ortvalue_from_numpy(np.array(WORDS))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    (y,) = binding.get_outputs()
    assert (y.data_type(), y.shape(), y.numpy().T.tolist()) == ("tensor(string)", [3, 2], WORDS)
    assert tenon.OrtValue.ortvalue_from_shape_and_type(
        [2], TensorProto.STRING
    ).numpy().tolist() == ["", ""]
    for misuse in (
        lambda: tenon.OrtValue.ortvalue_from_numpy(np.array(WORDS), "webgpu"),
        lambda: value.update_inplace(value),
    ):
        with pytest.raises(tenon.errors.InvalidArgument, match="strings"):
            misuse()
    with pytest.raises(UnicodeEncodeError):
        session.run(None, {"x": np.array([["\ud800"]], object)})


@pytest.mark.parametrize("labels", [["wolf", "ant", "é"], [7, -1, 2**40]])
@pytest.mark.parametrize("rows", [0, 1, 5])
def test_a_sequence_of_maps_is_a_list_of_dicts(labels, rows):
    assert_same_results(zip_map(labels), {"x": random_floats(rows, 3)})


def test_a_value_holds_a_sequence_of_maps():
    ours, theirs = both(zip_map(["a", "b"]))
    feed = {"x": random_floats(2, 2)}
    (value,) = ours.run_with_ort_values(None, feed)
    assert (value.data_type(), value.is_tensor_sequence()) == (theirs.get_outputs()[0].type, False)
    assert value.numpy() == theirs.run(None, feed)[0]


@pytest.mark.parametrize("x", [{"c": 1.5, "a": 2, "unknown": 3.0}, {30: 0.25, 10: -1.0}])
def test_a_map_is_given_as_a_dict(x):
    vocabulary = ["a", "b", "c"] if "a" in x else [10, 20, 30]
    assert_same_results(vectorizer(vocabulary, TensorProto.FLOAT), {"x": x})


@pytest.mark.parametrize(
    ("vocabulary", "value", "x", "expected"),
    [
        (["a", "b"], TensorProto.INT64, {"b": 2**60 + 1}, [0, 2**60 + 1]),
        ([1, 2], TensorProto.STRING, {np.int32(2): "é"}, ["", "é"]),
        ([1, 2], TensorProto.DOUBLE, {1: 0.1}, [0.1, 0]),
        (["a", "b"], TensorProto.FLOAT, {}, [0, 0]),
    ],
)
def test_the_model_decides_a_dicts_types(vocabulary, value, x, expected):
    assert both(vectorizer(vocabulary, value))[0].run(None, {"x": x})[0].tolist() == [expected]


@pytest.mark.parametrize(
    "x", [{1: 2}, {"a": "2"}, {"a": 1.5}, {"a": None}, {"a": [1]}, {"a": 2**63}, [1], np.zeros(2)]
)
def test_a_dict_of_other_types_is_refused(x):
    with pytest.raises(tenon.errors.InvalidArgument, match='"x"'):
        both(vectorizer(["a", "b"], TensorProto.INT64))[0].run(None, {"x": x})


def test_an_initializer_that_is_also_an_input_can_be_fed():
    model = parse_model(
        "g (float[2] x, float[2] w) => (float[2] y) { y = Mul(x, w) }", {"w": np.float32([2, 3])}
    )
    x = np.float32([1, 10])
    for feed in ({"x": x}, {"x": x, "w": x}, {"x": x}):
        assert_same_results(model, feed)
    session = both(model)[0]
    binding = session.io_binding()
    for name in "xw":
        binding.bind_cpu_input(name, x)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_array_equal(
        [*binding.copy_outputs_to_cpu(), *backend.run_model(model, {"x": x, "w": x})], [x * x] * 2
    )


def test_an_unknown_rank_is_an_empty_shape_and_an_unknown_size_is_none():
    for shape in (None, [], [None, "N"]):
        kind = helper.make_tensor_type_proto(TensorProto.FLOAT, shape)
        ours, _ = both(one_node(helper.make_node("Neg", ["x"], ["y"]), kind, kind))
        assert ours.get_inputs()[0].has_rank == (shape is not None)


def test_the_backend_takes_strings_and_dicts():
    node = helper.make_node(
        "LabelEncoder", ["x"], ["y"], domain="ai.onnx.ml", keys_strings=["a"], values_strings=["é"]
    )
    assert backend.run_node(node, [np.array(["a", "b"], object)]).y.tolist() == ["é", "_Unused"]
    assert backend.run_model(vectorizer([1, 2], TensorProto.FLOAT), [{2: 5.0}]).y.tolist() == [
        [0, 5]
    ]
