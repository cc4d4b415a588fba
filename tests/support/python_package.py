"""Finds the Python package that `make test-python-programs` installs from its wheel."""

import importlib
import os
import sys

from support import BUILD, DEPS, ROOT, parse_model

FOLDERS = [str(BUILD / "python" / "site"), str(DEPS / "python-tools")]
ENVIRONMENT = {"PYTHONPATH": os.pathsep.join(FOLDERS)}
# For tests that start Python many times, since the packages are installed without bytecode.
KEEP_BYTECODE = {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(BUILD / "python" / "pyc"),
}
UPSCALER = ROOT / "demo" / "upscaler.onnx"


def load(name):
    sys.path.extend(folder for folder in FOLDERS if folder not in sys.path)
    return importlib.import_module(name)


class Lazy:
    """A module that is imported on first use, since the sanitizer builds have no package."""

    def __init__(self, name):
        self.__name__ = name

    def __getattr__(self, attribute):
        if attribute.startswith(("_", "pytest")):  # pytest probes these as it collects
            raise AttributeError(attribute)
        return getattr(load(self.__name__), attribute)


tenon, backend, wgpu = Lazy("tenon"), Lazy("tenon.backend"), Lazy("wgpu")


def open_session(text, *providers, **options):
    """A strict session for a model in ONNX's text syntax, on the CPU by default."""
    model = parse_model(text, opset=options.pop("opset", 21)).SerializeToString()
    options = tenon.SessionOptions(strict=True, **options)
    return tenon.InferenceSession(model, options, providers or ["cpu"])


def negation(declaration, *providers, **options):
    return open_session(
        f"g ({declaration} x) => ({declaration} y) {{ y = Neg(x) }}", *providers, **options
    )
