"""The C API against the list and the program in released/."""

import re

import pytest

from released_names import RELEASED, check_released_names, released_names
from support import BUILD, ROOT, run

INCLUDE = ROOT / "include"
HEADERS = sorted(INCLUDE.rglob("*.h"))


def tidy(text):
    return " ".join(text.split())


def header_text():
    text = "".join(path.read_text() for path in HEADERS)
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def declarations(text):
    """Functions, handles, callback types, the values of enums, and numbers."""
    for result, call in re.findall(r"^TENON_API ([^;(]+)\b(tenon_\w+\([^;]+);", text, re.MULTILINE):
        yield f"{call} -> {result}"
    yield from re.findall(r"^(typedef [^;{]+);", text, re.MULTILINE)
    yield from re.findall(r"^#(define TENON_\w+ \d+)", text, re.MULTILINE)
    for body, name in re.findall(r"typedef enum \w+ \{(.*?)\} (\w+);", text, re.DOTALL):
        yield from (f"enum {name}: {tidy(value)}" for value in body.split(","))


def structs(text):
    for body, name in re.findall(r"typedef struct \w+ \{(.*?)\} (\w+);", text, re.DOTALL):
        yield name, [tidy(field) for field in body.split(";")[:-1]]


def field_name(field):
    return re.search(r"\(\*(\w+)\)|(\w+)(\[\w+\])?$", field).expand(r"\1\2")


def measure(expressions, folder):
    lines = [f'#include "{path}"' for path in HEADERS] + ["#include <stdio.h>", "int main(void) {"]
    lines += [f'printf("%zu ", {expression});' for expression in expressions]
    (folder / "measure.c").write_text("\n".join([*lines, "}"]))
    run("cc", "-I", INCLUDE, folder / "measure.c", "-o", folder / "measure")
    return dict(zip(expressions, map(int, run(folder / "measure").stdout.split()), strict=True))


def layouts(text, folder):
    """Padding is listed too: an older program leaves anything there, so no field may take it."""
    expressions = {}
    for name, fields in structs(text):
        expressions[name] = [f"sizeof({name})"]
        for member in map(field_name, fields):
            expressions[name] += [f"offsetof({name}, {member})", f"sizeof(({name} *)0)->{member}"]
    measured = measure([item for group in expressions.values() for item in group], folder)
    for name, fields in structs(text):
        size, *numbers = (measured[expression] for expression in expressions[name])
        starts, lengths = numbers[::2], numbers[1::2]
        for field, start, length, end in zip(
            fields, starts, lengths, [*starts[1:], size], strict=True
        ):
            yield f"struct {name} {start:03}: {field}"
            if start + length < end:
                yield f"struct {name} {start + length:03}: padding"
        if fields[0] != "size_t size":
            yield f"struct {name} {size:03}: the end"


def test_the_headers_declare_exactly_what_is_listed(tmp_path):
    text = header_text()
    check_released_names("c.txt", {*map(tidy, declarations(text)), *layouts(text, tmp_path)})


@pytest.mark.parametrize(("library", "table"), [("libtenon.so", "-D"), ("libtenon.a", "-g")])
def test_a_library_exports_exactly_the_listed_functions(library, table):
    listed = re.findall(r"\b(tenon_\w+)\(", "\n".join(released_names("c.txt")))
    listing = run("nm", table, "--defined-only", BUILD / library).stdout
    assert set(re.findall(r"^\w+ \w (\w+)$", listing, re.MULTILINE)) == set(listed)


@pytest.mark.library
def test_the_program_of_the_first_release_still_runs(tmp_path, provider):
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-I", INCLUDE, f"-Wl,-rpath,{BUILD}"]
    run("cc", *flags, RELEASED / "c_program.c", BUILD / "libtenon.so", "-o", tmp_path / "program")
    assert run(tmp_path / "program", provider.name, cwd=tmp_path).stdout == "all held\n"
