"""What `test`, `bench`, `info`, `devices` and `compare` report, and the diagnostic flags."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from kernel_cases import compile_for
from support import (
    CPU,
    REAL_GPU,
    WEBGPU,
    identity_model,
    parse_model,
    random_floats,
    refusal,
    save_array,
    save_model,
    tenon,
    tenon_json,
    write_case,
)

pytestmark = pytest.mark.usefixtures("in_tmp_path")

LAYER = parse_model(
    """g (float[batch, 16] x) => (float[batch, 8] y) {
        [sizes] s = Shape(x)
        [same] r = Reshape(x, s)
        [idle] unread = Neg(x)
        [product] p = MatMul(r, w)
        [rectifier] a = Relu(p)
        [shares] y = Softmax(a)
    }""",
    {"w": random_floats(16, 8)},
)
DOUBLES = "g (double[4] x) => (double[4] y) { [root] y = Sqrt(x) }"
NO_WEBGPU = ("--set", "webgpu.library=absent.so")


def layer_case():
    return write_case("layer", LAYER, {"x": random_floats(3, 16)})


def echo_case(name, *pairs):
    """A directory whose data sets give the first array of a pair and expect the second."""
    kind = {"f": "float", "e": "float16", "l": "int64"}[pairs[0][0].dtype.char]
    model = parse_model(f"g ({kind}[n] x) => ({kind}[n] y) {{ y = Identity(x) }}")
    return write_case(name, model, [{"x": x} for x, _ in pairs], [[y] for _, y in pairs])


# ---- test


@pytest.mark.parametrize(
    ("actual", "expected", "flags", "passes"),
    [
        (np.float32([1000.9, 9e-6]), np.float32([1000, 0]), "", True),
        (np.float32([1001.1, 0]), np.float32([1000, 0]), "", False),
        (np.float32([1000, 1.1e-5]), np.float32([1000, 0]), "", False),
        (np.float32([1050, 0.4]), np.float32([1000, 0]), "--rtol 0.1 --atol 0.5", True),
        (np.float16([101, 0.009]), np.float16([100, 0]), "", True),
        (np.float16([101.5, 0]), np.float16([100, 0]), "", False),
        (np.float32([np.nan, -np.inf]), np.float32([np.nan, -np.inf]), "", True),
        (np.float32([np.nan]), np.float32([1]), "", False),
        (np.float32([np.inf]), np.float32([-np.inf]), "", False),
        (np.int64([2**60 + 1]), np.int64([2**60]), "", False),
        (np.int64([1001]), np.int64([1000]), "--max-error 1", False),
        (np.float32([1, 1]), np.float32([[1, 1]]), "", False),
        (np.float32([1]), np.float64([1]), "", False),
        (np.float32([3, 4, 0.5]), np.float32([3, 4, 0]), "--max-error 0.101", True),
        (np.float32([3, 4, 0.5]), np.float32([3, 4, 0]), "--max-error 0.099", False),
        (np.float32([np.nan, 4]), np.float32([3, 4]), "--max-error 100", False),
    ],
)
def test_outputs_are_judged_by_the_documented_tolerances(actual, expected, flags, passes):
    case = echo_case("case", (actual, expected))
    done = tenon("test", case, *CPU.flags, *flags.split(), check=False)
    assert done.returncode == int(not passes)
    assert done.stdout.splitlines()[-1] == f"{passes:d} passed, {not passes:d} failed"


def test_each_failure_gets_a_line_and_the_rest_still_run():
    right = (np.float32([1, 2]), np.float32([1, 2]))
    names = ["wrong", "refused", "invalid", "absent", "passed"]
    echo_case("wrong", right, (np.float32([1, 2]), np.float32([1, 4])))
    (echo_case("refused", right) / "model.onnx").write_text("<html>")
    (echo_case("invalid", right) / "test_data_set_0" / "output_0.pb").unlink()
    echo_case("passed", right)
    done = tenon("test", *names, *CPU.flags, check=False)
    *failures, total = done.stdout.splitlines()
    assert (done.returncode, total) == (1, "1 passed, 4 failed")
    causes = ["at [1]: 2 instead of 4", "HTML page", "output_0.pb is missing", "No such file"]
    for line, name, cause in zip(failures, names[:4], causes, strict=True):
        assert line.startswith(f"FAIL {name}: ") and cause in line

    report = tenon_json("test", *names, *CPU.flags, check=False)
    assert (report["passed"], report["failed"], report["provider"]) == (1, 4, "cpu")
    outcomes = [result["outcome"] for result in report["results"]]
    assert outcomes == ["wrong", "refused", "invalid", "invalid", "passed"]
    assert report["results"][0]["error"] == pytest.approx(2 / np.hypot(1, 4))


def test_data_sets_run_in_numeric_order():
    pairs = [(np.float32([n]), np.float32([n if n < 2 else -1])) for n in range(11)]
    done = tenon("test", echo_case("case", *pairs), *CPU.flags, check=False)
    assert "test_data_set_2: " in done.stdout


def test_directory_that_checks_nothing_does_not_pass():
    shutil.rmtree(layer_case() / "test_data_set_0")
    done = tenon("test", "layer", *CPU.flags, check=False)
    assert done.returncode == 1 and "holds no test_data_set_N folder" in done.stdout


# ---- bench


def test_bench_reports_times_dispatches_memory_and_error(provider):
    report = tenon_json("bench", layer_case(), "--runs", 7, "--warmup", 0, *provider.flags)
    assert (report["provider"], report["runs"], report["dispatches"]) == (provider.name, 7, 2)
    assert report["load_ms"] > 0 and report["first_ms"] > 0
    assert 0 < report["median_ms"] <= report["p95_ms"]
    assert report["weight_bytes"] >= 16 * 8 * 4 and report["error"] < 1e-5
    assert (report["peak_device_bytes"] > 0) == (provider != CPU)


def test_bench_makes_up_inputs_of_the_sizes_asked_for():
    model = save_model("g (float[m, n] x) => (float[m, n] y) { y = Relu(x) }")
    done = tenon("bench", model, "--dim", "n=1000", "--seconds", 0, "--json", *CPU.flags)
    report = json.loads(done.stdout)
    assert (report["runs"], report["live_bytes"]) == (5, 2 * 1000 * 4) and "error" not in report
    assert "taken as 1 (change it with --dim m=SIZE)" in done.stderr


def test_bench_prints_a_line_for_each_figure():
    lines = tenon(
        "bench", layer_case(), "--runs", 1, "--threads", 3, *CPU.flags
    ).stdout.splitlines()
    figures = ["provider", "load", "first", "median", "p95", "dispatches", "memory", "error"]
    assert [line.split()[0] for line in lines] == figures and "3 threads" in lines[0]


@pytest.mark.parametrize("command", [("run",), ("bench", "--runs", 1)], ids=["run", "bench"])
def test_profile_prints_a_table_and_writes_a_trace(command, provider):
    flags = (layer_case(), "--profile", "trace.json", *provider.flags)
    if "webgpu.limits=default" in provider.flags:  # such a device has no timestamp queries
        assert "timestamp" in refusal(*command, *flags)
        return
    table = tenon(*command, *flags).stdout
    assert "MatMul" in table and "Softmax" in table
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    product, softmax = (event for event in events if event["ph"] == "X")
    assert "product" in product["args"]["nodes"] and "Softmax" in softmax["args"]["op_types"]
    assert 0 <= product["ts"] <= softmax["ts"] and product["dur"] >= 0


def test_a_trace_and_a_report_escape_a_name_alike():
    model = parse_model("g (float[2] x) => (float[2] y) { [marker] y = Neg(x) }")
    name = b'"\\\x1b\xff\xc3\xa9'  # as long as the marker
    Path("odd.onnx").write_bytes(model.SerializeToString().replace(b"marker", name))
    report = tenon("info", "odd.onnx", "--json", *CPU.flags).stdout
    tenon("bench", "odd.onnx", "--runs", 1, "--profile", "trace.json", *CPU.flags)
    trace = Path("trace.json").read_text("utf-8")
    (event,) = json.loads(trace)["traceEvents"]
    assert event["args"]["nodes"] == [json.loads(report)["nodes"][0]["name"]]
    assert event["args"]["nodes"] == [name.decode(errors="replace")]


def test_profile_leaves_standard_output_to_the_json():
    done = tenon("run", layer_case(), "--profile", "trace.json", "--json", *CPU.flags)
    assert json.loads(done.stdout)["provider"] == "cpu" and "Softmax" in done.stderr


# ---- info and devices


def test_info_lists_inputs_outputs_and_the_place_of_each_node(provider):
    report = tenon_json("info", save_model(LAYER), "--dim", "batch=2", *provider.flags)
    tensor = {"type": "float32", "sequence": False, "optional": False}
    assert report["inputs"] == [{"name": "x", "shape": [2, 16], **tensor}]
    assert report["outputs"] == [{"name": "y", "shape": [2, 8], **tensor}]
    places = {node["name"]: node["place"] for node in report["nodes"]}
    assert (places["sizes"], places["idle"]) == ("host", "unused")
    assert places["product"] == places["rectifier"] == places["shares"] == provider.name


def test_info_tells_sequences_and_optionals_from_tensors():
    model = save_model("""g (float[2] x) => (seq(float[2]) s, optional(float[2]) o) {
        s = SequenceConstruct(x)
        o = Optional(x)
    }""")
    outputs = tenon_json("info", model, *CPU.flags)["outputs"]
    assert [(o["sequence"], o["optional"]) for o in outputs] == [(True, False), (False, True)]


def test_info_as_text_keeps_the_names_of_free_dimensions():
    lines = [
        line.split() for line in tenon("info", save_model(LAYER), *CPU.flags).stdout.splitlines()
    ]
    assert ["input", "x:", "float32", "[batch,16]"] in lines
    assert ["3", "cpu", "MatMul", "product"] in lines


def test_info_places_the_nodes_after_a_read_back():
    model = "g (float[5] x) => (int64[1, n] y) { found = NonZero(x)\n y = Neg(found) }"
    assert "unreached" not in tenon_json("info", save_model(model), *CPU.flags)["places"]


def test_webgpu_says_why_it_declines_a_node_and_strict_makes_that_an_error():
    flags = (save_model(DOUBLES), "--providers", "webgpu,cpu")
    (node,) = tenon_json("info", *flags)["nodes"]
    assert node["place"] == "cpu" and "float64" in node["reason"]
    message = refusal("run", *flags, "--strict", "--input", save_array(np.ones(4)))
    assert '"root"' in message and "float64" in message


def test_default_is_webgpu_only_on_a_real_gpu():
    devices = {device["provider"]: device for device in tenon_json("devices")["providers"]}
    assert devices["cpu"]["available"] and devices["webgpu"]["available"]
    assert devices["webgpu"]["software"] == devices["cpu"]["default"] == (not REAL_GPU)
    assert tenon_json("run", layer_case())["provider"] == ("webgpu" if REAL_GPU else "cpu")


def test_unavailable_webgpu_is_explained_and_skipped_unless_strict():
    webgpu, cpu = tenon("devices", "--providers", "webgpu,cpu", *NO_WEBGPU).stdout.splitlines()
    assert webgpu.startswith("webgpu ") and "absent.so" in webgpu and cpu.startswith("cpu ")
    command = ("run", layer_case(), "--providers", "webgpu,cpu", *NO_WEBGPU)
    done = tenon(*command)
    assert "provider: cpu " in done.stdout and "warning: provider webgpu" in done.stderr
    assert "absent.so" in refusal(*command, "--strict")


# ---- compare, and diagnosis


def test_compare_finds_that_webgpu_and_the_cpu_agree():
    report = tenon_json("compare", layer_case())
    assert [side["provider"] for side in report["providers"]] == ["webgpu", "cpu"]
    assert report["agree"] and report["error"] < 1e-5 and "first" not in report


def test_compare_names_the_first_node_at_which_webgpu_and_the_cpu_part():
    # Negation is exact, and no two implementations round ten thousand sines alike.
    model = save_model("""g (float[10000] x) => (float[10000] y) {
        [before] a = Neg(x)
        [sine] b = Sin(a)
        [after] y = Abs(b)
    }""")
    done = tenon("compare", model, "--max-error", 0, check=False)
    assert done.returncode == 1 and 'they part at node 1 "sine" (Sin), value "b"' in done.stdout
    first = tenon_json("compare", model, "--max-error", 0, check=False)["first"]
    assert (first["node"], first["op_type"], first["only_when_fused"]) == (1, "Sin", False)


def test_compare_finds_where_webgpu_and_the_cpu_part_only_inside_a_fused_kernel():
    # The fraction shows a fused sine's last bits, which storing it as float16 rounds away.
    text = """g (float16[32] x) => (float16[32] y) {
        [before] a = Neg(x)
        [sine] b = Sin(a)
        c = Mul(b, k)
        d = Floor(c)
        y = Sub(c, d)
    }"""
    model = save_model(parse_model(text, {"k": np.float16(16384)}))
    first = tenon_json("compare", model, "--max-error", 0, check=False)["first"]
    assert (first["name"], first["only_when_fused"]) == ("sine", True)


def test_webgpu_kernels_are_dumped_as_wgsl():
    tenon("run", layer_case(), *WEBGPU.flags, "--debug", "--dump-kernels", "dumped/kernels")
    sources = [path.read_text() for path in Path("dumped/kernels").glob("*.wgsl")]
    assert len(sources) == 2 and all("@compute" in source for source in sources)


def test_cuda_kernels_are_dumped_too():
    compile_for(90, layer_case(), "off", "--dump-kernels", "dumped")
    sources = [path.read_text() for path in Path("dumped").glob("*.cu")]
    assert sources and all("__global__" in source for source in sources)


def test_log_level_decides_what_reaches_stderr():
    command = ("info", identity_model("float[n]"), "--dim", "m=2", *CPU.flags)
    assert 'warning: no input has a dimension named "m"' in tenon(*command).stderr
    assert tenon(*command, "--log", "error").stderr == ""
    assert "tenon: info: " in tenon(*command, "--log", "info").stderr
    assert "tenon: info: " not in tenon(*command).stderr
