// What is known of a model before any shape is.
#include "runtime/script.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ops/signature.h"
#include "ops/table.h"

static Status find_extra_outputs(Script *script, const char *const *names, size_t count) {
    const OnnxModel *model = script->model;
    Table by_name = {0};
    Status status = TENON_OK;
    for (int value = 0; value < model->value_count && count && status == TENON_OK; value++) {
        Hash key = {0};
        hash_string(&key, model->values[value].name);
        int producer = script->values.items[value].producer;
        if (producer != NO_NODE && !script->nodes.items[producer].is_nested &&
            !script->values.items[value].is_carried &&
            !table_put(&by_name, key, &script->values.items[value])) {
            status = fail_memory();
        }
    }
    for (size_t index = 0; index < count && status == TENON_OK; index++) {
        Hash key = {0};
        const char *name = names[index] ? names[index] : "";
        hash_string(&key, name);
        const ScriptValue *value = table_find(&by_name, key);
        if (value) {
            script->results[script->result_count++] = (int)(value - script->values.items);
        } else {
            status = fail(TENON_ERROR_ARGUMENT, "no node has an output named \"%s\"", name);
        }
    }
    table_free(&by_name);
    return status;
}

static bool is_static(const Script *script, int value) {
    const ScriptValue *known = value == NO_VALUE ? NULL : &script->values.items[value];
    return !known || known->initializer ||
           (known->producer != NO_NODE && script->nodes.items[known->producer].is_static);
}

static void find_producers(Script *script) {
    for (int value = 0; value < script->values.count; value++) {
        script->values.items[value].producer = NO_NODE;
        script->values.items[value].last_use = NO_NODE;
    }
    for (int index = 0; index < script->nodes.count; index++) {
        ScriptNode *node = &script->nodes.items[index];
        node->is_used = node->is_step;
        node->is_static = !node->is_step;
        for (int at = 0; at < node->onnx->input_count; at++) {
            node->is_static = node->is_static && is_static(script, node->onnx->inputs[at]);
        }
        for (int at = 0; at < node->onnx->output_count; at++) {
            int value = node->onnx->outputs[at];
            if (value != NO_VALUE && script->values.items[value].producer == NO_NODE) {
                script->values.items[value].producer = index;
            }
        }
    }
}

static void note_use(Script *script, int value, int node) {
    if (value != NO_VALUE && script->values.items[value].last_use == NO_NODE) {
        script->values.items[value].last_use = node;
        if (script->values.items[value].producer != NO_NODE) {
            script->nodes.items[script->values.items[value].producer].is_used = true;
        }
    }
}

// Given the last step of a node with subgraphs, once the nodes after it have noted their uses. All
// of its parts have its number or a later one.
static void drop_if_unused(Script *script, int last) {
    ScriptNode *nodes = script->nodes.items;
    int first = last + 1;
    while (first > 0 && nodes[first - 1].number >= nodes[last].number) {
        const OnnxNode *onnx = nodes[--first].onnx;
        for (int at = 0; at < onnx->output_count; at++) {
            int value = onnx->outputs[at];
            if (value != NO_VALUE && script->values.items[value].last_use != NO_NODE) {
                return;
            }
        }
    }
    for (int index = first; index <= last; index++) {
        nodes[index].is_used = false;
    }
}

static void find_uses(Script *script) {
    for (int index = 0; index < script->result_count; index++) {
        note_use(script, script->results[index], script->nodes.count);
    }
    for (int index = script->nodes.count - 1; index >= 0; index--) {
        const ScriptNode *node = &script->nodes.items[index];
        if (node->is_step && script->numbered.items[node->number] == index) {
            drop_if_unused(script, index);
        }
        for (int at = 0; at < node->onnx->input_count && node->is_used; at++) {
            note_use(script, node->onnx->inputs[at], index);
        }
    }
}

// What a loop reads from before it lives until its last turn is over.
static void stretch_lives(Script *script) {
    for (int end = 0; end < script->nodes.count; end++) {
        const ScriptNode *next = &script->nodes.items[end];
        bool ends_loop = next->action == ACTION_NEXT && next->is_used;
        for (int index = next->target; ends_loop && index <= end; index++) {
            const OnnxNode *onnx = script->nodes.items[index].onnx;
            for (int at = 0; at < onnx->input_count; at++) {
                ScriptValue *value =
                    onnx->inputs[at] == NO_VALUE ? NULL : &script->values.items[onnx->inputs[at]];
                if (value && value->producer < next->target && value->last_use != NO_NODE &&
                    value->last_use < end) {
                    value->last_use = end;
                }
            }
        }
    }
}

static Status check_operators(const Script *script) {
    Table listed = {0};
    Text list = {0};
    for (int index = 0; index < script->nodes.count; index++) {
        const ScriptNode *node = &script->nodes.items[index];
        const OnnxNode *onnx = node->onnx;
        if (!node->is_used || node->is_step || node->lower) {
            continue;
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
    return *node->domain ? NEWEST_MICROSOFT_OPSET : NEWEST_OPSET;
}

int script_opset(const Script *script, const OnnxNode *node) {
    bool is_assumed = script->assumed_opset && node->opset > newest_opset(node);
    return is_assumed ? (int)min_i64(script->assumed_opset, newest_opset(node)) : node->opset;
}

static Status check_node(const Script *script, const ScriptNode *node) {
    OnnxNode source = *node->source;
    source.opset = node->onnx->opset;
    if (source.opset > newest_opset(&source)) {
        return fail(TENON_ERROR_UNSUPPORTED,
                    "opset %d%s%s is later than %d, the newest that Tenon knows (export the model "
                    "for an earlier one, or say which opset to assume)",
                    source.opset, *source.domain ? " of " : "", source.domain,
                    newest_opset(&source));
    }
    return signature_check(node->signature, script->model, &source);
}

// The last step of a node with subgraphs stands for all of its steps.
static Status check_nodes(const Script *script) {
    for (int number = 0; number < script->numbered.count; number++) {
        int index = script->numbered.items[number];
        const ScriptNode *node = &script->nodes.items[index];
        Status status = node->is_used && node->signature ? check_node(script, node) : TENON_OK;
        if (status != TENON_OK) {
            script_blame(script, index);
            return status;
        }
    }
    return TENON_OK;
}

Status script_make(Script *script, const OnnxModel *model, const tenon_session_options *options,
                   Arena *arena) {
    const OnnxGraph *graph = &model->graph;
    size_t extra_count = options->extra_output_count;
    if (options->assumed_opset < 0 || options->assumed_opset > NEWEST_OPSET) {
        return fail(TENON_ERROR_ARGUMENT, "the opset to assume is %d, but Tenon knows 1 to %d",
                    options->assumed_opset, NEWEST_OPSET);
    }
    *script = (Script){.model = model,
                       .values = {ARENA_NEW(arena, ScriptValue, model->value_count),
                                  model->value_count, model->value_count},
                       .results = ARENA_NEW(arena, int, (size_t)graph->output_count + extra_count),
                       .result_count = graph->output_count,
                       .assumed_opset = options->assumed_opset,
                       .draws = NO_VALUE};
    if (!script->values.items || !script->results) {
        return fail_memory();
    }
    for (int value = 0; value < model->value_count; value++) {
        script->values.items[value] = (ScriptValue){.initializer = model->values[value].initializer,
                                                    .type = model->values[value].type};
    }
    memcpy(script->results, graph->outputs, (size_t)graph->output_count * sizeof(int));
    TRY(script_flatten(script, arena));
    find_producers(script);
    TRY(find_extra_outputs(script, options->extra_outputs, extra_count));
    find_uses(script);
    stretch_lives(script);
    TRY(check_operators(script));
    return check_nodes(script);
}

NodeLabel script_label(const Script *script, int node) {
    const ScriptNode *labelled = &script->nodes.items[node];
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

void script_blame(const Script *script, int node) {
    if (node != NO_NODE) {
        error_prefix("%s", script_label(script, node).text);
    }
}
