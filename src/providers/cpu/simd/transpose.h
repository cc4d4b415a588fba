// Transposes elements of up to 32 bits, a square of vectors at a time.
#ifndef TENON_PROVIDERS_CPU_SIMD_TRANSPOSE_H
#define TENON_PROVIDERS_CPU_SIMD_TRANSPOSE_H

#include "providers/cpu/simd/tiles.h"

// Interleaves the lanes of one half of `a` and of `b`.
ALWAYS_INLINE Vector zip(Vector a, Vector b, int half) {
#if LANES == 16
    const Ints order = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return _mm512_permutex2var_ps(a, (__m512i)(order + half * LANES / 2), b);
#elif LANES == 8
    Vector low = _mm256_unpacklo_ps(a, b);
    Vector high = _mm256_unpackhi_ps(a, b);
    return half ? _mm256_permute2f128_ps(low, high, 0x31) : _mm256_permute2f128_ps(low, high, 0x20);
#else
    return (Vector){a[2 * half], b[2 * half], a[2 * half + 1], b[2 * half + 1]};
#endif
}

ALWAYS_INLINE void transpose_square(float *out, int64_t out_stride, const float *in,
                                    int64_t in_stride) {
    Vector x[LANES];
    UNROLLED for (int64_t i = 0; i < LANES; i++) {
        x[i] = load(in + i * in_stride);
    }
    UNROLLED for (int done = 1; done < LANES; done *= 2) {
        Vector y[LANES];
        UNROLLED for (int i = 0; i < LANES; i++) {
            y[i] = zip(x[i / 2], x[i / 2 + LANES / 2], i % 2);
        }
        UNROLLED for (int i = 0; i < LANES; i++) {
            x[i] = y[i];
        }
    }
    UNROLLED for (int64_t i = 0; i < LANES; i++) {
        store(out + i * out_stride, x[i]);
    }
}

// It finishes with a cache line before it goes on, since lines a power of two apart evict each
// other. The last squares overlap their neighbours.
static void transpose_words(const Mapping *mapping) {
    const Mapping local = *mapping;
    for (int64_t first = 0; first < local.extent.columns; first += LINE_FLOATS) {
        int64_t end = min_i64(first + LINE_FLOATS, local.extent.columns);
        for (int64_t down = 0; down < local.extent.rows; down += LANES) {
            int64_t row = min_i64(down, local.extent.rows - LANES);
            for (int64_t across = first; across < end; across += LANES) {
                int64_t column = min_i64(across, local.extent.columns - LANES);
                transpose_square((float *)local.out.data + row * local.out.row_stride + column,
                                 local.out.row_stride,
                                 (float *)local.in[0].data + column * local.in[0].column_stride +
                                     row,
                                 local.in[0].column_stride);
            }
        }
    }
}

// ---- Elements of 1 or 2 bytes, in vectors of 16 bytes

typedef uint8_t Narrow __attribute__((vector_size(BYTE_SQUARE)));

#define BYTE_PAIRS(i) i, 16 + (i), 1 + (i), 17 + (i), 2 + (i), 18 + (i), 3 + (i), 19 + (i)
#define HALF_PAIRS(i) i, 1 + (i), 16 + (i), 17 + (i), 2 + (i), 3 + (i), 18 + (i), 19 + (i)
#ifdef __clang__
#define PICK_BYTES(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK_BYTES(a, b, ...) __builtin_shuffle(a, b, (Narrow){__VA_ARGS__})
#endif

ALWAYS_INLINE Narrow zip_narrow(Narrow a, Narrow b, int half, int64_t size) {
    if (size == 1) {
        return half ? PICK_BYTES(a, b, BYTE_PAIRS(8), BYTE_PAIRS(12))
                    : PICK_BYTES(a, b, BYTE_PAIRS(0), BYTE_PAIRS(4));
    }
    return half ? PICK_BYTES(a, b, HALF_PAIRS(8), HALF_PAIRS(12))
                : PICK_BYTES(a, b, HALF_PAIRS(0), HALF_PAIRS(4));
}

// The strides count bytes.
ALWAYS_INLINE void transpose_narrow_square(uint8_t *out, int64_t out_stride, const uint8_t *in,
                                           int64_t in_stride, int64_t size) {
    const int side = BYTE_SQUARE / (int)size;
    Narrow x[BYTE_SQUARE];
    UNROLLED for (int64_t i = 0; i < side; i++) {
        memcpy(&x[i], in + i * in_stride, sizeof *x);
    }
    UNROLLED for (int done = 1; done < side; done *= 2) {
        Narrow y[BYTE_SQUARE];
        UNROLLED for (int i = 0; i < side; i++) {
            y[i] = zip_narrow(x[i / 2], x[i / 2 + side / 2], i % 2, size);
        }
        UNROLLED for (int i = 0; i < side; i++) {
            x[i] = y[i];
        }
    }
    UNROLLED for (int64_t i = 0; i < side; i++) {
        memcpy(out + i * out_stride, &x[i], sizeof *x);
    }
}

ALWAYS_INLINE void transpose_narrow(Mapping local, int64_t size) {
    const int64_t side = BYTE_SQUARE / size;
    int64_t out_stride = local.out.row_stride * size;
    int64_t in_stride = local.in[0].column_stride * size;
    for (int64_t down = 0; down < local.extent.rows; down += side) {
        int64_t row = min_i64(down, local.extent.rows - side);
        for (int64_t across = 0; across < local.extent.columns; across += side) {
            int64_t column = min_i64(across, local.extent.columns - side);
            transpose_narrow_square(
                (uint8_t *)local.out.data + row * out_stride + column * size, out_stride,
                (uint8_t *)local.in[0].data + column * in_stride + row * size, in_stride, size);
        }
    }
}

static void transpose_bytes(const Mapping *mapping) {
    transpose_narrow(*mapping, 1);
}

static void transpose_halves(const Mapping *mapping) {
    transpose_narrow(*mapping, 2);
}

#endif
