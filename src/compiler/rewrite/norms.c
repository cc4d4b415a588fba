// Puts layer and RMS normalisation back together where an exporter has spelt it out.
#include "compiler/rewrite/match.h"
#include "compiler/rewrite/rewrite.h"

typedef struct Match {
    Axes axes;
    double epsilon;
    uint32_t roundings; // a bit for each type that a cast among the pieces gives
    Pieces pieces;
} Match;

static uint32_t type_bit(Type type) {
    return 1U << (unsigned)type;
}

static Value source_of(Match *match, Value value) {
    match->roundings |= is_float_cast(value) ? type_bit(value->type) : 0;
    return operand_of(keep(&match->pieces, value), 0);
}

// Looks through changes of precision, and through a broadcast that keeps the axes where they are.
static Value strip(Match *match, Value value) {
    for (;;) {
        bool is_broadcast = value->primitive == PRIM_VIEW && value->attributes.view.offset == 0 &&
                            rank_of(value) == rank_of(value->inputs[0]);
        View whole = is_broadcast ? view_dense(&value->inputs[0]->shape) : (View){0};
        for (int axis = 0; is_broadcast && axis < rank_of(value); axis++) {
            is_broadcast =
                value->attributes.view.strides[axis] == whole.strides[axis] &&
                (whole.shape.dims[axis] == 1 || whole.shape.dims[axis] == dim(value, axis));
        }
        if (!is_broadcast && !is_float_cast(value)) {
            return value;
        }
        value = source_of(match, value);
    }
}

// What `value` is the mean of, over the match's axes if it has any yet; or NULL.
static Value averaged(Match *match, Value value) {
    Value sum = NULL;
    double count = 0;
    if (!is_map_with_number(keep(&match->pieces, strip(match, value)), MAP_DIV, &sum, &count) ||
        sum->primitive != PRIM_REDUCE || sum->spans_padding ||
        sum->attributes.rows.reduction != REDUCE_SUM ||
        count * (double)sum->count != (double)sum->inputs[0]->count ||
        (match->axes && match->axes != sum->attributes.rows.axes)) {
        return NULL;
    }
    match->axes = sum->attributes.rows.axes;
    return operand_of(keep(&match->pieces, sum), 0);
}

static Value strip_casts(Match *match, Value value) {
    while (is_float_cast(value)) {
        value = source_of(match, value);
    }
    return value;
}

// The norm must see its input as the model rounds it.
static Value strip_widenings(Match *match, Value value) {
    while (is_float_cast(value) && value->type == TENON_FLOAT32) {
        value = source_of(match, value);
    }
    return value;
}

// Whether `root` is sqrt(mean(x * x) + epsilon).
static bool is_root_mean_square(Match *match, Value root, Value x) {
    Value variance = NULL;
    root = keep(&match->pieces, strip(match, root));
    if (!is_map(root, MAP_SQRT) || !is_map_with_number(keep(&match->pieces, operand_of(root, 0)),
                                                       MAP_ADD, &variance, &match->epsilon)) {
        return false;
    }
    Value square = averaged(match, variance);
    square = square ? keep(&match->pieces, strip_casts(match, square)) : NULL;
    return square && is_map(square, MAP_MUL) && strip_casts(match, operand_of(square, 0)) == x &&
           strip_casts(match, operand_of(square, 1)) == x;
}

// The x for which `node` is x over its root mean square, or NULL.
static Value scaled(Match *match, Value node) {
    for (int side = 0; side < (is_map(node, MAP_MUL) ? 2 : 1); side++) {
        *match = (Match){0};
        Value x = strip_casts(match, operand_of(node, side));
        Value root = operand_of(node, 1 - side);
        if (is_map(node, MAP_MUL)) {
            Value inverse = keep(&match->pieces, strip(match, root));
            double one = 0;
            if (!is_map(inverse, MAP_DIV) || !is_number(operand_of(inverse, 0), &one) || one != 1) {
                continue;
            }
            root = operand_of(inverse, 1);
        }
        if (is_root_mean_square(match, root, x)) {
            return operand_of(node, side);
        }
    }
    return NULL;
}

static void match_norm(Value node) {
    Match match;
    Value x = scaled(&match, node);
    if (!x) {
        return;
    }
    Match centred = match;
    Value difference = strip_casts(&centred, x);
    bool is_centred = false;
    if (is_map(difference, MAP_SUB)) {
        Value raw = strip_widenings(&centred, operand_of(keep(&centred.pieces, difference), 0));
        Value source = averaged(&centred, operand_of(difference, 1));
        is_centred = source && strip_widenings(&centred, source) == raw;
        match = is_centred ? centred : match;
        x = is_centred ? raw : x;
    }
    x = strip_widenings(&match, x);
    // Fusion may skip roundings to the input's own type, but not to a coarser one.
    if (match.roundings & ~(type_bit(TENON_FLOAT32) | type_bit(x->type))) {
        return;
    }
    node->graph->origin = node->origin;
    x = type_bits(x->type) < type_bits(node->type) ? cast(x, node->type) : x;
    Value normalised = normalise(x, match.axes, (float)match.epsilon, is_centred);
    note_pieces(normalised, &match.pieces);
    replace(node, cast(normalised, node->type));
}

void match_norms(const Rewriter *rewriter) {
    const Values *sorted = rewriter->sorted;
    for (int at = 0; at < sorted->count; at++) {
        Value node = sorted->items[at];
        if (!node->is_constant && type_class(node->type) == CLASS_F32 &&
            (is_map(node, MAP_DIV) || is_map(node, MAP_MUL))) {
            match_norm(node);
        }
    }
}
