// From a mask to the positions at which it is true.
#ifndef TENON_OPS_TENSOR_SELECT_H
#define TENON_OPS_TENSOR_SELECT_H

#include "ops/op.h"

Value true_count(Value mask); // int32 [1]

// The int32 positions of the true elements in a list of bools, of which there are `count`.
Value counted_positions(Op *op, Value mask, int64_t count);

#endif
