"""Turns whatever a program passes for an input or an output into a tensor."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tenon import _dlpack, _native, _wgpu
from tenon._arrays import BY_NUMBER, BYTE_BITS, element_of, is_shareable, to_map, to_tensor
from tenon._contexts import Context, find_context
from tenon._metadata import NodeArg
from tenon._values import TEXTURE_CHANNELS, OrtValue
from tenon.errors import InvalidArgument


def buffer_value(buffer: Any, declared: NodeArg) -> OrtValue:
    """The buffer's size settles one free dimension."""
    sizes = declared._item_shape or []
    fixed = [size for size in sizes if isinstance(size, int)]
    free_count = len(sizes) - len(fixed)
    bits = math.prod(fixed) * element_of(declared.element_type).bits
    free, rest = divmod(buffer.size * BYTE_BITS, bits or 1)
    if declared._item_shape is None or free_count > 1 or (free_count and rest):
        raise InvalidArgument(
            f'a buffer of {buffer.size} bytes does not settle the shape of "{declared.name}", '
            f"{sizes}: give it in OrtValue.from_wgpu_buffer"
        )
    shape = [size if isinstance(size, int) else free for size in sizes]
    return OrtValue.from_wgpu_buffer(buffer, shape, declared.element_type)


def texture_value(texture: Any, declared: NodeArg) -> OrtValue:
    """A free height and width are the texture's, and a free batch is 1."""
    sizes = [size if isinstance(size, int) else None for size in declared._item_shape or []]
    is_channels = [size is not None and size <= TEXTURE_CHANNELS for size in sizes]
    if len(sizes) < 3 or not (is_channels[-3] or is_channels[-1]):
        raise InvalidArgument(
            f'the shape of "{declared.name}", {sizes}, does not show where the channels '
            "are: give it in OrtValue.from_wgpu_texture"
        )
    is_last = not is_channels[-3]
    image = (texture.height, texture.width, 1) if is_last else (1, texture.height, texture.width)
    defaults = [*[1] * (len(sizes) - 3), *image]
    shape = [size or default for size, default in zip(sizes, defaults, strict=True)]
    return OrtValue.from_wgpu_texture(texture, shape, declared.element_type, channels_last=is_last)


WRAPPERS = {"GPUBuffer": buffer_value, "GPUTexture": texture_value}


class Feeder:
    """Converts values for the inputs of one session, or for its outputs."""

    def __init__(self, role: str, values: list[NodeArg], contexts: Sequence[Context]) -> None:
        self.role = role
        self.declared = {value.name: value for value in values}
        self.place = partial(find_context, contexts)
        # Bind groups go with a tensor, so it is kept for as long as its buffer or texture.
        self.wrapped: WeakKeyDictionary[Any, dict[str, OrtValue]] = WeakKeyDictionary()

    def declaration(self, name: str) -> NodeArg:
        if name not in self.declared:
            names = ", ".join(self.declared)
            raise InvalidArgument(f'the model has no {self.role} "{name}" (it has {names})')
        return self.declared[name]

    def tensor(self, name: str, given: Any) -> _native.Handle:
        if isinstance(given, np.ndarray):
            return to_tensor(given)
        if isinstance(given, OrtValue):
            return given._handle
        if hasattr(given, "__dlpack__"):  # for this run only, which DLPack orders on the stream
            return _dlpack.consume(given, self.place)[0]
        return self.value(name, given)._handle

    def value(self, name: str, given: Any) -> OrtValue:
        declared = self.declaration(name)
        if given is None:
            return OrtValue(_native.make_nothing())
        if declared._is_sequence and isinstance(given, list | tuple):
            items = tuple(self.single(declared, item)._handle for item in given)
            return OrtValue(_native.make_sequence(items))
        return self.single(declared, given)

    def target(self, name: str, given: Any) -> OrtValue:
        """A value whose memory is the caller's own, and never a copy of it."""
        declared, value = self.declaration(name), None
        if isinstance(given, np.ndarray):
            value = self.single(declared, given) if is_shareable(given) else None
        elif isinstance(given, OrtValue) or any(_wgpu.is_a(given, kind) for kind in WRAPPERS):
            value = self.single(declared, given)
        elif hasattr(given, "__dlpack__"):
            value = OrtValue._borrowed(*_dlpack.consume(given, self.place, may_copy=False))
        if not value or not value._is_writable:
            raise InvalidArgument(
                f'output "{name}" needs writable, dense memory in this machine\'s byte order'
            )
        return value

    def single(self, declared: NodeArg, given: Any) -> OrtValue:
        if isinstance(given, OrtValue):
            return given
        if isinstance(given, np.ndarray | np.generic):
            return OrtValue.ortvalue_from_numpy(np.asarray(given))
        if hasattr(given, "__dlpack__"):
            return OrtValue._borrowed(*_dlpack.consume(given, self.place))
        for class_name, wrap in WRAPPERS.items():
            if _wgpu.is_a(given, class_name):
                values = self.wrapped.setdefault(given, {})
                if declared.name not in values:
                    values[declared.name] = wrap(given, declared)
                return values[declared.name]
        element = BY_NUMBER.get(declared.element_type)
        try:
            if declared._key_type and isinstance(given, Mapping):
                return OrtValue(to_map(given, declared._key_type, declared.element_type))
            if isinstance(given, Mapping):
                raise TypeError(f"it is {declared.type}, not a map")
            return OrtValue(to_tensor(np.asarray(given, element.dtype if element else None)))
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgument(f'{self.role} "{declared.name}": {error}') from error
