"""Tenon in ONNX Runtime's place: `replace_onnxruntime` and `python -m tenon script.py`."""

import json
import os
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from python_package import ENVIRONMENT, FOLDERS, KEEP_BYTECODE, UPSCALER
from support import parse_model, random_floats, run, save_model

pytestmark = [pytest.mark.library, pytest.mark.usefixtures("in_tmp_path")]
CPU, WEBGPU = "CPUExecutionProvider", "WebGpuExecutionProvider"
VARIABLES = {**ENVIRONMENT, **KEEP_BYTECODE, "ORT_DISABLE_TELEMETRY": "1"}
PRELUDE = f"""
import json, sys
MODEL = {str(UPSCALER)!r}
def say(*values): print(json.dumps(values))
"""
# The names of what Tenon does not have, and three that the real package merely imports.
LEFT_OUT = {
    "": """ModelPackage ModelPackageComponentContext ModelPackageContext ModelPackageOptions
        ModelPackageWriteMode OrtCompileApiFlags OrtEpAssignedNode OrtEpAssignedSubgraph
        OrtEpContextData OrtEpContextDataBuffer OrtExternalInitializerInfo OrtSparseFormat
        OrtSyncStream unregister_execution_provider_library
        contextlib import_capi_exception onnxruntime_validation""",
    "InferenceSession": """get_input_epdevices get_provider_graph_assignment_info get_tuning_results
        run_with_ortvaluevector set_tuning_results""",
    "SessionOptions": """clear_ep_context_data_read_func set_ep_context_data_read_func
        set_load_cancellation_flag set_provider_selection_policy_delegate""",
    "RunOptions": "add_active_adapter",
    "OrtValue": "as_sparse_tensor ort_value_from_sparse_tensor",
    "IOBinding": "get_outputs_as_ortvaluevector",
    "OrtDevice": "",
}


def python(program, *options, **environment):
    """Runs a program with the interpreter's `options`, and returns what it last passed to `say`."""
    Path("program.py").write_text(PRELUDE + textwrap.dedent(program))
    done = run(sys.executable, *options, "program.py", env={**VARIABLES, **environment})
    return json.loads(done.stdout.splitlines()[-1])


def on_tenon(program, **environment):
    return python(program, "-m", "tenon", **environment)


def on_both(program):
    return on_tenon(program), python(program)


@pytest.fixture
def without_onnxruntime():
    """A path with only Tenon and what it needs, for an interpreter that is run with -S."""
    Path("few").mkdir()
    for module in (np, ml_dtypes):
        folder = Path(module.__file__).parent
        for each in folder.parent.glob(f"{folder.name}*"):
            Path("few", each.name).symlink_to(each)
    return os.pathsep.join([*FOLDERS, str(Path("few").absolute())])


def test_the_package_is_found_in_every_way_without_the_real_one(without_onnxruntime):
    program = """
        import importlib.metadata, importlib.util, tenon
        before = importlib.util.find_spec("onnxruntime")
        for _ in range(2):
            tenon.replace_onnxruntime()
        import onnxruntime
        from onnxruntime.capi import _pybind_state, onnxruntime_pybind11_state as native
        assert _pybind_state.NoSuchFile is native.NoSuchFile is tenon.errors.NoSuchFile
        assert isinstance(onnxruntime.InferenceSession(MODEL), tenon.InferenceSession)
        assert not hasattr(_pybind_state, "quantize_matmul_4bits")
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        assert TypeHelper.ort_type_to_numpy_type("tensor(double)").__name__ == "float64"
        say(before, importlib.util.find_spec("onnxruntime").name, tenon.__version__ < "1",
            importlib.metadata.packages_distributions()["onnxruntime"],
            importlib.metadata.version("onnxruntime"), onnxruntime.__version__)
    """
    said = python(program, "-S", "-W", "error", PYTHONPATH=without_onnxruntime)
    assert said == [None, "onnxruntime", True, ["onnxruntime"], "1.32.0", "1.32.0"]


def test_the_names_and_the_enums_are_onnxruntimes():
    ours, theirs = on_both(f"""
        import onnxruntime as ort
        from onnxruntime.capi import _pybind_state as native
        def names(thing): return [name for name in dir(thing) if name[0] != "_"]
        say({{name: names(getattr(ort, name, ort)) for name in {list(LEFT_OUT)}}},
            {{name: {{key: int(value) for key, value in thing.__members__.items()}}
              for name, thing in vars(ort).items() if hasattr(thing, "__members__")}},
            [name for name, thing in vars(native).items()
             if isinstance(thing, type) and issubclass(thing, Exception)])
    """)
    missing = {name: {*theirs[0][name]} - {*ours[0][name]} for name in LEFT_OUT}
    assert missing == {name: {*words.split()} for name, words in LEFT_OUT.items()}
    assert ours[1] == {name: theirs[1][name] for name in theirs[1].keys() - missing[""]}
    assert {*ours[2]} >= {*theirs[2]}


def test_a_clients_handlers_catch_the_same_failures():
    ours, theirs = on_both("""
        import numpy as np, onnxruntime as ort
        from onnxruntime.capi.onnxruntime_pybind11_state import (
            Fail, InvalidArgument, InvalidProtobuf, NoSuchFile)
        session, stop = ort.InferenceSession(MODEL), ort.RunOptions()
        stop.terminate = True
        x = np.zeros((1, 3, 8, 8), np.float32)
        caught = []
        for kind, fail in [
            (NoSuchFile, lambda: ort.InferenceSession("absent.onnx")),
            (InvalidProtobuf, lambda: ort.InferenceSession(b"no model")),
            (InvalidArgument, lambda: session.run(None, {"picture": x[0]})),
            (ValueError, lambda: session.run(None, {})),
            (Fail, lambda: session.run(None, {"picture": x}, stop)),
            (RuntimeError, lambda: stop.get_run_config_entry("absent")),
        ]:
            try:
                fail()
            except kind:
                caught.append(True)
        say(caught, session._model_path, session._providers, session._provider_options)
    """)
    assert ours == theirs and len(ours[0]) == 6


PROVIDER_LISTS = """
    import onnxruntime as ort
    lists = (None, ["CPUExecutionProvider"], "CPUExecutionProvider", ["CoreMLExecutionProvider"],
             [("CPUExecutionProvider", {"unheard_of": "a,b"})], ["WebGpuExecutionProvider"])
    sessions = [ort.InferenceSession(MODEL, providers=each, unheard_of=1) for each in lists]
    sessions[0].set_providers(["CPUExecutionProvider"])
    say([session.get_providers()[0] for session in sessions], ort.get_available_providers()[-1])
"""


@pytest.mark.parametrize(
    ("variable", "expected"),
    [("", [CPU] * 5 + [WEBGPU]), ("webgpu, cpu", [WEBGPU] * 6), ("cpu", [CPU] * 6)],
)
def test_a_client_gets_what_it_asks_for_unless_the_variable_says_otherwise(variable, expected):
    assert on_tenon(PROVIDER_LISTS, TENON_PROVIDERS=variable) == [expected, CPU]


def test_a_misspelt_provider_in_the_variable_is_refused():
    with pytest.raises(AssertionError, match="TENON_PROVIDERS names wegbpu"):
        on_tenon(PROVIDER_LISTS, TENON_PROVIDERS="wegbpu")


def test_workers_of_every_kind_get_tenon():
    assert (
        python("""
        import multiprocessing, subprocess
        QUESTION = "__import__('onnxruntime').InferenceSession.__module__.split('.')[0]"
        if __name__ == "__main__":
            import tenon
            tenon.replace_onnxruntime()
            command = [sys.executable, "-c", f"print({QUESTION}, end='')"]
            answers = [subprocess.check_output(command, text=True)]
            for method in ("fork", "forkserver", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    answers.append(pool.apply(eval, [QUESTION]))
            say(*answers)
    """)
        == ["tenon"] * 4
    )


def test_a_worker_without_tenon_keeps_the_real_package():
    only_the_stand_in = str(Path(FOLDERS[0], "tenon/_site"))
    program = "import onnxruntime; say(onnxruntime.get_build_info())"
    assert python(program, PYTHONPATH=only_the_stand_in)[0].startswith("ORT Build Info")


def test_replacing_after_the_import_warns():
    assert python("""
        import warnings, onnxruntime as real, tenon
        with warnings.catch_warnings(record=True) as caught:
            tenon.replace_onnxruntime()
        import onnxruntime
        say("before them" in str(caught[0].message),
            onnxruntime.get_build_info()[:5], real.get_build_info()[:3])
    """) == [True, "Tenon", "ORT"]


@pytest.mark.parametrize("words", [["folder/tool.py"], ["-m", "folder.tool"], ["./folder"]])
def test_a_program_starts_as_it_would_without_tenon(words):
    Path("folder").mkdir()
    for name in ("tool", "__main__"):
        Path(f"folder/{name}.py").write_text(
            "import sys\n"
            "print(__name__, sys.argv, sys.path[0], sys.flags, sys.stdout.write_through)\n"
            "sys.exit(7)"
        )
    ours, theirs = (
        run(sys.executable, "-O", *start, *words, "run", "--help", env=VARIABLES, check=False)
        for start in (["-um", "tenon"], ["-u"])
    )
    assert (ours.returncode, ours.stdout, ours.stderr) == (7, theirs.stdout, "")


def test_the_clis_commands_are_not_taken_for_programs():
    Path("info").write_text("raise SystemExit(9)")
    done = run(sys.executable, "-m", "tenon", "info", UPSCALER, "--providers=cpu", env=VARIABLES)
    assert "upscaled" in done.stdout


def test_a_session_and_a_subclass_with_a_state_of_its_own_are_pickled():
    assert on_tenon("""
        import pickle, onnxruntime as ort
        class Portable(ort.InferenceSession):
            def __init__(self, path): super().__init__(path)
            def __getstate__(self): return {"path": self._model_path}
            def __setstate__(self, state): self.__init__(state["path"])
        sessions = pickle.loads(pickle.dumps([Portable(MODEL), ort.InferenceSession(MODEL)]))
        say(*[[type(each).__name__, each.get_inputs()[0].name] for each in sessions])
    """) == [["Portable", "picture"], ["InferenceSession", "picture"]]


def test_the_real_packages_tools_and_the_backend_work():
    text = "g (float[1, 64] x) => (float[1, 8] y) { h = MatMul(x, w) y = Relu(h) }"
    save_model(parse_model(text, {"w": random_floats(64, 8)}))
    ours, theirs = on_both("""
        import numpy as np, onnx, onnxruntime as ort
        from onnxruntime import backend, quantization as q
        from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
        feed = {"x": np.linspace(-1, 1, 64, dtype=np.float32)[None]}
        class Reader(q.CalibrationDataReader):
            feeds = iter([feed])
            def get_next(self): return next(self.feeds, None)
        q.quant_pre_process("model.onnx", "ready.onnx", skip_symbolic_shape=True)
        q.quantize_dynamic("ready.onnx", "dynamic.onnx", weight_type=q.QuantType.QUInt8)
        q.quantize_static("ready.onnx", "static.onnx", Reader())
        packer = MatMulBnb4Quantizer(onnx.load("model.onnx"), quant_type=1, block_size=32)
        packer.process()  # with native code of the real package's
        sessions = [ort.InferenceSession(f"{name}.onnx") for name in ("dynamic", "static")]
        say(packer.model.model.SerializeToString().hex(),
            *[session.run(None, feed)[0].tolist() for session in sessions],
            backend.run("model.onnx", feed["x"])[0].tolist())
    """)
    assert ours[0] == theirs[0] and b"MatMulBnb4".hex() in ours[0]
    np.testing.assert_allclose(ours[1:], theirs[1:], atol=1e-4)
