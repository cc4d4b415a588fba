"""Strings and maps on their way into a run and out of it."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from c_api import ValueInfo
from library import Error, Session, Tensor, api, check, created, filled
from support import CPU, onnxruntime_session, parse_model, random_floats

pytestmark = pytest.mark.library

HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>'
TEXTS = np.array([["", "naïve"], ["a\0b", "x" * 1000]], object)


def ml_model(text):
    return parse_model(f"{HEADER} {text}")


def zip_model(labels, key, reader=""):
    return ml_model(f"""g (float[N, 3] x) => (seq(map({key}, float)) z) {{
        y = Neg(x) {reader and f"z = {reader}(zipped)"}
        {"zipped" if reader else "z"} = ai.onnx.ml.ZipMap<{labels}>(y)
    }}""")


def test_strings_come_back_whole_after_their_session_has_gone(provider):
    session = Session(
        parse_model("g (string[2, 2] x) => (string[2, 2] y) { y = Transpose(x) }"), provider
    )
    y = session.run({"x": TEXTS}, keep_on_device=True)["y"]
    del session
    assert not y.is_on_device
    np.testing.assert_array_equal(np.asarray(y), TEXTS.T)


def test_one_plan_serves_other_strings(provider):
    model = parse_model("""g (string[3] x) => (bool[3] same, string[3] y) <string kept = {"kept"}> {
        same = Equal(x, kept) first = Constant<value_int = 0>() head = Gather(x, first)
        y = Where(same, head, x)
    }""")
    session, peer = Session(model, provider), onnxruntime_session(model)
    for texts in (["a", "kept", "b"], ["kept", "c", "c"], ["", "b", "kept"]):
        feed = {"x": np.array(texts, object)}
        for ours, theirs in zip(session.run(feed).values(), peer.run(None, feed), strict=True):
            np.testing.assert_array_equal(ours, theirs)
    assert session.stats().plans_made == 1


def test_a_loop_gathers_strings_in_a_sequence(provider):
    model = parse_model("""g (string[3] x) => (seq(string) list, string[3] all) <int64 n = {3}> {
        first = SequenceConstruct(x)
        list, all = Loop(n, "", first) <body = b (int64 i, bool c, seq(string) old)
            => (bool on, seq(string) new, string item) {
            on = Identity(c) item = Gather(x, i) new = SequenceInsert(old, item)
        }>
    }""")
    x = np.array(["a", "b", "a"], object)
    outputs = Session(model, provider).run({"x": x})
    assert [item.tolist() for item in outputs["list"]] == [["a", "b", "a"], "a", "b", "a"]
    np.testing.assert_array_equal(outputs["all"], x)


@pytest.mark.parametrize(
    ("labels", "key"),
    [
        ("classlabels_int64s = [0, 1, 2]", "int64"),
        ("classlabels_int64s = [7, -1, 3]", "int64"),
        ('classlabels_strings = ["pear", "", "fig"]', "string"),
    ],
)
def test_a_zip_map_gives_the_maps_of_onnxruntime(labels, key, provider):
    session = Session(zip_model(labels, key, "Identity"), provider)
    peer = onnxruntime_session(zip_model(labels, key))
    for rows in (0, 1, 5):
        feed = {"x": random_floats(rows, 3)}
        ours, theirs = session.run(feed)["z"], peer.run(None, feed)[0]
        assert [list(row.items()) for row in ours] == [list(row.items()) for row in theirs]
    info = filled(ValueInfo, api().session_get_output, session.handle, 0)
    assert (info.is_sequence, info.type) == (True, TensorProto.FLOAT)
    assert info.key_type == getattr(TensorProto, key.upper())


def test_the_values_of_a_map_outlive_its_sequence():
    session = Session(zip_model("classlabels_int64s = [0, 1, 2]", "int64"), CPU)
    x = random_floats(2, 3)
    maps = session.run({"x": x}, keep_on_device=True)["z"]
    values = Tensor.shared(api().map_values(api().sequence_item(maps.handle, 1)))
    del maps
    session.run({"x": random_floats(2, 3, seed=1)})
    np.testing.assert_array_equal(np.asarray(values), -x[1])


def test_only_the_caller_can_have_the_maps_of_a_zip_map():
    model = zip_model("classlabels_int64s = [0, 1, 2]", "int64", "Neg")
    with pytest.raises(Error, match=r"\(Neg\): it reads the maps of a ZipMap"):
        Session(model, CPU)


def vectorizer(key, vocabulary):
    return ml_model(f"""g (map({key}, double) x) => (double[1, ?] y) {{
        y = ai.onnx.ml.DictVectorizer<{vocabulary}>(x)
    }}""")


@pytest.mark.parametrize(
    ("key", "vocabulary", "x", "y"),
    [
        (
            "string",
            'string_vocabulary = ["b", "a", "c"]',
            {"a": 1.5, "new": 9.0, "b": 2.0},
            [2, 1.5, 0],
        ),
        ("int64", "int64_vocabulary = [5, 3, 5]", {5: 4.0}, [4, 0, 4]),
    ],
)
def test_a_map_is_an_input(key, vocabulary, x, y, provider):
    result = Session(vectorizer(key, vocabulary), provider).run({"x": x})["y"]
    np.testing.assert_array_equal(result, np.float64([y]), strict=True)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.float64([1]), 'input "x" must be a map'),
        ({"a": 1.0}, "maps string to float64, but the model expects int64 to float64"),
        ({1: 1}, "maps int64 to int64, but"),
        ({0.5: 1.0}, "keys of a map must be int64 or strings"),
    ],
)
def test_a_wrong_map_is_refused(x, message):
    with pytest.raises(Error, match=message):
        Session(vectorizer("int64", "int64_vocabulary = [1]"), CPU).run({"x": x})


def test_a_map_needs_a_value_for_each_key():
    keys, values = Tensor.of(np.int64([1, 2])), Tensor.of(np.float32([1]))
    with pytest.raises(Error, match=r"one length on the host, but has shapes \[2\] and \[1\]"):
        created(api().map_create, keys.handle, values.handle)


def test_an_operator_for_tensors_refuses_a_map():
    session = Session(ml_model("g (map(int64, double) x) => (double[] y) { y = Neg(x) }"), CPU)
    with pytest.raises(Error, match="it reads a map"):
        session.run({"x": {1: 1.0}})


def test_a_tensor_of_strings_shows_no_bytes():
    tensor = Tensor.of(TEXTS)
    assert (api().tensor_data(tensor.handle), api().tensor_bytes(tensor.handle)) == (None, 0)
    assert api().tensor_string(tensor.handle, TEXTS.size, None) is None
    room = np.zeros(TEXTS.size)
    for call in (api().tensor_read, api().tensor_write):
        with pytest.raises(Error, match="has no numbers or bytes"):
            check(call(tensor.handle, room.ctypes.data, 4 * TEXTS.size))
    with pytest.raises(Error):
        check(api().tensor_set_string(tensor.handle, TEXTS.size, b"x", 1))
    with pytest.raises(Error, match="no memory to wrap"):
        created(api().tensor_wrap, TensorProto.STRING, None, 0, room.ctypes.data)


def test_a_stored_tensor_with_too_few_strings_is_refused():
    model = parse_model("g () => (string[2] y) { y = Identity(w) }")
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.STRING, [1], [b"a"]))
    model.graph.initializer[0].dims[0] = 2
    with pytest.raises(Error, match=r'"w": it lists 1 strings, but its shape is \[2\]'):
        Session(model, CPU)


def test_the_memory_limit_counts_strings():
    model = parse_model("g (string[N] x) => (string[N] y) { y = Identity(x) }")
    session = Session(model, CPU, memory_limit=1 << 20)
    session.run({"x": np.array(["x" * 1000] * 2000, object)})  # they are kept once
    with pytest.raises(Error, match="the strings need more than the memory limit"):
        session.run({"x": np.array([f"{n:1000}" for n in range(2000)], object)})
