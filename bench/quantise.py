#!/usr/bin/env python3
"""Copy a test directory, with its model quantised to 8 bits.

    quantise.py SOURCE TARGET

The end of the target's name says how:

    _int8  dynamically, with the settings of the hub's model_quantized.onnx files
    _qdq   statically, as QuantizeLinear and DequantizeLinear around float operators
    _qop   statically, as QOperator nodes such as QLinearConv

The static ranges are those of the directory's own input. The expected outputs stay those of the
float32 model, so the error includes that of quantising.
"""

import shutil
import sys
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from ort_api import Array
from peer import read_tensors
from prepare import INT8, QDQ

WEIGHTS = {"per_channel": True, "weight_type": QuantType.QInt8}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        names = (value.name for value in model.graph.input)
        self.left = [dict(zip(names, read_tensors(folder, "input"), strict=True))]

    def get_next(self) -> dict[str, Array] | None:
        return self.left.pop() if self.left else None


def main(source: Path, target: Path) -> None:
    shutil.copytree(source / "test_data_set_0", target / "test_data_set_0")
    path = target / "model.onnx"
    if target.name.endswith(INT8):
        model = onnx.load(source / "model.onnx")
        del model.graph.value_info[:]  # the quantiser transposes weights, and leaves old shapes
        quantization.quantize_dynamic(model, path, reduce_range=True, **WEIGHTS)
        return
    quantization.quant_pre_process(source / "model.onnx", path, skip_symbolic_shape=True)
    form = QuantFormat.QDQ if target.name.endswith(QDQ) else QuantFormat.QOperator
    samples = Samples(onnx.load(path), source)
    quantization.quantize_static(
        path, path, samples, quant_format=form, activation_type=QuantType.QUInt8, **WEIGHTS
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
