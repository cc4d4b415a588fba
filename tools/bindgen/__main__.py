"""Rewrites the generated files, or with --check, fails if one is not what the headers give."""

import argparse
import sys
from pathlib import Path

from bindgen import csharp, python, rust, typescript
from bindgen.headers import HeaderError, read_api, read_exports

ROOT = Path(__file__).resolve().parents[2]


def generate(root: Path) -> dict[str, str]:
    """The text of each generated file, by its path."""
    api = read_api(root / "include" / "tenon")
    wasm_glue = read_exports(root / "bindings" / "js" / "core")
    return {
        "bindings/csharp/src/Interop/Native.cs": csharp.write(api),
        "bindings/js/src/core/abi.ts": typescript.write(api, wasm_glue),
        "bindings/rust/src/ffi.rs": rust.write(api),
        "tests/support/c_api.py": python.write(api),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="bindgen", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing")
    parser.add_argument("root", nargs="?", type=Path, default=ROOT, help="the repository")
    options = parser.parse_args()
    try:
        files = generate(options.root)
    except HeaderError as error:
        sys.exit(f"bindgen: {error}")
    stale = []
    for name, text in files.items():
        path = options.root / name
        if path.exists() and path.read_text("utf-8") == text:
            continue
        if options.check:
            stale.append(f"{name} is out of date: run `make abi`")
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
    sys.exit("\n".join(stale) or None)


if __name__ == "__main__":
    main()
