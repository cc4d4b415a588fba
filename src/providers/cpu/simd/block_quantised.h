// Decoding and GEMV for block-quantised weights, which stay in 4 or 8 bits: see QuantisedPanels.
#ifndef TENON_PROVIDERS_CPU_SIMD_BLOCK_QUANTISED_H
#define TENON_PROVIDERS_CPU_SIMD_BLOCK_QUANTISED_H

#include "providers/cpu/simd/maps.h"
#include "providers/cpu/simd/tiles.h"

enum { WORD_BITS = 32, HALF_WORD_BITS = 16, STREAM_AHEAD_WORDS = 1024 };

ALWAYS_INLINE Vector to_floats(Words x) {
    return __builtin_convertvector((Ints)x, Vector);
}

ALWAYS_INLINE Vector zero_points(const QuantisedPanels *quantised, const float *scales, int bits) {
    return quantised->format.has_zero_points ? load(scales + PANEL)
                                             : splat((float)(1 << (bits - 1)));
}

ALWAYS_INLINE const float *scales_of(const QuantisedPanels *quantised, int64_t panel,
                                     int64_t block) {
    int64_t blocks = quantised->k_count / quantised->format.block;
    return quantised->parameters +
           (panel * blocks + block) * (1 + quantised->format.has_zero_points) * PANEL;
}

ALWAYS_INLINE void decode_as(const QuantisedPanels *quantised, int64_t panel, int64_t from,
                             int64_t count, float *out, int bits) {
    const int vectors = PANEL_VECTORS;
    const int fields = WORD_BITS / bits;
    const uint32_t *words = quantised->words + (panel * quantised->k_count + from) / fields * PANEL;
    for (int64_t k = from; k < from + count;) {
        int64_t block = k / quantised->format.block;
        const float *scales = scales_of(quantised, panel, block);
        int64_t end = min_i64((block + 1) * quantised->format.block, from + count);
        for (; k < end; k += fields, words += PANEL, out += (int64_t)fields * PANEL) {
            EACH_VECTOR {
                __builtin_prefetch(words + v * LANES + STREAM_AHEAD_WORDS, 0, 2);
                Vector scale = load(scales + v * LANES);
                Vector zero = zero_points(quantised, scales + v * LANES, bits);
                Words word = (Words)load(words + v * LANES);
                UNROLLED for (int64_t field = 0; field < fields; field++, word >>= bits) {
                    Vector integer = to_floats(word & ((1U << bits) - 1));
                    store(out + field * PANEL + v * LANES, (integer - zero) * scale);
                }
            }
        }
    }
}

static void decode_panel(const QuantisedPanels *quantised, int64_t panel, int64_t from,
                         int64_t count, float *out) {
    const QuantisedPanels local = *quantised;
    if (local.format.bits == 4) {
        decode_as(&local, panel, from, count, out, 4);
    } else {
        decode_as(&local, panel, from, count, out, 8);
    }
}

// An integer is masked where it lies in its half of a word. That saves a shift, but multiplies it
// by this power of two, so the input is divided by the same beforehand.
ALWAYS_INLINE float field_factor(int64_t k, int bits) {
    return (float)(1 << (k * bits % HALF_WORD_BITS));
}

ALWAYS_INLINE void prepare_row(const QuantisedPanels *quantised, float *a, float *block_sums,
                               int bits) {
    Vector undo;
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        undo[lane] = 1.0F / field_factor(lane, bits);
    }
    for (int64_t k = 0; k < quantised->k_count; k += quantised->format.block) {
        *block_sums++ = fold_row(a + k, quantised->format.block, 0, plus);
    }
    for (int64_t k = 0; k < quantised->k_count; k += LANES) {
        store(a + k, load(a + k) * undo);
    }
}

typedef Vector HalfSums[2][PANEL_VECTORS];

ALWAYS_INLINE void add_words(HalfSums sums, const float *a, const uint32_t *words, int bits) {
    const int vectors = PANEL_VECTORS;
    const int fields = HALF_WORD_BITS / bits;
    EACH_VECTOR {
        __builtin_prefetch(words + v * LANES + STREAM_AHEAD_WORDS, 0, 2);
        Words word = (Words)load(words + v * LANES);
        UNROLLED for (int half = 0; half < 2; half++, word >>= HALF_WORD_BITS) {
            UNROLLED for (int field = 0; field < fields; field++) {
                Vector integer = to_floats(word & (((1U << bits) - 1) << (field * bits)));
                sums[half][v] =
                    multiply_add(integer, splat(a[half * fields + field]), sums[half][v]);
            }
        }
    }
}

ALWAYS_INLINE void row_by_panel(const QuantisedPanels *quantised, const QuantisedGemv *row,
                                int64_t panel, float *out, int bits) {
    const int vectors = PANEL_VECTORS;
    const int fields = WORD_BITS / bits;
    const uint32_t *words = quantised->words + panel * quantised->k_count / fields * PANEL;
    const float *scales = scales_of(quantised, panel, 0);
    const float *block_sum = row->block_sums;
    Vector totals[PANEL_VECTORS] = {0};
    for (const float *a = row->a; a < row->a + quantised->k_count; block_sum++) {
        HalfSums sums = {0};
        for (const float *end = a + quantised->format.block; a < end; a += fields, words += PANEL) {
            add_words(sums, a, words, bits);
        }
        EACH_VECTOR {
            __builtin_prefetch(scales + v * LANES + STREAM_AHEAD_WORDS, 0, 2);
            Vector centred = multiply_add(zero_points(quantised, scales + v * LANES, bits),
                                          splat(-*block_sum), sums[0][v] + sums[1][v]);
            totals[v] = multiply_add(centred, load(scales + v * LANES), totals[v]);
        }
        scales += (int64_t)(1 + quantised->format.has_zero_points) * PANEL;
    }
    EACH_VECTOR {
        store(out + v * LANES, totals[v]);
    }
}

ALWAYS_INLINE void quantised_gemv_as(const QuantisedPanels *quantised, const QuantisedGemv *row,
                                     int bits) {
    prepare_row(quantised, row->a, row->block_sums, bits);
    for (int64_t at = 0; at < row->panel_count; at++) {
        row_by_panel(quantised, row, row->panel + at, row->out + at * PANEL, bits);
    }
}

// The same GEMV of a prepared row, but with each weight decoded first.
__attribute__((cold)) static void decoded_gemv(const QuantisedPanels *quantised,
                                               const QuantisedGemv *row) {
    enum { STEP = 8 };
    float weights[STEP * PANEL];
    memset(row->out, 0, (size_t)row->panel_count * PANEL * sizeof(float));
    for (int64_t at = 0; at < row->panel_count; at++) {
        for (int64_t k = 0; k < quantised->k_count; k++) {
            if (k % STEP == 0) {
                decode_panel(quantised, row->panel + at, k, STEP, weights);
            }
            Vector x = splat(row->a[k] * field_factor(k, quantised->format.bits));
            for (int64_t column = 0; column < PANEL; column += LANES) {
                float *sums = row->out + at * PANEL + column;
                store(sums, multiply_add(x, load(weights + k % STEP * PANEL + column), load(sums)));
            }
        }
    }
}

// Summing the integers and the zero points apart turns an infinity into NaN, and may overflow where
// the true sum does not. So a row that does not come out finite is done again.
static void quantised_gemv(const QuantisedPanels *quantised, const QuantisedGemv *row) {
    const QuantisedPanels local = *quantised;
    if (local.format.bits == 4) {
        quantised_gemv_as(&local, row, 4);
    } else {
        quantised_gemv_as(&local, row, 8);
    }
    if (!isfinite(fold_row(row->out, row->panel_count * PANEL, 0, plus))) {
        decoded_gemv(quantised, row);
    }
}

#endif
