// The device layer: all that the provider asks of a WebGPU implementation. Any thread may call it,
// but an encoder belongs to one at a time. No call waits for the device, except gpu_close.
#ifndef TENON_PROVIDERS_WEBGPU_GPU_H
#define TENON_PROVIDERS_WEBGPU_GPU_H

#include "backend/capabilities.h"
#include "base/error.h"
#include "base/os/platform.h"
#include "base/pool.h"
#include "tenon/webgpu.h"

typedef struct Gpu Gpu;
typedef struct GpuBuffer GpuBuffer;
typedef struct GpuTexture GpuTexture;
typedef struct GpuPipeline GpuPipeline;
typedef struct GpuGroup GpuGroup;
typedef struct GpuQueries GpuQueries;
typedef struct GpuEncoder GpuEncoder;
typedef struct GpuSignal GpuSignal;

// ---- Devices

// The C library has two device layers: one over webgpu.h, and a plug-in over the wgpu crate.
typedef enum GpuImplementation { GPU_AUTOMATIC, GPU_NATIVE, GPU_PLUGIN } GpuImplementation;

typedef struct GpuOptions {
    const char *library; // or NULL for the usual places
    bool is_plain;       // no features, default limits, and the implementation's bounds checks
    bool saves_power;
    _Atomic bool *is_lost; // set when the device is found to be lost
    GpuImplementation implementation;
    bool is_default;            // for a default context, which prefers the plug-in
    Capabilities *capabilities; // zeroed; receives what the device was opened with
} GpuOptions;

typedef struct GpuInfo {
    char name[160];
    bool is_imported;
    bool is_software;
    bool is_discrete;
    bool has_timestamps;
    double tick_ns;
    uint32_t storage_buffers; // per kernel
    uint32_t storage_alignment;
    uint32_t shared_bytes;
    uint64_t buffer_bytes;      // that can be made and bound
    const char *implementation; // its name, or NULL
} GpuInfo;

// Addresses in a shader have 32 bits.
#define GPU_WISHED_LIMITS                                                                          \
    ((tenon_webgpu_wishes){.max_storage_buffers_per_shader_stage = GPU_MAX_BINDINGS - 1,           \
                           .max_compute_workgroup_storage_size = 48 * 1024,                        \
                           .max_storage_buffer_binding_size = INT32_MAX - 255,                     \
                           .max_buffer_size = INT32_MAX - 255})

// NVIDIA's driver does not bear being unloaded with each device and loaded again. Each load uses up
// static TLS, and the thirtieth fails; and where CUDA has kept its compiler loaded, that crashes.
static inline void gpu_pin_driver(void) {
    library_pin("libnvidia-tls");
    library_pin("libGLX_nvidia");
    library_pin("libEGL_nvidia");
}

// On the host's device, or on one of our own if `host` is NULL.
Status gpu_open(const tenon_webgpu_device *host, const GpuOptions *options, Gpu **gpu);
void gpu_close(Gpu *gpu);
const GpuInfo *gpu_info(const Gpu *gpu);
tenon_webgpu_device gpu_handles(const Gpu *gpu); // all NULL if it has none to share
tenon_webgpu_wishes gpu_wishes(void);
Status gpu_probe(Gpu *gpu); // fails if the device has been lost

// ---- Buffers. They, and all objects below, may be released while commands still use them.

// WebGPU's own numbers.
enum {
    GPU_MAP_READ = 1,
    GPU_MAP_WRITE = 2,
    GPU_COPY_FROM = 4,
    GPU_COPY_TO = 8,
    GPU_UNIFORM = 64,
    GPU_STORAGE = 128,
    GPU_QUERY_RESOLVE = 512
};

// One with GPU_MAP_WRITE starts out mapped.
Status gpu_buffer_create(Gpu *gpu, const char *label, unsigned usage, size_t bytes,
                         GpuBuffer **buffer);

// Adds a reference to a host's buffer, and describes it.
GpuBuffer *gpu_buffer_adopt(Gpu *gpu, void *handle, unsigned *usage, uint64_t *bytes);
void *gpu_buffer_handle(GpuBuffer *buffer);
void gpu_buffer_release(Gpu *gpu, GpuBuffer *buffer);

// It takes effect before the next submit, whoever makes that. Sizes are multiples of 4.
Status gpu_buffer_write(Gpu *gpu, GpuBuffer *buffer, size_t offset, const void *data, size_t bytes);

// Mapping takes three steps: ask, see the signal, and copy.
Status gpu_buffer_map(Gpu *gpu, GpuBuffer *buffer, unsigned mode, size_t bytes, GpuSignal **signal);
Status gpu_buffer_put(Gpu *gpu, GpuBuffer *buffer, const void *source, size_t bytes, Pool *pool);
Status gpu_buffer_get(Gpu *gpu, GpuBuffer *buffer, void *destination, size_t bytes, Pool *pool);
Status gpu_buffer_unmap(Gpu *gpu, GpuBuffer *buffer);

// ---- Textures

typedef enum GpuFormat {
    GPU_RGBA8,
    GPU_RGBA8_SRGB,
    GPU_BGRA8,
    GPU_BGRA8_SRGB,
    GPU_RGBA16_FLOAT,
    GPU_R32_FLOAT,
    GPU_R8,
    GPU_RG8,
    GPU_R16,
    GPU_RG16,
    GPU_R16_UINT,
    GPU_RG16_UINT,
    GPU_R16_FLOAT,
    GPU_RG16_FLOAT,
    GPU_RGBA32_FLOAT,
    GPU_RGB10A2,
    GPU_RG11B10_FLOAT,
    GPU_DEPTH16,
    GPU_DEPTH24,
    GPU_DEPTH24_STENCIL,
    GPU_DEPTH32,
    GPU_DEPTH32_STENCIL,
    GPU_EXTERNAL, // a browser's video frame
    GPU_FORMAT_COUNT
} GpuFormat;

typedef struct GpuTextureInfo {
    GpuFormat format;
    uint32_t width; // of the mip level
    uint32_t height;
    uint32_t layer_count;
    bool can_be_loaded;
    bool can_be_stored;
    bool can_be_drawn;
    bool can_be_copied_to;
} GpuTextureInfo;

typedef struct GpuRectangle {
    uint32_t x;
    uint32_t y;
    uint32_t width;
    uint32_t height;
} GpuRectangle;

// One level and layer of a host's texture, to which it adds a reference; of a depth format, only
// the depth. If the texture has two planes, which only the wgpu crate's can, `is_chroma` picks one.
Status gpu_texture_adopt(Gpu *gpu, void *handle, uint32_t level, uint32_t layer, bool is_chroma,
                         GpuTextureInfo *info, GpuTexture **texture);
void gpu_texture_release(Gpu *gpu, GpuTexture *texture);

// ---- Pipelines. Binding 0 is a uniform buffer with a dynamic offset.

typedef enum GpuPipelineKind {
    GPU_COMPUTE,       // the rest are buffers
    GPU_LOAD_TEXTURE,  // 2 and any later ones are textures
    GPU_STORE_TEXTURE, // 1 is a storage texture
    GPU_DRAW_TEXTURE   // the entry points are `corner` and `main`
} GpuPipelineKind;

enum { GPU_MAX_BINDINGS = 16 };

typedef struct GpuLayout {
    GpuPipelineKind kind;
    int binding_count; // the uniforms included
    GpuFormat format;  // of the textures
    uint32_t writable; // a bit for each binding of a buffer that is not read-only
    bool keeps_alpha;  // drawing leaves it as it is
} GpuLayout;

// If one of several calls made side by side fails, none of their pipelines may be used.
Status gpu_pipeline_create(Gpu *gpu, const char *label, const char *source, GpuLayout layout,
                           GpuPipeline **pipeline);
Status gpu_pipeline_status(const GpuPipeline *pipeline); // TENON_PENDING while it compiles
void gpu_pipeline_release(Gpu *gpu, GpuPipeline *pipeline);

// A range of a buffer, or else a texture.
typedef struct GpuBinding {
    GpuBuffer *buffer;
    uint64_t offset;
    uint64_t bytes;
    GpuTexture *texture;
} GpuBinding;

// Fails for a host's buffer or texture that is mapped or destroyed, if a submit that used it would
// abort the process. Other implementations report that as an error of the submit.
Status gpu_check_binding(Gpu *gpu, const GpuBinding *binding, bool may_be_mapped);

// It serves every pipeline with the same layout.
Status gpu_group_create(Gpu *gpu, const GpuPipeline *pipeline, const GpuBinding *bindings,
                        int count, GpuGroup **group);
void gpu_group_release(Gpu *gpu, GpuGroup *group);

Status gpu_queries_create(Gpu *gpu, uint32_t count, GpuQueries **queries);
void gpu_queries_release(Gpu *gpu, GpuQueries *queries);

// ---- Commands. Their errors come from the flush.

Status gpu_encoder_create(Gpu *gpu, GpuEncoder **encoder);
void gpu_encoder_free(GpuEncoder *encoder);

// Drops the commands that were not flushed. Later ones go into the host's encoder, if one is given.
void gpu_encoder_reset(GpuEncoder *encoder, void *hosts);

// Submits the commands, even if there are none; or leaves the host's encoder with no pass open.
Status gpu_flush(GpuEncoder *encoder);

// The first does the host's share of a flush ahead of time, and the second moves those commands to
// the end of an encoder that is about to be flushed. Only the layer over the wgpu crate gains by
// that, and no other is asked.
void gpu_seal(GpuEncoder *encoder);
void gpu_append(GpuEncoder *encoder, GpuEncoder *sealed);

typedef struct GpuWork {
    const GpuPipeline *pipeline;
    GpuGroup *group;
    uint32_t uniform_offset;
    uint32_t grid[2];
} GpuWork;

// With `queries`, query `first` gets the time before all the work, and the next the time after.
void gpu_dispatch(GpuEncoder *encoder, const GpuWork *work, int count, GpuQueries *queries,
                  uint32_t first);
void gpu_draw(GpuEncoder *encoder, const GpuWork *work, GpuTexture *target, GpuRectangle area);
void gpu_copy(GpuEncoder *encoder, GpuBinding source, GpuBinding destination); // source.bytes
void gpu_copy_to_texture(GpuEncoder *encoder, GpuBuffer *source, uint32_t row_bytes,
                         GpuTexture *target, GpuRectangle area);
void gpu_resolve(GpuEncoder *encoder, GpuQueries *queries, uint32_t count, GpuBuffer *destination);

// ---- Signals

Status gpu_fence(Gpu *gpu, GpuSignal **signal);    // for all work submitted so far
void gpu_pump(Gpu *gpu);                           // lets signals arrive
Status gpu_signal_status(const GpuSignal *signal); // TENON_PENDING until it has
void gpu_signal_release(GpuSignal *signal);

#endif
