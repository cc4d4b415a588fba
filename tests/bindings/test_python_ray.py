"""What the Ray example sets up, as a stand-in for Ray sees it. No cluster starts here."""

import json
import os
import site
import sys
from pathlib import Path

import pytest

from python_package import ENVIRONMENT, UPSCALER
from support import ROOT, run

pytestmark = [pytest.mark.library, pytest.mark.usefixtures("in_tmp_path")]
EXAMPLE = ROOT / "bindings/python/examples/ray_embed.py"
# It prints what the real one would find as it is imported, started and shut down.
STAND_IN = """
import json, os, pathlib, unittest.mock

def report(event, **arguments):
    file = pathlib.Path("~/ray_bootstrap_config.yaml").expanduser()
    config = file.read_text() if file.exists() else None
    print(json.dumps([event, {"environment": dict(os.environ), "config": config, **arguments}]))

def init(address=None, **options):
    report("init", address=address, options=options)

def shutdown():
    report("shutdown")

data = unittest.mock.Mock()
report("import")
"""


def events_of_example(**environment):
    folder = Path("stand_in").absolute()
    folder.mkdir()
    (folder / "ray.py").write_text(STAND_IN)
    environment["PYTHONPATH"] = os.pathsep.join([str(folder), ENVIRONMENT["PYTHONPATH"]])
    done = run(sys.executable, EXAMPLE, UPSCALER, "rows", "out", env=environment)
    events = dict(map(json.loads, done.stdout.splitlines()))
    assert list(events) == ["import", "init", "shutdown"]
    return events


def check_local_cluster_is_private(**environment):
    events = events_of_example(**environment)
    assert events["init"]["address"] == "local"
    assert events["init"]["options"]["include_dashboard"] is False
    assert events["init"]["options"]["resources"] == {"TPU": 0}
    for event in events.values():
        found = event["environment"]
        assert event["config"] == "provider: {type: local}\n"
        assert found["RAY_USAGE_STATS_ENABLED"] == found["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
        assert found["RAY_TMPDIR"] == found["HOME"] and not Path(found["HOME"]).exists()
        assert found["PYTHONUSERBASE"] == site.getuserbase()


# Ray starts a cluster for each of these.
@pytest.mark.parametrize("address", [{}, {"RAY_ADDRESS": ""}, {"RAY_ADDRESS": "local"}])
def test_a_local_cluster_stays_on_loopback_and_asks_no_metadata_service(address, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    check_local_cluster_is_private(
        RAY_USAGE_STATS_ENABLED="1", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1", **address
    )


def test_a_running_cluster_is_joined_with_the_users_own_settings(tmp_path):
    settings = {"HOME": str(tmp_path), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    joined = events_of_example(RAY_ADDRESS="127.0.0.1:6379", **settings)["init"]
    assert (joined["address"], joined["options"], joined["config"]) == ("127.0.0.1:6379", {}, None)
    assert joined["environment"].items() >= settings.items()
