// The loops of a quantised network beside its GEMMs: tables, requantising and depthwise sums.
#ifndef TENON_PROVIDERS_CPU_SIMD_BYTES_H
#define TENON_PROVIDERS_CPU_SIMD_BYTES_H

#include "base/memory.h"
#include "providers/cpu/simd/convert.h"
#include "providers/cpu/simd/special.h"

enum { BYTE_SIGN = 0x80 };

#if LANES == 16
// AVX-512 holds a whole table in four registers, as 64 words.
typedef struct HeldTable {
    Vector quarters[4];
    int32_t sign;
} HeldTable;

ALWAYS_INLINE HeldTable hold_table(ByteTable table) {
    HeldTable held = {.sign = table.is_signed ? BYTE_SIGN : 0};
    UNROLLED for (size_t at = 0; at < 4; at++) {
        held.quarters[at] = load(table.entries + at * sizeof(Vector));
    }
    return held;
}

ALWAYS_INLINE Ints entries_of(const HeldTable *table, Ints bytes) {
    __m512i word = (__m512i)(bytes >> 2);
    Vector low = _mm512_permutex2var_ps(table->quarters[0], word, table->quarters[1]);
    Vector high = _mm512_permutex2var_ps(table->quarters[2], word, table->quarters[3]);
    __mmask16 is_high = _mm512_test_epi32_mask((__m512i)bytes, _mm512_set1_epi32(BYTE_SIGN));
    Ints entry = ((Ints)_mm512_mask_mov_ps(low, is_high, high) >> ((bytes & 3) << 3)) & UINT8_MAX;
    return (entry ^ table->sign) - table->sign;
}
#endif

static void look_up(const Mapping *mapping, ByteTable table) {
    const Mapping local = *mapping;
    int32_t sign = table.is_signed ? BYTE_SIGN : 0;
    for (int64_t row = 0; row < local.extent.rows; row++) {
        const int32_t *in = (const int32_t *)local.in[0].data + row * local.in[0].row_stride;
        int32_t *out = (int32_t *)local.out.data + row * local.out.row_stride;
        int64_t at = 0;
#if LANES == 16
        const HeldTable held = hold_table(table);
        for (; local.in[0].column_stride == 1 && at + LANES <= local.extent.columns; at += LANES) {
            store(out + at, (Vector)entries_of(&held, (Ints)load(in + at)));
        }
#endif
        for (; at < local.extent.columns; at++) {
            out[at] = (table.entries[(uint8_t)in[at * local.in[0].column_stride]] ^ sign) - sign;
        }
    }
}

#if LANES > 4
// QuantizeLinear with one scale, and no division. The product with the reciprocal, corrected once
// by its remainder, is the rounded quotient itself (Brisebarre, Muller and Raina, 2004).
typedef struct Quantiser {
    Vector scale;
    Vector reciprocal;
    Vector least; // the inputs that give the ends of the range
    Vector most;
    Ints zero_point;
} Quantiser;

// Nothing may come near the ends of float32's range.
ALWAYS_INLINE bool quantiser_suits(float scale, float zero_point) {
    return scale >= 0x1p-60F && scale <= 0x1p60F && fabsf(zero_point) <= UINT8_MAX &&
           (float)(int32_t)zero_point == zero_point;
}

ALWAYS_INLINE Quantiser quantiser_of(float scale, float zero_point, float low, float high) {
    return (Quantiser){splat(scale), splat(1 / scale), splat((low - zero_point) * scale),
                       splat((high - zero_point) * scale), (Ints){0} + (int32_t)zero_point};
}

ALWAYS_INLINE Ints quantised(const Quantiser *how, Vector x, bool has_scale) {
    x = at_most(at_least(x, how->least), how->most);
    Vector guess = x * how->reciprocal;
    Vector quotient = multiply_add(X86(fnmadd_ps)(guess, how->scale, x), how->reciprocal, guess);
    Words whole = (Words)X86(cvtps_epi32)(has_scale ? quotient : x);
#if LANES == 16
    return (Ints)_mm512_maskz_add_epi32(_mm512_cmp_ps_mask(x, x, _CMP_ORD_Q), (__m512i)whole,
                                        (__m512i)how->zero_point);
#else
    return (Ints)(whole + (Words)how->zero_point) & ~is_nan(x);
#endif
}

// Rows of bytes are no shorter than a vector, and their last vector overlaps the one before.
ALWAYS_INLINE void quantise_row(const Quantiser *how, const float *x, void *out, int64_t count,
                                bool as_bytes) {
    int64_t at = 0;
    _Pragma("GCC unroll 2") for (; at + LANES <= count; at += LANES) {
        Ints whole = quantised(how, load(x + at), true);
        if (as_bytes) {
            narrow_to_bytes((uint8_t *)out + at, (Words)whole);
        } else {
            store((int32_t *)out + at, (Vector)whole);
        }
    }
    if (at < count && as_bytes) {
        narrow_to_bytes((uint8_t *)out + count - LANES,
                        (Words)quantised(how, load(x + count - LANES), true));
    } else if (at < count) {
        store_some((int32_t *)out + at, (Vector)quantised(how, load_some(x + at, count - at), true),
                   count - at);
    }
}

static bool quantise(const Mapping *mapping, bool is_signed, bool as_bytes) {
    const Mapping local = *mapping;
    float scale = *(const float *)local.in[1].data;
    float zero_point = *(const float *)local.in[2].data;
    if (!quantiser_suits(scale, zero_point) || local.in[0].column_stride != 1 ||
        (as_bytes && local.extent.columns < LANES)) {
        return false;
    }
    float low = is_signed ? INT8_MIN : 0;
    const Quantiser how = quantiser_of(scale, zero_point, low, low + UINT8_MAX);
    for (int64_t row = 0; row < local.extent.rows; row++) {
        const float *x = (const float *)local.in[0].data + row * local.in[0].row_stride;
        int64_t start = row * local.out.row_stride;
        if (as_bytes) {
            quantise_row(&how, x, (uint8_t *)local.out.data + start, local.extent.columns, true);
        } else {
            quantise_row(&how, x, (int32_t *)local.out.data + start, local.extent.columns, false);
        }
    }
    return true;
}
#endif

ALWAYS_INLINE Ints divided(const Requantising *how, Vector x) {
    x = vector_round(how->divisor != 1 ? x / how->divisor : x) + how->zero_point;
    x = choose(is_nan(x), splat(0), at_most(at_least(x, splat(how->low)), splat(how->high)));
    return __builtin_convertvector(x, Ints);
}

typedef enum Division { DIVIDES, MULTIPLIES, HAS_NO_DIVISOR } Division;

// One vector of columns, whose parameters stay in registers.
ALWAYS_INLINE void requantise_columns(const Requantising *how, int64_t column, Division division,
                                      bool looks_up) {
    const Requantising local = *how;
    Vector scale = load(local.scales + column);
    Vector bias = load(local.biases + column);
    const int32_t *sums = (int32_t *)local.sums.data + column;
#if LANES == 16
    const HeldTable table = looks_up ? hold_table(local.table) : (HeldTable){0};
#endif
#if LANES > 4
    const Quantiser quantiser =
        division == DIVIDES ? (Quantiser){0}
                            : quantiser_of(local.divisor, local.zero_point, local.low, local.high);
#endif
    for (int64_t row = 0, at = column; row < local.extent.rows; row++, at += local.out.row_stride) {
        Vector x = plus(
            __builtin_convertvector((Ints)load(sums + row * local.sums.row_stride), Vector) * scale,
            bias);
#if LANES > 4
        Ints result = division == DIVIDES ? divided(&local, x)
                                          : quantised(&quantiser, x, division == MULTIPLIES);
#else
        Ints result = divided(&local, x);
#endif
#if LANES == 16
        result = looks_up ? entries_of(&table, result) : result;
#endif
        if (local.as_bytes) {
            narrow_to_bytes((uint8_t *)local.out.data + at, (Words)result);
        } else {
            store((int32_t *)local.out.data + at, (Vector)result);
        }
    }
    (void)division;
    (void)looks_up;
}

ALWAYS_INLINE void requantise_by(const Requantising *how, Division division, bool looks_up) {
    // The last vector of a row overlaps the one before.
    int64_t last = max_i64(how->extent.columns - LANES, 0);
    for (int64_t next = 0; next < how->extent.columns; next += LANES) {
        if (looks_up) {
            requantise_columns(how, min_i64(next, last), division, true);
        } else {
            requantise_columns(how, min_i64(next, last), division, false);
        }
    }
}

static void look_up_in_place(Plane bytes, Extent extent, const uint8_t *entries) {
    for (int64_t row = 0; row < extent.rows; row++) {
        uint8_t *x = (uint8_t *)bytes.data + row * bytes.row_stride;
        _Pragma("GCC unroll 8") for (int64_t at = 0; at < extent.columns; at++) {
            x[at] = entries[x[at]];
        }
    }
}

static void requantise(const Requantising *how) {
    bool looks_up = LANES == 16 && how->table.entries;
#if LANES > 4
    if (!quantiser_suits(how->divisor, how->zero_point) || how->low > how->high) {
        requantise_by(how, DIVIDES, looks_up);
    } else if (how->divisor != 1) {
        requantise_by(how, MULTIPLIES, looks_up);
    } else {
        requantise_by(how, HAS_NO_DIVISOR, looks_up);
    }
#else
    requantise_by(how, DIVIDES, looks_up);
#endif
    if (how->table.entries && !looks_up && how->as_bytes) {
        look_up_in_place(how->out, how->extent, how->table.entries);
    } else if (how->table.entries && !looks_up) {
        look_up(&(Mapping){.out = how->out, .in = {how->out}, .extent = how->extent}, how->table);
    }
}

// Both factors fit 16 bits, and the high half of `byte` is zero.
ALWAYS_INLINE Words times_byte(Words byte, Words weight) {
#if LANES == 16
    return (Words)_mm512_madd_epi16((__m512i)byte, (__m512i)weight);
#elif LANES == 8
    return (Words)_mm256_madd_epi16((__m256i)byte, (__m256i)weight);
#elif defined(X86)
    return (Words)_mm_madd_epi16((__m128i)byte, (__m128i)weight);
#else
    return byte * weight;
#endif
}

static void depthwise_int8(const Int8Block *block) {
    const Int8Block local = *block;
    int64_t channels = local.extent.columns;
    for (int64_t row = 0; row < local.extent.rows; row += DEPTHWISE_ROWS) {
        for (int64_t column = 0; column < channels; column += LANES) {
            const uint8_t *a = local.a + row * local.a_stride + column;
            const int8_t *b = local.b + column * WORD_BYTES;
            Words sums[DEPTHWISE_ROWS];
            UNROLLED for (int r = 0; r < DEPTHWISE_ROWS; r++) {
                sums[r] = (Words)load(local.start + column);
            }
            for (int64_t k = 0; k < local.k_count; k++) {
                Words weight = (Words)load(b);
                UNROLLED for (int r = 0; r < DEPTHWISE_ROWS; r++) {
                    sums[r] += times_byte(widen_bytes(a + r * local.a_stride), weight);
                }
                a += channels;
                b += local.out_stride * WORD_BYTES;
            }
            UNROLLED for (int r = 0; r < DEPTHWISE_ROWS; r++) {
                store(local.out + (row + r) * local.out_stride + column, (Vector)sums[r]);
            }
        }
    }
}

#endif
