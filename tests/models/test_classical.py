"""What the real exporters of classical models write gives ONNX Runtime's results."""

import numpy as np
import pytest

from library import Session
from models.classical import EXPORTS, exported
from support import onnxruntime_outputs

pytestmark = [pytest.mark.library, pytest.mark.slow_shaders, pytest.mark.filterwarnings("ignore")]


def check_output(actual, expected):
    if isinstance(expected, list):
        assert [list(row) for row in actual] == [list(row) for row in expected]
        actual, expected = (
            np.float32([list(row.values()) for row in x]) for x in (actual, expected)
        )
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_exported_model_gives_the_results_of_onnxruntime(name, provider):
    model, inputs = exported(name)
    outputs = Session(model, provider).run(inputs).values()
    for actual, expected in zip(outputs, onnxruntime_outputs(model, inputs), strict=True):
        check_output(actual, expected)
