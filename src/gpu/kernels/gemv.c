// The product of a few rows with a weight matrix, as in a decoder's step. Its time is that of
// reading the weights, so they go straight to registers, and a team of threads shares the depth.
#include "gpu/kernels/gemm.h"

enum {
    LEAST_TEAM = 8,
    THREADS_PER_CORE = 512, // that hide the memory's latency
    LOADS_IN_FLIGHT = 4     // units for each thread, with one row
};

// As small as still fills the device.
static int choose_team(const Hardware *hardware, int64_t teams, int64_t units, int most) {
    int team = LEAST_TEAM;
    while (team < most && team < units &&
           teams * team < (int64_t)hardware->cores * THREADS_PER_CORE) {
        team *= 2;
    }
    return team;
}

static void add_dense(Shader *shader, const Kernel *kernel, bool is_across) {
    int rank = kernel->inputs[1].view.shape.rank;
    Walk walk = {.lanes = VEC4};
    walk_add(&walk, is_across ? Y : Z, rank - 2);
    walk_add(&walk, is_across ? Z : Y, rank - 1);
    for (int side = 0; side < kernel->anchor_count; side++) {
        shader_input(shader, side ? "right1" : "right0", &kernel->inputs[1 + side], &walk);
    }
}

void translate_gemv(Job *job) {
    const Kernel viewed = with_k_first(job->hardware, job->kernel);
    const Kernel *kernel = &viewed;
    const Matmul *how = &kernel->attributes.matmul;
    const Product product = product_describe(kernel);
    const Sizes *sizes = &product.sizes;
    const View *right = &product.right.view;
    bool is_across = !product.code_bits && right->strides[right->shape.rank - 2] != 1;
    int64_t own_rows = sizes->rows == 1 ? 1 : VEC4;
    int64_t unit = product.code_bits ? WORD_BYTES * 8 / product.code_bits : VEC4;
    int64_t units = sizes->depth / unit;
    int64_t vec4s = ceil_div(sizes->columns, VEC4);
    int team = choose_team(job->hardware, vec4s, units, is_across ? MAX_THREADS / 2 : MAX_THREADS);
    int64_t across = ceil_div(vec4s * team, MAX_THREADS);

    Shader *shader = job_launch(job, "matvec", job->hardware->dialect->gemv);
    shader_grid(shader, across * ceil_div(sizes->rows, own_rows), MAX_THREADS);
    shader_teams(shader, team, is_across);
    shader_constant(shader, "ROWS", own_rows);
    shader_constant(shader, "UNIT", unit);
    shader_constant(shader, "UNROLLED",
                    min_i64(ceil_div(units, team),
                            LOADS_IN_FLIGHT >> (own_rows > 1 || kernel->anchor_count > 1)));
    shader_constant(shader, "SIDES", kernel->anchor_count);
    shader_constant(shader, "IS_NORMED", how->is_normed);
    shader_constant(shader, "LANES", product.result_walk.lanes);
    shader_uniform(shader, "rows", sizes->rows);
    shader_uniform(shader, "columns", sizes->columns);
    shader_uniform(shader, "units", units);
    shader_uniform(shader, "across", across);
    shader_input(shader, "left", &product.left, &product.left_walk);
    shader_codes(shader, kernel, &product);
    if (!product.code_bits) {
        add_dense(shader, kernel, is_across);
    }
    if (how->is_normed) {
        shader_real(shader, "epsilon", how->epsilon);
        shader_input(shader, "gains", &kernel->inputs[kernel->input_count - 1], &product.left_walk);
    }
    shader_finish(shader, kernel, &product.result_walk);
}
