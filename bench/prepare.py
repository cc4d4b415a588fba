"""The suite's models and error bounds, and the fetching of what the repository does not hold."""

import argparse
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
DEPS = ROOT / os.environ.get("DEPS", ".deps")

PEER_VERSION = "1.30.0"
PEER_LIBRARY = "libonnxruntime.so.1"
NODE_ARCHITECTURES = {"x86_64": "x64", "aarch64": "arm64"}

HALF = "_fp16"
INT8, QDQ, QOPERATOR = QUANTISED = "_int8", "_qdq", "_qop"  # see quantise.py
# Each workload, with the error of the peer's WebGPU provider on its float16 form (NVIDIA H200).
PEER_HALF_ERRORS = {
    "mobilenet_v2": 3.5e-2,
    "resnet50": 6.4e-3,
    "resnet50_b32": 6.4e-3,
    "upscaler_540p": 4.1e-3,
    "minilm": 2.8e-3,
    "bert_base_b8": 9.3e-3,
    "vit_base": 1.1e-2,
    "whisper_tiny_encoder": 3.1e-3,
}
MODELS = tuple(name + suffix for name in PEER_HALF_ERRORS for suffix in ("", HALF))
CPU_MODELS = (*PEER_HALF_ERRORS, "minilm" + INT8)
DETECTORS = "yolov8n_nms", "faster_rcnn"
WIDER_MODELS = (
    *DETECTORS,
    *("deeplab_v3", "densenet121", "mobilenet_v3", "swin_tiny", "style_transfer", "vae_decoder"),
    *("crnn", "hifigan", "distilhubert"),
    *(n + form for n in ("yolov8n", "mobilenet_v3", "densenet121") for form in (QDQ, QOPERATOR)),
)
FLOAT32_BOUND = 1e-4
INT8_BOUND = 1.1  # times the peer's error on the same file
FLOAT16_BOUND = 1.5  # times the error of the peer's WebGPU provider


def error_bound(model: str, peer_error: float | None = None) -> float | None:
    """The largest relative L2 error allowed. Without the peer's error, the recorded one counts."""
    if model.endswith(QUANTISED):
        return INT8_BOUND * peer_error if peer_error else None
    if not model.endswith(HALF):
        return FLOAT32_BOUND
    peer_error = peer_error or PEER_HALF_ERRORS.get(model.removesuffix(HALF))
    return FLOAT16_BOUND * peer_error if peer_error else None


def settings_for(model: str) -> list[str]:
    """Rounding to TF32 would change which boxes a detector keeps."""
    return ["cuda.tf32=0"] if model in DETECTORS else []


def run(*command: str | Path) -> None:
    """Runs a step with its output on stderr, and ends the program if it fails."""
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}")


def python_with(environment: str, *modules: str) -> Path:
    """This Python if it has the modules, else that of one of the project's environments."""
    if all(importlib.util.find_spec(module) for module in modules):
        return Path(sys.executable)
    run(sys.executable, ROOT / "tools" / "fetch.py", DEPS, environment)
    return DEPS / environment / "bin" / "python"


def write_models(suite: Path, program: Callable[[Path], tuple[str | Path, ...]]) -> None:
    """Writes models elsewhere first, so that an interruption leaves no half of one."""
    suite.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=suite) as scratch:
        run(*program(Path(scratch)))
        for written in list(Path(scratch).iterdir()):
            shutil.rmtree(suite / written.name, ignore_errors=True)
            written.rename(suite / written.name)


def unquantised(name: str) -> str:
    return name.rpartition("_")[0] if name.endswith(QUANTISED) else name


def quantise(suite: Path, name: str) -> None:
    python = python_with("venv", "onnx", "onnxruntime")
    source = suite / unquantised(name)
    write_models(suite, lambda out: (python, BENCH / "quantise.py", source, out / name))


def provide_suite(suite: Path, models: list[str]) -> None:
    def missing(names: list[str]) -> list[str]:
        return [name for name in names if not (suite / name / "model.onnx").exists()]

    if exported := missing([unquantised(name) for name in missing(models)]):
        print(f"Writing {len(exported)} models into {suite}", file=sys.stderr)
        python = python_with("venv-full", "torch", "torchvision", "transformers", "onnxscript")
        workloads = dict.fromkeys(name.removesuffix(HALF) for name in exported)
        write_models(suite, lambda out: (python, BENCH / "make_suite.py", out, *workloads))
    for name in missing(models):
        quantise(suite, name)


def provide_cpu_peer() -> Path:
    """The library inside PyPI's onnxruntime, which has only the CPU provider."""
    python = python_with("venv", "onnxruntime")
    question = "import onnxruntime; print(onnxruntime.__path__[0])"
    package = subprocess.check_output([python, "-c", question], text=True).strip()
    return next((Path(package) / "capi").glob(f"{PEER_LIBRARY}.*"))


def provide_peer() -> Path:
    """The library from npm's onnxruntime-node, which is built with the WebGPU provider."""
    library = DEPS / f"onnxruntime-{PEER_VERSION}" / PEER_LIBRARY
    if library.exists():
        return library
    architecture = NODE_ARCHITECTURES.get(platform.machine())
    if sys.platform != "linux" or not architecture or not shutil.which("npm"):
        sys.exit("fetching ONNX Runtime takes Linux and npm: install npm, or pass --peer-library")
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        package = f"onnxruntime-node@{PEER_VERSION}"
        print(f"Fetching {package} into {library.parent}", file=sys.stderr)
        run("npm", "pack", "--loglevel=error", "--pack-destination", scratch, package)
        with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
            member = archive.extractfile(f"package/bin/napi-v6/linux/{architecture}/{PEER_LIBRARY}")
            if member is None:
                sys.exit(f"{package} holds no {PEER_LIBRARY}: pass --peer-library")
            unpacked = Path(scratch) / PEER_LIBRARY
            unpacked.write_bytes(member.read())
        unpacked.rename(library)
    return library


def parse_with_places(parser: argparse.ArgumentParser, program: str) -> argparse.Namespace:
    """Adds the options that say where things are, for a benchmark that runs this program."""
    add = parser.add_argument
    add("--json", type=Path, metavar="FILE", help="also write every figure there")
    add("--suite", type=Path, default=DEPS / "suite", help="the models' folder")
    add("--program", type=Path, default=ROOT / "build" / program, help="the one to time")
    add("--peer-library", type=Path, help="ONNX Runtime's (default: npm's, or PyPI's for cpu)")
    options = parser.parse_args()
    if not options.program.exists():
        parser.error(f"{options.program} is missing: run make first")
    provide = provide_cpu_peer if options.providers == "cpu" else provide_peer
    options.peer_library = options.peer_library or provide()
    return options
