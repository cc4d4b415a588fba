// Float32 loops that go down the columns of a block, as over the pixels of a channels-last image.
#ifndef TENON_PROVIDERS_CPU_SIMD_COLUMNS_H
#define TENON_PROVIDERS_CPU_SIMD_COLUMNS_H

#include "providers/cpu/simd/maps.h"
#include "providers/cpu/simd/takes.h"

enum { SUMMED_VECTORS = 4 };

// Some neighbouring columns, one in each lane.
typedef struct Columns {
    const float *x;
    int64_t stride;
    int64_t rows;
    int64_t count;
} Columns;

ALWAYS_INLINE Columns columns_of(Plane x, int64_t rows, int64_t column, int64_t count) {
    return (Columns){(const float *)x.data + column, x.row_stride, rows, count};
}

// With a centre, it folds the squares of the distances from that.
ALWAYS_INLINE Vector fold_down(Columns columns, const Vector *centre, float identity,
                               Vector (*combine)(Vector, Vector)) {
    enum { CHAINS = 4 };
    Vector totals[CHAINS] = {splat(identity), splat(identity), splat(identity), splat(identity)};
    for (int64_t row = 0; row < columns.rows; row += CHAINS) {
        UNROLLED for (int chain = 0; chain < CHAINS; chain++) {
            if (row + chain < columns.rows) {
                Vector x = load_some(columns.x + (row + chain) * columns.stride, columns.count);
                totals[chain] = centre ? multiply_add(x - *centre, x - *centre, totals[chain])
                                       : combine(totals[chain], x);
            }
        }
    }
    return combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]));
}

ALWAYS_INLINE void fold_columns(const Mapping *mapping, float identity,
                                Vector (*combine)(Vector, Vector)) {
    const Mapping local = *mapping;
    const Extent line = {1, local.extent.columns};
    EACH_VECTOR_OF(line, {
        Columns columns = columns_of(local.in[0], local.extent.rows, column, count);
        store_some((float *)local.out.data + column, fold_down(columns, NULL, identity, combine),
                   count);
    })
}

static void column_sums(const Mapping *mapping) {
    fold_columns(mapping, 0.0F, plus);
}

static void column_maxima(const Mapping *mapping) {
    fold_columns(mapping, -INFINITY, larger);
}

static void column_minima(const Mapping *mapping) {
    fold_columns(mapping, INFINITY, smaller);
}

// `count` lanes of each of some vectors, from `column` on.
ALWAYS_INLINE void sum_vectors(float *out, const float *const *rows, const float *weights,
                               int64_t row_count, int64_t column, int vectors, int64_t count) {
    Vector sums[SUMMED_VECTORS] = {0};
    for (int64_t row = 0; row < row_count; row++) {
        Vector weight = splat(weights[row]);
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            sums[v] =
                multiply_add(load_some(rows[row] + column + v * LANES, count), weight, sums[v]);
        }
    }
    UNROLLED for (int64_t v = 0; v < vectors; v++) {
        store_some(out + column + v * LANES, sums[v], count);
    }
}

static void sum_rows(float *out, const float *const *rows, const float *weights, Extent extent) {
    enum { WIDTH = SUMMED_VECTORS * LANES };
    int64_t column = 0;
    for (; column + WIDTH <= extent.columns; column += WIDTH) {
        sum_vectors(out, rows, weights, extent.rows, column, SUMMED_VECTORS, LANES);
    }
    for (; column < extent.columns; column += LANES) {
        sum_vectors(out, rows, weights, extent.rows, column, 1,
                    min_i64(extent.columns - column, LANES));
    }
}

// The block's own moments are merged with the earlier ones, so nothing large is ever subtracted.
static void add_moments(Moments moments, Plane x, Extent extent) {
    const Extent line = {1, extent.columns};
    float share = (float)extent.rows / (float)(moments.rows + extent.rows);
    EACH_VECTOR_OF(line, {
        Columns columns = columns_of(x, extent.rows, column, count);
        Vector mean = fold_down(columns, NULL, 0, plus) / (float)extent.rows;
        Vector squares = fold_down(columns, &mean, 0, plus);
        if (moments.rows > 0) {
            Vector before = load(moments.means + column);
            Vector gap = mean - before;
            mean = before + gap * share;
            squares += load(moments.squares + column) + gap * gap * (share * (float)moments.rows);
        }
        store(moments.means + column, mean);
        store(moments.squares + column, squares);
    })
}

static void rescale_columns(Plane out, Plane in, Extent extent, Rescaling how) {
    EACH_VECTOR_OF(extent, {
        Vector x = load_some((const float *)in.data + row * in.row_stride + column, count);
        Vector y = multiply_add(x - load(how.centres + column), load(how.scales + column),
                                load(how.shifts + column));
        store_some((float *)out.data + row * out.row_stride + column, y, count);
    })
}

static void track_extremes(Extremes extremes, Plane x, Extent extent) {
    const Words sign = (Words){0} + (extremes.wants_least ? SIGN_BIT : 0);
    EACH_VECTOR_OF(extent, {
        Vector value = (Vector)(words_at(x, row, column, count) ^ sign);
        Vector best = load(extremes.values + column);
        Ints wins = ~(value <= best) & ~is_nan(best);
        Vector position = (Vector)((Ints){0} + (int32_t)(extremes.rows + row));
        store(extremes.values + column, choose(wins, value, best));
        store(extremes.positions + column,
              choose(wins, position, load(extremes.positions + column)));
    })
}

#endif
