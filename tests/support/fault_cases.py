"""Nodes with one input that can hold a fault: an index, a length or a divisor out of range."""

from dataclasses import dataclass, replace

import numpy as np
import onnx

from ops_cases import Case, case, f32, floats, i64, integers, microsoft
from support import onnxruntime_outputs, write_case

WILD = [2**31 - 1, -(2**31), 2**32 + 1, -(2**40), 2**63 - 1, -(2**63)]
X = floats(4, 5)
IMAGES = floats(2, 2, 4, 4)
HEADS = floats(1, 1, 4, 4)


@dataclass
class Fault:
    good: Case
    operand: int
    values: list  # any of which is a fault in the operand's last element

    def build(self):
        """The model, whose first node is named `culprit`, and inputs that are right."""
        model, feed = self.good.build()
        model.graph.node[0].name = "culprit"
        return model, feed

    def bad_feeds(self):
        _, feed = self.build()
        for value in self.values:
            operand = self.good.operands[self.operand].copy()
            operand.flat[-1] = value
            yield {**feed, f"x{self.operand}": operand}


def i32(*values):
    return np.array(values, np.int32)


def grouped(length, past, last, total, counts=None):
    """GroupQueryAttention with one head of size 16."""
    new, cache = floats(len(last), length, 16), floats(len(last), 1, past, 16)
    later = [] if counts is None else [None] * 9 + [counts]
    operands = new, new, new, cache, cache, last, np.int32(total), *later
    return microsoft(
        "GroupQueryAttention", *operands, num_heads=1, kv_num_heads=1, outputs=3, stored=(6,)
    )


def recurrent(operator, gates):
    weights = floats(1, 2 * gates, 2)
    return case(operator, floats(4, 2, 2), weights, weights, None, i32(4, 1), hidden_size=2)


def followed_by(first, text):
    """The case, and then a node that reads its result as `first`."""
    model, _ = first.build()
    model.graph.node[0].output[0] = "first"
    return replace(first, nodes=[model.graph.node[0], onnx.parser.parse_node(text)])


ROTARY = floats(1, 2, 8), i64([0, 4]), floats(5, 4), floats(5, 4, seed=1)
EMBEDDING = i32([0, 3]), None, X, X, None, X[0], X[1]
FAULTS = {
    "Gather": Fault(case("Gather", X, i64(-4, 3)), 1, [4, -5, *WILD]),
    "Gather_int32": Fault(
        case("Gather", X, i32(0, -5), axis=1, stored=(0,)), 1, [5, -6, *WILD[:2]]
    ),
    "Gather_sliced": Fault(
        followed_by(
            case("Gather", X, i64(1, 2, 3), opset=9), "y = Slice<starts = [0], ends = [1]>(first)"
        ),
        1,
        [4],
    ),
    "GatherElements": Fault(case("GatherElements", X, i64([0, -4, 3])), 1, [4, -5, *WILD]),
    "GatherND": Fault(case("GatherND", X, i64([3, -5], [0, 4])), 1, [5, -6, *WILD]),
    "ScatterElements": Fault(
        case("ScatterElements", X, i64([-4, 3]), f32([7, 8])), 1, [4, -5, *WILD]
    ),
    "ScatterND": Fault(
        case("ScatterND", X, i64([3, -5], [0, 4]), f32(7, 8), reduction="add"), 1, [5, -6, *WILD]
    ),
    "TensorScatter": Fault(
        case("TensorScatter", floats(2, 4, 3), floats(2, 2, 3), i64(0, 2), opset=24),
        2,
        [3, -1, *WILD],
    ),
    "TensorScatter_empty_update": Fault(
        case("TensorScatter", floats(2, 4, 3), floats(2, 0, 3), i64(0, 4), opset=24), 2, [5, -1]
    ),
    "TensorScatter_empty_cache": Fault(
        case("TensorScatter", floats(2, 0, 3), floats(2, 0, 3), i64(0, 0), opset=24), 2, [1, -1]
    ),
    "TensorScatter_circular": Fault(
        case(
            "TensorScatter", floats(2, 4, 3), floats(2, 2, 3), i64(3, 9), opset=24, mode="circular"
        ),
        2,
        [-1],
    ),
    "MaxUnpool": Fault(
        case("MaxUnpool", floats(1, 1, 2), i64([[0, 3]]), kernel_shape=[2], strides=[2]), 1, [4, -1]
    ),
    "RoiAlign": Fault(
        case("RoiAlign", IMAGES, f32([0, 0, 2, 2], [1, 1, 3, 3]), i64(0, 1), sampling_ratio=2),
        2,
        [2, -1, 2**32],
    ),
    "ReverseSequence": Fault(case("ReverseSequence", X, i64(0, 1, 2, 3, 4)), 1, [5, -1, *WILD]),
    "LSTM": Fault(recurrent("LSTM", 4), 4, [5, -1]),
    "GRU": Fault(recurrent("GRU", 3), 4, [5, -1]),
    "Div": Fault(case("Div", i32([7, 8], [9, -3]), i32(2, -3)), 1, [0]),
    "Div_uint8": Fault(case("Div", np.uint8([7, 8, 9]), np.uint8([2, 3, 4])), 1, [0]),
    "Mod": Fault(case("Mod", i32(7, -8), i32(2, 3)), 1, [0]),
    "Attention": Fault(
        case("Attention", HEADS, HEADS, HEADS, None, None, None, i64(3), opset=24), 6, [5, -1]
    ),
    "RotaryEmbedding": Fault(microsoft("RotaryEmbedding", *ROTARY), 1, [5, -1]),
    "EmbedLayerNormalization": Fault(
        microsoft("EmbedLayerNormalization", *EMBEDDING, outputs=2), 0, [4, -1]
    ),
    "GroupQueryAttention_full_cache": Fault(grouped(1, 4, i32(1, 3), 4), 5, [4, -1]),
    "GroupQueryAttention_growing": Fault(grouped(1, 4, i32(4), 5), 5, [5, -1]),
    "GroupQueryAttention_prompt": Fault(grouped(3, 0, i32(1), 3), 5, [3, -1]),
    "GroupQueryAttention_chunk": Fault(grouped(2, 6, i32(3), 6, i32(2)), 16, [3, -1]),
    "NegativeLogLikelihoodLoss": Fault(
        case("NegativeLogLikelihoodLoss", X, i64(0, -100, 4, 1), ignore_index=-100), 1, [5]
    ),
    "NonMaxSuppression": Fault(
        case("NonMaxSuppression", floats(1, 3, 4), floats(1, 1, 3), i64(2), f32(0.5)), 3, [2, -1]
    ),
}


def divided_by_a_product():
    """Tiles of a product have padding lanes, whose sums of 0 must not count as divisors."""
    a, b = (integers(*shape, dtype=np.int32, low=1, high=5) for shape in ((5, 3), (3, 7)))
    return followed_by(case("MatMul", a, b), "y = Div(first, first)")


def write_faults(folder):
    """A test directory for each of the inputs. That of a fault's good ones ends in -0."""
    folders = []
    for name, fault in FAULTS.items():
        model, good = fault.build()
        expected = onnxruntime_outputs(model, good)
        for number, feed in enumerate([good, *fault.bad_feeds()]):
            folders.append(write_case(folder / f"{name}-{number}", model, feed, expected))
    return folders


def check_faults(folders_and_results):
    for folder, result in folders_and_results:
        is_good = folder.name.endswith("-0")
        assert result["passed"] == is_good, (folder.name, result)
        assert is_good or 'node "culprit"' in result["message"], (folder.name, result)
