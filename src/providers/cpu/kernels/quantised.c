// Packs the operands that the QDQ pass has stated, as the int8 and block-quantised kernels read
// them.
#include "ir/build.h"
#include "ir/quantisation.h"
#include "providers/cpu/job.h"

enum { BYTE_MIDDLE = 128 };

static Value padded(Value x, int axis, int64_t step) {
    Shape rest = x->shape;
    rest.dims[axis] = round_up(dim(x, axis), step) - dim(x, axis);
    return rest.dims[axis] == 0 ? x
                                : concat((Value[]){x, filled(x->graph, x->type, rest, 0)}, 2, axis);
}

// Bytes [N, K] to [panel, K / 4, column, 4]
static Value pack_words(const Isa *isa, Value rows, int64_t k_step) {
    static const int order[] = {0, 2, 1, 3};
    int64_t width = isa->panel_columns;
    Value bytes = padded(padded(rows, 1, k_step), 0, width);
    Shape shape = SHAPE(dim(bytes, 0) / width, width, dim(bytes, 1) / WORD_BYTES, WORD_BYTES);
    return copy(transpose(reshape(bytes, shape), order));
}

// Several [N, blocks] to [panel, block, which, column]
static Value pack_parameters(const Isa *isa, Value *parts, int count) {
    int64_t width = isa->panel_columns;
    for (int at = 0; at < count; at++) {
        int64_t blocks = dim(parts[at], 1);
        View turned = {SHAPE(blocks, 1, dim(parts[at], 0)), {1, 0, blocks}, 0};
        parts[at] = strided(parts[at], turned);
    }
    Value all = padded(concat(parts, count, 1), 2, width);
    return copy(move_axis(split_axis(all, 2, dim(all, 2) / width, width), 2, 0));
}

// Between int8 and uint8. It flips the top bit, which moves a number by 128 into the other's range.
static Value as_bytes(Value x, Type type) {
    return x->type == type ? x : cast(offset_by(cast(x, TENON_INT32), BYTE_MIDDLE), type);
}

// The dot-product instructions take an unsigned input and signed weights.
Packing pack_int8(const Isa *isa, const Int8Gemm *gemm) {
    Value input = as_bytes(gemm->input, TENON_UINT8);
    Value weights = as_bytes(gemm->weights, TENON_INT8);
    Value wide = cast(weights, TENON_INT32);
    Value facts[COLUMN_FACTS] = {
        [COLUMN_SUM] = reduce(wide, axis_bit(1), REDUCE_SUM),
        [COLUMN_ZERO_POINT] =
            offset_by(gemm->zero_points, weights == gemm->weights ? 0 : -BYTE_MIDDLE),
        [COLUMN_LARGEST] = reduce(unary(MAP_ABS, wide), axis_bit(1), REDUCE_MAX),
        [COLUMN_SCALE] = gemm->scales ? bitcast(gemm->scales, TENON_INT32) : gemm->zero_points};
    return (Packing){GEMM_INT8,
                     {input, pack_words(isa, weights, isa->int8->k_step),
                      pack_parameters(isa, facts, COLUMN_FACTS),
                      offset_by(gemm->input_zero_point, input == gemm->input ? 0 : BYTE_MIDDLE)}};
}

Packing pack_block_quantised(const Isa *isa, Value input, const BlockWeights *weights) {
    Value parameters[] = {widen(weights->scales),
                          weights->zero_points ? widen(weights->zero_points) : NULL};
    return (Packing){GEMM_BLOCK_QUANTISED,
                     {input, pack_words(isa, weights->data, WORD_BYTES),
                      pack_parameters(isa, parameters, weights->zero_points ? 2 : 1)}};
}
