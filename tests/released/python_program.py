# Written against Tenon 0.1.0. Never edit this program to suit a later version.
"""Usage: python_program.py cpu|webgpu. It writes a few files into the current folder."""

import json
import pickle
import queue
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import wgpu
from numpy.testing import assert_allclose

import tenon
import tenon.backend
from tenon import errors

PROVIDER = sys.argv[1]
LONG_NAME = {"cpu": "CPUExecutionProvider", "webgpu": "WebGpuExecutionProvider"}[PROVIDER]
HEADER = '<ir_version: 10, opset_import: ["" : 21], producer_name: "released", model_version: 7>'
AFFINE = """affine (float[batch, 3] x) => (float[batch, 2] y, float[batch, 3] minus) {
    product = MatMul(x, w)
    y = Relu(product)
    minus = Neg(x)
}"""
APPEND = """append (seq(float[N]) items, float[N] last, optional(float[1]) maybe)
    => (seq(float[N]) longer, bool is_there) {
    longer = SequenceInsert(items, last)
    is_there = OptionalHasElement(maybe)
}"""
DOUBLE = """double_up (int64 turns, float[1] x) => (float[1] y) {
    y = Loop(turns, "", x) <body = b (int64 i, bool c, float[1] v) => (bool on, float[1] w) {
        w = Add(v, v)
        on = Identity(c)
    }>
}"""
NEGATE = "negate (float[1, 3, H, W] x) => (float[1, 3, H, W] y) { y = Neg(x) }"
W = np.float32([[1, -2], [3, 4], [5, -6]])
X = np.float32([[1, 2, 3], [0, 1, 0]])
Y = np.float32([[22, 0], [3, 4]])


def parse(text):
    return onnx.parser.parse_model(HEADER + text)


def affine():
    model = parse(AFFINE)
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    onnx.helper.set_model_props(model, {"labels": "left,right"})
    return model


def load(model, options=None):
    return tenon.InferenceSession(model.SerializeToString(), options, [PROVIDER])


@contextmanager
def raises(kind):
    try:
        yield
    except kind as error:
        assert isinstance(error, tenon.TenonError) and str(error)
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def providers():
    tenon.set_default_logger_severity(3)
    assert tenon.__version__[0].isdigit() and tenon.get_device() in ("CPU", "GPU")
    assert LONG_NAME in tenon.get_available_providers()
    assert set(tenon.get_available_providers()) <= set(tenon.get_all_providers())
    session = tenon.InferenceSession(affine().SerializeToString())
    session.set_providers([LONG_NAME], [{"device_id": 0}])
    assert session.get_providers()[0] == LONG_NAME
    assert session.get_providers()[-1] == "CPUExecutionProvider"
    assert session.get_provider_options()[LONG_NAME] == {"device_id": "0"}
    device = session.get_devices()[0]
    assert device["provider"] == PROVIDER and device["device"]
    assert device["device_bytes"] <= device["peak_device_bytes"]


def descriptions_and_runs():
    onnx.save(affine(), "affine.onnx")
    options = tenon.SessionOptions(strict=True, intra_op_num_threads=1)
    options.graph_optimization_level = tenon.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = tenon.ExecutionMode.ORT_SEQUENTIAL
    session = tenon.InferenceSession(
        path_or_bytes=Path("affine.onnx"), sess_options=options, providers=[(PROVIDER, {})]
    )
    assert session.get_session_options().strict
    (x,) = session.get_inputs()
    assert (x.name, x.type, x.shape) == ("x", "tensor(float)", ["batch", 3])
    assert x.element_type == onnx.TensorProto.FLOAT and x.has_rank
    assert [output.name for output in session.get_outputs()] == ["y", "minus"]
    about = session.get_modelmeta()
    assert (about.producer_name, about.graph_name, about.version) == ("released", "affine", 7)
    assert about.custom_metadata_map == {"labels": "left,right"}

    y, minus = session.run(None, {"x": X})
    assert_allclose(y, Y, strict=True)
    assert_allclose(minus, -X)
    for same in (X.tolist(), np.asfortranarray(X), X.astype(">f4")):
        assert_allclose(session.run(output_names=["y"], input_feed={"x": same})[0], Y)
    assert_allclose(pickle.loads(pickle.dumps(session)).run(["y"], {"x": X})[0], Y)

    mailbox = queue.Queue()
    session.run_async(["y"], {"x": X}, lambda *letter: mailbox.put(letter), "mine")
    (y,), user_data, failure = mailbox.get(timeout=600)
    assert (y.tolist(), user_data, failure) == (Y.tolist(), "mine", "")


def sequences_and_optionals():
    feed = {"items": [X[0]], "last": X[1], "maybe": None}
    session = load(parse(APPEND))
    longer, is_there = session.run(None, feed)
    assert [item.tolist() for item in longer] == X.tolist() and not is_there
    (value,) = session.run_with_ort_values(["longer"], feed)
    assert value.is_tensor_sequence() and value.has_value() and not value.is_tensor()


def values_and_bindings():
    session = load(affine())
    x = tenon.OrtValue.ortvalue_from_numpy(0 * X, PROVIDER, 0)
    y = tenon.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32, PROVIDER, 0)
    assert (y.shape(), y.data_type(), y.element_type()) == ([2, 2], "tensor(float)", 1)
    assert (y.device_name(), y.tensor_size_in_bytes()) == (PROVIDER, 16)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    binding.bind_output("minus", PROVIDER)
    x.update_inplace(X)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert_allclose(y.numpy(), Y)
    assert_allclose(np.asarray(binding.get_outputs()[1]), -X)
    assert_allclose(binding.copy_outputs_to_cpu()[0], Y)

    twice, target = 2 * X, 0 * Y
    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    binding.bind_input("x", "cpu", 0, np.float32, twice.shape, twice.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, target.shape, target.ctypes.data)
    session.run_with_iobinding(binding)
    assert_allclose(target, 2 * Y)
    binding.bind_cpu_input("x", 3 * X)
    session.run_with_iobinding(binding)
    assert_allclose(target, 3 * Y)

    shared = tenon.OrtValue.from_dlpack(twice)
    assert shared.data_ptr() == twice.ctypes.data == np.from_dlpack(shared).ctypes.data


def external_data_and_profile():
    model = affine()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "w.bin")
    model.graph.initializer[0].ClearField("raw_data")
    options = tenon.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["w.bin"], [W.tobytes()], [W.nbytes])
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    assert options.strict
    assert options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1"
    options.enable_profiling, options.profile_file_prefix = True, "trace"
    session = load(model, options)
    assert_allclose(session.run(["y"], {"x": X})[0], Y)
    path = session.end_profiling()
    events = json.loads(Path(path).read_text())
    assert path.startswith("trace") and {"Node", "Session"} <= {event["cat"] for event in events}
    assert any("MatMul" in event["args"].get("op_name", "") for event in events)


def failures_and_limits():
    with raises(errors.NoSuchFile):
        tenon.InferenceSession("absent.onnx", providers=[PROVIDER])
    with raises(errors.InvalidGraph):
        tenon.InferenceSession(b"<html></html>", providers=[PROVIDER])
    with raises(errors.Unavailable):
        tenon.InferenceSession("affine.onnx", tenon.SessionOptions(strict=True), ["no such thing"])
    options = tenon.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    session = load(affine(), options)
    with raises(errors.InvalidArgument):
        session.run(None, {"x": X[:1]})
    stop = tenon.RunOptions()
    stop.terminate = True
    with raises(errors.Cancelled):
        session.run(None, {"x": X}, stop)
    stop.terminate = False
    assert_allclose(session.run(["y"], {"x": X}, run_options=stop)[0], Y)
    with raises(errors.OutOfMemory):
        load(affine(), tenon.SessionOptions(memory_limit=1)).run(None, {"x": X})
    doubler = load(parse(DOUBLE), tenon.SessionOptions(loop_limit=5, memory_limit=-1))
    assert doubler.run(None, {"turns": 4, "x": [3]})[0].tolist() == [48]
    with raises(errors.Unsupported):
        doubler.run(None, {"turns": 9, "x": [3]})


def onnx_backend():
    device = PROVIDER.upper()
    assert tenon.backend.supports_device(device)
    assert_allclose(tenon.backend.prepare(affine(), device).run([X])[0], Y)
    assert_allclose(tenon.backend.run_model(affine(), [X], device)[1], -X)
    node = onnx.helper.make_node("Add", ["a", "b"], ["sum"])
    assert_allclose(tenon.backend.run_node(node, [X, 2 * X], device)[0], 3 * X)


def the_hosts_device():
    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    session = tenon.InferenceSession(affine().SerializeToString(), providers=[device])
    x = device.create_buffer_with_data(data=X, usage="STORAGE|COPY_SRC")
    y = device.create_buffer(size=Y.nbytes, usage="STORAGE|COPY_SRC|COPY_DST")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", tenon.OrtValue.from_wgpu_buffer(y, [2, 2], np.float32))
    session.run_with_iobinding(binding)
    assert_allclose(np.frombuffer(device.queue.read_buffer(y), np.float32), Y.ravel())

    texels, size = np.uint8([[[255, 0, 51, 255], [0, 102, 255, 255]]]), (2, 1, 1)
    usage = "TEXTURE_BINDING|COPY_DST"
    texture = device.create_texture(size=size, format="rgba8unorm", usage=usage)
    device.queue.write_texture({"texture": texture}, texels, {"bytes_per_row": 8}, size)
    session = tenon.InferenceSession(parse(NEGATE).SerializeToString(), providers=[device])
    (whole,) = session.run(None, {"x": texture})
    assert_allclose(whole.ravel(), [-1, 0, 0, -0.4, -0.2, -1], atol=1e-6)
    view = tenon.OrtValue.from_wgpu_texture(
        texture, [1, 3, 1, 1], rectangle=(1, 0, 1, 1), channels="bgr", mean=0.5, scale=2
    )
    assert_allclose(session.run(None, {"x": view})[0].ravel(), [-1, 0.2, 1], atol=1e-6)


providers()
descriptions_and_runs()
sequences_and_optionals()
values_and_bindings()
external_data_and_profile()
failures_and_limits()
onnx_backend()
if PROVIDER == "webgpu":
    the_hosts_device()
print(f"passed on {PROVIDER}")
