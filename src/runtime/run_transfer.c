// A run's streams, and the copies between the host and the devices.
#include "runtime/run.h"

static Status take_workspace(Run *run) {
    Session *session = run->session;
    mutex_lock(&session->mutex);
    run->workspace = session->executor.workspaces;
    if (run->workspace) {
        session->executor.workspaces = run->workspace->next;
    }
    mutex_unlock(&session->mutex);
    if (!run->workspace) {
        run->workspace = memory_zeroed(1, sizeof *run->workspace);
    }
    return run->workspace ? TENON_OK : fail_memory();
}

Status run_lane(Run *run, Context *context, Lane **lane) {
    for (int index = 0; index < run->lanes.count; index++) {
        *lane = &run->lanes.items[index];
        if ((*lane)->context == context) {
            return TENON_OK;
        }
    }
    if (!run->workspace) {
        TRY(take_workspace(run));
    }
    Stream *foreign = NULL;
    Stream **stream = &foreign;
    for (int index = 0; index < run->session->contexts.count; index++) {
        stream = run->session->contexts.items[index] == context ? &run->workspace->streams[index]
                                                                : stream;
    }
    if (!*stream) {
        TRY(context->provider->stream->create(context->device, stream));
    }
    if (!LIST_PUSH(&run->arena, &run->lanes, (Lane){context, *stream, foreign != NULL, false})) {
        if (foreign) {
            context->provider->stream->free(foreign);
        }
        return fail_memory();
    }
    context_retain(foreign ? context : NULL);
    *lane = &run->lanes.items[run->lanes.count - 1];
    return TENON_OK;
}

Status run_await(Run *run, bool may_wait) {
    Status result = TENON_OK;
    for (int index = 0; index < run->lanes.count; index++) {
        Lane *lane = &run->lanes.items[index];
        Status status = lane->is_awaited
                            ? lane->context->provider->stream->poll(lane->stream, may_wait)
                            : TENON_OK;
        if (status != TENON_OK && status != TENON_PENDING) {
            return status;
        }
        lane->is_awaited = status == TENON_PENDING;
        result = lane->is_awaited ? TENON_PENDING : result;
    }
    return result;
}

void run_mark_awaited(Run *run) {
    for (int index = 0; index < run->lanes.count; index++) {
        run->lanes.items[index].is_awaited = !run->lanes.items[index].context->provider->is_host;
    }
}

Status run_await_all(Run *run, bool may_wait) {
    run_mark_awaited(run);
    return run_await(run, may_wait);
}

void run_drop_lanes(Run *run) {
    for (int index = 0; index < run->lanes.count; index++) {
        const Lane *lane = &run->lanes.items[index];
        if (lane->is_foreign) {
            lane->context->provider->stream->free(lane->stream);
            context_release(lane->context);
        } else if (!lane->context->provider->is_host) {
            lane->context->provider->stream->abandon(lane->stream);
        }
    }
    run->lanes.count = 0;
    if (run->workspace) {
        mutex_lock(&run->session->mutex);
        run->workspace->next = run->session->executor.workspaces;
        run->session->executor.workspaces = run->workspace;
        mutex_unlock(&run->session->mutex);
        run->workspace = NULL;
    }
}

// At least one of the two is on the host.
static Status transfer(Run *run, const Tensor *source, const Tensor *destination) {
    size_t bytes = tensor_stored_bytes(source);
    Context *context = source->context ? source->context : destination->context;
    Lane *lane = NULL;
    if (bytes == 0) {
        return TENON_OK;
    }
    if (!context) {
        pool_copy(run->session->contexts.host->pool, destination->memory, source->memory, bytes);
        return TENON_OK;
    }
    TRY(run_lane(run, context, &lane));
    if (destination->context) {
        return context->provider->stream->upload(lane->stream, destination->memory, source->memory,
                                                 bytes);
    }
    lane->is_awaited = true;
    return context->provider->stream->download(lane->stream, source->memory, destination->memory,
                                               bytes);
}

Status run_fetch(Run *run, Held *held, int context, Tensor **tensor) {
    BufferPool *pool = context == ON_HOST ? NULL : run->session->contexts.pools[context];
    Context *destination = buffer_pool_context(pool);
    *tensor = held->moved && held->moved->context == destination ? held->moved : held->tensor;
    if ((*tensor)->context == destination) {
        return TENON_OK;
    }
    // From one device to another, it goes by way of the host.
    Tensor *source = held->moved && !held->moved->context ? held->moved : held->tensor;
    bool is_download = source->context != NULL;
    TRY(tensor_new_pitched(is_download ? NULL : pool, source->type, &source->shape, source->pitch,
                           tensor));
    Status status = transfer(run, source, *tensor);
    tensor_release(held->moved);
    held->moved = *tensor;
    return status == TENON_OK && is_download ? TENON_PENDING : status;
}

Status run_copy(Run *run, Held *held, Tensor *destination) {
    Tensor *source = held->tensor;
    if (source->context && destination->context) {
        TRY(run_fetch(run, held, ON_HOST, &source));
    }
    return transfer(run, source, destination);
}

void held_release(Held *held) {
    tensor_release(held->tensor);
    tensor_release(held->moved);
    *held = (Held){0};
}
