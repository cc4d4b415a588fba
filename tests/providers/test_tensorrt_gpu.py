"""The TensorRT provider on a real card."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numpy as np
import pytest

from library import Context, Session
from support import CPU, Provider, onnxruntime_outputs, tenon, write_case
from tensorrt_models import LIBRARIES, MODELS, convolution, partitioned

pytestmark = pytest.mark.tensorrt

FLAGS = ("--providers", "tensorrt,cuda", "--set", "cuda.tf32=0", *LIBRARIES)
TENSORRT = Provider("tensorrt", "tensorrt", FLAGS)


@pytest.mark.parametrize("make", MODELS)
def test_results_are_those_of_onnxruntime_from_new_and_from_cached_engines(make, tmp_path):
    case = write_case(tmp_path / "case", *make())
    flags = (*FLAGS, "--set", f"tensorrt.cache={tmp_path}", "--log", "info", "--max-error", "1e-4")
    cold, warm = (tenon("test", case, *flags).stderr for _ in range(2))
    assert "built an engine" in cold and "provider: tensorrt" in cold
    assert "loaded an engine" in warm and "built an engine" not in warm


def test_a_profile_shows_the_engines_and_the_kernels_between_them(tmp_path):
    tenon("run", write_case(tmp_path, *partitioned()), *FLAGS, "--profile", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    providers = [name for name, _ in groupby(event["cat"] for event in events)]
    assert providers[:3] == ["tensorrt", "cuda", "tensorrt"]
    assert events[0]["args"]["op_types"] == ["Tanh"]


@pytest.mark.library
def test_threads_share_engines_while_their_ranges_widen():
    model, feeds = convolution()
    session = Session(model, Context(TENSORRT), fallback=Context(CPU))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(session.run, feeds * 8))
    for feed, result in zip(feeds * 8, results, strict=True):
        np.testing.assert_allclose(result["y"], onnxruntime_outputs(model, feed)[0], atol=1e-4)
    assert {node.place for node in session.nodes()} == {"tensorrt"}
