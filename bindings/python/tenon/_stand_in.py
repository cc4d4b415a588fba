"""What `import onnxruntime` gives that differs from `import tenon`: ONNX Runtime's own defaults."""

import copyreg
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from tenon import _session
from tenon._contexts import is_software, real_providers
from tenon._providers import LONG_NAMES, Request, short_name
from tenon.errors import InvalidArgument

VERSION = "1.32.0"  # whose API this is; the metadata in _site repeats it
PROVIDERS_VARIABLE = "TENON_PROVIDERS"
CPU = LONG_NAMES["cpu"]
# Of ONNX Runtime's many provider options, these mean something to Tenon. The rest tune its kernels.
GPU_OPTIONS = {
    "device_id",
    "trt_builder_optimization_level",
    "trt_fp16_enable",
    "trt_max_workspace_size",
    "trt_profile_max_shapes",
    "trt_profile_min_shapes",
    "trt_profile_opt_shapes",
    "trt_engine_cache_path",
    "use_tf32",
    "user_compute_stream",
}


def forced_providers() -> list[str]:
    words = [word.strip() for word in os.environ.get(PROVIDERS_VARIABLE, "").split(",")]
    names = [short_name(word) for word in words if word]
    for name in names:
        if name not in LONG_NAMES:
            raise InvalidArgument(
                f"{PROVIDERS_VARIABLE} names {name}, but Tenon has {', '.join(LONG_NAMES)}"
            )
    return names


def get_available_providers() -> list[str]:
    """Clients hand this list to a session, so it has a software GPU only if the variable does."""
    if not (forced := forced_providers()):
        return real_providers()
    return [
        LONG_NAMES[name]
        for name in dict.fromkeys([*forced, "cpu"])
        if is_software(name) is not None
    ]


def get_device() -> str:
    return "CPU" if get_available_providers()[0] == CPU else "GPU"


def get_version_string() -> str:
    return VERSION


def own_options(provider: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Tenon's own settings need their prefix here."""
    known = GPU_OPTIONS if provider in ("cuda", "tensorrt") else {"device"}
    return {
        key: value
        for key, value in options.items()
        if key in known or str(key).startswith(f"{provider}.")
    }


class InferenceSession(_session.InferenceSession):
    """Runs on the CPU unless it is told otherwise, and has the private names that clients read."""

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        options = super().get_provider_options()
        for context in self._contexts:
            if context.provider in ("cuda", "tensorrt"):
                options[LONG_NAMES[context.provider]]["device_id"] = str(context.device_id)
        return options

    def __reduce__(self) -> tuple[Any, ...]:
        """ONNX Runtime's sessions cannot be pickled, so clients subclass them with a state."""
        if type(self).__getstate__ is object.__getstate__:
            return super().__reduce__()
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    @property
    def _sess(self) -> Self:
        return self

    def _read_providers(
        self, providers: Sequence[Any] | None, options: Sequence[Mapping[str, Any]] | None
    ) -> list[Request]:
        try:
            asked = super()._read_providers(providers, options)
        except InvalidArgument as error:  # ONNX Runtime goes on with the CPU
            warnings.warn(f"ignoring the providers: {error}", RuntimeWarning, stacklevel=3)
            asked = []
        if forced := forced_providers():
            asked = [(name, dict(reversed(asked)).get(name, {})) for name in forced]
        return [(name, own_options(name, given)) for name, given in asked] or [("cpu", {})]

    def _open(self, requests: list[Request]) -> None:
        super()._open(requests)
        is_path = isinstance(self._model, Path)
        self._model_path = os.fspath(self._model) if is_path else None
        self._model_bytes = None if is_path else self._model
        self._sess_options = self._options
        self._providers, self._provider_options = self.get_providers(), self.get_provider_options()
        self._inputs_meta, self._outputs_meta = self.get_inputs(), self.get_outputs()
