"""The `tenon` command: the CLI, or a Python program with Tenon in ONNX Runtime's place."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from tenon._nvidia import add_wheels
from tenon._replace import replace_in_new_processes
from tenon._wgpu import LIBRARY_VARIABLE, PLUGIN, PLUGIN_VARIABLE, native_library


def names_a_program(word: str) -> bool:
    """Whether a first argument is for Python. The CLI's commands are plain words."""
    is_path = word.endswith((".py", ".pyz")) or os.sep in word
    return word in ("-m", "-c") or (
        is_path and not word.startswith("-") and not word.endswith(".onnx")
    )


def interpreter_options() -> list[str]:
    """Those before `-m tenon`, such as `-u`."""
    *options, module = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if module == "tenon":
        options[-1] = options[-1].removesuffix("m")  # of -m, or of a cluster such as -um
    return [option for option in options if option != "-"]


def become(program: str | Path, arguments: list[str]) -> None:
    if sys.platform == "win32":  # where execv would end this process ahead of the program
        signal.signal(signal.SIGINT, lambda *_: None)  # the program gets Ctrl-C too
        sys.exit(subprocess.call([program, *arguments[1:]]))
    os.execv(program, arguments)


def become_python() -> None:
    """A new interpreter starts the program exactly as it would without Tenon."""
    if sys.flags.ignore_environment:
        sys.exit("tenon: with -E or -I, call tenon.replace_onnxruntime() in the program itself")
    replace_in_new_processes()
    become(sys.executable, [sys.executable, *interpreter_options(), *sys.argv[1:]])


def become_cli() -> None:
    """Replaces this process with the CLI, which is told where the providers' libraries are."""
    add_wheels()
    if PLUGIN.exists() and not os.environ.get(LIBRARY_VARIABLE):
        os.environ.setdefault(PLUGIN_VARIABLE, str(PLUGIN))
    if library := native_library():
        os.environ[LIBRARY_VARIABLE] = library
    if sys.platform == "win32":
        become(Path(__file__).parent / "tenon.exe", ["tenon", *sys.argv[1:]])
    # Python ignores these, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    become(Path(__file__).parent / "bin" / "tenon", ["tenon", *sys.argv[1:]])


def main() -> None:
    if sys.argv[1:] and names_a_program(sys.argv[1]):
        become_python()
    else:
        become_cli()


if __name__ == "__main__":
    main()
