// Caches that grow in place. An output that is an input with more appended, as a language model's
// `present` is its `past`, gets spare capacity along that axis when it stays on the device. Fed
// back, it shares its storage with the next one, and only the new part is written.
#ifndef TENON_RUNTIME_KV_CACHE_H
#define TENON_RUNTIME_KV_CACHE_H

#include "compiler/plan.h"

// ---- Planning

// If `node` appends to an input: the node that does so with spare capacity, by a view of which
// `node` is replaced. Otherwise NULL.
Value kv_cache_widen(Value node, const Limits *limits, Pitch *pitch);

// The input whose storage the stage's output may share, as one of the plan's registers.
int kv_cache_find_source(const Stage *stage, int output);

// ---- Running

// The tensor for a register with a pitch. It shares the storage of `past`, which may be NULL, if
// that has room and nothing was appended to it before.
Status kv_cache_make(BufferPool *pool, const Register *output, Tensor *past, Tensor **tensor);

// Copies the elements of a tensor with a pitch from its stored form, on the host, to a dense one.
// The two may be the same memory.
void kv_cache_compact(const Tensor *tensor, void *destination, const void *stored);

#endif
