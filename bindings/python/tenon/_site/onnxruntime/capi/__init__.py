"""The private modules of ONNX Runtime that its clients import."""

import pkgutil

__path__ = pkgutil.extend_path(__path__, __name__)

from onnxruntime.capi import _pybind_state
