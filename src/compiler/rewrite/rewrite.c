// The order of the rewriting passes.
#include "compiler/rewrite/rewrite.h"

bool node_is_folded(const Node *node, const void *user) {
    (void)user;
    return node->is_folded;
}

static Status sort(Graph *graph, Values *roots, Values *sorted) {
    return graph_sort(graph, roots->items, roots->count, node_is_folded, NULL, sorted);
}

// Evaluating sorts too, which spoils the counts of uses, so folding comes before a sort.
static Status fold(Graph *graph, Evaluator *evaluator, Values *roots, Values *sorted) {
    TRY(sort(graph, roots, sorted));
    TRY(fold_constants(evaluator, sorted));
    return sort(graph, roots, sorted);
}

// Does nothing unless a pass has replaced a node since the last time.
static Status settle(Graph *graph, Evaluator *evaluator, Values *roots, Values *sorted, int *seen) {
    bool has_changed = graph->replacements != *seen;
    *seen = graph->replacements;
    return has_changed ? fold(graph, evaluator, roots, sorted) : graph->status;
}

Status rewrite(Graph *graph, Evaluator *evaluator, const Limits *limits, Values *roots,
               Values *sorted) {
    int seen = -1;
    graph->decodes_ahead = limits->decodes_ahead;
    TRY(settle(graph, evaluator, roots, sorted, &seen));
    if (!graph->skips_passes) {
        match_norms(sorted);
        match_attention(sorted);
    }
    TRY(settle(graph, evaluator, roots, sorted, &seen));
    split_weights(sorted, limits->buffer_bytes);
    TRY(settle(graph, evaluator, roots, sorted, &seen));
    if (!graph->skips_passes) {
        sink_views(sorted);
    }
    return settle(graph, evaluator, roots, sorted, &seen);
}
