// Allocators: the client's own, and Tenon's for the host and for a session's devices.
#ifndef TENON_ORT_ALLOCATOR_H
#define TENON_ORT_ALLOCATOR_H

#include "status.h"

// Whether it is Tenon's. If so, `*context` is its device's, or NULL for the host.
bool is_own_allocator(const OrtAllocator *allocator, tenon_context **context);

// A copy for the client to free with `allocator`.
OrtStatus *give_text(OrtAllocator *allocator, const char *text, char **out);

#endif
