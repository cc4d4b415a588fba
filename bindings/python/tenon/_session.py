"""A model, ready to run."""

import copy
import os
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import DTypeLike

from tenon import _native, _pickles, _process, _wgpu
from tenon._arrays import to_python
from tenon._binding import IOBinding
from tenon._contexts import note_in_use, open_contexts, wait_for_cards
from tenon._devices import OrtMemoryInfo, host_memory
from tenon._edits import data_folder, edited_model, save_if_asked
from tenon._feeds import Feeder
from tenon._log import pass_on_warnings
from tenon._metadata import DeviceInfo, ModelMetadata, NodeArg, Role, declarations
from tenon._options import RunOptions, SessionOptions, native_limit
from tenon._profile import Profile
from tenon._providers import LONG_NAMES, Request, read_requests
from tenon._values import OrtValue
from tenon.errors import Cancelled, InvalidArgument

Bindings = tuple[tuple[str, _native.Handle | None], ...]
Places = tuple[_native.Handle | None, ...]
UserData = TypeVar("UserData")


@cache
def background(_process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork leaves its threads behind."""
    return ThreadPoolExecutor(thread_name_prefix="tenon")


class InferenceSession:
    """A model on a list of providers. Several threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        """Loads a model.

        A provider is a name, a `(name, options)` pair or a `wgpu.GPUDevice`. By default they are
        the best real GPU and then the CPU. Other keywords only tune ONNX Runtime.
        """
        self._model: Path | bytes
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self._model = bytes(path_or_bytes)
        else:
            self._model = Path(path_or_bytes).absolute()
        self._options = copy.deepcopy(sess_options or SessionOptions())
        self._profile: Profile | None = None
        if self._options.enable_profiling:
            self._profile = Profile(self._options.profile_file_prefix)
        self._open(self._read_providers(providers, provider_options))
        save_if_asked(self._model, self._options)
        if self._profile:
            self._write_profile = weakref.finalize(self, self._profile.write)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Runs the model without the GIL, and returns the named outputs, or all, as arrays.

        An input is an array, nested lists, an `OrtValue`, a DLPack tensor, or a buffer or texture
        of wgpu-py's. A sequence is a list, a map is a dict, and an absent optional is None.
        Strings come back in arrays of objects.
        """
        inputs, outputs = self._bind(output_names, input_feed)
        return [to_python(tensor) for tensor in self._execute(inputs, outputs, (), run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], UserData, str], object],
        user_data: UserData,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread runs the model, and calls `callback` with the outputs,
        `user_data` and "", or with no outputs and why the run failed.

        Leave the inputs' memory as it is until then.
        """
        inputs, outputs = self._bind(output_names, input_feed)

        def work() -> None:
            try:
                tensors = self._execute(inputs, outputs, (), run_options)
                results, failure = [to_python(tensor) for tensor in tensors], ""
            except Exception as error:
                results, failure = [], str(error) or repr(error)
            try:
                callback(results, user_data, failure)
            except Exception as error:  # nobody waits for the future that would keep it
                sys.excepthook(type(error), error, error.__traceback__)

        background(os.getpid()).submit(work)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Like `run`, but returns values on the host."""
        inputs, outputs = self._bind(output_names, input_dict_ort_values)
        on_host = (None,) * len(outputs)
        return list(map(OrtValue, self._execute(inputs, outputs, on_host, run_options)))

    def io_binding(self) -> IOBinding:
        """A new, empty binding."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Runs the model on what is bound, and waits for it."""
        self._own(iobinding)._run(run_options)

    def prepare(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> None:
        """Plans and compiles for a `run` with inputs like these, on any thread."""
        self._prepare(*self._bind(output_names, input_feed), ())

    def prepare_with_iobinding(self, iobinding: IOBinding) -> None:
        """The same for `run_with_iobinding`, whose outputs can call for another plan."""
        self._prepare(*self._own(iobinding)._request())

    def end_profiling(self) -> str:
        """Stops profiling, writes the trace and returns its path; "" if there was none to stop."""
        if not self._profile:
            return ""
        _native.set_profiler(self._handle, None)
        self._profile = None
        return self._write_profile() or ""

    def get_profiling_start_time_ns(self) -> int:
        """When the trace's times start, since the Unix epoch; 0 unless the session is profiled."""
        return self._profile.epoch_ns if self._profile else 0

    def get_inputs(self) -> list[NodeArg]:
        return declarations(self._handle, Role.INPUT)

    def get_outputs(self) -> list[NodeArg]:
        return declarations(self._handle, Role.OUTPUT)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The initializers that a run may be given in place of the model's."""
        return declarations(self._handle, Role.OVERRIDABLE)

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """The host's for each input, which every provider takes."""
        return [host_memory() for _ in self.get_inputs()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        """The host's for each output, where it goes unless it is bound."""
        return [host_memory() for _ in self._all_outputs]

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """Like `OrtValue.ortvalue_from_shape_and_type`, on this session's device."""
        return OrtValue._blank(shape, element_type, self._inputs.place(device_type, device_id))

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**_native.model_info(self._handle))

    def get_session_options(self) -> SessionOptions:
        """A copy of the options that the session was made with."""
        return copy.deepcopy(self._options)

    def get_providers(self) -> list[str]:
        """The providers in use, without those that were unavailable."""
        return [LONG_NAMES[context.provider] for context in self._contexts]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The options that each provider in use was given, as text."""
        given = {LONG_NAMES.get(name): options for name, options in reversed(self._requests)}
        return {
            name: {key: str(value) for key, value in given.get(name, {}).items()}
            for name in self.get_providers()
        }

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Loads the model again, on other providers. No other thread may be using the session."""
        self._open(self._read_providers(providers, provider_options))

    def disable_fallback(self) -> None:
        """ONNX Runtime repeats a failed run on the CPU unless this is called. Tenon never does."""

    def enable_fallback(self) -> None:
        """Has no effect; see `disable_fallback`."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """These only tune ONNX Runtime's providers, and have no effect."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Has no effect, since Tenon's recorded graphs follow whatever is bound."""

    def get_devices(self) -> list[DeviceInfo]:
        """For each provider, its device's name, memory and traffic."""
        return [_native.context_info(context.handle) for context in self._contexts]

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the path or the bytes, with the options and the providers asked for."""
        for _, options in self._requests:
            if "user_compute_stream" in options or _wgpu.is_a(options.get("device"), "GPUDevice"):
                raise TypeError("a session on the program's own device or stream cannot be pickled")
        return _pickles.reduce_session(type(self), self._model, self._options, self._requests)

    def _read_providers(
        self, providers: Sequence[Any] | None, options: Sequence[Mapping[str, Any]] | None
    ) -> list[Request]:
        return read_requests(providers or self._options._providers, options)

    def _open(self, requests: list[Request]) -> None:
        model = edited_model(self._model, self._options)
        contexts = open_contexts(requests, self._options)
        # The library opens TensorRT again, on top of this session's CUDA context.
        given = [context for context in contexts if context.provider != "tensorrt"]
        try:
            handle = _native.create_session(
                os.fsencode(model),
                isinstance(model, Path),
                os.fsencode(data_folder(self._model, self._options)),
                ",".join(context.provider for context in contexts),
                tuple(context.handle for context in given),
                "".join(context.settings for context in contexts if context not in given),
                tuple(self._options._dimensions.items()),
                tuple(self._options._files.items()),
                tuple(
                    (name, given.tensor()) for name, given in self._options._initializers.items()
                ),
                self._options.strict,
                native_limit("memory_limit", self._options.memory_limit),
                native_limit("loop_limit", self._options.loop_limit),
                self._options.assumed_opset,
                _process.native_seed,
                self._options.precision,
            )
        finally:
            pass_on_warnings()
        if self._profile:
            _native.set_profiler(handle, self._profile.receive)
        inputs, outputs = declarations(handle, Role.INPUT), declarations(handle, Role.OUTPUT)
        self._handle, self._requests, self._contexts = handle, requests, contexts
        self._inputs = Feeder("input", inputs + self.get_overridable_initializers(), contexts)
        self._outputs = Feeder("output", outputs, contexts)
        self._all_outputs = tuple((output.name, None) for output in outputs)
        self._has_software_gpu = any(device["is_software"] for device in self.get_devices())
        note_in_use(contexts)

    def _bind(
        self, names: Sequence[str] | None, feed: Mapping[str, Any]
    ) -> tuple[Bindings, Bindings]:
        if isinstance(names, str):
            raise InvalidArgument(f"output_names is a list, such as [{names!r}]")
        convert = self._inputs.tensor
        inputs = tuple([(name, convert(name, value)) for name, value in feed.items()])
        return inputs, tuple([(name, None) for name in names]) if names else self._all_outputs

    def _own(self, iobinding: IOBinding) -> IOBinding:
        if iobinding._session is not self:
            raise InvalidArgument("the binding belongs to another session")
        return iobinding

    def _prepare(self, inputs: Bindings, outputs: Bindings, places: Places) -> None:
        try:
            _native.prepare(self._handle, inputs, outputs, places, False)
        finally:
            pass_on_warnings()

    def _execute(
        self, inputs: Bindings, outputs: Bindings, places: Places, options: RunOptions | None
    ) -> list[_native.Handle]:
        """`places` is empty unless the outputs are to be `OrtValue`s."""
        watchers = (options,) if options else ()
        is_main_thread = threading.get_ident() == threading.main_thread().ident
        if is_main_thread and self._has_software_gpu and not places:
            return self._drive_apart(inputs, outputs, watchers)
        return self._drive(inputs, outputs, places, watchers, is_main_thread)

    def _drive_apart(
        self, inputs: Bindings, outputs: Bindings, watchers: tuple[RunOptions, ...]
    ) -> list[_native.Handle]:
        """A software GPU's driver blocks as it takes work, so another thread keeps this one free
        for Ctrl-C. An I/O binding cannot go there: its memory may not outlive the call."""
        stop, thread = RunOptions(), ThreadPoolExecutor(1, "tenon")
        try:
            return thread.submit(
                self._drive, inputs, outputs, (), (*watchers, stop), False
            ).result()
        finally:
            stop.terminate = True
            thread.shutdown(wait=False)

    def _drive(
        self,
        inputs: Bindings,
        outputs: Bindings,
        places: Places,
        watchers: tuple[RunOptions, ...],
        is_main_thread: bool,
    ) -> list[_native.Handle]:
        profile = self._profile
        try:
            if not watchers and not profile:
                return _native.run(self._handle, inputs, outputs, places, is_main_thread)
            if any(options.terminate for options in watchers):
                raise Cancelled("the run's options have terminate set")
            with profile.timing() if profile else nullcontext(), ExitStack() as stack:
                only_if_prepared = any(options.only_if_prepared for options in watchers)
                run = _native.start(
                    self._handle, inputs, outputs, places, is_main_thread, only_if_prepared
                )
                for options in watchers:
                    stack.enter_context(options._watching(run))
                return _native.finish(run)
        except Cancelled:
            wait_for_cards(self._contexts)  # the caller may now free what the run's kernels use
            raise
        except KeyboardInterrupt:
            if any(tensor for _, tensor in outputs):  # the same, if they write to its memory
                wait_for_cards(self._contexts)
            raise
        finally:
            pass_on_warnings()
