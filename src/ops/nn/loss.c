// Classification losses.
#include "ops/idioms.h"
#include "ops/table.h"

// The weighted mean, the sum or all of -log_likelihoods[n, label, ...].
static Value likelihood_loss(Op *op, Value log_likelihoods) {
    enum { MEAN, SUM, NONE };
    static const char *const reductions[] = {"mean", "sum", "none", NULL};
    Value labels = input(op, 1);
    expect_rank(op, log_likelihoods, "the input", 2, MAX_RANK);
    expect_shape(op, labels, "the target", squeeze(slice(log_likelihoods, 1, 0, 1), 1)->shape);
    Value is_counted = scalar(op->graph, TENON_BOOL, 1);
    if (has_attr(op, "ignore_index")) {
        Scalar ignored = {.integer = attr_int(op, "ignore_index", 0)};
        Value is_ignored =
            equal(cast(labels, TENON_INT64), scalar_exact(op->graph, TENON_INT64, ignored));
        is_counted = unary(MAP_NOT, is_ignored);
        labels = or_zero(is_counted, labels);
    }
    Value picked = squeeze(take_along(log_likelihoods, 1, unsqueeze(labels, 1), true), 1);
    Value loss = unary(MAP_NEG, widen(picked));
    Value weights = has_input(op, 2) ? widen(gather(input(op, 2), 0, labels, true))
                                     : filled(op->graph, loss->type, loss->shape, 1);
    loss = or_zero(is_counted, mul(loss, weights));
    int reduction = attr_choice(op, "reduction", reductions);
    if (reduction == NONE) {
        return loss;
    }
    Value total = reduce(flatten(loss), axis_bit(0), REDUCE_SUM);
    Value total_weight = reduce(flatten(or_zero(is_counted, weights)), axis_bit(0), REDUCE_SUM);
    return single(op, reduction == SUM ? total : divide(total, total_weight));
}

void lower_likelihood_loss(Op *op) {
    output_narrowed(op, likelihood_loss(op, input(op, 0)));
}

void lower_cross_entropy_loss(Op *op) {
    Value log_likelihoods = softmax(widen(input(op, 0)), axis_bit(1), true);
    output_narrowed(op, likelihood_loss(op, log_likelihoods));
    output(op, 1, cast(log_likelihoods, input(op, 0)->type));
}
