// A schedule compiled into launches of generated kernels, for WebGPU and CUDA.
#ifndef TENON_GPU_PROGRAM_H
#define TENON_GPU_PROGRAM_H

#include "gpu/device.h"

typedef struct Launch {
    Hash key;
    const void *pipeline;
    uint32_t groups;
    uint32_t threads;
    int *buffers; // a written one first
    int buffer_count;
    uint32_t writable;       // a bit for each of them
    uint32_t uniform_offset; // within Program.uniforms
    uint32_t uniform_bytes;
} Launch;

// What one kernel of the schedule becomes: maybe a library's call, and then launches of our own.
typedef struct Routine {
    const char *name;
    bool is_mirror;
    const struct Call *call; // CUDA's; see its library.h
    int launch_count;
    Launch *launches;
} Routine;

struct Program {
    Arena arena;
    const Schedule *schedule;
    uint64_t serial;
    Routine *routines; // one for each kernel
    int dispatch_count;
    Text uniforms;
    _Atomic UnitUse unit_use; // of WebGPU's matrix units
    atomic_bool is_ready;     // for ProgramCalls.status: all its pipelines have compiled
};

// Offers each kernel to a vendor's library. If that takes it, `offer` sets the routine's call and
// name, and sets the job's kernel to what is left to do, or to NULL.
typedef struct Offload {
    Status (*offer)(void *user, Program *program, Job *job, Routine *routine);
    void *user;
    // Asked once all kernels are translated. It may set the job to another program's kernel, whose
    // pipelines then compile beside these.
    void (*add_companion)(void *user, const Program *program, Job *job);
} Offload;

// As KernelCompiler.compile. `offload` may be NULL, and so may each of its functions.
Status program_compile(Device *device, const Schedule *schedule, const Offload *offload,
                       Progress progress, Program **program);

// As in ProgramCalls.
void program_free(Device *device, Program *program);
const char *program_kernel_name(const Program *program, int kernel);
int program_dispatch_count(const Program *program);

// ---- Running

// The memory behind a schedule's buffers in one execution.
typedef struct Bindings {
    const Execution *execution;
    Memory *const *inputs;
    Memory *const *outputs;
    Memory *const *blocks;
    Memory *literals;
} Bindings;

// The memory of a kernel's buffer, and the offset in bytes from which it is bound.
Memory *bound_memory(const Bindings *bindings, const Kernel *kernel, int buffer);
size_t bound_offset(const Bindings *bindings, int buffer);

// How many of a kernel's launches must run: none for a copy whose output is already in place.
int launches_needed(const Bindings *bindings, int kernel);

#endif
