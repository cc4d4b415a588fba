"""Runs a command, such as pytest, in which the programs of a build for Windows start under Wine.

Usage: wine.py DEPS BUILD COMMAND...

BUILD/emulated/ gets a script for each program, so the tests take that folder for a build of Linux.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# Two installers and the debugger would wait in a window, and the last writes to the home folder.
UNWANTED = ("mscoree", "mshtml", "winedbg.exe", "winemenubuilder.exe")


def write_launchers(build: Path) -> None:
    for program in build.glob("*.exe"):
        is_example = program.with_suffix(".exe.manifest").exists()
        script = build / "emulated" / ("examples" if is_example else "") / program.stem
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(f'#!/bin/sh\nexec "$WINELOADER" "{program}" "$@"\n')
        script.chmod(0o755)


def prepend(name: str, *folders: Path) -> None:
    os.environ[name] = os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(name)]))


def set_environment(deps: Path, build: Path) -> None:
    usr, lavapipe = deps / "wine" / "usr", deps / "lavapipe"
    prepend("PATH", usr / "bin")
    prepend("LD_LIBRARY_PATH", lavapipe / "lib", usr / "lib" / "x86_64-linux-gnu")
    # The tests move XDG_CACHE_HOME, and without its cache zig would build its C library anew.
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("ZIG_GLOBAL_CACHE_DIR", str(caches / "zig"))
    os.environ.setdefault("WINEDEBUG", "-all")
    os.environ.update(
        WINELOADER=str(usr / "lib" / "wine" / "wine64"),
        WINESERVER=str(usr / "lib" / "wine" / "wineserver64"),
        WINEPREFIX=str(build / "prefix"),
        WINEDLLOVERRIDES=f"{','.join(UNWANTED)}=",
        VK_ICD_FILENAMES=str(next(lavapipe.glob("share/vulkan/icd.d/lvp_icd*.json"))),
        LC_ALL="C.UTF-8",  # the encoding of file names
    )


def add_system_libraries(deps: Path, build: Path) -> None:
    """Debian's installer would bring the first, and later versions of Wine have the others."""
    system = build / "prefix" / "drive_c" / "windows" / "system32"
    system.mkdir(parents=True, exist_ok=True)
    zlib = deps / "wine" / "usr" / "x86_64-w64-mingw32" / "lib" / "zlib1.dll"
    for library in (zlib, *build.glob("system/*.dll")):
        shutil.copy(library, system)


@contextmanager
def display(deps: Path) -> Iterator[None]:
    keyboards = deps / "wine" / "usr" / "share" / "X11" / "xkb"
    options = ("-displayfd", "1", "-nolisten", "tcp", "-noreset", "-extension", "GLX")
    command = ("Xvfb", *options, "-xkbdir", keyboards)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            os.environ["DISPLAY"] = f":{int(server.stdout.readline())}"
            yield
        finally:
            server.terminate()


@contextmanager
def session() -> Iterator[None]:
    """Starts Wine's services and its desktop ahead, or they would hold a test's pipes open."""
    loader, server = os.environ["WINELOADER"], os.environ["WINESERVER"]
    subprocess.run([server, "--persistent"], check=True)
    try:
        subprocess.run([loader, "wineboot"], check=True, **QUIET)
        subprocess.run([loader, "start", "notepad"], check=True, **QUIET)
        yield
    finally:
        subprocess.run([server, "--kill"], check=False)  # only this prefix's processes


def main(deps: Path, build: Path, command: list[str]) -> int:
    write_launchers(build)
    set_environment(deps, build)
    add_system_libraries(deps, build)
    with display(deps), session():
        return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3:]))
