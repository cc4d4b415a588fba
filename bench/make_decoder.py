"""Writes a Llama-style decoder with seeded weights, in the form that the hub's exports take.

A folder holds the weights once, a graph for each of FORMS, the tokens to feed, and the logits that
NumPy computes for them in float32.

    make_decoder.py SUITE NAME...    where a name is one of MODELS, and then _q4 or _fp16
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]

BLOCK = 32
EPSILON = 1e-6
ROTARY_BASE = 1e6
MICROSOFT = "com.microsoft"
WEIGHTS_FILE = "weights.data"
PROJECTIONS = ("q", "k", "v")
FIELDS = np.array([[(byte & 15) - 8, (byte >> 4) - 8] for byte in range(256)], np.float32)
DECODED_COLUMNS = 128  # by one thread at a time
# "model" is as the hub has it. "packed" has one product for Q, K and V, and "capture" also finds
# the total length with no Shape: ONNX Runtime's model builder writes those two for its own sake.
FORMS = ("model", "packed", "capture")


@dataclass(frozen=True)
class Sizes:
    """The defaults are those of Qwen2.5-0.5B, which has 494 million parameters."""

    layers: int = 24
    heads: int = 14
    key_heads: int = 2
    head: int = 64
    inner: int = 4864
    vocabulary: int = 151936
    prompt: int = 512
    tokens: int = 128
    experts: int = 0  # of which `chosen` share the inner size for each token; 0 for a dense model
    chosen: int = 4

    @property
    def width(self) -> int:
        return self.heads * self.head

    @property
    def length(self) -> int:
        return self.prompt + self.tokens

    def columns(self, projection: str) -> int:
        return (self.heads if projection == "q" else self.key_heads) * self.head


MODELS = {
    "decoder": Sizes(),
    # Three layers of Llama 3 8B, with few logits, so that the layers take a prompt's time.
    "wide": Sizes(3, 32, 8, 128, inner=14336, vocabulary=1024, prompt=1500, tokens=32),
    # 4 of 32 experts, and a dense model with as many active weights. The experts come only in
    # 4 bits, and their error shows mostly the near ties that float16 routes in another way.
    "experts": Sizes(8, 16, 4, 128, inner=3072, vocabulary=4096, tokens=64, experts=32),
    "dense": Sizes(8, 16, 4, 128, inner=3072, vocabulary=4096, tokens=64),
}


class Weights:
    """Draws tensors, writes them to the data file, and keeps what the reference needs."""

    def __init__(self, file: BinaryIO, is_quantised: bool) -> None:
        self.file, self.is_quantised = file, is_quantised
        self.random = np.random.default_rng(0)
        self.stored: dict[str, TensorProto] = {}
        self.arrays: dict[str, Array] = {}

    def refer(self, name: str, array: Array, offset: int) -> None:
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, data_type=element_type, dims=array.shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": WEIGHTS_FILE, "offset": offset}.items():
            tensor.external_data.add(key=key, value=str(value))
        tensor.external_data.add(key="length", value=str(array.nbytes))
        self.stored[name], self.arrays[name] = tensor, array

    def store(self, name: str, array: Array) -> None:
        self.refer(name, array, self.file.seek(-self.file.tell() % 64, 1))
        self.file.write(np.ascontiguousarray(array).data)

    def uniform(self, *shape: int, low: float, high: float) -> Array:
        return (self.random.random(shape, np.float32) * (high - low) + low).astype(np.float16)

    def matrix(self, name: str, depth: int, columns: int) -> None:
        """Its products have about the size of their inputs."""
        if not self.is_quantised:
            self.store(
                name, self.uniform(depth, columns, low=-1.7 / depth**0.5, high=1.7 / depth**0.5)
            )
            return
        shape = columns, depth // BLOCK
        words = self.random.integers(0, 2**64, (*shape, BLOCK // 16), np.uint64)
        self.store(name, words.view(np.uint8))
        scales = self.uniform(*shape, low=0.1 / depth**0.5, high=0.3 / depth**0.5)
        self.store(
            f"{name}.scales", scales * self.random.choice(np.array([-1, 1], np.float16), shape)
        )

    def join(self, name: str, parts: list[str]) -> None:
        for suffix in ("", ".scales") if self.is_quantised else ("",):
            arrays = [self.arrays[part + suffix] for part in parts]
            self.store(name + suffix, np.concatenate(arrays, 0 if self.is_quantised else 1))

    def experts(self, name: str, count: int, depth: int, columns: int) -> None:
        """One matrix of all their columns, in the shape that QMoE takes."""
        self.matrix(name, depth, count * columns)
        for part in (name, f"{name}.scales"):
            self.arrays[part] = self.arrays[part].reshape(count, columns, -1)
            self.stored[part].dims[:] = self.arrays[part].shape

    def values(self, name: str, *expert: int) -> Array:
        """In float32; a matrix is [depth, columns]."""
        stored = self.arrays[name][expert]
        if stored.dtype != np.uint8:
            return np.asarray(stored, np.float32)
        scales = self.values(f"{name}.scales", *expert)
        decoded = np.empty((*scales.shape, BLOCK), np.float32)

        def decode(start: int) -> None:
            part = slice(start, start + DECODED_COLUMNS)
            codes = FIELDS.take(stored[part], 0).reshape(decoded[part].shape)
            np.multiply(codes, scales[part, :, None], out=decoded[part])

        with ThreadPoolExecutor() as threads:
            list(threads.map(decode, range(0, len(stored), DECODED_COLUMNS)))
        return decoded.reshape(len(stored), -1).T


def draw_weights(weights: Weights, sizes: Sizes) -> None:
    width = sizes.width
    weights.store("embedding", weights.uniform(sizes.vocabulary, width, low=-1.7, high=1.7))
    speeds = ROTARY_BASE ** -np.linspace(0, 1, sizes.head // 2, endpoint=False)
    angles = np.outer(np.arange(2 * sizes.length), speeds)
    weights.store("cosines", np.cos(angles).astype(np.float16))
    weights.store("sines", np.sin(angles).astype(np.float16))
    for layer in range(sizes.layers):
        for norm in ("attention_norm", "feed_norm"):
            weights.store(f"{layer}.{norm}", weights.uniform(width, low=0.5, high=1.5))
        for projection in PROJECTIONS:
            weights.matrix(f"{layer}.{projection}", width, sizes.columns(projection))
        weights.join(f"{layer}.qkv", [f"{layer}.{projection}" for projection in PROJECTIONS])
        weights.matrix(f"{layer}.o", width, width)
        if sizes.experts:
            inner = sizes.inner // sizes.chosen
            weights.store(
                f"{layer}.router", weights.uniform(width, sizes.experts, low=-0.1, high=0.1)
            )
            weights.experts(f"{layer}.gate_up", sizes.experts, width, 2 * inner)
            weights.experts(f"{layer}.down", sizes.experts, inner, width)
            continue
        weights.matrix(f"{layer}.gate", width, sizes.inner)
        weights.matrix(f"{layer}.up", width, sizes.inner)
        weights.matrix(f"{layer}.down", sizes.inner, width)
    weights.store("norm", weights.uniform(width, low=0.5, high=1.5))
    weights.matrix("head", width, sizes.vocabulary)


class Graph:
    def __init__(self, weights: Weights, sizes: Sizes, form: str) -> None:
        self.weights, self.sizes, self.form = weights, sizes, form
        self.nodes: list[onnx.NodeProto] = []

    def node(self, op: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        outputs = outputs or (f"{op}_{len(self.nodes)}",)
        name = f"/{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
        return outputs[0]

    def constant(self, value: Any) -> str:
        return self.node("Constant", [], value=numpy_helper.from_array(np.asarray(value)))

    def product(self, x: str, name: str, *outputs: str) -> str:
        if not self.weights.is_quantised:
            return self.node("MatMul", [x, name], *outputs)
        columns, blocks, _ = self.weights.arrays[name].shape
        shape = {"K": blocks * BLOCK, "N": columns, "bits": 4, "block_size": BLOCK}
        inputs = [x, name, f"{name}.scales"]
        return self.node("MatMulNBits", inputs, *outputs, domain=MICROSOFT, **shape)

    def norm(self, x: str, added: str | None, name: str) -> tuple[str, str]:
        """The norm of x + added, and that sum."""
        if added is None:
            op = "SimplifiedLayerNormalization"
            return self.node(op, [x, name], axis=-1, epsilon=EPSILON, stash_type=1), x
        total = f"{name}.sum"
        outputs = [f"{name}.out"] if name == "norm" else [f"{name}.out", "", "", total]
        op = "SkipSimplifiedLayerNormalization"
        return self.node(op, [x, added, name], *outputs, domain=MICROSOFT, epsilon=EPSILON), total

    def lengths(self) -> list[str]:
        """Each sample's last position, and the total length."""
        axes = self.constant([1])
        if self.form == "capture":
            mask = self.node("Cast", ["attention_mask"], to=TensorProto.INT32)
            sums = self.node("ReduceSum", [mask, axes], keepdims=0)
            last = self.node("Sub", [sums, self.constant(np.ones(1, np.int32))])
            return [last, self.node("ReduceMax", [sums], keepdims=0)]
        last = self.node("Sub", [self.node("ReduceSum", ["attention_mask", axes]), axes])
        total = self.node("Gather", [self.node("Shape", ["attention_mask"]), self.constant(1)])
        return [self.node("Cast", [length], to=TensorProto.INT32) for length in (last, total)]

    def attention(self, x: str, layer: int, lengths: list[str]) -> str:
        if self.form == "model":
            projected = [self.product(x, f"{layer}.{projection}") for projection in PROJECTIONS]
        else:
            projected = [self.product(x, f"{layer}.qkv"), "", ""]
        mixed = self.node(
            "GroupQueryAttention",
            [*projected, *cache_names("past_key_values", layer), *lengths, "cosines", "sines"],
            *(f"{layer}.mixed", *cache_names("present", layer)),
            domain=MICROSOFT,
            num_heads=self.sizes.heads,
            kv_num_heads=self.sizes.key_heads,
            scale=self.sizes.head**-0.5,
            do_rotary=1,
        )
        return self.product(mixed, f"{layer}.o")

    def feed_forward(self, x: str, layer: int) -> str:
        gate = self.product(x, f"{layer}.gate")
        up = self.product(x, f"{layer}.up")
        opened = self.node("Mul", [gate, self.node("Sigmoid", [gate])])
        return self.product(self.node("Mul", [opened, up]), f"{layer}.down")

    def mixture(self, x: str, layer: int) -> str:
        logits = self.node("MatMul", [x, f"{layer}.router"])
        inputs = [x, self.node("Reshape", [logits, self.constant([-1, self.sizes.experts])])]
        for name in (f"{layer}.gate_up", f"{layer}.down"):
            inputs += [name, f"{name}.scales", ""]
        return self.node(
            "QMoE",
            inputs,
            domain=MICROSOFT,
            k=self.sizes.chosen,
            activation_type="swiglu",
            swiglu_fusion=1,
            normalize_routing_weights=1,
            block_size=BLOCK,
        )

    def model(self) -> onnx.ModelProto:
        lengths = self.lengths()
        total, added = self.node("Gather", ["embedding", "input_ids"]), None
        for layer in range(self.sizes.layers):
            x, total = self.norm(total, added, f"{layer}.attention_norm")
            x, total = self.norm(total, self.attention(x, layer, lengths), f"{layer}.feed_norm")
            added = (self.mixture if self.sizes.experts else self.feed_forward)(x, layer)
        self.product(self.norm(total, added, "norm")[0], "head", "logits")
        used = {name for node in self.nodes for name in node.input}
        stored = [tensor for name, tensor in self.weights.stored.items() if name in used]
        graph = helper.make_graph(self.nodes, "decoder", *ports(self.sizes), stored)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def cache_names(prefix: str, layer: int) -> list[str]:
    return [f"{prefix}.{layer}.key", f"{prefix}.{layer}.value"]


def ports(sizes: Sizes) -> tuple[list[onnx.ValueInfoProto], list[onnx.ValueInfoProto]]:
    def port(name: str, element_type: int, *shape: str | int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, element_type, ["batch_size", *shape])

    def caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        names = [name for layer in range(sizes.layers) for name in cache_names(prefix, layer)]
        shape = sizes.key_heads, length, sizes.head
        return [port(name, TensorProto.FLOAT16, *shape) for name in names]

    inputs = [
        port("input_ids", TensorProto.INT64, "sequence_length"),
        port("attention_mask", TensorProto.INT64, "total_sequence_length"),
        *caches("past_key_values", "past_sequence_length"),
    ]
    logits = port("logits", TensorProto.FLOAT16, "sequence_length", sizes.vocabulary)
    return inputs, [logits, *caches("present", "total_sequence_length")]


def reference_logits(weights: Weights, sizes: Sizes, tokens: Array) -> Array:
    """At the prompt's last position and at each later one."""
    values = weights.values
    cosines, sines = (values(name)[: sizes.length] for name in ("cosines", "sines"))
    hidden = np.triu(np.full((sizes.length, sizes.length), -np.inf, np.float32), 1)

    def norm(x: Array, name: str) -> Array:
        return np.asarray(x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * values(name))

    def heads(x: Array, name: str) -> Array:
        split = (x @ values(name)).reshape(sizes.length, -1, sizes.head).swapaxes(0, 1)
        return np.repeat(split, sizes.heads // len(split), 0)

    def attended(q: Array, k: Array, v: Array) -> Array:
        scores = rotated(q)[first:] @ rotated(k).T * sizes.head**-0.5 + hidden[first:]
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        return np.asarray(shares @ v / shares.sum(-1, keepdims=True))

    def gated(gate: Array, up: Array) -> Array:
        return np.asarray(gate / (1 + np.exp(-gate)) * up)

    def mixture(x: Array, layer: int) -> Array:
        logits = x @ values(f"{layer}.router")
        shares = np.exp(logits) * (logits >= np.sort(logits)[:, -sizes.chosen, None])
        shares /= shares.sum(-1, keepdims=True)
        y = np.zeros_like(x)
        for expert in range(sizes.experts):
            rows = shares[:, expert] > 0
            both = x[rows] @ values(f"{layer}.gate_up", expert)
            inner = gated(both[:, ::2], both[:, 1::2]) * shares[rows, expert, None]
            y[rows] += inner @ values(f"{layer}.down", expert)
        return y

    def rotated(x: Array) -> Array:
        a, b = np.split(x, 2, -1)
        return np.concatenate([a * cosines - b * sines, b * cosines + a * sines], -1)

    total = weights.arrays["embedding"][tokens].astype(np.float32)
    for layer in range(sizes.layers):
        x = norm(total, f"{layer}.attention_norm")
        q, k, v = (heads(x, f"{layer}.{projection}") for projection in PROJECTIONS)
        first = sizes.prompt - 1 if layer == sizes.layers - 1 else 0  # of the rows that are needed
        mixed = np.concatenate(list(map(attended, q, k, v)), -1)
        total = total[first:] + mixed @ values(f"{layer}.o")
        x = norm(total, f"{layer}.feed_norm")
        if sizes.experts:
            total += mixture(x, layer)
        else:
            inner = gated(x @ values(f"{layer}.gate"), x @ values(f"{layer}.up"))
            total += inner @ values(f"{layer}.down")
    return np.asarray(norm(total, "norm") @ values("head"))


def write(folder: Path, sizes: Sizes, is_quantised: bool) -> None:
    folder.mkdir(parents=True)
    with (folder / WEIGHTS_FILE).open("wb") as file:
        weights = Weights(file, is_quantised)
        draw_weights(weights, sizes)
    for form in FORMS:
        model = Graph(weights, sizes, form).model()
        (folder / f"{form}.onnx").write_bytes(model.SerializeToString())
    tokens = weights.random.integers(0, sizes.vocabulary, sizes.length, np.int64)
    for name, part in {"prompt": tokens[: sizes.prompt], "tokens": tokens[sizes.prompt :]}.items():
        onnx.save_tensor(numpy_helper.from_array(part), folder / f"{name}.pb")
    logits = reference_logits(weights, sizes, tokens)
    onnx.save_tensor(numpy_helper.from_array(logits), folder / "logits.pb")


if __name__ == "__main__":
    for model_name in sys.argv[2:]:
        kind, _, weight_type = model_name.rpartition("_")
        write(Path(sys.argv[1], model_name), MODELS[kind], is_quantised=weight_type == "q4")
