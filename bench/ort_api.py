"""The part of ONNX Runtime's C API that the benchmark needs, through ctypes.

The Python package has no WebGPU provider, so the peer is a bare library.
"""

import ctypes
import os
from collections import Counter
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

Array = NDArray[Any]

API_VERSION = 24
LOG_ERRORS = 3
DEVICE_ALLOCATOR = 0
DEFAULT_MEMORY = 0

# Positions in the OrtApi table of functions, which only ever grows at its end.
SLOTS = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "CreateSession": 7,
    "CreateSessionFromArray": 8,
    "Run": 9,
    "CreateSessionOptions": 10,
    "SetIntraOpNumThreads": 24,
    "SessionGetInputName": 36,
    "SessionGetOutputName": 37,
    "CreateRunOptions": 39,
    "CreateTensorAsOrtValue": 48,
    "CreateTensorWithDataAsOrtValue": 49,
    "CreateMemoryInfo": 68,
    "CreateCpuMemoryInfo": 69,
    "GetAllocatorWithDefaultOptions": 78,
    "AddSessionConfigEntry": 130,
    "CreateAllocator": 131,
    "RunWithBinding": 133,
    "CreateIoBinding": 134,
    "BindInput": 136,
    "BindOutput": 137,
    "AddRunConfigEntry": 165,
    "SessionOptionsAppendExecutionProvider": 216,
    "CopyTensors": 386,
    "Session_GetEpGraphAssignmentInfo": 407,
    "EpAssignedSubgraph_GetEpName": 408,
    "EpAssignedSubgraph_GetNodes": 409,
    "EpAssignedNode_GetOperatorType": 412,
}


class PeerError(Exception):
    """ONNX Runtime refused a call, or did something other than what was to be timed."""


def pointers(items: Sequence[c_void_p]) -> "ctypes.Array[c_void_p]":
    return (c_void_p * len(items))(*items)


def strings(items: Sequence[str]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * len(items))(*(item.encode() for item in items))


def describe(array: Array) -> tuple[object, ...]:
    """An array's shape, rank and element type, as the calls that make tensors take them."""
    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return (c_int64 * array.ndim)(*array.shape), c_size_t(array.ndim), int(element_type)


class Runtime:
    """The library and its environment. Nothing is released, as a process times one session."""

    def __init__(self, library: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        entry = ctypes.CDLL(str(library)).OrtGetApiBase
        entry.restype = ctypes.POINTER(c_void_p)
        get_api, get_version = entry()[:2]
        self.version = str(ctypes.CFUNCTYPE(c_char_p)(get_version)().decode())
        table = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), ctypes.c_uint32)(get_api)(API_VERSION)
        if not table:
            raise PeerError(f"{library} is version {self.version}; 1.{API_VERSION} is the least")
        signature = ctypes.CFUNCTYPE(c_void_p)
        self.functions = {name: signature(table[slot]) for name, slot in SLOTS.items()}
        self.environment = self.make("CreateEnv", LOG_ERRORS, b"peer")
        self.host_memory = self.make("CreateCpuMemoryInfo", DEVICE_ALLOCATOR, DEFAULT_MEMORY)

    def call(self, name: str, *arguments: object) -> None:
        if status := self.functions[name](*arguments):
            message = self.functions["GetErrorMessage"](c_void_p(status))
            raise PeerError(ctypes.string_at(message).decode(errors="replace"))

    def make(self, name: str, *arguments: object) -> c_void_p:
        """Calls a function whose last parameter receives a pointer."""
        result = c_void_p()
        self.call(name, *arguments, byref(result))
        return result

    def text(self, name: str, owner: c_void_p) -> str:
        return ctypes.string_at(self.make(name, owner)).decode()

    def listed(self, name: str, owner: c_void_p) -> list[c_void_p]:
        """Calls a function that gives an array of pointers and its length."""
        items, count = ctypes.POINTER(c_void_p)(), c_size_t()
        self.call(name, owner, byref(items), byref(count))
        return [c_void_p(items[index]) for index in range(count.value)]

    def open_session(
        self, model: Path | bytes, webgpu: dict[str, str] | None, threads: int
    ) -> c_void_p:
        """A session on WebGPU with these provider options, or on the CPU if there are none."""
        options = self.make("CreateSessionOptions")
        self.call("SetIntraOpNumThreads", options, threads)
        self.call(
            "AddSessionConfigEntry", options, b"session.record_ep_graph_assignment_info", b"1"
        )
        if webgpu is not None:
            settings = strings(list(webgpu)), strings(list(webgpu.values())), c_size_t(len(webgpu))
            self.call("SessionOptionsAppendExecutionProvider", options, b"WebGPU", *settings)
        if isinstance(model, Path):
            return self.make("CreateSession", self.environment, bytes(model), options)
        size = c_size_t(len(model))
        return self.make("CreateSessionFromArray", self.environment, model, size, options)

    def operators_on_cpu(self, session: c_void_p) -> Counter[str]:
        """How many nodes of each operator the session gave to its CPU provider."""
        return Counter(
            self.text("EpAssignedNode_GetOperatorType", node)
            for subgraph in self.listed("Session_GetEpGraphAssignmentInfo", session)
            if self.text("EpAssignedSubgraph_GetEpName", subgraph) == "CPUExecutionProvider"
            for node in self.listed("EpAssignedSubgraph_GetNodes", subgraph)
        )

    def names(self, session: c_void_p, side: str, count: int) -> list[c_void_p]:
        """The names of the first `count` of a session's "Input" or "Output" values."""
        allocator = self.make("GetAllocatorWithDefaultOptions")
        call = f"SessionGet{side}Name"
        return [self.make(call, session, c_size_t(index), allocator) for index in range(count)]

    def host_tensor(self, array: Array) -> c_void_p:
        """A tensor over the array's own memory."""
        data = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        return self.make(
            "CreateTensorWithDataAsOrtValue", self.host_memory, *data, *describe(array)
        )

    def device_tensors(self, session: c_void_p, arrays: Sequence[Array]) -> list[c_void_p]:
        """Tensors on the GPU with the arrays' types and shapes."""
        memory = self.make(
            "CreateMemoryInfo", b"WebGPU_Buffer", DEVICE_ALLOCATOR, 0, DEFAULT_MEMORY
        )
        allocator = self.make("CreateAllocator", session, memory)
        return [self.make("CreateTensorAsOrtValue", allocator, *describe(one)) for one in arrays]

    def copy(self, sources: "ctypes.Array[c_void_p]", targets: "ctypes.Array[c_void_p]") -> None:
        self.call("CopyTensors", self.environment, sources, targets, None, c_size_t(len(sources)))
