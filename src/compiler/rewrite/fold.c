// Decides which constants the host computes ahead of the runs.
#include "compiler/rewrite/rewrite.h"

enum {
    WEIGHT_GROWTH = 2,              // float16 may widen, but quantised weights stay packed
    SMALL_WEIGHT_BYTES = 64 * 1024, // any growth is fine up to here
    FIXED_TABLE_BYTES = 1024 * 1024 // masks and positions, in a model that has just one plan
};

static bool is_worth_folding(const Node *node) {
    int64_t bytes = (int64_t)node_bytes(node);
    if (node->primitive == PRIM_CONSTANT) {
        return true;
    }
    if (!node->is_constant || node->primitive == PRIM_VIEW || node->primitive == PRIM_IOTA) {
        return false;
    }
    if (node_is_weight(node)) {
        return node->graph->decodes_ahead ||
               bytes <= max_i64(node->source_bytes * WEIGHT_GROWTH, SMALL_WEIGHT_BYTES);
    }
    return node->count <= SMALL_VALUE ||
           (node->graph->has_fixed_shapes && bytes <= FIXED_TABLE_BYTES);
}

static bool is_surely_inside(Value index, int64_t size, bool counts_back) {
    enum { MOST_INDICES = 1 << 16 };
    const Node *base = node_base(index);
    bool is_inside = base->is_constant && base->data && base->count <= MOST_INDICES;
    for (int64_t at = 0; at < base->count && is_inside; at++) {
        int64_t value = scalar_load(base->type, base->data, at).integer;
        is_inside = value >= (counts_back ? -size : 0) && value < size;
    }
    return is_inside;
}

// Indices that the host has need no check in each run.
static void drop_needless_check(Node *node) {
    Take *how = &node->attributes.take;
    bool is_needed = false;
    for (int axis = 0, next = 1; next < node->input_count && !is_needed; axis++) {
        is_needed = how->from[axis] == TAKE_INDEXED &&
                    !is_surely_inside(node->inputs[next++], node->inputs[0]->shape.dims[axis],
                                      how->counts_back);
    }
    how->is_checked = is_needed;
}

Status fold_constants(Evaluator *evaluator, const Values *sorted) {
    for (int at = 0; at < sorted->count; at++) {
        Node *node = sorted->items[at];
        // This copy makes one of the plan's results, which a provider must write.
        bool is_result = node->primitive == PRIM_COPY && node->attributes.input > 0;
        node->is_folded = node->is_folded || (!is_result && is_worth_folding(node));
        if (node->is_folded || node->primitive == PRIM_VIEW) {
            continue;
        }
        // A weight is computed later, when a device first needs it. Single numbers are computed
        // now, and become immediates.
        for (int index = 0; index < node->input_count; index++) {
            Value base = node_base(node->inputs[index]);
            if (base->is_folded && !base->data && (!node_is_weight(base) || base->count == 1)) {
                TRY(evaluate_in_place(evaluator, base));
            }
        }
        if (node->primitive == PRIM_TAKE && node_checks(node)) {
            drop_needless_check(node);
        }
    }
    return TENON_OK;
}
