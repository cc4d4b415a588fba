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
    DEPTHWISE_SUMS = 32 * 1024,
    CACHED_SUMS = 6 * 1024
};

#define INT8_WORK (MULTIPLY_WORK / 4)

typedef struct Int8Plan {
    Grid grid;
    bool is_depthwise;   // then a row of `a` has every channel's window, and a task every column
    bool reads_lines;    // it is depthwise, and reads the image in place
    int64_t staged_rows; // of `a` at once
    int64_t k;
    int64_t padded_k; // K, rounded up to the micro-kernel's step
    bool has_windows; // of more than a pixel. If so `patch` is set, else `a_rows`.
    Patch patch;
    Nest a_rows;
    Requantiser *requantiser; // or NULL
    size_t a;                 // from here on, scratch
    size_t spare;
    size_t columns;
    size_t start;
    size_t scales;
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
    if (plan->has_windows || a.column_stride != 1 ||
        nest_locate(&plan->a_rows, region->row, &a.offset) < region->extent.rows) {
        return false;
    }
    gemm->a = elements_plane(&a).data;
    gemm->a_stride = nest_stride(&plan->a_rows, 0);
    int64_t last_row =
        a.offset + (round_up(region->extent.rows, job->isa->int8->row_step) - 1) * gemm->a_stride;
    ViewSpan span = view_span(&job->kernel->inputs[0].view);
    return last_row >= span.first && max_i64(a.offset, last_row) + plan->padded_k - 1 <= span.last;
}

// The padding of the rows is multiplied by zero weights, and the sums of further rows are dropped.
// So both may be anything that lies within the operand.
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

// What a task works out about its columns, beside their `start` and `scales`.
typedef struct Columns {
    int64_t first;
    int32_t largest_weight;
    bool have_zero_points;
} Columns;

static Columns start_sums(const Job *job, Worker *worker, const Region *region) {
    const Int8Plan *plan = job->plan;
    int64_t width = job->isa->panel_columns;
    uint32_t zero = plan->reads_lines ? 0 : (uint32_t)a_zero_point(job, worker);
    uint32_t sum_factor = (plan->is_depthwise ? 0 : (uint32_t)job->isa->int8->centre) - zero;
    uint32_t zero_factor = zero * (uint32_t)plan->k;
    uint32_t *restrict start = scratch_at(worker, plan->start);
    float *scales = scratch_at(worker, plan->scales);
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
        memcpy(scales + column, facts + COLUMN_SCALE * width, (size_t)width * sizeof *scales);
    }
    if (plan->requantiser) {
        requantiser_start(job, worker, plan->requantiser, region, start, scales);
    }
    return (Columns){region->column, largest, any_zero != 0};
}

// A thread's next task often has the same columns, and then finds them prepared.
static const Columns *prepare_columns(const Job *job, Worker *worker, const Region *region) {
    const Int8Plan *plan = job->plan;
    Columns *columns = scratch_at(worker, plan->columns);
    if (worker->prepared != plan || columns->first != region->column) {
        *columns = start_sums(job, worker, region);
        worker->prepared = plan;
    }
    return columns;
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
    const Columns *columns = prepare_columns(job, worker, &region);
    Int8Block gemm = {.extent = region.extent,
                      .k_count = plan->padded_k,
                      .k_padding = plan->padded_k - plan->k,
                      .spare = scratch_at(worker, plan->spare),
                      .b = b + region.column * plan->padded_k,
                      .next_b = next_column < 0 ? NULL : b + next_column * plan->padded_k,
                      .largest_weight = columns->largest_weight,
                      .start = scratch_at(worker, plan->start),
                      .out = scratch_at(worker, plan->sums),
                      .out_stride = round_up(region.extent.columns, job->isa->panel_columns)};
    if (HAS_RARE_PATHS && plan->reads_lines) {
        convolve_lines(job, worker, &plan->patch, region,
                       (DepthwiseLine){.weights = input_start(job, worker, 1),
                                       .panel_stride = gemm.out_stride,
                                       .out = (float *)gemm.out,
                                       .out_stride = gemm.out_stride,
                                       .zero_point = a_zero_point(job, worker),
                                       .start = gemm.start});
    } else if (plan->is_depthwise) {
        sum_depthwise(job, worker, region, gemm);
    } else {
        fetch_a(job, worker, &region, &gemm);
        job->isa->int8->gemm(&gemm);
        if (columns->have_zero_points) {
            subtract_row_sums(job, worker, &region, &gemm);
        }
    }
    Plane sums = dense_plane(gemm.out, gemm.out_stride);
    float *scales = scratch_at(worker, plan->scales);
    if (plan->requantiser) {
        requantiser_run(job, worker, plan->requantiser, &region, sums, scales);
        return;
    }
    if (job->kernel->type != job->kernel->accumulator) {
        job->isa->scale_ints(
            &(Mapping){.out = sums, .in = {sums, dense_plane(scales, 0)}, .extent = region.extent});
    }
    fused_run(&job->epilogue, worker, &region, sums);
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
    if (plan->reads_lines) { // whole lines, or whole runs
        int64_t width = plan->patch.sweeps[SWEEPS - 1].positions;
        int64_t step = width * whole.columns <= DEPTHWISE_SUMS ? width : DEPTHWISE_RUN;
        rows = even_piece(whole.rows, min_i64(CACHED_SUMS / whole.columns, share), step);
    }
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
    plan->columns = job_reserve(job, 1, sizeof(Columns));
    plan->start = job_reserve(job, block.columns, sizeof(int32_t));
    plan->scales = job_reserve(job, block.columns, sizeof(float));
    if (plan->requantiser) {
        requantiser_reserve(job, plan->requantiser, block);
    }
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
    Requantiser *requantiser = requantiser_match(job, axis);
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
    plan->reads_lines = HAS_RARE_PATHS && plan->is_depthwise && depthwise_suits(job);
    job->name = plan->is_depthwise ? "depthwise_int8" : is_conv ? "conv_int8" : "matmul_int8";
    plan_blocks(job, plan, (Extent){nest_total(&job->epilogue.rows), shape->dims[axis]});
    return plan->has_windows || nest_init(&plan->a_rows, job->arena, shape, &rows, &a, 1);
}
