// KV caches that grow in place. An output that is an input with more appended, as a language
// model's `present` is its `past`, gets spare capacity along that axis when it stays on the device.
// Fed back, it shares its storage with the next one, and only the new part is written.
#ifndef TENON_COMPILER_FRONTEND_KV_CACHE_H
#define TENON_COMPILER_FRONTEND_KV_CACHE_H

#include "compiler/plan.h"

// If `node` appends to an input: the node that does so with spare capacity, by a view of which
// `node` is replaced. Otherwise NULL.
Value kv_cache_widen(Value node, const Limits *limits, Pitch *pitch);

#endif
