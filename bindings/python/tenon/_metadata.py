"""What a model and a device say about themselves."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TypedDict

from tenon import _native
from tenon._arrays import type_text


@dataclass(frozen=True, kw_only=True, repr=False)
class NodeArg:
    """An input or an output. Only a session makes one."""

    name: str
    type: str
    """The type as ONNX writes it, such as `tensor(float)`."""
    shape: list[int | str | None]
    """A free dimension is its name, or None if it has none. It is empty for a sequence or a map."""
    element_type: int
    """ONNX's number for the type of the elements."""
    has_rank: bool
    """False if the shape is unknown. `shape` is then empty, as in ONNX Runtime."""
    _is_sequence: bool
    _key_type: int
    _item_shape: list[int | str | None] | None  # of the tensor, or of each in a sequence

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    """The descriptive fields of a model and its graph. Only a session makes one."""

    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class DeviceInfo(TypedDict):
    """A provider's device. The figures cover all the sessions that share it."""

    provider: str
    """The short name, such as `webgpu`."""
    device: str
    is_software: bool
    """Whether it is a GPU emulated on the CPU."""
    device_bytes: int
    """Held now, weights included."""
    peak_device_bytes: int
    uploaded_bytes: int
    """Tensor data moved to the device so far."""
    downloaded_bytes: int
    bind_groups_created: int
    """On CUDA, graphs. It stops rising once runs are steady."""


class Role(IntEnum):
    INPUT = 0
    OUTPUT = 1
    OVERRIDABLE = 2


def declarations(session: _native.Handle, role: Role) -> list[NodeArg]:
    values: list[NodeArg] = []
    while declared := _native.declaration(session, role, len(values)):
        name, number, key_type, item_shape, is_sequence, is_optional = declared
        text = type_text(number, key_type, is_sequence)
        shape = None if is_sequence or key_type else item_shape
        value = NodeArg(
            name=name,
            type=f"optional({text})" if is_optional else text,
            shape=shape or [],
            element_type=number,
            has_rank=shape is not None,
            _is_sequence=is_sequence,
            _key_type=key_type,
            _item_shape=item_shape,
        )
        values.append(value)
    return values
