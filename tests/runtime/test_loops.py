"""Loops are linear: what they plan, allocate and move is counted here, and bench/loops.py times it.

The rest checks what makes them so: shared sequences, chunks of scan outputs and updates in place.
"""

import numpy as np
import pytest

import support
from library import Context, Session
from loops import FORMS, floats, listing, over_rows, rows, summing
from support import WEBGPU, check_model, onnxruntime_outputs, parse_model, write_case

SHORT, LONG = 12, 120


def run_checked(form, count, where):
    """A new session, after one run."""
    session = Session(form.model, where)
    inputs = form.inputs(count)
    (output,) = session.run(inputs).values()
    np.testing.assert_allclose(output, onnxruntime_outputs(form.model, inputs)[0], 1e-4, 1e-4)
    return session


@pytest.mark.library
@pytest.mark.parametrize("name", FORMS)
def test_a_longer_loop_makes_no_more_plans_and_reads_back_only_its_output(name, provider):
    short, long = (run_checked(FORMS[name], count, provider) for count in (SHORT, LONG))
    assert long.stats().plans_made == short.stats().plans_made < SHORT
    inputs = FORMS[name].inputs(LONG)
    (output,) = onnxruntime_outputs(FORMS[name].model, inputs)
    info = long.context.info()
    assert info.downloaded_bytes <= output.nbytes + LONG // 2  # error words, now and then
    assert info.uploaded_bytes <= 2 * sum(x.nbytes for x in inputs.values()) + 64 * LONG


@pytest.mark.library
def test_a_scan_output_takes_few_buffers_on_a_gpu():
    short, long = (run_checked(FORMS["scan"], n, Context(WEBGPU)) for n in (200, 2000))
    assert long.context.info().buffers_created <= short.context.info().buffers_created + 4


def run_within(folder, form, count, limit):
    case = write_case(folder, form.model, form.inputs(count))
    return support.tenon("test", case, *support.CPU.flags, "--memory-limit", limit, check=False)


def test_a_long_scan_needs_little_more_than_twice_its_result(tmp_path):
    assert run_within(tmp_path, FORMS["scan"], 50_000, "450K").returncode == 0
    assert "past the memory limit" in run_within(tmp_path, FORMS["scan"], 50_000, "150K").stdout


def test_the_memory_limit_counts_the_items_that_a_sequence_still_holds(tmp_path):
    assert run_within(tmp_path, FORMS["queue"], 2000, "16K").returncode == 0
    assert "past the memory limit" in run_within(tmp_path, FORMS["prepends"], 2000, "160K").stdout


def test_the_memory_limit_counts_the_items_of_a_split(tmp_path):
    assert run_within(tmp_path, FORMS["split_and_at"], 2000, "1M").returncode == 0
    assert "past the memory" in run_within(tmp_path, FORMS["split_and_at"], 2000, "256K").stdout


@pytest.mark.library
def test_a_state_is_updated_without_a_copy_unless_the_old_one_is_kept(provider):
    def dispatches(kept):
        form = over_rows(f"""
            y, other = Loop(n, "", x, x) <body = b (int64 i, bool on, float[] old, float[] spare)
                => (bool on, float[] new, float[] {kept}) {{
                at = Unsqueeze(i, first) r = Tanh(row) new = ScatterND(old, at, r)
            }}>""")
        return run_checked(form, SHORT, provider).stats().dispatches

    assert dispatches("old") - dispatches("spare") == SHORT - 1  # the caller's input is copied


@pytest.mark.parametrize(
    "results",
    [
        "other = Identity(spare) out = Gather(old, i)",
        "other = Identity(old) out = Gather(spare, i)",
        "other = Identity(new) out = Gather(spare, i)",
        "other = ScatterND(old, at, row) out = Gather(spare, i)",
        "other = Add(old, new) out = Gather(spare, i)",
        "other = Identity(spare) out = Identity(old)",
        "other = Identity(spare) out = Identity(new)",
        "other = Identity(spare) out = Gather(doubled, i)",
        # The slice ends a segment, and the next one reads the old state.
        "other = Identity(spare) to = Add(at, one) part = Slice(old, at, to) out = Neg(part)",
    ],
)
def test_an_update_in_place_changes_no_value_that_is_still_needed(provider, results):
    form = over_rows(f"""
        doubled = Add(x, x)
        last, kept, all = Loop(n, "", doubled, doubled)
            <body = b (int64 i, bool on, float[] old, float[] spare)
            => (bool on, float[] new, float[] other, float[] out) {{
            at = Unsqueeze(i, first) r = Gather(x, i) bent = Tanh(r)
            new = ScatterND(old, at, bent)
            {results}
        }}>
        both = Sub(last, kept) y = Add(both, all)""")
    check_model(form.model, rows(5), provider)


@pytest.mark.parametrize(
    ("to", "shape"), [(9, []), (10, [3]), (2, [2, 3]), (1, [0]), (1, [2, 1]), (7, [700])]
)
def test_scan_outputs_of_any_size_and_type_are_gathered(provider, to, shape):
    model = f"""
    g (float[] x) => (float[] y) {{
        narrow = Scan<num_scan_inputs = 1, body = b (float[] item) => (out) {{
            out = Cast<to = {to}>(item)
        }}>(x)
        y = Cast<to = 1>(narrow)
    }}"""
    xs = [np.round(floats(count, *shape) + 1) for count in (1, 2, 3, 37)]
    check_model(
        model, [{"x": x} for x in xs], provider, [[np.float32(x > 0) if to == 9 else x] for x in xs]
    )


def test_a_scan_output_may_come_from_the_host_and_the_device_in_turns(provider):
    form = over_rows("""
        y = Loop(n, "") <body = b (int64 i, bool on) => (bool on, float[8] out) {
            third = Div(i, two) parity = Mod(third, two) is_odd = Equal(parity, one)
            out = If(is_odd) <then_branch = p () => (float[8] u) { u = Gather(x, i) },
                else_branch = q () => (float[8] v) { v = Constant<value_floats = [
                    1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]>() }>
        }>""")
    check_model(form.model, rows(11), provider)


@pytest.mark.parametrize(
    "step",
    [
        "new = SequenceInsert(old, r, one)",
        "more = SequenceInsert(old, r) new = SequenceErase(more, one)",
        # Two sequences grow from one, at the same end.
        "a = SequenceInsert(old, row) new = SequenceInsert(old, r) c = SequenceAt(a, zero)",
        """a = SequenceInsert(old, row) b = SequenceInsert(old, r) k = SequenceLength(old)
        c = SequenceAt(a, k) new = SequenceInsert(b, c, zero)""",
        """a = SequenceErase(old, zero) b = SequenceInsert(a, r, zero) c = SequenceAt(old, zero)
        new = SequenceInsert(b, c)""",
        # A position from the data, an item that is a weight, and a sequence of the body's own.
        "k = ArgMax<keepdims = 0>(r) m = Mod(k, two) new = SequenceInsert(old, r, m)",
        "c = Constant<value_floats = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]>()"
        " new = SequenceInsert(old, c)",
        """own = SequenceConstruct(r, row) k = Mod(i, two) c = SequenceAt(own, k)
        same = Identity(old) new = SequenceInsert(same, c)""",
        "joined = ConcatFromSequence<axis = 0>(old) top = ReduceMax(joined) c = Mul(r, top)"
        " new = SequenceInsert(old, c)",
    ],
)
def test_changing_a_sequence_in_a_loop_leaves_the_others_as_they_were(provider, step):
    check_model(listing(step).model, [rows(count) for count in (1, 14)], provider)


def test_a_loop_reads_a_sequence_of_weights(provider):
    form = summing(
        """w = Constant<value = float[3, 1] {1, 2, 3}>() items = SplitToSequence(w)""",
        "t = SequenceAt(items, i)",
    )
    check_model(form.model, rows(3), provider)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_a_slice_that_moves_is_clamped_at_both_ends(provider, step):
    model = parse_model(
        """
    g (float[7, 3] x, int64 n) => (float[] y) {
        none = SequenceEmpty()
        all = Loop(n, "", none) <body = b (int64 i, bool on, seq(float[]) old)
            => (bool on, seq(float[]) new) {
            moved = Mul(i, moves) starts = Add(moved, lowest) ends = Add(starts, spans)
            part = Slice(x, starts, ends, axes, steps)
            new = SequenceInsert(old, part)
        }>
        y = ConcatFromSequence<axis = 0>(all)
    }""",
        {
            "moves": [0, 1],
            "lowest": [1, -10],
            "spans": [2, 4 * np.sign(step)],
            "axes": [-1, 0],
            "steps": [1, step],
        },
    )
    check_model(model, {"x": floats(7, 3), "n": np.int64(20)}, provider)


@pytest.mark.parametrize(
    ("form", "complaint"),
    [
        (listing("new = SequenceErase(old)"), "position -1 is outside a sequence of 0"),
        (listing("new = SequenceInsert(old, r, n)"), "position 4 is outside a sequence of 2"),
        (listing("new = SequenceInsert(old, i)"), "puts int64 into a sequence of float32"),
        (listing("new = SequenceInsert(old, old)"), "input 1 must be a tensor"),
        (listing("new = SequenceInsert(old, r, r)"), "position must be one integer"),
        (listing("new = SequenceInsert(old, x)"), "cannot join"),
        (summing("", "t = SequenceAt(x, i)"), "input 0 must be a sequence"),
        (
            over_rows("""y = Loop(n, "") <body = b (int64 i, bool on) => (bool on, int64[] t) {
                t = Range(zero, i, one) }>"""),
            "a scan output is int64 [1], but was int64 [0] at first",
        ),
        (
            over_rows("""a = SplitToSequence(x) b = SequenceConstruct(x)
                y = SequenceMap<body = m (float[] p, float[] q) => (float[] p) {}>(a, b)"""),
            "a further sequence has 1 items, but needs 4",
        ),
    ],
)
def test_a_faulty_loop_is_refused(tmp_path, form, complaint):
    folder = write_case(tmp_path, form.model, rows(4), [floats(1)])
    done = support.tenon("test", folder, *support.CPU.flags, check=False)
    assert done.returncode == 1 and complaint in done.stdout, done.stdout


@pytest.mark.parametrize(
    ("split", "join"),
    [
        ("<axis = 1>(x)", "axis = 1"),
        ("<axis = 1>(x, two)", "axis = -2"),
        ("<axis = -1, keepdims = 0>(x)", "axis = 2, new_axis = 1"),
        ("<axis = 1, keepdims = 0>(x)", "axis = -2, new_axis = 1"),
        ("<axis = 0>(turned)", "axis = 2"),
        ("<axis = 1>(bent)", "axis = 0, new_axis = 1"),
    ],
)
def test_a_long_sequence_is_split_and_joined_along_any_axis(provider, split, join):
    model = f"""
    g (float[2, 17, 9] x) => (float[] y) <int64 two = {{2}}> {{
        turned = Transpose(x) bent = Tanh(x)
        items = SplitToSequence{split}
        all = SequenceMap<body = b (float[] item) => (float[] out) {{ out = Neg(item) }}>(items)
        y = ConcatFromSequence<{join}>(all)
    }}"""
    check_model(model, {"x": floats(2, 17, 9)}, provider)
