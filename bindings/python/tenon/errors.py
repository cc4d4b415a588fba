"""The exceptions, one for each status of the C API."""

from typing import NoReturn


class TenonError(RuntimeError):
    """The base of all that follow."""


class InvalidArgument(TenonError, ValueError):
    """The caller passed something wrong, such as an input's shape."""


class NoSuchFile(TenonError):
    """A file cannot be read."""


class InvalidGraph(TenonError):
    """The bytes are not a valid ONNX model."""


class Unsupported(TenonError):
    """The model is valid, but these providers cannot run it."""


class Unavailable(TenonError):
    """A provider's library or device is missing."""


class OutOfMemory(TenonError, MemoryError):
    """Host or device memory ran out."""


class DeviceError(TenonError):
    """The device was lost, or it refused a command."""


class Cancelled(TenonError):
    """The run's options have `terminate` set."""


class NotPrepared(TenonError):
    """The run's options have `only_if_prepared` set, and it would have to plan or compile."""


_PENDING = 1  # it comes with no message
_BY_STATUS = {
    2: InvalidArgument,
    3: NoSuchFile,
    4: InvalidGraph,
    5: Unsupported,
    6: Unavailable,
    7: OutOfMemory,
    8: DeviceError,
    9: Cancelled,
}


def _raise_status(status: int, message: str) -> NoReturn:
    """Raises the exception for a `tenon_status`. The native module calls it."""
    if status == _PENDING:
        raise NotPrepared("the session is not prepared for this run (call prepare, and try again)")
    raise _BY_STATUS.get(status, TenonError)(message)
