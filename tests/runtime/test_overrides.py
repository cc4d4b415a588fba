"""A run may replace an initializer that the model also lists as an input, and a session any."""

import numpy as np
import onnx
import pytest

from c_api import Binding, ValueInfo
from library import Error, Session, Tensor, api, array_of, filled
from support import CPU, onnxruntime_outputs, parse_model, random_floats

pytestmark = pytest.mark.library

WEIGHTS = {"w": random_floats(4, 4), "shape": np.int64([-1, 2]), "fixed": random_floats(4)}
# The read-back ends a segment, and the constant `turned` is needed on both sides of it.
GRAPH = """g (float[N, 4] x, float[4, ?] w, int64[2] shape) => (float[] y) {
    turned = Transpose(w) back = Transpose(turned) moved = Add(x, fixed)
    product = MatMul(moved, back) kept = NonZero(product) count = Size(kept)
    real = Cast<to = 1>(count) most = ReduceMax<keepdims = 0>(turned) scaled = Mul(product, most)
    sum = Add(scaled, real) y = Reshape(sum, shape)
}"""


def test_runs_with_and_without_replacements_take_turns(provider):
    model = parse_model(GRAPH, WEIGHTS)
    session = Session(model, provider)
    x = {"x": random_floats(3, 4)}
    others = [{}, {"w": random_floats(4, 4, seed=1)}, {"w": random_floats(4, 4, seed=2)}]
    others += [{"shape": np.int64([3, -1])}, {"shape": np.int64([1, -1]), "w": random_floats(4, 6)}]
    for feed in ({**x, **other} for other in others * 2):
        (expected,) = onnxruntime_outputs(model, feed)
        np.testing.assert_allclose(session.run(feed)["y"], expected, 1e-5, 1e-5, strict=True)


def test_they_are_listed_apart_from_the_inputs():
    session = Session(parse_model(GRAPH, WEIGHTS), CPU)
    count = api().session_overridable_count(session.handle)
    infos = [
        filled(ValueInfo, api().session_get_overridable, session.handle, at) for at in range(count)
    ]
    assert [(info.name, info.shape[: info.rank]) for info in infos] == [
        ("w", [4, -1]),
        ("shape", [2]),
    ]
    assert api().session_input_count(session.handle) == 1


@pytest.mark.parametrize(
    ("version", "other", "message"),
    [
        (10, {"fixed": WEIGHTS["fixed"]}, 'no input "fixed"'),
        (10, {"w": random_floats(3, 4)}, r'input "w" has shape \[3,4\]'),
        (3, {"w": WEIGHTS["w"]}, 'no input "w"'),  # then every initializer had to be listed
    ],
)
def test_a_wrong_replacement_is_refused(version, other, message):
    model = parse_model(GRAPH, WEIGHTS)
    model.ir_version = version
    with pytest.raises(Error, match=message):
        Session(model, CPU).run({"x": random_floats(3, 4), **other})


def test_one_of_several_like_layers_is_replaced(provider):
    layers = range(4)
    outputs = ", ".join(f"float[N, 4] x{n + 1}" for n in layers)
    body = " ".join(f"p{n} = MatMul(x{n}, w{n}) x{n + 1} = Tanh(p{n})" for n in layers)
    weights = {f"w{n}": random_floats(4, 4, seed=n) for n in layers}
    model = parse_model(f"g (float[N, 4] x0, float[4, 4] w2) => ({outputs}) {{ {body} }}", weights)
    session = Session(model, provider)
    for other in ({}, {"w2": random_floats(4, 4, seed=9)}, {}):
        feed = {"x0": random_floats(2, 4), **other}
        expected = onnxruntime_outputs(model, feed)[3]
        np.testing.assert_allclose(session.run(feed)["x4"], expected, atol=1e-5)


def split_model(folder):
    """The bytes of a model whose weight lies in a file of the folder."""
    model = parse_model("g (float[4] x) => (float[4] y) { y = MatMul(x, w) }", {"w": WEIGHTS["w"]})
    folder.mkdir()
    onnx.save(
        model, folder / "m.onnx", save_as_external_data=True, location="w.data", size_threshold=0
    )
    return (folder / "m.onnx").read_bytes()


def replaced(model, **arrays):
    tensors = {name.encode(): Tensor.of(x) for name, x in arrays.items()}
    bindings = array_of(Binding, [Binding(name, x.handle) for name, x in tensors.items()])
    return Session(model, CPU, initializers=bindings, initializer_count=len(bindings))


def test_a_session_takes_an_initializer_whose_file_it_cannot_find(tmp_path):
    model, x, w = split_model(tmp_path / "a"), random_floats(4), random_floats(4, 4, seed=1)
    np.testing.assert_allclose(replaced(model, w=w).run({"x": x})["y"], x @ w, atol=1e-6)
    with pytest.raises(Error, match=r"it is float32 \[4,4\], but its replacement is float32 \[4\]"):
        replaced(model, w=x)
    with pytest.raises(Error, match='no dense initializer "x"'):
        replaced(model, w=w, x=x)


def test_a_model_from_bytes_finds_its_data_in_the_given_folder_alone(tmp_path):
    model, x = split_model(tmp_path / "a"), random_floats(4)
    session = Session(model, CPU, folder=bytes(tmp_path / "a"))
    np.testing.assert_allclose(session.run({"x": x})["y"], x @ WEIGHTS["w"], atol=1e-6)
    (tmp_path / "a" / "inner").mkdir()
    with pytest.raises(Error, match="was not found"):
        Session(model, CPU, folder=bytes(tmp_path / "a" / "inner"))


def test_a_count_follows_a_large_replacement(provider):
    text = "g (int64[1] x, float[100] w) => (int64[1, ?] y) { at = NonZero(w) y = Add(x, at) }"
    session = Session(parse_model(text, {"w": np.float32(np.arange(100) < 2)}), provider)
    x = np.int64([10])
    assert session.run({"x": x})["y"].tolist() == [[10, 11]]
    assert session.run({"x": x, "w": np.float32(np.arange(100) > 96)})["y"].tolist() == [
        [107, 108, 109]
    ]
