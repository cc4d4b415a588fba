"""The limit on the cache that CUDA and TensorRT keep on disk, through NVRTC with no GPU."""

import os
import struct
import time

import numpy as np
import pytest

from kernel_cases import NVRTC, compile_for
from support import parse_model, refusal, write_case

KIB, MIB = 2**10, 2**20
LIMIT = ("--set", "cuda.cache_limit=1")


@pytest.fixture
def case(tmp_path):
    model = parse_model("g (float[4] x) => (float[4] y) { y = Neg(x) }")
    return write_case(tmp_path / "case", model, {"x": np.ones(4, np.float32)})


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


def age(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2, follow_symlinks=False)
    return path


def put(path, start, size, days):
    """The file is sparse, so any size is cheap."""
    path.write_bytes(start)
    os.truncate(path, size)
    return age(path, days)


def header(key):
    return struct.pack("8s4Q", b"tenon 1", key, 0, 0, 0)


def put_entry(cache, key, size, days, suffix=""):
    return put(cache / f"{key:032x}{suffix}", header(key), size, days)


def test_default_limit_is_four_gibibytes(case, cache):
    entries = [put_entry(cache, days, 1000 * MIB, days) for days in range(1, 5)]
    compile_for(90, case, cache)
    assert all(entry.exists() for entry in entries)
    entries.append(put_entry(cache, 5, 100 * MIB, days=5))
    compile_for(80, case, cache)
    assert [entry.exists() for entry in entries] == [True, True, True, False, False]


def test_entries_that_were_used_least_recently_go_first(case, cache):
    compile_for(90, case, cache, *LIMIT)
    (used,) = cache.iterdir()
    age(used, days=100)
    entries = [put_entry(cache, days, 200 * KIB, days) for days in range(1, 9)]
    draft = put_entry(cache, 9, 200 * KIB, days=9, suffix=".draft-a1B2c3")
    assert [compile_for(target, case, cache, *LIMIT) for target in (90, 80, 90, 80)] == [0, 1, 0, 0]
    assert [entry.exists() for entry in (*entries, draft)] == [True] * 4 + [False] * 5
    assert sum(path.stat().st_size for path in cache.iterdir()) <= MIB


def test_other_files_are_neither_deleted_nor_counted(case, cache, tmp_path):
    (cache / f"{5:032x}").symlink_to(put_entry(tmp_path, 5, 2 * MIB, days=9))
    (cache / f"{6:032x}").mkdir()
    others = [
        put(cache / "notes.txt", header(1), 2 * MIB, days=9),
        put(cache / f"{2:032x}", b"named by its hash", 2 * MIB, days=9),
        put(cache / f"{3:032x}", header(33), 2 * MIB, days=9),
        put_entry(cache, 4, 2 * MIB, days=9, suffix=".backup"),
        age(cache / f"{5:032x}", days=9),
        put_entry(cache / f"{6:032x}", 6, 2 * MIB, days=9),
    ]
    old, recent = put_entry(cache, 7, MIB, days=8), put_entry(cache, 8, 100 * KIB, days=7)
    compile_for(90, case, cache, *LIMIT)
    assert all(path.exists() for path in (*others, recent)) and not old.exists()


@pytest.mark.parametrize("provider_name", ["cuda", "tensorrt"])
@pytest.mark.parametrize("value", ["", "0", "-1", "1G", "9" * 20])
def test_bad_limit_is_refused(value, provider_name, case):
    setting = ("--set", f"{provider_name}.cache_limit={value}")
    message = refusal("info", case, "--providers", provider_name, *setting, env=NVRTC)
    assert "cache_limit=MEBIBYTES" in message
