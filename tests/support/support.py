"""Builds small ONNX models, and checks what the tool makes of them against outside values."""

import ctypes
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("TENON_BUILD", "build")
DEPS = ROOT / os.environ.get("DEPS", ".deps")
TENON = BUILD / "tenon"
IS_WINDOWS = (BUILD.parent / "tenon.exe").exists()  # under Wine; see tests/windows/wine.py
REAL_GPU = os.environ.get("TENON_TEST_GPU") == "1"
REAL_CUDA = os.environ.get("TENON_TEST_CUDA") == "1"

OPSET = 21
IR_VERSION = 10
HANG_SECONDS = 900
WINDOWS_COMMAND_LINE = 30_000
CRASH_WORDS = ("Sanitizer", "runtime error:", "wine: Unhandled")
ENDLESS = """g (float[1, 3] x) => (float[1, 3] y) {
    y = Loop("", yes, x) <body = b (int64 i, bool c, float[1, 3] v) => (bool on, float[1, 3] w) {
        w = Abs(v)
        total = ReduceSum<keepdims = 0>(w)
        on = Cast<to = 9>(total)
    }>
}"""


@dataclass(frozen=True)
class Provider:
    """A way to run a model. `flags` make the tool use this provider and no other."""

    id: str
    name: str
    flags: tuple[str, ...]

    @property
    def settings(self):
        """What the flags set, as tenon_context_options takes it."""
        return ",".join(value for flag, value in pairwise(self.flags) if flag == "--set")


CPU = Provider("cpu", "cpu", ("--providers", "cpu"))
WEBGPU = Provider("webgpu", "webgpu", ("--providers", "webgpu", "--strict"))
WEBGPU_DEFAULT_LIMITS = Provider(
    "webgpu_default_limits", "webgpu", (*WEBGPU.flags, "--set", "webgpu.limits=default")
)
CUDA_TF32 = Provider("cuda_tf32", "cuda", ("--providers", "cuda", "--strict"))
CUDA = Provider("cuda", "cuda", (*CUDA_TF32.flags, "--set", "cuda.tf32=0"))
CUDA_LIBRARIES = Provider("cuda_libraries", "cuda", (*CUDA.flags, "--set", "cuda.libraries=always"))
PROVIDERS = (CUDA, CUDA_LIBRARIES) if REAL_CUDA else (CPU, WEBGPU, WEBGPU_DEFAULT_LIMITS)


def use_software_adapter():
    """Makes lavapipe the only Vulkan driver of the tests and the programs that they start."""
    prefix = DEPS / "lavapipe"
    manifests = sorted(prefix.glob("share/vulkan/icd.d/lvp_icd*.json"))
    if manifests:
        os.environ["VK_ICD_FILENAMES"] = os.pathsep.join(map(str, manifests))
        libraries = [str(prefix / "lib"), os.environ.get("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, libraries))
        os.environ.setdefault("XDG_RUNTIME_DIR", str(BUILD))  # or Mesa prints a warning
        # Compiling shaders is most of its work, so all builds share what it has compiled.
        os.environ.setdefault("MESA_SHADER_CACHE_DIR", str(DEPS / "shader-cache"))
        # This process has read LD_LIBRARY_PATH already, but it finds a library that is loaded.
        for loader in prefix.glob("lib/libvulkan.so.1"):
            ctypes.CDLL(str(loader))


def is_sanitized():
    tool = TENON.read_bytes()
    return b"__asan_init" in tool or b"__tsan_init" in tool


def run(*command, check=True, env=None, **options):
    """Runs a program with `env` added to the environment. With `check`, it must exit with 0."""
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, **(env or {})},
        check=False,
        **{"timeout": HANG_SECONDS, **options},
    )
    report = f"{' '.join(done.args)}\nexit status {done.returncode}\n{done.stdout}{done.stderr}"
    # A sanitizer exits with 1, which a test of bad input would take for the refusal it expects.
    crashed = done.returncode < 0 or any(word in done.stderr for word in CRASH_WORDS)
    assert not crashed, report
    assert done.returncode == 0 or not check, report
    return done


def tenon(*arguments, **options):
    """Runs the tool; see `run`."""
    return run(TENON, *arguments, **options)


def command_lines(paths):
    """The paths in as few lists as will each fit a command line, which is short on Windows."""
    size = (
        WINDOWS_COMMAND_LINE // max(len(f"{path} ") for path in paths) if IS_WINDOWS else len(paths)
    )
    return [paths[start : start + size] for start in range(0, len(paths), size)]


def tenon_json(*arguments, **options):
    """Runs the tool with --json and returns what it printed, parsed."""
    return json.loads(tenon(*arguments, "--json", **options).stdout)


def refusal(*arguments, status=1, **options):
    """Asserts that the tool fails with one line on stderr and nothing else, and returns it."""
    done = tenon(*arguments, check=False, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stdout + done.stderr
    assert done.stderr.startswith("tenon: ") and done.stderr.count("\n") == 1, done.stderr
    return done.stderr.removeprefix("tenon: ").rstrip()


def random_floats(*shape, dtype=np.float32, seed=0):
    """Normally distributed values that are the same on every run."""
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def tensors(arrays):
    return [numpy_helper.from_array(np.asarray(value), name) for name, value in arrays.items()]


def parse_model(text, initializers=None, opset=OPSET):
    """A model from ONNX's text syntax, such as `g (float[N] x) => (float[N] y) { y = Relu(x) }`.

    The `<ir_version: ...>` header may be left out. `initializers` maps names to arrays.
    """
    if not text.lstrip().startswith("<"):
        text = f'<ir_version: {IR_VERSION}, opset_import: ["" : {opset}]>\n{text}'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(tensors(initializers or {}))
    return model


def save_model(model, path="model.onnx"):
    """Writes a model, or its text, and returns the path."""
    onnx.save(parse_model(model) if isinstance(model, str) else model, path)
    return path


def identity_model(declaration):
    """Writes a model that returns its input `x`, of a type such as `float[N, 3]`, as `y`."""
    return save_model(f"g ({declaration} x) => ({declaration} y) {{ y = Identity(x) }}")


def endless_model():
    """A loop that never ends, unless its input `x` is all zeros."""
    return parse_model(ENDLESS, {"yes": True})


def save_array(array, path="x.npy"):
    np.save(path, array)
    return path


def output_y(model, *flags):
    """The output `y` of `tenon run` on the CPU."""
    tenon("run", model, *CPU.flags, "--output-dir", "out", *flags)
    return np.load("out/y.npy")


def make_model(nodes, inputs, initializers=None, outputs=None, opset=OPSET, other_opset=1):
    """A model from `onnx.helper.make_node` nodes, whose inputs are typed like the given arrays.

    `outputs` lists names, by default those of the results that no node reads. `other_opset` is
    that of any domain but the default one.
    """
    nodes = [nodes] if isinstance(nodes, onnx.NodeProto) else list(nodes)
    if outputs is None:
        read = {name for node in nodes for name in node.input}
        outputs = [name for node in nodes for name in node.output if name and name not in read]
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors(inputs)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        tensors(initializers or {}),
    )
    domains = sorted({node.domain for node in nodes} - {""})
    opsets = [
        helper.make_opsetid("", opset),
        *(helper.make_opsetid(d, other_opset) for d in domains),
    ]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type for value in (*inferred.output, *inferred.value_info)}
    for output in model.graph.output:
        if element_type := types[output.name].tensor_type.elem_type:
            output.type.tensor_type.elem_type = element_type
    return model


def onnxruntime_session(model):
    """A model, or its path, in ONNX Runtime on the CPU with its optimisations off."""
    import onnxruntime  # here, so that soak.py runs without it

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def onnxruntime_outputs(model, inputs):
    """The outputs, in order; see `onnxruntime_session`."""
    arrays = {name: np.asarray(value) for name, value in inputs.items()}
    return onnxruntime_session(model).run(None, arrays)


def write_case(folder, model, inputs, expected=None):
    """Writes an ONNX test directory and returns its path.

    `inputs` maps names to arrays, and `expected` lists the outputs (by default ONNX Runtime's).
    For several data sets, give a list of such maps, and a list of such lists.
    """
    if isinstance(inputs, dict):
        inputs, expected = [inputs], [expected]
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for number, feed in enumerate(inputs):
        results = expected[number] if expected else None
        if results is None:
            results = onnxruntime_outputs(model, feed)
        given = {value.name: feed[value.name] for value in model.graph.input if value.name in feed}
        wanted = dict(zip((value.name for value in model.graph.output), results, strict=True))
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir(exist_ok=True)
        for kind, arrays in (("input", given), ("output", wanted)):
            for index, tensor in enumerate(tensors(arrays)):
                onnx.save_tensor(tensor, data_set / f"{kind}_{index}.pb")
    return folder


def check_case(folder, provider, *flags):
    """Asserts that `tenon test` passes an ONNX test directory, or a list of them."""
    folders = folder if isinstance(folder, list) else [folder]
    summary = tenon("test", *folders, *provider.flags, *flags).stdout.splitlines()[-1]
    assert summary.endswith(" passed, 0 failed") and not summary.startswith("0 "), summary


def check_model(model, inputs, provider, expected=None, flags=()):
    """Asserts that a model, or its text, gives the expected outputs; see `write_case`."""
    if isinstance(model, str):
        model = parse_model(model)
    with tempfile.TemporaryDirectory() as folder:
        check_case(write_case(folder, model, inputs, expected), provider, *flags)
