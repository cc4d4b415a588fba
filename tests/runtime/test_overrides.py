"""A run may replace an initializer that the model also lists as an input."""

import numpy as np
import pytest

from c_api import ValueInfo
from library import Error, Session, api, filled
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
