"""The lint check that keeps includes pointing down the layers."""

import pytest

from check_layers import faults


def faults_when(root, source, name, header):
    for path, text in ((source, f'#include <stdio.h>\n#include "{name}"\n'), (header, "")):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return list(faults(root))


@pytest.mark.parametrize(
    ("source", "name", "header"),
    [
        ("src/ir/a.c", "onnx/b.h", "src/onnx/b.h"),
        ("src/providers/cpu/a.c", "../webgpu/b.h", "src/providers/webgpu/b.h"),
        ("src/providers/cpu/a.c", "compiler/b.h", "src/compiler/b.h"),
        ("src/compiler/frontend/a.c", "runtime/b.h", "src/runtime/b.h"),
        ("src/runtime/a.c", "api/b.h", "src/api/b.h"),
        ("cli/formats/a.c", "../commands/b.h", "cli/commands/b.h"),
        ("cli/a.c", "../src/base/b.h", "src/base/b.h"),
    ],
)
def test_include_of_a_higher_or_private_layer_is_reported(tmp_path, source, name, header):
    assert faults_when(tmp_path, source, name, header) == [f"{source}:2: may not include {header}"]


@pytest.mark.parametrize(
    ("source", "name", "header"),
    [
        ("src/ops/a.c", "onnx/b.h", "src/onnx/b.h"),
        ("src/providers/cpu/a.c", "b.h", "src/providers/cpu/b.h"),
        ("cli/a.c", "tenon/b.h", "include/tenon/b.h"),
    ],
)
def test_include_of_its_own_or_a_lower_layer_is_accepted(tmp_path, source, name, header):
    assert faults_when(tmp_path, source, name, header) == []


def test_folder_of_more_than_40_files_is_reported(tmp_path):
    (tmp_path / "tests").mkdir()
    for number in range(40):
        (tmp_path / f"tests/test_{number}.py").touch()
    assert list(faults(tmp_path)) == []
    (tmp_path / "tests/one_more.py").touch()
    assert list(faults(tmp_path)) == ["tests: has 41 files; split it, since 40 are the most"]
