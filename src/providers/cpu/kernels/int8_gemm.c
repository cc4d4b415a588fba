// int8 matmul and convolution, summed exactly in int32. With zero points u of `a` and z of a column
// of `b`: sum((a - u)(b - z)) = sum(a b) - u sum(b - z) - z sum(a).
#include <string.h>

#include "providers/cpu/kernels/patch.h"
#include "providers/cpu/kernels/requantise.h"

enum {
    BLOCK_ROWS = 144,
    BLOCK_COLUMNS = 128,
    BLOCK_BYTES = 256 * 1024,
    DEPTHWISE_BYTES = 24 * 1024,
    DEPTHWISE_SUMS = 32 * 1024
};

#define INT8_WORK (MULTIPLY_WORK / 4)

typedef struct Int8Plan {
    Grid grid;
    bool is_depthwise;   // then a row of `a` has every channel's window, and a task every column
    int64_t staged_rows; // of `a` at once
    int64_t k;
    int64_t padded_k; // K, rounded up to the micro-kernel's step
    bool has_windows; // of more than a pixel. If so `patch` is set, else `a_rows`.
    Patch patch;
    Nest a_rows;
    const Requantiser *requantiser; // or NULL
    size_t a;                       // from here on, scratch
    size_t spare;
    size_t start;
    size_t scales;
    size_t biases;
    size_t sums;
} Int8Plan;

// ---- The rows of `a`

static Elements a_matrix(const Job *job, const Worker *worker) {
    Elements a = operand_matrix(worker, &job->kernel->inputs[0], 0);
    if (job->kernel->primitive == PRIM_CONV) {
        a.column_stride = job->kernel->inputs[0].view.strides[1];
    }
    return a;
}

static void gather_matrix(const Job *job, const Worker *worker, const Region *region,
                          uint8_t *out) {
    const Int8Plan *plan = job->plan;
    for (int64_t row = 0, run = 0; row < region->extent.rows; row += run) {
        Elements a = a_matrix(job, worker);
        run = min_i64(nest_locate(&plan->a_rows, region->row + row, &a.offset),
                      region->extent.rows - row);
        a.row_stride = nest_stride(&plan->a_rows, 0);
        plane_move(job->isa, 1, dense_plane(out + row * plan->padded_k, plan->padded_k),
                   elements_plane(&a), (Extent){run, plan->k});
    }
}

static int32_t a_zero_point(const Job *job, const Worker *worker) {
    return *(const int32_t *)input_start(job, worker, INPUT_ZERO_POINT);
}

static void gather_windows(const Job *job, const Worker *worker, const Region *region,
                           uint8_t *out) {
    const Int8Plan *plan = job->plan;
    const View *view = &job->kernel->inputs[0].view;
    gather_byte_windows(
        &(ByteWindows){&plan->patch, input_start(job, worker, 0), view->shape.dims[1],
                       view->strides[1], a_zero_point(job, worker)},
        (Span){region->row, region->row + region->extent.rows}, dense_plane(out, plan->padded_k));
}

static bool find_in_place(const Job *job, const Worker *worker, const Region *region,
                          Int8Block *gemm) {
    const Int8Plan *plan = job->plan;
    Elements a = a_matrix(job, worker);
    if (plan->has_windows || a.column_stride != 1 || plan->k != plan->padded_k ||
        region->extent.rows % job->isa->int8->row_step != 0 ||
        nest_locate(&plan->a_rows, region->row, &a.offset) < region->extent.rows) {
        return false;
    }
    gemm->a = elements_plane(&a).data;
    gemm->a_stride = nest_stride(&plan->a_rows, 0);
    return true;
}

// The padding of the rows is multiplied by zero weights, so it may be anything.
static void fetch_a(const Job *job, Worker *worker, const Region *region, Int8Block *gemm) {
    const Int8Plan *plan = job->plan;
    if (!find_in_place(job, worker, region, gemm)) {
        uint8_t *rows = scratch_at(worker, plan->a);
        (plan->has_windows ? gather_windows : gather_matrix)(job, worker, region, rows);
        gemm->a = rows;
        gemm->a_stride = plan->padded_k;
    }
}

// ---- The zero points. All this arithmetic wraps.

static const uint32_t *panel_facts(const Job *job, const Worker *worker, int64_t column) {
    return (const uint32_t *)input_start(job, worker, INPUT_PARAMETERS) + column * COLUMN_FACTS;
}

// Returns whether a column has a zero point.
static bool start_sums(const Job *job, Worker *worker, const Region *region, Int8Block *gemm) {
    const Int8Plan *plan = job->plan;
    int64_t width = job->isa->panel_columns;
    uint32_t zero = (uint32_t)a_zero_point(job, worker);
    uint32_t sum_factor = (plan->is_depthwise ? 0 : (uint32_t)job->isa->int8->centre) - zero;
    uint32_t zero_factor = zero * (uint32_t)plan->k;
    uint32_t *restrict start = scratch_at(worker, plan->start);
    uint32_t any_zero = 0;
    int32_t largest = 0;
    for (int64_t column = 0; column < region->extent.columns; column += width) {
        const uint32_t *facts = panel_facts(job, worker, region->column + column);
        for (int64_t at = 0; at < width / WORD_BYTES * WORD_BYTES; at++) { // which vectorises
            uint32_t own_zero = facts[COLUMN_ZERO_POINT * width + at];
            int32_t size = (int32_t)facts[COLUMN_LARGEST * width + at];
            start[column + at] =
                sum_factor * facts[COLUMN_SUM * width + at] + zero_factor * own_zero;
            any_zero |= own_zero;
            largest = size > largest ? size : largest;
        }
    }
    if (plan->requantiser) {
        requantiser_start(worker, plan->requantiser, region, start);
    }
    gemm->start = (const int32_t *)start;
    gemm->largest_weight = largest;
    return any_zero != 0;
}

static uint32_t byte_sum(const uint8_t *bytes, int64_t count) {
    enum { CHUNK = 16 }; // a loop of fixed length becomes vector code
    uint32_t sum = 0;
    for (; count >= CHUNK; count -= CHUNK, bytes += CHUNK) {
        for (int at = 0; at < CHUNK; at++) {
            sum += bytes[at];
        }
    }
    while (count > 0) {
        sum += bytes[--count];
    }
    return sum;
}

static void subtract_row_sums(const Job *job, Worker *worker, const Region *region,
                              const Int8Block *gemm) {
    const Int8Plan *plan = job->plan;
    int64_t width = job->isa->panel_columns;
    uint32_t *row_sums = scratch_at(worker, plan->spare);
    for (int64_t row = 0; row < region->extent.rows; row++) {
        row_sums[row] = 0 - byte_sum(gemm->a + row * gemm->a_stride, plan->k);
    }
    for (int64_t column = 0; column < region->extent.columns; column += width) {
        const uint32_t *facts = panel_facts(job, worker, region->column + column);
        Plane sums = dense_plane(gemm->out + column, gemm->out_stride);
        Plane zeros = dense_plane((void *)(facts + COLUMN_ZERO_POINT * width), 0);
        job->isa->word_multiply_add(&(Mapping){.out = sums,
                                               .in = {zeros, {row_sums, 1, 0}, sums},
                                               .extent = {region->extent.rows, width}});
    }
}

// Dequantises the sums, in place.
static void scale_sums(const Job *job, const Worker *worker, const Region *region,
                       const Int8Block *gemm) {
    int64_t width = job->isa->panel_columns;
    for (int64_t column = 0; column < region->extent.columns; column += width) {
        const uint32_t *facts = panel_facts(job, worker, region->column + column);
        Plane sums = dense_plane(gemm->out + column, gemm->out_stride);
        Plane scales = dense_plane((void *)(facts + COLUMN_SCALE * width), 0);
        Extent extent = {region->extent.rows, min_i64(width, region->extent.columns - column)};
        job->isa->scale_ints(&(Mapping){.out = sums, .in = {sums, scales}, .extent = extent});
    }
}

static void requantise(const Job *job, Worker *worker, const Region *region, Plane sums) {
    const Int8Plan *plan = job->plan;
    int64_t width = job->isa->panel_columns;
    float *scales = scratch_at(worker, plan->scales);
    for (int64_t column = 0; column < region->extent.columns; column += width) {
        memcpy(scales + column,
               panel_facts(job, worker, region->column + column) + COLUMN_SCALE * width,
               (size_t)width * sizeof *scales);
    }
    requantiser_run(job, worker, plan->requantiser, region, sums, scales,
                    scratch_at(worker, plan->biases));
}

// A few rows at a time, so that their windows stay in the L1 cache.
static void sum_depthwise(const Job *job, Worker *worker, Region region, Int8Block block) {
    const Int8Plan *plan = job->plan;
    block.k_count = plan->k / region.extent.columns;
    for (int64_t end = region.row + region.extent.rows; region.row < end;
         region.row += plan->staged_rows) {
        block.extent.rows = region.extent.rows = min_i64(plan->staged_rows, end - region.row);
        fetch_a(job, worker, &region, &block);
        job->isa->depthwise_int8(&block);
        block.out += region.extent.rows * block.out_stride;
    }
}

static void run_int8_gemm(const Job *job, Worker *worker, int64_t index) {
    const Int8Plan *plan = job->plan;
    Region region = grid_region(&plan->grid, index);
    int64_t next_column = grid_next_column(&plan->grid, index);
    const int8_t *b = input_start(job, worker, 1);
    Int8Block gemm = {.extent = region.extent,
                      .k_count = plan->padded_k,
                      .spare = scratch_at(worker, plan->spare),
                      .b = b + region.column * plan->padded_k,
                      .next_b = next_column < 0 ? NULL : b + next_column * plan->padded_k,
                      .out = scratch_at(worker, plan->sums),
                      .out_stride = round_up(region.extent.columns, job->isa->panel_columns)};
    bool has_zero_points = start_sums(job, worker, &region, &gemm);
    if (plan->is_depthwise) {
        sum_depthwise(job, worker, region, gemm);
    } else {
        fetch_a(job, worker, &region, &gemm);
        job->isa->int8->gemm(&gemm);
    }
    if (has_zero_points) {
        subtract_row_sums(job, worker, &region, &gemm);
    }
    if (plan->requantiser) {
        requantise(job, worker, &region, dense_plane(gemm.out, gemm.out_stride));
        return;
    }
    if (job->kernel->type != job->kernel->accumulator) {
        scale_sums(job, worker, &region, &gemm);
    }
    fused_run(&job->epilogue, worker, &region, dense_plane(gemm.out, gemm.out_stride));
}

// ---- Planning

static void cut_dense(Job *job, Int8Plan *plan, Extent whole) {
    int64_t row_step = job->isa->int8->row_step;
    plan->padded_k = round_up(plan->k, job->isa->int8->k_step);
    job->work += (double)max_i64(whole.rows, STRIP_ROWS) * (double)whole.columns * (double)plan->k *
                 INT8_WORK;
    Extent limit = {min_i64(BLOCK_ROWS, BLOCK_BYTES / plan->padded_k), BLOCK_COLUMNS};
    plan->grid = grid_cut(
        job, 1, whole,
        (Cutting){limit, row_step > 1 ? row_step : STRIP_ROWS, max_i64(row_step, FETCHING_ROWS)});
    plan->staged_rows = round_up(plan->grid.block.rows, row_step);
    plan->spare = job_reserve(job, plan->staged_rows, 2 * plan->padded_k);
}

static void cut_depthwise(Job *job, Int8Plan *plan, Extent whole) {
    plan->padded_k = plan->k + job->isa->lanes;
    job->work += (double)whole.rows * (double)plan->k * MULTIPLY_WORK;
    int64_t share = ceil_div(whole.rows, job->threads > 1 ? 2 * (int64_t)job->threads : 1);
    int64_t rows =
        even_piece(whole.rows, min_i64(DEPTHWISE_SUMS / whole.columns, share), DEPTHWISE_ROWS);
    plan->staged_rows = even_piece(rows, DEPTHWISE_BYTES / plan->padded_k, DEPTHWISE_ROWS);
    int64_t count = ceil_div(whole.rows, rows);
    Extent block = {rows, round_up(whole.columns, job->isa->panel_columns)};
    plan->grid = (Grid){whole, block, count, 1, count};
}

static void plan_blocks(Job *job, Int8Plan *plan, Extent whole) {
    (plan->is_depthwise ? cut_depthwise : cut_dense)(job, plan, whole);
    Extent block = plan->grid.block;
    int64_t rows = round_up(block.rows, job->isa->int8->row_step);
    plan->a = job_reserve(job, plan->staged_rows, plan->padded_k);
    plan->start = job_reserve(job, block.columns, sizeof(int32_t));
    plan->scales = job_reserve(job, block.columns, sizeof(float));
    plan->biases = job_reserve(job, block.columns, sizeof(float));
    plan->sums = job_reserve(job, rows * block.columns, sizeof(int32_t));
    job->task = run_int8_gemm;
    job->task_count = plan->grid.count;
}

bool plan_int8_gemm(Job *job) {
    const Kernel *kernel = job->kernel;
    const Shape *shape = &kernel->epilogue.domain;
    const View *a = &kernel->inputs[0].view;
    bool is_conv = kernel->primitive == PRIM_CONV;
    int axis = is_conv ? 1 : shape->rank - 1;
    AxisList rows = axis_all_but(shape->rank, axis);
    AxisList columns = axis_range(axis, axis + 1);
    Int8Plan *plan = job_new_plan(job, sizeof *plan);
    const Requantiser *requantiser = requantiser_match(job, axis);
    if (!plan || !job_compile_over(job, &job->epilogue, &rows, &columns)) {
        return false;
    }
    plan->requantiser = requantiser;
    plan->has_windows = plan->is_depthwise = is_conv && kernel->attributes.window.groups > 1;
    plan->k = a->shape.dims[axis];
    if (is_conv) {
        patch_init(&plan->patch, kernel);
        for (int at = 0; at < SWEEPS; at++) {
            plan->k *= plan->patch.sweeps[at].size;
            plan->has_windows |= !sweep_is_pointwise(&plan->patch.sweeps[at]);
        }
    }
    job->name = plan->is_depthwise ? "depthwise_int8" : is_conv ? "conv_int8" : "matmul_int8";
    plan_blocks(job, plan, (Extent){nest_total(&job->epilogue.rows), shape->dims[axis]});
    return plan->has_windows || nest_init(&plan->a_rows, job->arena, shape, &rows, &a, 1);
}
