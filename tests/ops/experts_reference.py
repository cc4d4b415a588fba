"""MoE and QMoE in NumPy, for the forms that ONNX Runtime runs only on a GPU, or only roughly."""

import numpy as np

JITTER = 0.01  # of Phi-3.5-MoE's sparse mixer


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def softmax(x):
    terms = np.exp(x - x.max())
    return terms / terms.sum()


CURVES = {
    "relu": lambda x: np.maximum(x, 0),
    "relu2": lambda x: np.maximum(x, 0) ** 2,
    "gelu": gelu,
    "geglu": gelu,
    "silu": lambda x: x * sigmoid(x),
    "identity": lambda x: x,
}


def unpacked(packed, bits):
    fields = [packed >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)]
    return np.stack(fields, -1).reshape(*packed.shape[:-1], -1).astype(np.float64)


def dequantised(packed, scales, zero_points, bits):
    codes = unpacked(packed, bits)
    points = np.full(scales.shape, 1 << bits - 1)
    if zero_points is not None:
        points = unpacked(zero_points, bits)[..., : scales.shape[-1]]
    blocks = (*codes.shape[:2], -1, 1)
    scales, points = scales.reshape(blocks), points.reshape(blocks)
    return ((codes.reshape(*scales.shape[:3], -1) - points) * scales).reshape(codes.shape)


def sparse_shares(logits, chosen):
    logits = logits.copy()
    for expert in chosen:
        best = logits[expert]
        is_far = best - logits > 2 * JITTER * np.maximum(np.abs(logits), best)
        yield softmax(np.where(is_far, -np.inf, logits))[expert]
        logits[expert] = -np.inf


def route(logits, weights, options):
    chosen = np.argsort(-logits, kind="stable")[: options.get("k", 1)]
    if options.get("use_sparse_mixer"):
        return zip(chosen, sparse_shares(logits, chosen), strict=True)
    shares = (softmax(logits) if weights is None else weights)[chosen]
    total = shares.sum() if options.get("normalize_routing_weights") else 1
    return zip(chosen, shares / total, strict=True)


def activated(gate, up, options):
    kind, fusion = options.get("activation_type", "relu"), options.get("swiglu_fusion", 0)
    if up is None and kind in ("swiglu", "geglu"):
        gate, up = np.split(gate, 2) if fusion == 2 else (gate[0::2], gate[1::2])
    if kind != "swiglu":
        return CURVES[kind](gate) * (1 if up is None else up)
    limit, is_late = (
        options.get("swiglu_limit", np.inf),
        options.get("swiglu_limit_after_activation"),
    )
    gate = gate if is_late else np.minimum(gate, limit)
    gate = gate * sigmoid(options.get("activation_alpha", 1) * gate)
    gate = np.minimum(gate, limit) if is_late else gate
    return gate * (np.clip(up, -limit, limit) + options.get("activation_beta", 0))


def mixture(op_type, operands, options):
    """The operator's result. An operand that is left out is None."""
    x, logits, *rest = [*operands, *[None] * (15 - len(operands))]
    layers = list(zip(rest[0:6:2], rest[1:6:2], strict=True))
    if op_type == "QMoE":
        layers = []
        for at in range(3):
            packed, scales, bias = rest[3 * at : 3 * at + 3]
            bits = options.get(
                f"fc{at + 1}_expert_weight_bits", options.get("expert_weight_bits", 4)
            )
            layers.append(
                (
                    packed if packed is None else dequantised(packed, scales, rest[9 + at], bits),
                    bias,
                )
            )

    def project(at, expert, row):
        weights, bias = layers[at]
        return (
            None
            if weights is None
            else weights[expert] @ row + (0 if bias is None else bias[expert])
        )

    rows = x.reshape(-1, x.shape[-1]).astype(np.float64)
    y = np.zeros_like(rows)
    for at, row in enumerate(rows):
        given = None if rest[12] is None else rest[12][at].astype(np.float64)
        for expert, share in route(logits[at].astype(np.float64), given, options):
            inner = activated(project(0, expert, row), project(2, expert, row), options)
            y[at] += share * project(1, expert, inner)
    return y.reshape(x.shape).astype(x.dtype)
