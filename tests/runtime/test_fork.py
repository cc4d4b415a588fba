"""What works in the child of a fork, from C (fork_program.c) and from Python's multiprocessing."""

import sys
import textwrap

import numpy as np
import pytest

from python_package import ENVIRONMENT
from support import BUILD, ROOT, parse_model, run, save_model

pytestmark = pytest.mark.library

GPUS = ["webgpu", pytest.param("cuda", marks=pytest.mark.cuda)]

PRELUDE = """
import multiprocessing, queue, sys, threading
import numpy as np, pytest, tenon

def open_session(*providers):
    options = tenon.SessionOptions(intra_op_num_threads=3)
    return tenon.InferenceSession(sys.argv[1], options, providers)

def check(session, rows=64):
    x = np.arange(rows * 512, dtype=np.float32).reshape(rows, 512) % 100
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], 2 * x)

def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0, f"the child's exit code is {child.exitcode}"
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    text = "g (float[N, 512] x) => (float[N, 512] y) { y = MatMul(x, w) }"
    doubling = parse_model(text, {"w": 2 * np.eye(512, dtype=np.float32)})
    return save_model(doubling, tmp_path_factory.mktemp("fork") / "model.onnx")


@pytest.fixture(scope="module")
def program(model):
    path = model.with_name("fork_program")
    library = (f"-L{BUILD}", "-ltenon", f"-Wl,-rpath,{BUILD}", "-pthread")
    run("cc", "-I", ROOT / "include", ROOT / "tests/runtime/fork_program.c", *library, "-o", path)
    return path


def run_python(script, *arguments):
    run(sys.executable, "-c", PRELUDE + textwrap.dedent(script), *arguments, env=ENVIRONMENT)


@pytest.mark.parametrize("parent", ["idle", "busy", "opening", "planning"])
def test_c_child_uses_new_and_inherited_cpu_sessions(parent, program, model):
    run(program, parent, model, "cpu")


@pytest.mark.parametrize("gpu", GPUS)
def test_c_child_is_refused_its_parents_gpu_and_never_calls_the_driver(gpu, program, model):
    run(program, "with_gpu", model, gpu)


@pytest.mark.parametrize("gpu", GPUS)
def test_c_child_may_open_a_gpu_if_its_parent_has_not(gpu, program, model):
    run(program, "before_gpu", model, gpu)


def test_python_child_uses_new_and_inherited_cpu_sessions(model):
    script = """
    def check_async():
        results = queue.Queue()
        x = np.ones((64, 512), np.float32)
        session.run_async(None, {"x": x}, lambda outputs, *_: results.put(outputs), None)
        np.testing.assert_array_equal(results.get(timeout=20)[0], 2 * x)

    def work():
        global session
        check(session), check(session, 65), check(open_session("cpu")), check_async()
        del session

    session = open_session("cpu")
    check(session), check_async()
    in_child(work)
    check(session)
    """
    run_python(script, model)


def test_python_child_opens_a_session_though_another_thread_was_opening_one(model):
    script = """
    thread = threading.Thread(target=tenon._contexts.lock.acquire)
    thread.start(), thread.join()
    in_child(lambda: check(open_session("cpu")))
    """
    run_python(script, model)


@pytest.mark.parametrize("gpu", GPUS)
def test_python_child_is_refused_its_parents_gpu_and_falls_back(gpu, model):
    script = """
    def work():
        global session, value
        with pytest.raises(tenon.errors.TenonError, match="fork"):
            check(session)
        with pytest.raises(tenon.errors.TenonError, match="fork"):
            value.numpy()
        assert tenon.get_available_providers() == ["CPUExecutionProvider"]
        check(open_session())
        with pytest.warns(RuntimeWarning, match="fork"):
            check(open_session(sys.argv[2]))
        del session, value

    session = open_session(sys.argv[2])
    value = tenon.OrtValue.ortvalue_from_numpy(np.ones(4, np.float32), sys.argv[2])
    assert len(tenon.get_available_providers()) > 1
    check(session)
    in_child(work)
    check(session)
    """
    run_python(script, model, gpu)
