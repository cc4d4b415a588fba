// What the classifiers and regressors share.
#include "ops/ml/scores.h"

#include "ops/idioms.h"
#include "ops/ml/keys.h"

static const char *const transforms[] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                         "SOFTMAX_ZERO", "PROBIT",  NULL};

Transform attr_transform(Op *op) {
    return (Transform)attr_choice(op, "post_transform", transforms);
}

// By Winitzki's approximation of erf's inverse, which ONNX's own evaluator uses too.
static Value probit(Value p) {
    const double a = 0.147;
    Value x = plus(scaled_by(p, 2), -1);
    Value log = unary(MAP_LOG1P, unary(MAP_NEG, square(x)));
    Value middle = plus(scaled_by(log, 0.5), 2 / (PI * a));
    Value root = unary(MAP_SQRT, sub(square(middle), scaled_by(log, 1 / a)));
    Value size = unary(MAP_SQRT, scaled_by(maximum(sub(root, middle), scalar_like(x, 0)), 2));
    return where(less(x, scalar_like(x, 0)), unary(MAP_NEG, size), size);
}

// Scores of zero stay so, and take no share.
static Value softmax_of_others(Value scores) {
    const double zero = 1e-7;
    Value is_zero = less_equal(unary(MAP_ABS, scores), scalar_like(scores, zero));
    Value lowest = scalar_like(scores, -type_info(scores->type)->largest);
    return where(is_zero, scalar_like(scores, 0),
                 softmax(where(is_zero, lowest, scores), axis_bit(1), false));
}

Value transformed(Value scores, Transform transform) {
    switch (transform) {
    case TRANSFORM_SOFTMAX:
        return softmax(scores, axis_bit(1), false);
    case TRANSFORM_LOGISTIC:
        return unary(MAP_SIGMOID, scores);
    case TRANSFORM_SOFTMAX_ZERO:
        return softmax_of_others(scores);
    case TRANSFORM_PROBIT:
        return probit(scores);
    default:
        return scores;
    }
}

Value feature_rows(Op *op) {
    Value x = input(op, 0);
    expect_rank(op, x, "X", 1, 2);
    return rank_of(x) == 1 ? unsqueeze(x, 0) : x;
}

static Value attr_float_list(Op *op, const char *name) {
    Value list = flatten(attr_weight(op, name));
    if (list->type != TENON_FLOAT32) {
        op_invalid(op, "attribute %s must be a list of floats", name);
    }
    return list;
}

Value attr_matrix(Op *op, const char *name, int64_t rows, Value x) {
    Value list = attr_float_list(op, name);
    if (rows < 1 || list->count % rows != 0 || list->count / rows != dim(x, 1)) {
        op_invalid(op,
                   "attribute %s has %" PRId64 " values, but needs %" PRId64
                   " for each of X's %" PRId64 " features",
                   name, list->count, rows, dim(x, 1));
    }
    return reshape(list, SHAPE(rows, dim(x, 1)));
}

Value attr_vector(Op *op, const char *name, int64_t count) {
    Value list = attr_float_list(op, name);
    if (list->count != count) {
        op_invalid(op, "attribute %s has %" PRId64 " values, but needs %" PRId64, name, list->count,
                   count);
    }
    return list;
}

Value times_rows(Value x, Value weights) {
    return matmul(x, swap_last_axes(weights));
}

OnnxTensor attr_labels(Op *op) {
    OnnxTensor labels = attr_one_of(op, (const char *[]){"classlabels_strings", "classlabels_ints",
                                                         "classlabels_int64s", NULL});
    if (labels.type != TENON_INT64 && labels.type != TENON_STRING) {
        op_invalid(op, "its labels must be int64 or strings");
    }
    return labels;
}

void output_labels(Op *op, Value positions) {
    OnnxTensor labels = attr_labels(op);
    Value list = lasting_weight(op, labels.type, labels.shape, labels.data);
    output(op, 0, gather(list, 0, flatten(positions), false));
}

Value best_class(Value scores) {
    return reduce(scores, axis_bit(1), REDUCE_ARG_MAX);
}

Value both_classes(Op *op, Value score, bool is_probability, Transform transform) {
    if (transform != TRANSFORM_NONE && transform != TRANSFORM_LOGISTIC) {
        op_unsupported(op, "post_transform \"%s\" is not supported for two classes with one score",
                       transforms[transform]);
    }
    Value other = is_probability && transform == TRANSFORM_NONE ? sub(scalar_like(score, 1), score)
                                                                : unary(MAP_NEG, score);
    Value is_second = cast(iota(op->graph, 2), TENON_BOOL);
    return transformed(where(is_second, score, other), transform);
}

Value exceeds(Value score, double bound) {
    return cast(less(scalar_like(score, bound), score), TENON_INT32);
}
