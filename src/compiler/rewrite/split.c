// Cuts up the work on a weight that is larger than one buffer may be, so that each piece reads a
// part of it. Embedding tables and output projections are the usual cases.
#include "compiler/rewrite/match.h"
#include "compiler/rewrite/rewrite.h"

enum { MAX_CUTS = 256, PIECE_STEP = 16 };

typedef struct Cut {
    int input;
    int axis;     // of that input
    int64_t step; // along it
} Cut;

static bool is_oversized(Value value, size_t limit) {
    Value base = node_base(value);
    return base->is_folded && node_is_weight(base) && node_bytes(base) > limit;
}

// A slice of a view of a weight. It is stored as a weight of its own, which holds only what the
// slice shows.
static Value weight_piece(Value value, int axis, int64_t start, int64_t count) {
    Value part = slice(value, axis, start, count);
    View shown = view_of(part);
    View distinct = view_dense(&part->shape);
    distinct.shape = view_distinct(&shown).shape;
    Value piece = copy(strided(part, distinct));
    piece->is_folded = piece->is_constant;
    return expand(piece, part->shape);
}

// The axis of the oversized input along which to cut, or -1.
static int axis_to_cut(Value node, int input) {
    Value weight = operand_of(node, input);
    if (node->primitive == PRIM_MATMUL) {
        return rank_of(weight) - (input == 0 ? 2 : 1);
    }
    if (node->primitive == PRIM_CONV) {
        return input == 1 && node->attributes.window.groups == 1 ? 0 : -1;
    }
    int longest = -1;
    for (int axis = 0; axis < rank_of(weight); axis++) {
        bool varies = weight->primitive != PRIM_VIEW || weight->attributes.view.strides[axis] != 0;
        bool is_allowed =
            node->primitive == PRIM_MAP || (node->primitive == PRIM_TAKE && input == 0 &&
                                            node->attributes.take.from[axis] == TAKE_INDEXED);
        if (varies && is_allowed && (longest < 0 || dim(weight, axis) > dim(weight, longest))) {
            longest = axis;
        }
    }
    return longest;
}

static Value cut_result(Value node, Cut cut, size_t limit) {
    Value pieces[MAX_CUTS];
    int count = 0;
    int axis = node->primitive == PRIM_CONV ? 1 : cut.axis;
    for (int64_t start = 0; start < dim(node, axis); start += cut.step) {
        Value inputs[3];
        Shape shape = node->shape;
        shape.dims[axis] = min_i64(cut.step, dim(node, axis) - start);
        for (int index = 0; index < node->input_count; index++) {
            Value input = operand_of(node, index);
            if (index != cut.input && node->primitive != PRIM_MAP) {
                inputs[index] = input;
            } else if (is_oversized(input, limit)) {
                inputs[index] = weight_piece(input, cut.axis, start, shape.dims[axis]);
            } else {
                inputs[index] = slice(input, cut.axis, start, shape.dims[axis]);
            }
        }
        pieces[count] = graph_node(node->graph, node->primitive, node->type, &shape, inputs,
                                   node->input_count, &node->attributes);
        pieces[count++]->is_inner |= node->is_inner;
    }
    Value whole = concat(pieces, count, axis);
    whole->is_inner |= node->is_inner;
    return whole;
}

// Gathers from every piece at a clamped index, and selects the piece that holds the index.
static Value cut_table(Value node, Cut cut) {
    Value table = operand_of(node, 0);
    Value indices[MAX_RANK] = {0};
    Take how = node->attributes.take;
    int count = 0;
    int own = 0;
    for (int axis = 0; axis < rank_of(table); axis++) {
        if (how.from[axis] == TAKE_INDEXED) {
            Value index = operand_of(node, 1 + count);
            Value zero = scalar_like(index, 0);
            Value size = scalar_like(index, (double)dim(table, axis));
            index = how.counts_back ? where(less(index, zero), add(index, size), index) : index;
            Value is_inside = both(less_equal(zero, index), less(index, size));
            own = axis == cut.axis ? count : own;
            indices[count++] = how.is_checked ? checked(index, is_inside, FAULT_INDEX) : index;
        }
    }
    how.is_checked = how.counts_back = false;
    Value index = indices[own];
    Value result = NULL;
    for (int64_t start = 0; start < dim(table, cut.axis); start += cut.step) {
        int64_t rows = min_i64(cut.step, dim(table, cut.axis) - start);
        Value first = scalar_like(index, (double)start);
        indices[own] = sub(index, first);
        Value found = take(weight_piece(table, cut.axis, start, rows), node->shape, how, indices);
        result = result ? where(less(index, first), result, found) : found;
    }
    return result;
}

static void split_input(Value node, int input, size_t limit) {
    Value weight = operand_of(node, input);
    Cut cut = {input, axis_to_cut(node, input), 0};
    if (cut.axis < 0) {
        return;
    }
    int64_t length = dim(weight, cut.axis);
    int64_t bytes = min_i64((int64_t)node_bytes(node_base(weight)), (int64_t)node_bytes(weight));
    cut.step = (int64_t)limit / ceil_div(bytes, length);
    cut.step -= cut.step > PIECE_STEP ? cut.step % PIECE_STEP : 0;
    if (cut.step > 0 && ceil_div(length, cut.step) <= MAX_CUTS) {
        node->graph->origin = node->origin;
        replace(node,
                node->primitive == PRIM_TAKE ? cut_table(node, cut) : cut_result(node, cut, limit));
    }
}

void split_weights(const Rewriter *rewriter) {
    const Values *sorted = rewriter->sorted;
    size_t buffer_bytes = rewriter->limits->buffer_bytes;
    for (int at = 0; at < sorted->count; at++) {
        Value node = sorted->items[at];
        for (int input = 0; input < node->input_count; input++) {
            if (!node->is_folded && !node->replacement &&
                is_oversized(operand_of(node, input), buffer_bytes)) {
                split_input(node, input, buffer_bytes);
            }
        }
    }
}
