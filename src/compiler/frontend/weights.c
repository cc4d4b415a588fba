// A model's initializers as primitives, and their memory in a schedule.
#include "compiler/frontend/weights.h"

static bool refuse_reading(void *user, uint64_t offset, void *destination, size_t size) {
    (void)user;
    (void)offset;
    (void)destination;
    (void)size;
    return false;
}

Value weight_leaf(const Compiler *compiler, Graph *graph, int value, bool is_shared) {
    const OnnxTensor *stored = compiler->flat->values.items[value].initializer;
    if (!is_shared || !compiler->layers.differs[value]) {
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

// The same expression of a layer's initializers. Each node's note is its counterpart.
static Value in_layer(const Compiler *compiler, const Values *sorted, int layer) {
    Value counterpart = NULL;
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
            counterpart = weight_leaf(
                compiler, graph, layers_value(&compiler->layers, (int)node->source->offset, layer),
                false);
        } else {
            counterpart = differs ? graph_node(graph, node->primitive, node->type, &node->shape,
                                               inputs, node->input_count, &node->attributes)
                                  : node;
        }
        node->note = counterpart;
    }
    return counterpart;
}

static Status gather_layers(Segment *segment, int device, Value node, Memory **memories) {
    const Compiler *compiler = segment->compiler;
    const WeightStore *store = &compiler->weights;
    Values sorted = {0};
    TRY(graph_sort(node->graph, &node, 1, has_data, NULL, &sorted));
    for (int layer = 0; layer < compiler->layers.count; layer++) {
        Value own = in_layer(compiler, &sorted, layer);
        TRY(node->graph->status);
        TRY(store->get(store->user, device, &segment->evaluator, own, &memories[layer]));
    }
    return TENON_OK;
}

Status weight_bind(Segment *segment, int device, Value node, Buffer *buffer) {
    Compiler *compiler = segment->compiler;
    const WeightStore *store = &compiler->weights;
    if (!segment->plan->piece.is_layer) {
        return store->get(store->user, device, &segment->evaluator, node, &buffer->memory);
    }
    Hash key = node->hash;
    hash_word(&key, (uint64_t)device);
    Memory **memories = table_find(&compiler->layer_weights, key);
    if (!memories) {
        memories = ARENA_NEW(&compiler->arena, Memory *, compiler->layers.count);
        TRY(memories ? gather_layers(segment, device, node, memories) : fail_memory());
        TRY(table_put(&compiler->layer_weights, key, (void *)memories) ? TENON_OK : fail_memory());
    }
    buffer->by_layer = memories;
    return TENON_OK;
}
