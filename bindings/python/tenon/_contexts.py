"""Opens the providers' devices, and finds the one that a value belongs on."""

import os
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from tenon import _native, _nvidia, _wgpu
from tenon._providers import LONG_NAMES, Options, Request, settings_of, settings_text
from tenon.errors import InvalidArgument, TenonError, Unavailable

if TYPE_CHECKING:
    from tenon._options import SessionOptions


@dataclass(frozen=True)
class Context:
    """One provider on one device."""

    provider: str
    handle: _native.Handle
    settings: str = ""
    device_id: int = 0
    is_on_users_stream: bool = False


imported_devices: WeakValueDictionary[int, Context] = WeakValueDictionary()
opened: WeakValueDictionary[int, Context] = WeakValueDictionary()  # the newest is last
serials = count()
lock = threading.RLock()  # for both


@cache
def is_software(provider: str) -> bool | None:
    """Whether the provider's default device is an emulated GPU; None if it has no device."""
    with suppress(TenonError):
        return _native.context_info(open_context(provider, {}, 0).handle)["is_software"]
    return None


def reset_after_fork() -> None:
    """Another thread may have held the lock, and the parent's GPUs are out of reach."""
    global lock
    lock = threading.RLock()
    is_software.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=reset_after_fork)


def get_available_providers() -> list[str]:
    """The providers that can open a device here, best first, so a software GPU follows the CPU.

    The first call tries each.
    """
    return [
        long_name
        for wanted in (False, True)
        for name, long_name in LONG_NAMES.items()
        if is_software(name) is wanted
    ]


def real_providers() -> list[str]:
    """The available providers without a software GPU, best first."""
    return [long_name for name, long_name in LONG_NAMES.items() if is_software(name) is False]


def get_device() -> str:
    """`GPU` if a provider has a real one, else `CPU`."""
    return "CPU" if get_available_providers()[0] == LONG_NAMES["cpu"] else "GPU"


def device_context(device: Any, settings: str | None = None) -> Context:
    """The one context that all sessions and values on a wgpu-py device share."""
    with lock:
        context = imported_devices.get(id(device))
        if context is None:
            context = Context("webgpu", _wgpu.import_device(device, settings or ""), settings or "")
            imported_devices[id(device)] = context
    if settings is not None and settings != context.settings:
        raise InvalidArgument(f"the device is in use with other options: {context.settings!r}")
    return context


def open_context(provider: str, given: Options, threads: int) -> Context:
    options = dict(given)
    if provider not in LONG_NAMES:
        raise Unavailable(f"provider {provider} is unknown (Tenon has {', '.join(LONG_NAMES)})")
    if provider == "webgpu" and _wgpu.is_a(options.get("device"), "GPUDevice"):
        return device_context(options.pop("device"), settings_text(provider, options))
    stream = options.pop("user_compute_stream", None) if provider == "cuda" else None
    own = settings_of(provider, settings_text(provider, options))
    if provider == "webgpu" and _wgpu.needs_library(own) and (library := _wgpu.native_library()):
        if "," in library:  # a setting cannot hold it
            os.environ[_wgpu.LIBRARY_VARIABLE] = library
        else:
            options["library"] = library
    if provider in ("cuda", "tensorrt"):
        _nvidia.add_wheels()
    device_id = int(own.get("device", 0))
    settings = settings_text(provider, options)
    if stream is None:
        handle = _native.default_context(provider, max(threads, 0), settings)
    else:
        handle = _native.import_cuda(int(stream), settings)
    return Context(provider, handle, settings, device_id, stream is not None)


def best_contexts(threads: int) -> list[Context]:
    """The best real GPU, and then the CPU."""
    cpu = open_context("cpu", {}, threads)
    for provider in ("cuda", "webgpu"):
        with suppress(TenonError):
            context = open_context(provider, {}, threads)
            if not _native.context_info(context.handle)["is_software"]:
                return [context, cpu]
    return [cpu]


def open_contexts(requests: list[Request], options: "SessionOptions") -> list[Context]:
    """As in ONNX Runtime, an unavailable provider is skipped, and the CPU ends the list."""
    if not requests:
        return best_contexts(options.intra_op_num_threads)
    contexts: dict[str, Context] = {}
    for provider, given in (*requests, ("cpu", {})):
        try:
            if provider not in contexts:
                contexts[provider] = open_context(provider, given, options.intra_op_num_threads)
            if provider == "tensorrt":  # its tensors are CUDA's
                cuda = {
                    **settings_of("cuda", contexts[provider].settings),
                    **dict(requests).get("cuda", {}),
                    "device_id": contexts[provider].device_id,
                }
                contexts["cuda"] = open_context("cuda", cuda, options.intra_op_num_threads)
        except Unavailable as error:
            if options.strict and not contexts:
                raise
            warnings.warn(str(error), RuntimeWarning, stacklevel=4)
    return list(contexts.values())


def device_name(device_type: str) -> str:
    """ONNX Runtime also takes capitals, and `gpu`."""
    return "cuda" if device_type.lower() == "gpu" else device_type.lower()


def find_context(contexts: Sequence[Context], device_type: str, device_id: int) -> Context | None:
    """The context for a device, or None for the host."""
    device_type = device_name(device_type)
    if device_type == "cpu":
        return None
    for context in contexts:
        if (context.provider, context.device_id) == (device_type, device_id):
            return context
    raise InvalidArgument(f"this needs a session whose providers include {device_type}:{device_id}")


def note_in_use(contexts: Sequence[Context]) -> None:
    with lock:
        opened.update({next(serials): context for context in contexts})


def place_for_value(device_type: str, device_id: int) -> Context | None:
    """That of the newest session on the device, which then needs no copy; else the default one."""
    device_type = device_name(device_type)
    if device_type == "cpu":
        return None
    if device_type not in ("cuda", "webgpu"):
        raise InvalidArgument(f"a device is cpu, cuda or webgpu, not {device_type!r}")
    with lock, suppress(InvalidArgument):
        return find_context(list(opened.values())[::-1], device_type, device_id)
    return open_context(device_type, {"device_id": device_id}, 0)


def wait_for_cards(contexts: Sequence[Context]) -> None:
    """Waits for all work on CUDA, also on the program's own streams."""
    for context in contexts:
        if context.provider == "cuda":
            _native.cuda_synchronize(context.handle)
