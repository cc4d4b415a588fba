"""The names and options of providers, from ONNX Runtime's spelling to the C API's."""

from collections.abc import Mapping, Sequence
from typing import Any

from tenon import _wgpu
from tenon.errors import InvalidArgument

Options = Mapping[str, Any]
Request = tuple[str, dict[str, Any]]

LONG_NAMES = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "webgpu": "WebGpuExecutionProvider",
    "cpu": "CPUExecutionProvider",
}
SHORT_NAMES = {long.lower(): short for short, long in LONG_NAMES.items()}
# ONNX Runtime's options: those with a setting of the same meaning, and those that only tune it.
RENAMED = {"device_id": "device", "use_tf32": "tf32", "trt_engine_cache_path": "cache"}
IGNORED = {
    "arena_extend_strategy",
    "cudnn_conv1d_pad_to_nc1d",
    "cudnn_conv_algo_search",
    "cudnn_conv_use_max_workspace",
    "do_copy_in_default_stream",
    "enable_cuda_graph",
    "gpu_mem_limit",
    "has_user_compute_stream",
    "prefer_nhwc",
    "trt_builder_optimization_level",
    "trt_engine_cache_enable",
    "trt_fp16_enable",
    "trt_max_workspace_size",
    "trt_timing_cache_enable",
    "trt_timing_cache_path",
    "use_arena",
}
FLAGS = {"true": "1", "false": "0"}


def get_all_providers() -> list[str]:
    """The providers in this build, in ONNX Runtime's order of preference."""
    return list(LONG_NAMES.values())


def short_name(name: str) -> str:
    return SHORT_NAMES.get(name.lower(), name.lower())


def read_request(provider: Any, options: Options) -> Request:
    if _wgpu.is_a(provider, "GPUDevice"):
        return "webgpu", {**options, "device": provider}
    match provider:
        case str():
            return short_name(provider), dict(options)
        case (str(name), Mapping() as own):
            return short_name(name), {**own, **options}
    raise InvalidArgument(
        f"a provider is a name, a (name, options) pair or a wgpu.GPUDevice, not {provider!r}"
    )


def read_requests(providers: Sequence[Any], options: Sequence[Options] | None) -> list[Request]:
    if isinstance(providers, str):
        raise InvalidArgument(f"providers is a list, such as [{providers!r}]")
    if options and len(options) != len(providers):
        raise InvalidArgument("provider_options must have an entry for each provider")
    return list(map(read_request, providers, options or [{}] * len(providers)))


def settings_text(provider: str, options: Options) -> str:
    """Options that mean the same give the same text, so that their sessions share a context."""
    settings = {
        RENAMED.get(name, name): FLAGS.get(str(value).lower(), str(value))
        for name, value in options.items()
        if name not in IGNORED
    }
    pairs = [
        f"{provider}.{name}={value}"
        for name, value in settings.items()
        if (name, value) != ("device", "0")
    ]
    for pair in pairs:
        if "," in pair:
            raise InvalidArgument(f"a provider's option cannot hold a comma: {pair}")
    return ",".join(sorted(pairs))
