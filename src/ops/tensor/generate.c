// Operators that make a tensor from shapes and positions.
#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"

static int shape_bound(Op *op, const char *name, int fallback, int rank) {
    int64_t bound = attr_int(op, name, fallback);
    return (int)max_i64(min_i64(bound < 0 ? bound + rank : bound, rank), 0);
}

void lower_shape(Op *op) {
    Value x = input(op, 0);
    int start = shape_bound(op, "start", 0, rank_of(x));
    int end = shape_bound(op, "end", rank_of(x), rank_of(x));
    Affine sizes[MAX_RANK];
    for (int axis = start; axis < end; axis++) {
        sizes[axis - start] = extent_of(x, axis);
    }
    output(op, 0, affine_tensor(op->graph, TENON_INT64, SHAPE(max_i64(end - start, 0)), sizes));
}

void lower_size(Op *op) {
    Value x = input(op, 0);
    expect_to_follow(op, __builtin_popcount(x->padded) <= 1);
    Affine size = {x->count, x->padded ? -x->count / dim(x, __builtin_ctz(x->padded)) : 0};
    output(op, 0, affine_tensor(op->graph, TENON_INT64, (Shape){0}, &size));
}

void lower_constant_of_shape(Op *op) {
    Axes padded = 0;
    Shape shape = to_shape(op, known_dims(op, input(op, 0), &padded));
    Value fill = has_attr(op, "value") ? single(op, attr_tensor(op, "value"))
                                       : scalar(op->graph, TENON_FLOAT32, 0);
    output(op, 0, with_padding(expand(fill, shape), padded));
}

// Unsigned, so that the distance between any two int64 values fits. In a loop the plan is tied to
// that distance alone, so that the range may move with the iterations.
static uint64_t integer_span(Op *op, bool rises) {
    Value low = input(op, rises ? 0 : 1);
    Value high = input(op, rises ? 1 : 0);
    if (op->is_in_loop && !input(op, 0)->is_constant) {
        low = cast(single(op, low), TENON_INT64);
        return (uint64_t)known_int(op, sub(maximum(cast(single(op, high), TENON_INT64), low), low));
    }
    int64_t from = known_int(op, low);
    return (uint64_t)max_i64(known_int(op, high), from) - (uint64_t)from;
}

static double integer_steps(Op *op, int64_t delta) {
    uint64_t span = integer_span(op, delta > 0);
    uint64_t stride = delta > 0 ? (uint64_t)delta : 0 - (uint64_t)delta;
    uint64_t steps = span && stride ? ((span - 1) / stride) + 1 : 0;
    return (double)steps;
}

static Affine range_length(Op *op) {
    double delta = known_real(op, input(op, 2));
    if (delta == 0) {
        op_invalid(op, "delta is 0");
        return fixed(0);
    }
    double steps = 0;
    int64_t slope = 0;
    if (type_is_float(input(op, 0)->type)) {
        double span = known_real(op, input(op, 1)) - known_real(op, input(op, 0));
        steps = ceil(span / delta);
    } else if (op->graph->slack.input != NULL && delta == 1) {
        Affine start = known_size(op, input(op, 0));
        Affine limit = known_size(op, input(op, 1));
        steps = (double)limit.base - (double)start.base;
        slope = limit.slope - start.slope;
        expect_to_follow(op, slope == 0 || (slope == -1 && steps > 1));
    } else {
        steps = integer_steps(op, known_int(op, input(op, 2)));
    }
    if (!(steps <= INT32_MAX)) {
        op_invalid(op, "the range would have %g elements", steps);
        return fixed(0);
    }
    return (Affine){steps > 0 ? (int64_t)steps : 0, slope};
}

void lower_range(Op *op) {
    Affine length = range_length(op);
    if (type_bits(input(op, 0)->type) == 16 && type_is_float(input(op, 0)->type) &&
        type_bits(attr_type(op, "stash_type", TENON_FLOAT32)) < 32) {
        op_unsupported(op, "a stash_type narrower than float32 is not supported");
    }
    Value start = widen(single(op, input(op, 0)));
    Value delta = widen(single(op, input(op, 2)));
    Value steps = with_padding(iota(op->graph, length.base), length.slope != 0 ? axis_bit(0) : 0);
    output_narrowed(op, add(start, mul(cast(steps, start->type), delta)));
}

// column - row, for each element of x's last two axes
static Value diagonal_numbers(Value x) {
    return sub(iota_along(x->graph, 2, 1, dim(x, -1)), iota_along(x->graph, 2, 0, dim(x, -2)));
}

void lower_eye_like(Op *op) {
    Value x = input(op, 0);
    expect_rank(op, x, "the input", 2, 2);
    Value k = scalar(op->graph, TENON_INT32, (double)attr_int(op, "k", 0));
    output(op, 0, cast(equal(diagonal_numbers(x), k), attr_type(op, "dtype", x->type)));
}

void lower_trilu(Op *op) {
    Value x = input(op, 0);
    expect_rank(op, x, "the input", 2, MAX_RANK);
    Value diagonal = diagonal_numbers(x);
    Value k = has_input(op, 1) ? as_index(single(op, input(op, 1))) : scalar_like(diagonal, 0);
    Value is_kept =
        attr_flag(op, "upper", true) ? less_equal(k, diagonal) : less_equal(diagonal, k);
    output(op, 0, or_zero(is_kept, x));
}

void lower_one_hot(Op *op) {
    Value indices = input(op, 0);
    double wanted_depth = known_real(op, input(op, 1));
    int64_t depth =
        checked_size(op, "depth", scalar_from_double(TENON_INT64, wanted_depth).integer, 1);
    Value values = flatten(input(op, 2));
    int rank = rank_of(indices) + 1;
    int axis = attr_axis(op, "axis", -1, rank);
    expect_shape(op, values, "values", SHAPE(2));
    indices = unsqueeze(wrap_negative(op, indices, depth), axis);
    if (op_failed(op)) {
        return;
    }
    Value is_hot = equal(indices, iota_along(op->graph, rank, axis, depth));
    output(op, 0, where(is_hot, slice(values, 0, 1, 1), slice(values, 0, 0, 1)));
}
