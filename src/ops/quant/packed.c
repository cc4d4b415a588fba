// Operators on block-quantised weights, which are packed into bytes.
#include <limits.h>

#include "ops/idioms.h"
#include "ops/nn/linear.h"
#include "ops/quant/quantise.h"
#include "ops/table.h"

static Value unpack(Op *op, Value bytes, int bits) {
    if (bytes->type != TENON_UINT8) {
        op_invalid(op, "packed values are %s, but must be uint8", type_name(bytes->type));
    }
    return unpack_fields(bytes, bits);
}

static int field_bits(Op *op) {
    return (int)attr_int_in(op, "bits", 4, 2, 8);
}

static Value default_zero_point(Op *op, int bits) {
    return scalar(op->graph, TENON_FLOAT32, middle_of_range(bits));
}

// y = A W^T + bias, where W [N, K] is quantised in blocks along K.
void lower_matmul_n_bits(Op *op) {
    enum { A, B, SCALES, ZERO_POINTS, GROUP_INDEX, ADDEND };
    int bits = field_bits(op);
    int64_t k = attr_int_in(op, "K", 0, 1, INT32_MAX);
    int64_t columns = attr_int_in(op, "N", 0, 1, INT32_MAX);
    int64_t block = attr_int_in(op, "block_size", 0, 1, INT32_MAX);
    int64_t blocks = ceil_div(k, block);
    Value bytes = reshape(input(op, B), SHAPE(columns, blocks, ceil_div(block * bits, 8)));
    Value fields = slice(unpack(op, bytes, bits), 2, 0, block);
    Value zero_points = default_zero_point(op, bits);
    if (has_input(op, ZERO_POINTS)) {
        Value given = input(op, ZERO_POINTS);
        given = reshape(given, SHAPE(columns, given->count / columns));
        given = given->type == TENON_UINT8 ? unpack(op, given, bits) : given;
        zero_points = unsqueeze(slice(given, 1, 0, blocks), 2);
    }
    Value scales = reshape(cast(input(op, SCALES), TENON_FLOAT32), SHAPE(columns, blocks, 1));
    if (has_input(op, GROUP_INDEX)) {
        Value groups = slice(flatten(input(op, GROUP_INDEX)), 0, 0, k);
        fields = unsqueeze(slice(merge_axes(fields, 1, 3), 1, 0, k), 2);
        zero_points = lookup(expand(zero_points, scales->shape), 1, groups);
        scales = lookup(scales, 1, groups);
    }
    Value weights = cast(mul(centred(fields, zero_points), scales), input(op, A)->type);
    weights = slice(merge_axes(weights, 1, 3), 1, 0, k);
    Value y = at_accuracy_level(op, numpy_matmul(op, input(op, A), swap_last_axes(weights)));
    output(op, 0, has_input(op, ADDEND) ? add(y, input(op, ADDEND)) : y);
}

// What the 16 codes of bitsandbytes stand for: a 4-bit float (FP4), or a normal quantile (NF4).
static Value code_book(Op *op) {
    enum { CODES = 16 };
    static const float books[][CODES] = {
        {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3,
         -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
        {-1, -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.09105004F, 0,
         0.07958030F, 0.16093020F, 0.24611230F, 0.33791524F, 0.44070983F, 0.56261700F, 0.72295684F,
         1}};
    const float *book = books[attr_int_in(op, "quant_type", -1, 0, COUNT_OF(books) - 1)];
    return literal(op->graph, TENON_FLOAT32, SHAPE(CODES), book);
}

// y = A W^T. The blocks of W [N, K] run on across its rows, and the high half of a byte is first.
void lower_matmul_bnb4(Op *op) {
    int64_t k = attr_int_in(op, "K", 0, 1, INT32_MAX);
    int64_t columns = attr_int_in(op, "N", 0, 1, INT32_MAX);
    int64_t block = attr_int_in(op, "block_size", 0, 1, INT32_MAX);
    int64_t count = size_product(op, k, columns);
    Value pairs = flip(unpack(op, unsqueeze(flatten(input(op, 1)), 1), 4), 1);
    Value codes = cast(slice(flatten(pairs), 0, 0, count), TENON_INT32);
    Value scales = repeat_blocks(op, flatten(real_input(op, 2)), 0, block, count);
    Value weights = cast(mul(gather(code_book(op), 0, codes, false), scales), input(op, 0)->type);
    weights = reshape(weights, SHAPE(columns, k));
    weights = attr_flag(op, "transB", true) ? swap_last_axes(weights) : weights;
    output(op, 0, numpy_matmul(op, input(op, 0), weights));
}

typedef struct Blocks {
    int gathered;
    int blocked;
    int64_t size;
} Blocks;

// The scale or zero point of each element of `values`, which were gathered from input 0.
static Value gather_parameter(Op *op, Value parameter, Blocks blocks, Value values) {
    Value indices = input(op, 1);
    if (blocks.gathered == blocks.blocked) {
        indices = wrap_negative(op, indices, dim(input(op, 0), blocks.gathered));
        indices = divide(indices, scalar_like(indices, (double)blocks.size));
        return gather(parameter, blocks.gathered, indices, false);
    }
    int axis = blocks.blocked + (blocks.blocked > blocks.gathered ? rank_of(indices) - 1 : 0);
    Value picked = gather(parameter, blocks.gathered, indices, true);
    if (parameter->type == TENON_UINT8) {
        picked = slice(unpack(op, picked, field_bits(op)), axis, 0, dim(input(op, 2), -1));
    }
    return repeat_blocks(op, widen(picked), axis, blocks.size, dim(values, axis));
}

// A scale for each block, and as many zero points, which in uint8 are packed like the data.
static bool expect_parameters(Op *op, Blocks blocks, int scales, int zero_points) {
    Value data = input(op, 0);
    int64_t per_byte = data->type == TENON_UINT8 ? CHAR_BIT / field_bits(op) : 1;
    Shape shape = data->shape;
    int64_t *count = &shape.dims[blocks.blocked];
    *count = ceil_div(*count * per_byte, blocks.size);
    expect_shape(op, input(op, scales), "scales", shape);
    *count = ceil_div(*count, per_byte);
    return has_input(op, zero_points)
               ? expect_shape(op, input(op, zero_points), "zero_points", shape)
               : !op_failed(op);
}

// Gathers first, so that only the rows that are picked are dequantised.
void lower_gather_block_quantized(Op *op) {
    enum { DATA, INDICES, SCALES, ZERO_POINTS };
    Value data = input(op, DATA);
    int rank = rank_of(data);
    Blocks blocks = {attr_axis(op, "gather_axis", 0, rank), attr_axis(op, "quantize_axis", 1, rank),
                     attr_int_in(op, "block_size", 128, 1, INT32_MAX)};
    bool is_packed = data->type == TENON_UINT8;
    if (is_packed && (blocks.blocked != rank - 1 || blocks.gathered == rank - 1)) {
        op_unsupported(
            op, "uint8 data must be in blocks along its last axis, and gathered along another");
    }
    if (!expect_parameters(op, blocks, SCALES, ZERO_POINTS)) {
        return;
    }
    Value values = gather(data, blocks.gathered, input(op, INDICES), true);
    values = is_packed ? unpack(op, values, field_bits(op)) : values;
    Value zero_points = is_packed ? default_zero_point(op, field_bits(op)) : NULL;
    if (has_input(op, ZERO_POINTS)) {
        zero_points = gather_parameter(op, input(op, ZERO_POINTS), blocks, values);
    }
    Value scales = cast(gather_parameter(op, input(op, SCALES), blocks, values), TENON_FLOAT32);
    output(op, 0, cast(mul(centred(values, zero_points), scales), input(op, SCALES)->type));
}
