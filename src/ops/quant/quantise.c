// Linear quantisation: the QuantizeLinear and DequantizeLinear of QDQ models.
#include "ops/quant/quantise.h"

#include "ops/idioms.h"
#include "ops/table.h"
#include "ops/tensor/cast.h"

Value repeat_blocks(Op *op, Value parameter, int axis, int64_t block, int64_t size) {
    if (dim(parameter, axis) != ceil_div(size, block)) {
        op_invalid(op, "a scale or zero point of shape %s does not fit blocks of %" PRId64,
                   shape_text(&parameter->shape).text, block);
    }
    parameter = unsqueeze(parameter, axis + 1);
    Shape shape = parameter->shape;
    if (op_failed(op)) {
        return parameter;
    }
    shape.dims[axis + 1] = min_i64(block, size);
    return slice(merge_axes(expand(parameter, shape), axis, axis + 2), axis, 0, size);
}

// A scale or a zero point, which is per tensor, per slice along an axis, or per block.
static Value spread_parameter(Op *op, Value parameter, Value x) {
    int64_t block = attr_int_in(op, "block_size", 0, 0, MAX_ELEMENTS);
    if (parameter->count == 1) {
        return single(op, parameter);
    }
    int axis = attr_axis(op, "axis", 1, rank_of(x));
    if (block > 0) {
        expect_rank(op, parameter, "a scale or zero point", rank_of(x), rank_of(x));
        return expand(repeat_blocks(op, parameter, axis, block, dim(x, axis)), x->shape);
    }
    expect_shape(op, parameter, "a scale or zero point", SHAPE(dim(x, axis)));
    return along(parameter, axis, rank_of(x));
}

Value centred(Value x, Value zero_point) {
    Type exact = x->type == TENON_INT32 ? TENON_INT32 : TENON_FLOAT32;
    x = cast(x, exact);
    return cast(zero_point != NULL ? sub(x, cast(zero_point, exact)) : x, TENON_FLOAT32);
}

Value quantised(Op *op, Value scaled, Value zero_point, Type type) {
    scaled = cast(scaled, TENON_FLOAT32);
    scaled = type_is_float(type) ? scaled : unary(MAP_ROUND, scaled);
    scaled = zero_point != NULL ? add(scaled, cast(zero_point, TENON_FLOAT32)) : scaled;
    return type_is_float(type) ? convert(op, scaled, type) : saturate(scaled, type);
}

void lower_quantize_linear(Op *op) {
    Value x = input(op, 0);
    Value scale = spread_parameter(op, input(op, 1), x);
    Value zero_point = has_input(op, 2) ? spread_parameter(op, input(op, 2), x) : NULL;
    Type type = attr_type(op, "output_dtype", zero_point != NULL ? zero_point->type : TENON_UINT8);
    Value scaled = divide(cast(x, TENON_FLOAT32), cast(scale, TENON_FLOAT32));
    bool has_precision = scale->type == TENON_FLOAT16 || scale->type == TENON_BFLOAT16;
    Type precision = attr_type(op, "precision", has_precision ? scale->type : TENON_FLOAT32);
    output(op, 0, quantised(op, cast(scaled, precision), zero_point, type));
}

void lower_dequantize_linear(Op *op) {
    Value x = input(op, 0);
    Value scale = spread_parameter(op, input(op, 1), x);
    Value zero_point = has_input(op, 2) ? spread_parameter(op, input(op, 2), x) : NULL;
    Value y = mul(centred(x, zero_point), cast(scale, TENON_FLOAT32));
    output(op, 0, cast(y, attr_type(op, "output_dtype", scale->type)));
}

Quantised quantise_dynamically(Op *op, Value x) {
    Value zero = scalar_like(x, 0);
    Value low = minimum(single(op, reduce(x, axes_between(0, rank_of(x)), REDUCE_MIN)), zero);
    Value high = maximum(single(op, reduce(x, axes_between(0, rank_of(x)), REDUCE_MAX)), zero);
    Value step = divide(sub(high, low), scalar_like(x, UINT8_MAX));
    Value scale = where(equal(high, low), scalar_like(x, 1), step);
    Value zero_point = saturate(unary(MAP_NEG, divide(low, scale)), TENON_UINT8);
    return (Quantised){quantised(op, divide(x, scale), zero_point, TENON_UINT8), scale, zero_point};
}

void lower_dynamic_quantize_linear(Op *op) {
    Quantised y = quantise_dynamically(op, real_input(op, 0));
    output(op, 0, y.values);
    output(op, 1, y.scale);
    output(op, 2, y.zero_point);
}
