/* A decoded picture's way to the right channels, orientation and size. */
#include "pixels.h"

#include "failure.h"

#include <inttypes.h>
#include <math.h>
#include <stb_image_resize.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PIXELS = 120000000, MAX_SIDE = 1 << 16 };

bool pixels_check_size(int64_t width, int64_t height) {
    bool fits = width > 0 && height > 0 && width <= MAX_SIDE && height <= MAX_SIDE &&
                width * height <= MAX_PIXELS;
    return fits || fail("a picture of %" PRId64 "x%" PRId64 " is outside the limits of 1 to %d "
                        "pixels a side and %d in all",
                        width, height, MAX_SIDE, MAX_PIXELS);
}

size_t pixels_count(const Pixels *pixels) {
    return (size_t)pixels->extent.width * (size_t)pixels->extent.height * (size_t)pixels->channels;
}

Pixels pixels_create(Extent extent, int channels) {
    Pixels pixels = {NULL, extent, channels};
    pixels.values = allocate(pixels_count(&pixels), sizeof(float));
    return pixels;
}

static void pixels_replace(Pixels *pixels, Pixels replacement) {
    free(pixels->values);
    *pixels = replacement;
}

void pixels_set_channels(Pixels *pixels, int channels) {
    static const float LUMA[RGB] = {0.299F, 0.587F, 0.114F}; /* of ITU-R BT.601 */
    if (pixels->channels == channels) {
        return;
    }
    Pixels converted = pixels_create(pixels->extent, channels);
    const float *source = pixels->values;
    for (size_t i = 0; i < pixels_count(&converted); i += (size_t)channels) {
        float *target = converted.values + i;
        for (int k = 0; k < RGB; k++) {
            float value = source[pixels->channels == 1 ? 0 : k];
            target[channels == 1 ? 0 : k] += channels == 1 ? LUMA[k] * value : value;
        }
        if (channels > RGB) {
            target[RGB] = PIXEL_MAX;
        }
        source += pixels->channels;
    }
    pixels_replace(pixels, converted);
}

void pixels_turn_upright(Pixels *pixels, Orientation turn) {
    if (!turn.transposes && !turn.mirrors_x && !turn.mirrors_y) {
        return;
    }
    Extent extent = pixels->extent;
    int channels = pixels->channels;
    Pixels upright =
        pixels_create(turn.transposes ? (Extent){extent.height, extent.width} : extent, channels);
    float *target = upright.values;
    for (int y = 0; y < upright.extent.height; y++) {
        for (int x = 0; x < upright.extent.width; x++, target += channels) {
            int column = turn.transposes ? y : x;
            int row = turn.transposes ? x : y;
            column = turn.mirrors_x ? extent.width - 1 - column : column;
            row = turn.mirrors_y ? extent.height - 1 - row : row;
            memcpy(target, pixels->values + ((ptrdiff_t)row * extent.width + column) * channels,
                   (size_t)channels * sizeof *target);
        }
    }
    pixels_replace(pixels, upright);
}

/* The largest part of `whole` with the aspect of `target`. */
static Extent largest_part(Extent whole, Extent target) {
    double zoom = fmin((double)whole.width / target.width, (double)whole.height / target.height);
    return (Extent){(int)fmax(1, round(target.width * zoom)),
                    (int)fmax(1, round(target.height * zoom))};
}

bool pixels_resize(Pixels *pixels, Extent extent, bool crop) {
    Extent whole = pixels->extent;
    if (whole.width == extent.width && whole.height == extent.height) {
        return true;
    }
    Extent part = crop ? largest_part(whole, extent) : whole;
    int channels = pixels->channels;
    ptrdiff_t left = (whole.width - part.width) / 2;
    ptrdiff_t top = (whole.height - part.height) / 2;
    const float *source = pixels->values + (top * whole.width + left) * channels;
    Pixels resized = pixels_create(extent, channels);
    int ok = stbir_resize_float_generic(
        source, part.width, part.height, whole.width * channels * (int)sizeof(float),
        resized.values, extent.width, extent.height, 0, channels, STBIR_ALPHA_CHANNEL_NONE, 0,
        STBIR_EDGE_CLAMP, STBIR_FILTER_CATMULLROM, STBIR_COLORSPACE_LINEAR, NULL);
    float brightest = PIXEL_MAX;
    for (size_t i = 0; i < pixels_count(pixels); i++) {
        brightest = pixels->values[i] > brightest ? pixels->values[i] : brightest;
    }
    for (size_t i = 0; i < pixels_count(&resized); i++) { /* a cubic overshoots at edges */
        resized.values[i] = fminf(fmaxf(resized.values[i], 0), brightest);
    }
    pixels_replace(pixels, resized);
    return ok || fail("out of memory while resizing the picture");
}
