#include "paths.h"

#include <errno.h>

#include "pairs.h"
#include "shared/wide.h"

#ifdef _WIN32
OrtStatus *replace_path(char **text, const ORTCHAR_T *path) {
    free(*text);
    *text = utf8_from_wide(path);
    return *text ? NULL : fail_memory();
}

FILE *create_file(const char *path) {
    Wide wide;
    errno = ENAMETOOLONG;
    return wide_path(path, &wide) ? _wfopen(wide.text, L"wbN") : NULL;
}
#else
OrtStatus *replace_path(char **text, const ORTCHAR_T *path) {
    return replace_text(text, path);
}

FILE *create_file(const char *path) {
    return fopen(path, "we");
}
#endif
