// Rewrites map(view(x), y) as view(map(x, inverse(y))) where x comes from an anchor. Fusion then
// only has to handle maps that have their anchor's shape.
#include "compiler/rewrite/match.h"
#include "compiler/rewrite/rewrite.h"

// The latest anchor that a map of this value could be fused into, looking through one view that
// can be undone; 0 for none.
static int anchor_behind(Value value, View *inverse) {
    if (value->primitive != PRIM_VIEW) {
        return value->latest_anchor;
    }
    Value source = operand_of(value, 0);
    bool can_undo = source->latest_anchor && source->primitive != PRIM_VIEW &&
                    view_invert(&value->attributes.view, &source->shape, inverse);
    return can_undo ? source->latest_anchor : 0;
}

// A view whose source has been replaced, made again so that it merges with the replacement.
static Value refreshed(Value value) {
    bool is_stale = value->primitive == PRIM_VIEW && value->inputs[0]->replacement;
    return is_stale ? strided(operand_of(value, 0), value->attributes.view) : value;
}

static void sink_below(Value node) {
    Value inputs[3] = {0};
    Value chosen = NULL;
    View inverse = {0};
    for (int index = 0; index < node->input_count; index++) {
        View candidate = {0};
        inputs[index] = refreshed(operand_of(node, index));
        int anchor = anchor_behind(inputs[index], &candidate);
        if (anchor > node->latest_anchor) {
            node->latest_anchor = anchor;
            chosen = inputs[index];
            inverse = candidate;
        }
    }
    if (!chosen || chosen->primitive != PRIM_VIEW) {
        return;
    }
    int anchor = node->latest_anchor;
    node->latest_anchor = 0;
    for (int index = 0; index < node->input_count; index++) {
        inputs[index] = strided(inputs[index], inverse);
        if (inputs[index]->primitive == PRIM_VIEW &&
            inputs[index]->inputs[0]->primitive == PRIM_VIEW) {
            return; // it would cost a copy
        }
    }
    Value sunk = graph_node(node->graph, PRIM_MAP, node->type, &inverse.shape, inputs,
                            node->input_count, &node->attributes);
    sunk->latest_anchor = anchor;
    sunk->is_inner |= node->is_inner;
    replace(node, strided(sunk, chosen->attributes.view));
}

void sink_views(const Rewriter *rewriter) {
    const Values *sorted = rewriter->sorted;
    for (int at = 0; at < sorted->count; at++) {
        Value node = sorted->items[at];
        node->graph->origin = node->origin;
        if (node->is_constant) {
            continue;
        }
        if (node_is_anchor(node)) {
            node->latest_anchor = at + 1;
        } else if (node->primitive == PRIM_MAP) {
            sink_below(node);
        }
    }
}
