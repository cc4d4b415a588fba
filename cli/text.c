/* Memory, strings and UTF-8. */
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

/* The smallest code point of each length, and the marker bits of its first byte. */
static const uint32_t UTF8_SMALLEST[] = {0, 0, 0x80, 0x800, 0x10000, 0x110000};
static const uint8_t UTF8_MARKER[] = {0, 0x00, 0xC0, 0xE0, 0xF0, 0xF8};
enum { UTF8_LONGEST = 4 };

size_t utf8_decode(const char *text, uint32_t *code_point) {
    const uint8_t *bytes = (const uint8_t *)text;
    *code_point = bytes[0];
    if (bytes[0] < UTF8_MARKER[2]) {
        return bytes[0] < UTF8_SMALLEST[2] ? 1 : 0;
    }
    size_t length = 2;
    while (length < UTF8_LONGEST && bytes[0] >= UTF8_MARKER[length + 1]) {
        length++;
    }
    uint32_t value = bytes[0] - UTF8_MARKER[length];
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0U) != 0x80U) {
            return 0;
        }
        value = value << 6U | (bytes[i] & 0x3FU);
    }
    bool is_surrogate = value >= 0xD800 && value <= 0xDFFF;
    if (is_surrogate || value < UTF8_SMALLEST[length] || value >= UTF8_SMALLEST[length + 1]) {
        return 0;
    }
    *code_point = value;
    return length;
}

size_t utf8_encode(uint32_t code_point, char *text) {
    size_t length = 1;
    while (length < UTF8_LONGEST && code_point >= UTF8_SMALLEST[length + 1]) {
        length++;
    }
    for (size_t i = length - 1; i > 0; i--) {
        text[i] = (char)(0x80U | (code_point & 0x3FU));
        code_point >>= 6U;
    }
    text[0] = (char)(UTF8_MARKER[length] | code_point);
    return length;
}

bool is_control_character(uint32_t code_point) {
    bool is_c0_or_c1 = code_point < 0x20 || (code_point >= 0x7F && code_point < 0xA0);
    bool breaks_or_reorders = (code_point >= 0x2028 && code_point <= 0x202E) ||
                              (code_point >= 0x2066 && code_point <= 0x2069);
    return is_c0_or_c1 || breaks_or_reorders;
}
