// The sequence operators that a run does itself, so that no plan depends on a sequence's length.
#include <inttypes.h>
#include <string.h>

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
    run_release_spent(run, node);
    Status status =
        item ? sequence_insert(sequence, position, item) : sequence_erase(sequence, position);
    tensor_release(item);
    return status;
}

// ---- Joining and cutting on the host, where a kernel for each item would cost more than its copy

static int64_t number_of(const OnnxNode *node, const char *name) {
    const OnnxAttribute *attribute = onnx_attribute(node, name);
    return !attribute ? 0 : attribute->kind == ATTRIBUTE_INT ? attribute->ints[0] : INT64_MAX;
}

// False if the items are left to the plan, which also says what is wrong with them.
static bool find_joined_shape(const OnnxNode *node, const Tensor *sequence, Shape *shape,
                              int *axis) {
    if (sequence->items.count == 0 || type_bits(sequence->type) < 8) {
        return false;
    }
    const Shape *first = &sequence->items.items[0]->shape;
    int64_t is_new = number_of(node, "new_axis");
    int64_t given = number_of(node, "axis");
    *shape = (Shape){.rank = first->rank + (is_new == 1)};
    if (is_new < 0 || is_new > 1 || shape->rank > MAX_RANK || given < -shape->rank ||
        given >= shape->rank) {
        return false;
    }
    *axis = (int)(given < 0 ? given + shape->rank : given);
    for (int at = 0; at < shape->rank; at++) {
        shape->dims[at] = at == *axis ? 0 : first->dims[at - (is_new && at > *axis)];
    }
    bool fits = true;
    for (int index = 0; index < sequence->items.count && fits; index++) {
        const Tensor *item = sequence->items.items[index];
        Shape own = item->shape;
        shape->dims[*axis] += is_new ? 1 : own.dims[*axis];
        own.dims[*axis] = is_new ? own.dims[*axis] : first->dims[*axis];
        fits = tensor_is_on_host(item) && shape_equal(&own, first) && shape_is_valid(shape);
    }
    return fits;
}

static Status join(Run *run, const OnnxNode *node) {
    Tensor *sequence = input_of(run, node, 0);
    Tensor *whole = NULL;
    Shape shape;
    int axis = 0;
    if (!find_joined_shape(node, sequence, &shape, &axis) || shape_count(&shape) == 0) {
        run_set_value(run, node->outputs[0], tensor_retained(sequence));
        return TENON_OK;
    }
    TRY(run_new_tensor(run, NULL, sequence->type, &shape, &whole));
    run_set_value(run, node->outputs[0], whole);
    size_t rows = (size_t)shape_product(&shape, 0, axis);
    size_t whole_row_bytes = tensor_bytes(whole) / rows;
    char *place = (char *)whole->memory;
    for (int index = 0; index < sequence->items.count; index++) {
        const Tensor *item = sequence->items.items[index];
        size_t bytes = tensor_bytes(item) / rows;
        for (size_t row = 0; row < rows; row++) {
            memcpy(place + row * whole_row_bytes, (char *)item->memory + row * bytes, bytes);
        }
        place += bytes;
    }
    return TENON_OK;
}

static void copy_view(const Tensor *whole, const View *view, char *destination) {
    const Shape *shape = &view->shape;
    int64_t size = type_bits(whole->type) / 8;
    int outer_rank = shape->rank;
    int64_t length = 1; // of the runs of elements that lie side by side
    while (outer_rank > 0 &&
           (shape->dims[outer_rank - 1] == 1 || view->strides[outer_rank - 1] == length)) {
        length *= shape->dims[--outer_rank];
    }
    for (int64_t row = 0, rows = shape_product(shape, 0, outer_rank); row < rows; row++) {
        int64_t offset = view->offset;
        for (int64_t axis = outer_rank - 1, rest = row; axis >= 0; rest /= shape->dims[axis--]) {
            offset += rest % shape->dims[axis] * view->strides[axis];
        }
        memcpy(destination + row * length * size, (char *)whole->memory + offset * size,
               (size_t)(length * size));
    }
}

// Of an item in a slab: its header, and then its elements.
static int64_t slab_bytes(Type type, const View *view) {
    return round_up((int64_t)(sizeof(Tensor) + type_file_bytes(type, shape_count(&view->shape))),
                    _Alignof(Tensor));
}

// All the items lie in one slab, so they take no allocation each.
Status run_cut(Run *run, const Tensor *whole, const Result *result, Tensor **sequence) {
    Shape shape = {.rank = 1};
    for (int index = 0; index < result->view_count && shape_is_valid(&shape); index++) {
        shape.dims[0] += slab_bytes(whole->type, &result->views[index]);
    }
    Tensor *slab = NULL;
    TRY(shape_is_valid(&shape) ? run_new_tensor(run, NULL, TENON_UINT8, &shape, &slab)
                               : fail_memory());
    Status status = tensor_container(TENON_SEQUENCE, whole->type, sequence);
    char *place = (char *)slab->memory;
    for (int index = 0; index < result->view_count && status == TENON_OK; index++) {
        const View *view = &result->views[index];
        Tensor *item = (Tensor *)place;
        *item = (Tensor){.references = 1,
                         .type = whole->type,
                         .shape = view->shape,
                         .memory = (Memory *)(item + 1),
                         .slab = tensor_retained(slab)};
        copy_view(whole, view, (char *)item->memory);
        status = tensor_append(*sequence, item);
        tensor_release(item);
        place += slab_bytes(whole->type, view);
    }
    tensor_release(slab);
    if (status != TENON_OK) {
        tensor_release(*sequence);
    }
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
    if (first && first->items.count > 0 && first->items.items[0]->kind == TENON_MAP) {
        return fail(TENON_ERROR_UNSUPPORTED, "it cannot take a sequence of maps");
    }
    TRY(node->action == ACTION_AT       ? pick(run, onnx)
        : node->action == ACTION_JOIN   ? join(run, onnx)
        : node->action == ACTION_LENGTH ? measure(run, onnx)
                                        : change(run, onnx, node->action == ACTION_INSERT));
    run_release_spent(run, onnx);
    return TENON_OK;
}
