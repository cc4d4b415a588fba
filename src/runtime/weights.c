// The folded, packed and uploaded forms of weights, shared by all of a session's plans.
#include "runtime/session.h"

struct Weight {
    Hash key;
    Context *context;
    Memory *memory;
    bool is_borrowed; // the model's own bytes
    size_t bytes;
    int plans;
    // Of one that stands for a weight in each turn.
    LIST(Weight *) turns;
    Memory **memories;
    Arena arena;
};

static Status fill(Weight *weight, Evaluator *evaluator, Value node) {
    const Provider *provider = weight->context->provider;
    bool is_stored = node->primitive == PRIM_CONSTANT && node->data;
    if (provider->is_host && is_stored && (uintptr_t)node->data % type_bytes(node->type, 1) == 0) {
        weight->memory = (Memory *)node->data;
        weight->is_borrowed = true;
        return TENON_OK;
    }
    void *computed = NULL;
    Status status = TENON_OK;
    if (provider->is_host || !is_stored) {
        computed = memory_allocate(weight->bytes);
        status = computed ? evaluate(evaluator, node, computed) : fail_memory();
    }
    if (status == TENON_OK && provider->is_host) {
        weight->memory = computed;
        computed = NULL;
    } else if (status == TENON_OK) {
        status = provider->memory_create(weight->context->device, weight->bytes,
                                         computed ? computed : node->data, &weight->memory);
    }
    memory_free(computed);
    if (node->is_mapped) {
        file_drop_pages(node->data, weight->bytes);
    }
    return status;
}

static void weight_free(Session *session, Weight *weight) {
    const Provider *provider = weight->context->provider;
    for (int turn = 0; turn < weight->turns.count; turn++) {
        weight_release(session, weight->turns.items[turn]);
    }
    arena_free(&weight->arena);
    if (weight->memory && !provider->is_host) {
        provider->memory_free(weight->context->device, weight->memory);
    } else if (!weight->is_borrowed) {
        memory_free(weight->memory);
    }
    memory_free(weight);
}

// ---- The turns of repeated layers

static bool refuse_reading(void *user, uint64_t offset, void *destination, size_t size) {
    (void)user;
    (void)offset;
    (void)destination;
    (void)size;
    return false;
}

Value weight_leaf(const Session *session, Graph *graph, int value, bool is_in_turns) {
    const OnnxTensor *stored = session->flat.values.items[value].initializer;
    if (!is_in_turns || !session->layers.is_turning[value]) {
        return graph_weight(graph, (uint64_t)value, stored->type, &stored->shape, stored->data,
                            stored->is_mapped, stored->source);
    }
    Source *source = graph_allocate(graph, 1, sizeof *source);
    if (source) {
        *source = (Source){"of each layer", refuse_reading, NULL, (uint64_t)value};
    }
    return graph_weight(graph, ~(uint64_t)value, stored->type, &stored->shape, NULL, false, source);
}

static bool has_data(const Node *node, const void *user) {
    (void)user;
    return node->data != NULL;
}

// The same expression of a turn's initializers. Each node's note is its counterpart.
static Value in_turn(const Session *session, const Values *sorted, int turn) {
    Value twin = NULL;
    for (int at = 0; at < sorted->count; at++) {
        Node *node = sorted->items[at];
        Graph *graph = node->graph;
        Value *inputs = graph_allocate(graph, node->input_count, sizeof(Value));
        bool differs = false;
        for (int index = 0; inputs && index < node->input_count && !node->data; index++) {
            inputs[index] = node->inputs[index]->note;
            differs = differs || inputs[index] != node->inputs[index];
        }
        if (node->source && node->source->read == refuse_reading) {
            twin =
                weight_leaf(session, graph,
                            layers_value(&session->layers, (int)node->source->offset, turn), false);
        } else {
            twin = differs ? graph_node(graph, node->primitive, node->type, &node->shape, inputs,
                                        node->input_count, &node->attributes)
                           : node;
        }
        node->note = twin;
    }
    return twin;
}

static Status fill_turns(Session *session, Weight *weight, Evaluator *evaluator, Value node) {
    Values sorted = {0};
    TRY(graph_sort(node->graph, &node, 1, has_data, NULL, &sorted));
    weight->memories = ARENA_NEW(&weight->arena, Memory *, session->layers.turns);
    for (int turn = 0; turn < session->layers.turns && weight->memories; turn++) {
        Value twin = in_turn(session, &sorted, turn);
        Weight *own = NULL;
        TRY(node->graph->status);
        TRY(weight_acquire(session, weight->context, evaluator, twin, &own,
                           &weight->memories[turn]));
        if (!LIST_PUSH(&weight->arena, &weight->turns, own)) {
            weight_release(session, own);
            return fail_memory();
        }
    }
    return weight->memories ? TENON_OK : fail_memory();
}

// ---- The cache

static Status weight_make(Session *session, Weight made, Evaluator *evaluator, Value node,
                          bool turns, Weight **weight) {
    Weight *kept = memory_allocate(sizeof *kept);
    if (!kept) {
        return fail_memory();
    }
    *kept = made;
    Status status =
        turns ? fill_turns(session, kept, evaluator, node) : fill(kept, evaluator, node);
    if (status == TENON_OK) {
        mutex_lock(&session->mutex);
        status = table_put(&session->weights, kept->key, kept) ? TENON_OK : fail_memory();
        session->stats.weight_bytes += status == TENON_OK ? kept->bytes : 0;
        mutex_unlock(&session->mutex);
    }
    if (status != TENON_OK) {
        weight_free(session, kept);
        return status;
    }
    *weight = kept;
    return TENON_OK;
}

static Status acquire(Session *session, Context *context, Evaluator *evaluator, Value node,
                      bool turns, Weight **weight) {
    Hash key = node->hash;
    hash_word(&key, (uintptr_t)context + turns);
    mutex_lock(&session->mutex);
    *weight = table_find(&session->weights, key);
    uint64_t held_bytes = session->stats.weight_bytes;
    if (*weight) {
        (*weight)->plans++;
    }
    mutex_unlock(&session->mutex);
    Weight made = {
        .key = key, .context = context, .bytes = turns ? 0 : node_bytes(node), .plans = 1};
    if (*weight) {
        return TENON_OK;
    }
    TRY(budget_check_weights(&session->budget, held_bytes + made.bytes));
    return weight_make(session, made, evaluator, node, turns, weight);
}

Status weight_acquire(Session *session, Context *context, Evaluator *evaluator, Value node,
                      Weight **weight, Memory **memory) {
    TRY(acquire(session, context, evaluator, node, false, weight));
    *memory = (*weight)->memory;
    return TENON_OK;
}

Status weight_acquire_turns(Session *session, Context *context, Evaluator *evaluator, Value node,
                            Weight **weight, Memory *const **memories) {
    TRY(acquire(session, context, evaluator, node, true, weight));
    *memories = (*weight)->memories;
    return TENON_OK;
}

void weight_release(Session *session, Weight *weight) {
    mutex_lock(&session->mutex);
    bool is_last = --weight->plans == 0;
    if (is_last) {
        table_remove(&session->weights, weight->key);
        session->stats.weight_bytes -= weight->bytes;
    }
    mutex_unlock(&session->mutex);
    if (is_last) {
        weight_free(session, weight);
    }
}
