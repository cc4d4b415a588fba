// The values that a run keeps between its segments, and the count of their memory.
#include "runtime/run.h"

void run_set_value(Run *run, int value, Tensor *tensor) {
    if (value == NO_VALUE) {
        tensor_release(tensor);
        return;
    }
    tensor_release(run->values[value]);
    run->values[value] = tensor;
}

// A body may declare the iteration as a list of one number.
Status run_set_number(Run *run, int value, int64_t number) {
    const OnnxType *declared = run->session->model.flat.values.items[value].type;
    Tensor *tensor = run->values[value];
    if (!tensor || tensor->references > 1 || !tensor_is_on_host(tensor)) {
        bool is_list = declared && declared->shape.rank == 1;
        TRY(run_new_tensor(run, NULL, TENON_INT64, &(Shape){is_list, {1}}, &tensor));
        run_set_value(run, value, tensor);
    }
    scalar_store(TENON_INT64, tensor->memory, 0, (Scalar){.integer = number});
    return TENON_OK;
}

Status run_bring_to_host(Run *run, int value) {
    Tensor *tensor = run->values[value];
    if (!tensor->context) {
        return TENON_OK;
    }
    // The device's tensor stays among the registers until its download is over.
    if (!LIST_PUSH(&run->arena, &run->registers, (Held){tensor, NULL})) {
        return fail_memory();
    }
    Held *held = &run->registers.items[run->registers.count - 1];
    Status status = run_fetch(run, held, ON_HOST, &tensor);
    run->values[value] = tensor_retained(held->moved);
    return status;
}

Status run_number(Run *run, int value, const char *name, int64_t *number) {
    const Tensor *tensor = value == NO_VALUE ? NULL : run->values[value];
    if (!tensor || tensor->kind != TENON_TENSOR || shape_count(&tensor->shape) != 1 ||
        type_is_float(tensor->type) || tensor->type == TENON_STRING) {
        return fail(TENON_ERROR_MODEL, "its %s must be one integer or bool", name);
    }
    TRY(run_bring_to_host(run, value));
    *number = scalar_load(tensor->type, tensor->memory, 0).integer;
    return TENON_OK;
}

void run_release_spent(Run *run, const OnnxNode *node) {
    const FlatValue *values = run->session->model.flat.values.items;
    for (int index = 0; index < node->input_count; index++) {
        int value = node->inputs[index];
        if (value != NO_VALUE && flat_value_is_spent(&values[value], run->position.node + 1)) {
            run_set_value(run, value, NULL);
        }
    }
}

// A loop may gather many tiny tensors, so what each costs besides its elements counts too.
void run_charge(Run *run, Tensor *tensor) {
    if (!tensor->account) {
        size_t bytes = tensor_bytes(tensor);
        bytes = tensor->block ? grown_capacity(0, bytes, &tensor->context->device->limits) : bytes;
        tensor->account = &run->held_bytes;
        tensor->charged_bytes = bytes + sizeof *tensor;
        run->held_bytes += tensor->charged_bytes;
    }
}

Status run_new_tensor(Run *run, BufferPool *pool, Type type, const Shape *shape, Tensor **tensor) {
    TRY(run_check_room(run, type_file_bytes(type, shape_count(shape))));
    TRY(tensor_new(pool, type, shape, tensor));
    run_charge(run, *tensor);
    return TENON_OK;
}

Status run_check_room(const Run *run, uint64_t bytes) {
    return budget_check_run(&run->session->budget, add_saturating(run->held_bytes, bytes));
}
