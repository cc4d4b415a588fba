// Lets maps that do not depend on each other share one launch, such as the copies of a concat, or
// RoPE on the queries and on the keys. An earlier map waits for a later one. In a decoder's step,
// those maps join the attention that they prepare.
#include "compiler/schedule/fusion.h"
#include "ir/build.h"

// A map waits for no more kernels than this, since its inputs stay alive meanwhile.
enum { LONGEST_WAIT = 8 };

// The past of a KV cache, and the data of a scatter, are copied by a kernel of their own. It is
// left out when they are changed in place.
static bool may_share(const Group *group) {
    const Node *target = group->target;
    bool is_past = target->primitive == PRIM_APPEND
                       ? !group->is_shifted
                       : target->primitive == PRIM_CONCAT && group->value == target->inputs[0] &&
                             group->value->free_axes;
    return !group->anchor && !group->is_dropped && !is_past && target->primitive != PRIM_SCATTER;
}

static bool writes_what_it_uses(const Group *writer, const Group *user) {
    bool writes = false;
    for (const Read *read = user->reads; read && !writes; read = read->next_of_group) {
        writes = group_writes(writer, storage_of(read->node));
    }
    return writes;
}

// The slices of a concat never overlap. Other writers of one buffer keep their order.
static bool must_precede(const Group *earlier, const Group *later) {
    bool must = false;
    for (; earlier && !must; earlier = earlier->sibling) {
        for (const Group *each = later; each && !must; each = each->sibling) {
            must = writes_what_it_uses(earlier, each) || writes_what_it_uses(each, earlier) ||
                   (earlier->target == each->target && each->target->primitive != PRIM_CONCAT);
        }
    }
    return must;
}

// What one launch of several siblings takes. It binds each of its buffers once.
typedef struct Load {
    const Node *buffers[2 * MAX_OPERANDS];
    int buffer_count;
    int siblings;
    int steps;
    int operands;
    bool has_checks;
} Load;

// Each use of a tensor in pages may be of another page.
static void add_buffer(const Fusion *fusion, Load *load, Value node) {
    int at = is_paged(fusion, node) ? load->buffer_count : 0;
    while (at < load->buffer_count && load->buffers[at] != storage_of(node)) {
        at++;
    }
    if (at == load->buffer_count && at < COUNT_OF(load->buffers)) {
        load->buffers[load->buffer_count++] = storage_of(node);
    }
}

static void add_load(const Fusion *fusion, Load *load, const Group *group) {
    for (; group; group = group->sibling) {
        add_buffer(fusion, load, group->target);
        for (const Read *read = group->reads; read; read = read->next_of_group) {
            if (note_of(read->node)->is_stored) {
                add_buffer(fusion, load, read->node);
            }
        }
        load->siblings++;
        load->steps += group->prologue.steps + group->epilogue.steps;
        load->operands +=
            group->prologue.operands + group->epilogue.operands + 1 + group->is_shifted;
        load->has_checks |= group->has_checks;
    }
}

static bool fits(const Fusion *fusion, const Load *load) {
    return load->siblings <= MAX_SIBLINGS &&
           load->buffer_count + load->has_checks <= fusion->device->limits.operands + 1 &&
           load->steps <= 2 * MAX_STEPS && load->operands <= 2 * MAX_OPERANDS;
}

static bool fit_together(const Fusion *fusion, const Group *earlier, const Group *later) {
    Load load = {0};
    add_load(fusion, &load, earlier);
    add_load(fusion, &load, later);
    return fits(fusion, &load);
}

static void share_with_earlier(const Fusion *fusion, Group *group, Group **waiting) {
    for (int at = 0; at < LONGEST_WAIT; at++) {
        if (waiting[at] && must_precede(waiting[at], group)) {
            waiting[at] = NULL;
        }
    }
    for (int at = 0; at < LONGEST_WAIT && may_share(group); at++) {
        if (waiting[at] && fit_together(fusion, waiting[at], group)) {
            Group **end = &group->sibling;
            while (*end) {
                end = &(*end)->sibling;
            }
            *end = waiting[at];
            waiting[at]->is_dropped = true;
            waiting[at] = NULL;
        }
    }
}

// ---- The siblings of an attention

enum { QUERY, KEYS, VALUES };

// Whether the map stores whole heads, and nothing else needs it before the attention.
static bool may_wait_for(const Group *map, const Group *attention, int64_t head) {
    int64_t inner = 1;
    for (int axis = 0; axis < map->place.shape.rank; axis++) {
        inner *= map->place.strides[axis] < head ? map->place.shape.dims[axis] : 1;
    }
    bool may = inner == head && !map->anchor && !map->is_dropped && !map->has_side_outputs &&
               !note_of(map->target)->layout;
    for (const Group *each = map->next; may && each != attention; each = each->next) {
        may = !must_precede(map, each);
    }
    return may;
}

// The map that appends the last of these keys or values, or NULL. They must show all heads of the
// cache in order, each to some neighbouring queries.
static Group *find_append(const Group *attention, Value input) {
    View view = view_dense(&input->shape);
    Value cache = resolve_views(input, &view);
    int last = view.shape.rank - 1;
    int64_t head = dim(cache, -1);
    bool is_whole = cache->primitive == PRIM_APPEND && !note_of(cache)->is_leaf &&
                    cache->attributes.axis == rank_of(cache) - 2 && view.offset == 0 &&
                    dim(cache->inputs[1], -2) == 1 && dim(input, -1) == head &&
                    dim(input, -2) == dim(cache->inputs[0], -2) + 1 && view.strides[last] == 1 &&
                    view.strides[last - 1] == head;
    int64_t heads = 1;
    for (int axis = last - 2; axis >= 0 && is_whole; axis--) {
        if (view.shape.dims[axis] > 1 && (view.strides[axis] != 0 || heads > 1)) {
            is_whole = view.strides[axis] == heads * dim(cache, -2) * head;
            heads *= view.shape.dims[axis];
        }
    }
    Group *append = is_whole ? note_of(cache)->writers : NULL;
    while (append && !append->is_shifted) {
        append = append->next_writer;
    }
    return append && append->value->count == heads * head && may_wait_for(append, attention, head)
               ? append
               : NULL;
}

// The map that computes the queries for this attention alone, or NULL.
static Group *find_query_map(const Group *attention, Value input) {
    View view = view_dense(&input->shape);
    Value queries = resolve_views(input, &view);
    const Note *note = note_of(queries);
    Group *map = note->writers;
    return map && !map->next_writer && !note->is_output && !note->reads->next_of_node &&
                   view_is_dense(&view) && map->value->count == input->count &&
                   queries->count == input->count && may_wait_for(map, attention, dim(input, -1))
               ? map
               : NULL;
}

static void adopt_maps(const Fusion *fusion, Group *attention) {
    const Value *inputs = attention->anchor->inputs;
    Group *key = find_append(attention, inputs[KEYS]);
    Group *value = find_append(attention, inputs[VALUES]);
    Group *query = find_query_map(attention, inputs[QUERY]);
    if (!key || !value || key == value ||
        key->value->count / dim(key->target, -1) != value->value->count / dim(value->target, -1)) {
        return;
    }
    Group *maps[] = {key, value, query};
    Load load = {.operands = attention->anchor->input_count};
    add_load(fusion, &load, attention);
    for (int at = 0; at < COUNT_OF(maps); at++) {
        add_load(fusion, &load, maps[at]);
    }
    load.buffer_count -= query != NULL;
    if (!fits(fusion, &load) || is_paged(fusion, key->target) || is_paged(fusion, value->target)) {
        return;
    }
    if (query) {
        note_of(query->target)->is_stored = false;
    }
    Group **end = &attention->sibling;
    for (int at = 0; at < COUNT_OF(maps) && maps[at]; at++) {
        maps[at]->is_dropped = true;
        *end = maps[at];
        end = &maps[at]->sibling;
    }
}

static bool is_step_attention(const Node *anchor) {
    return anchor && anchor->primitive == PRIM_ATTENTION &&
           anchor->attributes.attention.has_slack && dim(anchor->inputs[QUERY], -2) == 1;
}

void share_launches(Fusion *fusion) {
    if (!fusion->device->limits.shares_launches || fusion->graph->skips_passes) {
        return;
    }
    for (Group *group = fusion->groups; group; group = group->next) {
        if (is_step_attention(group->anchor)) {
            adopt_maps(fusion, group);
        }
    }
    Group *waiting[LONGEST_WAIT] = {0};
    int position = 0;
    for (Group *group = fusion->groups; group; group = group->next) {
        if (!group->is_dropped) {
            share_with_earlier(fusion, group, waiting);
            waiting[position++ % LONGEST_WAIT] = may_share(group) ? group : NULL;
        }
    }
}
