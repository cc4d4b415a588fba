// GEMV: a few rows times a weight matrix, as in a decoder's step. Reading the weights is what takes
// the time, so they go straight to registers, and a thread group shares out K.
#include "gpu/kernels/gemm.h"

enum {
    LEAST_GROUP_SIZE = 8,
    THREADS_PER_CORE = 512, // that hide the memory's latency
    LOADS_IN_FLIGHT = 4     // units for each thread, with one row
};

// The smallest thread group that still fills the device.
static int choose_group_size(const Hardware *hardware, int64_t thread_groups, int64_t units,
                             int most) {
    int group_size = LEAST_GROUP_SIZE;
    while (group_size < most && group_size < units &&
           thread_groups * group_size < (int64_t)hardware->cores * THREADS_PER_CORE) {
        group_size *= 2;
    }
    return group_size;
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
    Operand room[MAX_KERNEL_INPUTS];
    const Kernel viewed = with_k_first(job->hardware, job->kernel, room);
    const Kernel *kernel = &viewed;
    const Matmul *how = &kernel->attributes.matmul;
    const Gemm gemm = gemm_describe(kernel);
    const Sizes *sizes = &gemm.sizes;
    const View *right = &gemm.right.view;
    bool is_across = !gemm.quant_bits && right->strides[right->shape.rank - 2] != 1;
    int64_t own_rows = sizes->rows == 1 ? 1 : VEC4;
    int64_t unit = gemm.quant_bits ? WORD_BYTES * 8 / gemm.quant_bits : VEC4;
    int64_t units = sizes->k / unit;
    int64_t vec4s = ceil_div(sizes->columns, VEC4);
    int group_size =
        choose_group_size(job->hardware, vec4s, units, is_across ? MAX_THREADS / 2 : MAX_THREADS);
    int64_t across = ceil_div(vec4s * group_size, MAX_THREADS);

    Shader *shader = job_launch(job, "matvec", job->hardware->dialect->gemv);
    shader_grid(shader, across * ceil_div(sizes->rows, own_rows), MAX_THREADS);
    shader_thread_groups(shader, group_size, is_across);
    shader_constant(shader, "ROWS", own_rows);
    shader_constant(shader, "UNIT", unit);
    shader_constant(shader, "UNROLLED",
                    min_i64(ceil_div(units, group_size),
                            LOADS_IN_FLIGHT >> (own_rows > 1 || kernel->anchor_count > 1)));
    shader_constant(shader, "SIDES", kernel->anchor_count);
    shader_constant(shader, "IS_NORMED", how->is_normed);
    shader_constant(shader, "LANES", gemm.result_walk.lanes);
    shader_uniform(shader, "rows", sizes->rows);
    shader_uniform(shader, "columns", sizes->columns);
    shader_uniform(shader, "units", units);
    shader_uniform(shader, "across", across);
    shader_input(shader, "left", &gemm.left, &gemm.left_walk);
    shader_block_weights(shader, kernel, &gemm);
    if (!gemm.quant_bits) {
        add_dense(shader, kernel, is_across);
    }
    if (how->is_normed) {
        shader_real(shader, "epsilon", how->epsilon);
        shader_input(shader, "gains", &kernel->inputs[kernel->input_count - 1], &gemm.left_walk);
    }
    shader_finish(shader, kernel, &gemm.result_walk);
}
