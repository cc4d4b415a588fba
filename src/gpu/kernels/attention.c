// The tensors and sizes that any template for attention is given.
#include "gpu/kernels/kernels.h"

Walk attention_walk(int rank) {
    Walk walk = {.lanes = VEC4};
    for (int axis = 0; axis < rank; axis++) {
        walk_add(&walk, (int)max_i64(X, Z - (rank - 1 - axis)), axis);
    }
    return walk;
}

void shader_attention_sizes(Shader *shader, const Kernel *kernel) {
    const Shape *scores = &kernel->prologue.domain;
    shader_constant(shader, "NAN_IS_ZERO", kernel->attributes.attention.nan_is_zero);
    shader_constant(shader, "BIAS_HIDES", kernel->attributes.attention.bias_hides);
    shader_uniform(shader, "queries", scores->dims[scores->rank - 2]);
    shader_uniform(shader, "keys", scores->dims[scores->rank - 1]);
    shader_real(shader, "scale", kernel->attributes.attention.scale);
    if (kernel->attributes.attention.bias_hides) {
        shader_real(shader, "hiding", HIDING_BIAS);
    }
}

void shader_attention_inputs(Shader *shader, const Kernel *kernel) {
    Walk walk = attention_walk(kernel->prologue.domain.rank);
    const Step *bias = &kernel->prologue.steps[kernel->prologue.step_count - 1];
    shader_constant(shader, "MAY_HIDE", bias->kind != STEP_IMMEDIATE || bias->immediate.real != 0);
    shader_input(shader, "query", &kernel->inputs[0], &walk);
    shader_input(shader, "key", &kernel->inputs[1], &walk);
    shader_input(shader, "value", &kernel->inputs[2], &walk);
    walk.lanes = 1;
    shader_expression(shader, "bias", &kernel->prologue, TENON_UNDEFINED, &walk);
}

void shader_attention(Shader *shader, const Kernel *kernel) {
    Walk walk = attention_walk(kernel->prologue.domain.rank);
    shader_attention_sizes(shader, kernel);
    shader_attention_inputs(shader, kernel);
    shader_finish(shader, kernel, &walk);
}
