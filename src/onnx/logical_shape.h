// A value's shape as the model sees it. Inside a model it may have more axes than a Shape; see
// ops/tensor/high_rank.h.
#ifndef TENON_ONNX_LOGICAL_SHAPE_H
#define TENON_ONNX_LOGICAL_SHAPE_H

#include "base/shape.h"

enum { MAX_LOGICAL_RANK = 16 };

typedef struct LogicalShape {
    int rank;
    int64_t dims[MAX_LOGICAL_RANK];
} LogicalShape;

bool logical_is_valid(const LogicalShape *shape);                     // as shape_is_valid
int64_t logical_product(const LogicalShape *shape, int from, int to); // as shape_product

// The same shape if it has few enough axes, and else a list of as many elements.
Shape stored_form(const LogicalShape *shape);

// As shape_text.
typedef struct LogicalText {
    char text[MAX_LOGICAL_RANK * 21 + 3];
} LogicalText;
LogicalText logical_text(const LogicalShape *shape);

#endif
