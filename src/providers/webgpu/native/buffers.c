// Buffers, their mapping, and the signals that say when the device has got somewhere.
#include <stdio.h>
#include <string.h>

#include "base/uncached.h"
#include "providers/webgpu/native/native.h"

// For its first buffer that is only mapped to be read, wgpu pins 64 MiB of the host's memory. One
// that may be written too lies in the GPU's, from which this much is read in a few microseconds.
enum { MOST_READ_IN_PLACE = 4096 };

Status native_buffer_create(Gpu *gpu, const char *label, unsigned usage, size_t bytes,
                            GpuBuffer **buffer) {
    char action[64];
    snprintf(action, sizeof action, "the GPU has no room for %zu more bytes", bytes);
    WGPUBufferDescriptor descriptor = {.label = string_view(label),
                                       .usage = usage,
                                       .size = bytes,
                                       .mappedAtCreation = (usage & GPU_MAP_WRITE) != 0};
    if (gpu->reads_in_place && usage & GPU_MAP_READ && bytes <= MOST_READ_IN_PLACE) {
        descriptor.usage |= GPU_MAP_WRITE;
    }
    scope_open(gpu);
    *buffer = (GpuBuffer *)gpu->api.DeviceCreateBuffer(gpu->handles.device, &descriptor);
    Status status = scope_close(gpu, TENON_ERROR_MEMORY, action);
    if (status == TENON_OK && !*buffer) {
        status = fail(TENON_ERROR_MEMORY, "%s", action);
    }
    if (status != TENON_OK) {
        native_buffer_release(gpu, *buffer);
        *buffer = NULL;
    }
    return status;
}

GpuBuffer *native_buffer_adopt(Gpu *gpu, void *handle, unsigned *usage, uint64_t *bytes) {
    gpu->api.BufferAddRef(handle);
    *usage = (unsigned)gpu->api.BufferGetUsage(handle);
    *bytes = gpu->api.BufferGetSize(handle);
    return handle;
}

void native_buffer_release(Gpu *gpu, GpuBuffer *buffer) {
    if (buffer) {
        gpu->api.BufferRelease((WGPUBuffer)buffer);
    }
}

Status native_buffer_write(Gpu *gpu, GpuBuffer *buffer, size_t offset, const void *data,
                           size_t bytes) {
    scope_open(gpu);
    gpu->api.QueueWriteBuffer(gpu->handles.queue, (WGPUBuffer)buffer, offset, data, bytes);
    return scope_close(gpu, TENON_ERROR_DEVICE, "data cannot be written to the GPU");
}

// wgpu-native has no call that tells a buffer's state; wgpuBufferGetMapState aborts. So this makes
// a call that must be refused, and reads why: a misaligned write, or else the cheaper unmapping of
// a buffer that is not mapped. Both look at the buffer's state first.
static Status buffer_check(Gpu *gpu, WGPUBuffer buffer, bool may_be_mapped) {
    static const uint32_t word = 0;
    char message[ERROR_CAPACITY];
    scope_open(gpu);
    if (may_be_mapped) {
        gpu->api.QueueWriteBuffer(gpu->handles.queue, buffer, 1, &word, sizeof word);
    } else {
        gpu->api.BufferUnmap(buffer);
    }
    scope_close_refused(gpu, message);
    if (strstr(message, "has been destroyed")) {
        TRY(native_probe(gpu));
        return fail(TENON_ERROR_DEVICE, "a tensor's buffer has been destroyed");
    }
    return strstr(message, "to be unmapped")
               ? fail(TENON_ERROR_DEVICE, "a tensor's buffer is mapped (unmap it before the run)")
               : TENON_OK;
}

Status native_check_binding(Gpu *gpu, const GpuBinding *binding, bool may_be_mapped) {
    if (!is_wgpu_native(gpu)) {
        return TENON_OK;
    }
    return binding->texture ? texture_check(gpu, binding->texture)
                            : buffer_check(gpu, (WGPUBuffer)binding->buffer, may_be_mapped);
}

// ---- Signals. The callback holds one, since it may come on any thread after its owner has left.

struct GpuSignal {
    Gpu *gpu;
    atomic_int holders;
    _Atomic Status status;
};

// The implementation orders a signal's creation before its callback, but ThreadSanitizer cannot
// see that. Both touch this, which shows it the same order.
static atomic_uint handovers;

static GpuSignal *signal_create(Gpu *gpu) {
    GpuSignal *signal = memory_allocate(sizeof *signal);
    if (signal) {
        signal->gpu = gpu;
        atomic_init(&signal->holders, 2);
        atomic_init(&signal->status, TENON_PENDING);
        gpu->holders++;
        handovers++;
    }
    return signal;
}

static void signal_arrive(GpuSignal *signal, bool is_success) {
    (void)atomic_load(&handovers);
    signal->status = is_success ? TENON_OK : TENON_ERROR_DEVICE;
    Gpu *gpu = signal->gpu;
    native_signal_release(signal);
    native_let_go(gpu);
}

static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *signal,
                      void *unused) {
    (void)message;
    (void)unused;
    signal_arrive(signal, status == WGPUMapAsyncStatus_Success);
}

static void on_done(WGPUQueueWorkDoneStatus status, WGPUStringView message, void *signal,
                    void *unused) {
    (void)message;
    (void)unused;
    signal_arrive(signal, status == WGPUQueueWorkDoneStatus_Success);
}

Status native_fence(Gpu *gpu, GpuSignal **signal) {
    *signal = signal_create(gpu);
    if (!*signal) {
        return fail_memory();
    }
    gpu->api.QueueOnSubmittedWorkDone(
        gpu->handles.queue,
        (WGPUQueueWorkDoneCallbackInfo){
            .mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_done, .userdata1 = *signal});
    return TENON_OK;
}

void native_pump(Gpu *gpu) {
    gpu->api.InstanceProcessEvents(gpu->handles.instance);
}

Status native_signal_status(const GpuSignal *signal) {
    Status status = signal->status;
    if (status == TENON_ERROR_DEVICE) {
        TRY(native_probe(signal->gpu));
        return fail(status, "the GPU did not finish its work");
    }
    return status == TENON_OK ? check_not_lost(signal->gpu) : status; // it calls all its work done
}

void native_signal_release(GpuSignal *signal) {
    if (signal && --signal->holders == 0) {
        memory_free(signal);
    }
}

// ---- Mapping

Status native_buffer_map(Gpu *gpu, GpuBuffer *buffer, unsigned mode, size_t bytes,
                         GpuSignal **signal) {
    *signal = signal_create(gpu);
    if (!*signal) {
        return fail_memory();
    }
    scope_open(gpu);
    gpu->api.BufferMapAsync((WGPUBuffer)buffer, mode, 0, bytes,
                            (WGPUBufferMapCallbackInfo){.mode = WGPUCallbackMode_AllowSpontaneous,
                                                        .callback = on_mapped,
                                                        .userdata1 = *signal});
    Status status = scope_close(gpu, TENON_ERROR_DEVICE, "a buffer cannot be mapped");
    if (status != TENON_OK) {
        native_signal_release(*signal);
        *signal = NULL;
    }
    return status;
}

static Status copy_mapped(Pool *pool, void *destination, const void *source, size_t bytes) {
    if (!destination || !source) {
        return fail(TENON_ERROR_DEVICE, "a mapped buffer has no memory");
    }
    pool_copy(pool, destination, source, bytes);
    return TENON_OK;
}

Status native_buffer_put(Gpu *gpu, GpuBuffer *buffer, const void *source, size_t bytes,
                         Pool *pool) {
    TRY(native_probe(gpu)); // wgpu-native would abort on a lost device
    size_t whole = (size_t)round_up((int64_t)bytes, sizeof(uint32_t));
    return copy_mapped(pool, gpu->api.BufferGetMappedRange((WGPUBuffer)buffer, 0, whole), source,
                       bytes);
}

Status native_buffer_get(Gpu *gpu, GpuBuffer *buffer, void *destination, size_t bytes, Pool *pool) {
    TRY(native_probe(gpu));
    size_t whole = (size_t)round_up((int64_t)bytes, sizeof(uint32_t));
    const void *source = gpu->api.BufferGetConstMappedRange((WGPUBuffer)buffer, 0, whole);
    if (source && gpu->api.BufferGetUsage((WGPUBuffer)buffer) & GPU_MAP_WRITE) {
        copy_uncached(destination, source, bytes);
        return TENON_OK;
    }
    return copy_mapped(pool, destination, source, bytes);
}

Status native_buffer_unmap(Gpu *gpu, GpuBuffer *buffer) {
    scope_open(gpu);
    gpu->api.BufferUnmap((WGPUBuffer)buffer);
    return scope_close(gpu, TENON_ERROR_DEVICE, "a buffer cannot be unmapped");
}
