// The WebGPU provider's device, with its memory, bind groups, pipelines and programs.
#ifndef TENON_PROVIDERS_WEBGPU_DEVICE_H
#define TENON_PROVIDERS_WEBGPU_DEVICE_H

#include "gpu/program.h"
#include "providers/webgpu/gpu.h"
#include "providers/webgpu/kernels/kernels.h"
#include "providers/webgpu/webgpu_provider.h"

// The step of uniform offsets and of texture rows, on any device.
enum { WEBGPU_ALIGNMENT = 256 };

typedef struct UnitsCheck UnitsCheck;

typedef struct WebDevice {
    union {
        ShaderDevice
            shared;  // its mutex also guards the groups, in each memory too, and `streams_ahead`
        Device base; // the start of `shared`
    };
    Gpu *gpu;
    bool is_debugged;
    bool can_seal;         // see gpu_seal
    bool is_told_of_units; // so `wants_units` is set
    bool wants_units;
    int binding_kib; // a lower limit than the device's on what one binding holds, or 0
    atomic_size_t unflushed_bytes; // written to the queue, and so still held in host memory
    Table groups;                  // by the serials of their memories
    uint64_t group_epoch;          // it grows whenever groups are released
    Stream *streams_ahead;         // those that hold launches for their next run

    Mutex checking; // guards the next two, and programs on matrix units until they are ready
    UnitsCheck *units_check; // while it is under way
    atomic_bool units_are_checked;
} WebDevice;

static inline WebDevice *web_device(const Device *device) {
    return (WebDevice *)device;
}

// ---- Memory (memory.c)

typedef struct Image Image;

// A range of a buffer, an image, or a view of a texture that an image holds. A range that is larger
// than a binding is bound by its pages. Ours then has a buffer for each page, and none in
// `binding`.
struct Memory {
    GpuBinding binding;
    Memory **pages; // each but the last of Limits.buffer_bytes
    size_t page_count;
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

// The page that holds a byte, or the memory itself if it has no pages.
static inline Memory *memory_page(Memory *memory, size_t offset) {
    return memory->pages ? memory->pages[offset / memory->device->base.limits.buffer_bytes]
                         : memory;
}

// Up to `bytes` from `offset` on, as far as they lie in one page.
GpuBinding memory_range(Memory *memory, size_t offset, size_t bytes);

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
// `writable` tells apart the layouts of kernels that bind the same memories but write other ones.
Status group_get(WebDevice *device, const GpuPipeline *pipeline, Memory *const *memories,
                 const size_t *offsets, int count, uint32_t writable, uint32_t uniform_bytes,
                 GpuGroup **group);
void groups_forget(WebDevice *device, Memory *memory);

// Drops all launches that were encoded ahead, which would keep freed memory alive. The mutex is
// held.
void ahead_forget(WebDevice *device);

// ---- Programs (program.c)

extern const ShaderBackend web_backend; // a Recipe's layout is a GpuLayout

Status web_compile(Device *device, const Schedule *schedule, Progress progress, Program **program);
Status web_program_status(Device *device, const Program *program);
Status program_pipelines_status(const Program *program); // TENON_PENDING while any compiles

// ---- The check of the matrix units (units_check.c)

Status units_check(WebDevice *device); // starts it or moves it on; TENON_PENDING until it ends
void units_check_end(WebDevice *device);

// As program_compile. If the program will need the check, that compiles at the same time.
Status units_check_compile_beside(WebDevice *device, const Schedule *schedule, Progress progress,
                                  Program **program);

#endif
