// Rotary position embeddings (RoPE), which attention operators also apply themselves.
#ifndef TENON_OPS_NN_ROTARY_H
#define TENON_OPS_NN_ROTARY_H

#include "ops/op.h"

// Rotates the first pairs of each head in x [batch, heads, length, size] by angles whose cosines
// and sines are [batch or 1, length, pairs]. A pair is two neighbours if `is_interleaved`, else one
// element of each half. The result is multiplied by `factor`, and rounded once, to `result_type`.
Value rotate_heads(Op *op, Value x, Value cosines, Value sines, bool is_interleaved, double factor,
                   Type result_type);

#endif
