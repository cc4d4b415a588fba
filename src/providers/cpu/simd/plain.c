// Scalar loops for every class, which do whatever the instruction sets' tables leave out.
#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "providers/cpu/simd/loops.h"

#define INPUT(Type, index)                                                                         \
    ((const Type *)local.in[index]                                                                 \
         .data)[row * local.in[index].row_stride + i * local.in[index].column_stride]

// A case that computes `result` from a, b and c at every element of `mapping`.
#define CASE(label, Out, First, arity, result)                                                     \
    case label: {                                                                                  \
        const Mapping local = *mapping;                                                            \
        for (int64_t row = 0; row < local.extent.rows; row++) {                                    \
            for (int64_t i = 0; i < local.extent.columns; i++) {                                   \
                const First a = INPUT(First, 0);                                                   \
                __attribute__((unused)) NUMBER b = (arity) > 1 ? INPUT(NUMBER, 1) : 0;             \
                __attribute__((unused)) NUMBER c = (arity) > 2 ? INPUT(NUMBER, 2) : 0;             \
                ((Out *)local.out.data)[row * local.out.row_stride + i] = (Out)(result);           \
            }                                                                                      \
        }                                                                                          \
        break;                                                                                     \
    }
#define UNARY(FUNCTION, result) CASE(MAP_##FUNCTION, NUMBER, NUMBER, 1, result)
#define BINARY(FUNCTION, result) CASE(MAP_##FUNCTION, NUMBER, NUMBER, 2, result)
#define TEST(FUNCTION, arity, result) CASE(MAP_##FUNCTION, uint32_t, NUMBER, arity, result)

static uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent > 0; exponent /= 2, base *= base) {
        result *= exponent % 2 ? base : 1;
    }
    return result;
}

static inline uint64_t f64_key(double x) {
    const uint64_t sign = (uint64_t)INT64_MIN;
    double unsigned_zero = x + 0.0;
    uint64_t bits = 0;
    memcpy(&bits, &unsigned_zero, sizeof bits);
    if (isnan(x)) {
        return UINT64_MAX;
    }
    return bits & sign ? ~bits : bits | sign;
}

// Its low half is zero, which a radix sort skips.
static inline uint64_t f32_key(float x) {
    float unsigned_zero = x + 0.0F;
    int32_t bits = 0;
    memcpy(&bits, &unsigned_zero, sizeof bits);
    uint32_t key = (uint32_t)bits ^ ((uint32_t)(bits >> 31) | (uint32_t)INT32_MIN);
    return isnan(x) ? UINT64_MAX : (uint64_t)key << 32;
}

#define NUMBER float
#define NAMED(name) f32_##name
#define MATH(name) name##f
#include "providers/cpu/simd/plain_class.h"

#define NUMBER double
#define NAMED(name) f64_##name
#define MATH(name) name
#include "providers/cpu/simd/plain_class.h"

#define NUMBER int32_t
#define NAMED(name) i32_##name
#define LOWEST INT32_MIN
#define HIGHEST INT32_MAX
#include "providers/cpu/simd/plain_class.h"

#define NUMBER uint32_t
#define NAMED(name) u32_##name
#define LOWEST 0
#define HIGHEST UINT32_MAX
#include "providers/cpu/simd/plain_class.h"

#define NUMBER int64_t
#define NAMED(name) i64_##name
#define LOWEST INT64_MIN
#define HIGHEST INT64_MAX
#include "providers/cpu/simd/plain_class.h"

#define NUMBER uint64_t
#define NAMED(name) u64_##name
#define LOWEST 0
#define HIGHEST UINT64_MAX
#include "providers/cpu/simd/plain_class.h"

const PlainLoops *plain_loops(Class class) {
    static const PlainLoops *const loops[CLASS_COUNT] = {
        [CLASS_F32] = &f32_loops, [CLASS_F64] = &f64_loops, [CLASS_I32] = &i32_loops,
        [CLASS_U32] = &u32_loops, [CLASS_I64] = &i64_loops, [CLASS_U64] = &u64_loops};
    return loops[class];
}
