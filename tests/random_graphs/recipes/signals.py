"""Fourier transforms, and the windows and filters that go with them."""

from random_graphs.builder import F16, F32, F64, I32, I64, least, most, require
from random_graphs.case import type_code


def fourier(g):
    x = g.real(
        lambda x: x.dtype in (F32, F16) and not x.is_empty and x.count < 600, g.randint(2, 3)
    )
    require(max(map(most, x.dims)) < 40)  # ONNX Runtime's error grows with the length
    signal = g.op("Unsqueeze", x, axes=[-1])
    is_complex = g.chance(0.4)
    if is_complex:
        signal = g.op("Concat", signal, g.operand(signal.dims, x.dtype), axis=-1)
    is_inverse = is_complex and g.chance(0.5)
    axis, length = g.randrange(1, x.rank), g.maybe(g.randint(2, 20), 0.3)
    sides = g.flag() if is_inverse or not is_complex else None
    require(not (is_inverse and sides) or least(x.dims[axis]) > 1)
    g.op("DFT", signal, dft_length=length, axis=axis, inverse=int(is_inverse), onesided=sides)


def window(g, size=None, dtype=None):
    op_type = g.one_of("BlackmanWindow", "HammingWindow", "HannWindow")
    size, dtype = size or g.randint(2, 40), dtype or g.one_of(F32, F32, F16)
    options = {
        "periodic": g.flag(),
        "output_datatype": g.maybe(type_code(dtype), 0.5 + (dtype != F32)),
    }
    if op_type == "HammingWindow" and g.opset >= 29:
        options.update(alpha=g.maybe(0.6), beta=g.maybe(0.3))
    return g.op(op_type, g.per_run(lambda _: size, g.one_of(I32, I64)), **options)


def short_time_fourier(g):
    dtype, frame, is_complex = g.float_type(), g.one_of(2, 5, 8, 16, 20), g.chance(0.3)
    signal = g.input([g.size((1, 2)), g.size((20, 33, 64, 100)), 1 + is_complex], dtype, "plain")
    weights = g.maybe(window(g, frame, dtype) if g.chance(0.5) else g.weight([frame], dtype), 0.7)
    options = {"frame_step": g.randint(1, 9), "frame_length": g.maybe(frame, 0.5 + (not weights))}
    g.op("STFT", signal, window=weights, onesided=0 if is_complex else g.flag(), **options)


def mel_filters(g):
    sizes = (g.constant(n, I64) for n in (g.randint(1, 8), g.one_of(16, 30, 64), 8000))
    edges = (g.constant(g.uniform(*span), F32) for span in ((20, 300), (2000, 3900)))
    g.op("MelWeightMatrix", *sizes, *edges, output_datatype=g.maybe(type_code(g.one_of(F32, F64))))


RECIPES = (fourier, fourier, window, short_time_fourier, mel_filters)
