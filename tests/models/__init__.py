"""The trained models of the tests. Each is downloaded or exported once, into DEPS/models."""

import fcntl
import functools
import hashlib
import os
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download

from support import DEPS, ROOT, run

FOLDER = DEPS / "models"
SCRIPTS = Path(__file__).parent
EXPORTERS = ("legacy", "dynamo")  # PyTorch has two
EXPORT_SECONDS = 3600

MINILM = "Xenova/all-MiniLM-L6-v2"
DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER = "openai/whisper-tiny"
DETR = "facebook/detr-resnet-50"
PIPER = "rhasspy/piper-voices"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
KOKORO_VOICES = "kokoro-js@1.2.1"
SILERO = "silero-vad==6.3"


@functools.cache
def hub_file(repository, name):
    """A file in the hub's cache, where it is a symbolic link."""
    return Path(hf_hub_download(repository, name, cache_dir=FOLDER / "hub"))


@functools.cache
def hub_folder(repository):
    """A repository's settings, vocabulary and PyTorch weights."""
    patterns = ["*.json", "*.txt", "model.safetensors"]
    return Path(snapshot_download(repository, allow_patterns=patterns, cache_dir=FOLDER / "hub"))


def cached(name, version, make):
    """The folder that `make` fills. It is made again when the text `version` changes."""
    folder = FOLDER / name
    stamp = folder / f".made-{hashlib.sha256(version.encode()).hexdigest()[:16]}"
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # several clones may share the folder
        if not stamp.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            stamp.touch()
    return folder


def exported(script, variant):
    """The folder that a script here writes. It runs apart, so that PyTorch's memory comes back."""

    def export(folder):
        command = (sys.executable, "-m", f"models.{script}", variant, folder.resolve())
        path = os.pathsep.join(str(ROOT / name) for name in ("tests", "tests/support"))
        run(*command, env={"PYTHONPATH": path}, timeout=EXPORT_SECONDS)

    sources = (
        SCRIPTS / f"{script}.py",
        SCRIPTS / "export.py",
        ROOT / "tools/requirements/full.txt",
    )
    return cached(f"{script}-{variant}", "".join(path.read_text() for path in sources), export)


def silero_vad(name):
    """A model from the package's wheel. Installing the package would bring PyTorch."""

    def unpack(folder):
        with tempfile.TemporaryDirectory() as scratch:
            pip = (sys.executable, "-m", "pip")
            run(*pip, "download", "--no-deps", "--only-binary=:all:", "--dest", scratch, SILERO)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                for member in map(Path, wheel.namelist()):
                    if member.suffix == ".onnx":
                        (folder / member.name).write_bytes(wheel.read(member.as_posix()))

    return cached("silero-vad", SILERO, unpack) / name


def kokoro_voice():
    """A style for each length of text, from the package of the model's author. It needs npm."""

    def unpack(folder):
        with tempfile.TemporaryDirectory() as scratch:
            run("npm", "pack", KOKORO_VOICES, cwd=scratch)
            with tarfile.open(next(Path(scratch).glob("*.tgz"))) as package:
                voice = package.extractfile("package/voices/af_heart.bin").read()
        (folder / "af_heart.bin").write_bytes(voice)

    return cached("kokoro-voice", KOKORO_VOICES, unpack) / "af_heart.bin"
