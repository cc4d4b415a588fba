// Views of a host's textures.
#include "providers/webgpu/native/native.h"

WGPUTextureFormat native_format(GpuFormat format) {
    static const WGPUTextureFormat formats[GPU_FORMAT_COUNT] = {
        [GPU_RGBA8] = WGPUTextureFormat_RGBA8Unorm,
        [GPU_RGBA8_SRGB] = WGPUTextureFormat_RGBA8UnormSrgb,
        [GPU_BGRA8] = WGPUTextureFormat_BGRA8Unorm,
        [GPU_BGRA8_SRGB] = WGPUTextureFormat_BGRA8UnormSrgb,
        [GPU_RGBA16_FLOAT] = WGPUTextureFormat_RGBA16Float,
        [GPU_R32_FLOAT] = WGPUTextureFormat_R32Float,
        [GPU_R8] = WGPUTextureFormat_R8Unorm,
        [GPU_RG8] = WGPUTextureFormat_RG8Unorm,
        [GPU_R16] = WGPUTextureFormat_R16Unorm,
        [GPU_RG16] = WGPUTextureFormat_RG16Unorm,
        [GPU_R16_UINT] = WGPUTextureFormat_R16Uint,
        [GPU_RG16_UINT] = WGPUTextureFormat_RG16Uint,
        [GPU_R16_FLOAT] = WGPUTextureFormat_R16Float,
        [GPU_RG16_FLOAT] = WGPUTextureFormat_RG16Float,
        [GPU_RGBA32_FLOAT] = WGPUTextureFormat_RGBA32Float,
        [GPU_RGB10A2] = WGPUTextureFormat_RGB10A2Unorm,
        [GPU_RG11B10_FLOAT] = WGPUTextureFormat_RG11B10Ufloat,
        [GPU_DEPTH16] = WGPUTextureFormat_Depth16Unorm,
        [GPU_DEPTH24] = WGPUTextureFormat_Depth24Plus,
        [GPU_DEPTH24_STENCIL] = WGPUTextureFormat_Depth24PlusStencil8,
        [GPU_DEPTH32] = WGPUTextureFormat_Depth32Float,
        [GPU_DEPTH32_STENCIL] = WGPUTextureFormat_Depth32FloatStencil8};
    return formats[format];
}

static Status describe(const Api *api, WGPUTexture texture, uint32_t level, uint32_t layer,
                       GpuTextureInfo *info) {
    *info = (GpuTextureInfo){0};
    while (info->format < GPU_EXTERNAL &&
           native_format(info->format) != api->TextureGetFormat(texture)) {
        info->format++;
    }
    if (info->format == GPU_EXTERNAL) {
        return fail(TENON_ERROR_ARGUMENT,
                    "the texture's format must be rgba8unorm, bgra8unorm, one of their sRGB forms, "
                    "r8unorm, rg8unorm, r16 or rg16 as unorm, uint or float, rgba16float, "
                    "r32float, rgba32float, rgb10a2unorm, rg11b10ufloat or a depth format");
    }
    WGPUTextureDimension dimension = api->TextureGetDimension(texture);
    if (dimension == WGPUTextureDimension_1D || dimension == WGPUTextureDimension_3D ||
        api->TextureGetSampleCount(texture) > 1) {
        return fail(TENON_ERROR_ARGUMENT, "the texture must be 2D, and not multisampled");
    }
    if (level >= api->TextureGetMipLevelCount(texture) ||
        layer >= api->TextureGetDepthOrArrayLayers(texture)) {
        return fail(TENON_ERROR_ARGUMENT, "the texture has no mip level %u in a layer %u", level,
                    layer);
    }
    WGPUTextureUsage usage = api->TextureGetUsage(texture);
    info->width = (uint32_t)max_i64(api->TextureGetWidth(texture) >> level, 1);
    info->height = (uint32_t)max_i64(api->TextureGetHeight(texture) >> level, 1);
    info->layer_count = api->TextureGetDepthOrArrayLayers(texture);
    info->can_be_loaded = usage & WGPUTextureUsage_TextureBinding;
    info->can_be_stored = usage & WGPUTextureUsage_StorageBinding;
    info->can_be_drawn = usage & WGPUTextureUsage_RenderAttachment;
    info->can_be_copied_to = usage & WGPUTextureUsage_CopyDst;
    return TENON_OK;
}

static WGPUTextureView create_view(const Gpu *gpu, const GpuTexture *texture) {
    WGPUTextureViewDescriptor view = {.label = string_view("tenon image"),
                                      .dimension = WGPUTextureViewDimension_2D,
                                      .baseMipLevel = texture->level,
                                      .mipLevelCount = 1,
                                      .baseArrayLayer = texture->layer,
                                      .arrayLayerCount = 1,
                                      .aspect = texture->aspect};
    return gpu->api.TextureCreateView(texture->texture, &view);
}

Status texture_check(Gpu *gpu, const GpuTexture *texture) {
    scope_open(gpu);
    gpu->api.TextureViewRelease(create_view(gpu, texture));
    return scope_close(gpu, TENON_ERROR_DEVICE, "a tensor's texture cannot be used");
}

Status native_texture_adopt(Gpu *gpu, void *handle, uint32_t level, uint32_t layer, bool is_chroma,
                            GpuTextureInfo *info, GpuTexture **texture) {
    (void)is_chroma; // webgpu.h has no views of planes
    TRY(describe(&gpu->api, handle, level, layer, info));
    GpuTexture *made = memory_allocate(sizeof *made);
    if (!made) {
        return fail_memory();
    }
    *made = (GpuTexture){handle, NULL, level, layer,
                         info->format >= GPU_DEPTH16 ? WGPUTextureAspect_DepthOnly
                                                     : WGPUTextureAspect_All};
    gpu->api.TextureAddRef(handle);
    scope_open(gpu);
    if (info->can_be_loaded || info->can_be_stored || info->can_be_drawn) {
        made->view = create_view(gpu, made);
    }
    Status status = scope_close(gpu, TENON_ERROR_ARGUMENT, "the texture cannot be used");
    if (status != TENON_OK) {
        native_texture_release(gpu, made);
        return status;
    }
    *texture = made;
    return TENON_OK;
}

void native_texture_release(Gpu *gpu, GpuTexture *texture) {
    if (!texture) {
        return;
    }
    if (texture->view) {
        gpu->api.TextureViewRelease(texture->view);
    }
    gpu->api.TextureRelease(texture->texture);
    memory_free(texture);
}
