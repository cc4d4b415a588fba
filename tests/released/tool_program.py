"""Never edit this script to suit a later version of Tenon: it stands for those that users wrote.

Usage: tool_program.py TENON, in an empty folder. It needs only Python, and a WebGPU adapter.
"""

import ast
import json
import math
import struct
import subprocess
import sys
import zlib
from pathlib import Path

CPU = "--providers cpu"


def tenon(line, status=0):
    done = subprocess.run([sys.argv[1], *line.split()], capture_output=True, text=True, check=False)
    assert done.returncode == status, (line, done)
    return done.stdout


def report(line, status=0):
    return json.loads(tenon(f"{line} --json", status))


def is_close(actual, expected):
    return all(math.isclose(a, b, abs_tol=1e-4) for a, b in zip(actual, expected, strict=True))


# ---- Files


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def proto(*fields):
    """A protocol buffer from pairs of a field's number and an integer, a text or a message."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def write_model(path, operator, *shape):
    """One node from the floats `x` to `y`."""
    axes = [(1, proto((2 if isinstance(size, str) else 1, size))) for size in shape]
    floats = proto((1, proto((1, 1), (2, proto(*axes)))))
    node = proto((1, "x"), (2, "y"), (3, "only"), (4, operator))
    x, y = (proto((1, name), (2, floats)) for name in "xy")
    graph = proto((1, node), (2, "graph"), (11, x), (12, y))
    Path(path).write_bytes(proto((1, 10), (7, graph), (8, proto((2, 21)))))


def write_case(folder, given, expected):
    data_set = Path(folder, "test_data_set_0")
    data_set.mkdir(parents=True)
    write_model(f"{folder}/model.onnx", "Neg", "n")
    for name, values in (("input_0", given), ("output_0", expected)):
        tensor = proto((1, len(values)), (2, 1), (9, struct.pack(f"<{len(values)}f", *values)))
        (data_set / f"{name}.pb").write_bytes(tensor)


def write_npy(path, values):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({len(values)},), }}".ljust(117)
    data = struct.pack(f"<{len(values)}f", *values)
    Path(path).write_bytes(b"\x93NUMPY\x01\x00\x76\x00" + header.encode() + b"\n" + data)


def read_npy(path):
    data = Path(path).read_bytes()
    end = 10 + int.from_bytes(data[8:10], "little")
    header = ast.literal_eval(data[10:end].decode())
    assert (header["descr"], header["fortran_order"]) == ("<f4", False)
    return header["shape"], [value for (value,) in struct.iter_unpack("<f", data[end:])]


def write_png(path, row):
    """One row of RGB pixels."""
    header = struct.pack(">IIBBBBB", len(row) // 3, 1, 8, 2, 0, 0, 0)
    data = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(bytes([0, *row])), b"IEND"):
        data += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    Path(path).write_bytes(data)


# ---- Commands


def check_usage():
    assert tenon("--version").startswith("tenon ")
    assert "bench" in tenon("--help") and "--runs" in tenon("bench --help")
    assert tenon("run", status=2) == tenon("run absent.onnx", status=1) == ""
    assert "absent.onnx" in report("run absent.onnx", status=1)["failure"]


def check_run():
    write_npy("x.npy", [1, -2, 4])
    Path("labels.txt").write_text("one\ntwo\nthree\n")
    common = f"{CPU} --strict --threads 2 --dim n=3 --set cpu.isa=baseline --log error"
    files = "--input x=x.npy --output-dir out --labels labels.txt --top 2 --profile trace.json"
    ran = report(f"run right/model.onnx {common} {files} --memory-limit 1M --loop-limit 9")
    assert ran["provider"] == "cpu" and ran["device"] and min(ran["load_ms"], ran["run_ms"]) > 0
    (y,) = ran["outputs"]
    assert [y[key] for key in ("name", "type", "shape", "path")] == [
        "y",
        "float32",
        [3],
        "out/y.npy",
    ]
    assert [y[key] for key in ("min", "max", "mean", "nans")] == [-4, 2, -1, 0]
    assert read_npy("out/y.npy") == ((3,), [-1, 2, -4])
    (top,) = y["top"]
    assert [(guess["class"], guess["label"]) for guess in top] == [(1, "two"), (0, "one")]
    assert is_close([top[0]["probability"]], [1 / (1 + math.exp(-3) + math.exp(-6))])
    assert json.loads(Path("trace.json").read_text())["traceEvents"]
    tenon(f"run right/model.onnx --input x.npy --dim n=4 {CPU}", status=1)


def check_pictures():
    def values(picture, flags):
        tenon(f"run picture.onnx --input {picture} --output-dir out {CPU} {flags}")
        return read_npy("out/y.npy")[1]

    write_model("picture.onnx", "Abs", 1, 3, "height", "width")
    write_png("row.png", [0, 0, 0, 255, 102, 51, 0, 0, 0])
    assert is_close(values("row.png", ""), [0, 1, 0, 0, 0.4, 0, 0, 0.2, 0])
    centre = "--resize 1x1 --crop"
    flags = f"{centre} --bgr --scale 1 --mean 1,2,5 --std 2,4,5"
    assert is_close(values("row.png", flags), [25, 25, 50])
    imagenet = [(1 - 0.485) / 0.229, (0.456 - 0.4) / 0.224, (0.406 - 0.2) / 0.225]
    assert is_close(values("row.png", f"{centre} --imagenet"), imagenet)
    tenon(f"run picture.onnx --input row.png {centre} --png --output-dir out {CPU}")
    assert is_close(values("out/y.png", ""), [1, 0.4, 0.2])


def check_test():
    assert tenon(f"test right {CPU}").splitlines() == ["1 passed, 0 failed"]
    failure, total = tenon(f"test right wrong {CPU}", status=1).splitlines()
    assert failure.startswith("FAIL wrong: ") and total == "1 passed, 1 failed"
    for tolerance in ("--rtol 0.3", "--atol 1.1", "--max-error 0.21"):
        tenon(f"test wrong {tolerance} {CPU}")
    tested = report(f"test right wrong absent {CPU}", status=1)
    assert (tested["passed"], tested["failed"], tested["provider"]) == (1, 2, "cpu")
    outcomes = [
        (r["name"], r["passed"], r["outcome"], bool(r["message"])) for r in tested["results"]
    ]
    assert outcomes == [
        ("right", True, "passed", False),
        ("wrong", False, "wrong", True),
        ("absent", False, "invalid", True),
    ]
    assert is_close([tested["results"][1]["error"]], [0.2])


def check_bench():
    timed = report(f"bench wrong --runs 3 --warmup 1 {CPU}")
    assert timed["runs"] == 3 and is_close([timed["error"]], [0.2])
    assert (
        min(timed["load_ms"], timed["first_ms"]) > 0 and 0 < timed["median_ms"] <= timed["p95_ms"]
    )
    sizes = ("dispatches", "peak_device_bytes", "weight_bytes", "scratch_bytes", "live_bytes")
    assert all(timed[key] >= 0 for key in sizes)
    assert report(f"bench right/model.onnx --dim n=8 --seconds 0 {CPU}")["runs"] >= 5


def check_info_and_devices():
    described = report(f"info right {CPU}")
    for side, name in (("inputs", "x"), ("outputs", "y")):
        (value,) = described[side]
        assert (value["name"], value["type"], value["shape"]) == (name, "float32", ["n"])
        assert not value["sequence"] and not value["optional"]
    (node,) = described["nodes"]
    assert [node[key] for key in ("name", "op_type", "place", "reason")] == [
        "only",
        "Neg",
        "cpu",
        "",
    ]
    assert described["places"] == {"cpu": 1}
    devices = {device["provider"]: device for device in report("devices")["providers"]}
    cpu = devices["cpu"]
    assert cpu["available"] and cpu["device"] and not cpu["software"] and cpu["reason"] is None
    assert sum(device["default"] for device in devices.values()) == 1


def check_compare():
    compared = report("compare right --providers webgpu,cpu --max-error 0 --debug --dump-kernels k")
    assert [side["provider"] for side in compared["providers"]] == ["webgpu", "cpu"]
    assert compared["agree"] and compared["error"] == 0 and any(Path("k").iterdir())


if __name__ == "__main__":
    write_case("right", [3, 4], [-3, -4])
    write_case("wrong", [3, 5], [-3, -4])
    check_usage()
    check_run()
    check_pictures()
    check_test()
    check_bench()
    check_info_and_devices()
    check_compare()
    print("ok")
