"""`tenon run` on pictures, beside Pillow."""

import io
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageOps

from photographs import load, planes
from picture_files import bmp, hdr, pic, pnm, psd, tga_from_the_right
from support import CPU, identity_model, output_y, refusal, save_array, tenon

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PHOTOGRAPH = load("chelsea.png").resize((60, 40), Image.Resampling.LANCZOS)
PIXELS = np.asarray(PHOTOGRAPH)
ANY_RGB = "float[1, 3, h, w]"
LEVEL = 1 / 255


def saved(picture=PHOTOGRAPH, path="picture.png", **options):
    picture.save(path, **options)
    return path


def seen(path, declaration=ANY_RGB, *flags):
    """The tensor that a model with such an input gets."""
    return output_y(identity_model(declaration), "--input", path, *flags)


def refused(path, declaration=ANY_RGB, *flags):
    return refusal("run", identity_model(declaration), *CPU.flags, "--input", path, *flags)


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("float[n, 3, h, w]", planes(PHOTOGRAPH)[None]),
        ("float[n, c, h, w]", planes(PHOTOGRAPH)[None]),
        ("float[3, 40, 60]", planes(PHOTOGRAPH)),
        ("float[2, 3, h, w]", np.stack([planes(PHOTOGRAPH)] * 2)),
        ("float[1, h, w, 3]", PIXELS[None] / np.float32(255)),
        ("float16[h, w, 3]", np.float16(PIXELS / 255)),
        ("uint8[1, h, w, 3]", PIXELS[None]),
        ("uint8[h, w, 4]", np.asarray(PHOTOGRAPH.convert("RGBA"))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_picture_takes_the_layout_and_type_of_the_input(declaration, expected):
    assert_allclose(seen(saved(), declaration), expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA"])
def test_png_of_each_kind_gives_its_colours(mode):
    picture = PHOTOGRAPH.convert(mode)
    assert_allclose(seen(saved(picture))[0], planes(picture.convert("RGB")), rtol=1e-6)


def test_png_keeps_all_16_bits():
    grey = np.uint16([[0, 1, 300], [40000, 65534, 65535]])
    tensor = seen(saved(Image.fromarray(grey)), "float[1, 1, h, w]")
    assert_allclose(tensor[0, 0], grey / 65535, rtol=1e-6)


def encoded(kind, mode="RGB", **options):
    file = io.BytesIO()
    PHOTOGRAPH.convert(mode).save(file, kind, **options)
    return file.getvalue()


def written(contents):
    """The name says nothing of the format."""
    Path("picture").write_bytes(contents)
    return "picture"


PILLOW_FILES = {
    **{f"BMP {mode}": encoded("BMP", mode) for mode in ("1", "L", "P", "RGB", "RGBA")},
    **{f"TGA {mode}": encoded("TGA", mode) for mode in ("L", "LA", "P", "RGB", "RGBA")},
    **{f"PNM {mode}": encoded("PPM", mode) for mode in ("1", "L", "RGB")},
    "TGA run-length": encoded("TGA", compression="tga_rle", orientation=1),
    "GIF": encoded("GIF", interlace=False),
    "GIF interlaced": encoded("GIF", "L"),
    "GIF animated": encoded("GIF", save_all=True, append_images=[PHOTOGRAPH.rotate(90)]),
    "BMP from the top": bmp(PIXELS),
    "BMP version 5": bmp(PIXELS, header_bytes=124),
    "TGA from the right": tga_from_the_right(PIXELS),
    "PNM plain": pnm(PIXELS, 255, plain=True),
    "PNM plain bitmap": b"P1 3 2\n011\n1 0 0",
    "PSD": psd(PIXELS),
    "PSD run-length": psd(PIXELS, run_length=True),
}
DEEP = np.random.default_rng(0).integers(0, 2**16, PIXELS.shape, np.uint16)
OTHER_FILES = {
    "PNM of 16 bits": (pnm(DEEP, 65535), DEEP / 65535),
    "PNM of 10 bits": (pnm(DEEP[..., :1] >> 6, 1023), (DEEP[..., [0, 0, 0]] >> 6) / 1023),
    "PNM of 4 bits": (pnm(PIXELS >> 4, 15), (PIXELS >> 4) / 15),
    "PSD of 16 bits": (psd(DEEP), DEEP / 65535),
    "PIC": (pic(PIXELS), PIXELS / 255),
    "HDR": (hdr(PIXELS | 128, -3), (PIXELS | 128) / 8),
    "HDR run-length": (hdr(PIXELS, -12, run_length=True), PIXELS / 4096),
}
FILES = PILLOW_FILES | {name: contents for name, (contents, _) in OTHER_FILES.items()}


@pytest.mark.parametrize("name", PILLOW_FILES)
def test_each_format_is_decoded_as_pillow_does(name):
    path = written(PILLOW_FILES[name])
    assert_allclose(seen(path)[0], planes(Image.open(path).convert("RGB")), rtol=1e-6)


@pytest.mark.parametrize("name", OTHER_FILES)
def test_each_format_keeps_its_range_and_precision(name):
    contents, expected = OTHER_FILES[name]
    assert_allclose(seen(written(contents), "float[h, w, 3]"), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["BMP RGB", "PNM RGB", "PSD", "PIC"])
@pytest.mark.parametrize("mode", ["L", "RGBA"])
def test_each_format_gives_the_channels_that_the_model_takes(name, mode):
    expected = np.atleast_3d(PHOTOGRAPH.convert(mode)) / 255
    tensor = seen(written(FILES[name]), f"float[h, w, {len(mode)}]")
    assert_allclose(tensor, expected, atol=1.5 * LEVEL)


def test_hdr_is_clipped_only_for_uint8():
    path = written(hdr(np.full((8, 8, 3), [160, 32, 0], np.uint8), -7))
    assert_allclose(seen(path, "float[5, 5, 3]"), np.full((5, 5, 3), [1.25, 0.25, 0]), rtol=1e-5)
    assert_array_equal(seen(path, "uint8[5, 5, 3]"), np.full((5, 5, 3), [255, 64, 0]))


def test_gif_is_transparent_around_a_small_first_frame():
    wider = bytearray(encoded("GIF", background=3))
    wider[6] += 4
    expected = np.pad(Image.open(written(encoded("GIF"))).convert("RGBA"), [(0, 0), (0, 4), (0, 0)])
    assert_array_equal(seen(written(wider), "uint8[h, w, 4]"), expected)


def test_colour_becomes_grey_for_one_channel():
    grey = np.asarray(PHOTOGRAPH.convert("L")) / 255
    assert_allclose(seen(saved(), "float[1, 1, h, w]")[0, 0], grey, atol=1.5 * LEVEL)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {"subsampling": 0}),
        ("RGB", {"subsampling": 2}),
        ("RGB", {"progressive": True}),
        ("L", {}),
        ("CMYK", {}),
    ],
    ids=str,
)
def test_jpeg_of_each_kind_is_decoded_as_pillow_does(mode, options):
    path = saved(PHOTOGRAPH.convert(mode), "picture.jpg", **options)
    # The standard leaves the rounding of the transform and of the chroma filter to the decoder.
    assert_allclose(seen(path)[0], planes(Image.open(path).convert("RGB")), atol=3.01 * LEVEL)


@pytest.mark.parametrize(
    ("path", "orientation"), [*(("picture.png", n) for n in range(1, 9)), ("picture.jpg", 6)]
)
def test_picture_is_turned_upright(path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(Image.open(saved(path=path, exif=exif)))
    assert_allclose(seen(path)[0], planes(upright), atol=3.01 * LEVEL)


@pytest.mark.parametrize(
    ("declaration", "flags", "box", "size"),
    [
        ("float[1, 3, 16, 25]", (), None, (25, 16)),
        (ANY_RGB, ("--resize", "90x100"), None, (90, 100)),
        ("float[1, 3, 24, 24]", ("--crop",), (10, 0, 50, 40), (24, 24)),
    ],
)
def test_resizing_is_pillows_bicubic(declaration, flags, box, size):
    expected = planes(PHOTOGRAPH.crop(box).resize(size, Image.Resampling.BICUBIC))
    inner = np.s_[:, 3:-3, 3:-3]  # Pillow drops the taps beyond an edge, where we repeat the edge
    assert_allclose(seen(saved(), declaration, *flags)[0][inner], expected[inner], atol=1.5 * LEVEL)


NORMALISATIONS = [
    ("", PIXELS / 255),
    ("--imagenet", (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
    (
        "--imagenet --bgr",
        ((PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])[..., ::-1],
    ),
    ("--scale 1 --mean 104,117,123 --bgr", PIXELS[..., ::-1] - np.float64([104, 117, 123])),
    ("--scale 2/255 --mean 1 --std 4", (PIXELS * (2 / 255) - 1) / 4),
]


@pytest.mark.parametrize(("flags", "expected"), NORMALISATIONS, ids=[n[0] for n in NORMALISATIONS])
def test_pixels_are_normalised_as_the_flags_say_and_png_undoes_it(flags, expected):
    assert_allclose(
        seen(saved(), ANY_RGB, *flags.split())[0], expected.transpose(2, 0, 1), atol=1e-6
    )
    outputs = ("--png", "--output-dir", "out")
    tenon("run", "model.onnx", *CPU.flags, "--input", "picture.png", *outputs, *flags.split())
    assert_array_equal(Image.open("out/y.png"), PIXELS)


def test_png_clips_what_is_out_of_range():
    array = save_array(np.float32([[[[-1, 0.2], [np.nan, 7]]]]))
    flags = ("--input", array, "--png", "--output-dir", ".")
    tenon("run", identity_model("float[1, 1, 2, 2]"), *CPU.flags, *flags)
    assert_array_equal(Image.open("y.png"), [[0, 51], [0, 255]])


@pytest.mark.parametrize(
    ("declaration", "flags", "cause"),
    [
        ("int64[1, 3, h, w]", "", "cannot take a picture"),
        ("float[1, 80, 3000]", "--resize 8x8", "does not suit the model"),
        ("float[1, 5, 8, 8]", "", "cannot take a picture"),
        ("float[1, 3, 8, 8]", "--resize 9x8", "which needs 8x8"),
        (ANY_RGB, "--resize 99999x99999", "outside the limits"),
        ("uint8[1, 3, h, w]", "--imagenet", "takes raw uint8 pixels"),
        ("float[1, 1, h, w]", "--imagenet", "has 1 channel(s)"),
        ("float[2, 3, 8, 8]", "--png --output-dir . --log error", "no output is one picture"),
    ],
)
def test_picture_that_does_not_suit_the_model_is_refused(declaration, flags, cause):
    assert cause in refused(saved(), declaration, *flags.split())


@pytest.mark.parametrize("path", ["picture.png", "picture.jpg"])
@pytest.mark.parametrize("share", [0.02, 0.2, 0.6, 0.95])
def test_truncated_picture_is_refused(path, share):
    whole = Path(saved(path=path)).read_bytes()
    Path(path).write_bytes(whole[: int(len(whole) * share)])
    assert "truncated" in refused(path)


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"GIF animated", "PNM plain bitmap"}))
def test_truncated_file_of_each_format_is_refused(name):
    whole = FILES[name].removesuffix(bytes(8) + b"TRUEVISION-XFILE.\0")
    for length in (20, len(whole) // 2, len(whole) - 3):
        assert f"the {name[:3]} file is truncated" in refused(written(whole[:length]))


@pytest.mark.parametrize(
    "contents",
    [
        pnm(PIXELS, 100),
        pnm(PIXELS, 255, plain=True).replace(b" 1", b" x"),
        pic(PIXELS).replace(bytes([0, 8, 0, 0xE0]), bytes([0, 8, 9, 0xE0])),
        encoded("GIF").replace(b",\0\0\0\0", b"?\0\0\0\0"),
    ],
    ids=["PNM", "PNM plain", "PIC", "GIF"],
)
def test_damaged_picture_is_called_damaged(contents):
    assert "damaged" in refused(written(contents))


RARE_VARIANTS = {
    "BMP files with compression": bmp(PIXELS, compression=1),
    "BMP files with this version of the header": bmp(PIXELS, header_bytes=64),
    "PSD files with this compression": psd(DEEP, run_length=True),
    "PSD files with colours other than RGB": psd(PIXELS[..., :1], mode=1),
    "HDR files with mirrored or turned axes": hdr(PIXELS, 0, axes="+Y {} +X {}"),
    "JPEG files with arithmetic": encoded("JPEG").replace(b"\xff\xc0", b"\xff\xc9"),
}


@pytest.mark.parametrize("cause", RARE_VARIANTS)
def test_rare_variant_is_named_and_not_called_damaged(cause):
    message = refused(written(RARE_VARIANTS[cause]))
    assert cause in message and message.endswith("not supported: save the picture as PNG")


def test_jpeg_with_too_many_huffman_codes_is_refused():
    damaged = bytearray(Path(saved(path="picture.jpg")).read_bytes())
    counts = damaged.index(b"\xff\xc4") + 5
    damaged[counts : counts + 16] = b"\xf0" * 16
    Path("picture.jpg").write_bytes(damaged)
    assert "Huffman table has 3840 codes" in refused("picture.jpg")
