"""Writes the tables of ONNX Runtime's C API, with each slot's signature from the real header.

A slot is served by the function `ort_NAME` in src/, is ignored if ignored.txt lists it, and is
otherwise refused by name.

Usage: table.py COMPILER HEADERS OUTPUT_FOLDER
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
# Some clients read every slot of every table as they start. Those after the first are all refused.
TABLES = (
    "OrtApi",
    "OrtCompileApi",
    "OrtEpApi",
    "OrtInteropApi",
    "OrtModelEditorApi",
    "OrtModelPackageApi",
)
STATUS_TYPES = ("OrtStatusPtr", "OrtStatus*")
ATTRIBUTE = re.compile(r"__attribute__\s*\(\(\w+\)\)")
MEMBER = re.compile(r"(?P<result>[^(]+)\(\s*\*\s*(?P<name>\w+)\s*\)\s*\((?P<parameters>.*)\)")
DEFINITION = re.compile(r"^(?:\w[^=;(\n]*\b)?ort_(\w+)\(", re.MULTILINE)


class Slot(NamedTuple):
    name: str
    result: str
    parameters: str

    def declaration(self, prefix: str) -> str:
        return f"{self.result} {prefix}_{self.name}({self.parameters})"


def read_slot(member: str) -> Slot:
    match = MEMBER.fullmatch(" ".join(ATTRIBUTE.sub("", member).split()))
    if not match:
        sys.exit(f"this member of a table is no function: {member}")
    return Slot(match["name"], match["result"].strip(), match["parameters"].strip())


def read_tables(compiler: str, headers: Path) -> dict[str, list[Slot]]:
    command = (compiler, "-E", "-P", "-w", headers / "onnxruntime_c_api.h")
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    bodies = dict(re.findall(r"^struct (Ort\w*Api) \{(.*?);\s*\};", text, re.MULTILINE | re.DOTALL))
    return {table: list(map(read_slot, bodies[table].split(";"))) for table in TABLES}


def served_names() -> set[str]:
    sources = (path.read_text("utf-8") for path in (HERE / "src").rglob("*.c"))
    return {name for source in sources for name in DEFINITION.findall(source)}


def ignored_names() -> set[str]:
    return set(re.sub("#.*", "", (HERE / "ignored.txt").read_text("utf-8")).split())


def stand_in(slot: Slot, is_ignored: bool) -> str:
    """The body of a slot that is not served."""
    if slot.result not in STATUS_TYPES:
        return "" if slot.result == "void" else "return 0;"
    if not is_ignored:
        return f'return refuse("{slot.name}");'
    handle = slot.parameters.split(",")[0].split()[-1]
    return f"REQUIRE({handle}); return NULL;"


def table_source(table: str, slots: list[Slot], served: set[str], ignored: set[str]) -> str:
    prefix = "ort" if table == "OrtApi" else table
    functions = (
        f"{slot.declaration(prefix)} {{ {stand_in(slot, slot.name in ignored)} }}\n"
        for slot in slots
        if slot.name not in served
    )
    rows = (f"    .{slot.name} = {prefix}_{slot.name},\n" for slot in slots)
    return f"{''.join(functions)}const {table} table_{table} = {{\n{''.join(rows)}}};\n"


def main(compiler: str, headers: str, folder: str) -> None:
    tables = read_tables(compiler, Path(headers))
    api, served, ignored = tables["OrtApi"], served_names(), ignored_names()
    if strays := ((served | ignored) - {slot.name for slot in api}) | (served & ignored):
        sys.exit(f"not in the header, or both served and ignored: {', '.join(sorted(strays))}")
    header = [
        '#pragma once\n#include "onnxruntime_c_api.h"\n',
        *(f"{slot.declaration('ort')};\n" for slot in api),
        *(f"extern const {table} table_{table};\n" for table in tables),
    ]
    source = [
        '#include "status.h"\n#pragma GCC diagnostic ignored "-Wunused-parameter"\n',
        table_source("OrtApi", api, served, ignored),
        *(table_source(table, tables[table], set(), set()) for table in TABLES[1:]),
    ]
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "entries.h").write_text("".join(header))
    Path(folder, "table.c").write_text("".join(source))


if __name__ == "__main__":
    main(*sys.argv[1:])
