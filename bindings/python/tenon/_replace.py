"""Makes `import onnxruntime` give Tenon.

The folder `_site` holds a package of that name and its metadata. So all that it takes is to put
that folder first on the module path, which workers inherit.
"""

import importlib
import os
import sys
import warnings
from pathlib import Path

SITE = str(Path(__file__).parent / "_site")


def replace_in_new_processes() -> None:
    others = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    folders = [SITE, *(folder for folder in others if folder != SITE)] if others != [""] else [SITE]
    os.environ["PYTHONPATH"] = os.pathsep.join(folders)


def forget_real_package() -> None:
    loaded = sys.modules.get("onnxruntime")
    if loaded is None or str(getattr(loaded, "__file__", "")).startswith(SITE):
        return
    warnings.warn(
        "the modules that have imported onnxruntime already keep the real one: "
        "call tenon.replace_onnxruntime() before them",
        RuntimeWarning,
        stacklevel=3,
    )
    for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
        del sys.modules[name]


def replace_onnxruntime() -> None:
    """From now on `import onnxruntime` gives Tenon, here and in the processes that this one starts.

    Such a session runs on the CPU unless it asks for more, and the variable `TENON_PROVIDERS`
    replaces what it asks for.
    """
    forget_real_package()
    sys.path[:] = [SITE, *(folder for folder in sys.path if folder != SITE)]
    replace_in_new_processes()
    importlib.import_module("onnxruntime")  # so that no later change to the path can hide it
