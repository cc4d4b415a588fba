"""Runs ONNX test directories on a native Dawn device with matrix units, in a process of its own.

Usage: python -m on_dawn SETTINGS MAX_ERROR OLD NEW FOLDER...

Each OLD in a kernel's source becomes NEW on its way to Dawn, which plays a faulty driver.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from wgpudawn._lib import ffi, lib
from wgpudawn.backends.dawn import extras

import library
from device_loss.stories import on_dawn

FEATURES = ["shader-f16", "subgroups", "chromium-experimental-subgroup-matrix"]


def spoiling(old, new):
    @ffi.callback("WGPUShaderModule(WGPUDevice, const WGPUShaderModuleDescriptor *)")
    def create_module(device, descriptor):
        code = ffi.cast("WGPUShaderSourceWGSL *", descriptor.nextInChain).code
        text = ffi.new("char[]", ffi.string(code.data).replace(old.encode(), new.encode()))
        code.data, code.length = text, len(text) - 1
        return lib.wgpuDeviceCreateShaderModule(device, descriptor)

    return {"wgpuDeviceCreateShaderModule": create_module}


def arrays(folder, kind):
    tensors = map(onnx.load_tensor, Path(folder).glob(f"test_data_set_0/{kind}_*.pb"))
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


def main(settings, max_error, old, new, *folders):
    extras.set_instance_extras(enable_toggles=["allow_unsafe_apis"])
    stand_ins = spoiling(old, new)
    context = on_dawn(FEATURES, settings, stand_ins)
    for folder in folders:
        outputs = library.Session(f"{folder}/model.onnx", context).run(arrays(folder, "input"))
        for name, expected in arrays(folder, "output").items():
            wanted = expected.astype(np.float64)
            error = np.linalg.norm(outputs[name] - wanted) / np.linalg.norm(wanted)
            assert error <= float(max_error), (folder, name, error)


if __name__ == "__main__":
    main(*sys.argv[1:])
