// A graph: its initializers, inputs, outputs and declared types.
#include "onnx/reader.h"

bool nesting_enter(Reader *reader) {
    if (reader->depth == MAX_NESTING) {
        unsupported(reader,
                    "subgraphs and function calls are nested more than %d deep, or a function "
                    "calls itself",
                    MAX_NESTING);
        return false;
    }
    reader->depth++;
    return true;
}

typedef struct Replacement {
    const OnnxTensor *tensor;
    bool is_used;
} Replacement;

static Hash replacement_key(const Reader *reader, size_t index) {
    return name_key(SPACE_REPLACEMENT, 0, bytes_of(reader->source->replacements[index].name));
}

static void list_replacements(Reader *reader) {
    for (size_t at = 0; at < reader->source->replacement_count; at++) {
        Replacement given = {reader->source->replacements[at].initializer, false};
        name_put(reader, replacement_key(reader, at), &given, sizeof given);
    }
}

static void check_replacements(Reader *reader) {
    for (size_t at = 0; at < reader->source->replacement_count && reader_ok(reader); at++) {
        const Replacement *given = name_find(reader, replacement_key(reader, at));
        if (!given->is_used) {
            wire_fail(&reader->wire, TENON_ERROR_ARGUMENT,
                      "the graph has no dense initializer \"%.*s\" to replace", QUOTED_LENGTH,
                      reader->source->replacements[at].name);
        }
    }
}

static void read_initializers(Reader *reader, const Scope *scope, Bytes message, int field) {
    Wire *wire = &reader->wire;
    bool is_sparse = field == GRAPH_SPARSE_INITIALIZER;
    for (Items items = wire_items(wire, message, field); wire_next(&items);) {
        Bytes named = is_sparse ? wire_bytes(wire, items.item, SPARSE_VALUES) : items.item;
        Bytes name = wire_bytes(wire, named, TENSOR_NAME);
        int value = initializer_define(reader, scope, name, is_sparse);
        if (value == NO_VALUE) {
            continue;
        }
        Replacement *given = scope->outer || is_sparse
                                 ? NULL
                                 : name_find(reader, name_key(SPACE_REPLACEMENT, 0, name));
        reader->values.items[value].initializer =
            is_sparse ? sparse_tensor_read(reader, items.item)
            : given   ? tensor_replace(reader, items.item, given->tensor)
                      : tensor_read(reader, items.item, ROLE_INITIALIZER);
        if (given) {
            given->is_used = true;
        }
        if (!reader_ok(reader)) {
            error_prefix("initializer \"%.*s\"", QUOTED(name));
        }
    }
}

// An input keeps its own type when it is an output too.
static void declare(Reader *reader, int value, Bytes value_info, const char *role) {
    if (value == NO_VALUE) {
        invalid(reader, "an %s of the graph has no name or is left out", role);
        return;
    }
    if (!reader_ok(reader) || reader->origins.items[value].is_input) {
        return;
    }
    OnnxValue *entry = &reader->values.items[value];
    bool is_inner = reader->depth > 0;
    entry->type =
        type_read(reader, wire_bytes(&reader->wire, value_info, VALUE_INFO_TYPE), is_inner);
    if (!reader_ok(reader)) {
        error_prefix("%s \"%.*s\"", role, QUOTED_LENGTH, entry->name);
    }
}

// An initializer whose declaration Tenon cannot hold still serves as it is.
static bool declare_overridable(Reader *reader, int value, Bytes value_info) {
    if (!reader->may_override || reader->origins.items[value].is_input) {
        return false;
    }
    declare(reader, value, value_info, "input");
    if (reader->wire.status == TENON_ERROR_UNSUPPORTED) {
        reader->wire.status = TENON_OK;
        return false;
    }
    return reader->origins.items[value].is_input = true;
}

static void read_inputs(Reader *reader, const Scope *scope, Bytes message, OnnxGraph *graph) {
    Wire *wire = &reader->wire;
    int *inputs = WIRE_NEW(wire, int, wire_count(wire, message, GRAPH_INPUT));
    int *overridable = WIRE_NEW(wire, int, wire_count(wire, message, GRAPH_INPUT));
    graph->inputs = inputs;
    graph->overridable = overridable;
    for (Items items = wire_items(wire, message, GRAPH_INPUT); inputs && wire_next(&items);) {
        Bytes name = wire_bytes(wire, items.item, VALUE_INFO_NAME);
        int known = value_own(reader, scope, name);
        if (known != NO_VALUE && reader->values.items[known].initializer) {
            if (!scope->outer && overridable && declare_overridable(reader, known, items.item)) {
                overridable[graph->overridable_count++] = known;
            }
            continue;
        }
        int value = value_define(reader, scope, name);
        declare(reader, value, items.item, "input");
        if (reader_ok(reader)) {
            reader->origins.items[value].is_input = true;
            inputs[graph->input_count++] = value;
        }
    }
}

static void read_outputs(Reader *reader, const Scope *scope, Bytes message, OnnxGraph *graph) {
    Wire *wire = &reader->wire;
    int *outputs = WIRE_NEW(wire, int, wire_count(wire, message, GRAPH_OUTPUT));
    graph->outputs = outputs;
    for (Items items = wire_items(wire, message, GRAPH_OUTPUT); outputs && wire_next(&items);) {
        int value = value_use(reader, scope, wire_bytes(wire, items.item, VALUE_INFO_NAME));
        declare(reader, value, items.item, "output");
        outputs[graph->output_count++] = value;
    }
}

// These are only hints, so one that Tenon cannot hold is dropped.
static void read_inner_types(Reader *reader, const Scope *scope, Bytes message) {
    Wire *wire = &reader->wire;
    for (Items items = wire_items(wire, message, GRAPH_VALUE_INFO); wire_next(&items);) {
        int value = value_own(reader, scope, wire_bytes(wire, items.item, VALUE_INFO_NAME));
        if (value == NO_VALUE || reader->values.items[value].type) {
            continue;
        }
        reader->values.items[value].type =
            type_read(reader, wire_bytes(wire, items.item, VALUE_INFO_TYPE), true);
        if (wire->status == TENON_ERROR_UNSUPPORTED) {
            wire->status = TENON_OK;
        }
    }
}

void graph_read(Reader *reader, const Scope *outer, Bytes message, OnnxGraph *graph) {
    Scope scope = outer ? *outer : (Scope){0};
    scope.id = ++reader->last_id;
    scope.outer = outer;
    DraftGraph draft = {.id = scope.id};
    if (!outer) {
        list_replacements(reader);
    }
    read_initializers(reader, &scope, message, GRAPH_INITIALIZER);
    if (!outer) {
        check_replacements(reader);
    }
    read_initializers(reader, &scope, message, GRAPH_SPARSE_INITIALIZER);
    read_inputs(reader, &scope, message, graph);
    nodes_read(reader, &scope, message, GRAPH_NODE, &draft);
    read_outputs(reader, &scope, message, graph);
    read_inner_types(reader, &scope, message);
    nodes_order(reader, &draft, graph);
}
