// Copies between the host and the device, through buffers that a stream maps again and again.
#include "providers/webgpu/image.h"

static unsigned mode_of(const Staging *staging) {
    return staging->memory->usage & (GPU_MAP_READ | GPU_MAP_WRITE);
}

static size_t capacity_of(const Staging *staging) {
    return staging->memory->binding.bytes;
}

static void unlink_staging(Stream *stream, Staging **link) {
    Staging *staging = *link;
    *link = staging->next;
    gpu_signal_release(staging->signal);
    web_memory_free(&stream->device->base, staging->memory);
    memory_free(staging);
}

// Of those that are ready, if any: the smallest that fits, or else the largest, to be outgrown.
static Staging **nearest_ready(Stream *stream, unsigned mode, size_t bytes) {
    Staging **best = NULL;
    for (Staging **link = &stream->stagings; *link; link = &(*link)->next) {
        if ((*link)->state != STAGING_READY || mode_of(*link) != mode) {
            continue;
        }
        size_t capacity = capacity_of(*link);
        if (!best ||
            (capacity_of(*best) < bytes ? capacity > capacity_of(*best)
                                        : capacity >= bytes && capacity < capacity_of(*best))) {
            best = link;
        }
    }
    return best;
}

static Status take(Stream *stream, unsigned mode, size_t bytes, Staging **staging) {
    if (stream->was_let_go) {
        stream->was_let_go = false;
        gpu_pump(stream->device->gpu);
        Status status = staging_settle(stream);
        TRY(status == TENON_PENDING ? TENON_OK : status);
    }
    Staging **link = nearest_ready(stream, mode, bytes);
    if (link && capacity_of(*link) < bytes) {
        bytes = grown_capacity(capacity_of(*link), bytes, &stream->device->base.limits);
        unlink_staging(stream, link);
        link = NULL;
    }
    if (!link) {
        Staging *made = memory_zeroed(1, sizeof *made);
        unsigned usage = mode | (mode == GPU_MAP_READ ? GPU_COPY_TO : GPU_COPY_FROM);
        Status status =
            made ? memory_reserve(stream->device, "tenon staging", usage, bytes, &made->memory)
                 : fail_memory();
        if (status != TENON_OK) {
            memory_free(made);
            return status;
        }
        made->next = stream->stagings;
        stream->stagings = made;
        link = &stream->stagings;
    }
    *staging = *link;
    (*staging)->state = STAGING_ENCODED;
    stream->has_commands = true;
    return TENON_OK;
}

static size_t in_words(size_t bytes) {
    return (size_t)round_up((int64_t)bytes, WORD_BYTES);
}

// How many of the bytes from `at` on lie in one page, and so go through one staging buffer.
static size_t piece_at(const Stream *stream, size_t at, size_t bytes) {
    return (size_t)min_i64((int64_t)stream->device->base.limits.buffer_bytes,
                           (int64_t)(bytes - at));
}

void stream_encode_copy(Stream *stream, Memory *destination, size_t to, Memory *source, size_t from,
                        size_t bytes) {
    for (size_t at = 0; at < in_words(bytes);) {
        GpuBinding target = memory_range(destination, to + at, in_words(bytes) - at);
        GpuBinding range = memory_range(source, from + at, (size_t)target.bytes);
        gpu_copy(stream_encoder(stream), range, target);
        at += (size_t)range.bytes;
    }
    stream->has_commands = true;
}

Status stream_upload(Stream *stream, Memory *memory, const void *source, size_t bytes) {
    Gpu *gpu = stream->device->gpu;
    Memory *target = memory;
    TRY(memory_check_usable(memory));
    if (memory->image) {
        TRY(image_check(memory, true));
        TRY(stream_reserve(stream, &stream->spares, 0, bytes, &target));
    } else if (!(memory->usage & GPU_COPY_TO)) {
        return fail(TENON_ERROR_ARGUMENT,
                    "the buffer needs the usage CopyDst to be written from the host");
    }
    for (size_t at = 0, piece = 0; at < bytes; at += piece) {
        Staging *staging = NULL;
        piece = piece_at(stream, at, bytes);
        TRY(take(stream, GPU_MAP_WRITE, piece, &staging));
        GpuBuffer *buffer = staging->memory->binding.buffer;
        TRY(gpu_buffer_put(gpu, buffer, (const char *)source + at, piece,
                           stream->device->base.pool));
        TRY(gpu_buffer_unmap(gpu, buffer));
        stream_encode_copy(stream, target, at, staging->memory, 0, piece);
    }
    stream->device->shared.counters.uploaded_bytes += bytes;
    return memory->image ? image_write(stream, target, memory) : TENON_OK;
}

Status stream_copy(Stream *stream, Memory *destination, size_t offset, Memory *source,
                   size_t bytes) {
    stream_encode_copy(stream, destination, offset, source, 0, bytes);
    return stream_flush(stream);
}

// A lone thread takes long over a large download, so it copies one piece while the next arrives.
static size_t overlapped_piece(const Stream *stream, size_t bytes) {
    enum { PIECES = 6, LEAST_BYTES = 8 << 20 };
    bool overlaps =
        bytes >= LEAST_BYTES && pool_size(stream->device->base.pool) == 1 && !stream->is_recording;
    return overlaps ? in_words(bytes / PIECES + 1) : bytes;
}

Status staging_download(Stream *stream, Memory *memory, void *destination, size_t bytes) {
    size_t most = overlapped_piece(stream, bytes);
    for (size_t at = 0, piece = 0; at < bytes; at += piece) {
        Staging *staging = NULL;
        if (at > 0 && most < bytes) {
            TRY(stream_flush(stream));
        }
        piece = (size_t)min_i64((int64_t)piece_at(stream, at, bytes), (int64_t)most);
        TRY(take(stream, GPU_MAP_READ, piece, &staging));
        staging->destination = (char *)destination + at;
        staging->bytes = piece;
        stream_encode_copy(stream, staging->memory, 0, memory, at, piece);
    }
    return TENON_OK;
}

Status download_check(const Memory *memory) {
    if (memory->image) {
        return image_check(memory, false);
    }
    return memory->usage & GPU_COPY_FROM
               ? TENON_OK
               : fail(TENON_ERROR_ARGUMENT,
                      "the buffer needs the usage CopySrc to be read by the host");
}

Status stream_download(Stream *stream, Memory *memory, void *destination, size_t bytes) {
    Memory *source = memory;
    TRY(download_check(memory));
    TRY(memory_check_usable(memory));
    if (memory->image) {
        TRY(stream_reserve(stream, &stream->spares, 0, bytes, &source));
        TRY(image_read(stream, memory, source));
    }
    stream->device->shared.counters.downloaded_bytes += bytes;
    return staging_download(stream, source, destination, bytes);
}

Status staging_submitted(Stream *stream) {
    for (Staging *staging = stream->stagings; staging; staging = staging->next) {
        if (staging->state == STAGING_ENCODED) {
            TRY(gpu_buffer_map(stream->device->gpu, staging->memory->binding.buffer,
                               mode_of(staging), capacity_of(staging), &staging->signal));
            staging->state = STAGING_MAPPING;
        }
    }
    return TENON_OK;
}

static Status complete_download(const Stream *stream, Staging *staging) {
    Gpu *gpu = stream->device->gpu;
    GpuBuffer *buffer = staging->memory->binding.buffer;
    if (staging->destination) {
        TRY(gpu_buffer_get(gpu, buffer, staging->destination, staging->bytes,
                           stream->device->base.pool));
        staging->destination = NULL;
    }
    return gpu_buffer_unmap(gpu, buffer);
}

Status staging_settle(Stream *stream) {
    Status result = TENON_OK;
    for (Staging **link = &stream->stagings; *link; link = &(*link)->next) {
        Staging *staging = *link;
        if (staging->state != STAGING_MAPPING) {
            continue;
        }
        Status status = gpu_signal_status(staging->signal);
        if (status == TENON_PENDING) {
            result = status;
            continue;
        }
        if (status == TENON_OK && mode_of(staging) == GPU_MAP_READ) {
            status = complete_download(stream, staging);
        }
        if (status != TENON_OK) {
            unlink_staging(stream, link);
            return status;
        }
        gpu_signal_release(staging->signal);
        staging->signal = NULL;
        staging->state = STAGING_READY;
    }
    return result;
}

void staging_drop(Stream *stream, bool drops_all) {
    for (Staging **link = &stream->stagings; *link;) {
        if (drops_all || (*link)->state == STAGING_ENCODED) {
            unlink_staging(stream, link);
        } else {
            (*link)->destination = NULL;
            stream->was_let_go |= (*link)->state == STAGING_MAPPING;
            link = &(*link)->next;
        }
    }
}
