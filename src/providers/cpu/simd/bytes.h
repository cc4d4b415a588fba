// The loops of a quantised network beside its GEMMs: tables, requantising and depthwise sums.
#ifndef TENON_PROVIDERS_CPU_SIMD_BYTES_H
#define TENON_PROVIDERS_CPU_SIMD_BYTES_H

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

// One vector of columns, whose parameters stay in registers.
ALWAYS_INLINE void requantise_columns(const Requantising *how, int64_t column, bool divides,
                                      bool looks_up) {
    const Requantising local = *how;
    Vector scale = load(local.scales + column);
    Vector bias = load(local.biases + column);
    int32_t *sums = (int32_t *)local.sums.data + column;
#if LANES == 16
    const HeldTable table = looks_up ? hold_table(local.table) : (HeldTable){0};
#endif
    for (int64_t row = 0; row < local.extent.rows; row++, sums += local.sums.row_stride) {
        Vector x = plus(__builtin_convertvector((Ints)load(sums), Vector) * scale, bias);
        x = vector_round(divides ? x / local.divisor : x) + local.zero_point;
        x = choose(is_nan(x), splat(0), at_most(at_least(x, splat(local.low)), splat(local.high)));
        Ints result = __builtin_convertvector(x, Ints);
#if LANES == 16
        result = looks_up ? entries_of(&table, result) : result;
#endif
        if (local.bytes.data) {
            narrow_to_bytes((uint8_t *)local.bytes.data + row * local.bytes.row_stride + column,
                            (Words)result);
        } else {
            store(sums, (Vector)result);
        }
    }
    (void)looks_up;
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
    for (int64_t next = 0; next < how->extent.columns; next += LANES) {
        // The last vector of a row of bytes overlaps the one before.
        int64_t last = how->extent.columns - LANES;
        int64_t column = how->bytes.data && next > last ? last : next;
        if (looks_up) {
            requantise_columns(how, column, how->divisor != 1, true);
        } else {
            requantise_columns(how, column, how->divisor != 1, false);
        }
    }
    if (how->table.entries && !looks_up && how->bytes.data) {
        look_up_in_place(how->bytes, how->extent, how->table.entries);
    } else if (how->table.entries && !looks_up) {
        look_up(&(Mapping){.out = how->sums, .in = {how->sums}, .extent = how->extent}, how->table);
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
