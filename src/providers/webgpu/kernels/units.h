// Kernels on matrix units, such as tensor cores. Operands are float16, and sums are float32.
#ifndef TENON_PROVIDERS_WEBGPU_UNITS_H
#define TENON_PROVIDERS_WEBGPU_UNITS_H

#include "gpu/kernels/kernels.h"

// Rows in workgroup memory end in this many spare vec4s, which keeps them off one memory bank.
enum { OPERAND_PADDING = 2, SUM_PADDING = 1, OPERAND_BYTES = 8 };

// Sets the hardware's `unit` to the one of the device's that the kernels use. False if none fits.
bool units_choose(Hardware *hardware);

static inline bool units_are_on(const Hardware *hardware) {
    return hardware->unit_use != UNITS_UNUSED;
}

// Whether they may take a kernel's operand of this type as one float16.
bool units_take(const Hardware *hardware, const Kernel *kernel, Type type);

// The same, as a pair of float16s. Dawn's dialect cannot add two fragments, which pairs need.
bool units_take_pairs(const Hardware *hardware, Type type);

static inline int64_t units_shared_bytes(int64_t operand_vec4s, int64_t sum_vec4s) {
    return operand_vec4s * OPERAND_BYTES + sum_vec4s * VEC4_BYTES;
}

// A workgroup has room for subgroups of the largest size. Where they are smaller, the surplus ones
// repeat the work of the first.
static inline int units_threads(const Hardware *hardware, int subgroups) {
    return subgroups * hardware->capabilities->max_subgroup;
}

// Gives the template all of units.wgsl, with UNIT_M, UNIT_N and UNIT_K, and a workgroup of DOWN by
// ACROSS subgroups. Its `run` gets the subgroup's number as a third argument.
typedef struct UnitGroup {
    int down;
    int across;
    int64_t operand_vec4s;
    int64_t sum_vec4s;
} UnitGroup;

void shader_units(const Hardware *hardware, Shader *shader, const UnitGroup *group);

// False if the portable kernel must do it (attention_units.c).
bool translate_attention_on_units(Job *job);

#endif
