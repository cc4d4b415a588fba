// Linear attention, whose memory of the past is one matrix for each head.
#ifndef TENON_OPS_NN_LINEAR_ATTENTION_H
#define TENON_OPS_NN_LINEAR_ATTENTION_H

#include "ops/op.h"

// Each token does this to its head's state S, and then reads y = scale * q^T S:
//
//   S = exp(decay) * S
//   S = S + k u^T, where u = beta * (v - S^T k), or u = v without a beta
//
// The heads of v are those of the state. Adjacent heads of v may share one of k. Either adjacent
// heads of q share one of v, or the reverse. Any float types may be mixed.
typedef struct LinearHeads {
    Value q;     // [batch, heads of q, length, key size]
    Value k;     // [batch, heads of k, length, key size]
    Value v;     // [batch, heads, length, value size]
    Value state; // NULL for zeros, or [batch, heads, key size, value size]
    Value decay; // NULL, or [batch, heads, length, 1 or key size]
    Value beta;  // NULL, or [batch, 1 or heads, length, 1]
    double scale;
    bool wants_states;
} LinearHeads;

// All are float32, for the caller to round.
typedef struct LinearAttended {
    Value y;      // [batch, the heads of q or of v, whichever are more, length, value size]
    Value state;  // after the last token
    Value states; // if wanted, after each token: [batch, heads, length, key size, value size]
} LinearAttended;

// Checks that the shapes agree.
LinearAttended attend_linearly(Op *op, const LinearHeads *heads);

// Reads the attribute `update_rule`, and sets the decay and beta from these inputs, which are
// [batch, length, heads * size]. The heads' k and v must be set.
void read_update_rule(Op *op, LinearHeads *heads, int decay_input, int beta_input);

#endif
