// Reads and writes a tensor's elements outside any run.
#include "runtime/error_word.h"
#include "runtime/kv_cache.h"
#include "api/options.h"

// The stream for a copy that belongs to no run.
static Status take_stream(Context *context, Stream **stream) {
    *stream = atomic_exchange(&context->reader, NULL);
    return *stream ? TENON_OK : context->provider->stream_create(context->device, stream);
}

// Waits for the copy if it `began`, and gives the stream back.
static Status finish_copy(Context *context, Stream *stream, Status began) {
    const Provider *provider = context->provider;
    Status status = began == TENON_OK ? provider->poll(stream, true) : began;
    provider->abandon(stream);
    stream = atomic_exchange(&context->reader, stream); // another thread may have left one
    if (stream) {
        provider->stream_free(stream);
    }
    return status;
}

static Status download(const Tensor *tensor, void *destination) {
    Context *context = tensor->context;
    Stream *stream = NULL;
    TRY(take_stream(context, &stream));
    size_t bytes = tensor_stored_bytes(tensor);
    return finish_copy(context, stream,
                       context->provider->download(stream, tensor->memory, destination, bytes));
}

static Status download_pitched(const Tensor *tensor, void *destination) {
    void *stored = memory_allocate(tensor_stored_bytes(tensor));
    Status status = stored ? download(tensor, stored) : fail_memory();
    if (status == TENON_OK) {
        kv_cache_compact(tensor, destination, stored);
    }
    memory_free(stored);
    return status;
}

tenon_status tenon_tensor_read(tenon_tensor *tensor, void *destination, size_t size) {
    REQUIRE(tensor);
    TRY(tensor_check_own(tensor));
    size_t bytes = tensor_bytes(tensor);
    if (bytes == 0) {
        return TENON_OK;
    }
    REQUIRE(destination && tensor->memory);
    if (size < bytes) {
        return fail(TENON_ERROR_ARGUMENT, "the tensor has %zu bytes, but there is room for %zu",
                    bytes, size);
    }
    if (tensor->context) {
        TRY(tensor_check_error_words(tensor));
        return (tensor->pitch.capacity ? download_pitched : download)(tensor, destination);
    }
    memmove(destination, tensor->memory, bytes);
    return TENON_OK;
}

tenon_status tenon_tensor_read_doubles(tenon_tensor *tensor, double *destination, size_t count) {
    REQUIRE(tensor && count >= tenon_tensor_count(tensor));
    TRY(tensor_check_own(tensor));
    count = tenon_tensor_count(tensor);
    REQUIRE(!count || (destination && tensor->memory));
    void *copy = tensor->context ? memory_allocate(tensor_bytes(tensor)) : NULL;
    Status status = TENON_OK;
    if (tensor->context) {
        status = copy ? tenon_tensor_read(tensor, copy, tensor_bytes(tensor)) : fail_memory();
    }
    const void *elements = copy ? copy : tensor->memory;
    for (size_t index = 0; index < count && status == TENON_OK; index++) {
        destination[index] =
            tensor->type == TENON_FLOAT32
                ? ((const float *)elements)[index]
                : scalar_to_double(tensor->type,
                                   scalar_load(tensor->type, elements, (int64_t)index));
    }
    memory_free(copy);
    return status;
}

tenon_status tenon_tensor_write(tenon_tensor *tensor, const void *source, size_t size) {
    REQUIRE(tensor);
    TRY(tensor_check_own(tensor));
    if (tensor->kind != TENON_TENSOR || tensor->pitch.capacity) {
        return fail(TENON_ERROR_ARGUMENT, "a sequence, an optional or a cache cannot be written");
    }
    if (size != tensor_bytes(tensor)) {
        return fail(TENON_ERROR_ARGUMENT, "the tensor has %zu bytes, but %zu were given",
                    tensor_bytes(tensor), size);
    }
    if (size == 0) {
        return TENON_OK;
    }
    REQUIRE(source && tensor->memory);
    Context *context = tensor->context;
    if (!context) {
        memmove(tensor->memory, source, size);
        return TENON_OK;
    }
    Stream *stream = NULL;
    TRY(take_stream(context, &stream));
    tensor_set_unread_errors(tensor, NULL);
    return finish_copy(context, stream,
                       context->provider->upload(stream, tensor->memory, source, size));
}
