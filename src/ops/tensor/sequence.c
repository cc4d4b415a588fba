// Sequences and optionals. While lowering, an item is just another value, and an optional that is
// present is its contents. A sequence that a loop reads or carries is the run's to handle instead.
#include <inttypes.h>

#include "ops/idioms.h"
#include "ops/table.h"
#include "ops/tensor/control.h"

Value sequence_input(Op *op, int index) {
    Value value = input(op, index);
    if (value->primitive != PRIM_SEQUENCE) {
        op_invalid(op, "input %d must be a sequence", index);
    }
    return op_failed(op) ? &op->graph->invalid : value;
}

Value tensor_input(Op *op, int index) {
    Value value = input(op, index);
    if (!node_is_tensor(value)) {
        op_invalid(op, "input %d must be a tensor", index);
    }
    return op_failed(op) ? &op->graph->invalid : value;
}

static void expect_room(Op *op, int64_t count) {
    if (count > LONGEST_SEQUENCE) {
        op_unsupported(op, "a sequence may have at most %d items", LONGEST_SEQUENCE);
    }
}

static void expect_item(Op *op, Value item, Type type) {
    if (item->type != type) {
        op_invalid(op, "it puts %s into a sequence of %s", type_name(item->type), type_name(type));
    }
}

// ---- Making

void lower_sequence_empty(Op *op) {
    output(op, 0, graph_sequence(op->graph, attr_type(op, "dtype", TENON_FLOAT32), 0));
}

void lower_sequence_construct(Op *op) {
    expect_room(op, input_count(op));
    Value sequence = graph_sequence(op->graph, input(op, 0)->type, input_count(op));
    for (int index = 0; index < sequence->input_count; index++) {
        sequence->inputs[index] = input(op, index);
        expect_item(op, sequence->inputs[index], sequence->type);
    }
    output(op, 0, sequence);
}

void lower_split_to_sequence(Op *op) {
    Value x = input(op, 0);
    int axis = attr_axis(op, "axis", 0, rank_of(x));
    int64_t total = dim(x, axis);
    bool is_listed = has_input(op, 1) && rank_of(input(op, 1)) > 0;
    Ints sizes = has_input(op, 1) ? known_ints(op, input(op, 1)) : (Ints){0};
    int64_t each = is_listed || sizes.count == 0 ? 1 : checked_size(op, "split", sizes.items[0], 1);
    int64_t count = is_listed ? sizes.count : ceil_div(total, each);
    expect_room(op, count);
    Value sequence = graph_sequence(op->graph, x->type, (int)count);
    int64_t start = 0;
    for (int index = 0; index < count && !op_failed(op); index++) {
        int64_t size = is_listed ? checked_size(op, "a part's size", sizes.items[index], 0)
                                 : min_i64(each, total - start);
        Value part = slice(x, axis, start, size);
        sequence->inputs[index] =
            has_input(op, 1) || attr_flag(op, "keepdims", true) ? part : squeeze(part, axis);
        start += size;
    }
    if (start != total) {
        op_invalid(op, "the parts add up to %" PRId64 ", but the axis has %" PRId64, start, total);
    }
    output(op, 0, sequence);
}

// ---- Changing and reading

// From input `index`, or else the last place. It may count from the end, and lies below `places`.
static int position_in(Op *op, Value sequence, int index, int places) {
    int64_t given = has_input(op, index) ? known_int(op, tensor_input(op, index)) : places - 1;
    int64_t position = given < 0 ? given + sequence->input_count : given;
    if (position < 0 || position >= places) {
        op_invalid(op, "position %" PRId64 " is outside a sequence of %d", given,
                   sequence->input_count);
    }
    return op_failed(op) ? 0 : (int)position;
}

void lower_sequence_insert(Op *op) {
    Value old = sequence_input(op, 0);
    Value item = tensor_input(op, 1);
    int position = position_in(op, old, 2, old->input_count + 1);
    expect_room(op, (int64_t)old->input_count + 1);
    if (old->input_count > 0) {
        expect_item(op, item, old->type);
    }
    if (position == old->input_count) {
        output(op, 0, graph_sequence_append(old, item));
        return;
    }
    Value sequence = graph_sequence(op->graph, item->type, old->input_count + 1);
    for (int index = 0; index < sequence->input_count; index++) {
        sequence->inputs[index] =
            index == position ? item : old->inputs[index - (index > position)];
    }
    output(op, 0, sequence);
}

void lower_sequence_erase(Op *op) {
    Value old = sequence_input(op, 0);
    int position = position_in(op, old, 1, old->input_count);
    Value sequence = graph_sequence(op->graph, old->type, old->input_count - 1);
    for (int index = 0; index < sequence->input_count; index++) {
        sequence->inputs[index] = old->inputs[index + (index >= position)];
    }
    output(op, 0, sequence);
}

void lower_sequence_at(Op *op) {
    Value sequence = sequence_input(op, 0);
    int position = position_in(op, sequence, 1, sequence->input_count);
    if (!op_failed(op)) {
        output(op, 0, sequence->inputs[position]);
    }
}

void lower_sequence_length(Op *op) {
    output(op, 0, shape_scalar(op, TENON_INT64, sequence_input(op, 0)->input_count));
}

static Value stacked(Value sequence, int axis) {
    Value *parts = graph_allocate(sequence->graph, sequence->input_count, sizeof(Value));
    for (int index = 0; parts && index < sequence->input_count; index++) {
        parts[index] = unsqueeze(sequence->inputs[index], axis);
    }
    return parts ? concat(parts, sequence->input_count, axis) : &sequence->graph->invalid;
}

// With a true variant, the run may have joined the items already.
void lower_concat_from_sequence(Op *op) {
    if (op->variant && node_is_tensor(input(op, 0))) {
        output(op, 0, input(op, 0));
        return;
    }
    Value sequence = sequence_input(op, 0);
    if (sequence->input_count == 0) {
        op_invalid(op, "the sequence is empty");
        return;
    }
    bool is_new = attr_flag(op, "new_axis", false);
    int axis = attr_axis(op, "axis", 0, rank_of(sequence->inputs[0]) + is_new);
    output(op, 0,
           is_new ? stacked(sequence, axis)
                  : concat(sequence->inputs, sequence->input_count, axis));
}

// ---- Optionals

void lower_optional(Op *op) {
    output(op, 0, has_input(op, 0) ? input(op, 0) : graph_nothing(op->graph));
}

void lower_optional_has_element(Op *op) {
    output(
        op, 0,
        shape_scalar(op, TENON_BOOL, has_input(op, 0) && input(op, 0)->primitive != PRIM_NOTHING));
}

void lower_optional_get_element(Op *op) {
    if (input(op, 0)->primitive == PRIM_NOTHING) {
        op_invalid(op, "the optional is empty");
    }
    output(op, 0, input(op, 0));
}
