"""The types of NumPy and PyTorch for a `NodeArg.type`."""

from typing import Any

from tenon._arrays import ELEMENTS, type_text
from tenon.errors import InvalidArgument

DTYPES = {type_text(element.number, 0, False): element.dtype for element in ELEMENTS}


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        if ort_type not in DTYPES:
            raise InvalidArgument(f"{ort_type} is not the type of a tensor")
        return DTYPES[ort_type].type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        return getattr(torch, TypeHelper.ort_type_to_numpy_type(ort_type).__name__)
