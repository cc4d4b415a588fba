// Linear classifiers and regressors.
#include "ops/idioms.h"
#include "ops/ml/scores.h"
#include "ops/table.h"

static Value linear_scores(Op *op, Value x, int64_t count) {
    Value scores = times_rows(x, attr_matrix(op, "coefficients", count, x));
    return has_attr(op, "intercepts") ? add(scores, attr_vector(op, "intercepts", count)) : scores;
}

// Two classes may share one row of coefficients.
void lower_linear_classifier(Op *op) {
    Value x = cast(feature_rows(op), TENON_FLOAT32);
    int64_t classes = attr_labels(op).shape.dims[0];
    bool is_binary = classes == 2 && attr_weight(op, "coefficients")->count == dim(x, 1);
    Value scores = linear_scores(op, x, is_binary ? 1 : classes);
    Transform transform = attr_transform(op);
    output_labels(op, is_binary ? exceeds(scores, 0) : best_class(scores));
    output(op, 1,
           is_binary ? both_classes(op, scores, true, transform) : transformed(scores, transform));
}

void lower_linear_regressor(Op *op) {
    Value x = cast(feature_rows(op), TENON_FLOAT32);
    Value scores = linear_scores(op, x, attr_int_in(op, "targets", 1, 1, INT32_MAX));
    output(op, 0, transformed(scores, attr_transform(op)));
}
