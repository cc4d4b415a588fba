// Operators that put their input beside other elements: Concat and the padding operators.
#include "ops/idioms.h"
#include "ops/table.h"

static bool fits_but_for(Value a, Value b, int axis) {
    Shape shape = a->shape;
    shape.dims[axis] = dim(b, axis);
    return a->type == b->type && shape_equal(&shape, &b->shape);
}

// Beside others, an empty part may have any shape: PyTorch starts a KV cache as an empty list.
void lower_concat(Op *op) {
    Value *parts = new_table(op, max_i64(input_count(op), 1), sizeof(Value));
    int count = 0;
    for (int i = 0; parts != NULL && i < input_count(op); i++) {
        parts[count] = input(op, i);
        count += parts[count]->count > 0;
    }
    expect_attr(op, "axis");
    int axis = attr_axis(op, "axis", 0, rank_of(count > 0 ? parts[0] : input(op, 0)));
    bool is_cache = count == 1 && input_count(op) == 2 && input(op, 0)->free_axes &&
                    fits_but_for(input(op, 0), parts[0], axis);
    if (!op_failed(op)) {
        output(op, 0,
               count > 0 && !is_cache ? concat(parts, count, axis)
                                      : concat(op->inputs, input_count(op), axis));
    }
}

typedef enum PadMode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } PadMode;

// For each position of a padded axis, the one that it copies. take() clamps, which gives the edge.
static Value source_positions(Op *op, PadMode mode, int64_t size, int64_t before, int64_t after) {
    if (size == 0) {
        op_invalid(op, "an empty axis can be padded only with a constant");
    }
    Value position = iota(op->graph, before + size + after);
    if (mode == PAD_EDGE || size <= 1) {
        return plus(position, (double)-before);
    }
    int64_t period = mode == PAD_WRAP ? size : 2 * (size - 1);
    expect_index_range(op, position->count + period);
    Value length = shape_scalar(op, TENON_INT32, (double)period);
    Value shift = shape_scalar(op, TENON_INT32, (double)(period - (before % period)));
    position = binary(MAP_REM, add(position, shift), length);
    return mode == PAD_WRAP ? position : minimum(position, sub(length, position));
}

// Negative amounts crop first.
static Value pad_with_copies(Op *op, Value x, PadMode mode, const int64_t *before,
                             const int64_t *after) {
    Value positions[MAX_RANK] = {0};
    for (int axis = 0; axis < rank_of(x); axis++) {
        int64_t start = max_i64(-before[axis], 0);
        x = slice(x, axis, start, dim(x, axis) - start + min_i64(after[axis], 0));
        if (before[axis] > 0 || after[axis] > 0) {
            positions[axis] = source_positions(op, mode, dim(x, axis), max_i64(before[axis], 0),
                                               max_i64(after[axis], 0));
        }
    }
    return take_per_axis(x, positions);
}

void lower_pad(Op *op) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
    Value x = input(op, 0);
    PadMode mode = (PadMode)attr_choice(op, "mode", modes);
    Ints pads = ints_from(op, "pads", 1);
    Ints axes = ints_from(op, "axes", 3);
    int count = has_input(op, 3) ? axes.count : rank_of(x);
    (void)to_axes(op, axes, rank_of(x));
    if (!expect_length(op, "pads", pads.count, 2 * count)) {
        return;
    }
    int64_t before[MAX_RANK] = {0};
    int64_t after[MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        int axis = axes.count > 0 ? to_axis(op, axes.items[i], rank_of(x)) : i;
        before[axis] = checked_size(op, "a pad", pads.items[i], -MAX_ELEMENTS);
        after[axis] = checked_size(op, "a pad", pads.items[count + i], -MAX_ELEMENTS);
    }
    if (mode != PAD_CONSTANT) {
        output(op, 0, pad_with_copies(op, x, mode, before, after));
        return;
    }
    bool has_fill = has_input(op, 2) && input(op, 2)->count > 0;
    Value fill = has_fill ? single(op, input(op, 2)) : scalar_like(x, attr_float(op, "value", 0));
    output(op, 0, pad(x, before, after, fill));
}

// An odd difference falls on the end.
void lower_center_crop_pad(Op *op) {
    Value x = input(op, 0);
    Ints sizes = known_ints(op, input(op, 1));
    Ints axes = attr_ints(op, "axes");
    (void)to_axes(op, axes, rank_of(x));
    if (!expect_length(op, "shape", sizes.count, axes.count > 0 ? axes.count : rank_of(x))) {
        return;
    }
    int64_t before[MAX_RANK] = {0};
    int64_t after[MAX_RANK] = {0};
    for (int i = 0; i < sizes.count; i++) {
        int axis = axes.count > 0 ? to_axis(op, axes.items[i], rank_of(x)) : i;
        int64_t growth = checked_size(op, "a size", sizes.items[i], 0) - dim(x, axis);
        before[axis] = growth / 2;
        after[axis] = growth - before[axis];
    }
    output(op, 0, pad(x, before, after, scalar_like(x, 0)));
}
