/* A streaming JSON writer. */
#include "json.h"

#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { INDENT = 2 };

static int depth;
static bool has_sibling; /* whether the open object or array holds a value already */
static bool has_begun;

static void print_string(const char *text) {
    putchar('"');
    while (*text) {
        uint32_t code_point = 0;
        size_t length = utf8_decode(text, &code_point);
        if (length == 0) {
            fputs("\\ufffd", stdout);
            length = 1;
        } else if (is_control_character(code_point)) {
            printf("\\u%04" PRIx32, code_point);
        } else if (*text == '"' || *text == '\\') {
            printf("\\%c", *text);
        } else {
            fwrite(text, 1, length, stdout);
        }
        text += length;
    }
    putchar('"');
}

static void begin_value(const char *key) {
    if (depth > 0) {
        printf("%s\n%*s", has_sibling ? "," : "", INDENT * depth, "");
    }
    if (key) {
        print_string(key);
        fputs(": ", stdout);
    }
    has_sibling = true;
    has_begun = true;
}

static void open_bracket(const char *key, char bracket) {
    begin_value(key);
    putchar(bracket);
    depth++;
    has_sibling = false;
}

static void close_bracket(char bracket) {
    depth--;
    if (has_sibling) {
        printf("\n%*s", INDENT * depth, "");
    }
    printf("%c%s", bracket, depth == 0 ? "\n" : "");
    has_sibling = true;
}

void json_open_object(const char *key) {
    open_bracket(key, '{');
}

void json_close_object(void) {
    close_bracket('}');
}

void json_open_array(const char *key) {
    open_bracket(key, '[');
}

void json_close_array(void) {
    close_bracket(']');
}

void json_string(const char *key, const char *value) {
    begin_value(key);
    if (value) {
        print_string(value);
    } else {
        fputs("null", stdout);
    }
}

void json_number(const char *key, double value) {
    if (isfinite(value)) {
        begin_value(key);
        printf("%.9g", value);
    } else {
        json_string(key, NULL);
    }
}

void json_integer(const char *key, int64_t value) {
    begin_value(key);
    printf("%" PRId64, value);
}

void json_count(const char *key, uint64_t value) {
    begin_value(key);
    printf("%" PRIu64, value);
}

void json_bool(const char *key, bool value) {
    begin_value(key);
    fputs(value ? "true" : "false", stdout);
}

bool json_has_begun(void) {
    return has_begun;
}
