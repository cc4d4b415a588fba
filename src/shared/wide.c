// Between UTF-8 and UTF-16, on Windows.
#include "shared/wide.h"

#ifdef _WIN32
#include <stdlib.h>
#include <wchar.h>
#include <windows.h>

// After one of these, Windows takes a path of any length, but no dots and no forward slashes.
#define VERBATIM L"\\\\?\\"
#define VERBATIM_SHARE L"\\\\?\\UNC\\"
#define DEVICE L"\\\\.\\"
#define SHARE L"\\\\"

enum { LONGEST_PLAIN_PATH = MAX_PATH - 13 }; // of a folder, which must have room for an 8.3 name

static bool starts_with(const wchar_t *text, const wchar_t *prefix) {
    return _wcsnicmp(text, prefix, wcslen(prefix)) == 0;
}

bool wide_text(const char *text, Wide *wide) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide->text, LONGEST_PATH);
}

// Without its prefix, a path has a root that `..` cannot climb out of.
static const wchar_t *without_prefix(wchar_t *path) {
    for (wchar_t *slash = wcschr(path, L'/'); slash; slash = wcschr(slash, L'/')) {
        *slash = L'\\';
    }
    if (starts_with(path, VERBATIM_SHARE)) {
        path += wcslen(VERBATIM_SHARE) - wcslen(SHARE);
        *path = L'\\';
    } else if (starts_with(path, VERBATIM) || starts_with(path, DEVICE)) {
        wchar_t *drive = path + wcslen(VERBATIM);
        path = drive[0] && drive[1] == L':' ? drive : path;
    }
    return path;
}

static void replace_start(wchar_t *path, const wchar_t *old, const wchar_t *start) {
    const wchar_t *rest = path + wcslen(old);
    wmemmove(path + wcslen(start), rest, wcslen(rest) + 1);
    wmemcpy(path, start, wcslen(start));
}

bool wide_path(const char *path, Wide *wide) {
    Wide given;
    DWORD room = LONGEST_PATH - (DWORD)wcslen(VERBATIM_SHARE);
    DWORD length = wide_text(path, &given)
                       ? GetFullPathNameW(without_prefix(given.text), room, wide->text, NULL)
                       : 0;
    if (length >= room) {
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
        return false;
    }
    if (length > LONGEST_PLAIN_PATH && !starts_with(wide->text, VERBATIM) &&
        !wide_is_device(wide)) {
        bool is_share = starts_with(wide->text, SHARE);
        replace_start(wide->text, is_share ? SHARE : L"", is_share ? VERBATIM_SHARE : VERBATIM);
    }
    return length > 0;
}

bool wide_is_device(const Wide *path) {
    return starts_with(path->text, DEVICE);
}

char *utf8_from_wide(const wchar_t *text) {
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrow = size > 0 ? malloc((size_t)size) : NULL;
    if (narrow) {
        WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, size, NULL, NULL);
    }
    return narrow;
}
#endif
