// Text that grows. A failed allocation is remembered, so that writers need no checks.
#ifndef TENON_BASE_TEXT_H
#define TENON_BASE_TEXT_H

#include "base/error.h"
#include "shared/json.h"

// A zeroed Text is empty.
typedef struct Text {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} Text;

void text_append(Text *text, const char *bytes, size_t length);
void text_print(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
Json text_json(Text *text, int indented_depth);        // a writer that appends to the text
void text_json_string(Text *text, const char *string); // quoted and escaped
const char *text_string(const Text *text);             // never NULL
void text_free(Text *text);

// Copies the text out as snprintf would, frees it, and returns its length, or 0 if it has failed.
size_t text_hand_over(Text *text, char *buffer, size_t size);

// Steps through a list such as "a, b,c": returns the next item and its length, or NULL at the end.
const char *text_next_item(const char **list, size_t *length);

#endif
