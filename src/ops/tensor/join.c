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

// ---- Thin borders, for a device whose takes are slow

// Whether x is large, and each border is shorter than its axis.
static bool has_thin_borders(Value x, const int64_t *before, const int64_t *after) {
    enum { FEWEST_ELEMENTS = 16384 };
    enum { LONGEST = INT32_MAX / 5 }; // all devices refuse the same longer axes
    bool has = HAS_RARE_PATHS && x->graph->minds_layouts && x->count >= FEWEST_ELEMENTS &&
               !x->is_constant && type_bits(x->type) >= 8;
    for (int axis = 0; axis < rank_of(x) && has; axis++) {
        has = min_i64(before[axis], after[axis]) >= 0 &&
              max_i64(before[axis], after[axis]) < dim(x, axis) && dim(x, axis) <= LONGEST;
    }
    return has;
}

// The border at one end of an axis, as a view of x or of the fill.
static Value border(Value x, int axis, int64_t length, bool is_after, PadMode mode, Value fill) {
    Shape shape = x->shape;
    int64_t size = shape.dims[axis];
    shape.dims[axis] = length;
    if (mode == PAD_REFLECT) {
        return slice_step(x, axis, is_after ? size - 2 : length, length, -1);
    }
    if (mode == PAD_WRAP) {
        return slice(x, axis, is_after ? 0 : size - length, length);
    }
    return expand(mode == PAD_EDGE ? slice(x, axis, is_after ? size - 1 : 0, 1) : fill, shape);
}

// As a part of a concat, x can be computed straight into its place.
static Value join_borders(Value x, const int64_t *before, const int64_t *after, PadMode mode,
                          Value fill) {
    for (int axis = rank_of(x) - 1; axis >= 0; axis--) {
        Value parts[] = {border(x, axis, before[axis], false, mode, fill), x,
                         border(x, axis, after[axis], true, mode, fill)};
        x = before[axis] + after[axis] > 0 ? concat(parts, COUNT_OF(parts), axis) : x;
    }
    return x;
}

// ---- The operators

static Value fill_of(Op *op, Value x) {
    bool is_given = has_input(op, 2) && input(op, 2)->count > 0;
    return is_given ? single(op, input(op, 2)) : scalar_like(x, attr_float(op, "value", 0));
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
    Value fill = mode == PAD_CONSTANT ? fill_of(op, x) : NULL;
    if (has_thin_borders(x, before, after)) {
        output(op, 0, join_borders(x, before, after, mode, fill));
    } else if (mode == PAD_CONSTANT) {
        output(op, 0, pad(x, before, after, fill));
    } else {
        output(op, 0, pad_with_copies(op, x, mode, before, after));
    }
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
