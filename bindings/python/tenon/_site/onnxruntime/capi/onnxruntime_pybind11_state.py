"""ONNX Runtime's native module, which clients mostly import for its exceptions."""

import functools
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

from onnxruntime.capi.onnxruntime_inference_collection import *
from tenon import errors

# ONNX Runtime raises the first two for failures of every kind, so they catch all of Tenon's.
Fail = RuntimeException = errors.TenonError
InvalidArgument = errors.InvalidArgument
InvalidGraph = InvalidProtobuf = NoModel = errors.InvalidGraph
NoSuchFile = errors.NoSuchFile
NotImplemented = errors.Unsupported
EPFail = EngineError = DeviceReset = errors.DeviceError
ModelLoadCanceled = errors.Cancelled


class ModelLoaded(errors.TenonError):
    """Tenon raises neither this nor the next two."""


class ModelRequiresCompilation(errors.TenonError): ...


class NotFound(errors.TenonError): ...


# How the names start that only the real package's tools need, such as its 4-bit quantiser.
_FOR_TOOLS = ("quantize_", "pack_", "get_all_op", "get_shape_inference_", "schemadef", "opkernel")


@functools.cache
def _real_module() -> ModuleType | None:
    _, *real_folders = sys.modules["onnxruntime.capi"].__path__
    spec = importlib.machinery.PathFinder.find_spec(__name__, real_folders)
    if not spec or not spec.loader:
        return None
    ours = sys.modules[__name__]
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    finally:
        sys.modules[__name__] = ours  # loading an extension may register it
    return module


def __getattr__(name: str) -> Any:
    if name.startswith(_FOR_TOOLS) and (real := _real_module()):
        return getattr(real, name)
    raise AttributeError(f"Tenon's onnxruntime.capi has no {name}")
