"""What each provider's device says that it offers to kernels."""

import json
import sys

import pytest

from device_loss import shim_environment
from kernel_cases import NVRTC, NVRTC_12
from support import DEPS, REAL_GPU, ROOT, run, tenon, tenon_json

# Prints Tenon's capabilities for two Dawn devices, and Dawn's own list of matrix units.
ON_DAWN = """
import json
from wgpudawn.backends.dawn import extras
from device_loss.stories import on_dawn

extras.set_instance_extras(enable_toggles=["allow_unsafe_apis"])
features = ["shader-f16", "subgroups", "chromium-experimental-subgroup-matrix"]
plain, able = on_dawn(), on_dawn(features)
configs = extras.get_adapter_properties(able.device.adapter)["subgroup_matrix_configs"]
found = [context.info().capabilities for context in (plain, able)]
print(json.dumps([*found, configs]))
"""
TYPES = {"f16": "float16", "f32": "float32", "u8": "uint8", "i8": "int8"}
TYPES |= {"u32": "uint32", "i32": "int32"}


def capabilities(provider, *settings, env=None):
    flags = [word for setting in settings for word in ("--set", f"{provider}.{setting}")]
    (device,) = tenon_json("devices", "--providers", provider, *flags, env=env)["providers"]
    assert device["available"], device["reason"]
    return set(device["capabilities"])


def matrix_units(names):
    return {name for name in names if name.startswith("matrix-")}


def test_cuda_has_the_tensor_cores_of_its_generation():
    volta = capabilities("cuda", "target=70", env=NVRTC_12)  # CUDA 13 has dropped it
    turing, ampere, hopper = (
        capabilities("cuda", f"target={target}", env=NVRTC) for target in (75, 80, 90)
    )
    assert volta == {"float16", "int8-dot", "subgroups-32-32", "matrix-8x8x4-float16-float32"}
    assert volta < turing < ampere < hopper
    assert {"matrix-16x8x8-tf32-float32", "matrix-16x8x16-bfloat16-float32"} <= ampere - turing
    assert all("float8" in name for name in hopper - ampere)


def test_the_cpu_has_what_its_instruction_set_has():
    assert capabilities("cpu", "isa=baseline") == set()
    line = tenon("devices", "--providers", "cpu").stdout
    assert ("has int8-dot" in line) == any(name in line for name in ("vnni", "amx", "dotprod"))
    assert ("matrix-16x16x64-int8-int32" in line) == ("amx" in line)


@pytest.mark.parametrize("implementation", ["plugin", "native"])
def test_a_plain_webgpu_device_has_none(implementation):
    assert capabilities("webgpu", f"implementation={implementation}", "limits=default") == set()


def test_the_plugin_opens_its_device_with_the_matrix_units():
    found = capabilities("webgpu", "implementation=plugin")
    assert {"float16", "int8-dot"} <= found and matrix_units(found)
    assert REAL_GPU or {"subgroups-8-8", "matrix-8x8x8-float16-float32"} <= found


def test_wgpu_native_has_no_matrix_units_and_gives_no_subgroup_sizes():
    found = capabilities("webgpu", "implementation=native")
    assert found == {"float16", "int8-dot", "subgroups-4-128"}


@pytest.mark.library
def test_a_hosts_dawn_device_has_what_it_was_opened_with(tmp_path):
    run(sys.executable, ROOT / "tools" / "fetch.py", DEPS, "native-dawn")
    printed = run(sys.executable, "-c", ON_DAWN, env=shim_environment(tmp_path)).stdout
    plain, able, configs = json.loads(printed)
    assert plain == "int8-dot" and able.startswith("float16,int8-dot,subgroups-")
    assert configs and matrix_units(able.split(",")) == {
        f"matrix-{row['m']}x{row['n']}x{row['k']}"
        f"-{TYPES[row['component_type']]}-{TYPES[row['result_component_type']]}"
        for row in configs
    }
