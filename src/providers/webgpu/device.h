// The WebGPU provider's device, with its memory, bind groups, pipelines and programs.
#ifndef TENON_PROVIDERS_WEBGPU_DEVICE_H
#define TENON_PROVIDERS_WEBGPU_DEVICE_H

#include <stdatomic.h>

#include "base/os/platform.h"
#include "providers/webgpu/gpu.h"
#include "providers/webgpu/kernels/kernels.h"
#include "providers/webgpu/webgpu_provider.h"

// The step of uniform offsets and of texture rows, on any device.
enum { WEBGPU_ALIGNMENT = 256 };

typedef struct Counters {
    atomic_uint_least64_t device_bytes;
    atomic_uint_least64_t peak_device_bytes;
    atomic_uint_least64_t staging_bytes;
    atomic_uint_least64_t uploaded_bytes;
    atomic_uint_least64_t downloaded_bytes;
    atomic_uint_least64_t buffers;
    atomic_uint_least64_t pipelines;
    atomic_uint_least64_t groups;
} Counters;

typedef struct WebDevice {
    Device base;
    Gpu *gpu;
    Hardware hardware;
    Arena arena;      // the settings' strings
    const char *dump; // a folder, or NULL
    bool is_debugged;
    Counters counters;
    atomic_uint_least64_t next_serial;
    atomic_size_t unflushed_bytes; // written to the queue, and so still held in host memory

    Mutex mutex;     // guards the tables, and each memory's list of groups
    Table pipelines; // by form
    Table groups;    // by the serials of their memories
} WebDevice;

static inline WebDevice *web_device(const Device *device) {
    return (WebDevice *)device;
}

// ---- Memory (memory.c)

typedef struct Image Image;

// A range of a buffer, or an image in a texture.
struct Memory {
    GpuBinding binding;
    unsigned usage;
    bool is_hosts;
    atomic_bool stays_unmapped;
    WebDevice *device;
    uint64_t serial;
    Image *image;
    Hash *groups; // the keys of the bind groups that it is in, or once was
    size_t group_count;
    size_t group_capacity;
};

Memory *memory_header(WebDevice *device); // NULL when the host's memory runs out
Status memory_make(WebDevice *device, const char *label, unsigned usage, size_t bytes,
                   Memory **memory);

// Replaces `memory`, which may be NULL, if it is too small. Its contents are then lost.
Status memory_reserve(WebDevice *device, const char *label, unsigned usage, size_t bytes,
                      Memory **memory);

Status web_memory_create(Device *device, size_t bytes, const void *contents, Memory **memory);
void web_memory_free(Device *device, Memory *memory);
Footprint web_memory_footprint(const Memory *memory);

// Fails for a host's memory that is mapped or destroyed, where that would abort a submit.
Status memory_check_usable(Memory *memory);

// Submits what has been written to the queue, so that the host memory which holds it can go.
Status memory_flush_writes(WebDevice *device);

// ---- Bind groups (groups.c)

// The cached group of these memories, of which the first holds `uniform_bytes` at a time. It lives
// until one of them is freed. Each memory is bound from its offset on; `offsets` may be NULL.
Status group_get(WebDevice *device, const GpuPipeline *pipeline, Memory *const *memories,
                 const size_t *offsets, int count, uint32_t uniform_bytes, GpuGroup **group);
void groups_forget(WebDevice *device, Memory *memory);

// ---- Pipelines (pipelines.c), which live as long as the device

typedef struct Recipe {
    Hash key;
    const char *name;
    GpuLayout layout;
    Text source;
    const Kernel *kernel; // for its error message; or NULL
    GpuPipeline *pipeline;
} Recipe;

const GpuPipeline *pipeline_find(WebDevice *device, Hash key);

// Compiles them, side by side if the device allows, for pipeline_find. After a failure, `culprit`
// is the one that it came from.
Status pipelines_compile(WebDevice *device, Recipe *recipes, int count, tenon_progress progress,
                         void *user, const Recipe **culprit);
void pipelines_free(WebDevice *device);

// ---- Programs (program.c)

typedef struct Launch {
    Hash key;
    GpuWork work; // without its group
    uint32_t uniform_bytes;
    int buffer_count;
    int buffers[GPU_MAX_BINDINGS - 1]; // the written one first
} Launch;

typedef struct Routine {
    const char *name;
    bool is_mirror;
    int launch_count;
    Launch launches[MAX_LAUNCHES];
} Routine;

// A stream keeps the literals and then the uniforms in one buffer.
struct Program {
    const Schedule *schedule;
    uint64_t serial;
    Routine *routines; // one per kernel
    int launch_count;
    size_t uniform_start;
    Text uniforms;
    atomic_bool is_ready; // all its pipelines have compiled
};

Status program_compile(Device *device, const Schedule *schedule, tenon_progress progress,
                       void *user, Program **program);
Status program_status(Device *device, const Program *program);
void program_free(Device *device, Program *program);

#endif
