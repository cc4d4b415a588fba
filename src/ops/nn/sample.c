// Operators that read an image between its pixels, at coordinates that a tensor gives.
#include <math.h>

#include "ops/idioms.h"
#include "ops/nn/window.h"
#include "ops/table.h"

enum { MAX_TAPS = 4 };

// The neighbours of some coordinates along one axis. All broadcast to the result.
typedef struct Taps {
    int count;
    Value indices[MAX_TAPS];
    Value weights[MAX_TAPS];
    Value is_inside[MAX_TAPS]; // NULL if a tap outside reads the nearest pixel rather than zero
} Taps;

static Value index_of(Value whole) {
    // Leaves room for the taps on either side.
    const double far = 1 << 30;
    return cast(clamp(whole, scalar_like(whole, -far), scalar_like(whole, far)), TENON_INT32);
}

static Taps nearest_taps(Value at) {
    return (Taps){1, {index_of(unary(MAP_ROUND, at))}, {scalar_like(at, 1)}, {0}};
}

static Taps linear_taps(Value at) {
    Value low = unary(MAP_FLOOR, at);
    Value part = sub(at, low);
    return (Taps){
        2, {index_of(low), plus(index_of(low), 1)}, {sub(scalar_like(at, 1), part), part}, {0}};
}

// Keys' cubic kernel, with a = -0.75.
static Taps cubic_taps(Value at) {
    const double a = -0.75;
    Taps linear = linear_taps(at);
    Taps taps = {.count = MAX_TAPS};
    for (int side = 0; side < 2; side++) {
        Value distance = linear.weights[1 - side];
        Value rest = linear.weights[side];
        taps.weights[1 + side] =
            plus(mul(plus(scaled_by(distance, a + 2), -(a + 3)), square(distance)), 1);
        taps.weights[3 * side] = scaled_by(mul(distance, square(rest)), a);
    }
    for (int tap = 0; tap < MAX_TAPS; tap++) {
        taps.indices[tap] = plus(linear.indices[0], tap - 1);
    }
    return taps;
}

static void zero_outside(Op *op, Taps *taps, int64_t size) {
    for (int tap = 0; tap < taps->count; tap++) {
        taps->is_inside[tap] = is_inside(op, taps->indices[tap], size);
    }
}

// Joins with `combine` the weighted pixels of x [n, c, image...] at all combinations of the taps.
// The result's first axis is x's too, unless `samples` indexes that.
static Value interpolate(Value x, Value samples, const Taps *taps, Shape shape,
                         MapFunction combine) {
    int rank = rank_of(x) - 2;
    Take how = take_in_place();
    how.from[0] = samples != NULL ? TAKE_INDEXED : 0;
    int combinations = 1;
    for (int axis = 0; axis < rank; axis++) {
        how.from[2 + axis] = TAKE_INDEXED;
        combinations *= taps[axis].count;
    }
    Value result = NULL;
    for (int combination = 0; combination < combinations; combination++) {
        Value indices[MAX_RANK] = {samples};
        int chosen[MAX_RANK] = {0};
        for (int axis = 0, rest = combination; axis < rank; rest /= taps[axis++].count) {
            chosen[axis] = rest % taps[axis].count;
            indices[(samples != NULL) + axis] = taps[axis].indices[chosen[axis]];
        }
        Value term = as_real(take(x, shape, how, indices));
        for (int axis = 0; axis < rank; axis++) {
            Value is_read = taps[axis].is_inside[chosen[axis]];
            term = is_read != NULL ? or_zero(is_read, term) : term;
            term = mul(term, cast(taps[axis].weights[chosen[axis]], term->type));
        }
        result = result != NULL ? binary(combine, result, term) : term;
    }
    return result != NULL ? result : x;
}

// ---- Grids, whose coordinates run from -1 to 1 and list the last axis first

// Mirrors about the centres of the outer pixels if `aligns_corners`, else about their edges.
static void reflect(Op *op, Taps *taps, int64_t size, bool aligns_corners) {
    int64_t period = max_i64(2 * (size - aligns_corners), 1);
    Value mirror = shape_scalar(op, TENON_INT32, (double)(period - !aligns_corners));
    for (int tap = 0; tap < taps->count; tap++) {
        Value phase = floor_mod(taps->indices[tap], shape_scalar(op, TENON_INT32, (double)period));
        taps->indices[tap] = minimum(phase, sub(mirror, phase));
    }
}

static Taps grid_taps(Op *op, Value coordinate, int64_t size) {
    enum { ZEROS, BORDER, REFLECTION };
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    static const char *const modes[] = {"linear", "bilinear", "nearest", "cubic", "bicubic", NULL};
    static Taps (*const filters[])(Value) = {linear_taps, linear_taps, nearest_taps, cubic_taps,
                                             cubic_taps};
    bool aligns_corners = attr_flag(op, "align_corners", false);
    Value extent = shape_scalar(op, coordinate->type, (double)(size - aligns_corners));
    Value at = scaled_by(plus(mul(plus(coordinate, 1), extent), aligns_corners ? 0 : -1), 0.5);
    Taps taps = filters[attr_choice(op, "mode", modes)](at);
    int padding = attr_choice(op, "padding_mode", paddings);
    if (padding == ZEROS) {
        zero_outside(op, &taps, size);
    } else if (padding == REFLECTION) {
        reflect(op, &taps, size, aligns_corners);
    }
    return taps;
}

void lower_grid_sample(Op *op) {
    Value x = input(op, 0);
    Value grid = real_input(op, 1);
    int rank = rank_of(x) - 2;
    expect_rank(op, x, "X", 3, MAX_RANK);
    if (rank > MAX_SPATIAL) {
        op_unsupported(op, "it has %d spatial axes, but 1 to %d are supported", rank, MAX_SPATIAL);
    }
    if (!expect_rank(op, grid, "grid", rank + 2, rank + 2)) {
        return;
    }
    Shape grid_shape = grid->shape;
    grid_shape.dims[0] = dim(x, 0);
    grid_shape.dims[rank + 1] = rank;
    expect_shape(op, grid, "grid", grid_shape);
    grid = move_axis(grid, rank + 1, 1);
    Taps taps[MAX_SPATIAL] = {0};
    for (int axis = 0; axis < rank; axis++) {
        taps[axis] = grid_taps(op, slice(grid, 1, rank - 1 - axis, 1), dim(x, 2 + axis));
    }
    Shape shape = grid->shape;
    shape.dims[1] = dim(x, 1);
    output_narrowed(op, interpolate(x, NULL, taps, shape, MAP_ADD));
}

// grid[n, ..., :] = theta[n] (x, y, z, 1)
void lower_affine_grid(Op *op) {
    Value theta = real_input(op, 0);
    Shape size = to_shape(op, known_ints(op, input(op, 1)));
    int rank = size.rank - 2;
    if (rank != 2 && rank != 3) {
        op_invalid(op, "size has %d values, but must have 4 or 5", size.rank);
    }
    if (!expect_shape(op, theta, "theta", SHAPE(size.dims[0], rank, rank + 1))) {
        return;
    }
    for (int axis = 0; axis < rank; axis++) {
        theta = unsqueeze(theta, 1);
    }
    bool aligns_corners = attr_flag(op, "align_corners", false);
    Value grid = squeeze(slice(theta, rank + 2, rank, 1), rank + 2);
    for (int axis = 0; axis < rank; axis++) {
        int64_t count = size.dims[2 + axis];
        double step = 2 / (double)max_i64(count - aligns_corners, 1);
        Value position = cast(iota_along(op->graph, rank + 2, 1 + axis, count), theta->type);
        Value at =
            mul(plus(position, aligns_corners ? 0 : 0.5), shape_scalar(op, theta->type, step));
        Value column = squeeze(slice(theta, rank + 2, rank - 1 - axis, 1), rank + 2);
        grid = add(grid, mul(column, plus(at, -1)));
    }
    output_narrowed(op, grid);
}

// ---- Regions of interest. Their samples are laid out [region, c, bin, sample, bin, sample].

enum { REGION_RANK = 6 };
static const Axes sample_axes = 1U << 3U | 1U << 5U;

static Value region_column(Value regions, int column) {
    return along(slice(regions, 1, column, 1), 0, REGION_RANK);
}

static Value counted_along(Value like, int axis, int64_t count) {
    return cast(iota_along(like->graph, REGION_RANK, axis, count), like->type);
}

// The samples that the largest bin needs. The other bins leave some of theirs unused.
static int64_t most_samples(Op *op, Value counts) {
    Value most = reduce(flatten(cast(counts, TENON_INT32)), axis_bit(0), REDUCE_MAX);
    return max_i64(known_int(op, most), 1);
}

typedef struct RegionAxis {
    Taps taps;
    Value count;   // of the samples in one of the region's bins
    Value is_used; // for each sample
} RegionAxis;

// Axis 0 is the height. A region is (left, top, right, bottom).
static RegionAxis align_axis(Op *op, Value regions, int axis, int64_t size, Shape *shape) {
    static const char *const mappings[] = {"half_pixel", "output_half_pixel", NULL};
    bool is_centred =
        op->opset >= 16 && attr_choice(op, "coordinate_transformation_mode", mappings) == 0;
    int64_t bins = attr_int_in(op, axis == 0 ? "output_height" : "output_width", 1, 1, INT32_MAX);
    int64_t samples = attr_int_in(op, "sampling_ratio", 0, 0, INT32_MAX);
    regions = plus(scaled_by(regions, attr_float(op, "spatial_scale", 1)), is_centred ? -0.5 : 0);
    Value start = region_column(regions, 1 - axis);
    Value extent = sub(region_column(regions, 3 - axis), start);
    Value one = scalar_like(start, 1);
    Value bin = divide(is_centred ? extent : maximum(extent, one), scalar_like(one, (double)bins));
    Value count = samples > 0 ? scalar_like(one, (double)samples) : unary(MAP_CEIL, bin);
    samples = samples > 0 ? samples : most_samples(op, count);
    shape->dims[2 + (2 * axis)] = bins;
    shape->dims[3 + (2 * axis)] = samples;

    Value sample = counted_along(one, 3 + (2 * axis), samples);
    Value at = add(add(start, mul(counted_along(one, 2 + (2 * axis), bins), bin)),
                   divide(mul(plus(sample, 0.5), bin), maximum(count, one)));
    Value limit = shape_scalar(op, at->type, (double)size);
    Taps taps = linear_taps(clamp(at, scalar_like(at, 0), plus(limit, -1)));
    taps.is_inside[0] = both(less_equal(scalar_like(at, -1), at), less_equal(at, limit));
    taps.is_inside[1] = taps.is_inside[0];
    return (RegionAxis){taps, count, less(sample, count)};
}

// The largest sample in use in each bin, or zero if there is none.
static Value largest_sample(Value samples, Value is_used) {
    Value lowest = scalar_like(samples, -INFINITY);
    Value largest = reduce(where(is_used, samples, lowest), sample_axes, REDUCE_MAX);
    return or_zero(reduce(is_used, sample_axes, REDUCE_MAX), largest);
}

void lower_roi_align(Op *op) {
    static const char *const modes[] = {"avg", "max", NULL};
    Value x = input(op, 0);
    Value regions = real_input(op, 1);
    if (!expect_rank(op, x, "X", 4, 4) ||
        !expect_shape(op, regions, "rois", SHAPE(input(op, 2)->count, 4))) {
        return;
    }
    bool is_mean = attr_choice(op, "mode", modes) == 0;
    Shape shape = {REGION_RANK, {dim(regions, 0), dim(x, 1)}};
    RegionAxis rows = align_axis(op, regions, 0, dim(x, 2), &shape);
    RegionAxis columns = align_axis(op, regions, 1, dim(x, 3), &shape);
    Value images = checked_within(op, input(op, 2), 0, dim(x, 0) - 1, FAULT_INDEX);
    Value samples = interpolate(x, along(images, 0, REGION_RANK), (Taps[]){rows.taps, columns.taps},
                                shape, is_mean ? MAP_ADD : MAP_MAX);
    Value is_used = both(rows.is_used, columns.is_used);
    Value count = maximum(mul(rows.count, columns.count), scalar_like(regions, 1));
    Value y = is_mean ? divide(reduce(or_zero(is_used, samples), sample_axes, REDUCE_SUM), count)
                      : largest_sample(samples, is_used);
    output_narrowed(op, drop_axes(y, sample_axes));
}

// A region is (sample, left, top, right, bottom), in whole pixels with both ends included.
static RegionAxis pool_axis(Op *op, Value regions, int axis, int64_t size, Shape *shape) {
    Value scaled = scaled_by(regions, attr_float(op, "spatial_scale", 1));
    Value zero = scalar_like(scaled, 0);
    Value away = unary(MAP_FLOOR, plus(unary(MAP_ABS, scaled), 0.5));
    Value rounded = where(less(scaled, zero), unary(MAP_NEG, away), away);
    Value start = region_column(rounded, 2 - axis);
    Value extent = plus(maximum(sub(region_column(rounded, 4 - axis), start), zero), 1);
    int64_t bins = shape->dims[2 + (2 * axis)];
    Value bin = divide(extent, scalar_like(zero, (double)bins));
    Value number = counted_along(zero, 2 + (2 * axis), bins);
    Value first = maximum(add(start, unary(MAP_FLOOR, mul(number, bin))), zero);
    Value end = add(start, unary(MAP_CEIL, mul(plus(number, 1), bin)));
    Value count = sub(minimum(end, shape_scalar(op, end->type, (double)size)), first);
    shape->dims[3 + (2 * axis)] = most_samples(op, count);
    Value sample = counted_along(zero, 3 + (2 * axis), shape->dims[3 + (2 * axis)]);
    return (RegionAxis){nearest_taps(add(first, sample)), count, less(sample, count)};
}

void lower_max_roi_pool(Op *op) {
    Value x = input(op, 0);
    Value regions = real_input(op, 1);
    Shape bins = to_shape(op, attr_ints(op, "pooled_shape"));
    if (!expect_rank(op, x, "X", 4, 4) || !expect_length(op, "pooled_shape", bins.rank, 2) ||
        !expect_shape(op, regions, "rois", SHAPE(dim(regions, 0), 5))) {
        return;
    }
    Shape shape = SHAPE(dim(regions, 0), dim(x, 1), bins.dims[0], 1, bins.dims[1], 1);
    RegionAxis rows = pool_axis(op, regions, 0, dim(x, 2), &shape);
    RegionAxis columns = pool_axis(op, regions, 1, dim(x, 3), &shape);
    Value images =
        checked_within(op, index_of(region_column(regions, 0)), 0, dim(x, 0) - 1, FAULT_INDEX);
    Value samples = interpolate(x, images, (Taps[]){rows.taps, columns.taps}, shape, MAP_MAX);
    Value y = largest_sample(samples, both(rows.is_used, columns.is_used));
    output_narrowed(op, drop_axes(y, sample_axes));
}

// ---- DeformConv

// [n * offset groups, c / offset groups, taps, positions]: x where each moved tap falls.
static Value deformed_columns(Op *op, Value x, const Sliding *sliding) {
    enum { OFFSETS = 2, MASK = 4 };
    int rank = sliding->window.rank;
    int64_t groups = attr_int_in(op, "offset_group", 1, 1, INT32_MAX);
    expect_multiple(op, "the channel count", dim(x, 1), groups);
    x = merge_axes(split_axis(x, 1, groups, dim(x, 1) / groups), 0, 2);
    Value grid = window_coordinates(op, sliding, 0);
    Shape shape = SHAPE(dim(x, 0), dim(x, 1), dim(grid, 0), dim(grid, 1));
    Value offsets =
        reshape(real_input(op, OFFSETS), SHAPE(dim(x, 0), 1, dim(grid, 0), rank, dim(grid, 1)));
    Taps taps[MAX_SPATIAL] = {0};
    for (int axis = 0; axis < rank; axis++) {
        Value unmoved = cast(window_coordinates(op, sliding, axis), offsets->type);
        taps[axis] = linear_taps(add(unmoved, squeeze(slice(offsets, 3, axis, 1), 3)));
        zero_outside(op, &taps[axis], dim(x, 2 + axis));
    }
    Value columns = interpolate(x, NULL, taps, shape, MAP_ADD);
    shape.dims[1] = 1;
    return has_input(op, MASK) ? mul(columns, reshape(real_input(op, MASK), shape)) : columns;
}

void lower_deform_conv(Op *op) {
    Value x = input(op, 0);
    Value weights = input(op, 1);
    Sliding sliding;
    if (!slide_weights(op, x, weights, &sliding)) {
        return;
    }
    int groups = sliding.window.groups;
    Shape shape = {rank_of(x), {dim(x, 0), dim(weights, 0)}};
    for (int axis = 0; axis < sliding.window.rank; axis++) {
        shape.dims[2 + axis] = sliding.positions[axis];
    }
    Value columns = cast(deformed_columns(op, x, &sliding), widen(x)->type);
    Value filters =
        split_axis(merge_axes(weights, 1, shape.rank), 0, groups, dim(weights, 0) / groups);
    columns = reshape(columns, SHAPE(dim(x, 0), groups, dim(filters, 2), dim(columns, 3)));
    Value y = reshape(matmul(widen(filters), columns), shape);
    if (has_input(op, 3) && expect_shape(op, input(op, 3), "B", SHAPE(dim(y, 1)))) {
        y = add(y, along(widen(input(op, 3)), 1, rank_of(y)));
    }
    output_narrowed(op, y);
}
