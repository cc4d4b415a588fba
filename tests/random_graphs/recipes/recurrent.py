"""Recurrent layers."""

from random_graphs.builder import F16, F32, I8, I32, U8, at_run, is_fixed, merge, most, require

# Activations with their alpha and beta. A gate's stays between 0 and 1, so that no state explodes.
GATES = {"Sigmoid": (), "HardSigmoid": (0.25, 0.4)}
CURVES = {
    **GATES,
    "Tanh": (),
    "Relu": (),
    "Softsign": (),
    "Softplus": (),
    "Affine": (0.5, 0.1),
    "ScaledTanh": (0.8, 1.2),
    "Elu": (0.5,),
    "LeakyRelu": (0.2,),
    "ThresholdedRelu": (0.0,),
}


def activations(g, ways, count):
    """`count` for each direction, the gates' first."""
    chosen = [
        g.choice(list(GATES if at == 0 and count > 1 else CURVES))
        for _ in range(ways)
        for at in range(count)
    ]
    require(not g.is_huge or "Softplus" not in chosen)  # ONNX Runtime's then overflows
    alphas, betas = ([x for name in chosen for x in CURVES[name][at : at + 1]] for at in range(2))
    return {
        "activations": chosen,
        "activation_alpha": alphas or None,
        "activation_beta": betas or None,
    }


def quantised_weights(g, ways, width, depths):
    """DynamicQuantizeLSTM's."""
    code, grain, operands = g.one_of(I8, U8), g.one_of([ways], [ways, width]), {}
    for name, depth in zip("WR", depths, strict=True):
        operands[name] = g.leaf([ways, depth, width], code, "wild", fixed_chance=1)
        operands[f"{name}_scale"] = g.leaf(grain, F32, "positive", depth**-0.5 / 128, 1)
        zero = 0 if code == I8 else g.randint(120, 135)
        operands[f"{name}_zero_point"] = g.constant(
            0 * operands[f"{name}_scale"].arrays[0] + zero, code
        )
    return operands


def recurrent(g):
    if g.chance(0.5):
        x = g.real(lambda x: x.dtype in (F32, F16) and x.count < 3000 and not x.is_empty, rank=3)
    else:
        x = g.input([g.size(), g.size(), g.size(may_change=False)], g.float_type(), "plain")
    op_type, gates = g.one_of(("RNN", 1), ("GRU", 3), ("LSTM", 4), ("LSTM", 4))
    is_quantised = gates == 4 and x.dtype == F32 and g.chance(0.3)
    layout = None if is_quantised else g.since(14, g.one_of(None, 0, 1))
    steps, batch, width = (x.dims[at] for at in ((1, 0, 2) if layout else (0, 1, 2)))
    require(most(steps) < 40 and is_fixed(width) and (x.largest < 10 or g.is_huge))
    direction = g.one_of(None, "forward", "reverse", "bidirectional")
    ways, hidden = 1 + (direction == "bidirectional"), g.one_of(1, 3, 4, 8, 17, 70)
    options = {"direction": direction, "hidden_size": hidden, "layout": layout}
    if is_quantised:
        options |= quantised_weights(g, ways, 4 * hidden, (width, hidden))
    else:
        for name, n in (("W", width), ("R", hidden)):
            options[name] = g.weight([ways, gates * hidden, n], x.dtype, scale=n**-0.5)
    options["B"] = g.maybe(g.weight([ways, 2 * gates * hidden], x.dtype))
    if g.chance(0.6):
        sizes = [at_run([steps, batch], run) for run in range(g.runs)]
        lengths = g.per_run(lambda r: g.data.integers(sizes[r][0], size=sizes[r][1]) + 1, I32, 0.3)
        options["sequence_lens"] = g.guard(lengths, merge(n + 1 for n, _ in sizes))
    states = ("initial_h", "initial_c")[: 1 + (gates == 4)]
    for name in states:
        dims = [batch, ways, hidden] if layout else [ways, batch, hidden]
        options[name] = g.maybe(g.leaf(dims, x.dtype))
    if gates == 3:
        options["linear_before_reset"] = g.flag()
    elif gates == 4:
        options["P"] = g.maybe(g.weight([ways, 3 * hidden], x.dtype, scale=0.5), 0.3)
        options["input_forget"] = g.maybe(1, 0.3)
    options |= activations(g, ways, max(gates - 1, 1)) if g.chance(0.6) else {}
    options.update(clip=g.maybe(0.7, 0.3), results=g.some(len(states) + 1, 0))
    g.op("ms.DynamicQuantizeLSTM" if is_quantised else op_type, x, **options)


RECIPES = (recurrent,)
