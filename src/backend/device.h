// A device, as the compiler and the runtime see it.
#ifndef TENON_BACKEND_DEVICE_H
#define TENON_BACKEND_DEVICE_H

#include "backend/capabilities.h"
#include "base/pool.h"
#include "ir/schedule.h"

typedef struct Provider Provider;

// What the passes must respect.
typedef struct Limits {
    int operands;           // the buffers that one kernel may read
    size_t buffer_bytes;    // of a tensor, and of a scratch block
    size_t paged_bytes;     // of an input or an output in pages of `buffer_bytes`; 0 for no pages
    bool separates_writes;  // a scratch block that a kernel writes holds none of its other buffers
    bool prefers_recompute; // cheap arithmetic under a broadcast beats one more kernel
    bool shares_launches;   // a kernel may have several outputs and anchors; see Kernel
    bool decodes_ahead;     // no kernel decodes weights, so the host does, however much they grow
    bool has_int8_gemm;     // it takes every Int8Gemm, so those need not be stated as blocks too
    PrimitiveSet optional;  // the optional primitives that it takes, at any size and in any type
    bool minds_layouts;     // its norms and takes are slow unless they go in the order of memory
    bool packs_recurrences; // as it does GEMMs, with block-quantised weights too
    int gemv_rows;          // the most rows of a matmul that is marked Matmul.is_gemv
} Limits;

static inline int64_t page_length(const Limits *limits, Type type) { // in elements
    return (int64_t)limits->buffer_bytes * 8 / type_bits(type);
}

static inline bool is_packed_by(const Limits *limits, const Node *node) {
    return node_is_gemm(node) ||
           (HAS_RARE_PATHS && limits->packs_recurrences && node->primitive == PRIM_RECURRENCE);
}

// The first member of each provider's own device.
typedef struct Device {
    const Provider *provider;
    Pool *pool; // the context's threads
    Limits limits;
    Capabilities capabilities;
    char capability_text[CAPABILITY_TEXT_BYTES]; // from capabilities_print
    char name[160];
    bool is_software;
    bool has_timestamps;
    _Atomic bool is_lost;
} Device;

#endif
