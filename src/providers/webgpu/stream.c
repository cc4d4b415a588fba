// A stream's life, and how its commands are submitted and awaited.
#include "providers/webgpu/stream.h"

// A wait polls, since WebGPU's blocking one would hold up the submits of other threads. It spins
// for as long as a short run takes, and then sleeps in steps of a small share of the time so far.
enum { SPIN_NS = 10000000, SLEEP_SHARE = 200, LEAST_SLEEP_US = 10, MOST_SLEEP_US = 1000 };

Status stream_create(Device *device, Stream **stream) {
    Stream *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    made->device = web_device(device);
    Status status = gpu_encoder_create(made->device->gpu, &made->encoder);
    if (status == TENON_OK && made->device->can_seal) {
        status = gpu_encoder_create(made->device->gpu, &made->ahead.encoder);
    }
    if (status != TENON_OK) {
        gpu_encoder_free(made->encoder);
        memory_free(made);
        return status;
    }
    *stream = made;
    return TENON_OK;
}

static void drop_constants(Stream *stream) {
    while (stream->constants.count > 0) {
        web_memory_free(&stream->device->base,
                        stream->constants.items[--stream->constants.count].memory);
    }
}

void stream_free(Stream *stream) {
    Device *device = &stream->device->base;
    ahead_drop(stream);
    gpu_encoder_free(stream->ahead.encoder);
    gpu_encoder_free(stream->encoder);
    gpu_signal_release(stream->fence);
    staging_drop(stream, true);
    for (int index = 0; index < stream->blocks.count; index++) {
        web_memory_free(device, stream->blocks.items[index]);
    }
    for (int index = 0; index < stream->spares.count; index++) {
        web_memory_free(device, stream->spares.items[index]);
    }
    drop_constants(stream);
    web_memory_free(device, stream->band);
    web_memory_free(device, stream->texels);
    web_memory_free(device, stream->ticks);
    gpu_queries_release(stream->device->gpu, stream->queries);
    arena_free(&stream->arena);
    memory_free(stream);
}

Status stream_reserve(Stream *stream, Memories *list, int index, size_t bytes, Memory **memory) {
    while (list->count <= index) {
        if (!LIST_PUSH(&stream->arena, list, NULL)) {
            return fail_memory();
        }
    }
    if (list->items[index] && list->items[index]->binding.bytes < bytes) {
        stream_encoder(stream);
    }
    TRY(memory_reserve(stream->device, "tenon scratch", GPU_STORAGE | GPU_COPY_FROM | GPU_COPY_TO,
                       bytes, &list->items[index]));
    *memory = list->items[index];
    return TENON_OK;
}

static Status note_submitted(Stream *stream) {
    stream->is_unfenced = true;
    return staging_submitted(stream);
}

Status stream_flush(Stream *stream) {
    if (!stream->has_commands || stream->is_rehearsing) {
        return TENON_OK;
    }
    stream->has_commands = false;
    stream->unsubmitted = 0;
    TRY(ahead_flush(stream));
    return stream->is_recording ? TENON_OK : note_submitted(stream);
}

Status stream_flush_batch(Stream *stream) {
    stream->unsubmitted = 0;
    if (stream->ahead.is_matching || !stream->has_commands) {
        return TENON_OK;
    }
    stream->has_commands = stream->ahead.state == TRACE_OPEN; // so that a flush ends the trace
    TRY(gpu_flush(stream->encoder));
    return note_submitted(stream);
}

static Status check(Stream *stream) {
    gpu_pump(stream->device->gpu);
    Status fenced = stream->fence ? gpu_signal_status(stream->fence) : TENON_OK;
    if (fenced != TENON_OK && fenced != TENON_PENDING) {
        return fenced;
    }
    TRY(staging_settle(stream));
    TRY(fenced);
    gpu_signal_release(stream->fence);
    stream->fence = NULL;
    timing_finish(stream);
    return TENON_OK;
}

// A lost device may never signal, so one that keeps us waiting is probed.
Status stream_poll(Stream *stream, bool wait) {
    TRY(stream_flush(stream));
    bool is_first = stream->is_unfenced;
    if (is_first) {
        stream->is_unfenced = false;
        gpu_signal_release(stream->fence);
        TRY(gpu_fence(stream->device->gpu, &stream->fence));
    }
    uint64_t start = clock_ns();
    Status status = check(stream);
    if (wait) {
        ahead_encode(stream);
    }
    for (; status == TENON_PENDING && wait; status = check(stream)) {
        uint64_t waited = clock_ns() - start;
        if (waited > SPIN_NS || stream->device->base.is_software) {
            TRY(gpu_probe(stream->device->gpu));
            sleep_us((unsigned)min_i64(LEAST_SLEEP_US + (int64_t)waited / SLEEP_SHARE / 1000,
                                       MOST_SLEEP_US));
        }
    }
    if (status == TENON_OK) {
        ahead_end_run(stream);
    }
    if (status == TENON_PENDING && !is_first) {
        TRY(gpu_probe(stream->device->gpu));
    }
    return status;
}

// The host may yet submit what was recorded, so whatever a later run would write ahead of that
// submit is replaced.
void stream_abandon(Stream *stream) {
    if (stream->is_recording && !stream->is_rehearsing) {
        drop_constants(stream);
    }
    stream->batch = 0;
    stream->unsubmitted = 0;
    (stream->ahead.state == TRACE_OPEN ? ahead_drop : ahead_end_run)(stream);
    gpu_encoder_reset(stream->encoder, NULL);
    staging_drop(stream, false);
    stream->is_recording = false;
    stream->is_rehearsing = false;
    stream->has_commands = false;
    stream->stamps.count = 0;
    stream->first_tick = 0;
    stream->first_tick_ns = 0;
}

Status stream_record(Stream *stream, void *encoder) {
    ahead_drop(stream);
    gpu_encoder_reset(stream->encoder, encoder);
    stream->is_recording = encoder != NULL;
    stream->has_commands = false;
    if (encoder) {
        return gpu_probe(stream->device->gpu);
    }
    // After a failure the next poll tries again, or it would end the run without its downloads.
    Status status = note_submitted(stream);
    stream->has_commands = status != TENON_OK;
    return status;
}

void stream_rehearse(Stream *stream) {
    stream->is_recording = true;
    stream->is_rehearsing = true;
}
