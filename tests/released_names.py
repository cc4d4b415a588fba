"""Holds a package's public names to their list in tests/released/."""

from support import ROOT

RELEASED = ROOT / "tests" / "released"


def check_released_names(file_name, found):
    lines = (RELEASED / file_name).read_text().splitlines()
    listed = [line for line in lines if not line.startswith("#")]
    gone, unlisted = sorted({*listed} - {*found}), sorted({*found} - {*listed})
    assert not gone, "\n".join(["released, but now gone or changed:", *gone, "new:", *unlisted])
    assert not unlisted, "\n".join([f"add these to {file_name}, or make them private:", *unlisted])
    assert listed == sorted({*found}), f"{file_name} is not sorted"
