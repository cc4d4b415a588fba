"""Builds a libwgpu_native.so that is native Dawn, from the Python package that holds one.

Usage: python -m dawn_library FOLDER

The package exports no C symbols, but cffi gives each function's address.
"""

import re
import sys
from pathlib import Path

from wgpudawn._lib import _wgpu_dawn, ffi, lib

from support import DEPS, run

SOURCE = Path(__file__).with_name("dawn_host.c")
MODULE = Path(_wgpu_dawn.__file__).resolve()


def offsets():
    maps = Path("/proc/self/maps").read_text().splitlines()
    start = min(int(line.partition("-")[0], 16) for line in maps if line.endswith(str(MODULE)))
    names = (name for name in dir(lib) if name.startswith("wgpu"))
    return {name: int(ffi.cast("uintptr_t", ffi.addressof(lib, name))) - start for name in names}


def macro(name, items):
    return f"#define {name}(X) {' '.join(f'X({item})' for item in items)}"


def main(folder):
    functions = offsets()
    changed = re.findall(r"^\w+ (wgpu\w+)\(", SOURCE.read_text(), re.MULTILINE)
    needed = run("nm", "--dynamic", "--undefined-only", MODULE).stdout
    lines = [
        f'#define DAWN_MODULE "{MODULE}"',
        f"#define THREADS_FEATURE {lib.WGPUFeatureName_ImplicitDeviceSynchronization}",
        macro("PYTHON_SYMBOLS", re.findall(r"\b_?Py\w+", needed)),
        macro("DAWN_FUNCTIONS", (f"{name}, {offset}" for name, offset in functions.items())),
        macro("UNCHANGED_FUNCTIONS", sorted(functions.keys() - changed)),
    ]
    (folder / "dawn_functions.h").write_text("\n".join(lines) + "\n")
    flags = ("-std=c11", "-Wall", "-Wextra", "-shared", "-fPIC", f"-I{folder}", f"-I{DEPS}/wgpu")
    run("cc", *flags, SOURCE, "-o", folder / "libwgpu_native.so", "-ldl")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
