// Copies between the host and the GPU, through pinned memory. A large one goes in pieces, so that
// the host copies one while the GPU moves another.
#include "providers/cuda/stream.h"

enum { PIECE_BYTES = 4 << 20, LEAST_CAPACITY = 4096 };

static void staging_free(Stream *stream, Staging *staging) {
    CudaDevice *device = stream->device;
    if (staging->event) {
        device->cu.event_wait(staging->event);
        device->cu.event_destroy(staging->event);
    }
    if (staging->memory) {
        device->cu.free_pinned(staging->memory);
        device->shared.counters.staging_bytes -= staging->capacity;
    }
    memory_free(staging);
}

static Status staging_make(Stream *stream, size_t capacity, Staging **staging) {
    CudaDevice *device = stream->device;
    Staging *made = memory_zeroed(1, sizeof *made);
    void *memory = NULL;
    if (!made) {
        return fail_memory();
    }
    Status status =
        cuda_check(device, device->cu.allocate_pinned(&memory, capacity, 0), "pin host memory");
    if (status == TENON_OK) {
        *made = (Staging){.memory = memory, .capacity = capacity};
        device->shared.counters.staging_bytes += capacity;
        device->shared.counters.buffers++;
        status = cuda_check(device, device->cu.event_create(&made->event, CU_EVENT_DISABLE_TIMING),
                            "make an event");
    }
    if (status != TENON_OK) {
        staging_free(stream, made);
        return status;
    }
    *staging = made;
    return TENON_OK;
}

static Staging *take_idle(Stream *stream, size_t capacity) {
    Staging **link = &stream->idle;
    while (*link && (*link)->capacity != capacity) {
        link = &(*link)->next;
    }
    Staging *staging = *link;
    if (staging) {
        *link = staging->next;
        staging->next = NULL;
    }
    return staging;
}

// It joins the busy ones. Capacities are powers of two, so that growing sizes need few new ones.
static Status take(Stream *stream, size_t bytes, Staging **staging) {
    size_t capacity = LEAST_CAPACITY;
    while (capacity < bytes) {
        capacity *= 2;
    }
    *staging = take_idle(stream, capacity);
    TRY(*staging ? TENON_OK : staging_make(stream, capacity, staging));
    Staging **end = &stream->busy;
    while (*end) {
        end = &(*end)->next;
    }
    *end = *staging;
    stream->is_unfenced = true;
    return TENON_OK;
}

// A copy that no event follows must be over before its memory can serve another.
static Status mark(Stream *stream, const Staging *staging, int result) {
    CudaDevice *device = stream->device;
    result = result ? result : device->cu.event_record(staging->event, device->queue);
    if (result != 0) {
        device->cu.stream_wait(device->queue);
    }
    return cuda_check(device, result, "copy a tensor");
}

Status staged_upload(Stream *stream, Address destination, const void *source, size_t bytes) {
    CudaDevice *device = stream->device;
    for (size_t at = 0; at < bytes; at += PIECE_BYTES) {
        size_t piece = (size_t)min_i64(PIECE_BYTES, (int64_t)(bytes - at));
        Staging *staging = NULL;
        TRY(take(stream, piece, &staging));
        pool_copy(device->base.pool, staging->memory, (const char *)source + at, piece);
        TRY(mark(stream, staging,
                 device->cu.upload(destination + at, staging->memory, piece, device->queue)));
    }
    return TENON_OK;
}

static Status staged_download(Stream *stream, Address source, void *destination, size_t bytes) {
    CudaDevice *device = stream->device;
    for (size_t at = 0; at < bytes; at += PIECE_BYTES) {
        Staging *staging = NULL;
        size_t piece = (size_t)min_i64(PIECE_BYTES, (int64_t)(bytes - at));
        TRY(take(stream, piece, &staging));
        TRY(mark(stream, staging,
                 device->cu.download(staging->memory, source + at, piece, device->queue)));
        staging->destination = (char *)destination + at;
        staging->bytes = piece;
    }
    return TENON_OK;
}

static Status copied_directly(Stream *stream, int result) {
    stream->is_unfenced = true;
    return cuda_check(stream->device, result, "copy a tensor");
}

Status cuda_upload(Stream *stream, Memory *memory, const void *source, size_t bytes) {
    CudaDevice *device = stream->device;
    TRY(cuda_enter(device));
    device->shared.counters.uploaded_bytes += bytes;
    return cuda_leave(device,
                      cuda_is_pinned(device, source)
                          ? copied_directly(stream, device->cu.upload(memory->address, source,
                                                                      bytes, device->queue))
                          : staged_upload(stream, memory->address, source, bytes));
}

Status cuda_download(Stream *stream, Memory *memory, void *destination, size_t bytes) {
    CudaDevice *device = stream->device;
    TRY(cuda_enter(device));
    device->shared.counters.downloaded_bytes += bytes;
    return cuda_leave(
        device, cuda_is_pinned(device, destination)
                    ? copied_directly(stream, device->cu.download(destination, memory->address,
                                                                  bytes, device->queue))
                    : staged_download(stream, memory->address, destination, bytes));
}

Status cuda_copy(Stream *stream, Memory *destination, size_t offset, Memory *source, size_t bytes) {
    CudaDevice *device = stream->device;
    TRY(cuda_enter(device));
    int result =
        device->cu.copy(destination->address + offset, source->address, bytes, device->queue);
    return cuda_leave(device, copied_directly(stream, result));
}

Status staged_settle(Stream *stream, bool wait) {
    while (stream->busy) {
        Staging *staging = stream->busy;
        TRY(cuda_event_status(stream->device, staging->event, wait));
        if (staging->destination) {
            pool_copy(stream->device->base.pool, staging->destination, staging->memory,
                      staging->bytes);
        }
        stream->busy = staging->next;
        staging->destination = NULL;
        staging->next = stream->idle;
        stream->idle = staging;
    }
    return TENON_OK;
}

void staged_free(Stream *stream) {
    Staging *lists[] = {stream->idle, stream->busy};
    for (int at = 0; at < COUNT_OF(lists); at++) {
        for (Staging *next = NULL; lists[at]; lists[at] = next) {
            next = lists[at]->next;
            staging_free(stream, lists[at]);
        }
    }
}
