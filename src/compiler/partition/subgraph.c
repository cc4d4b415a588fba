// Cuts a subgraph of lowered nodes out as a part of the model, with its inputs, outputs and
// weights.
#include <string.h>

#include "compiler/partition/delegate.h"

typedef struct Cutter {
    Subgraph *subgraph;
    const FlatGraph *flat;
    Arena *arena;
    bool *is_inside; // by node
    bool *is_needed; // by value
} Cutter;

static bool add_value(const Cutter *cutter, PartValues *values, int value, const void *data) {
    const Node *node = cutter->subgraph->segment->values[value];
    const OnnxModel *model = cutter->flat->model;
    const char *name = value < model->value_count ? model->values[value].name : "";
    return LIST_PUSH(cutter->arena, values,
                     (PartValue){value, name, node->type, node->shape, data});
}

static bool is_quantiser(const OnnxNode *node) {
    return strcmp(node->op_type, "DequantizeLinear") == 0 ||
           strcmp(node->op_type, "QuantizeLinear") == 0;
}

static int producer_of(const FlatGraph *flat, int value) {
    return value == NO_VALUE ? NO_NODE : flat->values.items[value].producer;
}

// The host folds static nodes into weights, but not from a quantiser on: the delegate chooses its
// kernels by those, and the weights stay narrow.
static bool stays_a_node(const Cutter *cutter, int index) {
    const OnnxNode *onnx = cutter->flat->nodes.items[index].onnx;
    bool stays = is_quantiser(onnx);
    for (int at = 0; at < onnx->input_count && !stays; at++) {
        int producer = producer_of(cutter->flat, onnx->inputs[at]);
        stays = producer != NO_NODE && cutter->is_inside[producer];
    }
    return stays && cutter->subgraph->compiler->verdicts[index].choice == CHOICE_DELEGATED;
}

static Status find_outputs(const Cutter *cutter, int start, int end) {
    const Segment *segment = cutter->subgraph->segment;
    for (int at = 0; at < segment->lowered.count; at++) {
        int index = segment->lowered.items[at];
        const FlatNode *node = &cutter->flat->nodes.items[index];
        cutter->is_inside[index] =
            node->is_static ? stays_a_node(cutter, index) : index >= start && index < end;
        for (int port = 0; port < node->onnx->output_count; port++) {
            int value = node->onnx->outputs[port];
            if (node->is_static || !cutter->is_inside[index] || value == NO_VALUE ||
                cutter->flat->values.items[value].last_use < end ||
                is_known_result(segment->values[value])) {
                continue;
            }
            cutter->is_needed[value] = true;
            if (!add_value(cutter, &cutter->subgraph->part.outputs, value, NULL)) {
                return fail_memory();
            }
        }
    }
    return TENON_OK;
}

// Leaves out the nodes on which no output depends.
static void find_needs(const Cutter *cutter) {
    const Segment *segment = cutter->subgraph->segment;
    for (int at = segment->lowered.count - 1; at >= 0; at--) {
        int index = segment->lowered.items[at];
        const OnnxNode *onnx = cutter->flat->nodes.items[index].onnx;
        bool is_needed = false;
        for (int port = 0; port < onnx->output_count; port++) {
            is_needed |= onnx->outputs[port] != NO_VALUE && cutter->is_needed[onnx->outputs[port]];
        }
        cutter->is_inside[index] &= is_needed;
        for (int port = 0; port < onnx->input_count && cutter->is_inside[index]; port++) {
            if (onnx->inputs[port] != NO_VALUE) {
                cutter->is_needed[onnx->inputs[port]] = true;
            }
        }
    }
}

// An input has elements if the plan is tied to them, or would be if the subgraph were its segment.
Status known_elements(Segment *segment, int value, int64_t most, const void **data) {
    Value node = segment->values[value];
    *data = NULL;
    if (node->count == 0 || node->count > most) {
        return TENON_OK;
    }
    if (node->primitive == PRIM_INPUT) {
        *data = segment->plan->registers.items[node->attributes.input].guard;
    } else if (node->is_constant) {
        TRY(evaluate_in_place(&segment->evaluator, node));
        *data = node->data;
    }
    return TENON_OK;
}

static Status add_leaf(const Cutter *cutter, int value) {
    OnnxPart *part = &cutter->subgraph->part;
    int producer = producer_of(cutter->flat, value);
    if (value == NO_VALUE || !cutter->is_needed[value] ||
        (producer != NO_NODE && cutter->is_inside[producer])) {
        return TENON_OK;
    }
    cutter->is_needed[value] = false;
    bool is_weight =
        cutter->flat->values.items[value].initializer || flat_value_is_static(cutter->flat, value);
    const void *data = NULL;
    TRY(is_weight ? TENON_OK
                  : known_elements(cutter->subgraph->segment, value, SMALL_VALUE, &data));
    return add_value(cutter, is_weight ? &part->weights : &part->inputs, value, data)
               ? TENON_OK
               : fail_memory();
}

static Status list_nodes(const Cutter *cutter) {
    Subgraph *subgraph = cutter->subgraph;
    for (int at = 0; at < subgraph->segment->lowered.count; at++) {
        int index = subgraph->segment->lowered.items[at];
        const OnnxNode *onnx = cutter->flat->nodes.items[index].onnx;
        if (!cutter->is_inside[index]) {
            continue;
        }
        if (!LIST_PUSH(cutter->arena, &subgraph->part.nodes, onnx) ||
            !LIST_PUSH(cutter->arena, &subgraph->places, index)) {
            return fail_memory();
        }
        for (int port = 0; port < onnx->input_count; port++) {
            TRY(add_leaf(cutter, onnx->inputs[port]));
        }
        for (int port = 0; port < onnx->output_count; port++) {
            int value = onnx->outputs[port];
            if (value != NO_VALUE && subgraph->segment->values[value] &&
                !add_value(cutter, &subgraph->part.results, value, NULL)) {
                return fail_memory();
            }
        }
    }
    return TENON_OK;
}

static Status load_weights(void *user) {
    Subgraph *subgraph = user;
    for (int at = 0; at < subgraph->part.weights.count; at++) {
        PartValue *weight = &subgraph->part.weights.items[at];
        Value node = subgraph->segment->values[weight->value];
        TRY(node->count ? evaluate_in_place(&subgraph->segment->evaluator, node) : TENON_OK);
        weight->data = node->data;
    }
    return TENON_OK;
}

static void refuse(void *user, int node, const char *reason) {
    Subgraph *subgraph = user;
    Status status = delegate_decline(subgraph->compiler, subgraph->places.items[node], reason);
    subgraph->status = subgraph->status == TENON_OK ? status : subgraph->status;
    subgraph->refusals++;
}

Status subgraph_cut(Subgraph *subgraph, Compiler *compiler, Segment *segment, int start, int end) {
    const FlatGraph *flat = compiler->flat;
    *subgraph = (Subgraph){.part = {.scope = compiler,
                                    .load_weights = load_weights,
                                    .refuse = refuse,
                                    .user = subgraph},
                           .compiler = compiler,
                           .segment = segment};
    Cutter cutter = {subgraph, flat, &segment->graph.arena,
                     graph_allocate(&segment->graph, flat->nodes.count, sizeof(bool)),
                     graph_allocate(&segment->graph, flat->values.count, sizeof(bool))};
    TRY(segment->graph.status);
    TRY(find_outputs(&cutter, start, end));
    find_needs(&cutter);
    return list_nodes(&cutter);
}
