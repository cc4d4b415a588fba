// Chooses a device layer when a device opens, and passes each call of gpu.h on to it.
#include "providers/webgpu/native/layers.h"

// Only webgpu.h gives handles that a program can use, so a context that a program opens for itself
// stays there. So does any context for which the user has named a library.
static bool prefers_plugin(const GpuOptions *options) {
    return options->is_default && !options->library &&
           (environment_get("TENON_WEBGPU_PLUGIN") || !environment_get("TENON_WEBGPU_LIBRARY"));
}

// The plug-in has only Vulkan. Where that has no adapter, wgpu-native may have one on Direct3D 12.
#ifdef _WIN32
#define HAS_DIRECT3D true
#else
#define HAS_DIRECT3D false
#endif

Status gpu_open(const tenon_webgpu_device *host, const GpuOptions *options, Gpu **gpu) {
    bool needs_plugin = options->implementation == GPU_PLUGIN;
    if (host && needs_plugin) {
        return fail(TENON_ERROR_ARGUMENT, "an imported device cannot be the plug-in's");
    }
    if (needs_plugin || (options->implementation == GPU_AUTOMATIC && prefers_plugin(options))) {
        void *library = plugin_load();
        Status status = library ? plugin_open(library, options, gpu) : TENON_ERROR_UNAVAILABLE;
        if (status != TENON_ERROR_UNAVAILABLE || needs_plugin || (library && !HAS_DIRECT3D)) {
            return status;
        }
        log_message(TENON_LOG_INFO, "WebGPU does without its plug-in: %s", tenon_last_error());
    }
    return native_open(host, options, gpu);
}

// ---- The same in both layers

void *gpu_buffer_handle(GpuBuffer *buffer) {
    return buffer;
}

Status gpu_pipeline_status(const GpuPipeline *pipeline) {
    (void)pipeline; // wgpu does not compile in the background
    return TENON_OK;
}

// ---- Passed on

static const Layer *layer_of(const Gpu *gpu) {
    return *(const Layer *const *)gpu;
}

static const Gpu *gpu_of(const void *encoder_or_signal) {
    return *(const Gpu *const *)encoder_or_signal;
}

void gpu_close(Gpu *gpu) {
    layer_of(gpu)->close(gpu);
}

const GpuInfo *gpu_info(const Gpu *gpu) {
    return layer_of(gpu)->info(gpu);
}

tenon_webgpu_device gpu_handles(const Gpu *gpu) {
    return layer_of(gpu)->handles(gpu);
}

Status gpu_probe(Gpu *gpu) {
    return layer_of(gpu)->probe(gpu);
}

Status gpu_buffer_create(Gpu *gpu, const char *label, unsigned usage, size_t bytes,
                         GpuBuffer **buffer) {
    return layer_of(gpu)->buffer_create(gpu, label, usage, bytes, buffer);
}

GpuBuffer *gpu_buffer_adopt(Gpu *gpu, void *handle, unsigned *usage, uint64_t *bytes) {
    return layer_of(gpu)->buffer_adopt(gpu, handle, usage, bytes);
}

void gpu_buffer_release(Gpu *gpu, GpuBuffer *buffer) {
    layer_of(gpu)->buffer_release(gpu, buffer);
}

Status gpu_buffer_write(Gpu *gpu, GpuBuffer *buffer, size_t offset, const void *data,
                        size_t bytes) {
    return layer_of(gpu)->buffer_write(gpu, buffer, offset, data, bytes);
}

Status gpu_buffer_map(Gpu *gpu, GpuBuffer *buffer, unsigned mode, size_t bytes,
                      GpuSignal **signal) {
    return layer_of(gpu)->buffer_map(gpu, buffer, mode, bytes, signal);
}

Status gpu_buffer_put(Gpu *gpu, GpuBuffer *buffer, const void *source, size_t bytes, Pool *pool) {
    return layer_of(gpu)->buffer_put(gpu, buffer, source, bytes, pool);
}

Status gpu_buffer_get(Gpu *gpu, GpuBuffer *buffer, void *destination, size_t bytes, Pool *pool) {
    return layer_of(gpu)->buffer_get(gpu, buffer, destination, bytes, pool);
}

Status gpu_buffer_unmap(Gpu *gpu, GpuBuffer *buffer) {
    return layer_of(gpu)->buffer_unmap(gpu, buffer);
}

Status gpu_texture_adopt(Gpu *gpu, void *handle, uint32_t level, uint32_t layer, bool is_chroma,
                         GpuTextureInfo *info, GpuTexture **texture) {
    return layer_of(gpu)->texture_adopt(gpu, handle, level, layer, is_chroma, info, texture);
}

void gpu_texture_release(Gpu *gpu, GpuTexture *texture) {
    layer_of(gpu)->texture_release(gpu, texture);
}

Status gpu_pipeline_create(Gpu *gpu, const char *label, const char *source, GpuLayout layout,
                           GpuPipeline **pipeline) {
    return layer_of(gpu)->pipeline_create(gpu, label, source, layout, pipeline);
}

void gpu_pipeline_release(Gpu *gpu, GpuPipeline *pipeline) {
    layer_of(gpu)->pipeline_release(gpu, pipeline);
}

Status gpu_check_binding(Gpu *gpu, const GpuBinding *binding, bool may_be_mapped) {
    return layer_of(gpu)->check_binding(gpu, binding, may_be_mapped);
}

Status gpu_group_create(Gpu *gpu, const GpuPipeline *pipeline, const GpuBinding *bindings,
                        int count, GpuGroup **group) {
    return layer_of(gpu)->group_create(gpu, pipeline, bindings, count, group);
}

void gpu_group_release(Gpu *gpu, GpuGroup *group) {
    layer_of(gpu)->group_release(gpu, group);
}

Status gpu_queries_create(Gpu *gpu, uint32_t count, GpuQueries **queries) {
    return layer_of(gpu)->queries_create(gpu, count, queries);
}

void gpu_queries_release(Gpu *gpu, GpuQueries *queries) {
    layer_of(gpu)->queries_release(gpu, queries);
}

Status gpu_encoder_create(Gpu *gpu, GpuEncoder **encoder) {
    return layer_of(gpu)->encoder_create(gpu, encoder);
}

void gpu_encoder_free(GpuEncoder *encoder) {
    if (encoder) {
        layer_of(gpu_of(encoder))->encoder_free(encoder);
    }
}

void gpu_encoder_reset(GpuEncoder *encoder, void *hosts) {
    layer_of(gpu_of(encoder))->encoder_reset(encoder, hosts);
}

void gpu_seal(GpuEncoder *encoder) {
    layer_of(gpu_of(encoder))->seal(encoder);
}

void gpu_append(GpuEncoder *encoder, GpuEncoder *sealed) {
    layer_of(gpu_of(encoder))->append(encoder, sealed);
}

Status gpu_flush(GpuEncoder *encoder) {
    return layer_of(gpu_of(encoder))->flush(encoder);
}

void gpu_dispatch(GpuEncoder *encoder, const GpuWork *work, int count, GpuQueries *queries,
                  uint32_t first) {
    layer_of(gpu_of(encoder))->dispatch(encoder, work, count, queries, first);
}

void gpu_draw(GpuEncoder *encoder, const GpuWork *work, GpuTexture *target, GpuRectangle area) {
    layer_of(gpu_of(encoder))->draw(encoder, work, target, area);
}

void gpu_copy(GpuEncoder *encoder, GpuBinding source, GpuBinding destination) {
    layer_of(gpu_of(encoder))->copy(encoder, source, destination);
}

void gpu_copy_to_texture(GpuEncoder *encoder, GpuBuffer *source, uint32_t row_bytes,
                         GpuTexture *target, GpuRectangle area) {
    layer_of(gpu_of(encoder))->copy_to_texture(encoder, source, row_bytes, target, area);
}

void gpu_resolve(GpuEncoder *encoder, GpuQueries *queries, uint32_t count, GpuBuffer *destination) {
    layer_of(gpu_of(encoder))->resolve(encoder, queries, count, destination);
}

Status gpu_fence(Gpu *gpu, GpuSignal **signal) {
    return layer_of(gpu)->fence(gpu, signal);
}

void gpu_pump(Gpu *gpu) {
    layer_of(gpu)->pump(gpu);
}

Status gpu_signal_status(const GpuSignal *signal) {
    return layer_of(gpu_of(signal))->signal_status(signal);
}

void gpu_signal_release(GpuSignal *signal) {
    if (signal) {
        layer_of(gpu_of(signal))->signal_release(signal);
    }
}
