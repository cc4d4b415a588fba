"""The Python package: sessions, arrays, providers and I/O binding."""

import gc
import pickle
import re
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from python_package import ENVIRONMENT, FOLDERS, UPSCALER, negation, open_session, tenon
from support import ROOT, onnxruntime_outputs, onnxruntime_session, parse_model, random_floats, run

pytestmark = pytest.mark.library
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
LAYOUTS = {
    "transposed": GRID.T,
    "reversed": GRID[::-1, ::2],
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "swapped": GRID.astype(GRID.dtype.newbyteorder()),
    "swapped_and_strided": GRID.astype(GRID.dtype.newbyteorder())[:, 1::2],
    "unaligned": np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1).reshape(4, 6),
    "read_only": np.frombuffer(GRID.tobytes(), np.float32).reshape(4, 6),
    "empty": GRID[:0],
    "lists": GRID.tolist(),
}


class Foreign:
    """Another library's tensor, which offers DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("name", ["cpu", "webgpu", "WebGpuExecutionProvider"])
def test_a_trained_model_matches_onnxruntime(name):
    feed = {"picture": random_floats(1, 3, 12, 20)}
    session = tenon.InferenceSession(UPSCALER, tenon.SessionOptions(strict=True), [name])
    assert_allclose(session.run(None, feed), onnxruntime_outputs(UPSCALER, feed), atol=1e-4)
    assert (session.get_devices()[0]["uploaded_bytes"] > 0) == (name != "cpu")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_of_any_layout_are_taken(layout):
    (y,) = negation("float[A, B]").run(None, {"x": LAYOUTS[layout]})
    assert_array_equal(y, -np.array(LAYOUTS[layout], np.float32), strict=True)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "int4", "uint4", "int2"])
def test_narrow_types_go_in_and_come_out(name):
    x = np.array(
        [1, 0, 1, 1, 0] if name == "uint4" else [1, -2, 0, -1, 1], getattr(ml_dtypes, name)
    )
    kind, number = name.replace("_", ""), onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    text = f"""g ({kind}[5] x) => (float[5] wide, {kind}[5] same) {{
        wide = Cast<to=1>(x)
        same = Cast<to={number}>(wide) }}"""
    wide, same = open_session(text, opset=25).run(None, {"x": x})
    assert wide.tolist() == same.astype(np.float32).tolist() == x.astype(np.float32).tolist()
    assert same.dtype == x.dtype


def test_outputs_are_the_callers_own_and_in_the_order_asked_for():
    session = open_session("""g (float x) => (float same, float[2] fixed) {
        same = Identity(x)
        fixed = Constant<value_floats=[1.0, 2.0]>() }""")
    x = np.array(5, np.float32)
    for array in session.run(None, {"x": x}):
        array += 1
    results = session.run(["fixed", "same"], {"x": x[()]})
    del session
    assert [array.tolist() for array in results] == [[1, 2], 5]


def test_sequences_are_lists_and_an_absent_optional_is_none():
    session = open_session("""g (seq(float[N]) s, optional(float[1]) o)
        => (seq(float[N]) t, bool b) {
        t = Identity(s)
        b = OptionalHasElement(o) }""")
    items, is_there = session.run(None, {"s": [GRID[0], [7]], "o": None})
    assert [item.tolist() for item in items] == [GRID[0].tolist(), [7]] and not is_there
    assert not np.shares_memory(items[0], GRID)
    assert [x.type for x in session.get_inputs()] == [
        "seq(tensor(float))",
        "optional(tensor(float))",
    ]


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes])
def test_descriptions_match_onnxruntimes(form, tmp_path):
    model = parse_model("g (int64[batch, 2, ?] x) => (int64[batch, 2, ?] y) { y = Neg(x) }")
    model.producer_name, model.domain, model.doc_string = "maker", "org.example", "Négation"
    model.model_version, model.graph.doc_string = 2**40, "one node"
    onnx.helper.set_model_props(model, {"labels": "a,b", "empty": ""})
    onnx.save(model, path := tmp_path / "modèle.onnx")
    ours, theirs = tenon.InferenceSession(form(path), providers=["cpu"]), onnxruntime_session(path)
    for field, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), field)
    values = [
        [(v.name, v.type, v.shape, str(v)) for v in s.get_inputs() + s.get_outputs()]
        for s in (ours, theirs)
    ]
    assert values[0] == values[1]


def test_a_models_texts_need_not_be_utf8():
    model = parse_model(
        "g (float[ete] x) => (float[ete] y, float[ete] _ete) { y = Neg(x) _ete = Abs(x) }"
    )
    model.doc_string = "ete"
    onnx.helper.set_model_props(model, {"ete": "ete"})
    latin = model.SerializeToString().replace(b"ete", "été".encode("latin-1"))
    session, text = tenon.InferenceSession(latin, providers=["cpu"]), "\ufffdt\ufffd"
    about = session.get_modelmeta()
    assert (about.description, about.custom_metadata_map) == (text, {text: text})
    assert (session.get_inputs()[0].shape, session.get_outputs()[1].name) == ([text], f"_{text}")
    assert session.run(["y"], {"x": [1]})[0].tolist() == [-1]


@pytest.mark.parametrize("method", ["shape", "data_ptr", "tensor_size_in_bytes"])
def test_a_sequence_has_no_shape_address_or_size(method):
    session = open_session("g (float[1] x) => (seq(float[1]) y) { y = SequenceConstruct(x) }")
    (sequence,) = session.run_with_ort_values(None, {"x": [1]})
    with pytest.raises(tenon.errors.InvalidArgument, match="not a tensor"):
        getattr(sequence, method)()


@pytest.mark.parametrize(
    ("names", "feed", "fragment"),
    [
        (None, {}, '"x"'),
        (None, {"z": GRID}, '"z"'),
        (None, {"z": [1]}, '"z"'),
        (["z"], {"x": GRID}, '"z"'),
        ("y", {"x": GRID}, "is a list"),
        (None, {"x": GRID[0]}, "shape"),
        (None, {"x": GRID.astype(np.float64)}, "float64"),
        (None, {"x": np.array([1j])}, "no tensors of the type"),
        (None, {"x": np.array([["a"]])}, "string"),
        (None, {"x": {"a": 1}}, "not a map"),
        (None, {"x": [[1], [1, 2]]}, '"x"'),
        (None, {"x": None}, '"x"'),
        (None, {"x": np.zeros([1] * 9, np.float32)}, "at most 8 axes"),
    ],
)
def test_a_bad_call_says_what_is_wrong(names, feed, fragment):
    with pytest.raises(tenon.errors.InvalidArgument, match=fragment):
        negation("float[A, B]").run(names, feed)


def test_each_failure_has_its_exception(tmp_path):
    with pytest.raises(tenon.errors.NoSuchFile, match="absent"):
        tenon.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(tenon.errors.InvalidGraph):
        tenon.InferenceSession(UPSCALER.read_bytes()[:5000])
    with pytest.raises(tenon.errors.InvalidArgument, match="colour"):
        negation("float", ("webgpu", {"colour": "red"}))


def test_an_unavailable_provider_is_skipped_unless_the_session_is_strict(tmp_path):
    missing = ("webgpu", {"library": tmp_path / "absent.so"})
    with pytest.warns(RuntimeWarning, match="absent"):
        session = tenon.InferenceSession(UPSCALER, providers=[missing])
    assert session.get_providers() == ["CPUExecutionProvider"]
    with pytest.raises(tenon.errors.Unavailable, match="absent"):
        negation("float", missing)


def test_providers_are_listed_by_their_long_names():
    both = ["WebGpuExecutionProvider", "CPUExecutionProvider"]
    session = tenon.InferenceSession(UPSCALER, None, ["webgpu"], [{"limits": "default"}])
    assert session.get_providers() == both
    assert session.get_provider_options() == {both[0]: {"limits": "default"}, both[1]: {}}
    is_software = session.get_devices()[0]["is_software"]
    available = tenon.get_available_providers()
    assert [name for name in available if name in both] == both[:: -1 if is_software else 1]
    assert tenon.get_device() == ("CPU" if available[0] == both[1] else "GPU")
    assert not tenon.InferenceSession(UPSCALER, None, available).get_devices()[0]["is_software"]
    assert not any(d["is_software"] for d in tenon.InferenceSession(UPSCALER).get_devices())


def test_options_that_only_tune_onnxruntime_leave_the_context_shared():
    first = negation("float[A, B]", "webgpu")
    first.run(None, {"x": GRID})
    tuned = {"device_id": 0, "gpu_mem_limit": 1 << 30, "enable_cuda_graph": "False"}
    second = negation(
        "float", ("webgpu", tuned), ("cpu", {"use_arena": 0}), intra_op_num_threads=-1
    )
    assert second.get_devices() == first.get_devices()


def test_an_option_may_have_its_providers_prefix(tmp_path):
    session = negation("float", ("CPU", {"cpu.isa": "baseline"}))
    assert "baseline" in session.get_devices()[0]["device"]
    with pytest.raises(tenon.errors.Unavailable, match="absent"):
        negation("float", ("webgpu", {"webgpu.library": tmp_path / "absent.so"}))
    with pytest.raises(tenon.errors.InvalidArgument, match="no commas"):
        negation("float", ("cpu", {"isa": "a,b"}))


def test_a_session_moves_to_other_providers_or_stays_as_it_was(tmp_path):
    session = negation("float[A, B]")
    session.set_providers(["webgpu"])
    with pytest.raises(tenon.errors.Unavailable):
        session.set_providers([("webgpu", {"library": tmp_path / "absent.so"})])
    assert session.get_providers()[0] == "WebGpuExecutionProvider"
    assert_array_equal(session.run(None, {"x": GRID})[0], -GRID)


def test_a_fallback_is_logged_once_unless_it_is_hidden_or_forbidden(caplog):
    model = parse_model("g (double[2] x) => (double[2] y) { y = Exp(x) }").SerializeToString()
    options, feed = tenon.SessionOptions(), {"x": np.zeros(2)}

    def run_twice():
        session = tenon.InferenceSession(model, options, ["webgpu"])
        assert_array_equal([session.run(None, feed)[0] for _ in range(2)], np.ones((2, 2)))

    with caplog.at_level("WARNING", "tenon"):
        run_twice()
        tenon.set_default_logger_severity(3)
        run_twice()
    (message,) = caplog.messages
    assert "1 node left provider webgpu" in message
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    assert options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1"
    with pytest.raises(tenon.errors.Unsupported, match="Exp"):
        run_twice()


def test_a_model_in_bytes_takes_its_external_data_from_memory(tmp_path):
    model = parse_model("g (float[4, 6] x) => (float[4, 6] y) { y = Mul(x, w) }", {"w": GRID})
    path, external = tmp_path / "m.onnx", {"location": "w.bin", "size_threshold": 0}
    onnx.save(model, path, save_as_external_data=True, **external)
    with pytest.raises(tenon.errors.NoSuchFile, match=r"w\.bin"):
        tenon.InferenceSession(path.read_bytes(), providers=["cpu"])
    options, data = tenon.SessionOptions(), np.fromfile(tmp_path / "w.bin", np.float32)
    with pytest.raises(ValueError, match="96 bytes, not 97"):
        options.add_external_initializers_from_files_in_memory(["w.bin"], [data], [97])
    options.add_external_initializers_from_files_in_memory(["w.bin"], [data], [data.nbytes])
    session = tenon.InferenceSession(path.read_bytes(), options, ["cpu"])
    data[:] = 0
    del options
    for each in (session, pickle.loads(pickle.dumps(session))):
        assert_array_equal(each.run(None, {"x": GRID})[0], GRID * GRID)


def test_a_model_of_a_later_opset_needs_an_assumed_one():
    with pytest.raises(tenon.errors.Unsupported, match="99"):
        negation("float[A, B]", opset=99)
    with pytest.raises(ValueError, match="opset"):
        negation("float[A, B]", opset=99, assumed_opset=-1)
    session = negation("float[A, B]", opset=99, assumed_opset=26)
    assert_array_equal(session.run(None, {"x": GRID})[0], -GRID)


def test_a_precision_is_float32_or_float16():
    with pytest.raises(ValueError, match="precision"):
        negation("float[A, B]", precision="half")
    assert_array_equal(
        negation("float[A, B]", precision="float16").run(None, {"x": GRID})[0], -GRID
    )


def test_a_list_of_one_element_stands_for_a_scalar():
    session = negation("int64")
    for x in (np.int64([16000]), [16000], tenon.OrtValue.ortvalue_from_numpy(np.int64([16000]))):
        assert session.run(None, {"x": x})[0].item() == -16000


def test_another_thread_moves_on_during_a_run():
    text = "g (float[N, N] x) => (float[N, N] y) { y = MatMul(x, x) }"
    session, x = open_session(text, intra_op_num_threads=1), random_floats(512, 512)
    go, moved = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: go.wait() and moved.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a release of the GIL lets the other thread in
    try:
        thread.start()
        go.set()
        assert any(
            session.run_with_ort_values(None, {"x": x}) and moved.is_set() for _ in range(200)
        )
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize("name", ["cpu", "webgpu"])
def test_threads_share_a_session(name):
    session = negation("float[A, B]", name)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda step: session.run(None, {"x": GRID + step})[0], range(40))
        assert_array_equal(list(results), [-GRID - step for step in range(40)])


def test_runs_keep_no_reference_to_their_inputs():
    session, x = negation("float[A, B]"), GRID.copy()
    before = sys.getrefcount(x)
    session.run(None, {"x": x})
    session.run(None, {"x": Foreign(x)})
    with pytest.raises(ValueError):
        session.run(["z"], {"x": x})
    gc.collect()
    assert sys.getrefcount(x) == before


def test_a_pickle_keeps_the_model_the_options_and_the_providers(monkeypatch):
    options = tenon.SessionOptions()
    options.add_free_dimension_override_by_name("A", 4)
    model = parse_model("g (float[A, B] x) => (float[A, B] y) { y = Neg(x) }").SerializeToString()
    original = tenon.InferenceSession(model, options, ["webgpu"])
    session = pickle.loads(pickle.dumps(original))
    assert session.get_providers()[0] == "WebGpuExecutionProvider"
    assert_array_equal(session.run(None, {"x": GRID})[0], -GRID)
    with pytest.raises(ValueError, match="shape"):
        session.run(None, {"x": GRID.T})
    monkeypatch.chdir(UPSCALER.parent)
    pickled = pickle.dumps(tenon.InferenceSession(UPSCALER.name))
    monkeypatch.chdir(ROOT)
    assert pickle.loads(pickled).get_inputs()[0].name == "picture"


def test_bound_memory_is_read_and_written_in_place():
    session, x, y = negation("float[A, B]"), GRID.copy(), np.zeros_like(GRID)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    (first,) = binding.copy_outputs_to_cpu()
    value = tenon.OrtValue.ortvalue_from_numpy(x)
    binding.bind_ortvalue_input("x", value)
    value.update_inplace(GRID + 1)
    session.run_with_iobinding(binding)
    assert_array_equal([first, y, x], [-GRID, -GRID - 1, GRID + 1])


@pytest.mark.parametrize(
    "y",
    [
        GRID.T,
        LAYOUTS["swapped"],
        LAYOUTS["read_only"],
        Foreign(GRID.T),
        GRID.tolist(),
        GRID[0, 0],
        None,
    ],
)
def test_an_output_is_not_bound_to_memory_that_it_would_not_reach(y):
    with pytest.raises(ValueError, match="writable, dense"):
        negation("float[A, B]").io_binding().bind_ortvalue_output("y", y)


def test_an_output_stays_on_the_gpu_and_outlives_its_session():
    session = negation("float[A, B]", "webgpu")
    binding = session.io_binding()
    binding.bind_cpu_input("x", GRID)
    binding.bind_output("y", "webgpu")
    with pytest.raises(ValueError, match='no run has made "y"'):
        binding.get_outputs()
    before = session.get_devices()[0]["downloaded_bytes"]
    session.run_with_iobinding(binding)
    assert session.get_devices()[0]["downloaded_bytes"] == before
    (y,) = binding.get_outputs()
    assert (y.device_name(), y.shape(), y.data_type()) == ("webgpu", [4, 6], "tensor(float)")
    assert_array_equal(session.run(None, {"x": y})[0], GRID)
    with pytest.raises(ValueError, match="cuda:0"):
        binding.bind_output("y", "cuda")
    del session, binding
    assert_array_equal(y.numpy(), -GRID)
    with pytest.raises(BufferError):
        np.from_dlpack(y)
    with pytest.raises(ValueError, match="host tensor"):
        np.asarray(y, copy=False)


@pytest.mark.parametrize("name", ["cpu", "webgpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_values_are_made_and_updated_on_the_sessions_device(name):
    session = negation("float[A, B]", name, intra_op_num_threads=1)  # so not the default context
    x = tenon.OrtValue.ortvalue_from_numpy(LAYOUTS["swapped"], name, 0)
    y = tenon.OrtValue.ortvalue_from_shape_and_type(GRID.shape, np.float32, name, 0)
    assert (x.device_name(), y.device_name(), y.tensor_size_in_bytes()) == (name, name, GRID.nbytes)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    assert binding.get_outputs() == [y]
    for expected in (-GRID, GRID):
        before = session.get_devices()[0]["downloaded_bytes"]
        session.run_with_iobinding(binding)
        assert session.get_devices()[0]["downloaded_bytes"] == before
        assert_array_equal(np.asarray(y), expected, strict=True)
        x.update_inplace(y)
    for wrong in (GRID.T, GRID.astype(np.int32)):
        with pytest.raises(ValueError, match=r"is tensor\(float\)\[4, 6\], not"):
            x.update_inplace(wrong)


@pytest.mark.parametrize("array", [GRID[:0], np.array(7), np.array([1, -2, 3], ml_dtypes.int4)])
def test_odd_values_reach_a_device_that_no_session_has_opened(array):
    value = tenon.OrtValue.ortvalue_from_numpy(array, "webgpu")
    assert (value.numpy().tolist(), value.numpy().dtype) == (array.tolist(), array.dtype)


def test_a_read_only_array_is_never_written():
    with pytest.raises(ValueError, match="read-only"):
        tenon.OrtValue.ortvalue_from_numpy(LAYOUTS["read_only"]).update_inplace(-GRID)


def test_dlpack_shares_memory_both_ways_and_frees_it_last():
    x = GRID.copy()
    alive, address = weakref.ref(x), x.ctypes.data
    shared = np.from_dlpack(tenon.OrtValue.from_dlpack(Foreign(x)))
    del x
    assert shared.ctypes.data == address and alive() is not None
    assert_array_equal(shared, GRID, strict=True)
    del shared
    assert alive() is None


@pytest.mark.parametrize("layout", ["transposed", "reversed", "empty"])
def test_dlpack_tensors_of_any_stride_are_taken(layout):
    x = LAYOUTS[layout]
    assert_array_equal(negation("float[A, B]").run(None, {"x": Foreign(x)})[0], -x)


def test_the_examples_in_the_docs_run():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    done = run(sys.executable, "-W", "error", "-c", "\n".join(blocks), cwd=ROOT, env=ENVIRONMENT)
    assert "WebGpuExecutionProvider" in done.stdout and "Traceback" not in done.stderr


def test_the_wheel_has_types_a_portable_tag_licences_and_a_command_that_finds_webgpu(tmp_path):
    site = Path(FOLDERS[0])
    assert (site / "tenon/py.typed").exists() and (site / "tenon/_native.pyi").exists()
    (about,) = site.glob("tenon_onnx-*.dist-info")
    assert re.search(r"Tag: cp311-abi3-manylinux_2_\d+_", (about / "WHEEL").read_text())
    assert "gfx-rs developers" in (about / "licenses/wgpu-native/LICENSE.MIT").read_text()
    assert "Ville Laurikari" in (about / "licenses/LICENSE.TRE").read_text()
    np.save(tmp_path / "x.npy", x := random_floats(1, 3, 8, 8))
    flags = ("--providers=webgpu", "--strict", "--input=x.npy", "--output-dir=.")
    run(sys.executable, site / "bin/tenon", "run", UPSCALER, *flags, cwd=tmp_path, env=ENVIRONMENT)
    (expected,) = onnxruntime_outputs(UPSCALER, {"picture": x})
    assert_allclose(np.load(tmp_path / "upscaled.npy"), expected, atol=1e-4)
