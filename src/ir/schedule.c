// Ways of walking a kernel: its buffers, and its domain.
#include "ir/schedule.h"

static int list_buffers(const Kernel *kernel, bool are_written, int *buffers) {
    int count = 0;
    for (; kernel; kernel = kernel->sibling) {
        for (int index = 0; index < (are_written ? 1 : kernel->input_count); index++) {
            buffers[count] = are_written ? kernel->output.buffer : kernel->inputs[index].buffer;
            count += buffers[count] != NO_BUFFER;
        }
        const Expression *expressions[] = {&kernel->prologue, &kernel->epilogue};
        for (int which = 0; which < COUNT_OF(expressions); which++) {
            for (int index = 0; index < expressions[which]->operand_count; index++) {
                const Operand *operand = &expressions[which]->operands[index];
                if (operand->buffer != NO_BUFFER && operand->is_side_output == are_written) {
                    buffers[count++] = operand->buffer;
                }
            }
        }
    }
    return count;
}

int kernel_reads(const Kernel *kernel, int *buffers) {
    return list_buffers(kernel, false, buffers);
}

int kernel_writes(const Kernel *kernel, int *buffers) {
    return list_buffers(kernel, true, buffers);
}

bool kernel_is_mirror(const Kernel *kernel) {
    const Expression *copy = &kernel->epilogue;
    return kernel->primitive == PRIM_MAP && !kernel->sibling && !kernel->slack_stride &&
           copy->step_count == 1 && copy->steps[0].kind == STEP_LOAD &&
           view_equal(&copy->operands[0].view, &kernel->output.view);
}

bool kernel_writes_output(const Schedule *schedule, const Kernel *kernel, int output) {
    int buffers[MAX_KERNEL_WRITES];
    bool writes = false;
    for (int at = kernel_writes(kernel, buffers) - 1; at >= 0 && !writes; at--) {
        const Buffer *buffer = &schedule->buffers[buffers[at]];
        writes = buffer->kind == BUFFER_OUTPUT && buffer->index == output;
    }
    return writes;
}

uint64_t schedule_scratch_bytes(const Schedule *schedule) {
    uint64_t bytes = 0;
    for (int block = 0; block < schedule->block_count; block++) {
        bytes = add_saturating(bytes, schedule->block_bytes[block]);
    }
    return bytes;
}

void schedule_blame(const Schedule *schedule, const Kernel *kernel, int layer) {
    if (schedule->blame && kernel->origin_count > 0) {
        schedule->blame(schedule->blame_user, kernel->origins[0], layer);
    }
}

static bool continues(const Loops *loops, int axis, int64_t size, const View *const *views,
                      int view_count) {
    for (int view = 0; view < view_count; view++) {
        if (loops->strides[view][loops->count - 1] != views[view]->strides[axis] * size) {
            return false;
        }
    }
    return true;
}

void loops_make(Loops *loops, const Shape *domain, const int *axes, int axis_count,
                const View *const *views, int view_count) {
    loops->count = 0;
    loops->sizes[0] = 1;
    for (int view = 0; view < view_count; view++) {
        loops->strides[view][0] = 0;
    }
    for (int at = 0; at < axis_count; at++) {
        int axis = axes[at];
        int64_t size = domain->dims[axis];
        if (size == 1) {
            continue;
        }
        if (loops->count > 0 && continues(loops, axis, size, views, view_count)) {
            loops->sizes[loops->count - 1] *= size;
        } else {
            loops->sizes[loops->count++] = size;
        }
        for (int view = 0; view < view_count; view++) {
            loops->strides[view][loops->count - 1] = views[view]->strides[axis];
        }
    }
    loops->count += loops->count == 0;
}

View leading_view(const Expression *expression) {
    View best = view_dense(&expression->domain);
    int64_t most = 1;
    for (int at = 0; at < expression->operand_count; at++) {
        const View *view = &expression->operands[at].view;
        View distinct = view_distinct(view);
        int64_t count = shape_count(&distinct.shape);
        if (count > most && expression->operands[at].buffer != NO_BUFFER) {
            best = *view;
            most = count;
        }
    }
    return best;
}
