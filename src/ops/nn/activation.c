// Activation functions. Those with constants work in float32, so that the constants stay exact.
#include "ops/nn/activation.h"

#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"

static Value relu(Value x) {
    return maximum(x, scalar_like(x, 0));
}

static Value by_sign(Value x, Value if_negative) {
    return where(less(x, scalar_like(x, 0)), if_negative, x);
}

static Value leaky_relu(Value x, double alpha) {
    return by_sign(x, scaled_by(x, alpha));
}

static Value hard_sigmoid(Value x, double alpha, double beta) {
    return clamp(plus(scaled_by(x, alpha), beta), scalar_like(x, 0), scalar_like(x, 1));
}

Value swish(Value x, double alpha) {
    return mul(x, unary(MAP_SIGMOID, scaled_by(x, alpha)));
}

// log(1 + exp(x)), in a form that cannot overflow
static Value softplus(Value x) {
    return add(relu(x), unary(MAP_LOG1P, unary(MAP_EXP, unary(MAP_NEG, unary(MAP_ABS, x)))));
}

static Value elu(Value x, double alpha) {
    return by_sign(x, scaled_by(plus(unary(MAP_EXP, x), -1), alpha));
}

// x / 2 * (1 + erf(x / sqrt(2)))
static Value gelu_erf(Value x) {
    return mul(scaled_by(x, 0.5), plus(unary(MAP_ERF, scaled_by(x, sqrt(0.5))), 1));
}

// x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))
static Value gelu_tanh(Value x) {
    const double cubic_term = 0.044715;
    Value inner = mul(scaled_by(x, sqrt(2 / PI)), plus(scaled_by(square(x), cubic_term), 1));
    return mul(scaled_by(x, 0.5), plus(unary(MAP_TANH, inner), 1));
}

void lower_relu(Op *op) {
    output(op, 0, relu(input(op, 0)));
}

void lower_leaky_relu(Op *op) {
    output_narrowed(op, leaky_relu(real_input(op, 0), attr_float(op, "alpha", 0.01F)));
}

void lower_prelu(Op *op) {
    Value x = input(op, 0);
    output(op, 0, by_sign(x, mul(x, input(op, 1))));
}

void lower_thresholded_relu(Op *op) {
    Value x = real_input(op, 0);
    output_narrowed(op, or_zero(less(scalar_like(x, attr_float(op, "alpha", 1)), x), x));
}

void lower_elu(Op *op) {
    output_narrowed(op, elu(real_input(op, 0), attr_float(op, "alpha", 1)));
}

void lower_selu(Op *op) {
    Value y = elu(real_input(op, 0), attr_float(op, "alpha", 1.67326319F));
    output_narrowed(op, scaled_by(y, attr_float(op, "gamma", 1.05070102F)));
}

// y = max(0, x) + min(0, alpha * (exp(x / alpha) - 1))
void lower_celu(Op *op) {
    Value x = real_input(op, 0);
    Value alpha = scalar_like(x, attr_float(op, "alpha", 1));
    output_narrowed(op, by_sign(x, mul(alpha, plus(unary(MAP_EXP, divide(x, alpha)), -1))));
}

void lower_hard_sigmoid(Op *op) {
    output_narrowed(op, hard_sigmoid(real_input(op, 0), attr_float(op, "alpha", 0.2F),
                                     attr_float(op, "beta", 0.5F)));
}

void lower_hard_swish(Op *op) {
    Value x = real_input(op, 0);
    output_narrowed(op, mul(x, hard_sigmoid(x, 1.0 / 6, 0.5)));
}

void lower_swish(Op *op) {
    output_narrowed(op, swish(real_input(op, 0), attr_float(op, "alpha", 1)));
}

void lower_softplus(Op *op) {
    output_narrowed(op, softplus(real_input(op, 0)));
}

void lower_softsign(Op *op) {
    Value x = real_input(op, 0);
    output_narrowed(op, divide(x, plus(unary(MAP_ABS, x), 1)));
}

void lower_mish(Op *op) {
    Value x = real_input(op, 0);
    output_narrowed(op, mul(x, unary(MAP_TANH, softplus(x))));
}

void lower_shrink(Op *op) {
    Value x = as_real(input(op, 0));
    float bias = attr_float(op, "bias", 0);
    float lambda = attr_float(op, "lambd", 0.5F);
    Value unless_low = or_zero(less(scalar_like(x, lambda), x), plus(x, -bias));
    output_narrowed(op, where(less(x, scalar_like(x, -lambda)), plus(x, bias), unless_low));
}

static Value biased_input(Op *op) {
    return has_input(op, 1) ? add(real_input(op, 0), real_input(op, 1)) : real_input(op, 0);
}

// The variant says whether tanh is the default, as in FastGelu.
static Value gelu(Op *op, Value x) {
    static const char *const approximations[] = {"none", "tanh", NULL};
    bool is_exact = !op->variant && attr_choice(op, "approximate", approximations) == 0;
    return is_exact ? gelu_erf(x) : gelu_tanh(x);
}

void lower_gelu(Op *op) {
    output_narrowed(op, gelu(op, biased_input(op)));
}

static void output_gated(Op *op, Value gate) {
    expect_shape(op, input(op, 1), "B", gate->shape);
    output_narrowed(op, mul(gate, real_input(op, 1)));
}

void lower_geglu(Op *op) {
    output_gated(op, gelu(op, real_input(op, 0)));
}

void lower_swiglu(Op *op) {
    output_gated(op, swish(real_input(op, 0), attr_float(op, "alpha", 1)));
}

void lower_quick_gelu(Op *op) {
    output_narrowed(op, swish(real_input(op, 0), attr_float(op, "alpha", 1.702F)));
}

// The left half of the last axis, gated by the right half.
void lower_bias_split_gelu(Op *op) {
    Value x = biased_input(op);
    int axis = to_axis(op, -1, rank_of(x));
    int64_t half = dim(x, axis) / 2;
    expect_multiple(op, "the last axis", dim(x, axis), 2);
    output_narrowed(op, mul(slice(x, axis, 0, half), gelu_erf(slice(x, axis, half, half))));
}

Value fused_activation(Op *op, Value x) {
    enum { NONE, RELU, TANH, SIGMOID, LEAKY_RELU, CLIP, HARD_SIGMOID };
    static const char *const names[] = {"",          "Relu", "Tanh",        "Sigmoid",
                                        "LeakyRelu", "Clip", "HardSigmoid", NULL};
    static const int parameter_counts[] = {[LEAKY_RELU] = 1, [CLIP] = 2, [HARD_SIGMOID] = 2};
    int kind = attr_choice(op, "activation", names);
    Reals given = attr_reals(op, "activation_params");
    if (parameter_counts[kind] > 0 &&
        !expect_length(op, "activation_params", given.count, parameter_counts[kind])) {
        return x;
    }
    switch (kind) {
    case RELU:
        return relu(x);
    case TANH:
        return unary(MAP_TANH, x);
    case SIGMOID:
        return unary(MAP_SIGMOID, x);
    case LEAKY_RELU:
        return leaky_relu(widen(x), given.items[0]);
    case CLIP:
        return clamp(x, scalar_like(x, given.items[0]), scalar_like(x, given.items[1]));
    case HARD_SIGMOID:
        return hard_sigmoid(widen(x), given.items[0], given.items[1]);
    default:
        return x;
    }
}
