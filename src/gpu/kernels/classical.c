// The kernels for classical machine learning: tree ensembles, and pairwise coupling.
#include "gpu/kernels/kernels.h"

extern const char trees_wgsl[];
extern const char couple_wgsl[];

enum {
    MOST_SUMS = 16,          // that a thread keeps; more targets take more walks
    THREADS_PER_CORE = 1024, // that hide the waits for memory
    COUPLING_THREADS = 64
};

void translate_trees(Job *job) {
    static const char *const names[TREES_INPUTS] = {"keys", "branches", "roots", "leaves"};
    const Kernel *kernel = job->kernel;
    int64_t targets = kernel->epilogue.domain.dims[1];
    int64_t trees = kernel->inputs[TREES_ROOTS].view.shape.dims[0];
    int64_t sums = min_i64(targets, MOST_SUMS);
    int64_t items = kernel->epilogue.domain.dims[0] * ceil_div(targets, sums);
    int group_size = 1;
    while (group_size < min_i64(trees, MAX_THREADS) &&
           items * group_size < (int64_t)job->hardware->cores * THREADS_PER_CORE) {
        group_size *= VEC4; // so that few forms are compiled as the batch varies
    }
    Shader *shader = job_launch(job, "trees", trees_wgsl);
    shader_grid(shader, ceil_div(items * group_size, MAX_THREADS), MAX_THREADS);
    shader_thread_groups(shader, group_size, true);
    shader_reduction(job, shader, TENON_FLOAT32, kernel->attributes.trees.reduction);
    shader_constant(shader, "SUMS", sums);
    shader_constant(shader, "BRANCH_BOUND", BRANCH_BOUND);
    shader_constant(shader, "BRANCH_COLUMN", BRANCH_COLUMN);
    shader_constant(shader, "BRANCH_LOW", BRANCH_LOW);
    shader_constant(shader, "LEAF_TARGET", LEAF_TARGET);
    shader_constant(shader, "LEAF_WEIGHT", LEAF_WEIGHT);
    shader_uniform(shader, "items", items);
    shader_uniform(shader, "rows", kernel->epilogue.domain.dims[0]);
    shader_uniform(shader, "targets", targets);
    shader_uniform(shader, "trees", trees);
    for (int at = 0; at < TREES_INPUTS; at++) {
        Walk walk = walk_plain(kernel->inputs[at].view.shape.rank, 1);
        shader_input(shader, names[at], &kernel->inputs[at], &walk);
    }
    Walk matrix = walk_plain(2, 1);
    shader_finish(shader, kernel, &matrix);
}

void translate_couple(Job *job) {
    const Kernel *kernel = job->kernel;
    const int64_t *dims = kernel->epilogue.domain.dims;
    Walk matrix = walk_plain(2, 1);
    Shader *shader = job_launch(job, "couple", couple_wgsl);
    shader_grid(shader, ceil_div(dims[0], COUPLING_THREADS), COUPLING_THREADS);
    shader_class(job, shader, TENON_FLOAT32);
    shader_constant(shader, "CLASSES", dims[1]);
    shader_uniform(shader, "rows", dims[0]);
    shader_uniform(shader, "sweeps", COUPLING_SWEEPS);
    shader_real(shader, "tolerance", COUPLING_TOLERANCE / (float)dims[1]);
    shader_input(shader, "pairs", &kernel->inputs[0], &matrix);
    shader_finish(shader, kernel, &matrix);
}
