// Finds the int8 GEMMs and the block-quantised weights, and states them on their anchors. QDQ
// pairs, QOperator and Integer operators and MatMulNBits are all lowered to the same arithmetic,
// which is what this pass matches.
#include "compiler/rewrite/match.h"
#include "compiler/rewrite/rewrite.h"

enum {
    NIBBLE_BITS = 4,
    BYTE_BITS = 8,
    LARGEST_BLOCK = 1024,
    LARGEST_EXACT_K = INT32_MAX / (UINT8_MAX * UINT8_MAX) // beyond it, int32 sums could wrap
};

// ---- Dequantisation

static bool is_map_behind(Value value, MapFunction function) {
    return is_map(node_base(value), function);
}

// An operand of the map beneath some views, seen through the same views. It recurses once for each
// view, and lowering keeps piles of views short.
static Value operand_behind(Value value, int index) {
    if (value->graph->status != TENON_OK) {
        return &value->graph->invalid; // an earlier call may have given that, which has no operands
    }
    return value->primitive == PRIM_VIEW
               ? strided(operand_behind(value->inputs[0], index), value->attributes.view)
               : value->inputs[index];
}

// (cast(integers) - zero_points) * scales, where all three have the result's shape.
typedef struct Dequantisation {
    Value integers;
    Value zero_points; // or NULL
    Value scales;      // NULL unless the result is float32
    Value widening;    // the cast
} Dequantisation;

static bool is_short_integer(Type type) {
    return !type_is_float(type) && type != TENON_BOOL && type_bits(type) <= BYTE_BITS;
}

// It builds no views until it knows that the pattern is there.
static bool match_dequantisation(Value value, Dequantisation *found) {
    bool is_scaled = value->type == TENON_FLOAT32;
    if (is_scaled ? !is_map_behind(value, MAP_MUL) : value->type != TENON_INT32) {
        return false;
    }
    Value base = node_base(is_scaled ? node_base(value)->inputs[0] : value);
    bool is_centred = is_map(base, MAP_SUB);
    Value widening = is_centred ? node_base(base->inputs[0]) : base;
    if (!is_map(widening, MAP_CAST) || !is_short_integer(widening->inputs[0]->type)) {
        return false;
    }
    Value centred = is_scaled ? operand_behind(value, 0) : value;
    *found = (Dequantisation){operand_behind(is_centred ? operand_behind(centred, 0) : centred, 0),
                              is_centred ? operand_behind(centred, 1) : NULL,
                              is_scaled ? operand_behind(value, 1) : NULL, widening};
    return true;
}

// Weights may be rounded to a 16-bit float last. That is left out, as for any fused intermediate.
static bool match_weights(Value rows, Dequantisation *found) {
    bool is_rounded =
        is_map_behind(rows, MAP_CAST) && type_is_float(rows->type) && type_bits(rows->type) == 16;
    return match_dequantisation(is_rounded ? operand_behind(rows, 0) : rows, found);
}

// Cuts each row of a matrix into blocks. `matrix` becomes the node that the result is a view of.
static View in_blocks(Value *matrix, int64_t block) {
    View view = view_dense(&SHAPE(dim(*matrix, 0), dim(*matrix, 1) / block, block));
    while ((*matrix)->primitive == PRIM_VIEW &&
           view_compose(&view, &(*matrix)->attributes.view, &view)) {
        *matrix = (*matrix)->inputs[0];
    }
    return view;
}

// Whether each block of a row repeats one element. That holds for an absent matrix too.
static bool is_uniform_in_blocks(Value matrix, int64_t block) {
    return !matrix || (dim(matrix, 1) % block == 0 && in_blocks(&matrix, block).strides[2] == 0);
}

// Element `index` of each block.
static Value from_blocks(Value matrix, int64_t block, int64_t index) {
    return slice_step(matrix, 1, index, dim(matrix, 1) / block, block);
}

// ---- int8 GEMM

// Bytes, with zero points that are whole numbers.
static bool is_int8(const Dequantisation *operand) {
    Value zero = operand->zero_points;
    return type_is_byte(operand->integers->type) &&
           (!zero || zero->type == TENON_INT32 ||
            (is_map_behind(zero, MAP_CAST) && type_is_byte(node_base(zero)->inputs[0]->type)));
}

// The input has one zero point, and one scale that is the same in every plan.
static bool match_int8_input(const Node *anchor, Dequantisation *input) {
    if (!match_dequantisation(anchor->inputs[0], input) || !is_int8(input)) {
        return false;
    }
    const Node *scale = input->scales ? node_base(input->scales) : NULL;
    return (!input->zero_points || node_base(input->zero_points)->count == 1) &&
           (!scale || (scale->count == 1 && scale->is_constant && !scale->is_shaped));
}

// The weights have one zero point and one scale for each row.
static Int8Gemm int8_gemm_of(const Dequantisation *input, const Dequantisation *weights) {
    int64_t k = dim(weights->integers, 1);
    if (!is_int8(weights) || !is_uniform_in_blocks(weights->zero_points, k) ||
        !is_uniform_in_blocks(weights->scales, k) || (weights->scales && k > LARGEST_EXACT_K)) {
        return (Int8Gemm){0};
    }
    Value zero = scalar(input->integers->graph, TENON_INT32, 0);
    Int8Gemm gemm = {.input = input->integers,
                     .input_zero_point = input->zero_points
                                             ? cast(node_base(input->zero_points), TENON_INT32)
                                             : zero,
                     .weights = weights->integers,
                     .zero_points = weights->zero_points
                                        ? cast(slice(weights->zero_points, 1, 0, 1), TENON_INT32)
                                        : expand(zero, SHAPE(dim(weights->integers, 0), 1)),
                     .widening = input->widening};
    if (weights->scales) {
        gemm.scales =
            mul(slice(weights->scales, 1, 0, 1), reshape(node_base(input->scales), (Shape){0}));
    }
    return gemm;
}

// ---- Block-quantised weights

// The most elements of a row that share their scale and zero point, or 0.
static int64_t find_block(Value scales, Value zero_points) {
    for (int64_t limit = 2 * (int64_t)LARGEST_BLOCK; limit >= BLOCK_STEP; limit /= 2) {
        int64_t block = limit > LARGEST_BLOCK ? dim(scales, 1) : limit;
        if (block % BLOCK_STEP == 0 && is_uniform_in_blocks(scales, block) &&
            is_uniform_in_blocks(zero_points, block)) {
            return block;
        }
    }
    return 0;
}

// The bits that the integers may have set, or -1 if no mask says so.
static int64_t mask_of(Value integers) {
    Scalar mask;
    bool is_masked = integers->type == TENON_UINT8 && is_map_behind(integers, MAP_AND) &&
                     node_is_splat(node_base(integers)->inputs[1], &mask);
    return is_masked ? mask.integer : -1;
}

// The bytes that unpack_fields made these nibbles of, or NULL.
static Value bytes_behind(Value nibbles) {
    Value shifted = mask_of(nibbles) == (1 << NIBBLE_BITS) - 1 ? operand_behind(nibbles, 0) : NULL;
    if (!shifted || !is_map_behind(shifted, MAP_SHIFT_RIGHT)) {
        return NULL;
    }
    Value bytes = operand_behind(shifted, 0);
    Value shifts = operand_behind(shifted, 1);
    View pairs = in_blocks(&shifts, 2);
    bool alternates = shifts == field_shifts(nibbles->graph, NIBBLE_BITS) && pairs.offset == 0 &&
                      pairs.strides[0] == 0 && pairs.strides[1] == 0 && pairs.strides[2] == 1;
    return alternates && is_uniform_in_blocks(bytes, 2) ? from_blocks(bytes, 2, 0) : NULL;
}

// As BlockWeights.data. Adding `offset` makes the integers unsigned.
static Value packed_data(Value integers, int bits, double offset) {
    if (bits == BYTE_BITS) {
        return cast(offset != 0 ? plus(cast(integers, TENON_INT32), offset) : integers,
                    TENON_UINT8);
    }
    Value stored = bytes_behind(integers);
    if (stored) {
        return stored;
    }
    Value low = plus(cast(from_blocks(integers, 2, 0), TENON_INT32), offset);
    Value high = plus(cast(from_blocks(integers, 2, 1), TENON_INT32), offset);
    Value pairs = cast(add(low, mul(high, scalar_like(high, 1 << NIBBLE_BITS))), TENON_UINT8);
    pairs->source_bytes = min_i64(integers->source_bytes, pairs->count); // of both halves together
    return pairs;
}

// As it is stored, if a cast only widens it.
static Value unwidened(Value x) {
    bool is_widened = is_map_behind(x, MAP_CAST) && type_bits(node_base(x)->inputs[0]->type) <= 16;
    return is_widened ? operand_behind(x, 0) : x;
}

static Value as_scales(Value stored) {
    return type_is_float(stored->type) && type_bits(stored->type) == 16
               ? stored
               : cast(stored, TENON_FLOAT32);
}

// float16 holds any byte exactly.
static Value as_zero_points(Value stored, double offset) {
    Value moved = plus(cast(stored, TENON_FLOAT32), offset);
    return is_short_integer(stored->type) ? cast(moved, TENON_FLOAT16) : moved;
}

// A constant is cached with the weights only if it is made from one. So a parameter that is a mere
// number gets a dependency on the integers, which does not change its value.
static Value as_weight(Value x, Value integers, int64_t block) {
    if (node_is_weight(x)) {
        return x;
    }
    return where(unary(MAP_IS_NAN, cast(from_blocks(integers, block, 0), TENON_FLOAT32)), x, x);
}

static BlockWeights block_weights_of(const Dequantisation *weights, int64_t source_bytes) {
    Value integers = weights->integers;
    Value scales = unwidened(weights->scales);
    Value zero_points = weights->zero_points ? unwidened(weights->zero_points) : NULL;
    int64_t block = find_block(scales, zero_points);
    if (block == 0) {
        return (BlockWeights){0};
    }
    bool is_narrow =
        type_bits(integers->type) <= NIBBLE_BITS || (uint64_t)mask_of(integers) < 1U << NIBBLE_BITS;
    int bits = is_narrow ? NIBBLE_BITS : BYTE_BITS;
    double offset = type_info(integers->type)->is_signed ? middle_of_range(bits) : 0;
    BlockWeights found = {.data = packed_data(integers, bits, offset),
                          .scales =
                              as_weight(as_scales(from_blocks(scales, block, 0)), integers, block)};
    Scalar same;
    bool is_same = zero_points && node_is_splat(zero_points, &same);
    double zero_point = offset + (is_same ? scalar_to_double(zero_points->type, same) : 0);
    if (zero_points && !is_same) {
        found.zero_points =
            as_weight(as_zero_points(from_blocks(zero_points, block, 0), offset), integers, block);
    } else if (zero_point != middle_of_range(bits)) {
        Value number = filled(integers->graph, TENON_FLOAT32, found.scales->shape, zero_point);
        found.zero_points = as_weight(number, integers, block);
    }
    found.format = (BlockFormat){bits, block, found.zero_points != NULL};
    found.is_compact = (int64_t)node_bytes(found.data) <= source_bytes;
    return found;
}

// ---- The pass

// A recurrence has a row-major copy of them.
static Value weights_of(const Node *anchor) {
    Value weights = anchor->inputs[1];
    bool is_copy =
        HAS_RARE_PATHS && anchor->primitive == PRIM_RECURRENCE && weights->primitive == PRIM_COPY;
    return is_copy ? weights->inputs[0] : weights;
}

// The weights as [N, K], or NULL if the anchor has several such matrices. Those of a grouped matmul
// follow one another, as do the directions of a recurrence.
static Value weight_rows(const Node *anchor) {
    Value weights = weights_of(anchor);
    if (anchor->primitive == PRIM_MATMUL) {
        Value matrix = lone_matrix(weights);
        return matrix ? move_axis(matrix, 0, 1) : NULL;
    }
    if (anchor->primitive != PRIM_CONV) {
        return merge_axes(move_axis(weights, 1, 2), 0, 2);
    }
    int rank = rank_of(weights);
    int groups = anchor->attributes.window.groups;
    return groups == 1 || (groups == dim(weights, 0) && dim(weights, 1) == 1)
               ? merge_axes(move_axis(weights, 1, rank - 1), 1, rank)
               : NULL;
}

static bool has_computed_weights(const Node *anchor) {
    return node_is_weight(anchor->inputs[1]) &&
           node_base(weights_of(anchor))->primitive == PRIM_MAP;
}

BlockWeights find_block_weights(const Node *matmul) {
    bool may_have = type_class(matmul->type) == CLASS_F32 && has_computed_weights(matmul);
    Value rows = may_have ? weight_rows(matmul) : NULL;
    Dequantisation weights;
    return rows && match_weights(rows, &weights) && weights.scales
               ? block_weights_of(&weights, rows->source_bytes)
               : (BlockWeights){0};
}

static Int8Gemm find_int8_gemm(const Node *anchor) {
    Dequantisation input;
    Dequantisation weights;
    bool may_be = (anchor->primitive == PRIM_MATMUL || anchor->primitive == PRIM_CONV) &&
                  match_int8_input(anchor, &input);
    Value rows = may_be ? weight_rows(anchor) : NULL;
    return rows && match_dequantisation(rows, &weights) ? int8_gemm_of(&input, &weights)
                                                        : (Int8Gemm){0};
}

void state_quantisation(Value anchor, const Quantisation *quantisation) {
    anchor->quantisation = graph_allocate(anchor->graph, 1, sizeof *quantisation);
    if (anchor->quantisation) {
        *anchor->quantisation = *quantisation;
    }
}

void match_quantisation(const Rewriter *rewriter) {
    for (int at = 0; at < rewriter->sorted->count; at++) {
        Value node = rewriter->sorted->items[at];
        if (!is_packed_by(rewriter->limits, node) || node->is_constant || node->quantisation ||
            !has_computed_weights(node)) {
            continue;
        }
        node->graph->origin = node->origin;
        Quantisation found = {.int8 = find_int8_gemm(node)};
        bool is_served = found.int8.input && rewriter->limits->has_int8_gemm;
        if (node->primitive != PRIM_CONV && !is_served) {
            found.blocks = find_block_weights(node);
        }
        if (found.int8.input || found.blocks.data) {
            state_quantisation(node, &found);
        }
    }
}
