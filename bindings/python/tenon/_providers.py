"""The names and options of providers, from ONNX Runtime's spelling to the C API's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tenon import _native, _wgpu
from tenon.errors import InvalidArgument

Options = Mapping[str, Any]
Request = tuple[str, dict[str, Any]]


def short_name(name: str) -> str:
    return _native.ort_find_provider(name) or name.lower()


def long_names() -> Iterator[str]:
    index = 0
    while name := _native.ort_provider_name(index):
        yield name
        index += 1


LONG_NAMES = {short_name(name): name for name in long_names()}


def get_all_providers() -> list[str]:
    """The providers in this build, in ONNX Runtime's order of preference."""
    return list(LONG_NAMES.values())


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
    pairs = tuple((str(name), str(value)) for name, value in options.items())
    return _native.ort_settings(provider, pairs)


def settings_of(provider: str, text: str) -> dict[str, str]:
    """One provider's part of a text from `settings_text`, without the prefix."""
    items = (item.partition("=") for item in text.split(",") if item.startswith(f"{provider}."))
    return {name.removeprefix(f"{provider}."): value for name, _, value in items}
