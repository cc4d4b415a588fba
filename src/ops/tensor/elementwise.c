// Element-wise arithmetic, comparisons and logic.
#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"

// The variant of these four is the MapFunction.
void lower_unary(Op *op) {
    output(op, 0, unary((MapFunction)op->variant, input(op, 0)));
}

void lower_binary(Op *op) {
    output(op, 0, binary((MapFunction)op->variant, input(op, 0), input(op, 1)));
}

void lower_binary_swapped(Op *op) {
    output(op, 0, binary((MapFunction)op->variant, input(op, 1), input(op, 0)));
}

void lower_variadic(Op *op) {
    Value result = input(op, 0);
    for (int i = 1; i < input_count(op); i++) {
        result = binary((MapFunction)op->variant, result, input(op, i));
    }
    output(op, 0, result);
}

void lower_mean(Op *op) {
    Value sum = real_input(op, 0);
    for (int i = 1; i < input_count(op); i++) {
        sum = add(sum, real_input(op, i));
    }
    output_narrowed(op, divide(sum, scalar_like(sum, input_count(op))));
}

void lower_erf(Op *op) {
    Value x = input(op, 0);
    output_narrowed(op, unary(MAP_ERF, type_is_float(x->type) ? x : as_real(x)));
}

void lower_reciprocal(Op *op) {
    Value x = input(op, 0);
    output(op, 0, divide(scalar_like(x, 1), x));
}

// Zero and NaN are their own sign.
void lower_sign(Op *op) {
    Value x = input(op, 0);
    Value zero = scalar_like(x, 0);
    Value unless_positive = where(less(x, zero), scalar_like(x, -1), x);
    output(op, 0, where(less(zero, x), scalar_like(x, 1), unless_positive));
}

void lower_is_inf(Op *op) {
    Value x = real_input(op, 0);
    Value is_wanted = where(less(x, scalar_like(x, 0)),
                            scalar(op->graph, TENON_BOOL, attr_flag(op, "detect_negative", true)),
                            scalar(op->graph, TENON_BOOL, attr_flag(op, "detect_positive", true)));
    output(op, 0, both(unary(MAP_IS_INF, input(op, 0)), is_wanted));
}

// No integer may be divided by zero.
static Value divisor(Op *op) {
    Value b = input(op, 1);
    Scalar number;
    bool is_safe = type_is_float(b->type) || (node_is_splat(b, &number) && number.integer != 0);
    return is_safe ? b : checked(b, cast(b, TENON_BOOL), FAULT_DIVISOR);
}

void lower_div(Op *op) {
    output(op, 0, divide(input(op, 0), divisor(op)));
}

// Without `fmod`, the result has the divisor's sign, even where it is zero.
void lower_mod(Op *op) {
    Value a = input(op, 0);
    Value b = divisor(op);
    if (attr_flag(op, "fmod", false)) {
        output(op, 0, binary(MAP_REM, a, b));
        return;
    }
    Value y = floor_mod(widen(a), widen(b));
    if (type_is_float(a->type)) {
        Value zero = scalar_like(y, 0);
        y = where(equal(y, zero), where(less(widen(b), zero), scalar_like(y, -0.0), zero), y);
    }
    output_narrowed(op, y);
}

// Whether a cast to `type` is sure to leave the exponent as it is.
static bool is_exact_in(Value exponent, Type type) {
    const double exact_in_all = 127;
    Scalar element;
    if (!node_is_splat(exponent, &element)) {
        return exponent->type == type;
    }
    double value = scalar_to_double(exponent->type, element);
    return exponent->type == type || (value == floor(value) && value >= 0 && value <= exact_in_all);
}

// The exponent may have another type than the base, whose type the result has.
void lower_pow(Op *op) {
    Value base = input(op, 0);
    Value exponent = input(op, 1);
    Type type = TENON_FLOAT64;
    if (is_exact_in(exponent, base->type)) {
        type = base->type;
    } else if (!type_is_float(base->type) && !type_is_float(exponent->type)) {
        type = TENON_INT64;
    } else if (type_class(base->type) == CLASS_F32 && exponent->type != TENON_FLOAT64) {
        type = TENON_FLOAT32;
    }
    output_narrowed(op, binary(MAP_POW, cast(base, type), cast(exponent, type)));
}

void lower_bit_shift(Op *op) {
    static const char *const directions[] = {"LEFT", "RIGHT", NULL};
    expect_attr(op, "direction");
    bool is_left = attr_choice(op, "direction", directions) == 0;
    output(op, 0, binary(is_left ? MAP_SHIFT_LEFT : MAP_SHIFT_RIGHT, input(op, 0), input(op, 1)));
}

void lower_where(Op *op) {
    output(op, 0, where(input(op, 0), input(op, 1), input(op, 2)));
}

// A bound is an attribute before opset 11 and an input since.
static Value bounded(Op *op, Value x, MapFunction function, const char *attribute, int index) {
    if (has_input(op, index)) {
        return binary(function, x, single(op, input(op, index)));
    }
    if (has_attr(op, attribute)) {
        return binary(function, x, scalar_like(x, attr_float(op, attribute, 0)));
    }
    return x;
}

void lower_clip(Op *op) {
    Value raised = bounded(op, input(op, 0), MAP_MAX, "min", 1);
    output(op, 0, bounded(op, raised, MAP_MIN, "max", 2));
}
