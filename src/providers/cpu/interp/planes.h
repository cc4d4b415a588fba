// Work on 2-D blocks: moving them between tensors and their class, and arithmetic on them.
#ifndef TENON_PROVIDERS_CPU_PLANES_H
#define TENON_PROVIDERS_CPU_PLANES_H

#include "base/memory.h"
#include "providers/cpu/simd/loops.h"

// A block of a tensor, in the tensor's own type, with any strides.
typedef struct Elements {
    Type type;
    void *data;
    int64_t offset;
    int64_t row_stride;
    int64_t column_stride;
} Elements;

// One element in its class.
typedef union Number {
    float f32;
    double f64;
    uint32_t u32;
    uint64_t u64;
} Number;

static inline int64_t class_size(Class class) {
    return class == CLASS_F64 || class == CLASS_I64 || class == CLASS_U64 ? 8 : 4;
}

// Whether a type is stored just as its class computes it.
static inline bool type_is_native(Type type) {
    return type_bits(type) >= 32;
}

static inline void *element_at(const void *data, int64_t index, int64_t size) {
    return (char *)data + index * size;
}

// The part of a plane from one element on. Its elements have `size` bytes.
static inline Plane plane_from(Plane plane, int64_t row, int64_t column, int64_t size) {
    plane.data =
        element_at(plane.data, row * plane.row_stride + column * plane.column_stride, size);
    return plane;
}

static inline Plane dense_plane(void *data, int64_t row_stride) {
    return (Plane){data, row_stride, 1};
}

static inline Plane uniform_plane(const Number *number) {
    return (Plane){(void *)number, 0, 0};
}

// Only for types of whole bytes.
static inline Plane elements_plane(const Elements *elements) {
    return (Plane){element_at(elements->data, elements->offset, type_bits(elements->type) / 8),
                   elements->row_stride, elements->column_stride};
}

Number number_from_scalar(Class class, Scalar value);

// Copies elements of `size` bytes. Both sides may have any strides.
void plane_move(const Isa *isa, int64_t size, Plane out, Plane in, Extent extent);

// `out` has column stride 1.
void plane_load(const Isa *isa, Plane out, const Elements *in, Extent extent);
void plane_store(const Isa *isa, const Elements *out, Plane in, Extent extent);

// `class` is that of the last argument.
MapLoop map_loop(const Isa *isa, MapFunction function, Class class);
MapLoop cast_loop(const Isa *isa, Class from, Class to);

// Makes the block one long row, if the planes allow it. mapping_run does so, and runs the loop.
void mapping_flatten(Mapping *mapping);
void mapping_run(MapLoop loop, Mapping *mapping);

// A function of one argument ignores `b`.
void plane_apply(const Isa *isa, MapFunction function, Class class, Plane out, Plane a, Plane b,
                 Extent extent);

// The function that combines two elements under a sum, a product, a minimum or a maximum.
MapFunction reduction_function(Reduction reduction);

#endif
