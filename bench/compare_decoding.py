#!/usr/bin/env python3
"""Times a decoder on Tenon beside ONNX Runtime's WebGPU provider at its best.

A prompt comes first, and then tokens one by one with the cache on the GPU. decoder_q4 and
decoder_fp16 have 0.5 B weights, a prompt of 512 and 128 tokens. wide_q4 and wide_fp16 are three
layers of an 8 B model, with a prompt of 1,500 and 32 tokens. Tenon gets the model as the hub would
have it. For each figure, the peer gets the best of make_decoder.py's forms.
The exit status is 1 if Tenon fails, or if its error is above 1.5 times the peer's.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import prepare
from compare import PEER_NARROW_LIMIT, Result, last_line

DECODERS = ("decoder_q4", "decoder_fp16")
PEER_FORMS = ("model", "packed", "capture")
LINE = "{:<14}{:<18}{:>11}{:>7}{:>10}{:>7}{:>10}"


def result_of(*command: object) -> Result:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, errors="replace", check=False)
    if done.returncode != 0:
        return {"failure": last_line(done.stderr) or f"exit status {done.returncode}"}
    result: Result = json.loads(last_line(done.stdout))
    if "failure" not in result and not result["error"] <= PEER_NARROW_LIMIT:
        return {"failure": f"its logits are wrong, with an error of {result['error']:.1e}"}
    return result


def write(suite: Path, model: str, python: Path) -> None:
    program = prepare.BENCH / "make_decoder.py"
    prepare.write_models(suite, lambda out: (python, program, out, model))


def measure(folder: Path, python: Path, options: argparse.Namespace) -> dict[str, Result]:
    peer = python, prepare.BENCH / "decoding_peer.py", options.peer_library.resolve(), folder
    results = {f"peer {form}": result_of(*peer, form, options.rounds) for form in options.forms}
    for provider in options.providers.split(","):
        results[provider] = result_of(options.program, folder, provider, "", options.rounds)
    return results


def report(model: str, results: dict[str, Result]) -> bool:
    """Prints the rows, and says whether Tenon's logits are within the bound."""
    peers = [r for name, r in results.items() if name.startswith("peer") and "failure" not in r]
    best = {key: min(peer[key] for peer in peers) for key in peers[0]} if peers else None
    passes = best is not None
    for name, result in results.items():
        if "failure" in result or not best:
            print(f"{model}, {name}: {result.get('failure', 'no peer ran')}")
            passes &= name.startswith("peer")
            continue
        prompt, token = result["prompt_ms"], result["token_ms"]
        cells = [f"{prompt:.1f}", f"{best['prompt_ms'] / prompt:.2f}", f"{1e3 / token:.0f}"]
        cells += [f"{best['token_ms'] / token:.2f}", f"{result['error']:.1e}"]
        print(LINE.format(model, name, *cells), flush=True)
        bound = prepare.FLOAT16_BOUND * best["error"]
        passes &= name.startswith("peer") or result["error"] <= bound
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=DECODERS, help=f"by default {' and '.join(DECODERS)}")
    add("--providers", default="webgpu", help="Tenon's, such as webgpu,cuda; each is timed alone")
    add(
        "--forms",
        nargs="+",
        default=PEER_FORMS,
        choices=PEER_FORMS,
        help="the peer's (default: all)",
    )
    add("--rounds", type=int, default=3, help="of which the best counts (default: 3)")
    options = prepare.parse_with_places(parser, "bench_decoding")
    python = prepare.python_with("venv", "numpy", "onnx")
    print(LINE.format("model", "program", "prompt ms", "ratio", "tokens/s", "ratio", "error"))
    figures = {}
    passes = True
    for model in options.models:
        if not (options.suite / model).exists():
            write(options.suite, model, python)
        figures[model] = measure(options.suite / model, python, options)
        passes &= report(model, figures[model])
    if options.json:
        options.json.write_text(json.dumps(figures, indent=2) + "\n")
    return 0 if passes else 1


if __name__ == "__main__":
    sys.exit(main())
