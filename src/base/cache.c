// The files of a cache: a header that vouches for the contents, and then the contents.
#include "base/cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/platform.h"

#define NAME_FORMAT "%016" PRIx64 "%016" PRIx64

enum {
    MEBIBYTE_BITS = 20,
    DEFAULT_MEBIBYTES = 4096,
    NAME_LENGTH = 32,   // a key in hexadecimal
    BLOCK_BYTES = 4096, // a file takes whole blocks of the disk
    SLACK_SHARE = 8     // trimming frees this share of the limit, so that it is rare
};

typedef struct Header {
    char format[8];
    Hash key;
    Hash digest;
} Header;

static Header header_of(Hash key, const void *contents, size_t bytes) {
    Header header = {"tenon 1", key, {0}};
    hash_bytes(&header.digest, contents, bytes);
    return header;
}

static const char *user_folder(Arena *arena) {
#ifdef _WIN32
    const char *caches = environment_get("LOCALAPPDATA");
#else
    const char *caches = environment_get("XDG_CACHE_HOME");
#endif
    const char *home = environment_get("HOME");
    if (!caches && !home) {
        return NULL;
    }
    Text path = {0};
    text_print(&path, caches ? "%s/tenon" : "%s/.cache/tenon", caches ? caches : home);
    const char *folder = path.failed ? NULL : arena_string(arena, path.data, path.length);
    text_free(&path);
    return folder;
}

void cache_init(Cache *cache, Arena *arena) {
    cache->folder = user_folder(arena);
    cache->limit = (int64_t)DEFAULT_MEBIBYTES << MEBIBYTE_BITS;
    cache->room = 0;
}

bool cache_configure(Cache *cache, const char *name, const char *value) {
    if (strcmp(name, "cache") == 0) {
        cache->folder = strcmp(value, "off") == 0 ? NULL : value;
        return *value != '\0';
    }
    char *end = NULL;
    int64_t mebibytes = strtoll(value, &end, 10);
    if (strcmp(name, "cache_limit") != 0 || *end || mebibytes < 1 || mebibytes > INT32_MAX) {
        return false;
    }
    cache->limit = mebibytes << MEBIBYTE_BITS;
    return true;
}

// ---- Trimming

typedef struct Listing {
    const char *folder;
    Arena arena;
    LIST(FileEntry) files; // with whole paths for names, and sizes in whole blocks
    int64_t bytes;
} Listing;

// A process that was killed may have left a draft.
static void note_file(void *user, const FileEntry *file) {
    Listing *listing = user;
    const char *rest = file->name + strspn(file->name, "0123456789abcdef");
    if (rest != file->name + NAME_LENGTH ||
        (*rest && strncmp(rest, DRAFT_SUFFIX, strlen(DRAFT_SUFFIX)) != 0)) {
        return;
    }
    Text path = {0};
    text_print(&path, "%s/%s", listing->folder, file->name);
    FileEntry noted = {path.failed ? NULL : arena_string(&listing->arena, path.data, path.length),
                       (uint64_t)round_up((int64_t)file->size, BLOCK_BYTES), file->modified};
    if (noted.name && LIST_PUSH(&listing->arena, &listing->files, noted)) {
        listing->bytes += (int64_t)noted.size;
    }
    text_free(&path);
}

// The folder may be shared with other programs, which name files by their hashes too.
static bool is_own(const char *path) {
    static const char any_format[] = "tenon ";
    MappedFile file = {0};
    bool has_header = file_map(path, &file) == TENON_OK && file.size >= sizeof(Header) &&
                      memcmp(file.bytes, any_format, strlen(any_format)) == 0;
    Header header = {0};
    if (has_header) {
        memcpy(&header, file.bytes, sizeof header);
    }
    file_unmap(&file);
    char name[NAME_LENGTH + 1];
    snprintf(name, sizeof name, NAME_FORMAT, header.key.high, header.key.low);
    return has_header && strncmp(path + path_folder_length(path), name, NAME_LENGTH) == 0;
}

static int by_age(const void *a, const void *b) {
    uint64_t first = ((const FileEntry *)a)->modified;
    uint64_t second = ((const FileEntry *)b)->modified;
    return (first > second) - (first < second);
}

static void remove_oldest(Listing *listing, int64_t kept_bytes) {
    FileEntry *files = listing->files.items;
    int count = 0;
    for (int at = 0; at < listing->files.count; at++) {
        if (is_own(files[at].name)) {
            files[count++] = files[at];
        } else {
            listing->bytes -= (int64_t)files[at].size;
        }
    }
    if (count > 0) {
        qsort(files, (size_t)count, sizeof *files, by_age);
    }
    for (int at = 0; at < count && listing->bytes > kept_bytes; at++) {
        listing->bytes -= file_remove(files[at].name) ? (int64_t)files[at].size : 0;
    }
}

// Other processes write there too, so the folder is measured again after each share of the limit.
static void make_room(Cache *cache, int64_t bytes) {
    if (atomic_fetch_sub(&cache->room, bytes) >= bytes) {
        return;
    }
    int64_t slack = cache->limit / SLACK_SHARE;
    Listing listing = {.folder = cache->folder};
    folder_list(cache->folder, note_file, &listing);
    if (listing.bytes + bytes > cache->limit) {
        remove_oldest(&listing, cache->limit - max_i64(bytes, slack));
    }
    cache->room = min_i64(cache->limit - listing.bytes - bytes, slack);
    arena_free(&listing.arena);
}

// ---- Entries. The time of modification is that of the latest use.

static Text path_of(const char *folder, Hash key) {
    Text path = {0};
    text_print(&path, "%s/" NAME_FORMAT, folder, key.high, key.low);
    return path;
}

bool cache_read(const Cache *cache, Hash key, Text *contents) {
    if (!cache->folder) {
        return false;
    }
    Text path = path_of(cache->folder, key);
    MappedFile file = {0};
    bool is_sound =
        !path.failed && file_map(path.data, &file) == TENON_OK && file.size >= sizeof(Header);
    if (is_sound) {
        Header header = header_of(key, file.bytes + sizeof header, file.size - sizeof header);
        is_sound = memcmp(&header, file.bytes, sizeof header) == 0;
    }
    if (is_sound) {
        text_append(contents, (const char *)file.bytes + sizeof(Header),
                    file.size - sizeof(Header));
    }
    file_unmap(&file);
    if (is_sound) {
        file_touch(path.data);
    }
    text_free(&path);
    return is_sound && !contents->failed;
}

void cache_write(Cache *cache, Hash key, const void *contents, size_t bytes) {
    const char *folder = cache->folder;
    int64_t stored_bytes = round_up((int64_t)(sizeof(Header) + bytes), BLOCK_BYTES);
    if (!folder) {
        return;
    }
    if (stored_bytes > cache->limit) {
        log_message(TENON_LOG_WARNING,
                    "%zu bytes are too many for the cache in %s (raise the setting cache_limit)",
                    bytes, folder);
        return;
    }
    make_room(cache, stored_bytes);
    Header header = header_of(key, contents, bytes);
    Text path = path_of(folder, key);
    Text entry = {0};
    text_append(&entry, (const char *)&header, sizeof header);
    text_append(&entry, contents, bytes);
    if (!path.failed && !entry.failed &&
        file_replace(path.data, entry.data, entry.length) != TENON_OK) {
        log_message(TENON_LOG_INFO, "the cache in %s cannot be written: %s", folder,
                    tenon_last_error());
    }
    text_free(&entry);
    text_free(&path);
}
