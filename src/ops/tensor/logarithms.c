// Exponentials and logarithms that would lose their accuracy if spelled as they are defined.
#include "ops/idioms.h"
#include "ops/table.h"

// Below a half, where exp(x) - 1 cancels, this many terms of its series reach the last place.
enum { FLOAT32_TERMS = 8, FLOAT64_TERMS = 15 };

void lower_expm1(Op *op) {
    Value x = real_input(op, 0);
    Value series = scalar_like(x, 1);
    for (int term = x->type == TENON_FLOAT64 ? FLOAT64_TERMS : FLOAT32_TERMS; term > 1; term--) {
        series = plus(mul(scaled_by(series, 1.0 / term), x), 1);
    }
    Value is_small = less(unary(MAP_ABS, x), scalar_like(x, 0.5));
    output_narrowed(op, where(is_small, mul(x, series), plus(unary(MAP_EXP, x), -1)));
}

// log(exp(a) + exp(b))
static Value log_add_exp(Value a, Value b) {
    Value larger = maximum(a, b);
    Value rest = unary(MAP_LOG1P, unary(MAP_EXP, sub(minimum(a, b), larger)));
    return where(unary(MAP_IS_INF, larger), larger, add(larger, rest));
}

// No one shift suits all the prefixes of a row, so this is no running sum of exponentials. The
// prefixes that end at odd positions are those of the pairs, and each other one adds an element.
static Value log_prefix_sums(Value x, int axis) {
    int64_t pairs = dim(x, axis) / 2;
    if (pairs == 0) {
        return x;
    }
    Value odd = log_prefix_sums(
        log_add_exp(slice_step(x, axis, 0, pairs, 2), slice_step(x, axis, 1, pairs, 2)), axis);
    Value positions = iota(x->graph, dim(x, axis));
    Value earlier =
        gather(odd, axis, divide(plus(positions, -1), scalar_like(positions, 2)), false);
    positions = along(positions, axis, rank_of(x));
    Value is_odd = cast(both(positions, scalar_like(positions, 1)), TENON_BOOL);
    return where(is_odd, earlier, where(cast(positions, TENON_BOOL), log_add_exp(earlier, x), x));
}

void lower_log_cum_sum_exp(Op *op) {
    Value x = real_input(op, 0);
    int axis = attr_axis(op, "axis", 0, rank_of(x));
    if (expect_index_range(op, dim(x, axis))) {
        output_narrowed(op, log_prefix_sums(x, axis));
    }
}
