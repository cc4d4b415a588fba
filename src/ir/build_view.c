// Builders of views. A view of a view becomes one view wherever strides can say so.
#include <inttypes.h>

#include "ir/check.h"
#include "ir/extent.h"

static bool stays_inside(const View *view, int64_t count) {
    int64_t lowest = view->offset;
    int64_t highest = view->offset;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t span = 0;
        int64_t *end = view->strides[axis] < 0 ? &lowest : &highest;
        if (__builtin_mul_overflow(view->strides[axis], view->shape.dims[axis] - 1, &span) ||
            __builtin_add_overflow(*end, span, end)) {
            return false;
        }
    }
    return lowest >= 0 && highest < count;
}

Value strided(Value x, View view) {
    Graph *graph = x->graph;
    if (!check_shape(graph, &view.shape)) {
        return &graph->invalid;
    }
    // A part of a weight that an input's shape chose is no weight, through however many views.
    bool is_shaped = x->is_shaped && x->is_constant && x->count != node_base(x)->count;
    Axes padded = 0;
    if (shape_count(&view.shape) > 0) {
        view_normalise(&view);
        if (!stays_inside(&view, x->count)) {
            return graph_fail(graph, TENON_ERROR_MODEL, "it reads outside a tensor of shape %s",
                              shape_text(&x->shape).text);
        }
        padded = x->padded ? padding_through(x, &view) : 0;
        while (x->primitive == PRIM_VIEW && view_compose(&view, &x->attributes.view, &view)) {
            x = x->inputs[0];
        }
        if (shape_equal(&view.shape, &x->shape) && view_is_dense(&view)) {
            return x;
        }
    }
    bool was_shaped = graph->is_shaped;
    graph->is_shaped = was_shaped || (is_shaped && !x->is_shaped);
    x = graph_node(graph, PRIM_VIEW, x->type, &view.shape, &x, 1, &(Attributes){.view = view});
    graph->is_shaped = was_shaped;
    if (padded) {
        padding_mark(x, padded);
    }
    return x;
}

Value reshape(Value x, Shape shape) {
    if (!check_shape(x->graph, &shape)) {
        return &x->graph->invalid;
    }
    if (shape_count(&shape) != x->count) {
        return graph_fail(x->graph, TENON_ERROR_MODEL, "cannot reshape %s to %s",
                          shape_text(&x->shape).text, shape_text(&shape).text);
    }
    return strided(x, view_dense(&shape));
}

Value transpose(Value x, const int *order) {
    Axes seen = 0;
    for (int axis = 0; axis < rank_of(x); axis++) {
        if (!check_axis(x, order[axis]) || (seen & axis_bit(order[axis]))) {
            return graph_fail(x->graph, TENON_ERROR_MODEL, "a permutation repeats an axis");
        }
        seen |= axis_bit(order[axis]);
    }
    View whole = view_dense(&x->shape);
    return strided(x, view_permuted(&whole, order));
}

Value move_axis(Value x, int from, int to) {
    if (!check_axis(x, from) || !check_axis(x, to)) {
        return &x->graph->invalid;
    }
    int order[MAX_RANK] = {0};
    order_moving_axis(rank_of(x), from, to, order);
    return transpose(x, order);
}

// Reshapes the axes in [from, to) to `middle`.
static Value replace_axes(Value x, int from, int to, Shape middle) {
    if (from < 0 || from > to || to > rank_of(x)) {
        return graph_fail(x->graph, TENON_ERROR_MODEL, "a tensor of shape %s has no axis %d",
                          shape_text(&x->shape).text, from < 0 || from > to ? from : to - 1);
    }
    Shape shape = {.rank = rank_of(x) - (to - from) + middle.rank};
    for (int axis = 0; axis < shape.rank && axis < MAX_RANK; axis++) {
        if (axis >= from && axis < from + middle.rank) {
            shape.dims[axis] = middle.dims[axis - from];
        } else {
            shape.dims[axis] = dim(x, axis < from ? axis : axis - middle.rank + to - from);
        }
    }
    if (check_shape(x->graph, &shape) &&
        shape_count(&middle) != shape_product(&x->shape, from, to)) {
        return graph_fail(x->graph, TENON_ERROR_MODEL, "cannot reshape %s to %s",
                          shape_text(&x->shape).text, shape_text(&shape).text);
    }
    return reshape(x, shape);
}

Value unsqueeze(Value x, int axis) {
    return replace_axes(x, axis, axis, SHAPE(1));
}

Value squeeze(Value x, int axis) {
    return replace_axes(x, axis, axis + 1, (Shape){0});
}

Value split_axis(Value x, int axis, int64_t outer, int64_t inner) {
    return replace_axes(x, axis, axis + 1, SHAPE(outer, inner));
}

Value merge_axes(Value x, int from, int to) {
    bool is_inside = from >= 0 && to <= rank_of(x);
    return replace_axes(x, from, to, SHAPE(is_inside ? shape_product(&x->shape, from, to) : 1));
}

Value along(Value x, int axis, int rank) {
    Shape shape = {.rank = rank};
    for (int i = 0; i < rank && i < MAX_RANK; i++) {
        shape.dims[i] = i == axis ? x->count : 1;
    }
    return reshape(x, shape);
}

Value slice_step(Value x, int axis, int64_t start, int64_t count, int64_t step) {
    if (!check_axis(x, axis)) {
        return &x->graph->invalid;
    }
    View taken = {SHAPE(count), {count > 1 ? step : 0}, start};
    if (count < 0 || (count > 0 && !stays_inside(&taken, dim(x, axis)))) {
        return graph_fail(x->graph, TENON_ERROR_MODEL,
                          "%" PRId64 " elements from %" PRId64 " do not fit axis %d of %s", count,
                          start, axis, shape_text(&x->shape).text);
    }
    View view = view_dense(&x->shape);
    view.offset = count > 0 ? start * view.strides[axis] : 0;
    view.strides[axis] *= taken.strides[0];
    view.shape.dims[axis] = count;
    return strided(x, view);
}

Value slice(Value x, int axis, int64_t start, int64_t count) {
    return slice_step(x, axis, start, count, 1);
}

Value flip(Value x, int axis) {
    return slice_step(x, axis, dim(x, axis) - 1, dim(x, axis), -1);
}

Value expand(Value x, Shape shape) {
    if (shape_equal(&x->shape, &shape)) {
        return x;
    }
    if (!check_shape(x->graph, &shape)) {
        return &x->graph->invalid;
    }
    View whole = view_dense(&x->shape);
    View view = {.shape = shape};
    for (int axis = 0; axis < rank_of(x); axis++) {
        int target = axis + shape.rank - rank_of(x);
        if (target < 0 || (dim(x, axis) != 1 && dim(x, axis) != shape.dims[target])) {
            return graph_fail(x->graph, TENON_ERROR_MODEL, "cannot broadcast %s to %s",
                              shape_text(&x->shape).text, shape_text(&shape).text);
        }
        view.strides[target] = whole.strides[axis];
    }
    return strided(x, view);
}

Shape broadcast_shape(Graph *graph, Shape a, Shape b) {
    if (!check_shape(graph, &a) || !check_shape(graph, &b)) {
        return (Shape){0};
    }
    Shape result = a.rank >= b.rank ? a : b;
    const Shape *other = a.rank >= b.rank ? &b : &a;
    for (int axis = 0; axis < other->rank; axis++) {
        int64_t *size = &result.dims[axis + result.rank - other->rank];
        if (*size == 1) {
            *size = other->dims[axis];
        } else if (other->dims[axis] != 1 && other->dims[axis] != *size) {
            graph_fail(graph, TENON_ERROR_MODEL, "the shapes %s and %s do not broadcast",
                       shape_text(&a).text, shape_text(&b).text);
            return (Shape){0};
        }
    }
    return check_shape(graph, &result) ? result : (Shape){0};
}

Value lone_matrix(Value batch) {
    for (int axis = 0; axis < rank_of(batch) - 2; axis++) {
        if (dim(batch, axis) != 1 &&
            (batch->primitive != PRIM_VIEW || batch->attributes.view.strides[axis] != 0)) {
            return NULL;
        }
    }
    return strided(batch, view_dense(&SHAPE(dim(batch, -2), dim(batch, -1))));
}
