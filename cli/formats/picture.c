/* Lays pixels out and normalises them as a model wants them, and the reverse. */
#include "picture.h"

#include "failure.h"
#include "formats.h"
#include "tensors.h"
#include "terminal.h"

#include <inttypes.h>
#include <math.h>
#include <stb_image_write.h>
#include <stdlib.h>
#include <string.h>

enum { PICTURE_RANK = 3, BATCH_RANK = 4 };

/* Which axis is which. The width's follows the height's, and a batch's comes first. */
typedef struct Layout {
    size_t channel_axis;
    size_t height_axis;
} Layout;

/* How likely an axis of this size is to hold the channels; 0 if it cannot. */
static int channel_likelihood(int64_t size) {
    if (size < 0) {
        return 1;
    }
    return size == RGB ? 3 : 2 * (size == 1 || size == MAX_CHANNELS);
}

static bool find_layout(const int64_t *shape, size_t rank, Layout *layout) {
    if (rank != PICTURE_RANK && rank != BATCH_RANK) {
        return false;
    }
    size_t first = rank - PICTURE_RANK;
    int as_first = channel_likelihood(shape[first]);
    int as_last = channel_likelihood(shape[rank - 1]);
    *layout = as_first >= as_last ? (Layout){first, first + 1} : (Layout){rank - 1, first};
    return as_first > 0 || as_last > 0;
}

static bool is_picture_type(tenon_type type) {
    return type == TENON_UINT8 || (type_kind(type) == KIND_FLOAT && type_is_storable(type));
}

/* One of a picture's channels within a tensor: value = (pixel * scale - mean) / deviation. */
typedef struct Channel {
    size_t offset;
    size_t stride;
    double scale;
    double mean;
    double deviation;
} Channel;

static double channel_value(const ChannelValues *given, size_t channel, size_t channels,
                            double fallback) {
    if (given->count == 1) {
        return given->values[0];
    }
    return channel < given->count && given->count <= channels ? given->values[channel] : fallback;
}

static Channel find_channel(const tenon_tensor *tensor, Layout layout,
                            const PictureOptions *options, size_t in_picture) {
    const int64_t *shape = tenon_tensor_shape(tensor);
    size_t channels = (size_t)shape[layout.channel_axis];
    size_t area = (size_t)(shape[layout.height_axis] * shape[layout.height_axis + 1]);
    bool is_swapped = options->bgr && channels >= RGB && in_picture < RGB;
    size_t index = is_swapped ? RGB - 1 - in_picture : in_picture;
    bool is_planar = layout.channel_axis < layout.height_axis;
    Channel channel = {is_planar ? index * area : index, is_planar ? 1 : channels, 1, 0, 1};
    if (tenon_tensor_type(tensor) != TENON_UINT8) {
        channel.scale = number_or(options->scale, 1.0 / PIXEL_MAX);
        channel.mean = channel_value(&options->mean, index, channels, 0);
        channel.deviation = channel_value(&options->deviation, index, channels, 1);
    }
    return channel;
}

static bool check_normalisation(const tenon_value_info *input, size_t channels,
                                const PictureOptions *options) {
    size_t given = options->mean.count > options->deviation.count ? options->mean.count
                                                                  : options->deviation.count;
    if (input->type == TENON_UINT8 && (given > 0 || options->scale.is_given)) {
        return fail("input \"%s\" takes raw uint8 pixels: drop --scale, --mean, --std and "
                    "--imagenet",
                    input->name);
    }
    return given <= channels || fail("input \"%s\" has %zu channel(s), but --mean or --std has %zu",
                                     input->name, channels, given);
}

/* Fills in the free height and width, and brings the pixels to that size. */
static bool fit_size(int64_t *height_and_width, const PictureOptions *options, Pixels *pixels) {
    Extent wanted = options->resize.width > 0 ? options->resize : pixels->extent;
    int64_t height = height_and_width[0] < 0 ? wanted.height : height_and_width[0];
    int64_t width = height_and_width[1] < 0 ? wanted.width : height_and_width[1];
    if (options->resize.width > 0 && (height != wanted.height || width != wanted.width)) {
        return fail("--resize %dx%d does not suit the model, which needs %" PRId64 "x%" PRId64,
                    wanted.width, wanted.height, width, height);
    }
    height_and_width[0] = height;
    height_and_width[1] = width;
    return pixels_check_size(width, height) &&
           pixels_resize(pixels, (Extent){(int)width, (int)height}, options->crop);
}

static bool fill_tensor(tenon_tensor *tensor, Layout layout, const Pixels *pixels,
                        const PictureOptions *options) {
    size_t channels = (size_t)pixels->channels;
    size_t area = (size_t)pixels->extent.width * (size_t)pixels->extent.height;
    double brightest = tenon_tensor_type(tensor) == TENON_UINT8 ? PIXEL_MAX : INFINITY;
    for (size_t start = 0; start < tenon_tensor_count(tensor); start += area * channels) {
        for (size_t k = 0; k < channels; k++) {
            Channel channel = find_channel(tensor, layout, options, k);
            for (size_t i = 0; i < area; i++) {
                double pixel = fmin(pixels->values[i * channels + k], brightest);
                double value = (pixel * channel.scale - channel.mean) / channel.deviation;
                if (!tensor_store(tensor, start + channel.offset + i * channel.stride, value)) {
                    return fail("--scale, --mean and --std give %g, which does not fit in %s",
                                value, tenon_type_name(tenon_tensor_type(tensor)));
                }
            }
        }
    }
    return true;
}

bool picture_to_tensor(Bytes file, const tenon_value_info *input, const PictureOptions *options,
                       tenon_tensor **tensor) {
    tenon_type type = input->type == TENON_UNDEFINED ? TENON_FLOAT32 : input->type;
    size_t rank = input->rank < 0 ? BATCH_RANK : (size_t)input->rank;
    int64_t shape[BATCH_RANK] = {-1, -1, -1, -1};
    if (input->rank > 0 && rank <= BATCH_RANK) {
        memcpy(shape, input->shape, rank * sizeof *shape);
    }
    Layout layout;
    if (!is_picture_type(type) || !find_layout(shape, rank, &layout)) {
        return fail("input \"%s\" (%s) cannot take a picture, which is NCHW or NHWC with 1, 3 or 4 "
                    "channels of floats or uint8",
                    input->name, value_text(input));
    }
    int channels = shape[layout.channel_axis] < 0 ? RGB : (int)shape[layout.channel_axis];
    shape[layout.channel_axis] = channels;
    if (rank == BATCH_RANK && shape[0] < 0) {
        shape[0] = 1;
    } else if (rank == BATCH_RANK && shape[0] > 1) {
        notice("the picture is repeated to fill the batch of %" PRId64, shape[0]);
    }
    Pixels pixels = {0};
    bool ok = check_normalisation(input, (size_t)channels, options) &&
              picture_file_decode(file, channels, &pixels) &&
              fit_size(shape + layout.height_axis, options, &pixels) &&
              succeeded(tenon_tensor_create(type, shape, rank, tensor)) &&
              fill_tensor(*tensor, layout, &pixels, options);
    free(pixels.values);
    return ok;
}

static bool find_tensor_layout(const tenon_tensor *tensor, Layout *layout) {
    const int64_t *shape = tenon_tensor_shape(tensor);
    size_t rank = tenon_tensor_rank(tensor);
    return is_picture_type(tenon_tensor_type(tensor)) && find_layout(shape, rank, layout) &&
           (rank == PICTURE_RANK || shape[0] == 1) &&
           pixels_check_size(shape[layout->height_axis + 1], shape[layout->height_axis]);
}

bool tensor_is_picture(const tenon_tensor *tensor) {
    Layout layout;
    return find_tensor_layout(tensor, &layout);
}

static void append_encoded(void *file, void *data, int size) {
    bytes_append(file, data, (size_t)size);
}

bool picture_encode_png(tenon_tensor *tensor, const PictureOptions *options, Bytes *file) {
    Layout layout;
    if (!find_tensor_layout(tensor, &layout)) {
        return fail("a tensor of shape %s is not a picture", tensor_shape_text(tensor));
    }
    double *values = tensor_doubles(tensor);
    if (!values) {
        return false;
    }
    const int64_t *shape = tenon_tensor_shape(tensor);
    size_t channels = (size_t)shape[layout.channel_axis];
    size_t area = tenon_tensor_count(tensor) / channels;
    uint8_t *pixels = allocate(area, channels);
    for (size_t k = 0; k < channels; k++) {
        Channel channel = find_channel(tensor, layout, options, k);
        for (size_t i = 0; i < area; i++) {
            double value = values[channel.offset + i * channel.stride];
            double pixel = (value * channel.deviation + channel.mean) / channel.scale;
            pixels[i * channels + k] = (uint8_t)round(fmin(fmax(pixel, 0), PIXEL_MAX));
        }
    }
    int ok = stbi_write_png_to_func(append_encoded, file, (int)shape[layout.height_axis + 1],
                                    (int)shape[layout.height_axis], (int)channels, pixels, 0);
    free(values);
    free(pixels);
    return ok || fail("out of memory while encoding a PNG file");
}
