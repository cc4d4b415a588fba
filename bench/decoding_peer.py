"""Times ONNX Runtime's WebGPU provider on a decoder of make_decoder.py, as bench_decoding does.

Past and present share buffers on the device. With the form "capture", each token replays a graph.
"""

import argparse
import json
import os
import time
from ctypes import c_void_p
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from ort_api import Array, PeerError, Runtime, pointers
from peer import HEAVY_OPERATORS, relative_error

DECODER_OPERATORS = {*HEAVY_OPERATORS, "MatMulNBits", "GroupQueryAttention"}


class Stage:
    """The bindings for steps of one length: the prompt's, or a token's."""

    def __init__(self, decoder: "Decoder", count: int, graph_id: int) -> None:
        self.decoder = decoder
        runtime = decoder.runtime
        self.ids = np.zeros((1, count), np.int64)
        self.mask = np.zeros((1, decoder.length), np.int64)
        self.logits = np.zeros((1, count, decoder.vocabulary), np.float16)
        self.binding = runtime.make("CreateIoBinding", decoder.session)
        self.options = runtime.make("CreateRunOptions")
        for past, present, tensor in decoder.caches:
            runtime.call("BindInput", self.binding, past, tensor)
            runtime.call("BindOutput", self.binding, present, tensor)
        arrays: list[Array] = [self.ids, self.mask, self.logits]
        bound = self.host = [runtime.host_tensor(array) for array in arrays]
        if decoder.captures:
            runtime.call("AddRunConfigEntry", self.options, b"gpu_graph_id", b"%d" % graph_id)
            bound = self.device = runtime.device_tensors(decoder.session, arrays)
            runtime.call("BindInput", self.binding, b"input_ids", bound[0])
            runtime.call("BindInput", self.binding, b"attention_mask", bound[1])
        runtime.call("BindOutput", self.binding, b"logits", bound[2])

    def step_ms(self, ids: Array, length: int) -> float:
        runtime = self.decoder.runtime
        self.ids[0] = ids
        self.mask[0] = np.arange(self.mask.size) < length
        start = time.perf_counter()
        if self.decoder.captures:
            runtime.copy(pointers(self.host[:2]), pointers(self.device[:2]))
        else:
            mask = runtime.host_tensor(self.mask[:, :length])
            runtime.call("BindInput", self.binding, b"input_ids", self.host[0])
            runtime.call("BindInput", self.binding, b"attention_mask", mask)
        runtime.call("RunWithBinding", self.decoder.session, self.options, self.binding)
        if self.decoder.captures:
            runtime.copy(pointers(self.device[2:]), pointers(self.host[2:]))
        return (time.perf_counter() - start) * 1e3


class Decoder:
    def __init__(self, library: Path, folder: Path, form: str) -> None:
        self.prompt, self.tokens, self.expected = (
            numpy_helper.to_array(onnx.load_tensor(folder / f"{name}.pb"))
            for name in ("prompt", "tokens", "logits")
        )
        self.length = len(self.prompt) + len(self.tokens)
        self.vocabulary = self.expected.shape[1]
        self.captures = form == "capture"
        self.runtime = Runtime(library)
        path = folder / f"{form}.onnx"
        settings = {"enableGraphCapture": f"{self.captures:d}", "validationMode": "disabled"}
        self.session = self.runtime.open_session(path, settings, 0)
        if heavy := DECODER_OPERATORS & self.runtime.operators_on_cpu(self.session).keys():
            raise PeerError(f"it fell back to its CPU provider for {', '.join(sorted(heavy))}")
        self.caches = self.make_caches(onnx.load(path, load_external_data=False).graph)
        self.stages = Stage(self, len(self.prompt), -1), Stage(self, 1, 1)

    def make_caches(self, graph: onnx.GraphProto) -> list[tuple[bytes, bytes, c_void_p]]:
        dims = graph.input[-1].type.tensor_type.shape.dim
        blank = np.zeros((1, dims[1].dim_value, self.length, dims[3].dim_value), np.float16)
        tensors = self.runtime.device_tensors(self.session, [blank] * (len(graph.output) - 1))
        ports = zip(graph.input[2:], graph.output[1:], tensors, strict=True)
        return [(past.name.encode(), present.name.encode(), x) for past, present, x in ports]

    def play(self, errors: list[float] | None = None) -> list[float]:
        """Each step's milliseconds. With `errors`, each step's logits are checked."""
        times = []
        for at, ids in enumerate([self.prompt, *self.tokens]):
            stage = self.stages[at > 0]
            times.append(stage.step_ms(ids, len(self.prompt) + at))
            if errors is not None:
                errors.append(relative_error([stage.logits[0, -1]], [self.expected[at]]))
        return times


def measure(options: argparse.Namespace) -> dict[str, object]:
    decoder = Decoder(options.library, options.folder, options.form)
    rounds = [decoder.play() for _ in range(1 + options.rounds)]
    errors: list[float] = []
    decoder.play(errors)
    return {
        "first_ms": rounds[0][0],
        "prompt_ms": min(times[0] for times in rounds),
        "token_ms": min(float(np.mean(times[1:])) for times in rounds),
        "error": float(np.max(errors)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("form")
    parser.add_argument("rounds", type=int)
    try:
        result = measure(parser.parse_args())
    except PeerError as error:
        result = {"failure": " ".join(str(error).split())}
    print(json.dumps(result), flush=True)
    os._exit(0)  # as in peer.py


if __name__ == "__main__":
    main()
