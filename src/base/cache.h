// Results that are slow to make, kept in a folder with a file for each. An entry that is damaged or
// of another format counts as missing, and a folder that cannot be written only costs time. Past
// its limit, the entries that were used least recently are deleted.
#ifndef TENON_BASE_CACHE_H
#define TENON_BASE_CACHE_H

#include <stdatomic.h>

#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"

typedef struct Cache {
    const char *folder;        // with NULL, nothing is read or written
    int64_t limit;             // in bytes
    atomic_int_least64_t room; // the bytes that may be written before the folder is measured again
} Cache;

// In the user's own folder, if the environment names one, and with the default limit.
void cache_init(Cache *cache, Arena *arena);

// Applies a provider's setting `cache` or `cache_limit`. False for any other, and for a bad value.
bool cache_configure(Cache *cache, const char *name, const char *value);

bool cache_read(const Cache *cache, Hash key, Text *contents);
void cache_write(Cache *cache, Hash key, const void *contents, size_t bytes);

#endif
