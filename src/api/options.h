// The public structs that start with their size, which may be an older or a newer one than ours.
#ifndef TENON_API_OPTIONS_H
#define TENON_API_OPTIONS_H

#include <string.h>

#include "base/error.h"

static inline Status sized_length(const void *theirs, size_t our_size, size_t *length) {
    memcpy(length, theirs, sizeof *length);
    if (*length < sizeof *length) {
        return fail(TENON_ERROR_ARGUMENT, "set the struct's `size` field to its sizeof");
    }
    *length = *length < our_size ? *length : our_size;
    return TENON_OK;
}

// Fields that the caller's version lacks become zero, as do all if `theirs` is NULL.
static inline Status sized_read(void *ours, size_t our_size, const void *theirs) {
    size_t length = 0;
    memset(ours, 0, our_size);
    if (theirs) {
        TRY(sized_length(theirs, our_size, &length));
        memcpy(ours, theirs, length);
    }
    return TENON_OK;
}

// Fills the fields after `size` that the caller's version has.
static inline Status sized_write(void *theirs, const void *ours, size_t our_size) {
    size_t length = 0;
    TRY(sized_length(theirs, our_size, &length));
    memcpy((char *)theirs + sizeof length, (const char *)ours + sizeof length,
           length - sizeof length);
    return TENON_OK;
}

// Fails the public function that it is in unless its arguments meet the condition.
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            return fail(TENON_ERROR_ARGUMENT, "%s needs %s", __func__, #condition);                \
        }                                                                                          \
    } while (0)

#endif
