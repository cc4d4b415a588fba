// Reads memory that the processor does not cache, with x86's streaming loads.
#include "base/uncached.h"

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

bool can_copy_uncached(void) {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_SSE4_1);
}

// The fence drops whatever an earlier copy has left in the streaming buffers.
__attribute__((target("sse4.1"))) void copy_uncached(void *destination, const void *source,
                                                     size_t bytes) {
    size_t whole = (uintptr_t)source % sizeof(__m128i) == 0 ? bytes / sizeof(__m128i) : 0;
    __m128i_u *to = destination;
    __m128i *from = (__m128i *)source;
    _mm_mfence();
    for (size_t at = 0; at < whole; at++) {
        _mm_storeu_si128(to + at, _mm_stream_load_si128(from + at));
    }
    size_t done = whole * sizeof(__m128i);
    memcpy((char *)destination + done, (const char *)source + done, bytes - done);
}
#else
bool can_copy_uncached(void) {
    return false;
}

void copy_uncached(void *destination, const void *source, size_t bytes) {
    memcpy(destination, source, bytes);
}
#endif
