// Reads and writes a tensor's elements outside any run.
#include "api/options.h"
#include "runtime/error_word.h"

static Status check_elements(const Tensor *tensor) {
    return tensor->strings ? fail(TENON_ERROR_ARGUMENT, "a tensor of strings has no numbers or "
                                                        "bytes (take its strings one by one)")
                           : tensor_check_own(tensor);
}

tenon_status tenon_tensor_read(tenon_tensor *tensor, void *destination, size_t size) {
    REQUIRE(tensor);
    TRY(check_elements(tensor));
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
        return tensor_download(tensor, destination);
    }
    memmove(destination, tensor->memory, bytes);
    return TENON_OK;
}

tenon_status tenon_tensor_read_doubles(tenon_tensor *tensor, double *destination, size_t count) {
    REQUIRE(tensor && count >= tenon_tensor_count(tensor));
    TRY(check_elements(tensor));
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
    TRY(check_elements(tensor));
    if (tensor->kind != TENON_TENSOR || tensor->pitch.capacity) {
        return fail(TENON_ERROR_ARGUMENT,
                    "a sequence, a map, an optional or a cache cannot be written");
    }
    if (size != tensor_bytes(tensor)) {
        return fail(TENON_ERROR_ARGUMENT, "the tensor has %zu bytes, but %zu were given",
                    tensor_bytes(tensor), size);
    }
    if (size == 0) {
        return TENON_OK;
    }
    REQUIRE(source && tensor->memory);
    if (!tensor->context) {
        memmove(tensor->memory, source, size);
        return TENON_OK;
    }
    tensor_set_unread_errors(tensor, NULL);
    return tensor_upload(tensor, source);
}
