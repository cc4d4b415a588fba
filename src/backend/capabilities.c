// Lists and prints a device's capabilities.
#include "backend/capabilities.h"

#include <stdio.h>
#include <string.h>

bool has_matrix_unit(const Capabilities *capabilities, MatrixUnit needed) {
    for (int index = 0; index < capabilities->matrix_unit_count; index++) {
        const MatrixUnit *unit = &capabilities->matrix_units[index];
        if (unit->operands == needed.operands && unit->sums == needed.sums && unit->m == needed.m &&
            unit->n == needed.n && unit->k == needed.k && unit->is_tf32 == needed.is_tf32) {
            return true;
        }
    }
    return false;
}

void add_matrix_unit(Capabilities *capabilities, MatrixUnit unit) {
    if (unit.operands != TENON_UNDEFINED && unit.sums != TENON_UNDEFINED &&
        capabilities->matrix_unit_count < MAX_MATRIX_UNITS &&
        !has_matrix_unit(capabilities, unit)) {
        capabilities->matrix_units[capabilities->matrix_unit_count++] = unit;
    }
}

// Each name is followed by a comma, and the last comma is then dropped.
void capabilities_print(const Capabilities *capabilities, char text[CAPABILITY_TEXT_BYTES]) {
    snprintf(text, CAPABILITY_TEXT_BYTES, "%s%s", capabilities->has_float16 ? "float16," : "",
             capabilities->has_int8_dot ? "int8-dot," : "");
    size_t length = strlen(text);
    if (capabilities->max_subgroup) {
        snprintf(text + length, CAPABILITY_TEXT_BYTES - length, "subgroups-%d-%d,",
                 capabilities->min_subgroup, capabilities->max_subgroup);
        length = strlen(text);
    }
    for (int index = 0; index < capabilities->matrix_unit_count; index++) {
        const MatrixUnit *unit = &capabilities->matrix_units[index];
        snprintf(text + length, CAPABILITY_TEXT_BYTES - length, "matrix-%dx%dx%d-%s-%s,", unit->m,
                 unit->n, unit->k, unit->is_tf32 ? "tf32" : type_name(unit->operands),
                 type_name(unit->sums));
        length = strlen(text);
    }
    text[length ? length - 1 : 0] = '\0';
}
