// Run-time extents, with which one plan serves a KV cache of many lengths, or many counts from
// NonZero.
//
// The graph is built for the longest of them. A run passes in one number, the slack, which
// says how much shorter it is. Along a padded axis of size n, the first n - slack positions are
// real, and the others may hold anything. Kernels compute the padding too, so only what combines
// elements along such an axis must know the slack.
#ifndef TENON_IR_EXTENT_H
#define TENON_IR_EXTENT_H

#include "ir/build.h"

// The most positions that one run of such a plan may append.
enum { MOST_APPENDED = 8 };

// In Node.padded: padding is mixed with real elements, as after a reshape that merges its axis.
#define PADDING_LOST ((Axes)1 << 31U)

// An integer that is base + slope * slack. The size of a padded axis has a slope of -1.
typedef struct Affine {
    int64_t base;
    int64_t slope;
} Affine;

static inline Affine fixed(int64_t number) {
    return (Affine){number, 0};
}

static inline Affine extent_of(Value x, int axis) {
    return (Affine){dim(x, axis), x->padded & axis_bit(axis) ? -1 : 0};
}

static inline Affine affine_plus(Affine a, int64_t number) {
    return (Affine){a.base + number, a.slope};
}

// These give the answer for the slack in hand, and narrow the plan's range of slacks to those with
// the same answer.
bool affine_less(Graph *graph, Affine a, Affine b);
bool affine_equal(Graph *graph, Affine a, Affine b);

// As an integer tensor, which is a constant if no slope is set.
Value affine_tensor(Graph *graph, Type type, Shape shape, const Affine *elements);
Value affine_scalar(Graph *graph, Affine number); // int32

// x, of which the caller vouches that just these axes are padded.
Value with_padding(Value x, Axes axes);

// x with `fill` in the padding of these axes.
Value padding_filled(Value x, Axes axes, Value fill);

// If x is a reshape that merges a padded axis and all before it into its first axis, the tensor
// that it reshapes; else NULL. Only Reshape and Gather can go on from such a value, which is how
// PyTorch's older exporter spells `mask[rows, columns]`.
Value padding_unmerged(Value x);

// ---- For the builders

void padding_mark(Node *node, Axes axes); // which also keeps 2 positions of each real

// Sets `padded` and `spans_padding` of a new node from its inputs. Views have a rule of their own.
void padding_infer(Node *node);
Axes padding_through(const Node *source, const View *view);

#endif
