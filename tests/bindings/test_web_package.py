"""The npm package, installed as its users install it, into a project outside the checkout."""

import contextlib
import gzip
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from browser import PACKAGE, SCRIPTS
from support import DEPS, ROOT, parse_model, run, save_model

pytestmark = pytest.mark.browser

WEIGHTS = np.float32([[1, -2], [3, 4], [5, -6]])
EXPECTED = [22, 0]  # for x = [1, 2, 3]
MODEL = "g (float[N, 3] x) => (float[N, 2] y) { p = MatMul(x, w) y = Relu(p) }"
MOST_GZIPPED_BYTES = 500_000
VITE = ("node", "node_modules/vite/bin/vite.js")
PAGE_SECONDS = 120
IN_PAGE = dict.fromkeys(("wasm", "webgpu", "worker", "proxy"), EXPECTED)
OUTSIDE = dict.fromkeys(("threads", "proxy"), EXPECTED)


def pack(folder, destination, *flags, **options):
    command = ("npm", "pack", "--json", "--pack-destination", destination, *flags)
    (report,) = json.loads(run(*command, cwd=folder, **options).stdout)
    return destination / report["filename"]


def project_with(package, scratch, *tools, **options):
    folder = shutil.copytree(SCRIPTS / "project", scratch / "project")
    assert not folder.is_relative_to(ROOT)
    (folder / "public").mkdir()
    save_model(parse_model(MODEL, {"w": WEIGHTS}), folder / "public" / "model.onnx")
    run("npm", "install", "--no-audit", "--no-fund", package, *tools, cwd=folder, **options)
    return folder


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    """Of what make has built."""
    return pack(PACKAGE, tmp_path_factory.mktemp("tarball"), "--ignore-scripts")


@pytest.fixture(scope="module")
def project(tarball):
    return project_with(tarball, tarball.parent)


@contextlib.contextmanager
def vite_server(project, command):
    """Gives the server's address."""
    arguments = (*VITE, command, "--host", "127.0.0.1", "--port", "0")
    with subprocess.Popen(arguments, cwd=project, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = (re.sub(r"\x1b\[\d+m", "", line) for line in server.stdout)
            found = next(filter(None, (re.search(r"http://\S+", line) for line in lines)), None)
            assert found, f"vite {command} has ended"
            yield found[0]
        finally:
            server.terminate()


def check_in_vite(browser, project, command):
    if command == "preview":
        built = run(*VITE, "build", cwd=project)
        assert built.stderr == "", "the build has warnings"
    with vite_server(project, command) as url:
        report = browser.call("package.js", "reportOf", url, seconds=PAGE_SECONDS)
    assert report == IN_PAGE


def check_program(project, *command):
    done = run(*command, cwd=project)
    assert (json.loads(done.stdout), done.stderr) == (OUTSIDE, "")


def check_in_node(project):
    check_program(project, "node", "node.js")


def check_types(project):
    compiler = PACKAGE / "node_modules" / "typescript" / "bin" / "tsc"
    flags = ("--noEmit", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "preserve")
    run("node", compiler, *flags, "typed.ts", cwd=project)


@pytest.mark.parametrize("command", ["dev", "preview"])
def test_tarball_runs_a_model_under_vite_with_no_configuration(browser, project, command):
    check_in_vite(browser, project, command)


def test_tarball_runs_a_model_in_node(project):
    check_in_node(project)


def test_tarball_has_a_commonjs_entry(project):
    check_program(project, "node", "--no-experimental-require-module", "node.cjs")


@pytest.mark.full
def test_commonjs_entry_has_types(project):
    compiler = PACKAGE / "node_modules" / "typescript" / "bin" / "tsc"
    flags = ("--noEmit", "--strict", "--skipLibCheck", "--module", "node16")
    run("node", compiler, *flags, "typed.cts", cwd=project)


@pytest.mark.full
def test_tarball_runs_under_vite_7(browser, tarball, tmp_path):
    project = project_with(tarball, tmp_path, "vite@7.3.8")
    for command in ("dev", "preview"):
        check_in_vite(browser, project, command)


@pytest.mark.full
def test_tarball_runs_under_webpack(browser, tarball, tmp_path):
    project = project_with(tarball, tmp_path, "webpack@5.114.5", "webpack-cli@6.0.1")
    run("npx", "webpack", "./page.js", "--mode", "production", "-o", "public", cwd=project)
    (project / "public" / "index.html").write_text('<!doctype html><script src="main.js"></script>')
    url = browser.url(project / "public")
    assert browser.call("package.js", "reportOf", url, seconds=PAGE_SECONDS) == IN_PAGE


@pytest.mark.full
def test_tarball_runs_in_deno(tarball, tmp_path):
    project = project_with(tarball, tmp_path, "deno@2.9.6")
    check_program(project, "env", "DENO_NO_UPDATE_CHECK=1", "npx", "deno", "run", "-A", "node.js")


@pytest.mark.full
@pytest.mark.parametrize(
    ("tools", "command"),
    [
        (("jest@30.5.2", "jest-environment-jsdom@30.5.2"), "jest --env jsdom jest.test.cjs"),
        (("vitest@4.1.12", "jsdom@26.1.0"), "vitest run --environment jsdom vitest.test.js"),
    ],
    ids=["jest", "vitest"],
)
def test_tarball_runs_in_tests_under_jsdom(tools, command, tarball, tmp_path):
    project = project_with(tarball, tmp_path, *tools)
    run("npx", *command.split(), cwd=project)
    assert json.loads((project / "report.json").read_text()) == OUTSIDE


def test_tarball_has_types(project):
    check_types(project)


def test_tarball_holds_the_build_and_its_documents_only(project):
    installed = project / "node_modules" / "tenon-onnx"
    assert {path.name for path in installed.iterdir()} == {"README.md", "dist", "package.json"}
    assert (installed / "dist" / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert "Ville Laurikari" in (installed / "dist" / "LICENSE.TRE").read_text()


@pytest.mark.parametrize("module", ["tenon.wasm", "tenon.relaxed.wasm"])
@pytest.mark.parametrize("script", ["tenon.bundle.js", "tenon.min.js"])
def test_download_is_at_most_500_kb_gzipped(script, module):
    files = [PACKAGE / "dist" / name for name in (script, module)]
    assert sum(len(gzip.compress(file.read_bytes())) for file in files) <= MOST_GZIPPED_BYTES


def test_root_manifest_agrees_with_the_package():
    root = json.loads((ROOT / "package.json").read_text().replace("bindings/js/dist", "dist"))
    package = json.loads((PACKAGE / "package.json").read_text())
    for own in ("description", "keywords", "private", "scripts", "devDependencies"):
        root.pop(own, None)
        package.pop(own, None)
    assert root == package


@pytest.fixture
def repository(tmp_path):
    """The files that git tracks here or would, as they are now, committed elsewhere."""
    folder = tmp_path / "repository"
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listing.stdout.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "--message", "Copy")):
        run("git", *identity, *command, cwd=folder)
    return folder


@pytest.mark.full
def test_installing_from_a_git_url_builds_the_package(browser, repository, tmp_path, monkeypatch):
    for name in ("DEPS", "MAKEFLAGS"):  # so that it fetches its compiler, as it does for a user
        monkeypatch.delenv(name, raising=False)
    project = project_with(f"git+{repository.as_uri()}", tmp_path)
    check_in_node(project)
    check_types(project)
    check_in_vite(browser, project, "dev")
    check_in_vite(browser, project, "preview")


@pytest.mark.full
def test_npm_pack_builds_a_fresh_checkout_whatever_options_npm_hands_down(repository, tmp_path):
    env = {"DEPS": str(DEPS), "MAKEFLAGS": "", "NODE_ENV": "production"}
    pack(repository / "bindings" / "js", tmp_path, "--dry-run", "--no-package-lock", env=env)
    tarball = pack(repository / "bindings" / "js", tmp_path, env=env)
    check_in_node(project_with(tarball, tmp_path))
