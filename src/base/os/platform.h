// All that Tenon asks of the operating system: files, libraries, time and threads.
#ifndef TENON_BASE_OS_PLATFORM_H
#define TENON_BASE_OS_PLATFORM_H

#include <pthread.h>

#include "base/error.h"
#include "base/memory.h"

typedef struct MappedFile {
    const uint8_t *bytes;
    size_t size;
} MappedFile;

// For a file that nobody writes to in place; snapshot.h serves the others. The message of a failure
// gives the cause, without the path.
Status file_map(const char *path, MappedFile *file);
void file_unmap(MappedFile *file);

// Lets the system take back the pages of a mapped range. They are read again when next touched.
void file_drop_pages(const void *bytes, size_t size);

// Asks for large pages where they fit in a range of memory that is about to be used throughout.
void prefer_large_pages(void *bytes, size_t size);

Status file_write(const char *path, const void *bytes, size_t size);

// Makes the folders that it needs. No reader ever sees a part of the file: until it is whole, its
// name goes on with DRAFT_SUFFIX and a few characters.
Status file_replace(const char *path, const void *bytes, size_t size);
#define DRAFT_SUFFIX ".draft-"

void file_touch(const char *path);  // sets its time of modification to now
bool file_remove(const char *path); // true if it is gone

typedef struct FileEntry {
    const char *name;
    uint64_t size;
    uint64_t modified; // in a unit of the system's
} FileEntry;

// Visits the regular files in a folder, without links.
void folder_list(const char *folder, void (*visit)(void *user, const FileEntry *entry), void *user);

// The length of a path's folder, with its final separator.
static inline size_t path_folder_length(const char *path) {
    size_t length = 0;
    for (size_t at = 0; path[at]; at++) {
#ifdef _WIN32
        length = path[at] == '\\' || path[at] == ':' ? at + 1 : length;
#endif
        length = path[at] == '/' ? at + 1 : length;
    }
    return length;
}

// The absolute path with forward slashes and all links resolved, or NULL if there is no such file.
char *path_resolve(Arena *arena, const char *path);

const char *environment_get(const char *name); // NULL if it is unset or empty

void *library_open(const char *path);        // NULL on failure, with the message set
void *library_open_beside(const char *name); // from the folder that Tenon's own code is in
void (*library_symbol(void *library, const char *name))(void);

// Keeps the loaded library whose path holds `part`, if there is one, from ever being unloaded.
void library_pin(const char *part);

uint64_t clock_ns(void);
void sleep_us(unsigned microseconds);

// The cores that the process may use, by its affinity and its control groups' quotas.
int core_count(void);

// The machine's physical memory in bytes, or its control groups' limit if that is less.
uint64_t machine_memory(void);

uint64_t random_seed(void); // from the system, and new with each call

// Asks Linux for the use of x86's tile registers, which makes the process's signal frames larger.
bool system_allows_amx(void);
bool system_has_dotprod(void); // AArch64's

typedef pthread_mutex_t Mutex;
#define MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER

void mutex_init(Mutex *mutex);
void mutex_destroy(Mutex *mutex);
void mutex_lock(Mutex *mutex);
bool mutex_try_lock(Mutex *mutex);
void mutex_unlock(Mutex *mutex);

#endif
