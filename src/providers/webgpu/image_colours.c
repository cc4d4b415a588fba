// The numbers that turn an image's texels into a tensor's elements, and back.
#include <string.h>

#include "providers/webgpu/image_parts.h"

// The weights of red, green and blue in luma, as each ITU-R recommendation gives them.
static const float luma_weights[][COLOURS] = {[TENON_WEBGPU_BT709] = {0.2126F, 0.7152F, 0.0722F},
                                              [TENON_WEBGPU_BT601] = {0.299F, 0.587F, 0.114F},
                                              [TENON_WEBGPU_BT2020] = {0.2627F, 0.678F, 0.0593F}};

// The ranges are those of ITU-T H.273. P010 keeps its 10 bits at the top of 16.
static void set_video(Image *image, const tenon_webgpu_texture *texture) {
    enum { BLACK = 16, NO_CHROMA = 128, LUMA_SPAN = 219, CHROMA_SPAN = 224, P010_STEP = 64 };
    Uniforms *uniforms = &image->uniforms;
    GpuFormat format = image->planes[0].info.format;
    float depth = format == GPU_R8 ? 1 : 4; // codes to each of the 8-bit ones
    uniforms->largest_code = 256 * depth - 1;
    uniforms->code_unit = format == GPU_R8    ? 1.0F / UINT8_MAX
                          : format == GPU_R16 ? (float)P010_STEP / UINT16_MAX
                                              : P010_STEP;
    for (int index = 0; index < COLOURS; index++) {
        uniforms->luma[index] = luma_weights[texture->matrix][index];
        uniforms->zeros[index] = depth * (float)(index ? NO_CHROMA : BLACK * !texture->full_range);
        uniforms->spans[index] = texture->full_range
                                     ? uniforms->largest_code
                                     : depth * (float)(index ? CHROMA_SPAN : LUMA_SPAN);
    }
    uniforms->siting[0] = texture->siting == TENON_WEBGPU_CHROMA_CENTER ? 0.5F : 0;
    uniforms->siting[1] = texture->siting == TENON_WEBGPU_CHROMA_TOP_LEFT ? 0 : 0.5F;
}

static void set_shuffles(Image *image, const char *letters, bool is_single) {
    static const char components[] = "rgba";
    Uniforms *uniforms = &image->uniforms;
    uniforms->opacity = memchr(letters, 'a', uniforms->channels) ? 0 : 1;
    for (uint32_t channel = 0; channel < uniforms->channels; channel++) {
        bool is_first = strchr(letters, letters[channel]) == letters + channel;
        for (int component = 0; component < MAX_CHANNELS; component++) {
            bool is_named = letters[channel] == components[component];
            bool is_luma = image->is_grey && component < COLOURS;
            uniforms->to_channel[component][channel] =
                !is_luma    ? (float)is_named
                : is_single ? (float)(component == 0)
                            : luma_weights[TENON_WEBGPU_BT601][component];
            uniforms->to_component[channel][component] = (float)(is_luma || (is_named && is_first));
        }
    }
}

Status image_set_colours(Image *image, const tenon_webgpu_texture *texture) {
    Uniforms *uniforms = &image->uniforms;
    int components = texel_formats[image->planes[0].info.format].components;
    const char *letters = texture->channels ? texture->channels : "rgba";
    image->is_grey = strcmp(letters, "y") == 0;
    image->is_linear = texture->linear;
    image->keeps_alpha = texture->keep_alpha && components == MAX_CHANNELS;
    if (texture->channels && (strlen(letters) != uniforms->channels ||
                              (!image->is_grey && letters[strspn(letters, "rgba")]))) {
        return fail(TENON_ERROR_ARGUMENT, "the channels \"%s\" must be %u letter%s from \"rgba\"%s",
                    letters, uniforms->channels, uniforms->channels > 1 ? "s" : "",
                    uniforms->channels > 1 ? "" : ", or \"y\"");
    }
    for (int channel = 0; channel < MAX_CHANNELS; channel++) {
        uniforms->mean[channel] = texture->mean[channel];
        uniforms->scale[channel] = texture->scale[channel] == 0 ? 1 : texture->scale[channel];
        uniforms->fill[channel] = texture->fill[channel];
    }
    set_shuffles(image, letters, components == 1);
    if (texture->chroma) {
        set_video(image, texture);
    }
    return TENON_OK;
}
