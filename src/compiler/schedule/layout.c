// Chooses the order in which each stored tensor's axes lie in memory. Kernels read and write any
// strides, so this only decides speed, and row-major is always a valid choice.
#include "compiler/schedule/fusion.h"

enum { CHANNEL_AXIS = 1, LEAST_IMAGE_RANK = 3, LEAST_HEADS_RANK = 4 };

static bool is_windowed(const Node *anchor) {
    return anchor && (anchor->primitive == PRIM_CONV || anchor->primitive == PRIM_POOL);
}

// Whether a view of `node` has the node's channels as its own.
static bool keeps_channels(const View *view, const Node *node) {
    return view->shape.rank == node->shape.rank && node->shape.rank >= LEAST_IMAGE_RANK &&
           view->strides[CHANNEL_AXIS] ==
               shape_product(&node->shape, CHANNEL_AXIS + 1, node->shape.rank);
}

static bool reads_channels_last(const Group *group, int rank) {
    for (const Read *read = group->reads; read; read = read->next_of_group) {
        if (note_of(read->node)->is_channels_last && keeps_channels(&read->view, read->node) &&
            read->node->shape.rank == rank) {
            return true;
        }
    }
    return false;
}

static bool writes_channels_last(const Group *group) {
    if (!keeps_channels(&group->place, group->target)) {
        return false;
    }
    return group->anchor && group->anchor->primitive >= PRIM_MATMUL
               ? is_windowed(group->anchor)
               : reads_channels_last(group, group->target->shape.rank);
}

// Row-major, but for one axis that has moved.
static View with_axis_moved(const Shape *shape, int from, int to) {
    int order[MAX_RANK] = {0};
    order_moving_axis(shape->rank, from, to, order);
    return view_ordered(shape, order);
}

bool try_layout(Value node, const View *layout) {
    Note *note = note_of(node);
    View unused;
    for (const Read *read = note->reads; read; read = read->next_of_node) {
        if (!view_compose(&read->view, layout, &unused)) {
            return false;
        }
    }
    for (const Group *group = note->writers; group; group = group->next_writer) {
        if (!view_compose(&group->place, layout, &unused)) {
            return false;
        }
    }
    View *kept = graph_allocate(node->graph, 1, sizeof *kept);
    if (kept) {
        *kept = *layout;
        note->layout = kept;
    }
    return kept != NULL;
}

// Whether only a Resize into an output reads it. The smaller image is the cheaper to transpose.
static bool is_enlarged_into_output(const Node *node, int depth) {
    const Note *note = note_of(node);
    bool is = note->reads && depth > 0;
    for (const Read *read = note->reads; read && is; read = read->next_of_node) {
        const Node *target = read->group->target;
        is = !read->part && !read->group->anchor && target->count > node->count &&
             (note_of(target)->is_output || is_enlarged_into_output(target, depth - 1));
    }
    return is;
}

static void choose_layout(const Fusion *fusion, Value node) {
    Note *note = note_of(node);
    bool is_image =
        note->wants_channels_last ||
        (note->is_side_output && reads_channels_last(note->part->group, node->shape.rank));
    for (const Group *group = note->writers; group; group = group->next_writer) {
        is_image = is_image || writes_channels_last(group);
    }
    const Node *anchor = note->writers ? note->writers->anchor : NULL;
    int rank = node->shape.rank;
    if (is_image && !(fusion->device->limits.minds_layouts && is_enlarged_into_output(node, 2))) {
        View layout = with_axis_moved(&node->shape, CHANNEL_AXIS, rank - 1);
        note->is_channels_last = try_layout(node, &layout);
    } else if (anchor && anchor->primitive == PRIM_ATTENTION && rank >= LEAST_HEADS_RANK &&
               shape_equal(&anchor->shape, &node->shape)) {
        View layout = with_axis_moved(&node->shape, rank - 2, 1);
        try_layout(node, &layout); // a token's heads lie side by side
    }
}

void choose_layouts(Fusion *fusion) {
    for (const Group *group = fusion->groups; group; group = group->next) {
        if (is_windowed(group->anchor)) {
            View view = view_dense(&group->anchor->inputs[0]->shape);
            Value image = resolve_views(group->anchor->inputs[0], &view);
            note_of(image)->wants_channels_last |= keeps_channels(&view, image);
        }
    }
    for (int at = 0; at < fusion->sorted.count; at++) {
        Value node = fusion->sorted.items[at];
        const Note *note = note_of(node);
        if ((note->writers || note->is_side_output) && !note->is_output &&
            node->primitive != PRIM_COPY) {
            choose_layout(fusion, node);
        }
    }
}
