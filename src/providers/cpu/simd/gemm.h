// The float32 micro-kernels of a GemmBlock.
#ifndef TENON_PROVIDERS_CPU_SIMD_GEMM_H
#define TENON_PROVIDERS_CPU_SIMD_GEMM_H

#include "providers/cpu/simd/tiles.h"

enum { K_UNROLL = 4 };

// Prefetches in each unrolled step. At a line apiece, two strips would fetch as much as they read.
ALWAYS_INLINE int64_t step_fetches(int64_t vectors) {
    return (vectors * LANES * K_UNROLL / 2 + LINE_FLOATS - 1) / LINE_FLOATS;
}

typedef struct Tile {
    int64_t row;
    int64_t column;
    const float *b;
    const char *ahead; // only ever prefetched
    int64_t ahead_step;
} Tile;

typedef Vector Sums[STRIP_ROWS][PANEL_VECTORS];

// Applies a Finish to the sums that begin at `row` and `column`, in `lanes` of each vector.
ALWAYS_INLINE void finish_sums(const Finish *finish, int64_t row, int64_t column, Sums sums,
                               int rows, int vectors, int64_t lanes) {
    if (finish->bias) {
        EACH_VECTOR {
            Vector bias = load_some(finish->bias + column + v * LANES, lanes);
            EACH_ROW {
                sums[r][v] += bias;
            }
        }
    }
    if (finish->residual) {
        const float *residual = finish->residual + row * finish->residual_stride;
        EACH_ROW EACH_VECTOR {
            sums[r][v] +=
                load_some(residual + r * finish->residual_stride + column + v * LANES, lanes);
        }
    }
    if (finish->slope) {
        EACH_ROW EACH_VECTOR {
            sums[r][v] = leak(sums[r][v], load_some(finish->slope + column + v * LANES, lanes));
        }
    }
    if (finish->clamps) {
        EACH_ROW EACH_VECTOR {
            sums[r][v] = at_most(at_least(sums[r][v], splat(finish->low)), splat(finish->high));
        }
    }
}

// Finishes `count` lanes of one row.
ALWAYS_INLINE Vector finished(const Finish *finish, int64_t row, int64_t column, int64_t count,
                              Vector x) {
    Sums sums;
    sums[0][0] = x;
    finish_sums(finish, row, column, sums, 1, 1, count);
    return sums[0][0];
}

// Finishes the vector of a tile's sums that begins at `column`, which may be partial.
static void finish_some(const GemmBlock *gemm, int64_t row, int64_t column, const Vector *sums,
                        int64_t rows) {
    const Finish finish = gemm->finish;
    int64_t count = min_i64(gemm->extent.columns - column, LANES);
    int64_t stride = gemm->out_stride;
    float *out = (float *)gemm->out + row * stride + column;
    for (int64_t r = 0; r < rows; r++) {
        store_some(out + r * stride, finished(&finish, row + r, column, count, sums[r]), count);
    }
}

ALWAYS_INLINE void finish_tile(const GemmBlock *gemm, const Tile *tile, Sums sums, int rows,
                               int vectors) {
    if (tile->column + (int64_t)vectors * LANES <= gemm->extent.columns) {
        finish_sums(&gemm->finish, tile->row, tile->column, sums, rows, vectors, LANES);
        int64_t stride = gemm->out_stride;
        float *out = (float *)gemm->out + tile->row * stride + tile->column;
        EACH_ROW EACH_VECTOR {
            store(out + r * stride + v * LANES, sums[r][v]);
        }
        return;
    }
    Vector spilled[PANEL_VECTORS][STRIP_ROWS];
    EACH_ROW EACH_VECTOR {
        spilled[v][r] = sums[r][v];
    }
    for (int64_t v = 0; v < vectors; v++) {
        finish_some(gemm, tile->row, tile->column + v * LANES, spilled[v], rows);
    }
}

ALWAYS_INLINE void start_tile(const GemmBlock *gemm, const Tile *tile, Sums sums, int rows,
                              int vectors) {
    if (gemm->partial) {
        int64_t stride = gemm->partial_stride;
        const float *partial = (const float *)gemm->partial + tile->row * stride + tile->column;
        EACH_ROW EACH_VECTOR {
            sums[r][v] = load(partial + r * stride + v * LANES);
        }
    } else {
        EACH_ROW EACH_VECTOR {
            sums[r][v] = (Vector){0};
        }
    }
}

// sum + a * b, in the register of `sum`. A tile needs 15 of AVX2's 16 registers, and GCC spills
// some if it may choose which operand to overwrite.
ALWAYS_INLINE Vector accumulate(Vector sum, Vector a, Vector b) {
#if LANES == 8
    // NOLINTNEXTLINE(portability-no-assembler)
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#else
    return multiply_add(a, b, sum);
#endif
}

ALWAYS_INLINE void dense_step(Sums sums, const float *const *a, int64_t k, const float *b, int rows,
                              int vectors) {
    Vector weights[PANEL_VECTORS];
    EACH_VECTOR {
        weights[v] = load(b + v * LANES);
    }
    EACH_ROW {
        Vector x = splat(a[r][k]);
        EACH_VECTOR {
            sums[r][v] = accumulate(sums[r][v], x, weights[v]);
        }
    }
}

#ifdef __wasm__
// WebAssembly's compiler moves a value down to its only use. Over several steps in one block, that
// keeps all their operands alive, and the engine spills them. So every step ends in a branch.
ALWAYS_INLINE void dense_tap(const GemmBlock *gemm, const Tile *tile, int64_t tap, Sums sums,
                             Sums others, const float **a, int rows, int vectors) {
    const float *b = tile->b + tap * gemm->tap_stride;
    for (size_t left = (size_t)gemm->k_count; left > 0; left -= K_UNROLL) {
        UNROLLED for (size_t i = 0; i < K_UNROLL; i++) {
            dense_step(i % 2 ? others : sums, a, (int64_t)i, b + i * PANEL, rows, vectors);
            if (left == i + 1) {
                return;
            }
        }
        b += (size_t)K_UNROLL * PANEL;
        HIDE_ORIGIN(b);
        EACH_ROW {
            a[r] += K_UNROLL;
            HIDE_ORIGIN(a[r]);
        }
    }
}
#else
ALWAYS_INLINE void dense_tap(const GemmBlock *gemm, const Tile *tile, int64_t tap, Sums sums,
                             Sums others, const float *const *a, int rows, int vectors) {
    const float *b = tile->b + tap * gemm->tap_stride;
    const char *ahead = tile->ahead + tap * gemm->tap_stride * (int64_t)sizeof(float);
    int64_t ahead_step = tile->ahead_step;
    int64_t k = 0;
    int64_t end = gemm->k_count;
    for (; k + K_UNROLL <= end; k += K_UNROLL) {
        UNROLLED for (int i = 0; i < K_UNROLL; i++, b += PANEL) {
            UNROLLED for (int fetch = i; fetch < step_fetches(vectors); fetch += K_UNROLL) {
                __builtin_prefetch(ahead, 0, 2);
                ahead += ahead_step;
                KEEP_STEPPING(ahead);
            }
            dense_step(i % 2 ? others : sums, a, k + i, b, rows, vectors);
        }
    }
    for (; k < end; k++, b += PANEL) {
        dense_step(sums, a, k, b, rows, vectors);
    }
}
#endif

// Finds what each row reads at a tap. False if that is padding for all of them.
ALWAYS_INLINE bool locate_tap(const GemmBlock *gemm, const Tile *tile, int64_t tap, const float **a,
                              int rows) {
    static const float padding[MASKED_K] = {0};
    EACH_ROW {
        a[r] = (const float *)gemm->a + (gemm->rows[tile->row + r] + gemm->taps[tap]);
    }
    if (!gemm->insides) {
        return true;
    }
    uint64_t any = 0;
    EACH_ROW {
        uint64_t is_inside = gemm->insides[tile->row + r] >> tap & 1;
        a[r] = is_inside ? a[r] : padding;
        any |= is_inside;
    }
    return any;
}

ALWAYS_INLINE void dense_tile(const GemmBlock *gemm, const Tile *tile, int rows, int vectors) {
    // A few accumulators would wait on each other, so steps alternate with a second set.
    const bool alternates = rows * vectors <= STRIP_ROWS * PANEL_VECTORS / 3;
    Sums sums;
    Sums others;
    start_tile(gemm, tile, sums, rows, vectors);
    EACH_ROW EACH_VECTOR {
        others[r][v] = (Vector){0};
    }
    for (int64_t tap = 0; tap < gemm->tap_count; tap++) {
        const float *a[STRIP_ROWS];
        if (locate_tap(gemm, tile, tap, a, rows)) {
            dense_tap(gemm, tile, tap, sums, alternates ? others : sums, a, rows, vectors);
        }
    }
    if (alternates) {
        EACH_ROW EACH_VECTOR {
            sums[r][v] += others[r][v];
        }
    }
    finish_tile(gemm, tile, sums, rows, vectors);
}

ALWAYS_INLINE void slide_tap(Sums sums, const float *const *a, int64_t at, const float *b, int rows,
                             int vectors, TapKind kind) {
    EACH_VECTOR {
        Vector weight = kind == TAPS_DEPTHWISE ? load(b + v * LANES) : splat(1.0F);
        EACH_ROW {
            Vector x = load(a[r] + at + v * LANES);
            sums[r][v] =
                kind == TAPS_MAX ? larger(sums[r][v], x) : multiply_add(x, weight, sums[r][v]);
        }
    }
}

ALWAYS_INLINE void slide(const GemmBlock *gemm, const Tile *tile, Sums sums, int rows, int vectors,
                         TapKind kind) {
    const int64_t *starts = gemm->rows + tile->row;
    const float *x = (const float *)gemm->a + tile->column;
    Vector padding[PANEL_VECTORS];
    EACH_VECTOR {
        padding[v] = splat(kind == TAPS_MAX ? -INFINITY : 0.0F);
    }
    uint64_t inside = UINT64_MAX;
    const float *a[STRIP_ROWS];
    EACH_ROW {
        a[r] = x + starts[r];
        inside &= gemm->insides ? gemm->insides[tile->row + r] : UINT64_MAX;
        EACH_VECTOR {
            sums[r][v] = padding[v];
        }
    }
    for (int64_t tap = 0; tap < gemm->tap_count; tap++) {
        const float *b = kind == TAPS_DEPTHWISE ? tile->b + tap * gemm->tap_stride : NULL;
        if (inside == UINT64_MAX) {
            slide_tap(sums, a, gemm->taps[tap], b, rows, vectors, kind);
            continue;
        }
        const float *sources[STRIP_ROWS];
        EACH_ROW {
            uintptr_t keeps = 0 - (uintptr_t)(gemm->insides[tile->row + r] >> tap & 1);
            uintptr_t pixel = (uintptr_t)(a[r] + gemm->taps[tap]);
            // A branch here would seldom be predicted.
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            sources[r] = (const float *)((pixel & keeps) | ((uintptr_t)padding & ~keeps));
        }
        slide_tap(sums, sources, 0, b, rows, vectors, kind);
    }
}

ALWAYS_INLINE void sliding_tile(const GemmBlock *gemm, const Tile *tile, int rows, int vectors) {
    Sums sums;
    if (gemm->kind == TAPS_DEPTHWISE) {
        slide(gemm, tile, sums, rows, vectors, TAPS_DEPTHWISE);
    } else if (gemm->kind == TAPS_SUM) {
        slide(gemm, tile, sums, rows, vectors, TAPS_SUM);
    } else {
        slide(gemm, tile, sums, rows, vectors, TAPS_MAX);
    }
    finish_tile(gemm, tile, sums, rows, vectors);
}

typedef void (*TileKernel)(const GemmBlock *gemm, const Tile *tile);

#define DEFINE_TILE(kind, rows, vectors)                                                           \
    static void kind##_##rows##_##vectors(const GemmBlock *gemm, const Tile *tile) {               \
        kind##_tile(gemm, tile, rows, vectors);                                                    \
    }

FOR_TILES(DEFINE_TILE, dense)
FOR_TILES(DEFINE_TILE, sliding)
static const TileKernel dense_tiles[PANEL_VECTORS][STRIP_ROWS] = {FOR_TILES(LIST_TILE, dense)};
static const TileKernel sliding_tiles[PANEL_VECTORS][STRIP_ROWS] = {FOR_TILES(LIST_TILE, sliding)};

// Whole strips of a block with one tap, whole vectors and no Finish. Where K is small, as in
// Winograd's method, a call for each strip would take much of the time.
ALWAYS_INLINE void plain_strips(const GemmBlock *gemm, Tile *tile, int64_t end, int vectors) {
    static const int64_t first_tap = 0;
    const GemmBlock plain = {.extent.columns = INT64_MAX,
                             .a = (const float *)gemm->a + gemm->taps[0],
                             .rows = gemm->rows,
                             .taps = &first_tap,
                             .tap_count = 1,
                             .k_count = gemm->k_count,
                             .partial = gemm->partial,
                             .partial_stride = gemm->partial_stride,
                             .out = gemm->out,
                             .out_stride = gemm->out_stride};
    Tile local = *tile;
    for (; local.row < end; local.row += STRIP_ROWS) {
        dense_tile(&plain, &local, STRIP_ROWS, vectors);
        local.ahead += plain.k_count / K_UNROLL * step_fetches(vectors) * local.ahead_step;
    }
    *tile = local;
}

static void any_plain_strips(const GemmBlock *gemm, Tile *tile, int64_t end, int64_t vectors) {
    UNROLLED for (int count = 1; count <= PANEL_VECTORS; count++) {
        if (count == vectors) {
            plain_strips(gemm, tile, end, count);
        }
    }
}

ALWAYS_INLINE bool is_plain(const GemmBlock *gemm) {
    const Finish *finish = &gemm->finish;
    return gemm->tap_count == 1 && gemm->extent.columns % LANES == 0 && !gemm->is_out_cold &&
           !gemm->insides && !finish->bias && !finish->residual && !finish->slope &&
           !finish->clamps;
}

ALWAYS_INLINE int64_t vectors_from(const GemmBlock *gemm, int64_t column) {
    return panel_vectors(gemm->extent.columns - column);
}

// Prefetches what a tile needs only at its end, so that it arrives while the tile sums.
ALWAYS_INLINE void fetch_ends(const GemmBlock *gemm, const Tile *tile, int64_t rows) {
    const Finish *finish = &gemm->finish;
    int64_t end = min_i64(gemm->extent.columns, tile->column + PANEL);
    for (int64_t row = tile->row; row < tile->row + rows; row++) {
        for (int64_t column = tile->column; column < end; column += LINE_FLOATS) {
            __builtin_prefetch((float *)gemm->out + row * gemm->out_stride + column, 1);
            if (finish->residual) {
                __builtin_prefetch(finish->residual + row * finish->residual_stride + column, 0, 2);
            }
        }
    }
}

// The strips pass over one panel, and each prefetches an even share of the next. Prefetches in a
// burst would outrun the memory, and stall.
static void dense_panel(const GemmBlock *gemm, Tile *tile, const void *next, int64_t next_count) {
    const TileKernel *kernels = dense_tiles[vectors_from(gemm, tile->column) - 1];
    int64_t fetches = gemm->k_count / K_UNROLL * step_fetches(vectors_from(gemm, tile->column));
    int64_t total = max_i64(fetches * ceil_div(gemm->extent.rows, STRIP_ROWS), 1);
    tile->ahead = next ? next : tile->b;
    tile->ahead_step =
        next ? min_i64(ceil_div(next_count * (int64_t)sizeof(float), total), LINE_BYTES) : 0;
    tile->row = 0;
    if (is_plain(gemm)) {
        int64_t strips = gemm->extent.rows / STRIP_ROWS - (gemm->extent.rows % STRIP_ROWS > 0);
        any_plain_strips(gemm, tile, strips * STRIP_ROWS, vectors_from(gemm, tile->column));
    }
    while (tile->row < gemm->extent.rows) {
        int64_t height = strip_height(gemm->extent.rows - tile->row, STRIP_ROWS);
        if (gemm->is_out_cold) {
            fetch_ends(gemm, tile, height);
        }
        kernels[height - 1](gemm, tile);
        tile->row += height;
        tile->ahead += fetches * tile->ahead_step;
    }
}

static void dense_gemm(const GemmBlock *gemm) {
    int64_t panel_count = gemm->k_count * PANEL;
    Tile tile = {.b = gemm->b};
    for (; tile.column + PANEL < gemm->extent.columns; tile.column += PANEL) {
        dense_panel(gemm, &tile, tile.b + gemm->panel_stride, panel_count);
        tile.b += gemm->panel_stride;
    }
    dense_panel(gemm, &tile, gemm->next, gemm->next_count ? gemm->next_count : panel_count);
}

static void sliding_gemm(const GemmBlock *gemm) {
    Tile tile = {0};
    while (tile.row < gemm->extent.rows) {
        int64_t height = strip_height(gemm->extent.rows - tile.row, STRIP_ROWS);
        for (tile.column = 0; tile.column < gemm->extent.columns; tile.column += PANEL) {
            if (gemm->b) {
                tile.b = (const float *)gemm->b + tile.column / PANEL * gemm->panel_stride;
            }
            sliding_tiles[vectors_from(gemm, tile.column) - 1][height - 1](gemm, &tile);
        }
        tile.row += height;
    }
}

static void any_gemm(const GemmBlock *gemm) {
    if (gemm->kind == TAPS_DENSE) {
        dense_gemm(gemm);
    } else {
        sliding_gemm(gemm);
    }
}

enum { CLASS_TILE_ROWS = 4, CLASS_TILE_VECTORS = 2 };

// It has no Finish, and writes whole vectors. Rows past the last repeat it.
ALWAYS_INLINE void slide_ints(const GemmBlock *gemm, int64_t row, int64_t column, TapKind kind) {
    const int rows = CLASS_TILE_ROWS;
    const int32_t *a[CLASS_TILE_ROWS];
    Words sums[CLASS_TILE_ROWS];
    EACH_ROW {
        a[r] =
            (const int32_t *)gemm->a + column + gemm->rows[min_i64(row + r, gemm->extent.rows - 1)];
        sums[r] = (Words){0} + (kind == TAPS_MAX ? SIGN_BIT : 0);
    }
    int64_t b = column / PANEL * gemm->panel_stride + column % PANEL;
    for (int64_t tap = 0; tap < gemm->tap_count; tap++, b += gemm->tap_stride) {
        EACH_ROW {
            Vector x = load(a[r] + gemm->taps[tap]);
            if (kind == TAPS_MAX) {
                sums[r] = (Words)choose((Ints)x > (Ints)sums[r], x, (Vector)sums[r]);
            } else if (kind == TAPS_SUM) {
                sums[r] += (Words)x;
            } else {
                sums[r] += (Words)x * (Words)load((const int32_t *)gemm->b + b);
            }
        }
    }
    EACH_ROW {
        if (row + r < gemm->extent.rows) {
            store((int32_t *)gemm->out + (row + r) * gemm->out_stride + column, (Vector)sums[r]);
        }
    }
}

static void sliding_ints(const GemmBlock *gemm) {
    for (int64_t row = 0; row < gemm->extent.rows; row += CLASS_TILE_ROWS) {
        for (int64_t column = 0; column < gemm->extent.columns; column += LANES) {
            if (gemm->kind == TAPS_DEPTHWISE) {
                slide_ints(gemm, row, column, TAPS_DEPTHWISE);
            } else if (gemm->kind == TAPS_SUM) {
                slide_ints(gemm, row, column, TAPS_SUM);
            } else {
                slide_ints(gemm, row, column, TAPS_MAX);
            }
        }
    }
}

// Unsigned arithmetic wraps, and gives signed integers the same bits.
#define NUMBER uint32_t
#define NAMED(name) word_##name
#include "providers/cpu/simd/gemm_class.h"

#define NUMBER uint64_t
#define NAMED(name) long_##name
#include "providers/cpu/simd/gemm_class.h"

#define NUMBER double
#define NAMED(name) double_##name
#include "providers/cpu/simd/gemm_class.h"

#endif
