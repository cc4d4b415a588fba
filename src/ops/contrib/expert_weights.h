// One linear layer of a mixture of experts, applied to rows that each use one expert's matrix.
#ifndef TENON_OPS_CONTRIB_EXPERT_WEIGHTS_H
#define TENON_OPS_CONTRIB_EXPERT_WEIGHTS_H

#include "ops/op.h"

// All but `data` may be NULL. Without scales, `data` is floats [experts, N, K].
typedef struct ExpertWeights {
    Value data;        // uint8 [experts, N, K * bits / 8]
    Value scales;      // [experts, N, blocks]
    Value zero_points; // uint8 [experts, N, blocks], one to a byte
    Value bias;        // [experts, N]
    int bits;
    bool is_grouped; // single rows become a grouped matmul
} ExpertWeights;

// Whether so many single rows can be a grouped matmul, which is then faster than any groups.
bool suits_grouped_matmul(const ExpertWeights *weights, int64_t rows);

// Every `step`-th of `count` columns of each matrix, from `first` on.
ExpertWeights some_columns(ExpertWeights weights, int64_t first, int64_t count, int64_t step);

// x is float32 [groups, rows, K], and `experts` int32 [groups]. The result is float32
// [groups, rows, N]. Only the matrices of `experts` are read.
Value apply_experts(Op *op, const ExpertWeights *weights, Value x, Value experts);

#endif
