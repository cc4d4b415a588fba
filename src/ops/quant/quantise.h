// The steps that the operators on quantised tensors share.
#ifndef TENON_OPS_QUANT_QUANTISE_H
#define TENON_OPS_QUANT_QUANTISE_H

#include "ops/op.h"

// Repeats each element along `axis` `block` times, up to `size` in all.
Value repeat_blocks(Op *op, Value parameter, int axis, int64_t block, int64_t size);

// x - zero_point as float32, subtracted exactly. The zero point may be NULL.
Value centred(Value x, Value zero_point);

// Rounds `scaled`, adds the zero point and saturates. Floats are rounded only by their cast.
Value quantised(Op *op, Value scaled, Value zero_point, Type type);

typedef struct Quantised {
    Value values;
    Value scale;
    Value zero_point;
} Quantised;

// To uint8, over the range that x's elements and zero span.
Quantised quantise_dynamically(Op *op, Value x);

// The integer matmul of inputs 0 and 1, scaled to float32. The arguments are input indices: those
// of the optional zero points, and that of A's scale, which B's scale follows.
Value dequantised_matmul(Op *op, int a_zero_point, int b_zero_point, int scales);

#endif
