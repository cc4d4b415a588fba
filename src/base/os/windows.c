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

enum { LONGEST_PATH = 4096, LONGEST_WRITE = 1 << 30, NS_PER_S = 1000000000, US_PER_MS = 1000 };

// ---- Files

typedef struct Wide {
    wchar_t text[LONGEST_PATH];
} Wide;

static Status fail_with_last_error(void) {
    DWORD code = GetLastError();
    if (code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND) {
        return fail(TENON_ERROR_FILE, "no such file");
    }
    return fail(code == ERROR_NOT_ENOUGH_MEMORY ? TENON_ERROR_MEMORY : TENON_ERROR_FILE, "%s %lu",
                code == ERROR_ACCESS_DENIED ? "access is denied, with error" : "Windows error",
                code);
}

static bool widen(const char *path, Wide *wide) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide->text, LONGEST_PATH);
}

static HANDLE open_file(const char *path, DWORD access, DWORD disposition, DWORD flags) {
    Wide wide;
    return widen(path, &wide) ? CreateFileW(wide.text, access, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                            NULL, disposition, flags, NULL)
                              : INVALID_HANDLE_VALUE;
}

static Status map_handle(HANDLE handle, MappedFile *file) {
    LARGE_INTEGER size;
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
    HANDLE handle = open_file(path, GENERIC_READ, OPEN_EXISTING, 0);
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
    made->handle = open_file(path, GENERIC_READ, OPEN_EXISTING, 0);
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
    HANDLE handle = open_file(path, GENERIC_WRITE, CREATE_ALWAYS, 0);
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
        !widen(draft, &from) || !widen(path, &to)) {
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
    HANDLE handle = open_file(path, FILE_WRITE_ATTRIBUTES, OPEN_EXISTING, 0);
    if (handle != INVALID_HANDLE_VALUE) {
        FILETIME now;
        GetSystemTimeAsFileTime(&now);
        SetFileTime(handle, NULL, NULL, &now);
        CloseHandle(handle);
    }
}

bool file_remove(const char *path) {
    Wide wide;
    return widen(path, &wide) && (DeleteFileW(wide.text) || GetLastError() == ERROR_FILE_NOT_FOUND);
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
        snprintf(name, sizeof name, "%s/*", folder) < (int)sizeof name && widen(name, &pattern);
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

// Without the prefix \\?\, which would forbid forward slashes and dots.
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

char *path_resolve(Arena *arena, const char *path) {
    HANDLE handle = open_file(path, 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    if (handle == INVALID_HANDLE_VALUE) {
        return NULL;
    }
    Wide wide;
    char resolved[LONGEST_PATH];
    DWORD length = GetFinalPathNameByHandleW(handle, wide.text, LONGEST_PATH, 0);
    CloseHandle(handle);
    if (length == 0 || length >= LONGEST_PATH ||
        !WideCharToMultiByte(CP_UTF8, 0, wide.text, -1, resolved, LONGEST_PATH, NULL, NULL)) {
        return NULL;
    }
    const char *plain = plain_path(resolved);
    return arena_string(arena, plain, strlen(plain));
}

const char *environment_get(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

// ---- Libraries. They stay loaded: GPU drivers do not survive being unloaded.

static void *load_library(const wchar_t *path, const char *name) {
    HMODULE library = path ? LoadLibraryW(path) : NULL;
    if (!library) {
        error_set("%s: cannot open it (Windows error %lu)", name, GetLastError());
    }
    return library;
}

void *library_open(const char *path) {
    Wide wide;
    return load_library(widen(path, &wide) ? wide.text : NULL, path);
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
    if (slash && widen(name, &file) && length + wcslen(file.text) < LONGEST_PATH) {
        wcscpy(slash + 1, file.text);
        if (GetFileAttributesW(path.text) != INVALID_FILE_ATTRIBUTES) {
            return load_library(path.text, name);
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
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    return GlobalMemoryStatusEx(&memory) ? memory.ullTotalPhys : UINT64_MAX;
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
