// The folded, packed and uploaded forms of weights. They belong to the session, so no new plan
// packs or uploads one again.
#include "runtime/session.h"

typedef struct Weight {
    Context *context;
    Memory *memory;
    bool is_borrowed; // the model's own bytes
    size_t bytes;
} Weight;

static Status fill(Weight *weight, Evaluator *evaluator, Value node) {
    const Provider *provider = weight->context->provider;
    bool is_stored = node->primitive == PRIM_CONSTANT && node->data;
    if (provider->is_host && is_stored && !node->is_copied &&
        (uintptr_t)node->data % type_bytes(node->type, 1) == 0) {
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
        status = provider->memory->create(weight->context->device, weight->bytes,
                                          computed ? computed : node->data, &weight->memory);
    }
    memory_free(computed);
    if (node->is_mapped) {
        file_drop_pages(node->data, weight->bytes);
    }
    return status;
}

static void weight_free(Weight *weight) {
    const Provider *provider = weight->context->provider;
    if (weight->memory && !provider->is_host) {
        provider->memory->free(weight->context->device, weight->memory);
    } else if (!weight->is_borrowed) {
        memory_free(weight->memory);
    }
    memory_free(weight);
}

// Only the thread that plans adds weights, so it needs the lock only to change the table.
static Status weight_get(void *user, int device, Evaluator *evaluator, Value node,
                         Memory **memory) {
    Session *session = user;
    Weights *weights = &session->weights;
    Hash key = node->hash;
    hash_word(&key, (uint64_t)device);
    Weight *weight = table_find(&weights->table, key);
    if (weight) {
        *memory = weight->memory;
        return TENON_OK;
    }
    TRY(budget_check_weights(&session->budget, weights->bytes + node_bytes(node)));
    weight = memory_allocate(sizeof *weight);
    if (!weight) {
        return fail_memory();
    }
    *weight = (Weight){.context = session->contexts.items[device], .bytes = node_bytes(node)};
    Status status = fill(weight, evaluator, node);
    if (status == TENON_OK) {
        mutex_lock(&session->mutex);
        status = table_put(&weights->table, key, weight) ? TENON_OK : fail_memory();
        weights->bytes += status == TENON_OK ? weight->bytes : 0;
        mutex_unlock(&session->mutex);
    }
    *memory = weight->memory;
    if (status != TENON_OK) {
        weight_free(weight);
    }
    return status;
}

WeightStore weights_store(Session *session) {
    return (WeightStore){weight_get, session};
}

void weights_free(Weights *weights) {
    for (size_t at = 0; at < weights->table.capacity; at++) {
        if (weights->table.entries[at].value) {
            weight_free(weights->table.entries[at].value);
        }
    }
    table_free(&weights->table);
}
