// Text that grows.
#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

enum { FIRST_CAPACITY = 256 };

static bool reserve(Text *text, size_t extra) {
    if (text->failed || extra < text->capacity - text->length) {
        return !text->failed;
    }
    size_t capacity = (text->length + extra) * 2 + FIRST_CAPACITY;
    char *data = memory_allocate(capacity);
    if (!data) {
        text->failed = true;
        return false;
    }
    memcpy(data, text_string(text), text->length + 1);
    memory_free(text->data);
    text->data = data;
    text->capacity = capacity;
    return true;
}

void text_append(Text *text, const char *bytes, size_t length) {
    if (reserve(text, length)) {
        memcpy(text->data + text->length, bytes, length);
        text->length += length;
        text->data[text->length] = '\0';
    }
}

void text_print(Text *text, const char *format, ...) {
    size_t needed = 0;
    while (reserve(text, needed)) {
        va_list arguments;
        va_start(arguments, format);
        int length =
            vsnprintf(text->data + text->length, text->capacity - text->length, format, arguments);
        va_end(arguments);
        needed = length > 0 ? (size_t)length : 0;
        if (needed < text->capacity - text->length) {
            text->length += needed;
            return;
        }
        text->data[text->length] = '\0';
    }
}

static void append_json(void *text, const char *bytes, size_t length) {
    text_append(text, bytes, length);
}

Json text_json(Text *text, int indented_depth) {
    return (Json){append_json, text, .indented_depth = indented_depth};
}

void text_json_string(Text *text, const char *string) {
    Json json = text_json(text, 0);
    json_string(&json, NULL, string);
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

void text_free(Text *text) {
    memory_free(text->data);
    *text = (Text){0};
}

size_t text_hand_over(Text *text, char *buffer, size_t size) {
    size_t length = text->failed ? 0 : text->length;
    if (buffer && size) {
        size_t kept = length < size ? length : size - 1;
        memcpy(buffer, text_string(text), kept);
        buffer[kept] = '\0';
    }
    text_free(text);
    return length;
}

const char *text_next_item(const char **list, size_t *length) {
    const char *item = *list + strspn(*list, ", ");
    *length = strcspn(item, ",");
    *list = item + *length;
    while (*length && item[*length - 1] == ' ') {
        (*length)--;
    }
    return *length ? item : NULL;
}
