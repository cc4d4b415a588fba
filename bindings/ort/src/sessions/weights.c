#include "sessions/weights.h"

#include "paths.h"
#include "sessions/session_options.h"
#include "values/value.h"

static OrtStatus *add_file(Weights *weights, const char *name, const void *bytes, size_t size) {
    tenon_external_data *files = realloc(weights->files, (weights->file_count + 1) * sizeof *files);
    if (!files) {
        return fail_memory();
    }
    weights->files = files;
    char *location = NULL;
    TRY(replace_text(&location, name));
    files[weights->file_count++] =
        (tenon_external_data){.location = location, .bytes = bytes, .size = size};
    return NULL;
}

static OrtStatus *add_initializer(Weights *weights, const char *name, tenon_tensor *tensor) {
    size_t count = weights->initializer_count;
    tenon_binding *items = realloc(weights->initializers, (count + 1) * sizeof *items);
    if (!items) {
        return fail_memory();
    }
    weights->initializers = items;
    char *own_name = NULL;
    TRY(replace_text(&own_name, name));
    tenon_tensor_retain(tensor);
    items[weights->initializer_count++] = (tenon_binding){own_name, tensor};
    return NULL;
}

OrtStatus *weights_copy(Weights *copy, const Weights *weights) {
    for (size_t index = 0; index < weights->file_count; index++) {
        const tenon_external_data *file = &weights->files[index];
        TRY(add_file(copy, file->location, file->bytes, file->size));
    }
    for (size_t index = 0; index < weights->initializer_count; index++) {
        const tenon_binding *item = &weights->initializers[index];
        TRY(add_initializer(copy, item->name, item->tensor));
    }
    return NULL;
}

OrtStatus *weights_keep_files(Weights *copy, const Weights *weights) {
    copy->owns_bytes = true;
    for (size_t index = 0; index < weights->file_count; index++) {
        const tenon_external_data *file = &weights->files[index];
        TRY(add_file(copy, file->location, NULL, file->size));
        void *bytes = malloc(file->size ? file->size : 1);
        if (!bytes) {
            return fail_memory();
        }
        copy->files[index].bytes = memcpy(bytes, file->bytes, file->size);
    }
    return NULL;
}

void weights_clear(Weights *weights) {
    for (size_t index = 0; index < weights->file_count; index++) {
        free((void *)weights->files[index].location);
        free(weights->owns_bytes ? (void *)weights->files[index].bytes : NULL);
    }
    for (size_t index = 0; index < weights->initializer_count; index++) {
        free((void *)weights->initializers[index].name);
        tenon_tensor_release(weights->initializers[index].tensor);
    }
    free(weights->files);
    free(weights->initializers);
}

OrtStatus *ort_AddExternalInitializersFromFilesInMemory(OrtSessionOptions *options,
                                                        const ORTCHAR_T *const *names,
                                                        char *const *contents, const size_t *sizes,
                                                        size_t count) {
    REQUIRE(options && ((names && contents && sizes) || count == 0));
    for (size_t index = 0; index < count; index++) {
        REQUIRE(names[index] && contents[index]);
        char *name = NULL;
        TRY(replace_path(&name, names[index]));
        OrtStatus *status = add_file(&options->weights, name, contents[index], sizes[index]);
        free(name);
        TRY(status);
    }
    return NULL;
}

OrtStatus *ort_AddInitializer(OrtSessionOptions *options, const char *name, const OrtValue *value) {
    REQUIRE(options && name && is_tensor(value) && value->memory.device == DEVICE_HOST);
    Weights *weights = &options->weights;
    for (size_t index = 0; index < weights->initializer_count; index++) {
        if (strcmp(weights->initializers[index].name, name) == 0) {
            return fail(ORT_INVALID_ARGUMENT, "the options have an initializer \"%s\" already",
                        name);
        }
    }
    return add_initializer(weights, name, value->tensor);
}

OrtStatus *ort_AddExternalInitializers(OrtSessionOptions *options, const char *const *names,
                                       const OrtValue *const *values, size_t count) {
    REQUIRE(options && ((names && values) || count == 0));
    for (size_t index = 0; index < count; index++) {
        TRY(ort_AddInitializer(options, names[index], values[index]));
    }
    return NULL;
}
