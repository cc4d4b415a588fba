// Operators that work along whole axes: reductions, softmax, running totals and ranking.
#include "ops/idioms.h"
#include "ops/table.h"

// No axes mean all of them, unless `noop_with_empty_axes` is set.
static Axes reduced_axes(Op *op) {
    int rank = rank_of(input(op, 0));
    Axes axes = to_axes(op, ints_from(op, "axes", 1), rank);
    return axes != 0 || attr_flag(op, "noop_with_empty_axes", false) ? axes : axes_between(0, rank);
}

static Value keep_or_drop(Op *op, Value reduced, Axes axes) {
    return attr_flag(op, "keepdims", true) ? reduced : drop_axes(reduced, axes);
}

static void output_reduced(Op *op, Value reduced, Axes axes) {
    output_narrowed(op, keep_or_drop(op, reduced, axes));
}

// The variant is the Reduction.
void lower_reduce(Op *op) {
    Axes axes = reduced_axes(op);
    output_reduced(op, reduce(input(op, 0), axes, (Reduction)op->variant), axes);
}

void lower_reduce_mean(Op *op) {
    Axes axes = reduced_axes(op);
    output_reduced(op, mean(input(op, 0), axes), axes);
}

void lower_reduce_l1(Op *op) {
    Axes axes = reduced_axes(op);
    output_reduced(op, reduce(unary(MAP_ABS, input(op, 0)), axes, REDUCE_SUM), axes);
}

void lower_reduce_l2(Op *op) {
    Axes axes = reduced_axes(op);
    Value sum = reduce(square(as_real(input(op, 0))), axes, REDUCE_SUM);
    output_reduced(op, unary(MAP_SQRT, sum), axes);
}

void lower_reduce_sum_square(Op *op) {
    Axes axes = reduced_axes(op);
    output_reduced(op, reduce(square(widen(input(op, 0))), axes, REDUCE_SUM), axes);
}

void lower_reduce_log_sum(Op *op) {
    Axes axes = reduced_axes(op);
    output_reduced(op, unary(MAP_LOG, reduce(as_real(input(op, 0)), axes, REDUCE_SUM)), axes);
}

// Shifted by the largest element, if that is finite, so that exp cannot overflow.
void lower_reduce_log_sum_exp(Op *op) {
    Axes axes = reduced_axes(op);
    Value x = as_real(input(op, 0));
    Value peak = reduce(x, axes, REDUCE_MAX);
    Value shift = where(unary(MAP_IS_INF, peak), scalar_like(x, 0), peak);
    Value sum = reduce(unary(MAP_EXP, sub(x, shift)), axes, REDUCE_SUM);
    output_reduced(op, add(unary(MAP_LOG, sum), shift), axes);
}

// The variant is REDUCE_ARG_MIN or REDUCE_ARG_MAX.
void lower_arg_reduce(Op *op) {
    Value x = input(op, 0);
    int axis = attr_axis(op, "axis", 0, rank_of(x));
    bool wants_last = attr_flag(op, "select_last_index", false);
    Value best = reduce(wants_last ? flip(x, axis) : x, axis_bit(axis), (Reduction)op->variant);
    if (wants_last) {
        best = sub(shape_scalar(op, TENON_INT32, (double)(dim(x, axis) - 1)), best);
    }
    output(op, 0, cast(keep_or_drop(op, best, axis_bit(axis)), TENON_INT64));
}

// Before opset 13 a row is all the axes from `axis` on.
static Axes row_axes(Op *op, int rank) {
    bool is_flattened = op->opset < 13;
    int first = attr_axis(op, "axis", is_flattened ? 1 : -1, rank);
    return axes_between(first, is_flattened ? rank : first + 1);
}

// The variant says whether it is LogSoftmax.
void lower_softmax(Op *op) {
    Value x = input(op, 0);
    output(op, 0, softmax(x, row_axes(op, rank_of(x)), op->variant != 0));
}

void lower_hardmax(Op *op) {
    Value x = input(op, 0);
    Axes axes = row_axes(op, rank_of(x));
    if (op_failed(op) || x->count == 0) {
        output(op, 0, x);
        return;
    }
    int from = __builtin_ctz(axes);
    Value rows = merge_axes(x, from, from + __builtin_popcount(axes));
    Value position = iota_along(op->graph, rank_of(rows), from, dim(rows, from));
    Value is_best = equal(position, reduce(rows, axis_bit(from), REDUCE_ARG_MAX));
    output_narrowed(op, reshape(is_best, x->shape));
}

// The variant is REDUCE_SUM or REDUCE_PRODUCT.
void lower_cumulative(Op *op) {
    Value x = input(op, 0);
    int axis = to_axis(op, known_int(op, input(op, 1)), rank_of(x));
    bool is_reversed = attr_flag(op, "reverse", false);
    x = is_reversed ? flip(x, axis) : x;
    if (attr_flag(op, "exclusive", false) && x->count > 0) {
        int64_t before[MAX_RANK] = {0};
        int64_t after[MAX_RANK] = {0};
        before[axis] = 1;
        after[axis] = -1;
        x = pad(x, before, after, scalar_like(x, op->variant == REDUCE_PRODUCT));
    }
    x = scan(x, axis, (Reduction)op->variant);
    output(op, 0, is_reversed ? flip(x, axis) : x);
}

void lower_top_k(Op *op) {
    Value x = input(op, 0);
    int axis = attr_axis(op, "axis", -1, rank_of(x));
    int64_t k =
        op->opset < 10 ? attr_int_in(op, "k", -1, 0, INT32_MAX) : known_int(op, input(op, 1));
    if (k < 0 || k > dim(x, axis)) {
        op_invalid(op, "k is %" PRId64 ", but the axis has size %" PRId64, k, dim(x, axis));
    }
    Value positions = top_k(x, axis, k, attr_flag(op, "largest", true) ? REDUCE_MAX : REDUCE_MIN);
    output(op, 0, take_along(x, axis, positions, false));
    output(op, 1, cast(positions, TENON_INT64));
}
