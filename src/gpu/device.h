// What the devices of WebGPU and CUDA have in common: their counters and their compiled kernels.
#ifndef TENON_GPU_DEVICE_H
#define TENON_GPU_DEVICE_H

#include <stdatomic.h>

#include "base/os/platform.h"
#include "gpu/kernels/kernels.h"

// For tenon_context_info.
typedef struct Counters {
    atomic_uint_least64_t device_bytes;
    atomic_uint_least64_t peak_device_bytes;
    atomic_uint_least64_t staging_bytes;
    atomic_uint_least64_t uploaded_bytes;
    atomic_uint_least64_t downloaded_bytes;
    atomic_uint_least64_t buffers;
    atomic_uint_least64_t pipelines;
    atomic_uint_least64_t bind_groups; // CUDA counts its graphs here
} Counters;

// A kernel's source on its way to becoming a pipeline: a GpuPipeline, or a CUDA module.
typedef struct Recipe {
    Hash key;
    const char *name;
    const Kernel *kernel; // for its error message; NULL if it is in no schedule
    int buffer_count;
    uint32_t writable;  // a bit for each of those buffers
    const void *layout; // the provider's own, where `kernel` is NULL
    Text source;
    Text binary;    // from `compile` to `load`
    bool is_cached; // `compile` found the binary on the disk
    void *pipeline;
} Recipe;

// How a provider turns shaders into pipelines.
typedef struct ShaderBackend {
    const char *suffix;    // of a dumped source's file
    size_t word_alignment; // of each launch's uniforms in Program.uniforms: up to 256 bytes
    int64_t most_groups;
    bool errors_stray; // among kernels compiled side by side, an error may reach the wrong one

    // Optional. Marks the uniforms that stay arguments, while the others are printed as constants,
    // and returns the hash of all that decides the source.
    Hash (*choose_arguments)(const Shader *shader, bool *is_argument);

    // One of these two sets the recipe's pipeline. The first runs on any of the pool's threads; the
    // second is optional, and follows on the calling thread.
    Status (*compile)(Device *device, Recipe *recipe);
    Status (*load)(Device *device, Recipe *recipe);
    void (*release)(Device *device, void *pipeline);
} ShaderBackend;

// The first member of both providers' own devices.
typedef struct ShaderDevice {
    Device base;
    const ShaderBackend *backend;
    Hardware hardware;
    int most_buffers;       // of one launch
    bool compiles_serially; // on the calling thread
    const char *dump;       // a folder for the sources, or NULL
    Arena arena;            // the settings' strings
    Counters counters;
    atomic_uint_least64_t next_serial;

    Mutex mutex;     // guards this table, and the provider's own
    Table pipelines; // by their recipes' keys; they live as long as the device
} ShaderDevice;

static inline ShaderDevice *shader_device(const Device *device) {
    return (ShaderDevice *)device;
}

// `device` is zeroed.
void shader_device_init(ShaderDevice *device, const Provider *provider,
                        const ShaderBackend *backend, const Dialect *dialect, Pool *pool);
void shader_device_free(ShaderDevice *device); // after pipelines_free; it frees `device` too

// As Provider.describe.
void shader_device_describe(Device *device, tenon_context_info *info);

// Counts a new buffer of the device's own memory.
void counters_add_buffer(Counters *counters, size_t bytes);

// ---- Pipelines (pipelines.c)

void *pipeline_find(ShaderDevice *device, Hash key);

// Compiles the recipes for pipeline_find. After a failure, `culprit` is the recipe that it came
// from, or NULL if that is not known.
Status pipelines_compile(ShaderDevice *device, Recipe *recipes, int count, Progress progress,
                         const Recipe **culprit);
void pipelines_free(ShaderDevice *device);

#endif
