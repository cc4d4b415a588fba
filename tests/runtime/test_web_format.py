"""The module's own snprintf, compiled for the host, beside the C library's."""

import ctypes

import numpy as np
import pytest

from browser import PACKAGE
from support import run

TIES = [0.5, 1.5, 2.5, 1 / 128, 999999.5]
EDGES = [0.0, -0.0, 9.9999995e-5, 1e-5, 1e5, 1e6, 1e21, 5e-324, np.finfo(float).max, np.inf, np.nan]


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    library = tmp_path_factory.mktemp("format") / "format.so"
    run("cc", "-shared", "-fPIC", PACKAGE / "core" / "format.c", "-lm", "-o", library)
    functions = ctypes.CDLL(library).small_snprintf, ctypes.CDLL(None).snprintf

    def compare(pattern, *arguments, size=400):
        results = []
        for function in functions:
            buffer = ctypes.create_string_buffer(b"?" * 400)
            results.append(
                (function(buffer, ctypes.c_size_t(size), pattern, *arguments), buffer.raw)
            )
        assert results[0] == results[1]

    return compare


@pytest.mark.parametrize("pattern", [b"%f", b"%g", b"%.9g", b"%10.1f", b"%.0f", b"%e", b"%+08.2f"])
def test_reals_are_rounded_exactly(check, pattern):
    random = np.random.default_rng(0)
    any_bits = random.integers(2**64, size=100, dtype=np.uint64).view(float)
    short = random.integers(-(10**6), 10**6, 200) / 2.0 ** random.integers(24, size=200)
    for value in (*TIES, *EDGES, *any_bits, *short):
        check(pattern, ctypes.c_double(value))


@pytest.mark.parametrize("size", [0, 1, 7, 400])
def test_integers_and_strings_are_padded_and_cut(check, size):
    wide = ctypes.c_int64(-(2**63)), ctypes.c_uint64(2**64 - 1), ctypes.c_size_t(9)
    check(b"%lld %llu %zu %5d %05d %04x %u%%", *wide, -42, -42, 255, -1, size=size)
    check(b"%-8s|%6s %.*s %.2s %c", b"ab", b"cd", 2, b"xyz", b"q", ord("c"), size=size)
