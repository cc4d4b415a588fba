// Copies tensors, between the host and devices too.
#include <stdio.h>

#include "values/value.h"

OrtStatus *copy_strings(const tenon_tensor *from, tenon_tensor *to) {
    for (size_t index = 0; index < tenon_tensor_count(from); index++) {
        size_t size = 0;
        const char *text = tenon_tensor_string(from, index, &size);
        TRY(check(tenon_tensor_set_string(to, index, text, size)));
    }
    return NULL;
}

// From one device to another, the bytes pass through the host.
static OrtStatus *copy_bytes(tenon_tensor *from, tenon_tensor *to) {
    size_t size = tenon_tensor_bytes(from);
    if (!tenon_tensor_context(to)) {
        return check(tenon_tensor_read(from, tenon_tensor_data(to), size));
    }
    if (!tenon_tensor_context(from) || size == 0) {
        return check(tenon_tensor_write(to, tenon_tensor_data(from), size));
    }
    void *bytes = malloc(size);
    OrtStatus *status = bytes ? check(tenon_tensor_read(from, bytes, size)) : fail_memory();
    status = status ? status : check(tenon_tensor_write(to, bytes, size));
    free(bytes);
    return status;
}

// With no session at hand, a CUDA pointer goes to its device's default context.
static OrtStatus *open_tensor(const OrtValue *value, tenon_tensor **tensor) {
    tenon_context *cuda = NULL;
    if (value->cuda_pointer) {
        char settings[32];
        snprintf(settings, sizeof settings, "cuda.device=%d", value->memory.id);
        tenon_context_options options = {.size = sizeof options,
                                         .settings = value->memory.id ? settings : NULL};
        TRY(check(tenon_context_default("cuda", &options, &cuda)));
    }
    OrtStatus *status = value_tensor(value, cuda, tensor);
    tenon_context_release(cuda);
    return status;
}

OrtStatus *copy_elements(const OrtValue *from, OrtValue *to) {
    if (has_strings(from)) {
        return copy_strings(from->tensor, to->tensor);
    }
    tenon_tensor *source = NULL;
    tenon_tensor *destination = NULL;
    OrtStatus *status = open_tensor(from, &source);
    status = status ? status : open_tensor(to, &destination);
    status = status ? status : copy_bytes(source, destination);
    tenon_tensor_release(source);
    tenon_tensor_release(destination);
    return status;
}

static bool are_alike(const tenon_tensor *a, const tenon_tensor *b) {
    return tenon_tensor_type(a) == tenon_tensor_type(b) &&
           tenon_tensor_count(a) == tenon_tensor_count(b);
}

OrtStatus *ort_CopyTensors(const OrtEnv *env, const OrtValue *const *from, OrtValue *const *to,
                           OrtSyncStream *stream, size_t count) {
    REQUIRE(env && from && to && !stream);
    for (size_t index = 0; index < count; index++) {
        REQUIRE(is_tensor(from[index]) && is_tensor(to[index]));
        REQUIRE(are_alike(from[index]->tensor, to[index]->tensor));
        TRY(copy_elements(from[index], to[index]));
    }
    return NULL;
}
