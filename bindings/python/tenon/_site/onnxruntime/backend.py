"""`onnxruntime.backend`: Tenon's, on the sessions of this package."""

from typing import Any

import onnx

from onnxruntime import InferenceSession, get_available_providers, get_device
from tenon.backend import TenonRep, is_compatible


def supports_device(device: str) -> bool:
    return device == "CPU" or (device in ("CUDA", "GPU") and get_device() == "GPU")


def prepare(model: Any, device: str | None = None, **kwargs: Any) -> TenonRep:
    """Takes a model, its path, its bytes or a session."""
    if isinstance(model, TenonRep):
        return model
    if isinstance(model, InferenceSession):
        return TenonRep(model)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    providers = get_available_providers() if device in ("CUDA", "GPU") else None
    return TenonRep(InferenceSession(source, providers=providers))


def run(model: Any, inputs: Any, device: str | None = None, **kwargs: Any) -> list[Any]:
    return list(prepare(model, device).run(inputs))
