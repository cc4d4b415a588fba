"""Texel formats, resizing and video in NumPy, from WebGPU's and the ITU's definitions."""

import numpy as np

# Each format's components, and the kind and bits of each.
FORMATS = {
    "rgba8unorm": ("unorm", [8] * 4),
    "r8unorm": ("unorm", [8]),
    "rg8unorm": ("unorm", [8, 8]),
    "r16unorm": ("unorm", [16]),
    "rg16unorm": ("unorm", [16, 16]),
    "r16uint": ("uint", [16]),
    "rg16uint": ("uint", [16, 16]),
    "r16float": ("float", [16]),
    "rg16float": ("float", [16, 16]),
    "rgba16float": ("float", [16] * 4),
    "r32float": ("float", [32]),
    "rgba32float": ("float", [32] * 4),
    "rgb10a2unorm": ("unorm", [10, 10, 10, 2]),
    "rg11b10ufloat": ("float", [11, 11, 10]),
}
# Kr and Kb.
MATRICES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
# The place of the first chroma sample among the luma's, as y and x.
SITINGS = {"left": (0.5, 0), "center": (0.5, 0.5), "top-left": (0, 0)}


def texel_bytes(format):
    return sum(FORMATS[format][1]) // 8


def pack(format, codes):
    """Codes [components, height, width] as bytes [height, width, bytes]."""
    bits = [
        (code[..., None] >> np.arange(n)) & 1
        for code, n in zip(codes, FORMATS[format][1], strict=True)
    ]
    return np.packbits(np.concatenate(bits, -1), -1, bitorder="little")


def unpack(format, data):
    ends = np.cumsum(FORMATS[format][1])
    parts = np.split(np.unpackbits(data, -1, bitorder="little"), ends[:-1], -1)
    return np.stack([part @ (1 << np.arange(part.shape[-1])) for part in parts])


def decode_component(kind, bits, codes):
    if kind != "float":
        return codes / (2**bits - 1 if kind == "unorm" else 1)
    if bits >= 16:
        return codes.astype(f"u{bits // 8}").view(f"f{bits // 8}").astype(float)
    exponent, fraction = np.divmod(codes, 2 ** (bits - 5))
    return ((exponent > 0) + fraction / 2 ** (bits - 5)) * 2.0 ** (np.maximum(exponent, 1) - 15)


def decode(format, codes):
    kind, widths = FORMATS[format]
    return np.stack([decode_component(kind, *pair) for pair in zip(widths, codes, strict=True)])


def finite_codes(format):
    """For each component, how many codes from 0 on stand for rising, finite values."""
    kind, widths = FORMATS[format]
    floats = {32: 0x7F800000, 16: 0x7C00, 11: 31 << 6, 10: 31 << 5}
    return np.array([floats[n] if kind == "float" else 2**n for n in widths])[:, None, None]


def weights(places, size, reach=1):
    """Each row has a tent's weights for `size` samples, around one of the places."""
    tents = np.maximum(1 - abs(np.arange(size) - places[:, None]) / reach, 0)
    return tents / tents.sum(1, keepdims=True)


def resize(image, height, width):
    """Bilinear, along the last two axes."""
    rows, columns = (
        weights((np.arange(new) + 0.5) * old / new - 0.5, old)
        for old, new in zip(image.shape[-2:], (height, width), strict=True)
    )
    return rows @ image @ columns.T


def video_ranges(bits, is_full):
    """The code of zero and the codes per unit, for Y, Cb and Cr (ITU-T H.273)."""
    zeros = np.array([0 if is_full else 16, 128, 128]) << (bits - 8)
    spans = np.full(3, 2**bits - 1) if is_full else np.array([219, 224, 224]) << (bits - 8)
    return zeros[:, None, None], spans[:, None, None]


def rgb_to_ycbcr_matrix(matrix):
    kr, kb = MATRICES[matrix]
    luma = np.array([kr, 1 - kr - kb, kb])
    return np.stack([luma, ([0, 0, 1] - luma) / (2 - 2 * kb), ([1, 0, 0] - luma) / (2 - 2 * kr)])


def video_to_rgb(luma, chroma, bits, matrix="bt709", full_range=False, siting="left"):
    """From codes [1, height, width] and [2, half the height, half the width]."""
    rows, columns = (
        weights((np.arange(side) - offset) / 2, (side + 1) // 2)
        for side, offset in zip(luma.shape[1:], SITINGS[siting], strict=True)
    )
    zeros, spans = video_ranges(bits, full_range)
    ycbcr = (np.concatenate([luma, rows @ chroma @ columns.T]) - zeros) / spans
    return np.tensordot(np.linalg.inv(rgb_to_ycbcr_matrix(matrix)), ycbcr, 1).clip(0, 1)


def halving(side, offset):
    """Chroma between two pixels is their mean. On a pixel, its neighbours count half as much."""
    taps = [0, 0.5, 0.5] if offset else [0.25, 0.5, 0.25]
    centres = np.arange(0, side, 2)
    return sum(
        tap * np.eye(side)[(centres + at - 1).clip(0, side - 1)] for at, tap in enumerate(taps)
    )


def rgb_to_video(rgb, bits, matrix="bt709", full_range=False, siting="left"):
    """The codes of both planes, before they are rounded."""
    zeros, spans = video_ranges(bits, full_range)
    codes = np.tensordot(rgb_to_ycbcr_matrix(matrix), rgb.clip(0, 1), 1) * spans + zeros
    rows, columns = map(halving, rgb.shape[1:], SITINGS[siting])
    return codes[:1], np.minimum(rows @ codes[1:] @ columns.T, 2**bits - 1)
