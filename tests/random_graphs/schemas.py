"""The operators' schemas: ONNX's own, and ONNX Runtime's for the operators that ONNX lacks."""

import functools

import onnx
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_state


@functools.cache
def onnxruntime_schemas():
    schemas = onnxruntime_state.get_all_operator_schema()
    return {(x.domain, x.name): x for x in schemas if not onnx.defs.has(x.name, x.domain)}


def is_standard(domain, op_type):
    return onnx.defs.has(op_type, domain)


@functools.cache
def find_schema(domain, op_type, opset):
    """None if the opset lacks the operator."""
    if not is_standard(domain, op_type):
        return onnxruntime_schemas()[domain, op_type]
    return (
        onnx.defs.get_schema(op_type, opset, domain)
        if onnx.defs.has(op_type, opset, domain)
        else None
    )
