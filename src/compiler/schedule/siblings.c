// Lets maps that do not depend on each other share one launch, such as the copies of a concat, or
// RoPE on the queries and on the keys. An earlier map waits for a later one.
#include "compiler/schedule/fusion.h"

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
        load->steps += group->epilogue.steps;
        load->operands += group->epilogue.operands + 1 + group->is_shifted;
        load->has_checks |= group->has_checks;
    }
}

static bool fit_together(const Fusion *fusion, const Group *earlier, const Group *later) {
    Load load = {0};
    add_load(fusion, &load, earlier);
    add_load(fusion, &load, later);
    return load.siblings <= MAX_SIBLINGS &&
           load.buffer_count + load.has_checks <= fusion->device->limits.operands + 1 &&
           load.steps <= 2 * MAX_STEPS && load.operands <= 2 * MAX_OPERANDS;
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

void share_launches(Fusion *fusion) {
    const Limits *limits = &fusion->device->limits;
    Group *waiting[LONGEST_WAIT] = {0};
    int position = 0;
    for (Group *group = fusion->groups;
         group && limits->shares_launches && !fusion->graph->skips_passes; group = group->next) {
        if (!group->is_dropped) {
            share_with_earlier(fusion, group, waiting);
            waiting[position++ % LONGEST_WAIT] = may_share(group) ? group : NULL;
        }
    }
}
