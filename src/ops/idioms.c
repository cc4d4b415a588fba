// Checks and short phrases that lowerings of several families share.
#include "ops/idioms.h"

// Host tables cost time for each new shape, and their length may come from an attribute.
enum { MAX_TABLE = 1 << 24 };

// ---- Checks

bool expect_attr(Op *op, const char *name) {
    if (!has_attr(op, name)) {
        op_invalid(op, "attribute %s is missing", name);
    }
    return !op_failed(op);
}

bool expect_rank(Op *op, Value x, const char *name, int low, int high) {
    if (rank_of(x) < low || rank_of(x) > high) {
        const char *bound = rank_of(x) < low ? "at least " : "at most ";
        op_invalid(op, "%s has shape %s, but its rank must be %s%d", name,
                   shape_text(&x->shape).text, low == high ? "" : bound,
                   rank_of(x) < low ? low : high);
    }
    return !op_failed(op);
}

bool expect_shape(Op *op, Value x, const char *name, Shape shape) {
    if (!op_failed(op) && !shape_equal(&x->shape, &shape)) {
        op_invalid(op, "%s has shape %s, but must have %s", name, shape_text(&x->shape).text,
                   shape_text(&shape).text);
    }
    return !op_failed(op);
}

bool expect_length(Op *op, const char *name, int length, int expected) {
    if (length != expected) {
        op_invalid(op, "%s has %d values, but must have %d", name, length, expected);
    }
    return !op_failed(op);
}

bool expect_multiple(Op *op, const char *name, int64_t size, int64_t factor) {
    if (factor <= 0 || size % factor != 0) {
        op_invalid(op, "%s is %" PRId64 ", which is no multiple of %" PRId64, name, size, factor);
    }
    return !op_failed(op);
}

bool expect_index_range(Op *op, int64_t size) {
    if (size > INT32_MAX) {
        op_unsupported(op, "indexing %" PRId64 " positions is above the limit of %d", size,
                       INT32_MAX);
    }
    return !op_failed(op);
}

int64_t checked_size(Op *op, const char *name, int64_t size, int64_t low) {
    if (size < low || size > MAX_ELEMENTS) {
        op_invalid(op, "%s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, name, size,
                   low, MAX_ELEMENTS);
    }
    return op_failed(op) ? 1 : size;
}

int64_t size_product(Op *op, int64_t a, int64_t b) {
    if (a < 0 || b < 0 || (b > 0 && a > MAX_ELEMENTS / b)) {
        op_invalid(op, "the size %" PRId64 " x %" PRId64 " is negative or too large", a, b);
    }
    return op_failed(op) ? 1 : a * b;
}

// ---- Constants

Value shape_scalar(Op *op, Type type, double value) {
    uint64_t element = 0;
    scalar_store(type, &element, 0, scalar_from_double(type, value));
    return shape_literal(op, type, (Shape){0}, &element);
}

void *new_table(Op *op, int64_t count, size_t size) {
    if (count > MAX_TABLE) {
        op_unsupported(op, "it needs a table of %" PRId64 " entries, above the limit of %d", count,
                       MAX_TABLE);
    }
    return op_failed(op) ? NULL : graph_allocate(op->graph, count, size);
}

// ---- Arithmetic

Value real_input(Op *op, int index) {
    Value x = input(op, index);
    if (!type_is_float(x->type)) {
        op_invalid(op, "input %d is %s, but must be a float", index, type_name(x->type));
    }
    return widen(input(op, index));
}

Value as_real(Value x) {
    bool fits_float32 = type_bits(x->type) < type_bits(TENON_FLOAT32) || x->type == TENON_FLOAT32;
    return cast(x, fits_float32 ? TENON_FLOAT32 : TENON_FLOAT64);
}

Value as_index(Value x) {
    if (x->type == TENON_INT64) {
        x = clamp(x, scalar_like(x, INT32_MIN), scalar_like(x, INT32_MAX));
    } else if (x->type == TENON_UINT32 || x->type == TENON_UINT64) {
        x = minimum(x, scalar_like(x, INT32_MAX));
    }
    return cast(x, TENON_INT32);
}

Value wrap_negative(Op *op, Value index, int64_t size) {
    expect_index_range(op, size);
    index = as_index(index);
    Value wrapped = add(index, shape_scalar(op, TENON_INT32, (double)size));
    return where(less(index, scalar_like(index, 0)), wrapped, index);
}

Value is_inside(Op *op, Value index, int64_t size) {
    return both(less_equal(scalar_like(index, 0), index),
                less(index, shape_scalar(op, index->type, (double)size)));
}

Value checked_within(Op *op, Value x, int64_t low, int64_t high, Fault fault) {
    x = as_index(x);
    Value is_ok = both(less_equal(shape_scalar(op, TENON_INT32, (double)low), x),
                       less_equal(x, shape_scalar(op, TENON_INT32, (double)high)));
    return checked(x, is_ok, fault);
}

Value checked_index(Op *op, Value index, int64_t size) {
    return checked_within(op, wrap_negative(op, index, size), 0, size - 1, FAULT_INDEX);
}

Value floor_mod(Value a, Value b) {
    Value rest = binary(MAP_REM, a, b);
    if (!type_info(a->type)->is_signed) {
        return rest;
    }
    Value zero = scalar_like(a, 0);
    Value signs_differ = where(less(b, zero), less(zero, rest), less(rest, zero));
    return where(signs_differ, add(rest, b), rest);
}

Value unravel(Op *op, Value position, const Shape *shape, int axis) {
    int64_t stride = shape_product(shape, axis + 1, shape->rank);
    return binary(MAP_REM, divide(position, shape_scalar(op, position->type, (double)stride)),
                  shape_scalar(op, position->type, (double)shape->dims[axis]));
}

Value append_coordinate(Op *op, Value position, Value coordinate, int64_t size) {
    Value next = add(mul(position, shape_scalar(op, TENON_INT32, (double)size)), coordinate);
    Value is_valid =
        both(less_equal(scalar_like(position, 0), position), is_inside(op, coordinate, size));
    return where(is_valid, next, scalar_like(next, -1));
}

Value saturate(Value x, Type type) {
    if (type_is_float(type)) {
        return cast(x, type);
    }
    Value low = scalar_like(x, scalar_to_double(type, type_lowest(type)));
    Value high = scalar_like(x, scalar_to_double(type, type_highest(type)));
    return cast(clamp(unary(MAP_ROUND, x), low, high), type);
}

Value scaled_by(Value x, double factor) {
    return factor == 1 ? x : mul(x, scalar_like(x, factor));
}

void output_narrowed(Op *op, Value y) {
    output(op, 0, cast(y, input(op, 0)->type));
}

// ---- Axes

Axes axes_between(int from, int to) {
    return from < to ? axis_bit(to) - axis_bit(from) : 0;
}

Value flatten(Value x) {
    return reshape(x, SHAPE(x->count));
}

Value drop_axes(Value x, Axes axes) {
    Shape shape = {0};
    for (int axis = 0; axis < rank_of(x); axis++) {
        if ((axes & axis_bit(axis)) == 0) {
            shape.dims[shape.rank++] = dim(x, axis);
        }
    }
    return reshape(x, shape);
}

Value swap_last_axes(Value x) {
    return move_axis(x, rank_of(x) - 1, rank_of(x) - 2);
}

// ---- Picking elements

Take take_in_place(void) {
    Take how = {0};
    for (int axis = 0; axis < MAX_RANK; axis++) {
        how.from[axis] = (int8_t)axis;
    }
    return how;
}

Shape indexed_shape(Op *op, Value x, Value indices, int first) {
    int64_t dims[2 * MAX_RANK] = {0};
    int rank = 0;
    for (int axis = 0; axis < rank_of(indices) - 1; axis++) {
        dims[rank++] = dim(indices, axis);
    }
    for (int axis = first; axis < rank_of(x); axis++) {
        dims[rank++] = dim(x, axis);
    }
    return to_shape(op, (Ints){dims, rank});
}

Value take_along(Value x, int axis, Value indices, bool is_checked) {
    Take how = take_in_place();
    how.from[axis] = TAKE_INDEXED;
    how.is_checked = how.counts_back = is_checked;
    return take(x, indices->shape, how, &indices);
}

Value take_per_axis(Value x, const Value *positions) {
    Take how = take_in_place();
    Shape shape = x->shape;
    Value indices[MAX_INDEXED] = {0};
    Value later[MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < rank_of(x); axis++) {
        if (positions[axis] != NULL && count == MAX_INDEXED) {
            later[axis] = positions[axis];
        } else if (positions[axis] != NULL) {
            how.from[axis] = TAKE_INDEXED;
            shape.dims[axis] = positions[axis]->count;
            indices[count++] = along(positions[axis], axis, rank_of(x));
        }
    }
    return count == 0 ? x : take_per_axis(take(x, shape, how, indices), later);
}
