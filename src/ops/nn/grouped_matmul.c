// GroupedMatMul: each row times the weights of the groups that it chose. Nothing is read back.
#include "ops/nn/grouped_matmul.h"

#include <limits.h>
#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"

// With more choices of the average group than this, it pays to copy its weights out for a matmul.
enum { MOST_CHOICES_IN_PLACE = 2 };

enum { DEEPEST_DECODING = 12 };

// x is [rows, K], weights [groups, K, N], and `chosen` [rows, choices].
typedef struct Grouped {
    Value x;
    Value weights;
    Value chosen;
    bool is_transposed; // the weights are [groups, N, K]
} Grouped;

// A gather along the first axis, made before the maps and views that compute x. So of quantised
// weights, only the listed groups are decoded.
static Value of_groups(Value x, Value list, int depth) {
    Shape shape = x->shape;
    shape.dims[0] = list->count;
    if (depth < DEEPEST_DECODING && x->primitive == PRIM_MAP) {
        Value inputs[3] = {0};
        for (int at = 0; at < x->input_count; at++) {
            inputs[at] = of_groups(x->inputs[at], list, depth + x->input_count);
        }
        return graph_node(x->graph, PRIM_MAP, x->type, &shape, inputs, x->input_count,
                          &x->attributes);
    }
    if (depth < DEEPEST_DECODING && x->primitive == PRIM_VIEW) {
        Value base = x->inputs[0];
        View view = x->attributes.view;
        view.shape = shape;
        if (view.strides[0] == 0) {
            return strided(base, view);
        }
        if (dim(base, 0) == dim(x, 0) && view.strides[0] * dim(x, 0) == base->count) {
            return strided(of_groups(base, list, depth), view);
        }
    }
    return gather(x, 0, list, false);
}

// One reduction, which reads the chosen weights where they lie.
static Value multiply_in_place(const Grouped *how) {
    int depth_axis = how->is_transposed ? 3 : 2;
    Value weights = widen(of_groups(how->weights, flatten(how->chosen), 0));
    weights = split_axis(weights, 0, dim(how->chosen, 0), dim(how->chosen, 1));
    Value x = unsqueeze(unsqueeze(widen(how->x), 1), how->is_transposed ? 2 : 3);
    return squeeze(reduce(mul(weights, x), axis_bit(depth_axis), REDUCE_SUM), depth_axis);
}

Tiles sort_into_tiles(Op *op, Value chosen, int64_t groups, int64_t size) {
    int64_t tiles = (chosen->count + (groups * (size - 1))) / size;
    expect_index_range(op, tiles * size);
    Value group = reshape(chosen, SHAPE(1, chosen->count));
    Value is_member = cast(equal(group, iota_along(op->graph, 2, 0, groups)), TENON_INT32);
    Value members = scan(is_member, 1, REDUCE_SUM);
    Value tile_size = shape_scalar(op, TENON_INT32, (double)size);
    Value totals = slice(members, 1, chosen->count - 1, 1);
    Value own_tiles = divide(add(totals, plus(tile_size, -1)), tile_size);
    Value ends = scan(own_tiles, 0, REDUCE_SUM);
    Value starts = flatten(mul(sub(ends, own_tiles), tile_size));
    Value slots =
        add(gather(starts, 0, group, false), plus(take_along(members, 0, group, false), -1));

    Value numbers = expand(iota_along(op->graph, 2, 0, dim(chosen, 0)), chosen->shape);
    Value rows = scatter(filled(op->graph, TENON_INT32, SHAPE(1, tiles * size, 1), 0),
                         along(flatten(slots), 1, 3), along(flatten(numbers), 1, 3), REDUCE_LAST);
    Value is_past = cast(less_equal(ends, iota(op->graph, tiles)), TENON_INT32);
    return (Tiles){flatten(reduce(is_past, axis_bit(0), REDUCE_SUM)),
                   reshape(rows, SHAPE(tiles, size)), reshape(slots, chosen->shape)};
}

bool may_group(const Graph *graph, int64_t pairs, Shape weights, int weight_bits) {
    enum { PADDING = 4, FLOAT_BITS = 32 };
    double k = (double)round_up(weights.dims[1], PADDING);
    double columns = (double)round_up(weights.dims[2], PADDING);
    double elements = (double)weights.dims[0] * k * columns;
    double bits = fmax(elements * weight_bits, (double)pairs * fmax(k, columns) * FLOAT_BITS);
    return graph_may_use(graph, PRIM_GROUPED_MATMUL) &&
           bits / CHAR_BIT <= (double)graph->buffer_bytes &&
           (!graph->shares_launches || (weight_bits <= FLOAT_BITS && elements <= INT32_MAX));
}

Tiles sort_by_group(Op *op, Value chosen) {
    Value groups = flatten(chosen);
    Value numbers = iota(op->graph, groups->count);
    Value rows = flatten(expand(iota_along(op->graph, 2, 0, dim(chosen, 0)), chosen->shape));
    if (dim(chosen, 0) == 1) { // a row seldom chooses one group twice
        return (Tiles){groups, unsqueeze(rows, 1), reshape(numbers, chosen->shape)};
    }
    Value order = top_k(groups, 0, groups->count, REDUCE_MIN);
    Value slots = scatter(filled(op->graph, TENON_INT32, SHAPE(1, groups->count, 1), 0),
                          along(order, 1, 3), along(numbers, 1, 3), REDUCE_LAST);
    return (Tiles){gather(groups, 0, order, false), unsqueeze(gather(rows, 0, order, false), 1),
                   reshape(slots, chosen->shape)};
}

static Value multiply_sorted(Op *op, const Grouped *how) {
    Tiles tiles = sort_by_group(op, how->chosen);
    Value y = grouped_matmul(widen(gather(how->x, 0, flatten(tiles.rows), false)),
                             how->is_transposed ? swap_last_axes(how->weights) : how->weights,
                             tiles.groups);
    return gather(y, 0, tiles.slots, false);
}

// A tile has room for the average group. So the tiles number at most twice the groups.
static Value multiply_in_tiles(Op *op, const Grouped *how) {
    int64_t groups = dim(how->weights, 0);
    Tiles tiles = sort_into_tiles(op, how->chosen, groups, ceil_div(how->chosen->count, groups));
    Value weights = of_groups(how->weights, tiles.groups, 0);
    Value y = mixed_matmul(widen(gather(how->x, 0, tiles.rows, false)),
                           how->is_transposed ? swap_last_axes(weights) : weights);
    return gather(merge_axes(y, 0, 2), 0, tiles.slots, false);
}

// The primitive would have to compute all of the weights, so it gets only stored ones.
static Value multiply(Op *op, const Grouped *how) {
    if (how->weights->count == 0 || how->chosen->count == 0) {
        return multiply_in_place(how);
    }
    Shape shape = (how->is_transposed ? swap_last_axes(how->weights) : how->weights)->shape;
    if (may_group(op->graph, how->chosen->count, shape, type_bits(how->weights->type)) &&
        node_base(how->weights)->primitive != PRIM_MAP) {
        return multiply_sorted(op, how);
    }
    bool is_few = how->chosen->count <= dim(how->weights, 0) * MOST_CHOICES_IN_PLACE;
    return is_few ? multiply_in_place(how) : multiply_in_tiles(op, how);
}

void lower_grouped_matmul(Op *op) {
    enum { X, WEIGHTS, INDICES, BIAS };
    Grouped how = {input(op, X), input(op, WEIGHTS), input(op, INDICES),
                   attr_int(op, "transB", 0) != 0};
    int64_t groups = dim(how.weights, 0);
    int64_t depth = dim(how.x, 1);
    int64_t width = dim(how.weights, how.is_transposed ? 1 : 2);
    expect_rank(op, real_input(op, X), "the input", 2, 2);
    expect_shape(op, how.weights, "weights",
                 how.is_transposed ? SHAPE(groups, width, depth) : SHAPE(groups, depth, width));
    expect_shape(op, how.chosen, "group_indices", SHAPE(dim(how.x, 0), dim(how.chosen, 1)));
    if (how.weights->type != how.x->type || type_is_float(how.chosen->type)) {
        op_invalid(op, "weights must have the input's type, and group_indices must be integers");
    }
    if (groups == 0 && how.chosen->count > 0) {
        graph_fail(op->graph, TENON_ERROR_ARGUMENT, "an index is out of range for 0 groups");
    }
    if (!expect_index_range(op, groups)) {
        return;
    }
    how.chosen = checked_within(op, how.chosen, 0, groups - 1, FAULT_INDEX);
    Value y = multiply(op, &how);
    // Without a bias this gathers zeros, since weights that are empty or all alike read no index.
    Value bias = filled(op->graph, how.x->type, SHAPE(groups, 1), 0);
    if (has_input(op, BIAS) && expect_shape(op, input(op, BIAS), "bias", SHAPE(groups, width))) {
        bias = input(op, BIAS);
    }
    output_narrowed(op, add(y, widen(gather(bias, 0, how.chosen, false))));
}
