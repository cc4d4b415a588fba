// Strided views: reshape, transpose, slice and broadcast are all one linear map of coordinates.
#ifndef TENON_IR_VIEW_H
#define TENON_IR_VIEW_H

#include "base/shape.h"

// The element at coordinates c is number offset + sum(c[i] * strides[i]) of what lies beneath.
// Strides may be zero or negative. An axis of size 1 has stride 0, so equal views look the same.
typedef struct View {
    Shape shape;
    int64_t strides[MAX_RANK];
    int64_t offset;
} View;

View view_dense(const Shape *shape);                     // row-major
View view_ordered(const Shape *shape, const int *order); // dense, order[0] the outermost axis
View view_permuted(const View *view, const int *order);  // axis i is the old axis order[i]
void view_normalise(View *view);                         // zeroes the strides of unit axes
// The view without its repeats: each broadcast axis gets size 1.
View view_distinct(const View *view);

// The lowest and the highest number of an element that a view shows.
typedef struct ViewSpan {
    int64_t first;
    int64_t last;
} ViewSpan;

ViewSpan view_span(const View *view);

// Fills `order`, as for view_permuted, so that axis `from` moves to place `to`.
void order_moving_axis(int rank, int from, int to, int *order);

bool view_equal(const View *a, const View *b);
bool view_is_dense(const View *view); // row-major, from offset 0

// The axes by falling size of stride, which is the order in which to walk the view's memory.
// Axes with stride 0 come first.
void view_order(const View *view, int *order);

// `outer` picks elements of `inner`, numbered row-major. Gives the one view that does both, or
// false if strides cannot express it.
bool view_compose(const View *outer, const View *inner, View *result);

// The same, but it succeeds only if it would for any strides of `inner`.
bool view_compose_by_axis(const View *outer, const View *inner, View *result);

// If `view` shows each element of `source` just once, gives the view of shape `source` that undoes
// it. False if it does not, or if strides cannot express that.
bool view_invert(const View *view, const Shape *source, View *inverse);

#endif
