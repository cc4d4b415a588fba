// 1-D convolution by Winograd's method, for any window, and a stride or a dilation. Two results are
// a pair if their windows are one tap apart, or with a stride, if they are neighbours. A pair takes
// three taps in four products, and two taps in three. The products add up to four sums, of which
// the results are s0 + s1 + s2 and s1 - s2 + s3. Each comes from its own window alone.
//
// A task is some consecutive positions by a block of output channels.
#include "ir/build.h"
#include "providers/cpu/kernels/winograd.h"

enum {
    SUMS = 4,
    PIECE = 3, // taps that are taken together
    MOST_TAPS = 256,
    MOST_DILATION = 16,
    FEWEST_POSITIONS = 96,
    BLOCK_PAIRS = 96,
    BLOCK_COLUMNS = 256,
    BLOCK_K = 512,
    BLOCK_CHANNELS = 128
};

// A product of some of a piece's taps with one of the PairedArrays, `shift` pixels of the piece on.
typedef struct Product {
    bool exists;
    int array;
    int shift;
    float shares[PIECE];
} Product;

// By the piece's length less one, and the sum that they go to.
static const Product products[PIECE][SUMS] = {
    {{true, PAIRED_PIXELS, 0, {1}}, {0}, {0}, {true, PAIRED_PIXELS, 1, {1}}},
    {{true, PAIRED_GAPS, 0, {-1}},
     {true, PAIRED_PIXELS, 1, {1, 1}},
     {0},
     {true, PAIRED_GAPS, 1, {0, 1}}},
    {{true, PAIRED_WIDE_GAPS, 0, {-1}},
     {true, PAIRED_SUMS, 1, {0.5F, 0.5F, 0.5F}},
     {true, PAIRED_GAPS, 1, {0.5F, -0.5F, 0.5F}},
     {true, PAIRED_WIDE_GAPS, 1, {0, 0, 1}}}};

// The products of a whole window, in the order of their sums.
typedef struct Terms {
    int count;
    int ends[SUMS];
    const Product *products[2 * MOST_TAPS];
    int64_t first_taps[2 * MOST_TAPS]; // a piece's other taps follow a stride apart
} Terms;

static void list_terms(const Window *window, Terms *terms) {
    int64_t stride = window->stride[0];
    terms->count = 0;
    for (int sum = 0; sum < SUMS; sum++) {
        for (int64_t tap = 0; tap < window->size[0]; tap++) {
            int64_t length = min_i64(ceil_div(window->size[0] - tap, stride), PIECE);
            if (tap / stride % PIECE == 0 && products[length - 1][sum].exists) {
                terms->products[terms->count] = &products[length - 1][sum];
                terms->first_taps[terms->count++] = tap;
            }
        }
        terms->ends[sum] = terms->count;
    }
}

// ---- The choice, and the weights

static bool can_pair(const Node *node) {
    const Window *window = &node->attributes.window;
    return window->size[0] > window->stride[0] && window->size[0] <= MOST_TAPS &&
           window->dilation[0] <= (window->stride[0] == 1 ? MOST_DILATION : 1) &&
           node->shape.dims[2] >= FEWEST_POSITIONS;
}

static bool saves_work(const Node *node, const Terms *terms) {
    const double transform_cost = 20; // in multiply-adds, for each pixel and channel
    const double least_gain = 1.1;
    const Window *window = &node->attributes.window;
    double reads = (double)dim(node->inputs[1], 1);
    double writes = (double)node->shape.dims[1] / window->groups;
    double taps = (double)window->size[0];
    double cost = reads * writes * terms->count / 2 +
                  transform_cost * (reads * (double)window->stride[0] + writes);
    return cost * least_gain < reads * writes * taps &&
           winograd_may_grow(node, (terms->count - taps) * reads * writes * window->groups);
}

Value pack_winograd_1d(const Isa *isa, const Node *node) {
    const Window *window = &node->attributes.window;
    if (!can_pair(node)) {
        return NULL;
    }
    Terms terms;
    list_terms(window, &terms);
    int64_t taps = window->size[0];
    float *shares = saves_work(node, &terms) && !ignores_a_tap(node->inputs[1])
                        ? graph_allocate(node->graph, terms.count * taps, sizeof *shares)
                        : NULL;
    if (!shares) {
        return NULL;
    }
    for (int term = 0; term < terms.count; term++) {
        int64_t tap = terms.first_taps[term];
        for (int at = 0; at < PIECE && tap < taps; at++, tap += window->stride[0]) {
            shares[term * taps + tap] = terms.products[term]->shares[at];
        }
    }
    return pack_points(isa, node,
                       literal(node->graph, TENON_FLOAT32, SHAPE(terms.count, taps), shares));
}

// ---- Running

typedef struct PairsPlan {
    Patch patch;
    Grid grid; // its results are the images, each once for each group
    int64_t groups;
    int64_t channels; // that a group reads
    int64_t k_block;
    int64_t distance; // between the positions of a pair
    int ends[SUMS + 1];
    int64_t *terms; // the offsets of the products, and then those of the plain taps
    int64_t *pair_rows;
    int64_t *direct_rows;
    int64_t array_stride;
    int64_t sum_stride;
    size_t arrays; // from here on, scratch
    size_t sums;
    size_t results;
} PairsPlan;

typedef struct PairsTask {
    const Job *job;
    const PairsPlan *plan;
    Worker *worker;
    int64_t corner[SWEEPS];
    int64_t group;
    int64_t column; // in the group
    Region region;
    int64_t positions; // the region's, and those that complete its last pairs
} PairsTask;

static PairsTask start_task(const Job *job, Worker *worker, int64_t index) {
    const PairsPlan *plan = job->plan;
    Extent whole = plan->grid.whole;
    PairsTask task = {job, plan, worker, .region = grid_region(&plan->grid, index)};
    int64_t result = task.region.row / whole.rows;
    task.corner[0] = result / plan->groups;
    task.corner[SWEEPS - 1] = task.region.row % whole.rows;
    task.group = result % plan->groups;
    task.column = task.region.column;
    task.region.row = task.corner[0] * whole.rows + task.corner[SWEEPS - 1];
    task.region.column += task.group * whole.columns;
    task.positions = round_up(task.region.extent.rows, 2 * plan->distance);
    return task;
}

// Returns how many elements it has staged.
static int64_t stage(const PairsTask *task, int64_t channel) {
    const PairsPlan *plan = task->plan;
    Patch patch = plan->patch;
    sweep_set_box(&patch.sweeps[SWEEPS - 1], task->positions);
    patch_stage(
        task->job, task->worker, &patch, task->corner, task->group * plan->channels + channel,
        min_i64(plan->k_block, plan->channels - channel), scratch_at(task->worker, plan->arrays));
    return patch.sweeps[SWEEPS - 1].pixels * patch.pitch;
}

// The GEMM of one of the sums over a block of channels. Number SUMS is the direct sum.
static GemmBlock gemm_of(const PairsTask *task, int sum, int64_t channel) {
    const PairsPlan *plan = task->plan;
    int64_t width = task->job->isa->panel_columns;
    int64_t panel = task->group * ceil_div(plan->grid.whole.columns, width) + task->column / width;
    int first = sum > 0 ? plan->ends[sum - 1] : 0;
    GemmBlock gemm = {.extent = task->region.extent,
                      .a = scratch_at(task->worker, plan->arrays),
                      .rows = plan->direct_rows,
                      .taps = plan->terms + first,
                      .tap_count = plan->ends[sum] - first,
                      .k_count = min_i64(plan->k_block, plan->channels - channel),
                      .panel_stride = plan->ends[SUMS] * plan->channels * width,
                      .tap_stride = plan->channels * width,
                      .partial_stride = plan->grid.block.columns,
                      .out = (float *)scratch_at(task->worker, plan->sums) +
                             sum % SUMS * plan->sum_stride,
                      .out_stride = plan->grid.block.columns};
    gemm.b = (float *)input_start(task->job, task->worker, 1) + panel * gemm.panel_stride +
             first * gemm.tap_stride + channel * width;
    gemm.partial = channel > 0 ? gemm.out : NULL;
    if (sum < SUMS) {
        gemm.extent =
            (Extent){task->positions / 2, round_up(gemm.extent.columns, task->job->isa->lanes)};
        gemm.rows = plan->pair_rows;
    }
    return gemm;
}

// A window with no piece of three taps reads only the pixels and their gaps.
static void fill_arrays(const PairsTask *task, int64_t count) {
    const PairsPlan *plan = task->plan;
    const Sweep *sweep = &plan->patch.sweeps[SWEEPS - 1];
    int64_t step = sweep->stride * plan->distance * plan->k_block;
    float *x = scratch_at(task->worker, plan->arrays);
    if (sweep->size > (PIECE - 1) * sweep->stride) {
        task->job->isa->pair_pixels(x, plan->array_stride, count, step);
    } else {
        plane_apply(task->job->isa, MAP_SUB, CLASS_F32,
                    dense_plane(x + PAIRED_GAPS * plan->array_stride, 0), dense_plane(x + step, 0),
                    dense_plane(x, 0), (Extent){1, count - step});
    }
}

static void sum_products(const PairsTask *task, int64_t channel) {
    const PairsPlan *plan = task->plan;
    fill_arrays(task, stage(task, channel));
    for (int sum = 0; sum < SUMS; sum++) {
        GemmBlock gemm = gemm_of(task, sum, channel);
        if (sum + 1 < SUMS) {
            gemm.next = (float *)gemm.b + gemm.tap_count * gemm.tap_stride;
        } else if (channel + plan->k_block < plan->channels) {
            gemm.next = gemm_of(task, 0, channel + plan->k_block).b;
        }
        if (gemm.tap_count > 0 || channel == 0) {
            task->job->isa->gemm(&gemm);
        }
    }
}

// As in winograd.c, results that are not finite are replaced by direct sums.
static void run_pairs(const Job *job, Worker *worker, int64_t index) {
    const PairsPlan *plan = job->plan;
    PairsTask task = start_task(job, worker, index);
    for (int64_t channel = 0; channel < plan->channels; channel += plan->k_block) {
        sum_products(&task, channel);
    }
    Plane sums = dense_plane(scratch_at(worker, plan->sums), plan->grid.block.columns);
    Plane results = dense_plane(scratch_at(worker, plan->results), sums.row_stride);
    if (!job->isa->join_pairs(results, sums, plan->sum_stride,
                              (Extent){task.positions, task.region.extent.columns},
                              plan->distance)) {
        for (int64_t channel = 0; channel < plan->channels; channel += plan->k_block) {
            GemmBlock direct = gemm_of(&task, SUMS, channel);
            stage(&task, channel);
            job->isa->gemm(&direct);
        }
        keep_finite(sums, results, task.region.extent);
        results = sums;
    }
    finish_results(job, worker, &task.region, results);
}

// ---- Planning

static bool list_offsets(Job *job, PairsPlan *plan, const Terms *terms) {
    const Sweep *sweep = &plan->patch.sweeps[SWEEPS - 1];
    int64_t step = sweep->stride * plan->k_block; // from a position to the next
    plan->terms = ARENA_NEW(job->arena, int64_t, terms->count + sweep->size);
    plan->pair_rows = job_list_rows(job, sweep->box / 2, step);
    plan->direct_rows = job_list_rows(job, sweep->box, step);
    if (!plan->terms || !plan->pair_rows || !plan->direct_rows) {
        return false;
    }
    for (int64_t pair = 0; pair < sweep->box / 2; pair++) {
        plan->pair_rows[pair] += pair / plan->distance * plan->distance * step;
    }
    for (int64_t tap = 0; tap < sweep->size; tap++) {
        plan->terms[terms->count + tap] = tap * sweep->dilation * plan->k_block;
    }
    for (int term = 0; term < terms->count; term++) {
        const Product *product = terms->products[term];
        plan->terms[term] = product->array * plan->array_stride +
                            plan->terms[terms->count + terms->first_taps[term]] +
                            product->shift * plan->distance * step;
    }
    for (int sum = 0; sum < SUMS; sum++) {
        plan->ends[sum] = terms->ends[sum];
    }
    plan->ends[SUMS] = terms->count + (int)sweep->size;
    return true;
}

// Arrays and sums are padded by a cache line, so that they share no cache sets.
static void plan_blocks(Job *job, PairsPlan *plan, const Terms *terms) {
    const int64_t *dims = job->kernel->epilogue.domain.dims;
    Extent whole = {dims[2], dims[1] / plan->groups};
    job->work += (double)job->results * (double)plan->channels * terms->count / 2 * MULTIPLY_WORK;
    int64_t step = 2 * plan->distance * (plan->distance % 3 ? STRIP_ROWS : STRIP_ROWS / 3);
    Cutting cutting = {{2 * (int64_t)BLOCK_PAIRS, BLOCK_COLUMNS}, step, 4 * (int64_t)FETCHING_ROWS};
    plan->grid = grid_cut(job, dims[0] * plan->groups, whole, cutting);
    Extent *block = &plan->grid.block;
    block->columns = min_i64(block->columns, round_up(whole.columns, job->isa->lanes));
    for (int at = 0; at < SWEEPS; at++) {
        sweep_set_box(&plan->patch.sweeps[at],
                      at == SWEEPS - 1 ? round_up(block->rows, 2 * plan->distance) : 1);
    }
    int64_t positions = plan->patch.sweeps[SWEEPS - 1].box;
    plan->patch.pitch = plan->k_block =
        even_piece(plan->channels, min_i64(BLOCK_K / terms->ends[0], BLOCK_CHANNELS), CHANNEL_STEP);
    plan->array_stride = patch_pixels(&plan->patch) * plan->k_block + CHANNEL_STEP;
    plan->sum_stride = positions / 2 * block->columns + CHANNEL_STEP;
    plan->arrays = job_reserve(job, PAIRED_ARRAYS * plan->array_stride, sizeof(float));
    plan->sums = job_reserve(job, SUMS * plan->sum_stride, sizeof(float));
    plan->results = job_reserve(job, positions * block->columns, sizeof(float));
}

bool plan_winograd_1d(Job *job) {
    const Window *window = &job->kernel->attributes.window;
    PairsPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !job_compile_image(job)) {
        return false;
    }
    Terms terms;
    list_terms(window, &terms);
    patch_init(&plan->patch, job->kernel);
    plan->groups = window->groups;
    plan->channels = job->kernel->inputs[0].view.shape.dims[1] / plan->groups;
    plan->distance = window->dilation[0];
    plan_blocks(job, plan, &terms);
    job->name = "winograd_1d";
    job->task = run_pairs;
    job->task_count = plan->grid.count;
    return list_offsets(job, plan, &terms);
}
