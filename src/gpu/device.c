// The life and the counters of the part that WebGPU's and CUDA's devices share.
#include "gpu/device.h"

void shader_device_init(ShaderDevice *device, const Provider *provider,
                        const ShaderBackend *backend, const Dialect *dialect, Pool *pool) {
    device->base.provider = provider;
    device->base.pool = pool;
    device->backend = backend;
    device->hardware.dialect = dialect;
    device->hardware.capabilities = &device->base.capabilities;
    device->hardware.limits = &device->base.limits;
    mutex_init(&device->mutex);
}

void shader_device_free(ShaderDevice *device) {
    mutex_destroy(&device->mutex);
    arena_free(&device->arena);
    memory_free(device);
}

void shader_device_describe(Device *device, tenon_context_info *info) {
    const Counters *counters = &shader_device(device)->counters;
    info->device_bytes = counters->device_bytes;
    info->peak_device_bytes = counters->peak_device_bytes;
    info->staging_bytes = counters->staging_bytes;
    info->uploaded_bytes = counters->uploaded_bytes;
    info->downloaded_bytes = counters->downloaded_bytes;
    info->buffers_created = counters->buffers;
    info->pipelines_created = counters->pipelines;
    info->bind_groups_created = counters->bind_groups;
}

void counters_add_buffer(Counters *counters, size_t bytes) {
    uint_least64_t held = atomic_fetch_add(&counters->device_bytes, bytes) + bytes;
    uint_least64_t peak = counters->peak_device_bytes;
    while (peak < held &&
           !atomic_compare_exchange_weak(&counters->peak_device_bytes, &peak, held)) {
    }
    counters->buffers++;
}
