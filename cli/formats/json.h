/* Writes the one JSON document on stdout. `key` is NULL for the root and inside arrays. */
#ifndef TENON_CLI_JSON_H
#define TENON_CLI_JSON_H

#include <stdbool.h>
#include <stdint.h>

void json_open_object(const char *key);
void json_close_object(void);
void json_open_array(const char *key);
void json_close_array(void);

void json_string(const char *key, const char *value); /* NULL becomes null */
void json_number(const char *key, double value);      /* so do NaN and the infinities */
void json_integer(const char *key, int64_t value);
void json_count(const char *key, uint64_t value);
void json_bool(const char *key, bool value);

bool json_has_begun(void);

#endif
