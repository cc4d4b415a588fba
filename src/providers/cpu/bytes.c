// Products and convolutions of bytes, summed exactly in int32. With zero points u of `a` and z of a
// column of `b`, the sum of (a - u)(b - z) is that of a b, less u sum(b - z), less z sum(a).
#include <string.h>

#include "providers/cpu/patch.h"

enum { BLOCK_ROWS = 144, BLOCK_COLUMNS = 128, BLOCK_BYTES = 256 * 1024 };

#define BYTE_WORK (MULTIPLY_WORK / 4)

typedef struct BytesPlan {
    Grid grid;
    int64_t k;
    int64_t depth; // k, padded
    Nest a_rows;   // of a matrix product
    Patch patch;   // of a convolution
    size_t a;      // from here on, scratch
    size_t spare;
    size_t start;
    size_t sums;
} BytesPlan;

// ---- The rows of `a`

static void gather_matrix(const Job *job, const Worker *worker, const Region *region,
                          uint8_t *out) {
    const BytesPlan *plan = job->plan;
    for (int64_t row = 0, run = 0; row < region->extent.rows; row += run) {
        Elements a = input_matrix(job, worker, 0, 0);
        run = min_i64(nest_locate(&plan->a_rows, region->row + row, &a.offset),
                      region->extent.rows - row);
        a.row_stride = nest_stride(&plan->a_rows, 0);
        plane_move(job->isa, 1, dense_plane(out + row * plan->depth, plan->depth),
                   elements_plane(&a), (Extent){run, plan->k});
    }
}

typedef struct Gathering {
    const Sweep *sweeps;
    int64_t origins[SWEEPS];
    int64_t channels;
    int64_t channel_stride;
    int padding;
    uint8_t *next;
} Gathering;

// The taps from one axis inwards. `pixel` is NULL in the padding.
static void gather_taps(Gathering *gathering, int axis, const uint8_t *pixel) {
    const Sweep *sweep = &gathering->sweeps[axis];
    size_t channels = (size_t)gathering->channels;
    for (int64_t tap = 0; tap < sweep->size; tap++) {
        int64_t at = gathering->origins[axis] + tap * sweep->dilation;
        bool is_inside = pixel && at >= 0 && at < sweep->input;
        const uint8_t *from = is_inside ? pixel + at * sweep->input_stride : NULL;
        if (axis + 1 < SWEEPS) {
            gather_taps(gathering, axis + 1, from);
            continue;
        }
        if (!from) {
            memset(gathering->next, gathering->padding, channels);
        } else if (gathering->channel_stride == 1) {
            memcpy(gathering->next, from, channels);
        } else {
            for (int64_t channel = 0; channel < gathering->channels; channel++) {
                gathering->next[channel] = from[channel * gathering->channel_stride];
            }
        }
        gathering->next += channels;
    }
}

static int32_t a_zero_point(const Job *job, const Worker *worker) {
    return *(const int32_t *)input_start(job, worker, INPUT_ZERO_POINT);
}

static void gather_windows(const Job *job, const Worker *worker, const Region *region,
                           uint8_t *out) {
    const BytesPlan *plan = job->plan;
    const View *x = &job->kernel->inputs[0].view;
    Gathering gathering = {.sweeps = plan->patch.sweeps,
                           .channels = x->shape.dims[1],
                           .channel_stride = x->strides[1],
                           .padding = a_zero_point(job, worker)};
    for (int64_t row = 0; row < region->extent.rows; row++) {
        int64_t rest = region->row + row;
        for (int axis = SWEEPS - 1; axis >= 0; axis--) {
            const Sweep *sweep = &plan->patch.sweeps[axis];
            gathering.origins[axis] = sweep_origin(sweep, rest % sweep->positions);
            rest /= sweep->positions;
        }
        gathering.next = out + row * plan->depth;
        gather_taps(&gathering, 0, input_start(job, worker, 0));
    }
}

static bool find_in_place(const Job *job, const Worker *worker, const Region *region,
                          ByteProduct *product) {
    const BytesPlan *plan = job->plan;
    Elements a = input_matrix(job, worker, 0, 0);
    if (job->kernel->primitive == PRIM_CONV || a.column_stride != 1 || plan->k != plan->depth ||
        region->extent.rows % job->isa->bytes->row_step != 0 ||
        nest_locate(&plan->a_rows, region->row, &a.offset) < region->extent.rows) {
        return false;
    }
    product->a = elements_plane(&a).data;
    product->a_stride = nest_stride(&plan->a_rows, 0);
    return true;
}

// What pads the rows only meets zeros, so it may be anything.
static void fetch_a(const Job *job, Worker *worker, const Region *region, ByteProduct *product) {
    const BytesPlan *plan = job->plan;
    if (!find_in_place(job, worker, region, product)) {
        uint8_t *rows = scratch_at(worker, plan->a);
        (job->kernel->primitive == PRIM_CONV ? gather_windows : gather_matrix)(job, worker, region,
                                                                               rows);
        product->a = rows;
        product->a_stride = plan->depth;
    }
}

// ---- The zero points. All this arithmetic wraps.

static const uint32_t *panel_facts(const Job *job, const Worker *worker, int64_t column) {
    return (const uint32_t *)input_start(job, worker, INPUT_PARAMETERS) + column * COLUMN_FACTS;
}

// Returns whether a column has a zero point.
static bool start_sums(const Job *job, Worker *worker, const Region *region, ByteProduct *product) {
    const BytesPlan *plan = job->plan;
    int64_t width = job->isa->panel_columns;
    uint32_t zero = (uint32_t)a_zero_point(job, worker);
    uint32_t sum_factor = (uint32_t)job->isa->bytes->centre - zero;
    uint32_t zero_factor = zero * (uint32_t)plan->k;
    uint32_t *restrict start = scratch_at(worker, plan->start);
    uint32_t any_zero = 0;
    int32_t largest = 0;
    for (int64_t column = 0; column < region->extent.columns; column += width) {
        const uint32_t *facts = panel_facts(job, worker, region->column + column);
        for (int64_t at = 0; at < width / QUAD_BYTES * QUAD_BYTES; at++) { // which vectorises
            uint32_t own_zero = facts[COLUMN_ZERO_POINT * width + at];
            int32_t size = (int32_t)facts[COLUMN_LARGEST * width + at];
            start[column + at] =
                sum_factor * facts[COLUMN_SUM * width + at] + zero_factor * own_zero;
            any_zero |= own_zero;
            largest = size > largest ? size : largest;
        }
    }
    product->start = (const int32_t *)start;
    product->largest_weight = largest;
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
                              const ByteProduct *product) {
    const BytesPlan *plan = job->plan;
    int64_t width = job->isa->panel_columns;
    uint32_t *row_sums = scratch_at(worker, plan->spare);
    for (int64_t row = 0; row < region->extent.rows; row++) {
        row_sums[row] = 0 - byte_sum(product->a + row * product->a_stride, plan->k);
    }
    for (int64_t column = 0; column < region->extent.columns; column += width) {
        const uint32_t *facts = panel_facts(job, worker, region->column + column);
        Plane sums = dense_plane(product->out + column, product->out_stride);
        Plane zeros = dense_plane((void *)(facts + COLUMN_ZERO_POINT * width), 0);
        job->isa->word_multiply_add(&(Mapping){.out = sums,
                                               .in = {zeros, {row_sums, 1, 0}, sums},
                                               .extent = {region->extent.rows, width}});
    }
}

static void run_bytes(const Job *job, Worker *worker, int64_t index) {
    const BytesPlan *plan = job->plan;
    Region region = grid_region(&plan->grid, index);
    int64_t next_column = grid_next_column(&plan->grid, index);
    const int8_t *b = input_start(job, worker, 1);
    ByteProduct product = {.extent = region.extent,
                           .depth = plan->depth,
                           .spare = scratch_at(worker, plan->spare),
                           .b = b + region.column * plan->depth,
                           .next_b = next_column < 0 ? NULL : b + next_column * plan->depth,
                           .out = scratch_at(worker, plan->sums),
                           .out_stride = round_up(region.extent.columns, job->isa->panel_columns)};
    fetch_a(job, worker, &region, &product);
    bool has_zero_points = start_sums(job, worker, &region, &product);
    job->isa->bytes->product(&product);
    if (has_zero_points) {
        subtract_row_sums(job, worker, &region, &product);
    }
    formula_write(&job->epilogue, worker, &region, dense_plane(product.out, product.out_stride));
}

// ---- Planning

static void plan_blocks(Job *job, BytesPlan *plan, Extent whole) {
    int64_t row_step = job->isa->bytes->row_step;
    plan->depth = round_up(plan->k, job->isa->bytes->depth_step);
    job->work += (double)max_i64(whole.rows, STRIP_ROWS) * (double)whole.columns * (double)plan->k *
                 BYTE_WORK;
    Extent limit = {min_i64(BLOCK_ROWS, BLOCK_BYTES / plan->depth), BLOCK_COLUMNS};
    plan->grid = grid_cut(
        job, 1, whole,
        (Cutting){limit, row_step > 1 ? row_step : STRIP_ROWS, max_i64(row_step, FETCHING_ROWS)});
    int64_t rows = round_up(plan->grid.block.rows, row_step);
    plan->a = job_reserve(job, rows, plan->depth);
    plan->spare = job_reserve(job, rows, 2 * plan->depth);
    plan->start = job_reserve(job, plan->grid.block.columns, sizeof(int32_t));
    plan->sums = job_reserve(job, rows * plan->grid.block.columns, sizeof(int32_t));
    job->task = run_bytes;
    job->task_count = plan->grid.count;
}

bool plan_bytes(Job *job) {
    const Kernel *kernel = job->kernel;
    const Shape *shape = &kernel->epilogue.domain;
    const View *a = &kernel->inputs[0].view;
    bool is_conv = kernel->primitive == PRIM_CONV;
    int axis = is_conv ? 1 : shape->rank - 1;
    AxisList rows = axis_all_but(shape->rank, axis);
    AxisList columns = axis_range(axis, axis + 1);
    BytesPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !job_formula(job, &job->epilogue, &rows, &columns)) {
        return false;
    }
    plan->k = a->shape.dims[axis];
    if (is_conv) {
        patch_init(&plan->patch, kernel);
        for (int at = 0; at < SWEEPS; at++) {
            plan->k *= plan->patch.sweeps[at].size;
        }
    }
    job->name = is_conv ? "conv_int8" : "matmul_int8";
    plan_blocks(job, plan, (Extent){nest_total(&job->epilogue.rows), shape->dims[axis]});
    return is_conv || nest_init(&plan->a_rows, job->arena, shape, &rows, &a, 1);
}
