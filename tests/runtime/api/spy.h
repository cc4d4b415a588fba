// A table of WebGPU functions and an allocator that watch what Tenon does, and can make it fail.
#ifndef TENON_TESTS_SPY_H
#define TENON_TESTS_SPY_H

#include "host.h"

// clang-format off
#define SPIED_KINDS(X) \
    X(Instance) X(Adapter) X(Device) X(Queue) X(Buffer) X(Texture) X(TextureView) X(BindGroup) \
    X(BindGroupLayout) X(PipelineLayout) X(ShaderModule) X(ComputePipeline) X(RenderPipeline) \
    X(QuerySet) X(CommandEncoder) X(CommandBuffer) X(ComputePassEncoder) X(RenderPassEncoder)
// clang-format on

typedef enum Kind {
#define X(kind) KIND_##kind,
    SPIED_KINDS(X)
#undef X
        KIND_COUNT
} Kind;

// A countdown does its harm to the call that brings it to zero. At zero it is off.
typedef struct Spy {
    atomic_int created[KIND_COUNT];
    atomic_int held[KIND_COUNT]; // references that Tenon has yet to give back
    atomic_int unlabelled;
    atomic_int submits;
    atomic_int pumps;
    atomic_int stamps_inside_passes;
    atomic_int open_scopes;
    atomic_size_t heap_bytes;

    bool is_standard;    // offers nothing beyond webgpu.h
    const char *missing; // a function that it does not offer
    bool holds_fences;   // submitted work seems unfinished until spy_finish_work
    atomic_int failing_allocation;
    atomic_int failing_buffer;
    atomic_int failing_dispatch;
    atomic_int failing_call; // any that the device can refuse, given arguments that it must
    atomic_int losing_step;  // destroys `device`; a step is a scope, an encoder or a pump
    WGPUDevice device;
    void (*on_allocation)(void *user);
    void *user;
    bool expects_refusals; // wgpu-native never forgets a command buffer that failed to finish
} Spy;

extern Spy spy;
extern const tenon_allocator SPY_ALLOCATOR;

tenon_webgpu_function spy_lookup(void *unused, const char *name);
void spy_finish_work(void);
const char *spy_kind_name(Kind kind);

// Buffers, pipelines and bind groups, made so far.
int spy_lasting_objects(void);

// The objects that wgpu itself counts as alive. Dawn counts none.
size_t objects_alive(WGPUInstance instance);

#endif
