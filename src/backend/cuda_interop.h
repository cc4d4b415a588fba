// CUDA services that TensorRT uses, so that both share one stream and one allocator.
#ifndef TENON_BACKEND_CUDA_INTEROP_H
#define TENON_BACKEND_CUDA_INTEROP_H

#include "backend/stream.h"

// Work for a device, given its queue: for CUDA, a CUstream.
typedef Status (*QueueCallback)(void *user, void *queue);

typedef struct CudaGpu {
    int capability; // times ten
    bool is_absent; // the device only compiles
    bool allows_tf32;
} CudaGpu;

typedef struct CudaInterop {
    CudaGpu (*gpu)(const Device *device);
    Status (*enter)(Device *device, QueueCallback callback, void *user); // with the device current
    // The same, as one of the stream's commands. `time` may be NULL.
    Status (*enqueue)(Stream *stream, QueueCallback callback, void *user, KernelTime *time);
    void (*drain)(Device *device); // waits for all commands so far
    void *(*locate)(const Memory *memory);
} CudaInterop;

#endif
