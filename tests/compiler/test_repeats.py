"""A decoder's layers share one plan where they are alike, and are right wherever they are not."""

import numpy as np
import pytest

from c_api import Progress
from library import Context, Session
from support import (
    CPU,
    WEBGPU,
    onnxruntime_outputs,
    parse_model,
    random_floats,
    refusal,
    tenon,
    tenon_json,
    write_case,
)

LAYERS, WIDTH = 6, 8
# `$` is the layer's number, `x` its input and `y` its output.
LAYER = """
    [key$] k$ = MatMul(x, w$)
    present$ = Concat<axis = 0>(past$, k$)
    keys$ = Transpose(present$)
    scores$ = MatMul(k$, keys$)
    masked$ = Add(scores$, bias)
    shares$ = Softmax(masked$)
    mixed$ = MatMul(shares$, present$)
    scaled$ = Mul(mixed$, scale$)
    bent$ = LeakyRelu<alpha = 0.1>(scaled$)
    y = Add(bent$, x)
"""


def decoder(changes=(), scales=(0.5,) * LAYERS, outputs="", before="", after=""):
    """`changes` are triples of a layer, or None for all, a text, and what replaces it."""
    layers, weights = [], {}
    for number in range(LAYERS):
        text = LAYER
        for layer, old, new in changes:
            assert old in text
            text = text.replace(old, new) if layer in (number, None) else text
        text = text.replace("(x", f"(h{number}").replace(" x)", f" h{number})")
        layers.append(text.replace("y = ", f"h{number + 1} = ").replace("$", str(number)))
        weights[f"w{number}"] = random_floats(WIDTH, WIDTH, seed=number) / 2
        weights[f"scale{number}"] = np.float32(scales[number])
        weights[f"order{number}"] = np.roll(np.arange(WIDTH), number) + number // 5 * WIDTH
    pasts = ", ".join(f"float[P{number}, {WIDTH}] past{number}" for number in range(LAYERS))
    presents = ", ".join(f"float[L{number}, {WIDTH}] present{number}" for number in range(LAYERS))
    return parse_model(
        f"""g (float[T, {WIDTH}] x, float[L] mask, {pasts})
            => (float[T, {WIDTH}] y, {presents}{outputs}) {{
            h0 = Tanh(x)
            bias = Log(mask)
            zero = Constant<value = int64 {{0}}>()
            {before} {"".join(layers)} {after}
            y = Sigmoid(h{LAYERS})
        }}""",
        weights,
    )


def feed(length, pasts):
    mask = np.linspace(0.5, 1, pasts[0].shape[0] + length, dtype=np.float32)
    inputs = {"x": random_floats(length, WIDTH, seed=len(mask)), "mask": mask}
    return inputs | {f"past{number}": past for number, past in enumerate(pasts)}


def pasts_of(length):
    return [random_floats(length, WIDTH, seed=10 + number) for number in range(LAYERS)]


def log_of_checked_runs(folder, model, *flags):
    case = write_case(folder, model, [feed(3, pasts_of(0)), feed(1, pasts_of(3))])
    return tenon("test", case, "--log", "info", *flags).stderr


STATIC_WEIGHT = (None, "[key$] k$ = MatMul(x, w$)", "t$ = Transpose(w$) k$ = MatMul(x, t$)")
SHARED = {
    "alike": ({}, LAYERS),
    "weights_behind_a_static_node": ({"changes": [STATIC_WEIGHT]}, LAYERS),
    "one_layer_with_the_weights_of_another": ({"changes": [(3, "w$", "w0")]}, LAYERS),
    "hidden_states_as_outputs": (
        {"outputs": "".join(f", float[T, {WIDTH}] h{n + 1}" for n in range(LAYERS))},
        LAYERS,
    ),
    "last_layer_reads_the_first": ({"changes": [(5, "bent$, x)", "bent$, h1)")]}, 5),
    "another_attribute_in_the_last": ({"changes": [(5, "0.1", "0.7")]}, 5),
    "another_scalar_in_the_first": ({"scales": (2, 0.5, 0.5, 0.5, 0.5, 0.5)}, 5),
    "other_wiring_in_the_last": ({"changes": [(5, "Mul(mixed$", "Mul(k$")]}, 5),
    "an_inner_value_of_the_last_as_output": ({"outputs": f", float[T, {WIDTH}] mixed5"}, None),
}


@pytest.mark.parametrize("variant", SHARED)
def test_layers_that_are_alike_take_turns(variant, provider, tmp_path):
    options, turns = SHARED[variant]
    log = log_of_checked_runs(tmp_path, decoder(**options), *provider.flags)
    assert "cannot share" not in log
    assert turns is None or log.count(f" as {turns + 2} stages") == 2


@pytest.mark.library
def test_progress_rises_to_the_total_when_layers_share_a_plan(provider):
    shares = []
    progress = Progress(lambda user, done, total: shares.append(done / total))
    Session(decoder(), provider).prepare(feed(3, pasts_of(0)), progress)
    assert shares == sorted(shares) and shares[-1] == 1


COUNTING = """positive = Greater(x, x) words = Cast<to = 7>(positive)
    counts = TfIdfVectorizer<mode = "TF", min_gram_length = 1, max_gram_length = 1,
        max_skip_count = 0, ngram_counts = [0], ngram_indexes = [0], pool_int64s = [0]>(words)"""


@pytest.mark.parametrize("place", ["before", "after"])
def test_layers_beside_an_operator_that_the_host_runs(place, provider, tmp_path):
    model = decoder(outputs=", float[T, 1] counts", **{place: COUNTING})
    assert "the run itself must do" in log_of_checked_runs(tmp_path, model, *provider.flags)


def test_layers_with_scalars_of_their_own_are_planned_whole(provider, tmp_path):
    log = log_of_checked_runs(tmp_path, decoder(scales=range(1, LAYERS + 1)), *provider.flags)
    assert log.count("as 1 partition") == 2


def test_a_weight_that_the_planner_must_read_makes_sharing_be_tried_ever_more_rarely(
    provider, tmp_path
):
    one_element = (
        "r$ = Gather(w$, zero) e$ = Gather(r$, zero) n$ = Exp(e$) scaled$ = Mul(mixed$, n$)"
    )
    model = decoder([(None, "scaled$ = Mul(mixed$, scale$)", one_element)])
    case = write_case(tmp_path, model, [feed(1, pasts_of(length)) for length in range(1, 9)])
    log = tenon("test", case, "--log", "info", *provider.flags).stderr
    assert log.count("cannot share") == 4 and log.count("as 1 partition") == 8


def test_layers_whose_caches_differ_in_length_are_right_and_take_turns_again_later(
    provider, tmp_path
):
    model = decoder([(None, "Add(scores$, bias)", "Neg(scores$)")])
    pasts = [past[: 2 + number % 2] for number, past in enumerate(pasts_of(3))]
    case = write_case(tmp_path, model, [feed(2, pasts), feed(1, pasts_of(3))])
    log = tenon("test", case, "--log", "info", *provider.flags).stderr
    assert f" as {LAYERS + 2} stages" in log.partition("differ in shape")[2]


def test_layers_take_turns_across_two_providers(tmp_path):
    in_float64 = "d$ = Cast<to = 11>(mixed$) s$ = Sin(d$) scaled$ = Cast<to = 1>(s$)"
    model = decoder([(None, "scaled$ = Mul(mixed$, scale$)", in_float64)])
    flags = ("--providers", "webgpu,cpu")
    assert log_of_checked_runs(tmp_path, model, *flags).count(f" as {3 * LAYERS + 2} stages") == 2
    nodes = tenon_json("info", tmp_path, *flags)["nodes"]
    sines = [node for node in nodes if node["op_type"] == "Sin"]
    assert len(sines) == LAYERS
    assert all(node["place"] == "cpu" and "float64" in node["reason"] for node in sines)


@pytest.mark.parametrize("provider", [CPU, WEBGPU], ids=lambda provider: provider.id)
def test_a_profile_names_the_nodes_of_each_layer(provider, tmp_path):
    case = write_case(tmp_path / "case", decoder(), feed(1, pasts_of(3)))
    tenon("run", case, "--profile", tmp_path / "trace.json", *provider.flags)
    trace = (tmp_path / "trace.json").read_text()
    assert all(f"key{number}" in trace for number in range(LAYERS))


def test_a_fault_in_a_later_layer_names_its_own_node(provider, tmp_path):
    model = decoder(
        [
            (
                None,
                "bent$ = LeakyRelu<alpha = 0.1>(scaled$)",
                "[pick$] bent$ = Gather<axis = 1>(scaled$, order$)",
            )
        ]
    )
    inputs = feed(1, pasts_of(3))
    case = write_case(tmp_path, model, inputs, onnxruntime_outputs(decoder(), inputs))
    message = refusal("run", case, *provider.flags)
    assert "out of range" in message and 'node "pick5"' in message


@pytest.mark.library
def test_decoding_in_turns_grows_in_place_and_makes_no_device_objects():
    model, context = decoder(), Context(WEBGPU)
    session = Session(model, context)
    pasts, expected_pasts, counts = pasts_of(0), pasts_of(0), []
    for length in [3] + [1] * 20:
        y, *pasts = session.run(feed(length, pasts), keep_on_device=True).values()
        expected, *expected_pasts = onnxruntime_outputs(model, feed(length, expected_pasts))
        np.testing.assert_allclose(np.asarray(y), expected, rtol=1e-4, atol=1e-5)
        info = context.info()
        counts.append((info.pipelines_created, info.buffers_created, info.bind_groups_created))
    assert len(set(counts[3:])) == 1
    assert session.stats().partitions == 1
    for past, expected in zip(pasts, expected_pasts, strict=True):
        np.testing.assert_allclose(np.asarray(past), expected, rtol=1e-4, atol=1e-5)
