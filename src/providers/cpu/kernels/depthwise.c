// Depthwise convolution with the usual windows, on a channels-last image that is read in
// place. A task is some positions, consecutive in row-major order, by a block of channels.
#include "providers/cpu/kernels/patch.h"

enum { BLOCK_RESULTS = 16384, BLOCK_COLUMNS = 256, LINES = SWEEPS - 2, PIXELS = SWEEPS - 1 };

// The lines of a window of bytes whose sum float32 is sure to hold.
enum { TALLEST_EXACT = (1 << 24) / (UINT8_MAX * UINT8_MAX * WIDEST_DEPTHWISE) };

typedef struct DepthwisePlan {
    Patch patch; // of which only the sweeps are used
    Grid grid;
    size_t sums; // scratch
} DepthwisePlan;

static bool reads_bytes(const Job *job) {
    return HAS_RARE_PATHS && job->kernel->kind == GEMM_INT8;
}

// Computes a region within one line. With a dilation, positions that far apart share their pixels.
static void convolve_line(const Job *job, const Worker *worker, const Sweep *sweeps,
                          const Region *region, const DepthwiseLine *whole) {
    const Sweep *down = &sweeps[LINES];
    const Sweep *across = &sweeps[PIXELS];
    int64_t number = region->row / across->positions;
    int64_t top = sweep_origin(down, number % down->positions);
    Span lines = steps_inside(down, top, down->dilation, down->size);
    int64_t step = across->dilation;
    int64_t tap_stride = reads_bytes(job) ? whole->panel_stride : job->isa->panel_columns;
    for (int64_t phase = 0; phase < min_i64(step, region->extent.rows); phase++) {
        int64_t left = sweep_origin(across, region->row % across->positions + phase);
        DepthwiseLine line = *whole;
        line.extent = (Extent){ceil_div(region->extent.rows - phase, step), region->extent.columns};
        line.pixels = steps_inside(across, left, step, INT64_MAX);
        line.pixel_stride = step * across->input_stride;
        line.line_stride = down->dilation * down->input_stride;
        line.out += phase * line.out_stride;
        line.out_stride *= step;
        if (lines.to > lines.from && line.pixels.to > line.pixels.from) {
            int64_t first = region->column + number / down->positions * sweeps[0].input_stride +
                            (top + lines.from * down->dilation) * down->input_stride +
                            (left + line.pixels.from * step) * across->input_stride;
            line.lines = lines.to - lines.from;
            line.x = element_at(input_start(job, worker, 0), first,
                                reads_bytes(job) ? 1 : sizeof(float));
            line.weights += across->size * lines.from * tap_stride;
        }
        if (line.finish.residual) {
            line.finish.residual += phase * line.finish.residual_stride;
            line.finish.residual_stride *= step;
        }
        (reads_bytes(job) ? job->isa->byte_depthwise
                          : job->isa->depthwise)[across->size][across->stride](&line);
    }
}

void convolve_lines(const Job *job, const Worker *worker, const Patch *patch, Region region,
                    DepthwiseLine whole) {
    int64_t width = patch->sweeps[PIXELS].positions;
    for (int64_t end = region.row + region.extent.rows; region.row < end;
         region.row += region.extent.rows) {
        region.extent.rows = min_i64(width - region.row % width, end - region.row);
        convolve_line(job, worker, patch->sweeps, &region, &whole);
        whole.out += region.extent.rows * whole.out_stride;
        if (whole.finish.residual) {
            whole.finish.residual += region.extent.rows * whole.finish.residual_stride;
        }
    }
}

static void run_depthwise(const Job *job, Worker *worker, int64_t index) {
    const DepthwisePlan *plan = job->plan;
    Region region = grid_region(&plan->grid, index);
    GemmBlock aimed = {.out = scratch_at(worker, plan->sums), .out_stride = region.extent.columns};
    bool is_aimed = fused_attach_chain(&job->epilogue, worker, &region, &aimed);
    Plane results = dense_plane(aimed.out, aimed.out_stride);
    int64_t taps = plan->patch.sweeps[LINES].size * plan->patch.sweeps[PIXELS].size;
    convolve_lines(
        job, worker, &plan->patch, region,
        (DepthwiseLine){.weights = (float *)input_start(job, worker, 1) + region.column * taps,
                        .panel_stride = taps * job->isa->panel_columns,
                        .out = aimed.out,
                        .out_stride = aimed.out_stride,
                        .finish = aimed.finish});
    if (is_aimed) {
        fused_activate(&job->epilogue, results, region.extent);
    } else {
        fused_run(&job->epilogue, worker, &region, results);
    }
}

bool depthwise_suits(const Job *job) {
    const Kernel *kernel = job->kernel;
    const Window *window = &kernel->attributes.window;
    const Operand *x = &kernel->inputs[0];
    const int64_t *dims = kernel->epilogue.domain.dims;
    int last = window->rank - 1;
    bool has_types = reads_bytes(job)
                         ? dims[1] >= job->isa->lanes && window->size[0] <= TALLEST_EXACT
                         : x->type == TENON_FLOAT32 && kernel->accumulator == TENON_FLOAT32;
    if (kernel->primitive != PRIM_CONV || !has_types || x->view.strides[1] != 1 ||
        window->rank < 1 || window->rank > 2 || window->groups != x->view.shape.dims[1] ||
        window->groups != dims[1] || window->size[last] > WIDEST_DEPTHWISE ||
        window->stride[last] > 2) {
        return false;
    }
    return (reads_bytes(job) ? job->isa->byte_depthwise
                             : job->isa->depthwise)[window->size[last]][window->stride[last]] &&
           (window->stride[last] == 1 || window->dilation[last] == 1) &&
           dims[2 + last] / window->dilation[last] > DEPTHWISE_RUN / 2 &&
           window->dilation[0] <= x->view.shape.dims[2];
}

bool plan_depthwise(Job *job) {
    const Shape *domain = &job->kernel->epilogue.domain;
    DepthwisePlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !job_compile_image(job)) {
        return false;
    }
    patch_init(&plan->patch, job->kernel);
    const Sweep *across = &plan->patch.sweeps[PIXELS];
    Extent whole = {shape_count(domain) / domain->dims[1], domain->dims[1]};
    job->work +=
        (double)shape_count(domain) * (double)(across->size * plan->patch.sweeps[LINES].size);
    Extent limit = {BLOCK_RESULTS / min_i64(whole.columns, BLOCK_COLUMNS), BLOCK_COLUMNS};
    int64_t step = across->positions <= limit.rows ? across->positions : DEPTHWISE_RUN;
    plan->grid = grid_cut(job, 1, whole, (Cutting){limit, step, FETCHING_ROWS});
    plan->sums = job_reserve(job, plan->grid.block.rows * plan->grid.block.columns, sizeof(float));
    job->name = "depthwise_lines";
    job->task = run_depthwise;
    job->task_count = plan->grid.count;
    return true;
}
