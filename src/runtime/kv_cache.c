// The storage of KV caches, which grow in place.
#include "runtime/kv_cache.h"

#include <string.h>

// Of two runs that continue one past, only the first gets its storage.
static bool claim(const Register *output, const Tensor *past) {
    int axis = output->pitch.axis;
    if (!past || !past->block || past->pitch.axis != axis ||
        past->pitch.capacity != output->pitch.capacity) {
        return false;
    }
    int_least64_t length = past->shape.dims[axis];
    return atomic_compare_exchange_strong(&past->block->length, &length, output->shape.dims[axis]);
}

Status kv_cache_make(BufferPool *pool, const Register *output, Tensor *past, Tensor **tensor) {
    if (claim(output, past)) {
        *tensor = tensor_header(past->context, output->type, &output->shape);
        if (!*tensor) {
            return fail_memory();
        }
        past->block->holders++;
        (*tensor)->pool = past->pool;
        (*tensor)->block = past->block;
        (*tensor)->memory = past->memory;
        (*tensor)->pitch = output->pitch;
        return TENON_OK;
    }
    return tensor_new_pitched(pool, output->type, &output->shape, output->pitch, tensor);
}

void kv_cache_compact(const Tensor *tensor, void *destination, const void *stored) {
    const Shape *shape = &tensor->shape;
    int axis = tensor->pitch.axis;
    size_t position_bytes = type_bytes(tensor->type, shape_product(shape, axis + 1, shape->rank));
    size_t used = position_bytes * (size_t)shape->dims[axis];
    size_t whole = position_bytes * (size_t)tensor->pitch.capacity;
    for (size_t row = 0; row < (size_t)shape_product(shape, 0, axis); row++) {
        memmove((char *)destination + row * used, (const char *)stored + row * whole, used);
    }
}
