// Loops that reach elements by position: iotas, offsets, takes, strided loads and scatters.
#ifndef TENON_PROVIDERS_CPU_SIMD_TAKES_H
#define TENON_PROVIDERS_CPU_SIMD_TAKES_H

#include "base/memory.h"
#include "providers/cpu/simd/vector.h"

// Up to this many neighbouring vectors are loaded and shuffled, rather than read lane by lane.
enum { MOST_SHUFFLED = LANES / 4 };

// `count` words of a row of a plane, from `column` on. The plane's column stride is 0 or 1.
ALWAYS_INLINE Words words_at(Plane plane, int64_t row, int64_t column, int64_t count) {
    const uint32_t *line = (const uint32_t *)plane.data + row * plane.row_stride;
    return plane.column_stride ? (Words)load_some(line + column, count) : (Words){0} + *line;
}

ALWAYS_INLINE float *word_address(Plane plane, int64_t row, int64_t column) {
    return (float *)plane.data + row * plane.row_stride + column * plane.column_stride;
}

// Runs the statement for each vector of a block, with `row`, `column` and its `count` of lanes.
#define EACH_VECTOR_OF(extent, ...)                                                                \
    for (int64_t row = 0; row < (extent).rows; row++) {                                            \
        int64_t column = 0;                                                                        \
        for (; column + LANES <= (extent).columns; column += LANES) {                              \
            const int64_t count = LANES;                                                           \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (column < (extent).columns) {                                                           \
            const int64_t count = (extent).columns - column;                                       \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    }

static void count_up(Plane out, Extent extent, int64_t first, Extent steps) {
    Words ramp = (Words)lane_numbers() * (uint32_t)steps.columns;
    EACH_VECTOR_OF(extent, {
        uint32_t start = (uint32_t)(first + row * steps.rows + column * steps.columns);
        store_some(word_address(out, row, column), (Vector)(ramp + start), count);
    })
}

static bool are_all_true(Plane bools, Extent extent) {
    Ints is_false = {0};
    EACH_VECTOR_OF(extent,
                   is_false |= (words_at(bools, row, column, count) == 0) & first_lanes(count))
    return !any_lane(is_false);
}

// The lanes past a row's end hold index 0, which is in range.
static bool find_offsets(const Mapping *mapping, IndexedAxis axis) {
    const Mapping local = *mapping;
    Words back = (Words){0} + (axis.counts_back ? (uint32_t)axis.extent : 0);
    Ints last = (Ints){0} + (axis.extent - 1);
    Ints moved = {0};
    EACH_VECTOR_OF(local.extent, {
        Words index = words_at(local.in[0], row, column, count);
        Ints at = (Ints)(index + (back & (Words)((Ints)index >> 31)));
        Ints clamped = least_ints(at & ~(at >> 31), last);
        moved |= clamped ^ at;
        Words offset =
            (Words)clamped * (uint32_t)axis.stride + words_at(local.in[1], row, column, count);
        store_some(word_address(local.out, row, column), (Vector)offset, count);
    })
    return !any_lane(moved != 0);
}

#if LANES > 4
// The elements of x at `places`, which go from 0 to `last`. It reads nothing past x[last].
ALWAYS_INLINE Vector load_shuffled(const float *x, Ints places, int32_t last) {
    Vector picked = {0};
    int32_t first = 0;
    for (; first + LANES <= last; first += LANES) {
        picked = choose(places >= first, shuffle(load(x + first), places), picked);
    }
    return choose(places >= first, shuffle(load_some(x + first, last + 1 - first), places), picked);
}
#endif

// Some rows of a take that have the same offsets.
typedef struct Lines {
    Plane out;
    Plane in;
    Plane shifts;
    const int32_t *offsets;
    int64_t count;
} Lines;

// Runs the statement for each line, with its `out` and its `x` from `column` on.
#define EACH_LINE(lines, column, ...)                                                              \
    for (int64_t line = 0; line < (lines).count; line++) {                                         \
        float *out = word_address((lines).out, line, column);                                      \
        const float *x = word_address((lines).in, line, column);                                   \
        int64_t shift = *(const int32_t *)word_address((lines).shifts, line, 0);                   \
        __VA_ARGS__;                                                                               \
    }

// How far the elements of `count` columns lie from that of the column `origin`.
ALWAYS_INLINE Words places_of(Lines lines, int64_t column, int64_t count, int64_t origin) {
    return (Words)load_some(lines.offsets + column, count) - (uint32_t)lines.offsets[origin] +
           ((Words)lane_numbers() + (uint32_t)(column - origin)) * (uint32_t)lines.in.column_stride;
}

// Copies the whole vectors from `column` on whose elements are all neighbours. Returns their end.
ALWAYS_INLINE int64_t take_run(Lines lines, int64_t column, int64_t columns) {
    int64_t end = column;
    while (end + LANES <= columns && !any_lane((Ints)places_of(lines, end, LANES, column) !=
                                               lane_numbers() + (int32_t)(end - column))) {
        end += LANES;
    }
    int64_t start = lines.offsets[column];
    EACH_LINE(
        lines, column, for (int64_t at = 0; at < end - column; at += LANES) {
            store(out + at, load(x + (shift + start + at)));
        })
    return end;
}

// Takes `count` columns, or more if they begin a run. Returns where it has ended.
ALWAYS_INLINE int64_t take_vector(Lines lines, int64_t column, int64_t count, int64_t columns) {
    const int32_t *offsets = lines.offsets + column;
    int64_t stride = lines.in.column_stride;
    int64_t start = offsets[0];
    int64_t last = offsets[count - 1] - start + (count - 1) * stride;
    int64_t end = last == LANES - 1 ? take_run(lines, column, columns) : column;
    if (end > column) {
        return end;
    }
#if LANES > 4
    if (last >= 0 && last < (int64_t)MOST_SHUFFLED * LANES) {
        Words places = places_of(lines, column, count, column);
        if (!any_lane((places > (uint32_t)last) & first_lanes(count))) {
            EACH_LINE(lines, column,
                      store_some(out,
                                 load_shuffled(x + (shift + start), (Ints)places, (int32_t)last),
                                 count))
            return column + count;
        }
    }
#endif
    // Gather instructions are no faster than this, and on some processors much slower.
    EACH_LINE(
        lines, column, UNROLLED for (int64_t lane = 0; lane < count; lane++) {
            memcpy(out + lane, x + shift + (lane * stride + offsets[lane]), sizeof *out);
        })
    return column + count;
}

ALWAYS_INLINE void take_lines(const Mapping *take, int64_t row, int64_t count, int64_t stride) {
    Lines lines = {{word_address(take->out, row, 0), take->out.row_stride, 1},
                   {word_address(take->in[0], row, 0), take->in[0].row_stride, stride},
                   {word_address(take->in[2], row, 0), take->in[2].row_stride, 0},
                   (const int32_t *)word_address(take->in[1], row, 0),
                   count};
    int64_t columns = take->extent.columns;
    int64_t column = 0;
    while (column + LANES <= columns) {
        column = take_vector(lines, column, LANES, columns);
    }
    if (column < columns) {
        take_vector(lines, column, columns - column, columns);
    }
}

ALWAYS_INLINE void take_rows(Mapping local, int64_t stride) {
    if (local.in[1].row_stride == 0) {
        take_lines(&local, 0, local.extent.rows, stride);
        return;
    }
    for (int64_t row = 0; row < local.extent.rows; row++) {
        take_lines(&local, row, 1, stride);
    }
}

static void take_words(const Mapping *mapping) {
    if (mapping->in[0].column_stride == 0) {
        take_rows(*mapping, 0);
    } else {
        take_rows(*mapping, mapping->in[0].column_stride);
    }
}

static void take_word_rows(const Mapping *mapping) {
    const Mapping local = *mapping;
    const Extent line = {1, local.extent.columns};
    for (int64_t at = 0; at < local.extent.rows; at++) {
        const float *x = word_address(local.in[0], at, 0) +
                         ((int64_t)*(const int32_t *)word_address(local.in[1], at, 0) +
                          *(const int32_t *)word_address(local.in[2], at, 0));
        float *out = word_address(local.out, at, 0);
        EACH_VECTOR_OF(line, store_some(out + column, load_some(x + column, count), count))
    }
}

ALWAYS_INLINE Vector load_spaced(const float *x, int32_t stride, int64_t count) {
#if LANES > 4
    if (stride == 2 && count == LANES) { // the second load ends with the last element
        return choose(first_lanes(LANES / 2), shuffle(load(x), lane_numbers() * 2),
                      shuffle(load(x + LANES - 1), lane_numbers() * 2 + 1));
    }
    return load_shuffled(x, lane_numbers() * stride, (int32_t)(count - 1) * stride);
#else
    Words words = {0};
    UNROLLED for (int64_t lane = 0; lane < count; lane++) {
        words[lane] = ((const uint32_t *)x)[lane * stride];
    }
    return (Vector)words;
#endif
}

// A row has at least four columns.
static void copy_spaced_words(const Mapping *mapping) {
    const Mapping local = *mapping;
    UNROLLED for (int32_t stride = 2; stride <= WIDEST_SPACING; stride++) {
        for (int64_t row = 0; stride == local.in[0].column_stride && row < local.extent.rows;
             row++) {
            const float *x = word_address(local.in[0], row, 0);
            float *out = word_address(local.out, row, 0);
            int64_t last = local.extent.columns - LANES;
            for (int64_t at = 0; at < last; at += LANES) {
                store(out + at, load_spaced(x + at * stride, stride, LANES));
            }
            if (LANES == 4 || last >= 0) { // the last vector overlaps the one before
                store(out + last, load_spaced(x + last * stride, stride, LANES));
            } else {
                store_some(out, load_spaced(x, stride, last + LANES), last + LANES);
            }
        }
    }
}

// Vector `part` of those in which the planes' lanes take turns.
ALWAYS_INLINE Vector interleaved(const Vector *planes, int count, int part) {
    Vector mixed = {0};
#if LANES > 4
    Ints places = lane_numbers() + part * LANES;
    UNROLLED for (int plane = 0; plane < count; plane++) {
        mixed = choose(places % count == plane, shuffle(planes[plane], places / count), mixed);
    }
#else
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        mixed[lane] = planes[(part * LANES + lane) % count][(part * LANES + lane) / count];
    }
#endif
    return mixed;
}

// There are at least LANES rows. The last vectors overlap their neighbours.
static void interleave_words(const Mapping *mapping) {
    const Mapping local = *mapping;
    UNROLLED for (int count = 2; count <= WIDEST_SPACING; count++) {
        for (int64_t at = 0; count == local.extent.columns && at < local.extent.rows; at += LANES) {
            int64_t row = min_i64(at, local.extent.rows - LANES);
            Vector planes[WIDEST_SPACING];
            UNROLLED for (int plane = 0; plane < count; plane++) {
                planes[plane] = load(word_address(local.in[0], row, plane));
            }
            UNROLLED for (int part = 0; part < count; part++) {
                store((float *)local.out.data + row * count + (int64_t)part * LANES,
                      interleaved(planes, count, part));
            }
        }
    }
}

// Where a vector of indices are neighbours but for any that are skipped, the first of them. Else
// -1.
ALWAYS_INLINE int64_t find_neighbours(const int32_t *indices, int64_t length) {
    int64_t first = (int64_t)indices[LANES / 2] - LANES / 2;
    if (first < 0 || first + LANES > min_i64(length, INT32_MAX)) {
        return -1;
    }
    Ints index = (Ints)load(indices);
    return any_lane((index != lane_numbers() + (int32_t)first) & (index >= 0)) ? -1 : first;
}

// `firsts` has what find_neighbours says of each vector of the columns.
ALWAYS_INLINE void scatter_row(const SumScattering *how, int64_t row, Span columns,
                               const int64_t *firsts) {
    float *out = word_address(how->out, row, 0);
    const float *updates = word_address(how->updates, row, 0);
    for (int64_t at = columns.from; at < columns.to; at += LANES) {
        int64_t first = *firsts++;
        if (first >= 0) {
            Vector old = load(out + first);
            store(out + first,
                  choose((Ints)load(how->indices + at) < 0, old, old + load(updates + at)));
            continue;
        }
        for (int64_t i = at; i < min_i64(at + LANES, columns.to); i++) {
            if (how->indices[i] >= 0 && how->indices[i] < how->length) {
                out[how->indices[i]] += updates[i];
            }
        }
    }
}

static void scatter_sums(const SumScattering *scattering) {
    enum { VECTORS = 256, PIECE = VECTORS * LANES };
    const SumScattering how = *scattering;
    int64_t firsts[VECTORS];
    for (int64_t from = 0; from < how.extent.columns; from += PIECE) {
        Span piece = {from, min_i64(from + PIECE, how.extent.columns)};
        for (int64_t at = from; at < piece.to; at += LANES) {
            firsts[(at - from) / LANES] =
                at + LANES <= piece.to ? find_neighbours(how.indices + at, how.length) : -1;
        }
        for (int64_t row = 0; row < how.extent.rows; row++) {
            scatter_row(&how, row, piece, firsts);
        }
    }
}

#endif
