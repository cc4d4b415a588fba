"""The table of ONNX Runtime's providers and options, in tenon/ort.h."""

from ctypes import byref, c_size_t, create_string_buffer
from itertools import count, takewhile

import onnxruntime
import pytest

from c_api import TENON_ERROR_ARGUMENT, OrtOption
from library import Error, api, array_of, check

pytestmark = pytest.mark.library


def settings(provider, options, room=200):
    """The text and its whole length."""
    items = [OrtOption(key.encode(), value and value.encode()) for key, value in options.items()]
    text, length = create_string_buffer(b"?" * 300), c_size_t()
    arguments = (array_of(OrtOption, items), len(items), text, room, byref(length))
    check(api().ort_settings(provider.encode(), *arguments))
    assert text.raw[room:-1] == b"?" * (300 - room)
    return text.value.decode(), length.value


def test_the_providers_have_onnxruntimes_names_and_order():
    ours = [name.decode() for name in takewhile(bool, map(api().ort_provider_name, count()))]
    assert ours == [name for name in onnxruntime.get_all_providers() if name in ours]
    native = set(takewhile(bool, map(api().provider_name, count())))
    assert {api().ort_find_provider(name.encode()) for name in ours} == native


def test_a_provider_is_found_by_either_name_in_any_case():
    names = [b"WebGpuExecutionProvider", b"WEBGPUexecutionprovider", b"WebGPU", b"webgpu"]
    assert [api().ort_find_provider(name) for name in names] == [b"webgpu"] * 4
    unknown = [b"DmlExecutionProvider", b"WebGpuExecution", b"web", b"webgpu2", b"", None]
    assert [api().ort_find_provider(name) for name in unknown] == [None] * 6


@pytest.mark.parametrize(
    ("provider", "options", "expected"),
    [
        ("cpu", {}, ""),
        ("cpu", {"use_arena": "0", "isa": "avx2"}, "cpu.isa=avx2"),
        ("cuda", {"use_tf32": "False", "device_id": "1"}, "cuda.device=1,cuda.tf32=0"),
        ("cuda", {"cuda.device": "1", "cuda.tf32": "0"}, "cuda.device=1,cuda.tf32=0"),
        ("cuda", {"device_id": "0", "gpu_mem_limit": "1,0", "has_user_compute_stream": "1"}, ""),
        ("cuda", {"device": "2", "graphs": "TRUE", "device_id": "0"}, "cuda.graphs=1"),
        ("cuda", {"cudax": "truer"}, "cuda.cudax=truer"),
        (
            "tensorrt",
            {"cuda.target": "89", "trt_engine_cache_path": "a=b", "trt_fp16_enable": "1"},
            "tensorrt.cache=a=b,cuda.target=89,tensorrt.fp16=1",
        ),
        ("tensorrt", {"trt_profile_min_shapes": "a:1x8,b:2"}, "tensorrt.min_shapes=a:1x8;b:2"),
    ],
)
def test_options_become_settings(provider, options, expected):
    assert settings(provider, options) == (expected, len(expected))


def test_a_short_buffer_gets_the_start_of_the_text():
    assert settings("cpu", {"isa": "avx2"}, room=4) == ("cpu", len("cpu.isa=avx2"))


@pytest.mark.parametrize("options", [{"isa": "a,b"}, {"a,b": "1"}, {"a=b": "1"}, {"isa": None}])
def test_an_option_that_is_no_single_setting_is_refused(options):
    with pytest.raises(Error, match="needs a value, and no commas") as caught:
        settings("cpu", options)
    assert caught.value.status == TENON_ERROR_ARGUMENT
