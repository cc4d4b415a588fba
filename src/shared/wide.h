// Between UTF-8 and the UTF-16 that Windows' calls take. Only Windows has these.
#ifndef TENON_SHARED_WIDE_H
#define TENON_SHARED_WIDE_H

#include <stdbool.h>
#include <stddef.h>

enum { LONGEST_PATH = 4096 };

typedef struct Wide {
    wchar_t text[LONGEST_PATH];
} Wide;

// These two leave the cause of a failure for GetLastError.
bool wide_text(const char *text, Wide *wide);
// The absolute path, in a form that is not bound by MAX_PATH.
bool wide_path(const char *path, Wide *wide);

// Whether a result of wide_path names a device or a pipe, as NUL and AUX do.
bool wide_is_device(const Wide *path);

char *utf8_from_wide(const wchar_t *text); // from malloc; NULL if memory has run out

#endif
