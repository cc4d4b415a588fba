// Stores a concat's part in its slice of the concat, where its other readers find it too. The
// kernel that would copy it there is dropped. A part with no other reader needs none of this:
// fusion has its producer write the slice.
#include "compiler/schedule/fusion.h"

bool group_reads(const Group *group, const Node *storage) {
    const Read *read = group->reads;
    while (read && (storage_of(read->node) != storage || read_is_side_output(read))) {
        read = read->next_of_group;
    }
    return read != NULL;
}

bool group_writes(const Group *group, const Node *storage) {
    bool writes = storage_of(group->target) == storage;
    for (const Read *read = group->reads; read && group->has_side_outputs;
         read = read->next_of_group) {
        writes = writes || (read->node == storage && read_is_side_output(read));
    }
    return writes;
}

// A KV cache has spare room, and its past is not copied anyway.
static bool is_full(const Node *concat) {
    int64_t count = 0;
    for (int index = 0; index < concat->input_count; index++) {
        count += concat->inputs[index]->count;
    }
    return count == concat->count;
}

// Some kernels need their outputs dense, and a GEMM is fastest with dense inputs.
static bool may_lie_in_a_slice(const Node *part, const Node *concat) {
    const Note *note = note_of(part);
    bool may = note->writers && !note->is_output && !note->home && !part->is_inner &&
               !concat->is_inner && type_bits(part->type) >= 8 &&
               (part->primitive == PRIM_MAP || (part->primitive == PRIM_CONCAT && is_full(part)) ||
                (node_is_anchor(part) && part->primitive != PRIM_SCATTER &&
                 part->primitive != PRIM_RECURRENCE)) &&
               note->is_channels_last == note_of(concat)->is_channels_last &&
               (note->is_channels_last || !note->layout);
    for (const Read *read = note->reads; read && may; read = read->next_of_node) {
        may = read->part || (read->group->anchor && read->group->anchor->primitive == PRIM_POOL);
    }
    return may;
}

// Whether some kernel would then read and write the concat's buffer.
static bool would_read_and_write(const Group *copy, const Node *storage) {
    const Note *note = note_of(copy->value);
    bool would = false;
    for (const Read *read = note->reads; read && !would; read = read->next_of_node) {
        would =
            read->group != copy && !read->group->is_dropped && group_writes(read->group, storage);
    }
    for (const Group *writer = note->writers; writer && !would; writer = writer->next_writer) {
        would = group_reads(writer, storage);
    }
    return would;
}

static void store_in_slice(Fusion *fusion, Group *copy) {
    Value concat = copy->target;
    View place = copy->place;
    if (note_of(concat)->layout) {
        view_compose(&place, note_of(concat)->layout, &place);
    }
    if (may_lie_in_a_slice(copy->value, concat) &&
        !(fusion->device->limits.separates_writes &&
          would_read_and_write(copy, storage_of(concat))) &&
        try_layout(copy->value, &place)) {
        note_of(copy->value)->home = storage_of(concat);
        copy->is_dropped = true;
    }
}

// An output that only reshapes a stored tensor lends that its buffer.
static void store_in_output(Value output) {
    Group *copy = note_of(output)->writers;
    if (!copy || (output->primitive != PRIM_COPY && output->primitive != PRIM_VIEW) ||
        !copy->reads || !view_is_dense(&copy->place)) {
        return;
    }
    Value source = unreshaped(copy->value);
    Note *note = note_of(source);
    if (copy->reads->node == source && note->writers && !note->is_output && !note->home &&
        !note->layout && !source->is_inner && source->count == output->count) {
        note->home = output;
        copy->is_dropped = true;
    }
}

// From the last to the first, so that a concat has its place before its own parts get theirs.
void store_in_slices(Fusion *fusion) {
    for (int at = fusion->sorted.count - 1; at >= 0 && !fusion->graph->skips_passes; at--) {
        Value node = fusion->sorted.items[at];
        if (HAS_RARE_PATHS && fusion->device->provider->is_host && note_of(node)->is_output) {
            store_in_output(node);
        }
        bool has_slices = node->primitive == PRIM_CONCAT && note_of(node)->writers &&
                          is_full(node) && !is_paged(fusion, node);
        for (Group *copy = has_slices ? note_of(node)->writers : NULL; copy;
             copy = copy->next_writer) {
            store_in_slice(fusion, copy);
        }
    }
}
