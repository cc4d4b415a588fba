"""Usage: write.py FOLDER. Pickles sessions with the installed package, for test_python_pickles.py.

Run it for each new version of the format, and never replace a stored pickle.
"""

import contextlib
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import tenon

PRODUCT = "g (float[N, 3] x) => (float[N, 3] y) { y = Mul(x, w) }"
WEIGHTS = np.float32([2, 3, 4])


def product(opset):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {PRODUCT}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    return model


def with_every_option():
    model = product(21)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "w.bin")
    model.graph.initializer[0].ClearField("raw_data")
    options = tenon.SessionOptions(
        intra_op_num_threads=1,
        memory_limit=1 << 20,
        loop_limit=7,
        profile_file_prefix="trace",
        graph_optimization_level=tenon.GraphOptimizationLevel.ORT_ENABLE_BASIC,
        execution_mode=tenon.ExecutionMode.ORT_PARALLEL,
        logid="stored",
    )
    options.add_free_dimension_override_by_name("N", 2)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_external_initializers_from_files_in_memory(["w.bin"], [WEIGHTS], [WEIGHTS.nbytes])
    providers = [("WebGpuExecutionProvider", {"power": "low"}), "cpu"]
    return tenon.InferenceSession(model.SerializeToString(), options, providers)


def by_path():
    """The path is absolute, and yet leads to the current folder of whoever opens the pickle."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        onnx.save(product(21), "product.onnx")
        return tenon.InferenceSession("/proc/self/cwd/product.onnx", providers=["cpu"])


def of_a_future_opset():
    options = tenon.SessionOptions()
    with contextlib.suppress(AttributeError):  # the first release assumed an opset by itself
        options.assumed_opset = 26
    return tenon.InferenceSession(product(99).SerializeToString(), options, ["cpu"])


for make in (with_every_option, by_path, of_a_future_opset):
    with Path(sys.argv[1], f"{make.__name__}.pickle").open("xb") as file:
        pickle.dump(make(), file)
