// Operators that only show their input's elements in another shape or order.
#include "ops/idioms.h"
#include "ops/table.h"
#include "ops/tensor/high_rank.h"

void lower_identity(Op *op) {
    output(op, 0, input(op, 0));
}

void lower_dropout(Op *op) {
    Value x = input(op, 0);
    bool is_training = has_input(op, 2) && known_int(op, input(op, 2)) != 0;
    if (is_training && (!has_input(op, 1) || known_real(op, input(op, 1)) != 0)) {
        op_unsupported(op, "training mode is not supported (export the model for inference)");
    }
    output(op, 0, x);
    output(op, 1, filled(op->graph, op->opset < 10 ? x->type : TENON_BOOL, x->shape, 1));
}

// ---- These work on logical shapes, so their input and their result may have a high rank.

// 0 keeps the input's size, unless `allowzero` is set; -1 takes what is left.
void lower_reshape(Op *op) {
    Value x = input(op, 0);
    LogicalShape own = logical_shape(x);
    Axes padded = 0;
    Ints wanted = known_dims(op, input(op, 1), &padded);
    bool keeps_zero = attr_flag(op, "allowzero", false);
    int64_t dims[MAX_LOGICAL_RANK] = {0};
    int free_axis = -1;
    for (int axis = 0; axis < wanted.count && axis < MAX_LOGICAL_RANK; axis++) {
        dims[axis] = wanted.items[axis];
        if (dims[axis] == 0 && !keeps_zero) {
            dims[axis] = own.dims[to_axis(op, axis, own.rank)];
            padded |= x->padded & axis_bit(axis);
        } else if (dims[axis] == -1 && free_axis < 0) {
            dims[axis] = 1;
            free_axis = axis;
        }
    }
    LogicalShape shape = to_logical_shape(op, (Ints){dims, wanted.count});
    int64_t others = logical_product(&shape, 0, shape.rank);
    if (free_axis >= 0 && others > 0) {
        shape.dims[free_axis] = elements_of(x)->count / others;
    } else if (free_axis >= 0) {
        // With an empty axis on both sides, the other axes still say what is left.
        int64_t have = 1;
        int64_t used = 1;
        for (int axis = 0; axis < MAX_LOGICAL_RANK; axis++) {
            have *= max_i64(own.dims[axis], 1);
            used *= max_i64(shape.dims[axis], 1);
        }
        shape.dims[free_axis] = have / used;
    }
    Value unmerged = padding_unmerged(x);
    x = reshape_logical(unmerged ? unmerged : x, &shape);
    // A fixed size may happen to equal a padded one, and must not take its place.
    Axes left_over = free_axis >= 0 ? x->padded & axis_bit(free_axis) : 0;
    left_over |= free_axis == 0 ? x->padded & PADDING_LOST : 0;
    expect_to_follow(op, x->padded == (padded | left_over));
    output(op, 0, x);
}

void lower_flatten(Op *op) {
    LogicalShape own = logical_shape(input(op, 0));
    int axis = (int)attr_int_in(op, "axis", 1, -own.rank, own.rank);
    axis += axis < 0 ? own.rank : 0;
    Shape shape = SHAPE(logical_product(&own, 0, axis), logical_product(&own, axis, own.rank));
    output(op, 0, reshape(elements_of(input(op, 0)), shape));
}

void lower_squeeze(Op *op) {
    LogicalShape own = logical_shape(input(op, 0));
    Axes listed = to_axes(op, ints_from(op, "axes", 1), own.rank);
    LogicalShape shape = {0};
    for (int axis = 0; axis < own.rank; axis++) {
        bool is_removed = listed != 0 ? (listed & axis_bit(axis)) != 0 : own.dims[axis] == 1;
        if (!is_removed) {
            shape.dims[shape.rank++] = own.dims[axis];
        } else if (own.dims[axis] != 1) {
            op_invalid(op, "it removes an axis of %s whose size is not 1", logical_text(&own).text);
        }
    }
    output(op, 0, reshape_logical(input(op, 0), &shape));
}

void lower_unsqueeze(Op *op) {
    LogicalShape own = logical_shape(input(op, 0));
    Ints listed = ints_from(op, "axes", 1);
    if (listed.count > MAX_LOGICAL_RANK - own.rank) {
        op_unsupported(op, "the result's rank is above the limit of %d", MAX_LOGICAL_RANK);
        return;
    }
    LogicalShape shape = {.rank = own.rank + listed.count};
    Axes added = to_axes(op, listed, shape.rank);
    for (int axis = 0, next = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = (added & axis_bit(axis)) != 0 ? 1 : own.dims[next++];
    }
    output(op, 0, reshape_logical(input(op, 0), &shape));
}

void lower_transpose(Op *op) {
    Value x = input(op, 0);
    int rank = logical_rank(x);
    Ints listed = attr_ints(op, "perm");
    (void)to_axes(op, listed, rank);
    if (listed.count > 0 && !expect_length(op, "perm", listed.count, rank)) {
        return;
    }
    int order[MAX_LOGICAL_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = listed.count > 0 ? to_axis(op, listed.items[axis], rank) : rank - 1 - axis;
    }
    output(op, 0, transpose_logical(x, order));
}

void lower_expand(Op *op) {
    Value x = input(op, 0);
    Axes padded = 0;
    LogicalShape wanted = to_logical_shape(op, known_dims(op, input(op, 1), &padded));
    for (int axis = 0; axis < wanted.rank; axis++) { // a fixed size must not pass for a padded one
        int own = axis + rank_of(x) - wanted.rank;
        expect_to_follow(op, own < 0 || dim(x, own) == 1 || wanted.dims[axis] == 1 ||
                                 !(x->padded & axis_bit(own)) == !(padded & axis_bit(axis)));
    }
    LogicalShape shape = broadcast_logical(op, logical_shape(x), &wanted);
    expect_to_follow(op, shape.rank <= MAX_RANK || !(padded | x->padded));
    if (op_failed(op)) {
        return;
    }
    x = expand_logical(x, &shape);
    output(op, 0,
           op_failed(op) || is_high_rank(x)
               ? x
               : with_padding(x, x->padded | padded << (unsigned)(rank_of(x) - wanted.rank)));
}

// ---- Repeating, splitting, and moving blocks

void lower_tile(Op *op) {
    Value x = input(op, 0);
    Ints repeats = known_ints(op, input(op, 1));
    expect_length(op, "repeats", repeats.count, rank_of(x));
    // The last axis comes first, so that the shortest runs are copied while the tensor is small.
    for (int axis = repeats.count - 1; axis >= 0 && !op_failed(op); axis--) {
        if (repeats.items[axis] != 1) {
            x = unsqueeze(x, axis);
            Shape shape = x->shape;
            shape.dims[axis] = checked_size(op, "a repeat count", repeats.items[axis], 0);
            x = merge_axes(expand(x, shape), axis, axis + 2);
        }
    }
    output(op, 0, x);
}

// Without sizes the parts are equal, but for a shorter end.
void lower_split(Op *op) {
    Value x = input(op, 0);
    int axis = attr_axis(op, "axis", 0, rank_of(x));
    int64_t total = dim(x, axis);
    int parts = output_count(op);
    Ints sizes = ints_from(op, "split", 1);
    if (sizes.count > 0) {
        expect_length(op, "split", sizes.count, parts);
    } else if (!has_attr(op, "num_outputs")) {
        expect_multiple(op, "the size of the axis", total, parts);
    }
    (void)attr_int_in(op, "num_outputs", parts, parts, parts);
    int64_t start = 0;
    for (int i = 0; i < parts && !op_failed(op); i++) {
        int64_t size = sizes.count > 0 ? checked_size(op, "a part's size", sizes.items[i], 0)
                                       : min_i64(ceil_div(total, parts), total - start);
        output(op, i, slice(x, axis, start, size));
        start += size;
    }
    if (start != total) {
        op_invalid(op, "the parts add up to %" PRId64 ", but the axis has %" PRId64, start, total);
    }
}

static const char *const block_orders[] = {"DCR", "CRD", NULL};

void lower_depth_to_space(Op *op) {
    Value x = input(op, 0);
    int64_t block = attr_int_in(op, "blocksize", 0, 1, INT32_MAX);
    if (!expect_rank(op, x, "the input", 4, 4) ||
        !expect_multiple(op, "the channel count", dim(x, 1), block * block)) {
        return;
    }
    int64_t batch = dim(x, 0);
    int64_t channels = dim(x, 1) / (block * block);
    int64_t height = dim(x, 2);
    int64_t width = dim(x, 3);
    if (attr_choice(op, "mode", block_orders) == 0) {
        x = reshape(x, SHAPE(batch, block, block, channels, height, width));
        x = transpose(x, (int[]){0, 3, 4, 1, 5, 2});
    } else {
        x = reshape(x, SHAPE(batch, channels, block, block, height, width));
        x = transpose(x, (int[]){0, 1, 4, 2, 5, 3});
    }
    output(op, 0,
           reshape(x, SHAPE(batch, channels, size_product(op, height, block),
                            size_product(op, width, block))));
}

void lower_space_to_depth(Op *op) {
    static const int orders[][6] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}};
    Value x = input(op, 0);
    int64_t block = attr_int_in(op, "blocksize", 0, 1, INT32_MAX);
    if (!expect_rank(op, x, "the input", 4, 4) ||
        !expect_multiple(op, "the height", dim(x, 2), block) ||
        !expect_multiple(op, "the width", dim(x, 3), block)) {
        return;
    }
    x = reshape(x, SHAPE(dim(x, 0), dim(x, 1), dim(x, 2) / block, block, dim(x, 3) / block, block));
    output(op, 0, merge_axes(transpose(x, orders[attr_choice(op, "mode", block_orders)]), 1, 4));
}
