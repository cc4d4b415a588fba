// CUDA services that TensorRT uses, so that both share one stream and one allocator.
#include "providers/cuda/stream.h"

static CudaGpu gpu(const Device *base) {
    const CudaDevice *device = cuda_device(base);
    return (CudaGpu){.capability = device->capability,
                     .is_absent = device->settings.target != 0,
                     .allows_tf32 = device->shared.hardware.allows_tf32};
}

static Status enter(Device *base, QueueCallback callback, void *user) {
    CudaDevice *device = cuda_device(base);
    TRY(cuda_enter(device));
    return cuda_leave(device, callback(user, device->queue));
}

static Status enqueue_entered(Stream *stream, QueueCallback callback, void *user,
                              KernelTime *time) {
    Stamps stamps = {time, 1, stream->used_events};
    stream->is_unfenced = true;
    if (!time) {
        return callback(user, stream->device->queue);
    }
    TRY(stream_stamp(stream));
    TRY(callback(user, stream->device->queue));
    TRY(stream_stamp(stream));
    return LIST_PUSH(&stream->arena, &stream->stamps, stamps) ? TENON_OK : fail_memory();
}

static Status enqueue(Stream *stream, QueueCallback callback, void *user, KernelTime *time) {
    TRY(cuda_enter(stream->device));
    return cuda_leave(stream->device, enqueue_entered(stream, callback, user, time));
}

static void drain(Device *base) {
    CudaDevice *device = cuda_device(base);
    if (cuda_enter(device) == TENON_OK) {
        device->cu.stream_wait(device->queue);
        cuda_leave(device, TENON_OK);
    }
}

const CudaInterop cuda_interop = {gpu, enter, enqueue, drain, cuda_locate};
