// Pooling, over windows and over whole images.
#include "ops/idioms.h"
#include "ops/nn/window.h"
#include "ops/table.h"

static bool read_pool(Op *op, Reduction reduction, Sliding *sliding) {
    Value x = input(op, 0);
    if (!expect_rank(op, x, "X", 3, MAX_RANK) ||
        !slide_window(op, spatial_dims(x), attr_ints(op, "kernel_shape"), sliding)) {
        return false;
    }
    sliding->window.reduction = reduction;
    return true;
}

// [n, c, positions..., window...], with the type's lowest value in the padding.
static Value unfold(Value x, const Sliding *sliding) {
    const Window *window = &sliding->window;
    int64_t before[MAX_RANK] = {0};
    int64_t after[MAX_RANK] = {0};
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t last_start = (sliding->positions[axis] - 1) * window->stride[axis];
        before[2 + axis] = window->pad[axis];
        after[2 + axis] = max_i64(
            last_start + window_span(window, axis) - window->pad[axis] - dim(x, 2 + axis), 0);
    }
    x = pad(x, before, after, scalar_exact(x->graph, x->type, type_lowest(x->type)));
    View view = view_dense(&x->shape);
    view.shape.rank = 2 + (2 * window->rank);
    for (int axis = 0; axis < window->rank; axis++) {
        int tap_axis = 2 + window->rank + axis;
        int64_t step = shape_product(&x->shape, 3 + axis, rank_of(x));
        view.shape.dims[2 + axis] = sliding->positions[axis];
        view.shape.dims[tap_axis] = window->size[axis];
        view.strides[2 + axis] = sliding->positions[axis] > 1 ? step * window->stride[axis] : 0;
        view.strides[tap_axis] = window->size[axis] > 1 ? step * window->dilation[axis] : 0;
    }
    return strided(x, view);
}

// Where in the flattened input each window's largest element lies.
static Value largest_positions(Op *op, Value x, const Sliding *sliding) {
    const Window *window = &sliding->window;
    int rank = rank_of(x);
    bool is_column_major = attr_flag(op, "storage_order", false);
    Axes tap_axes = axes_between(rank, rank + window->rank);
    expect_index_range(op, x->count);
    Value tap = drop_axes(reduce(unfold(x, sliding), tap_axes, REDUCE_ARG_MAX), tap_axes);
    Value plane = add(scaled_by(iota_along(op->graph, rank, 0, dim(x, 0)), (double)dim(x, 1)),
                      iota_along(op->graph, rank, 1, dim(x, 1)));
    Value flat = scaled_by(plane, (double)shape_product(&x->shape, 2, rank));
    for (int axis = window->rank - 1; axis >= 0; axis--) {
        Value size = scalar_like(tap, window->size[axis]);
        Value position = iota_along(op->graph, rank, 2 + axis, sliding->positions[axis]);
        Value at = window_coordinate(window, axis, position, binary(MAP_REM, tap, size));
        // A window of nothing but the lowest value finds the padding first.
        at = maximum(at, floor_mod(at, scalar_like(at, window->dilation[axis])));
        int64_t step = is_column_major ? shape_product(&x->shape, 2, 2 + axis)
                                       : shape_product(&x->shape, 3 + axis, rank);
        flat = add(flat, scaled_by(at, (double)step));
        tap = divide(tap, size);
    }
    return cast(flat, TENON_INT64);
}

void lower_max_pool(Op *op) {
    Value x = input(op, 0);
    Sliding sliding;
    if (!read_pool(op, REDUCE_MAX, &sliding)) {
        return;
    }
    output(op, 0, pool(x, sliding.window, sliding.positions));
    if (wants_output(op, 1)) {
        output(op, 1, largest_positions(op, x, &sliding));
    }
}

// How many of each window's taps along one axis count towards its mean.
static Value taps_counted(Op *op, const Sliding *sliding, int axis, int64_t size) {
    const Window *window = &sliding->window;
    bool counts_padding = attr_flag(op, "count_include_pad", false);
    int64_t low = counts_padding ? -window->pad[axis] : 0;
    int64_t high = size + (counts_padding ? sliding->pad_end[axis] : 0);
    int64_t positions = sliding->positions[axis];
    float *counts = new_table(op, positions, sizeof *counts);
    bool is_always_full = true;
    for (int64_t i = 0; counts != NULL && i < positions; i++) {
        int64_t start = (i * window->stride[axis]) - window->pad[axis];
        int64_t first = ceil_div(max_i64(low - start, 0), window->dilation[axis]);
        int64_t end = ceil_div(max_i64(high - start, 0), window->dilation[axis]);
        int64_t count = min_i64(end, window->size[axis]) - first;
        counts[i] = (float)max_i64(count, 1);
        is_always_full = is_always_full && count == window->size[axis];
    }
    if (is_always_full) {
        return scalar(op->graph, TENON_FLOAT32, window->size[axis]);
    }
    Value table = shape_literal(op, TENON_FLOAT32, SHAPE(positions), counts);
    return along(table, 2 + axis, 2 + window->rank);
}

void lower_average_pool(Op *op) {
    Value x = input(op, 0);
    Sliding sliding;
    if (!read_pool(op, REDUCE_SUM, &sliding)) {
        return;
    }
    Value sum = widen(pool(x, sliding.window, sliding.positions));
    Value count = taps_counted(op, &sliding, 0, dim(x, 2));
    for (int axis = 1; axis < sliding.window.rank; axis++) {
        count = mul(count, taps_counted(op, &sliding, axis, dim(x, 2 + axis)));
    }
    output_narrowed(op, divide(sum, cast(count, sum->type)));
}

static Value raised(Value x, double power) {
    return binary(MAP_POW, x, scalar_like(x, power));
}

static double norm_order(Op *op) {
    return (double)attr_int_in(op, "p", 2, 1, INT32_MAX);
}

void lower_lp_pool(Op *op) {
    Sliding sliding;
    if (!read_pool(op, REDUCE_SUM, &sliding)) {
        return;
    }
    Value powers = raised(unary(MAP_ABS, real_input(op, 0)), norm_order(op));
    Value sum = pool(powers, sliding.window, sliding.positions);
    output_narrowed(op, raised(sum, 1 / norm_order(op)));
}

static Axes image_axes(Op *op) {
    expect_rank(op, input(op, 0), "X", 2, MAX_RANK);
    return axes_between(2, rank_of(input(op, 0)));
}

void lower_global_average_pool(Op *op) {
    output(op, 0, mean(input(op, 0), image_axes(op)));
}

void lower_global_max_pool(Op *op) {
    output(op, 0, reduce(input(op, 0), image_axes(op), REDUCE_MAX));
}

void lower_global_lp_pool(Op *op) {
    Value powers = raised(unary(MAP_ABS, real_input(op, 0)), norm_order(op));
    output_narrowed(op, raised(reduce(powers, image_axes(op), REDUCE_SUM), 1 / norm_order(op)));
}

// y = x / (bias + alpha * mean of the squares in neighbouring channels) ^ beta
void lower_lrn(Op *op) {
    Value x = real_input(op, 0);
    int size = (int)attr_int_in(op, "size", 0, 1, INT16_MAX);
    if (!expect_rank(op, x, "X", 2, MAX_RANK)) {
        return;
    }
    Value planes = unsqueeze(merge_axes(square(x), 2, rank_of(x)), 1);
    Window window = {.rank = 2,
                     .reduction = REDUCE_SUM,
                     .size = {size, 1},
                     .stride = {1, 1},
                     .dilation = {1, 1},
                     .pad = {(size - 1) / 2, 0}};
    Value sum = reshape(pool(planes, window, planes->shape.dims + 2), x->shape);
    double alpha = attr_float(op, "alpha", 1e-4F);
    Value energy = plus(scaled_by(sum, alpha / size), attr_float(op, "bias", 1));
    output_narrowed(op, mul(x, raised(energy, -attr_float(op, "beta", 0.75F))));
}
