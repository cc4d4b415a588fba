// The sequence operators that a run does itself, so that no plan depends on a sequence's length.
#include <inttypes.h>

#include "runtime/run.h"

static int input_number(const OnnxNode *node, int index) {
    return index < node->input_count ? node->inputs[index] : NO_VALUE;
}

static Tensor *input_of(const Run *run, const OnnxNode *node, int index) {
    return input_number(node, index) == NO_VALUE ? NULL : run->values[node->inputs[index]];
}

static Status check_kind(const Run *run, const OnnxNode *node, int index, tenon_kind kind) {
    const Tensor *tensor = input_of(run, node, index);
    return tensor && tensor->kind == kind ? TENON_OK
                                          : fail(TENON_ERROR_MODEL, "input %d must be a %s", index,
                                                 kind == TENON_SEQUENCE ? "sequence" : "tensor");
}

// From input `index`, or else the last place. It may count from the end, and lies below `places`.
static Status read_position(Run *run, const OnnxNode *node, int index, int places, int *position) {
    int length = input_of(run, node, 0)->items.count;
    int64_t given = places - 1;
    if (input_number(node, index) != NO_VALUE) {
        TRY(run_number(run, node->inputs[index], "position", &given));
    }
    int64_t wrapped = given < 0 ? given + length : given;
    if (wrapped < 0 || wrapped >= places) {
        return fail(TENON_ERROR_MODEL, "position %" PRId64 " is outside a sequence of %d", given,
                    length);
    }
    *position = (int)wrapped;
    return TENON_OK;
}

static void release_spent_inputs(Run *run, const OnnxNode *node) {
    const FlatValue *values = run->session->model.flat.values.items;
    for (int index = 0; index < node->input_count; index++) {
        int value = node->inputs[index];
        if (value != NO_VALUE && flat_value_is_spent(&values[value], run->position.node + 1)) {
            run_set_value(run, value, NULL);
        }
    }
}

// SequenceMap gives its further inputs here too, whose sequences must be as long.
static Status measure(Run *run, const OnnxNode *node) {
    int length = input_of(run, node, 0)->items.count;
    for (int index = 1; index < node->input_count; index++) {
        const Tensor *other = input_of(run, node, index);
        if (other && other->kind == TENON_SEQUENCE && other->items.count != length) {
            return fail(TENON_ERROR_MODEL, "a further sequence has %d items, but needs %d",
                        other->items.count, length);
        }
    }
    return run_set_number(run, node->outputs[0], length);
}

static Status pick(Run *run, const OnnxNode *node) {
    const Tensor *sequence = input_of(run, node, 0);
    int position = 0;
    TRY(check_kind(run, node, 1, TENON_TENSOR));
    TRY(read_position(run, node, 1, sequence->items.count, &position));
    run_set_value(run, node->outputs[0], tensor_retained(sequence->items.items[position]));
    return TENON_OK;
}

static Status check_item(const Run *run, const OnnxNode *node) {
    TRY(check_kind(run, node, 1, TENON_TENSOR));
    const Tensor *sequence = input_of(run, node, 0);
    Type type = input_of(run, node, 1)->type;
    if (sequence->items.count > 0 && type != sequence->type) {
        return fail(TENON_ERROR_MODEL, "it puts %s into a sequence of %s", type_name(type),
                    type_name(sequence->type));
    }
    return sequence->items.count < LONGEST_SEQUENCE
               ? TENON_OK
               : fail(TENON_ERROR_UNSUPPORTED, "a sequence may have at most %d items",
                      LONGEST_SEQUENCE);
}

// The old sequence goes before the change, so that the new one may have the store to itself.
static Status change(Run *run, const OnnxNode *node, bool inserts) {
    const Tensor *old = input_of(run, node, 0);
    Tensor *sequence = NULL;
    int position = 0;
    TRY(inserts ? check_item(run, node) : TENON_OK);
    TRY(read_position(run, node, 1 + inserts, old->items.count + inserts, &position));
    TRY(sequence_copy(old, &sequence));
    run_charge(run, sequence);
    run_set_value(run, node->outputs[0], sequence);
    Tensor *item = inserts ? tensor_retained(input_of(run, node, 1)) : NULL;
    release_spent_inputs(run, node);
    Status status =
        item ? sequence_insert(sequence, position, item) : sequence_erase(sequence, position);
    tensor_release(item);
    return status;
}

Status run_sequence_action(Run *run, const FlatNode *node) {
    const OnnxNode *onnx = node->onnx;
    Tensor *first = input_of(run, onnx, 0);
    if (node->action == ACTION_AT && node->is_step && first && first->kind != TENON_SEQUENCE) {
        run_set_value(run, onnx->outputs[0], tensor_retained(first));
        return TENON_OK;
    }
    TRY(check_kind(run, onnx, 0, TENON_SEQUENCE));
    TRY(node->action == ACTION_AT       ? pick(run, onnx)
        : node->action == ACTION_LENGTH ? measure(run, onnx)
                                        : change(run, onnx, node->action == ACTION_INSERT));
    release_spent_inputs(run, onnx);
    return TENON_OK;
}
