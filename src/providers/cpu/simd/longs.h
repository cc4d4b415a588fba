// Element-wise loops on int64, in which indices and shapes come. A vector holds LANES / 2.
#ifndef TENON_PROVIDERS_CPU_SIMD_LONGS_H
#define TENON_PROVIDERS_CPU_SIMD_LONGS_H

#include "providers/cpu/simd/vector.h"

enum { LONG_LANES = LANES / 2 };
typedef int64_t Longs __attribute__((vector_size(LANES * 4)));
typedef uint64_t LongWords __attribute__((vector_size(LANES * 4)));
typedef int32_t HalfInts __attribute__((vector_size(LANES * 2)));

// `count` integers of `size` bytes, or copies of the first if `stride` is 0.
ALWAYS_INLINE Longs load_longs(const char *data, int64_t size, int64_t stride, int64_t count) {
    if (stride == 0) {
        return (Longs){0} + (size == 4 ? *(const int32_t *)data : *(const int64_t *)data);
    }
    if (size == 8) {
        return (Longs)load_some(data, 2 * count);
    }
    HalfInts ints;
    Vector some = load_some(data, count);
    memcpy(&ints, count == LONG_LANES ? data : (const char *)&some, sizeof ints);
    return __builtin_convertvector(ints, Longs);
}

ALWAYS_INLINE void store_longs(char *data, int64_t size, Longs x, int64_t count) {
    HalfInts ints = __builtin_convertvector(x, HalfInts);
    memcpy(data, size == 4 ? (void *)&ints : (void *)&x, (size_t)(count * size));
}

typedef Longs (*LongLanewise)(Longs a, Longs b, Longs c);

// The bytes of an element of the result and of the first argument. The others have 8.
typedef struct LongForm {
    int arity;
    int64_t out_size;
    int64_t first_size;
} LongForm;

ALWAYS_INLINE void map_long_vector(const Mapping *mapping, int64_t row, int64_t column,
                                   int64_t count, LongForm form, LongLanewise function) {
    Longs x[3] = {{0}};
    UNROLLED for (int i = 0; i < form.arity; i++) {
        Plane in = mapping->in[i];
        int64_t size = i == 0 ? form.first_size : 8;
        x[i] =
            load_longs((char *)in.data + (row * in.row_stride + column * in.column_stride) * size,
                       size, in.column_stride, count);
    }
    store_longs((char *)mapping->out.data +
                    (row * mapping->out.row_stride + column) * form.out_size,
                form.out_size, function(x[0], x[1], x[2]), count);
}

ALWAYS_INLINE void map_longs(Mapping local, LongForm form, LongLanewise function) {
    for (int64_t row = 0; row < local.extent.rows; row++) {
        int64_t column = 0;
        for (; column + LONG_LANES <= local.extent.columns; column += LONG_LANES) {
            map_long_vector(&local, row, column, LONG_LANES, form, function);
        }
        for (; column < local.extent.columns; column++) {
            map_long_vector(&local, row, column, 1, form, function);
        }
    }
}

ALWAYS_INLINE Longs choose_longs(Longs mask, Longs yes, Longs no) {
    return (mask & yes) | (~mask & no);
}

ALWAYS_INLINE Longs saturate_to_ints(Longs x) {
    x = choose_longs(x < INT32_MIN, (Longs){0} + INT32_MIN, x);
    return choose_longs(x > INT32_MAX, (Longs){0} + INT32_MAX, x);
}

// X(FUNCTION, arity, bytes of the result, bytes of the first argument, result)
#define LONG_MAPS(X)                                                                               \
    X(ADD, 2, 8, 8, (LongWords)a + (LongWords)b)                                                   \
    X(SUB, 2, 8, 8, (LongWords)a - (LongWords)b)                                                   \
    X(MIN, 2, 8, 8, choose_longs(a < b, a, b))                                                     \
    X(MAX, 2, 8, 8, choose_longs(a < b, b, a))                                                     \
    X(EQUAL, 2, 4, 8, (a == b) & 1)                                                                \
    X(LESS, 2, 4, 8, (a < b) & 1)                                                                  \
    X(LESS_EQUAL, 2, 4, 8, (a <= b) & 1)                                                           \
    X(WHERE, 3, 8, 4, choose_longs(a == 0, c, b))

#define LONG_LOOP(NAME, arity, out_size, first_size, result)                                       \
    ALWAYS_INLINE Longs long_##NAME##_lanes(Longs a, Longs b, Longs c) {                           \
        (void)b;                                                                                   \
        (void)c;                                                                                   \
        return (Longs)(result);                                                                    \
    }                                                                                              \
    static void long_##NAME(const Mapping *mapping) {                                              \
        map_longs(*mapping, (LongForm){arity, out_size, first_size}, long_##NAME##_lanes);         \
    }

LONG_MAPS(LONG_LOOP)
LONG_LOOP(from_int, 1, 8, 4, a)
LONG_LOOP(to_int, 1, 4, 8, a)
LONG_LOOP(to_index, 1, 4, 8, saturate_to_ints(a))

#endif
