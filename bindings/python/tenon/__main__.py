"""The `tenon` command."""

import os
import signal
import sys
from pathlib import Path

from tenon._wgpu import LIBRARY_VARIABLE, PLUGIN, PLUGIN_VARIABLE, native_library


def main() -> None:
    """Replaces this process with the tool, which is told where wgpu-native and the plug-in are."""
    if PLUGIN.exists() and not os.environ.get(LIBRARY_VARIABLE):
        os.environ.setdefault(PLUGIN_VARIABLE, str(PLUGIN))
    if library := native_library():
        os.environ[LIBRARY_VARIABLE] = library
    # Python ignores these, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "tenon", ["tenon", *sys.argv[1:]])


if __name__ == "__main__":
    main()
