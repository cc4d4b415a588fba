// Writes a part of a model as ONNX bytes.
#include "onnx/part.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "onnx/schema.h"
#include "onnx/wire.h"

enum { IR_VERSION = 10, HELD_BYTES = 1024 };

#define NODE_PREFIX "node#"
#define VALUE_PREFIX "value#"

PartName part_value_name(int value) {
    PartName name = {""};
    if (value != NO_VALUE) {
        snprintf(name.text, sizeof name.text, VALUE_PREFIX "%d", value);
    }
    return name;
}

static bool lists(const int *values, int count, long value) {
    bool is_listed = false;
    for (int at = 0; at < count; at++) {
        is_listed = is_listed || values[at] == value;
    }
    return is_listed;
}

int part_first_node_with(const OnnxPart *part, long value) {
    for (int index = 0; index < part->nodes.count; index++) {
        const OnnxNode *node = part->nodes.items[index];
        if (lists(node->outputs, node->output_count, value) ||
            lists(node->inputs, node->input_count, value)) {
            return index;
        }
    }
    return -1;
}

int part_named_node(const OnnxPart *part, const char *message) {
    const char *name = strstr(message, NODE_PREFIX);
    const char *value = strstr(message, VALUE_PREFIX);
    if (!name && value) {
        return part_first_node_with(part, strtol(value + strlen(VALUE_PREFIX), NULL, 10));
    }
    long node = name ? strtol(name + strlen(NODE_PREFIX), NULL, 10) : -1;
    return node >= 0 && node < part->nodes.count ? (int)node : -1;
}

bool part_holds_elements(const PartValue *weight) {
    return type_bytes(weight->type, shape_count(&weight->shape)) <= HELD_BYTES;
}

// ---- Messages

static Text tensor_proto(const PartValue *tensor, bool has_elements) {
    Text text = {0};
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        wire_put_number(&text, TENSOR_DIMS, tensor->shape.dims[axis]);
    }
    wire_put_number(&text, TENSOR_DATA_TYPE, tensor->type);
    wire_put_string(&text, TENSOR_NAME, part_value_name(tensor->value).text);
    if (has_elements) {
        wire_put_bytes(&text, TENSOR_RAW_DATA, tensor->data,
                       type_bytes(tensor->type, shape_count(&tensor->shape)));
    }
    return text;
}

static Text shape_proto(const Shape *shape) {
    Text text = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        Text dim = {0};
        if (shape->dims[axis] >= 0) {
            wire_put_number(&dim, DIM_VALUE, shape->dims[axis]);
        }
        wire_put_message(&text, SHAPE_PROTO_DIM, dim);
    }
    return text;
}

static Text value_info_proto(const PartValue *value, bool has_shape) {
    Text tensor = {0};
    wire_put_number(&tensor, TENSOR_TYPE_ELEMENT, value->type);
    if (has_shape) {
        wire_put_message(&tensor, TENSOR_TYPE_SHAPE, shape_proto(&value->shape));
    }
    Text type = {0};
    wire_put_message(&type, TYPE_PROTO_TENSOR, tensor);
    Text text = {0};
    wire_put_string(&text, VALUE_INFO_NAME, part_value_name(value->value).text);
    wire_put_message(&text, VALUE_INFO_TYPE, type);
    return text;
}

static Text attribute_proto(const OnnxAttribute *attribute) {
    Text text = {0};
    OnnxAttributeKind kind = attribute->kind;
    wire_put_string(&text, ATTR_NAME, attribute->name);
    wire_put_number(&text, ATTR_KIND, kind);
    if (kind == ATTRIBUTE_TENSOR) {
        const OnnxTensor *tensor = attribute->tensor;
        PartValue value = {NO_VALUE, "", tensor->type, tensor->shape, tensor->data};
        wire_put_message(&text, ATTR_TENSOR, tensor_proto(&value, true));
    }
    for (int at = 0; at < attribute->count; at++) {
        if (kind == ATTRIBUTE_FLOAT || kind == ATTRIBUTE_FLOATS) {
            wire_put_float(&text, kind == ATTRIBUTE_FLOAT ? ATTR_FLOAT : ATTR_FLOATS,
                           attribute->floats[at]);
        } else if (kind == ATTRIBUTE_INT || kind == ATTRIBUTE_INTS) {
            wire_put_number(&text, kind == ATTRIBUTE_INT ? ATTR_INT : ATTR_INTS,
                            attribute->ints[at]);
        } else if (kind == ATTRIBUTE_STRING || kind == ATTRIBUTE_STRINGS) {
            wire_put_string(&text, kind == ATTRIBUTE_STRING ? ATTR_STRING : ATTR_STRINGS,
                            attribute->strings[at]);
        }
    }
    return text;
}

// A parser may take a last input that is left out for one that is there.
static int without_trailing_gaps(const int *values, int count) {
    while (count > 0 && values[count - 1] == NO_VALUE) {
        count--;
    }
    return count;
}

static Text node_proto(const OnnxNode *node, int place) {
    Text text = {0};
    for (int at = 0; at < without_trailing_gaps(node->inputs, node->input_count); at++) {
        wire_put_string(&text, NODE_INPUT, part_value_name(node->inputs[at]).text);
    }
    for (int at = 0; at < node->output_count; at++) {
        wire_put_string(&text, NODE_OUTPUT, part_value_name(node->outputs[at]).text);
    }
    PartName name;
    snprintf(name.text, sizeof name.text, NODE_PREFIX "%d", place);
    wire_put_string(&text, NODE_NAME, name.text);
    wire_put_string(&text, NODE_OP_TYPE, node->op_type);
    for (int at = 0; at < node->attribute_count; at++) {
        wire_put_message(&text, NODE_ATTRIBUTE, attribute_proto(&node->attributes[at]));
    }
    return text;
}

static Text graph_proto(const OnnxPart *part, bool has_all_weights) {
    Text text = {0};
    for (int at = 0; at < part->nodes.count; at++) {
        wire_put_message(&text, GRAPH_NODE, node_proto(part->nodes.items[at], at));
    }
    wire_put_string(&text, GRAPH_NAME, "part");
    for (int at = 0; at < part->weights.count; at++) {
        const PartValue *weight = &part->weights.items[at];
        wire_put_message(&text, GRAPH_INITIALIZER,
                         tensor_proto(weight, has_all_weights || part_holds_elements(weight)));
    }
    for (int at = 0; at < part->inputs.count; at++) {
        const PartValue *input = &part->inputs.items[at];
        wire_put_message(&text, input->data ? GRAPH_INITIALIZER : GRAPH_INPUT,
                         input->data ? tensor_proto(input, true) : value_info_proto(input, true));
    }
    for (int at = 0; at < part->outputs.count; at++) {
        wire_put_message(&text, GRAPH_OUTPUT, value_info_proto(&part->outputs.items[at], false));
    }
    return text;
}

Status part_write(const OnnxPart *part, bool has_all_weights, Text *bytes) {
    Text opset = {0};
    wire_put_string(&opset, OPSET_DOMAIN, "");
    wire_put_number(&opset, OPSET_VERSION, part->nodes.items[0]->opset);
    wire_put_number(bytes, MODEL_IR_VERSION, IR_VERSION);
    wire_put_message(bytes, MODEL_GRAPH, graph_proto(part, has_all_weights));
    wire_put_message(bytes, MODEL_OPSET_IMPORT, opset);
    return bytes->failed ? fail_memory() : TENON_OK;
}
