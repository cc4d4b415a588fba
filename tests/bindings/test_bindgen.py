"""The tool that writes each language's declarations of the C API."""

import ctypes
import os
import re
import shutil
import subprocess
import sys

import pytest

import c_api
from bindgen.__main__ import generate
from bindgen.headers import read_api
from bindgen.spelling import pascal_case
from bindgen.typescript import layout
from released_names import released_names
from support import DEPS, ROOT, run

INCLUDE = ROOT / "include"
API = read_api(INCLUDE / "tenon")


def bindgen(*arguments):
    command = [sys.executable, "-m", "bindgen", *arguments]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tools")}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def with_new_header(root, text):
    shutil.copytree(INCLUDE, root / "include", dirs_exist_ok=True)
    (root / "include" / "tenon" / "new.h").write_text(text)
    return root


def assert_compiler_agrees(compiler, layout_of, folder):
    """`layout_of` gives the offsets and the size of a struct."""
    lines = [f'#include "{path}"' for path in INCLUDE.glob("tenon/*.h")]
    for name, fields in API.structs.items():
        offsets, size = layout_of(name)
        lines.append(f'_Static_assert(sizeof({name}) == {size}, "");')
        for field, offset in zip(fields, offsets, strict=True):
            lines.append(f'_Static_assert(offsetof({name}, {field.name}) == {offset}, "");')
    (folder / "layouts.c").write_text("\n".join(lines))
    run(*compiler, "-c", "-I", INCLUDE, folder / "layouts.c", "-o", folder / "layouts.o")


def test_the_generated_files_are_current():
    result = bindgen("--check")
    assert (result.returncode, result.stderr) == (0, "")


def test_every_released_function_is_declared():
    listed = re.findall(r"\b(tenon_\w+)\(", "\n".join(released_names("c.txt")))
    assert set(c_api.SIGNATURES) == set(listed)


def test_the_structs_for_ctypes_have_the_compilers_layout(tmp_path):
    def layout_of(name):
        struct = getattr(c_api, pascal_case(name))
        return [getattr(struct, key).offset for key, _ in struct._fields_], ctypes.sizeof(struct)

    assert_compiler_agrees(["cc"], layout_of, tmp_path)


@pytest.mark.browser
def test_the_structs_for_webassembly_have_the_compilers_layout(tmp_path):
    compiler = [DEPS / "zig" / "zig", "cc", "--target=wasm32-wasi"]
    assert_compiler_agrees(compiler, lambda name: layout(API.structs[name], API), tmp_path)


def test_a_new_function_fails_the_check_until_the_tool_has_run(tmp_path):
    assert bindgen(with_new_header(tmp_path, "")).returncode == 0
    with_new_header(tmp_path, "TENON_API bool tenon_new(const char *name, uint64_t at);")
    stale = bindgen("--check", tmp_path)
    assert (stale.returncode, stale.stderr.count("run `make abi`")) == (1, 4)
    assert [bindgen(tmp_path).returncode, bindgen("--check", tmp_path).returncode] == [0, 0]
    written = "".join((tmp_path / name).read_text() for name in generate(tmp_path))
    assert "byte tenon_new([MarshalAs(Utf8)] string name, ulong at);" in written
    assert "tenon_new: (name: number, at: bigint) => number;" in written
    assert "pub fn tenon_new(name: *const c_char, at: u64) -> bool;" in written
    assert '"tenon_new": [c_bool, c_char_p, c_uint64],' in written


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("typedef union tenon_u { int a; float b; } tenon_u;", "new.h: cannot read `typedef union"),
        ("typedef struct tenon_s { int a : 3; } tenon_s;", "cannot read the type `int a :`"),
        ("typedef struct tenon_s { int a, b; } tenon_s;", "cannot read the type `int a,`"),
        ("typedef enum tenon_e { TENON_A } tenon_e;", "`TENON_A` needs an explicit decimal value"),
        ("TENON_API long tenon_f(void);", "the type long has no spelling"),
        ("int tenon_f(void);", "cannot read `int tenon_f(void)`"),
    ],
)
def test_a_declaration_that_the_tool_does_not_know_is_refused(tmp_path, declaration, message):
    result = bindgen(with_new_header(tmp_path, declaration))
    assert result.returncode == 1
    assert message in result.stderr
    assert not (tmp_path / "bindings").exists()
