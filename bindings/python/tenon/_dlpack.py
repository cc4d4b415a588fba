"""Tensors to and from other libraries, through DLPack."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from tenon import _native
from tenon._arrays import BY_NUMBER, ELEMENTS, TENSOR, Array, Element, to_tensor
from tenon._contexts import Context
from tenon.errors import InvalidArgument

CPU, CUDA, CUDA_HOST = 1, 2, 3
DEVICE_NAMES = {CPU: "cpu", CUDA: "cuda", CUDA_HOST: "cpu"}
LEGACY_DEFAULT_STREAM = 1  # DLPack's number for CUDA's null stream
BY_CODE = {(element.dlpack_code, element.bits): element for element in ELEMENTS}


def view_at(
    address: int, element: Element, shape: tuple[int, ...], steps: tuple[int, ...]
) -> Array:
    """NumPy's own `from_dlpack` lacks some of the types."""
    size = element.dtype.itemsize
    interface = {
        "version": 3,
        "data": (address, True),
        "typestr": f"|V{size}",
        "shape": shape,
        "strides": tuple(step * size for step in steps),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(element.dtype)


def consume(
    source: Any, place: Callable[[str, int], Context | None], may_copy: bool = True
) -> tuple[_native.Handle, Context | None]:
    """A tensor over the source's memory. A strided source on the host is copied."""
    device_type, device_id = source.__dlpack_device__()
    if device_type not in DEVICE_NAMES:
        raise InvalidArgument(f"Tenon cannot use memory of the DLPack device {device_type}")
    context = place(DEVICE_NAMES[device_type], device_id)
    if context:
        # The producer makes Tenon's stream wait for the work that fills the tensor.
        stream = _native.cuda_stream(context.handle) or LEGACY_DEFAULT_STREAM
        capsule = source.__dlpack__(stream=stream)
    else:
        capsule = source.__dlpack__()
    address, code, shape, steps = _native.read_capsule(capsule)
    if code not in BY_CODE:
        raise InvalidArgument(f"Tenon has no tensors of the DLPack type {code}")
    element, handle = BY_CODE[code], context.handle if context else None
    if steps is None:
        return _native.wrap_pointer(handle, address, element.number, shape, capsule), context
    if context or not may_copy:
        raise InvalidArgument("this tensor must be writable, dense memory: call contiguous() on it")
    return to_tensor(view_at(address, element, shape, steps).copy()), None


def device_of(context: Context | None) -> tuple[int, int]:
    if context and context.provider == "webgpu":
        raise BufferError("DLPack cannot share a WebGPU tensor: call numpy() for a copy")
    return (CUDA, context.device_id) if context else (CPU, 0)


def produce(tensor: _native.Handle, context: Context | None) -> object:
    """A capsule that keeps the tensor alive."""
    kind, number, shape, _ = _native.describe(tensor)
    element = BY_NUMBER.get(number)
    if kind != TENSOR or not element or element.dlpack_code is None:
        raise BufferError("DLPack cannot share a value of this type")
    device, code = device_of(context), (element.dlpack_code, element.bits)
    return _native.make_capsule(_native.data_pointer(tensor), device, code, shape, tensor)
