// The product of a few rows with a weight matrix, as in a decoder's step. Its time is that of
// reading the weights, so they go straight to registers, and a team of threads shares the depth.
#include "codegen/kernels/product.h"

enum {
    MOST_ROWS = 8,
    LEAST_TEAM = 8,
    THREADS_PER_CORE = 512, // that hide the memory's latency
    LOADS_IN_FLIGHT = 4     // units for each thread, with one row
};

bool product_is_vector(const Hardware *hardware, const Kernel *kernel, const Product *product) {
    return kernel->primitive == PRIM_MATMUL && kernel->is_packed &&
           type_class(kernel->type) == CLASS_F32 && product->sizes.batches == 1 &&
           product->sizes.rows <= MOST_ROWS && product->left_walk.lanes == QUAD &&
           !hardware->forced_tile;
}

// As small as still fills the device.
static int choose_team(const Hardware *hardware, int64_t teams, int64_t units, int most) {
    int team = LEAST_TEAM;
    while (team < most && team < units &&
           teams * team < (int64_t)hardware->cores * THREADS_PER_CORE) {
        team *= 2;
    }
    return team;
}

void translate_vector(Job *job, const Kernel *kernel, const Product *product) {
    const Sizes *sizes = &product->sizes;
    const View *right = &product->right.view;
    bool is_across = !product->code_bits && right->strides[right->shape.rank - 2] != 1;
    int64_t own_rows = sizes->rows == 1 ? 1 : QUAD;
    int64_t unit = product->code_bits ? WORD_BYTES * 8 / product->code_bits : QUAD;
    int64_t units = sizes->depth / unit;
    int64_t quads = ceil_div(sizes->columns, QUAD);
    int team = choose_team(job->hardware, quads, units, is_across ? MAX_THREADS / 2 : MAX_THREADS);
    int64_t across = ceil_div(quads * team, MAX_THREADS);

    Shader *shader = job_launch(job, "matvec", job->hardware->dialect->vector);
    shader_grid(shader, across * ceil_div(sizes->rows, own_rows), MAX_THREADS);
    shader_constant(shader, "TEAM", team);
    shader_constant(shader, "ROWS", own_rows);
    shader_constant(shader, "UNIT", unit);
    shader_constant(shader, "UNROLLED",
                    min_i64(ceil_div(units, team), LOADS_IN_FLIGHT / min_i64(own_rows, 2)));
    shader_constant(shader, "IS_ACROSS", is_across);
    shader_constant(shader, "LANES", product->result_walk.lanes);
    shader_uniform(shader, "rows", sizes->rows);
    shader_uniform(shader, "columns", sizes->columns);
    shader_uniform(shader, "units", units);
    shader_uniform(shader, "across", across);
    shader_input(shader, "left", &product->left, &product->left_walk);
    shader_codes(shader, kernel, product);
    if (!product->code_bits) {
        Walk walk = {.lanes = QUAD};
        walk_add(&walk, is_across ? Y : Z, right->shape.rank - 2);
        walk_add(&walk, is_across ? Z : Y, right->shape.rank - 1);
        shader_input(shader, "right", &product->right, &walk);
    }
    shader_finish(shader, kernel, &product->result_walk);
}
