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
MODEL = "g (float[1, 3] x) => (float[1, 2] y) { p = MatMul(x, w) y = Relu(p) }"
MOST_GZIPPED_BYTES = 600_000
VITE = ("node", "node_modules/vite/bin/vite.js")
PAGE_SECONDS = 120


def pack(folder, destination, *flags, **options):
    command = ("npm", "pack", "--json", "--pack-destination", destination, *flags)
    (report,) = json.loads(run(*command, cwd=folder, **options).stdout)
    return destination / report["filename"]


def project_with(package, scratch, **options):
    folder = shutil.copytree(SCRIPTS / "project", scratch / "project")
    assert not folder.is_relative_to(ROOT)
    (folder / "public").mkdir()
    save_model(parse_model(MODEL, {"w": WEIGHTS}), folder / "public" / "model.onnx")
    run("npm", "install", "--no-audit", "--no-fund", package, cwd=folder, **options)
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """With the tarball of what make has built."""
    scratch = tmp_path_factory.mktemp("tarball")
    return project_with(pack(PACKAGE, scratch, "--ignore-scripts"), scratch)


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
    assert report == {"wasm": EXPECTED, "webgpu": EXPECTED, "worker": EXPECTED}


def check_in_node(project):
    assert json.loads(run("node", "node.js", cwd=project).stdout) == EXPECTED


def check_types(project):
    compiler = PACKAGE / "node_modules" / "typescript" / "bin" / "tsc"
    flags = ("--noEmit", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "preserve")
    run("node", compiler, *flags, "typed.ts", cwd=project)


@pytest.mark.parametrize("command", ["dev", "preview"])
def test_tarball_runs_a_model_under_vite_with_no_configuration(browser, project, command):
    check_in_vite(browser, project, command)


def test_tarball_runs_a_model_in_node(project):
    check_in_node(project)


def test_tarball_has_types(project):
    check_types(project)


def test_tarball_holds_the_build_and_its_documents_only(project):
    installed = project / "node_modules" / "tenon-onnx"
    assert {path.name for path in installed.iterdir()} == {"README.md", "dist", "package.json"}
    assert (installed / "dist" / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert "Ville Laurikari" in (installed / "dist" / "LICENSE.TRE").read_text()


def test_download_is_at_most_600_kb_gzipped():
    files = [PACKAGE / "dist" / name for name in ("tenon.bundle.js", "tenon.wasm")]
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
