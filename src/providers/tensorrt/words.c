// Trims TensorRT's messages to the text for users, dropping its source code and line numbers.
#include <stdio.h>
#include <string.h>

#include "providers/tensorrt/device.h"

// Empty if there is no such mark.
static const char *after(const char *text, const char *mark) {
    const char *found = strstr(text, mark);
    return found ? found + strlen(mark) : "";
}

// Up to an ending such as " In function at /path:1)".
static size_t length_without_place(const char *words) {
    const char *path = strstr(words, " at /");
    size_t length = strlen(words);
    for (const char *in = strstr(words, " In "); in && path && in < path;
         in = strstr(in + 1, " In ")) {
        length = (size_t)(in - words);
    }
    return length;
}

Complaint plain_words(const char *message) {
    const char *quoted = after(message, "&& \"");
    const char *asserted = after(after(message, "Assertion failed: "), ": ");
    const char *coded = after(after(message, "Error Code "), " (");
    coded = *coded ? coded : after(after(message, " In function "), "] ");
    const char *words = *quoted ? quoted : *asserted ? asserted : *coded ? coded : message;
    if (strcmp(words, "false") == 0 || strstr(words, "Plugin not found")) {
        words = "its parser lacks this operator";
    }
    size_t length = *quoted ? strcspn(words, "\"") : length_without_place(words);
    Complaint plain;
    snprintf(plain.text, sizeof plain.text, "%.*s", (int)length, words);
    return plain;
}
