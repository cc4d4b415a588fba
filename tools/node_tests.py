"""ONNX's operator tests as test directories. The package holds only the code that makes them, so
they are written out once, into the folder of dependencies."""

import fcntl
import os
import shutil
import warnings
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper

DEPS = Path(__file__).resolve().parent.parent / os.environ.get("DEPS", ".deps")


def serialise(value: Any, declared: onnx.ValueInfoProto) -> bytes:
    if isinstance(value, onnx.TensorProto):
        message: Any = value
    elif declared.type.HasField("sequence_type"):
        message = numpy_helper.from_list(value, declared.name)
    elif declared.type.HasField("optional_type"):
        message = numpy_helper.from_optional(value, declared.name)
    else:
        message = numpy_helper.from_array(value, declared.name)
    return bytes(message.SerializeToString())


def write_all(folder: Path) -> None:
    from onnx.backend.test.case.node import collect_testcases  # slow, and needed only once

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in cases:
        assert case.model is not None and case.data_sets is not None
        (folder / case.name).mkdir(parents=True)
        onnx.save(case.model, folder / case.name / "model.onnx")
        ports = {"input": case.model.graph.input, "output": case.model.graph.output}
        for number, data_set in enumerate(case.data_sets):
            files = folder / case.name / f"test_data_set_{number}"
            files.mkdir()
            for (kind, declared), values in zip(ports.items(), data_set, strict=True):
                for index, value in enumerate(values):
                    (files / f"{kind}_{index}.pb").write_bytes(serialise(value, declared[index]))


def provide() -> Path:
    folder = DEPS / f"node-tests-{onnx.__version__}"
    DEPS.mkdir(parents=True, exist_ok=True)
    with (DEPS / ".node-tests.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # several test runs may share the folder
        if not folder.exists():
            partial = DEPS / "node-tests-partial"
            shutil.rmtree(partial, ignore_errors=True)
            write_all(partial)
            partial.rename(folder)
    return folder


NODE_TESTS = provide()
