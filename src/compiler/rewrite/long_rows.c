// Prepares for tiling the anchors that go along a whole image, such as an instance norm. No tile
// holds one of their rows, so they become reductions and sums, which can be done tile by tile.
#include "compiler/rewrite/boxes.h"
#include "compiler/rewrite/match.h"
#include "compiler/rewrite/rewrite.h"

// Whether an oversized operand has fewer rows than each is long.
static bool has_long_rows(Value x, Axes axes, size_t limit) {
    int64_t length = 1;
    for (int axis = 0; axis < rank_of(x); axis++) {
        length *= axes & axis_bit(axis) ? dim(x, axis) : 1;
    }
    return !x->is_constant && node_bytes(x) > limit && length > x->count / length;
}

static Value spelled_norm(Value x, const Rows *rows) {
    x = rows->is_centred ? sub(x, mean(x, rows->axes)) : x;
    return divide(x, unary(MAP_SQRT, plus(mean(mul(x, x), rows->axes), rows->epsilon)));
}

static Value spelled_softmax(Value x, const Rows *rows) {
    x = sub(x, reduce(x, rows->axes, REDUCE_MAX));
    Value sum = reduce(unary(MAP_EXP, x), rows->axes, REDUCE_SUM);
    return rows->is_log ? sub(x, unary(MAP_LOG, sum)) : divide(unary(MAP_EXP, x), sum);
}

// Each slice of K takes half of the limit, since it may need a little more of a reshaped image.
static Value split_k(Value node, size_t limit) {
    Value a = operand_of(node, 0);
    Value b = operand_of(node, 1);
    int64_t bytes = max_i64((int64_t)node_bytes(a), (int64_t)node_bytes(b));
    int64_t step = ceil_div(dim(a, -1), ceil_div(2 * bytes, (int64_t)limit));
    Value sum = NULL;
    for (int64_t start = 0; start < dim(a, -1) && node->graph->status == TENON_OK; start += step) {
        int64_t count = min_i64(step, dim(a, -1) - start);
        Value part = mixed_matmul(slice(a, rank_of(a) - 1, start, count),
                                  slice(b, rank_of(b) - 2, start, count));
        sum = sum ? combine_partials(sum, part, REDUCE_SUM) : part;
    }
    return sum ? sum : node;
}

static Value spelled_out(Value node, size_t limit) {
    const Rows *rows = &node->attributes.rows;
    // An earlier pass may have left a view of a view, with the image's axes merged between them.
    if (node->primitive == PRIM_VIEW && operand_of(node, 0)->primitive == PRIM_VIEW) {
        return strided(operand_of(node, 0), node->attributes.view);
    }
    if (node->primitive == PRIM_MATMUL) {
        int last = rank_of(node) - 1;
        bool is_long = has_long_rows(operand_of(node, 0), axis_bit(last), limit) ||
                       has_long_rows(operand_of(node, 1), axis_bit(last - 1), limit);
        return is_long && node_bytes(node) <= limit ? split_k(node, limit) : node;
    }
    if ((node->primitive != PRIM_NORMALISE && node->primitive != PRIM_SOFTMAX) ||
        !has_long_rows(operand_of(node, 0), rows->axes, limit)) {
        return node;
    }
    Value x = widen(operand_of(node, 0));
    return cast(node->primitive == PRIM_SOFTMAX ? spelled_softmax(x, rows) : spelled_norm(x, rows),
                node->type);
}

void spell_out_long_rows(const Rewriter *rewriter) {
    for (int at = 0; at < rewriter->sorted->count && rewriter->cuts_tiles; at++) {
        Value node = rewriter->sorted->items[at];
        rewriter->graph->origin = node->origin;
        Value spelled = node->is_folded ? node : spelled_out(node, rewriter->limits->buffer_bytes);
        spelled->is_inner |= node->is_inner;
        note_merged(spelled, node);
        replace(node, spelled);
    }
}
