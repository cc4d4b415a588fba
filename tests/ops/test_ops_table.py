"""The operator table, and the page that is written from it."""

import re

import operator_docs
from support import ROOT


def test_the_page_of_operators_is_current():
    is_current = operator_docs.PAGE.read_text() == operator_docs.page()
    assert is_current, "docs/operators.md is stale: run tools/operator_docs.py"


def test_the_table_is_in_the_order_that_its_search_needs():
    text = "".join(path.read_text() for path in (ROOT / "src" / "ops").glob("table_*.h"))
    rows = [(row.domain != "ONNX", row.name) for row in operator_docs.read_table()]
    assert rows == sorted(set(rows))
    assert len(rows) == len(re.findall(r"^ +X\(", text, re.MULTILINE))
