// Operators that pick elements by index.
#include "ops/idioms.h"
#include "ops/table.h"

// One constant index picks a slice, which moves no data.
static Value gather_one(Op *op, Value x, int axis, Value indices) {
    int64_t index = known_int(op, indices);
    int64_t size = dim(x, axis);
    if (index < -size || index >= size) {
        op_invalid(op, "index %" PRId64 " is out of range for an axis of size %" PRId64, index,
                   size);
        return x;
    }
    x = slice(x, axis, index < 0 ? index + size : index, 1);
    for (int i = 1; i < rank_of(indices); i++) {
        x = unsqueeze(x, axis);
    }
    return rank_of(indices) == 0 ? squeeze(x, axis) : x;
}

// Indices into a padded axis count from its real end, and must lie before it.
static Value checked_by_extent(Op *op, Value indices, Affine extent) {
    Value size = affine_tensor(op->graph, indices->type, (Shape){0}, &extent);
    Value zero = scalar_like(indices, 0);
    indices = where(less(indices, zero), add(indices, size), indices);
    return checked(indices, both(less_equal(zero, indices), less(indices, size)), FAULT_INDEX);
}

// `*x` then needs no more care along that axis.
static Value within_extent(Op *op, Value *x, int axis, Value indices) {
    Affine extent = extent_of(*x, axis);
    if (extent.slope == 0 || op_failed(op)) {
        return indices;
    }
    *x = with_padding(*x, (*x)->padded & ~axis_bit(axis));
    return checked_by_extent(op, indices, extent);
}

// The same for a first axis of merged rows. Each row before an index moves it on by the slack.
static Value within_merged_rows(Op *op, Value *x, Value unmerged, Value indices) {
    Affine row = extent_of(unmerged, __builtin_ctz(unmerged->padded));
    indices = checked_by_extent(op, indices, (Affine){dim(*x, 0), -dim(*x, 0) / row.base});
    Value rows = divide(indices, affine_tensor(op->graph, indices->type, (Shape){0}, &row));
    *x = with_padding(*x, 0);
    return add(indices, mul(rows, cast(op->graph->slack.input, indices->type)));
}

void lower_gather(Op *op) {
    Value x = input(op, 0);
    Value indices = input(op, 1);
    int axis = attr_axis(op, "axis", 0, rank_of(x));
    Value unmerged = padding_unmerged(x);
    expect_to_follow(op, !unmerged || axis == 0);
    indices = unmerged ? within_merged_rows(op, &x, unmerged, indices)
                       : within_extent(op, &x, axis, indices);
    bool is_slice = indices->is_constant && indices->count == 1;
    output(op, 0, is_slice ? gather_one(op, x, axis, indices) : gather(x, axis, indices, true));
}

void lower_gather_elements(Op *op) {
    Value x = input(op, 0);
    Value indices = input(op, 1);
    int axis = attr_axis(op, "axis", 0, rank_of(x));
    expect_rank(op, indices, "indices", rank_of(x), rank_of(x));
    for (int other = 0; other < rank_of(x); other++) {
        if (other != axis) {
            x = slice(x, other, 0, dim(indices, other));
        }
    }
    output(op, 0, take_along(x, axis, indices, true));
}

// Merges the `depth` axes of x from `first` on, and the coordinates in them into one position.
static void merge_indexed(Op *op, Value *x, Value *indices, int first, int depth) {
    Value position = scalar(op->graph, TENON_INT32, 0);
    for (int i = 0; i < depth; i++) {
        Value coordinate = slice(*indices, rank_of(*indices) - 1, i, 1);
        int64_t size = dim(*x, first + i);
        position = append_coordinate(op, position, wrap_negative(op, coordinate, size), size);
    }
    *x = merge_axes(*x, first, first + depth);
    expect_index_range(op, dim(*x, first));
    Value outside = shape_scalar(op, TENON_INT32, (double)dim(*x, first));
    *indices = where(less(position, scalar_like(position, 0)), outside, position);
}

// The last axis of `indices` holds coordinates for the axes of x that follow the batch axes.
void lower_gather_nd(Op *op) {
    Value x = input(op, 0);
    Value indices = input(op, 1);
    expect_rank(op, x, "data", 1, MAX_RANK);
    expect_rank(op, indices, "indices", 1, MAX_RANK);
    int last = rank_of(indices) - 1;
    int batch = (int)attr_int_in(op, "batch_dims", 0, 0, min_i64(last, rank_of(x) - 1));
    bool fits = dim(indices, last) >= 1 && dim(indices, last) <= rank_of(x) - batch;
    for (int axis = 0; axis < batch; axis++) {
        fits = fits && dim(indices, axis) == dim(x, axis);
    }
    if (!fits) {
        op_invalid(op, "indices of shape %s do not fit data of shape %s",
                   shape_text(&indices->shape).text, shape_text(&x->shape).text);
    }
    if (!op_failed(op) && dim(indices, last) > MAX_INDEXED) {
        expect_to_follow(op, !x->padded);
        merge_indexed(op, &x, &indices, batch, (int)dim(indices, last));
    }
    if (op_failed(op)) {
        return;
    }
    int depth = (int)dim(indices, last);
    int kept = rank_of(x) - batch - depth;
    Shape shape = indexed_shape(op, x, indices, batch + depth);
    Shape index_shape = shape;
    for (int axis = last; axis < shape.rank; axis++) {
        index_shape.dims[axis] = 1;
    }
    Take how = take_in_place();
    Value coordinates[MAX_RANK] = {0};
    how.is_checked = how.counts_back = true;
    for (int i = 0; i < depth; i++) {
        how.from[batch + i] = TAKE_INDEXED;
        coordinates[i] =
            within_extent(op, &x, batch + i, reshape(slice(indices, last, i, 1), index_shape));
    }
    for (int i = 0; i < kept; i++) {
        how.from[batch + depth + i] = (int8_t)(last + i);
    }
    output(op, 0, take(x, shape, how, coordinates));
}

void lower_reverse_sequence(Op *op) {
    Value x = input(op, 0);
    int batch_axis = (int)attr_int_in(op, "batch_axis", 1, 0, 1);
    int time_axis = (int)attr_int_in(op, "time_axis", 0, 1 - batch_axis, 1 - batch_axis);
    if (!expect_rank(op, x, "the input", 2, MAX_RANK) ||
        !expect_shape(op, input(op, 1), "sequence_lens", SHAPE(dim(x, batch_axis)))) {
        return;
    }
    Value length = along(checked_within(op, input(op, 1), 0, dim(x, time_axis), FAULT_LENGTH),
                         batch_axis, rank_of(x));
    Value step = iota_along(op->graph, rank_of(x), time_axis, dim(x, time_axis));
    Value source = where(less(step, length), sub(plus(length, -1), step), step);
    output(op, 0, take_along(x, time_axis, expand(source, x->shape), false));
}
