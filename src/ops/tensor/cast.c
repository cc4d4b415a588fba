// Conversions between element types.
#include "ops/tensor/cast.h"

#include "ops/idioms.h"
#include "ops/table.h"

enum { FLOAT32_MANTISSA_BITS = 23, FLOAT8_BITS = 8, E8M0_NAN = 0xFF };

// An E8M0 code is a float32's exponent, so rounding is a carry out of the mantissa.
static Value to_power_of_two(Op *op, Value x) {
    static const char *const modes[] = {"up", "down", "nearest", NULL};
    static const int carries[] = {(1 << FLOAT32_MANTISSA_BITS) - 1, 0,
                                  1 << (FLOAT32_MANTISSA_BITS - 1)};
    x = cast(x, TENON_FLOAT32);
    Value bits = bitcast(unary(MAP_ABS, x), TENON_UINT32);
    Value carried = plus(bits, carries[attr_choice(op, "round_mode", modes)]);
    Value code = binary(MAP_SHIFT_RIGHT, carried, scalar_like(bits, FLOAT32_MANTISSA_BITS));
    code = minimum(code, scalar_like(code, E8M0_NAN - attr_flag(op, "saturate", true)));
    code = where(unary(MAP_IS_NAN, x), scalar_like(code, E8M0_NAN), code);
    return bitcast(cast(code, TENON_UINT8), TENON_FLOAT8E8M0);
}

Value convert(Op *op, Value x, Type type) {
    if (x->type == type || !type_is_float(type) || type_bits(type) != FLOAT8_BITS) {
        return cast(x, type);
    }
    if (type == TENON_FLOAT8E8M0) {
        return to_power_of_two(op, x);
    }
    if (!attr_flag(op, "saturate", true)) {
        return cast(x, type);
    }
    x = x->type == TENON_FLOAT64 ? x : cast(x, TENON_FLOAT32);
    double largest = type_info(type)->largest;
    Value clamped = clamp(x, scalar_like(x, -largest), scalar_like(x, largest));
    if (op->opset < 24 && type_info(type)->specials == SPECIALS_NAN_SIGN) {
        // These opsets turn infinity into NaN here even when they saturate.
        clamped = where(unary(MAP_IS_INF, x), x, clamped);
    }
    return cast(clamped, type);
}

void lower_cast(Op *op) {
    output(op, 0, convert(op, input(op, 0), attr_type(op, "to", TENON_UNDEFINED)));
}

void lower_cast_like(Op *op) {
    output(op, 0, convert(op, input(op, 0), input(op, 1)->type));
}

void lower_bit_cast(Op *op) {
    output(op, 0, bitcast(input(op, 0), attr_type(op, "to", TENON_UNDEFINED)));
}
