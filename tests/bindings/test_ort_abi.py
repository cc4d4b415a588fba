"""libonnxruntime.so keeps the contract of ONNX Runtime's C header, as the real library does.

The tests themselves are in tests/clients/abi/.
"""

import importlib.util
import os
import re
import runpy
from pathlib import Path

import pytest

from clients import LIBRARY, write_models
from clients.sweep import sweep_source
from support import BUILD, DEPS, ROOT, TENON, run

SOURCES = sorted((ROOT / "tests" / "clients" / "abi").glob("*.c"))
SOURCE_TEXT = "".join(path.read_text() for path in SOURCES)
TESTS = re.findall(r"^TEST\((\w+)\)", SOURCE_TEXT, re.MULTILINE)
HEADERS = ROOT / os.environ.get("ORT_HEADERS", DEPS / "ort-headers")
TABLE = runpy.run_path(str(ROOT / "bindings" / "ort" / "table.py"))
SERVED, IGNORED = TABLE["served_names"](), TABLE["ignored_names"]()


@pytest.fixture(scope="module")
def tables():
    return TABLE["read_tables"]("cc", HEADERS)


@pytest.fixture(scope="module")
def abi(tmp_path_factory, tables):
    """Runs tests of the C program on a library."""
    folder = tmp_path_factory.mktemp("abi")
    write_models(folder)
    (folder / "sweep.c").write_text(sweep_source(tables, SERVED, IGNORED))
    flags = ["-Wall", "-Werror", "-Wno-nonnull", "-pthread", f"-I{SOURCES[0].parent}"]
    if b"__asan_init" in TENON.read_bytes():
        flags += ["-fsanitize=address,undefined", "-fno-sanitize=nonnull-attribute"]
    run("cc", *flags, "-isystem", HEADERS, *SOURCES, "sweep.c", "-ldl", "-o", "abi", cwd=folder)
    quiet = {"ORT_DISABLE_TELEMETRY": "1", "TENON_PROVIDERS": ""}
    return lambda library, *names: run("./abi", library, *names, cwd=folder, env=quiet)


def marked(name):
    return pytest.param(name, marks=[pytest.mark.cuda] if name.startswith("cuda_") else [])


@pytest.mark.parametrize("name", list(map(marked, TESTS)))
def test_tenon(abi, name):
    abi(LIBRARY, name)


@pytest.mark.library
def test_the_real_library_passes_the_same_tests(abi):
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    (real,) = package.glob("capi/libonnxruntime.so.*")
    abi(real, *(name for name in TESTS if not name.startswith(("tenon_", "cuda_"))))


def test_each_served_entry_has_a_test():
    assert not SERVED - set(re.findall(r"\w+", SOURCE_TEXT))


def test_each_slot_of_the_header_is_filled_or_refused_by_its_name(abi):
    abi(LIBRARY, "slots_are_filled")


def test_a_null_for_any_argument_is_an_error(abi):
    abi(LIBRARY, "nulls_are_refused")


def test_only_onnxruntimes_names_are_exported():
    listing = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", LIBRARY).stdout
    append = "OrtSessionOptionsAppendExecutionProvider"
    expected = {"OrtGetApiBase", f"{append}_CPU", f"{append}_CUDA", f"{append}_Tensorrt"}
    assert set(listing.split()) == expected


@pytest.mark.library
def test_an_install_leaves_a_real_onnxruntime_alone_and_finds_webgpu(abi, tmp_path):
    theirs = tmp_path / "lib" / "libonnxruntime.so"
    theirs.parent.mkdir()
    theirs.write_text("the real one")
    run("cmake", "--install", BUILD, "--prefix", tmp_path)
    assert [*theirs.parent.glob("libonnxruntime*")] == [theirs]
    assert theirs.read_text() == "the real one"
    (ours,) = tmp_path.glob("lib*/tenon-ort/libonnxruntime.so")
    abi(ours, "tenon_appends_webgpu")
