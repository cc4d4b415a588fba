// Writes one JSON document as a stream. `key` is NULL for the root and inside arrays.
#ifndef TENON_SHARED_JSON_H
#define TENON_SHARED_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Set the first three fields, and leave the others zero.
typedef struct Json {
    void (*write)(void *user, const char *bytes, size_t length);
    void *user;
    int indented_depth; // values that are nested deeper share their parent's line
    int depth;
    bool has_value; // the open object or array does, or else the document
} Json;

void json_open_object(Json *json, const char *key);
void json_close_object(Json *json);
void json_open_array(Json *json, const char *key);
void json_close_array(Json *json);

void json_string(Json *json, const char *key, const char *value); // NULL becomes null
void json_integer(Json *json, const char *key, int64_t value);
void json_count(Json *json, const char *key, uint64_t value);
void json_bool(Json *json, const char *key, bool value);

// NaN and the infinities become null. It needs the C locale, which only the CLI can count on.
void json_number(Json *json, const char *key, double value);

// `value` / 1000, exactly and in any locale.
void json_thousandths(Json *json, const char *key, uint64_t value);

#endif
