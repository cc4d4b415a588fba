// Values with more axes than a primitive can have. Such a value is a primitive with the same
// elements in the same order, and a logical shape beside it.
//
// It is held as a sequence: that primitive, and then an empty [0, size] for each axis. So it passes
// through control flow and between segments as any sequence does, and its sizes key the next plan.
#ifndef TENON_OPS_TENSOR_HIGH_RANK_H
#define TENON_OPS_TENSOR_HIGH_RANK_H

#include "ops/op.h"

// ---- Values of any rank (high_rank.c)

static inline bool is_high_rank(const Node *x) {
    return x->primitive == PRIM_SEQUENCE && x->inputs && x->attributes.axis > MAX_RANK;
}

// For a sequence that has the items of a high-rank value.
static inline void mark_high_rank(Value sequence) {
    sequence->attributes.axis = sequence->input_count - 1;
}

static inline Value elements_of(Value x) {
    return is_high_rank(x) ? x->inputs[0] : x;
}

static inline int logical_rank(Value x) {
    return is_high_rank(x) ? x->attributes.axis : rank_of(x);
}

LogicalShape logical_shape(Value x);
LogicalShape to_logical_shape(Op *op, Ints dims);          // as to_shape
Value reshape_logical(Value x, const LogicalShape *shape); // of high rank only if the shape is
Value transpose_logical(Value x, const int *order);
Value expand_logical(Value x, const LogicalShape *shape);
LogicalShape broadcast_logical(Op *op, LogicalShape a, const LogicalShape *b);

// Replaces operands that broadcast to `shape` by primitives that broadcast to its elements.
void merge_for_broadcast(Value *operands, int count, const LogicalShape *shape);

// x as a primitive in which neighbours are merged, unless only one of them is among `*axes`. Those
// then become the primitive's axes, of which there is at least one.
Value merge_for_reduction(Value x, Axes *axes);

// ---- Operators (high_rank_ops.c)

// Lowers a node that reads a high-rank value, or that `outgrows_rank`. `lowering` is its ordinary
// one.
void lower_high_rank(Op *op, Lowering lowering);

// Whether an ordinary lowering would need too many axes for ordinary inputs.
bool outgrows_rank(const Op *op, Lowering lowering);

#endif
