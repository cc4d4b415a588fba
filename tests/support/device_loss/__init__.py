"""A shim in place of the Vulkan loader that plays a driver's reset."""

import ctypes
import os
import re
from pathlib import Path

from support import DEPS, ROOT, run


def shim_environment(folder):
    """Builds the shim, and gives the environment in which programs get it."""
    source = Path(__file__).with_name("vulkan_shim.c")
    flags = ("-std=c11", "-Wall", "-Wextra", "-shared", "-fPIC", "-Wl,-soname,libvulkan.so.1")
    run("cc", *flags, source, "-o", folder / "libvulkan.so.1", "-ldl")
    ctypes.CDLL("libvulkan.so.1")
    return {
        "SHIM_LOADER": re.search(r"/\S*/libvulkan\.so\S*", Path("/proc/self/maps").read_text())[0],
        "LD_LIBRARY_PATH": os.pathsep.join([str(folder), os.environ.get("LD_LIBRARY_PATH", "")]),
        "PYTHONPATH": os.pathsep.join([str(ROOT / "tests" / "support"), str(DEPS / "native-dawn")]),
    }
