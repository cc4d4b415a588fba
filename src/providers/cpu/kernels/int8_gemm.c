// int8 matmul and convolution, summed exactly in int32. With zero points u of `a` and z of a column
// of `b`: sum((a - u)(b - z)) = sum(a b) - u sum(b - z) - z sum(a).
#include <string.h>

#include "providers/cpu/kernels/patch.h"

enum { BLOCK_ROWS = 144, BLOCK_COLUMNS = 128, BLOCK_BYTES = 256 * 1024 };

#define INT8_WORK (MULTIPLY_WORK / 4)

typedef struct Int8Plan {
    Grid grid;
    int64_t k;
    int64_t padded_k; // K, rounded up to the micro-kernel's step
    bool has_windows; // of more than a pixel. If so `patch` is set, else `a_rows`.
    Patch patch;
    Nest a_rows;
    size_t a; // from here on, scratch
    size_t spare;
    size_t start;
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

typedef struct Gathering {
    const Sweep *sweeps;
    int64_t positions[SWEEPS];
    int64_t channels;
    int64_t channel_stride;
    int padding;
} Gathering;

// The pixel or line that a tap reads along one axis, or NULL in the padding.
static const uint8_t *tap_source(const Gathering *gathering, int axis, int64_t tap,
                                 const uint8_t *start) {
    const Sweep *sweep = &gathering->sweeps[axis];
    int64_t at = sweep_origin(sweep, gathering->positions[axis]) + tap * sweep->dilation;
    return start && at >= 0 && at < sweep->input ? start + at * sweep->input_stride : NULL;
}

// The taps along the last axis.
static uint8_t *gather_line(const Gathering *gathering, const uint8_t *line, uint8_t *out) {
    const Sweep *sweep = &gathering->sweeps[SWEEPS - 1];
    int64_t channels = gathering->channels;
    const uint8_t *first = tap_source(gathering, SWEEPS - 1, 0, line);
    if (first && gathering->channel_stride == 1 &&
        sweep->dilation * sweep->input_stride == channels &&
        tap_source(gathering, SWEEPS - 1, sweep->size - 1, line)) {
        memcpy(out, first, (size_t)(sweep->size * channels));
        return out + sweep->size * channels;
    }
    for (int64_t tap = 0; tap < sweep->size; tap++, out += channels) {
        const uint8_t *pixel = tap_source(gathering, SWEEPS - 1, tap, line);
        if (!pixel) {
            memset(out, gathering->padding, (size_t)channels);
        } else if (gathering->channel_stride == 1) {
            memcpy(out, pixel, (size_t)channels);
        } else {
            for (int64_t channel = 0; channel < channels; channel++) {
                out[channel] = pixel[channel * gathering->channel_stride];
            }
        }
    }
    return out;
}

_Static_assert(SWEEPS == 4, "a batch of volumes, of sheets, of lines");

static void gather_window(const Gathering *gathering, const uint8_t *x, uint8_t *out) {
    const uint8_t *volume = tap_source(gathering, 0, 0, x);
    for (int64_t deep = 0; deep < gathering->sweeps[1].size; deep++) {
        const uint8_t *sheet = tap_source(gathering, 1, deep, volume);
        for (int64_t down = 0; down < gathering->sweeps[2].size; down++) {
            out = gather_line(gathering, tap_source(gathering, 2, down, sheet), out);
        }
    }
}

static void gather_windows(const Job *job, const Worker *worker, const Region *region,
                           uint8_t *out) {
    const Int8Plan *plan = job->plan;
    const Sweep *sweeps = plan->patch.sweeps;
    const View *view = &job->kernel->inputs[0].view;
    const uint8_t *x = input_start(job, worker, 0);
    Gathering gathering = {.sweeps = sweeps,
                           .channels = view->shape.dims[1],
                           .channel_stride = view->strides[1],
                           .padding = a_zero_point(job, worker)};
    int64_t *positions = gathering.positions;
    for (int64_t axis = SWEEPS - 1, rest = region->row; axis >= 0; axis--) {
        positions[axis] = rest % sweeps[axis].positions;
        rest /= sweeps[axis].positions;
    }
    for (int64_t row = 0; row < region->extent.rows; row++) {
        gather_window(&gathering, x, out + row * plan->padded_k);
        for (int axis = SWEEPS - 1; axis >= 0 && ++positions[axis] == sweeps[axis].positions;
             axis--) {
            positions[axis] = 0;
        }
    }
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
    uint32_t sum_factor = (uint32_t)job->isa->int8->centre - zero;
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
    fetch_a(job, worker, &region, &gemm);
    bool has_zero_points = start_sums(job, worker, &region, &gemm);
    job->isa->int8->gemm(&gemm);
    if (has_zero_points) {
        subtract_row_sums(job, worker, &region, &gemm);
    }
    if (job->kernel->type != job->kernel->accumulator) {
        scale_sums(job, worker, &region, &gemm);
    }
    fused_run(&job->epilogue, worker, &region, dense_plane(gemm.out, gemm.out_stride));
}

// ---- Planning

static void plan_blocks(Job *job, Int8Plan *plan, Extent whole) {
    int64_t row_step = job->isa->int8->row_step;
    plan->padded_k = round_up(plan->k, job->isa->int8->k_step);
    job->work += (double)max_i64(whole.rows, STRIP_ROWS) * (double)whole.columns * (double)plan->k *
                 INT8_WORK;
    Extent limit = {min_i64(BLOCK_ROWS, BLOCK_BYTES / plan->padded_k), BLOCK_COLUMNS};
    plan->grid = grid_cut(
        job, 1, whole,
        (Cutting){limit, row_step > 1 ? row_step : STRIP_ROWS, max_i64(row_step, FETCHING_ROWS)});
    int64_t rows = round_up(plan->grid.block.rows, row_step);
    plan->a = job_reserve(job, rows, plan->padded_k);
    plan->spare = job_reserve(job, rows, 2 * plan->padded_k);
    plan->start = job_reserve(job, plan->grid.block.columns, sizeof(int32_t));
    plan->sums = job_reserve(job, rows * plan->grid.block.columns, sizeof(int32_t));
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
    if (!plan || !job_compile_over(job, &job->epilogue, &rows, &columns)) {
        return false;
    }
    plan->k = a->shape.dims[axis];
    if (is_conv) {
        patch_init(&plan->patch, kernel);
        for (int at = 0; at < SWEEPS; at++) {
            plan->k *= plan->patch.sweeps[at].size;
            plan->has_windows |= !sweep_is_pointwise(&plan->patch.sweeps[at]);
        }
    }
    job->name = is_conv ? "conv_int8" : "matmul_int8";
    plan_blocks(job, plan, (Extent){nest_total(&job->epilogue.rows), shape->dims[axis]});
    return plan->has_windows || nest_init(&plan->a_rows, job->arena, shape, &rows, &a, 1);
}
