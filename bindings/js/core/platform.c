// The operating system's services, in a WebAssembly module: a clock, and no files.
#include "base/os/platform.h"

#include "base/os/snapshot.h"
#include "imports.h"

IMPORT("host", "now") double host_now_ms(void);
IMPORT("host", "random") uint32_t host_random(void);
IMPORT("host", "readReal") double host_read_real(const char *text);

static Status fail_without_files(void) {
    return fail(TENON_ERROR_FILE, "WebAssembly has no files");
}

Status snapshot_take(const char *path, Meanwhile meanwhile, Snapshot **snapshot,
                     MappedFile *contents) {
    (void)path;
    (void)meanwhile;
    (void)snapshot;
    (void)contents;
    return fail_without_files();
}

void snapshot_release(Snapshot *snapshot) {
    (void)snapshot;
}

bool snapshot_is_intact(const Snapshot *snapshot) {
    (void)snapshot;
    return true;
}

void file_drop_pages(const void *bytes, size_t size) {
    (void)bytes;
    (void)size;
}

void prefer_large_pages(void *bytes, size_t size) {
    (void)bytes;
    (void)size;
}

Status file_write(const char *path, const void *bytes, size_t size) {
    (void)path;
    (void)bytes;
    (void)size;
    return fail_without_files();
}

char *path_resolve(Arena *arena, const char *path) {
    (void)arena;
    (void)path;
    return NULL;
}

const char *environment_get(const char *name) {
    (void)name;
    return NULL;
}

uint64_t clock_ns(void) {
    return (uint64_t)(host_now_ms() * 1e6);
}

// A page cannot tell. The module's own memory has a cap, at which allocations fail.
uint64_t machine_memory(void) {
    return UINT64_MAX;
}

uint64_t random_seed(void) {
    uint64_t high = host_random();
    return high << 32U | host_random();
}

// CMakeLists.txt gives this to ops/text/numbers.c as strtod. That file never asks for the end.
double host_strtod(const char *text, char **end) {
    (void)end;
    return host_read_real(text);
}

// The other threads only run kernels, which take no lock.
void mutex_init(Mutex *mutex) {
    (void)mutex;
}

void mutex_destroy(Mutex *mutex) {
    (void)mutex;
}

void mutex_lock(Mutex *mutex) {
    (void)mutex;
}

bool mutex_try_lock(Mutex *mutex) {
    (void)mutex;
    return true;
}

void mutex_unlock(Mutex *mutex) {
    (void)mutex;
}
