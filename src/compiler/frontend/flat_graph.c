// What is known of a model before any shape is.
#include "compiler/frontend/flat_graph.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ops/signature.h"
#include "ops/table.h"

static Status find_extra_outputs(FlatGraph *flat, const char *const *names, size_t count) {
    const OnnxModel *model = flat->model;
    Table by_name = {0};
    Status status = TENON_OK;
    for (int value = 0; value < model->value_count && count && status == TENON_OK; value++) {
        Hash key = {0};
        hash_string(&key, model->values[value].name);
        int producer = flat->values.items[value].producer;
        if (producer != NO_NODE && !flat->nodes.items[producer].is_nested &&
            !flat->values.items[value].is_carried &&
            !table_put(&by_name, key, &flat->values.items[value])) {
            status = fail_memory();
        }
    }
    for (size_t index = 0; index < count && status == TENON_OK; index++) {
        Hash key = {0};
        const char *name = names[index] ? names[index] : "";
        hash_string(&key, name);
        const FlatValue *value = table_find(&by_name, key);
        if (value) {
            flat->results[flat->result_count++] = (int)(value - flat->values.items);
        } else {
            status = fail(TENON_ERROR_ARGUMENT, "no node has an output named \"%s\"", name);
        }
    }
    table_free(&by_name);
    return status;
}

static bool is_constant(const FlatGraph *flat, int value) {
    return value == NO_VALUE || flat->values.items[value].initializer ||
           flat_value_is_static(flat, value);
}

bool node_reads_a_count(const FlatNode *node) {
    return lowering_reads_a_count(node->lower) || node->lower == lower_unique ||
           node->lower == lower_non_max_suppression;
}

// A static node can read nothing back, which a count of an overridden initializer needs.
static void find_producers(FlatGraph *flat) {
    for (int value = 0; value < flat->values.count; value++) {
        flat->values.items[value].producer = NO_NODE;
        flat->values.items[value].last_use = NO_NODE;
    }
    for (int index = 0; index < flat->nodes.count; index++) {
        FlatNode *node = &flat->nodes.items[index];
        if (node->partial != NO_VALUE) {
            flat->values.items[node->partial] = (FlatValue){.producer = index, .last_use = index};
        }
        node->is_used = node->is_step;
        node->is_static = !node->is_step && node->action == ACTION_LOWER &&
                          !(flat->model->graph.overridable_count > 0 && node_reads_a_count(node));
        for (int at = 0; at < node->onnx->input_count; at++) {
            node->is_static = node->is_static && is_constant(flat, node->onnx->inputs[at]);
        }
        for (int at = 0; at < node->onnx->output_count; at++) {
            int value = node->onnx->outputs[at];
            if (value != NO_VALUE && flat->values.items[value].producer == NO_NODE) {
                flat->values.items[value].producer = index;
                node->is_static = node->is_static && !flat->values.items[value].is_stored;
            }
        }
    }
}

static void note_use(FlatGraph *flat, int value, int node) {
    if (value != NO_VALUE && flat->values.items[value].last_use == NO_NODE) {
        flat->values.items[value].last_use = node;
        if (flat->values.items[value].producer != NO_NODE) {
            flat->nodes.items[flat->values.items[value].producer].is_used = true;
        }
    }
}

// Given the last step of a node with subgraphs, once the nodes after it have noted their uses. All
// of its parts have its number or a later one.
static void drop_if_unused(FlatGraph *flat, int last) {
    FlatNode *nodes = flat->nodes.items;
    int first = last + 1;
    while (first > 0 && nodes[first - 1].number >= nodes[last].number) {
        const OnnxNode *onnx = nodes[--first].onnx;
        for (int at = 0; at < onnx->output_count; at++) {
            int value = onnx->outputs[at];
            if (value != NO_VALUE && flat->values.items[value].last_use != NO_NODE) {
                return;
            }
        }
    }
    for (int index = first; index <= last; index++) {
        nodes[index].is_used = false;
    }
}

static void find_uses(FlatGraph *flat) {
    for (int index = 0; index < flat->result_count; index++) {
        note_use(flat, flat->results[index], flat->nodes.count);
    }
    for (int index = flat->nodes.count - 1; index >= 0; index--) {
        const FlatNode *node = &flat->nodes.items[index];
        if (node->is_step && flat->numbered.items[node->number] == index) {
            drop_if_unused(flat, index);
        }
        for (int at = 0; at < node->onnx->input_count && node->is_used; at++) {
            note_use(flat, node->onnx->inputs[at], index);
        }
    }
}

// A value that is made before a loop and read in it lives until the last iteration is over.
static void extend_lives_over_loops(FlatGraph *flat) {
    for (int end = 0; end < flat->nodes.count; end++) {
        const FlatNode *next = &flat->nodes.items[end];
        bool ends_loop = next->action == ACTION_NEXT && next->is_used;
        for (int index = next->target; ends_loop && index <= end; index++) {
            const OnnxNode *onnx = flat->nodes.items[index].onnx;
            for (int at = 0; at < onnx->input_count; at++) {
                FlatValue *value =
                    onnx->inputs[at] == NO_VALUE ? NULL : &flat->values.items[onnx->inputs[at]];
                if (value && value->producer < next->target && value->last_use != NO_NODE &&
                    value->last_use < end) {
                    value->last_use = end;
                }
            }
        }
    }
}

static Status check_operators(const FlatGraph *flat) {
    Table listed = {0};
    Text list = {0};
    for (int index = 0; index < flat->nodes.count; index++) {
        const FlatNode *node = &flat->nodes.items[index];
        const OnnxNode *onnx = node->onnx;
        if (!node->is_used || node->is_step || node->lower || node->compute) {
            continue;
        }
        if (strcmp(onnx->domain, "com.microsoft.nchwc") == 0) {
            text_free(&list);
            table_free(&listed);
            return fail(TENON_ERROR_UNSUPPORTED,
                        "ONNX Runtime optimised this file for one processor (com.microsoft.nchwc); "
                        "use the original, or one saved at the level ORT_ENABLE_EXTENDED");
        }
        Hash key = {0};
        hash_string(&key, onnx->domain);
        hash_string(&key, onnx->op_type);
        if (!table_find(&listed, key)) {
            text_print(&list, "%s%s%s%s", listed.count ? ", " : "", onnx->domain,
                       *onnx->domain ? "." : "", onnx->op_type);
            const Operator *later = operator_find(onnx->domain, onnx->op_type);
            if (later) {
                text_print(&list, " (before opset %d)", later->since);
            }
            list.failed = list.failed || !table_put(&listed, key, (void *)node);
        }
    }
    Status status = list.failed ? fail_memory() : TENON_OK;
    if (status == TENON_OK && listed.count) {
        status = fail(TENON_ERROR_UNSUPPORTED, "unsupported operator%s: %s",
                      listed.count > 1 ? "s" : "", text_string(&list));
    }
    text_free(&list);
    table_free(&listed);
    return status;
}

static int newest_opset(const OnnxNode *node) {
    return !*node->domain                  ? NEWEST_OPSET
           : strcmp(node->domain, ML) == 0 ? NEWEST_ML_OPSET
                                           : NEWEST_OTHER_OPSET;
}

int flat_graph_opset(const FlatGraph *flat, const OnnxNode *node) {
    bool is_assumed = flat->assumed_opset && node->opset > newest_opset(node);
    return is_assumed ? (int)min_i64(flat->assumed_opset, newest_opset(node)) : node->opset;
}

static Status check_node(const FlatGraph *flat, const FlatNode *node) {
    OnnxNode source = *node->source;
    source.opset = node->onnx->opset;
    if (source.opset > newest_opset(&source)) {
        return fail(TENON_ERROR_UNSUPPORTED,
                    "opset %d%s%s is later than %d, the newest that Tenon knows (export the model "
                    "for an earlier one, or say which opset to assume)",
                    source.opset, *source.domain ? " of " : "", source.domain,
                    newest_opset(&source));
    }
    return signature_check(node->signature, flat->model, &source);
}

// The last step of a node with subgraphs stands for all of its steps.
static Status check_nodes(const FlatGraph *flat) {
    for (int number = 0; number < flat->numbered.count; number++) {
        int index = flat->numbered.items[number];
        const FlatNode *node = &flat->nodes.items[index];
        Status status = node->is_used && node->signature ? check_node(flat, node) : TENON_OK;
        if (status != TENON_OK) {
            flat_graph_blame(flat, index);
            return status;
        }
    }
    return TENON_OK;
}

Status flat_graph_make(FlatGraph *flat, OnnxModel *model, const tenon_session_options *options,
                       Arena *arena) {
    const OnnxGraph *graph = &model->graph;
    size_t extra_count = options->extra_output_count;
    if (options->assumed_opset < 0 || options->assumed_opset > NEWEST_OPSET) {
        return fail(TENON_ERROR_ARGUMENT, "the opset to assume is %d, but Tenon knows 1 to %d",
                    options->assumed_opset, NEWEST_OPSET);
    }
    if (options->precision && options->precision != TENON_FLOAT32 &&
        options->precision != TENON_FLOAT16) {
        return fail(TENON_ERROR_ARGUMENT, "the precision must be float32 or float16");
    }
    *flat = (FlatGraph){.model = model,
                        .values = {ARENA_NEW(arena, FlatValue, model->value_count),
                                   model->value_count, model->value_count},
                        .results = ARENA_NEW(arena, int, (size_t)graph->output_count + extra_count),
                        .result_count = graph->output_count,
                        .assumed_opset = options->assumed_opset,
                        .seed = options->seed,
                        .rounds_operands = options->precision == TENON_FLOAT16,
                        .draws = NO_VALUE};
    if (!flat->values.items || !flat->results) {
        return fail_memory();
    }
    for (int value = 0; value < model->value_count; value++) {
        const OnnxTensor *stored = model->values[value].initializer;
        const OnnxType *declared = model->values[value].type;
        Type type = stored ? stored->type : declared ? declared->type : TENON_UNDEFINED;
        flat->values.items[value] =
            (FlatValue){.initializer = stored, .type = declared, .is_string = type == TENON_STRING};
    }
    memcpy(flat->results, graph->outputs, (size_t)graph->output_count * sizeof(int));
    TRY(flat_graph_flatten(flat, arena));
    find_producers(flat);
    TRY(find_extra_outputs(flat, options->extra_outputs, extra_count));
    find_uses(flat);
    extend_lives_over_loops(flat);
    TRY(check_operators(flat));
    TRY(check_nodes(flat));
    return flat_graph_prepare(flat, &(Load){arena, &model->strings});
}

NodeLabel flat_graph_label(const FlatGraph *flat, int node) {
    const FlatNode *labelled = &flat->nodes.items[node];
    const OnnxNode *onnx = labelled->onnx;
    NodeLabel label;
    if (*onnx->name) {
        (void)snprintf(label.text, sizeof label.text, "node \"%.240s\" (%.64s)", onnx->name,
                       onnx->op_type);
    } else {
        (void)snprintf(label.text, sizeof label.text, "node %d (%.64s)", labelled->number,
                       onnx->op_type);
    }
    return label;
}

void flat_graph_blame(const FlatGraph *flat, int node) {
    if (node != NO_NODE) {
        error_prefix("%s", flat_graph_label(flat, node).text);
    }
}
