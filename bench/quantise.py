#!/usr/bin/env python3
"""Copy a test directory, with its model quantised dynamically to 8 bits.

    quantise.py SOURCE TARGET

The settings are those of the hub's model_quantized.onnx files. The expected outputs stay those of
the float32 model, so the error includes that of quantising.
"""

import shutil
import sys
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic


def main(source: Path, target: Path) -> None:
    shutil.copytree(source / "test_data_set_0", target / "test_data_set_0")
    model = onnx.load(source / "model.onnx")
    del model.graph.value_info[:]  # the quantiser transposes weights, and leaves their old shapes
    quantize_dynamic(
        model,
        target / "model.onnx",
        per_channel=True,
        reduce_range=True,
        weight_type=QuantType.QInt8,
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
