// Element types, and single elements of any of them.
#include "base/types.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"

#define INTEGER(name, bits, class, is_signed)                                                      \
    {name, bits, class, false, is_signed, 0, 0, SPECIALS_NONE, 0, 0}
#define FLOAT(name, bits, mantissa, bias, specials, largest)                                       \
    {name, bits, CLASS_F32, true, true, mantissa, bias, specials, largest, 0}
#define FLOAT6(name, mantissa, bias, largest)                                                      \
    {name, 8, CLASS_F32, true, true, mantissa, bias, SPECIALS_NONE, largest, 2}

static const TypeInfo types[] = {
    [TENON_UNDEFINED] = INTEGER("undefined", 0, CLASS_I32, false),
    [TENON_BOOL] = INTEGER("bool", 8, CLASS_I32, false),
    [TENON_INT2] = INTEGER("int2", 2, CLASS_I32, true),
    [TENON_UINT2] = INTEGER("uint2", 2, CLASS_I32, false),
    [TENON_INT4] = INTEGER("int4", 4, CLASS_I32, true),
    [TENON_UINT4] = INTEGER("uint4", 4, CLASS_I32, false),
    [TENON_INT8] = INTEGER("int8", 8, CLASS_I32, true),
    [TENON_UINT8] = INTEGER("uint8", 8, CLASS_I32, false),
    [TENON_INT16] = INTEGER("int16", 16, CLASS_I32, true),
    [TENON_UINT16] = INTEGER("uint16", 16, CLASS_I32, false),
    [TENON_INT32] = INTEGER("int32", 32, CLASS_I32, true),
    [TENON_UINT32] = INTEGER("uint32", 32, CLASS_U32, false),
    [TENON_INT64] = INTEGER("int64", 64, CLASS_I64, true),
    [TENON_UINT64] = INTEGER("uint64", 64, CLASS_U64, false),
    [TENON_STRING] = INTEGER("string", 32, CLASS_I32, true), // see string_table.h
    [TENON_FLOAT4E2M1] = FLOAT("float4e2m1", 4, 1, 1, SPECIALS_NONE, 6),
    [TENON_FLOAT6E2M3] = FLOAT6("float6e2m3", 3, 1, 7.5),
    [TENON_FLOAT6E3M2] = FLOAT6("float6e3m2", 2, 3, 28),
    [TENON_FLOAT8E4M3FN] = FLOAT("float8e4m3fn", 8, 3, 7, SPECIALS_NAN_TOP, 448),
    [TENON_FLOAT8E4M3FNUZ] = FLOAT("float8e4m3fnuz", 8, 3, 8, SPECIALS_NAN_SIGN, 240),
    [TENON_FLOAT8E5M2] = FLOAT("float8e5m2", 8, 2, 15, SPECIALS_IEEE, 57344),
    [TENON_FLOAT8E5M2FNUZ] = FLOAT("float8e5m2fnuz", 8, 2, 16, SPECIALS_NAN_SIGN, 57344),
    [TENON_FLOAT8E8M0] = {"float8e8m0", 8, CLASS_F32, true, false, 0, 127, SPECIALS_NAN_TOP,
                          0x1p127, 0},
    [TENON_FLOAT16] = FLOAT("float16", 16, 10, 15, SPECIALS_IEEE, 65504),
    [TENON_BFLOAT16] = FLOAT("bfloat16", 16, 7, 127, SPECIALS_IEEE, 0x1.FEp127),
    [TENON_FLOAT32] = FLOAT("float32", 32, 23, 127, SPECIALS_IEEE, FLT_MAX),
    [TENON_FLOAT64] = {"float64", 64, CLASS_F64, true, true, 52, 1023, SPECIALS_IEEE, DBL_MAX, 0},
};

const TypeInfo *type_info(Type type) {
    bool is_known = (unsigned)type < (unsigned)COUNT_OF(types) && types[type].name;
    return &types[is_known ? type : TENON_UNDEFINED];
}

const char *tenon_type_name(tenon_type type) {
    return type_name(type);
}

int tenon_type_bits(tenon_type type) {
    return type == TENON_STRING ? 0 : type_bits(type);
}

// ---- Narrow floats

static uint64_t low_bits(int count) {
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << (unsigned)count) - 1;
}

static uint32_t magnitude_mask(const TypeInfo *info) {
    return (uint32_t)low_bits(info->bits - info->spare_bits - info->is_signed);
}

static uint32_t top_exponent(const TypeInfo *info) {
    return magnitude_mask(info) & ~(uint32_t)low_bits(info->mantissa_bits);
}

double narrow_float_decode(Type type, uint32_t code) {
    const TypeInfo *info = type_info(type);
    uint32_t magnitude = code & magnitude_mask(info);
    double sign = code & (magnitude_mask(info) + 1) ? -1 : 1;
    if (info->specials == SPECIALS_IEEE && magnitude >= top_exponent(info)) {
        return magnitude == top_exponent(info) ? sign * INFINITY : NAN;
    }
    if ((info->specials == SPECIALS_NAN_TOP && magnitude == magnitude_mask(info)) ||
        (info->specials == SPECIALS_NAN_SIGN && sign < 0 && magnitude == 0)) {
        return NAN;
    }
    int exponent = (int)(magnitude >> (unsigned)info->mantissa_bits);
    uint64_t mantissa = magnitude & low_bits(info->mantissa_bits);
    bool is_subnormal = exponent == 0 && info->mantissa_bits > 0;
    double digits =
        (double)(is_subnormal ? mantissa : mantissa + low_bits(info->mantissa_bits) + 1);
    return sign *
           ldexp(digits, exponent + is_subnormal - info->exponent_bias - info->mantissa_bits);
}

static uint32_t nan_code(const TypeInfo *info) {
    switch (info->specials) {
    case SPECIALS_IEEE:
        return top_exponent(info) | (uint32_t)(low_bits(info->mantissa_bits - 1) + 1);
    case SPECIALS_NAN_TOP:
        return magnitude_mask(info);
    default: // where there is no NaN, ONNX takes negative zero too
        return magnitude_mask(info) + 1;
    }
}

// The code of a finite magnitude, which may lie past the type's largest.
static int64_t magnitude_code(const TypeInfo *info, double magnitude) {
    int lowest = (info->mantissa_bits > 0) - info->exponent_bias;
    int exponent = magnitude == 0 ? lowest : ilogb(magnitude);
    exponent = exponent < lowest ? lowest : exponent;
    int64_t digits = (int64_t)nearbyint(ldexp(magnitude, info->mantissa_bits - exponent));
    int64_t one = (int64_t)low_bits(info->mantissa_bits) + 1;
    return max_i64((exponent + info->exponent_bias - 1) * one + digits, 0);
}

uint32_t narrow_float_encode(Type type, double value) {
    const TypeInfo *info = type_info(type);
    if (isnan(value)) {
        return nan_code(info);
    }
    uint32_t sign = info->is_signed && signbit(value) ? magnitude_mask(info) + 1 : 0;
    int64_t largest = magnitude_code(info, info->largest);
    int64_t code = isinf(value) ? largest + 1 : magnitude_code(info, fabs(value));
    if (code > largest) {
        if (info->specials == SPECIALS_NAN_SIGN) {
            return nan_code(info);
        }
        code = largest + (info->specials != SPECIALS_NONE);
    }
    return code == 0 && info->specials == SPECIALS_NAN_SIGN ? 0 : sign | (uint32_t)code;
}

// ---- Single elements

static uint64_t load_bits(int bits, const uint8_t *data, int64_t index) {
    if (bits < 8) {
        return (uint64_t)(data[index * bits / 8] >> (unsigned)(index * bits % 8)) & low_bits(bits);
    }
    uint64_t code = 0;
    memcpy(&code, data + index * (bits / 8), (size_t)bits / 8);
    return code;
}

static void store_bits(int bits, uint8_t *data, int64_t index, uint64_t code) {
    if (bits >= 8) {
        memcpy(data + index * (bits / 8), &code, (size_t)bits / 8);
        return;
    }
    uint8_t *byte = data + index * bits / 8;
    unsigned shift = (unsigned)(index * bits % 8);
    *byte = (uint8_t)((*byte & ~(low_bits(bits) << shift)) | (code & low_bits(bits)) << shift);
}

Scalar scalar_load(Type type, const void *data, int64_t index) {
    const TypeInfo *info = type_info(type);
    uint64_t code = load_bits(info->bits, data, index);
    if (type == TENON_FLOAT32) {
        float single = 0;
        memcpy(&single, &code, sizeof single);
        return (Scalar){.real = single};
    }
    if (info->is_float && type != TENON_FLOAT64) {
        return (Scalar){.real = narrow_float_decode(type, (uint32_t)code)};
    }
    if (info->is_signed && code > low_bits(info->bits - 1)) {
        code |= ~low_bits(info->bits);
    }
    return (Scalar){.integer = type == TENON_BOOL ? code != 0 : (int64_t)code};
}

void scalar_store(Type type, void *data, int64_t index, Scalar value) {
    const TypeInfo *info = type_info(type);
    uint64_t code = type == TENON_BOOL ? value.integer != 0 : (uint64_t)value.integer;
    if (type == TENON_FLOAT32) {
        float single = (float)value.real;
        memcpy(&code, &single, sizeof single);
    } else if (info->is_float && type != TENON_FLOAT64) {
        code = narrow_float_encode(type, value.real);
    }
    store_bits(info->bits, data, index, code);
}

double scalar_to_double(Type type, Scalar value) {
    if (type_is_float(type)) {
        return value.real;
    }
    return type == TENON_UINT64 ? (double)(uint64_t)value.integer : (double)value.integer;
}

Scalar scalar_from_double(Type type, double value) {
    if (type_is_float(type)) {
        return (Scalar){.real = value};
    }
    if (type == TENON_BOOL || isnan(value)) {
        return (Scalar){.integer = type == TENON_BOOL && value != 0};
    }
    if (value <= scalar_to_double(type, type_lowest(type))) {
        return type_lowest(type);
    }
    if (value >= scalar_to_double(type, type_highest(type))) {
        return type_highest(type);
    }
    return (Scalar){.integer = type == TENON_UINT64 ? (int64_t)(uint64_t)value : (int64_t)value};
}

Scalar type_lowest(Type type) {
    const TypeInfo *info = type_info(type);
    if (info->is_float) {
        return (Scalar){.real = -INFINITY};
    }
    return (Scalar){.integer = info->is_signed ? (int64_t)~low_bits(info->bits - 1) : 0};
}

Scalar type_highest(Type type) {
    const TypeInfo *info = type_info(type);
    if (info->is_float) {
        return (Scalar){.real = INFINITY};
    }
    int bits = type == TENON_BOOL ? 1 : info->bits - info->is_signed;
    return (Scalar){.integer = (int64_t)low_bits(bits)};
}
