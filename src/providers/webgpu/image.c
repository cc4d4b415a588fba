// Wraps a host's texture as a tensor.
#include <string.h>

#include "providers/webgpu/image_parts.h"

extern const char image_wgsl[];

enum { LONGEST_SIDE = 32768 };

static const struct {
    const char *name;
    bool is_srgb;
    bool is_swapped;
    uint32_t bytes;
} formats[GPU_FORMAT_COUNT] = {[GPU_RGBA8] = {"rgba8unorm", false, false, 4},
                               [GPU_RGBA8_SRGB] = {"rgba8unorm-srgb", true, false, 4},
                               [GPU_BGRA8] = {"bgra8unorm", false, true, 4},
                               [GPU_BGRA8_SRGB] = {"bgra8unorm-srgb", true, true, 4},
                               [GPU_RGBA16_FLOAT] = {"rgba16float", false, false, 8},
                               [GPU_R32_FLOAT] = {"r32float", false, false, 4}};

static Status read_shape(const tenon_webgpu_texture *texture, const Shape *shape,
                         Uniforms *uniforms) {
    int rank = shape->rank;
    int last = rank > 2 && texture->channels_last ? rank - 2 : rank - 1;
    int64_t channels = rank > 2 ? shape->dims[texture->channels_last ? rank - 1 : rank - 3] : 1;
    int64_t count = shape_count(shape);
    if (rank < 2 || channels > MAX_CHANNELS || count == 0 || count > INT32_MAX ||
        count != channels * shape->dims[last] * shape->dims[last - 1]) {
        return fail(TENON_ERROR_ARGUMENT,
                    "a texture holds one image of 1 to 4 channels, as [%s], and not %s",
                    texture->channels_last ? "1,height,width,channels" : "1,channels,height,width",
                    shape_text(shape).text);
    }
    // The shader multiplies a coordinate in the tensor by one in the texture, in 32 bits.
    if (max_i64(shape->dims[last], shape->dims[last - 1]) > LONGEST_SIDE) {
        return fail(TENON_ERROR_ARGUMENT, "a texture's tensor has at most %d pixels on a side",
                    LONGEST_SIDE);
    }
    uniforms->channels = (uint32_t)channels;
    uniforms->step = texture->channels_last ? uniforms->channels : 1;
    uniforms->width = (uint32_t)shape->dims[last];
    uniforms->height = (uint32_t)shape->dims[last - 1];
    return TENON_OK;
}

static Status read_channels(const tenon_webgpu_texture *texture, GpuFormat format,
                            Uniforms *uniforms) {
    static const char components[] = "rgba";
    static const float luma[] = {0.299F, 0.587F, 0.114F}; // ITU-R BT.601
    const char *letters = texture->channels ? texture->channels : components;
    bool is_grey = strcmp(letters, "y") == 0;
    if (texture->channels && (strlen(letters) != uniforms->channels ||
                              (!is_grey && letters[strspn(letters, components)]))) {
        return fail(TENON_ERROR_ARGUMENT, "the channels \"%s\" must be %u letter%s from \"rgba\"%s",
                    letters, uniforms->channels, uniforms->channels > 1 ? "s" : "",
                    uniforms->channels > 1 ? "" : ", or \"y\"");
    }
    if (is_grey && format == GPU_R32_FLOAT) { // it is grey already
        is_grey = false;
        letters = components;
    }
    uniforms->opacity = memchr(letters, 'a', uniforms->channels) ? 0 : 1;
    for (uint32_t channel = 0; channel < MAX_CHANNELS; channel++) {
        uniforms->mean[channel] = texture->mean[channel];
        uniforms->scale[channel] = texture->scale[channel] == 0 ? 1 : texture->scale[channel];
        for (int component = 0; component < MAX_CHANNELS && channel < uniforms->channels;
             component++) {
            bool is_colour = component < COUNT_OF(luma);
            bool is_named = letters[channel] == components[component];
            bool is_first = strchr(letters, letters[channel]) == letters + channel;
            uniforms->to_channel[component][channel] =
                is_grey && is_colour ? luma[component] : (float)is_named;
            uniforms->to_component[channel][component] =
                (float)(is_grey ? is_colour : is_named && is_first);
        }
    }
    return TENON_OK;
}

static Status read_area(const tenon_webgpu_texture *texture, const GpuTextureInfo *info,
                        Uniforms *uniforms) {
    if (texture->x >= info->width || texture->y >= info->height ||
        texture->width > info->width - texture->x || texture->height > info->height - texture->y) {
        return fail(TENON_ERROR_ARGUMENT,
                    "the rectangle reaches outside the texture, which is %u by %u", info->width,
                    info->height);
    }
    uniforms->area = (GpuRectangle){texture->x, texture->y,
                                    texture->width ? texture->width : info->width - texture->x,
                                    texture->height ? texture->height : info->height - texture->y};
    uniforms->row_words =
        (uint32_t)round_up((int64_t)uniforms->area.width * formats[info->format].bytes,
                           WEBGPU_ALIGNMENT) /
        WORD_BYTES;
    return TENON_OK;
}

static Status get_pipeline(WebDevice *device, const Image *image,
                           const tenon_webgpu_texture *texture, GpuFormat format, Way way,
                           const GpuPipeline **pipeline) {
    static const GpuPipelineKind kinds[] = {GPU_LOAD_TEXTURE, GPU_STORE_TEXTURE, GPU_DRAW_TEXTURE,
                                            GPU_COMPUTE};
    const Uniforms *uniforms = &image->uniforms;
    bool is_resized =
        uniforms->width != uniforms->area.width || uniforms->height != uniforms->area.height;
    // Loading and drawing convert sRGB by themselves, which is undone unless it is wanted.
    bool converts = formats[format].is_srgb && texture->linear == (way == WAY_COPY);
    const Variable variables[] = {
        {"FORMAT", 0, formats[format].name},
        {"TYPE", 0, type_name(image->type)},
        {"BITS", type_bits(image->type), NULL},
        {"LOADS", way == WAY_LOAD, NULL},
        {"STORES", way == WAY_STORE, NULL},
        {"DRAWS", way == WAY_DRAW, NULL},
        {"CONVERTS", converts, NULL},
        {"IS_SWAPPED", formats[format].is_swapped, NULL},
        {"IS_HALF", format == GPU_RGBA16_FLOAT, NULL},
        {"IS_SINGLE", format == GPU_R32_FLOAT, NULL},
        {"IS_RESIZED", is_resized, NULL},
        {"IS_NEAREST", texture->filter == TENON_WEBGPU_NEAREST, NULL},
        {"IS_ANTIALIASED", texture->filter == TENON_WEBGPU_ANTIALIASED, NULL},
        {"SIDE", TILE_SIDE, NULL}};
    GpuLayout layout = {kinds[way], image_binding_count(way), format,
                        way == WAY_DRAW ? 0 : 1U << 1U};
    Recipe recipe = {.name = "image", .layout = &layout};
    hash_bytes(&recipe.key, variables, sizeof variables);
    *pipeline = pipeline_find(&device->shared, recipe.key);
    if (*pipeline) {
        return TENON_OK;
    }
    const Recipe *culprit = NULL;
    Status status = template_expand(&recipe.source, image_wgsl, variables, COUNT_OF(variables));
    if (status == TENON_OK) {
        status = print_called_functions(&wgsl_language,
                                        1U << (unsigned)image->type | 1U << (unsigned)TENON_FLOAT16,
                                        &recipe.source);
    }
    if (status == TENON_OK) {
        status = pipelines_compile(&device->shared, &recipe, 1, (Progress){0}, &culprit);
    }
    text_free(&recipe.source);
    *pipeline = pipeline_find(&device->shared, recipe.key);
    return status;
}

static Status wrap(WebDevice *device, const tenon_webgpu_texture *texture, const Shape *shape,
                   Memory *memory) {
    Image *image = memory->image;
    GpuTextureInfo info;
    if (image->type != TENON_FLOAT32 && image->type != TENON_FLOAT16 &&
        image->type != TENON_UINT8) {
        return fail(TENON_ERROR_ARGUMENT,
                    "a texture's tensor must be float32, float16 or uint8, not %s",
                    type_name(image->type));
    }
    if ((unsigned)texture->filter > TENON_WEBGPU_ANTIALIASED) {
        return fail(TENON_ERROR_ARGUMENT, "%d is not a filter", (int)texture->filter);
    }
    TRY(read_shape(texture, shape, &image->uniforms));
    TRY(gpu_texture_adopt(device->gpu, texture->texture, texture->mip_level, texture->layer, &info,
                          &memory->binding.texture));
    TRY(read_channels(texture, info.format, &image->uniforms));
    TRY(read_area(texture, &info, &image->uniforms));
    bool can_be_written = info.can_be_stored || info.can_be_drawn || info.can_be_copied_to;
    if (!info.can_be_loaded && !can_be_written) {
        return image_check(memory, false);
    }
    image->way_out = info.can_be_stored ? WAY_STORE : info.can_be_drawn ? WAY_DRAW : WAY_COPY;
    if (info.can_be_loaded) {
        TRY(get_pipeline(device, image, texture, info.format, WAY_LOAD, &image->reader));
    }
    if (can_be_written) {
        TRY(get_pipeline(device, image, texture, info.format, image->way_out, &image->writer));
    } else {
        image->refusal =
            "a texture needs the usage StorageBinding, RenderAttachment or CopyDst to be written";
    }
    image->is_antialiased = texture->filter == TENON_WEBGPU_ANTIALIASED;
    return image_plan_passes(device, image);
}

Status webgpu_wrap_texture(Device *device, const tenon_webgpu_texture *texture, Type type,
                           const Shape *shape, Memory **memory) {
    Memory *made = memory_header(web_device(device));
    if (!made) {
        return fail_memory();
    }
    made->is_hosts = true;
    made->image = memory_zeroed(1, sizeof *made->image);
    if (made->image) {
        made->image->type = type;
    }
    Status status = made->image ? wrap(web_device(device), texture, shape, made) : fail_memory();
    if (status != TENON_OK) {
        web_memory_free(device, made);
        return status;
    }
    *memory = made;
    return TENON_OK;
}

void image_free(WebDevice *device, Image *image) {
    if (image) {
        web_memory_free(&device->base, image->constants);
        arena_free(&image->arena);
        memory_free(image);
    }
}

Status image_check(const Memory *memory, bool is_written) {
    if (is_written && memory->image->refusal) {
        return fail(TENON_ERROR_ARGUMENT, "%s", memory->image->refusal);
    }
    if (!is_written && !memory->image->reader) {
        return fail(TENON_ERROR_ARGUMENT, "a texture needs the usage TextureBinding to be read");
    }
    return TENON_OK;
}
