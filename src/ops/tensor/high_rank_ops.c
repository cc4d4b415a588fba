// Operators on high-rank values. Each merges axes, and calls the operator's ordinary lowering.
#include <string.h>

#include "ops/idioms.h"
#include "ops/table.h"
#include "ops/tensor/high_rank.h"

static void refuse(Op *op, const char *form) {
    for (int at = 0; at < input_count(op); at++) {
        if (has_input(op, at) && is_high_rank(op->inputs[at])) {
            op_unsupported(op, "input %d has %d axes, but this operator takes at most %d%s", at,
                           logical_rank(op->inputs[at]), MAX_RANK, form);
        }
    }
}

static Value list_of(Op *op, Ints list) {
    return literal(op->graph, TENON_INT64, SHAPE(list.count),
                   list.count ? (const void *)list.items : "");
}

// ---- Element-wise operators

// The other inputs must be single numbers, such as Clip's bounds or a scale.
static void on_elements(Op *op, Lowering lowering) {
    LogicalShape shape = logical_shape(input(op, 0));
    Value *inputs = new_table(op, input_count(op), sizeof(Value));
    for (int at = 0; inputs && at < input_count(op); at++) {
        inputs[at] = has_input(op, at) ? elements_of(op->inputs[at]) : NULL;
        if (at > 0 && inputs[at] && inputs[at]->count != 1 && lowering != lower_cast_like) {
            refuse(op, ", unless its other inputs are single numbers");
        }
    }
    if (!op_failed(op)) {
        output(op, 0, reshape_logical(result_of(op, lowering, inputs, input_count(op)), &shape));
    }
}

static void with_broadcasting(Op *op, Lowering lowering) {
    LogicalShape shape = {0};
    Value *inputs = new_table(op, input_count(op), sizeof(Value));
    for (int at = 0; inputs && at < input_count(op); at++) {
        inputs[at] = input(op, at);
        LogicalShape own = logical_shape(inputs[at]);
        shape = broadcast_logical(op, shape, &own);
    }
    if (!op_failed(op)) {
        merge_for_broadcast(inputs, input_count(op), &shape);
        output(op, 0, reshape_logical(result_of(op, lowering, inputs, input_count(op)), &shape));
    }
}

// ---- Operators along one axis, which become the same along the middle one of three

static Value around_axis(Value x, int axis) {
    LogicalShape shape = logical_shape(x);
    return reshape(elements_of(x), SHAPE(logical_product(&shape, 0, axis), shape.dims[axis],
                                         logical_product(&shape, axis + 1, shape.rank)));
}

// Undoes that for a result, whose middle axis may have another size.
static Value back_from_axis(Op *op, Value result, LogicalShape shape, int axis) {
    shape.dims[axis] = dim(result, 1);
    shape = to_logical_shape(op, (Ints){shape.dims, shape.rank});
    return reshape_logical(result, &shape);
}

// Sets the node's outputs, as the lowering does with these inputs and 1 for the attribute `axis`.
static void lower_along_middle(Op *op, Lowering lowering, Value *inputs, int count) {
    static const int64_t middle = 1;
    OnnxNode node = *op->node;
    OnnxAttribute *attributes = new_table(op, node.attribute_count + 1, sizeof *attributes);
    for (int at = 0; attributes && at <= node.attribute_count; at++) {
        attributes[at] = at ? node.attributes[at - 1]
                            : (OnnxAttribute){"axis", ATTRIBUTE_INT, 1, .ints = &middle};
    }
    node.attributes = attributes;
    node.attribute_count++;
    node.input_count = count;
    Op inner = *op;
    inner.node = &node;
    inner.inputs = inputs;
    if (!op_failed(op)) {
        lowering(&inner);
    }
}

static void restore_outputs(Op *op, const LogicalShape *shape, int axis) {
    for (int at = 0; at < output_count(op) && !op_failed(op); at++) {
        if (op->outputs[at]) {
            output(op, at, back_from_axis(op, op->outputs[at], *shape, axis));
        }
    }
}

static void reshape_output(Op *op, const LogicalShape *shape) {
    if (!op_failed(op) && op->outputs[0]) {
        output(op, 0, reshape_logical(op->outputs[0], shape));
    }
}

static void as_split(Op *op, Lowering lowering) {
    LogicalShape shape = logical_shape(input(op, 0));
    int axis = attr_axis(op, "axis", 0, shape.rank);
    Value inputs[] = {around_axis(input(op, 0), axis), has_input(op, 1) ? input(op, 1) : NULL};
    lower_along_middle(op, lowering, inputs, COUNT_OF(inputs));
    restore_outputs(op, &shape, axis);
}

// Beside others, an empty part may have any shape, as in the ordinary lowering.
static void as_concat(Op *op, Lowering lowering) {
    Value *parts = new_table(op, input_count(op), sizeof(Value));
    Value first = input(op, 0);
    for (int at = 1; at < input_count(op) && elements_of(first)->count == 0; at++) {
        first = input(op, at);
    }
    LogicalShape shape = logical_shape(first);
    expect_attr(op, "axis");
    int axis = attr_axis(op, "axis", 0, shape.rank);
    int count = 0;
    for (int at = 0; at < input_count(op) && !op_failed(op); at++) {
        LogicalShape own = logical_shape(input(op, at));
        if (elements_of(input(op, at))->count == 0 && elements_of(first)->count > 0) {
            continue;
        }
        LogicalShape fitting = shape;
        fitting.dims[axis] = own.dims[axis];
        if (own.rank != shape.rank || memcmp(own.dims, fitting.dims, sizeof own.dims) != 0) {
            op_invalid(op, "cannot join %s and %s along axis %d", logical_text(&shape).text,
                       logical_text(&own).text, axis);
        }
        parts[count++] = around_axis(input(op, at), axis);
    }
    lower_along_middle(op, lowering, parts, count);
    restore_outputs(op, &shape, axis);
}

static void as_gather(Op *op, Lowering lowering) {
    LogicalShape data = logical_shape(input(op, 0));
    LogicalShape indices = logical_shape(input(op, 1));
    int axis = attr_axis(op, "axis", 0, data.rank);
    int64_t dims[2 * MAX_LOGICAL_RANK] = {0};
    int rank = data.rank - 1 + indices.rank;
    for (int at = 0; at < rank; at++) {
        bool is_index = at >= axis && at < axis + indices.rank;
        dims[at] =
            is_index ? indices.dims[at - axis] : data.dims[at < axis ? at : at + 1 - indices.rank];
    }
    LogicalShape shape = to_logical_shape(op, (Ints){dims, rank});
    Value inputs[] = {around_axis(input(op, 0), axis), flatten(elements_of(input(op, 1)))};
    lower_along_middle(op, lowering, inputs, COUNT_OF(inputs));
    reshape_output(op, &shape);
}

// Input `index` or else the attribute, as a list.
static Value list_from(Op *op, const char *attribute, int index) {
    return has_input(op, index) ? flatten(input(op, index)) : list_of(op, attr_ints(op, attribute));
}

static void as_slice(Op *op, Lowering lowering) {
    Value x = input(op, 0);
    Value starts = list_from(op, "starts", 1);
    Value ends = list_from(op, "ends", 2);
    Ints axes = ints_from(op, "axes", 3);
    Ints steps = ints_from(op, "steps", 4);
    int count = (int)min_i64(starts->count, INT32_MAX);
    expect_length(op, "ends", (int)min_i64(ends->count, INT32_MAX), count);
    expect_length(op, "axes", axes.count, axes.count > 0 ? count : 0);
    expect_length(op, "steps", steps.count, steps.count > 0 ? count : 0);
    (void)to_axes(op, axes, logical_rank(x));
    for (int at = 0; at < count && !op_failed(op); at++) {
        int axis = to_axis(op, axes.count > 0 ? axes.items[at] : at, logical_rank(x));
        Value inputs[] = {around_axis(x, axis), slice(starts, 0, at, 1), slice(ends, 0, at, 1),
                          list_of(op, (Ints){(const int64_t[]){1}, 1}),
                          steps.count > 0 ? list_of(op, (Ints){steps.items + at, 1}) : NULL};
        x = back_from_axis(op, result_of(op, lowering, inputs, COUNT_OF(inputs)), logical_shape(x),
                           axis);
    }
    output(op, 0, x);
}

static void as_tile(Op *op, Lowering lowering) {
    Value x = input(op, 0);
    Ints repeats = known_ints(op, input(op, 1));
    expect_length(op, "repeats", repeats.count, logical_rank(x));
    for (int axis = 0; axis < repeats.count && !op_failed(op); axis++) {
        if (repeats.items[axis] != 1) {
            Value inputs[] = {around_axis(x, axis),
                              list_of(op, (Ints){(const int64_t[]){1, repeats.items[axis], 1}, 3})};
            x = back_from_axis(op, result_of(op, lowering, inputs, COUNT_OF(inputs)),
                               logical_shape(x), axis);
        }
    }
    output(op, 0, x);
}

// ---- Reductions

static LogicalShape reduced_shape(Op *op, Axes axes) {
    LogicalShape whole = logical_shape(input(op, 0));
    LogicalShape shape = {0};
    for (int axis = 0; axis < whole.rank; axis++) {
        if (!(axes & axis_bit(axis)) || attr_flag(op, "keepdims", true)) {
            shape.dims[shape.rank++] = axes & axis_bit(axis) ? 1 : whole.dims[axis];
        }
    }
    return shape;
}

static void as_reduction(Op *op, Lowering lowering) {
    int rank = logical_rank(input(op, 0));
    Axes axes = to_axes(op, ints_from(op, "axes", 1), rank);
    axes = axes || attr_flag(op, "noop_with_empty_axes", false) ? axes : axes_between(0, rank);
    LogicalShape shape = reduced_shape(op, axes);
    Value x = merge_for_reduction(input(op, 0), &axes);
    int64_t listed[MAX_RANK] = {0};
    int count = 0;
    for (; axes; axes &= axes - 1) {
        listed[count++] = __builtin_ctz(axes);
    }
    Value inputs[] = {x, list_of(op, (Ints){listed, count})};
    output(op, 0, reshape_logical(result_of(op, lowering, inputs, COUNT_OF(inputs)), &shape));
}

static void as_arg_reduction(Op *op, Lowering lowering) {
    int axis = attr_axis(op, "axis", 0, logical_rank(input(op, 0)));
    LogicalShape shape = reduced_shape(op, axis_bit(axis));
    Value x = around_axis(input(op, 0), axis);
    lower_along_middle(op, lowering, &x, 1);
    reshape_output(op, &shape);
}

// ---- Shapes

// `start` and `end` count and clamp as the bounds of a Slice do.
static void as_shape(Op *op, Lowering lowering) {
    (void)lowering;
    LogicalShape shape = logical_shape(input(op, 0));
    const int64_t bounds[] = {attr_int(op, "start", 0), attr_int(op, "end", shape.rank)};
    Value inputs[] = {shape_literal(op, TENON_INT64, SHAPE(shape.rank), shape.dims),
                      list_of(op, (Ints){bounds, 1}), list_of(op, (Ints){bounds + 1, 1})};
    output(op, 0, result_of(op, lower_slice, inputs, COUNT_OF(inputs)));
}

static void as_size(Op *op, Lowering lowering) {
    Value elements = elements_of(input(op, 0));
    output(op, 0, result_of(op, lowering, &elements, 1));
}

static void as_constant_of_shape(Op *op, Lowering lowering) {
    LogicalShape shape = to_logical_shape(op, known_ints(op, input(op, 0)));
    int64_t count = logical_product(&shape, 0, shape.rank);
    Value length = list_of(op, (Ints){&count, 1});
    output(op, 0, reshape_logical(result_of(op, lowering, &length, 1), &shape));
}

// For a lowering that works on logical shapes itself.
static void as_it_is(Op *op, Lowering lowering) {
    lowering(op);
}

// ---- The table

enum { ANY_INPUTS = INT32_MAX };

typedef struct Adapter {
    Lowering lowering;
    void (*adapt)(Op *op, Lowering lowering);
    int inputs; // how many of the first may have a high rank
} Adapter;

static const Adapter adapters[] = {
    {lower_identity, as_it_is, 1},
    {lower_move, as_it_is, ANY_INPUTS},
    {lower_reshape, as_it_is, 1},
    {lower_flatten, as_it_is, 1},
    {lower_squeeze, as_it_is, 1},
    {lower_unsqueeze, as_it_is, 1},
    {lower_transpose, as_it_is, 1},
    {lower_expand, as_it_is, 1},
    {lower_shape, as_shape, 1},
    {lower_size, as_size, 1},
    {lower_constant_of_shape, as_constant_of_shape, 0},
    {lower_concat, as_concat, ANY_INPUTS},
    {lower_split, as_split, 1},
    {lower_slice, as_slice, 1},
    {lower_gather, as_gather, 2},
    {lower_tile, as_tile, 1},
    {lower_arg_reduce, as_arg_reduction, 1},
#define REDUCTION(name) {lower_##name, as_reduction, 1}
    REDUCTION(reduce),
    REDUCTION(reduce_mean),
    REDUCTION(reduce_l1),
    REDUCTION(reduce_l2),
    REDUCTION(reduce_sum_square),
    REDUCTION(reduce_log_sum),
    REDUCTION(reduce_log_sum_exp),
#define BROADCASTING(name) {lower_##name, with_broadcasting, ANY_INPUTS}
    BROADCASTING(binary),
    BROADCASTING(binary_swapped),
    BROADCASTING(variadic),
    BROADCASTING(mean),
    BROADCASTING(div),
    BROADCASTING(mod),
    BROADCASTING(pow),
    BROADCASTING(bit_shift),
    BROADCASTING(where),
    BROADCASTING(prelu),
#define ELEMENTWISE(name) {lower_##name, on_elements, ANY_INPUTS}
    ELEMENTWISE(unary),
    ELEMENTWISE(cast),
    ELEMENTWISE(cast_like),
    ELEMENTWISE(bit_cast),
    ELEMENTWISE(erf),
    ELEMENTWISE(expm1),
    ELEMENTWISE(reciprocal),
    ELEMENTWISE(sign),
    ELEMENTWISE(is_inf),
    ELEMENTWISE(clip),
    ELEMENTWISE(relu),
    ELEMENTWISE(leaky_relu),
    ELEMENTWISE(thresholded_relu),
    ELEMENTWISE(elu),
    ELEMENTWISE(selu),
    ELEMENTWISE(celu),
    ELEMENTWISE(hard_sigmoid),
    ELEMENTWISE(hard_swish),
    ELEMENTWISE(swish),
    ELEMENTWISE(softplus),
    ELEMENTWISE(softsign),
    ELEMENTWISE(mish),
    ELEMENTWISE(shrink),
    ELEMENTWISE(gelu),
    ELEMENTWISE(quick_gelu),
    ELEMENTWISE(quantize_linear),
    ELEMENTWISE(dequantize_linear),
};

void lower_high_rank(Op *op, Lowering lowering) {
    const Adapter *found = NULL;
    for (int at = 0; at < COUNT_OF(adapters) && !found; at++) {
        found = adapters[at].lowering == lowering ? &adapters[at] : NULL;
    }
    for (int at = 0; at < input_count(op); at++) {
        const Node *x = op->inputs[at];
        expect_to_follow(op, !x || !x->padded);
        if (found && x && is_high_rank(x) && at >= found->inputs) {
            op_invalid(op, "input %d has %d axes, but must be a list", at,
                       logical_rank(op->inputs[at]));
        }
    }
    if (!found) {
        refuse(op, "");
    } else if (!op_failed(op)) {
        found->adapt(op, lowering);
    }
}

bool outgrows_rank(const Op *op, Lowering lowering) {
    if (lowering == lower_gather) {
        return has_input(op, 0) && has_input(op, 1) &&
               rank_of(op->inputs[0]) - 1 + rank_of(op->inputs[1]) > MAX_RANK;
    }
    if (lowering == lower_tile) {
        return has_input(op, 0) && rank_of(op->inputs[0]) == MAX_RANK;
    }
    return lowering == lower_constant_of_shape && has_input(op, 0) &&
           op->inputs[0]->count > MAX_RANK;
}
