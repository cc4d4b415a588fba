// What the pattern passes share.
#include "compiler/rewrite/match.h"

bool is_number(Value value, double *number) {
    Scalar splat;
    if (!type_is_float(value->type) || !node_is_splat(value, &splat)) {
        return false;
    }
    *number = splat.real;
    return true;
}

bool is_map_with_number(Value node, MapFunction function, Value *other, double *number) {
    int sides = function == MAP_ADD || function == MAP_MUL ? 2 : 1;
    for (int side = 0; side < sides && is_map(node, function); side++) {
        if (is_number(operand_of(node, 1 - side), number)) {
            *other = operand_of(node, side);
            return true;
        }
    }
    return false;
}

static void note_origin(Value into, int origin) {
    Origins *link = graph_allocate(into->graph, 1, sizeof *link);
    if (link) {
        *link = (Origins){origin, into->merged};
        into->merged = link;
    }
}

void note_merged(Value into, const Node *node) {
    if (into == node) {
        return;
    }
    note_origin(into, node->origin);
    for (const Origins *link = node->merged; link; link = link->next) {
        note_origin(into, link->origin);
    }
}

Value keep(Pieces *pieces, Value piece) {
    if (pieces->count < MAX_PIECES) {
        pieces->items[pieces->count++] = piece;
    }
    return piece;
}

void note_pieces(Value into, const Pieces *pieces) {
    for (int index = 0; index < pieces->count; index++) {
        note_merged(into, pieces->items[index]);
    }
}

void replace(Value node, Value replacement) {
    if (node->graph->status == TENON_OK && current(replacement) != node) {
        graph_replace(node, replacement);
    }
}
