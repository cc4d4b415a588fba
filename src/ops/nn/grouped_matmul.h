// Sorts rows by the groups that they chose, so that one batched matmul serves them all.
#ifndef TENON_OPS_NN_GROUPED_MATMUL_H
#define TENON_OPS_NN_GROUPED_MATMUL_H

#include "ops/op.h"

// Tiles of equal size, each for one group. There are as many as any choices could take.
typedef struct Tiles {
    Value groups; // [tiles]; a spare tile has the number of groups, which a gather clamps
    Value rows;   // [tiles, size]; a spare slot has row 0
    Value slots;  // [rows, choices]: where each is, counted through all the tiles
} Tiles;

// `chosen` is int32 [rows, choices], and not empty.
Tiles sort_into_tiles(Op *op, Value chosen, int64_t groups, int64_t size);

// The same with tiles of one row, as the primitive takes them. None is spare.
Tiles sort_by_group(Op *op, Value chosen);

// Whether a plan may use the primitive for `pairs` rows and [groups, K, N] weights. No pass cuts it
// up, so each of its tensors must fit a buffer.
bool may_group(const Graph *graph, int64_t pairs, Shape weights, int weight_bits);

#endif
