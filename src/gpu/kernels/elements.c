// The kernels in which a thread handles an element: maps and scatters.
#include "gpu/kernels/kernels.h"

extern const char map_wgsl[];
extern const char scatter_wgsl[];

#define FOR_EACH_SIBLING(name)                                                                     \
    {name "0", name "1", name "2", name "3", name "4", name "5", name "6", name "7"}

// Each sibling gets workgroups of its own.
void translate_map(Job *job) {
    static const char *const names[][MAX_SIBLINGS] = {
        FOR_EACH_SIBLING("LANES"), FOR_EACH_SIBLING("count"), FOR_EACH_SIBLING("first_group"),
        FOR_EACH_SIBLING("value"), FOR_EACH_SIBLING("output")};
    Shader *shader = job_launch(job, "map", map_wgsl);
    int64_t groups = 0;
    int number = 0;
    for (const Kernel *map = job->kernel; map; map = map->sibling, number++) {
        int64_t count = shape_count(&map->epilogue.domain);
        Walk walk = {.lanes = count > FEW_ELEMENTS || !map->sizes_vary ? lanes_for(count) : 1};
        walk_add_ordered(&walk, Z, &map->output.view, ~(Axes)0);
        shader_constant(shader, names[0][number], walk.lanes);
        shader_uniform(shader, names[1][number], count);
        shader_uniform(shader, names[2][number], groups);
        shader_expression(shader, names[3][number], &map->epilogue, TENON_UNDEFINED, &walk);
        shader_map_output(shader, names[4][number], map, &walk);
        groups += ceil_div(count / walk.lanes, MAX_THREADS);
    }
    shader_constant(shader, "SIBLINGS", number);
    shader_grid(shader, groups, MAX_THREADS);
}

static Operand as_words(Operand wide) {
    wide.type = TENON_UINT32;
    wide.view.offset *= 2;
    for (int axis = 0; axis < wide.view.shape.rank; axis++) {
        wide.view.strides[axis] *= 2;
    }
    return wide;
}

void translate_scatter(Job *job) {
    enum { CROWD = 16 }; // updates for each element, from which neighbours often share their index
    const Kernel *kernel = job->kernel;
    const Language *language = job->hardware->dialect->language;
    const int64_t *dims = kernel->inputs[1].view.shape.dims;
    int64_t extent = kernel->output.view.shape.dims[1];
    int bits = type_bits(kernel->type);
    Reduction reduction = kernel->attributes.scatter.reduction;
    bool is_combined = reduction != REDUCE_LAST;
    bool adds_words = reduction == REDUCE_SUM && bits >= 32 && !type_is_float(kernel->type);
    // Nothing wider than a word is atomic, so then one thread makes all updates that could meet.
    int64_t iterations = bits > 32 && is_combined && !adds_words   ? dims[1]
                         : bits >= 32 && dims[1] >= CROWD * extent ? CROWD
                                                                   : 1;
    int64_t starts = ceil_div(dims[1], iterations);
    Operand output = adds_words && bits > 32 ? as_words(kernel->output) : kernel->output;
    Walk walk = walk_plain(COORDINATES, 1);
    Shader *shader = job_launch(job, "scatter", scatter_wgsl);
    shader_grid(shader, ceil_div(dims[0] * starts * dims[2], MAX_THREADS), MAX_THREADS);
    shader_constant(shader, "BITS", bits);
    shader_constant(shader, "NARROWEST_STORE", language->narrowest_store);
    shader_constant(shader, "IS_COMBINED", is_combined);
    shader_constant(shader, "ADDS_WORDS", adds_words);
    shader_constant(shader, "ADDS_FLOATS",
                    language->adds_floats && reduction == REDUCE_SUM &&
                        kernel->type == TENON_FLOAT32);
    shader_text(shader, "TYPE", type_name(kernel->type));
    shader_reduction(job, shader, kernel->type, reduction);
    shader_uniform(shader, "count", dims[0] * starts * dims[2]);
    shader_uniform(shader, "iterations", iterations);
    shader_uniform(shader, "starts", starts);
    shader_uniform(shader, "length", dims[1]);
    shader_uniform(shader, "inner", dims[2]);
    shader_uniform(shader, "extent", extent);
    shader_input(shader, "indices", &kernel->inputs[0], &walk);
    shader_input(shader, "updates", &kernel->inputs[1], &walk);
    shader_output(shader, ROLE_UPDATE, &output, &walk);
}
