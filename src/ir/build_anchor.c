// Builders of the primitives that have kernels of their own.
#include <inttypes.h>

#include "ir/build.h"
#include "ir/check.h"

// Keeps a window's positions, padding included, inside 32 bits.
enum { MAX_WINDOW_SPAN = 1 << 30 };

static bool check_axes(Value x, Axes axes) {
    return axes >> (unsigned)rank_of(x) == 0 ? x->graph->status == TENON_OK
                                             : check_axis(x, rank_of(x));
}

static int64_t row_length(Value x, Axes axes) {
    int64_t length = 1;
    for (int axis = 0; axis < rank_of(x); axis++) {
        length *= axes & axis_bit(axis) ? dim(x, axis) : 1;
    }
    return length;
}

static Value rows_node(Primitive primitive, Type type, const Shape *shape, Value x, Rows rows) {
    if (!check_axes(x, rows.axes)) {
        return &x->graph->invalid;
    }
    graph_mark_inner(x);
    return graph_node(x->graph, primitive, type, shape, &x, 1, &(Attributes){.rows = rows});
}

Value identity_of(Graph *graph, Type type, Reduction reduction) {
    switch (reduction) {
    case REDUCE_MIN:
        return scalar_exact(graph, type, type_highest(type));
    case REDUCE_MAX:
        return scalar_exact(graph, type, type_lowest(type));
    default:
        return scalar(graph, type, reduction == REDUCE_PRODUCT);
    }
}

Value reduce(Value x, Axes axes, Reduction reduction) {
    bool is_position = reduction == REDUCE_ARG_MIN || reduction == REDUCE_ARG_MAX;
    Type type = is_position ? TENON_INT32 : x->type;
    Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = axes & axis_bit(axis) ? 1 : shape.dims[axis];
    }
    int64_t length = row_length(x, axes);
    if (is_position && shape_count(&shape) > 0 && (length == 0 || length > INT32_MAX)) {
        return graph_fail(x->graph, TENON_ERROR_MODEL,
                          "it cannot find a position among %" PRId64 " elements", length);
    }
    if (check_axes(x, axes) && (length == 0 || (length == 1 && is_position))) {
        return expand(identity_of(x->graph, type, reduction), shape);
    }
    return length == 1 ? x
                       : rows_node(PRIM_REDUCE, type, &shape, x,
                                   (Rows){.axes = axes, .reduction = reduction});
}

Value mean(Value x, Axes axes) {
    bool may_wrap = type_class(x->type) == CLASS_I32 || type_class(x->type) == CLASS_U32;
    Value sum = reduce(may_wrap ? cast(x, TENON_INT64) : widen(x), axes, REDUCE_SUM);
    return cast(divide(sum, scalar_like(sum, (double)row_length(x, axes))), x->type);
}

Value softmax(Value x, Axes axes, bool is_log) {
    check_float(x, "softmax");
    return rows_node(PRIM_SOFTMAX, x->type, &x->shape, x, (Rows){.axes = axes, .is_log = is_log});
}

Value normalise(Value x, Axes axes, float epsilon, bool is_centred) {
    check_float(x, "normalisation");
    return rows_node(PRIM_NORMALISE, x->type, &x->shape, x,
                     (Rows){.axes = axes, .epsilon = epsilon, .is_centred = is_centred});
}

Value scan(Value x, int axis, Reduction reduction) {
    if (!check_axis(x, axis) || dim(x, axis) == 1) {
        return x;
    }
    return rows_node(PRIM_SCAN, x->type, &x->shape, x,
                     (Rows){.axes = axis_bit(axis), .reduction = reduction});
}

Value top_k(Value x, int axis, int64_t k, Reduction reduction) {
    if (!check_axis(x, axis) || k < 0 || k > dim(x, axis) || dim(x, axis) > INT32_MAX) {
        return graph_fail(x->graph, TENON_ERROR_MODEL, "cannot take the top %" PRId64 " of %s", k,
                          shape_text(&x->shape).text);
    }
    Shape shape = x->shape;
    shape.dims[axis] = k;
    return rows_node(PRIM_TOP_K, TENON_INT32, &shape, x,
                     (Rows){.axes = axis_bit(axis), .reduction = reduction});
}

static Shape batch_of(Value x) {
    Shape shape = x->shape;
    shape.rank -= 2;
    return shape;
}

static Shape batch_of_matrices(Shape batch, int64_t rows, int64_t columns) {
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

static Value matmul_node(Value a, Value b) {
    Graph *graph = a->graph;
    if (rank_of(a) < 2 || rank_of(b) < 2 || dim(a, -1) != dim(b, -2)) {
        return graph_fail(graph, TENON_ERROR_MODEL, "cannot multiply matrices of shapes %s and %s",
                          shape_text(&a->shape).text, shape_text(&b->shape).text);
    }
    Shape batch = broadcast_shape(graph, batch_of(a), batch_of(b));
    Shape shape = batch_of_matrices(batch, dim(a, -2), dim(b, -1));
    if (dim(a, -1) == 0) {
        return filled(graph, a->type, shape, 0);
    }
    Value inputs[] = {expand(a, batch_of_matrices(batch, dim(a, -2), dim(a, -1))),
                      expand(b, batch_of_matrices(batch, dim(b, -2), dim(b, -1)))};
    // No device has a tuned matmul of 64-bit integers, and a sum of products is as exact.
    if (!type_is_float(a->type) && type_bits(a->type) == 64 && shape.rank < MAX_RANK) {
        Value terms = mul(unsqueeze(inputs[0], shape.rank), unsqueeze(inputs[1], batch.rank));
        return reshape(reduce(terms, axis_bit(batch.rank + 1), REDUCE_SUM), shape);
    }
    return graph_node(graph, PRIM_MATMUL, a->type, &shape, inputs, 2, NULL);
}

Value matmul(Value a, Value b) {
    return check_same_type(a, b) ? matmul_node(a, b) : &a->graph->invalid;
}

Value mixed_matmul(Value a, Value b) {
    if (a->type != TENON_FLOAT32 || type_class(b->type) != CLASS_F32) {
        return matmul(a, b);
    }
    return matmul_node(a, b->is_constant ? widen(b) : b); // weights are packed in a's type
}

Value grouped_matmul(Value x, Value matrices, Value choices) {
    Graph *graph = x->graph;
    bool is_mixed = x->type == TENON_FLOAT32 && type_class(matrices->type) == CLASS_F32;
    if (rank_of(x) != 2 || rank_of(matrices) != 3 || dim(x, 1) != dim(matrices, 1) ||
        choices->count != dim(x, 0) || !(is_mixed || check_same_type(x, matrices))) {
        return graph_fail(graph, TENON_ERROR_MODEL, "cannot multiply matrices of shapes %s and %s",
                          shape_text(&x->shape).text, shape_text(&matrices->shape).text);
    }
    Shape shape = SHAPE(dim(x, 0), dim(matrices, 2));
    if (matrices->count == 0) {
        return filled(graph, x->type, shape, 0);
    }
    Value inputs[] = {x, is_mixed && matrices->is_constant ? widen(matrices) : matrices,
                      contiguous(reshape(cast(choices, TENON_INT32), SHAPE(dim(x, 0))))};
    return graph_node(graph, PRIM_GROUPED_MATMUL, x->type, &shape, inputs, 3, NULL);
}

Value allow_rounding(Value product) {
    if (product->primitive == PRIM_VIEW) {
        return strided(allow_rounding(product->inputs[0]), product->attributes.view);
    }
    if (product->primitive != PRIM_MATMUL && product->primitive != PRIM_GROUPED_MATMUL) {
        return product;
    }
    return graph_node(product->graph, product->primitive, product->type, &product->shape,
                      product->inputs, product->input_count,
                      &(Attributes){.matmul = {.may_round = true}});
}

// Checks the window, clears its unused part, and gives the result's shape.
static Shape window_shape(Value x, Window *window, int64_t channels, const int64_t *positions) {
    if (window->rank < 1 || window->rank > MAX_SPATIAL || rank_of(x) != window->rank + 2) {
        graph_fail(x->graph, TENON_ERROR_UNSUPPORTED,
                   "a window needs 1 to %d spatial axes after the batch and the channels, not %s",
                   MAX_SPATIAL, shape_text(&x->shape).text);
        return (Shape){0};
    }
    Shape shape = {rank_of(x), {dim(x, 0), channels}};
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        if (axis >= window->rank) {
            window->size[axis] = window->stride[axis] = window->dilation[axis] = 1;
            window->pad[axis] = 0;
            continue;
        }
        shape.dims[axis + 2] = positions[axis];
        double span = (double)positions[axis] * window->stride[axis] +
                      (double)window->size[axis] * window->dilation[axis];
        if (window->size[axis] < 1 || window->stride[axis] < 1 || window->dilation[axis] < 1 ||
            span > MAX_WINDOW_SPAN || window->pad[axis] > MAX_WINDOW_SPAN ||
            window->pad[axis] < -MAX_WINDOW_SPAN) {
            graph_fail(x->graph, TENON_ERROR_MODEL,
                       "its window's size, stride, dilation or padding is out of range");
        }
    }
    return shape;
}

Value conv(Value x, Value weights, Window window, const int64_t *positions) {
    Graph *graph = x->graph;
    bool fits = rank_of(weights) == rank_of(x) && window.groups >= 1 &&
                dim(x, 1) % window.groups == 0 && dim(weights, 1) == dim(x, 1) / window.groups &&
                dim(weights, 0) % window.groups == 0;
    if (!check_same_type(x, weights) || !fits) {
        return graph_fail(graph, TENON_ERROR_MODEL,
                          "weights of shape %s in %d groups do not fit an input of shape %s",
                          shape_text(&weights->shape).text, window.groups,
                          shape_text(&x->shape).text);
    }
    window.reduction = REDUCE_SUM;
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        window.size[axis] = (int)min_i64(dim(weights, axis + 2), INT32_MAX);
    }
    Shape shape = window_shape(x, &window, dim(weights, 0), positions);
    if (x->count == 0) {
        return filled(graph, x->type, shape, 0);
    }
    return graph_node(graph, PRIM_CONV, x->type, &shape, (Value[]){x, weights}, 2,
                      &(Attributes){.window = window});
}

Value pool(Value x, Window window, const int64_t *positions) {
    window.groups = 1;
    Shape shape = window_shape(x, &window, dim(x, 1), positions);
    if (x->count == 0) {
        return expand(identity_of(x->graph, x->type, window.reduction), shape);
    }
    return graph_node(x->graph, PRIM_POOL, x->type, &shape, &x, 1, &(Attributes){.window = window});
}

Value attention(Value q, Value k, Value v, Value bias, Attention how) {
    Shape shape = batch_of_matrices(batch_of(q), dim(q, -2), dim(v, -1));
    Value inputs[] = {q, k, v, q->graph->slack.input, NULL};
    inputs[3 + how.has_slack] =
        expand(bias, batch_of_matrices(batch_of(q), dim(q, -2), dim(k, -2)));
    return graph_node(q->graph, PRIM_ATTENTION, v->type, &shape, inputs, 4 + how.has_slack,
                      &(Attributes){.attention = how});
}

Value recurrence(Value gates, Value weights, Value extras, const Recurrence *how) {
    Shape shape = SHAPE(dim(gates, 0), dim(gates, 1), dim(gates, 2) + 2, dim(weights, 1));
    return graph_node(gates->graph, PRIM_RECURRENCE, TENON_FLOAT32, &shape,
                      (Value[]){gates, contiguous(weights), extras}, 3,
                      &(Attributes){.recurrence = *how});
}

Value trees(const Value *inputs, int64_t targets, Reduction reduction) {
    Value keys = inputs[TREES_KEYS];
    Value dense[TREES_INPUTS];
    for (int at = 0; at < TREES_INPUTS; at++) {
        dense[at] = contiguous(inputs[at]);
    }
    Type type = keys->type == TENON_INT64 ? TENON_FLOAT64 : TENON_FLOAT32;
    return graph_node(keys->graph, PRIM_TREES, type, &SHAPE(dim(keys, 0), targets), dense,
                      TREES_INPUTS, &(Attributes){.trees = {reduction}});
}

Value suppress(const Value *inputs, int64_t room, Suppress how) {
    Value scores = inputs[SUPPRESS_SCORES];
    Value dense[SUPPRESS_INPUTS];
    for (int at = 0; at < SUPPRESS_INPUTS; at++) {
        dense[at] = contiguous(inputs[at]);
    }
    return graph_node(scores->graph, PRIM_SUPPRESS, TENON_INT32,
                      &SHAPE(dim(scores, 0), dim(scores, 1), 1 + room), dense, SUPPRESS_INPUTS,
                      &(Attributes){.suppress = how});
}

Value couple(Value pairs, int64_t classes) {
    return graph_node(pairs->graph, PRIM_COUPLE, TENON_FLOAT32, &SHAPE(dim(pairs, 0), classes),
                      (Value[]){contiguous(pairs)}, 1, NULL);
}
