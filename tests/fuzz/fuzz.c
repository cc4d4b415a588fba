// The checks and the allocator of the fuzz targets.
#define _POSIX_C_SOURCE 200809L // NOLINT(bugprone-reserved-identifier)
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

FuzzHeap fuzz_heap;

void fuzz_abort(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: %s is false; the last error is \"%s\"\n", file, line, condition,
            tenon_last_error());
    abort();
}

bool fuzz_succeeded(tenon_status status) {
    CHECK(status == TENON_OK || (*tenon_last_error() && !strchr(tenon_last_error(), '\n')));
    return status == TENON_OK;
}

void fuzz_touch(const void *bytes, size_t size) {
    static char copy[4096];
    static void *(*volatile move)(void *, const void *, size_t) = memcpy; // never optimised away
    for (size_t at = 0; at < size; at += sizeof copy) {
        move(copy, (const char *)bytes + at, size - at < sizeof copy ? size - at : sizeof copy);
    }
}

void fuzz_touch_text(const char *text) {
    fuzz_touch(text, strlen(text));
}

void fuzz_touch_tensor(const tenon_tensor *tensor) {
    CHECK(tensor && tenon_tensor_rank(tensor) <= TENON_MAX_RANK);
    fuzz_touch(tenon_tensor_data(tensor), tenon_tensor_bytes(tensor));
    for (size_t index = 0, size = 0; tenon_tensor_string(tensor, index, &size); index++) {
        fuzz_touch(tenon_tensor_string(tensor, index, NULL), size + 1);
    }
    if (tenon_tensor_kind(tensor) == TENON_MAP) {
        fuzz_touch_tensor(tenon_map_keys(tensor));
        fuzz_touch_tensor(tenon_map_values(tensor));
    }
    for (size_t index = 0; index < tenon_sequence_length(tensor); index++) {
        fuzz_touch_tensor(tenon_sequence_item(tensor, index));
    }
}

static void *allocate(void *user, size_t bytes, size_t alignment) {
    (void)user;
    void *memory = NULL;
    if (++fuzz_heap.made == fuzz_heap.failing || posix_memalign(&memory, alignment, bytes) != 0) {
        return NULL;
    }
    fuzz_heap.live++;
    return memory;
}

static void release(void *user, void *memory) {
    (void)user;
    fuzz_heap.live--;
    free(memory);
}

void fuzz_begin(void) {
    tenon_allocator allocator = {sizeof allocator, allocate, release, NULL};
    CHECK(tenon_set_allocator(&allocator) == TENON_OK);
    fuzz_heap.made = 0;
}

void fuzz_end(void) {
    CHECK(fuzz_heap.live == 0);
}
