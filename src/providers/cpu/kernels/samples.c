// A weighted sum of rows that indices pick from a table, as in RoiAlign, a filter of Resize or a
// bag of embeddings. The rows are summed in registers, straight from the table. A task is some
// positions of the result by a block of the table's columns.
#include <string.h>

#include "providers/cpu/job.h"

enum { MOST_TERMS = 1024, FEWEST_COLUMNS = 16, BLOCK_ROWS = 64, BLOCK_COLUMNS = 256 };

// The prologue where(mask, take, 0) * weight. The mask and the weight may be absent.
typedef struct SamplesPlan {
    const Step *take;
    const Step *mask;
    const Step *weight;
    int column_axis;
    int term_axis;
    int64_t terms; // of each sum
    Grid grid;
    size_t zeros; // from here on, scratch
    size_t sums;
} SamplesPlan;

// ---- Running

// The terms of some positions, along which every operand has one stride. The lists have a row for
// each position.
typedef struct Terms {
    const Job *job;
    Worker *worker;
    int64_t addresses[MAX_LOOP_VIEWS];
    Extent extent;
    const float *rows[MOST_TERMS];
    float weights[MOST_TERMS];
} Terms;

static Plane operand_plane(const Terms *terms, const Step *step) {
    const Job *job = terms->job;
    const SamplesPlan *plan = job->plan;
    const Operand *operand = &job->kernel->prologue.operands[step->operand];
    return elements_plane(&(Elements){operand->type, terms->worker->buffers[operand->buffer],
                                      operand->view.offset + terms->addresses[step->operand],
                                      nest_stride(&job->prologue.rows, step->operand),
                                      operand->view.strides[plan->term_axis]});
}

// Runs the statement for each term, with its place `at` in the lists and `from` in the plane.
#define EACH_TERM(terms, plane, ...)                                                               \
    for (int64_t row = 0, at = 0, count = (terms)->extent.columns; row < (terms)->extent.rows;     \
         row++) {                                                                                  \
        for (int64_t from = row * (plane).row_stride, end = at + count; at < end;                  \
             at++, from += (plane).column_stride) {                                                \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    }

static void add_offsets(Terms *terms, const Step *offset) {
    const Step *load = &terms->job->kernel->prologue.steps[offset->arguments[0]];
    const Plane indices = operand_plane(terms, load);
    const Step step = *offset;
    bool are_long = load->type == TENON_INT64;
    EACH_TERM(terms, indices, {
        int64_t given =
            are_long ? ((int64_t *)indices.data)[from] : ((int32_t *)indices.data)[from];
        int64_t index = given + (step.counts_back && given < 0 ? step.extent : 0);
        int64_t clamped = min_i64(max_i64(index, 0), step.extent - 1);
        if (step.error_code && clamped != index) {
            worker_raise(terms->worker, offset, given);
        }
        terms->rows[at] += clamped * step.stride;
    })
}

// A masked term reads zeros, so that a weight which is not finite still spoils the sum.
static void list_terms(Terms *terms, int64_t column) {
    static const Number one = {.f32 = 1};
    const SamplesPlan *plan = terms->job->plan;
    const Step *steps = terms->job->kernel->prologue.steps;
    const Plane table = operand_plane(terms, plan->take);
    EACH_TERM(terms, table, terms->rows[at] = (const float *)table.data + from + column)
    for (int at = plan->take->arguments[0]; at != NO_STEP; at = steps[at].arguments[1]) {
        add_offsets(terms, &steps[at]);
    }
    if (plan->mask) {
        const Plane mask = operand_plane(terms, plan->mask);
        const float *zeros = scratch_at(terms->worker, plan->zeros);
        EACH_TERM(terms, mask,
                  terms->rows[at] = ((uint8_t *)mask.data)[from] ? terms->rows[at] : zeros)
    }
    const Plane weights = plan->weight ? operand_plane(terms, plan->weight) : uniform_plane(&one);
    EACH_TERM(terms, weights, terms->weights[at] = ((float *)weights.data)[from])
}

static void run_samples(const Job *job, Worker *worker, int64_t index) {
    const SamplesPlan *plan = job->plan;
    Region region = grid_region(&plan->grid, index);
    int64_t columns = region.extent.columns;
    float *sums = scratch_at(worker, plan->sums);
    memset(scratch_at(worker, plan->zeros), 0, (size_t)columns * sizeof *sums);
    Terms terms; // its lists need no clearing
    terms.job = job;
    terms.worker = worker;
    for (int64_t done = 0; done < region.extent.rows; done += terms.extent.rows) {
        memset(terms.addresses, 0, sizeof terms.addresses);
        int64_t run = nest_locate(&job->prologue.rows, region.row + done, terms.addresses);
        run = min_i64(min_i64(run, region.extent.rows - done), MOST_TERMS / plan->terms);
        terms.extent = (Extent){run, plan->terms};
        list_terms(&terms, region.column);
        for (int64_t at = 0; at < run; at++) {
            job->isa->sum_rows(sums + ((done + at) * columns), terms.rows + (at * plan->terms),
                               terms.weights + (at * plan->terms), (Extent){plan->terms, columns});
        }
    }
    fused_run(&job->epilogue, worker, &region, dense_plane(sums, columns));
}

// ---- Planning

// Whether the step loads a value that all columns share.
static bool is_shared_load(const Expression *prologue, const Step *step, int column_axis) {
    return step->kind == STEP_LOAD &&
           prologue->operands[step->operand].view.strides[column_axis] == 0;
}

static bool match_steps(const Expression *prologue, SamplesPlan *plan) {
    const Step *steps = prologue->steps;
    const Step *step = &steps[prologue->step_count - 1];
    if (step_is_map(step, MAP_MUL)) {
        int side = steps[step->arguments[0]].kind != STEP_LOAD;
        plan->weight = &steps[step->arguments[side]];
        step = &steps[step->arguments[!side]];
    }
    if (step_is_map(step, MAP_WHERE) && steps[step->arguments[2]].kind == STEP_IMMEDIATE &&
        steps[step->arguments[2]].immediate.real == 0) {
        plan->mask = &steps[step->arguments[0]];
        step = &steps[step->arguments[1]];
    }
    plan->take = step;
    return step->kind == STEP_TAKE && step->type == TENON_FLOAT32 &&
           (!plan->weight || plan->weight->type == TENON_FLOAT32);
}

static bool has_columns_along(const Kernel *kernel, const SamplesPlan *plan, int axis) {
    const Expression *prologue = &kernel->prologue;
    const Step *steps = prologue->steps;
    bool has = axis != plan->term_axis && prologue->domain.dims[axis] >= FEWEST_COLUMNS &&
               prologue->operands[plan->take->operand].view.strides[axis] == 1 &&
               (!plan->mask || is_shared_load(prologue, plan->mask, axis)) &&
               (!plan->weight || is_shared_load(prologue, plan->weight, axis));
    for (int at = plan->take->arguments[0]; at != NO_STEP && has; at = steps[at].arguments[1]) {
        has = is_shared_load(prologue, &steps[steps[at].arguments[0]], axis);
    }
    return has;
}

static bool describe(const Kernel *kernel, SamplesPlan *plan) {
    Axes axes = kernel->attributes.rows.axes;
    if (kernel->primitive != PRIM_REDUCE || kernel->attributes.rows.reduction != REDUCE_SUM ||
        __builtin_popcount(axes) != 1 || !match_steps(&kernel->prologue, plan)) {
        return false;
    }
    plan->term_axis = __builtin_ctz(axes);
    plan->terms = kernel->prologue.domain.dims[plan->term_axis];
    plan->column_axis = kernel->prologue.domain.rank - 1;
    while (plan->column_axis >= 0 && !has_columns_along(kernel, plan, plan->column_axis)) {
        plan->column_axis--;
    }
    return plan->column_axis >= 0 && plan->terms <= MOST_TERMS;
}

bool samples_suit(const Job *job) {
    return describe(job->kernel, &(SamplesPlan){0});
}

bool plan_samples(Job *job) {
    SamplesPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !describe(job->kernel, plan)) {
        return false;
    }
    AxisList columns = axis_range(plan->column_axis, plan->column_axis + 1);
    AxisList positions = {0};
    for (int axis = 0; axis < job->kernel->prologue.domain.rank; axis++) {
        positions.axes[positions.count] = axis;
        positions.count += axis != plan->column_axis && axis != plan->term_axis;
    }
    if (!fused_arrange(&job->prologue, job->arena, &positions, &columns) ||
        !job_compile_over(job, &job->epilogue, &positions, &columns)) {
        return false;
    }
    job->work += (double)shape_count(&job->kernel->prologue.domain);
    Extent whole = {nest_total(&job->epilogue.rows), nest_total(&job->epilogue.columns)};
    // Whole runs of positions suit an epilogue that transposes.
    int64_t run = nest_run(&job->epilogue.rows);
    plan->grid = grid_cut(
        job, 1, whole,
        (Cutting){{BLOCK_ROWS, BLOCK_COLUMNS}, run <= BLOCK_ROWS ? run : job->isa->lanes, 0});
    plan->zeros = job_reserve(job, plan->grid.block.columns, sizeof(float));
    plan->sums = job_reserve(job, plan->grid.block.rows * plan->grid.block.columns, sizeof(float));
    job->name = "samples";
    job->task = run_samples;
    job->task_count = plan->grid.count;
    return true;
}
