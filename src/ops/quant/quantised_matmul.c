// Matmuls and convolutions of quantised tensors, summed exactly in int32.
#include "ops/idioms.h"
#include "ops/nn/linear.h"
#include "ops/nn/window.h"
#include "ops/quant/quantise.h"
#include "ops/table.h"

// An optional scale or zero point. A list is laid along `axis` of a tensor of this rank.
static Value parameter_along(Op *op, int index, int axis, int rank) {
    if (!has_input(op, index)) {
        return scalar(op->graph, TENON_INT32, 0);
    }
    Value parameter = input(op, index);
    if (parameter->count == 1) {
        return single(op, parameter);
    }
    return rank_of(parameter) == 1 ? along(parameter, axis, rank) : parameter;
}

static Value row_parameter(Op *op, int index) {
    return parameter_along(op, index, 0, 2);
}

static Value column_parameter(Op *op, int index) {
    return parameter_along(op, index, 0, 1);
}

static Value less_zero_point(Value x, Value zero_point) {
    return sub(cast(x, TENON_INT32), expand(cast(zero_point, TENON_INT32), x->shape));
}

static Value integer_matmul(Op *op, Value a, Value a_zero_point, int b, int b_zero_point) {
    return numpy_matmul(op, less_zero_point(a, a_zero_point),
                        less_zero_point(input(op, b), column_parameter(op, b_zero_point)));
}

static Value integer_conv(Op *op, int x_zero_point, int w, int w_zero_point) {
    Value x = input(op, 0);
    Value weights = input(op, w);
    Value offset = parameter_along(op, w_zero_point, 0, rank_of(weights));
    return convolve(op, less_zero_point(x, parameter_along(op, x_zero_point, 1, rank_of(x))),
                    less_zero_point(weights, offset));
}

static Value scale_product(Op *op, Value a, Value b) {
    if (!type_is_float(a->type) || !type_is_float(b->type)) {
        op_invalid(op, "a scale is missing, or is no float");
    }
    return mul(cast(a, TENON_FLOAT32), cast(b, TENON_FLOAT32));
}

void lower_matmul_integer(Op *op) {
    output(op, 0, integer_matmul(op, input(op, 0), row_parameter(op, 2), 1, 3));
}

void lower_conv_integer(Op *op) {
    output(op, 0, integer_conv(op, 2, 1, 3));
}

// The inputs of QLinearMatMul and QLinearConv.
enum { X, X_SCALE, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO, BIAS };

// The result's scale is input `index`, and its zero point the next.
static void output_requantised(Op *op, Value sum, Value scale, int index) {
    Value factor = divide(scale, cast(row_parameter(op, index), TENON_FLOAT32));
    Value scaled = mul(cast(sum, TENON_FLOAT32), factor);
    Type type = input(op, index + 1)->type;
    (void)input(op, index);
    output(op, 0, quantised(op, scaled, row_parameter(op, index + 1), type));
}

void lower_qlinear_matmul(Op *op) {
    Value a = input(op, X);
    Value sum = type_is_float(a->type) || type_is_float(input(op, W)->type)
                    ? numpy_matmul(op, centred(a, row_parameter(op, X_ZERO)),
                                   centred(input(op, W), column_parameter(op, W_ZERO)))
                    : integer_matmul(op, a, row_parameter(op, X_ZERO), W, W_ZERO);
    Value scale = scale_product(op, row_parameter(op, X_SCALE), column_parameter(op, W_SCALE));
    output_requantised(op, sum, scale, Y_SCALE);
}

void lower_qlinear_conv(Op *op) {
    Value sum = integer_conv(op, X_ZERO, W, W_ZERO);
    sum = add(sum, parameter_along(op, BIAS, 1, rank_of(sum)));
    Value weight_scale = parameter_along(op, W_SCALE, 1, rank_of(sum));
    Value scale = scale_product(op, single(op, input(op, X_SCALE)), weight_scale);
    output_requantised(op, sum, scale, Y_SCALE);
}

// The inputs are those of QLinearMatMul, but with an int32 addend before the result's parameters.
// Without those, the result is float32.
void lower_quantised_gemm(Op *op) {
    enum { ADDEND = W_ZERO + 1, RESULT_SCALE, RESULT_ZERO };
    expect_rank(op, input(op, X), "A", 2, 2);
    expect_rank(op, input(op, W), "B", 2, 2);
    Value a = transposed_if(op, input(op, X), "transA");
    Value b = transposed_if(op, input(op, W), "transB");
    Value sum = matmul(less_zero_point(a, row_parameter(op, X_ZERO)),
                       less_zero_point(b, column_parameter(op, W_ZERO)));
    sum = has_input(op, ADDEND) ? add(sum, expand(input(op, ADDEND), sum->shape)) : sum;
    Value scale = scale_product(op, row_parameter(op, X_SCALE), column_parameter(op, W_SCALE));
    scale = scaled_by(scale, attr_float(op, "alpha", 1));
    if (has_input(op, RESULT_SCALE)) {
        output_requantised(op, sum, scale, RESULT_SCALE);
    } else {
        output(op, 0, mul(cast(sum, TENON_FLOAT32), scale));
    }
}

// ---- Matmuls with a float result

static void output_biased(Op *op, Value sums, int bias, Type type) {
    Value y = has_input(op, bias) ? add(sums, cast(input(op, bias), sums->type)) : sums;
    output(op, 0, cast(y, type));
}

// The inputs are A, B, B's scale and zero point, and a bias.
void lower_dynamic_quantize_matmul(Op *op) {
    Quantised a = quantise_dynamically(op, real_input(op, 0));
    Value sum = integer_matmul(op, a.values, a.zero_point, 1, 3);
    Value scale = scale_product(op, a.scale, column_parameter(op, 2));
    output_biased(op, mul(cast(sum, TENON_FLOAT32), scale), 4, input(op, 0)->type);
}

Value dequantised_matmul(Op *op, int a_zero_point, int b_zero_point, int scales) {
    Value sum = integer_matmul(op, input(op, 0), row_parameter(op, a_zero_point), 1, b_zero_point);
    Value scale = scale_product(op, column_parameter(op, scales), column_parameter(op, scales + 1));
    return mul(cast(sum, TENON_FLOAT32), scale);
}

// The inputs are A and B, their scales, their zero points, and a bias.
void lower_matmul_integer_to_float(Op *op) {
    output_biased(op, dequantised_matmul(op, 4, 5, 2), 6, input(op, 2)->type);
}
