// Keeps the padding of run-time extents out of sums, by filling it with what changes no sum. Fused
// attention needs none of this, since it never reads the padding.
#include <math.h>

#include "compiler/rewrite/match.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/extent.h"

static void mask_inputs(Value node) {
    Graph *graph = node->graph;
    Value inputs[2] = {operand_of(node, 0)};
    Value fill = scalar_like(inputs[0], node->primitive == PRIM_SOFTMAX ? -INFINITY : 0);
    if (node->primitive == PRIM_REDUCE) {
        fill = identity_of(graph, node->type, node->attributes.rows.reduction);
    }
    inputs[0] = padding_filled(inputs[0], node->spans_padding, fill);
    if (node->primitive == PRIM_MATMUL) { // both sides, since 0 times a NaN is a NaN
        Value right = operand_of(node, 1);
        inputs[1] = padding_filled(right, axis_bit(rank_of(right) - 2), scalar_like(right, 0));
    }
    Value masked = graph_node(graph, node->primitive, node->type, &node->shape, inputs,
                              node->input_count, &node->attributes);
    masked->is_inner |= node->is_inner;
    replace(node, masked);
}

void mask_padding(const Rewriter *rewriter) {
    for (int at = 0; at < rewriter->sorted->count && rewriter->graph->slack.input; at++) {
        Value node = rewriter->sorted->items[at];
        if (node->spans_padding) {
            rewriter->graph->origin = node->origin;
            mask_inputs(node);
        }
    }
}
