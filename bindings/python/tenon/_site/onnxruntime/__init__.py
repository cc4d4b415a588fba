"""Tenon under ONNX Runtime's name. `tenon.replace_onnxruntime` puts this package on the path."""

import importlib.util
import pkgutil
import sys
from pathlib import Path

if importlib.util.find_spec("tenon"):
    # Where the real package is installed too, its tools, such as `quantization`, are found there.
    # Otherwise `_tools` has the little of them that inference needs.
    __path__ = [*pkgutil.extend_path(__path__, __name__), str(Path(__file__).parent / "_tools")]

    from onnxruntime.capi.build_and_package_info import __version__, cuda_version, package_name
    from onnxruntime.capi.onnxruntime_inference_collection import *

    version = __version__
else:
    # A worker in another environment has inherited the path. It gets the package that it has.
    sys.path.remove(str(Path(__file__).parents[1]))
    del sys.modules[__name__]
    importlib.import_module(__name__)
