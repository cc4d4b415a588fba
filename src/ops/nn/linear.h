// The matmuls that the quantised operators build on.
#ifndef TENON_OPS_NN_LINEAR_H
#define TENON_OPS_NN_LINEAR_H

#include "ops/op.h"

// As NumPy's matmul, in which either side may be a vector.
Value numpy_matmul(Op *op, Value a, Value b);

// A product of block-quantised weights, which may round its input if the accuracy_level is 4.
Value at_accuracy_level(Op *op, Value product);

Value transposed_if(Op *op, Value x, const char *attribute);

#endif
