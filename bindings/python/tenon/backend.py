"""An `onnx.backend` for Tenon, so that ONNX's own test runner can drive it. It needs `onnx`."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from tenon import InferenceSession, get_available_providers
from tenon._contexts import open_context
from tenon._providers import LONG_NAMES, short_name
from tenon.errors import InvalidArgument


class TenonRep(BackendRep):
    """A model that `prepare` has loaded."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._names = [value.name for value in session.get_inputs()]
        self._results = namedtupledict("Outputs", [value.name for value in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a map by name, a list in the model's order, or one array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._names):
                raise InvalidArgument(f"the model has {len(self._names)} inputs, not {len(values)}")
            inputs = dict(zip(self._names, values, strict=False))
        feed = {
            name: onnx.numpy_helper.to_array(value)
            if isinstance(value, onnx.TensorProto)
            else value
            for name, value in inputs.items()
        }
        return self._results(*self._session.run(None, feed))


class TenonBackend(Backend):
    """A device is `CPU`, `CUDA` or `WEBGPU`, with `:N` for another card than the first."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return LONG_NAMES.get(device.partition(":")[0].lower()) in get_available_providers()

    @classmethod
    def prepare(
        cls,
        model: onnx.ModelProto | str | os.PathLike[str] | bytes,
        device: str = "CPU",
        **kwargs: Any,
    ) -> TenonRep:
        """`sess_options` and `providers` go to the session; the latter replaces `device`."""
        providers = kwargs.get("providers")
        if not providers:
            name, _, number = device.partition(":")
            options = {"device_id": number or 0}
            # A session would skip a missing device. This raises, or holds it open for the session.
            _held = open_context(short_name(name), options, 0)
            providers = [(name, options)]
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return TenonRep(InferenceSession(source, kwargs.get("sess_options"), providers))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one operator, of the opset `opset_version` or else the newest."""
        feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        newest = {
            "": onnx.defs.onnx_opset_version(),
            "ai.onnx.ml": onnx.defs.onnx_ml_opset_version(),
        }
        opset = helper.make_opsetid(
            node.domain, kwargs.get("opset_version", newest.get(node.domain, 1))
        )
        graph = helper.make_graph([node], node.op_type, declared, results)
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)


is_compatible = TenonBackend.is_compatible
prepare = TenonBackend.prepare
run_model = TenonBackend.run_model
run_node = TenonBackend.run_node
supports_device = TenonBackend.supports_device
