"""An index out of range never reaches outside its tensor. The table holds only ones, and lies
between other values, so a stray read shows. A stray write is left for the sanitizers to see."""

import numpy as np
import pytest

from support import parse_model, save_array, save_model, tenon

pytestmark = pytest.mark.usefixtures("in_tmp_path")

WILD = [4, -5, 5, -9, 2**16, 2**31 - 1, -(2**31), 2**32 + 5, -(2**40), 2**63 - 1, -(2**63)]
COUNT = len(WILD)
ALL = np.float32([[7] * 4] * 4 + [[1] * 4] * 4 + [[7] * 4] * 4)
WEIGHTS = {
    "four": [4],
    "eight": [8],
    "last": [-1],
    "outer": [0, 1],
    "twos": np.full((COUNT, 4), 2, "f"),
    "pairs": [COUNT, 2],
    "rows": [COUNT, 4],
}
# `t` is the table, `i` the indices, `column` the same as a column.
BODIES = {
    "Gather": "y = Gather(t, i)",
    "Gather_int32": "j = Cast<to = 6>(i) y = Gather<axis = 1>(t, j)",
    "GatherElements": "j = Expand(column, rows) y = GatherElements(t, j)",
    "GatherND": "j = Expand(column, pairs) y = GatherND(t, j)",
    "ScatterElements": "j = Expand(column, rows) y = ScatterElements(t, j, twos)",
    "ScatterND": 'y = ScatterND<reduction = "add">(t, column, twos)',
    "ReverseSequence": "j = Slice(i, four, eight) y = ReverseSequence(t, j)",
    "GridSample": """f = Cast<to = 1>(column) j = Expand(f, pairs) g = Unsqueeze(j, outer)
        p = Unsqueeze(t, outer) y = GridSample<padding_mode = "border">(p, g)""",
}


@pytest.mark.parametrize("operator", BODIES)
def test_it_is_refused_or_stays_inside(operator, provider):
    text = f"""g (float[12, 4] all, int64[{COUNT}] i) => (float[] y) {{
        t = Slice(all, four, eight)
        column = Unsqueeze(i, last)
        {BODIES[operator]}
    }}"""
    inputs = "--input", save_array(ALL), "--input", save_array(np.int64(WILD), "i.npy")
    model = save_model(parse_model(text, WEIGHTS))
    done = tenon("run", model, *inputs, *provider.flags, "--output-dir", "out", check=False)
    if done.returncode:
        assert provider.name == "cpu" and "out of range" in done.stderr, done.stderr
    else:
        np.testing.assert_allclose(np.load("out/y.npy"), 1, rtol=1e-6)
