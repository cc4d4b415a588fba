"""The npm package's threads, its proxy, its pauses and its transfers, with the tests' models."""

import json
import sys

import numpy as np
import pytest

from browser import PAGE_TEST, SCRIPTS, page_tests
from support import DEPS, ROOT, parse_model, random_floats, run, save_model
from test_web_pages import PLAIN, example, write_dense


def layers_model(count):
    nodes = " ".join(f"p{n} = MatMul(x{n}, w) x{n + 1} = Sin(p{n})" for n in range(count))
    text = f"""g (float[N, 64] x) => (float[N, 64] y) {{
        x0 = Identity(x) {nodes} y = Add(x{count}, x)
    }}"""
    return parse_model(text, {"w": random_floats(64, 64) / 16})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("negate", "ports", "image", "through", "wide"):
        save_model(PLAIN[name], folder / f"{name}.onnx")
    save_model("g (string[N] x) => (string[N] y) { y = Identity(x) }", folder / "words.onnx")
    unused = {"unused": np.zeros(2 << 20, np.float32)}
    save_model(parse_model(PLAIN["negate"], unused), folder / "padded.onnx")
    write_dense(folder)
    facts = {"splitBytes": sum((folder / name).stat().st_size for name in ("split.onnx", "w", "b"))}
    for name, count, rows in (("layers", 2, 256), ("long", 300, 1)):
        model = layers_model(count)
        save_model(model, folder / f"{name}.onnx")
        facts[name] = example(model, {"x": random_floats(rows, 64)})
    return folder, facts


@pytest.fixture(scope="module")
def models(browser, files):
    folder, facts = files
    return {"folder": browser.url(folder), **facts}


@pytest.fixture
def isolated(browser):
    browser.call("threads.js", "setIsolation", True, keeps_page=True)
    yield browser
    browser.call("threads.js", "setIsolation", False, keeps_page=True)


test_threads = page_tests("threads.js", fixture="models", browser="isolated")
test_alive = page_tests("alive.js", fixture="models")
test_transfers = page_tests("transfers.js", fixture="models")

TRANSFERS = [name for _, name in PAGE_TEST.findall((SCRIPTS / "transfers.js").read_text())]


@pytest.mark.full
@pytest.mark.browser
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", TRANSFERS)
def test_transfers_on_dawn_in_node(name, threads, files):
    run(sys.executable, ROOT / "tools" / "fetch.py", DEPS, "dawn")
    fixture = json.dumps({"folder": f"{files[0]}/"})
    script = ("transfers.js", name, len(TRANSFERS), fixture)
    run("node", SCRIPTS / "dawn.js", DEPS / "dawn", threads, *script)
