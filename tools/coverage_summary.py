"""Prints the coverage of each folder, from the file that `gcovr --json-summary` wrote.

Usage: coverage_summary.py FILE
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

METRICS = {"line": "Lines", "branch": "Branches", "function": "Functions"}


def cell(files: list[dict[str, Any]], metric: str) -> str:
    covered = sum(file[f"{metric}_covered"] for file in files)
    total = sum(file[f"{metric}_total"] for file in files)
    share = covered * 1000 // total / 10 if total else 100  # rounded down, so 100% means all
    return f"{share:.1f}% of {total:6,}"


def print_row(name: str, cells: list[str]) -> None:
    print(f"{name:32}" + "".join(f"{text:>19}" for text in cells))


def main(summary: Path) -> None:
    files = json.loads(summary.read_text("utf-8"))["files"]
    folders = defaultdict(list)
    for file in files:
        folders[Path(file["filename"]).parent.as_posix()].append(file)
    print_row("", list(METRICS.values()))
    for name, members in (*sorted(folders.items()), ("All", files)):
        print_row(name, [cell(members, metric) for metric in METRICS])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
