// The steps of FlexAttention. Where its subgraphs only add a bias or a mask, the attention pass
// makes one kernel of all three.
#include "ops/nn/flex_attention.h"

#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"

enum { ORIGINAL, MODIFIED, LATER_Q, LATER_K, LATER_V };

// The subgraphs see one axis of heads, so shared keys and values cannot stay a broadcast.
static Value for_each_query_head(Value x, Value q) {
    Shape shape =
        SHAPE(dim(x, 0), dim(x, 1), dim(q, 1) / max_i64(dim(x, 1), 1), dim(x, 2), dim(x, 3));
    return merge_axes(expand(unsqueeze(x, 2), shape), 1, 3);
}

// The type in which a subgraph gets its input. Without that subgraph, nothing is rounded to 16
// bits.
static Type precision_for(Op *op, const char *subgraph, Value q) {
    Type type = attr_type(op, "softmax_precision", widen(q)->type);
    return has_attr(op, subgraph) || type == TENON_FLOAT64 ? type : TENON_FLOAT32;
}

static Value modified(Op *op, const char *name) {
    Value original = tensor_input(op, ORIGINAL);
    Value x = tensor_input(op, MODIFIED);
    if (expect_shape(op, x, name, original->shape) && x->type != original->type) {
        op_invalid(op, "%s is %s, but must be %s", name, type_name(x->type),
                   type_name(original->type));
    }
    return x;
}

void lower_flex_scores(Op *op) {
    Value q = tensor_input(op, 0);
    Value k = tensor_input(op, 1);
    Value v = tensor_input(op, 2);
    expect_to_follow(op, !q->padded && !k->padded && !v->padded);
    expect_rank(op, real_input(op, 0), "Q", 4, 4);
    expect_shape(op, k, "K", SHAPE(dim(q, 0), dim(k, 1), dim(k, 2), dim(q, 3)));
    expect_shape(op, v, "V", SHAPE(dim(q, 0), dim(k, 1), dim(k, 2), dim(v, 3)));
    if (dim(q, 1) != dim(k, 1)) {
        expect_multiple(op, "the number of query heads", dim(q, 1), dim(k, 1));
    }
    if (k->type != q->type || v->type != q->type) {
        op_invalid(op, "Q, K and V must have one type");
    }
    double scale = has_attr(op, "scale") ? attr_float(op, "scale", 0) : 1 / sqrt((double)dim(q, 3));
    Value scores = widen(matmul(q, swap_last_axes(for_each_query_head(k, q))));
    output(op, 0, cast(scaled_by(scores, scale), precision_for(op, "score_mod", q)));
}

void lower_flex_softmax(Op *op) {
    Value weights = softmax(widen(modified(op, "the result of score_mod")), axis_bit(3), false);
    output(op, 0, cast(weights, precision_for(op, "prob_mod", input(op, LATER_Q))));
}

// Only a softmax's own weights are known to fit the type of V.
void lower_flex_output(Op *op) {
    Value weights = widen(modified(op, "the result of prob_mod"));
    Value v = for_each_query_head(input(op, LATER_V), input(op, LATER_Q));
    Type type = has_attr(op, "prob_mod") ? weights->type : v->type;
    output(op, 0, cast(matmul(cast(weights, type), cast(v, type)), v->type));
}
