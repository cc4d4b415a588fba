// Checks a node against its operator's signature.
#include "ops/signature.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct Item {
    const char *name;
    int length;
    const char *choices; // after the opening bracket, or NULL
    bool is_refused;
    bool is_variadic;
    bool is_in_opset;
} Item;

// Reads the next item of a list. False at the list's end.
static bool next_item(const char **cursor, int opset, Item *item) {
    const char *at = *cursor + strspn(*cursor, " ");
    if (*at == '\0' || *at == '-' || *at == ':') {
        return false;
    }
    *item = (Item){.is_refused = *at == '!', .is_in_opset = true};
    item->name = at + (*at == '!' || *at == '~');
    item->length = (int)strcspn(item->name, " .[(");
    at = item->name + item->length;
    item->is_variadic = *at == '.';
    if (*at == '[') {
        char *end = NULL;
        long first = strtol(at + 1, &end, 10);
        long limit = strtol(end + 1, &end, 10);
        item->is_in_opset = opset >= first && (limit == 0 || opset < limit);
        at = end + 1;
    }
    item->choices = *at == '(' ? at + 1 : NULL;
    *cursor = at + strcspn(at, " ");
    return true;
}

static Status check_ports(const char *list, const OnnxModel *model, int opset, const char *kind,
                          const int *values, int count) {
    Item item = {0};
    int index = 0;
    while (index < count && next_item(&list, opset, &item)) {
        if (item.is_variadic) {
            return TENON_OK;
        }
        if (item.is_in_opset && item.is_refused && values[index] != NO_VALUE) {
            return fail(TENON_ERROR_UNSUPPORTED, "the %s %.*s is not supported", kind, item.length,
                        item.name);
        }
        index += item.is_in_opset;
    }
    for (; index < count; index++) {
        if (values[index] != NO_VALUE) {
            return fail(TENON_ERROR_UNSUPPORTED, "its %s %d (\"%.64s\") is unknown in opset %d",
                        kind, index, model->values[values[index]].name, opset);
        }
    }
    return TENON_OK;
}

static bool is_among(const char *choices, const char *value, bool ignores_case) {
    for (const char *at = choices;; at++) {
        size_t length = strcspn(at, "|)");
        if (length == strlen(value) &&
            (ignores_case ? strncasecmp : strncmp)(at, value, length) == 0) {
            return true;
        }
        at += length;
        if (*at == ')') {
            return false;
        }
    }
}

// An attribute of another kind is left to the lowering, which says what it must be.
static Status check_choice(const char *choices, const OnnxAttribute *attribute) {
    bool is_list = attribute->kind == ATTRIBUTE_STRINGS;
    bool has_strings = attribute->kind == ATTRIBUTE_STRING || is_list;
    for (int at = 0; has_strings && at < attribute->count; at++) {
        if (!is_among(choices, attribute->strings[at], is_list)) {
            return fail(TENON_ERROR_UNSUPPORTED, "%s \"%.64s\" is not supported", attribute->name,
                        attribute->strings[at]);
        }
    }
    bool has_integers = attribute->kind == ATTRIBUTE_INT || attribute->kind == ATTRIBUTE_INTS;
    for (int at = 0; has_integers && at < attribute->count; at++) {
        char digits[sizeof "-9223372036854775808"];
        (void)snprintf(digits, sizeof digits, "%" PRId64, attribute->ints[at]);
        if (!is_among(choices, digits, false)) {
            return fail(TENON_ERROR_UNSUPPORTED, "%s %s is not supported", attribute->name, digits);
        }
    }
    return TENON_OK;
}

static Status check_attribute(const char *list, int opset, const OnnxAttribute *attribute) {
    // ONNX keeps names that start with two underscores for tools' own notes.
    if (strncmp(attribute->name, "__", 2) == 0) {
        return TENON_OK;
    }
    for (Item item; next_item(&list, opset, &item);) {
        if (!item.is_in_opset || strlen(attribute->name) != (size_t)item.length ||
            strncmp(attribute->name, item.name, (size_t)item.length) != 0) {
            continue;
        }
        if (item.is_refused) {
            return fail(TENON_ERROR_UNSUPPORTED, "the attribute %s is not supported",
                        attribute->name);
        }
        return item.choices ? check_choice(item.choices, attribute) : TENON_OK;
    }
    return fail(TENON_ERROR_UNSUPPORTED, "its attribute \"%.64s\" is unknown in opset %d",
                attribute->name, opset);
}

Status signature_check(const char *signature, const OnnxModel *model, const OnnxNode *node) {
    const char *outputs = strchr(signature, '>') + 1;
    const char *attributes = strstr(outputs, " : ");
    TRY(check_ports(signature, model, node->opset, "input", node->inputs, node->input_count));
    TRY(check_ports(outputs, model, node->opset, "output", node->outputs, node->output_count));
    for (int index = 0; index < node->attribute_count; index++) {
        const char *name = node->attributes[index].name;
        if (onnx_attribute(node, name) != &node->attributes[index]) {
            return fail(TENON_ERROR_MODEL, "its attribute \"%.64s\" is given twice", name);
        }
        TRY(check_attribute(attributes ? attributes + 2 : "", node->opset,
                            &node->attributes[index]));
    }
    return TENON_OK;
}
