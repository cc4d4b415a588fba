// The values that a run keeps between its segments, and the count of their memory.
#include "runtime/run.h"

// A loop may gather many tiny tensors, so what each costs besides its elements counts too.
static int64_t own_bytes(const Tensor *tensor) {
    return (int64_t)(tensor_bytes(tensor) + sizeof *tensor);
}

static int64_t held_bytes(const Tensor *tensor) {
    int64_t bytes = tensor ? own_bytes(tensor) : 0;
    for (int index = 0; tensor && index < tensor->items.count; index++) {
        bytes += own_bytes(tensor->items.items[index]);
    }
    return bytes;
}

void run_set_value(Run *run, int value, Tensor *tensor) {
    Tensor **slot = &run->values[value];
    run->held_bytes += held_bytes(tensor) - held_bytes(*slot);
    tensor_release(*slot);
    *slot = tensor;
}

Status run_append(Run *run, int sequence, Tensor *item) {
    TRY(tensor_append(run->values[sequence], item));
    run->held_bytes += own_bytes(item);
    return run_check_room(run, 0);
}

Status run_check_room(const Run *run, uint64_t bytes) {
    uint64_t held = (uint64_t)max_i64(run->held_bytes, 0);
    return budget_check_run(&run->session->budget, add_saturating(held, bytes));
}
