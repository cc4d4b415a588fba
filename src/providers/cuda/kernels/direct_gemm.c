// The GEMM whose warps load their operands for the tensor cores straight from memory. It takes the
// int8 GEMMs, and float32 ones that may not be rounded to TF32.
#include "gpu/device.h"
#include "ir/build.h"
#include "ir/quantisation.h"
#include "providers/cuda/kernels/kernels.h"

extern const char direct_gemm_cu[];

// An int8 GEMM's inputs after the left matrix: the weights [N, K padded to 16], the left matrix's
// zero point, and int32 [FACTS, N padded to 4].
enum { INPUT_WEIGHTS = 1, INPUT_ZERO_POINT, INPUT_FACTS };
enum { FACT_CENTRED_SUM, FACT_ZERO_POINT, FACT_SCALE, FACT_LEFT_ZERO_POINT, FACTS };

enum {
    WARP_COLUMNS = 32,
    TILE_ROWS = 16,  // of the tensor cores; a warp has one or two such tiles
    STEP_BYTES = 64, // along K
    LEAST_WARPS = 4,
    MOST_TILES = 16,    // of a block, whose sums then take 40 KiB
    WARPS_PER_CORE = 8, // twice as many even out the cores' loads over a long K
    MANY_STEPS = 64,
    LEAST_STEPS = 2, // of a slice
    FEW_SLICES = 4,  // that are tried before a warp gets fewer rows
    LEAST_FLOAT_K = 64,
    LEAST_FLOAT_ROWS = 16
};

bool has_int8_tensor_cores(const Capabilities *capabilities) {
    return has_matrix_unit(capabilities, (MatrixUnit){TENON_INT8, TENON_INT32, 16, 8, 32, false});
}

static Value with_rows_padded(Value matrix, int64_t multiple) {
    return contiguous(pad_axis(matrix, 1, 0, round_up(dim(matrix, 1), multiple) - dim(matrix, 1)));
}

Packing cuda_pack(const Device *device, const Node *node) {
    const Int8Gemm *gemm = node_int8_gemm(node);
    if (!gemm || !has_int8_tensor_cores(&device->capabilities) ||
        (node->primitive == PRIM_CONV && node->attributes.window.groups > 1)) {
        return kernels_pack(device, node);
    }
    Value centred = sub(cast(gemm->weights, TENON_INT32), gemm->zero_points);
    // A constant zero point lies among the facts, since a mere number would need a kernel to store
    // it.
    Value zero_point = gemm->input_zero_point;
    bool is_fixed = zero_point->is_constant && !zero_point->is_shaped;
    Value facts[FACTS] = {[FACT_CENTRED_SUM] = reduce(centred, axis_bit(1), REDUCE_SUM),
                          [FACT_ZERO_POINT] = gemm->zero_points,
                          [FACT_SCALE] =
                              gemm->scales ? bitcast(gemm->scales, TENON_INT32) : gemm->zero_points,
                          [FACT_LEFT_ZERO_POINT] =
                              expand(reshape(zero_point, SHAPE(1, 1)), gemm->zero_points->shape)};
    Value table = with_rows_padded(move_axis(concat(facts, FACTS - !is_fixed, 1), 1, 0), VEC4);
    return (Packing){
        GEMM_INT8,
        {gemm->input, with_rows_padded(gemm->weights, VEC4_BYTES),
         is_fixed ? slice(slice(table, 0, FACT_LEFT_ZERO_POINT, 1), 1, 0, 1) : zero_point, table}};
}

// The most bytes along K, of 16 and 4, that one load can bring; or those of one element.
static int run_bytes(const Operand *operand, int k_axis, int64_t run) {
    const View *view = &operand->view;
    int size = type_bits(operand->type) / 8;
    int64_t multiples = run | view->offset;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        multiples |= axis == k_axis ? 0 : view->strides[axis];
    }
    int bytes = multiples * size % VEC4_BYTES == 0   ? VEC4_BYTES
                : multiples * size % WORD_BYTES == 0 ? WORD_BYTES
                                                     : size;
    return view->strides[k_axis] == 1 ? bytes : size;
}

bool is_direct_gemm(const Hardware *hardware, const Kernel *kernel, const Gemm *gemm) {
    if (kernel->kind == GEMM_INT8) {
        return true;
    }
    return hardware->has_fast_tf32 && !hardware->allows_tf32 &&
           (kernel->kind == GEMM_PLAIN || kernel->kind == GEMM_PACKED) &&
           kernel->type == TENON_FLOAT32 && gemm->left.type == TENON_FLOAT32 &&
           gemm->right.type == TENON_FLOAT32 && gemm->sizes.k >= LEAST_FLOAT_K &&
           gemm->sizes.rows >= LEAST_FLOAT_ROWS &&
           run_bytes(&gemm->right, gemm->right.view.shape.rank - 2, gemm->sizes.k) == VEC4_BYTES;
}

// A block's warps.
typedef struct Warps {
    int64_t tiles; // of each
    int64_t across;
    int64_t down;
    int64_t slices; // of K
    int64_t steps;  // of each slice
} Warps;

// With too few results to fill the GPU, warps get fewer rows, and then share K.
static Warps choose_warps(const Hardware *hardware, Sizes sizes, int64_t k_bytes) {
    int64_t across = ceil_div(sizes.columns, WARP_COLUMNS);
    int64_t tiles = sizes.batches * across * ceil_div(sizes.rows, TILE_ROWS);
    int64_t steps = ceil_div(k_bytes, STEP_BYTES);
    int64_t wanted = (int64_t)hardware->cores * WARPS_PER_CORE * (steps >= MANY_STEPS ? 2 : 1);
    Warps warps = {
        .tiles =
            sizes.rows > TILE_ROWS && tiles * min_i64(steps, FEW_SLICES) >= 2 * wanted ? 2 : 1};
    int64_t slices = min_i64(ceil_div(wanted * warps.tiles, tiles), MOST_TILES / warps.tiles);
    warps.steps = min_i64(steps, max_i64(ceil_div(steps, slices), LEAST_STEPS));
    warps.slices = ceil_div(steps, warps.steps);
    int64_t side_by_side = max_i64(1, LEAST_WARPS / warps.slices);
    warps.across = side_by_side % 2 == 0 && across % 2 == 0 ? 2 : 1;
    warps.down = side_by_side / warps.across;
    return warps;
}

static void add_operands(Shader *shader, const Kernel *kernel, const Gemm *gemm) {
    Walk left_walk = gemm->left_walk;
    Walk right_walk = gemm->right_walk;
    left_walk.lanes = right_walk.lanes = 1;
    shader_constant(shader, "RUN_BYTES",
                    run_bytes(&gemm->left, left_walk.axes[Z][0], gemm->channels));
    shader_constant(shader, "LEFT_BINDING",
                    shader_input(shader, "left", &gemm->left, &left_walk)->binding);
    shader_constant(shader, "RIGHT_BINDING",
                    shader_input(shader, "right", &gemm->right, &right_walk)->binding);
    shader_constant(shader, "IS_INT8", kernel->kind == GEMM_INT8);
    shader_constant(shader, "IS_SCALED", kernel->kind == GEMM_INT8 && type_is_float(kernel->type));
    if (kernel->kind == GEMM_INT8) {
        Walk facts = walk_plain(2, VEC4);
        shader_text(shader, "LEFT_TYPE", gemm->left.type == TENON_INT8 ? "s8" : "u8");
        shader_text(shader, "RIGHT_TYPE", gemm->right.type == TENON_INT8 ? "s8" : "u8");
        shader_input(shader, "zero_point", &kernel->inputs[INPUT_ZERO_POINT], &(Walk){.lanes = 1});
        shader_input(shader, "facts", &kernel->inputs[INPUT_FACTS], &facts);
    }
}

Gemm cuda_gemm_describe(const Hardware *hardware, const Kernel *kernel) {
    Operand room[MAX_KERNEL_INPUTS];
    Kernel viewed = with_k_first(hardware, kernel, room);
    if (kernel->kind != GEMM_INT8) {
        return gemm_describe(&viewed);
    }
    viewed.inputs = (Operand[]){kernel->inputs[0], {0}}; // one matrix, whatever the batch
    Gemm gemm = gemm_describe(&viewed);
    gemm.right = kernel->inputs[INPUT_WEIGHTS];
    gemm.right_walk = (Walk){{{0}, {1}, {0}}, {0, 1, 1}, 1};
    return gemm;
}

void translate_direct_gemm(Job *job, const Gemm *gemm) {
    const Kernel *kernel = job->kernel;
    Sizes sizes = gemm->sizes;
    Warps warps = choose_warps(job->hardware, sizes, (int64_t)type_bytes(gemm->left.type, sizes.k));
    int64_t across = ceil_div(sizes.columns, warps.across * WARP_COLUMNS);
    int64_t down = ceil_div(sizes.rows, warps.down * warps.tiles * TILE_ROWS);
    Shader *shader = job_launch(job, primitive_name(kernel->primitive), direct_gemm_cu);
    shader_grid(shader, across * down * sizes.batches,
                (int)(warps.across * warps.down * warps.slices * WARP));
    shader_class(job, shader, kernel->accumulator);
    shader_constant(shader, "TILES", warps.tiles);
    shader_constant(shader, "ACROSS", warps.across);
    shader_constant(shader, "DOWN", warps.down);
    shader_constant(shader, "SLICES", warps.slices);
    shader_uniform(shader, "steps", warps.steps);
    shader_gemm(shader, gemm, across, down);
    add_operands(shader, kernel, gemm);
    shader_finish(shader, kernel, &gemm->result_walk);
}
