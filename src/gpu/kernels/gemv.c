// GEMV: a few rows times a weight matrix, as in a decoder's step. Reading the weights is what takes
// the time, so they go straight to registers, and a thread group shares out K. A grouped matmul is
// a GEMV too, whose rows look up their matrices.
#include "gpu/kernels/gemm.h"

enum {
    LEAST_GROUP_SIZE = 8,
    FEW_THREADS = 128,      // in a workgroup
    TWO_TO_23 = 150 << 23,  // as a float's bits
    THREADS_PER_CORE = 512, // that hide the memory's latency
    LOADS_IN_FLIGHT = 4,    // units for each thread, with one row
    FUSED_ROWS = 2,         // of a thread, beside a norm or a second matrix
    FEW_ROWS = 4,
    MOST_ROWS = 8,
    SHORTEST_RUN = 4 // in times a thread's rows, for which it pays to double them
};

typedef struct Gemv {
    Gemm gemm;
    int64_t matrices; // of a grouped matmul; else 0
    int64_t terms;    // the rows of the left matrix whose products add up to one of the result
    int64_t unit;     // the elements of K that a thread takes at a time
    int64_t units;    // of all terms
    bool is_across;   // neighbouring threads take neighbouring columns
} Gemv;

// How the work is shared out. A thread group computes four columns of `rows` rows.
typedef struct Blocking {
    int rows;
    int group_size;
    int groups; // in a workgroup
    int unrolled;
} Blocking;

static int weight_inputs(const Kernel *kernel) {
    return kernel->kind == GEMM_BLOCK_QUANTISED ? INPUT_SCALES + kernel->blocks.has_zero_points : 1;
}

static Gemv describe_grouped(const Kernel *kernel) {
    const Shape *domain = &kernel->epilogue.domain;
    const Shape *left = &kernel->inputs[0].view.shape;
    int64_t columns = domain->dims[domain->rank - 1];
    int64_t rows = shape_count(domain) / columns;
    Gemv gemv = {.gemm = {.sizes = {1, rows, columns, left->dims[1], kernel->sizes_vary},
                          .left = kernel->inputs[0],
                          .left_walk = walk_plain(2, VEC4),
                          .result_walk = {.lanes = lanes_for(columns)},
                          .quant_bits = kernel->blocks.bits},
                 .matrices = kernel->inputs[1].view.shape.dims[0] /
                             (kernel->blocks.bits ? ceil_div(columns, VEC4) : 1),
                 .terms = left->dims[0] / rows};
    for (int axis = 0; axis < domain->rank; axis++) {
        walk_add(&gemv.gemm.result_walk, axis < domain->rank - 1 ? Y : Z, axis);
    }
    return gemv;
}

static Gemv describe(const Hardware *hardware, const Kernel *kernel) {
    Gemv gemv = kernel->primitive == PRIM_MATMUL ? (Gemv){gemm_describe(kernel), .terms = 1}
                                                 : describe_grouped(kernel);
    int bits = gemv.gemm.quant_bits;
    gemv.unit = bits ? WORD_BYTES * 8 / bits : VEC4;
    gemv.units = gemv.terms * gemv.gemm.sizes.k / gemv.unit;
    gemv.is_across = !bits && !hardware->dialect->is_k_last;
    return gemv;
}

// Rows share their decoded weights. In a grouped matmul, that takes runs of rows with one choice.
// Other GEMVs have few forms, so that a new number of rows seldom needs a new pipeline.
static int choose_rows(const Kernel *kernel, const Gemv *gemv) {
    bool is_fused = kernel->anchor_count > 1 || kernel->attributes.matmul.is_normed;
    int64_t all = gemv->gemm.sizes.rows;
    if (!gemv->matrices) {
        return all == 1 ? 1 : is_fused ? FUSED_ROWS : FEW_ROWS;
    }
    int rows = 1;
    while (gemv->terms == 1 && rows < (is_fused ? FUSED_ROWS : MOST_ROWS) &&
           (int64_t)rows * SHORTEST_RUN * gemv->matrices < all) {
        rows *= 2;
    }
    return rows;
}

// Without shuffles a thread group may have any size, so few of its threads need repeat the last
// unit. Small workgroups spread more evenly, but dense weights need wide ones for their runs.
static Blocking trimmed(Blocking blocking, const Gemv *gemv) {
    int64_t own_units = ceil_div(gemv->units, blocking.group_size);
    if (!gemv->is_across) {
        blocking.groups =
            (int)max_i64(1, min_i64(blocking.groups, FEW_THREADS / blocking.group_size));
    }
    blocking.group_size = (int)round_up(ceil_div(gemv->units, own_units), LEAST_GROUP_SIZE);
    if (own_units % blocking.unrolled != 0 && own_units % 2 == 0) {
        blocking.unrolled = 2;
    }
    return blocking;
}

static Blocking choose_blocking(const Hardware *hardware, const Kernel *kernel, const Gemv *gemv) {
    const Sizes *sizes = &gemv->gemm.sizes;
    bool has_shuffles = hardware->dialect->has_shuffles;
    int rows = choose_rows(kernel, gemv);
    int products = rows * kernel->anchor_count;
    int threads = MAX_THREADS;
    while ((int64_t)threads * (products + kernel->attributes.matmul.is_normed) * VEC4_BYTES >
           hardware->shared_bytes) {
        threads /= 2;
    }
    // The smallest thread group that still fills the device.
    int64_t thread_groups =
        ceil_div(sizes->columns, VEC4) * (gemv->matrices ? ceil_div(sizes->rows, rows) : 1);
    int size = LEAST_GROUP_SIZE;
    while (size < (gemv->is_across ? threads / 2 : threads) && size < gemv->units &&
           thread_groups * size < (int64_t)hardware->cores * THREADS_PER_CORE) {
        size *= 2;
    }
    int most = products == 1 ? LOADS_IN_FLIGHT : products > FEW_ROWS && has_shuffles ? 1 : 2;
    Blocking blocking = {rows, size, threads / size,
                         (int)min_i64(ceil_div(gemv->units, size), most)};
    return has_shuffles ? blocking : trimmed(blocking, gemv);
}

// Whether the access has a raw form; see access.wgsl.
static bool is_vec4(const Access *access) {
    return access->spread == SPREAD_VEC4;
}

static void add_weights(Shader *shader, const Kernel *kernel, const Gemv *gemv) {
    shader_block_weights(shader, kernel, &gemv->gemm);
    int rank = kernel->inputs[1].view.shape.rank;
    Walk walk = {.lanes = VEC4};
    if (gemv->matrices) {
        walk_add(&walk, X, 0);
        shader_uniform(shader, "matrices", gemv->matrices);
        shader_input(shader, "choices",
                     &kernel->inputs[1 + kernel->anchor_count * weight_inputs(kernel)],
                     &(Walk){.counts = {[Z] = 1}, .lanes = 1});
    }
    walk_add(&walk, gemv->is_across ? Y : Z, rank - 2);
    walk_add(&walk, gemv->is_across ? Z : Y, rank - 1);
    bool are_vec4 = true; // two sides are both packed
    for (int side = 0; side < kernel->anchor_count && !gemv->gemm.quant_bits; side++) {
        are_vec4 = is_vec4(
            shader_input(shader, side ? "right1" : "right0", &kernel->inputs[1 + side], &walk));
    }
    shader_constant(shader, "RIGHT_IS_VEC4", are_vec4);
    shader_uniform(shader, "two_to_23", TWO_TO_23);
}

void translate_gemv(Job *job) {
    Operand room[MAX_KERNEL_INPUTS];
    const Kernel viewed = with_k_first(job->hardware, job->kernel, room);
    const Kernel *kernel = &viewed;
    const Matmul *how = &kernel->attributes.matmul;
    const Gemv gemv = describe(job->hardware, kernel);
    const Gemm *gemm = &gemv.gemm;
    const Blocking blocking = choose_blocking(job->hardware, kernel, &gemv);
    int64_t across = ceil_div(gemm->sizes.columns, (int64_t)VEC4 * blocking.groups);

    Shader *shader = job_launch(job, "matvec", job->hardware->dialect->gemv);
    shader_grid(shader, across * ceil_div(gemm->sizes.rows, blocking.rows),
                blocking.groups * blocking.group_size);
    shader_thread_groups(shader, blocking.group_size, gemv.is_across);
    shader_constant(shader, "ROWS", blocking.rows);
    shader_constant(shader, "UNIT", gemv.unit);
    shader_constant(shader, "UNITS", gemv.units);
    shader_constant(shader, "UNROLLED", blocking.unrolled);
    shader_constant(shader, "SIDES", kernel->anchor_count);
    shader_constant(shader, "IS_NORMED", how->is_normed);
    shader_constant(shader, "IS_GROUPED", gemv.matrices > 0);
    shader_constant(shader, "TERMS", gemv.terms);
    shader_constant(shader, "HAS_MORE_ROWS", gemm->sizes.rows > 1);
    shader_constant(shader, "LANES", gemm->result_walk.lanes);
    shader_constant(shader, "LEFT",
                    blocking.group_size <= 2 * LEAST_GROUP_SIZE ? blocking.group_size
                                                                : LEAST_GROUP_SIZE);
    shader_uniform(shader, "rows", gemm->sizes.rows);
    shader_uniform(shader, "columns", gemm->sizes.columns);
    shader_uniform(shader, "across", across);
    shader_constant(shader, "LEFT_IS_VEC4",
                    is_vec4(shader_input(shader, "left", &gemm->left, &gemm->left_walk)));
    add_weights(shader, kernel, &gemv);
    const Operand *gains = &kernel->inputs[kernel->input_count - 1];
    shader_real(shader, "epsilon", how->epsilon);
    shader_constant(shader, "GAINS_ARE_VEC4",
                    how->is_normed &&
                        is_vec4(shader_input(shader, "gains", gains, &gemm->left_walk)));
    shader_finish(shader, kernel, &gemm->result_walk);
}
