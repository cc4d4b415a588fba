"""The elements of a node's results that its definition leaves open."""

import numpy as np
from onnx import helper


def padded_rows(proto, values):
    """GroupQueryAttention's rows of padding, and those past each sample's end in its caches."""
    inputs = dict(enumerate(proto.input))
    attributes = {a.name: helper.get_attribute_value(a) for a in proto.attribute}
    cached = values[inputs[5]].astype(np.int64).reshape(-1, 1, 1, 1) + 1
    queries = values[inputs[16]].reshape(cached.shape) if inputs.get(16) else cached
    if attributes.get("sliding_window_cache"):
        room = values[inputs[3]].shape[2]
        evicted = room - attributes["local_window_size"] + 1
        cached = cached + evicted * (np.maximum(cached - room, 0) // -evicted)
    ends = (queries[:, 0], cached, cached, queries)
    return {
        name: np.arange(values[name].shape[-2])[:, None] >= end
        for name, end in zip(proto.output, ends, strict=False)
        if name
    }


def unspecified(proto, values):
    """Masks by name, which broadcast to the results. `values` has the operands and the results."""
    return padded_rows(proto, values) if proto.op_type == "GroupQueryAttention" else {}
