/* Memory and strings. */
#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef union Lasting {
    union Lasting *next;
    max_align_t alignment;
} Lasting;

static Lasting *lasting;

static void *checked(void *memory) {
    if (!memory) {
        fputs("tenon: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *allocate(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size));
}

void *reallocate(void *memory, size_t count, size_t size) {
    return checked(count <= SIZE_MAX / size ? realloc(memory, count ? count * size : 1) : NULL);
}

void release_lasting(void) {
    while (lasting) {
        Lasting *next = lasting->next;
        free(lasting);
        lasting = next;
    }
}

void *allocate_lasting(size_t count, size_t size) {
    size_t header = (sizeof(Lasting) + size - 1) / size;
    Lasting *block = allocate(header + count, size);
    block->next = lasting;
    lasting = block;
    return block + 1;
}

char *format_list(const char *pattern, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(NULL, 0, pattern, copy);
    va_end(copy);
    size_t size = length > 0 ? (size_t)length + 1 : 1;
    char *text = allocate_lasting(size, 1);
    vsnprintf(text, size, pattern, arguments);
    return text;
}

char *format(const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    char *text = format_list(pattern, arguments);
    va_end(arguments);
    return text;
}

const char *join(const char *list, const char *separator, const char *item) {
    return format("%s%s%s", list, *list ? separator : "", item);
}

const char *join_few(const char *list, const char *separator, const char *item) {
    enum { LONGEST = 400 };
    if (strlen(list) >= LONGEST) {
        return list;
    }
    const char *joined = join(list, separator, item);
    return strlen(joined) < LONGEST ? joined : join(joined, separator, "...");
}

void strings_add(Strings *strings, const char *item) {
    size_t count = strings->count;
    bool is_full = (count & (count - 1)) == 0; /* the capacity is a power of two */
    if (is_full) {
        const char **items = (const char **)allocate_lasting(count ? 2 * count : 1, sizeof *items);
        for (size_t i = 0; i < count; i++) {
            items[i] = strings->items[i];
        }
        strings->items = items;
    }
    strings->items[strings->count++] = item;
}

Strings strings_split(const char *text, char separator) {
    Strings parts = {0};
    char *part = format("%s", text);
    for (char *end = strchr(part, separator); end; end = strchr(part, separator)) {
        *end = '\0';
        strings_add(&parts, part);
        part = end + 1;
    }
    strings_add(&parts, part);
    return parts;
}
