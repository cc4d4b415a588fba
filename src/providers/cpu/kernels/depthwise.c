// Depthwise convolution with the usual windows, on a channels-last float32 image that is read in
// place. A task is some positions, consecutive in row-major order, by a block of channels.
#include "providers/cpu/kernels/patch.h"

enum { BLOCK_RESULTS = 16384, BLOCK_COLUMNS = 256, LINES = SWEEPS - 2, PIXELS = SWEEPS - 1 };

typedef struct DepthwisePlan {
    Patch patch; // of which only the sweeps are used
    Grid grid;
    size_t sums; // scratch
} DepthwisePlan;

// Computes a region within one line. With a dilation, positions that far apart share their pixels.
static void convolve_line(const Job *job, Worker *worker, const Region *region,
                          const GemmBlock *aimed) {
    const Sweep *sweeps = ((const DepthwisePlan *)job->plan)->patch.sweeps;
    const Sweep *down = &sweeps[LINES];
    const Sweep *across = &sweeps[PIXELS];
    int64_t number = region->row / across->positions;
    int64_t top = sweep_origin(down, number % down->positions);
    Span lines = steps_inside(down, top, down->dilation, down->size);
    int64_t step = across->dilation;
    for (int64_t phase = 0; phase < min_i64(step, region->extent.rows); phase++) {
        int64_t left = sweep_origin(across, region->row % across->positions + phase);
        DepthwiseLine line = {
            .extent = {ceil_div(region->extent.rows - phase, step), region->extent.columns},
            .pixels = steps_inside(across, left, step, INT64_MAX),
            .pixel_stride = step * across->input_stride,
            .line_stride = down->dilation * down->input_stride,
            .weights = input_start(job, worker, 1),
            .panel_stride = down->size * across->size * job->isa->panel_columns,
            .out = (float *)aimed->out + phase * aimed->out_stride,
            .out_stride = step * aimed->out_stride,
            .finish = aimed->finish};
        if (lines.to > lines.from && line.pixels.to > line.pixels.from) {
            line.lines = lines.to - lines.from;
            line.x = (float *)input_start(job, worker, 0) + region->column +
                     number / down->positions * sweeps[0].input_stride +
                     (top + lines.from * down->dilation) * down->input_stride +
                     (left + line.pixels.from * step) * across->input_stride;
            line.weights +=
                across->size * (region->column * down->size + lines.from * job->isa->panel_columns);
        }
        if (line.finish.residual) {
            line.finish.residual += phase * line.finish.residual_stride;
            line.finish.residual_stride *= step;
        }
        job->isa->depthwise[across->size][across->stride](&line);
    }
}

static void run_depthwise(const Job *job, Worker *worker, int64_t index) {
    const DepthwisePlan *plan = job->plan;
    int64_t width = plan->patch.sweeps[PIXELS].positions;
    Region region = grid_region(&plan->grid, index);
    GemmBlock aimed = {.out = scratch_at(worker, plan->sums), .out_stride = region.extent.columns};
    bool is_aimed = fused_attach_chain(&job->epilogue, worker, &region, &aimed);
    Plane results = dense_plane(aimed.out, aimed.out_stride);
    int64_t end = region.row + region.extent.rows;
    for (Region line = region; line.row < end; line.row += line.extent.rows) {
        int64_t done = line.row - region.row;
        GemmBlock part = aimed;
        part.out = (float *)aimed.out + done * aimed.out_stride;
        if (part.finish.residual) {
            part.finish.residual += done * part.finish.residual_stride;
        }
        line.extent.rows = min_i64(width - line.row % width, end - line.row);
        convolve_line(job, worker, &line, &part);
    }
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
    if (kernel->primitive != PRIM_CONV || x->type != TENON_FLOAT32 || x->view.strides[1] != 1 ||
        kernel->accumulator != TENON_FLOAT32 || window->rank < 1 || window->rank > 2 ||
        window->groups != x->view.shape.dims[1] || window->groups != dims[1] ||
        window->size[last] > WIDEST_DEPTHWISE || window->stride[last] > 2) {
        return false;
    }
    return job->isa->depthwise[window->size[last]][window->stride[last]] &&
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
