// The whole contract between the runtime and a provider. Only `poll` may wait for a device, and
// only when it is asked to. Calls on one device may come from several threads; a stream is used by
// one thread at a time.
#ifndef TENON_BACKEND_PROVIDER_H
#define TENON_BACKEND_PROVIDER_H

#include "base/pool.h"
#include "ir/schedule.h"

typedef struct Provider Provider;
typedef struct Program Program; // a schedule, compiled; immutable, and shared by streams
typedef struct Stream Stream;   // the scratch memory and the commands of one run at a time

// What the passes must respect.
typedef struct Limits {
    int operands;           // the buffers that one kernel may read
    size_t buffer_bytes;    // of a tensor, and of a scratch block
    bool separates_writes;  // a kernel may not write to a scratch block that it reads
    bool prefers_recompute; // cheap arithmetic under a broadcast beats one more kernel
    bool decodes_ahead;     // no kernel decodes weights, so the host does, however much they grow
    int gemv_rows;        // the most of a product that is to be marked Matmul.is_gemv
} Limits;

// The size of a new buffer, or of one that has been outgrown: with room to spare, so that this is
// rare.
static inline size_t grown_capacity(size_t old, size_t needed, const Limits *limits) {
    enum { LEAST_CAPACITY = 4096 };
    size_t roomy = old ? old + old / 2 : LEAST_CAPACITY;
    roomy = roomy < limits->buffer_bytes ? roomy : limits->buffer_bytes;
    return roomy > needed ? roomy : needed;
}

// The first member of each provider's own device.
typedef struct Device {
    const Provider *provider;
    Pool *pool; // the context's threads
    Limits limits;
    char name[160];
    bool is_software;
    bool has_timestamps;
    _Atomic bool is_lost;
} Device;

typedef struct KernelTime {
    uint64_t start_ns; // on clock_ns's scale, as nearly as the device allows
    uint64_t end_ns;
} KernelTime;

// Where a turn's error word lies in its memory. WebGPU binds at multiples of 256 bytes.
static inline size_t error_word_offset(int turn) {
    return (size_t)turn * 256;
}

typedef struct Execution {
    const Program *program;
    Memory *const *inputs;
    Memory *const *outputs;
    // On a device, if the schedule has checks: kernels raise the turn's word in it to their code.
    Memory *error_words;
    KernelTime *times; // one per kernel, filled by the time that `poll` gives TENON_OK; or NULL
    // One program may serve many layers, each with weights of its own.
    int turn;
    int slot;       // a small number, shared by no two programs among executions that continue
    bool continues; // another follows on this stream, and all their memory is held until the last
} Execution;

// A partition as its primitives, unfused. It is valid only during the call that receives it.
typedef struct Primitives {
    Values nodes;  // each after its inputs. The folded ones and `inputs` are the leaves.
    Values inputs; // in an execution's order; so are the outputs
    Values outputs;
    const void *scope; // within which a weight's hash stands for its elements
    // Computes a folded node, row-major.
    Status (*evaluate)(void *evaluator, Value node, void *destination);
    void *evaluator;
} Primitives;

// Where memory lies. Footprints of different spaces, such as two buffers, never overlap.
typedef struct Footprint {
    uintptr_t space;
    uint64_t start;
    uint64_t bytes;
} Footprint;

// Of memory that overlaps only itself.
static inline Footprint footprint_apart(const Memory *memory) {
    return (Footprint){(uintptr_t)memory, 0, 1};
}

// Work for a device, given its queue: for CUDA, a CUstream.
typedef Status (*QueueCallback)(void *user, void *queue);

typedef struct CudaGpu {
    int capability; // times ten
    bool is_absent; // the device only compiles
    bool allows_tf32;
} CudaGpu;

// What a provider lends to one that stands on it, and so shares its memory and its streams.
typedef struct CudaInterop {
    CudaGpu (*card)(const Device *device);
    Status (*enter)(Device *device, QueueCallback callback, void *user); // with the device current
    // The same, as one of the stream's commands. `time` may be NULL.
    Status (*enqueue)(Stream *stream, QueueCallback callback, void *user, KernelTime *time);
    void (*drain)(Device *device); // waits for all commands so far
    void *(*locate)(const Memory *memory);
} CudaInterop;

struct OnnxNode;
struct OnnxPart;

struct Provider {
    const char *name;
    bool is_host; // its Memory is host memory, so it needs none of the calls marked "device only"
    bool shares_layers; // it heeds Execution.turn

    // `settings` is as in tenon_context_options, and never NULL.
    Status (*open)(const char *settings, Pool *pool, Device **device);
    void (*close)(Device *device);
    void (*describe)(Device *device, tenon_context_info *info); // fills the counters; optional

    // NULL if it takes the node, else the reason, as a string literal.
    const char *(*declines)(const Device *device, const Node *node);

    // For a matmul or a convolution: its second input rearranged as the kernel wants it, built
    // with ir/build.h, or NULL to leave it. A constant's packed form is made once and cached. But a
    // map is not stored: it becomes the kernel's prologue, so that quantised weights stay narrow.
    Value (*pack)(const Device *device, const Node *node);

    // Optional, and asked before `pack`: other inputs altogether, such as the quantised ones behind
    // the node's own. Returns how many, at most MAX_KERNEL_INPUTS, or 0 to leave it to `pack`.
    int (*pack_inputs)(const Device *device, const Node *node, Value *inputs);

    // Scratch bytes that would speed a kernel up, at most `budget`. Optional.
    size_t (*workspace_bytes)(const Device *device, const Kernel *kernel, size_t budget);

    // The schedule outlives the program. `progress` may be NULL.
    Status (*compile)(Device *device, const Schedule *schedule, tenon_progress progress, void *user,
                      Program **program);
    // In place of `pack` and `compile`, for a device with a compiler of its own. The program counts
    // as one kernel. `*weight_bytes` receives the size of the weights that it has copied.
    Status (*translate)(Device *device, const Primitives *primitives, Program **program,
                        size_t *weight_bytes);
    // TENON_PENDING while it still compiles. Optional.
    Status (*program_status)(Device *device, const Program *program);
    void (*program_free)(Device *device, Program *program);
    const char *(*kernel_name)(const Program *program, int kernel);
    int (*dispatch_count)(const Program *program);

    // Device only. `contents` may be NULL. Memory may be freed while submitted work still uses it.
    Status (*memory_create)(Device *device, size_t bytes, const void *contents, Memory **memory);
    // In its place, for a device whose memory has a type and a shape. Such memory is never shelved,
    // and has no room to grow.
    Status (*memory_create_typed)(Device *device, Type type, const Shape *shape, Memory **memory);
    void (*memory_free)(Device *device, Memory *memory);
    // For a device that wraps ranges of the host application's memory.
    Footprint (*memory_footprint)(const Memory *memory);

    // Optional. Host memory that `upload` and `download` use in place, and so go on using after
    // they return or are abandoned. Freeing it waits for that.
    Status (*pinned_create)(Device *device, size_t bytes, void **memory);
    void (*pinned_free)(Device *device, void *memory);

    Status (*stream_create)(Device *device, Stream **stream);
    void (*stream_free)(Stream *stream);

    // Commands take effect in the order given. When `execute` returns, unless it `continues`, work
    // that any stream starts later comes after it.
    Status (*execute)(Stream *stream, const Execution *execution);

    // Device only. `upload` has read its source when it returns; `download` writes its destination
    // inside a later `poll`, which gives TENON_OK once all commands so far are complete.
    Status (*upload)(Stream *stream, Memory *memory, const void *source, size_t bytes);
    Status (*download)(Stream *stream, Memory *memory, void *destination, size_t bytes);
    Status (*poll)(Stream *stream, bool wait);

    // Device only. Forgets unfinished downloads and times, so that their destinations may go.
    void (*abandon)(Stream *stream);

    // Optional. Until it is called again with NULL, commands go into an encoder of the host's and
    // nothing is submitted. That second call says that the host has submitted them.
    Status (*record)(Stream *stream, void *encoder);
    Status (*flush)(Stream *stream); // with `record`: leaves the host's encoder ready for the host
    // With `record`: what `execute` and `download` would refuse. Memory yet to be made is NULL.
    Status (*check_execution)(const Execution *execution);
    Status (*check_download)(const Memory *memory);

    const CudaInterop *interop; // optional

    // A delegate takes ONNX nodes rather than primitives, and stands on the provider of this name.
    // Besides what follows, it has only `open`, `close`, the calls on a program, and `execute`,
    // which is given a stream of the base's.
    const char *base_name;
    Status (*stand)(Device *device, Device *base); // after `open`
    // As `declines`; it is asked with the type of each of the node's tensors.
    const char *(*declines_operator)(const struct OnnxNode *node, Type type);
    // Both give TENON_ERROR_UNSUPPORTED for a part that it cannot run, after telling the part of
    // the nodes at fault if it knows them.
    Status (*examine)(Device *device, const struct OnnxPart *part);
    Status (*claim)(Device *device, const struct OnnxPart *part, tenon_progress progress,
                    void *user, Program **program);
};

#endif
