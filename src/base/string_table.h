// Strings, and the table that numbers them.
//
// Inside a model and a run, a tensor of strings holds 32-bit numbers, and equal strings have equal
// numbers. So any provider can move and compare strings, and only the host reads their text.
#ifndef TENON_BASE_STRING_TABLE_H
#define TENON_BASE_STRING_TABLE_H

#include <stdatomic.h>

#include "base/error.h"
#include "base/hash.h"

// Immutable and counted. NULL is the empty string.
typedef struct String {
    atomic_int references;
    size_t size;
    char text[]; // any bytes, and then a terminator
} String;

Status string_create(const char *text, size_t size, String **string); // zeros for null `text`
String *string_retained(String *string);
void string_release(String *string);

static inline const char *string_text(const String *string) {
    return string ? string->text : "";
}

static inline size_t string_size(const String *string) {
    return string ? string->size : 0;
}

// By their bytes, as strcmp orders them.
int string_compare(const String *a, const String *b);

// A zeroed table holds just the empty string, whose number is 0.
typedef struct StringTable {
    const struct StringTable *base; // which no longer changes, and has the lower numbers; or NULL
    uint64_t limit;                 // of `bytes`; 0 for none
    uint64_t bytes;
    Table numbers;
    String **items;
    int32_t count;
    int32_t capacity;
} StringTable;

enum { NO_STRING = -1 };

// The number of a text, which the table gains if it is new.
Status string_table_add(StringTable *table, const char *text, size_t size, int32_t *number);
int32_t string_table_find(const StringTable *table, const char *text, size_t size); // or NO_STRING

// The empty string for a number that the table has not given out.
String *string_table_get(const StringTable *table, int32_t number);

int32_t string_table_end(const StringTable *table); // all its numbers are below this
void string_table_free(StringTable *table);

#endif
