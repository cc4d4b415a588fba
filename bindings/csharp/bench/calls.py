"""Times a call of a one-node model from C and from C#. `make bench-csharp` runs it."""

import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from csharp_support import SOURCES, build_program, dotnet
from support import BUILD, REAL_GPU, ROOT, run, save_model, use_software_adapter

CALLS = {"cpu": 50_000, "webgpu": 1_000}
MODEL = "g (float[4] x) => (float[4] y) { y = Neg(x) }"


def main(scratch):
    if not REAL_GPU:
        use_software_adapter()
    model = save_model(MODEL, scratch / "model.onnx")
    sources = {"Calls.cs": (SOURCES / "bench" / "Calls.cs").read_text()}
    managed = build_program(scratch, sources, "Release")
    native = scratch / "calls"
    flags = ("-O2", f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltenon")
    run("cc", SOURCES / "bench" / "calls.c", "-o", native, *flags)
    for provider, calls in CALLS.items():
        arguments = (model, provider, calls)
        rounds = defaultdict(list)
        for line in (
            run(native, *arguments).stdout + dotnet(managed, *arguments).stdout
        ).splitlines():
            name, microseconds = line.split()
            rounds[name].append(float(microseconds))
        for name, times in rounds.items():
            print(
                f"{provider:8}{name:16}{statistics.median(times):8.1f} us, at best {min(times):.1f}"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
