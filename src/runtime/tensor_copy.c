// Copies a tensor's elements to and from its device, outside any run.
#include "runtime/kv_cache.h"

// Copies between a tensor and its stored form on the host, and waits. The context keeps the stream.
static Status transfer(const Tensor *tensor, void *host, bool is_upload) {
    Context *context = tensor->context;
    const StreamCalls *calls = context->provider->stream;
    size_t bytes = tensor_stored_bytes(tensor);
    Stream *stream = atomic_exchange(&context->reader, NULL);
    TRY(stream ? TENON_OK : calls->create(context->device, &stream));
    Status status = is_upload ? calls->upload(stream, tensor->memory, host, bytes)
                              : calls->download(stream, tensor->memory, host, bytes);
    status = status == TENON_OK ? calls->poll(stream, true) : status;
    calls->abandon(stream);
    stream = atomic_exchange(&context->reader, stream); // another thread may have left one
    if (stream) {
        calls->free(stream);
    }
    return status;
}

Status tensor_download(const Tensor *tensor, void *destination) {
    if (!tensor->pitch.capacity) {
        return transfer(tensor, destination, false);
    }
    void *stored = memory_allocate(tensor_stored_bytes(tensor));
    Status status = stored ? transfer(tensor, stored, false) : fail_memory();
    if (status == TENON_OK) {
        kv_cache_compact(tensor, destination, stored);
    }
    memory_free(stored);
    return status;
}

Status tensor_upload(const Tensor *tensor, const void *source) {
    return transfer(tensor, (void *)source, true);
}
