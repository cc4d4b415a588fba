"""Writes the fuzzers' first inputs, from the tests' own models:  seeds.py FOLDER"""

import hashlib
import importlib
import inspect
import io
import itertools
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from onnx import numpy_helper

import test_reader
import test_repeats
import test_strings
from operator_docs import NODE_TESTS
from random_graphs.generate import generate
from support import CPU, ROOT, parse_model
from test_reader import field

# As in target_run.c.
FIELD_VALUE, FIELD_FAILING = 100, 101
LARGEST_BYTES = 16384
CASES_PER_SUITE = 60
RANDOM_GRAPHS = 600


def bundle(model, feeds):
    """A model and the inputs of its runs, as the target `run` takes them."""
    model = parse_model(model) if isinstance(model, str) else model
    values = [
        numpy_helper.from_array(np.asarray(feed[value.name])).SerializeToString()
        for feed in ([feeds] if isinstance(feeds, dict) else feeds)
        for value in model.graph.input
        if value.name in feed
    ]
    return model.SerializeToString() + b"".join(field(FIELD_VALUE, value) for value in values)


def folder_bundles(parent, stride=1, only="*"):
    for folder in sorted(path.parent for path in parent.glob(f"{only}/model.onnx"))[::stride]:
        files = sorted(folder.glob("*/input_*.pb"))
        values = b"".join(field(FIELD_VALUE, path.read_bytes()) for path in files)
        yield (folder / "model.onnx").read_bytes() + values


def tests_of(name):
    return [test for key, test in vars(importlib.import_module(name)).items() if key[:5] == "test_"]


def suite_bundles():
    for path in sorted((ROOT / "tests" / "ops").glob("test_ops_*.py")):
        for test in tests_of(path.stem):
            cases = list(getattr(test, "make_cases", list)())
            for case in cases[:: len(cases) // CASES_PER_SUITE + 1]:
                yield bundle(*case.build())


def checked_bundles(name):
    """The models that a file's simplest tests give to `check_model`."""
    tests = [test for test in tests_of(name) if "check_model" in test.__code__.co_names]
    with mock.patch(f"{name}.check_model") as check:
        for test in tests:
            if list(inspect.signature(test).parameters) == ["provider"]:
                test(CPU)
    return [bundle(*call.args[:2]) for call in check.call_args_list]


def decoder_bundle():
    """Its layers take turns."""
    steps = ((3, 0), (1, 3))
    feeds = [test_repeats.feed(length, test_repeats.pasts_of(past)) for length, past in steps]
    return bundle(test_repeats.decoder(), feeds)


def map_bundles():
    """Maps as an output, and as an input."""
    labels = 'classlabels_strings = ["a", "b", "c"]'
    yield bundle(test_strings.zip_model(labels, "string"), {"x": np.ones((2, 3), np.float32)})
    model = test_strings.vectorizer("string", 'string_vocabulary = ["a", "b"]')
    parts = map(numpy_helper.from_array, (np.array(["b", "c"], object), np.float64([1, 2])))
    yield model.SerializeToString() + b"".join(
        field(FIELD_VALUE, x.SerializeToString()) for x in parts
    )


def loosened(seed):
    """Without the types of its tensors, so that a mutated input is not simply refused."""
    model = onnx.ModelProto.FromString(seed)
    for value in (*model.graph.input, *model.graph.output):
        value.type.ClearField("tensor_type")
    return model.SerializeToString()


def reader_models():
    reader = test_reader
    yield from map(reader.with_bias_encoded, reader.BIAS_ENCODINGS.values())
    body = "a = local.Twice<s = 4.0>(x)\n b, c = local.Both(a)\n y = local.Bound(b, c)"
    functions = reader.LEAK, reader.TWICE, reader.BOUND, reader.BOTH
    yield reader.with_functions(body, *functions).SerializeToString()
    for location in ("w.bin", "read.bin"):
        yield reader.with_external_weight(location=location, offset=8, length=24)
    for indices in ([0, 5], [[0, 0], [2, 1]]):
        yield reader.with_sparse_weight(indices).SerializeToString()


def tensor_files():
    yield from test_reader.BIAS_ENCODINGS.values()
    for dtype, numbers in test_reader.TYPED_LISTS.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        yield onnx.helper.make_tensor(
            "", element, [3], np.array(numbers, dtype)
        ).SerializeToString()
    for kind in ("sequence", "opt", "cast"):
        yield from (path.read_bytes() for path in sorted(NODE_TESTS.glob(f"*{kind}*/*/*.pb")))


def npy_files():
    types, shapes = ("<f4", ">f8", "<f2", "?", ">i2", "<u8"), ((), (0, 2), (2, 3, 2))
    for code, shape, order, version in itertools.product(types, shapes, "CF", (1, 2, 3)):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones(shape, code, order), (version, 0))
        yield file.getvalue()


def write(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        if 0 < len(seed) <= LARGEST_BYTES:
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    return sorted(folder.iterdir())


def main(folder):
    graphs = [*checked_bundles("test_control_flow"), *checked_bundles("test_passes")]
    graphs += [
        decoder_bundle(),
        *map_bundles(),
        *folder_bundles(ROOT / "tests" / "cases"),
        *reader_models(),
    ]
    operators = [*folder_bundles(NODE_TESTS), *suite_bundles()]
    write(folder / "model", graphs + operators[::20])
    write(folder / "tensor", tensor_files())
    write(folder / "npy", npy_files())
    graphs += [bundle(case.model(), case.feeds) for case in map(generate, range(RANDOM_GRAPHS))]
    runs = graphs + [loosened(seed) for seed in graphs[::3] + operators]
    write(folder / "run", (seed + field(FIELD_FAILING, 0) for seed in runs))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
