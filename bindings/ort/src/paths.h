// ONNX Runtime's paths are ORTCHAR_T, which is UTF-16 on Windows. Tenon's are UTF-8.
#ifndef TENON_ORT_PATHS_H
#define TENON_ORT_PATHS_H

#include <stdio.h>

#include "status.h"

// Replaces `*text`, which is NULL or from malloc, with the path in UTF-8.
OrtStatus *replace_path(char **text, const ORTCHAR_T *path);

// Opens a file for writing, which child processes do not inherit. A failure sets errno.
FILE *create_file(const char *path);

#endif
