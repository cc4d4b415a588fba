"""Which build this is. Tenon is tied to no version of CUDA."""

from tenon._stand_in import VERSION

__version__ = VERSION
package_name = "onnxruntime"
cuda_version = ""
