/* The system's calls, on POSIX. */
#include "os.h"

#ifndef _WIN32
#include <dirent.h>
#include <sys/stat.h>

enum { FOLDER_MODE = 0777 };

void os_start(int *count, char ***arguments) { // NOLINT(readability-non-const-parameter)
    (void)count;
    (void)arguments;
}

FILE *os_open(const char *path, const char *mode) {
    return fopen(path, mode);
}

void os_remove(const char *path) {
    remove(path);
}

bool os_rename(const char *from, const char *to) {
    return rename(from, to) == 0;
}

bool os_make_folder(const char *path) {
    return mkdir(path, FOLDER_MODE) == 0;
}

bool os_list_folder(const char *path, Strings *names) {
    DIR *folder = opendir(path);
    if (!folder) {
        return false;
    }
    for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        strings_add(names, format("%s", entry->d_name));
    }
    closedir(folder);
    return true;
}

bool path_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0;
}

bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_special(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

bool is_separator(char letter) {
    return letter == '/';
}

bool is_device_name(const char *name) {
    (void)name;
    return false;
}

void lock_stream(FILE *stream) {
    flockfile(stream);
}

void unlock_stream(FILE *stream) {
    funlockfile(stream);
}
#endif
