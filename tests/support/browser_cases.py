"""Runs ONNX test directories in a browser, and judges them by the rules of `tenon test`."""

import base64

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from support import parse_model

WASM = {"executionProviders": ["wasm"]}
WEBGPU = {"executionProviders": ["webgpu"], "strict": True}

FOLDERS_PER_CALL = 50
# A request costs more than a small model's test, so such a model travels with the call.
MOST_INLINE_BYTES = 1 << 16
KEEPER = parse_model("g (float[N] x) => (float[N] y) { y = Relu(x) }").SerializeToString()
TYPE_NAMES = {
    **{number: name.lower() for name, number in TensorProto.DataType.items()},
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
}
TYPE_NUMBERS = {name: number for number, name in TYPE_NAMES.items()}
READERS = {
    "tensor_type": (TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def read_value(path, declared):
    """An array, a list of them for a sequence, or None for an absent optional."""
    message, convert = READERS[declared.type.WhichOneof("value") or "tensor_type"]
    return convert(message.FromString(path.read_bytes()))


def read_data_sets(folder, kind, ports):
    data_sets = sorted(folder.glob("test_data_set_*"), key=lambda p: int(p.name.split("_")[-1]))
    assert data_sets, f"{folder} holds no data sets"
    for each in data_sets:
        assert len(list(each.glob(f"{kind}_*.pb"))) == len(ports), f"{each} lacks or has too many"
    return [
        [read_value(each / f"{kind}_{index}.pb", port) for index, port in enumerate(ports)]
        for each in data_sets
    ]


def encode(value):
    if value is None or isinstance(value, list):
        return value and [encode(item) for item in value]
    tensor = numpy_helper.from_array(value)
    is_text = tensor.data_type == TensorProto.STRING
    data = value.ravel().tolist() if is_text else base64.b64encode(tensor.raw_data).decode()
    return {"type": TYPE_NAMES[tensor.data_type], "dims": list(tensor.dims), "data": data}


def decode(value):
    if value is None or isinstance(value, list):
        return value and [decode(item) for item in value]
    if value["type"] == "string":
        return np.array(value["data"], object).reshape(value["dims"])
    number, data = TYPE_NUMBERS[value["type"]], base64.b64decode(value["data"])
    return numpy_helper.to_array(TensorProto(data_type=number, dims=value["dims"], raw_data=data))


def right_elements(actual, expected):
    if "float" not in expected.dtype.name:
        return actual == expected
    is_16_bit = expected.dtype in (np.float16, ml_dtypes.bfloat16)
    relative, absolute = (1e-2, 1e-2) if is_16_bit else (1e-3, 1e-5)
    wide = (actual.astype(np.float64), expected.astype(np.float64))
    return np.isclose(*wide, rtol=relative, atol=absolute, equal_nan=True)


def mismatch(actual, expected):
    """How a value differs from the one expected, or None."""
    if type(actual) is not type(expected):
        return f"is {type(actual).__name__}, expected {type(expected).__name__}"
    if expected is None:
        return None
    if isinstance(expected, list):
        if len(actual) != len(expected):
            return f"has {len(actual)} items, expected {len(expected)}"
        faults = enumerate(map(mismatch, actual, expected))
        return next((f"item {index} {fault}" for index, fault in faults if fault), None)
    if actual.dtype != expected.dtype:
        return f"has type {actual.dtype} instead of {expected.dtype}"
    if actual.shape != expected.shape:
        return f"has shape {list(actual.shape)} instead of {list(expected.shape)}"
    wrong = np.argwhere(~right_elements(actual, expected))
    if len(wrong) == 0:
        return None
    first = tuple(wrong[0].tolist())
    return (
        f"differs in {len(wrong)} of {expected.size} elements, first at {list(first)}: "
        f"{actual[first]} instead of {expected[first]}"
    )


def load_graph(folder):
    return onnx.load(folder / "model.onnx", load_external_data=False).graph


def describe_model(browser, path):
    if path.stat().st_size > MOST_INLINE_BYTES:
        return {"url": browser.url(path)}
    return {"bytes": base64.b64encode(path.read_bytes()).decode()}


def describe_folder(browser, folder):
    graph = load_graph(folder)
    stored = {tensor.name for tensor in graph.initializer}
    # After the inputs, a data set may override the first few initializers that are inputs too.
    inputs = sorted(graph.input, key=lambda port: port.name in stored)
    inputs = inputs[: len(list(folder.glob("test_data_set_0/input_*.pb")))]
    entries = [entry for tensor in graph.initializer for entry in tensor.external_data]
    files = sorted({entry.value for entry in entries if entry.key == "location"})
    return {
        "model": describe_model(browser, folder / "model.onnx"),
        "externalData": [{"path": name, "data": browser.url(folder / name)} for name in files],
        "inputNames": [port.name for port in inputs],
        "dataSets": encode(read_data_sets(folder, "input", inputs)),
    }


def judge(folder, answer):
    """The outcome and its message."""
    ports = load_graph(folder).output
    data_sets = zip(answer["outputs"], read_data_sets(folder, "output", ports), strict=False)
    for number, (outputs, wanted) in enumerate(data_sets):
        for port, actual, expected in zip(ports, outputs, wanted, strict=True):
            if fault := mismatch(decode(actual), expected):
                return "wrong", f'test_data_set_{number}: output "{port.name}" {fault}'
    if refusal := answer["refusal"]:
        return "refused" if refusal["name"] == "TenonError" else "crashed", refusal["message"]
    return "passed", ""


def run_folders(browser, folders, options):
    """The result for each test directory, as `tenon test --json` gives it.

    An error that is not the package's own has the outcome `crashed`. `nodes` is `session.nodes`.
    """
    results = []
    for start in range(0, len(folders), FOLDERS_PER_CALL):
        batch = folders[start : start + FOLDERS_PER_CALL]
        values = ([describe_folder(browser, folder) for folder in batch], options, list(KEEPER))
        answers = browser.call("harness/folders.js", "runFolders", *values, keeps_page=start > 0)
        for folder, answer in zip(batch, answers, strict=True):
            outcome, message = judge(folder, answer)
            verdict = {"passed": outcome == "passed", "outcome": outcome, "message": message}
            results.append({"name": str(folder), **verdict, "nodes": answer["nodes"]})
    return results
