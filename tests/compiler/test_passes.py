"""What the passes promise: few kernels and few partitions, with the values of ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

from support import (
    CPU,
    Provider,
    check_case,
    check_model,
    make_model,
    parse_model,
    random_floats,
    refusal,
    tenon,
    tenon_json,
    write_case,
)

MIXED = Provider("mixed", "webgpu", ("--providers", "webgpu,cpu"))
WIDTH = 16


def weights(**shapes):
    return {
        name: random_floats(*shape, seed=seed) / 2
        for seed, (name, shape) in enumerate(shapes.items())
    }


def checked_kernels(folder, model, inputs, provider):
    """How many kernels a run launches, once its outputs have been found right."""
    check_case(write_case(folder, model, inputs), provider)
    return tenon_json("bench", folder, *provider.flags, "--runs", 1, "--warmup", 0)["dispatches"]


def test_batch_norm_relu_and_a_residual_join_the_convolution(tmp_path, provider):
    known = weights(w=(4, 4, 3, 3), scale=(4,), shift=(4,), mean=(4,))
    model = parse_model(
        """g (float[1, 4, 9, 9] x) => (float[1, 4, 9, 9] y) {
        filtered = Conv<pads = [1, 1, 1, 1]>(x, w)
        normal = BatchNormalization(filtered, scale, shift, mean, variance)
        kept = Relu(normal)
        y = Add(kept, x)
    }""",
        {**known, "variance": np.float32([1, 2, 3, 4])},
    )
    assert checked_kernels(tmp_path, model, {"x": random_floats(1, 4, 9, 9)}, provider) == 1


@pytest.mark.parametrize("centring", ["mean = ReduceMean<axes = [-1]>(sum) z = Sub(sum, mean)", ""])
def test_a_spelled_out_norm_is_one_kernel_with_its_neighbours(tmp_path, provider, centring):
    model = parse_model(
        f"""g (float[N, {WIDTH}] x, float[N, {WIDTH}] skip) => (float[N, {WIDTH}] y)
        <float two = {{2}}, float epsilon = {{0.00001}}> {{
        sum = Add(x, skip)
        {centring or "z = Identity(sum)"}
        square = Pow(z, two)
        variance = ReduceMean<axes = [-1]>(square)
        safe = Add(variance, epsilon)
        deviation = Sqrt(safe)
        normal = Div(z, deviation)
        scaled = Mul(normal, scale)
        y = Add(scaled, shift)
    }}""",
        weights(scale=(WIDTH,), shift=(WIDTH,)),
        opset=17,
    )
    inputs = {"x": random_floats(5, WIDTH), "skip": random_floats(5, WIDTH, seed=1)}
    assert checked_kernels(tmp_path, model, inputs, provider) == 1


def test_a_bias_and_a_spelled_out_gelu_join_the_matmul(tmp_path, provider):
    model = parse_model(
        f"""g (float[N, {WIDTH}] x) => (float[N, {WIDTH}] y)
        <float root = {{1.4142135}}, float one = {{1}}, float half = {{0.5}}> {{
        product = MatMul(x, w)
        z = Add(product, bias)
        scaled = Div(z, root)
        curve = Erf(scaled)
        gate = Add(curve, one)
        gated = Mul(z, gate)
        y = Mul(gated, half)
    }}""",
        weights(w=(WIDTH, WIDTH), bias=(WIDTH,)),
    )
    assert checked_kernels(tmp_path, model, {"x": random_floats(5, WIDTH)}, provider) == 1


@pytest.mark.parametrize("averaged", ["wide", "x"])
def test_a_spelled_out_norm_sees_its_input_as_a_cast_rounds_it(provider, averaged):
    model = f"""g (float[3, {WIDTH}] x) => (float[3, {WIDTH}] y) <float epsilon = {{0.00001}}> {{
        narrow = Cast<to = 10>(x)
        wide = Cast<to = 1>(narrow)
        mean = ReduceMean({averaged}, last)
        z = Sub(wide, mean)
        square = Mul(z, z)
        variance = ReduceMean(square, last)
        safe = Add(variance, epsilon)
        deviation = Sqrt(safe)
        y = Div(z, deviation)
    }}"""
    x = 100 + random_floats(3, WIDTH) / 4
    wide = x.astype(np.float16).astype(np.float64)
    z = wide - (x.astype(np.float64) if averaged == "x" else wide).mean(-1, keepdims=True)
    y = z / np.sqrt((z * z).mean(-1, keepdims=True) + 1e-5)
    model = parse_model(model, {"last": np.int64([-1])})
    check_model(model, {"x": x}, provider, [y.astype(np.float32)], ["--atol", "0.001"])


def test_a_cast_between_the_steps_of_a_float32_norm_rounds(provider):
    model = """g (float[1, 4] x) => (float[1, 4] y) <float epsilon = {0.00001}> {
        square = Mul(x, x)
        variance = ReduceMean(square, last)
        safe = Add(variance, epsilon)
        deviation = Sqrt(safe)
        narrow = Cast<to = 16>(deviation)
        wide = Cast<to = 1>(narrow)
        y = Div(x, wide)
    }"""
    x = np.full((1, 4), 1026.5, np.float32)  # the nearest bfloat16 is 1024
    check_model(parse_model(model, {"last": np.int64([-1])}), {"x": x}, provider, [x / 1024])


def test_a_skip_norm_rounds_its_sum_once_also_unfused(provider, monkeypatch):
    monkeypatch.setenv("TENON_PASSES", "0")
    inputs = {"x": [[[8, 8]]], "skip": [[[0.003, 0.003]]], "gain": [1, 1], "bias": [-8, -8]}
    inputs = {name: np.float16(value) for name, value in inputs.items()}
    node = helper.make_node(
        "SkipSimplifiedLayerNormalization", inputs, ["y"], domain="com.microsoft", epsilon=0.0
    )
    check_model(make_model(node, inputs), inputs, provider, [np.ones((1, 1, 2), np.float16)])


ATTENTION = """
    keys = Transpose<perm = [0, 1, 3, 2]>(k)
    scores = MatMul(q, keys)
    scaled = Mul(scores, scale)
    masked = Add(scaled, mask)
    shares = Softmax(masked)
    is_nan = IsNaN(shares)
    guarded = Where(is_nan, zero, shares)
    mixed = MatMul(guarded, v)"""
NUMBERS = {"scale": np.float32(0.35), "zero": np.float32(0)}


def mask_with_a_closed_row(length):
    mask = np.triu(np.full((length, length), -np.inf, np.float32), 1)
    mask[2] = -np.inf
    return mask


def test_attention_with_a_guard_against_nan_is_one_kernel(tmp_path, provider):
    heads = "float[1, 2, T, 8]"
    model = parse_model(
        f"g ({heads} q, {heads} k, {heads} v, float[T, T] mask) => ({heads} mixed) {{{ATTENTION}}}",
        NUMBERS,
    )
    inputs = {name: random_floats(1, 2, 7, 8, seed=seed) for seed, name in enumerate("qkv")}
    inputs["mask"] = mask_with_a_closed_row(7)
    assert checked_kernels(tmp_path, model, inputs, provider) == 1


@pytest.mark.parametrize("hidden", [-np.inf, -3e38])
@pytest.mark.parametrize("queries", [1, 7])
def test_a_key_that_where_hides_may_hold_anything(tmp_path, provider, queries, hidden):
    model = parse_model(
        """g (float[2, T, 8] q, float[2, 9, 8] k, float[2, 9, 8] v, bool[9] seen)
            => (float[2, T, 8] mixed) {
        keys = Transpose<perm = [0, 2, 1]>(k)
        scores = MatMul(q, keys)
        masked = Where(seen, scores, hidden)
        scaled = Mul(masked, scale)
        shares = Softmax(scaled)
        mixed = MatMul(shares, v)
    }""",
        {"scale": np.float32(0.35), "hidden": np.float32(hidden)},
    )
    k = random_floats(2, 9, 8, seed=1)
    k[:, 0], k[:, 4, 5], k[:, 8, 0] = np.nan, np.inf, -np.inf
    inputs = {"q": random_floats(2, queries, 8), "k": k, "v": random_floats(2, 9, 8)}
    inputs["seen"] = np.arange(9) % 4 != 0
    assert checked_kernels(tmp_path, model, inputs, provider) <= 2  # the mask may have its own


def test_the_three_projections_of_attention_are_one_matmul(tmp_path, provider):
    projections = "".join(
        f"""{n}_product = MatMul(x, {n}_weights)
        {n}_whole = Add({n}_product, {n}_bias)
        {n}_heads = Reshape({n}_whole, split)
        {n} = Transpose<perm = [0, 2, 1, 3]>({n}_heads)
        """
        for n in "qkv"
    )
    known = weights(
        **{f"{n}_weights": (WIDTH, WIDTH) for n in "qkv"}, **{f"{n}_bias": (WIDTH,) for n in "qkv"}
    )
    model = parse_model(
        f"""g (float[1, T, {WIDTH}] x, float[T, T] mask) => (float[1, T, 2, 8] y) {{
        {projections} {ATTENTION}
        y = Transpose<perm = [0, 2, 1, 3]>(mixed)
    }}""",
        {**known, **NUMBERS, "split": np.int64([1, -1, 2, 8])},
    )
    inputs = {"x": random_floats(1, 7, WIDTH), "mask": mask_with_a_closed_row(7)}
    assert checked_kernels(tmp_path, model, inputs, provider) == 2


def test_shape_arithmetic_stays_on_the_host_and_costs_no_kernel(tmp_path, provider):
    model = parse_model("""g (float[N, 2, 3] x) => (float[N, 6] y) <int64[1] rest = {-1}> {
        rows = Shape<end = 1>(x)
        shape = Concat<axis = 0>(rows, rest)
        flat = Reshape(x, shape)
        idle = Exp(x)
        y = Relu(flat)
    }""")
    assert checked_kernels(tmp_path, model, {"x": random_floats(5, 2, 3)}, provider) == 1
    places = [node["place"] for node in tenon_json("info", tmp_path, *provider.flags)["nodes"]]
    assert places == ["host", "host", provider.name, "unused", provider.name]


def test_only_what_a_provider_declines_goes_to_the_next_and_says_why(tmp_path):
    model = parse_model("""g (float[N] x, double[N] wide) => (float[N] y) {
        bent = Tanh(x)
        square = Mul(wide, wide)
        narrow = Cast<to = 1>(square)
        other = Relu(x)
        y = Sum(bent, narrow, other)
    }""")
    inputs = {"x": random_floats(100), "wide": random_floats(100, dtype=np.float64)}
    assert checked_kernels(tmp_path, model, inputs, MIXED) <= 4
    nodes = {node["op_type"]: node for node in tenon_json("info", tmp_path, *MIXED.flags)["nodes"]}
    assert nodes["Mul"]["place"] == "cpu" and "no float64" in nodes["Mul"]["reason"]
    for name in ("Tanh", "Relu", "Sum"):
        assert (nodes[name]["place"], nodes[name]["reason"]) == ("webgpu", "")
    assert "(Mul)" in refusal("run", tmp_path, *MIXED.flags, "--strict")


@pytest.mark.parametrize(("operator", "is_tiled"), [("ReduceMax", False), ("Softmax", True)])
def test_a_tensor_too_large_to_bind_is_tiled_only_if_it_is_stored(tmp_path, operator, is_tiled):
    """The table takes 137 MiB, and a device with the default limits binds 128."""
    model = parse_model(
        f"""g (float[6000, 1] a, float[6000] b) => (float[1, 1] y) {{
        table = Mul(a, b)
        rows = {operator}(table)
        y = ReduceMax(rows)
    }}"""
    )
    inputs = {"a": random_floats(6000, 1), "b": random_floats(6000)}
    small = Provider("small", "webgpu", (*MIXED.flags, "--set", "webgpu.limits=default"))
    check_case(write_case(tmp_path, model, inputs), small)
    log = tenon("info", tmp_path, *small.flags, "--strict", "--log", "info").stderr
    assert ("(tiled)" in log) == is_tiled


def test_long_rows_between_many_operands_fit_the_bindings_of_a_device(provider):
    """Rows this long are done in parts, through a workspace that takes a binding too."""
    model = """g (float[2, 40000] x, float[2, 1] a, float[2, 1] b, float[2, 1] c, float[2, 1] d,
                  float[2, 1] e, float[2, 1] f) => (float[2, 40000] y) {
        scaled = Mul(x, a)
        shifted = Add(scaled, b)
        normal = Softmax(shifted)
        first = Mul(normal, c)
        second = Add(first, d)
        third = Mul(second, e)
        y = Add(third, f)
    }"""
    factors = {name: random_floats(2, 1, seed=seed) for seed, name in enumerate("abcdef")}
    check_model(model, {"x": random_floats(2, 40000), **factors}, provider)


def test_a_chain_too_long_for_one_kernel_may_use_its_inputs_as_tables_too():
    names = [f"x{index}" for index in range(20)]
    links = "".join(
        f"""{x}_flipped = Transpose({x})
        {x}_picked = Gather({x}, order)
        {x}_first = Add(sum{index}, {x})
        {x}_second = Add({x}_first, {x}_picked)
        sum{index + 1} = Add({x}_second, {x}_flipped)
        """
        for index, x in enumerate(names)
    )
    ports = ", ".join(f"float[3, 3] {name}" for name in ("sum0", *names))
    model = parse_model(
        f"g ({ports}) => (float[3, 3] sum{len(names)}) {{ {links} }}",
        {"order": np.int64([2, 0, 1])},
    )
    inputs = {name: random_floats(3, 3, seed=seed) for seed, name in enumerate(("sum0", *names))}
    check_model(model, inputs, CPU)


@pytest.mark.parametrize("inner", ["Where(first, scores, lowest)", "Add(scores, bias)"])
def test_a_later_mask_replaces_what_an_earlier_one_added(tmp_path, provider, inner):
    """So a query that sees no key, as on the left of a padded batch, takes the mean of them all."""
    model = parse_model(
        f"""g (float[6, 8] q, float[8, 6] k, float[6, 8] v, bool[6] first, bool[6, 6] second)
        => (float[6, 8] y) {{
        scores = MatMul(q, k)
        bias = Where(first, zero, lowest)
        once = {inner}
        twice = Where(second, once, lowest)
        shares = Softmax(twice)
        y = MatMul(shares, v)
    }}""",
        {"zero": np.float32(0), "lowest": np.finfo(np.float32).min},
    )
    inputs = {"q": random_floats(6, 8), "k": random_floats(8, 6), "v": random_floats(6, 8, seed=1)}
    inputs.update(first=np.arange(6) >= 2, second=np.tri(6, dtype=bool))
    assert checked_kernels(tmp_path, model, inputs, provider) <= 2  # the mask may take one


def test_a_group_norm_spelt_as_an_instance_norm_is_one_kernel_on_the_cpu(tmp_path):
    known = weights(w=(24, 24, 1, 1), a=(4,), b=(4,), scale=(24, 1, 1), shift=(24, 1, 1))
    model = parse_model(
        """g (float[2, 24, 9, 10] x) => (float[2, 24, 9, 10] y) {
        image = Conv(x, w)
        grouped = Constant<value_ints = [0, 4, -1]>()
        merged = Reshape(image, grouped)
        normal = InstanceNormalization(merged, a, b)
        shape = Shape(image)
        back = Reshape(normal, shape)
        scaled = Mul(back, scale)
        shifted = Add(scaled, shift)
        y = Conv(shifted, w)
    }""",
        known,
    )
    # The input's copy to channels last, and the two convolutions around the norm.
    assert checked_kernels(tmp_path, model, {"x": random_floats(2, 24, 9, 10)}, CPU) == 4
