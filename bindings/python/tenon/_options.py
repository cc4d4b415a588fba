"""The options of sessions and runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from tenon import _native, _pickles
from tenon._contexts import real_providers
from tenon._devices import OrtEpDevice, OrtExecutionProviderDevicePolicy
from tenon._log import logger
from tenon._values import OrtValue
from tenon.errors import InvalidArgument, NoSuchFile

NO_LIMIT = 2**64 - 1  # in the C API


def native_limit(name: str, limit: int) -> int:
    if limit < -1:
        raise InvalidArgument(
            f"{name} is 0 for the default, -1 for none or else positive, not {limit}"
        )
    return NO_LIMIT if limit == -1 else min(limit, NO_LIMIT)


class GraphOptimizationLevel(IntEnum):
    """For ported programs. Tenon always optimises."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """For ported programs. Tenon runs one kernel at a time."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """For ported programs. Tenon's planner chooses the order."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class Initializer(NamedTuple):
    """A copy of a tensor that replaces one of the model's."""

    element_type: int
    shape: list[int]
    data: bytes

    def tensor(self) -> _native.Handle:
        return _native.wrap_array(self.data, self.element_type, tuple(self.shape))


def initializer_from(value: OrtValue) -> Initializer:
    if not isinstance(value, OrtValue) or value.data_type() == "tensor(string)":
        raise InvalidArgument("an initializer is an OrtValue that holds numbers")
    data = bytes(_native.copy_to_host(value._tensor()))
    return Initializer(value.element_type(), value.shape(), data)


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """How a session is made."""

    intra_op_num_threads: int = 0
    """The threads for work on the host. 0 or less uses every core."""
    strict: bool = False
    """Fail unless the first provider is available and takes every node."""
    memory_limit: int = 0
    """The bytes that a run's tensors may take at once. 0 means 16 GiB, or less on a small machine,
    and -1 no limit."""
    loop_limit: int = 0
    """The iterations that all of a run's loops may take. 0 means a million, and -1 no limit."""
    assumed_opset: int = 0
    """The opset to run a model as, if its own is later than Tenon knows. 0 refuses such a model."""
    precision: str = "float32"
    """With "float16", WebGPU's matrix units round the operands of a float32 model's products."""
    enable_profiling: bool = False
    """Time each kernel, until `end_profiling` or the session's end writes the trace."""
    profile_file_prefix: str = "tenon_profile"
    """The start of the trace's path."""
    optimized_model_filepath: str = ""
    """Where to save the model. It is saved as it was loaded, since Tenon optimises plans."""
    _dimensions: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _files: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _denotations: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Initializer] = field(default_factory=dict, init=False, repr=False)
    _providers: list[tuple[str, dict[str, Any]]] = field(
        default_factory=list, init=False, repr=False
    )

    # These tune ONNX Runtime, and have no effect.
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    log_severity_level: int = 2
    log_verbosity_level: int = 0
    logid: str = ""
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes a named dimension."""
        self._dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fixes the inputs' dimensions that have a denotation, such as `DATA_BATCH`."""
        self._denotations[denotation.lower()] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the model's initializer of that name with a copy of `value`."""
        self._initializers[name] = initializer_from(value)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Gives initializers that the model has as external data, whose files then go unread."""
        if len(names) != len(values):
            raise InvalidArgument("each initializer needs a name and a value")
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Gives the model's files of external data. Whole `bytes` are not copied."""
        if not len(names) == len(buffers) == len(lengths):
            raise InvalidArgument("each file needs a name, a buffer and a length")
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            contents = buffer if type(buffer) is bytes else memoryview(buffer).tobytes()
            if not 0 <= length <= len(contents):
                raise InvalidArgument(f'"{name}" has {len(contents)} bytes, not {length}')
            self._files[name] = contents[:length]

    def add_session_config_entry(self, key: str, value: str) -> None:
        """`session.disable_cpu_ep_fallback` sets `strict`. Keys that only tune have no effect."""
        self._entries[key] = value
        if key == "session.disable_cpu_ep_fallback":
            self.strict = value == "1"

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise InvalidArgument(f'the options have no entry "{key}"')
        return self._entries[key]

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        """Extends the list that a session takes if it is given none."""
        self._providers.append((name, dict(options)))

    def add_provider_for_devices(
        self, devices: Sequence[OrtEpDevice], options: Mapping[str, Any]
    ) -> None:
        """The same for the provider of devices from `get_ep_devices`."""
        if len({device.ep_name for device in devices}) != 1:
            raise InvalidArgument("the devices must be those of one provider")
        self.add_provider(devices[0].ep_name, options)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """Sets that list: to the real GPUs if the policy asks for them or speed, else the CPU."""
        wants_gpu = policy in (policy.PREFER_GPU, policy.MAX_PERFORMANCE)
        self._providers = [(name, {}) for name in (real_providers() if wants_gpu else ["cpu"])]

    def has_providers(self) -> bool:
        return bool(self._providers)

    def register_custom_ops_library(self, path: str) -> None:
        """The library is not loaded, so a model that needs one of its operators is refused."""
        if not Path(path).is_file():
            raise NoSuchFile(f"there is no library {path}")
        logger.warning("Tenon has no custom operators, and does not load %s", path)

    def __getstate__(self) -> object:
        return _pickles.options_state(self)

    def __setstate__(self, state: object) -> None:
        SessionOptions.__init__(self)  # a field that is newer than the pickle gets its default
        for name, value in _pickles.options_fields(state).items():
            setattr(self, name, value)


class RunOptions:
    """How a run is made. Any number of runs may share it."""

    __slots__ = (
        "_entries",
        "_runs",
        "_terminate",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
        "only_if_prepared",
    )

    def __init__(self) -> None:
        self._terminate = False
        self._runs: set[_native.Handle] = set()
        # Has a run raise `NotPrepared`, where it would have to plan or compile first.
        self.only_if_prepared = False
        # These have no effect.
        self.log_severity_level = 2
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        """The keys only tune ONNX Runtime, and have no effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise InvalidArgument(f'the options have no entry "{key}"')
        return self._entries[key]

    @property
    def terminate(self) -> bool:
        """While it is set, runs with these options raise `Cancelled` at their next step."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = value
        for run in list(self._runs) if value else ():
            _native.cancel(run)

    @contextmanager
    def _watching(self, run: _native.Handle) -> Iterator[None]:
        self._runs.add(run)
        try:
            if self._terminate:
                _native.cancel(run)
            yield
        finally:
            self._runs.discard(run)
