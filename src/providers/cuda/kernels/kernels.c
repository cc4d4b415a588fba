// Which nodes CUDA takes, and the launches of its own GEMM and attention.
#include "providers/cuda/kernels/kernels.h"

extern const char attention_cu[];
extern const char decode_attention_cu[];
extern const char gemm_cu[];
extern const char gemm_places_cu[];
extern const char rows_cu[];
extern const char gemv_cu[];

const char *cuda_declines(const Device *device, const Node *node) {
    bool is_float32_only = node->primitive == PRIM_SOFTMAX || node->primitive == PRIM_NORMALISE ||
                           node->primitive >= PRIM_ATTENTION;
    return is_float32_only && node_has_float64(node)
               ? "its kernel does not compute in float64"
               : kernels_decline(&shader_device(device)->hardware, node);
}

// ---- GEMM

typedef struct Tile {
    int rows;
    int columns;
    int k;
    int threads;
} Tile;

// The large one, unless it would leave cores idle or hold mostly padding.
static Tile choose_tile(const Hardware *hardware, Sizes sizes) {
    static const Tile large = {128, 64, 16, 256};
    static const Tile narrow = {128, 32, 16, 256};
    static const Tile small = {16, 32, 64, 128};
    int64_t tiles =
        sizes.batches * ceil_div(sizes.rows, large.rows) * ceil_div(sizes.columns, large.columns);
    if (sizes.rows <= large.rows / 2 || tiles < hardware->cores / 2) {
        return small;
    }
    return sizes.columns <= narrow.columns ? narrow : large;
}

static void add_window(Shader *shader, const Kernel *kernel, const Gemm *gemm) {
    static const char *const sizes[MAX_SPATIAL] = {"size0", "size1", "size2"};
    if (!gemm->is_windowed) {
        shader_constant(shader, "RANK", 0);
        return;
    }
    shader_window(shader, kernel);
    shader_uniform(shader, "channels", gemm->channels);
    for (int axis = 0; axis < kernel->attributes.window.rank; axis++) {
        shader_uniform(shader, sizes[axis], kernel->attributes.window.size[axis]);
    }
}

void shader_gemm(Shader *shader, const Gemm *gemm, int64_t across, int64_t down) {
    shader_preface(shader, gemm_places_cu);
    shader_constant(shader, "LANES", gemm->result_walk.lanes);
    shader_uniform(shader, "rows", gemm->sizes.rows);
    shader_uniform(shader, "columns", gemm->sizes.columns);
    shader_uniform(shader, "k", gemm->sizes.k);
    shader_uniform(shader, "tiles_across", across);
    shader_uniform(shader, "tiles_down", down);
    shader_uniform(shader, "batch_step", gemm->batch_step);
    shader_uniform(shader, "batch_columns", gemm->batch_columns);
    add_window(shader, shader->kernel, gemm);
}

bool gemm_is_thin(Sizes sizes) {
    enum { LEAST_INTENSITY = 32, LONGEST_THIN_K = 256 };
    return sizes.k <= LONGEST_THIN_K &&
           sizes.k * sizes.columns < LEAST_INTENSITY * (sizes.k + sizes.columns);
}

// The templates use this shape, and for float16 its sibling with twice the K.
bool may_use_tensor_cores(const Hardware *hardware, Type type) {
    static const MatrixUnit tf32 = {TENON_FLOAT32, TENON_FLOAT32, 16, 8, 8, true};
    return type_class(type) == CLASS_F32 && (type_bits(type) < 32 || hardware->allows_tf32) &&
           has_matrix_unit(hardware->capabilities, tf32);
}

static void translate_gemm(Job *job) {
    const Kernel *kernel = job->kernel;
    Gemm gemm = cuda_gemm_describe(job->hardware, kernel);
    if (is_direct_gemm(job->hardware, kernel, &gemm)) {
        translate_direct_gemm(job, &gemm);
        return;
    }
    Sizes sizes = gemm.sizes;
    Tile tile = choose_tile(job->hardware, sizes);
    const View *right = &gemm.right.view;
    bool is_k_last = gemm.quant_bits ||
                     (kernel->kind != GEMM_DECODING && right->strides[right->shape.rank - 2] == 1);
    int64_t across = ceil_div(sizes.columns, tile.columns);
    int64_t down = ceil_div(sizes.rows, tile.rows);
    Shader *shader = job_launch(job, primitive_name(kernel->primitive), gemm_cu);
    shader_grid(shader, across * down * sizes.batches, tile.threads);
    shader_class(job, shader, kernel->accumulator);
    shader_constant(shader, "USES_TENSOR_CORES",
                    tile.rows > tile.k && may_use_tensor_cores(job->hardware, kernel->type) &&
                        (type_bits(kernel->type) < 32 || !gemm_is_thin(sizes)));
    shader_constant(shader, "ROWS", tile.rows);
    shader_constant(shader, "COLUMNS", tile.columns);
    shader_constant(shader, "TILE_K", tile.k);
    shader_constant(shader, "LEFT_LANES", gemm.left_walk.lanes);
    shader_constant(shader, "RIGHT_LANES", gemm.right_walk.lanes);
    shader_constant(shader, "IS_K_LAST", is_k_last);
    shader_gemm(shader, &gemm, across, down);
    shader_input(shader, "left", &gemm.left, &gemm.left_walk);
    shader_block_weights(shader, kernel, &gemm);
    if (kernel->kind == GEMM_DECODING) {
        shader_expression(shader, "right", &kernel->prologue, TENON_UNDEFINED, &gemm.right_walk);
    } else if (!gemm.quant_bits) {
        shader_input(shader, "right", &gemm.right, &gemm.right_walk);
    }
    shader_finish(shader, kernel, &gemm.result_walk);
}

// ---- Attention

enum { TILE_QUERIES = 16, MOST_TILES = 8, LEAST_WARPS = 4, MOST_WARPS = 12 };
enum { MOST_KEYS = 128, LEAST_OWN_KEYS = 16, MOST_OWN_KEYS = 64, MOST_SLICES = 4 };

typedef struct Blocking {
    int64_t keys;   // in shared memory at a time
    int64_t tiles;  // of queries, each with a warp in each slice
    int64_t slices; // of the keys
} Blocking;

// As few queries to a block as still fill the GPU in one wave. Slices then keep each core busy.
static Blocking choose_blocking(const Job *job, int64_t batches, int64_t queries, int64_t head,
                                int64_t values, int pack) {
    int64_t value_vec4s = round_up(values, WARP) / VEC4;
    int64_t key_bytes =
        VEC4_BYTES * ((round_up(head / pack, 16) / VEC4 | VEC4) + (value_vec4s + 2) / pack);
    Blocking blocking = {.keys = MOST_KEYS, .slices = MOST_SLICES};
    while (blocking.keys * key_bytes > STATIC_SHARED_BYTES) {
        blocking.keys /= 2;
    }
    int64_t tiles = ceil_div(queries, TILE_QUERIES);
    int64_t blocks = max_i64(job->hardware->cores / batches, ceil_div(tiles, MOST_TILES));
    blocking.tiles = ceil_div(tiles, blocks);
    if (job->kernel->sizes_vary) { // two kernel keys then serve every size
        blocking.tiles = tiles == 1 ? 1 : LEAST_WARPS;
    }
    while (blocking.slices > 1 &&
           (blocking.slices * blocking.tiles > MOST_WARPS ||
            blocking.keys / blocking.slices < LEAST_OWN_KEYS ||
            blocking.tiles * WARP * (value_vec4s / 2 + 1) * VEC4_BYTES > STATIC_SHARED_BYTES)) {
        blocking.slices /= 2;
    }
    blocking.tiles = max_i64(blocking.tiles, LEAST_WARPS / blocking.slices);
    blocking.keys = min_i64(blocking.keys, MOST_OWN_KEYS * blocking.slices);
    return blocking;
}

static void translate_attention(Job *job) {
    const Kernel *kernel = job->kernel;
    const Shape *domain = &kernel->epilogue.domain;
    int last = domain->rank - 1;
    Walk walk = attention_walk(domain->rank);
    Type type = kernel->inputs[1].type; // the keys' and values'
    int pack = type == TENON_FLOAT16 && may_use_tensor_cores(job->hardware, type) ? 2 : 1;
    int64_t batches = walk_extent(&walk, X, domain);
    int64_t head = kernel->inputs[0].view.shape.dims[last];
    int64_t queries = domain->dims[last - 1];
    Blocking blocking = choose_blocking(job, batches, queries, head, domain->dims[last], pack);
    int64_t blocks = ceil_div(queries, blocking.tiles * TILE_QUERIES);
    Shader *shader = job_launch(job, "attention", attention_cu);
    shader_grid(shader, batches * blocks, (int)(blocking.tiles * blocking.slices * WARP));
    shader_text(shader, "TYPE", type_name(type));
    shader_constant(shader, "USES_TENSOR_CORES", may_use_tensor_cores(job->hardware, type));
    shader_constant(shader, "PACK", pack);
    shader_constant(shader, "NARROWS_QUERIES", pack == 2 && kernel->inputs[0].type != type);
    shader_constant(shader, "HEAD", head);
    shader_constant(shader, "VALUES", domain->dims[last]);
    shader_constant(shader, "KEYS", blocking.keys);
    shader_constant(shader, "SLICES", blocking.slices);
    shader_uniform(shader, "blocks", blocks);
    shader_attention(shader, kernel);
}

// The tensor cores read both matrices along K.
const Dialect cuda_dialect = {.language = &cuda_language,
                              .is_k_last = true,
                              .has_shuffles = true,
                              .translate_gemm = translate_gemm,
                              .translate_attention = translate_attention,
                              .rows = rows_cu,
                              .gemv = gemv_cu,
                              .decode_attention = decode_attention_cu};
