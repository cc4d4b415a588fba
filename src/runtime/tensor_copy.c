// Copies a tensor's elements to and from its device, outside any run.
#include "runtime/kv_cache.h"

// The stream for a copy that belongs to no run.
static Status take_stream(Context *context, Stream **stream) {
    *stream = atomic_exchange(&context->reader, NULL);
    return *stream ? TENON_OK : context->provider->stream->create(context->device, stream);
}

// Waits for the copy if it `began`, and gives the stream back.
static Status finish_copy(Context *context, Stream *stream, Status began) {
    const Provider *provider = context->provider;
    Status status = began == TENON_OK ? provider->stream->poll(stream, true) : began;
    provider->stream->abandon(stream);
    stream = atomic_exchange(&context->reader, stream); // another thread may have left one
    if (stream) {
        provider->stream->free(stream);
    }
    return status;
}

static Status download(const Tensor *tensor, void *destination) {
    Context *context = tensor->context;
    Stream *stream = NULL;
    TRY(take_stream(context, &stream));
    size_t bytes = tensor_stored_bytes(tensor);
    return finish_copy(
        context, stream,
        context->provider->stream->download(stream, tensor->memory, destination, bytes));
}

Status tensor_download(const Tensor *tensor, void *destination) {
    if (!tensor->pitch.capacity) {
        return download(tensor, destination);
    }
    void *stored = memory_allocate(tensor_stored_bytes(tensor));
    Status status = stored ? download(tensor, stored) : fail_memory();
    if (status == TENON_OK) {
        kv_cache_compact(tensor, destination, stored);
    }
    memory_free(stored);
    return status;
}

Status tensor_upload(const Tensor *tensor, const void *source) {
    Context *context = tensor->context;
    Stream *stream = NULL;
    TRY(take_stream(context, &stream));
    return finish_copy(
        context, stream,
        context->provider->stream->upload(stream, tensor->memory, source, tensor_bytes(tensor)));
}
