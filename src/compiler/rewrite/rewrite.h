// The passes that rewrite a graph of primitives. A pass sets replacements; graph_sort then puts
// them into effect.
#ifndef TENON_COMPILER_REWRITE_REWRITE_H
#define TENON_COMPILER_REWRITE_REWRITE_H

#include "compiler/evaluate.h"

// Decides which constants the host computes ahead, and computes those that are not weights.
Status fold_constants(Evaluator *evaluator, const Values *sorted);

void match_norms(const Values *sorted);
void match_attention(const Values *sorted);

// Moves reshapes and transposes below maps, so that the maps can be fused into an anchor above.
void sink_views(const Values *sorted);

// Cuts up the weights that are larger than one buffer may be.
void split_weights(const Values *sorted, size_t buffer_bytes);

// The leaf test that sorts only what providers will run.
bool node_is_folded(const Node *node, const void *user);

// All of the above. `roots` are updated, and `sorted` receives the graph that is left.
Status rewrite(Graph *graph, Evaluator *evaluator, const Limits *limits, Values *roots,
               Values *sorted);

// Gives the error code of the first check that fails as an int32 [1], and takes the checks out of
// the graph. NULL if the host can make them all now (error_output.c).
Status gather_error_output(Graph *graph, Evaluator *evaluator, const Values *roots, Value *output);

#endif
