// The storage of KV caches, which grow in place; see compiler/frontend/kv_cache.h.
#ifndef TENON_RUNTIME_KV_CACHE_H
#define TENON_RUNTIME_KV_CACHE_H

#include "runtime/session.h"

// The tensor for one of a plan's inputs, with a reference for the caller. It is the model's own
// value, unless the plan has run-time extents: then it may be the slack, or a padded copy of a
// mask.
Status kv_cache_input(Tensor *const *values, const Register *input, int64_t slack, Tensor **tensor);

// The tensor for a register with a pitch. It shares the storage of `past`, which may be NULL, if
// that has room and nothing was appended to it before.
Status kv_cache_make(BufferPool *pool, const Register *output, int64_t slack, Tensor *past,
                     Tensor **tensor);

// Copies the elements of a tensor with a pitch from its stored form, on the host, to a dense one.
// The two may be the same memory.
void kv_cache_compact(const Tensor *tensor, void *destination, const void *stored);

#endif
