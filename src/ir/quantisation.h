// What the QDQ pass states on a matmul or a convolution whose operands are quantised. The anchor's
// own inputs still spell out the dequantisation, for a provider that has no kernel for these forms.
#ifndef TENON_IR_QUANTISATION_H
#define TENON_IR_QUANTISATION_H

#include "ir/graph.h"

enum { BYTE_VALUES = 256 };

static inline bool type_is_byte(Type type) {
    return type == TENON_UINT8 || type == TENON_INT8;
}

// In both forms the weights have a row for each of the N result columns. A convolution's K is its
// window and then its channels. It has one group, or one for each channel.

// The sum over K of (input - input_zero_point) * (weights - zero_points), exact in int32. If the
// anchor's type is float32, the sum is then multiplied by `scales`.
typedef struct Int8Gemm {
    Value input;            // int8 or uint8, in the shape of the anchor's first input
    Value input_zero_point; // int32, one element
    Value weights;          // int8 or uint8 [N, K]
    Value zero_points;      // int32 [N, 1]
    Value scales;           // float32 [N, 1]: the input's times the weights'; or NULL
    Value widening;         // the cast that reads `input` on its way to the anchor
} Int8Gemm;

enum { BLOCK_STEP = 8 }; // a block is a multiple of it

// Weights of (integer - zero point) * scale, where each block of a row shares the last two.
typedef struct BlockWeights {
    BlockFormat format;
    Value data;   // uint8 [N, K * bits / 8]: unsigned integers, the first of two in the low half
    Value scales; // [N, K / block], of any float type
    // Likewise, and float16 only if they are whole numbers. NULL if all are in the middle of the
    // integers' range.
    Value zero_points;
    bool is_compact; // `data` is no larger than in the model, so no integers were widened
} BlockWeights;

// Both may apply, and a provider chooses. One that does not apply is zeroed.
struct Quantisation {
    Int8Gemm int8;
    BlockWeights blocks;
};

static inline const Int8Gemm *node_int8_gemm(const Node *node) {
    return node->quantisation && node->quantisation->int8.input ? &node->quantisation->int8 : NULL;
}

static inline const BlockWeights *node_block_weights(const Node *node) {
    const Quantisation *stated = node->quantisation;
    return stated && stated->blocks.data ? &stated->blocks : NULL;
}

#endif
