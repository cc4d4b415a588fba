// FlexAttention is three steps, and each of its two subgraphs goes between two of them. The first
// step is the lowering in its row of the table, lower_flex_scores, which takes Q, K and V.
#ifndef TENON_OPS_NN_FLEX_ATTENTION_H
#define TENON_OPS_NN_FLEX_ATTENTION_H

#include "ops/op.h"

// Each takes the result of the step before, what the subgraph made of that, and then Q, K and V.
void lower_flex_softmax(Op *op);
void lower_flex_output(Op *op);

#endif
