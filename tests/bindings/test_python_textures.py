"""Each format and conversion of a texture, against NumPy, on a device of wgpu-py's."""

import itertools
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texture_reference as reference
from python_package import negation, open_session, tenon, wgpu
from texture_reference import FORMATS, MATRICES, SITINGS, resize

pytestmark = pytest.mark.library
# Odd, so that rows end inside a word, and the last chroma samples have fewer pixels.
HEIGHT, WIDTH = 13, 19
READ, COPY, DRAW, STORE = "TEXTURE_BINDING", "COPY_DST", "RENDER_ATTACHMENT", "STORAGE_BINDING"
WAYS_OUT = [COPY, DRAW, STORE]
FEATURES = [
    "texture-format16bit-norm",
    "texture-adapter-specific-format-features",
    "rg11b10ufloat-renderable",
    "depth32float-stencil8",
]
# The two planes' formats, the bits of a code, and how far a texel shifts it.
VIDEO = {
    "nv12": ("r8unorm", "rg8unorm", 8, 0),
    "p010": ("r16unorm", "rg16unorm", 10, 6),
    "p010uint": ("r16uint", "rg16uint", 10, 6),
}
DEPTHS = ["16unorm", "24plus", "24plus-stencil8", "32float", "32float-stencil8"]


def mostly_full(cases, share):
    """Outside the full tests, one in `share` of the cases is run."""
    return [
        pytest.param(
            *case, marks=[pytest.mark.full] * bool(zlib.crc32(repr(case).encode()) % share)
        )
        for case in cases
    ]


@pytest.fixture(scope="module")
def device():
    return wgpu.gpu.request_adapter_sync().request_device_sync(required_features=FEATURES)


@pytest.fixture(autouse=True)
def no_error_reaches_the_device(device, caplog):
    yield
    device.queue.submit([])  # wgpu-py raises, in its next call, any error that it has heard of
    assert [each for each in caplog.get_records("call") if each.levelname == "ERROR"] == []


def random(*shape):
    return np.random.default_rng(shape).random(shape)


def random_codes(format, height=HEIGHT, width=WIDTH):
    ends = reference.finite_codes(format)
    return (random(len(ends), height, width) * ends).astype(np.int64)


def texture_of(device, format, *layers, usage=READ):
    """Each layer is codes [components, height, width]."""
    size = (*layers[0].shape[:0:-1], len(layers))
    usages = "|".join({*usage.split("|"), COPY, "COPY_SRC"})
    texture = device.create_texture(size=size, format=format, usage=usages)
    data = np.stack([reference.pack(format, codes) for codes in layers])
    layout = {"bytes_per_row": data[0, 0].size, "rows_per_image": size[1]}
    device.queue.write_texture({"texture": texture}, data, layout, size)
    return texture


def bytes_of(texture, layer=0):
    width, height, _ = texture.size
    layout = {"bytes_per_row": width * reference.texel_bytes(texture.format)}
    place = {"texture": texture, "origin": (0, 0, layer)}
    data = texture._device.queue.read_texture(place, layout, (width, height, 1))
    return np.frombuffer(data, np.uint8).reshape(height, width, -1)


def codes_of(texture, layer=0):
    return reference.unpack(texture.format, bytes_of(texture, layer))


def wrap(texture, shape, **options):
    return tenon.OrtValue.from_wgpu_texture(texture, shape, **options)


def write(texture, values, **options):
    wrap(texture, values.shape, **options).update_inplace(values.astype(np.float32))


def run_into(session, x, y):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)


# ---- Formats


@pytest.mark.parametrize("format", FORMATS)
def test_a_format_is_read_as_a_shader_sees_it(device, format):
    codes = random_codes(format)
    expected = np.zeros((4, HEIGHT, WIDTH)) + np.reshape([0, 0, 0, 1], (4, 1, 1))
    expected[: len(codes)] = reference.decode(format, codes)
    texture = texture_of(device, format, codes)
    assert_allclose(wrap(texture, expected.shape).numpy(), expected, rtol=1e-6, atol=2e-38)


@pytest.mark.parametrize(
    ("format", "way"),
    [(format, COPY) for format in FORMATS]
    + mostly_full(itertools.product(FORMATS, [DRAW, STORE]), 3),
)
def test_a_format_takes_every_value_that_it_can_hold(device, format, way):
    before = random_codes(format)
    codes = np.maximum(random_codes(format, 9, 13), (2**23) * format.endswith("32float"))
    texture = texture_of(device, format, before, usage=way)
    write(texture, reference.decode(format, codes), rectangle=(3, 2, 13, 9))
    before[:, 2:11, 3:16] = codes
    assert_array_equal(codes_of(texture), before)


@pytest.mark.parametrize("format", ["rg8unorm", "r16uint", "rgb10a2unorm", "rg11b10ufloat"])
def test_a_value_is_rounded_to_the_nearest_code_or_clamped(device, format):
    ends = reference.finite_codes(format)
    codes = random_codes(format) % (ends - 1)
    below, above = reference.decode(format, codes), reference.decode(format, codes + 1)
    is_up = random(*codes.shape[::-1]).T > 0.5
    values, expected = below + (above - below) * np.where(is_up, 0.6, 0.4), codes + is_up
    values[:, 0], expected[:, 0] = -3, 0
    values[:, 1], expected[:, 1] = 1e6, ends[:, 0] - 1
    texture = texture_of(device, format, codes)
    write(texture, values)
    assert_array_equal(codes_of(texture), expected)


@pytest.mark.parametrize("format", DEPTHS)
def test_depth_is_an_input_and_no_output(device, format):
    texture = device.create_texture(size=(3, 2, 1), format=f"depth{format}", usage=f"{READ}|{DRAW}")
    attachment = {"view": texture.create_view(), "depth_clear_value": 0.3}
    for aspect in ["depth", "stencil"][: 1 + ("stencil" in format)]:
        attachment |= {f"{aspect}_load_op": "clear", f"{aspect}_store_op": "store"}
    encoder = device.create_command_encoder()
    encoder.begin_render_pass(color_attachments=[], depth_stencil_attachment=attachment).end()
    device.queue.submit([encoder.finish()])
    depth = wrap(texture, (2, 3), channels="y")
    assert_allclose(depth.numpy(), np.full((2, 3), 0.3), atol=2**-16)
    with pytest.raises(tenon.errors.InvalidArgument, match="colour format"):
        depth.update_inplace(np.zeros((2, 3), np.float32))


@pytest.mark.parametrize("way", WAYS_OUT)
def test_layers_are_a_batch(device, way):
    layers = random_codes("rgba8unorm", 4 * HEIGHT).reshape(4, 4, HEIGHT, WIDTH)
    texture = texture_of(device, "rgba8unorm", *layers, usage=f"{READ}|{way}")
    batch = wrap(texture, (2, HEIGHT, WIDTH, 4), layer=1, channels_last=True)
    assert_allclose(batch.numpy(), layers[1:3].transpose(0, 2, 3, 1) / 255, rtol=1e-6)
    write(texture, layers[:2] / 255, layer=2)
    assert_array_equal([codes_of(texture, at) for at in range(4)], layers[[0, 1, 0, 1]])


# ---- Video


def random_video(device, kind, usage=READ, height=HEIGHT, width=WIDTH):
    """The codes of both planes, and their textures."""
    *formats, bits, shift = VIDEO[kind]
    shapes = (1, height, width), (2, (height + 1) // 2, (width + 1) // 2)
    planes = [(random(*shape) * 2**bits).astype(np.int64) for shape in shapes]
    pairs = zip(formats, planes, strict=True)
    return planes, [texture_of(device, name, codes << shift, usage=usage) for name, codes in pairs]


def assert_video_holds(textures, kind, planes):
    for texture, expected in zip(textures, planes, strict=True):
        assert_allclose(codes_of(texture) / 2 ** VIDEO[kind][3], expected, atol=0.502)
        assert not (codes_of(texture) % 2 ** VIDEO[kind][3]).any()


def colour_spaces():
    names = ("matrix", "full_range", "siting")
    choices = itertools.product(MATRICES, (False, True), SITINGS)
    return [dict(zip(names, choice, strict=True)) for choice in choices]


@pytest.mark.parametrize("kind", VIDEO)
def test_video_is_read_with_every_matrix_range_and_siting(device, kind):
    planes, (luma, chroma) = random_video(device, kind)
    for space in colour_spaces():
        rgb = wrap(luma, (3, HEIGHT, WIDTH), chroma=chroma, **space).numpy()
        assert_allclose(rgb, reference.video_to_rgb(*planes, VIDEO[kind][2], **space), atol=2e-6)


@pytest.mark.parametrize(
    ("kind", "way"),
    [*zip(VIDEO, WAYS_OUT, strict=True)]
    + [
        pytest.param(kind, WAYS_OUT[(at + step) % 3], marks=pytest.mark.full)
        for at, kind in enumerate(VIDEO)
        for step in (1, 2)
    ],
)
def test_video_is_written_with_every_matrix_range_and_siting(device, kind, way):
    _, (luma, chroma) = random_video(device, kind, way)
    rgb = random(3, HEIGHT, WIDTH) * 1.2 - 0.1
    rgb[:, :4, :4] = np.reshape(
        [0, 0, 1], (3, 1, 1)
    )  # its Cb is past the largest code in full range
    for space in colour_spaces():
        write(luma, rgb, chroma=chroma, **space)
        expected = reference.rgb_to_video(rgb, VIDEO[kind][2], **space)
        assert_video_holds((luma, chroma), kind, expected)


# The codes that are published for colour bars at full strength, in 8 bits and the limited range.
@pytest.mark.parametrize(
    ("matrix", "red", "blue"),
    [("bt601", (81, 90, 240), (41, 240, 110)), ("bt709", (63, 102, 240), (32, 240, 118))],
)
def test_colour_bars_get_their_usual_codes(device, matrix, red, blue):
    _, (luma, chroma) = random_video(device, "nv12", COPY, 2, 2)
    for rgb, codes in (((1, 0, 0), red), ((0, 0, 1), blue)):
        write(luma, np.tile(np.reshape(rgb, (3, 1, 1)), (2, 2)), chroma=chroma, matrix=matrix)
        assert (codes_of(luma)[0, 0, 0], *codes_of(chroma).ravel()) == codes


def test_a_rectangle_of_video_ignores_and_keeps_the_rest(device):
    planes, textures = random_video(device, "nv12")
    inner = planes[0][:, 2:10, 4:14], planes[1][:, 1:5, 2:7]
    frame = wrap(textures[0], (3, 5, 7), chroma=textures[1], rectangle=(4, 2, 10, 8), flip_y=True)
    expected = resize(reference.video_to_rgb(*inner, 8)[:, ::-1], 5, 7)
    assert_allclose(frame.numpy(), expected, atol=1e-5)
    rgb = random(3, 5, 7)
    frame.update_inplace(rgb.astype(np.float32))
    written = reference.rgb_to_video(resize(rgb, 8, 10)[:, ::-1], 8)
    expected = [plane.astype(float) for plane in planes]
    expected[0][:, 2:10, 4:14], expected[1][:, 1:5, 2:7] = written
    assert_video_holds(textures, "nv12", expected)


def test_grey_is_the_luma_and_the_nearest_filter_repeats_chroma(device):
    (y, cbcr), (luma, chroma) = random_video(device, "nv12")
    grey = wrap(luma, y.shape, chroma=chroma, channels="y").numpy()
    assert_allclose(grey, ((y - 16) / 219).clip(0, 1), atol=1e-6)
    rgb = wrap(luma, (3, 5, 7), chroma=chroma, rectangle=(1, 3, 7, 5), filter="nearest").numpy()
    for row, column in np.ndindex(5, 7):
        at = np.array([row + 3, column + 1])
        pixel = y[:, *at, None, None], cbcr[:, *at // 2, None, None]
        assert_allclose(rgb[:, row, column], reference.video_to_rgb(*pixel, 8).ravel(), atol=2e-6)


# ---- Geometry


@pytest.mark.parametrize(
    ("fit", "sides", "picture"),  # the picture is x, y, width and height
    [
        ("letterbox", (12, 12), (0, 1, 12, 9)),
        ("letterbox", (5, 24), (8, 0, 7, 5)),
        ("letterbox-top-left", (20, 8), (0, 0, 8, 6)),
        ("stretch", (20, 8), (0, 0, 8, 20)),
    ],
)
@pytest.mark.parametrize("flips", [(), (1,), (2,), (1, 2)])
def test_a_rectangle_is_flipped_and_letterboxed_and_boxes_map_back(
    device, fit, sides, picture, flips
):
    codes = random_codes("rgba8unorm")
    texture = texture_of(device, "rgba8unorm", codes)
    options = {"fit": fit, "flip_y": 1 in flips, "flip_x": 2 in flips, "fill": (0.1, 0.2, 0.3)}
    value = wrap(texture, (3, *sides), rectangle=(2, 1, 15, 11), mean=0.5, scale=2, **options)
    x, y, width, height = picture
    inside = np.s_[:, y : y + height, x : x + width]
    expected = np.zeros((3, *sides)) + np.reshape(options["fill"], (3, 1, 1))
    expected[inside] = resize(np.flip(codes[:3, 1:12, 2:17], flips) / 255, height, width)
    assert_allclose(value.numpy(), (expected - 0.5) * 2, atol=1e-5)

    left_fifth = (x, y, x + width / 5, y + height, 0.9)
    above_the_middle = (-99, -99, 99, y + height / 2, 7)
    assert_allclose(
        value.map_boxes([left_fifth, above_the_middle]),
        [
            (14, 1, 17, 12, 0.9) if 2 in flips else (2, 1, 5, 12, 0.9),
            (2, 6.5, 17, 12, 7) if 1 in flips else (2, 1, 17, 6.5, 7),
        ],
        atol=1e-5,
    )

    values = random(3, *sides)
    value.update_inplace(((values - 0.5) * 2).astype(np.float32))
    written = np.flip(resize(values[inside], 11, 15), flips)
    assert_allclose(codes_of(texture)[:3, 1:12, 2:17], 255 * written, atol=0.502)


@pytest.mark.parametrize("format", ["rgba8unorm", "rgba16float", "rgb10a2unorm"])
def test_the_targets_alpha_is_kept(device, format):
    before = random_codes(format)
    texture = texture_of(device, format, before, usage=f"{STORE}|{DRAW}")
    write(texture, reference.decode(format, before[:, ::-1])[:3], keep_alpha=True)
    assert_array_equal(codes_of(texture), [*before[:3, ::-1], before[3]])


def test_one_value_is_input_and_output(device):
    codes = random_codes("rg8unorm", 7, 7)
    texture = texture_of(device, "rg8unorm", codes)
    text = "g (float[2, 7, 7] x) => (float[2, 7, 7] y) { y = Transpose<perm = [0, 2, 1]>(x) }"
    value = wrap(texture, codes.shape)
    run_into(open_session(text, device), value, value)
    assert_array_equal(codes_of(texture), codes.transpose(0, 2, 1))


def test_what_does_not_fit_is_refused(device):
    _, (luma, chroma) = random_video(device, "nv12")
    _, (_, wide_chroma) = random_video(device, "p010")
    _, (_, small_chroma) = random_video(device, "nv12", height=4)
    colours = texture_of(device, "rgba8unorm", random_codes("rgba8unorm"))
    signed = device.create_texture(size=(4, 4, 1), format="r8snorm", usage=READ)
    for texture, options, words in [
        (signed, {}, "format must be"),
        (luma, {"chroma": signed}, "format must be"),
        (luma, {"chroma": luma}, "planes must be"),
        (luma, {"chroma": wide_chroma}, "planes must be"),
        (colours, {"chroma": chroma}, "planes must be"),
        (luma, {"chroma": small_chroma}, "must be 10 by 7, not 10 by 2"),
        (luma, {"chroma": chroma, "rectangle": (1, 0, 4, 4)}, "even edges"),
        (luma, {"chroma": chroma, "rectangle": (0, 0, 4, 3)}, "even edges"),
        (luma, {"chroma": chroma, "matrix": "ntsc"}, "one of bt709"),
        (colours, {"keep_alpha": True}, "RenderAttachment to keep its alpha"),
    ]:
        with pytest.raises(tenon.errors.InvalidArgument, match=words):
            write(texture, np.zeros((3, 4, 4)), **options)
    with pytest.raises(tenon.errors.InvalidArgument, match="needs 2 layers"):
        wrap(colours, (2, 3, 4, 4))
    with pytest.raises(tenon.errors.InvalidArgument, match="at least 4"):
        wrap(colours, (3, 4, 4)).map_boxes([[1, 2, 3]])
    with pytest.raises(tenon.errors.InvalidArgument, match="not lie in a texture"):
        tenon.OrtValue.ortvalue_from_numpy(np.zeros(3)).map_boxes([1, 2, 3, 4])
    frame = wrap(luma, (3, 4, 4), chroma=chroma)
    chroma.destroy()
    with pytest.raises(tenon.errors.TenonError, match="destroyed"):
        negation("float[3, 4, 4]", device).run(None, {"x": frame})


def test_a_frame_that_is_not_prepared_is_refused_until_it_is(device):
    session = negation("float[1,1,H,W]", device)
    codes = random_codes("r32float")
    source, target = (texture_of(device, "r32float", codes, usage=f"{READ}|{STORE}") for _ in "xy")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", source)
    binding.bind_ortvalue_output("y", target)
    options = tenon.RunOptions()
    options.only_if_prepared = True
    with pytest.raises(tenon.errors.NotPrepared, match="call prepare"):
        session.run_with_iobinding(binding, options)
    (before,) = binding.copy_outputs_to_cpu()
    assert_array_equal(before[0], codes.astype(np.uint32).view(np.float32))
    session.prepare_with_iobinding(binding)
    session.run_with_iobinding(binding, options)
    assert_allclose(binding.copy_outputs_to_cpu()[0], -before, atol=1e-37)
