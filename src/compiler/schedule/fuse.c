// Groups nodes into kernels. It walks from the outputs back: a node joins the kernel that reads it
// if no other does and the kernel has room, and otherwise gets a buffer and a kernel of its own.
#include "compiler/schedule/fusion.h"

Value resolve_views(Value node, View *view) {
    while (node->primitive == PRIM_VIEW && !note_of(node)->is_leaf &&
           view_compose(view, &node->attributes.view, view)) {
        node = node->inputs[0];
    }
    return node;
}

View take_origin(const Node *take, const View *table) {
    View origin = {.shape = take->shape, .offset = table->offset};
    for (int axis = 0; axis < table->shape.rank; axis++) {
        int from = (int)take->attributes.take.from[axis];
        if (from != TAKE_INDEXED) {
            origin.strides[from] += table->strides[axis];
        }
    }
    view_normalise(&origin);
    return origin;
}

bool has_prologue(const Node *anchor) {
    return (anchor->primitive >= PRIM_REDUCE && anchor->primitive <= PRIM_TOP_K) ||
           anchor->primitive == PRIM_ATTENTION || anchor->kind == GEMM_DECODING;
}

static void record_read(Group *group, Part *part, Value node, const View *view) {
    Read *read = graph_allocate(node->graph, 1, sizeof *read);
    if (read) {
        *read = (Read){node, *view, part, note_of(node)->reads, group->reads};
        note_of(node)->reads = read;
        group->reads = read;
    }
}

// The group reads `node` from memory, wherever it likes.
static void require_stored(Group *group, Value node) {
    View view = view_dense(&node->shape);
    node = resolve_views(node, &view);
    note_of(node)->is_stored = true;
    group->bindings++;
    record_read(group, NULL, node, &view);
}

static bool is_read_already(const Part *part, const Node *node, const View *view) {
    const Note *note = note_of(node);
    return note->reads && note->reads->part == part && view_equal(&note->reads->view, view);
}

// The part needs one element of `node` for each of its own.
static void demand(Part *part, Value node, View view) {
    Scalar splat;
    part->steps++;
    if (node_is_splat(node, &splat)) {
        return;
    }
    node = resolve_views(node, &view);
    Note *note = note_of(node);
    if (is_read_already(part, node, &view)) {
        return;
    }
    part->operands++;
    if (node->primitive == PRIM_IOTA && !note->is_leaf) {
        return;
    }
    part->group->bindings++;
    note->is_stored = note->is_stored || node->primitive == PRIM_VIEW;
    note->part = part;
    record_read(part->group, part, node, &view);
}

static Group *add_group(Fusion *fusion, Value value, Value target, const View *place) {
    Group *group = graph_allocate(fusion->graph, 1, sizeof *group);
    if (!group) {
        return NULL;
    }
    *group = (Group){.value = value, .target = target, .place = *place, .next = fusion->groups};
    group->prologue.group = group;
    group->epilogue.group = group;
    group->next_writer = note_of(target)->writers;
    note_of(target)->writers = group;
    fusion->groups = group;
    fusion->group_count++;
    return group;
}

// A map that is only reshaped keeps its own axes so, which its operands' views may need.
static bool may_write_through(const Node *view) {
    const Node *source = view->inputs[0];
    return source->uses == 1 && !note_of(source)->is_leaf &&
           (source->latest_anchor ||
            (source->primitive == PRIM_MAP && view_is_dense(&view->attributes.view)));
}

// A kernel that stores `value` at `place` in `target`. Where the value only rearranges its source,
// the source is stored through the inverse instead, so that an anchor can write there directly.
static void add_copy(Fusion *fusion, Value value, Value target, View place) {
    View inverse;
    while (value->primitive == PRIM_VIEW && (value == target || value->uses == 1) &&
           may_write_through(value) &&
           view_invert(&value->attributes.view, &value->inputs[0]->shape, &inverse) &&
           view_compose(&inverse, &place, &place)) {
        value = value->inputs[0];
    }
    Group *group = add_group(fusion, value, target, &place);
    if (group) {
        demand(&group->epilogue, value, view_dense(&value->shape));
    }
}

static void add_concat(Fusion *fusion, Value node) {
    int axis = node->attributes.axis;
    View whole = view_dense(&node->shape);
    int64_t end = 0;
    for (int index = 0; index < node->input_count; index++) {
        end += node->inputs[index]->shape.dims[axis];
    }
    for (int index = node->input_count - 1; index >= 0; index--) {
        View place = whole;
        place.shape = node->inputs[index]->shape;
        end -= place.shape.dims[axis];
        place.offset = end * whole.strides[axis];
        view_normalise(&place);
        add_copy(fusion, node->inputs[index], node, place);
    }
}

static void add_scatter(Fusion *fusion, Value node) {
    View whole = view_dense(&node->shape);
    Group *group = add_group(fusion, node, node, &whole);
    if (group) {
        group->anchor = node;
        group->is_scatter = true;
        require_stored(group, node->inputs[1]);
        require_stored(group, node->inputs[2]);
        add_copy(fusion, node->inputs[0], node, whole);
    }
}

static void mark_checked(Value node) {
    View view = view_dense(&node->shape);
    note_of(resolve_views(node, &view))->is_checked = true;
}

// Pushes the part's need for `node`, seen through `view`, on to the node's inputs.
static void join(Part *part, Value node, View view) {
    Group *group = part->group;
    note_of(node)->part = part;
    part->steps += node->primitive == PRIM_TAKE ? node->input_count : 1;
    group->bindings += node_checks(node) && !group->has_checks;
    group->has_checks |= node_checks(node);
    if (!node_is_anchor(node)) {
        for (int index = 0; index < node->input_count; index++) {
            if (node_checks(node) || note_of(node)->is_checked) {
                mark_checked(node->inputs[index]);
            }
            if (node->primitive == PRIM_TAKE && index == 0) {
                part->operands++;
                require_stored(group, node->inputs[0]);
            } else {
                demand(part, node->inputs[index], view);
            }
        }
        return;
    }
    if (group->anchor) {
        group->twin = node;
        for (int index = 1; index <= weight_count(node); index++) {
            require_stored(group, node->inputs[index]);
        }
        return;
    }
    group->anchor = node;
    int direct = node->input_count - has_prologue(node);
    for (int index = 0; index < direct; index++) {
        require_stored(group, node->inputs[index]);
    }
    if (has_prologue(node)) {
        demand(&group->prologue, node->inputs[direct], view_dense(&node->inputs[direct]->shape));
    }
}

// How many more buffers the part would read if the node joined it.
static int extra_bindings(const Part *part, Value node, const View *view) {
    int extra = -1 + (node_checks(node) && !part->group->has_checks);
    if (node_is_anchor(node) && part->group->anchor) {
        // If it joins at all, it does as a twin.
        return extra + (node->primitive == PRIM_MATMUL ? weight_count(node) : 0);
    }
    for (int index = 0; index < node->input_count; index++) {
        Scalar splat;
        View seen = *view;
        Value input = node->inputs[index];
        if (node->primitive != PRIM_MAP && node->primitive != PRIM_CHECK) {
            extra++;
        } else if (!node_is_splat(input, &splat)) {
            input = resolve_views(input, &seen);
            extra += !is_read_already(part, input, &seen);
        }
    }
    return extra;
}

// A look into a weight, such as for a position's angles, or one that needs no kernel before it.
// Where kernels are dear, each of its readers does it again.
static bool is_cheap_lookup(const Fusion *fusion, const Node *node) {
    if (!fusion->device->limits.prefers_recompute || node->primitive != PRIM_TAKE) {
        return false;
    }
    bool are_leaves = true;
    for (int index = 0; index < node->input_count; index++) {
        are_leaves = are_leaves && note_of(node_base(node->inputs[index]))->is_leaf;
    }
    return are_leaves || (node->input_count == 2 && node_base(node->inputs[0])->is_folded);
}

// Different elements that a view shows, if its windows do not overlap.
static int64_t distinct_count(const View *view) {
    int64_t count = 1;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        count *= view->strides[axis] ? view->shape.dims[axis] : 1;
    }
    return count;
}

// A reader of only a part of a checked node would let a fault in the rest pass.
static bool sees_all_checks(Value node, const View *view) {
    for (int index = 1; index < node->input_count && node_checks(node); index++) {
        View all = view_dense(&node->shape);
        View seen = *view;
        if (resolve_views(node->inputs[index], &all) != resolve_views(node->inputs[index], &seen) ||
            distinct_count(&seen) < distinct_count(&all)) {
            return false;
        }
    }
    return true;
}

// The anchor whose unrounded result a map goes on with, as a convolution's bias does; or NULL.
static const Node *inner_anchor(const Node *node, int depth) {
    enum { DEEPEST = 4 };
    const Node *found = NULL;
    for (int index = 0; index < node->input_count && !found && depth < DEEPEST; index++) {
        const Node *input = node->inputs[index];
        bool is_same_operator =
            input->is_inner || (input->primitive == PRIM_MAP && input->origin == node->origin &&
                                input->type == TENON_FLOAT32);
        if (is_same_operator && !note_of(input)->is_leaf) {
            found = node_is_anchor(input) ? input : inner_anchor(input, depth + 1);
        }
    }
    return found;
}

// It is better to store an operator's 16-bit result than its anchor's in float32.
static bool would_part_from_anchor(const Part *part, const Node *node, const View *view) {
    const Group *group = part->group;
    const Node *anchor =
        type_bits(node->type) == 16 && !node->is_inner ? inner_anchor(node, 0) : NULL;
    View whole = view_dense(&node->shape);
    return anchor && (part != &group->epilogue || !view_equal(view, &whole) ||
                      (group->anchor && (group->twin || !are_twins(group->anchor, anchor))));
}

static bool can_join(const Fusion *fusion, const Part *part, Value node, const View *view) {
    const Group *group = part->group;
    const Limits *limits = &fusion->device->limits;
    // Long rows are done in parts, whose last pass reads a workspace beside both expressions.
    const Node *anchor = group->anchor ? group->anchor : node;
    int workspace = anchor->primitive == PRIM_SOFTMAX || anchor->primitive == PRIM_NORMALISE;
    if (part->steps + 2 * node->input_count + 1 > MAX_STEPS ||
        part->operands + node->input_count > MAX_OPERANDS ||
        group->bindings + extra_bindings(part, node, view) + workspace > limits->operands ||
        !sees_all_checks(node, view)) {
        return false;
    }
    bool is_repeated = shape_count(&view->shape) > node->count;
    View whole = view_dense(&node->shape);
    View unused;
    switch (node->primitive) {
    case PRIM_MAP:
        if (would_part_from_anchor(part, node, view)) {
            return false;
        }
        return !is_repeated ||
               (limits->prefers_recompute && !map_info(node->attributes.function)->is_costly &&
                !node->latest_anchor);
    case PRIM_CHECK:
        return !is_repeated || limits->prefers_recompute;
    case PRIM_TAKE:
        return (!is_repeated || is_cheap_lookup(fusion, node)) &&
               view_compose_by_axis(view, &whole, &unused);
    default:
        // An anchor may compute padding lanes, whose values must not reach a check.
        return node_is_anchor(node) && !note_of(node)->is_checked &&
               node->primitive != PRIM_SCATTER && node->primitive != PRIM_RECURRENCE &&
               part == &group->epilogue &&
               (!group->anchor || (!group->twin && are_twins(group->anchor, node))) &&
               view_equal(view, &whole);
    }
}

static void add_kernels(Fusion *fusion, Value node) {
    View whole = view_dense(&node->shape);
    note_of(node)->is_stored = true;
    note_of(node)->part = NULL;
    note_of(node)->is_checked = false;
    if (node->primitive == PRIM_CONCAT) {
        add_concat(fusion, node);
    } else if (node->primitive == PRIM_SCATTER) {
        add_scatter(fusion, node);
    } else if (node->primitive == PRIM_COPY) {
        add_copy(fusion, node->inputs[0], node, whole);
    } else if (node->primitive == PRIM_VIEW || node->primitive == PRIM_IOTA) {
        add_copy(fusion, node, node, whole);
    } else {
        Group *group = add_group(fusion, node, node, &whole);
        if (group) {
            join(&group->epilogue, node, whole);
        }
    }
}

// Several readers must be a few different kernels, so that each has the room that it seems to.
static bool can_join_readers(const Fusion *fusion, Value node) {
    enum { MOST_READERS = 4 };
    const Read *reads = note_of(node)->reads;
    bool can =
        !fusion->graph->skips_passes && (!reads->next_of_node || is_cheap_lookup(fusion, node));
    int count = 0;
    for (const Read *read = reads; read && can; read = read->next_of_node) {
        can = ++count <= MOST_READERS && can_join(fusion, read->part, node, &read->view);
        for (const Read *other = reads; other != read && can; other = other->next_of_node) {
            can = other->part->group != read->part->group;
        }
    }
    return can;
}

static void join_readers(Value node) {
    Note *note = note_of(node);
    note->is_repeated = note->reads->next_of_node != NULL;
    for (const Read *read = note->reads; read; read = read->next_of_node) {
        read->part->group->bindings--;
        read->part->operands--;
        join(read->part, node, read->view);
    }
}

void fuse(Fusion *fusion) {
    for (int at = fusion->sorted.count - 1; at >= 0 && fusion->graph->status == TENON_OK; at--) {
        Value node = fusion->sorted.items[at];
        Note *note = note_of(node);
        if (note->is_leaf) {
            note->is_stored = true;
            note->part = NULL;
        } else if (note->reads && !note->is_stored && can_join_readers(fusion, node)) {
            join_readers(node);
        } else if (note->reads || note->is_stored) {
            add_kernels(fusion, node);
        }
    }
}
