// Defines INT8_TABLE: the micro-kernels of a Int8Block. With DOT_BYTES(sums, a, b), one
// instruction adds four products to each lane. Without it they are made in two pairs, of 16 bits.
#ifndef TENON_PROVIDERS_CPU_SIMD_INT8_GEMM_H
#define TENON_PROVIDERS_CPU_SIMD_INT8_GEMM_H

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
enum { INT8_ROWS = STRIP_ROWS };
#define FOR_INT8_TILES FOR_TILES
#else
enum { INT8_ROWS = 4 };
#define FOR_INT8_TILES(X, kind) FOR_FOUR_ROWS(X, kind, 1) FOR_FOUR_ROWS(X, kind, 2)
#endif

typedef int16_t Shorts __attribute__((vector_size(sizeof(Vector))));
typedef uint16_t UnsignedShorts __attribute__((vector_size(sizeof(Vector))));

typedef struct Int8Tile {
    const uint8_t *a;
    int64_t a_stride;
    const int8_t *b;
    const int8_t *ahead; // only ever prefetched, a line for each step
    int64_t steps;
    const int32_t *start;
    int32_t *out;
    int64_t out_stride;
} Int8Tile;

typedef Words Int8Sums[STRIP_ROWS][PANEL_VECTORS];
typedef void (*Int8Kernel)(const Int8Tile *tile);
typedef const Int8Kernel Int8Kernels[PANEL_VECTORS][STRIP_ROWS];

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

ALWAYS_INLINE void int8_step(Int8Sums sums, const uint8_t *a, int64_t a_stride, const int8_t *b,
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

// With `second`, each row of `a` is twice as long. Its second half is multiplied by the part of `b`
// that `second` picks.
ALWAYS_INLINE void int8_tile(const Int8Tile *tile, int rows, int vectors, Dot dot, Pick first,
                             Pick second) {
    const Int8Tile local = *tile;
    Int8Sums sums;
    EACH_ROW EACH_VECTOR {
        sums[r][v] = (Words)load(local.start + v * LANES);
    }
    const uint8_t *a = local.a;
    const int8_t *b = local.b;
    const int8_t *ahead = local.ahead;
    for (size_t left = (size_t)local.steps; left > 0; left--) {
        HIDE_ORIGIN(b);
        __builtin_prefetch(ahead, 0, 2);
        int8_step(sums, a, local.a_stride, b, rows, vectors, first, dot);
        if (second) {
            HIDE_ORIGIN(b);
            int8_step(sums, a + local.steps * WORD_BYTES, local.a_stride, b, rows, vectors, second,
                      dot);
        }
        a += WORD_BYTES;
        b += (size_t)PANEL * WORD_BYTES;
        ahead += LINE_BYTES;
    }
    EACH_ROW EACH_VECTOR {
        store(local.out + r * local.out_stride + v * LANES, (Vector)sums[r][v]);
    }
}

// The first strips of a panel fetch the next one into the cache.
static void int8_tiles(const Int8Block *gemm, Int8Kernels kernels, const uint8_t *a,
                       int64_t a_stride) {
    Int8Tile tile = {.a_stride = a_stride,
                     .b = gemm->b,
                     .steps = ceil_div(gemm->k_count - gemm->k_padding, WORD_BYTES),
                     .out_stride = gemm->out_stride};
    int64_t panel_bytes = gemm->k_count * PANEL;
    for (int64_t column = 0; column < gemm->extent.columns; column += PANEL) {
        const Int8Kernel *heights = kernels[panel_vectors(gemm->extent.columns - column) - 1];
        bool is_last = column + PANEL >= gemm->extent.columns;
        const int8_t *next = is_last ? gemm->next_b : tile.b + panel_bytes;
        tile.start = gemm->start + column;
        for (int64_t row = 0, fetched = 0; row < gemm->extent.rows;) {
            int64_t height = strip_height(gemm->extent.rows - row, INT8_ROWS);
            tile.a = a + row * a_stride;
            tile.out = gemm->out + row * gemm->out_stride + column;
            tile.ahead = next && fetched < panel_bytes ? next + fetched : tile.b;
            heights[height - 1](&tile);
            row += height;
            fetched += tile.steps * LINE_BYTES;
        }
        tile.b = next;
    }
}

#define INT8_TILE(kind, rows, vectors, ...)                                                        \
    static void kind##_##rows##_##vectors(const Int8Tile *tile) {                                  \
        int8_tile(tile, rows, vectors, __VA_ARGS__);                                               \
    }

// Writes `change` of each row of `a` into the spare room, at `offset` in rows twice as long.
ALWAYS_INLINE void recode_rows(const Int8Block *gemm, int64_t offset, Pick change) {
    int64_t words = gemm->k_count / WORD_BYTES;
    for (int64_t row = 0; row < gemm->extent.rows; row++) {
        const uint8_t *in = gemm->a + row * gemm->a_stride;
        uint8_t *out = gemm->spare + 2 * row * gemm->k_count + offset;
        int64_t at = 0;
        for (; at + LANES <= words; at += LANES) {
            store(out + at * WORD_BYTES, (Vector)change((Words)load(in + at * WORD_BYTES)));
        }
        if (at < words) {
            Words x = (Words)load_some(in + at * WORD_BYTES, words - at);
            store_some(out + at * WORD_BYTES, (Vector)change(x), words - at);
        }
    }
}

#ifdef DOT_BYTES
ALWAYS_INLINE Words dot_words(Words sums, Words a, Words b) {
    return (Words)DOT_BYTES(sums, a, b);
}

ALWAYS_INLINE Words centred_bytes(Words a) {
    return a ^ (BYTE_CENTRE * 0x01010101U);
}

#define DOT_TILE(kind, rows, vectors) INT8_TILE(kind, rows, vectors, dot_words, all_bytes, NULL)
FOR_TILES(DOT_TILE, dots)
static Int8Kernels dot_tiles = {FOR_TILES(LIST_TILE, dots)};

static void int8_gemm(const Int8Block *gemm) {
    if (BYTE_CENTRE) {
        recode_rows(gemm, 0, centred_bytes);
        int8_tiles(gemm, dot_tiles, gemm->spare, 2 * gemm->k_count);
    } else {
        int8_tiles(gemm, dot_tiles, gemm->a, gemm->a_stride);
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
    Words gemms = (Words)((Shorts)a * (Shorts)b);
    return sums + (Words)((Ints)(gemms << 16) >> 16) + (Words)((Ints)gemms >> 16);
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
    INT8_TILE(kind, rows, vectors, dot_pairs, even_signed, odd_signed)
FOR_INT8_TILES(PAIR_TILE, pairs)
static Int8Kernels pair_tiles = {FOR_INT8_TILES(LIST_TILE, pairs)};

#if LANES > 4
// This instruction adds two products in 16 bits, and would saturate if the weights were not small.
ALWAYS_INLINE Words dot_small(Words sums, Words a, Words b) {
    return dot_pairs(sums, (Words)X86(maddubs_epi16)((Native)a, (Native)b),
                     (Words)((Shorts){0} + 1));
}

#define SMALL_INT8_TILE(kind, rows, vectors)                                                       \
    INT8_TILE(kind, rows, vectors, dot_small, all_bytes, NULL)
FOR_INT8_TILES(SMALL_INT8_TILE, small)
static Int8Kernels small_tiles = {FOR_INT8_TILES(LIST_TILE, small)};
#endif

static void int8_gemm(const Int8Block *gemm) {
#if LANES > 4
    if (gemm->largest_weight <= INT16_MAX / (2 * UINT8_MAX)) {
        int8_tiles(gemm, small_tiles, gemm->a, gemm->a_stride);
        return;
    }
#endif
    recode_rows(gemm, 0, even_unsigned);
    recode_rows(gemm, gemm->k_count, odd_unsigned);
    int8_tiles(gemm, pair_tiles, gemm->spare, 2 * gemm->k_count);
}
#endif

// The weights are the unsigned side here. They are too small to saturate anything.
#ifdef DOT_BYTES
#define dot_nibbles dot_words
#elif LANES > 4
#define dot_nibbles dot_small
#endif

#ifdef dot_nibbles
#include "providers/cpu/simd/rounded_gemm.h"
#endif

const Int8Loops INT8_TABLE = {.gemm = int8_gemm,
#ifdef dot_nibbles
                              .round_row = round_row,
                              .rounded_gemm = rounded_gemm,
#endif
                              .centre = BYTE_CENTRE,
                              .k_step = WORD_BYTES,
                              .row_step = 1};

#endif
