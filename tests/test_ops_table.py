"""The operator table, and the page that is written from it."""

import re

import operator_docs
from ops_cases import NEWEST
from support import CPU, ROOT, parse_model, save_model, tenon


def test_the_page_of_operators_is_current():
    is_current = operator_docs.PAGE.read_text() == operator_docs.page()
    assert is_current, "docs/operators.md is stale: run tools/operator_docs.py"


def test_the_table_is_in_the_order_that_its_search_needs():
    text = (ROOT / "src" / "ops" / "table.h").read_text()
    rows = [(domain != "ONNX", name) for domain, name, _ in operator_docs.ROW.findall(text)]
    assert rows == sorted(set(rows))
    assert len(rows) == len(re.findall(r"^ +X\(", text, re.MULTILINE))


def test_a_later_opset_runs_with_a_warning(tmp_path):
    for opset, is_warned in ((NEWEST, False), (NEWEST + 1, True)):
        model = parse_model("g (float[2] x) => (float[2] y) { y = Relu(x) }", opset=opset)
        done = tenon("info", save_model(model, tmp_path / "model.onnx"), *CPU.flags)
        assert (f"run as opset {NEWEST} defines them" in done.stderr) == is_warned
