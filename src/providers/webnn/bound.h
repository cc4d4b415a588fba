// WebNN multiplies only floats, which is exact for integers that are known to be small.
#ifndef TENON_PROVIDERS_WEBNN_BOUND_H
#define TENON_PROVIDERS_WEBNN_BOUND_H

#include "ir/graph.h"

// For a matmul or a convolution in int32 whose operands are int8 less their zero points: a bound on
// the magnitude of any product of two elements. For any other node, 0.
int64_t product_bound(const Node *node);

#endif
