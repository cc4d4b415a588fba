// Counted strings, and the table that numbers them.
#include "base/string_table.h"

#include <string.h>

#include "base/memory.h"

enum { FIRST_CAPACITY = 16, OVERHEAD_BYTES = 128 }; // the second: of each string in a table

Status string_create(const char *text, size_t size, String **string) {
    *string = size > 0 && size < SIZE_MAX / 2 ? memory_allocate(sizeof **string + size + 1) : NULL;
    if (!*string) {
        return size == 0 ? TENON_OK : fail_memory();
    }
    (*string)->references = 1;
    (*string)->size = size;
    if (text) {
        memcpy((*string)->text, text, size);
    } else {
        memset((*string)->text, 0, size);
    }
    (*string)->text[size] = '\0';
    return TENON_OK;
}

String *string_retained(String *string) {
    if (string) {
        string->references++;
    }
    return string;
}

void string_release(String *string) {
    if (string && --string->references == 0) {
        memory_free(string);
    }
}

int string_compare(const String *a, const String *b) {
    size_t a_size = string_size(a);
    size_t b_size = string_size(b);
    int order = memcmp(string_text(a), string_text(b), a_size < b_size ? a_size : b_size);
    return order ? order : (a_size > b_size) - (a_size < b_size);
}

static int32_t first_number(const StringTable *table) {
    return table->base ? string_table_end(table->base) : 1;
}

int32_t string_table_end(const StringTable *table) {
    return first_number(table) + table->count;
}

String *string_table_get(const StringTable *table, int32_t number) {
    if (number < first_number(table)) {
        return table->base ? string_table_get(table->base, number) : NULL;
    }
    return number < string_table_end(table) ? table->items[number - first_number(table)] : NULL;
}

// Texts come from a program's users, so two with one hash are told apart: the later is hashed on.
// If the text is not found, `key` is left at a free one.
static int32_t find(const StringTable *table, const char *text, size_t size, Hash *key) {
    Hash base_key = *key;
    int32_t number = table->base ? find(table->base, text, size, &base_key) : NO_STRING;
    while (number == NO_STRING) {
        int32_t found = (int32_t)(intptr_t)table_find(&table->numbers, *key);
        const String *string = string_table_get(table, found);
        if (!string) {
            break;
        }
        number = string->size == size && memcmp(string->text, text, size) == 0 ? found : NO_STRING;
        hash_word(key, size);
    }
    return number;
}

int32_t string_table_find(const StringTable *table, const char *text, size_t size) {
    Hash key = {0};
    hash_bytes(&key, text, size);
    return size ? find(table, text, size, &key) : 0;
}

static Status make_room(StringTable *table, size_t size) {
    uint64_t bytes = add_saturating(table->bytes + OVERHEAD_BYTES, size);
    if ((table->limit && bytes > table->limit) || string_table_end(table) > INT32_MAX / 4) {
        return fail(TENON_ERROR_MEMORY, "the strings need more than the memory limit (raise it, or "
                                        "give smaller inputs)");
    }
    if (table->count == table->capacity) {
        int32_t capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY;
        String **items = (String **)memory_zeroed((size_t)capacity, sizeof(String *));
        if (!items) {
            return fail_memory();
        }
        for (int32_t at = 0; at < table->count; at++) {
            items[at] = table->items[at];
        }
        memory_free((void *)table->items);
        table->items = items;
        table->capacity = capacity;
    }
    table->bytes = bytes;
    return table_reserve(&table->numbers, (size_t)table->capacity) ? TENON_OK : fail_memory();
}

Status string_table_add(StringTable *table, const char *text, size_t size, int32_t *number) {
    Hash key = {0};
    hash_bytes(&key, text, size);
    *number = size ? find(table, text, size, &key) : 0;
    if (*number != NO_STRING) {
        return TENON_OK;
    }
    TRY(make_room(table, size));
    TRY(string_create(text, size, &table->items[table->count]));
    *number = first_number(table) + table->count++;
    table_put(&table->numbers, key, (void *)(intptr_t)*number); // NOLINT(performance-no-int-to-ptr)
    return TENON_OK;
}

void string_table_free(StringTable *table) {
    for (int32_t at = 0; at < table->count; at++) {
        string_release(table->items[at]);
    }
    memory_free((void *)table->items);
    table_free(&table->numbers);
    *table = (StringTable){0};
}
