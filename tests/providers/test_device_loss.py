"""A driver's reset, played by a shim in place of the Vulkan loader, and a destroyed device."""

import sys

import pytest

from device_loss import shim_environment
from support import DEPS, ROOT, run

pytestmark = pytest.mark.library

HANG_SECONDS = 300
RESETS = ("reset_in_mid_run", "reset_while_idle", "reset_after_each_submit")
# wgpu-native aborts if it first hears of the reset inside a submit.
RESETS_IN_SUBMITS = ("reset_at_each_submit", "reset_at_each_submits_own_query")


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    return shim_environment(tmp_path_factory.mktemp("shim"))


def tell(implementation, stories, env):
    command = (sys.executable, "-m", "device_loss.stories", implementation, *stories)
    done = run(*command, env=env, timeout=HANG_SECONDS)
    assert done.stdout.split() == [*stories]
    return done


@pytest.mark.parametrize("waits", [{}, {"SHIM_FAILS_WAITS": "1"}], ids=["waits_end", "waits_fail"])
def test_default_context_survives_any_reset_in_silence(shim, waits):
    assert "panic" not in tell("plugin", (*RESETS, *RESETS_IN_SUBMITS), shim | waits).stderr


def test_wgpu_native_survives_a_reset_between_submits(shim):
    tell("native", RESETS, shim | {"SHIM_FAILS_WAITS": "1"})


def test_a_hosts_wgpu_native_device_is_let_go_after_a_reset_in_mid_run(shim):
    tell("imported", ["reset_in_mid_run"], shim)


def test_native_dawn_survives_resets_and_destroyed_objects(shim):
    run(sys.executable, ROOT / "tools" / "fetch.py", DEPS, "native-dawn")
    stories = ("reset_while_idle", "reset_after_each_submit", "reset_at_each_submit")
    stories += ("destroyed_while_idle", "unusable_buffers")
    tell("dawn", stories, shim)
