"""A node that reads a count back keeps its costly first result meanwhile."""

import json

import numpy as np
import pytest

from ops_cases import floats, integers
from support import WEBGPU_DEFAULT_LIMITS, check_case, parse_model, tenon, write_case
from test_ops_sampling import crowded_boxes

LIMITS = {"most": np.int64([99]), "overlap": np.float32([0.2])}
SUPPRESS = """g (float[1, 90, 4] boxes, float[1, 2, 90] x) => (int64[?, 3] y) {
    scores = Neg(x)
    y = NonMaxSuppression(boxes, scores, most, overlap) }"""
UNIQUE = "g (int64[90] x) => (int64[?] y) { y = Unique(x) }"
IN_A_LOOP = """g (int64[90] x) => (int64[90] y, int64[3] sums) {
    y, sums = Loop(three, yes, x) <body = b (int64 i, bool c, int64[90] v) => (bool on, int64[90] w, int64 sum) {
        on = Identity(c)
        distinct = Unique(v)
        sum = ReduceSum<keepdims = 0>(distinct)
        reversed = Sub(sum, v)
        w = Div(reversed, three)
    }> }"""  # noqa: E501


def feeds(name):
    for seed in (1, 2):
        if name == "suppress":
            yield {"boxes": crowded_boxes(1, 90, 7), "x": floats(1, 2, 90, seed=seed)}
        else:
            yield {"x": integers(90, low=0, high=50, seed=seed)}


@pytest.mark.parametrize(
    ("kernel", "text"), [("suppress", SUPPRESS), ("top_k", UNIQUE)], ids=["nms", "unique"]
)
def test_it_is_computed_once(kernel, text, provider, tmp_path):
    case = write_case(tmp_path / "case", parse_model(text, LIMITS), list(feeds(kernel)))
    check_case(case, provider)
    if provider == WEBGPU_DEFAULT_LIMITS:  # which cannot profile
        return
    tenon("run", case, "--profile", tmp_path / "trace.json", *provider.flags)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count(kernel) == 1


def test_each_iteration_of_a_loop_has_its_own(provider, tmp_path):
    model = parse_model(IN_A_LOOP, {"three": np.int64(3), "yes": np.bool_(True)})
    check_case(write_case(tmp_path, model, list(feeds("top_k"))), provider)
