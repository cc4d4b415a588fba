"""The CUDA provider on a real card. The `provider` fixture brings the other tests there too."""

import ctypes
import json
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int64, c_size_t, c_void_p

import numpy as np
import pytest

import library
from c_api import CudaDevice
from cuda_models import MODELS, TYPES, build
from library import Binding, Context, Session, Tensor, api, array_of, check, created
from support import (
    CUDA,
    CUDA_LIBRARIES,
    CUDA_TF32,
    Provider,
    check_case,
    onnxruntime_outputs,
    parse_model,
    random_floats,
    tenon,
    tenon_json,
    write_case,
)

pytestmark = pytest.mark.cuda

OWN_KERNELS = Provider("cuda_own", "cuda", (*CUDA.flags, "--set", "cuda.libraries=never"))
TF32_LIBRARIES = Provider("cuda_tf32", "cuda", (*CUDA_TF32.flags, "--set", "cuda.libraries=always"))
TF32_OWN_KERNELS = Provider(
    "cuda_tf32_own", "cuda", (*CUDA_TF32.flags, "--set", "cuda.libraries=never")
)


def case_of(folder, name, element):
    """Three runs, of which the second is captured and the third replayed."""
    model, inputs = build(name, element)
    feeds = [
        {key: value * TYPES[element](sign) for key, value in inputs.items()}
        for sign in (1, -1, 0.5)
    ]
    wide = [
        onnxruntime_outputs(
            build(name)[0], {key: value.astype(np.float32) for key, value in feed.items()}
        )
        for feed in feeds
    ]
    return write_case(folder / name, model, feeds, [[y.astype(TYPES[element])] for (y,) in wide])


@pytest.mark.parametrize(
    ("provider", "element", "error"),
    [
        (OWN_KERNELS, "float", 1e-5),
        (OWN_KERNELS, "float16", 2e-3),
        (CUDA_LIBRARIES, "float", 1e-5),
        (CUDA_LIBRARIES, "float16", 2e-3),
        (TF32_LIBRARIES, "float", 2e-3),
        (TF32_OWN_KERNELS, "float", 2e-3),
    ],
    ids=lambda value: getattr(value, "id", value),
)
def test_products_and_attention_give_the_results_of_onnxruntime(provider, element, error, tmp_path):
    check_case(
        [case_of(tmp_path, name, element) for name in MODELS], provider, "--max-error", error
    )


def test_libraries_take_the_products_and_their_choices_are_cached(tmp_path):
    case = case_of(tmp_path, "bottleneck", "float")
    flags = (*TF32_LIBRARIES.flags, "--set", f"cuda.cache={tmp_path / 'cache'}", "--log", "debug")
    cold, warm = (
        tenon("run", case, *flags, "--profile", tmp_path / "trace.json").stderr for _ in range(2)
    )
    assert (
        "algorithms of cudnn" in cold and "algorithms of cublaslt" in cold and "compiled a " in cold
    )
    assert "algorithms of" not in warm and "compiled a " not in warm
    events = [
        e
        for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        if e["ph"] == "X"
    ]
    assert events and all(event["dur"] > 0 for event in events)


def test_a_steady_run_replays_one_graph_and_makes_nothing():
    model, inputs = build("bottleneck")
    session = Session(model, CUDA)
    counts = []
    for _ in range(6):
        (y,) = session.run(inputs).values()
        info = session.context.info()
        counts.append((info.buffers_created, info.pipelines_created, info.bind_groups_created))
    assert len(set(counts[1:])) == 1 and counts[-1][2] == 1
    np.testing.assert_allclose(y, onnxruntime_outputs(model, inputs)[0], rtol=1e-4, atol=1e-5)


def test_the_tool_benches_through_pinned_tensors_with_the_same_result(tmp_path):
    assert (
        tenon_json("bench", case_of(tmp_path, "picture", "float"), "--runs", 3, *CUDA.flags)[
            "error"
        ]
        < 1e-5
    )


class Host:
    """An application with a CUDA context and a stream of its own."""

    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.own, self.stream = c_void_p(), c_void_p()
        self.call("Init", 0)
        self.call("DevicePrimaryCtxRetain", byref(self.own), 0)
        self.call("CtxPushCurrent_v2", self.own)
        self.call("StreamCreate", byref(self.stream), 1)
        device = CudaDevice(stream=self.stream)
        options = library.ContextOptions(settings=CUDA.settings.encode())
        self.context = Context.__new__(Context)
        handle = created(api().cuda_import, byref(device), byref(options))
        library.Handle.__init__(self.context, handle, api().context_release)

    def call(self, name, *arguments):
        assert getattr(self.driver, f"cu{name}")(*arguments) == 0

    def upload(self, array):
        pointer = c_void_p()
        self.call("MemAlloc_v2", byref(pointer), c_size_t(array.nbytes))
        self.call(
            "MemcpyHtoDAsync_v2",
            pointer,
            c_void_p(array.ctypes.data),
            c_size_t(array.nbytes),
            self.stream,
        )
        return pointer.value

    def download(self, pointer, like):
        array = np.empty_like(like)
        self.call(
            "MemcpyDtoHAsync_v2",
            c_void_p(array.ctypes.data),
            c_void_p(pointer),
            c_size_t(array.nbytes),
            self.stream,
        )
        self.call("StreamSynchronize", self.stream)
        return array

    def wrap(self, pointer, shape):
        form = (1, array_of(c_int64, shape), len(shape))
        return Tensor(created(api().cuda_wrap, self.context.handle, pointer, *form))


@pytest.mark.library
def test_a_run_on_the_hosts_stream_reads_and_writes_its_pointers():
    host = Host()
    model, inputs = build("linear_gelu")
    session = Session(model, host.context)
    session.prepare(inputs)
    uploaded = host.context.info().uploaded_bytes
    for x in (inputs["x"], -inputs["x"]):
        (expected,) = onnxruntime_outputs(model, {"x": x})
        pointer = host.upload(np.zeros_like(expected))
        y = host.wrap(pointer, expected.shape)
        outputs = array_of(Binding, [Binding(b"y", y.handle)])
        run = session.start(
            {"x": host.wrap(host.upload(x), x.shape)}, outputs=outputs, output_count=1
        )
        # The stream's order alone puts this copy after the run.
        np.testing.assert_allclose(host.download(pointer, expected), expected, rtol=1e-4, atol=1e-5)
        check(api().run_wait(run.handle))
    info = host.context.info()
    assert (info.uploaded_bytes, info.downloaded_bytes) == (uploaded, 0)
    (kept,) = session.run({"x": x}, keep_on_device=True).values()
    pointer = created(api().cuda_get_pointer, kept.handle)
    np.testing.assert_allclose(host.download(pointer, expected), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.library
def test_pointers_that_would_fault_are_refused():
    host = Host()
    model, inputs = build("relu_before_the_residual")
    pointer = host.upload(np.zeros((3, 64, 64), np.float32))
    with pytest.raises(library.Error, match="aligned to 16"):
        host.wrap(pointer + 4, (4,))
    on_the_host = np.zeros(64, np.float32)
    with pytest.raises(library.Error, match="not to memory on this context's GPU"):
        host.wrap(-(-on_the_host.ctypes.data // 16) * 16, (4,))
    y = host.wrap(pointer + 256, (64, 64))
    outputs = array_of(Binding, [Binding(b"y", y.handle)])
    with pytest.raises(library.Error, match="shares memory"):
        Session(model, host.context).start(
            inputs | {"x": host.wrap(pointer, (64, 64))}, outputs=outputs, output_count=1
        )


@pytest.mark.library
def test_a_graph_never_cuts_into_another_threads_library_call():
    """Deep products are summed in parts, through the one workspace that the libraries have."""
    depth, context = 4096, Context(CUDA_LIBRARIES)
    w = random_floats(depth, 16) / np.float32(depth**0.5)

    def count_wrong(nodes, function):
        text = f"g (float[16, {depth}] x) => (float[16, 16] y) {{ {nodes} }}"
        session = Session(parse_model(text, {"w": w}), context)
        x = random_floats(16, depth, seed=len(nodes))
        expected = function(x.astype(np.float64) @ w)
        runs = (session.run({"x": x})["y"] for _ in range(200))
        return sum(not np.allclose(y, expected, rtol=1e-3, atol=1e-2) for y in runs)

    # The first is too short for a graph.
    nodes = ("y = MatMul(x, w)", "p = MatMul(x, w) q = MatMul(p, p) y = MatMul(q, p)")
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(count_wrong, nodes, (lambda p: p, lambda p: p @ p @ p))) == [0, 0]
