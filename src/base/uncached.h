// Reads memory that the processor does not cache, such as a card's.
#ifndef TENON_BASE_UNCACHED_H
#define TENON_BASE_UNCACHED_H

#include <stdbool.h>
#include <stddef.h>

// Whether this processor can fetch such memory a line at a time. Only then may the other be called.
bool can_copy_uncached(void);
void copy_uncached(void *destination, const void *source, size_t bytes);

#endif
