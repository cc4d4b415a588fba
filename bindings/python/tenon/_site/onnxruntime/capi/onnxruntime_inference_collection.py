"""The classes and functions of the package."""

from tenon import *
from tenon._stand_in import (
    InferenceSession,
    get_available_providers,
    get_device,
    get_version_string,
)
from tenon.errors import Unsupported as _Unsupported

Session = InferenceSession
SessionIOBinding = IOBinding


class _Refused:
    """Clients name these classes in annotations and `isinstance`, even if they make none."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise _Unsupported(f"Tenon has no {type(self).__name__}")


class SparseTensor(_Refused): ...


class LoraAdapter(_Refused): ...


class AdapterFormat(_Refused): ...


class ModelCompiler(_Refused): ...
