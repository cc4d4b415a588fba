// The float32 micro-kernels of a Product.
#ifndef TENON_PROVIDERS_CPU_SIMD_PRODUCT_H
#define TENON_PROVIDERS_CPU_SIMD_PRODUCT_H

#include "providers/cpu/simd/tiles.h"

enum { DEPTH_UNROLL = 4 };

// Prefetches in each unrolled step. At a line apiece, four strips would fetch a whole panel.
enum { FETCHES = PANEL < LINE_FLOATS ? 1 : PANEL / LINE_FLOATS };

typedef struct Tile {
    int64_t row;
    int64_t column;
    const float *b;
    const char *ahead; // only ever prefetched
    int64_t ahead_step;
} Tile;

typedef Vector Sums[STRIP_ROWS][PANEL_VECTORS];

// Finishes `count` lanes of one row.
ALWAYS_INLINE Vector finished(const Finish *finish, int64_t row, int64_t column, int64_t count,
                              Vector x) {
    if (finish->bias) {
        x += load_some(finish->bias + column, count);
    }
    if (finish->residual) {
        x += load_some(finish->residual + row * finish->residual_stride + column, count);
    }
    if (finish->slope) {
        x = leak(x, load_some(finish->slope + column, count));
    }
    if (finish->clamps) {
        x = at_most(at_least(x, splat(finish->low)), splat(finish->high));
    }
    return x;
}

static void finish_some(const Product *product, int64_t row, int64_t column, const Vector *sum) {
    int64_t count = min_i64(product->extent.columns - column, LANES);
    store_some((float *)product->out + row * product->out_stride + column,
               finished(&product->finish, row, column, count, *sum), count);
}

ALWAYS_INLINE void finish_whole(const Product *product, const Tile *tile, Sums sums, int rows,
                                int vectors) {
    const Finish *finish = &product->finish;
    if (finish->bias) {
        EACH_VECTOR {
            Vector bias = load(finish->bias + tile->column + v * LANES);
            EACH_ROW {
                sums[r][v] += bias;
            }
        }
    }
    if (finish->residual) {
        const float *residual = finish->residual + tile->row * finish->residual_stride;
        EACH_ROW EACH_VECTOR {
            sums[r][v] += load(residual + r * finish->residual_stride + tile->column + v * LANES);
        }
    }
    if (finish->slope) {
        EACH_ROW EACH_VECTOR {
            sums[r][v] = leak(sums[r][v], load(finish->slope + tile->column + v * LANES));
        }
    }
    if (finish->clamps) {
        EACH_ROW EACH_VECTOR {
            sums[r][v] = at_most(at_least(sums[r][v], splat(finish->low)), splat(finish->high));
        }
    }
    int64_t stride = product->out_stride;
    float *out = (float *)product->out + tile->row * stride + tile->column;
    EACH_ROW EACH_VECTOR {
        store(out + r * stride + v * LANES, sums[r][v]);
    }
}

ALWAYS_INLINE void finish_tile(const Product *product, const Tile *tile, Sums sums, int rows,
                               int vectors) {
    if (tile->column + (int64_t)vectors * LANES <= product->extent.columns) {
        finish_whole(product, tile, sums, rows, vectors);
        return;
    }
    Sums spilled;
    EACH_ROW EACH_VECTOR {
        spilled[r][v] = sums[r][v];
    }
    for (int64_t r = 0; r < rows; r++) {
        for (int64_t v = 0; v < vectors; v++) {
            finish_some(product, tile->row + r, tile->column + v * LANES, &spilled[r][v]);
        }
    }
}

ALWAYS_INLINE void start_tile(const Product *product, const Tile *tile, Sums sums, int rows,
                              int vectors) {
    if (product->partial) {
        int64_t stride = product->partial_stride;
        const float *partial = (const float *)product->partial + tile->row * stride + tile->column;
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
ALWAYS_INLINE void dense_tap(const Product *product, const Tile *tile, int64_t tap, Sums sums,
                             Sums others, const float *const *starts, int rows, int vectors) {
    const float *b = tile->b + tap * product->tap_stride;
    const float *a[STRIP_ROWS];
    EACH_ROW {
        a[r] = starts[r] + product->taps[tap];
    }
    for (size_t left = (size_t)product->depth; left > 0; left -= DEPTH_UNROLL) {
        UNROLLED for (size_t i = 0; i < DEPTH_UNROLL; i++) {
            dense_step(i % 2 ? others : sums, a, (int64_t)i, b + i * PANEL, rows, vectors);
            if (left == i + 1) {
                return;
            }
        }
        b += (size_t)DEPTH_UNROLL * PANEL;
        HIDE_ORIGIN(b);
        EACH_ROW {
            a[r] += DEPTH_UNROLL;
            HIDE_ORIGIN(a[r]);
        }
    }
}
#else
ALWAYS_INLINE void dense_tap(const Product *product, const Tile *tile, int64_t tap, Sums sums,
                             Sums others, const float *const *a, int rows, int vectors) {
    const float *b = tile->b + tap * product->tap_stride;
    const char *ahead = tile->ahead + tap * product->tap_stride * (int64_t)sizeof(float);
    int64_t ahead_step = tile->ahead_step;
    int64_t k = product->taps[tap];
    int64_t end = k + product->depth;
    for (; k + DEPTH_UNROLL <= end; k += DEPTH_UNROLL) {
        UNROLLED for (int i = 0; i < DEPTH_UNROLL; i++, b += PANEL) {
            if (i < FETCHES) {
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

ALWAYS_INLINE void dense_tile(const Product *product, const Tile *tile, int rows, int vectors) {
    // Few sums would wait on each other, so they take turns with a second set.
    const bool alternates = rows * vectors <= STRIP_ROWS * PANEL_VECTORS / 3;
    Sums sums;
    Sums others;
    const float *a[STRIP_ROWS];
    start_tile(product, tile, sums, rows, vectors);
    EACH_ROW {
        a[r] = (const float *)product->a + product->rows[tile->row + r];
        EACH_VECTOR {
            others[r][v] = (Vector){0};
        }
    }
    for (int64_t tap = 0; tap < product->tap_count; tap++) {
        dense_tap(product, tile, tap, sums, alternates ? others : sums, a, rows, vectors);
    }
    if (alternates) {
        EACH_ROW EACH_VECTOR {
            sums[r][v] += others[r][v];
        }
    }
    finish_tile(product, tile, sums, rows, vectors);
}

ALWAYS_INLINE void slide_tap(Sums sums, const float *const *a, int64_t at, const float *b, int rows,
                             int vectors, ProductKind kind) {
    EACH_VECTOR {
        Vector weight = kind == PRODUCT_DEPTHWISE ? load(b + v * LANES) : splat(1.0F);
        EACH_ROW {
            Vector x = load(a[r] + at + v * LANES);
            sums[r][v] =
                kind == PRODUCT_MAX ? larger(sums[r][v], x) : multiply_add(x, weight, sums[r][v]);
        }
    }
}

ALWAYS_INLINE void slide(const Product *product, const Tile *tile, Sums sums, int rows, int vectors,
                         ProductKind kind) {
    const int64_t *starts = product->rows + tile->row;
    const float *x = (const float *)product->a + tile->column;
    Vector padding[PANEL_VECTORS];
    EACH_VECTOR {
        padding[v] = splat(kind == PRODUCT_MAX ? -INFINITY : 0.0F);
    }
    uint64_t inside = UINT64_MAX;
    const float *a[STRIP_ROWS];
    EACH_ROW {
        a[r] = x + starts[r];
        inside &= product->insides ? product->insides[tile->row + r] : UINT64_MAX;
        EACH_VECTOR {
            sums[r][v] = padding[v];
        }
    }
    for (int64_t tap = 0; tap < product->tap_count; tap++) {
        const float *b = kind == PRODUCT_DEPTHWISE ? tile->b + tap * product->tap_stride : NULL;
        if (inside == UINT64_MAX) {
            slide_tap(sums, a, product->taps[tap], b, rows, vectors, kind);
            continue;
        }
        const float *sources[STRIP_ROWS];
        EACH_ROW {
            uintptr_t keeps = 0 - (uintptr_t)(product->insides[tile->row + r] >> tap & 1);
            uintptr_t pixel = (uintptr_t)(a[r] + product->taps[tap]);
            // A branch here would seldom be predicted.
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            sources[r] = (const float *)((pixel & keeps) | ((uintptr_t)padding & ~keeps));
        }
        slide_tap(sums, sources, 0, b, rows, vectors, kind);
    }
}

ALWAYS_INLINE void sliding_tile(const Product *product, const Tile *tile, int rows, int vectors) {
    Sums sums;
    if (product->kind == PRODUCT_DEPTHWISE) {
        slide(product, tile, sums, rows, vectors, PRODUCT_DEPTHWISE);
    } else if (product->kind == PRODUCT_SUM) {
        slide(product, tile, sums, rows, vectors, PRODUCT_SUM);
    } else {
        slide(product, tile, sums, rows, vectors, PRODUCT_MAX);
    }
    finish_tile(product, tile, sums, rows, vectors);
}

typedef void (*TileKernel)(const Product *product, const Tile *tile);

#define DEFINE_TILE(kind, rows, vectors)                                                           \
    static void kind##_##rows##_##vectors(const Product *product, const Tile *tile) {              \
        kind##_tile(product, tile, rows, vectors);                                                 \
    }

FOR_TILES(DEFINE_TILE, dense)
FOR_TILES(DEFINE_TILE, sliding)
static const TileKernel dense_tiles[PANEL_VECTORS][STRIP_ROWS] = {FOR_TILES(LIST_TILE, dense)};
static const TileKernel sliding_tiles[PANEL_VECTORS][STRIP_ROWS] = {FOR_TILES(LIST_TILE, sliding)};

// Whole strips of a product with one tap, whole vectors and no Finish. Where the depth is small, as
// in Winograd's method, a call for each strip would take much of the time.
ALWAYS_INLINE void plain_strips(const Product *product, Tile *tile, int64_t end, int vectors) {
    static const int64_t first_tap = 0;
    const Product plain = {.extent.columns = INT64_MAX,
                           .a = (const float *)product->a + product->taps[0],
                           .rows = product->rows,
                           .taps = &first_tap,
                           .tap_count = 1,
                           .depth = product->depth,
                           .partial = product->partial,
                           .partial_stride = product->partial_stride,
                           .out = product->out,
                           .out_stride = product->out_stride};
    Tile local = *tile;
    for (; local.row < end; local.row += STRIP_ROWS) {
        dense_tile(&plain, &local, STRIP_ROWS, vectors);
        local.ahead += plain.depth / DEPTH_UNROLL * FETCHES * local.ahead_step;
    }
    *tile = local;
}

static void any_plain_strips(const Product *product, Tile *tile, int64_t end, int64_t vectors) {
    UNROLLED for (int count = 1; count <= PANEL_VECTORS; count++) {
        if (count == vectors) {
            plain_strips(product, tile, end, count);
        }
    }
}

ALWAYS_INLINE bool is_plain(const Product *product) {
    const Finish *finish = &product->finish;
    return product->tap_count == 1 && product->extent.columns % LANES == 0 &&
           !product->is_out_cold && !finish->bias && !finish->residual && !finish->slope &&
           !finish->clamps;
}

ALWAYS_INLINE int64_t vectors_from(const Product *product, int64_t column) {
    return panel_vectors(product->extent.columns - column);
}

// What a tile will need only at its end can come while it sums.
ALWAYS_INLINE void fetch_ends(const Product *product, const Tile *tile, int64_t rows) {
    const Finish *finish = &product->finish;
    int64_t end = min_i64(product->extent.columns, tile->column + PANEL);
    for (int64_t row = tile->row; row < tile->row + rows; row++) {
        for (int64_t column = tile->column; column < end; column += LINE_FLOATS) {
            __builtin_prefetch((float *)product->out + row * product->out_stride + column, 1);
            if (finish->residual) {
                __builtin_prefetch(finish->residual + row * finish->residual_stride + column, 0, 2);
            }
        }
    }
}

// The strips pass over one panel, and share the fetching of what comes next evenly: in a burst it
// would outrun the memory, and stall them.
static void dense_panel(const Product *product, Tile *tile, const void *next, int64_t next_count) {
    const TileKernel *kernels = dense_tiles[vectors_from(product, tile->column) - 1];
    int64_t fetches = product->depth / DEPTH_UNROLL * FETCHES;
    int64_t total = max_i64(fetches * ceil_div(product->extent.rows, STRIP_ROWS), 1);
    tile->ahead = next ? next : tile->b;
    tile->ahead_step =
        next ? min_i64(ceil_div(next_count * (int64_t)sizeof(float), total), LINE_BYTES) : 0;
    tile->row = 0;
    if (is_plain(product)) {
        int64_t strips =
            product->extent.rows / STRIP_ROWS - (product->extent.rows % STRIP_ROWS > 0);
        any_plain_strips(product, tile, strips * STRIP_ROWS, vectors_from(product, tile->column));
    }
    while (tile->row < product->extent.rows) {
        int64_t height = strip_height(product->extent.rows - tile->row, STRIP_ROWS);
        if (product->is_out_cold) {
            fetch_ends(product, tile, height);
        }
        kernels[height - 1](product, tile);
        tile->row += height;
        tile->ahead += fetches * tile->ahead_step;
    }
}

static void dense_product(const Product *product) {
    int64_t panel_count = product->depth * PANEL;
    Tile tile = {.b = product->b};
    for (; tile.column + PANEL < product->extent.columns; tile.column += PANEL) {
        dense_panel(product, &tile, tile.b + product->panel_stride, panel_count);
        tile.b += product->panel_stride;
    }
    dense_panel(product, &tile, product->next,
                product->next_count ? product->next_count : panel_count);
}

static void sliding_product(const Product *product) {
    Tile tile = {0};
    while (tile.row < product->extent.rows) {
        int64_t height = strip_height(product->extent.rows - tile.row, STRIP_ROWS);
        for (tile.column = 0; tile.column < product->extent.columns; tile.column += PANEL) {
            if (product->b) {
                tile.b = (const float *)product->b + tile.column / PANEL * product->panel_stride;
            }
            sliding_tiles[vectors_from(product, tile.column) - 1][height - 1](product, &tile);
        }
        tile.row += height;
    }
}

static void any_product(const Product *product) {
    if (product->kind == PRODUCT_DENSE) {
        dense_product(product);
    } else {
        sliding_product(product);
    }
}

enum { CLASS_TILE_ROWS = 4, CLASS_TILE_VECTORS = 2 };

// It has no Finish, and writes whole vectors. Rows past the last repeat it.
ALWAYS_INLINE void slide_ints(const Product *product, int64_t row, int64_t column,
                              ProductKind kind) {
    const int rows = CLASS_TILE_ROWS;
    const int32_t *a[CLASS_TILE_ROWS];
    Words sums[CLASS_TILE_ROWS];
    EACH_ROW {
        a[r] = (const int32_t *)product->a + column +
               product->rows[min_i64(row + r, product->extent.rows - 1)];
        sums[r] = (Words){0} + (kind == PRODUCT_MAX ? SIGN_BIT : 0);
    }
    int64_t b = column / PANEL * product->panel_stride + column % PANEL;
    for (int64_t tap = 0; tap < product->tap_count; tap++, b += product->tap_stride) {
        EACH_ROW {
            Vector x = load(a[r] + product->taps[tap]);
            if (kind == PRODUCT_MAX) {
                sums[r] = (Words)choose((Ints)x > (Ints)sums[r], x, (Vector)sums[r]);
            } else if (kind == PRODUCT_SUM) {
                sums[r] += (Words)x;
            } else {
                sums[r] += (Words)x * (Words)load((const int32_t *)product->b + b);
            }
        }
    }
    EACH_ROW {
        if (row + r < product->extent.rows) {
            store((int32_t *)product->out + (row + r) * product->out_stride + column,
                  (Vector)sums[r]);
        }
    }
}

static void sliding_ints(const Product *product) {
    for (int64_t row = 0; row < product->extent.rows; row += CLASS_TILE_ROWS) {
        for (int64_t column = 0; column < product->extent.columns; column += LANES) {
            if (product->kind == PRODUCT_DEPTHWISE) {
                slide_ints(product, row, column, PRODUCT_DEPTHWISE);
            } else if (product->kind == PRODUCT_SUM) {
                slide_ints(product, row, column, PRODUCT_SUM);
            } else {
                slide_ints(product, row, column, PRODUCT_MAX);
            }
        }
    }
}

// Unsigned arithmetic wraps, and gives signed integers the same bits.
#define NUMBER uint32_t
#define NAMED(name) word_##name
#include "providers/cpu/simd/gemm_class.h"

#define NUMBER double
#define NAMED(name) double_##name
#include "providers/cpu/simd/gemm_class.h"

#endif
