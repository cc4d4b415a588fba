"""A session keeps the model that it loaded, whatever is then written to the model's files.

Each scene runs in a new process, since a fault shows as SIGBUS or as a hang.
"""

import contextlib
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.external_data_helper import set_external_data

import library
from library import Context, Session
from support import CPU, PROVIDERS, ROOT, parse_model, random_floats, run

pytestmark = [pytest.mark.library, pytest.mark.usefixtures("in_tmp_path")]

# Files that are read at once, that are mapped, and that are copied in several parts.
SMALL, LARGE, HUGE = 64, 4096, 80_000
WIDTH = 64
# The table is used as it is stored, and the matrix in a form that depends on the rows.
TEXT = """g (int64[N] at) => (float[N, 64] y) {
    rows = Gather(table, at)
    product = MatMul(rows, matrix)
    y = Add(product, bias)
}"""


class Checkpoint:
    def __init__(self, length, seed=0, is_external=False):
        self.is_external = is_external
        self.weights = {
            "bias": random_floats(WIDTH, seed=seed),
            "table": random_floats(length, WIDTH, seed=seed),
            "matrix": random_floats(WIDTH, WIDTH, seed=seed + 100),
        }

    def save(self, folder="."):
        """As a training loop does. ONNX would append to external data that is there already."""
        Path(folder).mkdir(exist_ok=True)
        if self.is_external:
            Path(folder, "data").write_bytes(b"")
        model = parse_model(TEXT, self.weights)
        for tensor in model.graph.initializer if self.is_external else ():
            set_external_data(tensor, "data")
        onnx.save(model, Path(folder, "model.onnx"))
        return self

    def check(self, session, rows):
        bias, table, matrix = self.weights.values()
        at = np.linspace(len(table) - 1, 0, rows).astype(np.int64)
        expected = table[at].astype(np.float64) @ matrix + bias
        np.testing.assert_allclose(session.run({"at": at})["y"], expected, atol=1e-4)


def files():
    return sorted(path for path in Path().iterdir() if path.is_file())


def save_smaller(length, is_external):
    Checkpoint(2, 1, is_external).save()


def save_again(length, is_external):
    Checkpoint(length, 1, is_external).save()


def patch_unseen(length, is_external):
    """In place, and with the size and the time of modification as they were."""
    Checkpoint(length, 1, is_external).save("next")
    for path in files():
        before = path.stat()
        with path.open("r+b") as file:
            file.write(Path("next", path).read_bytes())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert path.stat().st_size == before.st_size


def truncate_from_outside(length, is_external):
    script = "import os, sys; [os.truncate(path, 0) for path in sys.argv[1:]]"
    run(sys.executable, "-c", script, *files())


WRITERS = {
    writer.__name__: writer
    for writer in (save_smaller, save_again, patch_unseen, truncate_from_outside)
}


def play(scene, *arguments, **options):
    script = f"import test_overwriting; test_overwriting.{scene.__name__}(*{arguments!r})"
    folders = ("tests/runtime", "tests/support", "tools", "bench")
    path = os.pathsep.join(str(ROOT / folder) for folder in folders)
    run(sys.executable, "-c", script, env={"PYTHONPATH": path}, **options)


def overwrite_in_each_way(provider_id, length, is_external, is_held_open):
    context = Context(next(provider for provider in PROVIDERS if provider.id == provider_id))
    for name, write in WRITERS.items():
        print(name, flush=True)
        loaded = Checkpoint(length, 0, is_external).save()
        with contextlib.ExitStack() as stack:
            for path in files() * is_held_open:  # so that the system gives no lease
                stack.enter_context(path.open("r+b"))
            used, unused = Session("model.onnx", context), Session("model.onnx", context)
            loaded.check(used, 20)
            write(length, is_external)
            for session, rows in ((used, 20), (used, 1), (unused, 20)):
                loaded.check(session, rows)


@pytest.mark.parametrize("is_external", [False, True], ids=["embedded", "external"])
@pytest.mark.parametrize(
    ("length", "is_held_open"),
    [(SMALL, False), (LARGE, False), (LARGE, True)],
    ids=["small", "large", "open_for_writing"],
)
def test_session_keeps_its_model(length, is_held_open, is_external, provider):
    play(overwrite_in_each_way, provider.id, length, is_external, is_held_open)


@pytest.mark.parametrize("is_held_open", [False, True], ids=["leased", "open_for_writing"])
def test_session_keeps_a_model_that_is_copied_in_parts(is_held_open):
    play(overwrite_in_each_way, PROVIDERS[0].id, HUGE, False, is_held_open)


def overwrite_without_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    session = Session("model.onnx", CPU)
    os.truncate("model.onnx", 0)
    for rows in (20, 1):
        Checkpoint(LARGE).check(session, rows)


def test_copy_goes_to_memory_if_no_file_can_be_written():
    Checkpoint(LARGE).save()
    play(overwrite_without_room)


def overwrite_during_runs():
    loaded = Checkpoint(LARGE)
    for _ in range(20):
        loaded.save()
        session = Session("model.onnx", CPU)
        writer = threading.Thread(target=save_smaller, args=(LARGE, False))
        writer.start()
        for rows in range(1, 30):
            loaded.check(session, rows)
        writer.join()


def test_file_may_be_written_while_the_session_runs():
    play(overwrite_during_runs)


def load_during_writes():
    checkpoints = [Checkpoint(LARGE, seed) for seed in range(2)]
    contents = [checkpoint.save() and Path("model.onnx").read_bytes() for checkpoint in checkpoints]
    is_over = threading.Event()

    def write():
        while not is_over.wait(0.001):
            contents.reverse()
            Path("model.onnx").write_bytes(contents[0])

    threading.Thread(target=write, daemon=True).start()
    context, loads = Context(CPU), 0
    while loads < 200:
        with contextlib.suppress(library.Error):
            session = Session("model.onnx", context)
            loads += 1
            try:
                checkpoints[0].check(session, 20)
            except AssertionError:
                checkpoints[1].check(session, 20)
    is_over.set()


def test_load_that_meets_a_save_gives_one_of_the_models_or_an_error():
    play(load_during_writes)


def overwrite_after_a_fork():
    loaded = Checkpoint(LARGE).save()
    sessions = [Session("model.onnx", Context(CPU, threads=1))]
    forking = multiprocessing.get_context("fork")
    is_written = forking.Event()

    def work():
        is_written.wait()
        loaded.check(sessions[0], 20)
        own = Checkpoint(LARGE, 2).save()
        session = Session("model.onnx", CPU)
        save_smaller(LARGE, False)
        own.check(session, 20)

    child = forking.Process(target=work, daemon=True)
    child.start()
    sessions.clear()
    save_smaller(LARGE, False)
    is_written.set()
    child.join(30)
    assert child.exitcode == 0


def test_child_of_a_fork_keeps_the_model_that_its_parent_has_released():
    play(overwrite_after_a_fork)


def count_what_sessions_leave():
    def held():
        mapped = Path("/proc/self/maps").read_text().count("/tenon-")
        return len(list(Path("/proc/self/fd").iterdir())), mapped, list(temporary.iterdir())

    temporary = Path("temporary").resolve()
    temporary.mkdir()
    os.environ["TMPDIR"] = str(temporary)
    before = held()
    for is_overwritten in (False, True):
        Checkpoint(LARGE, 0, True).save()
        session = Session("model.onnx", CPU)
        if is_overwritten:
            save_again(LARGE, True)
        assert held()[1:] == (is_overwritten, [])
        del session
        assert held() == before
        os.close(os.open("data", os.O_WRONLY | os.O_NONBLOCK))  # which a lease would refuse


def test_released_session_leaves_no_copy_descriptor_or_lease():
    play(count_what_sessions_leave)


def open_many_sessions():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    loaded, context = Checkpoint(LARGE).save(), Context(CPU)
    sessions = [Session("model.onnx", context) for _ in range(100)]
    save_smaller(LARGE, False)
    for session in sessions:
        loaded.check(session, 3)


def test_more_files_may_be_loaded_than_a_process_can_hold_open():
    play(open_many_sessions)


def stop_until_the_lease_has_run_out():
    Checkpoint(LARGE).save()
    session = Session("model.onnx", CPU)
    script = f"""
import os, signal, time
os.kill({os.getpid()}, signal.SIGSTOP)
while "stopped" not in open("/proc/{os.getpid()}/status").read(): pass
os.truncate("model.onnx", 0)
os.kill({os.getpid()}, signal.SIGCONT)
time.sleep(1)"""
    subprocess.run([sys.executable, "-c", script], check=True)
    with pytest.raises(library.Error, match="overwritten before the session could save a copy"):
        Checkpoint(LARGE).check(session, 20)


@pytest.mark.full  # the writer waits for 45 seconds
def test_process_that_was_stopped_while_its_model_was_overwritten_gets_an_error():
    play(stop_until_the_lease_has_run_out)
