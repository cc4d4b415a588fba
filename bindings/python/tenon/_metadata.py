"""What a model says about itself."""

from dataclasses import dataclass

from tenon import _native
from tenon._arrays import type_text


@dataclass(frozen=True, repr=False)
class NodeArg:
    """An input or an output. A free dimension is its name, or None if it has none."""

    name: str
    element_type: int
    """ONNX's number for the type of the elements."""
    shape: list[int | str | None]
    has_rank: bool
    """False if the model gives no shape. `shape` is then empty."""
    is_sequence: bool
    is_optional: bool

    @property
    def type(self) -> str:
        """The type as ONNX writes it, such as `tensor(float)`."""
        text = type_text(self.element_type, self.is_sequence)
        return f"optional({text})" if self.is_optional else text

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    """The descriptive fields of a model and its graph."""

    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def declarations(session: _native.Handle, is_input: bool) -> list[NodeArg]:
    values: list[NodeArg] = []
    while declared := _native.declaration(session, is_input, len(values)):
        name, number, shape, is_sequence, is_optional = declared
        values.append(
            NodeArg(name, number, shape or [], shape is not None, is_sequence, is_optional)
        )
    return values


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


def read_metadata(session: _native.Handle) -> ModelMetadata:
    texts, version, pairs = _native.model_info(session)
    return ModelMetadata(
        **{name: decode(text) for name, text in texts.items()},
        version=version,
        custom_metadata_map={decode(key): decode(value) for key, value in pairs},
    )
