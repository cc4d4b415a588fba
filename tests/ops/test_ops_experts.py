"""com.microsoft's MoE and QMoE."""

import numpy as np
import pytest

from experts_reference import mixture
from library import Session
from ops_cases import BFLOAT16, floats, grid, integers, microsoft, onnxruntime, suite, widened
from support import CPU

SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}
FEW, MANY = 3, 70  # tokens, which run one by one and in groups


def in_numpy(case):
    return [mixture(case.operator.rpartition(".")[2], case.operands, case.attributes)]


def experts(tokens, bits=None, *, sizes=(5, 64, 32), dtype=np.float32, has=("bias",), **options):
    """`sizes` are the experts, the hidden size and the inner size. `has` names optional inputs."""
    count, width, inner = sizes
    options = {"k": 2, "activation_type": "relu", "normalize_routing_weights": 1, **options}
    shapes = [((2 if options.get("swiglu_fusion") else 1) * inner, width), (width, inner)]
    operands, zero_points = (
        [floats(tokens, width, dtype=dtype), floats(tokens, count, dtype=dtype)],
        [],
    )
    for at, (n, k) in enumerate(shapes + [(inner, width)] * ("fc3" in has)):
        if bits:
            own = options.get(f"fc{at + 1}_expert_weight_bits", bits)
            shape = (
                (count, n, k // options["block_size"]) if "block_size" in options else (count, n)
            )
            operands.append(integers(count, n, k * own // 8, dtype=np.uint8, seed=at))
            operands.append((floats(*shape, seed=at) / 2**own).astype(dtype))
            packed = integers(*shape[:-1], -(-shape[-1] * own // 8), dtype=np.uint8, seed=at + 3)
            zero_points.append(packed if "zero_points" in has else None)
        else:
            operands.append(floats(count, n, k, low=-0.3, high=0.3, dtype=dtype, seed=at))
        operands.append(floats(count, n, dtype=dtype, seed=at + 6) if "bias" in has else None)
    options.setdefault("stored", range(2, 14))
    if not bits:
        return microsoft("MoE", *operands, **options)
    operands += [None] * (11 - len(operands)) + zero_points + [None] * (3 - len(zero_points))
    operands.append(
        floats(tokens, count, low=0.1, dtype=dtype, seed=9) if "shares" in has else None
    )
    return microsoft("QMoE", *operands, expert_weight_bits=bits, **options)


def changed(case, index, operand):
    case.operands[index] = operand
    return case


@suite
def test_float_experts():
    for tokens in (FEW, MANY):
        for options in grid(activation_type=["relu", "gelu", "silu", "identity"], k=[1, 5]):
            yield experts(tokens, **options)
        yield experts(tokens, **SWIGLU, normalize_routing_weights=0, has=())
        yield experts(tokens, **SWIGLU, **CLAMPED, sizes=(3, 7, 5), stored=())
    yield changed(experts(6), 0, floats(2, 3, 64))
    yield experts(0, oracle=in_numpy)


@suite
def test_quantised_experts():
    for options in grid(tokens=[FEW, MANY], bits=[2, 4, 8], block_size=[None, 16]):
        # With blocks of 8 bits, ONNX Runtime may round the activations to 8 bits too.
        oracle = in_numpy if options["bits"] == 8 and "block_size" in options else onnxruntime
        yield experts(**options, **SWIGLU, has=(), oracle=oracle)
        yield experts(**options, **SWIGLU, **CLAMPED, has=("bias", "zero_points"), oracle=oracle)
    yield changed(experts(FEW, 4, has=("zero_points",), oracle=in_numpy), 11, None)
    for is_normalised in (0, 1):
        yield experts(FEW, 4, has=("shares",), normalize_routing_weights=is_normalised)
    yield experts(FEW, 4, sizes=(3, 48, 16), block_size=16, has=("zero_points",), stored=())
    yield experts(FEW, 4, fc2_expert_weight_bits=8, **SWIGLU, oracle=in_numpy)


@suite
def test_forms_that_onnx_runtime_runs_only_on_a_gpu():
    for common in grid(tokens=[FEW, MANY], bits=[None, 4], oracle=[in_numpy]):
        yield experts(**common, activation_type="relu2", normalize_routing_weights=0)
        yield experts(**common, activation_type="silu", has=("fc3", "bias", "zero_points"))
        yield experts(**common, activation_type="swiglu", **CLAMPED, has=("fc3",))
        yield experts(**common, **SWIGLU, **CLAMPED, swiglu_limit_after_activation=1)
        for options in grid(activation_type=["swiglu", "geglu"], swiglu_fusion=[1, 2]):
            yield experts(**common, **options)
        close = floats(common["tokens"], 5, low=1, high=1.06) * np.sign(floats(common["tokens"], 1))
        yield changed(experts(**common, use_sparse_mixer=1), 1, close)


@suite
def test_any_split_of_the_tokens_among_the_experts():
    for tokens in (5, 16, 17, 129):
        alike = np.tile(np.float32([0, 1, 0.5, -1, 2]), (tokens, 1))
        in_turn = np.float32([np.roll(alike[0], at) for at in range(tokens)])
        for logits in (alike, in_turn):
            yield changed(experts(tokens, 4, **SWIGLU), 1, logits)
    large = experts(40, 4, sizes=(3, 1024, 1024), block_size=128, **SWIGLU)  # in several GEMMs
    yield changed(large, 0, floats(40, 1024) / 16)  # for results of the usual size


@suite
def test_narrow_floats_keep_their_inner_sums_in_float32():
    for options in grid(tokens=[FEW, MANY], bits=[None, 4]):
        for dtype in (np.float16, BFLOAT16):
            yield experts(**options, **SWIGLU, dtype=dtype, oracle=widened(dtype))
        case = experts(**options, **SWIGLU, dtype=np.float16, has=(), oracle=widened(np.float16))
        case.operands[0] *= 1000  # so the gated values pass 65,504
        case.operands[6 if options.get("bits") else 4] /= 1000
        yield case


@suite
def test_experts_that_do_not_fit_are_refused():
    yield experts(FEW, k=6, refusal="k is 6, but must be from 1 to 5")
    yield experts(FEW, activation_type="swiglu", refusal="either a swiglu_fusion or fc3")
    yield experts(FEW, activation_type="tanh", refusal="activation_type")
    yield experts(FEW, k=3, use_sparse_mixer=1, refusal="needs a k of 2")
    yield experts(FEW, 4, quant_type="fp4", refusal="quant_type")
    yield experts(FEW, 4, weights_prepacked=1, refusal="weights_prepacked")
    yield experts(FEW, 4, block_size=24, refusal="no multiple of 24")
    yield changed(experts(FEW, refusal="router_probs has shape [2,5]"), 1, floats(2, 5))
    yield changed(experts(FEW, refusal="must have [5,64,32]"), 4, floats(5, 32, 64))
    yield changed(experts(FEW, refusal="a bias has shape [32]"), 3, floats(32))
    yield changed(experts(FEW, 4, refusal="must be uint8"), 2, floats(5, 32, 32))
    yield changed(experts(FEW, 4, refusal="scales has shape [5]"), 3, floats(5))
    yield changed(experts(FEW, 4, refusal="input 8 is missing"), 10, floats(5, 32))
    yield changed(experts(FEW, 4, refusal="must have [5,16]"), 11, integers(5, 32, dtype=np.uint8))


@pytest.mark.library
def test_a_token_and_a_prompt_decode_no_more_than_a_few_experts(provider):
    """The experts would take 48 MiB as floats."""
    for tokens, most_scratch in ((1, 1 << 17), (64, 24 << 20))[: 2 if provider == CPU else 1]:
        model, feed = experts(tokens, 4, sizes=(64, 256, 256), block_size=32, **SWIGLU).build()
        session = Session(model, provider)
        session.run(feed)
        stored = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
        assert session.stats().weight_bytes <= 1.1 * stored
        assert session.stats().scratch_bytes <= most_scratch
