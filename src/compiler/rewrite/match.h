// What the pattern passes share.
#ifndef TENON_COMPILER_REWRITE_MATCH_H
#define TENON_COMPILER_REWRITE_MATCH_H

#include "ir/build.h"
#include "ir/quantisation.h"

// A node as it stands after the replacements so far.
static inline Value current(Value node) {
    while (node->replacement) {
        node = node->replacement;
    }
    return node;
}

// A node's input, after the replacements so far.
static inline Value operand_of(Value node, int index) {
    return current(node->inputs[index]);
}

static inline bool is_float_cast(Value node) {
    return is_map(node, MAP_CAST) && type_class(node->type) == CLASS_F32 &&
           type_class(node->inputs[0]->type) == CLASS_F32 && type_bits(node->type) >= 16 &&
           type_bits(node->inputs[0]->type) >= 16;
}

bool is_number(Value value, double *number); // a float constant that is one number, broadcast

// Whether `node` is `function` of something and a number, on either side where that is the same.
bool is_map_with_number(Value node, MapFunction function, Value *other, double *number);

// Notes that `into` now does the work of `node`, so that profiles name both.
void note_merged(Value into, const Node *node);

// The nodes that a pattern has taken in so far. Any past the last place go unnamed in profiles.
enum { MAX_PIECES = 32 };
typedef struct Pieces {
    Value items[MAX_PIECES];
    int count;
} Pieces;

Value keep(Pieces *pieces, Value piece); // returns the piece
void note_pieces(Value into, const Pieces *pieces);

// Makes all readers of `node` read `replacement`, which must have the same type and shape. It does
// nothing after an error, or if the two are one node.
void replace(Value node, Value replacement);

// Two steps of the QDQ pass, for a pass that merges quantised anchors before it runs (qdq.c).
BlockWeights find_block_weights(const Node *matmul); // zeroed if it has none
void state_quantisation(Value anchor, const Quantisation *quantisation);

// Makes an attention's projections of one input a single matmul (projections.c).
void merge_projections(Value attention);

#endif
