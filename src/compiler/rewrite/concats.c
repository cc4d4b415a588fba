// Builds a concat on an earlier one that joins its first parts, as each layer of a DenseNet repeats
// the one before. Scheduling can then store the earlier one in a slice of the later.
#include "compiler/rewrite/match.h"
#include "compiler/rewrite/rewrite.h"

// A KV cache is longer than its parts.
static bool is_plain_concat(const Node *node) {
    return node->primitive == PRIM_CONCAT && !node->is_constant && !node->inputs[0]->free_axes &&
           node->input_count > 1;
}

static bool starts_with(const Node *node, const Node *earlier) {
    bool starts = earlier->attributes.axis == node->attributes.axis &&
                  earlier->input_count < node->input_count;
    for (int index = 0; index < earlier->input_count && starts; index++) {
        starts = earlier->inputs[index] == node->inputs[index];
    }
    return starts;
}

static void build_on(Value node, Value earlier) {
    int count = node->input_count - earlier->input_count + 1;
    Value *parts = graph_allocate(node->graph, count, sizeof(Value));
    for (int index = 0; parts && index < count; index++) {
        parts[index] =
            index == 0 ? current(earlier) : operand_of(node, earlier->input_count + index - 1);
    }
    node->graph->origin = node->origin;
    replace(node, parts ? concat(parts, count, node->attributes.axis) : node);
}

// A first part's note is the latest concat that starts with it.
void nest_concats(const Rewriter *rewriter) {
    for (int at = 0; at < rewriter->sorted->count; at++) {
        Value node = rewriter->sorted->items[at];
        node->note = NULL;
        if (is_plain_concat(node)) {
            Value earlier = node->inputs[0]->note;
            node->inputs[0]->note = node;
            if (earlier && starts_with(node, earlier)) {
                build_on(node, earlier);
            }
        }
    }
}
