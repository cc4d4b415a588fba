// Launches a GEMM in tiles, and with split-K a second kernel that adds up the partial sums.
#include <math.h>

#include "providers/webgpu/kernels/tiles.h"

extern const char gemm_wgsl[];
extern const char gemm_operands_wgsl[];
extern const char gemm_pairs_wgsl[];
extern const char gemm_places_wgsl[];
extern const char gemm_results_wgsl[];
extern const char gemm_split_k_wgsl[];
extern const char gemm_units_wgsl[];

enum { LARGEST_ROUGH_DIVIDEND = 1 << 20, LARGEST_EXACT_SUM = 1 << 24 };

enum { HALF_THE_BANKS = 32 }; // of workgroup memory, in float16s

// The units round their sums toward zero, so the error of a float32 product grows with its K.
enum { LONGEST_PAIRED_K = 4096 };

static bool has_halo(const Window *window) {
    int last = window->rank - 1;
    return window->size[last] == HALO_TAPS && window->stride[last] == 1 &&
           window->dilation[last] == 1;
}

// Quantised weights are decoded to the left matrix's type. The units' sums are float32, so an
// integer result must split K to stay exact.
static Offer offer_for(const Hardware *hardware, const Kernel *kernel, const Gemm *gemm) {
    bool is_decoded = kernel->kind == GEMM_DECODING || kernel->kind == GEMM_BLOCK_QUANTISED;
    Type left = kernel->inputs[0].type;
    Type right = is_decoded ? left : kernel->inputs[1].type;
    Offer offer = {.kind = TILE_PORTABLE, .longest_k = INT64_MAX};
    if (kernel->kind == GEMM_INT8 && units_are_on(hardware)) {
        int largest_product = UINT8_MAX * (right == TENON_INT8 ? -INT8_MIN : UINT8_MAX);
        bool is_exact = !type_is_float(kernel->type);
        offer = (Offer){.kind = TILE_UNITS,
                        .is_preferred = true,
                        .longest_k = is_exact ? LARGEST_EXACT_SUM / largest_product : INT64_MAX};
    } else if (units_take(hardware, kernel, left) && units_take(hardware, kernel, right)) {
        offer.kind = TILE_UNITS;
    } else if (units_take_pairs(hardware, left) && units_take_pairs(hardware, right)) {
        offer = (Offer){.kind = TILE_PAIRS, .longest_k = LONGEST_PAIRED_K};
    }
    if (offer.kind != TILE_PORTABLE && gemm->is_windowed && has_halo(&kernel->attributes.window)) {
        offer.line = kernel->epilogue.domain.dims[kernel->epilogue.domain.rank - 1];
        offer.channels = gemm->channels;
    }
    return offer;
}

static Tiling tiling_for(const Hardware *hardware, const Kernel *kernel, const Gemm *gemm,
                         size_t budget) {
    return tiling_choose(hardware, gemm->sizes, offer_for(hardware, kernel, gemm), budget);
}

size_t gemm_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget) {
    Gemm gemm = gemm_describe(kernel);
    return kernel_is_gemv(kernel)
               ? 0
               : tiling_workspace(gemm.sizes, tiling_for(hardware, kernel, &gemm, budget).splits);
}

static void add_divisor(Shader *shader, const char *name, const char *reciprocal, int64_t value) {
    shader_uniform(shader, name, value);
    shader_real(shader, reciprocal, 1.0F / (float)value);
}

static void add_window(Shader *shader, const Kernel *kernel, const Gemm *gemm,
                       const Tiling *tiling) {
    static const char *const names[MAX_SPATIAL][3] = {{"size0", "per_size0", "per_positions0"},
                                                      {"size1", "per_size1", "per_positions1"},
                                                      {"size2", "per_size2", "per_positions2"}};
    const Window *window = &kernel->attributes.window;
    const Shape *domain = &kernel->epilogue.domain;
    const int64_t *positions = &domain->dims[domain->rank - window->rank];
    int last = window->rank - 1;
    shader_window(shader, kernel);
    shader_constant(shader, "K_IS_SHORT", gemm->sizes.k <= LARGEST_ROUGH_DIVIDEND);
    add_divisor(shader, "channels", "per_channels", gemm->channels);
    add_divisor(shader, "line_tiles", "per_line_tiles",
                ceil_div(positions[last], tiling->tile.rows));
    for (int axis = 0; axis <= last; axis++) {
        add_divisor(shader, names[axis][0], names[axis][1],
                    window->size[axis] / (axis == last ? tiling->taps : 1));
        shader_real(shader, names[axis][2], 1.0F / (float)positions[axis]);
    }
}

static bool takes_float16(const Tile *tile) {
    return tile->kind == TILE_UNITS || tile->kind == TILE_HALO;
}

// Only the units are fast enough to gain from loads of 16 narrow bytes. `run` is the elements that
// lie side by side, and `most` those of a tile's row. Gives the vec4s that one load brings, or 0 if
// it brings one element.
static int add_operand(Shader *shader, const Tile *tile, const char *name, const Operand *operand,
                       const Walk *walk, int64_t run, int most) {
    int count = WIDE_BITS / type_bits(operand->type);
    bool may_be_wide = takes_float16(tile) && most % count == 0;
    const Access *access = may_be_wide ? shader_wide_input(shader, name, operand, walk, run)
                                       : shader_input(shader, name, operand, walk);
    return access->spread == SPREAD_WIDE ? count / VEC4 : access->spread == SPREAD_VEC4;
}

static void add_left(Shader *shader, const Gemm *gemm, const Tiling *tiling) {
    const Tile *tile = &tiling->tile;
    int vec4s =
        add_operand(shader, tile, "left", &gemm->left, &gemm->left_walk, gemm->channels, tile->k);
    int64_t run = max_i64(vec4s, 1);
    shader_constant(shader, "LEFT_IS_VEC4", vec4s > 0);
    shader_constant(shader, "LEFT_RUN", run);
    shader_constant(
        shader, "LEFT_FETCHES",
        ceil_div((int64_t)(tile->rows + tiling->taps - 1) * tile->k / VEC4 / run, tiling->threads));
    shader_constant(shader, "ALTERNATES_ROWS", takes_float16(tile) && tile->k == HALF_THE_BANKS);
}

static void add_right(Shader *shader, const Kernel *kernel, const Gemm *gemm,
                      const Tiling *tiling) {
    const Tile *tile = &tiling->tile;
    const View *view = &gemm->right.view;
    int64_t columns = round_up(gemm->sizes.columns, gemm->right_walk.lanes);
    int vec4s = 0;
    shader_block_weights(shader, kernel, gemm);
    if (kernel->kind == GEMM_DECODING) {
        shader_expression(shader, "right", &kernel->prologue, TENON_UNDEFINED, &gemm->right_walk);
    } else if (!gemm->quant_bits) {
        vec4s = add_operand(shader, tile, "right", &gemm->right, &gemm->right_walk, columns,
                            tile->columns);
        shader_uniform(shader, "right_step", view->strides[view->shape.rank - 2]);
    }
    int64_t run = max_i64(vec4s, 1);
    shader_uniform(shader, "right_columns", columns);
    shader_constant(shader, "RIGHT_IS_VEC4", vec4s > 0);
    shader_constant(shader, "RIGHT_LANES", gemm->right_walk.lanes);
    shader_constant(shader, "RIGHT_RUN", run);
    shader_constant(
        shader, "RIGHT_FETCHES",
        ceil_div((int64_t)tiling->taps * tile->columns * tile->k / VEC4 / run, tiling->threads));
}

static void add_quantisation(Shader *shader, const Kernel *kernel) {
    bool is_int8 = kernel->kind == GEMM_INT8;
    shader_constant(shader, "IS_INT8", is_int8);
    shader_constant(shader, "IS_SCALED", is_int8 && type_is_float(kernel->type));
    if (is_int8) {
        Walk walk = walk_plain(2, VEC4);
        shader_constant(shader, "LEFT_IS_SIGNED", kernel->inputs[0].type == TENON_INT8);
        shader_constant(shader, "IS_SYMMETRIC", kernel->inputs[1].type == TENON_INT8);
        shader_input(shader, "left_zero", &kernel->inputs[INPUT_LEFT_ZERO], &(Walk){.lanes = 1});
        shader_input(shader, "parameters", &kernel->inputs[INPUT_PARAMETERS], &walk);
    }
}

// FINISHED_ROWS are finished at a time, so that their loads overlap. The count of the loop over
// them is a uniform, which keeps it from being unrolled.
static Shader *launch_portable(Job *job, const Tiling *tiling) {
    const Tile *tile = &tiling->tile;
    Shader *shader = job_launch(job, primitive_name(job->kernel->primitive), gemm_wgsl);
    shader_class(job, shader, job->kernel->accumulator);
    shader_constant(shader, "OWN_ROWS", tile->thread_rows);
    shader_constant(shader, "OWN_VEC4S", tile->thread_columns / VEC4);
    shader_constant(shader, "FINISHED_ROWS",
                    tile->thread_columns == VEC4 && tile->thread_rows % 2 == 0 ? 2 : 1);
    shader_constant(shader, "PITCH", tiling->pitch);
    shader_constant(shader, "SHARED_VEC4S", tiling->shared_vec4s);
    shader_uniform(shader, "own_rows", tile->thread_rows);
    return shader;
}

static Shader *launch_on_units(Job *job, const Tiling *tiling) {
    static const char *const names[][2] = {{"matmul_units", "conv_units"},
                                           {"matmul_pairs", "conv_pairs"}};
    const Tile *tile = &tiling->tile;
    const MatrixUnit *unit = &job->hardware->unit;
    const UnitGroup *group = &tiling->group;
    int piece_vec4s = group->down * unit->m * group->across * tiling->chunk * unit->n / VEC4;
    int64_t piece_items = ceil_div(piece_vec4s, tiling->threads);
    int64_t own_down = tile->thread_rows / unit->m;
    Shader *shader =
        job_launch(job, names[tile_has_pairs(tile->kind)][job->kernel->primitive == PRIM_CONV],
                   gemm_units_wgsl);
    shader_class(job, shader, TENON_FLOAT32);
    shader_units(job->hardware, shader, group);
    shader_constant(shader, "OWN_DOWN", own_down);
    shader_constant(shader, "OWN_ACROSS", tile->thread_columns / unit->n);
    shader_constant(shader, "CHUNK", tiling->chunk);
    shader_constant(shader, "PIECE_ITEMS", piece_items);
    shader_constant(shader, "IS_PAIRED", tile_has_pairs(tile->kind));
    shader_uniform(shader, "strips", tile->thread_columns / unit->n / tiling->chunk);
    if (tile_has_pairs(tile->kind)) {
        // The errors of K tiny operands, of 2^-37 each on average, stay under 2^-15 of a result.
        shader_preface(shader, gemm_pairs_wgsl);
        shader_real(shader, "doubt",
                    sqrtf((float)(tiling->split_length * tiling->taps)) * 0x1p-22F);
        shader_uniform(shader, "zero", 0);
        shader_uniform(shader, "items", own_down * piece_items);
    }
    return shader;
}

static Shader *launch_tiles(Job *job, const Gemm *gemm, const Tiling *tiling) {
    const Kernel *kernel = job->kernel;
    const Tile *tile = &tiling->tile;
    const Sizes *sizes = &gemm->sizes;
    int64_t across = ceil_div(sizes->columns, tile->columns);
    int64_t groups = across * tiling->tiles_down * tiling->splits * sizes->batches;
    int64_t k = sizes->k / tiling->taps;
    Shader *shader = (tile->kind == TILE_PORTABLE ? launch_portable : launch_on_units)(job, tiling);
    shader_preface(shader, gemm_places_wgsl);
    shader_preface(shader, gemm_operands_wgsl);
    shader_preface(shader, gemm_results_wgsl);
    shader_grid(shader, groups, tiling->threads);
    shader_constant(shader, "ROWS", tile->rows);
    shader_constant(shader, "COLUMNS", tile->columns);
    shader_constant(shader, "TILE_K", tile->k);
    shader_constant(shader, "SLICES", tile->slices);
    shader_constant(shader, "HAS_TAIL", k % tile->k != 0);
    shader_constant(shader, "TAPS", tiling->taps);
    shader_constant(shader, "ROWS_ARE_FEW", max_i64(groups, sizes->rows) <= LARGEST_ROUGH_DIVIDEND);
    shader_constant(shader, "IS_SPLIT", tiling->splits > 1);
    shader_constant(shader, "LANES", tiling->splits > 1 ? VEC4 : gemm->result_walk.lanes);
    shader_uniform(shader, "rows", sizes->rows);
    shader_uniform(shader, "columns", round_up(sizes->columns, tiling->splits > 1 ? VEC4 : 1));
    shader_uniform(shader, "k", k);
    add_divisor(shader, "tiles_across", "per_tiles_across", across);
    add_divisor(shader, "tiles_down", "per_tiles_down", tiling->tiles_down);
    add_divisor(shader, "splits", "per_splits", tiling->splits);
    shader_uniform(shader, "split_length", tiling->split_length);
    shader_uniform(shader, "batch_step", gemm->batch_step);
    shader_uniform(shader, "batch_columns", gemm->batch_columns);
    shader_uniform(shader, "left_step", gemm->left_step);

    if (gemm->is_windowed) {
        add_window(shader, kernel, gemm, tiling);
    } else {
        shader_constant(shader, "RANK", 0);
        shader_constant(shader, "IS_PADDED", false);
    }
    add_left(shader, gemm, tiling);
    add_right(shader, kernel, gemm, tiling);
    add_quantisation(shader, kernel);
    return shader;
}

void translate_gemm(Job *job) {
    const Kernel *kernel = job->kernel;
    Gemm gemm = gemm_describe(kernel);
    Sizes sizes = gemm.sizes;
    Tiling tiling = tiling_for(job->hardware, kernel, &gemm, job->kernel->workspace.bytes);
    Shader *shader = launch_tiles(job, &gemm, &tiling);
    if (tiling.splits == 1) {
        shader_finish(shader, kernel, &gemm.result_walk);
        return;
    }
    Operand sums = workspace_operand(
        type_widened(kernel->type),
        SHAPE(sizes.batches * tiling.splits, sizes.rows, round_up(sizes.columns, VEC4)));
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
