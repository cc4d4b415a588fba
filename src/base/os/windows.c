// The operating system's services, on Windows. Paths are UTF-8, whatever the code page.
#define _CRT_RAND_S // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include "base/os/platform.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "base/os/snapshot.h"
#include "shared/wide.h"

enum { LONGEST_WRITE = 1 << 30, NS_PER_S = 1000000000, US_PER_MS = 1000 };

// ---- Files

static const struct {
    DWORD code;
    const char *cause;
} causes[] = {{ERROR_FILE_NOT_FOUND, "no such file"},
              {ERROR_PATH_NOT_FOUND, "no such file"},
              {ERROR_INVALID_NAME, "no such file"},
              {ERROR_ACCESS_DENIED, "access is denied"},
              {ERROR_SHARING_VIOLATION, "it is in use by another program or session"},
              {ERROR_DISK_FULL, "the disk is full"},
              {ERROR_NO_UNICODE_TRANSLATION, "its path is not UTF-8"},
              {ERROR_INSUFFICIENT_BUFFER, "its path is too long"},
              {ERROR_FILENAME_EXCED_RANGE, "its path is too long"}};

static Status fail_with_last_error(void) {
    DWORD code = GetLastError();
    for (int index = 0; index < COUNT_OF(causes); index++) {
        if (causes[index].code == code) {
            return fail(TENON_ERROR_FILE, "%s", causes[index].cause);
        }
    }
    return code == ERROR_NOT_ENOUGH_MEMORY ? fail_memory()
                                           : fail(TENON_ERROR_FILE, "Windows error %lu", code);
}

// It opens folders too.
static HANDLE open_wide(const Wide *path, DWORD access, DWORD disposition) {
    return CreateFileW(path->text, access, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL, disposition,
                       FILE_FLAG_BACKUP_SEMANTICS, NULL);
}

static HANDLE open_file(const char *path, DWORD access, DWORD disposition) {
    Wide wide;
    return wide_path(path, &wide) ? open_wide(&wide, access, disposition) : INVALID_HANDLE_VALUE;
}

static bool is_folder(HANDLE handle) {
    BY_HANDLE_FILE_INFORMATION facts;
    return GetFileInformationByHandle(handle, &facts) &&
           (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY);
}

static Status map_handle(HANDLE handle, MappedFile *file) {
    LARGE_INTEGER size;
    if (is_folder(handle)) {
        return fail(TENON_ERROR_FILE, "it is a directory, not a file");
    }
    if (GetFileType(handle) != FILE_TYPE_DISK || !GetFileSizeEx(handle, &size)) {
        return fail(TENON_ERROR_FILE, "it is not a regular file");
    }
    if (size.QuadPart == 0) {
        *file = (MappedFile){(const uint8_t *)"", 0};
        return TENON_OK;
    }
    HANDLE mapping = CreateFileMappingW(handle, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!mapping) {
        return fail_with_last_error();
    }
    const uint8_t *bytes = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
    Status status = bytes ? TENON_OK : fail_with_last_error();
    CloseHandle(mapping);
    *file = (MappedFile){bytes, bytes ? (size_t)size.QuadPart : 0};
    return status;
}

Status file_map(const char *path, MappedFile *file) {
    *file = (MappedFile){0};
    HANDLE handle = open_file(path, GENERIC_READ, OPEN_EXISTING);
    if (handle == INVALID_HANDLE_VALUE) {
        return fail_with_last_error();
    }
    Status status = map_handle(handle, file);
    CloseHandle(handle);
    return status;
}

void file_unmap(MappedFile *file) {
    if (file->size) {
        UnmapViewOfFile(file->bytes);
    }
    *file = (MappedFile){0};
}

// Windows refuses writers for as long as the handle is open. The file can still be renamed.
struct Snapshot {
    HANDLE handle;
    MappedFile contents;
};

Status snapshot_take(const char *path, Meanwhile meanwhile, Snapshot **snapshot,
                     MappedFile *contents) {
    (void)meanwhile;
    Snapshot *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    made->handle = open_file(path, GENERIC_READ, OPEN_EXISTING);
    Status status = made->handle == INVALID_HANDLE_VALUE
                        ? fail_with_last_error()
                        : map_handle(made->handle, &made->contents);
    if (status != TENON_OK) {
        snapshot_release(made);
        return status;
    }
    *snapshot = made;
    *contents = made->contents;
    return TENON_OK;
}

void snapshot_release(Snapshot *snapshot) {
    file_unmap(&snapshot->contents);
    if (snapshot->handle != INVALID_HANDLE_VALUE) {
        CloseHandle(snapshot->handle);
    }
    memory_free(snapshot);
}

bool snapshot_is_intact(const Snapshot *snapshot) {
    (void)snapshot;
    return true;
}

// Unlocking pages that are not locked takes them out of the working set.
void file_drop_pages(const void *bytes, size_t size) {
    VirtualUnlock((void *)bytes, size);
}

void prefer_large_pages(void *bytes, size_t size) {
    (void)bytes;
    (void)size;
}

Status file_write(const char *path, const void *bytes, size_t size) {
    HANDLE handle = open_file(path, GENERIC_WRITE, CREATE_ALWAYS);
    if (handle == INVALID_HANDLE_VALUE) {
        return fail_with_last_error();
    }
    Status status = TENON_OK;
    DWORD written = 0;
    for (size_t at = 0; at < size && status == TENON_OK; at += written) {
        DWORD piece = (DWORD)min_i64((int64_t)(size - at), LONGEST_WRITE);
        if (!WriteFile(handle, (const char *)bytes + at, piece, &written, NULL)) {
            status = fail_with_last_error();
        }
    }
    CloseHandle(handle);
    return status;
}

static void make_folders(Wide *path) {
    for (wchar_t *at = path->text + 1; *at; at++) {
        wchar_t letter = *at;
        if (letter == L'/' || letter == L'\\') {
            *at = L'\0';
            CreateDirectoryW(path->text, NULL);
            *at = letter;
        }
    }
}

Status file_replace(const char *path, const void *bytes, size_t size) {
    char draft[LONGEST_PATH];
    Wide from;
    Wide to;
    // No two threads that are alive have one number, even in different processes.
    if (snprintf(draft, sizeof draft, "%s" DRAFT_SUFFIX "%lx", path, GetCurrentThreadId()) >=
            (int)sizeof draft ||
        !wide_path(draft, &from) || !wide_path(path, &to)) {
        return fail(TENON_ERROR_FILE, "its path is too long, or not UTF-8");
    }
    make_folders(&from);
    Status status = file_write(draft, bytes, size);
    if (status == TENON_OK && !MoveFileExW(from.text, to.text, MOVEFILE_REPLACE_EXISTING)) {
        status = fail_with_last_error();
    }
    if (status != TENON_OK) {
        DeleteFileW(from.text);
    }
    return status;
}

void file_touch(const char *path) {
    HANDLE handle = open_file(path, FILE_WRITE_ATTRIBUTES, OPEN_EXISTING);
    if (handle != INVALID_HANDLE_VALUE) {
        FILETIME now;
        GetSystemTimeAsFileTime(&now);
        SetFileTime(handle, NULL, NULL, &now);
        CloseHandle(handle);
    }
}

bool file_remove(const char *path) {
    Wide wide;
    return wide_path(path, &wide) &&
           (DeleteFileW(wide.text) || GetLastError() == ERROR_FILE_NOT_FOUND);
}

static uint64_t joined(DWORD high, DWORD low) {
    return (uint64_t)high << 32U | low;
}

void folder_list(const char *folder, void (*visit)(void *user, const FileEntry *entry),
                 void *user) {
    char name[LONGEST_PATH];
    Wide pattern;
    WIN32_FIND_DATAW found;
    bool is_named =
        snprintf(name, sizeof name, "%s/*", folder) < (int)sizeof name && wide_path(name, &pattern);
    HANDLE search = is_named ? FindFirstFileW(pattern.text, &found) : INVALID_HANDLE_VALUE;
    if (search == INVALID_HANDLE_VALUE) {
        return;
    }
    do {
        if (!(found.dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT)) &&
            WideCharToMultiByte(CP_UTF8, 0, found.cFileName, -1, name, sizeof name, NULL, NULL)) {
            FILETIME time = found.ftLastWriteTime;
            visit(user, &(FileEntry){name, joined(found.nFileSizeHigh, found.nFileSizeLow),
                                     joined(time.dwHighDateTime, time.dwLowDateTime)});
        }
    } while (FindNextFileW(search, &found));
    FindClose(search);
}

// With forward slashes, and without the prefix \\?\ of a long path.
static char *plain_path(char *path) {
    for (char *slash = strchr(path, '\\'); slash; slash = strchr(slash, '\\')) {
        *slash = '/';
    }
    if (strncmp(path, "//?/UNC/", strlen("//?/UNC/")) == 0) {
        path += strlen("//?/UN");
        *path = '/';
    }
    return strncmp(path, "//?/", strlen("//?/")) == 0 ? path + strlen("//?/") : path;
}

static bool ask_final_path(const Wide *path, Wide *final) {
    HANDLE handle = open_wide(path, 0, OPEN_EXISTING);
    if (handle == INVALID_HANDLE_VALUE) {
        return false;
    }
    DWORD length = GetFinalPathNameByHandleW(handle, final->text, LONGEST_PATH, 0);
    CloseHandle(handle);
    return length > 0 && length < LONGEST_PATH;
}

// Wine gives no answer for a long path. Then a parent is asked, unless a link lies in between.
static bool find_final_path(const Wide *path, Wide *final) {
    Wide start = *path;
    while (!ask_final_path(&start, final)) {
        wchar_t *slash = wcsrchr(start.text, L'\\');
        // The attributes of an absent file have every bit set.
        if (!slash || (GetFileAttributesW(start.text) & FILE_ATTRIBUTE_REPARSE_POINT)) {
            return false;
        }
        *slash = L'\0';
    }
    const wchar_t *rest = path->text + wcslen(start.text);
    return wcslen(final->text) + wcslen(rest) < LONGEST_PATH && wcscat(final->text, rest);
}

char *path_resolve(Arena *arena, const char *path) {
    Wide wide;
    Wide final;
    char resolved[LONGEST_PATH];
    // Windows reduces `file/.` to the file, where POSIX finds nothing.
    bool needs_folder = strcmp(path + path_folder_length(path), ".") == 0;
    if (!wide_path(path, &wide) ||
        (needs_folder && !(GetFileAttributesW(wide.text) & FILE_ATTRIBUTE_DIRECTORY)) ||
        !find_final_path(&wide, &final) ||
        !WideCharToMultiByte(CP_UTF8, 0, final.text, -1, resolved, LONGEST_PATH, NULL, NULL)) {
        return NULL;
    }
    const char *plain = plain_path(resolved);
    return arena_string(arena, plain, strlen(plain));
}

// ---- The environment. getenv would give the code page's letters, and miss a host's changes.

typedef struct Kept {
    struct Kept *next;
    char text[];
} Kept;

// A copy that lasts as long as the process. Equal texts share one.
static const char *keep(const char *text) {
    static Mutex mutex = MUTEX_INITIALIZER;
    static Kept *all;
    mutex_lock(&mutex);
    Kept **link = &all;
    while (*link && strcmp((*link)->text, text) != 0) {
        link = &(*link)->next;
    }
    if (!*link && (*link = calloc(1, sizeof **link + strlen(text) + 1))) {
        memcpy((*link)->text, text, strlen(text));
    }
    const char *kept = *link ? (*link)->text : NULL;
    mutex_unlock(&mutex);
    return kept;
}

const char *environment_get(const char *name) {
    Wide key;
    Wide value;
    DWORD length =
        wide_text(name, &key) ? GetEnvironmentVariableW(key.text, value.text, LONGEST_PATH) : 0;
    char *text = length > 0 && length < LONGEST_PATH ? utf8_from_wide(value.text) : NULL;
    const char *kept = text ? keep(text) : NULL;
    free(text);
    return kept;
}

// ---- Libraries. They stay loaded: GPU drivers do not survive being unloaded.

static bool exists(const Wide *path) {
    return GetFileAttributesW(path->text) != INVALID_FILE_ATTRIBUTES;
}

// The library's own folder is searched for the libraries that it needs. No failure opens a dialog.
static void *load_library(const Wide *path, const char *name) {
    DWORD former_mode = 0;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &former_mode);
    HMODULE library = LoadLibraryExW(path->text, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    DWORD code = GetLastError();
    SetThreadErrorMode(former_mode, NULL);
    if (!library && code == ERROR_MOD_NOT_FOUND) {
        error_set("a library that %s needs was not found", name);
    } else if (!library) {
        error_set("Windows refuses to load %s, with error %lu", name, code);
    }
    return library;
}

static bool find_on_path(const Wide *name, Wide *path) {
    DWORD size = GetEnvironmentVariableW(L"PATH", NULL, 0);
    wchar_t *folders = calloc(size + 1, sizeof *folders);
    DWORD length = folders && GetEnvironmentVariableW(L"PATH", folders, size) && *folders
                       ? SearchPathW(folders, name->text, NULL, LONGEST_PATH, path->text, NULL)
                       : 0;
    free(folders);
    return length > 0 && length < LONGEST_PATH;
}

// A bare name is looked for beside the program, in the system's folder, in those that the host has
// added, and on PATH. It is never looked for in the working folder, where anyone may have put one.
void *library_open(const char *path) {
    Wide name;
    Wide file;
    bool is_bare = path_folder_length(path) == 0 && wide_text(path, &name);
    void *library =
        is_bare ? LoadLibraryExW(name.text, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS) : NULL;
    if (library) {
        return library;
    }
    if (is_bare ? find_on_path(&name, &file) : wide_path(path, &file) && exists(&file)) {
        return load_library(&file, path);
    }
    error_set("%s: cannot open it: no such file", path);
    return NULL;
}

void *library_open_beside(const char *name) {
    static const wchar_t marker = 0;
    HMODULE code = NULL;
    Wide path;
    Wide file;
    DWORD flags =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    DWORD length = GetModuleHandleExW(flags, &marker, &code)
                       ? GetModuleFileNameW(code, path.text, LONGEST_PATH)
                       : 0;
    wchar_t *slash = length ? wcsrchr(path.text, L'\\') : NULL;
    if (slash && wide_text(name, &file) && length + wcslen(file.text) < LONGEST_PATH) {
        wcscpy(slash + 1, file.text);
        if (exists(&path)) {
            return load_library(&path, name);
        }
    }
    error_set("%s was not found", name);
    return NULL;
}

// Only Linux's drivers are known to need it.
void library_pin(const char *part) {
    (void)part;
}

void (*library_symbol(void *library, const char *name))(void) {
    return (void (*)(void))GetProcAddress(library, name);
}

// ---- Time and threads

uint64_t clock_ns(void) {
    LARGE_INTEGER now;
    LARGE_INTEGER rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return (uint64_t)(now.QuadPart / rate.QuadPart * NS_PER_S +
                      now.QuadPart % rate.QuadPart * NS_PER_S / rate.QuadPart);
}

// Under a millisecond it only yields, since a sleep lasts a whole tick of up to 16.
void sleep_us(unsigned microseconds) {
    Sleep(microseconds / US_PER_MS);
}

int core_count(void) {
    DWORD_PTR allowed = 0;
    DWORD_PTR present = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
    DWORD cores = allowed ? (DWORD)__builtin_popcountll(allowed)
                          : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    return (int)max_i64(cores, 1);
}

// A job object's limit is left out, as it makes allocations fail rather than ending the process.
uint64_t machine_memory(void) {
    static Mutex mutex = MUTEX_INITIALIZER; // Wine answers 0 while another thread is asking
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    mutex_lock(&mutex);
    bool is_known = GlobalMemoryStatusEx(&memory);
    mutex_unlock(&mutex);
    return is_known ? memory.ullTotalPhys : UINT64_MAX;
}

uint64_t random_seed(void) {
    unsigned high = 0;
    unsigned low = 0;
    rand_s(&high);
    rand_s(&low);
    return joined(high, low);
}

bool system_has_dotprod(void) {
    return false;
}
#endif
