"""If, Loop, Scan and sequences: their values, and the plans and read-backs that they cost."""

from ctypes import c_void_p
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import support
from library import Binding, Context, Error, Session, Tensor, api, array_of, check, created
from support import WEBGPU, check_model, parse_model, random_floats, tenon, write_case

NESTED = """
g (float[N, 4] x, int64 trips) => (float[N, 4] y, float[T] sums) {
    zero = Constant<value = float {0}>()
    scale = Sigmoid(x)
    y, sums = Loop(trips, "", x) <body = step (int64 i, bool going, float[N, 4] state)
        => (bool again, float[N, 4] next, float total) {
        again = Identity(going)
        total = ReduceSum<keepdims = 0>(state)
        is_positive = Greater(total, zero)
        next = If(is_positive) <
            then_branch = down () => (float[N, 4] lower) {
                two = Constant<value = int64 {2}>()
                lower = Loop(two, "", state) <body = inner (int64 j, bool on, float[N, 4] old)
                    => (bool still, float[N, 4] less) {
                    still = Identity(on)
                    less = Sub(old, scale)
                }>
            },
            else_branch = up () => (float[N, 4] higher) {
                step = Cast<to = 1>(i)
                higher = Add(state, step)
            }>
    }>
}"""

COUNTED = """
g (float[200] x, int64 trips) => (float[200] y, float count) {
    start = Constant<value = float {0}>()
    y, count = Loop(trips, "", x, start)
        <body = step (int64 i, bool going, float[200] state, float old)
        => (bool again, float[200] next, float more) {
        one = Constant<value = float {1}>()
        again = Identity(going)
        more = Add(old, one)
        next = Mul(state, x)
    }>
}"""


def test_branches_and_loops_nest_and_see_outer_values(provider):
    feeds = [
        {"x": random_floats(rows, 4) + 1, "trips": np.int64(trips)}
        for rows, trips in ((3, 6), (20, 3), (3, 0))
    ]
    check_model(NESTED, feeds, provider)


def test_a_loop_stops_on_a_condition_from_the_device_while_its_state_grows(provider):
    model = """
    g (float[N] x, bool begin) => (float[M] y) {
        y = Loop("", begin, x) <body = step (int64 i, bool going, float[K] state)
            => (bool again, float[L] next) {
            limit = Constant<value = float {40}>()
            total = ReduceSum(state)
            next = Concat<axis = 0>(state, total)
            last = Squeeze(total)
            again = Less(last, limit)
        }>
    }"""
    check_model(model, [{"x": np.float32([1, 2]), "begin": np.bool_(b)} for b in (1, 0)], provider)


def test_states_that_swap_places_are_moved_at_once(provider):
    model = """
    g (float[2] a, float[2] b, int64 trips) => (float[2] c, float[2] d) {
        c, d = Loop(trips, "", a, b) <body = step (int64 i, bool going, float[2] p, float[2] q)
            => (bool again, float[2] r, float[2] s) {
            again = Identity(going)
            r = Identity(q)
            s = Identity(p)
        }>
    }"""
    check_model(
        model, {"a": np.float32([1, 2]), "b": np.float32([3, 4]), "trips": np.int64(3)}, provider
    )


def test_scan_follows_its_axes_and_directions(provider):
    model = """
    g (float[3] start, float[3, 5] a, float[5, 3] b)
        => (float[3] last, float[3, 5] sums, float[5, 3] products) {
        last, sums, products = Scan<num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [1, 0],
            scan_output_axes = [1, 0], scan_output_directions = [0, 1],
            body = step (float[3] state, float[3] p, float[3] q)
                => (float[3] next, float[3] sum, float[3] product) {
                next = Add(state, p)
                sum = Identity(next)
                product = Mul(next, q)
            }>(start, a, b)
    }"""
    check_model(
        model,
        {"start": random_floats(3), "a": random_floats(3, 5), "b": random_floats(5, 3)},
        provider,
    )


def test_a_sequence_is_built_in_a_loop_and_taken_apart(provider):
    model = """
    g (float[4, 3] x, int64 place)
        => (float[A, B] joined, float[C, D, E] piled, float[F, G] picked, int64 length) {
        rows = SplitToSequence(x)
        trips = SequenceLength(rows)
        none = SequenceEmpty()
        all = Loop(trips, "", none) <body = step (int64 i, bool going, seq(float[]) old)
            => (bool again, seq(float[]) more) {
            again = Identity(going)
            row = SequenceAt(rows, i)
            bent = Tanh(row)
            more = SequenceInsert(old, bent)
        }>
        fewer = SequenceErase(all, place)
        joined = ConcatFromSequence<axis = -1>(fewer)
        piled = ConcatFromSequence<axis = 1, new_axis = 1>(all)
        pair = SequenceConstruct(x, joined)
        picked = SequenceAt(pair, place)
        length = SequenceLength(fewer)
    }""".replace("float[]", "float[P, Q]")
    check_model(
        model, [{"x": random_floats(4, 3), "place": np.int64(p)} for p in (1, -2)], provider
    )


def test_appending_to_a_sequence_leaves_it_as_it_was(provider):
    model = """
    g (float[1] a, float[1] b, float[1] c) => (float[2] p, float[3] q, float[3] r, float[4] s) {
        one = SequenceConstruct(a)
        two = SequenceInsert(one, b)
        left = SequenceInsert(two, c)
        right = SequenceInsert(two, a)
        longer = SequenceInsert(left, b)
        p = ConcatFromSequence<axis = 0>(two)
        q = ConcatFromSequence<axis = 0>(left)
        r = ConcatFromSequence<axis = 0>(right)
        s = ConcatFromSequence<axis = 0>(longer)
    }"""
    feed = {"a": np.float32([1]), "b": np.float32([2]), "c": np.float32([3])}
    check_model(model, feed, provider)


@pytest.mark.parametrize(
    ("nodes", "complaint"),
    [
        ("n = Shape(x)\n y = SequenceConstruct(x, n)", "puts int64 into a sequence of float32"),
        ("s = SequenceConstruct(x)\n y = Relu(s)", "input 0 must be a tensor"),
        ("y = ConcatFromSequence<axis = 0>(x)", "input 0 must be a sequence"),
        (
            "s = SequenceEmpty()\n t = SequenceErase(s)\n y = SequenceLength(t)",
            "outside a sequence of 0",
        ),
        ("y = If(x)", "a subgraph is missing"),
        ("y = Loop(x) <body = b (int64 i) => (int64 j) { j = Identity(i) }>", "do not match"),
        (
            'y = Loop(x, "", x) <body = b (int64 i, bool c, float s) => (bool c, float s) {}>',
            "one integer",
        ),
        (
            "y = If(x) <then_branch = a () => (float z) { z = Unheard(x) },"
            " else_branch = b () => (float w) { w = Unseen(x) }>",
            "Unheard, Unseen",
        ),
    ],
)
def test_faulty_control_flow_is_refused(tmp_path, nodes, complaint):
    x = np.float32([1, 2])
    folder = write_case(
        tmp_path, parse_model(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"), {"x": x}, [x]
    )
    done = tenon("test", folder, *support.CPU.flags, check=False)
    assert done.returncode == 1 and complaint in done.stdout, done.stdout


def test_info_lists_each_node_of_the_subgraphs_once(tmp_path):
    folder = write_case(
        tmp_path, parse_model(COUNTED), {"x": random_floats(200), "trips": np.int64(2)}
    )
    nodes = support.tenon_json("info", folder, *WEBGPU.flags)["nodes"]
    assert [node["op_type"] for node in nodes] == ["Loop", "Identity", "Add", "Mul"]


@pytest.mark.library
def test_a_counted_loop_reuses_one_plan_and_reads_nothing_back():
    context = Context(WEBGPU)
    session = Session(parse_model(COUNTED), context)
    x = np.linspace(0.9, 1.1, 200, dtype=np.float32)
    outputs = session.run({"x": x, "trips": np.int64(50)}, keep_on_device=True)
    assert context.info().downloaded_bytes == 0
    assert context.info().uploaded_bytes < 3 * x.nbytes
    assert session.stats().plans_made <= 3
    np.testing.assert_allclose(np.asarray(outputs["y"]), x.astype(np.float64) ** 51, 1e-5)
    assert np.asarray(outputs["count"]) == 50


@pytest.mark.library
def test_each_run_and_each_iteration_draws_new_random_numbers(provider):
    model = parse_model("""
    g (int64 trips) => (float[T, 8] y) {
        y = Loop(trips, "") <body = step (int64 i, bool going) => (bool again, float[8] drawn) {
            again = Identity(going)
            drawn = RandomUniform<shape = [8], seed = 1.0>()
        }>
    }""")
    first, second = (Session(model, provider) for _ in range(2))
    runs = [
        np.asarray(session.run({"trips": np.int64(3)})["y"]) for session in (first, first, second)
    ]
    assert len(np.unique(runs[:2])) == 2 * 3 * 8
    np.testing.assert_array_equal(runs[0], runs[2])


@pytest.mark.library
def test_a_long_loop_that_uploads_each_iteration_needs_no_more_memory_than_a_short_one():
    model = parse_model("""
    g (float[200] x, int64 trips) => (float[200] y) {
        y = Loop(trips, "", x) <body = step (int64 i, bool going, float[200] old)
            => (bool going, float[200] new) {
            step = Cast<to = 1>(i)
            new = Add(old, step)
        }>
    }""")
    session = Session(model, WEBGPU)
    held = []
    for trips in (100, 2000):
        y = session.run({"x": np.zeros(200, np.float32), "trips": np.int64(trips)})["y"]
        np.testing.assert_array_equal(y, sum(range(trips)))
        held.append(session.context.info().device_bytes + session.context.info().staging_bytes)
    assert held[1] < 2 * held[0]


@pytest.mark.library
@pytest.mark.parametrize("operator", ["Identity", "Neg"])
def test_an_endless_loop_can_be_polled_and_cancelled(provider, operator):
    pending = 1
    model = parse_model(f"""
    g (float[200] x, int64 trips) => (float[200] y) {{
        y = Loop(trips, "", x) <body = step (int64 i, bool going, float[200] old)
            => (bool going, float[200] new) {{ new = {operator}(old) }}>
    }}""")
    session = Session(model, provider)
    x = random_floats(200)
    run = session.start({"x": x, "trips": np.int64(2**62)})
    assert [api().run_poll(run.handle) for _ in range(5)] == [pending] * 5
    api().run_cancel(run.handle)
    with pytest.raises(Error, match="cancelled"):
        check(api().run_poll(run.handle))
    np.testing.assert_array_equal(session.run({"x": x, "trips": np.int64(70)})["y"], x)


@pytest.mark.library
def test_an_output_may_not_be_written_over_an_item_of_an_input():
    model = parse_model("""
    g (seq(float[2]) items) => (float[2] y) { y = ConcatFromSequence<axis = 0>(items) }""")
    item = Tensor.of(random_floats(2))
    items = Tensor(created(api().sequence_create, array_of(c_void_p, [item.handle]), 1))
    outputs = array_of(Binding, [Binding(b"y", item.handle)])
    with pytest.raises(Error, match='"y" shares memory with input "items"'):
        Session(model, support.CPU).start({"items": items}, outputs=outputs, output_count=1)


def test_a_subgraph_may_give_one_value_twice_an_initializer_or_an_outer_value(provider):
    model = """
    g (float[2] x, int64 trips) => (float[2] a, float[2] b, float[2] c, float[2] d, float[T, 2] e) {
        a, b, c, d, e = Loop(trips, "", x, x, x, x)
            <body = step (int64 i, bool going, float[2] p, float[2] q, float[2] r, float[2] s)
            => (bool going, float[2] sum, float[2] sum, float[2] own, float[2] x, float[2] sum)
            <float[2] own = {10, 20}> { sum = Sum(p, q, r, s) }>
    }"""
    x, own = np.float32([1, 2]), np.float32([10, 20])
    sums = [4 * x, 9 * x + own, 19 * x + 3 * own]
    expected = [sums[-1], sums[-1], own, x, np.stack(sums)]
    check_model(model, {"x": x, "trips": np.int64(3)}, provider, expected)


def test_a_local_function_with_subgraphs_may_be_called_twice(provider):
    model = """
    <ir_version: 10, opset_import: ["" : 21, "local" : 1]>
    g (float[N] x, int64 trips) => (float[N] y) {
        half = local.repeat<slope = 0.5>(x, trips)
        y = local.repeat<slope = 3.0>(half, trips)
    }
    <domain: "local", opset_import: ["" : 21]>
    repeat <slope> (start, count) => (last) {
        last = Loop(count, "", start) <body = step (int64 i, bool going, float[N] old)
            => (bool again, float[N] new) {
            again = Identity(going)
            bent = LeakyRelu<alpha : float = @slope>(old)
            new = Add(bent, start)
        }>
    }"""
    feeds = [{"x": random_floats(size), "trips": np.int64(size % 4)} for size in (3, 70, 4)]
    check_model(model, feeds, provider)


def test_a_loop_may_pass_between_providers_in_each_iteration(tmp_path):
    model = parse_model("""
    g (float[N] x, int64 trips) => (float[N] y, double[T, N] all) {
        y, all = Loop(trips, "", x) <body = step (int64 i, bool going, float[N] old)
            => (bool again, float[N] new, double[N] square) {
            again = Identity(going)
            bent = Tanh(old)
            wide = Cast<to = 11>(bent)
            square = Mul(wide, wide)
            narrow = Cast<to = 1>(square)
            new = Add(narrow, x)
        }>
    }""")
    feeds = [{"x": random_floats(size), "trips": np.int64(40)} for size in (3, 100)]
    mixed = support.Provider("mixed", "webgpu", ("--providers", "webgpu,cpu"))
    support.check_case(write_case(tmp_path, model, feeds), mixed)


@pytest.mark.usefixtures("in_tmp_path")
def test_the_tool_reads_prints_writes_and_compares_sequences():
    model = support.save_model("""
    g (seq(float[2]) items, float[2] x)
        => (seq(float[2]) more, seq(float[2]) none, optional(float[2]) maybe, float[2] y) {
        y = Neg(x)
        more = SequenceInsert(items, y)
        none = SequenceEmpty()
        maybe = Optional()
    }""")
    Path("items.pb").write_bytes(numpy_helper.from_list([np.float32([1, 2])]).SerializeToString())
    flags = ("--input", "items=items.pb", "--input", f"x={support.save_array(np.float32([3, 5]))}")
    lines = tenon("run", model, *flags, *support.CPU.flags, "--output-dir", "out").stdout
    assert lines.splitlines()[:4] == [
        "more.0: float32 [2], min 1, max 2, mean 1.5",
        "more.1: float32 [2], min -5, max -3, mean -4",
        "none: empty sequence",
        "maybe: absent",
    ]
    written = {path.name: np.load(path).tolist() for path in Path("out").iterdir()}
    assert written == {"more.0.npy": [1, 2], "more.1.npy": [-3, -5], "y.npy": [-3, -5]}
    assert support.tenon_json("compare", model, *flags)["agree"]
    assert "(sequence of float32 [2]) cannot be made up" in support.refusal("compare", model)


def test_loops_and_branches_that_no_output_needs_are_left_out(tmp_path, provider):
    model = parse_model("""
    g (float[2] x, bool flag) => (float[2] y) {
        long = Loop("", "", x) <body = a (int64 i, bool on, float[2] s) => (bool on, float[2] t) {
            t = Unheard(s)
        }>
        y = If(flag) <
            then_branch = b () => (float[2] u) {
                idle = Loop("", "", long) <body = c (int64 j, bool go, float[2] p)
                    => (bool go, float[2] p) {}>
                u = Neg(x)
            },
            else_branch = d () => (float[2] x) {}>
    }""")
    x = np.float32([1, 2])
    feeds = [{"x": x, "flag": np.bool_(flag)} for flag in (1, 0)]
    support.check_case(write_case(tmp_path, model, feeds, [[-x], [x]]), provider)
    nodes = support.tenon_json("info", tmp_path, *provider.flags)["nodes"]
    unused = [node["op_type"] for node in nodes if node["place"] == "unused"]
    assert unused == ["Loop", "Unheard", "Loop"]
