// Recurrent layers. If the weights are small, one workgroup takes an example through all its steps.
// Else many workgroups share a step, and each step is a launch, since workgroups cannot wait for
// one another.
#include "gpu/kernels/kernels.h"

extern const char recurrence_wgsl[];

enum {
    MOST_WHOLE_WEIGHTS = 80 * 1024, // one core goes through them in about the time of a launch
    STEP_COLUMNS = 32,              // of the weights, for each workgroup that shares a step
    LEAST_ROWS = 8,                 // of the weights, for each thread
    MOST_SLICES = 32,
    MOST_EXAMPLES = 4, // of a workgroup; their partial sums then take 16 KiB
    MOST_KEPT_ROWS = 32,
    STATE_ROWS = 4
};

// A workgroup computes all gates of some units for some examples. Its threads are slices of K.
typedef struct Share {
    bool is_whole;
    int64_t units; // a multiple of 4
    int64_t examples;
    int64_t slices;
} Share;

static Share choose_share(const Kernel *kernel) {
    int64_t gates = kernel->attributes.recurrence.cell;
    int64_t batch = kernel->output.view.shape.dims[1];
    int64_t hidden = kernel->output.view.shape.dims[3];
    if (hidden > MAX_THREADS || gates * hidden * hidden > MOST_WHOLE_WEIGHTS) {
        return (Share){false, STEP_COLUMNS / gates / VEC4 * VEC4, batch > 1 ? MOST_EXAMPLES : 1,
                       MOST_SLICES};
    }
    int64_t units = round_up(hidden, VEC4);
    int64_t slices = min_i64(ceil_div(hidden, LEAST_ROWS), MAX_THREADS / (gates * units / VEC4));
    return (Share){true, units, 1,
                   max_i64(slices, ceil_div(VEC4, gates))}; // a thread for each unit
}

size_t recurrence_workspace(const Kernel *kernel) {
    const int64_t *dims = kernel->output.view.shape.dims;
    return choose_share(kernel).is_whole
               ? 0
               : (size_t)(dims[0] * dims[1] * STATE_ROWS * dims[3] * WORD_BYTES);
}

// A GRU that resets before its weights apply needs them twice in each step.
static int phases_of(const Recurrence *how) {
    return how->cell == CELL_GRU && !how->is_variant ? 2 : 1;
}

static void add_activations(Shader *shader, const Recurrence *how, int64_t directions) {
    static const char *const names[2][MAX_ACTIVATIONS][3] = {{{"F0", "f0_alpha", "f0_beta"},
                                                              {"G0", "g0_alpha", "g0_beta"},
                                                              {"H0", "h0_alpha", "h0_beta"}},
                                                             {{"F1", "f1_alpha", "f1_beta"},
                                                              {"G1", "g1_alpha", "g1_beta"},
                                                              {"H1", "h1_alpha", "h1_beta"}}};
    for (int direction = 0; direction < 2; direction++) {
        for (int at = 0; at < MAX_ACTIVATIONS; at++) {
            Activation activation = how->activations[direction % directions][at];
            shader_text(shader, names[direction][at][0], activation_info(activation.kind)->name);
            shader_real(shader, names[direction][at][1], activation.alpha);
            shader_real(shader, names[direction][at][2], activation.beta);
        }
    }
}

// The phases from `first` up to `end`, counted through all steps.
static void launch_phases(Job *job, const Share *share, int64_t first, int64_t end) {
    const Kernel *kernel = job->kernel;
    const Recurrence *how = &kernel->attributes.recurrence;
    const int64_t *dims = kernel->output.view.shape.dims;
    int64_t tiles = ceil_div(dims[1], share->examples);
    int64_t rows = ceil_div(dims[3], share->slices);
    Walk matrices = walk_plain(COORDINATES, lanes_for(dims[3]));
    Walk examples = {{{0, 1}, {2}, {3}}, {2, 1, 1}, 1};
    Shader *shader = job_launch(job, "recurrence", recurrence_wgsl);
    shader_grid(shader, dims[0] * tiles * ceil_div(dims[3], share->units),
                (int)(share->slices * how->cell * share->units / VEC4));
    shader_class(job, shader, TENON_FLOAT32);
    shader_constant(shader, "GATES", how->cell);
    shader_constant(shader, "IS_VARIANT", how->is_variant);
    shader_constant(shader, "HIDDEN", dims[3]);
    shader_constant(shader, "PHASES", phases_of(how));
    shader_constant(shader, "IS_WHOLE", share->is_whole);
    shader_constant(shader, "UNITS", share->units);
    shader_constant(shader, "EXAMPLES", share->examples);
    shader_constant(shader, "SLICES", share->slices);
    shader_constant(shader, "ROWS", rows);
    shader_constant(shader, "KEPT", share->is_whole ? min_i64(rows, MOST_KEPT_ROWS) : 0);
    shader_constant(shader, "LANES", matrices.lanes);
    shader_constant(shader, "STATE_ROWS", STATE_ROWS);
    shader_constant(shader, "EXTRA_OUTPUT", EXTRA_OUTPUT);
    shader_constant(shader, "EXTRA_CELL", EXTRA_CELL);
    shader_constant(shader, "EXTRA_LENGTH", EXTRA_LENGTH);
    shader_constant(shader, "EXTRA_GATES", EXTRA_GATES);
    shader_uniform(shader, "batch", dims[1]);
    shader_uniform(shader, "tiles", tiles);
    shader_argument(shader, "first", first);
    shader_argument(shader, "end", end);
    shader_uniform(shader, "steps", dims[2] - 2);
    shader_uniform(shader, "reversed", how->is_reversed);
    shader_real(shader, "clip", how->clip);
    add_activations(shader, how, dims[0]);
    shader_input(shader, "given", &kernel->inputs[0], &examples);
    shader_input(shader, "weights", &kernel->inputs[1], &matrices);
    shader_input(shader, "extras", &kernel->inputs[2], &examples);
    shader_output(shader, ROLE_WRITE, &kernel->output, &examples);
    if (!share->is_whole) {
        shader_workspace_words(shader);
    }
}

// Where each phase is a launch, one with no phase puts the first state in the workspace.
void translate_recurrence(Job *job) {
    const Kernel *kernel = job->kernel;
    Share share = choose_share(kernel);
    int64_t phases =
        (kernel->output.view.shape.dims[2] - 2) * phases_of(&kernel->attributes.recurrence);
    launch_phases(job, &share, 0, share.is_whole ? phases : 0);
    for (int64_t phase = 0; phase < phases && !share.is_whole; phase++) {
        launch_phases(job, &share, phase, phase + 1);
    }
}
