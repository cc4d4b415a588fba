// A provider that takes ONNX nodes, the delegate, gets subgraphs of neighbours in the flat graph,
// so no subgraph can wait for itself. Each is a segment with a plan of one stage. Its nodes are
// lowered like any others, but only to learn the types and shapes that the model need not declare,
// and which values the host knows.
#ifndef TENON_COMPILER_PARTITION_DELEGATE_H
#define TENON_COMPILER_PARTITION_DELEGATE_H

#include "compiler/frontend/lower.h"
#include "onnx/part.h"

// ---- Verdicts (delegate.c)

// `reason` is copied. It may be NULL for a node that leaves no work to any provider.
Status delegate_decline(Compiler *compiler, int node, const char *reason);

// Why the delegate left a lowered node with work to do to the other providers, or NULL.
const char *delegate_refusal(const Segment *segment, const Placement *placement, int node);

// Fails for such a node if the compiler allows no other provider.
Status delegate_check_rest(const Segment *segment, const Placement *placement);

// ---- Subgraphs (subgraph.c)

typedef struct Subgraph {
    OnnxPart part;
    Compiler *compiler;
    Segment *segment;
    OriginSet places; // in the flat graph, of each of the part's nodes
    int refusals;     // by the delegate so far
    Status status;    // of noting them
} Subgraph;

// Whether the host has a result, so that no engine need compute it.
static inline bool is_known_result(const Node *node) {
    return node->count == 0 || (node->is_constant && node->count <= SMALL_VALUE);
}

// The elements of a value, if the host knows them and they are at most `most`; else NULL.
Status known_elements(Segment *segment, int value, int64_t most, const void **data);

// Cuts out the segment's nodes in [start, end) of the flat graph. It lives in the graph's arena.
Status subgraph_cut(Subgraph *subgraph, Compiler *compiler, Segment *segment, int start, int end);

// ---- Plans (plan_delegated.c)

// TENON_PENDING if some node has been declined, so that the subgraph is no longer the same.
Status plan_fill_delegated(Compiler *compiler, Segment *segment, Progress progress);

#endif
