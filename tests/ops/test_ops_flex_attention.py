"""FlexAttention, whose subgraphs change the scores and the probabilities."""

import numpy as np

from ops_cases import (
    BFLOAT16,
    floats,
    given,
    graph_case,
    grid,
    reference,
    suite,
    widened,
    write,
)
from ops_cases import case as one_node
from support import tenon

NAME = "ai.onnx.preview.FlexAttention"
CAUSAL = """(float[] s) => (float[] t) {
    shape = Shape<start = 2>(s) all = ConstantOfShape<value = bool[1] {1}>(shape)
    seen = Trilu<upper = 0>(all) low = Constant<value = float {-3e38}>()
    t = Where(seen, s, low) }"""
CAPPED = "(float[] s) => (float[] t) { t = Tanh(s) }"
SQUARED = "(float[] p) => (float[] r) { r = Mul(p, p) }"


def operands(heads=(4, 2), queries=5, keys=7, dtype=np.float32, **limits):
    shapes = (heads[0], queries, 8), (heads[1], keys, 8), (heads[1], keys, 12)
    return [floats(2, *shape, dtype=dtype, seed=at, **limits) for at, shape in enumerate(shapes)]


def flex(arrays, score_mod=None, prob_mod=None, **options):
    mods = {"score_mod": score_mod, "prob_mod": prob_mod}
    attributes = [f"{name} = g {text}" for name, text in mods.items() if text]
    attributes += [
        f"{n} = {options.pop(n)}" for n in ("scale", "softmax_precision") if n in options
    ]
    listed = f"<{', '.join(attributes)}>" if attributes else ""
    options = {"oracle": widened(arrays[0].dtype, oracle=reference), **options}
    return graph_case(f"y = {NAME}{listed}(x0, x1, x2)", *arrays, **options)


@suite
def test_flex_attention():
    for mods in grid(score_mod=(None, CAUSAL, CAPPED), prob_mod=(None, SQUARED)):
        for options in grid(heads=((4, 2), (3, 3), (3, 1)), dtype=(np.float32, np.float16)):
            yield flex(operands(**options), **mods)
        yield flex(operands(dtype=BFLOAT16), scale=0.7, **mods)
        yield flex(operands(queries=0), **mods)
    yield flex(operands(), softmax_precision=11, needs_float64=True)
    yield flex(operands(keys=0), oracle=given(np.zeros((2, 4, 5, 12), np.float32)))


@suite
def test_flex_attention_keeps_scores_beyond_float16():
    huge = operands(dtype=np.float16, low=-300, high=300)
    yield flex(huge)
    yield flex(huge, CAUSAL)
    magnified = "(float[] p) => (float[] r) { c = Constant<value = float {1e6}>() r = Mul(p, c) }"
    yield flex(operands(dtype=np.float16, low=-0.01, high=0.01), prob_mod=magnified)


@suite
def test_the_subgraphs_read_the_values_around_them():
    arrays, bias = operands(), floats(4, 5, 7)
    twin = one_node("Attention", *arrays, -np.broadcast_to(bias, (2, 4, 5, 7)), opset=23)
    biased = "(float[] s) => (float[] t) { t = Sub(s, x3) }"
    oracle = given(*reference(twin))
    yield flex([*arrays, bias], biased, oracle=oracle)
    yield flex([*arrays, bias], biased, oracle=oracle, stored=(3,))


def test_a_masked_flex_attention_is_one_attention_kernel(tmp_path):
    for dtype in (np.float32, np.float16):
        folder = write(flex(operands(dtype=dtype), CAUSAL), tmp_path / dtype.__name__)
        dump = tenon("info", folder / "model.onnx", "--providers", "cpu", "--dump=attention").stdout
        assert "= attention" in dump and "softmax" not in dump


@suite
def test_flex_attention_refuses_what_does_not_fit():
    q, k, v = operands()
    yield flex([q[0], k, v], refusal="rank must be 4")
    yield flex([q, k[..., :4], v], refusal="K has shape")
    yield flex([q, k, v[:, :, :3]], refusal="V has shape")
    yield flex([q[:, :3], k, v], refusal="no multiple of 2")
    yield flex([q, k, np.float16(v)], refusal="must have one type")
    yield flex([q, k, v], softmax_precision=6, refusal="softmax_precision 6")
    summed = "(float[] s) => (float[] t) { t = ReduceSum(s) }"
    yield flex([q, k, v], summed, refusal="the result of score_mod has shape [1,1,1,1]")
    narrowed = "(float[] s) => (float16[] t) { t = Cast<to = 10>(s) }"
    yield flex([q, k, v], prob_mod=narrowed, refusal="the result of prob_mod is float16")
    paired = "(float[] s, float[] r) => (float[] t) { t = Add(s, r) }"
    yield flex([q, k, v], paired, refusal="one input and one output")
    yield one_node(NAME, q, k, v, score_mod=1, refusal="a subgraph is missing")
    yield one_node(NAME, q, k, refusal="input 2 is missing")
