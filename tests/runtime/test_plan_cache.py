"""What a session keeps from one shape to the next: its weights, and plans up to a size."""

import numpy as np
import pytest

from library import Session
from support import CPU, onnxruntime_outputs, parse_model, random_floats

pytestmark = pytest.mark.library

MODEL = parse_model(
    "g (float[T, 32] x) => (float[T, 32] y) { a = MatMul(x, w) y = Softmax<axis = 0>(a) }",
    {"w": random_floats(32, 32)},
)


def rotate(session, lengths):
    """Returns how many plans that made."""
    before = session.stats().plans_made
    for length in lengths:
        session.prepare({"x": np.zeros((length, 32), np.float32)})
    return session.stats().plans_made - before


def test_500_shapes_in_rotation_are_planned_once():
    session = Session(MODEL, CPU)
    assert [rotate(session, range(1, 501)) for _ in range(2)] == [500, 0]
    inputs = {"x": random_floats(77, 32)}
    wanted = onnxruntime_outputs(MODEL, inputs)[0]
    np.testing.assert_allclose(session.run(inputs)["y"], wanted, rtol=1e-4, atol=1e-6)


def test_the_plans_that_were_used_longest_ago_make_way():
    session = Session(MODEL, CPU, memory_limit=1 << 20)
    for length in range(2, 301):
        rotate(session, [1, length])
    assert rotate(session, [1, 300, 299]) == 0
    assert rotate(session, [2]) == 1


def test_a_rotation_that_just_fails_to_fit_mostly_finds_its_plans():
    def plans_made_in_later_round(count):
        session = Session(MODEL, CPU, memory_limit=8 << 20)
        return [rotate(session, range(1, count + 1)) for _ in range(3)][-1]

    too_many = next(count for count in range(50, 2000, 25) if plans_made_in_later_round(count))
    assert plans_made_in_later_round(too_many) < too_many / 2


def test_plans_that_differ_only_in_an_inputs_value_are_limited_in_number():
    model = parse_model("g (int64[1] size) => (float[N] y) { y = ConstantOfShape(size) }")
    session = Session(model, CPU)

    def plans_made_for(sizes):
        before = session.stats().plans_made
        for size in sizes:
            assert session.run({"size": np.array([size])})["y"].shape == (size,)
        return session.stats().plans_made - before

    assert plans_made_for(range(1, 101)) == 100
    assert [plans_made_for([100, 99]), plans_made_for([1])] == [0, 1]


def test_no_weight_is_packed_or_uploaded_again_when_its_plans_have_gone(provider):
    session = Session(MODEL, provider, memory_limit=1 << 16)

    def held():
        return session.stats().weight_bytes, session.context.info().uploaded_bytes

    rotate(session, [1, 20])
    first = held()
    rotate(session, range(21, 40))
    assert rotate(session, [1]) == 1 and held() == first


def test_a_part_of_a_weight_that_a_shape_chose_is_not_kept_for_each_shape(provider):
    model = parse_model(
        """g (float[N, 32] x) => (float[N, N] y) <int64[1] zero = {0}> {
        count = Shape<end = 1>(x) rows = Slice(w, zero, count) columns = Transpose(rows)
        y = MatMul(x, columns) }""",
        {"w": random_floats(200, 32)},
    )
    session = Session(model, provider)
    held = set()
    for count in (20, 35, 50):
        inputs = {"x": random_floats(count, 32)}
        (wanted,) = onnxruntime_outputs(model, inputs)
        np.testing.assert_allclose(session.run(inputs)["y"], wanted, rtol=1e-4, atol=1e-4)
        held.add(session.stats().weight_bytes)
    assert len(held) == 1
