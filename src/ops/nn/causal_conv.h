// The short depthwise convolution of a hybrid decoder, which carries its last inputs as a state.
#ifndef TENON_OPS_NN_CAUSAL_CONV_H
#define TENON_OPS_NN_CAUSAL_CONV_H

#include "ops/op.h"

typedef struct CausalConv {
    Value x;       // [batch, channels, length]
    Value weights; // [channels, 1, taps]
    Value bias;    // NULL, or [channels]
    Value past;    // NULL for zeros, or [batch, channels, (taps - 1) * dilation]
    int64_t dilation;
} CausalConv;

typedef struct Convolved {
    Value y;       // of x's shape, and widened
    Value history; // the past and then x; the next state is its end
    Value state;
} Convolved;

// Checks that the shapes agree, and reads the attribute `activation`: none, silu or swish.
Convolved convolve_causally(Op *op, const CausalConv *how);

#endif
