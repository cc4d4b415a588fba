// Encodes a stream's next run while the GPU works on this one.
//
// WebGPU cannot submit a command buffer twice, and encoding a launch takes the host about as long
// as a small kernel takes the GPU. So once two runs in a row have made the same launches, a stream
// that waits encodes them once more. The next run then only compares its launches with those, and
// submits what is ready. At the first difference it goes on in the usual way.
//
// "A run" is here what lies between two waits. Its trace is its first launches, up to any other
// command or a flush.
#include "providers/webgpu/stream.h"

// Longer runs gain nothing, and are better off in several submits.
enum { LONGEST_TRACE = 1024, LONGEST_RUN_NS = 10000000 };

static bool are_same(const GpuWork *a, const GpuWork *b) {
    return a->pipeline == b->pipeline && a->group == b->group &&
           a->uniform_offset == b->uniform_offset && a->grid[0] == b->grid[0] &&
           a->grid[1] == b->grid[1];
}

// Takes the stream off the device's list, whose mutex is held. True if it was there.
static bool unlist(Stream *stream) {
    Stream **link = &stream->device->streams_ahead;
    while (*link && *link != stream) {
        link = &(*link)->ahead.next;
    }
    if (!*link) {
        return false;
    }
    *link = stream->ahead.next;
    return true;
}

void ahead_forget(WebDevice *device) {
    device->group_epoch++;
    for (; device->streams_ahead; device->streams_ahead = device->streams_ahead->ahead.next) {
        gpu_encoder_reset(device->streams_ahead->ahead.encoder, NULL);
    }
}

static void begin_trace(Stream *stream) {
    Ahead *ahead = &stream->ahead;
    WebDevice *device = stream->device;
    mutex_lock(&device->shared.mutex);
    ahead->is_matching = unlist(stream);
    ahead->repeats = ahead->epoch == device->group_epoch;
    ahead->epoch = device->group_epoch;
    mutex_unlock(&device->shared.mutex);
    ahead->state = TRACE_OPEN;
    ahead->count = 0;
    ahead->start_ns = clock_ns();
}

// The launches that matched have not been encoded yet.
static void stop_matching(Stream *stream) {
    Ahead *ahead = &stream->ahead;
    if (ahead->is_matching) {
        ahead->is_matching = false;
        gpu_encoder_reset(ahead->encoder, NULL);
        gpu_dispatch(stream->encoder, ahead->trace.items, ahead->count, NULL, 0);
    }
}

GpuEncoder *stream_encoder(Stream *stream) {
    Ahead *ahead = &stream->ahead;
    if (ahead->state == TRACE_OPEN) {
        stop_matching(stream);
        ahead->repeats = false;
        ahead->state = TRACE_CLOSED;
    }
    return stream->encoder;
}

void stream_dispatch(Stream *stream, const GpuWork *work, int count) {
    Ahead *ahead = &stream->ahead;
    if (ahead->state == TRACE_AWAITED && ahead->encoder && !stream->is_recording) {
        begin_trace(stream);
    }
    for (; count > 0 && ahead->state == TRACE_OPEN; count--, work++) {
        if (ahead->count == ahead->trace.count ||
            !are_same(work, &ahead->trace.items[ahead->count])) {
            stop_matching(stream);
            ahead->repeats = false;
            ahead->trace.count = ahead->count;
            if (ahead->count == LONGEST_TRACE || !LIST_PUSH(&stream->arena, &ahead->trace, *work)) {
                ahead->state = TRACE_CLOSED;
                break;
            }
        }
        ahead->count++;
        gpu_dispatch(stream->encoder, work, !ahead->is_matching, NULL, 0);
    }
    gpu_dispatch(stream->encoder, work, count, NULL, 0);
}

Status ahead_flush(Stream *stream) {
    Ahead *ahead = &stream->ahead;
    if (ahead->state == TRACE_OPEN) {
        ahead->state = TRACE_CLOSED;
        if (ahead->count < ahead->trace.count) {
            stop_matching(stream);
            ahead->repeats = false;
            ahead->trace.count = ahead->count;
        }
    }
    if (ahead->is_matching) {
        ahead->is_matching = false;
        gpu_append(stream->encoder, ahead->encoder);
        if (ahead->uses++ == 0) {
            log_message(TENON_LOG_DEBUG, "runs repeat, so their launches are encoded ahead");
        }
    }
    return gpu_flush(stream->encoder);
}

void ahead_encode(Stream *stream) {
    Ahead *ahead = &stream->ahead;
    WebDevice *device = stream->device;
    if (ahead->state != TRACE_CLOSED || !ahead->repeats || !ahead->was_short) {
        return;
    }
    ahead->repeats = false;
    mutex_lock(&device->shared.mutex);
    bool has_groups = ahead->epoch == device->group_epoch;
    gpu_dispatch(ahead->encoder, ahead->trace.items, has_groups ? ahead->count : 0, NULL, 0);
    mutex_unlock(&device->shared.mutex);
    gpu_seal(ahead->encoder);
    mutex_lock(&device->shared.mutex);
    if (ahead->epoch == device->group_epoch) {
        ahead->next = device->streams_ahead;
        device->streams_ahead = stream;
    } else {
        gpu_encoder_reset(ahead->encoder, NULL);
    }
    mutex_unlock(&device->shared.mutex);
}

void ahead_end_run(Stream *stream) {
    Ahead *ahead = &stream->ahead;
    if (ahead->state != TRACE_AWAITED) {
        ahead->was_short = clock_ns() - ahead->start_ns < LONGEST_RUN_NS;
        ahead->state = TRACE_AWAITED;
    }
}

void ahead_drop(Stream *stream) {
    Ahead *ahead = &stream->ahead;
    if (ahead->encoder) {
        mutex_lock(&stream->device->shared.mutex);
        unlist(stream);
        mutex_unlock(&stream->device->shared.mutex);
        gpu_encoder_reset(ahead->encoder, NULL);
    }
    ahead->is_matching = false;
    ahead->trace.count = 0;
    ahead->state = TRACE_AWAITED;
}
