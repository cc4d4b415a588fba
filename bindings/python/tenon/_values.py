"""Values that stay where they are between runs."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tenon import _dlpack, _native, _wgpu
from tenon._arrays import (
    BYTE_BITS,
    NOTHING,
    SEQUENCE,
    STRING,
    TENSOR,
    element_of,
    is_shareable,
    to_python,
    to_tensor,
    type_text,
)
from tenon._contexts import Context, device_context, device_name, place_for_value
from tenon._devices import OrtMemoryInfo
from tenon.errors import InvalidArgument

# In the order of the C API's enums.
TEXTURE_CHOICES = {
    "filter": ("bilinear", "nearest", "antialiased"),
    "fit": ("stretch", "letterbox", "letterbox-top-left"),
    "matrix": ("bt709", "bt601", "bt2020"),
    "siting": ("left", "center", "top-left"),
}
TEXTURE_CHANNELS = 4


def per_channel(values: float | Sequence[float]) -> list[float]:
    numbers = np.asarray(values, float)
    if numbers.ndim == 0:
        return [float(numbers)] * TEXTURE_CHANNELS
    if numbers.size > TEXTURE_CHANNELS:
        raise InvalidArgument(f"a texture has {TEXTURE_CHANNELS} channels, not {numbers.size}")
    return [*numbers.ravel().tolist(), *[0.0] * (TEXTURE_CHANNELS - numbers.size)]


def choice_number(name: str, choice: str) -> int:
    if choice not in TEXTURE_CHOICES[name]:
        raise InvalidArgument(
            f"the {name} is one of {', '.join(TEXTURE_CHOICES[name])}, not {choice!r}"
        )
    return TEXTURE_CHOICES[name].index(choice)


class OrtValue:
    """A tensor on the host or on a device, a sequence, a map or an absent optional.

    The class methods make one. The constructor is private.
    """

    __slots__ = ("_context", "_handle", "_is_writable")

    def __init__(
        self, handle: _native.Handle, context: Context | None = None, is_writable: bool = True
    ) -> None:
        self._handle = handle
        self._context = None if _native.describe(handle)[3] else context
        self._is_writable = is_writable

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """On the host, it shares a dense array's memory. Any other value holds a copy."""
        if device_name(device_type) != "cpu":
            value = cls.ortvalue_from_shape_and_type(
                numpy_obj.shape, numpy_obj.dtype, device_type, device_id
            )
            value.update_inplace(numpy_obj)
            return value
        is_writable = numpy_obj.flags.writeable or not is_shareable(numpy_obj)
        return cls(to_tensor(numpy_obj), None, is_writable)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> Self:
        """Reads an array's bits as another type of the same width, such as uint16 as bfloat16."""
        element = element_of(onnx_element_type)
        if element.bits != data.dtype.itemsize * BYTE_BITS or data.dtype.hasobject:
            raise InvalidArgument(f"an array of {data.dtype} cannot be read as {element.name}")
        native = data.astype(data.dtype.newbyteorder("="), copy=False)
        return cls.ortvalue_from_numpy(native.view(element.dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> Self:
        """A tensor of zeros on the host, or one whose elements are unset on a device."""
        if memory_info:
            device_type, device_id = memory_info._device_name, memory_info.device_id
        return cls._blank(shape, element_type, place_for_value(device_type, device_id))

    @classmethod
    def from_dlpack(cls, source: Any, /) -> Self:
        """A value over another library's tensor."""
        return cls._borrowed(*_dlpack.consume(source, place_for_value))

    @classmethod
    def from_wgpu_buffer(
        cls,
        buffer: Any,
        shape: Sequence[int],
        element_type: DTypeLike | int = np.float32,
        offset: int = 0,
    ) -> Self:
        """A value over dense elements in a `wgpu.GPUBuffer` that has the usage STORAGE."""
        context = device_context(_wgpu.device_of(buffer, "GPUBuffer"))
        number, address = element_of(element_type).number, _wgpu.address(buffer)
        tensor = _native.wrap_buffer(context.handle, address, number, tuple(shape), offset)
        return cls(tensor, context)

    @classmethod
    def from_wgpu_texture(
        cls,
        texture: Any,
        shape: Sequence[int],
        element_type: DTypeLike | int = np.float32,
        *,
        rectangle: tuple[int, int, int, int] = (0, 0, 0, 0),
        mip_level: int = 0,
        layer: int = 0,
        channels: str | None = None,
        channels_last: bool = False,
        linear: bool = False,
        filter: Literal["bilinear", "nearest", "antialiased"] = "bilinear",
        mean: float | Sequence[float] = 0.0,
        scale: float | Sequence[float] = 1.0,
        fit: Literal["stretch", "letterbox", "letterbox-top-left"] = "stretch",
        fill: float | Sequence[float] = 0.0,
        flip_x: bool = False,
        flip_y: bool = False,
        keep_alpha: bool = False,
        chroma: Any = None,
        matrix: Literal["bt709", "bt601", "bt2020"] = "bt709",
        siting: Literal["left", "center", "top-left"] = "left",
        full_range: bool = False,
    ) -> Self:
        """An image tensor over a `wgpu.GPUTexture`, whose elements are `(texel - mean) * scale`.

        `rectangle` is x, y, width and height, and is resized to or from `shape`. `channels` is
        letters from "rgba", or "y" for grey. `linear` decodes an sRGB format. A scale of 0
        stands for 1. A batch has an image in each layer. A letterbox's bars hold `fill`.

        With `chroma`, the two textures are the planes of NV12 or P010 video, which is seen as RGB.
        """
        device = _wgpu.device_of(texture, "GPUTexture")
        if chroma is not None and _wgpu.device_of(chroma, "GPUTexture") is not device:
            raise InvalidArgument("the two planes are on different devices")
        context = device_context(device)
        tensor = _native.wrap_texture(
            context.handle,
            _wgpu.address(texture),
            0 if chroma is None else _wgpu.address(chroma),
            element_of(element_type).number,
            tuple(shape),
            channels,
            (mip_level, layer, rectangle),
            (channels_last, linear, full_range, flip_x, flip_y, keep_alpha),
            list(map(choice_number, TEXTURE_CHOICES, (filter, fit, matrix, siting))),
            list(map(per_channel, (mean, scale, fill))),
        )
        return cls(tensor, context)

    def map_boxes(self, boxes: ArrayLike) -> NDArray[np.float32]:
        """Maps a detector's boxes from the pixels of this value to those of its texture.

        Their last axis starts with left, top, right and bottom. They are clipped to the rectangle.
        """
        mapped = np.array(boxes, np.float32, order="C", ndmin=1)
        _native.map_boxes(self._handle, mapped, mapped.shape[-1])
        return mapped

    def numpy(self) -> Any:
        """What `run` would give. An array of numbers on the host shares the value's memory."""
        result = to_python(self._handle)
        if not self._is_writable:
            result.flags.writeable = False
        return result

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and (self._context or element_of(self.element_type()).bits < BYTE_BITS):
            raise InvalidArgument("only a host tensor of whole bytes can be shared with NumPy")
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the elements, wherever they lie, with others of the same type and shape."""
        source = OrtValue(to_tensor(data.numpy() if isinstance(data, OrtValue) else data))
        ours, theirs = (f"{value.data_type()}{value.shape()}" for value in (self, source))
        if ours != theirs:
            raise InvalidArgument(f"the value is {ours}, not {theirs}")
        if not self._is_writable:
            raise InvalidArgument("the value lies in an array that is read-only")
        _native.copy_from_host(self._handle, source._handle)

    def shape(self) -> list[int]:
        return list(_native.describe(self._tensor())[2])

    def element_type(self) -> int:
        """ONNX's number for the type of the elements."""
        return _native.describe(self._handle)[1]

    def data_type(self) -> str:
        """The type as ONNX writes it, such as `tensor(float)`."""
        kind, number, _, _ = _native.describe(self._handle)
        return type_text(number, _native.key_type(self._handle), kind == SEQUENCE)

    def device_name(self) -> str:
        """`cpu`, `cuda` or `webgpu`."""
        return self._context.provider if self._context else "cpu"

    def data_ptr(self) -> int:
        """The address of a tensor on the host or on CUDA."""
        address = _native.data_pointer(self._tensor())
        self._mark_shared(is_lent=True)
        return address

    def tensor_size_in_bytes(self) -> int:
        bits = math.prod(self.shape()) * element_of(self.element_type()).bits
        return -(-bits // BYTE_BITS)

    def is_tensor(self) -> bool:
        return _native.describe(self._handle)[0] == TENSOR

    def is_tensor_sequence(self) -> bool:
        return _native.describe(self._handle)[0] == SEQUENCE and not _native.key_type(self._handle)

    def is_sparse_tensor(self) -> bool:
        """Tenon's tensors are all dense."""
        return False

    def has_value(self) -> bool:
        return _native.describe(self._handle)[0] != NOTHING

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self._context)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        # No stream has to wait, since a run has ended by the time that it returns.
        if copy or not self._is_writable or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a value is shared only if it is writable, and only where it lies")
        capsule = _dlpack.produce(self._handle, self._context)
        self._mark_shared(is_lent=True)
        return capsule

    @classmethod
    def _blank(
        cls, shape: Sequence[int], element_type: DTypeLike | int, context: Context | None
    ) -> Self:
        element = element_of(element_type)
        if not context:
            return cls(to_tensor(np.zeros(shape, str if element is STRING else element.dtype)))
        return cls(_native.create_on(context.handle, element.number, tuple(shape)), context)

    @classmethod
    def _borrowed(cls, handle: _native.Handle, context: Context | None) -> Self:
        """A value over the program's memory, which it may go on using."""
        value = cls(handle, context)
        value._mark_shared(is_lent=False)
        return value

    def _mark_shared(self, *, is_lent: bool) -> None:
        """From now on, Tenon waits for the program's CUDA kernels before it touches the memory."""
        context = self._context
        if context and context.provider == "cuda" and not context.is_on_users_stream:
            _native.mark_shared(self._handle, is_lent)

    def _tensor(self) -> _native.Handle:
        if not self.is_tensor():
            raise InvalidArgument(
                "the value is a sequence, a map or an absent optional, not a tensor"
            )
        return self._handle


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    """Overwrites each value of `dst` with its partner in `src`, wherever the two lie."""
    if len(src) != len(dst):
        raise InvalidArgument(f"there are {len(src)} sources for {len(dst)} destinations")
    for source, destination in zip(src, dst, strict=True):
        destination.update_inplace(source)
