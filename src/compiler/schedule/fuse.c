// Groups nodes into kernels. It walks from the outputs back: a node joins the kernel that reads it
// if no other does and the kernel has room, and otherwise gets a buffer and a kernel of its own.
// A map with several readers may join the first of them to run, as a side output.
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
        *read = (Read){node, *view, group, part, note_of(node)->reads, group->reads};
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

bool is_read_already(const Part *part, const Node *node, const View *view) {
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
    *group = (Group){.value = value,
                     .target = target,
                     .place = *place,
                     .number = fusion->group_count,
                     .next = fusion->groups};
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
static Group *add_copy(Fusion *fusion, Value value, Value target, View place) {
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
    return group;
}

static void add_concat(Fusion *fusion, Value node) {
    int axis = node->attributes.axis;
    View whole = view_dense(&node->shape);
    int part_count = node->input_count - (node->primitive == PRIM_APPEND);
    int64_t end = 0;
    for (int index = 0; index < part_count; index++) {
        end += node->inputs[index]->shape.dims[axis];
    }
    for (int index = part_count - 1; index >= 0; index--) {
        View place = whole;
        place.shape = node->inputs[index]->shape;
        end -= place.shape.dims[axis];
        place.offset = end * whole.strides[axis];
        view_normalise(&place);
        Group *group = add_copy(fusion, node->inputs[index], node, place);
        if (group && node->primitive == PRIM_APPEND && index == 1) {
            group->is_shifted = true;
            require_stored(group, node->inputs[2]);
        }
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
        group->second = node;
        for (int index = 1; index <= weight_count(node); index++) {
            require_stored(group, node->inputs[index]);
        }
        return;
    }
    group->anchor = node;
    group->broadcasts = shape_count(&view.shape) > node->count;
    int direct = node->input_count - has_prologue(node);
    for (int index = 0; index < direct; index++) {
        require_stored(group, node->inputs[index]);
    }
    if (has_prologue(node)) {
        demand(&group->prologue, node->inputs[direct], view_dense(&node->inputs[direct]->shape));
    }
}

static void add_kernels(Fusion *fusion, Value node) {
    View whole = view_dense(&node->shape);
    note_of(node)->is_stored = true;
    note_of(node)->part = NULL;
    note_of(node)->is_checked = false;
    if (node->primitive == PRIM_CONCAT || node->primitive == PRIM_APPEND) {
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

static void join_readers(Value node) {
    Note *note = note_of(node);
    note->is_repeated = note->reads->next_of_node != NULL;
    for (const Read *read = note->reads; read; read = read->next_of_node) {
        read->part->group->bindings--;
        read->part->operands--;
        join(read->part, node, read->view);
    }
}

// The binding and the operand that were to load the node now store it.
static void join_as_side_output(const Read *read, Value node) {
    note_of(node)->is_stored = true;
    note_of(node)->is_side_output = true;
    read->group->has_side_outputs = true;
    read->part->steps += 1 + is_rounded_when_stored(node);
    join(read->part, node, read->view);
}

void fuse(Fusion *fusion) {
    for (int at = fusion->sorted.count - 1; at >= 0 && fusion->graph->status == TENON_OK; at--) {
        Value node = fusion->sorted.items[at];
        Note *note = note_of(node);
        const Read *side_writer = NULL;
        if (note->is_leaf) {
            note->is_stored = true;
            note->part = NULL;
        } else if (note->reads && !note->is_stored && can_join_readers(fusion, node)) {
            join_readers(node);
        } else if ((side_writer = find_side_writer(fusion, node))) {
            join_as_side_output(side_writer, node);
        } else if (note->reads || note->is_stored) {
            add_kernels(fusion, node);
        }
    }
}
