// Device memory: our own, and the host's. Ours comes and goes in the queue's order where the GPU
// allows, so that freeing it waits for nothing.
#include "providers/cuda/device.h"

static Status allocate(CudaDevice *device, Memory *memory, const void *contents, size_t bytes) {
    const Driver *cu = &device->cu;
    int result = device->has_pools
                     ? cu->allocate_in_order(&memory->address, memory->bytes, device->queue)
                     : cu->allocate(&memory->address, memory->bytes);
    memory->address = result ? 0 : memory->address;
    TRY(cuda_check(device, result, "allocate device memory"));
    if (!contents) {
        return TENON_OK;
    }
    // The driver has read memory that is not pinned by the time that it returns.
    device->shared.counters.uploaded_bytes += bytes;
    return cuda_check(device, cu->upload(memory->address, contents, bytes, device->queue),
                      "upload a weight");
}

Status cuda_memory_create(Device *base, size_t bytes, const void *contents, Memory **memory) {
    CudaDevice *device = cuda_device(base);
    *memory = NULL;
    if (bytes > base->limits.buffer_bytes) {
        return fail(TENON_ERROR_UNSUPPORTED,
                    "a tensor of %zu bytes is larger than the %zu that CUDA's kernels address",
                    bytes, base->limits.buffer_bytes);
    }
    Memory *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    made->serial = ++device->shared.next_serial;
    made->bytes = (size_t)round_up(max_i64((int64_t)bytes, 1), CUDA_ALIGNMENT);
    counters_add_buffer(&device->shared.counters, made->bytes);
    Status status = cuda_enter(device);
    if (status == TENON_OK && !device->settings.target) {
        status = cuda_leave(device, allocate(device, made, contents, bytes));
    }
    if (status != TENON_OK) {
        cuda_memory_free(base, made);
        return status;
    }
    *memory = made;
    return TENON_OK;
}

void cuda_memory_free(Device *base, Memory *memory) {
    CudaDevice *device = cuda_device(base);
    if (memory && !memory->is_hosts) {
        device->shared.counters.device_bytes -= memory->bytes;
        if (memory->address) {
            bool is_entered = cuda_enter_to_free(device);
            (void)(device->has_pools ? device->cu.free_in_order(memory->address, device->queue)
                                     : device->cu.free(memory->address));
            cuda_leave_if(device, is_entered);
        }
    }
    memory_free(memory);
}

Footprint cuda_memory_footprint(const Memory *memory) {
    return (Footprint){0, memory->address, memory->bytes};
}

Status cuda_memory_reserve(CudaDevice *device, size_t bytes, Memory **memory) {
    size_t held = *memory ? (*memory)->bytes : 0;
    if (*memory && held >= bytes) {
        return TENON_OK;
    }
    cuda_memory_free(&device->base, *memory);
    return cuda_memory_create(&device->base, grown_capacity(held, bytes, &device->base.limits),
                              NULL, memory);
}

// ---- Host memory that the GPU reads and writes directly

static Hash key_of(const void *memory) {
    Hash key = {0};
    hash_word(&key, (uintptr_t)memory);
    return key;
}

Status cuda_pinned_create(Device *base, size_t bytes, void **memory) {
    CudaDevice *device = cuda_device(base);
    if (device->settings.target) {
        return fail(TENON_ERROR_UNAVAILABLE, "with the setting cuda.target, CUDA only compiles");
    }
    TRY(cuda_enter(device));
    TRY(cuda_leave(device,
                   cuda_check(device, device->cu.allocate_pinned(memory, bytes ? bytes : 1, 0),
                              "pin host memory")));
    mutex_lock(&device->shared.mutex);
    bool is_listed = table_put(&device->pinned, key_of(*memory), *memory);
    mutex_unlock(&device->shared.mutex);
    if (!is_listed) {
        cuda_pinned_free(base, *memory);
    }
    return is_listed ? TENON_OK : fail_memory();
}

void cuda_pinned_free(Device *base, void *memory) {
    CudaDevice *device = cuda_device(base);
    mutex_lock(&device->shared.mutex);
    table_remove(&device->pinned, key_of(memory));
    mutex_unlock(&device->shared.mutex);
    bool is_entered = cuda_enter_to_free(device);
    device->cu.stream_wait(device->queue);
    device->cu.free_pinned(memory);
    cuda_leave_if(device, is_entered);
}

bool cuda_is_pinned(CudaDevice *device, const void *memory) {
    mutex_lock(&device->shared.mutex);
    bool is_pinned = table_find(&device->pinned, key_of(memory)) != NULL;
    mutex_unlock(&device->shared.mutex);
    return is_pinned;
}

// ---- The host's device memory

static Status check_pointer(CudaDevice *device, Address address) {
    int gpu = -1;
    if (address % CUDA_ALIGNMENT != 0) {
        return fail(TENON_ERROR_ARGUMENT, "a device pointer must be aligned to %d bytes",
                    CUDA_ALIGNMENT);
    }
    if (!device->settings.target) {
        TRY(cuda_enter(device));
        device->cu.pointer_attribute(&gpu, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
        cuda_leave(device, TENON_OK);
    }
    return gpu == device->gpu
               ? TENON_OK
               : fail(TENON_ERROR_ARGUMENT, "the pointer is not to memory on this context's GPU");
}

Status cuda_wrap(Device *base, void *pointer, size_t bytes, Memory **memory) {
    CudaDevice *device = cuda_device(base);
    if (bytes > base->limits.buffer_bytes) {
        return fail(TENON_ERROR_UNSUPPORTED,
                    "the tensor is larger than the %zu bytes that CUDA's kernels address",
                    base->limits.buffer_bytes);
    }
    TRY(bytes ? check_pointer(device, (uintptr_t)pointer) : TENON_OK);
    *memory = memory_allocate(sizeof **memory);
    if (!*memory) {
        return fail_memory();
    }
    **memory = (Memory){(uintptr_t)pointer, bytes, ++device->shared.next_serial, true};
    return TENON_OK;
}

void *cuda_locate(const Memory *memory) {
    return address_pointer(memory->address);
}
