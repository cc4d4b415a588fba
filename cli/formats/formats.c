/* Recognises picture files, and decodes them with stb_image where it gives the right values. */
#include "formats.h"

#include "failure.h"
#include "jpeg.h"
#include "pnm.h"

#include <limits.h>
#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

typedef struct Format {
    const char *name;
    bool (*matches)(Bytes file);
    bool (*decode)(Bytes file, const char *name, int channels, Pixels *pixels);
    /* These may be NULL. A variant is a valid form that stb_image refuses or misreads. */
    const char *(*unsupported_variant)(Bytes file);
    Orientation (*orientation)(Bytes file);
} Format;

/* ---- Decoding with stb_image */

/* Most of its decoders take zeros for whatever a truncated file lacks, so they read from this. */
typedef struct Stream {
    Bytes rest;
    const char *buffer; /* where stb_image reads ahead to, so that a short read is no fault */
    uint8_t filler;     /* if not 0, it is read past the end */
    bool is_truncated;
} Stream;

static int stream_read(void *user, char *data, int size) {
    Stream *stream = user;
    size_t count = stream->rest.size < (size_t)size ? stream->rest.size : (size_t)size;
    stream->buffer = stream->buffer ? stream->buffer : data;
    memset(data + count, stream->filler, (size_t)size - count);
    if (count > 0) {
        memcpy(data, stream->rest.data, count);
    }
    stream->rest = bytes_skip(stream->rest, count);
    stream->is_truncated |= data == stream->buffer ? count == 0 : count < (size_t)size;
    return stream->is_truncated && stream->filler ? size : (int)count;
}

static void stream_skip(void *user, int count) {
    Stream *stream = user;
    stream->rest = bytes_skip(stream->rest, (uint64_t)count);
}

static int stream_is_at_end(void *user) {
    return ((const Stream *)user)->rest.size == 0;
}

static const stbi_io_callbacks CALLBACKS = {stream_read, stream_skip, stream_is_at_end};

static bool check_declared_size(Bytes file) {
    if (file.size > INT_MAX) {
        return fail("a picture's file must be smaller than 2 GiB");
    }
    int width = 0;
    int height = 0; /* negative in a BMP file that starts with its top row */
    return !stbi_info_from_memory(file.data, (int)file.size, &width, &height, NULL) || width == 0 ||
           height == 0 || pixels_check_size(width, llabs(height));
}

static bool check_decoded(const Stream *stream, const char *name, bool has_samples, Extent extent) {
    if (stream->is_truncated) {
        return fail("the %s file is truncated", name);
    }
    if (!has_samples) {
        const char *reason = stbi_failure_reason();
        return fail("the %s file is truncated or damaged (%s)", name, reason ? reason : "");
    }
    return pixels_check_size(extent.width, extent.height);
}

static bool decode_integers(Bytes file, const char *name, int channels, Pixels *pixels) {
    const float steps_per_level = (float)UINT16_MAX / PIXEL_MAX;
    if (!check_declared_size(file)) {
        return false;
    }
    Stream stream = {.rest = file};
    Extent extent = {0};
    uint16_t *samples = stbi_load_16_from_callbacks(&CALLBACKS, &stream, &extent.width,
                                                    &extent.height, &(int){0}, channels);
    bool ok = check_decoded(&stream, name, samples != NULL, extent);
    if (samples && ok) {
        *pixels = pixels_create(extent, channels);
        for (size_t i = 0; i < pixels_count(pixels); i++) {
            pixels->values[i] = (float)samples[i] / steps_per_level;
        }
    }
    stbi_image_free(samples);
    return ok;
}

/* ---- PNG and JPEG */

static bool is_png(Bytes file) {
    return bytes_start_with(file, "\x89PNG\r\n\x1A\n");
}

static Orientation png_orientation(Bytes file) {
    enum { SIGNATURE_BYTES = 8, NAME_OFFSET = 4, BODY_OFFSET = 8, FRAME_BYTES = 12 };
    Bytes chunk = bytes_skip(file, SIGNATURE_BYTES);
    while (chunk.size > 0 && !bytes_start_with(bytes_skip(chunk, NAME_OFFSET), "eXIf")) {
        chunk = bytes_skip(chunk, FRAME_BYTES + bytes_number(chunk, 0, 4, true));
    }
    return exif_orientation(bytes_skip(chunk, BODY_OFFSET));
}

static bool decode_jpeg(Bytes file, const char *name, int channels, Pixels *pixels) {
    return jpeg_check(file) && decode_integers(file, name, channels, pixels);
}

static Orientation jpeg_orientation(Bytes file) {
    return exif_orientation(jpeg_exif(file));
}

/* ---- BMP */

enum { BMP_PIXELS_AT = 10, BMP_HEADER_AT = 14, BMP_BITS_AT = 28, BMP_COMPRESSION_AT = 30 };

/* Text may start with "BM" too, but has no zero bytes. */
static bool is_bmp(Bytes file) {
    uint64_t header = bytes_number(file, BMP_HEADER_AT, 4, false);
    return bytes_start_with(file, "BM") && header > 0 && header <= UINT8_MAX;
}

static bool bmp_has_wide_channels(Bytes file) {
    enum { RED_MASK_AT = 54 };
    uint64_t mask = bytes_number(file, RED_MASK_AT, 4, false);
    return (mask & mask >> 8U) != 0;
}

static const char *bmp_variant(Bytes file) {
    enum { OS2 = 12, OS2_BITS_AT = 24, VERSION_1 = 40, VERSION_3 = 56, VERSION_4 = 108 };
    enum { VERSION_5 = 124, BIT_FIELDS = 3, MASK_BYTES = 12, PALETTE_BITS = 8 };
    uint64_t header = bytes_number(file, BMP_HEADER_AT, 4, false);
    uint64_t bits = bytes_number(file, header == OS2 ? OS2_BITS_AT : BMP_BITS_AT, 2, false);
    uint64_t compression = header == OS2 ? 0 : bytes_number(file, BMP_COMPRESSION_AT, 4, false);
    bool has_masks = compression == BIT_FIELDS;
    if (compression != 0 && !has_masks) {
        return "compression";
    }
    if (header != VERSION_1 && header != VERSION_4 && header != VERSION_5 &&
        !(header == VERSION_3 && !has_masks) && !(header == OS2 && bits > PALETTE_BITS)) {
        return "this version of the header";
    }
    if (bits == 2 || bits == 64 || (has_masks && bmp_has_wide_channels(file))) {
        return "this bit depth";
    }
    uint64_t end = BMP_HEADER_AT + header + (header == VERSION_1 && has_masks ? MASK_BYTES : 0);
    bool has_gap = bits > PALETTE_BITS && bytes_number(file, BMP_PIXELS_AT, 4, false) > end;
    return has_gap ? "a gap before the pixels" : NULL;
}

/* ---- GIF */

static bool is_gif(Bytes file) {
    return bytes_start_with(file, "GIF87a") || bytes_start_with(file, "GIF89a");
}

/* Around a small first frame, stb_image paints the background with red and blue swapped. With no
 * background colour it leaves that area transparent, as browsers do. */
static bool decode_gif(Bytes file, const char *name, int channels, Pixels *pixels) {
    enum { BACKGROUND_AT = 11 };
    if (file.size > BACKGROUND_AT) {
        file.data[BACKGROUND_AT] = 0;
    }
    return decode_integers(file, name, channels, pixels);
}

/* ---- PSD */

static bool is_psd(Bytes file) {
    return bytes_start_with(file, "8BPS");
}

static const char *psd_variant(Bytes file) {
    enum { VERSION_AT = 4, BITS_AT = 22, MODE_AT = 24, HEADER_BYTES = 26, SECTIONS = 3 };
    enum { LARGE_DOCUMENT = 2, RGB_MODE = 3, RUN_LENGTH = 1 };
    if (file.size < HEADER_BYTES) {
        return NULL;
    }
    if (bytes_number(file, VERSION_AT, 2, true) == LARGE_DOCUMENT) {
        return "the large document format";
    }
    if (bytes_number(file, MODE_AT, 2, true) != RGB_MODE) {
        return "colours other than RGB";
    }
    Bytes image = bytes_skip(file, HEADER_BYTES);
    for (int section = 0; section < SECTIONS; section++) {
        image = bytes_skip(image, 4 + bytes_number(image, 0, 4, true));
    }
    uint64_t bits = bytes_number(file, BITS_AT, 2, true);
    if (bytes_number(image, 0, 2, true) > (bits == 8 ? RUN_LENGTH : 0)) {
        return "this compression";
    }
    return bits == 32 ? "32 bits a channel" : NULL;
}

/* ---- Softimage PIC, Radiance HDR and PNM */

static bool is_pic(Bytes file) {
    return bytes_start_with(file, "\x53\x80\xF6\x34");
}

/* stb_image crashes on a damaged file if it has to convert the channels. */
static bool decode_pic(Bytes file, const char *name, int channels, Pixels *pixels) {
    (void)channels;
    return decode_integers(file, name, MAX_CHANNELS, pixels);
}

static bool is_hdr(Bytes file) {
    return bytes_start_with(file, "#?RADIANCE\n") || bytes_start_with(file, "#?RGBE\n");
}

/* The header is lines of text, an empty line, and the axes with their sizes. */
static const char *hdr_variant(Bytes file) {
    for (; file.size > 0 && !bytes_start_with(file, "\n\n"); file = bytes_skip(file, 1)) {
        if (bytes_start_with(file, "\nFORMAT=32-bit_rle_xyze")) {
            return "colours other than RGB";
        }
    }
    bool is_turned = bytes_start_with(file, "\n\n+X");
    for (file = bytes_skip(file, 2); file.size > 0 && *file.data != '\n';
         file = bytes_skip(file, 1)) {
        is_turned |= bytes_start_with(file, "+Y") || bytes_start_with(file, "-X");
    }
    return is_turned ? "mirrored or turned axes" : NULL;
}

static bool decode_hdr(Bytes file, const char *name, int channels, Pixels *pixels) {
    (void)channels;
    if (!check_declared_size(file)) {
        return false;
    }
    Stream stream = {.rest = file, .filler = '\n'}; /* zeros would be endless runs of no pixels */
    Extent extent = {0};
    float *samples = stbi_loadf_from_callbacks(&CALLBACKS, &stream, &extent.width, &extent.height,
                                               &(int){0}, RGB);
    bool ok = check_decoded(&stream, name, samples != NULL, extent);
    if (samples && ok) {
        *pixels = pixels_create(extent, RGB);
        for (size_t i = 0; i < pixels_count(pixels); i++) {
            pixels->values[i] = samples[i] * PIXEL_MAX;
        }
    }
    stbi_image_free(samples);
    return ok;
}

static bool decode_pnm(Bytes file, const char *name, int channels, Pixels *pixels) {
    (void)name;
    (void)channels;
    return pnm_decode(file, pixels);
}

/* ---- TGA */

enum { TGA_HAS_PALETTE_AT = 1, TGA_TYPE_AT = 2, TGA_FIRST_COLOUR_AT = 3, TGA_WIDTH_AT = 12 };
enum { TGA_HEIGHT_AT = 14, TGA_BITS_AT = 16, TGA_FLAGS_AT = 17 };

bool is_tga(Bytes file) {
    enum { INDEXED = 1, GREY = 3, RUN_LENGTH = 8 };
    uint64_t type = bytes_number(file, TGA_TYPE_AT, 1, false) & ~(uint64_t)RUN_LENGTH;
    uint64_t bits = bytes_number(file, TGA_BITS_AT, 1, false);
    return type >= INDEXED && type <= GREY &&
           bytes_number(file, TGA_HAS_PALETTE_AT, 1, false) == (type == INDEXED) &&
           bytes_number(file, TGA_WIDTH_AT, 2, false) > 0 &&
           bytes_number(file, TGA_HEIGHT_AT, 2, false) > 0 &&
           (bits == 8 || bits == 15 || bits == 16 || bits == 24 || bits == 32);
}

static const char *tga_variant(Bytes file) {
    bool is_shifted = bytes_number(file, TGA_HAS_PALETTE_AT, 1, false) &&
                      bytes_number(file, TGA_FIRST_COLOUR_AT, 2, false);
    return is_shifted ? "a palette that does not start at 0" : NULL;
}

/* stb_image heeds the order of the rows, but not that of the columns. */
static Orientation tga_orientation(Bytes file) {
    enum { RIGHT_TO_LEFT = 0x10 };
    return (Orientation){.mirrors_x = bytes_number(file, TGA_FLAGS_AT, 1, false) & RIGHT_TO_LEFT};
}

/* ---- All formats */

static const Format FORMATS[] = {
    {"PNG", is_png, decode_integers, NULL, png_orientation},
    {"JPEG", is_jpeg, decode_jpeg, jpeg_variant, jpeg_orientation},
    {"BMP", is_bmp, decode_integers, bmp_variant, NULL},
    {"GIF", is_gif, decode_gif, NULL, NULL},
    {"PSD", is_psd, decode_integers, psd_variant, NULL},
    {"PIC", is_pic, decode_pic, NULL, NULL},
    {"HDR", is_hdr, decode_hdr, hdr_variant, NULL},
    {"PNM", is_pnm, decode_pnm, NULL, NULL},
    {"TGA", is_tga, decode_integers, tga_variant, tga_orientation},
};

static const Format *find_format(Bytes file) {
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        if (FORMATS[i].matches(file)) {
            return &FORMATS[i];
        }
    }
    return NULL;
}

bool is_picture_file(Bytes file) {
    return find_format(file) != NULL;
}

bool picture_file_decode(Bytes file, int channels, Pixels *pixels) {
    const Format *found = find_format(file);
    if (!found) {
        return fail("not a " PICTURE_FORMATS " file");
    }
    const char *variant = found->unsupported_variant ? found->unsupported_variant(file) : NULL;
    if (variant) {
        return fail("%s files with %s are not supported: save the picture as PNG", found->name,
                    variant);
    }
    if (!found->decode(file, found->name, channels, pixels)) {
        return false;
    }
    pixels_set_channels(pixels, channels);
    if (found->orientation) {
        pixels_turn_upright(pixels, found->orientation(file));
    }
    return true;
}
