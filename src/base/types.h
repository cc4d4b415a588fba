// Element types, and single elements of any of them.
#ifndef TENON_BASE_TYPES_H
#define TENON_BASE_TYPES_H

#include "tenon/tenon.h"

typedef tenon_type Type;

// The machine type in which a type's arithmetic is done.
typedef enum Class { CLASS_F32, CLASS_F64, CLASS_I32, CLASS_U32, CLASS_I64, CLASS_U64 } Class;
enum { CLASS_COUNT = CLASS_U64 + 1 };

// How a float narrower than 32 bits spends its codes on values that are not finite.
typedef enum Specials {
    SPECIALS_IEEE,     // the top exponent holds infinity and the NaNs
    SPECIALS_NAN_TOP,  // all ones is NaN; no infinity
    SPECIALS_NAN_SIGN, // negative zero is NaN; no infinity
    SPECIALS_NONE
} Specials;

typedef struct TypeInfo {
    const char *name;
    int bits; // 0 for a number that is no supported type
    Class computes_in;
    bool is_float;
    bool is_signed;
    int mantissa_bits; // this and the rest: floats only
    int exponent_bias;
    Specials specials;
    double largest; // finite
    int spare_bits; // at the top of `bits`, which a file leaves out
} TypeInfo;

const TypeInfo *type_info(Type type);

static inline const char *type_name(Type type) {
    return type_info(type)->name;
}

static inline int type_bits(Type type) {
    return type_info(type)->bits;
}

static inline Class type_class(Type type) {
    return type_info(type)->computes_in;
}

// The widest type of the class that a type computes in.
static inline Type type_widened(Type type) {
    static const Type widest[CLASS_COUNT] = {
        [CLASS_F32] = TENON_FLOAT32, [CLASS_F64] = TENON_FLOAT64, [CLASS_I32] = TENON_INT32,
        [CLASS_U32] = TENON_UINT32,  [CLASS_I64] = TENON_INT64,   [CLASS_U64] = TENON_UINT64};
    return widest[type_class(type)];
}

static inline bool type_is_float(Type type) {
    return type_info(type)->is_float;
}

static inline int type_code_bits(Type type) {
    return type_bits(type) - type_info(type)->spare_bits;
}

static inline uint64_t type_file_bytes(Type type, int64_t count) {
    return (uint64_t)((count * type_bits(type) + 7) / 8);
}

// Where a size_t is too narrow for the answer, it is one that no allocation can have.
static inline size_t type_bytes(Type type, int64_t count) {
    uint64_t bytes = type_file_bytes(type, count);
    return bytes > SIZE_MAX / 2 ? SIZE_MAX / 2 + 1 : (size_t)bytes;
}

// One element: `real` for floats, else `integer` (for uint64, its bits).
typedef union Scalar {
    double real;
    int64_t integer;
} Scalar;

// `data` need not be aligned. A store rounds to nearest even, or wraps an integer.
Scalar scalar_load(Type type, const void *data, int64_t index);
void scalar_store(Type type, void *data, int64_t index, Scalar value);

// Between a Scalar and a double. To an integer type it truncates and saturates, with NaN as 0.
double scalar_to_double(Type type, Scalar value);
Scalar scalar_from_double(Type type, double value);

Scalar type_lowest(Type type);  // minus infinity for floats
Scalar type_highest(Type type); // infinity for floats

// The codes of floats narrower than 32 bits. Past the largest value comes infinity if the type has
// it, else NaN, else the largest value.
double narrow_float_decode(Type type, uint32_t code);
uint32_t narrow_float_encode(Type type, double value);

#endif
