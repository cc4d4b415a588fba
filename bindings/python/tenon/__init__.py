"""Tenon, a small and fast ONNX runtime, with the API of ONNX Runtime."""

from tenon import _native, errors
from tenon._binding import IOBinding
from tenon._contexts import get_available_providers, get_device
from tenon._log import set_default_logger_severity
from tenon._metadata import DeviceInfo, ModelMetadata, NodeArg
from tenon._options import ExecutionMode, GraphOptimizationLevel, RunOptions, SessionOptions
from tenon._providers import get_all_providers
from tenon._session import InferenceSession
from tenon._values import OrtValue
from tenon.errors import TenonError

__version__ = _native.version
__all__ = [
    "DeviceInfo",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "TenonError",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
