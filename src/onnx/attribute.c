// A node's attributes.
#include <limits.h>
#include <string.h>

#include "onnx/reader.h"

enum { ATTRIBUTE_SPARSE_TENSOR = 11 }; // becomes ATTRIBUTE_TENSOR

typedef struct Kind {
    int number;
    NumberField where;
} Kind;

static const Kind KINDS[] = {
    {ATTRIBUTE_FLOAT, {ATTR_FLOAT, ENCODING_FIXED32}},
    {ATTRIBUTE_INT, {ATTR_INT, ENCODING_VARINT}},
    {ATTRIBUTE_STRING, {ATTR_STRING, ENCODING_BYTES}},
    {ATTRIBUTE_TENSOR, {ATTR_TENSOR, ENCODING_BYTES}},
    {ATTRIBUTE_GRAPH, {ATTR_GRAPH, ENCODING_BYTES}},
    {ATTRIBUTE_FLOATS, {ATTR_FLOATS, ENCODING_FIXED32}},
    {ATTRIBUTE_INTS, {ATTR_INTS, ENCODING_VARINT}},
    {ATTRIBUTE_STRINGS, {ATTR_STRINGS, ENCODING_BYTES}},
    {ATTRIBUTE_SPARSE_TENSOR, {ATTR_SPARSE_TENSOR, ENCODING_BYTES}},
    {ATTRIBUTE_TYPE, {ATTR_TYPE, ENCODING_BYTES}},
};

static size_t count_values(Wire *wire, Bytes message, NumberField where) {
    return where.encoding == ENCODING_BYTES ? (size_t)wire_count(wire, message, where.field)
                                            : wire_count_numbers(wire, message, where);
}

// Old files do not state the kind. There the field that is set tells, and none is an empty list.
static int64_t kind_number(Wire *wire, Bytes message) {
    int64_t stated = wire_integer(wire, message, ATTR_KIND, 0);
    if (stated != 0) {
        return stated;
    }
    for (int i = 0; i < COUNT_OF(KINDS); i++) {
        if (count_values(wire, message, KINDS[i].where) > 0) {
            return KINDS[i].number;
        }
    }
    return ATTRIBUTE_INTS;
}

static const Kind *find_kind(Reader *reader, Bytes message, const char *name) {
    int64_t number = kind_number(&reader->wire, message);
    for (int i = 0; i < COUNT_OF(KINDS); i++) {
        if (KINDS[i].number == number) {
            return &KINDS[i];
        }
    }
    unsupported(reader, "attribute \"%s\" is of kind %lld, which no supported operator takes", name,
                (long long)number);
    return NULL;
}

// A single number may be absent, which means zero, or be repeated, and then the last one counts.
static const void *read_numbers(Reader *reader, Bytes message, NumberField where, size_t width,
                                OnnxAttribute *attribute) {
    size_t count = wire_count_numbers(&reader->wire, message, where);
    if (count > INT_MAX) {
        unsupported(reader, "attribute \"%s\" is too long", attribute->name);
    }
    uint8_t *numbers = wire_allocate(&reader->wire, count + 1, width);
    if (!numbers) {
        return NULL;
    }
    wire_read_numbers(&reader->wire, message, where, width, numbers);
    if (attribute->kind == ATTRIBUTE_FLOATS || attribute->kind == ATTRIBUTE_INTS) {
        attribute->count = (int)count;
        return numbers;
    }
    return count > 0 ? numbers + (count - 1) * width : numbers;
}

static const char *const *read_strings(Wire *wire, Bytes message, OnnxAttribute *attribute) {
    if (attribute->kind == ATTRIBUTE_STRINGS) {
        attribute->count = wire_count(wire, message, ATTR_STRINGS);
    }
    const char **strings = WIRE_NEW(wire, const char *, attribute->count);
    if (!strings) {
        return NULL;
    }
    if (attribute->kind == ATTRIBUTE_STRING) {
        strings[0] = wire_string(wire, wire_bytes(wire, message, ATTR_STRING));
        return strings;
    }
    int count = 0;
    for (Items items = wire_items(wire, message, ATTR_STRINGS); wire_next(&items);) {
        strings[count++] = wire_string(wire, items.item);
    }
    return strings;
}

// As with a number, a single string may be absent, and the last of several counts.
static const int32_t *number_strings(Reader *reader, Bytes message, int field,
                                     const OnnxAttribute *attribute) {
    static const int32_t empty = 0;
    const int32_t *numbers = strings_read(reader, message, field);
    int surplus = wire_count(&reader->wire, message, field) - attribute->count;
    return numbers && surplus >= 0 ? numbers + surplus : &empty;
}

static const OnnxGraph *read_subgraph(Reader *reader, const Scope *scope, Bytes message) {
    OnnxGraph *graph = WIRE_NEW(&reader->wire, OnnxGraph, 1);
    if (graph && nesting_enter(reader)) {
        graph_read(reader, scope, message, graph);
        reader->depth--;
    }
    return graph;
}

static void read_value(Reader *reader, Argument argument, OnnxAttribute *attribute) {
    Wire *wire = &reader->wire;
    Bytes message = argument.message;
    const Kind *kind = find_kind(reader, message, attribute->name);
    if (!kind) {
        return;
    }
    bool is_sparse = kind->number == ATTRIBUTE_SPARSE_TENSOR;
    attribute->kind = is_sparse ? ATTRIBUTE_TENSOR : (OnnxAttributeKind)kind->number;
    attribute->count = 1;
    TensorRole role = strcmp(attribute->name, "value") == 0 ? ROLE_CONSTANT : ROLE_OTHER;
    Bytes inner = wire_bytes(wire, message, kind->where.field);
    switch (attribute->kind) {
    case ATTRIBUTE_FLOAT:
    case ATTRIBUTE_FLOATS:
        attribute->floats = read_numbers(reader, message, kind->where, sizeof(float), attribute);
        break;
    case ATTRIBUTE_INT:
    case ATTRIBUTE_INTS:
        attribute->ints = read_numbers(reader, message, kind->where, sizeof(int64_t), attribute);
        break;
    case ATTRIBUTE_STRING:
    case ATTRIBUTE_STRINGS:
        attribute->strings = read_strings(wire, message, attribute);
        attribute->numbers = number_strings(reader, message, kind->where.field, attribute);
        break;
    case ATTRIBUTE_TENSOR:
        attribute->tensor =
            is_sparse ? sparse_tensor_read(reader, inner) : tensor_read(reader, inner, role);
        break;
    case ATTRIBUTE_GRAPH:
        attribute->graph = read_subgraph(reader, argument.scope, inner);
        break;
    case ATTRIBUTE_TYPE:
        attribute->type = type_read(reader, inner, false);
        break;
    }
}

void attributes_read(Reader *reader, const Scope *scope, Bytes message, OnnxNode *node) {
    Wire *wire = &reader->wire;
    int count = wire_count(wire, message, NODE_ATTRIBUTE);
    if (count > MAX_ATTRIBUTES) {
        unsupported(reader, "it has %d attributes, but at most %d are supported", count,
                    MAX_ATTRIBUTES);
    }
    OnnxAttribute *attributes = WIRE_NEW(wire, OnnxAttribute, count);
    node->attributes = attributes;
    for (Items items = wire_items(wire, message, NODE_ATTRIBUTE);
         attributes && wire_next(&items);) {
        Argument argument = argument_resolve(reader, scope, items.item);
        if (argument.message.data) {
            OnnxAttribute *attribute = &attributes[node->attribute_count++];
            attribute->name = wire_string(wire, wire_bytes(wire, items.item, ATTR_NAME));
            read_value(reader, argument, attribute);
        }
    }
}

const OnnxAttribute *onnx_attribute(const OnnxNode *node, const char *name) {
    for (int i = 0; i < node->attribute_count; i++) {
        if (strcmp(node->attributes[i].name, name) == 0) {
            return &node->attributes[i];
        }
    }
    return NULL;
}
