// Vectors of LANES 32-bit numbers, and the few operations that need intrinsics.
#ifndef TENON_PROVIDERS_CPU_SIMD_VECTOR_H
#define TENON_PROVIDERS_CPU_SIMD_VECTOR_H

#include <math.h>
#include <string.h>

#include "providers/cpu/simd/loops.h"

#if LANES == 16
#include <immintrin.h>
#define X86(name) _mm512_##name
#elif LANES == 8
#include <immintrin.h>
#define X86(name) _mm256_##name
#elif defined(__SSE2__)
#include <emmintrin.h>
#define X86(name) _mm_##name
#elif defined(__aarch64__)
#include <arm_neon.h>
#elif defined(__wasm_simd128__)
#include <wasm_simd128.h>
#endif

#define UNROLLED _Pragma("GCC unroll 16")

// Leaves WebAssembly's compiler a plain pointer, from which it loads at constant offsets.
#ifdef __wasm__
#define HIDE_ORIGIN(pointer) __asm__("" : "+r"(pointer))
#else
#define HIDE_ORIGIN(pointer) (void)(pointer)
#endif

// Has a pointer advanced step by step, where the compiler would keep each step's offset in memory.
#define KEEP_STEPPING(pointer) __asm__("" : "+r"(pointer)) // NOLINT(portability-no-assembler)

typedef float Vector __attribute__((vector_size(LANES * 4)));
typedef int32_t Ints __attribute__((vector_size(LANES * 4))); // also masks: all ones, or zero
typedef uint32_t Words __attribute__((vector_size(LANES * 4)));
typedef double Doubles __attribute__((vector_size(LANES * 8))); // only ever a local variable
typedef uint16_t Halves __attribute__((vector_size(LANES * 2)));
typedef uint8_t Bytes __attribute__((vector_size(LANES)));

#define SIGN_BIT 0x80000000U
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };

ALWAYS_INLINE Vector splat(float x) {
#ifdef X86
    return X86(set1_ps)(x);
#else
    return (Vector){x, x, x, x};
#endif
}

ALWAYS_INLINE Vector load(const void *data) {
    Vector x;
    memcpy(&x, data, sizeof x);
    return x;
}

ALWAYS_INLINE void store(void *data, Vector x) {
    memcpy(data, &x, sizeof x);
}

ALWAYS_INLINE Ints lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Ints)load(numbers);
}

// All ones in the first `count` lanes.
ALWAYS_INLINE Ints first_lanes(int64_t count) {
    return lane_numbers() < (int32_t)count;
}

ALWAYS_INLINE bool any_lane(Ints mask) {
#if LANES == 16
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(X86)
    return X86(movemask_ps)((Vector)mask) != 0;
#else
    return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
#endif
}

#if LANES > 4
// Lane i of the result is lane places[i] % LANES.
ALWAYS_INLINE Vector shuffle(Vector x, Ints places) {
#if LANES == 16
    return _mm512_permutexvar_ps((__m512i)places, x);
#else
    return _mm256_permutevar8x32_ps(x, (__m256i)places);
#endif
}
#endif

// The first `count` lanes, which are 1 to LANES, and zeros.
ALWAYS_INLINE Vector load_some(const void *data, int64_t count) {
    if (__builtin_constant_p(count) && count == LANES) {
        return load(data);
    }
#if LANES == 16
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), data);
#elif LANES == 8
    return _mm256_maskload_ps(data, (__m256i)first_lanes(count));
#elif defined(__wasm_simd128__)
    // A copy of variable size would call out of the module.
    if (count == LANES) {
        return load(data);
    }
    v128_t x = count == 1 ? wasm_v128_load32_zero(data) : wasm_v128_load64_zero(data);
    return (Vector)(count == 3 ? wasm_v128_load32_lane((const float *)data + 2, x, 2) : x);
#else
    Vector x = {0};
    memcpy(&x, data, (size_t)count * sizeof(float));
    return x;
#endif
}

ALWAYS_INLINE void store_some(void *data, Vector x, int64_t count) {
    if (__builtin_constant_p(count) && count == LANES) {
        store(data, x);
        return;
    }
#if LANES == 16
    _mm512_mask_storeu_ps(data, (__mmask16)((1U << count) - 1), x);
#else
    // Pieces of fixed size, since AVX2's masked store is slow on AMD's cores.
    size_t done = 0;
    UNROLLED for (size_t piece = LANES; piece > 0; piece /= 2) {
        if ((size_t)count & piece) {
            memcpy((char *)data + done, (char *)&x + done, piece * sizeof(float));
            done += piece * sizeof(float);
        }
    }
#endif
}

ALWAYS_INLINE void narrow_to_bytes(void *data, Words x) {
#if LANES == 16
    __m128i narrow = _mm512_cvtepi32_epi8((__m512i)x);
#else
    Bytes narrow = __builtin_convertvector(__builtin_convertvector(x, Halves), Bytes);
#endif
    memcpy(data, &narrow, sizeof narrow);
}

ALWAYS_INLINE Vector choose(Ints mask, Vector yes, Vector no) {
#if LANES == 8
    return _mm256_blendv_ps(no, yes, (Vector)mask);
#else
    return (Vector)((mask & (Ints)yes) | (~mask & (Ints)no));
#endif
}

ALWAYS_INLINE Ints least_ints(Ints a, Ints b) {
    return (Ints)choose(a < b, (Vector)a, (Vector)b);
}

// `value`, but 0 where x < limit.
ALWAYS_INLINE Vector zero_below(Vector value, Vector x, Vector limit) {
#if LANES == 16
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(x, limit, _CMP_NLT_UQ), value);
#else
    return (Vector)((Ints)value & ~(x < limit));
#endif
}

// a * b + c
ALWAYS_INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
#if LANES > 4
    return X86(fmadd_ps)(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#elif defined(__wasm_relaxed_simd__)
    return (Vector)wasm_f32x4_relaxed_madd((v128_t)a, (v128_t)b, (v128_t)c);
#else
    return a * b + c;
#endif
}

// This and at_most give x if either is NaN.
ALWAYS_INLINE Vector at_least(Vector x, Vector low) {
#ifdef X86
    return X86(max_ps)(low, x);
#elif defined(__wasm_simd128__)
    return (Vector)wasm_f32x4_pmax((v128_t)x, (v128_t)low);
#else
    return choose(x < low, low, x);
#endif
}

ALWAYS_INLINE Vector at_most(Vector x, Vector high) {
#ifdef X86
    return X86(min_ps)(high, x);
#elif defined(__wasm_simd128__)
    return (Vector)wasm_f32x4_pmin((v128_t)x, (v128_t)high);
#else
    return choose(x > high, high, x);
#endif
}

ALWAYS_INLINE Vector square_root(Vector x) {
#ifdef X86
    return X86(sqrt_ps)(x);
#elif defined(__aarch64__)
    return vsqrtq_f32(x);
#elif defined(__wasm_simd128__)
    return (Vector)wasm_f32x4_sqrt((v128_t)x);
#else
    return (Vector){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

ALWAYS_INLINE Ints is_nan(Vector x) {
    return x != x; // NOLINT(misc-redundant-expression)
}

// This and smaller give NaN if either is.
ALWAYS_INLINE Vector larger(Vector a, Vector b) {
    return choose(is_nan(b), b, at_least(a, b));
}

ALWAYS_INLINE Vector smaller(Vector a, Vector b) {
    return choose(is_nan(b), b, at_most(a, b));
}

ALWAYS_INLINE Vector magnitude(Vector x) {
    return (Vector)((Words)x & ~SIGN_BIT);
}

ALWAYS_INLINE Vector leak(Vector x, Vector slope) {
    return choose(x < 0.0F, x * slope, x);
}

// `x` with its sign bit set if that of `source` is.
ALWAYS_INLINE Vector with_sign(Vector x, Vector source) {
    return (Vector)((Words)x | ((Words)source & SIGN_BIT));
}

// Lane i of the result is lane i ^ distance, for a power of two.
ALWAYS_INLINE Vector swap_lanes(Vector x, int distance) {
    Vector swapped = x;
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        swapped[lane] = x[lane ^ distance];
    }
    return swapped;
}

ALWAYS_INLINE Vector plus(Vector a, Vector b) {
    return a + b;
}

ALWAYS_INLINE float fold_lanes(Vector x, Vector (*combine)(Vector, Vector)) {
    UNROLLED for (int distance = LANES / 2; distance > 0; distance /= 2) {
        x = combine(x, swap_lanes(x, distance));
    }
    return x[0];
}

#endif
