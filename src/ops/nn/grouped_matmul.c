// GroupedMatMul: each row times the weights of the groups that it chose. Nothing is read back.
#include "ops/idioms.h"
#include "ops/table.h"

// With more choices of the average group than this, it pays to copy its weights out for a matmul.
enum { MOST_CHOICES_IN_PLACE = 8 };

// x is [rows, K], weights [groups, K, N], and `chosen` [rows, choices].
typedef struct Grouped {
    Value x;
    Value weights;
    Value chosen;
    bool is_transposed; // the weights are [groups, N, K]
} Grouped;

// One reduction, which reads the chosen weights where they lie.
static Value multiply_in_place(const Grouped *how) {
    int depth_axis = how->is_transposed ? 3 : 2;
    Value weights = widen(gather(how->weights, 0, how->chosen, false));
    Value x = unsqueeze(unsqueeze(widen(how->x), 1), how->is_transposed ? 2 : 3);
    return squeeze(reduce(mul(weights, x), axis_bit(depth_axis), REDUCE_SUM), depth_axis);
}

// The choices, sorted into tiles of equal size that each serve one group.
typedef struct Tiles {
    Value groups; // [tiles]
    Value rows;   // [tiles, size]: of x. A spare slot has row 0.
    Value slots;  // [choices]: where each is, counted through all the tiles
} Tiles;

// A tile has room for the average group. So the tiles number at most twice the groups.
static Tiles sort_into_tiles(Op *op, Value chosen, int64_t groups) {
    int64_t size = ceil_div(chosen->count, groups);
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

static Value multiply_in_tiles(Op *op, const Grouped *how) {
    Tiles tiles = sort_into_tiles(op, how->chosen, dim(how->weights, 0));
    Value weights = gather(how->weights, 0, tiles.groups, false);
    Value y = mixed_matmul(widen(gather(how->x, 0, tiles.rows, false)),
                           how->is_transposed ? swap_last_axes(weights) : weights);
    return gather(merge_axes(y, 0, 2), 0, tiles.slots, false);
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
    bool is_few = how.chosen->count <= groups * MOST_CHOICES_IN_PLACE || how.weights->count == 0;
    Value y = is_few ? multiply_in_place(&how) : multiply_in_tiles(op, &how);
    if (has_input(op, BIAS) && expect_shape(op, input(op, BIAS), "bias", SHAPE(groups, width))) {
        y = add(y, widen(gather(input(op, BIAS), 0, how.chosen, false)));
    }
    output_narrowed(op, y);
}
