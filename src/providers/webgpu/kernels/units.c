// Which matrix unit the kernels use, and for which types.
#include "providers/webgpu/kernels/units.h"

extern const char units_wgsl[];

static bool is_side(int length) {
    return length == 8 || length == 16;
}

// naga's matrices are square.
bool units_choose(Hardware *hardware) {
    const Capabilities *capabilities = hardware->capabilities;
    MatrixUnit *best = &hardware->unit;
    for (int index = 0; index < capabilities->matrix_unit_count; index++) {
        const MatrixUnit *unit = &capabilities->matrix_units[index];
        if (unit->operands == TENON_FLOAT16 && unit->sums == TENON_FLOAT32 && is_side(unit->m) &&
            is_side(unit->n) && is_side(unit->k) &&
            (!hardware->is_naga || (unit->m == unit->n && unit->n == unit->k)) &&
            unit->m * unit->n * unit->k > best->m * best->n * best->k) {
            *best = *unit;
        }
    }
    return best->m && capabilities->has_float16 && capabilities->max_subgroup;
}

bool units_take(const Hardware *hardware, const Kernel *kernel, Type type) {
    return units_are_on(hardware) &&
           (type == TENON_FLOAT16 || (type == TENON_FLOAT32 && kernel->rounds_operands));
}

bool units_take_pairs(const Hardware *hardware, Type type) {
    return units_are_on(hardware) && hardware->is_naga && type_class(type) == CLASS_F32;
}

void shader_units(const Hardware *hardware, Shader *shader, const UnitGroup *group) {
    shader->key.directives = hardware->is_naga
                                 ? "enable f16;\nenable wgpu_cooperative_matrix;\n"
                                 : "enable f16;\nenable subgroups;\n"
                                   "enable chromium_experimental_subgroup_matrix;\n"
                                   "diagnostic(off, chromium.subgroup_matrix_uniformity);\n";
    shader->key.rounds_natively = hardware->unit_use == UNITS_USED_AND_ROUNDING;
    shader_preface(shader, units_wgsl);
    shader_constant(shader, "IS_NAGA", hardware->is_naga);
    shader_constant(shader, "UNIT_M", hardware->unit.m);
    shader_constant(shader, "UNIT_N", hardware->unit.n);
    shader_constant(shader, "UNIT_K", hardware->unit.k);
    shader_constant(shader, "DOWN", group->down);
    shader_constant(shader, "ACROSS", group->across);
    shader_constant(shader, "OPERAND_VEC4S", group->operand_vec4s);
    shader_constant(shader, "SUM_VEC4S", group->sum_vec4s);
}
