// What a device can do, as data from which a kernel's form is chosen.
#ifndef TENON_BACKEND_CAPABILITIES_H
#define TENON_BACKEND_CAPABILITIES_H

#include "base/types.h"

// One shape and type of a matrix unit, such as a tensor core: sums[m, n] += a[m, k] * b[k, n].
typedef struct MatrixUnit {
    Type operands;
    Type sums;
    uint16_t m;
    uint16_t n;
    uint16_t k;
    bool is_tf32; // float32 operands are rounded to 10 bits of mantissa
} MatrixUnit;

enum { MAX_MATRIX_UNITS = 32, CAPABILITY_TEXT_BYTES = 64 + 48 * MAX_MATRIX_UNITS };

// What a device's kernels may use, beyond what every device has. On WebGPU, that depends on the
// features with which the device was opened.
typedef struct Capabilities {
    bool has_float16;      // arithmetic; any device can store the type
    bool has_int8_dot;     // of four int8 pairs packed in two words
    uint16_t min_subgroup; // threads in a subgroup or warp; both 0 if there are no subgroups
    uint16_t max_subgroup;
    int matrix_unit_count;
    MatrixUnit matrix_units[MAX_MATRIX_UNITS];
} Capabilities;

bool has_matrix_unit(const Capabilities *capabilities, MatrixUnit needed);

// Does nothing if the unit is listed already, has an undefined type, or finds the list full.
void add_matrix_unit(Capabilities *capabilities, MatrixUnit unit);

// For tenon_context_info.capabilities.
void capabilities_print(const Capabilities *capabilities, char text[CAPABILITY_TEXT_BYTES]);

#endif
