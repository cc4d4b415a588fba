"""The Python package on the devices, buffers and textures of the real wgpu-py."""

import gc
import pickle
import re
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from python_package import ENVIRONMENT, FOLDERS, UPSCALER, negation, tenon, wgpu
from support import onnxruntime_outputs, random_floats, run

pytestmark = pytest.mark.library
TEXELS = np.random.default_rng(0).integers(0, 256, (6, 64, 4), np.uint8)
PLANES = TEXELS[None, ..., :3].transpose(0, 3, 1, 2) / np.float32(255)
X = random_floats(5, 4)


def new_device():
    return wgpu.gpu.request_adapter_sync().request_device_sync()


@pytest.fixture(scope="module")
def device():
    return new_device()


def buffer_of(device, array, usage="STORAGE|COPY_SRC|COPY_DST"):
    return device.create_buffer_with_data(data=array, usage=usage)


def texture_of(device, texels):
    size = (texels.shape[1], texels.shape[0], 1)
    texture = device.create_texture(
        size=size, format="rgba8unorm", usage="TEXTURE_BINDING|COPY_DST"
    )
    device.queue.write_texture({"texture": texture}, texels, {"bytes_per_row": 4 * size[0]}, size)
    return texture


def test_buffers_pass_straight_in_and_out_with_no_transfer(device):
    session = negation("float[N, 4]", device)
    x, y = buffer_of(device, X), buffer_of(device, 0 * X)

    def step():
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", x)
        binding.bind_ortvalue_output("y", y)
        session.run_with_iobinding(binding)
        return session.get_devices()[0]

    first = step()
    device.queue.write_buffer(x, 0, 2 * X)
    assert step() == first
    assert_array_equal(np.frombuffer(device.queue.read_buffer(y), np.float32), -2 * X.ravel())


def test_a_part_of_a_buffer_takes_a_shape_and_a_type(device):
    numbers = np.arange(128, dtype=np.int32)
    x = tenon.OrtValue.from_wgpu_buffer(buffer_of(device, numbers), (2, 3), np.int32, offset=256)
    (y,) = negation("int32[A, B]", ("webgpu", {"device": device})).run(None, {"x": x})
    assert_array_equal(y, -numbers[64:70].reshape(2, 3))


def test_a_texture_is_upscaled_into_a_texture(device):
    session = tenon.InferenceSession(UPSCALER, providers=[device])
    usage = "STORAGE_BINDING|COPY_SRC"
    target = device.create_texture(size=(128, 12, 1), format="rgba8unorm", usage=usage)
    binding = session.io_binding()
    binding.bind_ortvalue_input("picture", texture_of(device, TEXELS))
    binding.bind_ortvalue_output("upscaled", target)
    session.run_with_iobinding(binding)
    data = device.queue.read_texture({"texture": target}, {"bytes_per_row": 512}, target.size)
    (expected,) = onnxruntime_outputs(UPSCALER, {"picture": PLANES})
    texels = np.frombuffer(data, np.uint8).reshape(12, 128, 4)[..., :3]
    assert_allclose(texels, 255 * expected[0].clip(0, 1).transpose(1, 2, 0), atol=0.51)


def test_a_texture_fills_a_shape_with_its_channels_last(device):
    (y,) = negation("float[N, H, W, 4]", device).run(None, {"x": texture_of(device, TEXELS)})
    assert_allclose(y, TEXELS[None] / -255, atol=1e-6)


def test_a_texture_is_cropped_reordered_and_normalised(device):
    view = {"rectangle": (3, 1, 5, 2), "channels": "bgr", "mean": (0.1, 0.2, 0.3), "scale": 2}
    x = tenon.OrtValue.from_wgpu_texture(texture_of(device, TEXELS), (3, 2, 5), **view)
    expected = (PLANES[0, ::-1, 1:3, 3:8] - np.reshape(view["mean"], (3, 1, 1))) * -2
    assert_allclose(negation("float[3, 2, 5]", device).run(None, {"x": x})[0], expected, atol=1e-5)


def test_what_cannot_work_is_refused(device):
    session = negation("float[5, 4]", device)
    for x in (buffer_of(device, X[:2]), buffer_of(device, X, "VERTEX"), texture_of(device, TEXELS)):
        with pytest.raises(tenon.errors.InvalidArgument):
            session.run(None, {"x": x})
    with pytest.raises(ValueError, match="from_wgpu_buffer"):
        negation("float[A, B]", device).run(None, {"x": buffer_of(device, X)})
    with pytest.raises(ValueError, match="GPUBuffer"):
        tenon.OrtValue.from_wgpu_buffer(texture_of(device, TEXELS), (1,))
    with pytest.raises(TypeError, match="own device"):
        pickle.dumps(session)


def test_a_device_lives_as_long_as_a_value_on_it():
    device = new_device()
    alive, session = weakref.ref(device), negation("float[N, 4]", device)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", buffer_of(device, X))
    binding.bind_output("y", "webgpu")
    session.run_with_iobinding(binding)
    (y,) = binding.get_outputs()
    del device, session, binding
    gc.collect()
    assert alive() is not None
    assert_array_equal(y.numpy(), -X)
    del y
    gc.collect()
    assert alive() is None


def test_a_mapped_buffer_is_an_error_until_it_is_unmapped(device):
    session = negation("float[5, 4]", device)
    x = device.create_buffer(size=X.nbytes, usage="STORAGE", mapped_at_creation=True)
    with pytest.raises(tenon.errors.TenonError, match="is mapped"):
        session.run(None, {"x": x})
    x.write_mapped(X)
    x.unmap()
    assert_array_equal(session.run(None, {"x": x})[0], -X)


def test_a_destroyed_buffer_or_texture_is_an_error(device):
    session = negation("float[1, 3, 6, 64]", device)
    for x in (buffer_of(device, PLANES.copy()), texture_of(device, TEXELS)):
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", x)
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        x.destroy()
        with pytest.raises(tenon.errors.TenonError, match="destroyed"):
            session.run_with_iobinding(binding)
        with pytest.raises(tenon.errors.TenonError, match="destroyed"):
            session.run(None, {"x": x})
    assert_array_equal(session.run(None, {"x": PLANES})[0], -PLANES)


@pytest.mark.parametrize(
    ("options", "library"), [({}, "tenon_wgpu"), ({"implementation": "native"}, "wgpu_native")]
)
def test_the_wheel_carries_the_plugin_and_can_use_wgpu_native(options, library):
    program = f"""import tenon
session = tenon.InferenceSession({str(UPSCALER)!r}, providers=[("webgpu", {options})])
print(open("/proc/self/maps").read())"""
    loaded = run(sys.executable, "-c", program, env=ENVIRONMENT).stdout
    assert set(re.findall("tenon_wgpu|wgpu_native", loaded)) == {library}
    flags = [f"--set=webgpu.{name}={value}" for name, value in options.items()]
    command = (sys.executable, "-m", "tenon", "devices", "--providers=webgpu", *flags)
    listing = run(*command, env=ENVIRONMENT).stdout
    assert f"through {'wgpu-native' if options else 'plugin'}" in listing
    assert any(Path(FOLDERS[0]).glob("tenon_onnx-*/licenses/libtenon_wgpu.licences.txt"))
