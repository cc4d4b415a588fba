// A file's contents in memory, which stay as they were whatever is written to the file later.
// Their pages may be dropped with file_drop_pages.
#ifndef TENON_BASE_OS_SNAPSHOT_H
#define TENON_BASE_OS_SNAPSHOT_H

#include "base/os/platform.h"

typedef struct Snapshot Snapshot;

// Other work for the calling thread, should it have to wait for a large file to be copied.
typedef struct Meanwhile {
    void (*work)(void *user); // may be NULL
    void *user;
} Meanwhile;

// The message of a failure gives the cause, without the path.
Status snapshot_take(const char *path, Meanwhile meanwhile, Snapshot **snapshot,
                     MappedFile *contents);
void snapshot_release(Snapshot *snapshot);

// False once the file has been written to before its contents could be saved. They can then still
// be read, but mean nothing.
bool snapshot_is_intact(const Snapshot *snapshot);

#endif
