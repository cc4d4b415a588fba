// Follows padded axes through the primitives, and computes with sizes that depend on the slack.
#include "ir/extent.h"

// ---- Sizes

// The sign of gap + slope * slack is the same for all slacks on one side of a turning point.
bool affine_less(Graph *graph, Affine a, Affine b) {
    Slack *slack = &graph->slack;
    int64_t slope = a.slope - b.slope;
    int64_t gap = 0;
    if (slope == 0 || __builtin_sub_overflow(a.base, b.base, &gap) || gap > INT64_MAX / 2 ||
        gap < INT64_MIN / 2) {
        return a.base < b.base;
    }
    if (slope < 0) {
        return !affine_less(graph, (Affine){-gap - 1, -slope}, fixed(0));
    }
    int64_t first_not_less = gap < 0 ? ceil_div(-gap, slope) : 0;
    if (slack->now < first_not_less) {
        slack->most = min_i64(slack->most, first_not_less - 1);
        return true;
    }
    slack->least = max_i64(slack->least, first_not_less);
    return false;
}

bool affine_equal(Graph *graph, Affine a, Affine b) {
    return !affine_less(graph, a, b) && !affine_less(graph, b, a);
}

Value affine_tensor(Graph *graph, Type type, Shape shape, const Affine *elements) {
    int64_t count = shape_count(&shape);
    int64_t *bases = graph_allocate(graph, 2 * count, sizeof *bases);
    if (!bases) {
        return &graph->invalid;
    }
    int64_t *slopes = bases + count;
    bool varies = false;
    for (int64_t at = 0; at < count; at++) {
        scalar_store(type, bases, at, (Scalar){.integer = elements[at].base});
        scalar_store(type, slopes, at, (Scalar){.integer = elements[at].slope});
        varies = varies || elements[at].slope != 0;
    }
    bool was_shaped = graph->is_shaped;
    graph->is_shaped = true;
    Value result = literal(graph, type, shape, bases);
    if (varies) {
        result =
            add(result, mul(literal(graph, type, shape, slopes), cast(graph->slack.input, type)));
    }
    graph->is_shaped = was_shaped;
    return result;
}

Value affine_scalar(Graph *graph, Affine number) {
    return affine_tensor(graph, TENON_INT32, (Shape){0}, &number);
}

// ---- Padded axes

void padding_mark(Node *node, Axes axes) {
    Slack *slack = &node->graph->slack;
    if (node == &node->graph->invalid) {
        return;
    }
    node->padded |= axes;
    // Two, since an axis of size 1 would broadcast, and Squeeze would drop it.
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (axes & axis_bit(axis)) {
            slack->most = min_i64(slack->most, node->shape.dims[axis] - 2);
        }
    }
}

Value with_padding(Value x, Axes axes) {
    if (x->padded == axes) {
        return x;
    }
    Value same = graph_identity(x, axes);
    padding_mark(same, axes);
    return same;
}

Value padding_filled(Value x, Axes axes, Value fill) {
    for (int axis = 0; axis < rank_of(x); axis++) {
        if (axes & axis_bit(axis)) {
            Value position = iota_along(x->graph, rank_of(x), axis, dim(x, axis));
            Value end = scalar_like(position, (double)dim(x, axis));
            x = where(less(add(position, x->graph->slack.input), end), x, fill);
        }
    }
    return x;
}

// A padded axis survives only as one whole axis of the view.
Axes padding_through(const Node *source, const View *view) {
    Axes result = source->padded & PADDING_LOST;
    for (int axis = 0; axis < source->shape.rank; axis++) {
        if (!(source->padded & axis_bit(axis))) {
            continue;
        }
        const Shape *shape = &source->shape;
        const Shape around = SHAPE(shape_product(shape, 0, axis), shape->dims[axis],
                                   shape_product(shape, axis + 1, shape->rank));
        View position = {.shape = around, .strides = {0, 1, 0}};
        Axes along = 0;
        bool is_whole = view_compose_by_axis(view, &position, &position) && position.offset == 0;
        for (int at = 0; at < view->shape.rank && is_whole; at++) {
            if (position.strides[at] != 0) {
                is_whole = !along && position.strides[at] == 1 &&
                           view->shape.dims[at] == shape->dims[axis];
                along = axis_bit(at);
            }
        }
        result |= is_whole && along ? along : PADDING_LOST;
    }
    return result;
}

Value padding_unmerged(Value x) {
    Value source = unreshaped(x);
    int axis = source->padded ? __builtin_ctz(source->padded) : MAX_RANK;
    bool is_merged = x->padded == PADDING_LOST && axis < MAX_RANK &&
                     source->padded == axis_bit(axis) &&
                     dim(x, 0) == shape_product(&source->shape, 0, axis + 1);
    return is_merged ? source : NULL;
}

// An index into a padded axis would be clamped or checked by the wrong size.
static Axes padding_of_take(const Node *node, Axes indices) {
    const Node *table = node->inputs[0];
    Axes result = table->padded & PADDING_LOST;
    for (int axis = 0; axis < table->shape.rank; axis++) {
        int from = (int)node->attributes.take.from[axis];
        if (table->padded & axis_bit(axis)) {
            bool is_whole =
                from != TAKE_INDEXED && node->shape.dims[from] == table->shape.dims[axis];
            result |= is_whole ? axis_bit(from) : PADDING_LOST;
        }
    }
    return result | indices;
}

static Axes padding_of_matmul(Node *node, Axes right) {
    Axes rows = axis_bit(node->shape.rank - 2);
    Axes columns = axis_bit(node->shape.rank - 1);
    Axes left = node->inputs[0]->padded;
    node->spans_padding = (left & columns) | (right & rows ? columns : 0);
    return (left & ~columns) | (right & ~rows);
}

// `later` holds the padded axes of all inputs but the first.
static Axes padding_of(Node *node, Axes later) {
    Axes all = node->inputs[0]->padded | later;
    const Rows *rows = &node->attributes.rows;
    switch (node->primitive) {
    case PRIM_VIEW:
        return 0; // strided() knows the view before it is merged with others
    case PRIM_MAP:
    case PRIM_COPY:
    case PRIM_CHECK: // the builders make padding pass a check, and a scatter skip it
    case PRIM_SCAN:  // no result depends on a later element
        return all;
    case PRIM_TAKE:
        return padding_of_take(node, later);
    case PRIM_CONCAT:
        return all & axis_bit(node->attributes.axis) ? PADDING_LOST : all;
    case PRIM_APPEND:
        return later ? PADDING_LOST : all;
    case PRIM_SCATTER:
        return node->inputs[0]->padded || later != axis_bit(1) ? PADDING_LOST : 0;
    case PRIM_MATMUL:
        return padding_of_matmul(node, later);
    case PRIM_SOFTMAX:
        node->spans_padding = all & rows->axes;
        return all;
    case PRIM_REDUCE:
        node->spans_padding = all & rows->axes;
        return node->spans_padding && rows->reduction > REDUCE_MAX ? PADDING_LOST
                                                                   : all & ~rows->axes;
    default:
        return PADDING_LOST;
    }
}

void padding_infer(Node *node) {
    Axes later = 0;
    for (int index = 1; index < node->input_count; index++) {
        later |= node->inputs[index]->padded;
    }
    if (node->input_count > 0 && (later || node->inputs[0]->padded)) {
        padding_mark(node, padding_of(node, later));
    }
}
