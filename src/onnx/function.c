// A model's local functions. Each call reads the body again, in a scope of its own in which the
// parameters are other names for the caller's values.
#include <string.h>

#include "onnx/reader.h"

enum { MAX_PREFIX_LENGTH = 96, UTF8_LEAD_MASK = 0xC0, UTF8_CONTINUATION = 0x80 };

struct Function {
    Bytes message;
    int imports;
};

static Hash function_key(Wire *wire, Bytes message, int domain, int name, int overload) {
    Hash key = name_key(SPACE_FUNCTION, 0, domain_name(wire_bytes(wire, message, domain)));
    Bytes parts[] = {wire_bytes(wire, message, name), wire_bytes(wire, message, overload)};
    hash_bytes(&key, parts[0].data, parts[0].size);
    hash_bytes(&key, parts[1].data, parts[1].size);
    return key;
}

void functions_read(Reader *reader, Bytes model) {
    Wire *wire = &reader->wire;
    for (Items items = wire_items(wire, model, MODEL_FUNCTION); wire_next(&items);) {
        Hash key =
            function_key(wire, items.item, FUNCTION_DOMAIN, FUNCTION_NAME, FUNCTION_OVERLOAD);
        if (name_find(reader, key)) {
            Bytes name = wire_bytes(wire, items.item, FUNCTION_NAME);
            invalid(reader, "function \"%.*s\" is defined twice", QUOTED(name));
        }
        Function function = {items.item, ++reader->last_id};
        opsets_read(reader, function.imports, items.item, FUNCTION_OPSET_IMPORT);
        name_put(reader, key, &function, sizeof function);
    }
}

const Function *function_find(Reader *reader, Bytes node) {
    Hash key = function_key(&reader->wire, node, NODE_DOMAIN, NODE_OP_TYPE, NODE_OVERLOAD);
    return reader_ok(reader) ? name_find(reader, key) : NULL;
}

static void count_inlined_bytes(Reader *reader, size_t size) {
    reader->inlined_bytes += size;
    if (reader->inlined_bytes > (uint64_t)MAX_INLINED_MIB * MIB) {
        unsupported(reader, "the model's functions expand to more than %d MiB", MAX_INLINED_MIB);
    }
}

Argument argument_resolve(Reader *reader, const Scope *scope, Bytes attribute) {
    Bytes reference = wire_bytes(&reader->wire, attribute, ATTR_REFERENCE);
    if (reference.size == 0) {
        return (Argument){attribute, scope};
    }
    if (!scope->call) {
        invalid(reader, "it refers to the attribute \"%.*s\", but is not in a function",
                QUOTED(reference));
    }
    const Argument *argument = name_find(reader, name_key(SPACE_ARGUMENT, scope->call, reference));
    if (!argument) {
        return (Argument){0};
    }
    count_inlined_bytes(reader, argument->message.size);
    return *argument;
}

// Binds the attributes in `field`, which are written in the scope `home`, over any earlier ones.
static void bind_arguments(Reader *reader, const Scope *body, const Scope *home, Bytes message,
                           int field) {
    Wire *wire = &reader->wire;
    for (Items items = wire_items(wire, message, field); wire_next(&items);) {
        Argument argument = argument_resolve(reader, home, items.item);
        if (argument.message.data) {
            Hash key = name_key(SPACE_ARGUMENT, body->id, wire_bytes(wire, items.item, ATTR_NAME));
            name_put(reader, key, &argument, sizeof argument);
        }
    }
}

static void bind_values(Reader *reader, const Scope *body, Bytes function, const OnnxNode *call) {
    Wire *wire = &reader->wire;
    int inputs = 0;
    for (Items names = wire_items(wire, function, FUNCTION_INPUT); wire_next(&names); inputs++) {
        if (names.item.size > 0) {
            int value = inputs < call->input_count ? call->inputs[inputs] : NO_VALUE;
            value_alias(reader, body, names.item, value);
        }
    }
    int outputs = 0;
    for (Items names = wire_items(wire, function, FUNCTION_OUTPUT); wire_next(&names); outputs++) {
        if (names.item.size > 0 && outputs < call->output_count &&
            call->outputs[outputs] != NO_VALUE) {
            value_promise(reader, body, names.item, call->outputs[outputs]);
        }
    }
    if (call->input_count > inputs || call->output_count > outputs) {
        invalid(reader, "it has %d inputs and %d outputs, but its function has %d and %d",
                call->input_count, call->output_count, inputs, outputs);
    }
}

// An output that is also an input, or is listed twice, has no node that makes the caller's value.
static void forward_output(Reader *reader, const Scope *body, Bytes name, const int *output,
                           DraftGraph *graph) {
    int first_read = reader->reads.count;
    int value = value_use(reader, body, name);
    if (value == NO_VALUE) {
        invalid(reader, "its function returns \"%.*s\", which the call leaves out", QUOTED(name));
    }
    int *input = value == *output ? NULL : WIRE_NEW(&reader->wire, int, 1);
    if (!input) {
        return;
    }
    *input = value;
    OnnxNode identity = {.name = body->prefix,
                         .op_type = "Identity",
                         .domain = "",
                         .opset = opset_find(reader, body, (Bytes){0}).version,
                         .inputs = input,
                         .input_count = 1,
                         .outputs = output,
                         .output_count = 1};
    node_add(reader, graph, &identity, first_read);
}

// The end of the call's name. A bounded prefix keeps the names' memory linear in their number.
static const char *call_prefix(const OnnxNode *call) {
    const char *name = call->name[0] != '\0' ? call->name : call->op_type;
    size_t length = strlen(name);
    const char *prefix = length > MAX_PREFIX_LENGTH ? name + length - MAX_PREFIX_LENGTH : name;
    while (((uint8_t)*prefix & UTF8_LEAD_MASK) == UTF8_CONTINUATION) {
        prefix++;
    }
    return prefix;
}

void function_inline(Reader *reader, const Scope *caller, const Function *function, Bytes message,
                     const OnnxNode *call, DraftGraph *graph) {
    if (!nesting_enter(reader)) {
        return;
    }
    count_inlined_bytes(reader, function->message.size);
    int id = ++reader->last_id;
    Scope body = {.id = id, .call = id, .imports = function->imports, .prefix = call_prefix(call)};
    bind_arguments(reader, &body, &body, function->message, FUNCTION_DEFAULT_ATTRIBUTE);
    bind_arguments(reader, &body, caller, message, NODE_ATTRIBUTE);
    bind_values(reader, &body, function->message, call);
    nodes_read(reader, &body, function->message, FUNCTION_NODE, graph);

    Items names = wire_items(&reader->wire, function->message, FUNCTION_OUTPUT);
    for (int i = 0; i < call->output_count && wire_next(&names); i++) {
        if (call->outputs[i] != NO_VALUE) {
            forward_output(reader, &body, names.item, &call->outputs[i], graph);
        }
    }
    reader->depth--;
}
