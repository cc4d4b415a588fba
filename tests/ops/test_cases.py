"""The graphs of cases/, on every provider."""

import pytest

from support import ROOT, check_case

CASES = sorted(model.parent for model in (ROOT / "tests" / "cases").glob("*/model.onnx"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_hard_graph_gives_the_recorded_outputs(case, provider):
    check_case(case, provider)
