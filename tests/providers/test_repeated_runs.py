"""A stream encodes a run ahead once runs repeat. Whatever then comes must give its own result."""

import numpy as np
import pytest

from library import Context, Session, Tensor
from support import WEBGPU, Provider, parse_model, random_floats, save_model, tenon

pytestmark = pytest.mark.library

PLUGIN = Provider("plugin", "webgpu", (*WEBGPU.flags, "--set", "webgpu.implementation=plugin"))
STEPS = 24  # more launches than the first submit holds
REPEATS = 8


def chain():
    steps = " ".join(f"x{at + 1} = CumSum(x{at}, axis)" for at in range(STEPS))
    text = f"g (float[N] x0) => (float[N] x{STEPS}) {{ {steps} }}"
    return parse_model(text, {"axis": np.int64(0)})


def expected_of(x):
    for _ in range(STEPS):
        x = np.cumsum(x, dtype=np.float64)
    return x


def test_repeated_runs_are_encoded_ahead(tmp_path):
    model = save_model("g (float[4] x) => (float[4] y) { y = Relu(x) }", tmp_path / "model.onnx")
    done = tenon("bench", model, *PLUGIN.flags, "--runs=200", "--log=debug")
    assert "encoded ahead" in done.stderr


def test_a_change_after_repeated_runs_takes_effect():
    context = Context(PLUGIN)
    session = Session(chain(), context)
    seeds = iter(range(1000))

    def check(length, on_device=False):
        x = np.abs(random_floats(length, seed=next(seeds)))
        (y,) = session.run({"x0": x}, keep_on_device=on_device).values()
        np.testing.assert_allclose(y, expected_of(x), 1e-5)
        return y

    changes = [
        lambda: check(3),
        lambda: check(40),  # which outgrows the scratch memory
        lambda: check(4, on_device=True),
        lambda: session.start({"x0": np.zeros(4, np.float32)}),  # and is cancelled at once
        lambda: Session(chain(), context).run({"x0": np.ones(4, np.float32)}),
    ]
    for change in changes:
        for _ in range(REPEATS):
            check(4)
        kept = change()
        before = np.array(kept) if isinstance(kept, Tensor) else None
        check(4)
        if before is not None:
            np.testing.assert_array_equal(kept, before)
