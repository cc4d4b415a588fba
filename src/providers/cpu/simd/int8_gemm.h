// Defines BYTE_TABLE: the micro-kernels of a ByteProduct. With DOT_BYTES(sums, a, b), one
// instruction adds four products to each lane. Without it they are made in two pairs, of 16 bits.
#ifndef TENON_PROVIDERS_CPU_SIMD_BYTES_H
#define TENON_PROVIDERS_CPU_SIMD_BYTES_H

#include "providers/cpu/simd/tiles.h"

#ifndef BYTE_CENTRE
#define BYTE_CENTRE 0
#endif

#if LANES == 16
typedef __m512i Native;
#elif LANES == 8
typedef __m256i Native;
#elif defined(__SSE2__)
typedef __m128i Native;
#endif

// Without a dot product, each step needs registers of its own.
#if defined(DOT_BYTES) || PANEL_VECTORS == 4
enum { BYTE_ROWS = STRIP_ROWS };
#define FOR_BYTE_TILES FOR_TILES
#else
enum { BYTE_ROWS = 4 };
#define FOR_BYTE_TILES(X, kind) FOR_FOUR_ROWS(X, kind, 1) FOR_FOUR_ROWS(X, kind, 2)
#endif

typedef int16_t Shorts __attribute__((vector_size(sizeof(Vector))));
typedef uint16_t UnsignedShorts __attribute__((vector_size(sizeof(Vector))));

typedef struct ByteTile {
    const uint8_t *a;
    int64_t a_stride;
    const int8_t *b;
    const int8_t *ahead; // only ever prefetched, a line for each step
    int64_t steps;
    const int32_t *start;
    int32_t *out;
    int64_t out_stride;
} ByteTile;

typedef Words ByteSums[STRIP_ROWS][PANEL_VECTORS];
typedef void (*ByteKernel)(const ByteTile *tile);
typedef const ByteKernel ByteKernels[PANEL_VECTORS][STRIP_ROWS];

ALWAYS_INLINE Words splat_word(const void *data) {
    uint32_t word = 0;
    memcpy(&word, data, sizeof word);
    return (Words){0} + word;
}

// An empty statement that pins a sum to a register. GCC otherwise copies each twice in every step.
#if defined(X86) && !defined(__clang__)
#define PIN(sum) __asm__("" : "+v"(sum))
#else
#define PIN(sum) (void)(sum)
#endif

typedef Words (*Dot)(Words sums, Words a, Words b);
typedef Words (*Pick)(Words b);

ALWAYS_INLINE Words all_bytes(Words b) {
    return b;
}

ALWAYS_INLINE void byte_step(ByteSums sums, const uint8_t *a, int64_t a_stride, const int8_t *b,
                             int rows, int vectors, Pick pick, Dot dot) {
    Words weights[PANEL_VECTORS];
    EACH_VECTOR {
        weights[v] = pick((Words)load(b + v * sizeof(Vector)));
    }
    EACH_ROW {
        Words x = splat_word(a + r * a_stride);
        EACH_VECTOR {
            sums[r][v] = dot(sums[r][v], x, weights[v]);
            PIN(sums[r][v]);
        }
    }
}

// With `second`, each row of `a` has a second half that meets what that picks.
ALWAYS_INLINE void byte_tile(const ByteTile *tile, int rows, int vectors, Dot dot, Pick first,
                             Pick second) {
    const ByteTile local = *tile;
    ByteSums sums;
    EACH_ROW EACH_VECTOR {
        sums[r][v] = (Words)load(local.start + v * LANES);
    }
    const uint8_t *a = local.a;
    const int8_t *b = local.b;
    const int8_t *ahead = local.ahead;
    for (size_t left = (size_t)local.steps; left > 0; left--) {
        HIDE_ORIGIN(b);
        __builtin_prefetch(ahead, 0, 2);
        byte_step(sums, a, local.a_stride, b, rows, vectors, first, dot);
        if (second) {
            HIDE_ORIGIN(b);
            byte_step(sums, a + local.steps * QUAD_BYTES, local.a_stride, b, rows, vectors, second,
                      dot);
        }
        a += QUAD_BYTES;
        b += (size_t)PANEL * QUAD_BYTES;
        ahead += LINE_BYTES;
    }
    EACH_ROW EACH_VECTOR {
        store(local.out + r * local.out_stride + v * LANES, (Vector)sums[r][v]);
    }
}

// The first strips of a panel fetch the next one into the cache.
static void byte_tiles(const ByteProduct *product, ByteKernels kernels, const uint8_t *a,
                       int64_t a_stride) {
    ByteTile tile = {.a_stride = a_stride,
                     .b = product->b,
                     .steps = product->depth / QUAD_BYTES,
                     .out_stride = product->out_stride};
    int64_t panel_bytes = product->depth * PANEL;
    for (int64_t column = 0; column < product->extent.columns; column += PANEL) {
        const ByteKernel *heights = kernels[panel_vectors(product->extent.columns - column) - 1];
        bool is_last = column + PANEL >= product->extent.columns;
        const int8_t *next = is_last ? product->next_b : tile.b + panel_bytes;
        tile.start = product->start + column;
        for (int64_t row = 0, fetched = 0; row < product->extent.rows;) {
            int64_t height = strip_height(product->extent.rows - row, BYTE_ROWS);
            tile.a = a + row * a_stride;
            tile.out = product->out + row * product->out_stride + column;
            tile.ahead = next && fetched < panel_bytes ? next + fetched : tile.b;
            heights[height - 1](&tile);
            row += height;
            fetched += tile.steps * LINE_BYTES;
        }
        tile.b = next;
    }
}

#define BYTE_TILE(kind, rows, vectors, ...)                                                        \
    static void kind##_##rows##_##vectors(const ByteTile *tile) {                                  \
        byte_tile(tile, rows, vectors, __VA_ARGS__);                                               \
    }

// Writes `change` of each row of `a` into the spare room, at `offset` in rows twice as long.
ALWAYS_INLINE void recode_rows(const ByteProduct *product, int64_t offset, Pick change) {
    int64_t words = product->depth / QUAD_BYTES;
    for (int64_t row = 0; row < product->extent.rows; row++) {
        const uint8_t *in = product->a + row * product->a_stride;
        uint8_t *out = product->spare + 2 * row * product->depth + offset;
        int64_t at = 0;
        for (; at + LANES <= words; at += LANES) {
            store(out + at * QUAD_BYTES, (Vector)change((Words)load(in + at * QUAD_BYTES)));
        }
        if (at < words) {
            Words x = (Words)load_some(in + at * QUAD_BYTES, words - at);
            store_some(out + at * QUAD_BYTES, (Vector)change(x), words - at);
        }
    }
}

#ifdef DOT_BYTES
ALWAYS_INLINE Words dot_quads(Words sums, Words a, Words b) {
    return (Words)DOT_BYTES(sums, a, b);
}

ALWAYS_INLINE Words centred_bytes(Words a) {
    return a ^ (BYTE_CENTRE * 0x01010101U);
}

#define QUAD_TILE(kind, rows, vectors) BYTE_TILE(kind, rows, vectors, dot_quads, all_bytes, NULL)
FOR_TILES(QUAD_TILE, quads)
static ByteKernels quad_tiles = {FOR_TILES(LIST_TILE, quads)};

static void byte_product(const ByteProduct *product) {
    if (BYTE_CENTRE) {
        recode_rows(product, 0, centred_bytes);
        byte_tiles(product, quad_tiles, product->spare, 2 * product->depth);
    } else {
        byte_tiles(product, quad_tiles, product->a, product->a_stride);
    }
}
#else
// The product of an unsigned and a signed byte fits 16 bits.
ALWAYS_INLINE Words dot_pairs(Words sums, Words a, Words b) {
#ifdef X86
    return sums + (Words)X86(madd_epi16)((Native)a, (Native)b);
#elif defined(__aarch64__)
    return (Words)vpadalq_s16((int32x4_t)sums, (int16x8_t)((Shorts)a * (Shorts)b));
#elif defined(__wasm_simd128__)
    return sums + (Words)wasm_i32x4_dot_i16x8((v128_t)a, (v128_t)b);
#else
    Words products = (Words)((Shorts)a * (Shorts)b);
    return sums + (Words)((Ints)(products << 16) >> 16) + (Words)((Ints)products >> 16);
#endif
}

ALWAYS_INLINE Words odd_signed(Words b) {
    return (Words)((Shorts)b >> 8);
}

ALWAYS_INLINE Words even_signed(Words b) {
    return odd_signed((Words)((UnsignedShorts)b << 8));
}

ALWAYS_INLINE Words odd_unsigned(Words a) {
    return (Words)((UnsignedShorts)a >> 8);
}

ALWAYS_INLINE Words even_unsigned(Words a) {
    return (Words)((UnsignedShorts)a & UINT8_MAX);
}

#define PAIR_TILE(kind, rows, vectors)                                                             \
    BYTE_TILE(kind, rows, vectors, dot_pairs, even_signed, odd_signed)
FOR_BYTE_TILES(PAIR_TILE, pairs)
static ByteKernels pair_tiles = {FOR_BYTE_TILES(LIST_TILE, pairs)};

#if LANES > 4
// This adds two products in 16 bits, and would saturate if the weights were not small.
ALWAYS_INLINE Words dot_small(Words sums, Words a, Words b) {
    return dot_pairs(sums, (Words)X86(maddubs_epi16)((Native)a, (Native)b),
                     (Words)((Shorts){0} + 1));
}

#define SMALL_BYTE_TILE(kind, rows, vectors)                                                       \
    BYTE_TILE(kind, rows, vectors, dot_small, all_bytes, NULL)
FOR_BYTE_TILES(SMALL_BYTE_TILE, small)
static ByteKernels small_tiles = {FOR_BYTE_TILES(LIST_TILE, small)};
#endif

static void byte_product(const ByteProduct *product) {
#if LANES > 4
    if (product->largest_weight <= INT16_MAX / (2 * UINT8_MAX)) {
        byte_tiles(product, small_tiles, product->a, product->a_stride);
        return;
    }
#endif
    recode_rows(product, 0, even_unsigned);
    recode_rows(product, product->depth, odd_unsigned);
    byte_tiles(product, pair_tiles, product->spare, 2 * product->depth);
}
#endif

const ByteLoops BYTE_TABLE = {
    .product = byte_product, .centre = BYTE_CENTRE, .depth_step = QUAD_BYTES, .row_step = 1};

#endif
