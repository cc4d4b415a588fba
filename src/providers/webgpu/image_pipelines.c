// The formats of textures, and the pipelines that read and write each.
#include "providers/webgpu/image_parts.h"

extern const char image_wgsl[];

const TexelFormat texel_formats[GPU_FORMAT_COUNT] = {
    [GPU_RGBA8] = {"rgba8unorm", CODING_UNORM, 4, 8, 4},
    [GPU_RGBA8_SRGB] = {"", CODING_SRGB, 4, 8, 4},
    [GPU_BGRA8] = {"bgra8unorm", CODING_UNORM, 4, 8, 4},
    [GPU_BGRA8_SRGB] = {"", CODING_SRGB, 4, 8, 4},
    [GPU_RGBA16_FLOAT] = {"rgba16float", CODING_FLOAT, 4, 16, 8},
    [GPU_R32_FLOAT] = {"r32float", CODING_FLOAT, 1, 32, 4},
    [GPU_R8] = {"r8unorm", CODING_UNORM, 1, 8, 1},
    [GPU_RG8] = {"rg8unorm", CODING_UNORM, 2, 8, 2},
    [GPU_R16] = {"r16unorm", CODING_UNORM, 1, 16, 2},
    [GPU_RG16] = {"rg16unorm", CODING_UNORM, 2, 16, 4},
    [GPU_R16_UINT] = {"r16uint", CODING_UINT, 1, 16, 2},
    [GPU_RG16_UINT] = {"rg16uint", CODING_UINT, 2, 16, 4},
    [GPU_R16_FLOAT] = {"r16float", CODING_FLOAT, 1, 16, 2},
    [GPU_RG16_FLOAT] = {"rg16float", CODING_FLOAT, 2, 16, 4},
    [GPU_RGBA32_FLOAT] = {"rgba32float", CODING_FLOAT, 4, 32, 16},
    [GPU_RGB10A2] = {"rgb10a2unorm", CODING_UNORM, 4, 10, 4},
    [GPU_RG11B10_FLOAT] = {"rg11b10ufloat", CODING_FLOAT, 3, 11, 4},
    [GPU_DEPTH16] = {"", CODING_DEPTH, 1, 0, 0},
    [GPU_DEPTH24] = {"", CODING_DEPTH, 1, 0, 0},
    [GPU_DEPTH24_STENCIL] = {"", CODING_DEPTH, 1, 0, 0},
    [GPU_DEPTH32] = {"", CODING_DEPTH, 1, 0, 0},
    [GPU_DEPTH32_STENCIL] = {"", CODING_DEPTH, 1, 0, 0},
    [GPU_EXTERNAL] = {"", CODING_UNORM, 4, 0, 0}};

// Formats that are loaded alike share a pipeline.
static GpuFormat loaded_as(GpuFormat format) {
    Coding coding = texel_formats[format].coding;
    return coding == CODING_UINT || coding == CODING_DEPTH || format == GPU_EXTERNAL ? format
                                                                                     : GPU_RGBA8;
}

static Status compile(WebDevice *device, Type type, const Variable *variables, int count,
                      Recipe *recipe) {
    const Recipe *culprit = NULL;
    TRY(template_expand(&recipe->source, image_wgsl, variables, count));
    TRY(print_called_functions(&wgsl_language, 1U << (unsigned)type | 1U << (unsigned)TENON_FLOAT16,
                               &recipe->source));
    return pipelines_compile(&device->shared, recipe, 1, (Progress){0}, &culprit);
}

static Status get_pipeline(WebDevice *device, const Image *image, const Plane *plane, Way way,
                           const GpuPipeline **pipeline) {
    static const GpuPipelineKind kinds[] = {GPU_LOAD_TEXTURE, GPU_STORE_TEXTURE, GPU_DRAW_TEXTURE,
                                            GPU_COMPUTE};
    GpuRectangle area = image->uniforms.area;
    GpuRectangle picture = image->uniforms.picture;
    // Loading and drawing convert sRGB by themselves, which is undone unless it is wanted.
    bool converts = texel_formats[plane->info.format].coding == CODING_SRGB &&
                    image->is_linear == (way == WAY_COPY);
    GpuFormat format = way == WAY_LOAD ? loaded_as(plane->info.format) : plane->info.format;
    const TexelFormat *texel = &texel_formats[format];
    GpuLayout layout = {kinds[way], image_binding_count(image, way), format,
                        way == WAY_DRAW ? 0 : 1U << 1U, way == WAY_DRAW && image->keeps_alpha};
    bool is_video = image->plane_count > 1;
    const Variable variables[] = {
        {"FORMAT", format, texel->name},
        {"COMPONENTS", texel->components, NULL},
        {"CODE_BITS", texel->bits, NULL},
        {"TEXEL_BYTES", texel->bytes, NULL},
        {"IS_UINT", texel->coding == CODING_UINT, NULL},
        {"IS_FLOAT", texel->coding == CODING_FLOAT, NULL},
        {"IS_DEPTH", texel->coding == CODING_DEPTH, NULL},
        {"IS_EXTERNAL", format == GPU_EXTERNAL, NULL},
        {"IS_SWAPPED", format == GPU_BGRA8 || format == GPU_BGRA8_SRGB, NULL},
        {"TYPE", 0, type_name(image->type)},
        {"BITS", type_bits(image->type), NULL},
        {"LOADS", way == WAY_LOAD, NULL},
        {"STORES", way == WAY_STORE, NULL},
        {"DRAWS", way == WAY_DRAW, NULL},
        {"CONVERTS", converts, NULL},
        {"IS_VIDEO", is_video, NULL},
        {"HAS_CHROMA", way == WAY_LOAD ? is_video && !image->is_grey : plane->is_chroma, NULL},
        {"IS_RESIZED", picture.width != area.width || picture.height != area.height, NULL},
        {"IS_NEAREST", image->filter == TENON_WEBGPU_NEAREST, NULL},
        {"IS_ANTIALIASED", image->filter == TENON_WEBGPU_ANTIALIASED, NULL},
        {"SIDE", TILE_SIDE, NULL}};
    Recipe recipe = {.name = "image", .layout = &layout};
    hash_bytes(&recipe.key, variables, sizeof variables);
    hash_word(&recipe.key, layout.keeps_alpha);
    Status status = pipeline_find(&device->shared, recipe.key)
                        ? TENON_OK
                        : compile(device, image->type, variables, COUNT_OF(variables), &recipe);
    text_free(&recipe.source);
    *pipeline = pipeline_find(&device->shared, recipe.key);
    return status;
}

// Gives the reason if there is no way.
static const char *choose_way_out(const Image *image, Plane *plane) {
    const GpuTextureInfo *info = &plane->info;
    const TexelFormat *texel = &texel_formats[info->format];
    plane->way_out = info->can_be_stored && *texel->name && !image->keeps_alpha ? WAY_STORE
                     : info->can_be_drawn                                       ? WAY_DRAW
                                                                                : WAY_COPY;
    if (texel->coding == CODING_DEPTH) {
        return "a texture needs a colour format to be written";
    }
    if (image->keeps_alpha && plane->way_out != WAY_DRAW) {
        return "a texture needs the usage RenderAttachment to keep its alpha";
    }
    return plane->way_out == WAY_COPY && !info->can_be_copied_to
               ? "a texture needs the usage StorageBinding, RenderAttachment or CopyDst to be "
                 "written"
               : NULL;
}

Status image_get_pipelines(WebDevice *device, Image *image) {
    bool can_be_loaded = true;
    Plane *end = image->planes + image->plane_count;
    for (Plane *plane = image->planes; plane < end; plane++) {
        can_be_loaded = can_be_loaded && plane->info.can_be_loaded;
        image->refusal = image->refusal ? image->refusal : choose_way_out(image, plane);
    }
    for (Plane *plane = image->planes; plane < end && !image->refusal; plane++) {
        TRY(get_pipeline(device, image, plane, plane->way_out, &plane->writer));
    }
    return can_be_loaded ? get_pipeline(device, image, image->planes, WAY_LOAD, &image->reader)
                         : TENON_OK;
}
