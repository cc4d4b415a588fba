"""Shows the CUDA provider where PyPI's NVIDIA wheels keep their libraries."""

import importlib.util
import os
import sys
from functools import cache
from pathlib import Path

# The provider searches these folders after the system's. cuDNN for Windows finds its parts on PATH.
FOLDERS_VARIABLE = "PATH" if sys.platform == "win32" else "TENON_CUDA_PATH"
# CUDA 13's wheels share one package, and CUDA 12's have one each.
PACKAGES = ("cu13", "cuda_nvrtc", "cublas", "cudnn")
INSIDE_PACKAGE = ("bin", "bin/x86_64") if sys.platform == "win32" else ("lib",)


def add_folder(folder: str | os.PathLike[str]) -> None:
    known = [*filter(None, os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep))]
    if (whole := str(Path(folder).resolve())) not in known:
        os.environ[FOLDERS_VARIABLE] = os.pathsep.join([*known, whole])


@cache
def add_wheels() -> None:
    """It loads nothing, since only the provider knows which release of CUDA the driver takes."""
    nvidia = importlib.util.find_spec("nvidia")
    for root in (nvidia.submodule_search_locations if nvidia else None) or ():
        folders = (Path(root, package, inside) for package in PACKAGES for inside in INSIDE_PACKAGE)
        for folder in filter(Path.is_dir, folders):
            add_folder(folder)
