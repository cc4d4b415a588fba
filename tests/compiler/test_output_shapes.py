"""The types and shapes that a session gives for outputs that its model does not describe."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from library import Error, Session, ValueInfo, api, filled
from support import CPU, DEPS, parse_model, random_floats

pytestmark = pytest.mark.library


def described(session, index=0):
    """The output's dimensions, each a size, a name or None; or None for an unknown rank."""
    info = filled(ValueInfo, api().session_get_output, session.handle, index)
    dims = [
        info.shape[axis] if info.shape[axis] >= 0 else info.dim_names[axis].decode() or None
        for axis in range(info.rank)
    ]
    return dims if info.rank >= 0 else None


def type_of(session, index=0):
    info = filled(ValueInfo, api().session_get_output, session.handle, index)
    return info.type, info.is_sequence


def ints(*values):
    return np.array(values, np.int64)


NUMBERS = {f"n{n}": ints(n) for n in (0, 1, 2, 3, 31, 32, 77, 512, 700, 1000000)}
WEIGHTS = {
    **NUMBERS,
    "minus": ints(-1),
    "blocks": ints(-1, 32),
    "table": random_floats(1000, 3),
    "w": random_floats(3, 5),
    "filters": random_floats(8, 3, 3, 3),
    "yes": True,
    "zero": 0,
    "one": 1,
}
ROWS = "n = Shape<end = 1>(x) "
CUT = "Slice(x, n0, {})".format


def branches(condition, first, second):
    return f"""y = If({condition}) <then_branch = t () => (float[] a) {{ a = {first} }},
                                    else_branch = e () => (float[] b) {{ b = {second} }}>"""


X = "float[N, 3] x"
IMAGE = "float[B, 3, H, W] x"
CASES = {
    "fixed": ("float[2, 3] x", "y = MatMul(x, w)", [2, 5]),
    "scalar": (X, "y = ReduceSum<keepdims = 0>(x)", []),
    "named": (X, "y = MatMul(x, w)", ["N", 5]),
    "unnamed": ("float[?, 3] x", "y = MatMul(x, w)", [None, 5]),
    "swapped": ("float[A, B] x", "y = Transpose(x)", ["B", "A"]),
    "product": ("float[A, B, 2] x", "y = Flatten<axis = 2>(x)", [None, 2]),
    "padded_conv": (IMAGE, "y = Conv<pads = [1, 1, 1, 1]>(x, filters)", ["B", 8, "H", "W"]),
    "strided_conv": (IMAGE, "y = Conv<strides = [2, 2]>(x, filters)", ["B", 8, None, None]),
    "at_most_512": (X, f"y = {CUT('n512')}", [None, 3]),
    "at_most_a_million": (X, f"y = {CUT('n1000000')}", [None, 3]),
    "at_most_1": (X, f"y = {CUT('n1')}", [None, 3]),
    "at_least_2": (X, ROWS + "m = Max(n, n2) y = ConstantOfShape(m)", [None]),
    "ceil": (X, ROWS + "s = Add(n, n31) m = Div(s, n32) y = ConstantOfShape(m)", [None]),
    "rounded_up": (
        X,
        ROWS + "s = Add(n, n31) d = Div(s, n32) m = Mul(d, n32) y = ConstantOfShape(m)",
        [None],
    ),
    "multiples_of_32": (
        "float[N] x",
        ROWS + "r = Reshape(x, blocks) y = Reshape(r, n)",
        ["N"],
    ),
    "blocks_of_32": ("float[N] x", "y = Reshape(x, blocks)", [None, 32]),
    "limited": (X, ROWS + "p = Slice(table, n0, n) y = Add(x, p)", ["N", 3]),
    "cut_below_the_limit": (
        X,
        ROWS + "p = Slice(table, n0, n) s = Add(x, p) y = Slice(s, n0, n700)",
        [None, 3],
    ),
    "one_size_apart": (
        X,
        ROWS + "c = Equal(n, n77) m = Where(c, n1, n) y = ConstantOfShape(m)",
        [None],
    ),
    "exported_expand": (
        X,
        "s = Shape(x) c = Equal(s, minus) m = Where(c, n1, s) y = Expand(x, m)",
        ["N", 3],
    ),
    "broadcast": (X + ", float[M, 3] z", "y = Add(x, z)", [None, 3]),
    "tied": (X + ", float[?, 2] z", "y = Concat<axis = 1>(x, z)", [None, 5]),
    "difference": (X + ", float[M] z", ROWS + "y = Slice(z, n, n1000000)", [None]),
    "if_on_a_size": (X, ROWS + "c = Equal(n, n77)" + branches("c", "Neg(x)", "Neg(w)"), [None] * 2),
    "if_with_ranks": (
        X,
        ROWS + "c = Equal(n, n77)" + branches("c", "Reshape(x, minus)", "Neg(x)"),
        None,
    ),
    "if_alike": (X + ", bool c", branches("c", "Neg(x)", "Abs(x)"), ["N", 3]),
    "if_constant": (X, branches("yes", "Transpose(x)", "Reshape(x, minus)"), [3, "N"]),
    "squeeze_any": (IMAGE, "c = Conv(x, filters) y = Squeeze(c)", None),
    "count": ("float[4, 3] x", "found = NonZero(x) y = Transpose(found)", [None, 2]),
    "shape_from_data": (X + ", int64[3] s", "r = Reshape(x, s) y = Relu(r)", [None] * 3),
    "sizes_from_data": (
        X + ", int64[3] s",
        "r = Reshape(x, s) n = Shape(r) m = Slice(n, n1, n3) y = ConstantOfShape(m)",
        [None] * 2,
    ),
    "if_on_data": (
        "float[4, 3] x, int64[1] k",
        "v = Slice(x, n0, k) n = Size(v) c = Less(zero, n)" + branches("c", "Neg(x)", "Neg(w)"),
        [None] * 2,
    ),
    "rank_from_data": (X + ", int64[K] s", "y = Reshape(x, s)", None),
    "beside_a_read_back": (X + ", int64[1] k", "v, i = TopK(x, k) y = Neg(x) z = Neg(v)", ["N", 3]),
    "range_from_data": ("int64 x", "y = Range(zero, x, one)", [None]),
    "unknown_input": ("float[] x", "y = Neg(x)", None),
    "never_runs": (X, "y = MatMul(x, table)", None),
    "loop": (
        X,
        """y = Loop(one, yes, x) <body = b (int64 i, bool c, float[] v) => (bool on, float[] u) {
            on = Identity(c) u = Concat<axis = 0>(v, v) }>""",
        None,
    ),
    "high_rank": (
        X,
        "u = Unsqueeze(x, eight) t = Transpose(u) y = Flatten<axis = 1>(t)",
        [3, "N"],
    ),
}


def model_of(inputs, body, output="float[] y", **weights):
    text = f"g ({inputs}) => ({output}) {{ {body} }}"
    model = parse_model(text, {**WEIGHTS, "eight": np.arange(8), **weights})
    if output == "float[] y":
        model.graph.output[0].ClearField("type")
    return model


@pytest.mark.parametrize(("inputs", "body", "expected"), CASES.values(), ids=CASES)
def test_only_what_holds_in_every_run_is_claimed(inputs, body, expected):
    session = Session(model_of(inputs, body), CPU, extra_outputs=["z"] * ("z = " in body))
    assert described(session) == expected
    assert session.stats().plans_made == 0


def test_declared_dimensions_stand_and_blank_ones_are_filled():
    model = model_of("float[N, M, 3] x", "y = MatMul(x, w)", "float[rows, ?, ?] y")
    assert described(Session(model, CPU)) == ["rows", "M", 5]
    model = model_of(X, "y = MatMul(x, w)", "float[?, ?, ?] y")
    assert described(Session(model, CPU)) == [None] * 3


def test_extra_outputs_get_their_types_and_shapes():
    body = "best = ArgMax<axis = 1>(x) parts = SplitToSequence(x) y = Neg(x)"
    session = Session(model_of(X, body), CPU, extra_outputs=["best", "parts"])
    assert [type_of(session, at) for at in range(3)] == [
        (TensorProto.FLOAT, False),
        (TensorProto.INT64, False),
        (TensorProto.FLOAT, True),
    ]
    assert [described(session, at) for at in range(3)] == [["N", 3], ["N", 1], None]


def test_initializer_that_a_run_may_override_decides_nothing():
    model = model_of("float[6] x, int64[2] s", "y = Reshape(x, s)", s=ints(2, 3))
    assert described(Session(model, CPU)) == [None, None]


def test_threads_may_ask_while_others_run(monkeypatch):
    model = model_of(X, ROWS + "p = Slice(table, n0, n) y = Add(x, p)")
    with monkeypatch.context() as patch:  # so that making a session does not ask already
        patch.setattr(api(), "session_output_count", lambda _: 0)
        sessions = [Session(model, CPU) for _ in range(20)]

    def work(job):
        session, rows = job
        if rows % 2:
            return described(session) == ["N", 3]
        session.output_names = ["y"]
        x = random_floats(rows, 3)
        return np.array_equal(session.run({"x": x})["y"], x + WEIGHTS["table"][:rows])

    with ThreadPoolExecutor(4) as pool:
        assert all(
            pool.map(work, [(session, rows) for session in sessions for rows in range(1, 5)])
        )


def stripped(folder, frees_inputs):
    """An operator test without its outputs' shapes, and the sizes of its new dimensions."""
    model, sizes = onnx.load(folder / "model.onnx"), {}
    for output in model.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    for value in model.graph.input if frees_inputs else ():
        tensor = value.type.tensor_type
        for dim in tensor.shape.dim if len(tensor.shape.dim) > 1 else ():
            if dim.dim_value > 1:
                sizes[f"d{dim.dim_value}"] = dim.dim_value
                dim.dim_param = f"d{dim.dim_value}"
    return model, sizes


@pytest.mark.parametrize("frees_inputs", [False, True], ids=["fixed", "free"])
def test_claims_agree_with_the_outputs_of_onnxs_operator_tests(frees_inputs):
    folders = sorted((DEPS / "node-tests-1.24.0").glob("test_*"))[::5]
    claims = 0
    for folder in folders:
        model, sizes = stripped(folder, frees_inputs)
        try:
            session = Session(model, CPU)
        except Error:
            continue
        for index, output in enumerate(model.graph.output):
            dims = described(session, index)
            if dims is not None and output.type.HasField("tensor_type"):
                real = onnx.load_tensor(folder / "test_data_set_0" / f"output_{index}.pb").dims
                assert len(dims) == len(real), folder.name
                known = [(sizes.get(dim, dim), size) for dim, size in zip(dims, real, strict=True)]
                assert all(dim in (None, size) for dim, size in known), folder.name
                claims += None not in dims
    assert claims > len(folders) // 3
