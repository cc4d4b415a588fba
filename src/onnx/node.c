// The nodes of a graph or of a function's body. A Constant becomes an initializer, and a call of
// a local function becomes the function's nodes.
#include <string.h>

#include "onnx/reader.h"

static const OnnxTensor *constant_tensor(Reader *reader, const OnnxAttribute *attribute) {
    OnnxAttributeKind kind = attribute->kind;
    if (kind == ATTRIBUTE_TENSOR) {
        return attribute->tensor;
    }
    bool is_float = kind == ATTRIBUTE_FLOAT || kind == ATTRIBUTE_FLOATS;
    bool is_string = kind == ATTRIBUTE_STRING || kind == ATTRIBUTE_STRINGS;
    if (kind == ATTRIBUTE_GRAPH || kind == ATTRIBUTE_TYPE) {
        unsupported(reader, "attribute \"%s\" is not supported: a Constant must hold a tensor",
                    attribute->name);
    }
    OnnxTensor *tensor = WIRE_NEW(&reader->wire, OnnxTensor, 1);
    if (!tensor) {
        return NULL;
    }
    tensor->type = is_float ? TENON_FLOAT32 : TENON_INT64;
    tensor->data = is_float ? (const void *)attribute->floats : (const void *)attribute->ints;
    if (is_string) {
        *tensor = (OnnxTensor){.type = TENON_STRING, .data = attribute->numbers};
    }
    if (kind == ATTRIBUTE_FLOATS || kind == ATTRIBUTE_INTS || kind == ATTRIBUTE_STRINGS) {
        tensor->shape = SHAPE(attribute->count);
    }
    return tensor;
}

static bool is_constant_attribute(const char *name) {
    static const char *const names[] = {"sparse_value", "value",        "value_float",
                                        "value_floats", "value_int",    "value_ints",
                                        "value_string", "value_strings"};
    bool is_known = false;
    for (int index = 0; index < COUNT_OF(names); index++) {
        is_known = is_known || strcmp(name, names[index]) == 0;
    }
    return is_known;
}

static void add_constant(Reader *reader, const OnnxNode *node) {
    if (node->attribute_count != 1 || node->output_count != 1) {
        invalid(reader, "it must have one attribute and one output, but has %d and %d",
                node->attribute_count, node->output_count);
    } else if (!is_constant_attribute(node->attributes[0].name)) {
        unsupported(reader, "its attribute \"%.*s\" is unknown", QUOTED_LENGTH,
                    node->attributes[0].name);
    } else if (node->input_count > 0) {
        unsupported(reader, "its input 0 is unknown: a Constant has no inputs");
    } else if (node->outputs[0] != NO_VALUE) {
        reader->values.items[node->outputs[0]].initializer =
            constant_tensor(reader, &node->attributes[0]);
    }
}

void node_add(Reader *reader, DraftGraph *graph, const OnnxNode *node, int first_read) {
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] != NO_VALUE) {
            reader->origins.items[node->outputs[i]] =
                (Origin){.graph = graph->id, .node = graph->nodes.count};
        }
    }
    READER_PUSH(reader, &graph->nodes, (DraftNode){*node, first_read, reader->reads.count});
}

static const int *read_values(Reader *reader, const Scope *scope, Bytes message, int field,
                              int *count) {
    Wire *wire = &reader->wire;
    int *values = WIRE_NEW(wire, int, wire_count(wire, message, field));
    for (Items names = wire_items(wire, message, field); values && wire_next(&names);) {
        values[(*count)++] = field == NODE_INPUT ? value_use(reader, scope, names.item)
                                                 : value_own(reader, scope, names.item);
    }
    return values;
}

static void read_node(Reader *reader, const Scope *scope, Bytes message, OnnxNode *node,
                      DraftGraph *graph) {
    int first_read = reader->reads.count;
    node->inputs = read_values(reader, scope, message, NODE_INPUT, &node->input_count);
    node->outputs = read_values(reader, scope, message, NODE_OUTPUT, &node->output_count);
    const Function *function = function_find(reader, message);
    if (function) {
        function_inline(reader, scope, function, message, node, graph);
        return;
    }
    if (node->op_type[0] == '\0') {
        invalid(reader, "it names no operator");
    }
    Bytes domain = domain_name(wire_bytes(&reader->wire, message, NODE_DOMAIN));
    Opset opset = opset_find(reader, scope, domain);
    node->domain = opset.domain;
    node->opset = opset.version;
    attributes_read(reader, scope, message, node);
    if (!reader_ok(reader)) {
        return;
    }
    if (domain.size == 0 && strcmp(node->op_type, "Constant") == 0) {
        add_constant(reader, node);
    } else {
        node_add(reader, graph, node, first_read);
    }
}

// Only the innermost node is named, so that deep nesting cannot crowd the cause out.
static void name_node_in_error(Reader *reader, const OnnxNode *node, int index) {
    if (reader->error_names_node) {
        return;
    }
    reader->error_names_node = true;
    if (node->name[0] != '\0') {
        error_prefix("node \"%.*s\" (%.*s)", QUOTED_LENGTH, node->name, QUOTED_LENGTH,
                     node->op_type);
    } else {
        error_prefix("node %d (%.*s)", index, QUOTED_LENGTH, node->op_type);
    }
}

static void define_outputs(Reader *reader, const Scope *scope, Bytes node) {
    Wire *wire = &reader->wire;
    bool is_constant = bytes_are(wire_bytes(wire, node, NODE_OP_TYPE), "Constant") &&
                       domain_name(wire_bytes(wire, node, NODE_DOMAIN)).size == 0 &&
                       !function_find(reader, node);
    for (Items names = wire_items(wire, node, NODE_OUTPUT); wire_next(&names);) {
        if (is_constant) {
            initializer_define(reader, scope, names.item, false);
        } else {
            value_define(reader, scope, names.item);
        }
    }
}

void nodes_read(Reader *reader, const Scope *scope, Bytes message, int field, DraftGraph *graph) {
    Wire *wire = &reader->wire;
    // All results are defined first, because a node may come before one that it reads.
    for (Items nodes = wire_items(wire, message, field); wire_next(&nodes);) {
        define_outputs(reader, scope, nodes.item);
        if (scope->call && ++reader->inlined_nodes > MAX_INLINED_NODES) {
            unsupported(reader, "the model's functions expand to more than %d nodes",
                        MAX_INLINED_NODES);
        }
    }
    int index = 0;
    for (Items nodes = wire_items(wire, message, field); wire_next(&nodes); index++) {
        OnnxNode node = {
            .name = scoped_name(reader, scope, wire_bytes(wire, nodes.item, NODE_NAME)),
            .op_type = wire_string(wire, wire_bytes(wire, nodes.item, NODE_OP_TYPE)),
        };
        read_node(reader, scope, nodes.item, &node, graph);
        if (!reader_ok(reader)) {
            name_node_in_error(reader, &node, index);
        }
    }
}
