// Names to values and domains to opsets, all through one hash table.
#include <limits.h>
#include <string.h>

#include "onnx/reader.h"

typedef struct Binding {
    int value;
    bool is_defined;     // false while it is only promised
    bool is_replaceable; // by a later initializer of the same name
} Binding;

Hash name_key(Space space, int id, Bytes name) {
    Hash key = {0};
    hash_word(&key, space);
    hash_word(&key, (uint64_t)id);
    hash_bytes(&key, name.data, name.size);
    return key;
}

void *name_find(const Reader *reader, Hash key) {
    return table_find(&reader->table, key);
}

void *name_put(Reader *reader, Hash key, const void *entry, size_t size) {
    void *copy = arena_copy(&reader->scratch, entry, size);
    bool is_stored = copy && table_put(&reader->table, key, copy);
    return wire_check_memory(&reader->wire, is_stored) ? copy : NULL;
}

const char *scoped_name(Reader *reader, const Scope *scope, Bytes name) {
    if (!scope->prefix) {
        return wire_string(&reader->wire, name);
    }
    size_t length = strlen(scope->prefix);
    char *joined = WIRE_NEW(&reader->wire, char, length + name.size + 2);
    if (!joined) {
        return "";
    }
    memcpy(joined, scope->prefix, length + 1);
    if (name.size > 0) {
        joined[length] = '/';
        memcpy(joined + length + 1, name.data, name.size);
    }
    return joined;
}

static Binding *binding_find(const Reader *reader, const Scope *scope, Bytes name) {
    return name_find(reader, name_key(SPACE_VALUE, scope->id, name));
}

static void binding_put(Reader *reader, const Scope *scope, Bytes name, Binding binding) {
    name_put(reader, name_key(SPACE_VALUE, scope->id, name), &binding, sizeof binding);
}

void value_alias(Reader *reader, const Scope *scope, Bytes name, int value) {
    const Binding *known = binding_find(reader, scope, name);
    if (known && known->is_defined) {
        invalid(reader, "\"%.*s\" is defined twice (give each value a name of its own)",
                QUOTED(name));
    }
    binding_put(reader, scope, name, (Binding){.value = value, .is_defined = true});
}

// Makes the later definition of `name` take the number `value`, unless the name is taken.
void value_promise(Reader *reader, const Scope *scope, Bytes name, int value) {
    if (!binding_find(reader, scope, name)) {
        binding_put(reader, scope, name, (Binding){.value = value});
    }
}

int value_define(Reader *reader, const Scope *scope, Bytes name) {
    if (name.size == 0) {
        return NO_VALUE;
    }
    Binding *promised = binding_find(reader, scope, name);
    if (promised && !promised->is_defined) {
        promised->is_defined = true;
        return promised->value;
    }
    int value = reader->values.count;
    OnnxValue entry = {.name = scoped_name(reader, scope, name)};
    READER_PUSH(reader, &reader->values, entry);
    READER_PUSH(reader, &reader->origins, (Origin){0});
    if (!reader_ok(reader)) {
        return NO_VALUE;
    }
    value_alias(reader, scope, name, value);
    return value;
}

// ONNX Runtime takes the last of several initializers with one name. It counts Constant nodes as
// dense ones, and reads the sparse ones after those, so nothing replaces a sparse one.
int initializer_define(Reader *reader, const Scope *scope, Bytes name, bool is_sparse) {
    Binding *binding = binding_find(reader, scope, name);
    if (binding && binding->is_replaceable) {
        log_message(TENON_LOG_WARNING,
                    "initializer \"%.*s\" is defined twice, so the last definition is used",
                    QUOTED(name));
    } else if (value_define(reader, scope, name) == NO_VALUE || !reader_ok(reader)) {
        return NO_VALUE;
    }
    binding = binding_find(reader, scope, name);
    binding->is_replaceable = !is_sparse;
    return binding->value;
}

int value_own(const Reader *reader, const Scope *scope, Bytes name) {
    const Binding *binding = binding_find(reader, scope, name);
    return binding ? binding->value : NO_VALUE;
}

int value_use(Reader *reader, const Scope *scope, Bytes name) {
    if (name.size == 0) {
        return NO_VALUE;
    }
    for (; scope; scope = scope->outer) {
        const Binding *binding = binding_find(reader, scope, name);
        if (binding && binding->is_defined) {
            if (binding->value != NO_VALUE) {
                READER_PUSH(reader, &reader->reads, binding->value);
            }
            return binding->value;
        }
    }
    invalid(reader, "\"%.*s\" is used, but no input, initializer or node defines it", QUOTED(name));
    return NO_VALUE;
}

Bytes domain_name(Bytes domain) {
    return bytes_are(domain, "ai.onnx") ? (Bytes){0} : domain;
}

void opset_put(Reader *reader, int imports, Bytes domain, int64_t version) {
    if (version < 0 || version > INT_MAX) {
        invalid(reader, "domain \"%.*s\" has the impossible opset %lld", QUOTED(domain),
                (long long)version);
        return;
    }
    Opset opset = {wire_string(&reader->wire, domain), (int)version};
    name_put(reader, name_key(SPACE_OPSET, imports, domain), &opset, sizeof opset);
}

void opsets_read(Reader *reader, int imports, Bytes message, int field) {
    Wire *wire = &reader->wire;
    for (Items opsets = wire_items(wire, message, field); wire_next(&opsets);) {
        Bytes domain = domain_name(wire_bytes(wire, opsets.item, OPSET_DOMAIN));
        opset_put(reader, imports, domain, wire_integer(wire, opsets.item, OPSET_VERSION, 0));
    }
}

Opset opset_find(Reader *reader, const Scope *scope, Bytes domain) {
    const Opset *opset = name_find(reader, name_key(SPACE_OPSET, scope->imports, domain));
    if (!opset) {
        opset = name_find(reader, name_key(SPACE_OPSET, 0, domain));
    }
    if (opset) {
        return *opset;
    }
    if (domain.size == 0) {
        invalid(reader, "the model imports no opset for ONNX's own operators (export it again)");
    }
    // Graph editors often add an operator of another domain and forget to import the domain.
    return (Opset){wire_string(&reader->wire, domain), 1};
}
