"""Pickled sessions open in every later version. tests/released/pickles/write.py stored these."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from python_package import load, negation, tenon
from released_names import RELEASED
from support import parse_model, save_model

pytestmark = pytest.mark.library
X = np.float32([[1, 2, 3], [4, 5, 6]])
Y = [[2, 6, 12], [8, 15, 24]]


@pytest.fixture(params=["unversioned", "version_1"])
def version(request):
    """The unversioned pickles are the first release's."""
    return request.param


@pytest.fixture
def stored(version):
    """Opens a pickle by its name."""
    load("tenon")
    folder = RELEASED / "pickles" / version
    return lambda name: pickle.loads((folder / f"{name}.pickle").read_bytes())


def test_a_stored_session_has_its_weights_options_and_providers(stored, version):
    opened = stored("with_every_option")
    expected = tenon.SessionOptions(
        intra_op_num_threads=1,
        memory_limit=1 << 20,
        loop_limit=7,
        assumed_opset=26 if version == "unversioned" else 0,
        profile_file_prefix="trace",
        graph_optimization_level=tenon.GraphOptimizationLevel.ORT_ENABLE_BASIC,
        execution_mode=tenon.ExecutionMode.ORT_PARALLEL,
        logid="stored",
    )
    expected.add_free_dimension_override_by_name("N", 2)
    expected.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    expected.add_external_initializers_from_files_in_memory(
        ["w.bin"], [np.float32([2, 3, 4])], [12]
    )
    for session in (opened, pickle.loads(pickle.dumps(opened))):
        assert_array_equal(session.run(None, {"x": X})[0], Y)
        assert session.get_session_options() == expected
        assert session.get_provider_options() == {
            "WebGpuExecutionProvider": {"power": "low"},
            "CPUExecutionProvider": {},
        }


@pytest.mark.usefixtures("in_tmp_path")
def test_a_stored_session_finds_its_model_by_path(stored):
    text = "g (float[N, 3] x) => (float[N, 3] y) { y = Mul(x, w) }"
    save_model(parse_model(text, {"w": np.float32([2, 3, 4])}), "product.onnx")
    assert_array_equal(stored("by_path").run(None, {"x": X})[0], Y)


def test_a_stored_session_of_an_opset_that_tenon_does_not_know_still_runs(stored):
    opened = stored("of_a_future_opset")
    for session in (opened, pickle.loads(pickle.dumps(opened))):
        assert_array_equal(session.run(None, {"x": X})[0], Y)


def test_a_pickle_carries_its_version():
    session = negation("float[3]")
    assert session.__reduce__()[1][0] == 1
    assert session.get_session_options().__getstate__()["version"] == 1


def test_a_pickle_of_a_later_version_is_refused(monkeypatch):
    session = negation("float[3]")
    with monkeypatch.context() as later:
        later.setattr(load("tenon._pickles"), "VERSION", 2)
        pickles = [pickle.dumps(session), pickle.dumps(tenon.SessionOptions())]
    refusal = "format version 2, and this Tenon reads up to 1: upgrade"
    for pickled in pickles:
        with pytest.raises(tenon.errors.Unsupported, match=refusal):
            pickle.loads(pickled)
    restore, _ = session.__reduce__()
    with pytest.raises(tenon.errors.Unsupported, match=refusal):
        restore(2, "fields of another kind")
