// Operators whose output size depends on the data. Only a count is read back.
#include "ops/tensor/select.h"

#include "ops/idioms.h"
#include "ops/table.h"

// Unique along an axis sorts once for each element of a slice.
enum { MAX_SORT_KEYS = 1024 };

// An int32 list of `size` in which values[i] stands at positions[i].
static Value placed(Value values, Value positions, int64_t size) {
    Value zeros = filled(values->graph, TENON_INT32, SHAPE(1, size, 1), 0);
    return flatten(scatter(zeros, along(positions, 1, 3), along(values, 1, 3), REDUCE_LAST));
}

// For each element of a list of bools, the number of true ones up to it, minus 1.
static Value ordinals(Value mask) {
    return plus(scan(cast(mask, TENON_INT32), 0, REDUCE_SUM), -1);
}

Value true_count(Value mask) {
    return flatten(reduce(flatten(cast(mask, TENON_INT32)), axis_bit(0), REDUCE_SUM));
}

Value counted_positions(Op *op, Value mask, int64_t count) {
    Value slots = where(mask, ordinals(mask), scalar(op->graph, TENON_INT32, -1));
    return placed(iota(op->graph, mask->count), slots, count);
}

static Value true_positions(Op *op, Value mask) {
    return counted_positions(op, mask, known_int(op, true_count(mask)));
}

// The same, but the count may be a run-time extent.
static Value padded_positions(Op *op, Value mask) {
    Affine count = known_size(op, true_count(mask));
    return with_padding(counted_positions(op, mask, count.base),
                        count.slope != 0 ? axis_bit(0) : 0);
}

// A scalar counts as a list of one, as in NumPy.
void lower_non_zero(Op *op) {
    Value x = input(op, 0);
    Value position = unsqueeze(padded_positions(op, flatten(cast(x, TENON_BOOL))), 0);
    Value coordinates[MAX_RANK] = {position};
    for (int axis = 0; axis < rank_of(x); axis++) {
        coordinates[axis] = unravel(op, position, &x->shape, axis);
    }
    output(op, 0, cast(concat(coordinates, (int)max_i64(rank_of(x), 1), 0), TENON_INT64));
}

// Without an axis, these two work on the flattened input.
static Value input_or_list(Op *op, int *axis) {
    Value x = has_attr(op, "axis") ? input(op, 0) : flatten(input(op, 0));
    *axis = attr_axis(op, "axis", 0, rank_of(x));
    return x;
}

void lower_compress(Op *op) {
    int axis = 0;
    Value x = input_or_list(op, &axis);
    Value mask = cast(input(op, 1), TENON_BOOL);
    expect_rank(op, mask, "condition", 1, 1);
    mask = slice(mask, 0, 0, min_i64(mask->count, dim(x, axis)));
    output(op, 0, gather(x, axis, padded_positions(op, mask), false));
}

static Value pick(Value x, Value positions) {
    return gather(x, 0, positions, false);
}

static Value rising_order(Value list) {
    return top_k(list, 0, list->count, REDUCE_MIN);
}

// The sort is stable, so sorting by each column from the last gives the order of whole rows.
static Value row_order(Op *op, Value rows) {
    if (dim(rows, 1) > MAX_SORT_KEYS) {
        op_unsupported(op, "slices of more than %d elements are not supported", MAX_SORT_KEYS);
    }
    Value order = iota(op->graph, dim(rows, 0));
    for (int64_t column = dim(rows, 1) - 1; column >= 0 && !op_failed(op); column--) {
        order = pick(order, rising_order(pick(flatten(slice(rows, 1, column, 1)), order)));
    }
    return order;
}

void lower_unique(Op *op) {
    int axis = 0;
    Value x = input_or_list(op, &axis);
    int64_t length = dim(x, axis);
    Value rows = merge_axes(move_axis(x, axis, 0), 1, rank_of(x));
    Value order = graph_keep_partial(op->graph, row_order(op, rows));
    Value place = iota(op->graph, length);
    Value is_same = equal(pick(rows, order), pick(rows, pick(order, plus(place, -1))));
    Value is_repeat =
        both(flatten(reduce(is_same, axis_bit(1), REDUCE_MIN)), cast(place, TENON_BOOL));
    Value is_new = unary(MAP_NOT, is_repeat);

    Value starts = true_positions(op, is_new);
    Value bounds[] = {starts, flatten(shape_scalar(op, TENON_INT32, (double)length))};
    Value counts = sub(slice(concat(bounds, 2, 0), 0, 1, starts->count), starts);
    Value firsts = pick(order, starts);
    Value groups = placed(ordinals(is_new), order, length);
    if (!attr_flag(op, "sorted", true)) {
        Value by_appearance = rising_order(firsts);
        counts = pick(counts, by_appearance);
        firsts = pick(firsts, by_appearance);
        groups = pick(placed(iota(op->graph, starts->count), by_appearance, starts->count), groups);
    }
    output(op, 0, gather(x, axis, firsts, false));
    output(op, 1, cast(firsts, TENON_INT64));
    output(op, 2, cast(groups, TENON_INT64));
    output(op, 3, cast(counts, TENON_INT64));
}
