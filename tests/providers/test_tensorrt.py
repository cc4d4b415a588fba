"""The TensorRT provider with no GPU: the real TensorRT-RTX parses, and builds for another card."""

import ctypes
import re
import shutil
import zlib

import numpy as np
import onnx
import pytest

import library
from c_api import TENON_LOG_INFO, TENON_PENDING, Logger, Progress
from operator_docs import NODE_TESTS, read_exceptions
from support import (
    BUILD,
    DEPS,
    ROOT,
    Provider,
    is_sanitized,
    onnxruntime_outputs,
    parse_model,
    random_floats,
    refusal,
    run,
    save_model,
    tenon,
    tenon_json,
    write_case,
)
from tensorrt_models import (
    LIBRARIES,
    cache,
    convolution,
    decoder,
    partitioned,
    quantised,
    sequence,
    sizes_as_input,
)

NVRTC = {"LD_LIBRARY_PATH": str(DEPS / "nvrtc")}
ADD = NODE_TESTS / "test_add"
ALL = "tensorrt,cuda,cpu"
OFFLINE = ("--set", "cuda.target=89", "--set", "tensorrt.cache=off", *LIBRARIES)
NO_CARD = ("--set", "tensorrt.device=99")  # where there is a driver, this fails in its place
DET = "g (float[3, 3] x) => (float y) { r = Relu(x) d = Det(r) y = Neg(d) }"


def settings(**values):
    return [word for name, x in values.items() for word in ("--set", f"tensorrt.{name}={x}")]


def case_of(folder, make):
    model, feeds = make()
    return write_case(folder / "case", model, feeds[0])


def inputs_of(case):
    return [f"--input={path}" for path in sorted(case.glob("test_data_set_0/input_*.pb"))]


def plan(model, *flags, providers=ALL, env=None):
    """The nodes as `tenon info` lists them, and its log."""
    command = ("info", model, *inputs_of(model), "--providers", providers, "--log", "info")
    done = tenon(*command, *OFFLINE, *flags, env=NVRTC | (env or {}))
    rows = re.findall(r"^ +\d+  (\w+) +(\w+) +\S*(?:  \((.*)\))?$", done.stdout, re.MULTILINE)
    return rows, done.stderr


def failure(model, *flags):
    return tenon_json("info", model, *OFFLINE, *flags, env=NVRTC, check=False)["failure"]


def places(rows):
    return [place for place, _, _ in rows]


def engines(log, verb="built"):
    return re.findall(rf"{verb} an engine of \d+ nodes? in \d+ ms, for ?(.*)", log)


@pytest.fixture(scope="module")
def through_shim(tmp_path_factory):
    """`plan`, with the variables of tensorrt_shim.c."""
    shim = tmp_path_factory.mktemp("shim") / "shim.so"
    flags = (
        "-I",
        ROOT / "include",
        "-I",
        ROOT / "src",
        f'-DREAL_BRIDGE="{BUILD}/libtenon_tensorrt.so"',
    )
    run("cc", "-shared", "-fPIC", *flags, ROOT / "tests/providers/tensorrt_shim.c", "-o", shim)

    def planned(model, *flags, **variables):
        env = {f"TENON_SHIM_{name.upper()}": str(value) for name, value in variables.items()}
        return plan(model, *settings(bridge=shim), *flags, providers="tensorrt,cpu", env=env)

    return planned


# ---- Claiming


def test_a_whole_model_is_one_engine_even_in_strict_mode(tmp_path):
    rows, log = plan(case_of(tmp_path, convolution), "--strict", providers="tensorrt")
    assert places(rows) == ["tensorrt"] * 4 and engines(log) == ["x[1,8,8,8]"]
    assert "info: TensorRT: Engine generation completed" in log and "warning" not in log


def test_a_refused_node_divides_a_model_whose_borders_have_no_declared_types(tmp_path):
    rows, log = plan(case_of(tmp_path, partitioned))
    assert places(rows) == ["tensorrt", "host", "host", "cuda", *["tensorrt"] * 3]
    assert rows[3][1:] == ("Det", "tensorrt: its parser lacks this operator")
    assert engines(log) == ["x[2,3,3]", "d[2] s[2,-1] r[2,3,3]"]
    assert "warning: 1 node left provider tensorrt" in log


def test_a_node_goes_to_no_provider_outside_the_list(tmp_path):
    model = save_model(DET, tmp_path / "model.onnx")
    assert places(plan(model, providers="tensorrt,cpu")[0]) == ["tensorrt", "cpu", "tensorrt"]
    cause = "node 1 (Det): provider tensorrt declines it: its parser lacks this operator"
    assert f"{cause} (add cuda and cpu" in failure(model, "--providers", "tensorrt")
    assert f"{cause} (strict mode" in failure(model, "--providers", ALL, "--strict")


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("g (double[4] x) => (double[4] y) { y = Neg(x) }", "float64 as float32"),
        ("g (int16[4] x) => (int16[4] y) { y = Neg(x) }", "lacks the type"),
        ("g (float[4] x) => (float[4] y) { y = RandomUniformLike(x) }", "random numbers"),
        (
            '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
            "g (float[4] x) => (float[4] y) { y = com.microsoft.Gelu(x) }",
            "not a standard operator",
        ),
        ("g (float[4] x, int64[2] i) => (float[2] y) { y = Gather(x, i) }", "bad index"),
        ("g (int32[4] a, int32[4] b) => (int32[4] y) { y = Div(a, b) }", "or divisor"),
        ("test_simple_rnn_batchwise", "ignores the attribute layout"),
        ("test_maxpool_2d_ceil_output_size_reduce_by_one", "another type or shape"),
        ("test_resize_downsample_sizes_linear_antialias", "tensorrt: Antialiasing is not"),
    ],
    ids=[
        "float64",
        "int16",
        "random",
        "domain",
        "index",
        "divisor",
        "layout",
        "shape",
        "attribute",
    ],
)
def test_what_it_would_get_wrong_is_declined_with_the_reason(model, reason, tmp_path):
    path = NODE_TESTS / model if model.isidentifier() else save_model(model, tmp_path / "m.onnx")
    ((place, _, given),), log = plan(path, providers="tensorrt,cpu")
    assert place == "cpu" and given.startswith("tensorrt: ") and reason in given
    assert not engines(log)


# With the last release that would get the node wrong. Each gives `y`.
MISTAKES = [
    (1100, "Trilu(m)", "wrong default for upper"),
    (1100, "LogSoftmax(m)", "would underflow"),
    (1100, "ReduceLogSumExp(m)", "would overflow"),
    (1100, "Mod <fmod = 1> (m, m)", "rounded quotient"),
    (1100, "Pow(i, i)", "integers as float32"),
    (1100, "ReduceL1 <noop_with_empty_axes = 1> (m)", "skip the operator's function"),
    (1100, 'Resize(m, "", uneven)', "no whole size"),
    (
        1100,
        "AveragePool <kernel_shape = [2, 2], ceil_mode = 1, count_include_pad = 1> (x)",
        "past the padding",
    ),
    (1100, 'ConvTranspose <auto_pad = "SAME_UPPER"> (x, w)', "divide the padding"),
    (1000, "QuantizeLinear(m, one)", "earlier opset's definition"),
    (806, "ReduceMean(m, zero)", "earlier opset's definition"),
    (806, "Add(l, l)", "int64 as int32"),
    (806, "ArgMax(m)", "int64 as int32"),
    (806, "Cast <to = 16> (m)", "lacks the type"),
    (806, "Cast <to = 3> (m)", "scaled float"),
    (806, 'ScatterND <reduction = "add"> (m, corner, row)', "ignores the attribute reduction"),
    (806, "InstanceNormalization(x, row1, row1)", "needs a plug-in"),
]


@pytest.mark.parametrize("release", [806, 1000, 1100])
def test_each_release_is_spared_what_it_would_get_wrong(release, through_shim, tmp_path):
    nodes = " ".join(f"y{at} = {node}" for at, (_, node, _) in enumerate(MISTAKES))
    text = f"g (float[3, 3] m, float[1, 1, 4, 4] x, int32[3] i, int64[99] l) => () {{ {nodes} }}"
    weights = {
        "uneven": np.float32([1, 1.5]),
        "w": random_floats(1, 1, 3, 3),
        "one": np.float32(1),
        "zero": np.array([0]),
        "corner": np.array([[0]]),
        "row": random_floats(1, 3),
        "row1": random_floats(1),
    }
    model = parse_model(text, weights)
    model.graph.output.extend(onnx.ValueInfoProto(name=f"y{at}") for at in range(len(MISTAKES)))
    path = save_model(onnx.shape_inference.infer_shapes(model), tmp_path / "model.onnx")
    rows, _ = through_shim(path, release=release)
    for (last, node, reason), (_, _, given) in zip(MISTAKES, rows, strict=True):
        assert (reason in given or "earlier opset" in given) == (release <= last), node


def test_release_8_keeps_sizes_and_gets_its_weights_inside_the_model(through_shim, tmp_path):
    text = """g (float[2, 32] x) => (float[32, 1] y) {
        p = MatMul(x, w) part = Slice(p, one, end, zero) s = Shape(part) n = Gather(s, one)
        column = Concat <axis = 0> (n, one) y = Reshape(part, column) }"""
    sizes = {"one": np.array([1]), "zero": np.array([0]), "end": np.array([2**63 - 1])}
    model = parse_model(text, {"w": random_floats(32, 32), **sizes})
    rows, log = through_shim(save_model(model, tmp_path / "model.onnx"), release=806)
    assert places(rows) == ["tensorrt"] * 6 and engines(log) == ["x[2,32]"]


def test_one_parse_finds_every_operator_that_the_parser_lacks(through_shim, tmp_path):
    nodes = " ".join(f"d{at} = Det(x)" for at in range(8))
    text = f"g (float[3, 3] x) => (float y) {{ {nodes} y = Sum(d0, d1, d2, d3, d4, d5, d6, d7) }}"
    rows, log = through_shim(save_model(text, tmp_path / "model.onnx"))
    assert places(rows) == [*["cpu"] * 8, "tensorrt"] and log.count("shim: parse") == 2


@pytest.mark.parametrize(
    ("number", "call"), list(enumerate(["builder_create", "takes_gpu", "parse", "build"], 1))
)
def test_a_failed_call_gives_a_fallback_and_is_not_remembered(number, call, through_shim, tmp_path):
    flags = settings(cache=tmp_path)
    rows, log = through_shim(NODE_TESTS / "test_relu", *flags, fail=number)
    assert places(rows) == ["cpu"] and f"injected into {call}" in log + rows[0][2]
    assert places(through_shim(NODE_TESTS / "test_relu", *flags)[0]) == ["tensorrt"]


def test_a_node_that_only_the_builder_refuses_does_not_take_the_others_with_it(tmp_path):
    text = """g (float[4] x) => (float[4] y) {
        s = Sin(x) narrow = Cast <to = 17> (s) wide = Cast <to = 1> (narrow) y = Cos(wide) }"""
    rows, log = plan(save_model(text, tmp_path / "model.onnx"), providers="tensorrt,cpu")
    assert places(rows) == ["tensorrt", "cpu", "cpu", "tensorrt"] and "FP8" in rows[1][2]
    assert "warning: TensorRT: IBuilder::buildSerializedNetwork" in log


def test_an_attention_with_no_fused_kernel_is_still_claimed():
    assert places(plan(NODE_TESTS / "test_attention_4d", "--strict")[0]) == ["tensorrt"]


def test_each_provider_that_declines_a_node_gives_its_reason(tmp_path):
    text = "g (double[4] x) => (double[4] y) { y = Softmax(x) }"
    ((place, _, reason),), _ = plan(save_model(text, tmp_path / "model.onnx"))
    assert place == "cpu" and re.fullmatch("tensorrt: .*; cuda: .*float64.*", reason)


def test_sequences_are_left_to_the_others(tmp_path):
    rows, _ = plan(case_of(tmp_path, sequence), providers="tensorrt,cpu")
    assert places(rows) == ["tensorrt", "cpu", "cpu", "tensorrt"]


def test_the_branch_that_is_taken_is_claimed(tmp_path):
    text = """g (float[4] x, bool c) => (float[4] y) {
        y = If(c) <then_branch = t () => (float[4] u) { u = Sin(x) },
                   else_branch = e () => (float[4] v) { v = Cos(x) }> }"""
    case = write_case(tmp_path, parse_model(text), {"x": random_floats(4), "c": np.array(False)})
    assert places(plan(case, "--strict")[0]) == ["host", "unreached", "tensorrt"]


def test_a_size_that_depends_on_data_is_declined(tmp_path):
    text = "g (float[99] x) => (int64[1, N] y) { y = NonZero(x) }"
    message = failure(save_model(text, tmp_path / "model.onnx"), "--providers", ALL, "--strict")
    assert "a size depends on data on the device (strict" in message


def test_quantisers_of_weights_stay_nodes_and_other_static_nodes_are_folded(tmp_path):
    rows, _ = plan(case_of(tmp_path, quantised), "--strict")
    assert places(rows) == ["tensorrt", "tensorrt", "host", "tensorrt", "tensorrt"]


def test_weights_may_lie_unaligned_in_an_external_file(tmp_path):
    model, _ = convolution()
    (weight,) = model.graph.initializer
    (tmp_path / "weights").write_bytes(b"?" + weight.raw_data)
    flags = ("--strict", "--dim=N=1", "--dim=H=8", "--dim=W=8", *settings(cache=tmp_path / "cache"))
    assert engines(plan(save_model(model, tmp_path / "inside.onnx"), *flags)[1])
    onnx.external_data_helper.set_external_data(weight, "weights", 1, len(weight.raw_data))
    weight.ClearField("raw_data")
    (tmp_path / "outside.onnx").write_bytes(model.SerializeToString())
    assert engines(plan(tmp_path / "outside.onnx", *flags)[1], "loaded")


@pytest.mark.full
def test_a_model_over_2_gb_is_one_engine(tmp_path):
    side, count = 12000, 4
    size = side * side * 4
    products = " ".join(f"x{at + 1} = MatMul(x{at}, w{at})" for at in range(count))
    model = parse_model(f"g (float[1, {side}] x0) => (float[1, {side}] x{count}) {{ {products} }}")
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(size * count)
        for at in range(count):
            weight = model.graph.initializer.add(name=f"w{at}", dims=[side, side], raw_data=b"")
            weight.data_type = onnx.TensorProto.FLOAT
            onnx.external_data_helper.set_external_data(weight, "weights", at * size, size)
            weight.ClearField("raw_data")
            file.seek(at * size)
            file.write(np.float32(at + 1).tobytes())  # or TensorRT would keep them only once
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    _, log = plan(tmp_path, "--strict")
    assert engines(log) == [f"x0[1,{side}]"]
    assert int(re.search(r"Total Weights Memory: (\d+)", log)[1]) >= size * count > 2**31


@pytest.mark.parametrize("share", [80, pytest.param(1, marks=pytest.mark.full)])
def test_written_parts_give_the_standards_results_in_onnxruntime(share, tmp_path):
    """Each operator test that TensorRT takes whole, as the bytes that it was given."""
    exceptions = read_exceptions("cpu") | read_exceptions("cuda")
    share *= 4 if is_sanitized() else 1
    names = sorted(path.name for path in NODE_TESTS.iterdir() if path.name not in exceptions)
    chosen = [name for name in names if zlib.crc32(name.encode()) % share == 0]
    compared = sum(compare_part(NODE_TESTS / name, tmp_path / name) for name in chosen)
    assert compared >= max(1, len(chosen) // 3)


def compare_part(case, folder):
    command = ("info", case, *inputs_of(case), "--providers", "tensorrt", "--strict", *OFFLINE)
    done = tenon(*command, *settings(dump=folder), env=NVRTC, check=False)
    parts = [onnx.load(path) for path in folder.glob("*.onnx")]
    if done.returncode != 0 or len(parts) != 1:
        return False
    (part,), whole = parts, onnx.load(case / "model.onnx")
    if any(not tensor.HasField("raw_data") for tensor in part.graph.initializer):
        return False
    if len(part.graph.output) != len(whole.graph.output):
        return False
    arrays = [
        onnx.numpy_helper.to_array(onnx.load_tensor(path))
        for path in sorted(case.glob("test_data_set_0/input_*.pb"))
    ]
    try:
        expected = onnxruntime_outputs(
            whole, {x.name: y for x, y in zip(whole.graph.input, arrays, strict=True)}
        )
    except Exception:  # it has no common type for an operator that it lacks
        return False
    # The reader numbers values from the model's inputs on, after any initializers.
    first = len(whole.graph.initializer)
    feed = {x.name: arrays[int(x.name.removeprefix("value#")) - first] for x in part.graph.input}
    # ONNX Runtime's shape inference cannot read Pad's axes as a stored int32, so constants are fed.
    for stored in part.graph.initializer:
        port = onnx.helper.make_tensor_value_info(stored.name, stored.data_type, stored.dims)
        part.graph.input.append(port)
        feed[stored.name] = onnx.numpy_helper.to_array(stored)
    del part.graph.initializer[:]
    results = onnxruntime_outputs(part, feed)
    for wanted in expected:
        assert any(np.array_equal(wanted, x, equal_nan=x.dtype.kind == "f") for x in results), case
    return True


# ---- Ranges and progress, over the life of a session


def offline_session(model, *flags):
    for path in sorted((DEPS / "nvrtc").glob("lib*")):
        ctypes.CDLL(str(path))  # this process has read LD_LIBRARY_PATH already
    return library.Session(model, Provider("tensorrt", "tensorrt", (*OFFLINE, *flags)))


def prepare(session, tensors, progress=None):
    items = [library.Binding(name.encode(), x.handle) for name, x in tensors.items()]
    bindings = library.array_of(library.Binding, items)
    return library.api().session_prepare(session.handle, bindings, len(items), progress, None)


def in_session(make, *flags):
    """The log and the progress reports of preparing for each of a model's inputs in turn."""
    lines = []
    logger = Logger(lambda user, level, message: lines.append(message.decode()))
    progress = Progress(lambda user, done, total: lines.append(f"progress {done / total}"))
    set_logger = library.api().set_logger
    model, feeds = make()
    session = offline_session(model, *flags)
    set_logger(logger, None, TENON_LOG_INFO)
    try:
        for feed in feeds:
            tensors = {name: library.Tensor.of(value) for name, value in feed.items()}
            library.check(prepare(session, tensors, progress))
            lines.append("prepared")
    finally:
        set_logger(None, None, 0)
    return "\n".join(lines)


@pytest.mark.library
def test_ranges_widen_from_the_shapes_seen_and_building_reports_progress():
    log = in_session(convolution)
    assert engines(log) == ["x[1,8,8,8]", "x[1..4,8,8,8]", "x[1..32,8,1..16,1..32]"]
    shares = [float(x) for x in re.findall(r"progress (\S+)", log.split("prepared")[0])]
    assert shares == sorted(shares) and shares[-1] == 1 and len(set(shares)) > 3


@pytest.mark.library
def test_a_given_range_needs_one_engine_until_a_shape_falls_outside_it():
    log = in_session(convolution, *settings(range="x:1x8x4x4:2x8x8x8:4x8x16x16"))
    assert engines(log) == ["x[1..4,8,4..16,4..16]", "x[1..32,8,1..16,1..32]"]
    assert '"x" is [9,8,5,12], which is outside its tensorrt.range' in log


@pytest.mark.library
def test_a_range_may_start_empty():
    pasts = [text.split()[0] for text in engines(in_session(cache))]
    assert pasts == ["past[1,0,4]", "past[1,0..2,4]", "past[1,0..512,4]"]


@pytest.mark.library
def test_128_tokens_cost_three_builds_and_none_with_a_warm_cache(tmp_path):
    cold, warm = (in_session(lambda: decoder(tokens=128), *settings(cache=tmp_path)) for _ in "12")
    assert engines(cold) == [
        "past[1,0,4] x[1,5,4] mask[1,5,1]",
        "past[1,0..16,4] x[1,1..16,4] mask[1,1..32,1]",
        "past[1,0..512,4] x[1,1..16,4] mask[1,1..528,1]",
    ]
    assert engines(warm, "loaded") == engines(cold) and "made a builder" not in warm


@pytest.mark.library
def test_onnxruntimes_three_lists_of_shapes_make_a_range():
    lists = settings(
        min_shapes="x:1x8x4x4;z:1", opt_shapes="z:1;x:2x8x8x8", max_shapes="x:9x8x8x12;z:1"
    )
    assert engines(in_session(convolution, *lists)) == ["x[1..9,8,4..8,4..12]"]


@pytest.mark.library
def test_sizes_that_come_as_an_input_have_a_range_too():
    sizes = [text.split()[1] for text in engines(in_session(sizes_as_input))]
    assert sizes == ["s[2,12]", "s[1..8,1..32]", "s[-1..4,1..32]"]


@pytest.mark.library
def test_preparing_with_mere_shapes_does_not_cost_a_node_its_claim():
    model, (feed, *_) = sizes_as_input()
    session = offline_session(model)
    tensors = {name: library.Tensor.of(value) for name, value in feed.items()}
    wrap = library.api().tensor_wrap
    shape = (onnx.TensorProto.INT64, library.array_of(ctypes.c_int64, [2]), ctypes.c_size_t(1))
    sizes = library.Tensor(library.created(wrap, *shape, None))
    assert [prepare(session, {**tensors, "s": sizes}), prepare(session, tensors)] == [
        TENON_PENDING,
        0,
    ]
    assert [node.place for node in session.nodes()] == ["tensorrt"] * 2


def needs_fixed_sizes():
    text = (
        "g (float[1, 1, 8, 8] x, float[1, 1, K, K] w) => (float[1, 1, H, H] y) { y = Conv(x, w) }"
    )
    return parse_model(text), [
        {"x": random_floats(1, 1, 8, 8), "w": random_floats(1, 1, n, n)} for n in (3, 5, 3)
    ]


@pytest.mark.library
def test_a_part_that_needs_fixed_sizes_gets_an_engine_for_each():
    log = in_session(needs_fixed_sizes)
    assert [text.split()[1] for text in engines(log)] == ["w[1,1,3,3]", "w[1,1,5,5]"]
    assert "TensorRT refuses a range of shapes, so it is given one shape" in log


def squeezed():
    text = "g (float[1, M] x) => (float[1, M] y) { s = Squeeze(x) y = Add(s, x) }"
    return parse_model(text), [{"x": random_floats(1, n)} for n in (4, 6, 1)]


@pytest.mark.library
def test_a_size_that_changes_a_rank_on_the_way_gets_its_own_engine():
    assert engines(in_session(squeezed)) == ["x[1,4]", "x[1,1..16]", "x[1,1]"]


# ---- The cache


def test_an_engine_is_cached_by_its_nodes_weights_options_and_card(tmp_path):
    def builds(*flags, operator="Mul", seed=0):
        text = f"g (float[512] x) => (float[512] y) {{ y = {operator}(x, w) }}"
        model = parse_model(text, {"w": random_floats(512, seed=seed)})
        path = save_model(model, tmp_path / "model.onnx")
        _, log = plan(path, *settings(cache=tmp_path / "cache"), *flags)
        assert len(engines(log)) + len(engines(log, "loaded")) == 1
        return bool(engines(log))

    assert builds() and not builds()
    assert builds(seed=1) and builds(operator="Add") and builds(*settings(workspace=64))
    assert builds("--set", "cuda.target=86") and builds("--set", "cuda.tf32=0")
    assert not builds()
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert builds() and not builds()


def test_a_context_makes_one_builder_and_none_with_a_warm_cache(tmp_path):
    case = case_of(tmp_path, partitioned)
    (cold_rows, cold), (rows, warm) = (plan(case, *settings(cache=tmp_path / "c")) for _ in "12")
    assert cold.count("made a builder") == 1 and "made a builder" not in warm
    assert rows == cold_rows and engines(warm, "loaded") == engines(cold)


# ---- Messages


def unavailable(*flags, env=None):
    """Why TensorRT is skipped, which is also why strict mode fails."""
    command = (ADD, "--providers", "tensorrt,cpu", *flags)
    done = tenon("test", *command, env=env)
    cause = refusal("run", *command, "--strict", env=env)
    assert f"warning: {cause}; skipping it" in done.stderr and "provider: cpu" in done.stderr
    assert cause.startswith("provider tensorrt is unavailable: ")
    return cause


def test_a_missing_bridge_is_named(tmp_path):
    (tmp_path / "tenon").write_bytes((BUILD / "tenon").read_bytes())
    (tmp_path / "tenon").chmod(0o755)
    listing = run(tmp_path / "tenon", "devices", "--providers", "tensorrt").stdout
    assert "libtenon_tensorrt.so was not found (build Tenon with TENSORRT=" in listing
    assert "absent.so was not found" in unavailable(*settings(bridge=tmp_path / "absent.so"))


def test_each_missing_library_is_named(tmp_path):
    flags = settings(libraries=tmp_path)
    assert "libtensorrt_rtx.so.1 was not found (install TensorRT-RTX" in unavailable(*flags)
    (tmp_path / "libtensorrt_rtx.so.1").symlink_to(DEPS / "tensorrt/libtensorrt_rtx.so.1")
    assert "libtensorrt_onnxparser_rtx.so.1 was not found" in unavailable(*flags)
    assert re.search("libcuda.so.1 was not found|no GPU 99", unavailable(*LIBRARIES, *NO_CARD))


def test_a_wrong_library_is_named(tmp_path):
    path = tmp_path / "libtensorrt_rtx.so.1"
    path.write_text("not a library, though long enough to be taken for the start of one\n" * 4)
    assert "libtensorrt_rtx.so.1 cannot be loaded: " in unavailable(*settings(libraries=tmp_path))
    parts = ("Major", "Minor", "Patch", "Build")
    source = "".join(f"int getInferLib{part}Version(void) {{ return 1; }}" for part in parts)
    run("cc", "-shared", "-x", "c", "-", "-o", path, input=source)
    cause = unavailable(*settings(libraries=tmp_path))
    assert "is of version 1.1, but the bridge was built for 1.7" in cause
    source = "int getInferLibVersion(void) { return 8601; }"
    run("cc", "-shared", "-x", "c", "-", "-o", path, input=source)
    assert "is of version 8.6, but" in unavailable(*settings(libraries=tmp_path))
    assert "it has no tenon_tensorrt_bridge" in unavailable(*settings(bridge=path))


def test_a_card_that_it_does_not_know_is_named():
    cause = unavailable(*OFFLINE, "--set", "cuda.target=90", env=NVRTC)
    assert "TensorRT-RTX refuses compute capability 9.0" in cause


def test_the_bridge_builds_for_tensorrt_11_and_the_one_whose_library_is_found_is_chosen(tmp_path):
    headers = ("-I", ROOT / "include", "-I", ROOT / "src", "-isystem", DEPS / "tensorrt-headers/11")
    flags = ("-std=c++17", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,-z,defs")
    bridge = tmp_path / "libtenon_tensorrt_11.so"
    run("c++", *flags, *headers, ROOT / "src/providers/tensorrt/bridge.cpp", "-o", bridge)
    (tmp_path / "libtenon_tensorrt_rtx.so").symlink_to(BUILD / "libtenon_tensorrt.so")
    shutil.copy(BUILD / "tenon", tmp_path)
    command = (tmp_path / "tenon", "devices", "--providers", "tensorrt", *OFFLINE)
    assert "(TensorRT-RTX 1." in run(*command, env=NVRTC).stdout
    causes = run(*command, *settings(libraries=tmp_path), env=NVRTC).stdout
    assert "libnvinfer.so.11 was not found (install TensorRT," in causes
    assert "libtensorrt_rtx.so.1 was not found (install TensorRT-RTX," in causes


def test_fp16_is_said_to_have_no_effect_where_networks_are_strongly_typed():
    assert "tensorrt.fp16 has no effect" in plan(ADD, *settings(fp16=1))[1]


def test_a_range_needs_all_three_of_its_shapes():
    flags = ("--providers", "tensorrt,cpu", *settings(min_shapes="x:1", max_shapes="x:4"))
    assert '"x" needs a shape in each of' in refusal("run", ADD, *flags)


def test_it_is_never_chosen_unasked_and_must_come_first():
    report = tenon_json("devices", *OFFLINE, env=NVRTC)["providers"]
    (device,) = [device for device in report if device["provider"] == "tensorrt"]
    assert device["available"] and not device["default"] and "TensorRT-RTX" in device["device"]
    assert "tensorrt" not in tenon("info", ADD, *OFFLINE, "--log", "info", env=NVRTC).stderr
    command = ("info", ADD, "--providers", "cuda,tensorrt", *OFFLINE)
    assert "must be listed first" in refusal(*command, env=NVRTC)


@pytest.mark.parametrize(
    "setting",
    [
        "speed=1",
        "workspace=0",
        "device=-1",
        "fp16=2",
        "optimization=6",
        "min_shapes=x",
        "range=x:1:2",
        "range=x:4:2:8",
        "range=x:1:2x2:3",
    ],
)
def test_a_wrong_setting_lists_the_right_ones(setting):
    flags = ("--providers", "tensorrt,cpu", "--set", f"tensorrt.{setting}")
    assert "range=NAME:LEAST:USUAL:MOST" in refusal("run", ADD, *flags)
