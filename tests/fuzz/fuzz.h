// What the fuzz targets share. Each is linked with libFuzzer, or with replay.c in its place.
#ifndef TENON_TESTS_FUZZ_H
#define TENON_TESTS_FUZZ_H

#include "tenon/tenon.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define CHECK(condition) ((condition) ? (void)0 : fuzz_abort(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_abort(const char *condition, const char *file, int line);

// Whether it is TENON_OK. Any other status must come with one line of text.
bool fuzz_succeeded(tenon_status status);

// Read every byte, so that a sanitizer sees those that are not there.
void fuzz_touch(const void *bytes, size_t size);
void fuzz_touch_text(const char *text);
void fuzz_touch_tensor(const tenon_tensor *tensor);

// Tenon's memory comes with no slack around it, and is counted.
typedef struct FuzzHeap {
    size_t live;    // allocations
    size_t made;    // since the input began
    size_t failing; // the one of those that fails, from 1; or 0
} FuzzHeap;

extern FuzzHeap fuzz_heap;

void fuzz_begin(void);
void fuzz_end(void); // checks that nothing is left

#endif
