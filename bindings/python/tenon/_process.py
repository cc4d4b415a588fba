"""ONNX Runtime's calls that concern the whole process. Many set up what Tenon does not have."""

import os
from collections.abc import Mapping

from tenon import _native, _nvidia
from tenon._contexts import get_available_providers
from tenon._devices import OrtMemoryInfo
from tenon.errors import Unsupported

SEED_COUNT = 2**64 - 1
native_seed = 0  # for new sessions; 0 leaves it to the system


def set_seed(seed: int) -> None:
    """Makes the sessions made from now on repeat their random operators' draws.

    The values are not those that ONNX Runtime draws from the same seed.
    """
    global native_seed
    native_seed = int(seed) % SEED_COUNT + 1


def get_version_string() -> str:
    return _native.version


def get_build_info() -> str:
    return f"Tenon {_native.version}"


def print_debug_info() -> None:
    print(f"{get_build_info()}, with {', '.join(get_available_providers())}")


def has_collective_ops() -> bool:
    """Tenon has no operators that span several machines."""
    return False


def disable_telemetry_events() -> None:
    """Has no effect, since Tenon has no telemetry."""


def enable_telemetry_events() -> None:
    """Has no effect either."""


def preload_dlls(
    cuda: bool = True,
    cudnn: bool = True,
    msvc: bool = True,
    directory: str | os.PathLike[str] | None = None,
) -> None:
    """Adds `directory` to those with NVIDIA's libraries. PyPI's wheels are found without this."""
    if directory:
        _nvidia.add_folder(directory)


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Has no effect. Sessions with the same number of threads share them anyway."""


class OrtArenaCfg:
    """For ported programs. Tenon plans its memory, and has no arena to tune."""

    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        pass


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena: OrtArenaCfg | None) -> None:
    """Has no effect. Sessions on one device share its memory anyway."""


def create_and_register_allocator_v2(
    provider: str, memory_info: OrtMemoryInfo, options: Mapping[str, str], arena: OrtArenaCfg | None
) -> None:
    """The same."""


def register_execution_provider_library(name: str, path: str) -> None:
    """Always raises `Unsupported`."""
    raise Unsupported(f"Tenon cannot load ONNX Runtime's provider {name} from {path}")
