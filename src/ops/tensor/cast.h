// The conversion that Cast and QuantizeLinear share.
#ifndef TENON_OPS_TENSOR_CAST_H
#define TENON_OPS_TENSOR_CAST_H

#include "ops/op.h"

// cast(), but to an 8-bit float it follows the attributes `saturate` and `round_mode`.
Value convert(Op *op, Value x, Type type);

#endif
