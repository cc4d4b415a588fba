"""An index, a length or a divisor for which ONNX Runtime raises an error does so on every provider,
with the node's name, and the session goes on working."""

from contextlib import nullcontext
from ctypes import c_int64

import numpy as np
import pytest

from fault_cases import FAULTS, WILD, check_faults, divided_by_a_product, write_faults
from library import Binding, Error, Session, Tensor, api, array_of, created
from ops_cases import case, check_cases, f32, floats, i64, run_folders
from support import (
    CPU,
    PROVIDERS,
    check_model,
    onnxruntime_outputs,
    parse_model,
    refusal,
    save_array,
    save_model,
)

EMBEDDER = """g (int64[2] ids) => (float[2, 3] y) { [embedding] y = Gather(table, ids) }"""
TABLE = floats(4, 3)


def test_onnx_runtime_raises_each_of_these_errors():
    for name, fault in FAULTS.items():
        model, _ = fault.build()
        for feed in fault.bad_feeds():
            with pytest.raises(Exception, match="while running"):
                onnxruntime_outputs(model, feed)
                pytest.fail(name)


@pytest.mark.slow_shaders
def test_each_fault_is_reported_with_its_node(provider, tmp_path):
    """Through the tool, so that the sanitizers see any stray read or write."""
    folders = write_faults(tmp_path)
    check_faults(zip(folders, run_folders(folders, provider), strict=True))


@pytest.mark.library
@pytest.mark.parametrize("name", ["Gather", "ScatterND", "Div", "GroupQueryAttention_full_cache"])
def test_the_session_goes_on_working(name, provider):
    model, good = FAULTS[name].build()
    session = Session(model, provider)
    for feed in FAULTS[name].bad_feeds():
        with pytest.raises(Error, match=r'node "culprit".*(out of range|by zero)'):
            session.run(feed)
        outputs = session.run(good).values()
        for actual, expected in zip(outputs, onnxruntime_outputs(model, good), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


def test_lanes_that_are_padding_raise_nothing(provider, tmp_path):
    check_cases([divided_by_a_product()], provider, tmp_path / "cases")


def test_a_fault_among_constants_names_its_node(provider, in_tmp_path):
    text = """g (int32[2] x) => (int32[2] y) { [culprit] q = Div(a, b) y = Add(x, q) }"""
    model = save_model(parse_model(text, {"a": np.int32([1, 2]), "b": np.int32([1, 0])}))
    message = refusal("run", model, "--input", save_array(np.int32([1, 2])), *provider.flags)
    assert 'node "culprit" (Div): an integer is divided by zero' in message


def test_a_fault_in_a_loop_is_reported(provider, in_tmp_path):
    text = """g (float[3] x, int64 n) => (float[] y) {
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool on, float z) {
            on = Identity(c)
            [culprit] z = Gather(x, i)
        }>
    }"""
    check_model(text, {"x": f32(1, 2, 3), "n": np.int64(3)}, provider)
    inputs = "--input", save_array(f32(1, 2, 3)), "--input", save_array(np.int64(40), "n.npy")
    assert 'node "culprit"' in refusal("run", save_model(text), *inputs, *provider.flags)


def test_a_wild_coordinate_is_no_fault_and_stays_inside(provider, tmp_path):
    grid = np.float32(WILD).reshape(1, 1, 3, 2)
    ones = np.ones((1, 1, 4, 4), np.float32)
    sampled = case(
        "GridSample", ones, grid, padding_mode="border", oracle=lambda _: [ones[..., :1, :3]]
    )
    check_cases([sampled], provider, tmp_path / "cases")


@pytest.mark.library
def test_ids_are_checked_on_the_device_only_if_the_host_lacks_them(provider):
    session = Session(parse_model(EMBEDDER, {"table": TABLE}), provider)
    mover = Session(
        parse_model("g (int64[2] x) => (int64[2] y) { y = Identity(x) }"), session.context
    )
    for ids, is_good in ((i64(0, -4), True), (i64(0, 4), False)):
        on_device = mover.run({"x": ids}, keep_on_device=True)["y"]
        for given in (ids, on_device):
            before = session.context.info().downloaded_bytes
            with nullcontext() if is_good else pytest.raises(Error, match='node "embedding"'):
                np.testing.assert_array_equal(session.run({"ids": given})["y"], TABLE[[0, 0]])
            error_word = 4 * (given is on_device or not is_good)
            moved = session.context.info().downloaded_bytes - before
            assert provider == CPU or moved == 24 + error_word


def unpolled(session, given, name="ids"):
    """The output of a run that is released as soon as it has started."""
    shape = array_of(c_int64, (2, 3))
    output = Tensor(created(api().tensor_create_on, session.context.handle, 1, shape, 2))
    bindings = array_of(Binding, [Binding(None, output.handle)])
    session.start({name: given}, outputs=bindings, output_count=1)
    return output


@pytest.mark.library
@pytest.mark.parametrize("provider", [p for p in PROVIDERS if p != CPU], ids=lambda p: p.id)
def test_a_run_that_is_never_polled_reports_when_its_output_is_read(provider):
    session = Session(parse_model(EMBEDDER, {"table": TABLE}), provider)
    reader = Session(
        parse_model("g (float[2, 3] x) => (float[2, 3] y) { y = Neg(x) }"), session.context
    )
    read, fed, kept = (unpolled(session, i64(1, 9)) for _ in range(3))
    np.testing.assert_array_equal(np.asarray(unpolled(session, i64(1, 2))), TABLE[1:3])
    with pytest.raises(Error, match='node "embedding"'):
        np.asarray(read)
    with pytest.raises(Error, match='node "embedding"'):
        reader.run({"x": fed})
    np.testing.assert_array_equal(session.run({"ids": i64(0, 3)})["y"], TABLE[::3])
    chained = unpolled(session, i64(1, 9))
    for _ in range(20):
        chained = unpolled(reader, chained, "x")
    with pytest.raises(Error, match='node "embedding"'):
        np.asarray(chained)
    del session, reader
    with pytest.raises(Error, match='node "embedding"'):
        np.asarray(kept)


STEERED = {
    "loop": """g (float[3] x, float limit) => (float y) {
        zero = Constant<value_float = 0.0>()
        y = Loop("", "", zero) <body = b (int64 i, bool c, float sum) => (bool on, float next) {
            [culprit] item = Gather(x, i)
            next = Add(sum, item)
            on = Less(next, limit)
        }>
    }""",
    "shape": """g (float[3] x, float limit) => (float[N] y) {
        whole = Cast<to = 7>(x)
        index = Cast<to = 7>(limit)
        [culprit] size = Gather(whole, index)
        axes = Constant<value_ints = [0]>()
        sizes = Unsqueeze(size, axes)
        y = Reshape(x, sizes)
    }""",
}


@pytest.mark.library
@pytest.mark.parametrize("name", STEERED)
def test_a_fault_is_reported_before_its_value_steers_the_run(name, provider):
    session = Session(parse_model(STEERED[name]), provider)
    x = f32(1, 2, -1) if name == "loop" else f32(3, 3, 5)
    shape = array_of(c_int64, (3,))
    placed = Tensor(created(api().tensor_create_on, session.context.handle, 1, shape, 1))
    assert api().tensor_write(placed.handle, x.ctypes.data, x.nbytes) == 0
    with pytest.raises(Error, match='node "culprit"'):
        session.run({"x": placed, "limit": np.array(10, np.float32)})
    result = session.run({"x": placed, "limit": np.array(1, np.float32)})["y"]
    np.testing.assert_array_equal(result, 1 if name == "loop" else x)
