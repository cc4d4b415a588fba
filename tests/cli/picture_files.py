"""Writes the picture files that Pillow cannot, from arrays of [height, width, channel]."""

import struct

import numpy as np


def pnm(samples, maximum, plain=False):
    height, width, channels = samples.shape
    number = {1: 5, 3: 6}[channels] - 3 * plain
    header = f"P{number}\n# a comment\n{width} {height}\n{maximum}\n".encode()
    if plain:
        return header + " ".join(map(str, samples.flat)).encode() + b"\n"
    return header + samples.astype(">u2" if maximum > 255 else "u1").tobytes()


def psd(samples, run_length=False, mode=3):
    height, width, channels = samples.shape
    bits = 8 * samples.itemsize
    header = struct.pack(
        ">4sH6xHIIHH12xH", b"8BPS", 1, channels, height, width, bits, mode, run_length
    )
    planes = samples.transpose(2, 0, 1).astype(samples.dtype.newbyteorder(">"))
    rows = [row.tobytes() for plane in planes for row in plane]
    if run_length:
        rows = [bytes([len(row) - 1]) + row for row in rows]
        header += b"".join(struct.pack(">H", len(row)) for row in rows)
    return header + b"".join(rows)


def pic(samples):
    height, width, _ = samples.shape
    header = struct.pack(">4s84x4sHHfHH", b"\x53\x80\xf6\x34", b"PICT", width, height, 1, 3, 0)
    return header + bytes([0, 8, 0, 0xE0]) + samples.tobytes()


def hdr(mantissas, exponent, run_length=False, axes="-Y {} +X {}"):
    """Its values are `mantissas * 2**exponent`."""
    height, width, _ = mantissas.shape
    header = f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n{axes.format(height, width)}\n".encode()
    rgbe = np.dstack([mantissas, np.full((height, width), 136 + exponent, np.uint8)])
    if not run_length:
        return header + rgbe.tobytes()
    for row in rgbe:
        header += struct.pack(">BBH", 2, 2, width)
        header += b"".join(bytes([width]) + channel.tobytes() for channel in row.T)
    return header


def bmp(samples, header_bytes=40, compression=0):
    """It starts with the top row. The width is a multiple of 4."""
    height, width, _ = samples.shape
    header = struct.pack("<IiiHHI", header_bytes, width, -height, 1, 24, compression)
    start = 14 + header_bytes
    opening = struct.pack("<2sI4xI", b"BM", start + samples.size, start)
    return opening + header.ljust(header_bytes, b"\0") + samples[..., ::-1].tobytes()


def tga_from_the_right(samples):
    height, width, _ = samples.shape
    return struct.pack("<2xB9xHHBB", 2, width, height, 24, 0x30) + samples[:, ::-1, ::-1].tobytes()
