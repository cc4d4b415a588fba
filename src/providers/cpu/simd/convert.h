// Loops between the 8- and 16-bit types and their classes. Both sides have column stride 1.
#ifndef TENON_PROVIDERS_CPU_SIMD_CONVERT_H
#define TENON_PROVIDERS_CPU_SIMD_CONVERT_H

#include "providers/cpu/simd/vector.h"

enum { HALF_BITS = 16 };

ALWAYS_INLINE Words widen_halves(const void *data) {
    Halves x;
    memcpy(&x, data, sizeof x);
    return __builtin_convertvector(x, Words);
}

ALWAYS_INLINE Words widen_bytes(const void *data) {
#if LANES == 16
    return (Words)_mm512_cvtepu8_epi32(_mm_loadu_si128(data));
#elif LANES == 8
    return (Words)_mm256_cvtepu8_epi32(_mm_loadl_epi64(data));
#else
    Bytes x;
    memcpy(&x, data, sizeof x);
    return __builtin_convertvector(x, Words);
#endif
}

ALWAYS_INLINE void narrow_to_halves(void *data, Words x) {
    Halves narrow = __builtin_convertvector(x, Halves);
    memcpy(data, &narrow, sizeof narrow);
}

ALWAYS_INLINE Ints extend_sign(Words x, int bits) {
    return (Ints)(x << (32 - bits)) >> (32 - bits);
}

// Drops the low bits, rounding to nearest even.
ALWAYS_INLINE Words drop_bits(Words x, int bits) {
    return (x + ((1U << (bits - 1)) - 1) + ((x >> bits) & 1)) >> bits;
}

ALWAYS_INLINE Words to_bfloat16(Vector x) {
    const uint32_t quiet = 0x40;
    Words nan = ((Words)x >> HALF_BITS) | quiet;
    return (Words)choose(is_nan(x), (Vector)nan, (Vector)drop_bits((Words)x, HALF_BITS));
}

#if LANES > 4
#if LANES == 16
typedef __m256i PackedHalves;
#else
typedef __m128i PackedHalves;
#endif

ALWAYS_INLINE Vector from_float16(const void *data) {
    PackedHalves x;
    memcpy(&x, data, sizeof x);
    return X86(cvtph_ps)(x);
}

ALWAYS_INLINE void to_float16(void *data, Vector x) {
    PackedHalves narrow = X86(cvtps_ph)(x, _MM_FROUND_TO_NEAREST_INT);
    memcpy(data, &narrow, sizeof narrow);
}
#else
enum {
    FLOAT16_DROPPED_BITS = 13,
    FLOAT16_REBIAS = (EXPONENT_BIAS - 15) << MANTISSA_BITS,
    FLOAT16_SMALLEST_NORMAL = 0x400,
    FLOAT16_INFINITY = 0x7C00,
    FLOAT16_NAN = 0x7E00,
    FLOAT16_SIGN = 0x8000
};

ALWAYS_INLINE Vector from_float16(const void *data) {
    Words integer = widen_halves(data);
    Ints size = (Ints)(integer & (FLOAT16_SIGN - 1));
    Ints normal = (size << FLOAT16_DROPPED_BITS) + FLOAT16_REBIAS +
                  ((size >= FLOAT16_INFINITY) & FLOAT16_REBIAS);
    Vector subnormal = __builtin_convertvector(size, Vector) * 0x1p-24F;
    return with_sign(choose(size < FLOAT16_SMALLEST_NORMAL, subnormal, (Vector)normal),
                     (Vector)(integer << HALF_BITS));
}

ALWAYS_INLINE void to_float16(void *data, Vector x) {
    // An ulp of one half is the step between float16's subnormals, so adding it rounds to them.
    Vector size = at_most(magnitude(x), splat(0x1p16F));
    Words subnormal = (Words)(size + 0.5F) - (Words)splat(0.5F);
    Words normal = drop_bits((Words)size - FLOAT16_REBIAS, FLOAT16_DROPPED_BITS);
    Vector integer = choose(size < 0x1p-14F, (Vector)subnormal, (Vector)normal);
    integer = choose(is_nan(x), (Vector)((Words){0} + FLOAT16_NAN), integer);
    narrow_to_halves(data, (Words)integer | (((Words)x >> HALF_BITS) & FLOAT16_SIGN));
}
#endif

// Converts one vector's worth of elements.
typedef void (*Converter)(void *out, const void *in);

ALWAYS_INLINE void convert_rows(const Mapping *mapping, int64_t out_size, int64_t in_size,
                                Converter convert) {
    const Mapping local = *mapping;
    for (int64_t row = 0; row < local.extent.rows; row++) {
        char *out = (char *)local.out.data + row * local.out.row_stride * out_size;
        const char *in = (const char *)local.in[0].data + row * local.in[0].row_stride * in_size;
        int64_t at = 0;
        for (; at + LANES <= local.extent.columns; at += LANES) {
            convert(out + at * out_size, in + at * in_size);
        }
        int64_t left = local.extent.columns - at;
        if (left > 0) {
            Vector tail = {0};
            memcpy(&tail, in + at * in_size, (size_t)(left * in_size));
            convert(&tail, &tail);
            memcpy(out + at * out_size, &tail, (size_t)(left * out_size));
        }
    }
}

#define CONVERT_LOOP(name, out_size, in_size, statement)                                           \
    ALWAYS_INLINE void name##_lanes(void *out, const void *in) {                                   \
        statement;                                                                                 \
    }                                                                                              \
    static void name(const Mapping *mapping) {                                                     \
        convert_rows(mapping, out_size, in_size, name##_lanes);                                    \
    }

CONVERT_LOOP(load_uint8, 4, 1, store(out, (Vector)widen_bytes(in)))
CONVERT_LOOP(load_int8, 4, 1, store(out, (Vector)extend_sign(widen_bytes(in), 8)))
CONVERT_LOOP(load_bool, 4, 1, store(out, (Vector)((widen_bytes(in) != 0) & 1)))
CONVERT_LOOP(load_uint16, 4, 2, store(out, (Vector)widen_halves(in)))
CONVERT_LOOP(load_int16, 4, 2, store(out, (Vector)extend_sign(widen_halves(in), HALF_BITS)))
CONVERT_LOOP(load_float16, 4, 2, store(out, from_float16(in)))
CONVERT_LOOP(load_bfloat16, 4, 2, store(out, (Vector)(widen_halves(in) << HALF_BITS)))
CONVERT_LOOP(store_bytes, 1, 4, narrow_to_bytes(out, (Words)load(in)))
CONVERT_LOOP(store_bool, 1, 4, narrow_to_bytes(out, (Words)((Words)load(in) != 0) & 1))
CONVERT_LOOP(store_halves, 2, 4, narrow_to_halves(out, (Words)load(in)))
CONVERT_LOOP(store_float16, 2, 4, to_float16(out, load(in)))
CONVERT_LOOP(store_bfloat16, 2, 4, narrow_to_halves(out, to_bfloat16(load(in))))

#endif
