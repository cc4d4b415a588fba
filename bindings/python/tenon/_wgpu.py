"""All that reaches into wgpu-py, which has no public way to its native handles."""

import importlib.util
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tenon import _native
from tenon.errors import InvalidArgument

LIBRARY_VARIABLE = "TENON_WEBGPU_LIBRARY"
PLUGIN_VARIABLE = "TENON_WEBGPU_PLUGIN"
# The library finds it there. A package built without Rust lacks it.
PLUGIN = Path(_native.__file__).parent / (
    "tenon_wgpu.dll" if sys.platform == "win32" else "bin/libtenon_wgpu.so"
)


def native_library() -> str | None:
    """The wgpu-native inside wgpu-py, unless the environment names another."""
    package = importlib.util.find_spec("wgpu")
    if os.environ.get(LIBRARY_VARIABLE) or not package or not package.origin:
        return None
    found = Path(package.origin).parent.glob("resources/*wgpu_native-release.*")
    return next(map(str, found), None)


def needs_library(options: Mapping[str, Any]) -> bool:
    """Whether a context with these options is on wgpu-native, and does not say where that is."""
    is_native = options.get("implementation", "plugin" if PLUGIN.exists() else "native") == "native"
    return is_native and "library" not in options


def is_a(value: object, class_name: str) -> bool:
    """Tests for a class of wgpu-py's, without the cost of importing it."""
    return isinstance(value, getattr(sys.modules.get("wgpu"), class_name, ()))


def backend() -> Any:
    return importlib.import_module("wgpu.backends.wgpu_native._api")


def pointer_value(pointer: Any) -> int:
    return int(backend().ffi.cast("uintptr_t", pointer))


def address(gpu_object: Any) -> int:
    return pointer_value(gpu_object._internal)


def device_of(resource: Any, class_name: str) -> Any:
    if not is_a(resource, class_name):
        raise InvalidArgument(f"expected a wgpu.{class_name}, not {type(resource).__name__}")
    return resource._device


def import_device(device: Any, settings: str) -> _native.Handle:
    instance = pointer_value(backend().get_wgpu_instance())
    addresses = (instance, *map(address, (device.adapter, device, device.queue)))
    library = importlib.import_module("wgpu.backends.wgpu_native").lib_path
    return _native.import_webgpu(os.fsencode(library), addresses, settings, device)
