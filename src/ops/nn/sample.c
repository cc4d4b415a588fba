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
    Value is_inside[MAX_TAPS]; // where it is false, the tap reads zero. NULL if all are inside.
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

// A tap outside then reads the nearest pixel.
static void move_inside(Op *op, Taps *taps, int64_t size) {
    Value last = shape_scalar(op, TENON_INT32, (double)(size - 1));
    for (int tap = 0; tap < taps->count; tap++) {
        taps->indices[tap] = clamp(taps->indices[tap], scalar_like(last, 0), last);
    }
}

// One tap of each axis. None of this has a channel axis, so it is worked out once for all channels.
typedef struct Pixel {
    Value position; // row-major in the image
    Value weight;
    Value is_inside; // as in Taps
} Pixel;

// All axes have equally many taps, whose numbers are the digits of `combination`.
static Pixel join_taps(Op *op, Value x, const Taps *taps, int combination) {
    int count = (int)max_i64(taps->count, 1);
    expect_index_range(op, shape_product(&x->shape, 2, rank_of(x)));
    int tap = combination % count;
    Pixel pixel = {taps->indices[tap], taps->weights[tap], taps->is_inside[tap]};
    for (int axis = 1; axis < rank_of(x) - 2; axis++) {
        combination /= count;
        tap = combination % count;
        Value size = shape_scalar(op, TENON_INT32, (double)dim(x, 2 + axis));
        pixel.position = add(mul(pixel.position, size), taps[axis].indices[tap]);
        pixel.weight = mul(pixel.weight, taps[axis].weights[tap]);
        pixel.is_inside = pixel.is_inside ? both(pixel.is_inside, taps[axis].is_inside[tap]) : NULL;
    }
    return pixel;
}

// That pixel of x [n, c, image...] times its weight. The result's first axis is x's too, unless
// `images` indexes that.
static Value weighted_pixel(Value x, Value images, Pixel pixel, Shape shape) {
    Take how = take_in_place();
    how.from[0] = images != NULL ? TAKE_INDEXED : 0;
    how.from[2] = TAKE_INDEXED;
    Value indices[] = {images, pixel.position};
    Value term =
        as_real(take(merge_axes(x, 2, rank_of(x)), shape, how, indices + (images == NULL)));
    term = pixel.is_inside != NULL ? or_zero(pixel.is_inside, term) : term;
    return mul(term, cast(pixel.weight, term->type));
}

// As `interpolate`, but a reduction, with the combinations along a new axis after the channels. A
// device that minds layouts then reads each pixel with all its channels at once.
static Value sum_stacked(Op *op, Value x, const Taps *taps, int combinations, Value factor,
                         Shape shape) {
    enum { MOST = MAX_TAPS * MAX_TAPS * MAX_TAPS };
    Value positions[MOST] = {0};
    Value weights[MOST] = {0};
    Value insides[MOST] = {0};
    Shape shared = shape;
    shared.dims[1] = 1;
    for (int at = 0; at < combinations; at++) {
        Pixel pixel = join_taps(op, x, taps, at);
        positions[at] = unsqueeze(expand(pixel.position, shared), 2);
        weights[at] =
            unsqueeze(expand(factor ? mul(pixel.weight, factor) : pixel.weight, shared), 2);
        insides[at] = pixel.is_inside ? unsqueeze(expand(pixel.is_inside, shared), 2) : NULL;
    }
    Pixel all = {concat(positions, combinations, 2), concat(weights, combinations, 2),
                 insides[0] ? concat(insides, combinations, 2) : NULL};
    Shape stacked = all.position->shape;
    stacked.dims[1] = shape.dims[1];
    return squeeze(reduce(weighted_pixel(x, NULL, all, stacked), axis_bit(2), REDUCE_SUM), 2);
}

// The sum of the weighted pixels at all combinations of the taps, each also times `factor` if that
// is given.
static Value interpolate(Op *op, Value x, const Taps *taps, Value factor, Shape shape) {
    enum { MANY_CHANNELS = 32 };
    int combinations = 1;
    for (int axis = 0; axis < rank_of(x) - 2; axis++) {
        combinations *= taps[axis].count;
    }
    if (HAS_RARE_PATHS && op->graph->minds_layouts && !op_failed(op) && combinations > 1 &&
        x->type == TENON_FLOAT32 && !x->is_constant && dim(x, 1) >= MANY_CHANNELS && x->count > 0 &&
        shape_count(&shape) >= x->count) {
        return sum_stacked(op, x, taps, combinations, factor, shape);
    }
    Value sum = NULL;
    for (int combination = 0; combination < combinations && !op_failed(op); combination++) {
        Pixel pixel = join_taps(op, x, taps, combination);
        pixel.weight = factor != NULL ? mul(pixel.weight, factor) : pixel.weight;
        Value term = weighted_pixel(x, NULL, pixel, shape);
        sum = sum != NULL ? add(sum, term) : term;
    }
    return sum != NULL ? sum : x;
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
    } else {
        move_inside(op, &taps, size);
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
    output_narrowed(op, interpolate(op, x, taps, NULL, shape));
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

// ---- Regions of interest. Each has bins, and each bin a grid of samples, which have taps.

// What the channels share is laid out [region, sample, tap, sample, tap, bin, bin], heights first.
enum { REGION_RANK = 7, SAMPLE_AXIS = 1, TAP_AXIS = 2, BIN_AXIS = 5 };

// The bins of some regions along one axis.
typedef struct Bins {
    Value start;
    Value size;  // NULL if the samples are whole pixels
    Value count; // of the samples in a bin
} Bins;

typedef struct Pooling Pooling;
struct Pooling {
    Op *op;
    Bins (*find_bins)(const Pooling *how, Value regions, int axis);
    Reduction reduction; // a sum stands for the mean
    int64_t bins[2];
    int64_t samples[2]; // as many as the largest bin needs. The others leave some unused.
};

static Value region_column(Value regions, int column) {
    return along(slice(regions, 1, column, 1), 0, REGION_RANK);
}

static Value counted_along(Value like, int axis, int64_t count) {
    return cast(iota_along(like->graph, REGION_RANK, axis, count), like->type);
}

// The two taps of a sample lie along an axis, so that they count as one.
static Taps stacked_taps(Op *op, Value at, int axis) {
    int64_t size = dim(input(op, 0), 2 + axis);
    Value limit = shape_scalar(op, at->type, (double)size);
    Taps pair = linear_taps(clamp(at, scalar_like(at, 0), plus(limit, -1)));
    Value tap = iota_along(op->graph, REGION_RANK, TAP_AXIS + (2 * axis), 2);
    Taps taps = {1,
                 {add(pair.indices[0], tap)},
                 {where(cast(tap, TENON_BOOL), pair.weights[1], pair.weights[0])},
                 {both(less_equal(scalar_like(at, -1), at), less_equal(at, limit))}};
    move_inside(op, &taps, size);
    return taps;
}

// An unused sample is zero in a sum, and repeats the last one in a maximum.
static Taps sample_taps(const Pooling *how, Bins bins, int axis) {
    Value number = counted_along(bins.start, SAMPLE_AXIS + (2 * axis), how->samples[axis]);
    Value one = scalar_like(number, 1);
    Value sample = minimum(number, sub(bins.count, one));
    Taps taps = bins.size == NULL
                    ? nearest_taps(add(bins.start, sample))
                    : stacked_taps(how->op,
                                   add(bins.start, divide(mul(plus(sample, 0.5), bins.size),
                                                          maximum(bins.count, one))),
                                   axis);
    Value is_used = less(how->reduction == REDUCE_SUM ? number : scalar_like(one, 0), bins.count);
    taps.is_inside[0] = bins.size == NULL ? is_used : both(taps.is_inside[0], is_used);
    taps.weights[0] = or_zero(is_used, taps.weights[0]);
    return taps;
}

// [region, c, bin, bin]
static Value pool_alike(const Pooling *how, Value regions, Value images) {
    Value x = input(how->op, 0);
    Bins rows = how->find_bins(how, regions, 0);
    Bins columns = how->find_bins(how, regions, 1);
    Pixel pixel =
        join_taps(how->op, x, (Taps[]){sample_taps(how, rows, 0), sample_taps(how, columns, 1)}, 0);
    Shape all = pixel.position->shape;
    Shape shape = SHAPE(dim(regions, 0), 1, shape_product(&all, SAMPLE_AXIS, BIN_AXIS),
                        how->bins[0], how->bins[1]);
    pixel.position = reshape(pixel.position, shape);
    pixel.weight = reshape(expand(pixel.weight, all), shape);
    pixel.is_inside = reshape(expand(pixel.is_inside, all), shape);
    shape.dims[1] = dim(x, 1);
    Value terms = weighted_pixel(x, along(images, 0, shape.rank), pixel, shape);
    Value y = squeeze(reduce(terms, axis_bit(2), how->reduction), 2);
    if (how->reduction == REDUCE_SUM) {
        Value count = maximum(mul(rows.count, columns.count), scalar_like(regions, 1));
        y = divide(y, cast(along(count, 0, rank_of(y)), y->type));
    }
    return y;
}

// The regions go in the order of the samples that they need, in tiers that grow fourfold. Each tier
// gets as many as its first needs, so a few large regions do not make the rest dear.
static Value pool_in_tiers(const Pooling *how, Value regions, Value images, Value needs) {
    enum { MOST_TIERS = 17, GROWTH = 4 };
    Op *op = how->op;
    int32_t firsts[MOST_TIERS] = {0};
    int tiers = 1;
    for (int64_t first = 1; first < min_i64(needs->count, INT32_MAX); first *= GROWTH) {
        firsts[tiers++] = (int32_t)first;
    }
    Value order = top_k(needs, 0, needs->count, REDUCE_MAX);
    Value leaders = gather(order, 0, shape_literal(op, TENON_INT32, SHAPE(tiers), firsts), false);
    Ints most = known_ints(op, gather(needs, 0, leaders, false));
    Value parts[MOST_TIERS];
    int count = 0;
    for (int tier = 0, next = 1; tier < tiers && !op_failed(op); tier = next++) {
        while (next < tiers && 3 * most.items[next] >= 2 * most.items[tier]) {
            next++; // a tier of its own would save little
        }
        Pooling part = *how;
        for (int axis = 0; axis < 2; axis++) {
            part.samples[axis] = min_i64(how->samples[axis], max_i64(most.items[tier], 1));
        }
        int64_t end = next < tiers ? firsts[next] : needs->count;
        Value members = slice(order, 0, firsts[tier], end - firsts[tier]);
        parts[count++] = pool_alike(&part, gather(regions, 0, members, false),
                                    gather(images, 0, members, false));
    }
    Value places = top_k(order, 0, needs->count, REDUCE_MIN);
    return count > 0 ? gather(concat(parts, count, 0), 0, places, false) : regions;
}

// For regions whose sizes decide how many samples they have.
static Value pool_adaptively(Pooling *how, Value regions, Value images) {
    enum { FEW_SAMPLES = 9 };
    Value needs[2];
    for (int axis = 0; axis < 2; axis++) {
        Value counts = cast(how->find_bins(how, regions, axis).count, TENON_INT32);
        needs[axis] = reduce(merge_axes(counts, 1, REGION_RANK), axis_bit(1), REDUCE_MAX);
    }
    Value pairs = concat(needs, 2, 1);
    Ints most = known_ints(how->op, flatten(reduce(pairs, axis_bit(0), REDUCE_MAX)));
    if (op_failed(how->op)) {
        return regions;
    }
    how->samples[0] = max_i64(most.items[0], 1);
    how->samples[1] = max_i64(most.items[1], 1);
    if (dim(regions, 0) < 2 || how->samples[0] * how->samples[1] <= FEW_SAMPLES) {
        return pool_alike(how, regions, images);
    }
    return pool_in_tiers(how, regions, images, flatten(maximum(needs[0], needs[1])));
}

static int64_t sampling_ratio(Op *op) {
    return attr_int_in(op, "sampling_ratio", 0, 0, INT32_MAX);
}

// A region is (left, top, right, bottom).
static Bins aligned_bins(const Pooling *how, Value regions, int axis) {
    static const char *const mappings[] = {"half_pixel", "output_half_pixel", NULL};
    Op *op = how->op;
    bool is_centred =
        op->opset >= 16 && attr_choice(op, "coordinate_transformation_mode", mappings) == 0;
    regions = plus(scaled_by(regions, attr_float(op, "spatial_scale", 1)), is_centred ? -0.5 : 0);
    Value start = region_column(regions, 1 - axis);
    Value extent = sub(region_column(regions, 3 - axis), start);
    Value one = scalar_like(start, 1);
    Value size = divide(is_centred ? extent : maximum(extent, one),
                        scalar_like(one, (double)how->bins[axis]));
    int64_t ratio = sampling_ratio(op);
    return (Bins){add(start, mul(counted_along(one, BIN_AXIS + axis, how->bins[axis]), size)), size,
                  ratio > 0 ? scalar_like(one, (double)ratio) : unary(MAP_CEIL, size)};
}

void lower_roi_align(Op *op) {
    static const char *const modes[] = {"avg", "max", NULL};
    Value x = input(op, 0);
    Value regions = real_input(op, 1);
    if (!expect_rank(op, x, "X", 4, 4) ||
        !expect_shape(op, regions, "rois", SHAPE(input(op, 2)->count, 4))) {
        return;
    }
    int64_t ratio = sampling_ratio(op);
    Pooling how = {op,
                   aligned_bins,
                   attr_choice(op, "mode", modes) == 0 ? REDUCE_SUM : REDUCE_MAX,
                   {attr_int_in(op, "output_height", 1, 1, INT32_MAX),
                    attr_int_in(op, "output_width", 1, 1, INT32_MAX)},
                   {ratio, ratio}};
    Value images = flatten(checked_within(op, input(op, 2), 0, dim(x, 0) - 1, FAULT_INDEX));
    output_narrowed(op, ratio > 0 ? pool_alike(&how, regions, images)
                                  : pool_adaptively(&how, regions, images));
}

// A region is (image, left, top, right, bottom), in whole pixels with both ends included.
static Bins whole_bins(const Pooling *how, Value regions, int axis) {
    Op *op = how->op;
    Value scaled = scaled_by(regions, attr_float(op, "spatial_scale", 1));
    Value zero = scalar_like(scaled, 0);
    Value away = unary(MAP_FLOOR, plus(unary(MAP_ABS, scaled), 0.5));
    Value rounded = where(less(scaled, zero), unary(MAP_NEG, away), away);
    Value start = region_column(rounded, 2 - axis);
    Value extent = plus(maximum(sub(region_column(rounded, 4 - axis), start), zero), 1);
    Value bin = divide(extent, scalar_like(zero, (double)how->bins[axis]));
    Value number = counted_along(zero, BIN_AXIS + axis, how->bins[axis]);
    Value first = maximum(add(start, unary(MAP_FLOOR, mul(number, bin))), zero);
    Value end = add(start, unary(MAP_CEIL, mul(plus(number, 1), bin)));
    Value limit = shape_scalar(op, end->type, (double)dim(input(op, 0), 2 + axis));
    return (Bins){first, NULL, sub(minimum(end, limit), first)};
}

void lower_max_roi_pool(Op *op) {
    Value x = input(op, 0);
    Value regions = real_input(op, 1);
    Shape bins = to_shape(op, attr_ints(op, "pooled_shape"));
    if (!expect_rank(op, x, "X", 4, 4) || !expect_length(op, "pooled_shape", bins.rank, 2) ||
        !expect_shape(op, regions, "rois", SHAPE(dim(regions, 0), 5))) {
        return;
    }
    Pooling how = {op, whole_bins, REDUCE_MAX, {bins.dims[0], bins.dims[1]}, {0}};
    Value images =
        checked_within(op, index_of(region_column(regions, 0)), 0, dim(x, 0) - 1, FAULT_INDEX);
    output_narrowed(op, pool_adaptively(&how, regions, flatten(images)));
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
    Shape of_mask = shape;
    of_mask.dims[1] = 1;
    Value mask = has_input(op, MASK) ? reshape(real_input(op, MASK), of_mask) : NULL;
    return interpolate(op, x, taps, mask, shape);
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
