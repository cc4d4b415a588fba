// Checks and short phrases that lowerings of several families share.
#ifndef TENON_OPS_IDIOMS_H
#define TENON_OPS_IDIOMS_H

#include <inttypes.h>

#include "ops/op.h"

#define PI 3.14159265358979323846

// ---- Checks. Each is false after any error, so it also guards the C that follows it.

bool expect_attr(Op *op, const char *name);
bool expect_rank(Op *op, Value x, const char *name, int low, int high);
bool expect_shape(Op *op, Value x, const char *name, Shape shape);
bool expect_length(Op *op, const char *name, int length, int expected);
bool expect_multiple(Op *op, const char *name, int64_t size, int64_t factor);
bool expect_index_range(Op *op, int64_t size); // positions below it fit int32

// A size that an attribute or a value gives. 1 after an error.
int64_t checked_size(Op *op, const char *name, int64_t size, int64_t low);

// The product of two sizes. 1 after an error.
int64_t size_product(Op *op, int64_t a, int64_t b);

// ---- Constants

// A number that was worked out from the inputs' shapes. Unlike scalar(), no kernel is tied to it.
Value shape_scalar(Op *op, Type type, double value);

// Zeroed room for a table that is worked out on the host. NULL after any error.
void *new_table(Op *op, int64_t count, size_t size);

// ---- Arithmetic

Value real_input(Op *op, int index); // widened; an error unless it is a float
Value as_real(Value x);              // float32 if that holds all its values, else float64
Value as_index(Value x);             // int32, saturated so that what is out of range stays so
Value wrap_negative(Op *op, Value index, int64_t size); // as_index, counted from the end if < 0
Value is_inside(Op *op, Value index, int64_t size);     // 0 <= index < size
Value floor_mod(Value a, Value b);                      // has the divisor's sign
Value unravel(Op *op, Value position, const Shape *shape, int axis); // row-major, to a coordinate
Value saturate(Value x, Type type); // rounds and clamps a float into an integer type; else casts
Value scaled_by(Value x, double factor);

// as_index, but the run ends with the fault unless all of x is from `low` to `high`.
Value checked_within(Op *op, Value x, int64_t low, int64_t high, Fault fault);
Value checked_index(Op *op, Value index, int64_t size); // wrap_negative, and checked

// One more coordinate of a row-major position, which stays -1 once any is out of range.
Value append_coordinate(Op *op, Value position, Value coordinate, int64_t size);

static inline Value square(Value x) {
    return mul(x, x);
}

static inline Value or_zero(Value condition, Value x) {
    return where(condition, x, scalar_like(x, 0));
}

// Sets output 0, cast to the type of input 0.
void output_narrowed(Op *op, Value y);

// ---- Axes

Axes axes_between(int from, int to); // [from, to)
Value flatten(Value x);
Value drop_axes(Value x, Axes axes); // which have size 1
Value swap_last_axes(Value x);

// ---- Picking elements

Take take_in_place(void); // indexes no axis

// Of what GatherND reads and ScatterND writes: all axes of `indices` but the last, and then those
// of x from `first` on.
Shape indexed_shape(Op *op, Value x, Value indices, int first);

// As ONNX's GatherElements.
Value take_along(Value x, int axis, Value indices, bool is_checked);

// Reorders each axis a by the list positions[a], where that is not NULL.
Value take_per_axis(Value x, const Value *positions);

#endif
