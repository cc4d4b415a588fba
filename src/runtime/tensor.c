// Making and releasing tensors.
#include "runtime/tensor.h"

#include <string.h>

#include "base/os/platform.h"
#include "runtime/error_word.h"
#include "runtime/inherited.h"

// From this size on, glibc's allocator keeps no memory, so each output gets fresh pages.
enum { FRESH_BYTES = 32 << 20 };

Status tensor_shape_from(Type type, const int64_t *dims, size_t rank, Shape *shape) {
    if (type_bits(type) == 0) {
        return fail(TENON_ERROR_ARGUMENT, "%d is not an element type", (int)type);
    }
    if (type == TENON_STRING) {
        return fail(TENON_ERROR_ARGUMENT, "a tensor of strings has no memory to wrap or to put on "
                                          "a device (make it with tenon_tensor_create)");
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
        context_retain(context);
    }
    return tensor;
}

Status tensor_new(BufferPool *pool, Type type, const Shape *shape, Tensor **tensor) {
    return tensor_new_pitched(pool, type, shape, (Pitch){0}, tensor);
}

Status tensor_new_pitched(BufferPool *pool, Type type, const Shape *shape, Pitch pitch,
                          Tensor **tensor) {
    *tensor = NULL;
    Tensor *made = tensor_header(buffer_pool_context(pool), type, shape);
    if (!made) {
        return fail_memory();
    }
    made->pitch = pitch;
    size_t bytes = tensor_stored_bytes(made);
    Status status = TENON_OK;
    if (pool && made->context->provider->memory->create_typed) {
        Shape stored = stored_shape(*shape, pitch);
        status = made->context->provider->memory->create_typed(made->context->device, type, &stored,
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
            prefer_large_pages(elements, bytes >= FRESH_BYTES ? bytes : 0);
            elements[bytes - 1] = 0; // a packed type may leave bits of it unwritten
        }
    }
    if (status != TENON_OK) {
        tensor_release(made);
        return status;
    }
    *tensor = made;
    return TENON_OK;
}

Status tensor_from_info(const TensorInfo *info, Tensor **tensor) {
    TRY(tensor_new(NULL, info->type, &info->shape, tensor));
    memcpy((*tensor)->memory, info->data, info_bytes(info));
    (*tensor)->is_constant = info->is_constant;
    return TENON_OK;
}

Status tensor_adopt(Context *context, Memory *memory, Type type, const Shape *shape,
                    Tensor **tensor) {
    *tensor = tensor_header(context, type, shape);
    if (!*tensor) {
        context->provider->memory->free(context->device, memory);
        return fail_memory();
    }
    (*tensor)->memory = memory;
    (*tensor)->owns_memory = true;
    return TENON_OK;
}

void tensor_release(Tensor *tensor) {
    if (!tensor || --tensor->references > 0) {
        return;
    }
    if (tensor->account) {
        *tensor->account -= tensor->charged_bytes;
    }
    tensor_release(tensor->keys);
    tensor_release(tensor->values);
    if (tensor->slab) {
        tensor_release(tensor->slab);
        return;
    }
    for (int64_t at = tensor->strings ? shape_count(&tensor->shape) : 0; at > 0; at--) {
        string_release(tensor->strings[at - 1]);
    }
    memory_free((void *)tensor->strings);
    item_store_release(tensor->store);
    unread_errors_release(tensor->unread_errors);
    if (tensor->block && --tensor->block->holders == 0) {
        buffer_pool_return(tensor->pool, tensor->block);
    } else if (tensor->owns_memory && tensor->context) {
        tensor->context->provider->memory->free(tensor->context->device, tensor->memory);
    } else if (tensor->owns_memory) {
        memory_free(tensor->memory);
    } else if (tensor->pinner) {
        tensor->pinner->provider->memory->pinned_free(tensor->pinner->device, tensor->memory);
        context_release(tensor->pinner);
    }
    context_release(tensor->context);
    if (tensor->release) {
        tensor->release(tensor->user);
    }
    memory_free(tensor);
}

Status tensor_container(tenon_kind kind, Type type, Tensor **tensor) {
    *tensor = tensor_header(NULL, type, &SHAPE(0));
    if (!*tensor) {
        return fail_memory();
    }
    (*tensor)->kind = kind;
    return TENON_OK;
}

Status tensor_map(Tensor *keys, Tensor *values, Tensor **map) {
    TRY(tensor_container(TENON_MAP, values->type, map));
    (*map)->keys = tensor_retained(keys);
    (*map)->values = tensor_retained(values);
    return TENON_OK;
}
