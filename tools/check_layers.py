"""Checks that each #include points down the layers of docs/architecture.md, and that no folder of
code is crowded.

Usage: check_layers.py [ROOT]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each layer may include, besides itself and the public headers.
MAY_INCLUDE: dict[str, set[str]] = {
    "include": set(),
    "src/shared": set(),  # compiled into both the library and the CLI
    "src/base": {"src/shared"},
    "src/onnx": {"src/base"},
    "src/ir": {"src/base"},
    "src/ops": {"src/shared", "src/base", "src/onnx", "src/ir"},
    "src/backend": {"src/base", "src/ir"},
    "src/compiler": {"src/base", "src/onnx", "src/ir", "src/ops", "src/backend"},
    "src/gpu": {"src/base", "src/ir", "src/backend"},
    "src/providers": {"src/base", "src/onnx", "src/ir", "src/backend", "src/gpu"},
    "src/runtime": {
        *("src/base", "src/onnx", "src/ir"),
        *("src/backend", "src/compiler", "src/providers"),
    },
    "src/api": {"src/base", "src/onnx", "src/ir", "src/compiler", "src/providers", "src/runtime"},
    "cli": {"src/shared"},
    "examples": set(),
}
# Inside a layer, the first folder of each pair may not include the second.
MAY_NOT_INCLUDE = [("src/gpu/codegen", "src/gpu/kernels"), ("cli/formats", "cli/commands")]
CODE_FOLDERS = ("src", "include", "cli", "examples", "tests", "bench", "tools", "bindings")
CODE_SUFFIXES = {".c", ".h", ".cpp", ".cu", ".wgsl", ".py", ".js", ".mjs", ".ts", ".cs", ".rs"}
BUILT_FOLDERS = {"node_modules", "dist", "target", "obj", "bin", "__pycache__"}
MOST_FILES = 40
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: Path) -> str:
    return "/".join(path.parts[: 2 if path.parts[0] == "src" else 1])


def may_include(source: Path, header: Path) -> bool:
    layer, other = layer_of(source), layer_of(header)
    if any(
        source.is_relative_to(low) and header.is_relative_to(high) for low, high in MAY_NOT_INCLUDE
    ):
        return False
    if layer == other == "src/providers":
        return source.parts[2] == header.parts[2]
    return other in {layer, "include", *MAY_INCLUDE[layer]}


def find_header(root: Path, source: Path, name: str) -> Path | None:
    """The project's file that an #include names, or None for one from outside."""
    for folder in (source.parent, "include", "src"):
        path = (root / folder / name).resolve()
        if path.is_file() and path.is_relative_to(root):
            return path.relative_to(root)
    return None


def faults_of(root: Path, source: Path) -> Iterator[str]:
    if layer_of(source) not in MAY_INCLUDE:
        yield f"{source}: is in no layer; add its folder to tools/check_layers.py"
        return
    for number, line in enumerate((root / source).read_text("utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        header = find_header(root, source, match[1]) if match else None
        if header and not may_include(source, header):
            yield f"{source}:{number}: may not include {header}"


def crowded_folders(root: Path) -> Iterator[str]:
    for top in CODE_FOLDERS:
        for folder, inner, names in os.walk(root / top):
            inner[:] = sorted(set(inner) - BUILT_FOLDERS)
            if len(names) > MOST_FILES and any(
                Path(name).suffix in CODE_SUFFIXES for name in names
            ):
                shown = Path(folder).relative_to(root)
                yield f"{shown}: has {len(names)} files; split it, since {MOST_FILES} are the most"


def faults(root: Path) -> Iterator[str]:
    yield from crowded_folders(root)
    for folder in sorted({layer.split("/")[0] for layer in MAY_INCLUDE}):
        for path in sorted((root / folder).rglob("*")):
            if path.suffix in {".c", ".cpp", ".h", ".inc"}:
                yield from faults_of(root, path.relative_to(root))


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(*sys.argv[1:]).resolve())) or None)
