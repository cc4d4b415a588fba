/* The calls that differ between POSIX and Windows. Paths are UTF-8, and a failure sets errno. */
#ifndef TENON_CLI_OS_H
#define TENON_CLI_OS_H

#include "text.h"

#include <stdio.h>

/* Makes the arguments of main UTF-8, and the console take that. */
void os_start(int *count, char ***arguments);

FILE *os_open(const char *path, const char *mode);
void os_remove(const char *path);
bool os_rename(const char *from, const char *to); /* replaces what is there */
bool os_make_folder(const char *path);
bool os_list_folder(const char *path, Strings *names);

bool path_exists(const char *path);
bool is_folder(const char *path);
bool is_special(const char *path); /* it exists, but as a link, pipe, device or folder */
bool is_separator(char letter);
bool is_device_name(const char *name); /* in any folder, as `aux` is on Windows */

void lock_stream(FILE *stream);
void unlock_stream(FILE *stream);

#endif
