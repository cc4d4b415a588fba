// Builders of primitives. They check types, shapes and axes. After any error the graph's status is
// set and they return a harmless scalar, so callers need no checks. Axes here are never negative.
#ifndef TENON_IR_BUILD_H
#define TENON_IR_BUILD_H

#include "ir/graph.h"

// ---- Looking at values

static inline int rank_of(Value x) {
    return x->shape.rank;
}

// The size of an axis, which may count from the end. 1 if there is no such axis.
static inline int64_t dim(Value x, int axis) {
    int at = axis < 0 ? axis + x->shape.rank : axis;
    return at >= 0 && at < x->shape.rank ? x->shape.dims[at] : 1;
}

// ---- Constants (constants.c)

Value scalar_exact(Graph *graph, Type type, Scalar value);
Value scalar(Graph *graph, Type type, double value);
Value scalar_like(Value x, double value);
Value filled(Graph *graph, Type type, Shape shape, double value);  // takes no memory
Value iota(Graph *graph, int64_t count);                           // int32
Value iota_along(Graph *graph, int rank, int axis, int64_t count); // the other axes of size 1

// ---- Views, which move no data (build_view.c)

Value strided(Value x, View view); // any view that stays inside x, overlapping windows too
Value reshape(Value x, Shape shape);
Value transpose(Value x, const int *order); // axis i is x's axis order[i]
Value move_axis(Value x, int from, int to);
Value unsqueeze(Value x, int axis);
Value squeeze(Value x, int axis);
Value split_axis(Value x, int axis, int64_t outer, int64_t inner);
Value merge_axes(Value x, int from, int to); // those in [from, to); none gives an axis of size 1
Value along(Value x, int axis, int rank);    // x's elements on one axis; the others have size 1
Value slice(Value x, int axis, int64_t start, int64_t count);
Value slice_step(Value x, int axis, int64_t start, int64_t count, int64_t step);
Value flip(Value x, int axis);
Value expand(Value x, Shape shape); // broadcasts to exactly this shape
Shape broadcast_shape(Graph *graph, Shape a, Shape b);
Value lone_matrix(Value batch); // the one that it repeats along its other axes, or NULL

// ---- Element-wise, with broadcasting; operands have one type (build_map.c)

Value unary(MapFunction function, Value x);
Value binary(MapFunction function, Value a, Value b);
Value where(Value condition, Value a, Value b);
Value cast(Value x, Type type);
Value bitcast(Value x, Type type);
Value clamp(Value x, Value low, Value high);

// x, broadcast with the bools `is_ok`. If any of those is false, the run ends with the fault.
Value checked(Value x, Value is_ok, Fault fault);

// Narrow floats as float32, others as they are. Use it where an operator has constants that must
// stay exact, or passes its own sums on to a take, a concat or a matmul.
Value widen(Value x);

#define BINARY_BUILDER(name, function)                                                             \
    static inline Value name(Value a, Value b) {                                                   \
        return binary(function, a, b);                                                             \
    }
BINARY_BUILDER(add, MAP_ADD)
BINARY_BUILDER(sub, MAP_SUB)
BINARY_BUILDER(mul, MAP_MUL)
BINARY_BUILDER(divide, MAP_DIV)
BINARY_BUILDER(minimum, MAP_MIN)
BINARY_BUILDER(maximum, MAP_MAX)
BINARY_BUILDER(equal, MAP_EQUAL)
BINARY_BUILDER(less, MAP_LESS)
BINARY_BUILDER(less_equal, MAP_LESS_EQUAL)
BINARY_BUILDER(both, MAP_AND)
BINARY_BUILDER(either, MAP_OR)
#undef BINARY_BUILDER

static inline Value plus(Value x, double term) {
    return term != 0 ? add(x, scalar_like(x, term)) : x;
}

// ---- Moving data (build_move.c)

Value copy(Value x);       // always a new, row-major tensor
Value contiguous(Value x); // row-major in memory: x itself if it is known to be
Value concat(const Value *parts, int count, int axis);

// A take binds a tensor for each axis that it indexes, and a GPU may bind few. So stay within this.
enum { MAX_INDEXED = 5 };

// See Take. There is an index for each indexed axis, and each is broadcast to `shape`.
Value take(Value x, Shape shape, Take how, const Value *indices);

// As ONNX's Gather: the axis is replaced by the axes of `indices`. If `is_checked`, negative ones
// count from the end, and those out of range are a fault. Else they are clamped.
Value gather(Value x, int axis, Value indices, bool is_checked);

// A gather for which a negative index is a fault too.
Value lookup(Value x, int axis, Value indices);

// Adds before[a] and after[a] copies of the scalar `fill` along each axis. Negative amounts crop.
Value pad(Value x, const int64_t *before, const int64_t *after, Value fill);
Value pad_axis(Value x, int axis, int64_t before, int64_t after); // with zeros

Value scatter(Value data, Value indices, Value updates, Reduction reduction); // see Scatter

// ---- Quantised weights (build_decode.c)

// The `bits`-wide fields of the bytes along the last axis, low bits first, as uint8.
Value unpack_fields(Value bytes, int bits);
Value field_shifts(Graph *graph, int bits); // uint8: where each field of a byte starts

// The zero point of unsigned integers that are given none.
static inline double middle_of_range(int bits) {
    return 1U << (unsigned)(bits - 1);
}

// The same elements in the same order, as one map of stored operands whose memory runs in that
// order. Axes are split where a scale or a byte spans several elements. NULL if the weight is no
// such map.
Value decoded_in_order(Value weight);

// ---- Anchors (build_anchor.c)

Value identity_of(Graph *graph, Type type,
                  Reduction reduction);                // what a reduction of nothing gives
Value reduce(Value x, Axes axes, Reduction reduction); // the axes keep size 1
Value mean(Value x, Axes axes);
Value softmax(Value x, Axes axes, bool is_log);
Value normalise(Value x, Axes axes, float epsilon, bool is_centred);
Value scan(Value x, int axis, Reduction reduction);
Value top_k(Value x, int axis, int64_t k, Reduction reduction); // positions; gather the values

// Both of rank 2 or more; batch axes broadcast. Floats or integers, of one type.
Value matmul(Value a, Value b);
Value mixed_matmul(Value a, Value b); // the same, but a float32 a may have a narrower float b
Value allow_rounding(Value product);  // sets Matmul.may_round, if it is a matmul or a view of one
Value grouped_matmul(Value x, Value matrices, Value choices); // types as in mixed_matmul

// `positions` holds the result's spatial sizes. A convolution takes window.size from its weights.
Value conv(Value x, Value weights, Window window, const int64_t *positions);
Value pool(Value x, Window window, const int64_t *positions);

Value recurrence(Value gates, Value weights, Value extras, const Recurrence *how); // see Recurrence

// `inputs` are as Trees lists them. The caller vouches for their links.
Value trees(const Value *inputs, int64_t targets, Reduction reduction);
Value couple(Value pairs, int64_t classes); // see COUPLING_SWEEPS

// `inputs` are as Suppress lists them. A class keeps at most `room` boxes.
Value suppress(const Value *inputs, int64_t room, Suppress how);

// Only the pattern pass calls this: lowerings spell attention out as matmul, softmax, matmul.
Value attention(Value q, Value k, Value v, Value bias, Attention how);

#endif
