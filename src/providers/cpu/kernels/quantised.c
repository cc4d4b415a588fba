// Packs the operands that the QDQ pass has stated, as the int8 and block-quantised kernels read
// them.
#include "ir/build.h"
#include "ir/quantisation.h"
#include "providers/cpu/kernels/digit_gemm.h"

enum { BYTE_MIDDLE = 128 };

static Value padded(Value x, int axis, int64_t step) {
    Shape rest = x->shape;
    rest.dims[axis] = round_up(dim(x, axis), step) - dim(x, axis);
    return rest.dims[axis] == 0 ? x
                                : concat((Value[]){x, filled(x->graph, x->type, rest, 0)}, 2, axis);
}

// Bytes [K, N] to [panel, K / 4, column, 4]
static Value pack_words(const Isa *isa, Value bytes, int64_t k_step) {
    static const int order[] = {2, 0, 3, 1};
    int64_t width = isa->panel_columns;
    bytes = padded(padded(bytes, 0, k_step), 1, width);
    Shape shape = SHAPE(dim(bytes, 0) / WORD_BYTES, WORD_BYTES, dim(bytes, 1) / width, width);
    return copy(transpose(reshape(bytes, shape), order));
}

// Several tensors, whose elements are in the order [column, block], to [panel, block, which,
// column]
static Value pack_parameters(const Isa *isa, Value *parts, int count, int64_t columns) {
    int64_t width = isa->panel_columns;
    int64_t blocks = parts[0]->count / columns;
    for (int at = 0; at < count; at++) {
        parts[at] = strided(parts[at], (View){SHAPE(blocks, 1, columns), {1, 0, blocks}, 0});
    }
    Value all = padded(concat(parts, count, 1), 2, width);
    return copy(move_axis(split_axis(all, 2, dim(all, 2) / width, width), 2, 0));
}

// Between int8 and uint8. It flips the top bit, which moves a number by 128 into the other's range.
static Value as_bytes(Value x, Type type) {
    return x->type == type ? x : cast(plus(cast(x, TENON_INT32), BYTE_MIDDLE), type);
}

// The dot-product instructions take an unsigned input and signed weights. Depthwise weights are
// few, so they are stored as int32 [K, N], less their zero points.
Packing pack_int8(const Isa *isa, const Node *node, const Int8Gemm *gemm) {
    bool is_depthwise = node->primitive == PRIM_CONV && node->attributes.window.groups > 1;
    Value input = as_bytes(gemm->input, TENON_UINT8);
    Value weights = as_bytes(move_axis(gemm->weights, 0, 1), TENON_INT8);
    Value zero_points =
        plus(gemm->zero_points, gemm->weights->type == TENON_INT8 ? 0 : -BYTE_MIDDLE);
    if (is_depthwise) {
        weights = sub(cast(weights, TENON_INT32), move_axis(zero_points, 0, 1));
        zero_points = filled(input->graph, TENON_INT32, zero_points->shape, 0);
    }
    // Each reduction has a cast of its own, which fuses into it. A shared one would be stored.
    Value largest = reduce(unary(MAP_ABS, cast(weights, TENON_FLOAT32)), axis_bit(0), REDUCE_MAX);
    Value scales =
        gemm->scales ? gemm->scales : filled(input->graph, TENON_FLOAT32, zero_points->shape, 1);
    Value facts[COLUMN_FACTS] = {[COLUMN_SUM] =
                                     reduce(cast(weights, TENON_INT32), axis_bit(0), REDUCE_SUM),
                                 [COLUMN_ZERO_POINT] = zero_points,
                                 [COLUMN_LARGEST] = cast(largest, TENON_INT32),
                                 [COLUMN_SCALE] = bitcast(scales, TENON_INT32)};
    Value packed = is_depthwise ? copy(padded(weights, 1, isa->panel_columns))
                                : pack_words(isa, weights, isa->int8->k_step);
    return (Packing){GEMM_INT8,
                     {input, packed, pack_parameters(isa, facts, COLUMN_FACTS, dim(weights, 1)),
                      plus(gemm->input_zero_point, input == gemm->input ? 0 : BYTE_MIDDLE)}};
}

// Pads the rows of each of the matrices that follow one another, so that each starts a panel.
static Value in_whole_panels(const Isa *isa, Value rows, int64_t columns) {
    Value matrices = split_axis(rows, 0, dim(rows, 0) / columns, columns);
    return dim(matrices, 0) == 1 ? rows : merge_axes(padded(matrices, 1, isa->panel_columns), 0, 2);
}

Packing pack_block_quantised(const Isa *isa, const Node *node, const BlockWeights *weights) {
    Value parameters[] = {weights->scales, weights->zero_points};
    int64_t columns = node->shape.dims[node->shape.rank - 1];
    int count = weights->zero_points ? 2 : 1;
    for (int at = 0; at < count; at++) {
        parameters[at] = in_whole_panels(isa, widen(parameters[at]), columns);
    }
    Value data = in_whole_panels(isa, weights->data, columns);
    return (Packing){GEMM_BLOCK_QUANTISED,
                     {node->inputs[0], pack_words(isa, move_axis(data, 0, 1), WORD_BYTES),
                      pack_parameters(isa, parameters, count, dim(data, 0))}};
}

Packing pack_digit_gemm(const Isa *isa, const Node *node) {
    const BlockWeights *weights = node_block_weights(node);
    int64_t columns = dim(node->inputs[1], 2);
    Value bytes = as_bytes(weights->data, TENON_INT8);
    Value facts[DIGIT_FACTS] = {
        [DIGIT_SCALE] = widen(weights->scales),
        [DIGIT_ZERO_POINT] = weights->zero_points
                                 ? plus(widen(weights->zero_points), -BYTE_MIDDLE)
                                 : filled(node->graph, TENON_FLOAT32, weights->scales->shape, 0),
        [DIGIT_SUM] = reduce(cast(bytes, TENON_FLOAT32), axis_bit(1), REDUCE_SUM)};
    for (int at = 0; at < DIGIT_FACTS; at++) {
        facts[at] = reshape(facts[at], SHAPE(dim(node->inputs[1], 0), 1, columns));
    }
    Value rows = in_whole_panels(isa, bytes, columns);
    return (Packing){GEMM_INT8,
                     {node->inputs[0], pack_words(isa, move_axis(rows, 0, 1), isa->int8->k_step),
                      copy(padded(concat(facts, DIGIT_FACTS, 1), 2, isa->panel_columns)),
                      node->inputs[2]}};
}
