// 4-bit weights times rows that are rounded to 8 bits. Each block is summed in int32, and then
// scaled. int8_gemm.h includes this, with dot_nibbles defined.
#ifndef TENON_PROVIDERS_CPU_SIMD_ROUNDED_GEMM_H
#define TENON_PROVIDERS_CPU_SIMD_ROUNDED_GEMM_H

#include "providers/cpu/simd/special.h"

enum { NIBBLES = 8, NIBBLE_BITS = 4, MIDDLE_NIBBLE = 8, ROUNDED_ROWS = 4, NIBBLES_AHEAD = 1024 };

typedef uint64_t Octets __attribute__((vector_size(sizeof(Vector))));

// Swaps the bits under the mask with those `distance` above them.
ALWAYS_INLINE Octets swap_bits(Octets x, uint64_t mask, int distance) {
    Octets difference = (x ^ (x >> distance)) & mask;
    return x ^ difference ^ (difference << distance);
}

static void round_row(const QuantisedPanels *weights, const float *x, const RoundedRows *rows) {
    int64_t block = weights->format.block;
    float *factors = rows->factors;
    for (int64_t first = 0; first < weights->k_count; first += block) {
        Vector largest = splat(0);
        for (int64_t at = 0; at < block; at += LANES) {
            largest =
                larger(largest, magnitude(load_some(x + first + at, min_i64(block - at, LANES))));
        }
        float size = fold_lanes(largest, larger);
        float scale = size / INT8_MAX;
        // Values too small to have a scale count as 0. An infinity or a NaN spoils the scale alone.
        bool is_usable = isnormal(scale);
        Vector inverse = splat(is_usable ? INT8_MAX / size : 0);
        Vector sum = splat(0);
        for (int64_t at = 0; at < block; at += LANES) {
            Vector whole =
                is_usable
                    ? vector_round(load_some(x + first + at, min_i64(block - at, LANES)) * inverse)
                    : splat(0);
            narrow_to_bytes(rows->bytes + first + at, (Words) __builtin_convertvector(whole, Ints));
            sum += whole;
        }
        *factors++ = scale;
        *factors++ = -scale * fold_lanes(sum, plus);
    }
    for (int64_t at = 0; at < weights->k_count; at += sizeof(Vector)) {
        Octets bytes = swap_bits((Octets)load(rows->bytes + at), 0x0000FF000000FF00, 8);
        store(rows->bytes + at, (Vector)swap_bits(bytes, 0x00000000FFFF0000, 16));
    }
}

typedef Words RoundedSums[ROUNDED_ROWS][PANEL_VECTORS];

ALWAYS_INLINE void add_nibbles(RoundedSums sums, const int8_t *a, int64_t stride,
                               const uint32_t *words, int rows) {
    const int vectors = PANEL_VECTORS;
    UNROLLED for (int64_t half = 0; half < 2; half++) {
        Words nibbles[PANEL_VECTORS];
        EACH_VECTOR {
            nibbles[v] = ((Words)load(words + v * LANES) >> (half * NIBBLE_BITS)) & 0x0F0F0F0FU;
        }
        EACH_ROW {
            Words x = splat_word(a + r * stride + half * WORD_BYTES);
            EACH_VECTOR {
                sums[r][v] = dot_nibbles(sums[r][v], nibbles[v], x);
                PIN(sums[r][v]);
            }
        }
    }
}

// Some rows by one panel, over all of K.
ALWAYS_INLINE void rounded_tile(const QuantisedPanels *weights, const RoundedGemm *tile, int rows) {
    const int vectors = PANEL_VECTORS;
    const RoundedRows a = tile->a;
    const BlockFormat format = weights->format;
    int64_t blocks = weights->k_count / format.block;
    int64_t scale_step = (int64_t)(1 + format.has_zero_points) * PANEL;
    const uint32_t *words = weights->words + tile->panel * weights->k_count / NIBBLES * PANEL;
    const float *scales = weights->parameters + tile->panel * blocks * scale_step;
    Vector totals[ROUNDED_ROWS][PANEL_VECTORS] = {0};
    for (int64_t block = 0; block < blocks; block++, scales += scale_step) {
        RoundedSums sums = {0};
        for (int64_t k = block * format.block; k < (block + 1) * format.block; k += NIBBLES) {
            EACH_VECTOR {
                __builtin_prefetch(words + v * LANES + NIBBLES_AHEAD, 0, 2);
            }
            add_nibbles(sums, a.bytes + k, a.stride, words, rows);
            words += PANEL;
        }
        EACH_VECTOR {
            __builtin_prefetch(scales + v * LANES + NIBBLES_AHEAD, 0, 2);
            Vector scale = load(scales + v * LANES);
            Vector zero =
                format.has_zero_points ? load(scales + PANEL + v * LANES) : splat(MIDDLE_NIBBLE);
            EACH_ROW {
                const float *factors = a.factors + 2 * (r * blocks + block);
                Vector sum = multiply_add(__builtin_convertvector((Ints)sums[r][v], Vector),
                                          splat(factors[0]), zero * factors[1]);
                totals[r][v] = multiply_add(sum, scale, totals[r][v]);
            }
        }
    }
    EACH_ROW EACH_VECTOR {
        store((float *)tile->out.data + r * tile->out.row_stride + v * LANES, totals[r][v]);
    }
}

static void rounded_gemm(const QuantisedPanels *weights, const RoundedGemm *gemm) {
    int64_t blocks = weights->k_count / weights->format.block;
    for (int64_t column = 0; column < gemm->extent.columns; column += PANEL) {
        for (int64_t row = 0, height = 0; row < gemm->extent.rows; row += height) {
            RoundedGemm tile = *gemm;
            tile.a.bytes += row * tile.a.stride;
            tile.a.factors += 2 * row * blocks;
            tile.panel += column / PANEL;
            tile.out.data = (float *)tile.out.data + row * tile.out.row_stride + column;
            height = gemm->extent.rows - row;
            height = height >= ROUNDED_ROWS ? ROUNDED_ROWS : min_i64(height, 2);
            if (height == ROUNDED_ROWS) {
                rounded_tile(weights, &tile, ROUNDED_ROWS);
            } else if (height == 2) {
                rounded_tile(weights, &tile, 2);
            } else {
                rounded_tile(weights, &tile, 1);
            }
        }
    }
}

#endif
