"""The Python package: ONNX Runtime's less common options, and its descriptions of devices."""

import pickle
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

from python_package import ENVIRONMENT, UPSCALER, load, negation, open_session, tenon
from support import DEPS, onnxruntime_outputs, parse_model, random_floats, run

pytestmark = [pytest.mark.library, pytest.mark.usefixtures("in_tmp_path")]
X, V, W, OTHER = (random_floats(2, 300, seed=seed) for seed in range(4))


def saved_model(**external):
    text = "g (float[N, 300] x) => (float[N, 300] y) { h = Mul(x, w) y = Max(h, v) }"
    model = parse_model(text, {"v": V, "w": W})
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    Path("source").mkdir()
    onnx.save(model, "source/model.onnx", save_as_external_data=bool(external), **external)
    return Path("source/model.onnx")


def result_of(runtime, model, options):
    return runtime.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, {"x": X})[0]


@pytest.mark.parametrize("is_external", [False, True])
def test_an_initializer_is_replaced_as_in_onnxruntime(is_external):
    path, results = saved_model(all_tensors_to_one_file=False), []
    for runtime in (onnxruntime, tenon):
        options, value = runtime.SessionOptions(), runtime.OrtValue.ortvalue_from_numpy(OTHER)
        if is_external:
            Path("source/w").unlink(missing_ok=True)
            options.add_external_initializers(["w"], [value])
        else:
            options.add_initializer("w", value)
        results.append(result_of(runtime, path, options))
    results.append(result_of(tenon, path, pickle.loads(pickle.dumps(options))))
    assert_array_equal(results, [np.maximum(X * OTHER, V)] * 3)


@pytest.mark.parametrize(("name", "array"), [("absent", W), ("w", W.T), ("w", W.astype(np.int32))])
def test_an_initializer_that_does_not_fit_is_refused(name, array):
    options = tenon.SessionOptions()
    options.add_external_initializers([name], [tenon.OrtValue.ortvalue_from_numpy(array)])
    with pytest.raises(tenon.errors.InvalidArgument, match=f'"{name}"'):
        tenon.InferenceSession(saved_model(), options)


def test_a_denotation_fixes_a_dimension():
    options = tenon.SessionOptions()
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 2)
    session = tenon.InferenceSession(saved_model(location="data"), options, ["cpu"])
    assert session.get_inputs()[0].shape == [2, 300]
    assert_array_equal(session.run(None, {"x": X})[0], np.maximum(X * W, V))


def test_a_model_in_bytes_takes_its_external_data_from_a_named_folder():
    options = tenon.SessionOptions()
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", "source"
    )
    model = saved_model(location="data").read_bytes()
    assert_array_equal(result_of(tenon, model, options), np.maximum(X * W, V))


@pytest.mark.parametrize("data", [None, "saved.data"])
@pytest.mark.parametrize("external", [{}, {"location": "data"}])
def test_a_saved_model_runs_on_onnxruntime(external, data):
    options = tenon.SessionOptions(optimized_model_filepath="saved.onnx")
    if data:
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", data
        )
    tenon.InferenceSession(saved_model(**external), options, ["cpu"])
    assert_array_equal(onnxruntime_outputs("saved.onnx", {"x": X})[0], np.maximum(X * W, V))
    assert Path("saved.data").exists() == bool(data)


def test_a_saved_model_has_the_initializers_that_were_given():
    options = tenon.SessionOptions(optimized_model_filepath="saved.onnx")
    options.add_initializer("w", tenon.OrtValue.ortvalue_from_numpy(OTHER))
    tenon.InferenceSession(saved_model(location="data"), options, ["cpu"])
    assert_array_equal(onnxruntime_outputs("saved.onnx", {"x": X})[0], np.maximum(X * OTHER, V))


def test_a_seed_makes_new_sessions_repeat_their_draws(monkeypatch):
    def draws():
        session = open_session("g () => (float[8] y) { y = RandomUniform<shape = [8]>() }")
        return tuple(session.run(None, {})[0].tobytes() for _ in range(2))

    def draws_from(seed):
        tenon.set_seed(seed)
        return draws()

    monkeypatch.setattr(load("tenon._process"), "native_seed", 0)
    unseeded = draws() + draws()
    assert draws_from(0) == draws_from(0)
    assert len({*unseeded, *draws_from(0), *draws_from(1)}) == 8


def test_a_file_that_tenon_cannot_write_is_refused():
    with pytest.raises(tenon.errors.Unsupported, match="ORT format"):
        negation("float", optimized_model_filepath="model.ort")
    options = tenon.SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    with pytest.raises(tenon.errors.Unsupported, match=r"ep\.context_enable"):
        tenon.InferenceSession(UPSCALER, options)
    with pytest.raises(tenon.errors.NoSuchFile, match="absent"):
        options.register_custom_ops_library("absent.so")


def test_the_options_can_hold_the_providers():
    options = tenon.SessionOptions()
    assert not options.has_providers()
    options.add_provider("WebGpuExecutionProvider", {})
    sessions = [tenon.InferenceSession(UPSCALER, options, given) for given in (None, ["cpu"])]
    options.set_provider_selection_policy(tenon.OrtExecutionProviderDevicePolicy.PREFER_CPU)
    sessions.append(tenon.InferenceSession(UPSCALER, options))
    options, cpu = tenon.SessionOptions(), tenon.get_ep_devices()[-1]
    assert cpu.device.type == tenon.OrtHardwareDeviceType.CPU
    options.add_provider_for_devices([cpu], {})
    sessions.append(tenon.InferenceSession(UPSCALER, options))
    assert [each.get_devices()[0]["provider"] for each in sessions] == ["webgpu", *["cpu"] * 3]


def test_devices_and_memory_are_described_as_in_onnxruntime():
    def described(runtime):
        arena, default = runtime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, runtime.OrtMemType.DEFAULT
        infos = [
            runtime.OrtMemoryInfo(name, arena, 0, default) for name in ("Cpu", "Cuda", "CudaPinned")
        ]
        devices = [runtime.OrtDevice.make(name, 1) for name in ("cpu", "cuda", "webgpu")]
        return (
            [(x.name, x.device_id, x.device_vendor_id, int(x.device_mem_type)) for x in infos],
            [(x.device_type(), x.device_id(), x.device_vendor_id()) for x in devices],
        )

    assert described(tenon) == described(onnxruntime)
    (info,) = negation("float").get_input_memory_infos()
    value = tenon.OrtValue.ortvalue_from_shape_and_type([2], np.int8, "cuda", memory_info=info)
    assert (info.name, value.device_name(), value.is_sparse_tensor()) == ("Cpu", "cpu", False)


def test_bits_are_read_as_another_type_and_copied_between_devices():
    bits = np.uint16([0x3F80, 0xC000])
    value = tenon.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
    assert np.shares_memory(value.numpy(), bits)
    there = negation("float", "webgpu").create_ortvalue_from_shape_and_type(
        [2], ml_dtypes.bfloat16, "webgpu"
    )
    tenon.copy_tensors([value], [there])
    assert (there.device_name(), there.numpy().tolist()) == ("webgpu", [1, -2])
    with pytest.raises(tenon.errors.InvalidArgument, match="uint16 cannot be read as float"):
        tenon.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.FLOAT)


def test_warnings_go_to_a_callback_in_place_of_the_log(caplog):
    Path("ops.so").touch()
    messages = []
    tenon.set_default_logger_callback(lambda *fields: messages.append(fields))
    tenon.SessionOptions().register_custom_ops_library("ops.so")
    tenon.set_default_logger_callback(None)
    tenon.SessionOptions().register_custom_ops_library("ops.so")
    ((severity, _, _, _, message),) = messages
    assert severity == 2 and caplog.messages == [message] and "ops.so" in message


def test_nvidias_wheels_are_found_without_a_library_path(tmp_path):
    (tmp_path / "nvidia" / "cu13").mkdir(parents=True)
    (tmp_path / "nvidia" / "cu13" / "lib").symlink_to(DEPS.resolve() / "nvrtc")
    program = """import tenon, sys
options = tenon.SessionOptions(strict=True)
tenon.InferenceSession(sys.argv[1], options, [("cuda", {"target": 90})])"""
    command = ("info", UPSCALER, "--providers", "cuda", "--set", "cuda.target=90")
    with_wheel = {"PYTHONPATH": f"{ENVIRONMENT['PYTHONPATH']}:{tmp_path}", "LD_LIBRARY_PATH": ""}
    run(sys.executable, "-c", program, UPSCALER, env=with_wheel)
    assert "only compiles" in run(sys.executable, "-m", "tenon", *command, env=with_wheel).stdout


def test_only_if_prepared_takes_the_shapes_that_were_prepared():
    session, options = negation("float[N]"), tenon.RunOptions()
    options.only_if_prepared = True
    x = random_floats(3)
    session.prepare(None, {"x": np.zeros_like(x)})
    assert_array_equal(session.run(None, {"x": x}, options)[0], -x)
    with pytest.raises(tenon.errors.NotPrepared):
        session.run(None, {"x": random_floats(4)}, options)
    with pytest.raises(tenon.errors.InvalidArgument):
        session.prepare(None, {})
