// The dense GEMM of 32-bit integers in WebAssembly, whose 16-bit dot product does two steps of K at
// once. Operands that fit 16 bits, as all quantised ones do, are narrowed on the way.
#ifndef TENON_PROVIDERS_CPU_SIMD_GEMM_PAIRS_H
#define TENON_PROVIDERS_CPU_SIMD_GEMM_PAIRS_H

#include "providers/cpu/simd/gemm.h"

// Narrowing a panel costs about as much as it saves on the fewest rows.
enum { PAIRED_FEWEST_ROWS = 6, PAIRED_MOST_ROWS = 144, PAIRED_MOST_K = 336, SHORT_BITS = 16 };

_Static_assert(CLASS_TILE_VECTORS == PANEL_VECTORS, "a tile is as wide as a panel");
_Static_assert(PAIRED_MOST_ROWS % CLASS_TILE_ROWS == 0, "there is room for whole tiles");

// The taps follow each other, and a zero makes K even.
typedef struct Pairs {
    int64_t count;
    uint16_t a[PAIRED_MOST_ROWS][PAIRED_MOST_K];
    Words b[PAIRED_MOST_K / 2][PANEL_VECTORS];
} Pairs;

// Has bits set if `x`, a word or a vector of them, is outside the range of int16_t.
#define EXCESS(x) (((x) - (uint32_t)INT16_MIN) >> SHORT_BITS)

// Both return whether every number fits. Rows past the last repeat it, to fill a tile.
static bool narrow_rows(const GemmBlock *gemm, Pairs *pairs) {
    const size_t k_count = (size_t)gemm->k_count;
    uint32_t excess = 0;
    for (int64_t row = 0; row < gemm->extent.rows || row % CLASS_TILE_ROWS; row++) {
        const uint32_t *start =
            (const uint32_t *)gemm->a + gemm->rows[min_i64(row, gemm->extent.rows - 1)];
        uint16_t *out = pairs->a[row];
        out[2 * pairs->count - 1] = 0;
        for (int64_t tap = 0; tap < gemm->tap_count; tap++, out += k_count) {
            const uint32_t *in = start + gemm->taps[tap];
            for (size_t k = 0; k < k_count; k++) {
                excess |= EXCESS(in[k]);
                out[k] = (uint16_t)in[k];
            }
        }
    }
    return excess == 0;
}

static bool narrow_panel(const GemmBlock *gemm, int64_t column, Pairs *pairs) {
    const int vectors = PANEL_VECTORS;
    const uint32_t *panel = (const uint32_t *)gemm->b + column / PANEL * gemm->panel_stride;
    Words excess = {0};
    size_t at = 0;
    for (int64_t tap = 0; tap < gemm->tap_count; tap++) {
        const uint32_t *in = panel + tap * gemm->tap_stride;
        for (size_t end = at + (size_t)gemm->k_count; at < end; at++, in += PANEL) {
            Words *pair = pairs->b[at / 2];
            EACH_VECTOR {
                Words x = (Words)load(in + v * LANES);
                excess |= EXCESS(x);
                pair[v] = at % 2 ? pair[v] | x << SHORT_BITS : x & UINT16_MAX;
            }
        }
    }
    return !wasm_v128_any_true((v128_t)excess);
}

static void paired_tile(const GemmBlock *gemm, const Pairs *pairs, int64_t row, int64_t column) {
    const int rows = CLASS_TILE_ROWS;
    const int vectors = CLASS_TILE_VECTORS;
    word_Vector sums[CLASS_TILE_ROWS][CLASS_TILE_VECTORS] = {0};
    const uint16_t *a = &pairs->a[0][0] + row * PAIRED_MOST_K;
    const Words *b = pairs->b[0];
    _Pragma("nounroll") for (size_t left = (size_t)pairs->count; left > 0; left--) {
        HIDE_ORIGIN(a);
        HIDE_ORIGIN(b);
        EACH_ROW {
            v128_t x = wasm_v128_load32_splat(a + r * PAIRED_MOST_K);
            EACH_VECTOR {
                sums[r][v] += (word_Vector)wasm_i32x4_dot_i16x8(x, (v128_t)b[v]);
            }
        }
        a += 2;
        b += vectors;
    }
    word_store_tile(gemm, row, column, sums);
}

static void paired_gemm(const GemmBlock *gemm) {
    Pairs pairs;
    int64_t rows = gemm->extent.rows;
    pairs.count = (gemm->tap_count * gemm->k_count + 1) / 2;
    if (rows < PAIRED_FEWEST_ROWS || rows > PAIRED_MOST_ROWS || pairs.count == 0 ||
        pairs.count > PAIRED_MOST_K / 2 || !narrow_rows(gemm, &pairs)) {
        word_gemm(gemm);
        return;
    }
    for (int64_t column = 0; column < gemm->extent.columns; column += PANEL) {
        bool fits = narrow_panel(gemm, column, &pairs);
        for (int64_t row = 0; row < rows; row += CLASS_TILE_ROWS) {
            if (fits) {
                paired_tile(gemm, &pairs, row, column);
            } else {
                word_tile(gemm, row, column);
            }
        }
    }
}

#endif
