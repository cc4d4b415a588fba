// Says whether a node may join the kernels that read it, and whether that pays.
#include "compiler/schedule/fusion.h"

// How many more buffers the part would read if the node joined it.
static int extra_bindings(const Part *part, Value node, const View *view) {
    int extra = -1 + (node_checks(node) && !part->group->has_checks);
    if (node_is_anchor(node) && part->group->anchor) {
        // If it joins at all, it does as the second anchor.
        return extra + weight_count(node);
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

// Arithmetic on positions, such as a mask's comparison, which needs no kernel before it.
static bool is_index_map(const Fusion *fusion, const Node *node, int depth) {
    bool is_one = fusion->device->limits.prefers_recompute && node->primitive == PRIM_MAP &&
                  !type_is_float(node->type) && !map_info(node->attributes.function)->is_costly;
    enum { DEEPEST = 3 };
    bool has_iota = false;
    for (int index = 0; index < node->input_count && is_one; index++) {
        const Node *base = node_base(node->inputs[index]);
        has_iota = has_iota || base->primitive == PRIM_IOTA;
        is_one = base->primitive == PRIM_IOTA || note_of(base)->is_leaf ||
                 (base->count == 1 && depth < DEEPEST && is_index_map(fusion, base, depth + 1));
    }
    return is_one && (has_iota || node->count == 1);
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

// A state of the row kernels has room for two values of 32 bits.
static bool is_simple_reduction(const Node *node) {
    return node->primitive == PRIM_REDUCE && node->attributes.rows.reduction <= REDUCE_MAX &&
           type_bits(node->type) <= 32;
}

static bool can_share(const Node *a, const Node *b) {
    return gemvs_can_share(a, b) ||
           (is_simple_reduction(a) && is_simple_reduction(b) && a->inputs[0] == b->inputs[0] &&
            a->attributes.rows.axes == b->attributes.rows.axes);
}

static bool takes_side_outputs(const Node *anchor) {
    return anchor->primitive >= PRIM_REDUCE && anchor->primitive <= PRIM_NORMALISE;
}

// Whether an anchor lies behind maps that nothing else reads, so that it would join them.
static bool has_own_anchor(const Node *node, int *visits) {
    bool has_one = node_is_anchor(node);
    for (int index = 0; index < node->input_count && node->primitive == PRIM_MAP && !has_one;
         index++) {
        const Node *input = node->inputs[index];
        has_one = input->uses == 1 && !note_of(input)->is_leaf && --*visits > 0 &&
                  has_own_anchor(input, visits);
    }
    return has_one;
}

static bool comes_from_rows(const Node *node, const Shape *domain, int *visits) {
    if (note_of(node)->is_leaf || --*visits < 0 ||
        (node->primitive != PRIM_MAP && node->primitive != PRIM_VIEW)) {
        return !note_of(node)->is_leaf && is_simple_reduction(node) &&
               shape_equal(&node->inputs[0]->shape, domain);
    }
    bool comes = false;
    for (int index = 0; index < node->input_count && !comes; index++) {
        comes = comes_from_rows(node->inputs[index], domain, visits);
    }
    return comes;
}

// Whether the node is a reduction over the part's domain, or arithmetic on one, as in x / sum(x).
// The kernel that reduces can then go on to compute the part.
static bool follows_own_reduction(const Fusion *fusion, const Part *part, const Node *node) {
    const Group *group = part->group;
    int visits = MAX_STEPS;
    return fusion->device->limits.shares_launches && part == &group->epilogue &&
           !group->is_shifted &&
           (group->anchor ? group->broadcasts : !has_own_anchor(group->value, &visits)) &&
           comes_from_rows(node, &group->value->shape, &visits);
}

static bool can_join_anchor(const Fusion *fusion, const Part *part, const Node *node,
                            const View *view) {
    const Group *group = part->group;
    View whole = view_dense(&node->shape);
    bool broadcasts = shape_count(&view->shape) > node->count;
    if (broadcasts && follows_own_reduction(fusion, part, node)) {
        whole.shape = node->inputs[0]->shape; // the reduced axes have a stride of 0
    }
    // An anchor may compute lanes past its edge, whose values must reach no check and no output.
    return !note_of(node)->is_checked && node->primitive != PRIM_SCATTER &&
           node->primitive != PRIM_RECURRENCE && part == &group->epilogue && !group->is_shifted &&
           (!group->has_side_outputs || takes_side_outputs(node)) &&
           (!group->anchor || (fusion->device->limits.shares_launches && !group->second &&
                               can_share(group->anchor, node))) &&
           view_equal(view, &whole);
}

// It is better to store an operator's 16-bit result than its anchor's in float32.
static bool would_part_from_anchor(const Part *part, const Node *node, const View *view) {
    const Group *group = part->group;
    const Node *anchor =
        type_bits(node->type) == 16 && !node->is_inner ? inner_anchor(node, 0) : NULL;
    View whole = view_dense(&node->shape);
    return anchor && (part != &group->epilogue || !view_equal(view, &whole) ||
                      (group->anchor && (group->second || !can_share(group->anchor, anchor))));
}

static bool can_join(const Fusion *fusion, const Part *part, Value node, const View *view) {
    const Group *group = part->group;
    const Limits *limits = &fusion->device->limits;
    // Long rows are done in parts, whose last pass reads a workspace beside both expressions.
    const Node *anchor = group->anchor ? group->anchor : node;
    int workspace =
        (anchor->primitive >= PRIM_SOFTMAX && anchor->primitive <= PRIM_TOP_K) ||
        anchor->primitive == PRIM_SUPPRESS ||
        (anchor->primitive == PRIM_REDUCE && shape_count(&group->value->shape) > anchor->count);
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
                (!node->latest_anchor || follows_own_reduction(fusion, part, node)));
    case PRIM_CHECK:
        return !is_repeated || limits->prefers_recompute;
    case PRIM_TAKE:
        return (!is_repeated || is_cheap_lookup(fusion, node)) &&
               view_compose_by_axis(view, &whole, &unused);
    default:
        return node_is_anchor(node) && can_join_anchor(fusion, part, node, view);
    }
}

// Several readers must be a few different kernels, so that each has the room that it seems to.
bool can_join_readers(const Fusion *fusion, Value node) {
    enum { MOST_READERS = 4 };
    const Read *reads = note_of(node)->reads;
    bool can =
        !fusion->graph->skips_passes &&
        (!reads->next_of_node || is_cheap_lookup(fusion, node) || is_index_map(fusion, node, 0));
    int count = 0;
    for (const Read *read = reads; read && can; read = read->next_of_node) {
        can = ++count <= MOST_READERS && can_join(fusion, read->part, node, &read->view);
        for (const Read *other = reads; other != read && can; other = other->next_of_node) {
            can = other->part->group != read->part->group;
        }
    }
    return can;
}

// The read in whose expression the node can be computed as a side output, or NULL. Every other
// reader must run later. A node that an anchor of its own could finish is better off there.
const Read *find_side_writer(const Fusion *fusion, Value node) {
    const Read *first = note_of(node)->reads;
    if (!fusion->device->limits.shares_launches || fusion->graph->skips_passes || !first ||
        node->primitive != PRIM_MAP) {
        return NULL;
    }
    bool is_alone = true;
    for (const Read *read = first->next_of_node; read; read = read->next_of_node) {
        is_alone =
            read->group->number > first->group->number || (is_alone && read->group != first->group);
        first = read->group->number > first->group->number ? read : first;
    }
    const Group *group = first->group;
    View inverse;
    if (!is_alone || !first->part || group->is_shifted || group->target->primitive == PRIM_APPEND ||
        !can_join(fusion, first->part, node, &first->view) ||
        first->part->steps + 2 * node->input_count + 2 + is_rounded_when_stored(node) > MAX_STEPS ||
        first->part->operands + node->input_count >= MAX_OPERANDS ||
        group->bindings + extra_bindings(first->part, node, &first->view) + 2 >
            fusion->device->limits.operands) {
        return NULL;
    }
    if (node->count == 1 && follows_own_reduction(fusion, first->part, node)) {
        return first;
    }
    bool has_room =
        group->anchor ? takes_side_outputs(group->anchor) : !group->value->latest_anchor;
    return has_room && !node->latest_anchor && view_invert(&first->view, &node->shape, &inverse)
               ? first
               : NULL;
}
