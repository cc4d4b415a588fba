/* The system's calls, on Windows. */
#include "os.h"

#ifdef _WIN32
#include "shared/wide.h"

#include <corecrt_startup.h>
#include <direct.h>
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <windows.h>

static UINT former_code_page;

static void restore_console(void) {
    fflush(NULL);
    SetConsoleOutputCP(former_code_page);
}

static char *narrow(const wchar_t *text) {
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *bytes = allocate_lasting((size_t)size + 1, 1);
    WideCharToMultiByte(CP_UTF8, 0, text, -1, bytes, size, NULL, NULL);
    return bytes;
}

/* Those of main have only the code page's letters. No shell expands `*` here, so this does. */
static void read_arguments(int *count, char ***arguments) {
    _configure_wide_argv(_crt_argv_expanded_arguments);
    *count = __argc;
    *arguments = allocate_lasting((size_t)__argc + 1, sizeof **arguments);
    for (int at = 0; at < __argc; at++) {
        (*arguments)[at] = narrow(__wargv[at]);
    }
}

void os_start(int *count, char ***arguments) {
    read_arguments(count, arguments);
    former_code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    atexit(restore_console);
    /* Without a buffer, each byte of a character would reach the console alone. */
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
    setvbuf(stderr, NULL, _IOFBF, BUFSIZ);
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
}

static bool widen(const char *path, Wide *wide) {
    if (!wide_path(path, wide)) {
        errno = *path ? ENAMETOOLONG : ENOENT;
        return false;
    }
    return true;
}

FILE *os_open(const char *path, const char *mode) {
    Wide name;
    Wide letters;
    if (is_folder(path)) {
        errno = EISDIR; /* where Windows would say that access is denied */
        return NULL;
    }
    return widen(path, &name) && wide_text(mode, &letters) ? _wfopen(name.text, letters.text)
                                                           : NULL;
}

void os_remove(const char *path) {
    Wide name;
    if (widen(path, &name)) {
        _wremove(name.text);
    }
}

bool os_rename(const char *from, const char *to) {
    Wide old;
    Wide new;
    if (!widen(from, &old) || !widen(to, &new)) {
        return false;
    }
    bool is_moved = MoveFileExW(old.text, new.text, MOVEFILE_REPLACE_EXISTING);
    errno = is_moved ? 0 : EACCES;
    return is_moved;
}

bool os_make_folder(const char *path) {
    Wide name;
    return widen(path, &name) && _wmkdir(name.text) == 0;
}

bool os_list_folder(const char *path, Strings *names) {
    Wide pattern;
    struct _wfinddata64_t found;
    bool is_named = widen(format("%s/*", path), &pattern);
    intptr_t search = is_named ? _wfindfirst64(pattern.text, &found) : -1;
    if (search == -1) {
        errno = path_exists(path) && !is_folder(path) ? ENOTDIR : errno;
        return false;
    }
    do {
        strings_add(names, narrow(found.name));
    } while (_wfindnext64(search, &found) == 0);
    _findclose(search);
    return true;
}

/* A device is not asked, since that would use up an instance of a pipe. */
static DWORD attributes_of(const char *path) {
    Wide name;
    if (!wide_path(path, &name)) {
        return 0;
    }
    DWORD found = wide_is_device(&name) ? FILE_ATTRIBUTE_DEVICE : GetFileAttributesW(name.text);
    return found == INVALID_FILE_ATTRIBUTES ? 0 : found | FILE_ATTRIBUTE_NORMAL;
}

bool path_exists(const char *path) {
    return attributes_of(path) != 0;
}

bool is_folder(const char *path) {
    return attributes_of(path) & FILE_ATTRIBUTE_DIRECTORY;
}

bool is_special(const char *path) {
    return attributes_of(path) &
           (FILE_ATTRIBUTE_DEVICE | FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT);
}

bool is_separator(char letter) {
    return letter == '/' || letter == '\\';
}

bool is_device_name(const char *name) {
    Wide path;
    return wide_path(name, &path) && wide_is_device(&path);
}

void lock_stream(FILE *stream) {
    _lock_file(stream);
}

void unlock_stream(FILE *stream) {
    _unlock_file(stream);
}
#endif
