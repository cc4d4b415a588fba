// A device, as the compiler and the runtime see it.
#ifndef TENON_BACKEND_DEVICE_H
#define TENON_BACKEND_DEVICE_H

#include "base/pool.h"
#include "ir/schedule.h"

typedef struct Provider Provider;

// What the passes must respect.
typedef struct Limits {
    int operands;           // the buffers that one kernel may read
    size_t buffer_bytes;    // of a tensor, and of a scratch block
    bool separates_writes;  // a kernel may not write to a scratch block that it reads
    bool prefers_recompute; // cheap arithmetic under a broadcast beats one more kernel
    bool decodes_ahead;     // no kernel decodes weights, so the host does, however much they grow
    bool has_int8_gemm;     // it takes every Int8Gemm, so those need not be stated as blocks too
    int gemv_rows;          // the most of a product that is to be marked Matmul.is_gemv
} Limits;

// One shape and type of a matrix unit, such as a tensor core: sums[m, n] += a[m, k] * b[k, n].
typedef struct MatrixUnit {
    Type operands;
    Type sums;
    uint16_t m;
    uint16_t n;
    uint16_t k;
    bool is_tf32; // float32 operands are rounded to 10 bits of mantissa
} MatrixUnit;

enum { MAX_MATRIX_UNITS = 32 };

// What a device's kernels may use, beyond what every device has.
typedef struct Capabilities {
    bool has_float16;      // arithmetic; any device can store the type
    bool has_int8_dot;     // of four int8 pairs packed in two words
    uint16_t min_subgroup; // threads in a subgroup or warp; both 0 if there are no subgroups
    uint16_t max_subgroup;
    int matrix_unit_count;
    MatrixUnit matrix_units[MAX_MATRIX_UNITS];
} Capabilities;

static inline bool has_matrix_unit(const Capabilities *capabilities, MatrixUnit wanted) {
    for (int index = 0; index < capabilities->matrix_unit_count; index++) {
        const MatrixUnit *unit = &capabilities->matrix_units[index];
        if (unit->operands == wanted.operands && unit->sums == wanted.sums && unit->m == wanted.m &&
            unit->n == wanted.n && unit->k == wanted.k && unit->is_tf32 == wanted.is_tf32) {
            return true;
        }
    }
    return false;
}

// The first member of each provider's own device.
typedef struct Device {
    const Provider *provider;
    Pool *pool; // the context's threads
    Limits limits;
    Capabilities capabilities;
    char name[160];
    bool is_software;
    bool has_timestamps;
    _Atomic bool is_lost;
} Device;

#endif
