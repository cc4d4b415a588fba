"""RNN, GRU and LSTM, with every attribute and optional input."""

import dataclasses

import numpy as np

from ops_cases import case, floats, given, grid, integers, microsoft, suite, widened

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, FEATURES = 5, 3, 6


def layer(
    operator,
    hidden=7,
    direction="forward",
    lengths=None,
    is_bare=False,
    dtype=np.float32,
    **options,
):
    directions = 2 if direction == "bidirectional" else 1
    width = GATES[operator] * hidden
    is_lstm = operator == "LSTM"

    def drawn(*shape, scale=1.0, seed=0):
        return floats(*shape, low=-scale, high=scale, dtype=dtype, seed=seed)

    operands = [
        drawn(STEPS, BATCH, FEATURES),
        drawn(directions, width, FEATURES),
        drawn(directions, width, hidden, scale=hidden**-0.5),
    ]
    if not is_bare:
        operands += [
            drawn(directions, 2 * width),
            lengths and np.int32(lengths),
            drawn(directions, BATCH, hidden),
        ]
        operands += [
            drawn(directions, BATCH, hidden, seed=1),
            drawn(directions, 3 * hidden),
        ] * is_lstm
    options = {"outputs": 2 + is_lstm, "stored": (1, 2), **options}
    return case(operator, *operands, hidden_size=hidden, direction=direction, **options)


def batch_first(twin):
    """The same layer with layout 1, which ONNX Runtime lacks."""
    operands = [
        x.swapaxes(0, 1) if index in (0, 5, 6) else x for index, x in enumerate(twin.operands)
    ]
    every, *lasts = twin.oracle(twin)
    expected = given(every.transpose(2, 0, 1, 3), *(last.swapaxes(0, 1) for last in lasts))
    return dataclasses.replace(
        twin, operands=operands, attributes={**twin.attributes, "layout": 1}, oracle=expected
    )


@suite
def test_directions_and_lengths():
    for options in grid(
        operator=GATES, direction=["forward", "reverse", "bidirectional"], lengths=[None, (2, 5, 0)]
    ):
        yield layer(**options)
    for operator in GATES:
        yield layer(operator, is_bare=True, stored=())
        yield layer(operator, hidden=300, direction="bidirectional")
        yield layer(operator, outputs=(1,))
        yield layer(operator, dtype=np.float16, oracle=widened(np.float16))


@suite
def test_variants():
    for options in grid(hidden=[7, 260], direction=["bidirectional"], clip=[None, 0.4]):
        yield layer("GRU", linear_before_reset=1, **options)
        yield layer("GRU", **options)
        yield layer("LSTM", input_forget=1, **options)
        yield layer("RNN", **options)
    for operator in GATES:
        yield batch_first(layer(operator, direction="bidirectional"))


@suite
def test_activations():
    yield layer("RNN", direction="bidirectional", activations=["Relu", "Softsign"])
    yield layer(
        "GRU",
        activations=["HardSigmoid", "ScaledTanh"],
        activation_alpha=[0.3, 1.5],
        activation_beta=[0.4, 0.7],
    )
    yield layer(
        "GRU", activations=["Sigmoid", "Affine"], activation_alpha=[0.5], activation_beta=[0.1]
    )
    names = ["Sigmoid", "LeakyRelu", "Elu", "Sigmoid", "ThresholdedRelu", "Softplus"]
    yield layer(
        "LSTM", direction="bidirectional", activations=names, activation_alpha=[0.2, 0.8, 0.1]
    )


@suite
def test_empty_and_faulty_layers():
    state = floats(1, 2, 3)
    weights = floats(1, 3, 4), floats(1, 3, 3)
    expected = given(np.zeros((0, 1, 2, 3), np.float32), state)
    yield case(
        "RNN",
        floats(0, 2, 4),
        *weights,
        None,
        None,
        state,
        outputs=2,
        hidden_size=3,
        oracle=expected,
    )
    yield case("RNN", floats(1, 2, 5), *weights, hidden_size=3, refusal="W")
    yield layer("LSTM", clip=0.0, refusal="clip is 0, but must be above 0")
    yield layer("RNN", activations=["Swish"], refusal='activations "Swish" is not supported')


def on_8_bit_steps(*shape):
    """Floats that ONNX Runtime's dynamic quantisation keeps exactly, in each of their rows."""
    steps = integers(*shape, low=-128, high=127)
    steps[..., :2] = -128, 127
    return (steps / 128).astype(np.float32)


def quantised_step(dtype, direction, is_per_column, **options):
    """One step, since ONNX Runtime rounds the state before the next."""
    directions, hidden = 2 if direction == "bidirectional" else 1, 5
    shape = (directions, 4 * hidden) if is_per_column else (directions,)
    # ONNX Runtime wants signed weights centred, and one zero point for all the columns.
    zero_point = np.full(shape, 0 if dtype == np.int8 else 30, dtype)
    return microsoft(
        "DynamicQuantizeLSTM",
        on_8_bit_steps(1, BATCH, FEATURES),
        integers(directions, FEATURES, 4 * hidden, dtype=dtype, low=0, high=60),
        integers(directions, hidden, 4 * hidden, dtype=dtype, low=0, high=60),
        floats(directions, 8 * hidden),
        None,
        on_8_bit_steps(directions, BATCH, hidden),
        floats(directions, BATCH, hidden),
        None,
        floats(*shape, low=0.005, high=0.02),
        zero_point,
        floats(*shape, low=0.005, high=0.02, seed=1),
        zero_point,
        **{"hidden_size": hidden, "direction": direction, "outputs": 3, **options},
    )


@suite
def test_lstm_with_8_bit_weights():
    for options in grid(
        dtype=[np.int8, np.uint8],
        direction=["forward", "bidirectional"],
        is_per_column=[False, True],
        stored=[(), (1, 2, 8, 9, 10, 11)],
    ):
        yield quantised_step(**options)
    whole = quantised_step(np.int8, "forward", False, refusal="input")
    yield dataclasses.replace(whole, operands=whole.operands[:3])
