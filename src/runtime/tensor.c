// Tensors: making, wrapping, describing and releasing them.
#include "runtime/tensor.h"

#include "runtime/error_word.h"
#include "runtime/inherited.h"
#include "api/options.h"

Status tensor_shape_from(Type type, const int64_t *dims, size_t rank, Shape *shape) {
    if (type_bits(type) == 0) {
        return fail(TENON_ERROR_ARGUMENT, "%d is not an element type", (int)type);
    }
    if (rank > MAX_RANK || (rank && !dims)) {
        return fail(TENON_ERROR_ARGUMENT, "a tensor needs a shape of at most %d axes", MAX_RANK);
    }
    *shape = (Shape){.rank = (int)rank};
    for (size_t axis = 0; axis < rank; axis++) {
        shape->dims[axis] = dims[axis];
    }
    if (!shape_is_valid(shape)) {
        return fail(TENON_ERROR_ARGUMENT, "the shape %s is negative or too large",
                    shape_text(shape).text);
    }
    return TENON_OK;
}

Status tensor_check_dense(const Tensor *tensor) {
    if (tensor->pitch.capacity && shape_product(&tensor->shape, 0, tensor->pitch.axis) > 1) {
        return fail(TENON_ERROR_ARGUMENT, "the tensor is a cache with gaps to grow into (for a "
                                          "dense one, bind a buffer as the output)");
    }
    return TENON_OK;
}

Status tensor_check_own(const Tensor *tensor) {
    return context_check_own(tensor->context ? tensor->context : tensor->pinner);
}

Tensor *tensor_header(Context *context, Type type, const Shape *shape) {
    Tensor *tensor = memory_zeroed(1, sizeof *tensor);
    if (tensor) {
        tensor->references = 1;
        tensor->type = type;
        tensor->shape = *shape;
        tensor->context = context;
        tenon_context_retain(context);
    }
    return tensor;
}

Status tensor_new(BufferPool *pool, Type type, const Shape *shape, Tensor **tensor) {
    return tensor_new_pitched(pool, type, shape, (Pitch){0}, tensor);
}

Status tensor_new_pitched(BufferPool *pool, Type type, const Shape *shape, Pitch pitch,
                          Tensor **tensor) {
    *tensor = NULL;
    Tensor *made = tensor_header(pool ? buffer_pool_context(pool) : NULL, type, shape);
    if (!made) {
        return fail_memory();
    }
    made->pitch = pitch;
    size_t bytes = tensor_stored_bytes(made);
    Status status = TENON_OK;
    if (pool && made->context->provider->memory_create_typed) {
        Shape stored = stored_shape(*shape, pitch);
        status = made->context->provider->memory_create_typed(made->context->device, type, &stored,
                                                              &made->memory);
        made->owns_memory = status == TENON_OK;
    } else if (pool) {
        made->pool = pool;
        status = buffer_pool_take(pool, bytes, &made->block);
        if (made->block) {
            made->memory = made->block->memory;
            made->block->holders = 1;
            made->block->length = shape->dims[pitch.axis];
        }
    } else {
        uint8_t *elements = memory_allocate(bytes);
        made->memory = (Memory *)elements;
        made->owns_memory = true;
        if (!elements) {
            status = fail(TENON_ERROR_MEMORY, "out of memory for a tensor of %zu bytes", bytes);
        } else if (bytes) {
            elements[bytes - 1] = 0; // a packed type may leave bits of it unwritten
        }
    }
    if (status != TENON_OK) {
        tenon_tensor_release(made);
        return status;
    }
    *tensor = made;
    return TENON_OK;
}

Status tensor_adopt(Context *context, Memory *memory, Type type, const Shape *shape,
                    Tensor **tensor) {
    *tensor = tensor_header(context, type, shape);
    if (!*tensor) {
        context->provider->memory_free(context->device, memory);
        return fail_memory();
    }
    (*tensor)->memory = memory;
    (*tensor)->owns_memory = true;
    return TENON_OK;
}

tenon_status tenon_tensor_create(tenon_type type, const int64_t *shape, size_t rank,
                                 tenon_tensor **tensor) {
    REQUIRE(tensor);
    *tensor = NULL;
    Shape checked;
    TRY(tensor_shape_from(type, shape, rank, &checked));
    TRY(tensor_new(NULL, type, &checked, tensor));
    memset((*tensor)->memory, 0, tensor_bytes(*tensor));
    return TENON_OK;
}

tenon_status tenon_tensor_create_near(tenon_context *context, tenon_type type, const int64_t *shape,
                                      size_t rank, tenon_tensor **tensor) {
    REQUIRE(context && tensor);
    if (!context->provider->pinned_create) {
        return tenon_tensor_create(type, shape, rank, tensor);
    }
    Tensor *made = NULL;
    void *memory = NULL;
    *tensor = NULL;
    TRY(tenon_tensor_wrap(type, shape, rank, NULL, &made));
    Status status = context->provider->pinned_create(context->device, tensor_bytes(made), &memory);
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
    TRY(provider->memory_create_typed
            ? provider->memory_create_typed(context->device, type, &checked, &memory)
            : provider->memory_create(context->device, bytes, NULL, &memory));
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
    if (tensor) {
        tensor->references++;
    }
}

void tenon_tensor_release(tenon_tensor *tensor) {
    if (!tensor || --tensor->references > 0) {
        return;
    }
    for (int index = 0; index < tensor->items.count; index++) {
        tenon_tensor_release(tensor->items.items[index]);
    }
    arena_free(&tensor->arena);
    unread_errors_release(tensor->unread_errors);
    if (tensor->block && --tensor->block->holders == 0) {
        buffer_pool_return(tensor->pool, tensor->block);
    } else if (tensor->owns_memory && tensor->context) {
        tensor->context->provider->memory_free(tensor->context->device, tensor->memory);
    } else if (tensor->owns_memory) {
        memory_free(tensor->memory);
    } else if (tensor->pinner) {
        tensor->pinner->provider->pinned_free(tensor->pinner->device, tensor->memory);
        tenon_context_release(tensor->pinner);
    }
    tenon_context_release(tensor->context);
    if (tensor->release) {
        tensor->release(tensor->user);
    }
    memory_free(tensor);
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
    return tensor ? tensor_bytes(tensor) : 0;
}

void *tenon_tensor_data(const tenon_tensor *tensor) {
    return tensor && !tensor->context && tensor_check_own(tensor) == TENON_OK ? tensor->memory
                                                                              : NULL;
}

tenon_context *tenon_tensor_context(const tenon_tensor *tensor) {
    return tensor ? tensor->context : NULL;
}
