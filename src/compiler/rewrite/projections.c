// Merges an attention's Q, K and V projections of one input into a single matmul.
#include "compiler/rewrite/match.h"

enum { PROJECTIONS = 3, MOST_VISITS = 32 };

typedef struct Projection {
    Value result;
    Value matmul;
    Value weights;       // [k, n]
    BlockWeights blocks; // used only if they are compact
    Value bias;          // [n], or NULL
} Projection;

// The last axis of a weight that is the same along all the others, or NULL.
static Value lone_row(Value value) {
    View view = view_of(value);
    for (int axis = 0; axis < rank_of(value) - 1; axis++) {
        if (view.strides[axis] != 0) {
            return NULL;
        }
    }
    bool is_stored = node_is_weight(value) && node_base(value)->is_folded;
    return is_stored ? strided(value, view_dense(&SHAPE(dim(value, -1)))) : NULL;
}

static bool match_projection(Value node, Projection *projection) {
    *projection = (Projection){.result = node, .matmul = node};
    for (int side = 0; side < 2 && is_map(node, MAP_ADD) && !projection->bias; side++) {
        projection->matmul = operand_of(node, side);
        projection->bias = lone_row(operand_of(node, 1 - side));
    }
    if (node->replacement || projection->matmul->primitive != PRIM_MATMUL ||
        (projection->matmul != node && (!projection->bias || projection->matmul->uses != 1))) {
        return false;
    }
    Value batch = operand_of(projection->matmul, 1);
    projection->weights = node_is_weight(batch) ? lone_matrix(batch) : NULL;
    projection->blocks = find_block_weights(projection->matmul);
    return projection->weights && (projection->blocks.is_compact || node_base(batch)->is_folded);
}

// Looks behind what a decoder does to a projection: a norm, RoPE, and the append to the KV cache.
static bool find_projection(Value value, int *visits, Projection *projection) {
    Value node = node_base(value);
    if (node->is_constant || ++*visits > MOST_VISITS) {
        return false;
    }
    bool is_found = match_projection(node, projection);
    bool is_between = node->primitive == PRIM_MAP || node->primitive == PRIM_CONCAT ||
                      node->primitive == PRIM_APPEND || node->primitive == PRIM_TAKE ||
                      node->primitive == PRIM_NORMALISE;
    for (int index = 0; index < node->input_count && is_between && !is_found; index++) {
        is_found = find_projection(node->inputs[index], visits, projection);
    }
    return is_found;
}

// Whether two matrices of one K differ only in their columns.
static bool are_alike(const BlockWeights *a, const BlockWeights *b) {
    bool have_like_zero_points = a->zero_points && b->zero_points
                                     ? a->zero_points->type == b->zero_points->type
                                     : a->zero_points == b->zero_points;
    return a->format.bits == b->format.bits && a->format.block == b->format.block &&
           a->scales->type == b->scales->type && have_like_zero_points;
}

static bool can_merge(const Projection *a, const Projection *b) {
    return a->matmul != b->matmul && operand_of(a->matmul, 0) == operand_of(b->matmul, 0) &&
           a->matmul->attributes.matmul.may_round == b->matmul->attributes.matmul.may_round &&
           a->blocks.is_compact == b->blocks.is_compact &&
           (!a->blocks.is_compact || are_alike(&a->blocks, &b->blocks));
}

static Value merge_dense(Value input, const Projection *projections, int count) {
    Value weights[PROJECTIONS];
    for (int index = 0; index < count; index++) {
        weights[index] = projections[index].weights;
    }
    Value joined = concat(weights, count, 1);
    joined->is_folded = true; // as its parts are, however much they have grown
    return matmul(input, joined);
}

// The weights as a matrix [K, N], for a provider that has no kernel for the blocks.
static Value dequantised(const BlockWeights *weights, Type type) {
    int bits = weights->format.bits;
    int64_t blocks = dim(weights->scales, 1);
    Value bytes = split_axis(weights->data, 1, blocks, dim(weights->data, 1) / blocks);
    Value integers = cast(unpack_fields(bytes, bits), TENON_FLOAT32);
    Value zero_points = weights->zero_points ? unsqueeze(widen(weights->zero_points), 2)
                                             : scalar_like(integers, middle_of_range(bits));
    Value scaled = mul(sub(integers, zero_points), unsqueeze(widen(weights->scales), 2));
    return move_axis(merge_axes(cast(scaled, type), 1, 3), 0, 1);
}

static Value merge_quantised(Value input, const Projection *projections, int count) {
    Value data[PROJECTIONS];
    Value scales[PROJECTIONS];
    Value zero_points[PROJECTIONS];
    for (int index = 0; index < count; index++) {
        data[index] = projections[index].blocks.data;
        scales[index] = projections[index].blocks.scales;
        zero_points[index] = projections[index].blocks.zero_points;
    }
    BlockWeights joined = projections->blocks;
    joined.data = concat(data, count, 0);
    joined.scales = concat(scales, count, 0);
    joined.zero_points = joined.zero_points ? concat(zero_points, count, 0) : NULL;
    Value wide = matmul(input, dequantised(&joined, projections->weights->type));
    wide = projections->matmul->attributes.matmul.may_round ? allow_rounding(wide) : wide;
    state_quantisation(wide, &(Quantisation){.blocks = joined});
    return wide;
}

static void merge(const Projection *projections, int count) {
    Value biases[PROJECTIONS];
    Value first = projections[0].matmul;
    bool has_bias = false;
    first->graph->origin = first->origin;
    for (int index = 0; index < count; index++) {
        const Projection *each = &projections[index];
        biases[index] = each->bias
                            ? each->bias
                            : filled(first->graph, first->type, SHAPE(dim(each->weights, 1)), 0);
        has_bias = has_bias || each->bias;
    }
    Value wide = (projections->blocks.is_compact ? merge_quantised : merge_dense)(
        operand_of(first, 0), projections, count);
    Value merged = has_bias ? add(wide, concat(biases, count, 0)) : wide;
    int64_t start = 0;
    for (int index = 0; index < count; index++) {
        int64_t width = dim(projections[index].weights, 1);
        note_merged(wide, projections[index].matmul);
        note_merged(wide, projections[index].result);
        replace(projections[index].result, slice(merged, rank_of(merged) - 1, start, width));
        start += width;
    }
}

// v's input is k's, and in self-attention q's too.
void merge_projections(Value attention) {
    Projection projections[PROJECTIONS];
    int count = 0;
    for (int index = PROJECTIONS - 1; index >= 0; index--) {
        int visits = 0;
        bool is_new = find_projection(attention->inputs[index], &visits, &projections[count]);
        for (int earlier = 0; earlier < count && is_new; earlier++) {
            is_new = can_merge(&projections[earlier], &projections[count]);
        }
        count += is_new;
    }
    if (count > 1) {
        merge(projections, count);
    }
}
