// The storage of KV caches, which grow in place.
#include "runtime/kv_cache.h"

#include <string.h>

// A mask is padded along its last axis.
static Status pad_mask(const Tensor *mask, const Shape *shape, Tensor **padded) {
    TRY(tensor_new(NULL, mask->type, shape, padded));
    size_t used = type_bytes(mask->type, mask->shape.dims[shape->rank - 1]);
    size_t whole = type_bytes(mask->type, shape->dims[shape->rank - 1]);
    char *elements = memset((*padded)->memory, 0, tensor_bytes(*padded));
    for (size_t row = 0; row * used < tensor_bytes(mask); row++) {
        memcpy(elements + row * whole, (const char *)mask->memory + row * used, used);
    }
    return TENON_OK;
}

Status kv_cache_input(Tensor *const *values, const Register *input, int64_t slack,
                      Tensor **tensor) {
    if (input->value == NO_VALUE) {
        return tensor_from_info(
            &(TensorInfo){.type = TENON_INT32, .data = &(int32_t){(int32_t)slack}}, tensor);
    }
    Tensor *given = input_tensor(values, input);
    if (input->padded && !input->pitch.capacity && input->last_stage >= 0) {
        return pad_mask(given, &input->shape, tensor);
    }
    *tensor = tensor_retained(given);
    return TENON_OK;
}

// Of two runs that continue one past, only the first gets its storage. A shorter cache does not
// either, since what is appended to it next would overwrite the end of the past.
static bool take_storage(const Register *output, const Shape *shape, const Tensor *past) {
    int axis = output->pitch.axis;
    if (!past || !past->block || past->pitch.axis != axis ||
        past->pitch.capacity != output->pitch.capacity ||
        shape->dims[axis] < past->shape.dims[axis]) {
        return false;
    }
    int_least64_t length = past->shape.dims[axis];
    return atomic_compare_exchange_strong(&past->block->length, &length, shape->dims[axis]);
}

Status kv_cache_make(BufferPool *pool, const Register *output, int64_t slack, Tensor *past,
                     Tensor **tensor) {
    Shape shape = register_shape(output, slack);
    if (take_storage(output, &shape, past)) {
        *tensor = tensor_header(past->context, output->type, &shape);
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
    // Without a pitch, any padding follows the tensor's elements.
    TRY(tensor_new_pitched(pool, output->type, output->pitch.capacity ? &shape : &output->shape,
                           output->pitch, tensor));
    (*tensor)->shape = shape;
    return TENON_OK;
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
