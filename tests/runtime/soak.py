"""Runs models with ever-changing shapes, checks each result, and fails unless memory is flat."""

import argparse
import ctypes
import itertools
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

import make_decoder
from library import Context, Session
from support import Provider, parse_model

MIB = 2**20
STRETCHES = 10
DECODER = make_decoder.Sizes(
    layers=4, heads=2, key_heads=1, head=16, inner=64, vocabulary=96, prompt=40, tokens=300
)
# With a read-back, a branch and a loop. For ones, `total` is turns * 8 * (3H - 2) * (3W - 2).
PICTURES = """g (float[1, 2, H, W] x, int64 turns) => (float total, int64[4, N] places) {
    c = Conv<pads = [1, 1, 1, 1]>(x, w)
    places = NonZero(x)
    sum = ReduceSum<keepdims = 0>(c)
    sums = Loop(turns, "") <body = turn (int64 i, bool going) => (bool going, float item) {
        is_some = Cast<to = 9>(sum)
        item = If(is_some) <then_branch = yes () => (float a) { a = Abs(sum) },
                            else_branch = no () => (float b) { b = Neg(sum) }>
    }>
    total = ReduceSum<keepdims = 0>(sums)
}"""


def picture_runs(context, chance):
    """Each session serves a few thousand runs, so that making and releasing them counts too."""
    model = parse_model(PICTURES, {"w": np.ones((4, 2, 3, 3), "f")})
    while True:
        session = Session(model, context)
        for _ in range(3000):
            height, width, turns = (chance.randint(1, most) for most in (64, 64, 3))
            feed = {"x": np.ones((1, 2, height, width), "f"), "turns": np.int64(turns)}
            outputs = session.run(feed)
            assert outputs["total"] == turns * 8 * (3 * height - 2) * (3 * width - 2)
            assert outputs["places"].shape == (4, 2 * height * width)
            yield


def decoder_runs(context, chance, folder):
    """One session decodes texts of any length, with its cache kept on the device."""
    make_decoder.write(folder, DECODER, is_quantised=True)
    prompt, rest, expected = (
        onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"{name}.pb"))
        for name in ("prompt", "tokens", "logits")
    )
    tokens = np.concatenate([prompt, rest])[None]
    session = Session(folder / "model.onnx", context)
    names = [name for name in session.output_names if name != "logits"]
    while True:
        outputs = dict.fromkeys(names, np.zeros((1, DECODER.key_heads, 0, DECODER.head), "e"))
        first = chance.randint(1, DECODER.prompt)
        ends = range(first, chance.randint(DECODER.prompt + 1, DECODER.length))
        for start, end in itertools.pairwise([0, *ends]):
            feed = {name.replace("present", "past_key_values"): outputs[name] for name in names}
            feed |= {"input_ids": tokens[:, start:end], "attention_mask": np.ones((1, end), "q")}
            outputs = session.run(feed, keep_on_device=True)
            if end >= DECODER.prompt:
                logits, right = np.asarray(outputs["logits"])[0, -1], expected[end - DECODER.prompt]
                assert np.linalg.norm(logits - right) <= 0.03 * np.linalg.norm(right)
            yield


class HeapCounts(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = (("counts", ctypes.c_size_t * 10),)


def memory(context):
    """In MiB. The heap is all that malloc has handed out, to Tenon, the driver and Python."""
    count_heap = ctypes.CDLL(None).mallinfo2
    count_heap.restype = HeapCounts
    mapped, _, _, used = count_heap().counts[4:8]
    info = context.info()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return np.array([resident, mapped + used, info.device_bytes + info.staging_bytes]) / MIB


def soak(provider, is_done):
    """Prints and returns the peaks of memory in each stretch."""
    context, chance, peaks, count = Context(provider), random.Random(0), [], 0
    print(f"{provider.name} on {context.info().device}")
    print("    runs  resident      heap    device (MiB)  pipelines")
    with tempfile.TemporaryDirectory() as folder:
        runs = zip(
            picture_runs(context, chance),
            decoder_runs(context, chance, Path(folder, "decoder")),
            strict=True,
        )
        for stretch in range(1, STRETCHES + 1):
            peak = memory(context)
            while not is_done(count, stretch / STRETCHES):
                count += sum(2 for _ in itertools.islice(runs, 10))
                peak = np.maximum(peak, memory(context))
            peaks.append(peak)
            figures = "".join(f"{mebibytes:10.1f}" for mebibytes in peak)
            print(f"{count:8}{figures}{context.info().pipelines_created:17}", flush=True)
    return np.array(peaks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", default="cpu")
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, help="run for this long, in place of --runs")
    options, start = parser.parse_args(), time.monotonic()

    def is_done(count, share):
        if options.seconds:
            return time.monotonic() - start >= share * options.seconds
        return count >= share * options.runs

    peaks = soak(Provider(options.provider, options.provider, ()), is_done)
    before, after = peaks[: STRETCHES // 2].max(0), peaks[STRETCHES // 2 :].max(0)
    is_flat = (after <= before * 1.02 + 1).all()
    print("flat:" if is_flat else "NOT FLAT:", "the second half adds", (after - before).round(1))
    return 0 if is_flat else 1


if __name__ == "__main__":
    sys.exit(main())
