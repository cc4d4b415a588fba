"""External data that the host reads on demand, through tenon_external_data.read."""

import ctypes

import numpy as np
import pytest
from onnx import TensorProto
from onnx.external_data_helper import set_external_data

import library
from c_api import ExternalData, Reader
from library import Session
from ops_cases import bools, integers
from support import CPU, WEBGPU, onnxruntime_outputs, parse_model, random_floats

pytestmark = [
    pytest.mark.library,
    pytest.mark.parametrize("where", [CPU, WEBGPU], ids=lambda provider: provider.id),
]

X = random_floats(3, 128)
MATRIX = random_floats(128, 128) / 8
SCALES = np.abs(random_floats(128)) / 500
# The nodes that make y from x, and their weights.
GRAPHS = {
    "plain": ("y = MatMul(x, w)", {"w": MATRIX}),
    "transposed": ("t = Transpose(w) y = Gemm<transB = 1>(x, t)", {"w": MATRIX}),
    "shared": ("p = MatMul(x, w) t = Transpose(w) y = MatMul(p, t)", {"w": MATRIX}),
    "half": ("f = Cast<to = 1>(w) y = MatMul(x, f)", {"w": MATRIX.astype(np.float16)}),
    "quantised": (
        "f = DequantizeLinear(w, scales) y = MatMul(x, f)",
        {"w": integers(128, 128, dtype=np.int8), "scales": SCALES},
    ),
    "nibbles": (
        "y = com.microsoft.MatMulNBits<K = 128, N = 128, bits = 4, block_size = 128>(x, w, scales)",
        {"w": integers(128, 1, 64, dtype=np.uint8), "scales": SCALES},
    ),
    "small": (
        "r = Reshape(x, shape) y = Mul(r, factor)",
        {"shape": np.int64([-1, 6]), "factor": np.float32(3)},
    ),
    "one element": (
        "row = Gather(w, at) one = Gather(row, at) y = Mul(x, one)",
        {"w": MATRIX, "at": np.int64(77)},
    ),
    "sizes": (
        "shape = Gather(w, at) y = Reshape(x, shape)",
        {"w": np.tile(np.int64([6, 64]), (1000, 1)), "at": np.int64(999)},
    ),
    "indices": ("y = Gather<axis = 1>(x, w)", {"w": integers(2000, low=-128, high=127)}),
    "bools": ("y = Where(w, x, other)", {"w": bools(20, 3, 128), "other": np.float32(0)}),
    "output": ("y = Identity(w)", {"w": MATRIX}),
}


class File:
    """Holds the weights of `model` at odd offsets from `start`, and notes what is read."""

    def __init__(self, nodes, weights, start=0):
        opsets = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
        text = f"{opsets} g (float[N, 128] x) => (float[] y) {{ {nodes} }}"
        self.whole, self.model = parse_model(text, weights), parse_model(text, weights)
        self.start, self.contents, self.reads, self.fails = start, b"", [], False
        for tensor in self.model.graph.initializer:
            self.contents += b"\xff"
            set_external_data(tensor, "data", start + len(self.contents), len(tensor.raw_data))
            self.contents += tensor.raw_data
            tensor.ClearField("raw_data")
            assert tensor.data_location == TensorProto.EXTERNAL

    def read(self, user, offset, destination, size):
        self.reads.append(size)
        part = self.contents[offset - self.start :][:size] if offset >= self.start else bytes(size)
        ctypes.memmove(destination, part, len(part))
        return user == 42 and len(part) == size and not self.fails

    def session(self, where, missing=0):
        size = self.start + len(self.contents) - missing
        data = ExternalData(b"data", None, size, Reader(self.read), 42)
        return Session(self.model, where, files=[data])

    def check(self, session, x=X):
        [expected] = onnxruntime_outputs(self.whole, {"x": x})
        np.testing.assert_allclose(session.run({"x": x})["y"], expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("graph", GRAPHS)
def test_weights_from_a_reader_give_the_right_result(graph, where):
    file = File(*GRAPHS[graph])
    file.check(file.session(where))


def test_a_large_weight_is_read_for_a_plan_and_not_for_each_run(where):
    file = File(*GRAPHS["plain"], start=5 << 30)
    session = file.session(where)
    assert sum(file.reads) < MATRIX.nbytes / 8
    file.check(session)
    assert file.reads.count(MATRIX.nbytes) == 1
    file.reads.clear()
    file.check(session, -X)
    assert file.reads == []


def test_a_reader_that_fails_is_named_and_may_be_tried_again(where):
    file = File(*GRAPHS["quantised"])
    file.fails = True
    with pytest.raises(library.Error, match='the external data "data" cannot be read'):
        file.session(where)
    file.fails = False
    session = file.session(where)
    file.fails = True
    with pytest.raises(library.Error, match='the external data "data" cannot be read'):
        session.run({"x": X})
    file.fails = False
    file.check(session)


def test_nothing_is_read_past_the_stated_size(where):
    with pytest.raises(library.Error, match="the file is truncated"):
        File(*GRAPHS["plain"]).session(where, missing=1)


def test_constants_that_repeat_the_same_bytes_are_refused_past_a_limit(where):
    file = File("y = Where(w0, x, x)", {"w0": np.zeros((2**20, 1, 1), bool)})
    for number in range(1, 300):
        file.model.graph.initializer.append(file.model.graph.initializer[0])
        file.model.graph.initializer[-1].name = f"w{number}"
    with pytest.raises(library.Error, match="repeat more than 256 MiB of external data"):
        file.session(where)
    assert sum(file.reads) < 258 * 2**20
