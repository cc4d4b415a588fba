"""The operator table, and the page that is written from it."""

import re

import pytest

import operator_docs


def test_the_page_of_operators_is_current():
    is_current = operator_docs.PAGE.read_text() == operator_docs.page()
    assert is_current, "docs/operators.md is stale: run tools/operator_docs.py"


@pytest.mark.parametrize("path", operator_docs.TABLES, ids=lambda path: path.stem)
def test_each_table_is_in_the_order_that_its_search_needs(path):
    rows = [(operator_docs.DOMAINS[row.domain], row.name) for row in operator_docs.read_rows(path)]
    assert rows == sorted(set(rows))
    assert len(rows) == len(re.findall(r"^ +X\(", path.read_text(), re.MULTILINE))
