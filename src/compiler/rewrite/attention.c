// Puts attention back together from matmul, softmax and matmul.
#include <math.h>

#include "compiler/rewrite/match.h"
#include "compiler/rewrite/rewrite.h"

enum { MAX_DEPTH = 8, HEAD_STEP = 4 };

typedef struct Match {
    Value qk; // the matmul q k^T
    double scale;
    Value bias; // float32, in whichever shape it was added; or NULL
    bool nan_is_zero;
    bool bias_hides;
    double hiding; // then the largest of the biases that stand for a Where
    Pieces pieces;
} Match;

// A cast, or a reshape that only regroups the batch axes.
static bool is_transparent(Value node) {
    Value source = unreshaped(node);
    return is_float_cast(node) ||
           (source != node && rank_of(source) >= 2 && dim(node, -1) == dim(source, -1) &&
            dim(node, -2) == dim(source, -2));
}

static Value strip(Match *match, Value node) {
    while (is_transparent(node) && node->uses == 1) {
        node = operand_of(keep(&match->pieces, node), 0);
    }
    return node;
}

static bool is_scaling(Value node, Value *source, double *factor) {
    if (is_map_with_number(node, MAP_DIV, source, factor)) {
        *factor = 1 / *factor;
    } else if (!is_map_with_number(node, MAP_MUL, source, factor)) {
        return false;
    }
    return isnormal((float)*factor) && node->uses == 1;
}

static void add_bias(Match *match, Value term) {
    term = widen(term);
    match->bias = match->bias ? add(reshape(match->bias, term->shape), term) : term;
}

static bool match_scores(Match *match, Value node, int depth);

static bool match_masking(Match *match, Value node, int depth) {
    for (int side = 1; side <= 2; side++) {
        double masked = 0;
        if (is_number(operand_of(node, 3 - side), &masked) && masked <= HIDING_BIAS &&
            match_scores(match, operand_of(node, side), depth)) {
            // The mask replaces the bias so far, since the sum of two masks is not the same as one
            // mask.
            Value terms[] = {match->bias ? reshape(match->bias, node->shape)
                                         : scalar(node->graph, TENON_FLOAT32, 0),
                             scalar(node->graph, TENON_FLOAT32, masked)};
            match->bias = where(operand_of(node, 0), terms[side - 1], terms[2 - side]);
            match->hiding = match->bias_hides ? fmax(match->hiding, masked) : masked;
            match->bias_hides = true;
            return true;
        }
    }
    return false;
}

// Whether `node` is scale * qk + bias. It changes the match only on the way back from success.
static bool match_scores(Match *match, Value node, int depth) {
    Value source = NULL;
    double factor = 1;
    bool is_match = false;
    if (node->uses != 1 || depth == MAX_DEPTH) {
        return false;
    }
    if (node->primitive == PRIM_MATMUL) {
        match->qk = node;
        is_match = true;
    } else if (is_transparent(node)) {
        is_match = match_scores(match, operand_of(node, 0), depth + 1);
    } else if (is_scaling(node, &source, &factor)) {
        is_match = match_scores(match, source, depth + 1);
        match->scale *= is_match ? factor : 1;
        if (is_match && match->bias) {
            match->bias = mul(match->bias, scalar_like(match->bias, factor));
            match->hiding *= factor;
        }
    } else if (is_map(node, MAP_WHERE)) {
        is_match = match_masking(match, node, depth + 1);
    } else if (is_map(node, MAP_ADD)) {
        for (int side = 0; side < 2 && !is_match; side++) {
            is_match = match_scores(match, operand_of(node, side), depth + 1);
            if (is_match) {
                add_bias(match, operand_of(node, 1 - side));
            }
        }
    }
    return is_match && keep(&match->pieces, node);
}

static bool match_probabilities(Match *match, Value node) {
    double zero = 1;
    node = strip(match, node);
    if (node->uses == 1 && is_map(node, MAP_WHERE) && is_map(operand_of(node, 0), MAP_IS_NAN) &&
        operand_of(operand_of(node, 0), 0) == operand_of(node, 2) &&
        is_number(operand_of(node, 1), &zero) && zero == 0) {
        match->nan_is_zero = true;
        keep(&match->pieces, operand_of(keep(&match->pieces, node), 0));
        node = operand_of(node, 2);
    }
    if (node->uses != 1 + match->nan_is_zero) {
        return false;
    }
    node = is_transparent(node) ? strip(match, operand_of(keep(&match->pieces, node), 0)) : node;
    return node->primitive == PRIM_SOFTMAX && !node->attributes.rows.is_log &&
           node->attributes.rows.axes == axis_bit(rank_of(node) - 1) &&
           match_scores(match, operand_of(keep(&match->pieces, node), 0), 0);
}

// q or k without the factors that were applied to it beforehand.
static Value unscaled(Match *match, Value node, int depth) {
    Value source = NULL;
    double factor = 1;
    if (depth < MAX_DEPTH && node->primitive == PRIM_VIEW) {
        return strided(unscaled(match, operand_of(node, 0), depth + 1), node->attributes.view);
    }
    // Leave a factor that is the last step of an operator: it may be what keeps a 16-bit result in
    // range.
    if (depth < MAX_DEPTH && is_scaling(node, &source, &factor) && !node_base(source)->is_inner) {
        match->scale *= factor;
        keep(&match->pieces, node);
        return unscaled(match, source, depth + 1);
    }
    return node;
}

// ---- The whole

static bool is_head_size(int64_t size) {
    return size % HEAD_STEP == 0 && size <= MAX_HEAD;
}

static Value in_batch_of(Value matrices, Value model) {
    Shape shape = model->shape;
    shape.dims[shape.rank - 2] = dim(matrices, -2);
    shape.dims[shape.rank - 1] = dim(matrices, -1);
    return reshape(matrices, shape);
}

static void match_one(Value node) {
    Match match = {.scale = 1};
    Value v = operand_of(node, 1);
    node->graph->origin = node->origin;
    if (!is_head_size(dim(v, -1)) || !match_probabilities(&match, operand_of(node, 0)) ||
        !is_head_size(dim(match.qk->inputs[0], -1)) || match.qk->spans_padding ||
        (node->spans_padding && !node->graph->slack.follows_cache) ||
        match.qk->inputs[1]->type != v->type) {
        return;
    }
    Value q = unscaled(&match, operand_of(match.qk, 0), 0);
    Value k = unscaled(&match, operand_of(match.qk, 1), 0);
    Value bias = match.bias ? match.bias : filled(node->graph, TENON_FLOAT32, match.qk->shape, 0);
    if (!isnormal((float)match.scale) || (match.bias_hides && match.hiding > HIDING_BIAS)) {
        return;
    }
    // Splitting batch axes is free and merging them may not be, so take the finest grouping.
    Value finest = rank_of(bias) > rank_of(node) ? bias : node;
    finest = rank_of(match.qk) > rank_of(finest) ? match.qk : finest;
    Value fused = attention(in_batch_of(q, finest),
                            in_batch_of(move_axis(k, rank_of(k) - 1, rank_of(k) - 2), finest),
                            in_batch_of(v, finest), in_batch_of(bias, finest),
                            (Attention){(float)match.scale, match.nan_is_zero, match.bias_hides,
                                        node->spans_padding != 0});
    if (fused->primitive != PRIM_ATTENTION) {
        return;
    }
    note_pieces(fused, &match.pieces);
    replace(node, reshape(fused, node->shape));
    merge_projections(fused);
}

void match_attention(const Rewriter *rewriter) {
    const Values *sorted = rewriter->sorted;
    for (int at = 0; at < sorted->count; at++) {
        Value node = sorted->items[at];
        if (node->primitive == PRIM_MATMUL && !node->is_constant && !node->replacement &&
            type_class(node->type) == CLASS_F32) {
            match_one(node);
        }
    }
}
