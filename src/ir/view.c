// The algebra of strided views.
#include "ir/view.h"

#include <stdlib.h>
#include <string.h>

void view_normalise(View *view) {
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->shape.dims[axis] == 1) {
            view->strides[axis] = 0;
        }
    }
}

View view_ordered(const Shape *shape, const int *order) {
    View view = {.shape = *shape};
    int64_t stride = 1;
    for (int at = shape->rank - 1; at >= 0; at--) {
        int64_t size = shape->dims[order[at]];
        view.strides[order[at]] = size == 1 ? 0 : stride;
        stride *= size;
    }
    return view;
}

View view_dense(const Shape *shape) {
    View view;
    int64_t stride = 1;
    view.shape = *shape;
    view.offset = 0;
    memset(view.strides, 0, sizeof view.strides);
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        view.strides[axis] = shape->dims[axis] == 1 ? 0 : stride;
        stride *= shape->dims[axis];
    }
    return view;
}

View view_permuted(const View *view, const int *order) {
    View result = *view;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        result.shape.dims[axis] = view->shape.dims[order[axis]];
        result.strides[axis] = view->strides[order[axis]];
    }
    return result;
}

View view_distinct(const View *view) {
    View result = *view;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        result.shape.dims[axis] = view->strides[axis] ? view->shape.dims[axis] : 1;
    }
    return result;
}

ViewSpan view_span(const View *view) {
    ViewSpan span = {view->offset, view->offset};
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t reach = view->strides[axis] * (view->shape.dims[axis] - 1);
        *(reach < 0 ? &span.first : &span.last) += reach;
    }
    return span;
}

void order_moving_axis(int rank, int from, int to, int *order) {
    for (int axis = 0, next = 0; axis < rank; axis++) {
        next += axis != to && next == from;
        order[axis] = axis == to ? from : next++;
    }
}

bool view_equal(const View *a, const View *b) {
    if (a->offset != b->offset || !shape_equal(&a->shape, &b->shape)) {
        return false;
    }
    for (int axis = 0; axis < a->shape.rank; axis++) {
        if (a->strides[axis] != b->strides[axis]) {
            return false;
        }
    }
    return true;
}

bool view_is_dense(const View *view) {
    int64_t stride = 1;
    for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
        if (view->shape.dims[axis] != 1 && view->strides[axis] != stride) {
            return false;
        }
        stride *= view->shape.dims[axis];
    }
    return view->offset == 0;
}

static int64_t outerness(const View *view, int axis) {
    return view->strides[axis] == 0 ? INT64_MAX : llabs(view->strides[axis]);
}

void view_order(const View *view, int *order) {
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int at = axis;
        for (; at > 0 && outerness(view, order[at - 1]) < outerness(view, axis); at--) {
            order[at] = order[at - 1];
        }
        order[at] = axis;
    }
}

// Writes a row-major element number as coordinates. The first takes whatever is left over.
static void to_digits(const Shape *shape, int64_t number, int64_t *digits) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        int64_t size = shape->dims[axis];
        if (axis == 0 || number < size) {
            digits[axis] = number;
            number = 0;
        } else {
            digits[axis] = number % size;
            number /= size;
        }
    }
}

// The composition is linear exactly when no coordinate of `inner` ever carries into the next.
bool view_compose_by_axis(const View *outer, const View *inner, View *result) {
    int rank = inner->shape.rank;
    int64_t lowest[MAX_RANK];
    int64_t highest[MAX_RANK];
    View composed = {.shape = outer->shape, .offset = inner->offset};
    to_digits(&inner->shape, outer->offset, lowest);
    for (int at = 0; at < rank; at++) {
        highest[at] = lowest[at];
        composed.offset += lowest[at] * inner->strides[at];
    }
    for (int axis = 0; axis < outer->shape.rank; axis++) {
        int64_t stride = outer->strides[axis];
        int64_t steps = outer->shape.dims[axis] - 1;
        if (stride == 0 || steps == 0) {
            continue;
        }
        int64_t digits[MAX_RANK];
        to_digits(&inner->shape, llabs(stride), digits);
        for (int at = 0; at < rank; at++) {
            int64_t step = stride < 0 ? -digits[at] : digits[at];
            *(stride < 0 ? &lowest[at] : &highest[at]) += step * steps;
            composed.strides[axis] += step * inner->strides[at];
        }
    }
    for (int at = 0; at < rank; at++) {
        if (lowest[at] < 0 || highest[at] >= inner->shape.dims[at]) {
            return false;
        }
    }
    *result = composed;
    return true;
}

// The same elements in the same order, on as few axes as can be.
static View coalesce(const View *view) {
    View result = {.offset = view->offset};
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t size = view->shape.dims[axis];
        int last = result.shape.rank - 1;
        if (size == 1) {
            continue;
        }
        if (last >= 0 && result.strides[last] == view->strides[axis] * size) {
            result.shape.dims[last] *= size;
        } else {
            last = result.shape.rank++;
            result.shape.dims[last] = size;
        }
        result.strides[last] = view->strides[axis];
    }
    return result;
}

bool view_compose(const View *outer, const View *inner, View *result) {
    if (view_is_dense(inner)) {
        *result = *outer;
        return true;
    }
    if (shape_equal(&outer->shape, &inner->shape) && view_is_dense(outer)) {
        *result = *inner;
        return true;
    }
    View merged = coalesce(inner);
    return view_compose_by_axis(outer, &merged, result);
}

bool view_invert(const View *view, const Shape *source, View *inverse) {
    if (shape_count(&view->shape) != shape_count(source)) {
        return false;
    }
    int order[MAX_RANK] = {0};
    view_order(view, order);
    View in_source_order = view_permuted(view, order);
    if (!view_is_dense(&in_source_order)) {
        return false;
    }
    View positions = view_dense(&view->shape);
    View undone = view_permuted(&positions, order);
    View whole = view_dense(source);
    return view_compose(&whole, &undone, inverse);
}
