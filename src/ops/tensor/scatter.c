// Operators that write elements by index.
#include "ops/idioms.h"
#include "ops/nn/window.h"
#include "ops/table.h"

// [outer, axis, inner]
static Value around_axis(Value x, int axis) {
    return merge_axes(merge_axes(x, axis + 1, rank_of(x)), 0, axis);
}

// A negative index is skipped.
static Value scatter_along(Value data, int axis, Value indices, Value updates, Reduction how) {
    Type type = data->type;
    // A scatter accumulates in its result, so that must be float32.
    if ((how == REDUCE_SUM || how == REDUCE_PRODUCT) && updates->type == type) {
        data = widen(data);
        updates = widen(updates);
    }
    indices = expand(indices, updates->shape);
    Value y = scatter(around_axis(data, axis), around_axis(indices, axis),
                      around_axis(updates, axis), how);
    return reshape(cast(y, type), data->shape);
}

// a / b rounded down, for a positive b
static Value floor_divide(Value a, Value b) {
    return sub(divide(a, b), cast(less(binary(MAP_REM, a, b), scalar_like(a, 0)), a->type));
}

// Of each element and the updates that go to it. Integers are rounded down. They are divided before
// they are summed, and so are their remainders after, since a plain sum could overflow.
static Value scatter_mean(Op *op, Value data, int axis, Value indices, Value updates) {
    if (data->type == TENON_BOOL || updates->type != data->type || op->opset < 29) {
        op_invalid(op, "the mean needs opset 29, and data and updates of one type of number");
    }
    if (data->count == 0) {
        return data;
    }
    indices = expand(indices, updates->shape);
    Value counts = scatter_along(filled(op->graph, TENON_INT32, data->shape, 1), axis, indices,
                                 filled(op->graph, TENON_INT32, updates->shape, 1), REDUCE_SUM);
    if (type_is_float(data->type)) {
        Value sums = scatter_along(widen(data), axis, indices, widen(updates), REDUCE_SUM);
        return cast(divide(sums, cast(counts, sums->type)), data->type);
    }
    Type wide = data->type == TENON_UINT64 ? TENON_UINT64 : TENON_INT64;
    counts = cast(counts, wide);
    Value divisors = take_along(counts, axis, indices, false);
    Value wholes = scatter_along(floor_divide(cast(data, wide), counts), axis, indices,
                                 floor_divide(cast(updates, wide), divisors), REDUCE_SUM);
    Value rests = scatter_along(floor_mod(cast(data, wide), counts), axis, indices,
                                floor_mod(cast(updates, wide), divisors), REDUCE_SUM);
    return cast(add(wholes, divide(rests, counts)), data->type);
}

// As the attribute `reduction` says.
static Value scatter_reduced(Op *op, Value data, int axis, Value indices, Value updates) {
    static const char *const names[] = {"none", "add", "mul", "min", "max", "mean", NULL};
    static const Reduction reductions[] = {REDUCE_LAST, REDUCE_SUM, REDUCE_PRODUCT, REDUCE_MIN,
                                           REDUCE_MAX};
    int chosen = attr_choice(op, "reduction", names);
    return chosen < COUNT_OF(reductions)
               ? scatter_along(data, axis, indices, updates, reductions[chosen])
               : scatter_mean(op, data, axis, indices, updates);
}

// An empty result is never computed, so no kernel would check these indices.
static void expect_room(Op *op, int64_t places, Value updates) {
    if (places == 0 && updates->count > 0) {
        graph_fail(op->graph, TENON_ERROR_ARGUMENT,
                   "an index is out of range for an axis of size 0");
    }
}

void lower_scatter_elements(Op *op) {
    Value data = input(op, 0);
    int axis = attr_axis(op, "axis", 0, rank_of(data));
    // Indices that are expanded over whole rows are checked once each, and stay a broadcast.
    Value given = input(op, 1);
    View view = view_of(given);
    View distinct = view_dense(&given->shape);
    distinct.shape = view_distinct(&view).shape;
    given = HAS_RARE_PATHS && given->count > 0 && !given->padded ? strided(given, distinct) : given;
    Value indices = expand(checked_index(op, given, dim(data, axis)), input(op, 1)->shape);
    Value updates = input(op, 2);
    expect_rank(op, indices, "indices", rank_of(data), rank_of(data));
    expect_shape(op, updates, "updates", indices->shape);
    expect_room(op, dim(data, axis), updates);
    // The updates may cover only a corner of the other axes.
    const int64_t before[MAX_RANK] = {0};
    int64_t after[MAX_RANK] = {0};
    for (int other = 0; other < rank_of(data); other++) {
        after[other] = other == axis ? 0 : dim(data, other) - dim(updates, other);
        if (after[other] < 0) {
            op_invalid(op, "updates of shape %s do not fit data of shape %s",
                       shape_text(&updates->shape).text, shape_text(&data->shape).text);
        }
    }
    indices = pad(indices, before, after, scalar_like(indices, -1));
    updates = pad(updates, before, after, scalar_like(updates, 0));
    output(op, 0, scatter_reduced(op, data, axis, indices, updates));
}

void lower_scatter_nd(Op *op) {
    Value data = input(op, 0);
    Value indices = input(op, 1);
    if (expect_rank(op, indices, "indices", 1, MAX_RANK) && dim(indices, -1) > rank_of(data)) {
        op_invalid(op, "indices of shape %s do not fit data of shape %s",
                   shape_text(&indices->shape).text, shape_text(&data->shape).text);
    }
    if (op_failed(op)) {
        return;
    }
    int depth = (int)dim(indices, -1);
    expect_shape(op, input(op, 2), "updates", indexed_shape(op, data, indices, depth));
    indices = merge_axes(indices, 0, rank_of(indices) - 1);
    Value rows = merge_axes(merge_axes(data, depth, rank_of(data)), 0, depth);
    expect_index_range(op, dim(rows, 0));
    expect_room(op, dim(rows, 0), input(op, 2));
    Value position = scalar(op->graph, TENON_INT32, 0);
    for (int axis = 0; axis < depth; axis++) {
        Value coordinate = wrap_negative(op, slice(indices, 1, axis, 1), dim(data, axis));
        position = append_coordinate(op, position, coordinate, dim(data, axis));
    }
    position = checked(position, less_equal(scalar_like(position, 0), position), FAULT_INDEX);
    Value updates = reshape(input(op, 2), SHAPE(dim(indices, 0), dim(rows, 1)));
    output(op, 0, reshape(scatter_reduced(op, rows, 0, position, updates), data->shape));
}

// Writes each sample's update into its KV cache, from that sample's write index on.
void lower_tensor_scatter(Op *op) {
    static const char *const modes[] = {"linear", "circular", NULL};
    Value cache = input(op, 0);
    Value update = input(op, 1);
    int axis = attr_axis(op, "axis", -2, rank_of(cache));
    Shape shape = cache->shape;
    shape.dims[axis] = min_i64(dim(update, axis), dim(cache, axis));
    expect_shape(op, update, "update", shape);
    Value position = iota_along(op->graph, shape.rank, axis, dim(update, axis));
    bool is_circular = attr_choice(op, "mode", modes) == 1;
    Value capacity = shape_scalar(op, TENON_INT32, (double)dim(cache, axis));
    if (has_input(op, 2) && expect_shape(op, input(op, 2), "write_indices", SHAPE(dim(cache, 0)))) {
        int64_t highest = (is_circular ? INT32_MAX - 1 : dim(cache, axis)) - dim(update, axis);
        Value start = checked_within(op, input(op, 2), 0, highest, FAULT_CACHE);
        start = along(start, 0, shape.rank);
        position = add(position, start);
        // With nothing to write, the copy of the cache checks the indices, or else the host does.
        if (cache->count == 0) {
            (void)known_ints(op, start);
        } else if (update->count == 0) {
            cache = checked(cache, less_equal(scalar_like(start, 0), start), FAULT_CACHE);
        }
    }
    position = is_circular ? binary(MAP_REM, position, capacity) : position;
    output(op, 0, scatter_along(cache, axis, position, update, REDUCE_LAST));
}

// Item `at` of an attribute with `count` of them. If the attribute is absent, each is the lowest.
static int64_t window_item(Op *op, const char *name, int at, int count, int64_t lowest) {
    Ints list = attr_ints(op, name);
    bool is_given = list.count > 0 && expect_length(op, name, list.count, count);
    return is_given ? checked_size(op, name, list.items[at], lowest) : lowest;
}

// The indices count through the whole result, as MaxPool's do. No window slides here, so there may
// be any number of spatial axes.
void lower_max_unpool(Op *op) {
    Value x = input(op, 0);
    int rank = rank_of(x) - 2;
    if (!expect_rank(op, x, "X", 3, MAX_RANK) || !expect_shape(op, input(op, 1), "I", x->shape) ||
        !expect_length(op, "kernel_shape", attr_ints(op, "kernel_shape").count, rank)) {
        return;
    }
    Shape shape = x->shape;
    for (int axis = 0; axis < rank; axis++) {
        int64_t stride = window_item(op, "strides", axis, rank, 1);
        shape.dims[2 + axis] = size_product(op, dim(x, 2 + axis) - 1, stride) +
                               window_item(op, "kernel_shape", axis, rank, 1) -
                               window_item(op, "pads", axis, 2 * rank, 0) -
                               window_item(op, "pads", rank + axis, 2 * rank, 0);
    }
    Shape wanted = has_input(op, 2) ? to_shape(op, known_ints(op, input(op, 2))) : shape;
    expect_length(op, "output_shape", wanted.rank, shape.rank);
    Value zeros = flatten(filled(op->graph, x->type, wanted, 0));
    expect_index_range(op, zeros->count);
    Value indices = checked_within(op, flatten(input(op, 1)), 0, zeros->count - 1, FAULT_INDEX);
    output(op, 0, reshape(scatter_along(zeros, 0, indices, flatten(x), REDUCE_LAST), wanted));
}

// Adds each column, which is one window of each channel, into its place in the image.
void lower_col2im(Op *op) {
    Value columns = input(op, 0);
    Ints image = known_ints(op, input(op, 1));
    Sliding sliding;
    if (!expect_rank(op, columns, "the input", 3, 3) ||
        !slide_window(op, image, known_ints(op, input(op, 2)), &sliding)) {
        return;
    }
    Shape shape = {2 + image.count, {dim(columns, 0)}};
    int64_t pixels = 1;
    Value position = scalar(op->graph, TENON_INT32, 0);
    for (int axis = 0; axis < image.count; axis++) {
        shape.dims[2 + axis] = image.items[axis];
        pixels = size_product(op, pixels, image.items[axis]);
        position = append_coordinate(op, position, window_coordinates(op, &sliding, axis),
                                     image.items[axis]);
    }
    expect_index_range(op, pixels);
    if (!expect_multiple(op, "the input's second axis", dim(columns, 1), dim(position, 0))) {
        return;
    }
    shape.dims[1] = dim(columns, 1) / dim(position, 0);
    Value updates = reshape(columns, SHAPE(shape.dims[0], shape.dims[1], position->count));
    Value zeros = filled(op->graph, columns->type, SHAPE(shape.dims[0], shape.dims[1], pixels), 0);
    output(op, 0, reshape(scatter_along(zeros, 2, flatten(position), updates, REDUCE_SUM), shape));
}
