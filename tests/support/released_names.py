"""Holds the public names of each language to their list in tests/released/."""

from support import ROOT

RELEASED = ROOT / "tests" / "released"


def released_names(file_name):
    lines = (RELEASED / file_name).read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def check_released_names(file_name, found):
    listed = released_names(file_name)
    gone, unlisted = sorted({*listed} - {*found}), sorted({*found} - {*listed})
    assert not gone, "\n".join(["released, but now gone or changed:", *gone, "new:", *unlisted])
    assert not unlisted, "\n".join([f"add these to {file_name}, or make them private:", *unlisted])
    assert listed == sorted({*found}), f"{file_name} is not sorted"
