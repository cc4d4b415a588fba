/* Files, folders and the clock: all that the tool asks of the operating system. */
#ifndef TENON_CLI_SYSTEM_H
#define TENON_CLI_SYSTEM_H

#include "bytes.h"
#include "os/os.h"

/* Pipes work too. A zero follows the last byte. */
bool file_read(const char *path, Bytes *bytes);

/* Writes the whole file or none of it. A link at `path` is replaced, never followed. */
bool file_replace(const char *path, Bytes bytes);

/* The same for a path that the user gave, where a link, pipe or device is written through. */
bool file_write(const char *path, Bytes bytes);

const char *path_join(const char *folder, const char *name);

/* Makes the missing parents too. */
bool folder_create(const char *path);
bool folder_list(const char *path, Strings *names);

double now_ms(void);

#endif
