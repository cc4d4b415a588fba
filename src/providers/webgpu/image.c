// Wraps a host's textures as a tensor: their layers, and where the rectangle lies in each.
#include "providers/webgpu/image_parts.h"

enum { LONGEST_SIDE = 32768 };

static Status check_options(const tenon_webgpu_texture *texture, Type type) {
    if (type != TENON_FLOAT32 && type != TENON_FLOAT16 && type != TENON_UINT8) {
        return fail(TENON_ERROR_ARGUMENT,
                    "a texture's tensor must be float32, float16 or uint8, not %s",
                    type_name(type));
    }
    const char *unknown = (unsigned)texture->filter > TENON_WEBGPU_ANTIALIASED       ? "filter"
                          : (unsigned)texture->fit > TENON_WEBGPU_LETTERBOX_TOP_LEFT ? "fit"
                          : (unsigned)texture->matrix > TENON_WEBGPU_BT2020          ? "matrix"
                          : (unsigned)texture->siting > TENON_WEBGPU_CHROMA_TOP_LEFT ? "siting"
                                                                                     : NULL;
    return unknown
               ? fail(TENON_ERROR_ARGUMENT, "the texture's %s is none that Tenon knows", unknown)
               : TENON_OK;
}

static Status read_shape(Image *image, const tenon_webgpu_texture *texture, const Shape *shape) {
    Uniforms *uniforms = &image->uniforms;
    int rank = shape->rank;
    int last = rank > 2 && texture->channels_last ? rank - 2 : rank - 1;
    int64_t channels = rank > 2 ? shape->dims[texture->channels_last ? rank - 1 : rank - 3] : 1;
    int64_t count = shape_count(shape);
    if (rank < 2 || channels > MAX_CHANNELS || count == 0 || count > INT32_MAX) {
        return fail(TENON_ERROR_ARGUMENT,
                    "a texture holds images of 1 to 4 channels, as [batch,%s], and not %s",
                    texture->channels_last ? "height,width,channels" : "channels,height,width",
                    shape_text(shape).text);
    }
    if ((uint64_t)count * (uint64_t)type_bits(image->type) / 8 > UINT32_MAX) {
        return fail(TENON_ERROR_ARGUMENT, "a texture's tensor must be smaller than 4 GiB");
    }
    // The shader multiplies a coordinate in the tensor by one in the texture, in 32 bits.
    if (max_i64(shape->dims[last], shape->dims[last - 1]) > LONGEST_SIDE) {
        return fail(TENON_ERROR_ARGUMENT, "a texture's tensor has at most %d pixels on a side",
                    LONGEST_SIDE);
    }
    uniforms->channels = (uint32_t)channels;
    uniforms->step = texture->channels_last ? uniforms->channels : 1;
    uniforms->width = (uint32_t)shape->dims[last];
    image->height = (uint32_t)shape->dims[last - 1];
    image->batch = (uint32_t)count / uniforms->channels / uniforms->width / image->height;
    return TENON_OK;
}

static Status add_plane(WebDevice *device, Image *image, const tenon_webgpu_texture *texture,
                        const Shape *shape) {
    Plane *plane = &image->planes[image->plane_count];
    plane->is_chroma = image->plane_count++ > 0;
    for (uint32_t layer = 0; layer < image->batch; layer++) {
        Memory *view = memory_header(device);
        if (!view || !LIST_PUSH(&image->arena, &plane->layers, view)) {
            memory_free(view);
            return fail_memory();
        }
        view->is_hosts = true;
        TRY(gpu_texture_adopt(device->gpu, plane->is_chroma ? texture->chroma : texture->texture,
                              texture->mip_level, texture->layer + layer, plane->is_chroma,
                              &plane->info, &view->binding.texture));
        if (image->batch > plane->info.layer_count - texture->layer) {
            return fail(TENON_ERROR_ARGUMENT,
                        "%s needs %u layers from layer %u on, and the texture has %u in all",
                        shape_text(shape).text, image->batch, texture->layer,
                        plane->info.layer_count);
        }
    }
    return TENON_OK;
}

static Status read_area(Image *image, const tenon_webgpu_texture *texture) {
    const GpuTextureInfo *info = &image->planes[0].info;
    if (texture->x >= info->width || texture->y >= info->height ||
        texture->width > info->width - texture->x || texture->height > info->height - texture->y) {
        return fail(TENON_ERROR_ARGUMENT,
                    "the rectangle reaches outside the texture, which is %u by %u", info->width,
                    info->height);
    }
    image->planes[0].area = image->uniforms.area = (GpuRectangle){
        texture->x, texture->y, texture->width ? texture->width : info->width - texture->x,
        texture->height ? texture->height : info->height - texture->y};
    image->uniforms.flips[0] = texture->flip_x;
    image->uniforms.flips[1] = texture->flip_y;
    return TENON_OK;
}

// One side of the rectangle, scaled as its other side is, but to no more than `most`.
static uint32_t scaled_side(uint32_t side, uint32_t from, uint32_t to, uint32_t most) {
    uint32_t rounded = (side * to + from / 2) / from;
    return rounded > most ? most : rounded + (rounded == 0);
}

static void place_picture(Image *image, tenon_webgpu_fit fit) {
    GpuRectangle area = image->uniforms.area;
    GpuRectangle *picture = &image->uniforms.picture;
    uint32_t width = image->uniforms.width;
    *picture = (GpuRectangle){0, 0, width, image->height};
    if (fit != TENON_WEBGPU_STRETCH) {
        picture->width = scaled_side(area.width, area.height, image->height, width);
        picture->height = scaled_side(area.height, area.width, width, image->height);
    }
    if (fit == TENON_WEBGPU_LETTERBOX) {
        picture->x = (width - picture->width) / 2;
        picture->y = (image->height - picture->height) / 2;
    }
}

static uint32_t halved(uint32_t side) {
    return (side + 1) / 2;
}

static Status place_chroma(Image *image) {
    const GpuTextureInfo *luma = &image->planes[0].info;
    Plane *chroma = &image->planes[1];
    GpuRectangle area = image->uniforms.area;
    // In GpuFormat, each format of chroma follows that of its luma.
    if ((luma->format != GPU_R8 && luma->format != GPU_R16 && luma->format != GPU_R16_UINT) ||
        chroma->info.format != luma->format + 1) {
        return fail(TENON_ERROR_ARGUMENT, "video's planes must be r8unorm and rg8unorm, r16unorm "
                                          "and rg16unorm, or r16uint and rg16uint");
    }
    if (chroma->info.width != halved(luma->width) || chroma->info.height != halved(luma->height)) {
        return fail(TENON_ERROR_ARGUMENT, "the chroma plane must be %u by %u, not %u by %u",
                    halved(luma->width), halved(luma->height), chroma->info.width,
                    chroma->info.height);
    }
    chroma->area = (GpuRectangle){area.x / 2, area.y / 2, halved(area.width), halved(area.height)};
    if (area.x % 2 || area.y % 2 || (area.width % 2 && area.x + area.width < luma->width) ||
        (area.height % 2 && area.y + area.height < luma->height)) {
        image->refusal = "video needs a rectangle with even edges to be written";
    }
    return TENON_OK;
}

static Status wrap(WebDevice *device, Image *image, const tenon_webgpu_texture *texture,
                   const Shape *shape) {
    image->filter = texture->filter;
    TRY(check_options(texture, image->type));
    TRY(read_shape(image, texture, shape));
    TRY(add_plane(device, image, texture, shape));
    TRY(read_area(image, texture));
    place_picture(image, texture->fit);
    if (texture->chroma) {
        TRY(add_plane(device, image, texture, shape));
        TRY(place_chroma(image));
    }
    TRY(image_set_colours(image, texture));
    TRY(image_get_pipelines(device, image));
    TRY(image_plan_passes(device, image));
    return image->refusal && !image->reader
               ? fail(TENON_ERROR_ARGUMENT, "%s, and TextureBinding to be read", image->refusal)
               : TENON_OK;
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
    Status status =
        made->image ? wrap(web_device(device), made->image, texture, shape) : fail_memory();
    if (status != TENON_OK) {
        web_memory_free(device, made);
        return status;
    }
    *memory = made;
    return TENON_OK;
}

void image_free(WebDevice *device, Image *image) {
    if (!image) {
        return;
    }
    web_memory_free(&device->base, image->constants);
    for (int index = 0; index < image->plane_count; index++) {
        const Memories *layers = &image->planes[index].layers;
        for (int layer = 0; layer < layers->count; layer++) {
            web_memory_free(&device->base, layers->items[layer]);
        }
    }
    arena_free(&image->arena);
    memory_free(image);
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

Status image_check_usable(const Image *image) {
    for (int index = 0; index < image->plane_count; index++) {
        TRY(memory_check_usable(image->planes[index].layers.items[0]));
    }
    return TENON_OK;
}

// ---- Boxes

// Maps the two edges of a box along one axis, which are `edges[0]` and `edges[2]`.
static void map_edges(float *edges, uint32_t from, uint32_t from_size, uint32_t to,
                      uint32_t to_size, bool is_flipped) {
    const double given[] = {edges[0], edges[2]};
    for (size_t edge = 0; edge < 2; edge++) {
        double share = (given[edge ^ is_flipped] - from) / from_size;
        share = share < 0 ? 0 : share > 1 ? 1 : share;
        edges[2 * edge] = (float)(to + (is_flipped ? 1 - share : share) * to_size);
    }
}

void webgpu_map_boxes(const Memory *memory, float *boxes, size_t count, size_t stride) {
    const Uniforms *uniforms = &memory->image->uniforms;
    GpuRectangle from = uniforms->picture;
    GpuRectangle to = uniforms->area;
    for (size_t index = 0; index < count; index++) {
        float *box = boxes + index * stride;
        map_edges(box, from.x, from.width, to.x, to.width, uniforms->flips[0]);
        map_edges(box + 1, from.y, from.height, to.y, to.height, uniforms->flips[1]);
    }
}
