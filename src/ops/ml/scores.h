// What the classifiers and regressors share: their input, and the way from scores to their outputs.
#ifndef TENON_OPS_ML_SCORES_H
#define TENON_OPS_ML_SCORES_H

#include "ops/op.h"

// The numbers are those of TreeEnsemble's attribute.
typedef enum Transform {
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT
} Transform;

Transform attr_transform(Op *op); // from the string post_transform
Value transformed(Value scores, Transform transform);

Value feature_rows(Op *op); // input 0 as [rows, features]; a list is one row

// A list of floats as a matrix with so many rows, and a column for each feature of x.
Value attr_matrix(Op *op, const char *name, int64_t rows, Value x);

// A list of floats that must have so many values.
Value attr_vector(Op *op, const char *name, int64_t count);

// x [rows, features] times the transpose of weights [results, features].
Value times_rows(Value x, Value weights);

OnnxTensor attr_labels(Op *op); // a classifier's: integers or strings

// Sets output 0 to the label at each position [rows, 1].
void output_labels(Op *op, Value positions);
Value best_class(Value scores); // as such positions

// The scores of two classes from the second's alone, [rows, 1]. That is a probability, or else a
// margin. ONNX leaves open what a softmax or a probit makes of it, so those are refused.
Value both_classes(Op *op, Value score, bool is_probability, Transform transform);
Value exceeds(Value score, double bound); // as a position: 1 or 0

#endif
