// The micro-kernel of a convolution whose lanes are neighbouring positions, rather than channels.
#ifndef TENON_PROVIDERS_CPU_SIMD_PLANAR_H
#define TENON_PROVIDERS_CPU_SIMD_PLANAR_H

#include "providers/cpu/simd/gemm.h"

enum { PLANAR_ROWS = 4 };

ALWAYS_INLINE void planar_tile(const PlanarBlock *block, int64_t row, int64_t column, int rows,
                               int vectors) {
    Vector sums[PLANAR_ROWS][PLANAR_VECTORS];
    EACH_ROW EACH_VECTOR {
        sums[r][v] = (Vector){0};
    }
    const float *weights = block->weights + row;
    for (int64_t term = 0; term < block->term_count; term++, weights += block->extent.rows) {
        const float *x = block->x + column + block->terms[term];
        EACH_VECTOR {
            Vector pixels = load(x + v * LANES);
            EACH_ROW {
                sums[r][v] = multiply_add(pixels, splat(weights[r]), sums[r][v]);
            }
        }
    }
    EACH_ROW EACH_VECTOR {
        store(block->out + (row + r) * block->out_stride + column + v * LANES, sums[r][v]);
    }
}

ALWAYS_INLINE void planar_strip(const PlanarBlock *block, int64_t row, int rows) {
    const int vectors = rows > 2 ? PANEL_VECTORS : PLANAR_VECTORS / rows;
    for (int64_t column = 0; column < block->extent.columns; column += (int64_t)vectors * LANES) {
        planar_tile(block, row, column, rows, vectors);
    }
}

static void convolve_planes(const PlanarBlock *block) {
    const PlanarBlock local = *block;
    for (int64_t row = 0, height = 0; row < local.extent.rows; row += height) {
        height = strip_height(local.extent.rows - row, PLANAR_ROWS);
        UNROLLED for (int rows = 1; rows <= PLANAR_ROWS; rows++) {
            if (rows == height) {
                planar_strip(&local, row, rows);
            }
        }
    }
}

#endif
