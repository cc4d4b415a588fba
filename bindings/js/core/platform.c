// The operating system's services, in a WebAssembly module: a clock, one thread, and no files.
#include "base/platform.h"

#include "imports.h"

IMPORT("host", "now") double host_now_ms(void);

Status file_map(const char *path, MappedFile *file) {
    (void)path;
    *file = (MappedFile){0};
    return fail(TENON_ERROR_FILE, "WebAssembly has no files");
}

void file_unmap(MappedFile *file) {
    (void)file;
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
    (void)bytes;
    (void)size;
    return file_map(path, &(MappedFile){0});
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

// The package only polls, so nothing waits.
void sleep_us(unsigned microseconds) {
    (void)microseconds;
}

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
