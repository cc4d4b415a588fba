"""Writes the tables of docs/operators.md from the operator table and the conformance lists.

Run it with the tests' Python, which has the onnx package: python tools/operator_docs.py
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import onnx

from node_tests import NODE_TESTS

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "operators.md"
LISTS = ROOT / "tests" / "conformance"
TABLES = sorted((ROOT / "src" / "ops").glob("table_*.h"))
MARKER = "<!-- tools/operator_docs.py writes the rest of this page. -->\n"

ROW = re.compile(r'X\(([A-Z]+), (\w+), \w+, \w+, (\d+),((?:[\s\\]*"[^"]*")+)\)')
HEADING = re.compile(r'(refused|wrong) "(.*?)": (.+)')
# By the names that the tables use.
DOMAINS = {
    "ONNX": "",
    "ML": "ai.onnx.ml",
    "PREVIEW": "ai.onnx.preview",
    "MICROSOFT": "com.microsoft",
}
READER_OPERATORS = {"Constant": 1}  # which the model's reader turns into an initializer


@dataclass(frozen=True)
class Row:
    """Of a table in src/ops/."""

    domain: str
    name: str
    since: int
    signature: str


@dataclass(frozen=True)
class Failure:
    """Why some tests do not pass. `fragment` is part of the tool's message for each."""

    outcome: str
    fragment: str
    reason: str


def read_exceptions(provider: str) -> dict[str, Failure]:
    """By test. Each provider's list adds to the CPU's, since all share its lowerings."""
    exceptions = {} if provider == "cpu" else read_exceptions("cpu")
    failure = None
    for line in (LISTS / f"{provider}.txt").read_text().splitlines():
        if heading := HEADING.fullmatch(line):
            failure = Failure(*heading.groups())
        elif failure and line.startswith("    test_"):
            exceptions[line.strip()] = failure
        elif line and not line.startswith("#"):
            raise ValueError(f"{provider}.txt: cannot read the line {line!r}")
    return exceptions


def read_rows(path: Path) -> list[Row]:
    return [
        Row(domain, name, int(since), "".join(re.findall(r'"([^"]*)"', signature)))
        for domain, name, since, signature in ROW.findall(path.read_text())
    ]


def read_table() -> list[Row]:
    rows = [row for path in TABLES for row in read_rows(path)]
    return sorted(dict.fromkeys(rows), key=lambda row: (DOMAINS[row.domain], row.name))


def read_operators(domain: str) -> dict[str, int]:
    """The first opset of each."""
    return {row.name: row.since for row in read_table() if row.domain == domain}


def marked_table() -> str:
    """The names that the signatures mark as hints or as refused."""
    rows = []
    for row in read_table():
        hints, refused = (re.findall(rf"{mark}(\w+)", row.signature) for mark in "~!")
        cells = [
            ", ".join(f"`{name}`" for name in names if name != "consumed_inputs")
            for names in (hints, refused)
        ]
        if any(cells):
            rows.append([row.name + f" (`{DOMAINS[row.domain]}`)" * (row.domain != "ONNX"), *cells])
    return table(["Operator", "Hints, which are let through", "Refused"], rows)


def tests_by_operator() -> dict[str, set[str]]:
    """The tests that consist of one node."""
    tests = defaultdict(set)
    for folder in NODE_TESTS.iterdir():
        nodes = onnx.load(folder / "model.onnx").graph.node
        if len(nodes) == 1:
            tests[nodes[0].op_type].add(folder.name)
    return tests


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def conformance_table(exceptions: dict[str, dict[str, Failure]]) -> str:
    total = len(list(NODE_TESTS.iterdir()))
    rows = [["Passed", *(f"**{total - len(listed):,}**" for listed in exceptions.values())]]
    reasons = [
        [f"{f.outcome.title()}: {f.reason}" for f in e.values()] for e in exceptions.values()
    ]
    for reason in dict.fromkeys(reason for listed in reasons for reason in listed):
        rows.append([reason, *(str(listed.count(reason)) for listed in reasons)])
    return table([f"Of {total:,} tests", *(f"`{name}`" for name in exceptions)], rows)


def operator_table(operators: dict[str, int], exceptions: dict[str, dict[str, Failure]]) -> str:
    tests = tests_by_operator()
    rows = []
    for name, since in sorted(operators.items()):
        own = tests[name]
        counts = [f"{len(own - set(listed))} of {len(own)}" for listed in exceptions.values()]
        rows.append([name, str(since), *(count if own else "no tests" for count in counts)])
    return table(["Operator", "From opset", *(f"`{name}`" for name in exceptions)], rows)


def page() -> str:
    exceptions = {path.stem: read_exceptions(path.stem) for path in sorted(LISTS.glob("*.txt"))}
    operators = read_operators("ONNX") | READER_OPERATORS
    defined = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    parts = [
        PAGE.read_text().partition(MARKER)[0] + MARKER.rstrip(),
        "## Hints and refused inputs",
        "Besides these, `consumed_inputs` of opsets 1 to 5 is a hint.",
        marked_table(),
        f"## The operator tests of ONNX {onnx.__version__}",
        "`tests/conformance/` lists each test that does not pass. Each provider runs strictly.",
        conformance_table(exceptions),
        "## The default domain",
        "A provider's column counts the operator's tests that pass there.",
        operator_table(operators, exceptions),
        f"Not supported: {', '.join(sorted(defined - set(operators)))}.",
        "## `ai.onnx.ml`",
        f"Supported: {', '.join(read_operators('ML'))}.",
        "## `ai.onnx.preview`",
        f"Supported: {', '.join(read_operators('PREVIEW'))}.",
        "## `com.microsoft`",
        f"Supported: {', '.join(read_operators('MICROSOFT'))}.",
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
