/* Memory and strings. The tool exits with one line when memory runs out, so none of this fails. */
#ifndef TENON_CLI_TEXT_H
#define TENON_CLI_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

/* Zeroed and never null. Both are released with free(). */
void *allocate(size_t count, size_t size);
void *reallocate(void *memory, size_t count, size_t size);

/* Zeroed memory for names, paths and small tables. It lives until the tool exits. */
void *allocate_lasting(size_t count, size_t size);
void release_lasting(void);

/* A lasting string. */
char *format(const char *pattern, ...) PRINTF_LIKE(1);
char *format_list(const char *pattern, va_list arguments);

/* "list, item", or `item` alone if the list is empty. */
const char *join(const char *list, const char *separator, const char *item);

/* The same for a list that a model decides the length of: past a line or two, it grows no more. */
const char *join_few(const char *list, const char *separator, const char *item);

typedef struct Strings {
    const char **items; /* lasting */
    size_t count;
} Strings;

void strings_add(Strings *strings, const char *item);
Strings strings_split(const char *text, char separator);

#endif
