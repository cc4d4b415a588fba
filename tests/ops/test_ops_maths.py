"""Einsum, Fourier transforms, ordering, statistics, losses and n-grams."""

import numpy as np

from ops_cases import case, f32, floats, given, grid, i64, integers, reference, suite
from support import check_model

EQUATIONS = {
    "ij->ji": [(3, 4)],
    "ii": [(4, 4)],
    "...ii->...i": [(2, 3, 4, 4)],
    "iji->j": [(3, 2, 3)],
    "ba": [(2, 3)],
    "aB,Bc": [(2, 3), (3, 4)],
    "i,j": [(3,), (4,)],
    "i,i->": [(5,), (5,)],
    "ij,ij->ij": [(3, 1), (1, 4)],
    "ij,jk->ik": [(3, 1), (5, 4)],
    " b i j , b j k -> b k i ": [(2, 3, 4), (2, 4, 5)],
    "bqhd,bkhd->bhqk": [(2, 3, 4, 5), (2, 6, 4, 5)],
    "bqnc,bnchw->bqnhw": [(1, 3, 2, 4), (1, 2, 4, 3, 5)],
    "...ij,...jk": [(2, 1, 3, 4), (5, 4, 2)],
    "i...j,j->...i": [(2, 3, 4, 5), (5,)],
    "ab,cd->da": [(2, 3), (4, 5)],
    "ij,jk,kl->li": [(2, 3), (3, 4), (4, 5)],
    "bi,oij,bj->bo": [(2, 3), (4, 3, 5), (2, 5)],
    "aab,bcc->ac": [(2, 2, 3), (3, 4, 4)],
}


@suite
def test_einsum_agrees_with_numpy():
    for equation, shapes in EQUATIONS.items():
        operands = [floats(*shape, seed=seed) for seed, shape in enumerate(shapes)]
        yield case(
            "Einsum", *operands, equation=equation, oracle=given(np.einsum(equation, *operands))
        )


def parts(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


@suite
def test_dft_agrees_with_numpy():
    z = floats(2, 6, 7) + 1j * floats(2, 6, 7, seed=1)
    real = parts(z)[..., :1]
    for axis in (1, 2):
        for length in (None, 4, 9):
            for x, options, result in (
                (parts(z), {}, parts(np.fft.fft(z, length, axis))),
                (parts(z), {"inverse": 1}, parts(np.fft.ifft(z, length, axis))),
                (real, {}, parts(np.fft.fft(z.real, length, axis))),
                (real, {"onesided": 1}, parts(np.fft.rfft(z.real, length, axis))),
                (
                    parts(z),
                    {"onesided": 1, "inverse": 1},
                    parts(np.fft.irfft(z, length, axis))[..., :1],
                ),
            ):
                yield case("DFT", x, length, axis - 4, **options, oracle=given(result))
                yield case("DFT", x, length, axis=axis, **options, opset=17, oracle=given(result))
    for length in (1024, 16384, 48000, 10007, 2 * 1031):
        long = (floats(2, length) / 128).astype(np.float64)
        signal, spectrum = parts(long)[..., :1], np.fft.rfft(long)
        yield case("DFT", signal, oracle=given(parts(np.fft.fft(long))))
        yield case("DFT", parts(spectrum), length, onesided=1, inverse=1, oracle=given(signal))


@suite
def test_spectrograms():
    signal, step = floats(2, 100, 1), np.int64(7)
    for onesided in (0, 1):
        yield case("STFT", signal, step, floats(16), onesided=onesided)
        yield case("STFT", signal, step, None, np.int64(15), onesided=onesided)
    yield case("STFT", floats(1, 40, 2), step, None, np.int64(8), onesided=0)
    yield case("STFT", signal[..., 0], np.int64(5), floats(20), np.int64(20), stored=(1, 2, 3))
    for name in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        for periodic in (0, 1):
            yield case(name, np.int64(33), periodic=periodic)
    for sizes, edges in (((80, 400, 16000), (0, 8000)), ((40, 2048, 44100), (20, 11025))):
        for stored in ((), (0, 1, 2, 3, 4)):
            yield case("MelWeightMatrix", *i64(*sizes), *f32(*edges), stored=stored)


def test_the_exported_atan2_of_a_steady_signals_spectrum_is_its_phase(provider):
    model = """g (float[3, 20, 1] x, float[20] window) => (float[3, 1] mean, bool[3, 1, 11] is_nan)
        <int64 step = {5}, int64 first = {0}, int64 second = {1},
         float zero = {0}, float pi = {3.1415927}> {
            bins = STFT(x, step, window)
            real = Gather<axis = 3>(bins, first)
            imaginary = Gather<axis = 3>(bins, second)
            slope = Div(imaginary, real)
            angle = Atan(slope)
            is_above = Greater(imaginary, zero)
            above = Add(angle, pi)
            below = Sub(angle, pi)
            left = Where(is_above, above, below)
            is_left = Less(real, zero)
            phase = Where(is_left, left, angle)
            mean = Gather<axis = 2>(phase, first)
            is_nan = IsNaN(phase)
        }"""
    x = np.repeat(f32(-0.0287, 1, 300), 20).reshape(3, 20, 1)
    window = np.hanning(21)[:-1].astype(np.float32)
    phase = np.angle(np.fft.rfft(x.transpose(0, 2, 1) * window)).astype(np.float32)
    check_model(model, {"x": x, "window": window}, provider, [phase[..., 0], np.isnan(phase)])


@suite
def test_ties_and_order():
    x = integers(3, 9, 4, low=0, high=3).astype(np.float32)
    for axis in (0, 1, -1):
        for options in grid(select_last_index=[0, 1]):
            yield case("ArgMax", x, axis=axis, **options)
            yield case("ArgMin", x, axis=axis, keepdims=0, **options)
        for largest in (0, 1):
            yield case("TopK", x, i64(3), axis=axis, largest=largest, outputs=2)
        for options in grid(exclusive=[0, 1], reverse=[0, 1]):
            yield case("CumSum", x, np.int32(axis), **options)
        yield case("Hardmax", x, axis=axis)
    yield case("TopK", floats(2, 9000), i64(300), outputs=2)
    yield case("TopK", f32(0, -0.0, 0, -1), i64(3), outputs=2)
    flags = integers(9, 2, low=0, high=1)
    for options in grid(sorted=[0, 1], axis=[None, 0, 1]):
        yield case("Unique", flags, outputs=4, **options)
    yield case("NonZero", x)
    yield case("NonZero", floats(3, 5000) > 0.9)
    yield case("Compress", x, floats(20) > 0)
    for options in grid(upper=[0, 1]):
        for k in (-2, 0, 3):
            yield case("Trilu", x, np.int64(k), **options)


@suite
def test_rows_with_extreme_values():
    x = f32([1e30, -1e30, 0], [-np.inf, 0, -np.inf], [-1e4, -1e4, -1e4], [89, 90, 91])
    for name in ("Softmax", "LogSoftmax", "Hardmax"):
        yield case(name, x)
    for name in ("ReduceLogSumExp", "ReduceMax", "ReduceMin"):
        yield case(name, x, i64(1))
    # Float32 sums these exactly, but not their squares: the variance must be of centred values.
    offset = (integers(3, 4, 512, low=-8, high=8) / 8 + 1000).astype(np.float32)
    centred = offset - offset.mean(2, keepdims=True)
    options = {"epsilon": 0.0, "oracle": given(centred / centred.std(2, keepdims=True))}
    ones = np.ones(4, np.float32)
    yield case("LayerNormalization", offset, np.ones(512, np.float32), **options)
    yield case("InstanceNormalization", offset, ones, ones * 0, **options)
    yield case("LpNormalization", f32([0, 0], [3, -4]), p=1)
    yield case("Det", f32([[0, 1], [1, 0]], [[1, 2], [2, 4]], [[0, 0], [0, 1]]))
    yield case("Det", floats(2, 7, 7))
    for start, limit, delta in ((0, 1, 0.1), (1, -1, -0.3), (0, 0.3, 0.1), (0.1, 0.7, 0.2)):
        yield case("Range", *f32(start, limit, delta))


@suite
def test_losses():
    x, labels = floats(3, 5, 4), integers(3, 4, low=0, high=4)
    for options in grid(reduction=["none", "sum", "mean"], ignore_index=[None, 2]):
        for weights in (None, floats(5, low=0.1)):
            yield case("NegativeLogLikelihoodLoss", x, labels, weights, **options, oracle=reference)
            yield case("SoftmaxCrossEntropyLoss", x, labels, weights, **options, oracle=reference)


@suite
def test_n_grams_are_counted_and_weighted():
    pool = {
        "pool_int64s": [0, 2, 0, 1, 2, 2, 1, 0, 0, 1, 2],
        "ngram_counts": [0, 2, 8],
        "ngram_indexes": [5, 1, 0, 3, 4, 2],
        "weights": [0.5, 2, 3, 5, 7, 11.0],
    }
    tokens = integers(3, 20, low=0, high=2)
    for options in grid(
        mode=["TF", "IDF", "TFIDF"], max_skip_count=[0, 30], min_gram_length=[1, 2]
    ):
        yield case("TfIdfVectorizer", tokens, max_gram_length=3, **pool, **options)
    yield case("TfIdfVectorizer", tokens[0, :2], max_gram_length=2, **pool, **options)
