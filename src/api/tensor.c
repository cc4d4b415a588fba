// Making, wrapping, describing and releasing tensors.
#include "runtime/tensor.h"

#include "api/options.h"
#include "runtime/text_tensor.h"

tenon_status tenon_tensor_create(tenon_type type, const int64_t *shape, size_t rank,
                                 tenon_tensor **tensor) {
    REQUIRE(tensor);
    *tensor = NULL;
    Shape checked;
    TRY(tensor_shape_from(type == TENON_STRING ? TENON_INT32 : type, shape, rank, &checked));
    if (type == TENON_STRING) {
        return text_tensor_new(&checked, tensor);
    }
    TRY(tensor_new(NULL, type, &checked, tensor));
    memset((*tensor)->memory, 0, tensor_bytes(*tensor));
    return TENON_OK;
}

tenon_status tenon_tensor_create_near(tenon_context *context, tenon_type type, const int64_t *shape,
                                      size_t rank, tenon_tensor **tensor) {
    REQUIRE(context && tensor);
    if (type == TENON_STRING || context->provider->is_host || context->base ||
        !context->provider->memory->pinned_create) {
        return tenon_tensor_create(type, shape, rank, tensor);
    }
    Tensor *made = NULL;
    void *memory = NULL;
    *tensor = NULL;
    TRY(tenon_tensor_wrap(type, shape, rank, NULL, &made));
    Status status =
        context->provider->memory->pinned_create(context->device, tensor_bytes(made), &memory);
    if (status != TENON_OK) {
        tenon_tensor_release(made);
        return status;
    }
    made->memory = memset(memory, 0, tensor_bytes(made));
    made->pinner = context;
    tenon_context_retain(context);
    *tensor = made;
    return TENON_OK;
}

tenon_status tenon_tensor_create_on(tenon_context *context, tenon_type type, const int64_t *shape,
                                    size_t rank, tenon_tensor **tensor) {
    REQUIRE(context && tensor);
    *tensor = NULL;
    context = context->base ? context->base : context;
    const Provider *provider = context->provider;
    if (provider->is_host) {
        return tenon_tensor_create(type, shape, rank, tensor);
    }
    Shape checked;
    Memory *memory = NULL;
    TRY(tensor_shape_from(type, shape, rank, &checked));
    size_t bytes = type_bytes(type, shape_count(&checked));
    TRY(provider->memory->create_typed
            ? provider->memory->create_typed(context->device, type, &checked, &memory)
            : provider->memory->create(context->device, bytes, NULL, &memory));
    return tensor_adopt(context, memory, type, &checked, tensor);
}

tenon_status tenon_tensor_wrap(tenon_type type, const int64_t *shape, size_t rank, void *data,
                               tenon_tensor **tensor) {
    REQUIRE(tensor);
    *tensor = NULL;
    Shape checked;
    TRY(tensor_shape_from(type, shape, rank, &checked));
    if ((uintptr_t)data % type_bytes(type, 1) != 0) {
        return fail(TENON_ERROR_ARGUMENT, "%s data must be aligned to %zu bytes", type_name(type),
                    type_bytes(type, 1));
    }
    *tensor = tensor_header(NULL, type, &checked);
    if (!*tensor) {
        return fail_memory();
    }
    (*tensor)->memory = data;
    return TENON_OK;
}

tenon_status tenon_tensor_set_release(tenon_tensor *tensor, void (*release)(void *user),
                                      void *user) {
    REQUIRE(tensor && release);
    if (tensor->release) {
        return fail(TENON_ERROR_ARGUMENT, "the tensor has a release callback already");
    }
    tensor->release = release;
    tensor->user = user;
    return TENON_OK;
}

void tenon_tensor_retain(tenon_tensor *tensor) {
    tensor_retained(tensor);
}

void tenon_tensor_release(tenon_tensor *tensor) {
    tensor_release(tensor);
}

tenon_type tenon_tensor_type(const tenon_tensor *tensor) {
    return tensor ? tensor->type : TENON_UNDEFINED;
}

size_t tenon_tensor_rank(const tenon_tensor *tensor) {
    return tensor ? (size_t)tensor->shape.rank : 0;
}

const int64_t *tenon_tensor_shape(const tenon_tensor *tensor) {
    return tensor ? tensor->shape.dims : NULL;
}

size_t tenon_tensor_count(const tenon_tensor *tensor) {
    return tensor ? (size_t)shape_count(&tensor->shape) : 0;
}

size_t tenon_tensor_bytes(const tenon_tensor *tensor) {
    return tensor && !tensor->strings ? tensor_bytes(tensor) : 0;
}

void *tenon_tensor_data(const tenon_tensor *tensor) {
    return tensor && !tensor->context && tensor_check_own(tensor) == TENON_OK ? tensor->memory
                                                                              : NULL;
}

tenon_context *tenon_tensor_context(const tenon_tensor *tensor) {
    return tensor ? tensor->context : NULL;
}

tenon_status tenon_tensor_set_string(tenon_tensor *tensor, size_t index, const char *text,
                                     size_t size) {
    REQUIRE(tensor && tensor->strings && index < tenon_tensor_count(tensor));
    String *string = NULL;
    TRY(string_create(text, size, &string));
    string_release(tensor->strings[index]);
    tensor->strings[index] = string;
    return TENON_OK;
}

const char *tenon_tensor_string(const tenon_tensor *tensor, size_t index, size_t *size) {
    bool exists = tensor && tensor->strings && index < tenon_tensor_count(tensor);
    if (size) {
        *size = exists ? string_size(tensor->strings[index]) : 0;
    }
    return exists ? string_text(tensor->strings[index]) : NULL;
}
