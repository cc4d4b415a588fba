"""The CUDA provider with no GPU: its kernels through the real NVRTC, its cache and its messages."""

import re
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from cuda_models import MODELS, build
from kernel_cases import NVRTC, NVRTC_12, compile_for
from operator_docs import NODE_TESTS, read_exceptions
from ops_cases import floats
from support import DEPS, ROOT, is_sanitized, refusal, run, save_model, tenon, write_case
from test_float16_range import rotated_far
from test_ops_svms import classifier
from test_ops_trees import regressor, table

ADD = NODE_TESTS / "test_add"
NO_CARD = ("--set", "cuda.device=99")  # where there is a driver, this fails in its place
SHARE = 400 if is_sanitized() else 40


def compile_all(cases, cache, may_stop=False):
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(lambda case: compile_for(90, case, cache, may_stop=may_stop), cases))


@pytest.mark.parametrize("share", [SHARE, pytest.param(1, marks=pytest.mark.full)])
def test_nvrtc_compiles_the_kernels_of_the_operator_tests(share, tmp_path):
    exceptions = read_exceptions("cuda")
    names = sorted(path.name for path in NODE_TESTS.iterdir() if path.name not in exceptions)
    cases = [NODE_TESTS / name for name in names if zlib.crc32(name.encode()) % share == 0]
    assert compile_all(cases, tmp_path, may_stop=True) > len(cases) / 2


@pytest.mark.parametrize(
    "operator",
    [
        "gru_defaults",
        "top_k",
        "cumsum_1d",
        "argmax_keepdims_example",
        "maxpool_1d_default",
        "scatternd_add",
        "cast_FLOAT_to_INT4",
    ],
)
def test_nvrtc_compiles_each_family_of_kernels(operator):
    assert compile_for(90, NODE_TESTS / f"test_{operator}") > 0


PORTABLE_KERNELS = {
    "depthwise": """g (float16[1,8,9,9] x, float16[8,1,3,3] w) => (float16[1,8,9,9] y) {
        y = Conv<group = 8, pads = [1, 1, 1, 1]>(x, w) }""",
    "wide_pool": """g (double[1,4,20,20] x) => (double[1,4,13,13] y) {
        y = MaxPool<kernel_shape = [8, 8]>(x) }""",
    "wide_scatter": """g (int64[6] x, int64[3] i, int64[3] u) => (int64[6] y) {
        y = ScatterElements<reduction = "add">(x, i, u) }""",
    "narrow_scatter": """g (int8[6] x, int64[3] i, int8[3] u) => (int8[6] y) {
        y = ScatterElements(x, i, u) }""",
    "lstm": """g (float[5,1,3] x, float[2,1200,3] w, float[2,1200,300] r) => (float[5,2,1,300] y) {
        y = LSTM<hidden_size = 300, direction = "bidirectional">(x, w, r) }""",
}


@pytest.mark.parametrize("name", PORTABLE_KERNELS)
def test_nvrtc_compiles_the_other_branches_of_the_portable_templates(name, tmp_path):
    assert compile_for(90, save_model(PORTABLE_KERNELS[name], tmp_path / "model.onnx")) > 0


@pytest.mark.parametrize("target", [75, 120])
def test_nvrtc_compiles_products_and_attention_for_old_and_new_cards(target, tmp_path):
    for name in ("attention_17_9_20_12", "one_axis"):
        assert compile_for(target, write_case(tmp_path / name, *build(name))) > 0


@pytest.mark.parametrize("target", [70, pytest.param(90, marks=pytest.mark.full)])
def test_cuda_12s_nvrtc_compiles_products_and_attention(target, tmp_path):
    for name in ("attention_17_9_20_12", "one_axis"):
        assert compile_for(target, write_case(tmp_path / name, *build(name)), nvrtc=NVRTC_12) > 0


def test_nvrtc_finds_its_other_file_outside_the_loaders_folders():
    assert compile_for(90, ADD, nvrtc={"TENON_CUDA_PATH": str(DEPS / "nvrtc")}) == 1


@pytest.mark.parametrize("options", [{}, {"softcap": 30.0}], ids=["fused", "unfused"])
def test_nvrtc_compiles_attention_of_float32_queries_and_float16_keys(options, tmp_path):
    assert compile_for(90, write_case(tmp_path, *rotated_far(18, **options).build())) > 0


def test_nvrtc_compiles_tree_ensembles_and_coupling(tmp_path):
    cases = [
        regressor(table(3), 20),
        regressor(table(3), 1, {"trees": 1}, aggregate_function="MIN"),
    ]
    for number, case in enumerate([*cases, classifier(floats(3, 4), [1, 2, 2], "RBF", True)]):
        assert compile_for(90, write_case(tmp_path / str(number), *case.build())) > 0


@pytest.mark.full
def test_nvrtc_compiles_every_form_of_product(tmp_path):
    cases = [write_case(tmp_path / name, *build(name)) for name in MODELS]
    assert compile_all(cases, tmp_path / "cache") >= len(cases)


# ---- The cache


def test_a_second_process_takes_kernels_from_the_cache_if_they_are_for_its_card(tmp_path):
    cache = tmp_path / "not" / "there yet"
    assert [compile_for(target, ADD, cache) for target in (90, 90, 80, 80)] == [1, 0, 1, 0]
    assert len(list(cache.iterdir())) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:],
        lambda data: data.replace(b"tenon 1", b"tenon 0", 1),
    ],
    ids=["empty", "truncated", "one_bit", "older_format"],
)
def test_a_damaged_or_stale_entry_is_rebuilt(damage, tmp_path):
    compile_for(90, ADD, tmp_path)
    (entry,) = tmp_path.iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(damage(sound))
    assert compile_for(90, ADD, tmp_path) == 1
    assert entry.read_bytes() == sound


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert [compile_for(90, ADD, tmp_path / "file" / "cache") for _ in range(2)] == [1, 1]


def test_kernels_are_dumped_on_request(tmp_path):
    compile_for(90, ADD, "off", "--set", f"cuda.dump={tmp_path}")
    (source,) = tmp_path.glob("map_*.cu")
    assert "map_add(s0, s1)" in source.read_text()


# ---- Messages


def test_unavailable_cuda_is_explained_and_skipped_unless_strict():
    command = ("test", ADD, "--providers", "cuda,cpu", *NO_CARD)
    done = tenon(*command)
    cause = (
        r"provider cuda is unavailable: (libcuda.so.1 was not found \(install|there is no GPU 99)"
    )
    assert re.search(cause, done.stderr) and "provider: cpu" in done.stderr
    assert re.search(cause, refusal("run", ADD, "--providers", "cuda,cpu", "--strict", *NO_CARD))


def test_a_library_that_lacks_a_function_is_named(tmp_path):
    run("cc", "-shared", "-x", "c", "-", "-o", tmp_path / "libnvrtc.so.13", input="int other;")
    flags = ("--providers", "cuda", "--set", "cuda.target=90")
    message = refusal("run", ADD, *flags, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert "libnvrtc.so.13 is too old: it has no nvrtcVersion" in message


def test_a_target_only_compiles_and_must_be_one_that_nvrtc_knows():
    flags = ("--providers", "cuda", "--set", "cuda.cache=off", "--set")
    assert "only compiles" in refusal("run", ADD, *flags, "cuda.target=90", env=NVRTC)
    assert "--gpu-architecture" in refusal("run", ADD, *flags, "cuda.target=111", env=NVRTC)


@pytest.mark.parametrize("setting", ["cuda.tf32=2", "cuda.device=-1", "cuda.speed=1"])
def test_a_wrong_setting_lists_the_right_ones(setting):
    assert "tf32=0|1" in refusal("run", ADD, "--providers", "cuda,cpu", "--set", setting)


def test_a_node_that_cuda_declines_goes_to_the_cpu_with_the_reason(tmp_path):
    text = "g (double[4] x) => (double[4] y) { n = Neg(x) y = Softmax(n) }"
    flags = ("--providers", "cuda,cpu", "--set", "cuda.target=90")
    report = tenon("info", save_model(text, tmp_path / "model.onnx"), *flags, env=NVRTC).stdout
    assert re.search(r"cuda +Neg", report) and re.search(r"cpu +Softmax.*float64", report)


# ---- Declarations


@pytest.mark.full
def test_our_numbers_and_function_names_are_those_of_nvidias_headers():
    ours = "".join(path.read_text() for path in (ROOT / "src/providers/cuda").glob("*.[ch]"))
    theirs = "".join(path.read_text(errors="replace") for path in (DEPS / "cuda-headers").iterdir())
    numbers = re.findall(r"^ +(CU(?:DA|DNN|BLAS|BLASLT)?_\w+) = (\d+),?$", ours, re.MULTILINE)
    assert len(numbers) > 90
    for name, number in numbers:
        found = re.search(rf"\b{name}\b(?: CUDNN_DEPRECATED_ENUM)? *= *(\w+)", theirs)
        assert found and int(found[1], 0) == int(number), name
    declared = dict(reversed(re.findall(r"(?:API|nvrtcResult)\s+(\w+)\s*\(([^)]*)\)", theirs)))
    functions = re.findall(r"X\(\w+, ((?:cu|nvrtc)\w+),([^)]*)\)", ours)
    assert len(functions) > 70
    for name, parameters in functions:
        wanted = declared.get(name) or declared[re.sub("(_v2|WithFlags)$", "", name)]
        assert wanted.count(",") == parameters.count(","), name
