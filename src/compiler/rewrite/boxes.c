// What each primitive needs of its inputs to compute one box of its result.
#include "compiler/rewrite/boxes.h"

#include "compiler/rewrite/match.h"

enum { CHANNEL_AXIS = 1, FIRST_SPATIAL_AXIS = 2 };
#define ALL_AXES (~(Axes)0)

void box_include(Box *box, const Box *other) {
    for (int axis = 0; axis < box->shape.rank; axis++) {
        box_set(box, axis, min_i64(box->start[axis], other->start[axis]),
                max_i64(box_end(box, axis), box_end(other, axis)));
    }
}

View box_view(View view, const Box *box) {
    for (int axis = 0; axis < box->shape.rank; axis++) {
        view.offset += box->start[axis] * view.strides[axis];
    }
    view.shape = box->shape;
    view_normalise(&view);
    return view;
}

Value box_slice(Value value, const Box *held, const Box *wanted) {
    Box inside = *wanted;
    for (int axis = 0; axis < inside.shape.rank; axis++) {
        inside.start[axis] -= held->start[axis];
    }
    return strided(value, box_view(view_dense(&held->shape), &inside));
}

static void make_whole(Box *box, const Node *node, Axes axes) {
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (axes & axis_bit(axis)) {
            box_set(box, axis, 0, node->shape.dims[axis]);
        }
    }
}

static int64_t concat_start(const Node *node, int input) {
    int64_t start = 0;
    while (input-- > 0) {
        start += dim(node->inputs[input], node->attributes.axis);
    }
    return start;
}

// The axes of a result along which no box can be cut.
static Axes uncut_axes(const Node *node) {
    switch (node->primitive) {
    case PRIM_VIEW:
    case PRIM_COPY:
    case PRIM_MAP:
    case PRIM_TAKE:
    case PRIM_CHECK:
    case PRIM_MATMUL:
    case PRIM_POOL:
        return 0;
    case PRIM_CONCAT: // unless it has spare room
        return concat_start(node, node->input_count) == node->shape.dims[node->attributes.axis]
                   ? 0
                   : ALL_AXES;
    case PRIM_REDUCE:
    case PRIM_SOFTMAX:
    case PRIM_NORMALISE:
    case PRIM_SCAN:
    case PRIM_TOP_K:
        return node->attributes.rows.axes;
    case PRIM_CONV:
        return axis_bit(CHANNEL_AXIS);
    case PRIM_ATTENTION:
        return axis_bit(node->shape.rank - 1);
    default:
        return ALL_AXES;
    }
}

void box_make_computable(const Node *node, Box *box) {
    make_whole(box, node, uncut_axes(node));
}

// ---- The inputs' boxes

// Shrinks the box beneath a view along one axis, to what the view shows. That works unless one of
// the view's own axes runs on from that axis into the one before.
static void narrow_along(View *view, Box *box, int axis) {
    int64_t inner = shape_product(&box->shape, axis + 1, box->shape.rank);
    int64_t length = box->shape.dims[axis] * inner;
    View within = *view;
    within.offset %= length;
    for (int at = 0; at < view->shape.rank; at++) {
        within.strides[at] %= length;
    }
    ViewSpan span = view_span(&within);
    if (span.first < 0 || span.last >= length) {
        return;
    }
    box_set(box, axis, span.first / inner, span.last / inner + 1);
    int64_t narrowed = box->shape.dims[axis] * inner;
    view->offset = view->offset / length * narrowed + within.offset - box->start[axis] * inner;
    for (int at = 0; at < view->shape.rank; at++) {
        view->strides[at] = view->strides[at] / length * narrowed + within.strides[at];
    }
}

// A box of a view node, as a view of the box `beneath` of its input.
static View narrowed_view(const Node *node, const Box *box, Box *beneath) {
    View view = box_view(node->attributes.view, box);
    *beneath = box_whole(node->inputs[0]);
    for (int axis = 0; axis < beneath->shape.rank; axis++) {
        narrow_along(&view, beneath, axis);
    }
    return view;
}

// The lowest and the highest index in a box, if the host can compute them.
static bool find_index_range(Evaluator *evaluator, Value index, const Box *box, ViewSpan *range) {
    enum { MOST_INDICES = 1 << 20 };
    Value base = index->primitive == PRIM_VIEW ? index->inputs[0] : index;
    if (!base->is_constant || base->count > MOST_INDICES) {
        return false;
    }
    Status status = evaluate_in_place(evaluator, base);
    if (status != TENON_OK) {
        base->graph->status = status;
        return false;
    }
    View shown = box_view(view_of(index), box);
    ViewSpan span = view_span(&shown);
    *range = (ViewSpan){INT64_MAX, INT64_MIN};
    for (int64_t at = span.first; at <= span.last; at++) {
        int64_t value = scalar_load(base->type, base->data, at).integer;
        *range = (ViewSpan){min_i64(range->first, value), max_i64(range->last, value)};
    }
    return true;
}

// It has one position to spare on each side, since a device may round an index otherwise.
static Box needed_of_table(Evaluator *evaluator, const Node *node, const Box *box) {
    const Take *how = &node->attributes.take;
    Box needed = box_whole(node->inputs[0]);
    for (int axis = 0, next = 1; axis < needed.shape.rank; axis++) {
        int from = (int)how->from[axis];
        int64_t last = needed.shape.dims[axis] - 1;
        ViewSpan range;
        if (from != TAKE_INDEXED) {
            box_set(&needed, axis, box->start[from], box_end(box, from));
        } else if (find_index_range(evaluator, node->inputs[next++], box, &range) &&
                   !how->is_checked && (range.first >= 0 || !how->counts_back)) {
            box_set(&needed, axis, min_i64(max_i64(range.first, 1) - 1, last),
                    max_i64(min_i64(range.last, last - 1), -1) + 2);
        }
    }
    return needed;
}

// Where the box's first window starts, which may be in the padding.
static int64_t window_start(const Window *window, const Box *box, int at) {
    return box->start[FIRST_SPATIAL_AXIS + at] * window->stride[at] - window->pad[at];
}

// Windows that lie wholly in the padding still get one position.
static void add_halo(const Node *node, const Box *box, Box *needed) {
    const Window *window = &node->attributes.window;
    for (int at = 0, axis = FIRST_SPATIAL_AXIS; at < window->rank; at++, axis++) {
        int64_t length = dim(node->inputs[0], axis);
        int64_t start = window_start(window, box, at);
        int64_t end = start + (box->shape.dims[axis] - 1) * window->stride[at] +
                      (int64_t)(window->size[at] - 1) * window->dilation[at] + 1;
        start = min_i64(max_i64(start, 0), length - 1);
        box_set(needed, axis, start, max_i64(min_i64(end, length), start + 1));
    }
}

Box box_needed(Evaluator *evaluator, const Node *node, const Box *box, int input) {
    Value source = node->inputs[input];
    Axes whole = uncut_axes(node);
    Box needed = *box;
    int last = node->shape.rank - 1;
    if (whole == ALL_AXES || (node->primitive == PRIM_CONV && input == 1)) {
        return box_whole(source);
    }
    if (node->primitive == PRIM_VIEW) {
        narrowed_view(node, box, &needed);
    } else if (node->primitive == PRIM_TAKE && input == 0) {
        needed = needed_of_table(evaluator, node, box);
    } else if (node->primitive == PRIM_CONV || node->primitive == PRIM_POOL) {
        add_halo(node, box, &needed);
    } else if (node->primitive == PRIM_MATMUL) {
        whole = axis_bit(last - input);
    } else if (node->primitive == PRIM_ATTENTION && (input == 1 || input == 2)) {
        whole |= axis_bit(last - 1);
    } else if (node->primitive == PRIM_CONCAT) {
        int axis = node->attributes.axis;
        int64_t before = concat_start(node, input);
        int64_t start = max_i64(box->start[axis] - before, 0);
        box_set(&needed, axis, start,
                max_i64(min_i64(box_end(box, axis) - before, dim(source, axis)), start));
    }
    make_whole(&needed, source, whole);
    return needed;
}

// ---- Building

static Value concat_of_present(const Node *node, Value *inputs) {
    int count = 0;
    for (int index = 0; index < node->input_count; index++) {
        inputs[count] = inputs[index];
        count += inputs[index] != NULL;
    }
    return concat(inputs, count, node->attributes.axis);
}

// Indices then count from the start of the table's box.
static void shift_indices(const Node *node, Value *inputs, const Box *table) {
    for (int axis = 0, next = 1; axis < table->shape.rank; axis++) {
        if (node->attributes.take.from[axis] == TAKE_INDEXED) {
            inputs[next] = plus(inputs[next], -(double)table->start[axis]);
            next++;
        }
    }
}

Value box_compute(const Node *node, const Box *box, Value *inputs, const Box *needed) {
    Attributes attributes = node->attributes;
    Box beneath;
    if (node->primitive == PRIM_VIEW) {
        return strided(inputs[0], narrowed_view(node, box, &beneath));
    }
    if (node->primitive == PRIM_COPY) {
        attributes.input = 0; // a box of a result is no result
    } else if (node->primitive == PRIM_TAKE) {
        shift_indices(node, inputs, &needed[0]);
    } else if (node->primitive == PRIM_CONV || node->primitive == PRIM_POOL) {
        for (int at = 0; at < attributes.window.rank; at++) {
            attributes.window.pad[at] = (int)(needed[0].start[FIRST_SPATIAL_AXIS + at] -
                                              window_start(&node->attributes.window, box, at));
        }
    }
    bool is_cut_concat = node->primitive == PRIM_CONCAT && uncut_axes(node) == 0;
    Value part = is_cut_concat ? concat_of_present(node, inputs)
                               : graph_node(node->graph, node->primitive, node->type, &box->shape,
                                            inputs, node->input_count, &attributes);
    part->is_inner |= node->is_inner;
    part->merged = part->merged ? part->merged : node->merged;
    return part;
}
