"""The npm package as a page uses it. The tests are in bindings/js/test, and their models here."""

import numpy as np
import onnx
import pytest

from browser import page_tests
from browser_cases import TYPE_NAMES, run_folders
from ops_cases import element_type
from support import onnxruntime_outputs, parse_model, random_floats, save_model, write_case
from test_decoding import DECODERS, EMPTY, HEAD, HEADS, PORTS, WEIGHTS, WIDTH, token
from value_models import VALUE_MODELS
from webnn_support import WEBNN

MEBIBYTE = 1 << 20
# The models have no matrix products, whose kernels take a software adapter seconds to compile.
DENSE = """g (float[N, 64] x) => (float[N, 64] y, float[N, 64] z) {
    row = Einsum<equation = "ij->j">(w)
    [product] p = Mul(x, row)
    [bias] y = Add(p, b)
    [shares] z = Softmax(x)
}"""
SUMMER = f"""g {PORTS} {{
    split = Constant<value = int64[4] {{1, {HEADS}, -1, {HEAD}}}>()
    k = Reshape(x, split)
    v = Neg(k)
    present_k = Concat<axis = 2>(past_k, k)
    present_v = Concat<axis = 2>(past_v, v)
    sum = ReduceSum(present_k)
    y = Mul(x, sum)
}}"""
# What these give is plain enough for the tests to state.
PLAIN = {
    "negate": "g (float[N] x) => (float[N] y) { y = Neg(x) }",
    "numbers": "g (string[N] x) => (double[N] y) { y = Cast<to = 11>(x) }",
    "scalar": "g (float x) => (float y) { y = Neg(x) }",
    "future": """<ir_version: 10, opset_import: ["" : 99]>
        g (float[N] x) => (float[N] y) { y = Neg(x) }""",
    "image": "g (float[A, B, C, D] x) => (float[A, B, C, D] y) { y = Abs(x) }",
    "dimmer": """g (float[1, 3, 2, 4] x) => (float[1, 3, 2, 4] y) {
        half = Constant<value = float[3, 1, 1] {0.5, 0.5, 0.5}>()
        y = Mul(x, half)
    }""",
    # WebGPU has no doubles, so the run reads back midway.
    "detour": """g (float[A, B, C, D] x) => (float[A, B, C, D] y) {
        size = Abs(x)
        wide = Cast<to = 11>(size)
        square = Mul(wide, wide)
        narrow = Cast<to = 1>(square)
        y = Sqrt(narrow)
    }""",
    "bytes": "g (uint8[A, B, C, D] x) => (uint8[A, B, C, D] y) { y = Identity(x) }",
    "through": """g (float[N] x) => (float[N] same, int64[1] shape, bool[N] negative) {
        same = Identity(x)
        shape = Shape(x)
        zero = Constant<value = float {0}>()
        negative = Less(x, zero)
    }""",
    "ports": """g (float[batch, 3, ?] x, seq(int64[2]) items, optional(float[1]) maybe)
        => (float[batch, 3, ?] y, int64 count, bool has, seq(int64[2]) same) {
        y = Neg(x)
        count = SequenceLength(items)
        has = OptionalHasElement(maybe)
        same = Identity(items)
    }""",
    "wide": """g (float[N] x, double[N] d) => (float[N] y, double[N] e) {
        [narrow] y = Neg(x)
        [wide] e = Mul(d, d)
    }""",
    "countdown": """g (float[1] x) => (float[1] y) {
        go = Constant<value = bool {1}>()
        y = Loop("", go, x) <body = turn (int64 i, bool c, float[1] a) => (bool more, float[1] b) {
            one = Constant<value = float {1}>()
            b = Sub(a, one)
            least = ReduceMin<keepdims = 0>(b)
            more = GreaterOrEqual(least, one)
        }>
    }""",
    "equal": """g (string[2] x, float[2] f) => (float[2] y) <string word = {"yes"}> {
        [same] is = Equal(x, word)
        [minus] n = Neg(f)
        y = Where(is, f, n)
    }""",
    **VALUE_MODELS,
    "unknown": "g (float[1] x) => (float[1] y) { [odd] y = NoSuchOperator(x) }",
}


def plain_data(arrays):
    return {
        name: {
            "type": TYPE_NAMES[element_type(array.dtype)],
            "dims": array.shape,
            "data": array.ravel().tolist(),
        }
        for name, array in arrays.items()
    }


def example(model, inputs):
    """Inputs with ONNX Runtime's outputs."""
    names = [output.name for output in model.graph.output]
    outputs = dict(zip(names, onnxruntime_outputs(model, inputs), strict=True))
    return {"inputs": plain_data(inputs), "outputs": plain_data(outputs)}


def dense_model():
    return parse_model(DENSE, {"w": random_floats(64, 64), "b": random_floats(64)})


def write_dense(folder):
    """Writes dense.onnx, and split.onnx with its weights in the files `w` and `b`."""
    save_model(dense_model(), folder / "dense.onnx")
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(dense_model(), folder / "split.onnx", **options)
    return example(dense_model(), {"x": random_floats(2, 64)})


def write_int8_products(folder):
    """Products that saturate 16 bits, with the weights of `full`, and that just fit them."""
    random = np.random.default_rng(0)
    x = random.integers(256, size=(7, 37)).astype(np.uint8)
    x[:3] = [[255], [128], [0]]
    weights = {}
    for name, least, most in (("full", -128, 127), ("reduced", -64, 64)):
        weights[name] = random.integers(least, most + 1, (37, 11)).astype(np.int8)
        weights[name][:, :2] = least, most
    text = """g (uint8[7, 37] x) => (int32[7, 11] y_full, int32[7, 11] y_reduced) {
        zero = Constant<value = uint8 {3}>()
        y_full = MatMulInteger(x, full, zero)
        y_reduced = MatMulInteger(x, reduced, zero)
    }"""
    save_model(parse_model(text, weights), folder / "int8.onnx")
    products = {f"y_{name}": (x.astype(np.int32) - 3) @ w for name, w in weights.items()}
    return {"inputs": plain_data({"x": x}), "outputs": plain_data(products)}


def write_decoder(path, model):
    """A prompt, and steps that each continue the one that `after` numbers."""
    save_model(model, path)
    steps, caches = [], {None: [EMPTY, EMPTY]}
    for number, after in enumerate([None, 0, 1, 2, 2, 3, 4]):
        x = random_floats(1, 3, WIDTH) if after is None else token(number)
        mask = np.ones((1, caches[after][0].shape[2] + x.shape[1]), np.int32)
        feed = {"x": x, "mask": mask, "past_k": caches[after][0], "past_v": caches[after][1]}
        caches[number] = onnxruntime_outputs(model, feed)[1:]
        steps.append({"after": after, **example(model, feed)})
    return steps


def write_tables(path, count, rows, files=0):
    """Writes a model that gathers rows of a mebibyte from many tables, and returns the example.

    The tables are spread over `files` files beside it, or else lie in the model.
    """
    columns = MEBIBYTE // 4
    nodes = [f"r{n} = Gather(t{n}, row) p{n} = Gather(r{n}, columns)" for n in range(count)]
    parts = ", ".join(f"p{n}" for n in range(count))
    model = parse_model(
        f"""g (int32 row, int32[4] columns) => (float[{4 * count}] y) {{
            {" ".join(nodes)} y = Concat<axis = 0>({parts})
        }}"""
    )
    inputs = {"row": np.int32(rows - 1), "columns": np.int32([0, 1, 77777, columns - 1])}
    picked = []
    for number in range(count):
        table = np.random.default_rng(number).random((rows, columns), np.float32)
        picked.append(table[inputs["row"], inputs["columns"]])
        tensor = onnx.numpy_helper.from_array(table, f"t{number}")
        if files:
            name = f"{path.stem}.{number % files}"
            with (path.parent / name).open("ab") as file:
                onnx.external_data_helper.set_external_data(tensor, name, file.tell(), table.nbytes)
                file.write(tensor.raw_data)
            tensor.ClearField("raw_data")
        model.graph.initializer.append(tensor.FromString(tensor.SerializeToString()))
    path.write_bytes(model.SerializeToString())
    return {
        "model": path.name,
        "files": [f"{path.stem}.{number}" for number in range(files)],
        "bytes": count * rows * MEBIBYTE,
        "inputs": plain_data(inputs),
        "outputs": plain_data({"y": np.concatenate(picked)}),
    }


@pytest.fixture(scope="module")
def models(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, text in PLAIN.items():
        save_model(text, folder / f"{name}.onnx")
    attention = parse_model(DECODERS["concat"], WEIGHTS)
    return {
        "folder": browser.url(folder),
        "dense": write_dense(folder),
        "int8": write_int8_products(folder),
        "summer": write_decoder(folder / "summer.onnx", parse_model(SUMMER)),
        "attention": write_decoder(folder / "attention.onnx", attention),
        "inside": write_tables(folder / "inside.onnx", count=12, rows=4),
        "outside": write_tables(folder / "outside.onnx", count=12, rows=4, files=2),
    }


test_sessions = page_tests("sessions.js", fixture="models")
test_runs = page_tests("runs.js", fixture="models")
test_strings = page_tests("strings.js", fixture="models")
test_buffers = page_tests("buffers.js", fixture="models")
test_images = page_tests("images.js", fixture="models")
test_devices = page_tests("devices.js", fixture="models")
test_reports = page_tests("reports.js", fixture="models")
test_memory = page_tests("memory.js", fixture="models")


@pytest.mark.browser
def test_webnn_leaves_the_nodes_with_strings_to_the_next_provider(webnn_browser, tmp_path):
    inputs = {"x": np.array(["no", "yes"], object), "f": np.float32([1, 2])}
    case = write_case(tmp_path / "equal", parse_model(PLAIN["equal"]), inputs)
    [result] = run_folders(webnn_browser, [case], {"executionProviders": ["webnn", "wasm"]})
    assert result["passed"], result["message"]
    assert [node["place"] for node in result["nodes"]] == ["wasm", "webnn", "webnn"]
    assert result["nodes"][0]["reason"] == "webnn: WebNN has no string"
    [result] = run_folders(webnn_browser, [case], WEBNN)
    assert result["outcome"] == "refused" and "WebNN has no string" in result["message"]


@pytest.mark.full
@pytest.mark.browser
def test_external_data_may_be_larger_than_any_wasm_heap(browser, tmp_path):
    tables = write_tables(tmp_path / "huge.onnx", count=36, rows=128, files=3)
    assert tables["bytes"] > 1 << 32
    try:
        heap_bytes = browser.call("memory.js", "heapAfterTables", browser.url(tmp_path), tables)
    finally:
        for name in tables["files"]:
            (tmp_path / name).unlink()
    print(f"{tables['bytes'] // MEBIBYTE} MiB of weights, {heap_bytes // MEBIBYTE} MiB of heap")
    assert heap_bytes < tables["bytes"] / 16
