"""A node may have only what its operator's signature lists, and the signatures list all that the
schemas of `onnx` and `onnxruntime` have. So a new release of either fails here, and shows its news.
"""

import re
from dataclasses import dataclass

import onnx
import pytest
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from operator_docs import DOMAINS, read_table
from ops_cases import MICROSOFT, NEWEST, run_folders
from support import CPU, ROOT, parse_model, refusal, save_model, tenon

pytestmark = pytest.mark.usefixtures("in_tmp_path")

ITEM = re.compile(r"([~!]?)(\w+)(\.\.\.)?(?:\[(\d*):(\d*)\])?(?:\((.*)\))?")
CONTROL_FLOW = {"If", "Loop", "Scan", "SequenceMap"}
FREE_TEXT = re.compile(
    r"equation|.*_strings?|string_vocabulary|locale|stopwords|pattern|delimiter"
    r"|pad_value|separators|tokenexp"
)
NEWEST_OPSETS = {"ONNX": NEWEST, "ML": 5, "PREVIEW": 1, "MICROSOFT": 1}
RUNTIME_SCHEMAS = get_all_operator_schema()


@dataclass
class Item:
    mark: str
    name: str
    is_variadic: bool
    choices: str | None


def lists_of(row, opset):
    """The inputs, outputs and attributes that a row has in an opset."""
    ports, _, attributes = row.signature.partition(" : ")
    for text in (*ports.split("->"), attributes):
        items = [ITEM.fullmatch(word).groups() for word in text.split()]
        yield [
            Item(mark, name, bool(dots), choices)
            for mark, name, dots, first, end, choices in items
            if int(first or 0) <= opset < int(end or NEWEST + 1)
        ]


def schema_of(row, opset):
    domain = DOMAINS[row.domain]
    if onnx.defs.has(row.name, opset, domain):
        return onnx.defs.get_schema(row.name, opset, domain)
    found = [s for s in RUNTIME_SCHEMAS if (s.domain, s.name) == (domain, row.name)]
    assert domain == "" or [schema.since_version for schema in found] == [1], row.name
    return min(found, key=lambda schema: schema.since_version)


def opsets_of(row):
    return range(row.since, NEWEST_OPSETS[row.domain] + 1)


def test_the_newest_opset_is_onnx_s():
    assert onnx.defs.onnx_opset_version() == NEWEST
    assert onnx.defs.onnx_ml_opset_version() == NEWEST_OPSETS["ML"]
    newest = f"NEWEST_OPSET = {NEWEST}, NEWEST_ML_OPSET = {NEWEST_OPSETS['ML']},"
    assert newest in (ROOT / "src" / "ops" / "table.h").read_text()


def test_the_signatures_list_exactly_what_the_schemas_have():
    faults = []
    for row in read_table():
        for opset in opsets_of(row):
            schema = schema_of(row, opset)
            inputs, outputs, attributes = lists_of(row, opset)
            ours = [[item.is_variadic for item in ports] for ports in (inputs, outputs)]
            theirs = [
                [port.option.name == "Variadic" for port in ports]
                for ports in (schema.inputs, schema.outputs)
            ]
            differing = {item.name for item in attributes} ^ set(schema.attributes)
            differing |= {
                f"the values of {item.name}"
                for item in attributes
                if item.name in schema.attributes
                and not FREE_TEXT.fullmatch(item.name)
                and schema.attributes[item.name].type.name in ("STRING", "STRINGS")
                and item.choices is None
            }
            if differing or ours != theirs:
                faults.append(f"{row.name}-{opset}: {differing or 'its inputs or outputs'}")
    assert not faults


def test_each_attribute_that_is_no_hint_is_read_by_some_lowering():
    files = [*(ROOT / "src" / "ops").rglob("*.c"), *(ROOT / "src").rglob("flatten.c")]
    quoted = set(re.findall(r'"(\w+)"', "".join(path.read_text() for path in files)))
    unread = {
        f"{row.name}.{item.name}"
        for row in read_table()
        for opset in opsets_of(row)
        for item in list(lists_of(row, opset))[2]
        if not item.mark and item.name not in quoted and "|" in (item.choices or "|")
    }
    assert not unread


def strange_nodes(row):
    """Nodes with one thing that the row does not handle, and a word that the refusal must hold."""
    opset = opsets_of(row)[-1]
    inputs, outputs, attributes = lists_of(row, opset)
    domain = DOMAINS[row.domain]

    def node(reads=("x",), writes=("y",), **given):
        return helper.make_node(row.name, reads, writes, "odd", domain=domain, **given)

    plain = ("x",) if inputs else ()
    yield node(plain, novelty=1), "novelty"
    for item in attributes:
        if item.choices is not None:
            value = 77 if item.choices[-1].isdigit() else "novelty"
            yield node(plain, **{item.name: value}), f"{item.name} {value!r}".replace("'", '"')
    if not any(item.is_variadic for item in inputs):
        yield node([""] * len(inputs) + ["x"]), f"input {len(inputs)}"
    if not any(item.is_variadic for item in outputs):
        yield node(plain, [""] * len(outputs) + ["y"]), f"output {len(outputs)}"
    for index, item in enumerate(inputs):
        if item.mark == "!":
            yield node([""] * index + ["x"]), item.name
    for index, item in enumerate(outputs):
        if item.mark == "!":
            yield node(plain, [""] * index + ["y"]), item.name


def test_every_operator_refuses_by_name_what_it_does_not_know(tmp_path):
    """The folders have no data, so the refusal must come at load."""
    words, folders = [], []
    ports = [[helper.make_tensor_value_info(name, 1, [2])] for name in "xy"]
    opsets = [helper.make_opsetid(DOMAINS[name], opset) for name, opset in NEWEST_OPSETS.items()]
    for row in read_table():
        for node, word in strange_nodes(row) if row.name not in CONTROL_FLOW else ():
            folders.append(tmp_path / str(len(folders)))
            (folders[-1] / "test_data_set_0").mkdir(parents=True)
            graph = helper.make_graph([node], "g", *ports)
            onnx.save(helper.make_model(graph, opset_imports=opsets), folders[-1] / "model.onnx")
            words.append((f'"odd" ({row.name})', word))
    for wanted, result in zip(words, run_folders(folders, CPU), strict=True):
        assert result["outcome"] == "refused", (wanted, result)
        assert all(word in result["message"] for word in wanted), (wanted, result)
    assert len(words) > 700


BRANCH = "b () => (float[2] z) { z = %s(x) }"
STRANGE_GRAPHS = {
    "in a subgraph": f"""c = Constant<value = bool {{1}}>()
        y = If<then_branch = {BRANCH % "Relu"}, else_branch = {BRANCH % "Relu<novelty = 1>"}>(c)""",
    "on control flow": f"""c = Constant<value = bool {{1}}>()
        y = If<novelty = 1, then_branch = {BRANCH % "Relu"}, else_branch = {BRANCH % "Abs"}>(c)""",
    "on a constant": "c = Constant<novelty = float[2] {1, 2}>() y = Add(x, c)",
}


@pytest.mark.parametrize("place", STRANGE_GRAPHS)
def test_an_unknown_attribute_is_refused_wherever_it_stands(place):
    model = save_model(f"g (float[2] x) => (float[2] y) {{ {STRANGE_GRAPHS[place]} }}")
    assert '"novelty" is unknown' in refusal("info", model, *CPU.flags)


def test_an_attribute_of_another_opset_is_refused():
    text = """g (float[1, 1, 2, 2] x) => (float[] y) {
        y = SpaceToDepth<blocksize = 2, mode = "CRD">(x)
    }"""
    message = refusal("info", save_model(parse_model(text, opset=27)), *CPU.flags)
    assert '"mode" is unknown in opset 27' in message


def test_hints_are_let_through():
    text = "g (float[2] x) => (float[2] y) { y = Dropout<seed = 3, __note = 1>(x) }"
    tenon("info", save_model(text), *CPU.flags)


@pytest.mark.parametrize(
    ("opsets", "node", "words"),
    [
        (f'"" : {NEWEST + 1}', "Relu(x)", f"opset {NEWEST + 1} is later than {NEWEST}"),
        (f'"{MICROSOFT}" : 2', f"{MICROSOFT}.Gelu(x)", f"opset 2 of {MICROSOFT} is later than 1"),
    ],
)
def test_a_later_opset_is_refused_unless_one_is_assumed(opsets, node, words):
    header = f"<ir_version: 10, opset_import: [{opsets}]>"
    model = save_model(f"{header} g (float[2] x) => (float[2] y) {{ y = {node} }}")
    assert words in refusal("info", model, *CPU.flags)
    tenon("info", model, *CPU.flags, "--assume-opset", NEWEST)
    assert "knows 1 to" in refusal("info", model, *CPU.flags, "--assume-opset", NEWEST + 1)


def test_the_assumed_opset_decides_the_meaning_of_a_later_model_alone():
    text = "g (float[2, 2] x) => (float[] y) { y = ReduceMax<axes = [0]>(x) }"
    later = save_model(parse_model(text, opset=NEWEST + 1))
    tenon("info", later, *CPU.flags, "--assume-opset", 17)
    assert "unknown in opset 18" in refusal("info", later, *CPU.flags, "--assume-opset", 18)
    known = save_model(parse_model(text, opset=17))
    tenon("info", known, *CPU.flags, "--assume-opset", NEWEST)
