"""What the shared library asks of the programs that link it."""

import re

from support import BUILD, run


def test_shared_library_is_versioned_and_needs_only_the_c_library():
    section = run("readelf", "--dynamic", BUILD / "libtenon.so", env={"LC_ALL": "C"}).stdout
    assert "soname: [libtenon.so.0]" in section
    needed = set(re.findall(r"Shared library: \[lib(\w+)", section))
    assert needed - {"asan", "ubsan", "tsan"} <= {"c", "m", "dl", "pthread"}
