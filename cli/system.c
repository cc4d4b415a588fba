/* Files, folders and the clock, over the calls of os/. */
#include "system.h"

#include "failure.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { FIRST_READ_BYTES = 1 << 16 };

static bool fail_to(const char *action, const char *path, int error) {
    return fail("cannot %s %s: %s", action, path, strerror(error));
}

bool file_read(const char *path, Bytes *bytes) {
    FILE *file = os_open(path, "rb");
    if (!file) {
        return fail_to("read", path, errno);
    }
    Bytes result = {0};
    size_t capacity = 0;
    while (result.size == capacity) {
        capacity = capacity ? 2 * capacity : FIRST_READ_BYTES;
        result.data = reallocate(result.data, capacity, 1);
        result.size += fread(result.data + result.size, 1, capacity - result.size, file);
    }
    int error = ferror(file) ? errno : 0;
    fclose(file);
    if (error) {
        free(result.data);
        return fail_to("read", path, error);
    }
    result.data[result.size] = 0;
    *bytes = result;
    return true;
}

/* Returns the error's number, or 0. */
static int write_all(const char *path, const char *mode, Bytes bytes) {
    FILE *file = os_open(path, mode);
    if (!file) {
        return errno;
    }
    int error = fwrite(bytes.data, 1, bytes.size, file) == bytes.size ? 0 : errno;
    if (fclose(file) != 0 && error == 0) {
        error = errno;
    }
    return error;
}

bool file_replace(const char *path, Bytes bytes) {
    const char *partial = format("%s.%ld.part", path, (long)getpid());
    os_remove(partial);
    int error = write_all(partial, "wbx", bytes);
    if (error == 0 && !os_rename(partial, path)) {
        error = errno;
    }
    if (error != 0) {
        os_remove(partial);
        return fail_to("write", path, error);
    }
    return true;
}

bool file_write(const char *path, Bytes bytes) {
    if (!is_special(path)) {
        return file_replace(path, bytes);
    }
    int error = write_all(path, "wb", bytes);
    return error == 0 || fail_to("write", path, error);
}

const char *path_join(const char *folder, const char *name) {
    size_t length = strlen(folder);
    return join(folder, length > 0 && is_separator(folder[length - 1]) ? "" : "/", name);
}

/* The length of the path's parent, without a separator at its end. */
static size_t parent_length(const char *path) {
    size_t length = strlen(path);
    while (length > 0 && !is_separator(path[length - 1])) {
        length--;
    }
    return length > 0 ? length - 1 : 0;
}

/* From the end, since the start of a path on Windows need not name a folder. */
bool folder_create(const char *path) {
    const char *parent = format("%.*s", (int)parent_length(path), path);
    if (*parent && !is_folder(parent) && !folder_create(parent)) {
        return false;
    }
    int error = !*path || os_make_folder(path) ? 0 : errno;
    return error == 0 || is_folder(path) || fail_to("create the folder", path, error);
}

bool folder_list(const char *path, Strings *names) {
    return os_list_folder(path, names) || fail_to("open the folder", path, errno);
}

double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}
