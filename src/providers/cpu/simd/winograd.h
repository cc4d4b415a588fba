// The transforms of Winograd's convolution, on a vector of channels at a time: see Transform.
#ifndef TENON_PROVIDERS_CPU_SIMD_WINOGRAD_H
#define TENON_PROVIDERS_CPU_SIMD_WINOGRAD_H

#include "providers/cpu/simd/gemm.h"

enum { WIDEST = LARGE_TILE + 2 };

ALWAYS_INLINE Vector scaled_plus(float factor, Vector x, Vector y) {
    return multiply_add(splat(factor), x, y);
}

// Along one axis: `side` + 2 pixels to as many points, which lie `step` apart.
ALWAYS_INLINE void pixels_to_points(const Vector *x, Vector *y, int64_t step, int side) {
    if (side == SMALL_TILE) {
        y[0] = x[0] - x[2];
        y[step] = x[1] + x[2];
        y[2 * step] = x[2] - x[1];
        y[3 * step] = x[3] - x[1];
        return;
    }
    const float roots[] = {NEAR_ROOT, FAR_ROOT};
    const float squares[] = {NEAR_ROOT * NEAR_ROOT, FAR_ROOT * FAR_ROOT};
    UNROLLED for (int64_t i = 0; i < 2; i++) {
        Vector even = scaled_plus(-squares[1 - i], x[2], x[4]);
        Vector odd = scaled_plus(-squares[1 - i], x[1], x[3]);
        y[(2 * i + 1) * step] = scaled_plus(roots[i], odd, even);
        y[(2 * i + 2) * step] = scaled_plus(-roots[i], odd, even);
        y[5 * i * step] = scaled_plus(squares[0] * squares[1], x[i],
                                      scaled_plus(-squares[0] - squares[1], x[i + 2], x[i + 4]));
    }
}

ALWAYS_INLINE void points_to_pixels(const Vector *x, Vector *y, int64_t step, int side) {
    Vector near_sum = x[1] + x[2];
    Vector near_gap = x[1] - x[2];
    if (side == SMALL_TILE) {
        y[0] = near_sum + x[0];
        y[step] = near_gap + x[3];
        return;
    }
    const float near = NEAR_ROOT;
    const float far = FAR_ROOT;
    Vector far_sum = x[3] + x[4];
    Vector far_gap = x[3] - x[4];
    y[0] = x[0] + near_sum + far_sum;
    y[step] = scaled_plus(near, near_gap, far_gap * far);
    y[2 * step] = scaled_plus(near * near, near_sum, far_sum * (far * far));
    y[3 * step] =
        scaled_plus(near * near * near, near_gap, scaled_plus(far * far * far, far_gap, x[5]));
}

ALWAYS_INLINE bool is_within(Span span, int64_t at) {
    return at >= span.from && at < span.to;
}

// The tile's first pixel is in `column`.
ALWAYS_INLINE void tile_to_points(const Transform *transform, int64_t column, int64_t channel,
                                  float *points, int side, bool is_padded) {
    const int count = side + 2;
    int64_t offset = (column - transform->columns.from) * transform->pixel_stride -
                     transform->lines.from * transform->line_stride + channel;
    Vector half[WIDEST][WIDEST];
    Vector x[WIDEST];
    UNROLLED for (int line = 0; line < count; line++, offset += transform->line_stride) {
        UNROLLED for (int i = 0; i < count; i++) {
            bool is_inside = !is_padded || (is_within(transform->lines, line) &&
                                            is_within(transform->columns, column + i));
            x[i] = is_inside ? load(transform->pixels + (offset + i * transform->pixel_stride))
                             : (Vector){0};
        }
        pixels_to_points(x, &half[0][line], WIDEST, side);
    }
    UNROLLED for (int across = 0; across < count; across++) {
        pixels_to_points(half[across], x, 1, side);
        UNROLLED for (int i = 0; i < count; i++, points += transform->point_stride) {
            store(points, x[i]);
            KEEP_STEPPING(points);
        }
    }
}

ALWAYS_INLINE void run_to_points(const Transform *transform, int side) {
    const Transform local = *transform;
    bool has_all_lines = is_within(local.lines, 0) && is_within(local.lines, side + 1);
    float *points = local.points;
    for (int64_t column = 0; column < local.extent.columns; column += side) {
        if (has_all_lines && is_within(local.columns, column) &&
            is_within(local.columns, column + side + 1)) {
            for (int64_t channel = 0; channel < local.channels; channel += LANES) {
                tile_to_points(&local, column, channel, points + channel, side, false);
            }
        } else {
            for (int64_t channel = 0; channel < local.channels; channel += LANES) {
                tile_to_points(&local, column, channel, points + channel, side, true);
            }
        }
        points += local.tile_stride;
    }
}

static void to_points(const Transform *transform) {
    if (transform->side == SMALL_TILE) {
        run_to_points(transform, SMALL_TILE);
    } else {
        run_to_points(transform, LARGE_TILE);
    }
}

#define EACH_PIXEL UNROLLED for (int64_t i = 0; i < side; i++)

// Returns the sum of the tile's results, which is not finite if one of them is not.
ALWAYS_INLINE Vector tile_to_pixels(const Transform *transform, int64_t tile, int64_t channel,
                                    int side, bool is_whole) {
    const int count = side + 2;
    const float *points = transform->points + tile * transform->tile_stride + channel;
    Vector half[LARGE_TILE][WIDEST];
    UNROLLED for (int across = 0; across < count; across++) {
        Vector x[WIDEST];
        UNROLLED for (int i = 0; i < count; i++, points += transform->point_stride) {
            x[i] = load(points);
            KEEP_STEPPING(points);
        }
        points_to_pixels(x, &half[0][across], WIDEST, side);
    }
    Vector total = {0};
    Sums y; // a row for each pixel of a line
    if (is_whole) {
        UNROLLED for (int64_t line = 0; line < side; line++) {
            int64_t pixel = line * transform->line_pixels + tile * side;
            points_to_pixels(half[line], y[0], PANEL_VECTORS, side);
            EACH_PIXEL {
                total = line == 0 && i == 0 ? y[i][0] : total + y[i][0];
            }
            finish_sums(&transform->finish, pixel, channel, y, side, 1, LANES);
            EACH_PIXEL {
                store(transform->pixels + (pixel + i) * transform->pixel_stride + channel, y[i][0]);
            }
        }
        return total;
    }
    int64_t width = min_i64(transform->extent.columns - tile * side, side);
    int64_t channels = min_i64(transform->channels - channel, LANES);
    for (int64_t line = 0; line < transform->extent.rows; line++) {
        int64_t pixel = line * transform->line_pixels + tile * side;
        points_to_pixels(half[line], y[0], PANEL_VECTORS, side);
        EACH_PIXEL {
            if (i < width) {
                total += y[i][0];
                store_some(transform->pixels + (pixel + i) * transform->pixel_stride + channel,
                           finished(&transform->finish, pixel + i, channel, channels, y[i][0]),
                           channels);
            }
        }
    }
    return choose(first_lanes(channels), total, (Vector){0});
}

// It may also give false for huge results, whose sum overflows.
ALWAYS_INLINE bool run_to_pixels(const Transform *transform, int side) {
    const Transform local = *transform;
    Vector total = {0};
    for (int64_t tile = 0; tile * side < local.extent.columns; tile++) {
        bool is_whole = local.extent.rows == side && (tile + 1) * side <= local.extent.columns;
        int64_t channel = 0;
        for (; is_whole && channel + LANES <= local.channels; channel += LANES) {
            total += tile_to_pixels(&local, tile, channel, side, true);
        }
        for (; channel < local.channels; channel += LANES) {
            total += tile_to_pixels(&local, tile, channel, side, false);
        }
    }
    return isfinite(fold_lanes(total, plus));
}

static bool to_pixels(const Transform *transform) {
    return transform->side == SMALL_TILE ? run_to_pixels(transform, SMALL_TILE)
                                         : run_to_pixels(transform, LARGE_TILE);
}

// Along one axis: three taps to the four points of a small tile, which lie `step` apart.
ALWAYS_INLINE void spread_taps(const Vector *taps, Vector *points, int64_t step) {
    Vector outer = scaled_plus(0.5F, taps[0], taps[2] * 0.5F);
    points[0] = taps[0];
    points[step] = scaled_plus(0.5F, taps[1], outer);
    points[2 * step] = scaled_plus(-0.5F, taps[1], outer);
    points[3 * step] = taps[2];
}

static void taps_to_points(float *points, int64_t point_stride, const float *taps, int64_t stride,
                           int64_t count) {
    enum { TAPS = 3, POINTS = SMALL_TILE + 2 };
    for (int64_t at = 0; at < count; at += LANES) {
        const float *in = taps + at;
        float *out = points + at;
        Vector half[POINTS][TAPS];
        Vector x[POINTS];
        UNROLLED for (int line = 0; line < TAPS; line++) {
            UNROLLED for (int i = 0; i < TAPS; i++, in += stride) {
                x[i] = load(in);
                KEEP_STEPPING(in);
            }
            spread_taps(x, &half[0][line], TAPS);
        }
        UNROLLED for (int across = 0; across < POINTS; across++) {
            spread_taps(half[across], x, 1);
            UNROLLED for (int i = 0; i < POINTS; i++, out += point_stride) {
                store(out, x[i]);
                KEEP_STEPPING(out);
            }
        }
    }
}

// ---- In one dimension

static void pair_pixels(float *arrays, int64_t stride, int64_t count, int64_t step) {
    for (int64_t at = 0; at + step < count; at += LANES) {
        Vector x = load(arrays + at);
        Vector next = load(arrays + at + step);
        store(arrays + PAIRED_SUMS * stride + at, next + x);
        store(arrays + PAIRED_GAPS * stride + at, next - x);
        if (at + 2 * step < count) {
            store(arrays + PAIRED_WIDE_GAPS * stride + at, load(arrays + at + 2 * step) - x);
        }
    }
}

// It may also give false for huge results, whose sum overflows.
static bool join_pairs(Plane out, Plane sums, int64_t stride, Extent extent, int64_t distance) {
    const float *s = sums.data;
    Vector total = {0};
    for (int64_t first = 0; first < extent.rows; first += 2 * distance) {
        for (int64_t row = first; row < first + distance; row++, s += sums.row_stride) {
            float *y = (float *)out.data + row * out.row_stride;
            for (int64_t at = 0; at < extent.columns; at += LANES) {
                Vector x[] = {load(s + at), load(s + stride + at), load(s + 2 * stride + at),
                              load(s + 3 * stride + at)};
                Vector pair[SMALL_TILE];
                points_to_pixels(x, pair, 1, SMALL_TILE);
                store(y + at, pair[0]);
                store(y + distance * out.row_stride + at, pair[1]);
                total += pair[0] + pair[1];
            }
        }
    }
    return isfinite(fold_lanes(total, plus));
}

#endif
