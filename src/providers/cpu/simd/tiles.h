// What the micro-kernels share. Each keeps a tile of sums in registers: up to STRIP_ROWS rows by
// PANEL_VECTORS vectors. The tile's size is a constant in every copy.
#ifndef TENON_PROVIDERS_CPU_SIMD_TILES_H
#define TENON_PROVIDERS_CPU_SIMD_TILES_H

#include "base/memory.h"
#include "providers/cpu/simd/vector.h"

enum { PANEL = PANEL_VECTORS * LANES, LINE_BYTES = 64, LINE_FLOATS = LINE_BYTES / sizeof(float) };

#define EACH_ROW UNROLLED for (int64_t r = 0; r < rows; r++)
#define EACH_VECTOR UNROLLED for (int64_t v = 0; v < vectors; v++)

#define FOR_FOUR_ROWS(X, kind, vectors)                                                            \
    X(kind, 1, vectors) X(kind, 2, vectors) X(kind, 3, vectors) X(kind, 4, vectors)
#define FOR_FIVE_ROWS(X, kind, vectors) FOR_FOUR_ROWS(X, kind, vectors) X(kind, 5, vectors)
#ifdef __wasm__
#define FOR_ROWS FOR_FIVE_ROWS
#else
#define FOR_ROWS(X, kind, vectors) FOR_FIVE_ROWS(X, kind, vectors) X(kind, 6, vectors)
#endif
#if PANEL_VECTORS == 4
#define FOR_TILES(X, kind)                                                                         \
    FOR_ROWS(X, kind, 1) FOR_ROWS(X, kind, 2) FOR_ROWS(X, kind, 3) FOR_ROWS(X, kind, 4)
#else
#define FOR_TILES(X, kind) FOR_ROWS(X, kind, 1) FOR_ROWS(X, kind, 2)
#endif

#define LIST_TILE(kind, rows, vectors) [(vectors) - 1][(rows) - 1] = kind##_##rows##_##vectors,

// The last two strips share their rows evenly, since a thin one leaves the multipliers idle.
ALWAYS_INLINE int64_t strip_height(int64_t left, int64_t most) {
    if (left >= 2 * most) {
        return most;
    }
    return left > most ? (left + 1) / 2 : left;
}

ALWAYS_INLINE int64_t panel_vectors(int64_t columns_left) {
    return columns_left < PANEL ? (columns_left + LANES - 1) / LANES : PANEL_VECTORS;
}

#endif
