// A streaming JSON writer.
#include "shared/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "shared/utf8.h"

enum { TOKEN_CAPACITY = 32, REPLACEMENT_CHARACTER = 0xFFFD };

static void put(Json *json, const char *text) {
    json->write(json->user, text, strlen(text));
}

static void put_string(Json *json, const char *text) {
    put(json, "\"");
    while (*text) {
        uint32_t code_point = 0;
        size_t length = utf8_decode(text, &code_point);
        if (length == 0 || is_control_character(code_point)) {
            char escape[TOKEN_CAPACITY];
            snprintf(escape, sizeof escape, "\\u%04" PRIx32,
                     length ? code_point : REPLACEMENT_CHARACTER);
            put(json, escape);
        } else {
            put(json, *text == '"' || *text == '\\' ? "\\" : "");
            json->write(json->user, text, length);
        }
        text += length ? length : 1;
    }
    put(json, "\"");
}

static void put_line_break(Json *json) {
    put(json, "\n");
    for (int level = 0; level < json->depth; level++) {
        put(json, "  ");
    }
}

static void begin_value(Json *json, const char *key, const char *text) {
    put(json, json->has_value ? "," : "");
    if (json->depth > 0 && json->depth <= json->indented_depth) {
        put_line_break(json);
    }
    if (key) {
        put_string(json, key);
        put(json, ": ");
    }
    put(json, text);
    json->has_value = true;
}

static void open_bracket(Json *json, const char *key, const char *bracket) {
    begin_value(json, key, bracket);
    json->depth++;
    json->has_value = false;
}

static void close_bracket(Json *json, const char *bracket) {
    json->depth--;
    if (json->has_value && json->depth < json->indented_depth) {
        put_line_break(json);
    }
    put(json, bracket);
    put(json, json->depth == 0 ? "\n" : "");
    json->has_value = true;
}

void json_open_object(Json *json, const char *key) {
    open_bracket(json, key, "{");
}

void json_close_object(Json *json) {
    close_bracket(json, "}");
}

void json_open_array(Json *json, const char *key) {
    open_bracket(json, key, "[");
}

void json_close_array(Json *json) {
    close_bracket(json, "]");
}

void json_string(Json *json, const char *key, const char *value) {
    begin_value(json, key, value ? "" : "null");
    if (value) {
        put_string(json, value);
    }
}

void json_integer(Json *json, const char *key, int64_t value) {
    char token[TOKEN_CAPACITY];
    snprintf(token, sizeof token, "%" PRId64, value);
    begin_value(json, key, token);
}

void json_count(Json *json, const char *key, uint64_t value) {
    char token[TOKEN_CAPACITY];
    snprintf(token, sizeof token, "%" PRIu64, value);
    begin_value(json, key, token);
}

void json_bool(Json *json, const char *key, bool value) {
    begin_value(json, key, value ? "true" : "false");
}

void json_number(Json *json, const char *key, double value) {
    char token[TOKEN_CAPACITY];
    snprintf(token, sizeof token, "%.9g", value);
    begin_value(json, key, isfinite(value) ? token : "null");
}

void json_thousandths(Json *json, const char *key, uint64_t value) {
    json_count(json, key, value);
    put(json, "e-3");
}
