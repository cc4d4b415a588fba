// What the files of the POSIX platform layer share.
#ifndef TENON_BASE_OS_POSIX_H
#define TENON_BASE_OS_POSIX_H

#include <sys/stat.h>

#include "base/os/platform.h"

// ---- platform.c

Status file_open(const char *path, int *descriptor);      // to read it
Status file_describe(int descriptor, struct stat *facts); // fails unless it is a regular file
uint64_t modified_ns(const struct stat *facts);
Status file_map_open(int descriptor, size_t size, MappedFile *file);

// Starts a thread with every signal blocked.
bool thread_start(pthread_t *thread, void *(*work)(void *user), void *user);

// ---- platform_lease.c

// Linux's read lease on a file: whoever opens the file for writing waits until the lease is ended.
typedef struct Lease {
    int descriptor;
    // Called once, when a writer is waiting or the process forks, on a thread of the lease's
    // choosing. It must call lease_end.
    void (*on_break)(void *user);
    void *user;
    struct Lease *next;
} Lease;

// Takes the lease and, before any call of `on_break`, calls `on_taken`. False if the system gives
// none, as for another user's file, a remote one, or one that is open for writing.
bool lease_take(Lease *lease, void (*on_taken)(void *user));

// Lets the writers in. False if the system had done so already, as it does after 45 seconds.
bool lease_end(const Lease *lease);

// Ends the lease unless it has been broken. No call of `on_break` outlasts this.
void lease_release(Lease *lease);

#endif
