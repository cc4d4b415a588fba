// The steps of If, Loop, Scan and SequenceMap.
#include "ops/tensor/control.h"

#include <inttypes.h>

#include "ops/idioms.h"
#include "ops/table.h"

void lower_control(Op *op) {
    op_unsupported(op, "it cannot be part of another operator");
}

void lower_branch(Op *op) {
    op->jumps = known_int(op, cast(tensor_input(op, 0), TENON_INT32)) == 0;
}

void lower_move(Op *op) {
    for (int index = 0; index < input_count(op); index++) {
        output(op, index, input(op, index));
    }
    op->jumps = op->variant;
}

void lower_loop_start(Op *op) {
    output(op, 0,
           has_input(op, 0) ? tensor_input(op, 0)
                            : scalar_exact(op->graph, TENON_INT64, type_highest(TENON_INT64)));
    output(op, 1, has_input(op, 1) ? tensor_input(op, 1) : scalar(op->graph, TENON_BOOL, true));
}

// ---- Scan

// Item `index` of an attribute that lists a number for each scanned input or output.
// The length of the list was checked at load.
static int64_t listed(Op *op, const char *name, int index) {
    Ints list = attr_ints(op, name);
    return index < list.count ? list.items[index] : 0;
}

static int scanned_axis(Op *op, Value x, int index) {
    return to_axis(op, listed(op, "scan_input_axes", index), rank_of(x));
}

void lower_scan_start(Op *op) {
    int64_t iterations = 0;
    for (int index = 0; index < input_count(op); index++) {
        Value x = tensor_input(op, index);
        int64_t length = dim(x, scanned_axis(op, x, index));
        if (index > 0 && length != iterations) {
            op_invalid(op, "its inputs have the lengths %" PRId64 " and %" PRId64, iterations,
                       length);
        }
        iterations = length;
    }
    output(op, 0, shape_scalar(op, TENON_INT64, (double)iterations));
    output(op, 1, scalar(op->graph, TENON_BOOL, true));
}

// The iteration number stays on the device, so that one plan serves every iteration.
void lower_scan_pick(Op *op) {
    for (int index = 0; index < output_count(op); index++) {
        Value x = tensor_input(op, index + 1);
        int axis = scanned_axis(op, x, index);
        bool is_backward = !op->variant && (listed(op, "scan_input_directions", index) ||
                                            listed(op, "directions", index));
        output(op, index, gather(is_backward ? flip(x, axis) : x, axis, input(op, 0), false));
    }
}

static Value stack_of_nothing(Op *op, Type fallback) {
    const OnnxAttribute *told = onnx_attribute(op->node, ITEM_ATTRIBUTE);
    const OnnxType *item = told ? told->type : NULL;
    Shape shape = {0};
    for (; item && shape.rank < item->shape.rank; shape.rank++) {
        shape.dims[shape.rank] = max_i64(item->shape.dims[shape.rank], 0);
    }
    Value one = filled(op->graph, item && item->type ? item->type : fallback, shape, 0);
    return slice(unsqueeze(one, 0), 0, 0, 0);
}

static Value stack_of_members(Op *op, Value sequence) {
    Value first = unsqueeze(sequence->inputs[0], 0);
    Value *parts = graph_allocate(op->graph, sequence->input_count, sizeof(Value));
    for (int index = 0; parts && index < sequence->input_count; index++) {
        Value member = sequence->inputs[index];
        bool is_chunk = !shape_equal(&member->shape, &sequence->inputs[0]->shape);
        Shape shape = first->shape;
        shape.dims[0] = is_chunk ? dim(member, 0) : 1;
        parts[index] = reshape(is_chunk ? slice(member, 1, 0, first->count) : member, shape);
    }
    return parts ? concat(parts, sequence->input_count, 0) : &op->graph->invalid;
}

void lower_stack(Op *op) {
    Value sequence = sequence_input(op, 0);
    Value all = sequence->input_count > 0 ? stack_of_members(op, sequence)
                                          : stack_of_nothing(op, TENON_FLOAT32);
    all = listed(op, "scan_output_directions", op->variant) ? flip(all, 0) : all;
    output(
        op, 0,
        move_axis(all, 0, to_axis(op, listed(op, "scan_output_axes", op->variant), rank_of(all))));
}
