// What a provider implements: a few small tables of calls. Calls on one device may come from
// several threads.
#ifndef TENON_BACKEND_PROVIDER_H
#define TENON_BACKEND_PROVIDER_H

#include "backend/memory.h"
#include "backend/stream.h"

typedef struct DeviceOptions {
    const char *settings; // as in tenon_context_options, and never NULL
    Pool *pool;
    const void *imported; // the host application's device, as the provider describes it; or NULL
    bool is_default;      // for a default context, which sessions share
} DeviceOptions;

struct Provider {
    const char *name;
    bool is_host;       // its Memory is host memory, so it has no `memory` calls
    bool shares_layers; // it heeds Execution.layer

    Status (*open)(const DeviceOptions *options, Device **device);
    void (*close)(Device *device);
    void (*describe)(Device *device, tenon_context_info *info); // fills the counters; optional
    // NULL if it takes the node, else the reason, as a string literal. A delegate has its own.
    const char *(*declines)(const Device *device, const Node *node);

    // It has exactly one of these three.
    const KernelCompiler *kernel_compiler;
    const GraphCompiler *graph_compiler;
    const Delegate *delegate;

    const ProgramCalls *program;
    const MemoryCalls *memory;
    const StreamCalls *stream;   // a delegate has only `execute`, which gets a stream of its base's
    const RecordCalls *recorder; // optional
    const struct CudaInterop *interop; // optional
};

#endif
