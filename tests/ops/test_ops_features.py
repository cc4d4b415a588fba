"""The operators of ai.onnx.ml that prepare features, and strings in those that move data."""

import numpy as np
from onnx import numpy_helper

from ops_cases import case, f32, floats, given, graph_case, grid, i64, integers, ml, small, suite

NUMBERS = (np.float32, np.float64, np.int32, np.int64)
WORDS = ["pear", "", "äpfel", "fig", "pear\0s"]


def words(*shape, seed=0):
    return np.array(WORDS, object)[integers(*shape, low=0, high=len(WORDS) - 1, seed=seed)]


@suite
def test_scaling_and_filling():
    for dtype in NUMBERS:
        for shape in ((3, 4), (4,)):
            x = small(*shape, dtype=dtype)
            yield ml("Scaler", x, offset=[1.0, 2.0, -3.0, 0.5], scale=[0.5, 2.0, 1.0, -1.0])
            yield ml("Scaler", x, offset=[1.5], scale=[3.0])
            for norm in ("MAX", "L1", "L2"):
                yield ml("Normalizer", x, norm=norm)
    yield ml("Normalizer", np.zeros((2, 3), np.float32), norm="L2")
    yield ml("Binarizer", floats(3, 4), threshold=0.25)
    gaps = np.where(floats(3, 4) > 0, np.nan, floats(3, 4, seed=1)).astype(np.float32)
    for filling in ([7.0], [1.0, 2.0, 3.0, 4.0]):
        yield ml("Imputer", gaps, imputed_value_floats=filling, replaced_value_float=np.nan)
    yield ml(
        "Imputer",
        small(3, 4, dtype=np.float32),
        imputed_value_floats=[9.0],
        replaced_value_float=0.0,
    )
    yield ml(
        "Imputer",
        i64(1, 2**40).reshape(1, 2),
        imputed_value_int64s=[5, 2**50],
        replaced_value_int64=2**40,
    )
    yield ml(
        "Scaler",
        floats(2, 3),
        offset=[1.0, 2.0],
        scale=[1.0, 2.0],
        refusal="has 2 values, but X has 3",
    )
    yield ml("Imputer", floats(2, 3), refusal="imputed_value_floats has 0 values")


@suite
def test_picking_columns():
    for x in (floats(3, 5), floats(5), small(2, 3, 5, dtype=np.int64), words(3, 5)):
        yield ml("ArrayFeatureExtractor", x, i64(4, 0, 0))
        yield ml("ArrayFeatureExtractor", x, i64(1, 2).reshape(2, 1), stored=(1,))
    for index in (5, -1):
        yield ml("ArrayFeatureExtractor", floats(3, 5), i64(index), refusal="out of range")
    parts = (floats(3, 2), floats(3, 4), floats(3, 1))
    yield ml("FeatureVectorizer", *parts, inputdimensions=[2, 3, 2])
    yield ml("FeatureVectorizer", small(4, dtype=np.int64), inputdimensions=[4])
    yield ml("FeatureVectorizer", *parts, inputdimensions=[2], refusal="inputdimensions")


@suite
def test_encoders():
    lists = {
        "strings": (WORDS[:4], words(2, 9)),
        "int64s": ([3, -1, 2**40, 0], i64(0, 1, 2, 3, -1, 2**40, 2**40 + 1, -(2**63))),
        "floats": ([0.5, np.nan, -2.0, 0.0], f32(0.5, -0.0, np.nan, -np.nan, 2, -2, np.inf)),
    }
    for pair in grid(keys=lists, values=lists):
        attributes = {f"{role}_{kind}": lists[kind][0] for role, kind in pair.items()}
        yield ml("LabelEncoder", lists[pair["keys"]][1], **attributes, other_opset=4)
    defaults = {"default_int64": 9, "default_string": "none"}
    for x in (words(7), i64(0, 3, 4, -1)):
        yield ml("LabelEncoder", x, classes_strings=WORDS[:4], **defaults)
        yield ml("CategoryMapper", x, cats_strings=WORDS[:4], cats_int64s=[3, 9, -1, 4], **defaults)
    for count in (1, 2, 3, 1000):
        keys = np.random.default_rng(count).permutation(3 * count)[:count]
        x = np.arange(-1, 3 * count + 1)
        yield ml("LabelEncoder", x, keys_int64s=keys, values_int64s=keys * 7, other_opset=2)
    typed = {
        "keys_tensor": np.int16([4, -5]),
        "values_tensor": np.int32([1, 2]),
        "default_tensor": np.int32([8]),
    }
    typed = {name: numpy_helper.from_array(x) for name, x in typed.items()}
    yield ml(
        "LabelEncoder",
        np.int16([-5, 0, 4]),
        **typed,
        other_opset=4,
        oracle=given(np.int32([2, 8, 1])),
    )
    for x in (i64(5, 7, 0), f32(5.5, 7, -1), small(2, 3, dtype=np.float64)):
        yield ml("OneHotEncoder", x, cats_int64s=[7, -1, 5])
    yield ml("OneHotEncoder", words(2, 5), cats_strings=WORDS[:3])
    yield ml("OneHotEncoder", i64(5, 6), cats_int64s=[5], zeros=0, refusal="known categories")
    two = {"keys_int64s": [1, 2], "other_opset": 2}
    yield ml("LabelEncoder", i64(1), **two, values_int64s=[1], refusal="2 keys, but 1 values")
    yield ml("LabelEncoder", f32(1), **two, values_int64s=[1, 2], refusal="its keys are int64")
    yield ml(
        "LabelEncoder", i64(1), **two, keys_floats=[1.0], values_int64s=[1, 2], refusal="has both"
    )


@suite
def test_strings_are_moved_and_compared():
    x = words(3, 4)
    yield case("Equal", x, words(4, seed=1))
    yield case("Equal", x, words(4, seed=1), stored=(1,))
    yield case("Concat", x, words(2, 4), axis=0, stored=(1,))
    yield case("Gather", x, i64(2, -1), axis=1)
    yield case("Transpose", x)
    yield case("Split", x, axis=1, num_outputs=2, outputs=2)
    yield case("Tile", x, i64(2, 1))
    yield case("Where", floats(3, 4) > 0, x, words(3, 4, seed=1))
    yield case("Compress", x, np.array([True, False, True]), axis=0)
    yield case("ScatterND", x, i64(1).reshape(1, 1), words(1, 4))
    yield case("Pad", words(2), i64(1, 0), oracle=given(np.array(["", *words(2)], object)))
    yield graph_case(
        'c = Constant<value_strings = ["fig", "new"]>(); y = Concat<axis = 0>(x0, c)', words(2)
    )


@suite
def test_nothing_computes_with_the_numbers_of_strings():
    x = words(4)
    refusal = "cannot be strings"
    for operator in ("Add", "Less", "Max", "MatMul"):
        yield case(operator, x, x, refusal=refusal)
    for operator in ("ReduceMax", "Neg", "ArgMax"):
        yield case(operator, x, refusal=refusal)
    yield case("Reshape", floats(4), x, refusal=refusal)
    yield case("Gather", floats(4), x, refusal=refusal)
    yield case("ScatterElements", x, i64(0), words(1), reduction="add", refusal=refusal)
