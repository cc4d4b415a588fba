// Launches a GEMM in tiles, and with split-K a second kernel that adds up the partial sums.
#include "providers/webgpu/kernels/tiles.h"

extern const char gemm_wgsl[];
extern const char gemm_operands_wgsl[];
extern const char gemm_split_k_wgsl[];
extern const char gemm_units_wgsl[];

enum { LONGEST_ROUGH_K = 1 << 20 };

// Quantised weights are decoded to the left matrix's type.
static Tiling tiling_for(const Hardware *hardware, const Kernel *kernel, Sizes sizes,
                         size_t budget) {
    bool is_decoded = kernel->kind == GEMM_DECODING || kernel->kind == GEMM_BLOCK_QUANTISED;
    bool may_use_units = units_take(hardware, kernel->inputs[0].type) &&
                         (is_decoded || units_take(hardware, kernel->inputs[1].type));
    return tiling_choose(hardware, sizes, may_use_units, budget);
}

size_t gemm_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget) {
    Sizes sizes = gemm_describe(kernel).sizes;
    return kernel_is_gemv(kernel)
               ? 0
               : tiling_workspace(sizes, tiling_for(hardware, kernel, sizes, budget).splits);
}

static void add_taps(Shader *shader, const Kernel *kernel, const Gemm *gemm) {
    static const char *const names[MAX_SPATIAL][2] = {
        {"size0", "per_size0"}, {"size1", "per_size1"}, {"size2", "per_size2"}};
    const Window *window = &kernel->attributes.window;
    shader_window(shader, kernel);
    shader_constant(shader, "K_IS_SHORT", gemm->sizes.k <= LONGEST_ROUGH_K);
    shader_uniform(shader, "channels", gemm->channels);
    shader_real(shader, "per_channels", 1.0F / (float)gemm->channels);
    for (int axis = 0; axis < window->rank; axis++) {
        shader_uniform(shader, names[axis][0], window->size[axis]);
        shader_real(shader, names[axis][1], 1.0F / (float)window->size[axis]);
    }
}

static void add_right(Shader *shader, const Kernel *kernel, const Gemm *gemm) {
    const View *view = &gemm->right.view;
    bool is_vec4 = false;
    shader_block_weights(shader, kernel, gemm);
    if (kernel->kind == GEMM_DECODING) {
        shader_expression(shader, "right", &kernel->prologue, TENON_UNDEFINED, &gemm->right_walk);
    } else if (!gemm->quant_bits) {
        is_vec4 =
            shader_input(shader, "right", &gemm->right, &gemm->right_walk)->spread == SPREAD_VEC4;
        shader_uniform(shader, "right_step", view->strides[view->shape.rank - 2]);
    }
    shader_constant(shader, "RIGHT_IS_VEC4", is_vec4);
    shader_constant(shader, "RIGHT_LANES", gemm->right_walk.lanes);
}

// FINISHED_ROWS are finished at a time, so that their loads overlap. The count of the loop over
// them is a uniform, which keeps it from being unrolled.
static Shader *launch_portable(Job *job, const Tiling *tiling) {
    const Tile *tile = &tiling->tile;
    Shader *shader = job_launch(job, primitive_name(job->kernel->primitive), gemm_wgsl);
    shader_constant(shader, "OWN_ROWS", tile->thread_rows);
    shader_constant(shader, "OWN_VEC4S", tile->thread_columns / VEC4);
    shader_constant(shader, "FINISHED_ROWS",
                    tile->thread_columns == VEC4 && tile->thread_rows % 2 == 0 ? 2 : 1);
    shader_constant(shader, "SLICES", tile->slices);
    shader_constant(shader, "PITCH", tiling->pitch);
    shader_constant(shader, "SHARED_VEC4S", tiling->shared_vec4s);
    shader_uniform(shader, "own_rows", tile->thread_rows);
    return shader;
}

static Shader *launch_on_units(Job *job, const Tiling *tiling) {
    const Tile *tile = &tiling->tile;
    const MatrixUnit *unit = &job->hardware->unit;
    int own_items = tiling->group.down * unit->m * tile->columns / VEC4 / tiling->threads;
    Shader *shader = job_launch(
        job, job->kernel->primitive == PRIM_CONV ? "conv_units" : "matmul_units", gemm_units_wgsl);
    shader_units(job->hardware, shader, &tiling->group);
    shader_constant(shader, "OWN_DOWN", tile->thread_rows / unit->m);
    shader_constant(shader, "OWN_ACROSS", tile->thread_columns / unit->n);
    shader_constant(shader, "FINISHED_ROWS", min_i64(own_items, VEC4));
    shader_uniform(shader, "own_rows", tile->thread_rows / unit->m);
    return shader;
}

static Shader *launch_tiles(Job *job, const Gemm *gemm, const Tiling *tiling) {
    const Kernel *kernel = job->kernel;
    const Tile *tile = &tiling->tile;
    const Sizes *sizes = &gemm->sizes;
    int64_t across = ceil_div(sizes->columns, tile->columns);
    int64_t down = ceil_div(sizes->rows, tile->rows);
    Shader *shader = (tile_is_on_units(tile) ? launch_on_units : launch_portable)(job, tiling);
    shader_preface(shader, gemm_operands_wgsl);
    shader_grid(shader, across * down * tiling->splits * sizes->batches, tiling->threads);
    shader_class(job, shader, kernel->accumulator);
    shader_constant(shader, "ROWS", tile->rows);
    shader_constant(shader, "COLUMNS", tile->columns);
    shader_constant(shader, "TILE_K", tile->k);
    shader_constant(shader, "IS_SPLIT", tiling->splits > 1);
    shader_constant(shader, "LANES", tiling->splits > 1 ? VEC4 : gemm->result_walk.lanes);
    shader_uniform(shader, "rows", sizes->rows);
    shader_uniform(shader, "columns", round_up(sizes->columns, tiling->splits > 1 ? VEC4 : 1));
    shader_uniform(shader, "right_columns", round_up(sizes->columns, gemm->right_walk.lanes));
    shader_uniform(shader, "k", sizes->k);
    shader_uniform(shader, "tiles_across", across);
    shader_uniform(shader, "tiles_down", down);
    shader_uniform(shader, "splits", tiling->splits);
    shader_uniform(shader, "split_length", tiling->split_length);
    shader_uniform(shader, "batch_step", gemm->batch_step);
    shader_uniform(shader, "batch_columns", gemm->batch_columns);
    shader_uniform(shader, "left_step", gemm->left_step);

    if (gemm->is_windowed) {
        add_taps(shader, kernel, gemm);
    } else {
        shader_constant(shader, "RANK", 0);
        shader_constant(shader, "IS_PADDED", false);
    }
    const Access *left = shader_input(shader, "left", &gemm->left, &gemm->left_walk);
    shader_constant(shader, "LEFT_IS_VEC4", left->spread == SPREAD_VEC4);
    add_right(shader, kernel, gemm);
    return shader;
}

void translate_gemm(Job *job) {
    const Kernel *kernel = job->kernel;
    Gemm gemm = gemm_describe(kernel);
    Sizes sizes = gemm.sizes;
    Tiling tiling = tiling_for(job->hardware, kernel, sizes, job->kernel->workspace.bytes);
    Shader *shader = launch_tiles(job, &gemm, &tiling);
    if (tiling.splits == 1) {
        shader_finish(shader, kernel, &gemm.result_walk);
        return;
    }
    Operand sums =
        workspace_operand(kernel->accumulator, SHAPE(sizes.batches * tiling.splits, sizes.rows,
                                                     round_up(sizes.columns, VEC4)));
    Walk walk = walk_plain(COORDINATES, VEC4);
    shader_output(shader, ROLE_WRITE, &sums, &walk);

    walk.lanes = gemm.result_walk.lanes;
    int64_t count = sizes.batches * sizes.rows * sizes.columns / walk.lanes;
    shader = job_launch(job, "split_k", gemm_split_k_wgsl);
    shader_grid(shader, ceil_div(count, MAX_THREADS / 2), MAX_THREADS / 2);
    shader_constant(shader, "LANES", walk.lanes);
    shader_uniform(shader, "count", count);
    shader_uniform(shader, "rows", sizes.rows);
    shader_uniform(shader, "items", sizes.columns / walk.lanes);
    shader_uniform(shader, "splits", tiling.splits);
    shader_uniform(shader, "batch_columns", gemm.batch_columns);
    shader_input(shader, "sums", &sums, &walk);
    shader_finish(shader, kernel, &gemm.result_walk);
}
