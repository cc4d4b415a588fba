// The device layer, flattened into calls of src/webgpu/layer.ts. A pointer to one of its objects is
// really a place in that file's table.
#include "providers/webgpu/gpu.h"

#include <stdio.h>

#include "base/memory.h"
#include "imports.h"

typedef struct Object Object;

struct Gpu {
    Object *device;
    GpuInfo info;
    Capabilities capabilities;
};

#define GPU(name) IMPORT("gpu", name)
GPU("retain") void *web_retain(const void *object);
GPU("release") void web_release(const void *object);
GPU("status") Status web_status(const void *object);
GPU("createBuffer")
Status web_create_buffer(Object *device, const char *label, unsigned usage, size_t bytes,
                         GpuBuffer **buffer);
GPU("bufferUsage") unsigned web_buffer_usage(void *buffer);
GPU("bufferSize") double web_buffer_size(void *buffer);
GPU("write")
Status web_write(Object *device, GpuBuffer *buffer, size_t offset, const void *data, size_t bytes);
GPU("map")
Status web_map(Object *device, GpuBuffer *buffer, unsigned mode, size_t bytes, GpuSignal **signal);
GPU("put") Status web_put(GpuBuffer *buffer, const void *source, size_t bytes);
GPU("get") Status web_get(GpuBuffer *buffer, void *destination, size_t bytes);
GPU("unmap") Status web_unmap(GpuBuffer *buffer);
GPU("viewTexture")
Status web_view_texture(Object *device, void *texture, uint32_t level, uint32_t layer,
                        uint32_t *facts, GpuTexture **view);
GPU("createPipeline")
Status web_create_pipeline(Object *device, const char *label, const char *source,
                           GpuPipelineKind kind, int binding_count, GpuFormat format,
                           uint32_t writable, bool keeps_alpha, GpuPipeline **pipeline);
GPU("createGroup")
Status web_create_group(Object *device, const GpuPipeline *pipeline, const double *bindings,
                        int count, GpuGroup **group);
GPU("createQueries")
Status web_create_queries(Object *device, uint32_t count, GpuQueries **queries);
GPU("createEncoder") Status web_create_encoder(Object *device, GpuEncoder **encoder);
GPU("reset") void web_reset(GpuEncoder *encoder);
GPU("flush") Status web_flush(GpuEncoder *encoder);
GPU("beginTimed") void web_begin_timed(GpuEncoder *encoder, GpuQueries *queries, uint32_t first);
GPU("endPass") void web_end_pass(GpuEncoder *encoder);
GPU("dispatch")
void web_dispatch(GpuEncoder *encoder, const GpuPipeline *pipeline, GpuGroup *group,
                  uint32_t uniform_offset, uint32_t x, uint32_t y);
GPU("draw")
void web_draw(GpuEncoder *encoder, const GpuPipeline *pipeline, GpuGroup *group,
              uint32_t uniform_offset, GpuTexture *target, uint32_t x, uint32_t y, uint32_t width,
              uint32_t height);
GPU("copy")
void web_copy(GpuEncoder *encoder, GpuBuffer *source, double from, GpuBuffer *destination,
              double to, double bytes);
GPU("copyToTexture")
void web_copy_to_texture(GpuEncoder *encoder, GpuBuffer *source, uint32_t row_bytes,
                         GpuTexture *target, uint32_t x, uint32_t y, uint32_t width,
                         uint32_t height);
GPU("resolve")
void web_resolve(GpuEncoder *encoder, GpuQueries *queries, uint32_t count, GpuBuffer *destination);
GPU("fence") Status web_fence(Object *device, GpuSignal **signal);

// ---- Devices

static uint32_t at_most(double limit, uint64_t wish) {
    return (uint32_t)(limit < (double)wish ? limit : (double)wish);
}

// The four numbers after `has_timestamps` are the device's limits. Each matrix unit is five words:
// the types of its operands and its sums, and M, N and K.
TENON_API tenon_status js_import_device(
    Object *device, const char *name, bool is_software, bool is_discrete, bool has_timestamps,
    double storage_buffers, uint32_t storage_alignment, double shared_bytes, double buffer_bytes,
    bool has_float16, bool has_int8_dot, uint32_t min_subgroup, uint32_t max_subgroup,
    const uint32_t *matrix_units, uint32_t matrix_unit_count, const tenon_context_options *options,
    tenon_context **context) {
    tenon_webgpu_wishes wishes = gpu_wishes();
    Gpu gpu = {
        device,
        {.is_imported = true,
         .is_software = is_software,
         .is_discrete = is_discrete,
         .has_timestamps = has_timestamps,
         .tick_ns = 1,
         .storage_buffers = at_most(storage_buffers, wishes.max_storage_buffers_per_shader_stage),
         .storage_alignment = storage_alignment,
         .shared_bytes = at_most(shared_bytes, wishes.max_compute_workgroup_storage_size),
         .buffer_bytes = at_most(buffer_bytes, wishes.max_buffer_size)},
        {.has_float16 = has_float16,
         .has_int8_dot = has_int8_dot,
         .min_subgroup = (uint16_t)min_subgroup,
         .max_subgroup = (uint16_t)max_subgroup}};
    for (size_t index = 0; index < matrix_unit_count; index++) {
        const uint32_t *row = matrix_units + 5 * index;
        add_matrix_unit(&gpu.capabilities,
                        (MatrixUnit){(Type)row[0], (Type)row[1], (uint16_t)row[2], (uint16_t)row[3],
                                     (uint16_t)row[4], false});
    }
    snprintf(gpu.info.name, sizeof gpu.info.name, "%s", name);
    return tenon_webgpu_import(&(tenon_webgpu_device){sizeof(tenon_webgpu_device), .user = &gpu},
                               options, context);
}

Status gpu_open(const tenon_webgpu_device *host, const GpuOptions *options, Gpu **gpu) {
    if (!host) {
        return fail(TENON_ERROR_UNAVAILABLE, "only JavaScript can open a device");
    }
    *gpu = memory_allocate(sizeof **gpu);
    if (!*gpu) {
        return fail_memory();
    }
    **gpu = *(const Gpu *)host->user;
    *options->capabilities = (*gpu)->capabilities;
    web_retain((*gpu)->device);
    return TENON_OK;
}

void gpu_close(Gpu *gpu) {
    web_release(gpu->device);
    memory_free(gpu);
}

const GpuInfo *gpu_info(const Gpu *gpu) {
    return &gpu->info;
}

tenon_webgpu_device gpu_handles(const Gpu *gpu) {
    return (tenon_webgpu_device){.device = (struct WGPUDeviceImpl *)gpu->device};
}

tenon_webgpu_wishes gpu_wishes(void) {
    return GPU_WISHED_LIMITS;
}

Status gpu_probe(Gpu *gpu) {
    return web_status(gpu->device);
}

// ---- Buffers and textures

Status gpu_buffer_create(Gpu *gpu, const char *label, unsigned usage, size_t bytes,
                         GpuBuffer **buffer) {
    return web_create_buffer(gpu->device, label, usage, bytes, buffer);
}

GpuBuffer *gpu_buffer_adopt(Gpu *gpu, void *handle, unsigned *usage, uint64_t *bytes) {
    (void)gpu;
    *usage = web_buffer_usage(handle);
    *bytes = (uint64_t)web_buffer_size(handle);
    return web_retain(handle);
}

void *gpu_buffer_handle(GpuBuffer *buffer) {
    return buffer;
}

void gpu_buffer_release(Gpu *gpu, GpuBuffer *buffer) {
    (void)gpu;
    web_release(buffer);
}

Status gpu_buffer_write(Gpu *gpu, GpuBuffer *buffer, size_t offset, const void *data,
                        size_t bytes) {
    return web_write(gpu->device, buffer, offset, data, bytes);
}

Status gpu_buffer_map(Gpu *gpu, GpuBuffer *buffer, unsigned mode, size_t bytes,
                      GpuSignal **signal) {
    return web_map(gpu->device, buffer, mode, bytes, signal);
}

Status gpu_buffer_put(Gpu *gpu, GpuBuffer *buffer, const void *source, size_t bytes, Pool *pool) {
    (void)pool;
    TRY(gpu_probe(gpu));
    return web_put(buffer, source, bytes);
}

Status gpu_buffer_get(Gpu *gpu, GpuBuffer *buffer, void *destination, size_t bytes, Pool *pool) {
    (void)pool;
    TRY(gpu_probe(gpu));
    return web_get(buffer, destination, bytes);
}

Status gpu_buffer_unmap(Gpu *gpu, GpuBuffer *buffer) {
    (void)gpu;
    return web_unmap(buffer);
}

Status gpu_texture_adopt(Gpu *gpu, void *handle, uint32_t level, uint32_t layer, bool is_chroma,
                         GpuTextureInfo *info, GpuTexture **texture) {
    (void)is_chroma;
    enum { FORMAT, WIDTH, HEIGHT, LAYERS, USAGE, FACTS };
    enum { COPY_TO = 2, TEXTURE_BINDING = 4, STORAGE_BINDING = 8, RENDER_ATTACHMENT = 16 };
    uint32_t facts[FACTS] = {0};
    TRY(web_view_texture(gpu->device, handle, level, layer, facts, texture));
    *info = (GpuTextureInfo){.format = (GpuFormat)facts[FORMAT],
                             .width = facts[WIDTH],
                             .height = facts[HEIGHT],
                             .layer_count = facts[LAYERS],
                             .can_be_loaded = facts[USAGE] & TEXTURE_BINDING,
                             .can_be_stored = facts[USAGE] & STORAGE_BINDING,
                             .can_be_drawn = facts[USAGE] & RENDER_ATTACHMENT,
                             .can_be_copied_to = facts[USAGE] & COPY_TO};
    return TENON_OK;
}

void gpu_texture_release(Gpu *gpu, GpuTexture *texture) {
    (void)gpu;
    web_release(texture);
}

// ---- Pipelines

Status gpu_pipeline_create(Gpu *gpu, const char *label, const char *source, GpuLayout layout,
                           GpuPipeline **pipeline) {
    return web_create_pipeline(gpu->device, label, source, layout.kind, layout.binding_count,
                               layout.format, layout.writable, layout.keeps_alpha, pipeline);
}

Status gpu_pipeline_status(const GpuPipeline *pipeline) {
    return web_status(pipeline);
}

void gpu_pipeline_release(Gpu *gpu, GpuPipeline *pipeline) {
    (void)gpu;
    web_release(pipeline);
}

// A browser reports a mapped or destroyed resource as an error of the submit.
Status gpu_check_binding(Gpu *gpu, const GpuBinding *binding, bool may_be_mapped) {
    (void)gpu;
    (void)binding;
    (void)may_be_mapped;
    return TENON_OK;
}

Status gpu_group_create(Gpu *gpu, const GpuPipeline *pipeline, const GpuBinding *bindings,
                        int count, GpuGroup **group) {
    enum { OBJECT, OFFSET, BYTES, NUMBERS };
    double numbers[GPU_MAX_BINDINGS][NUMBERS];
    for (int index = 0; index < count; index++) {
        const GpuBinding *binding = &bindings[index];
        numbers[index][OBJECT] = (double)((uintptr_t)binding->buffer | (uintptr_t)binding->texture);
        numbers[index][OFFSET] = (double)binding->offset;
        numbers[index][BYTES] = (double)binding->bytes;
    }
    return web_create_group(gpu->device, pipeline, numbers[0], count, group);
}

void gpu_group_release(Gpu *gpu, GpuGroup *group) {
    (void)gpu;
    web_release(group);
}

Status gpu_queries_create(Gpu *gpu, uint32_t count, GpuQueries **queries) {
    return web_create_queries(gpu->device, count, queries);
}

void gpu_queries_release(Gpu *gpu, GpuQueries *queries) {
    (void)gpu;
    web_release(queries);
}

// ---- Commands

Status gpu_encoder_create(Gpu *gpu, GpuEncoder **encoder) {
    return web_create_encoder(gpu->device, encoder);
}

void gpu_encoder_free(GpuEncoder *encoder) {
    web_release(encoder);
}

// The package does not record into a page's encoder.
void gpu_encoder_reset(GpuEncoder *encoder, void *hosts) {
    (void)hosts;
    web_reset(encoder);
}

// A browser does its share of the work in the submit, so the provider never asks for these two.
void gpu_seal(GpuEncoder *encoder) {
    (void)encoder;
}

void gpu_append(GpuEncoder *encoder, GpuEncoder *sealed) {
    (void)encoder;
    (void)sealed;
}

Status gpu_flush(GpuEncoder *encoder) {
    return web_flush(encoder);
}

void gpu_dispatch(GpuEncoder *encoder, const GpuWork *work, int count, GpuQueries *queries,
                  uint32_t first) {
    if (queries) {
        web_begin_timed(encoder, queries, first);
    }
    for (const GpuWork *end = work + count; work < end; work++) {
        web_dispatch(encoder, work->pipeline, work->group, work->uniform_offset, work->grid[0],
                     work->grid[1]);
    }
    if (queries) {
        web_end_pass(encoder);
    }
}

void gpu_draw(GpuEncoder *encoder, const GpuWork *work, GpuTexture *target, GpuRectangle area) {
    web_draw(encoder, work->pipeline, work->group, work->uniform_offset, target, area.x, area.y,
             area.width, area.height);
}

void gpu_copy(GpuEncoder *encoder, GpuBinding source, GpuBinding destination) {
    web_copy(encoder, source.buffer, (double)source.offset, destination.buffer,
             (double)destination.offset, (double)source.bytes);
}

void gpu_copy_to_texture(GpuEncoder *encoder, GpuBuffer *source, uint32_t row_bytes,
                         GpuTexture *target, GpuRectangle area) {
    web_copy_to_texture(encoder, source, row_bytes, target, area.x, area.y, area.width,
                        area.height);
}

void gpu_resolve(GpuEncoder *encoder, GpuQueries *queries, uint32_t count, GpuBuffer *destination) {
    web_resolve(encoder, queries, count, destination);
}

// ---- Signals, which arrive between calls of the module

Status gpu_fence(Gpu *gpu, GpuSignal **signal) {
    return web_fence(gpu->device, signal);
}

void gpu_pump(Gpu *gpu) {
    (void)gpu;
}

Status gpu_signal_status(const GpuSignal *signal) {
    return web_status(signal);
}

void gpu_signal_release(GpuSignal *signal) {
    web_release(signal);
}
