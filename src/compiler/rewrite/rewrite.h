// The passes that rewrite a graph of primitives. A new pass is a file in this folder, a declaration
// here, and a row of the table in rewrite.c.
#ifndef TENON_COMPILER_REWRITE_REWRITE_H
#define TENON_COMPILER_REWRITE_REWRITE_H

#include "compiler/dump.h"
#include "compiler/evaluate.h"

// What a pass works on. It walks `sorted`, builds new nodes with ir/build.h, and calls `replace`
// from match.h. Errors stick to the graph.
//   - `sorted`, and each node's `inputs` and `uses`, are updated only between passes. So read an
//     input with operand_of, which follows the replacements so far.
//   - Set graph->origin to the matched node's origin before building. Errors, dumps and profiles
//     name the ONNX node by it.
//   - A node that nothing reads any more drops out by itself.
typedef struct Rewriter {
    Graph *graph;
    Evaluator *evaluator;
    const Limits *limits; // of the first device
    Values *roots;
    Values *sorted; // all that the roots need, each node after its inputs, down to folded constants
    bool cuts_tiles; // as in Plan
} Rewriter;

// Runs every pass. It updates `roots`, and leaves the resulting graph in `sorted`.
Status rewrite(const Rewriter *rewriter, const Dump *dump);

const char *pass_name(int index); // NULL past the last

// ---- The passes

// These replace norms and attention that a model spells out with their primitives.
void match_norms(const Rewriter *rewriter);
void match_attention(const Rewriter *rewriter);

// Keeps the padding of run-time extents out of sums.
void mask_padding(const Rewriter *rewriter);

// Builds a concat on an earlier one that joins its first parts.
void nest_concats(const Rewriter *rewriter);

// Cuts up the weights that are larger than one buffer may be.
void split_weights(const Rewriter *rewriter);

// Lets group norms and sums of samples read channels-last images, if the device needs that.
void keep_channels_last(const Rewriter *rewriter);

// Together, these compute in tiles the tensors that are larger than one buffer may be.
void spell_out_long_rows(const Rewriter *rewriter);
void cut_tiles(const Rewriter *rewriter);

// Moves reshapes and transposes below maps, so that the maps can be fused into an anchor above.
void sink_views(const Rewriter *rewriter);

// For a device with int8 GEMMs, these quantise before a concat or a take, and turn a byte that is a
// function of another into a lookup.
void narrow_moves(const Rewriter *rewriter);
void tabulate_bytes(const Rewriter *rewriter);

// States quantised operands on matmuls and convolutions; see ir/quantisation.h.
void match_quantisation(const Rewriter *rewriter);

// ---- Around the passes

// Decides which constants the host computes ahead, and computes those that are not weights.
Status fold_constants(Evaluator *evaluator, const Values *sorted);

// The leaf test that sorts only what providers will run.
bool node_is_folded(const Node *node, const void *user);

// Gives the error code of the first check that fails as an int32 [1], and takes the checks out of
// the graph. NULL if the host can make them all now (error_output.c).
Status gather_error_output(Graph *graph, Evaluator *evaluator, const Values *roots, Value *output);

#endif
