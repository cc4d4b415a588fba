// Recurrent layers: a workgroup takes one example in one direction through all of its steps.
#include "gpu/kernels/kernels.h"

extern const char recurrence_wgsl[];

enum { SHARED_VECTORS = 2, THREAD_STEP = 32 };

int64_t recurrence_shared_bytes(int64_t hidden) {
    return SHARED_VECTORS * hidden * WORD_BYTES;
}

static void add_activations(Shader *shader, const Recurrence *how) {
    static const char *const names[2][MAX_ACTIVATIONS][3] = {{{"F0", "f0_alpha", "f0_beta"},
                                                              {"G0", "g0_alpha", "g0_beta"},
                                                              {"H0", "h0_alpha", "h0_beta"}},
                                                             {{"F1", "f1_alpha", "f1_beta"},
                                                              {"G1", "g1_alpha", "g1_beta"},
                                                              {"H1", "h1_alpha", "h1_beta"}}};
    for (int direction = 0; direction < 2; direction++) {
        for (int at = 0; at < MAX_ACTIVATIONS; at++) {
            Activation activation = how->activations[direction][at];
            shader_text(shader, names[direction][at][0], activation_info(activation.kind)->name);
            shader_real(shader, names[direction][at][1], activation.alpha);
            shader_real(shader, names[direction][at][2], activation.beta);
        }
    }
}

void translate_recurrence(Job *job) {
    const Kernel *kernel = job->kernel;
    const Recurrence *how = &kernel->attributes.recurrence;
    const int64_t *dims = kernel->output.view.shape.dims;
    int threads = (int)min_i64(round_up(dims[3], THREAD_STEP), MAX_THREADS);
    Walk matrices = walk_plain(COORDINATES, 1);
    Walk examples = {{{0, 1}, {2}, {3}}, {2, 1, 1}, 1};
    Shader *shader = job_launch(job, "recurrence", recurrence_wgsl);
    shader_grid(shader, dims[0] * dims[1], threads);
    shader_class(job, shader, TENON_FLOAT32);
    shader_constant(shader, "GATES", how->cell);
    shader_constant(shader, "IS_VARIANT", how->is_variant);
    shader_constant(shader, "HIDDEN", dims[3]);
    shader_constant(shader, "UNITS", ceil_div(dims[3], threads));
    shader_constant(shader, "EXTRA_OUTPUT", EXTRA_OUTPUT);
    shader_constant(shader, "EXTRA_CELL", EXTRA_CELL);
    shader_constant(shader, "EXTRA_LENGTH", EXTRA_LENGTH);
    shader_constant(shader, "EXTRA_GATES", EXTRA_GATES);
    shader_uniform(shader, "batch", dims[1]);
    shader_uniform(shader, "steps", dims[2] - 2);
    shader_uniform(shader, "reversed", how->is_reversed);
    shader_real(shader, "clip", how->clip);
    add_activations(shader, how);
    shader_input(shader, "given", &kernel->inputs[0], &examples);
    shader_input(shader, "weights", &kernel->inputs[1], &matrices);
    shader_input(shader, "extras", &kernel->inputs[2], &examples);
    shader_output(shader, ROLE_WRITE, &kernel->output, &examples);
}
