// A stream's life, and how its work is awaited and timed.
#include "providers/cuda/stream.h"

static const double NS_PER_MS = 1e6;

static Status open_handles(Stream *stream) {
    CudaDevice *device = stream->device;
    TRY(cuda_check(device, device->cu.event_create(&stream->fence, CU_EVENT_DISABLE_TIMING),
                   "make an event"));
    return cuda_check(device, device->cu.stream_create(&stream->recorder, CU_STREAM_NON_BLOCKING),
                      "make a stream");
}

Status cuda_stream_create(Device *base, Stream **stream) {
    CudaDevice *device = cuda_device(base);
    if (device->settings.target) {
        return fail(TENON_ERROR_UNAVAILABLE, "with the setting cuda.target, CUDA only compiles");
    }
    Stream *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    made->device = device;
    Status status = cuda_enter(device);
    status = status == TENON_OK ? cuda_leave(device, open_handles(made)) : status;
    if (status != TENON_OK) {
        cuda_stream_free(made);
        return status;
    }
    *stream = made;
    return TENON_OK;
}

void cuda_stream_free(Stream *stream) {
    CudaDevice *device = stream->device;
    const Driver *cu = &device->cu;
    bool is_entered = cuda_enter_to_free(device);
    staged_free(stream);
    for (int at = 0; at < stream->replay_count; at++) {
        if (stream->replays[at].graph) {
            cu->replay_destroy(stream->replays[at].graph);
        }
    }
    for (int at = 0; at < stream->events.count; at++) {
        cu->event_destroy(stream->events.items[at]);
    }
    for (int at = 0; at < stream->blocks.count; at++) {
        cuda_memory_free(&device->base, stream->blocks.items[at]);
    }
    cuda_memory_free(&device->base, stream->literals);
    if (stream->fence) {
        cu->event_destroy(stream->fence);
    }
    if (stream->recorder) {
        cu->stream_destroy(stream->recorder);
    }
    cuda_leave_if(device, is_entered);
    arena_free(&stream->arena);
    memory_free(stream);
}

Status cuda_event_status(CudaDevice *device, void *event, bool wait) {
    int result = wait ? device->cu.event_wait(event) : device->cu.event_query(event);
    return result == CUDA_ERROR_NOT_READY ? TENON_PENDING
                                          : cuda_check(device, result, "finish its work");
}

// ---- Times

Status stream_stamp(Stream *stream) {
    CudaDevice *device = stream->device;
    if (stream->used_events == stream->events.count) {
        void *event = NULL;
        TRY(cuda_check(device, device->cu.event_create(&event, CU_EVENT_DEFAULT), "make an event"));
        if (!LIST_PUSH(&stream->arena, &stream->events, event)) {
            device->cu.event_destroy(event);
            return fail_memory();
        }
    }
    stream->first_event_ns = stream->used_events ? stream->first_event_ns : clock_ns();
    return cuda_check(
        device, device->cu.event_record(stream->events.items[stream->used_events++], device->queue),
        "record a time");
}

// The run's first event is taken to have happened at the moment when it was recorded.
static Status read_time(const Stream *stream, int event, uint64_t *time) {
    float milliseconds = 0;
    int result = stream->device->cu.event_elapsed(&milliseconds, stream->events.items[0],
                                                  stream->events.items[event]);
    *time = stream->first_event_ns + (uint64_t)(milliseconds * NS_PER_MS);
    return cuda_check(stream->device, result, "read a time");
}

static Status read_times(Stream *stream) {
    for (int index = 0; index < stream->stamps.count; index++) {
        const Stamps *stamps = &stream->stamps.items[index];
        for (int at = 0; at < stamps->count; at++) {
            TRY(read_time(stream, stamps->first_event + at, &stamps->times[at].start_ns));
            TRY(read_time(stream, stamps->first_event + at + 1, &stamps->times[at].end_ns));
        }
    }
    stream->stamps.count = 0;
    return TENON_OK;
}

// ---- Waiting

static Status poll_entered(Stream *stream, bool wait) {
    CudaDevice *device = stream->device;
    if (stream->is_unfenced) {
        TRY(cuda_check(device, device->cu.event_record(stream->fence, device->queue),
                       "mark its work"));
        stream->is_unfenced = false;
    }
    TRY(staged_settle(stream, wait));
    TRY(cuda_event_status(device, stream->fence, wait));
    return read_times(stream);
}

Status cuda_poll(Stream *stream, bool wait) {
    TRY(cuda_enter(stream->device));
    return cuda_leave(stream->device, poll_entered(stream, wait));
}

// Runs that are never awaited would otherwise pin ever more memory.
void cuda_abandon(Stream *stream) {
    for (Staging *staging = stream->busy; staging; staging = staging->next) {
        staging->destination = NULL;
    }
    stream->stamps.count = 0;
    stream->used_events = 0;
    const Driver *cu = &stream->device->cu;
    if (stream->busy && cuda_enter_to_free(stream->device)) {
        cuda_leave(stream->device, cu->event_query(stream->busy->event) == 0
                                       ? staged_settle(stream, false)
                                       : TENON_OK);
    }
}
