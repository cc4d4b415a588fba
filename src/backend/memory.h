// A device's own memory.
#ifndef TENON_BACKEND_MEMORY_H
#define TENON_BACKEND_MEMORY_H

#include "backend/device.h"

// Where memory lies. Footprints of different spaces, such as two buffers, never overlap.
typedef struct Footprint {
    uintptr_t space;
    uint64_t start;
    uint64_t bytes;
} Footprint;

// Of memory that overlaps only itself.
static inline Footprint footprint_apart(const Memory *memory) {
    return (Footprint){(uintptr_t)memory, 0, 1};
}

// The size of a new buffer, or of one that has been outgrown: with room to spare, so that this is
// rare.
static inline size_t grown_capacity(size_t old, size_t needed, const Limits *limits) {
    enum { LEAST_CAPACITY = 4096 };
    size_t roomy = old ? old + old / 2 : LEAST_CAPACITY;
    roomy = roomy < limits->buffer_bytes ? roomy : limits->buffer_bytes;
    return roomy > needed ? roomy : needed;
}

typedef struct MemoryCalls {
    // `contents` may be NULL. Memory may be freed while submitted work still uses it.
    Status (*create)(Device *device, size_t bytes, const void *contents, Memory **memory);
    // In place of `create`, for a device whose memory has a type and a shape. Such memory is never
    // pooled, and has no room to grow.
    Status (*create_typed)(Device *device, Type type, const Shape *shape, Memory **memory);
    void (*free)(Device *device, Memory *memory);
    // For a device that wraps ranges of the host application's memory.
    Footprint (*footprint)(const Memory *memory);

    // Optional. Host memory that uploads and downloads use in place, and so go on using after
    // they return or are abandoned. Freeing it waits for them.
    Status (*pinned_create)(Device *device, size_t bytes, void **memory);
    void (*pinned_free)(Device *device, void *memory);
} MemoryCalls;

#endif
