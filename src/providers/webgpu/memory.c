// Device memory: our own buffers, and ranges of the host's.
#include <inttypes.h>
#include <string.h>

#include "providers/webgpu/image.h"

// Weights go to the queue in pieces, and are submitted as they add up, to bound the host's memory.
enum { WRITE_PIECE_BYTES = 4 << 20, MOST_UNFLUSHED_BYTES = 8 << 20 };

Memory *memory_header(WebDevice *device) {
    Memory *memory = memory_zeroed(1, sizeof *memory);
    if (memory) {
        memory->device = device;
        memory->serial = ++device->shared.next_serial;
    }
    return memory;
}

static bool is_staging(const Memory *memory) {
    return memory->usage & (GPU_MAP_READ | GPU_MAP_WRITE);
}

GpuBinding memory_range(Memory *memory, size_t offset, size_t bytes) {
    GpuBinding range = memory_page(memory, offset)->binding;
    size_t skipped = memory->pages ? offset % memory->device->base.limits.buffer_bytes : offset;
    range.offset += skipped;
    range.bytes = range.bytes - skipped < bytes ? range.bytes - skipped : bytes;
    return range;
}

static Status check_size(uint64_t bytes, uint64_t limit) {
    return bytes <= limit ? TENON_OK
                          : fail(TENON_ERROR_UNSUPPORTED,
                                 "a tensor of %" PRIu64 " bytes is larger than the %" PRIu64
                                 " that this GPU device can bind",
                                 bytes, limit);
}

// Our own pages get buffers, and those of a host's buffer are ranges of it.
static Status add_pages(Memory *memory, const char *label) {
    WebDevice *device = memory->device;
    const GpuBinding *whole = &memory->binding;
    int64_t page_bytes = (int64_t)device->base.limits.buffer_bytes;
    size_t count = (size_t)ceil_div((int64_t)whole->bytes, page_bytes);
    memory->pages = memory_zeroed(count, sizeof(Memory *));
    if (!memory->pages) {
        return fail_memory();
    }
    for (; memory->page_count < count; memory->page_count++) {
        Memory **page = &memory->pages[memory->page_count];
        int64_t start = (int64_t)memory->page_count * page_bytes;
        size_t bytes = (size_t)min_i64(page_bytes, (int64_t)whole->bytes - start);
        if (memory->is_hosts) {
            tenon_webgpu_buffer range = {.buffer = gpu_buffer_handle(whole->buffer),
                                         .offset = whole->offset + (uint64_t)start};
            TRY(webgpu_wrap_buffer(&device->base, &range, bytes, page));
        } else {
            TRY(memory_make(device, label, memory->usage, bytes, page));
        }
    }
    return TENON_OK;
}

static Status add_buffer(Memory *memory, const char *label) {
    WebDevice *device = memory->device;
    GpuBinding *binding = &memory->binding;
    TRY(gpu_buffer_create(device->gpu, label, memory->usage, binding->bytes, &binding->buffer));
    if (is_staging(memory)) {
        device->shared.counters.staging_bytes += binding->bytes;
        device->shared.counters.buffers++;
    } else {
        counters_add_buffer(&device->shared.counters, binding->bytes);
    }
    return TENON_OK;
}

Status memory_make(WebDevice *device, const char *label, unsigned usage, size_t bytes,
                   Memory **memory) {
    *memory = NULL;
    const Limits *limits = &device->base.limits;
    bool is_paged =
        bytes > limits->buffer_bytes && (usage & (GPU_STORAGE | GPU_UNIFORM)) == GPU_STORAGE;
    TRY(check_size(bytes, is_paged ? limits->paged_bytes : gpu_info(device->gpu)->buffer_bytes));
    Memory *made = memory_header(device);
    if (!made) {
        return fail_memory();
    }
    made->usage = usage;
    made->binding.bytes = (uint64_t)round_up(max_i64((int64_t)bytes, 1), VEC4_BYTES);
    Status status = is_paged ? add_pages(made, label) : add_buffer(made, label);
    if (status != TENON_OK) {
        web_memory_free(&device->base, made);
        return status;
    }
    *memory = made;
    return TENON_OK;
}

Status memory_reserve(WebDevice *device, const char *label, unsigned usage, size_t bytes,
                      Memory **memory) {
    size_t held = *memory ? (*memory)->binding.bytes : 0;
    if (*memory && held >= bytes) {
        return TENON_OK;
    }
    web_memory_free(&device->base, *memory);
    return memory_make(device, label, usage, grown_capacity(held, bytes, &device->base.limits),
                       memory);
}

Status memory_flush_writes(WebDevice *device) {
    if (atomic_exchange(&device->unflushed_bytes, 0) == 0) {
        return TENON_OK;
    }
    GpuEncoder *encoder = NULL;
    TRY(gpu_encoder_create(device->gpu, &encoder));
    Status status = gpu_flush(encoder);
    gpu_encoder_free(encoder);
    gpu_pump(device->gpu);
    return status;
}

static Status fill(WebDevice *device, Memory *memory, const uint8_t *contents, size_t bytes) {
    size_t whole = bytes - bytes % WORD_BYTES;
    for (size_t at = 0, piece = 0; at < whole; at += piece) {
        GpuBinding range =
            memory_range(memory, at, (size_t)min_i64(WRITE_PIECE_BYTES, (int64_t)(whole - at)));
        piece = (size_t)range.bytes;
        TRY(gpu_buffer_write(device->gpu, range.buffer, (size_t)range.offset, contents + at,
                             piece));
        if (atomic_fetch_add(&device->unflushed_bytes, piece) + piece >= MOST_UNFLUSHED_BYTES) {
            TRY(memory_flush_writes(device));
        }
    }
    device->shared.counters.uploaded_bytes += bytes;
    if (whole == bytes) {
        return TENON_OK;
    }
    uint8_t tail[WORD_BYTES] = {0};
    memcpy(tail, contents + whole, bytes - whole);
    GpuBinding range = memory_range(memory, whole, sizeof tail);
    return gpu_buffer_write(device->gpu, range.buffer, (size_t)range.offset, tail, sizeof tail);
}

Status web_memory_create(Device *device, size_t bytes, const void *contents, Memory **memory) {
    WebDevice *web = web_device(device);
    TRY(memory_make(web, contents ? "tenon weight" : "tenon tensor",
                    GPU_STORAGE | GPU_COPY_FROM | GPU_COPY_TO, bytes, memory));
    Status status = contents ? fill(web, *memory, contents, bytes) : TENON_OK;
    if (status != TENON_OK) {
        web_memory_free(device, *memory);
        *memory = NULL;
    }
    return status;
}

Footprint web_memory_footprint(const Memory *memory) {
    const GpuBinding *binding = &memory->binding;
    return binding->buffer
               ? (Footprint){(uintptr_t)binding->buffer, binding->offset, binding->bytes}
               : footprint_apart(memory);
}

void web_memory_free(Device *device, Memory *memory) {
    WebDevice *web = web_device(device);
    if (!memory) {
        return;
    }
    groups_forget(web, memory);
    while (memory->page_count > 0) {
        web_memory_free(device, memory->pages[--memory->page_count]);
    }
    memory_free((void *)memory->pages);
    if (!memory->is_hosts && memory->binding.buffer) {
        *(is_staging(memory) ? &web->shared.counters.staging_bytes
                             : &web->shared.counters.device_bytes) -= memory->binding.bytes;
    }
    image_free(web, memory->image);
    gpu_texture_release(web->gpu, memory->binding.texture);
    gpu_buffer_release(web->gpu, memory->binding.buffer);
    memory_free(memory);
}

// ---- The host's buffers

static Status check_range(const WebDevice *device, const tenon_webgpu_buffer *range,
                          const Memory *memory, uint64_t whole) {
    uint32_t alignment = gpu_info(device->gpu)->storage_alignment;
    if (!(memory->usage & GPU_STORAGE)) {
        return fail(TENON_ERROR_ARGUMENT, "the buffer lacks the usage Storage");
    }
    if (range->offset % alignment != 0) {
        return fail(TENON_ERROR_ARGUMENT,
                    "the buffer's offset must be a multiple of %u on this device, not %" PRIu64,
                    alignment, range->offset);
    }
    if (range->offset > whole || range->bytes > whole - range->offset) {
        return fail(TENON_ERROR_ARGUMENT,
                    "the range runs past the end of the buffer, which has %" PRIu64 " bytes",
                    whole);
    }
    uint64_t room = range->bytes ? range->bytes : whole - range->offset;
    if (room < memory->binding.bytes) {
        return fail(TENON_ERROR_ARGUMENT,
                    "the buffer is too small: the tensor needs %" PRIu64
                    " bytes, and there are %" PRIu64,
                    memory->binding.bytes, room);
    }
    return check_size(memory->binding.bytes, device->base.limits.paged_bytes);
}

Status webgpu_wrap_buffer(Device *device, const tenon_webgpu_buffer *buffer, size_t bytes,
                          Memory **memory) {
    WebDevice *web = web_device(device);
    Memory *made = memory_header(web);
    if (!made) {
        return fail_memory();
    }
    uint64_t whole = 0;
    made->is_hosts = true;
    made->binding =
        (GpuBinding){gpu_buffer_adopt(web->gpu, buffer->buffer, &made->usage, &whole),
                     buffer->offset, (uint64_t)round_up((int64_t)bytes, WORD_BYTES), NULL};
    Status status = check_range(web, buffer, made, whole);
    if (status == TENON_OK && bytes > device->limits.buffer_bytes) {
        status = add_pages(made, NULL);
    }
    if (status != TENON_OK) {
        web_memory_free(device, made);
        return status;
    }
    *memory = made;
    return TENON_OK;
}

// A buffer with no usage to be mapped is mapped only from its creation until it is first unmapped.
Status memory_check_usable(Memory *memory) {
    if (memory->image) {
        return image_check_usable(memory->image);
    }
    if (memory->is_hosts) {
        TRY(gpu_check_binding(memory->device->gpu, &memory->binding, !memory->stays_unmapped));
        memory->stays_unmapped = !is_staging(memory);
    }
    return TENON_OK;
}

Status webgpu_locate(const Memory *memory, size_t bytes, tenon_webgpu_buffer *buffer) {
    if (memory->image) {
        return fail(TENON_ERROR_ARGUMENT, "the tensor lies in a texture, not in a buffer");
    }
    size_t page_bytes = memory->device->base.limits.buffer_bytes;
    if (!memory->binding.buffer && bytes > page_bytes) {
        return fail(TENON_ERROR_UNSUPPORTED,
                    "the tensor lies in several buffers, since this device binds only %zu bytes "
                    "(give the run a buffer of your own for it)",
                    page_bytes);
    }
    memory = memory->binding.buffer ? memory : memory->pages[0];
    buffer->buffer = gpu_buffer_handle(memory->binding.buffer);
    buffer->offset = memory->binding.offset;
    buffer->bytes = memory->binding.bytes;
    return TENON_OK;
}
