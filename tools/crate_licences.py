"""Writes the licences of the third-party crates that a Rust library links into one file.

Usage: crate_licences.py MANIFEST OUTPUT [TARGET]
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from fetch import run

LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)


def linked_crates(manifest: str, target: str) -> list[dict[str, Any]]:
    """Cargo's descriptions of them."""
    common = ("--locked", "--manifest-path", manifest)
    edges = ("--edges=normal,no-proc-macro", "--prefix=none")
    tree = run("cargo", "tree", *common, *edges, "--target", target)
    linked = set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))
    metadata = run("cargo", "metadata", *common, "--format-version=1", "--filter-platform", target)
    crates = json.loads(metadata)["packages"]
    return [c for c in crates if c["source"] and (c["name"], c["version"]) in linked]


def entry(crate: dict[str, Any]) -> str:
    """Some crates hold no text, and only name a licence whose text others here have."""
    files = sorted(Path(crate["manifest_path"]).parent.iterdir())
    texts = [f.read_text("utf-8") for f in files if f.is_file() and LICENCE_FILE.match(f.name)]
    title = f"==== {crate['name']} {crate['version']} ({crate['license']})"
    return "\n\n".join([title, *crate["authors"], *map(str.strip, texts)]) + "\n\n"


def main(manifest: str, output: str, target: str = "") -> None:
    crates = linked_crates(manifest, target or run("rustc", "--print=host-tuple").strip())
    Path(output).write_text("".join(map(entry, crates)), "utf-8")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
