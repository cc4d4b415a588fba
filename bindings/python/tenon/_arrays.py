"""Element types, and the passage between NumPy arrays and tensors."""

import math
from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenon import _native
from tenon.errors import InvalidArgument

Array = NDArray[Any]
TENSOR, SEQUENCE, NOTHING, MAP = range(4)  # tenon_kind
BYTE_BITS = 8


class Element(NamedTuple):
    number: int  # ONNX's
    name: str  # ONNX's
    dtype: np.dtype[Any]
    bits: int
    dlpack_code: int | None


STRING = Element(8, "string", np.dtype(object), 0, None)
STRING_KINDS = "OSTU"  # NumPy's letters for objects, bytes and its two types of text
ELEMENTS = [
    Element(1, "float", np.dtype("float32"), 32, 2),
    Element(2, "uint8", np.dtype("uint8"), 8, 1),
    Element(3, "int8", np.dtype("int8"), 8, 0),
    Element(4, "uint16", np.dtype("uint16"), 16, 1),
    Element(5, "int16", np.dtype("int16"), 16, 0),
    Element(6, "int32", np.dtype("int32"), 32, 0),
    Element(7, "int64", np.dtype("int64"), 64, 0),
    STRING,
    Element(9, "bool", np.dtype("bool"), 8, 6),
    Element(10, "float16", np.dtype("float16"), 16, 2),
    Element(11, "double", np.dtype("float64"), 64, 2),
    Element(12, "uint32", np.dtype("uint32"), 32, 1),
    Element(13, "uint64", np.dtype("uint64"), 64, 1),
    Element(16, "bfloat16", np.dtype(ml_dtypes.bfloat16), 16, 4),
    Element(17, "float8e4m3fn", np.dtype(ml_dtypes.float8_e4m3fn), 8, None),
    Element(18, "float8e4m3fnuz", np.dtype(ml_dtypes.float8_e4m3fnuz), 8, None),
    Element(19, "float8e5m2", np.dtype(ml_dtypes.float8_e5m2), 8, None),
    Element(20, "float8e5m2fnuz", np.dtype(ml_dtypes.float8_e5m2fnuz), 8, None),
    Element(21, "uint4", np.dtype(ml_dtypes.uint4), 4, None),
    Element(22, "int4", np.dtype(ml_dtypes.int4), 4, None),
    Element(23, "float4e2m1", np.dtype(ml_dtypes.float4_e2m1fn), 4, None),
    Element(24, "float8e8m0", np.dtype(ml_dtypes.float8_e8m0fnu), 8, None),
    Element(25, "uint2", np.dtype(ml_dtypes.uint2), 2, None),
    Element(26, "int2", np.dtype(ml_dtypes.int2), 2, None),
    Element(27, "float6e2m3", np.dtype(ml_dtypes.float6_e2m3fn), 8, None),
    Element(28, "float6e3m2", np.dtype(ml_dtypes.float6_e3m2fn), 8, None),
]
BY_NUMBER = {element.number: element for element in ELEMENTS}
BY_DTYPE = {element.dtype: element for element in ELEMENTS}


def element_of(kind: DTypeLike | int) -> Element:
    """The element for a NumPy type of either byte order, or for ONNX's number."""
    if isinstance(kind, int | np.integer):
        element = BY_NUMBER.get(int(kind))
    elif (dtype := np.dtype(kind)).kind in STRING_KINDS:
        element = STRING
    else:
        element = BY_DTYPE.get(dtype if dtype.isnative else dtype.newbyteorder())
    if element is None:
        raise InvalidArgument(f"Tenon has no tensors of the type {kind}")
    return element


def type_text(number: int, key_type: int, is_sequence: bool) -> str:
    """A type as ONNX writes it."""
    text = f"tensor({BY_NUMBER[number].name if number in BY_NUMBER else 'undefined'})"
    if key_type:
        text = f"map({BY_NUMBER[key_type].name},{text})"
    return f"seq({text})" if is_sequence else text


def is_shareable(array: Array) -> bool:
    """Whether Tenon can use an array's own memory."""
    element, flags = BY_DTYPE.get(array.dtype), array.flags
    return bool(element and element.bits >= BYTE_BITS and flags.c_contiguous and flags.aligned)


def to_tensor(array: Array) -> _native.Handle:
    """A tensor over the array, or over a dense copy in this machine's byte order."""
    if is_shareable(array):
        return _native.wrap_array(array, BY_DTYPE[array.dtype].number, array.shape)
    element = element_of(array.dtype)
    if element is STRING:
        return _native.make_strings(array.ravel().tolist(), array.shape)
    dense = np.array(array, element.dtype, order="C")
    if element.bits < BYTE_BITS:
        bits = np.unpackbits(dense.reshape(-1, 1).view(np.uint8), 1, element.bits, "little")
        dense = np.packbits(bits, bitorder="little")
    return _native.wrap_array(dense, element.number, array.shape)


def map_column(items: list[Any], element: Element) -> _native.Handle:
    """The keys of a dict, or its values."""
    if element is STRING:
        fits = all(isinstance(item, str) for item in items)
    else:
        fits = not items or np.can_cast(np.array(items).dtype, element.dtype, "same_kind")
    if not fits:
        raise InvalidArgument(f"the dict has other objects where {element.name} is needed")
    return to_tensor(np.array(items, element.dtype))


def to_map(items: Mapping[Any, Any], key_type: int, value_type: int) -> _native.Handle:
    keys = map_column(list(items), element_of(key_type))
    return _native.make_map(keys, map_column(list(items.values()), element_of(value_type)))


def to_python(tensor: _native.Handle, copy: bool = False) -> Any:
    """An array, a list, a dict or None. An array of numbers shares a host tensor's memory."""
    kind, number, shape, is_on_host = _native.describe(tensor)
    if kind == NOTHING:
        return None
    if kind == MAP:
        return _native.read_map(tensor)
    if kind == SEQUENCE:
        items = (_native.sequence_item(tensor, index) for index in count())
        return [to_python(item, copy=True) for item in takewhile(bool, items) if item]
    element = BY_NUMBER[number]
    if element is STRING:
        return np.array(_native.read_strings(tensor), object).reshape(shape)
    memory: Any = tensor if is_on_host and not copy else _native.copy_to_host(tensor)
    if element.bits >= BYTE_BITS:
        return np.ndarray(shape, element.dtype, memory)
    packed = np.frombuffer(memory, np.uint8)
    bits = np.unpackbits(packed, count=math.prod(shape) * element.bits, bitorder="little")
    return (
        np.packbits(bits.reshape(-1, element.bits), 1, "little").view(element.dtype).reshape(shape)
    )
