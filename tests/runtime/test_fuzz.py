"""Replays the fuzzers' corpus, and fails each allocation in turn over a share of their seeds."""

import re

import pytest

from fuzz import seeds
from support import BUILD, ROOT, run


@pytest.mark.parametrize("target", ["model", "npy", "run", "tensor"])
def test_corpus_replays(target):
    files = sorted((ROOT / "tests" / "fuzz" / "corpus" / target).iterdir())
    assert files and run(BUILD / f"replay_{target}", *files).stdout.startswith(
        f"{len(files)} files"
    )


@pytest.mark.parametrize("stride", [300, pytest.param(1, marks=pytest.mark.full)])
def test_any_allocation_may_fail_while_a_model_is_loaded_planned_and_run(stride, tmp_path):
    bundles = [*seeds.checked_bundles("test_control_flow")[:1], seeds.decoder_bundle()]
    bundles += [*seeds.reader_models(), *seeds.folder_bundles(seeds.NODE_TESTS, stride)]
    bundles += [*seeds.map_bundles(), *seeds.folder_bundles(ROOT / "tests" / "cases", only="ml_*")]
    report = run(BUILD / "replay_run", "--fail", *seeds.write(tmp_path, bundles)).stdout
    files, failures = map(int, re.findall(r"\d+", report))
    assert failures > 50 * files > 0
