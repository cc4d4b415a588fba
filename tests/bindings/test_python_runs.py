"""The Python package: runs in the background, cancelled runs and profiles."""

import gc
import json
import queue
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from python_package import negation, open_session, tenon
from support import endless_model, parse_model

pytestmark = pytest.mark.library
PATIENCE_SECONDS = 60
X = np.float32([[1, 2, 3]])


@pytest.fixture(params=["cpu", "webgpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def name(request):
    return request.param


def deliver(results, mailbox, failure):
    mailbox.put((results, failure, threading.get_ident()))


def test_a_background_run_outlives_its_session_and_inputs(name):
    mailbox = queue.Queue()
    for step in range(5):
        negation("float[A, B]", name).run_async(None, {"x": X + step}, deliver, mailbox)
    gc.collect()
    letters = [mailbox.get(timeout=PATIENCE_SECONDS) for _ in range(5)]
    assert sorted(y[0, 0] for (y,), _, _ in letters) == [-5, -4, -3, -2, -1]
    assert all(not failure and thread != threading.get_ident() for _, failure, thread in letters)


def test_a_background_failure_reaches_the_callback_and_the_callbacks_is_printed(monkeypatch):
    session, mailbox = negation("float[A, B]"), queue.Queue()
    session.run_async(None, {"x": X[0]}, deliver, mailbox)
    results, failure, _ = mailbox.get(timeout=PATIENCE_SECONDS)
    assert results == [] and "has shape [3]" in failure
    monkeypatch.setattr(sys, "excepthook", lambda kind, *_: mailbox.put(kind))
    session.run_async(None, {"x": X}, lambda *_: 1 / 0, None)
    assert mailbox.get(timeout=PATIENCE_SECONDS) is ZeroDivisionError


@pytest.mark.parametrize("limit", ["loop", "memory"])
def test_a_sessions_limit_stops_a_run(limit):
    options = tenon.SessionOptions(**{f"{limit}_limit": 5})
    model = endless_model().SerializeToString()
    with pytest.raises(tenon.TenonError, match=f"past the {limit} limit"):
        tenon.InferenceSession(model, options, providers=["cpu"]).run(None, {"x": X})


@pytest.mark.parametrize("limit", ["loop_limit", "memory_limit"])
def test_a_limit_does_not_wrap_around(limit):
    with pytest.raises(tenon.errors.InvalidArgument, match=limit):
        negation("float", **{limit: -2})
    options = tenon.SessionOptions(**{limit: 2**64 + 1})
    text = """g (float[1, 3] x, int64 turns) => (float[1, 3] y) {
        y = Loop(turns, "", x) <body = b (int64 i, bool c, float[1, 3] v)
            => (bool on, float[1, 3] w) { w = Add(v, v) on = Identity(c) }>
    }"""
    session = tenon.InferenceSession(parse_model(text).SerializeToString(), options, ["cpu"])
    assert_array_equal(session.run(None, {"x": X, "turns": 3})[0], 8 * X)


def test_terminate_ends_the_runs_in_flight_and_refuses_new_ones(name):
    model = endless_model().SerializeToString()
    session = tenon.InferenceSession(model, tenon.SessionOptions(loop_limit=-1), providers=[name])
    options, mailbox = tenon.RunOptions(), queue.Queue()
    try:
        for _ in range(2):
            session.run_async(None, {"x": X}, deliver, mailbox, options)
        with pytest.raises(queue.Empty):
            mailbox.get(timeout=0.2)
    finally:
        options.terminate = True
    assert all(mailbox.get(timeout=PATIENCE_SECONDS)[1] for _ in range(2))
    with pytest.raises(tenon.errors.Cancelled):
        session.run(None, {"x": X}, options)
    options.terminate = False
    assert_array_equal(session.run(None, {"x": 0 * X}, options)[0], 0 * X)


def long_chain(name):
    """One plan of many kernels that takes seconds for the identity matrix that comes with it."""
    nodes = " ".join(f"v{step + 1} = MatMul(v{step}, v0)" for step in range(400))
    text = f"g (float[N, N] v0) => (float[N, N] v400) {{ {nodes} }}"
    return open_session(text, name, intra_op_num_threads=1), np.eye(
        768 if name == "cpu" else 96, dtype=np.float32
    )


@pytest.fixture
def alarm():
    """Signals every 10 ms, and has a handler called for those that find a run in progress."""

    def start(handler):
        def on_signal(_, frame):
            if frame.f_code.co_name in ("_drive", "wait"):
                handler()

        signal.signal(signal.SIGALRM, on_signal)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)

    yield start
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


@pytest.mark.parametrize("name", ["cpu", "webgpu"])
@pytest.mark.parametrize("has_options", [False, True])
def test_ctrl_c_ends_a_run_between_its_kernels(name, has_options, alarm):
    (session, x), calls = long_chain(name), []

    def press_at_the_third_call():  # signals that wait for the run's end make only one call
        calls.append(None)
        if len(calls) == 3:
            signal.default_int_handler(signal.SIGINT, None)

    alarm(press_at_the_third_call)
    with pytest.raises(KeyboardInterrupt):
        session.run(None, {"v0": x}, tenon.RunOptions() if has_options else None)
    assert_array_equal(session.run(None, {"v0": x[:2, :2]})[0], x[:2, :2])


def test_a_handler_that_does_not_raise_lets_the_run_go_on(alarm):
    (session, x), calls = long_chain("cpu"), []
    alarm(lambda: calls.append(None))
    assert_array_equal(session.run(None, {"v0": x[:400, :400]})[0], x[:400, :400])
    assert calls


def test_terminate_ends_a_run_between_its_kernels():
    (session, x), options, mailbox = long_chain("cpu"), tenon.RunOptions(), queue.Queue()
    session.run_async(None, {"v0": x}, deliver, mailbox, options)
    with pytest.raises(queue.Empty):
        mailbox.get(timeout=0.1)
    options.terminate = True
    assert "cancelled" in mailbox.get(timeout=PATIENCE_SECONDS)[1]


@pytest.mark.usefixtures("in_tmp_path")
def test_a_profile_has_each_runs_kernels_in_onnxruntimes_format(name):
    session = negation("float[A, B]", name, enable_profiling=True, profile_file_prefix="mine")
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    with pytest.raises(ValueError):
        session.run(None, {"x": X[0]})
    session.run(None, {"x": X}, tenon.RunOptions())
    path = session.end_profiling()
    session.run(None, {"x": X})
    assert path.startswith("mine_") and session.end_profiling() == ""
    first, first_run, second, second_run = json.loads(Path(path).read_text())
    for kernel, run in ((first, first_run), (second, second_run)):
        assert (kernel["cat"], run["cat"], run["name"]) == ("Node", "Session", "model_run")
        assert kernel["name"].endswith("_kernel_time") and kernel["args"]["op_name"] == "Neg"
        assert kernel["args"]["provider"] == session.get_providers()[0]
        assert run["ts"] <= kernel["ts"] and 0 <= kernel["dur"] < run["dur"]
    assert first_run["ts"] + first_run["dur"] <= second_run["ts"]


def test_a_profile_that_is_never_ended_is_written_when_its_session_goes(tmp_path):
    options = {"enable_profiling": True, "profile_file_prefix": str(tmp_path / "left")}
    negation("float[A, B]", **options).run(None, {"x": X})
    (path,) = tmp_path.iterdir()
    assert [event["cat"] for event in json.loads(path.read_text())] == ["Node", "Session"]
    assert negation("float").end_profiling() == ""


def test_no_output_points_into_an_input(name):
    text = """g (float[1, 3] x, seq(float[1, 3]) items, int64 at)
        => (float[1, 3] x, float[1, 3] item, seq(float[1, 3]) items, seq(float[1, 3]) longer) {
        item = SequenceAt(items, at)
        longer = SequenceInsert(items, x)
    }"""
    session = tenon.InferenceSession(parse_model(text).SerializeToString(), providers=[name])
    x = X.copy()
    values = session.run_with_ort_values(None, {"x": x, "items": [x], "at": 0})
    x[:] = 0
    assert [np.sum(value.numpy()) for value in values] == [6, 6, 6, 12]
