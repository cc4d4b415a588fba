// Fused attention. A task takes some queries of one head through the keys block by block, and
// rescales what it has summed whenever a row's largest score rises.
#include <math.h>
#include <string.h>

#include "providers/cpu/job.h"

enum {
    BLOCK_QUERIES = 384, // that share a packed block of keys
    BAND_QUERIES = 48,   // whose scores are in the cache together
    BLOCK_KEYS = 256,
    LINE_BYTES = 64,
    LINE_FLOATS = 16,
    SOFTMAX_STEPS = 8
};
enum { QUERIES, KEYS, VALUES };

// Neighbouring heads with the same keys and values count as one, with all their queries.
typedef struct AttentionPlan {
    Nest heads;
    Nest query_nest;
    Grid grid;
    int64_t n;
    int64_t d;
    int64_t e;
    Extent band; // queries by keys
    bool has_bias;
    int64_t score_stride;
    int64_t sum_stride;
    int64_t *query_rows;
    int64_t *score_rows;
    size_t queries; // from here on, scratch
    size_t keys;
    size_t values;
    size_t scores;
    size_t biases; // the same as the scores, unless they are needed after the GEMM
    size_t sums;
    size_t running;
    size_t factors;
} AttentionPlan;

typedef struct Head {
    const Job *job;
    const AttentionPlan *plan;
    Worker *worker;
    Elements keys;
    Elements values;
    Region region; // of the scores
} Head;

static void multiply(const Head *head, GemmBlock *gemm, size_t panels, Plane out, void *addend) {
    static const int64_t one_tap = 0;
    const Isa *isa = head->job->isa;
    gemm->taps = &one_tap;
    gemm->tap_count = 1;
    gemm->b = scratch_at(head->worker, panels);
    gemm->panel_stride = gemm->k_count * isa->panel_columns;
    gemm->partial = addend;
    gemm->out = out.data;
    gemm->partial_stride = gemm->out_stride = out.row_stride;
    isa->gemm(gemm);
}

static Plane sums_from(const Head *head, int64_t row) {
    float *sums = scratch_at(head->worker, head->plan->sums);
    return dense_plane(sums + row * head->plan->sum_stride, head->plan->sum_stride);
}

// Multiplies the sums of each row by its factor.
static void apply_factors(const Head *head, Plane sums, int64_t rows) {
    Plane factors = {scratch_at(head->worker, head->plan->factors), 1, 0};
    plane_apply(head->job->isa, MAP_MUL, CLASS_F32, sums, sums, factors,
                (Extent){rows, head->plan->e});
}

// A head's rows usually lie too far apart for the processor to see them coming.
static void fetch_row(const Elements *matrix, int64_t row, int64_t columns) {
    int64_t size = type_bits(matrix->type) / 8;
    const char *start = element_at(matrix->data, matrix->offset + row * matrix->row_stride, size);
    for (int64_t at = 0; at < columns * size && matrix->column_stride == 1; at += LINE_BYTES) {
        __builtin_prefetch(start + at, 0, 2);
    }
}

static void hide_keys(float *restrict scores, const float *restrict biases, int64_t count) {
    for (int64_t at = 0; at < count; at++) {
        float score = scores[at];
        scores[at] = biases[at] <= HIDING_BIAS ? biases[at] : score;
    }
}

static void attend_band(const Head *head, int64_t first, int64_t rows) {
    const AttentionPlan *plan = head->plan;
    int64_t key = head->region.column;
    Region band = {head->region.row + first, key, {rows, head->region.extent.columns}};
    Plane scores = dense_plane(scratch_at(head->worker, plan->scores), plan->score_stride);
    float *biases = plan->has_bias ? scratch_at(head->worker, plan->biases) : NULL;
    if (biases) {
        fused_run(&head->job->prologue, head->worker, &band,
                  dense_plane(biases, plan->score_stride));
    }
    GemmBlock scoring = {.extent = band.extent,
                         .a = scratch_at(head->worker, plan->queries),
                         .rows = plan->query_rows + first,
                         .k_count = plan->d};
    multiply(head, &scoring, plan->keys, scores, biases);

    Running *running = (Running *)scratch_at(head->worker, plan->running) + first;
    float *factors = scratch_at(head->worker, plan->factors);
    for (int64_t row = 0; row < rows; row++) {
        running[row] = key == 0 ? (Running){-INFINITY, 0} : running[row];
        float *own = (float *)scores.data + row * plan->score_stride;
        if (biases && plan->biases != plan->scores) {
            hide_keys(own, biases + row * plan->score_stride, band.extent.columns);
        }
        factors[row] = head->job->isa->exponentiate(own, band.extent.columns, &running[row]);
        int64_t coming = key + plan->band.columns + first + row;
        if (first + row < plan->band.columns && coming < plan->n) {
            fetch_row(&head->keys, coming, plan->d);
            fetch_row(&head->values, coming, plan->e);
        }
    }
    Plane sums = sums_from(head, first);
    if (key > 0) {
        apply_factors(head, sums, rows);
    }
    GemmBlock weighing = {.extent = {rows, plan->e},
                          .a = scores.data,
                          .rows = plan->score_rows,
                          .k_count = band.extent.columns};
    multiply(head, &weighing, plan->values, sums, key > 0 ? sums.data : NULL);
}

static void attend_to_block(const Head *head) {
    const AttentionPlan *plan = head->plan;
    Extent extent = head->region.extent;
    Elements k = head->keys;
    Elements v = head->values;
    k = (Elements){k.type, k.data, k.offset + head->region.column * k.row_stride, k.column_stride,
                   k.row_stride};
    v.offset += head->region.column * v.row_stride;
    load_panels(head->job->isa, scratch_at(head->worker, plan->keys), k,
                (Extent){plan->d, extent.columns});
    load_panels(head->job->isa, scratch_at(head->worker, plan->values), v,
                (Extent){extent.columns, plan->e});
    for (int64_t first = 0; first < extent.rows; first += plan->band.rows) {
        attend_band(head, first, min_i64(plan->band.rows, extent.rows - first));
    }
}

static void stage_queries(const Head *head) {
    const Job *job = head->job;
    Extent extent = {head->region.extent.rows, head->plan->d};
    Plane staged = dense_plane(scratch_at(head->worker, head->plan->queries), extent.columns);
    Number scale = {.f32 = job->kernel->attributes.attention.scale};
    load_rows(job->isa, staged, operand_matrix(head->worker, &job->kernel->inputs[QUERIES], 0),
              &head->plan->query_nest, head->region.row, extent);
    plane_apply(job->isa, MAP_MUL, CLASS_F32, staged, staged, uniform_plane(&scale), extent);
}

static void write_rows(const Head *head) {
    const AttentionPlan *plan = head->plan;
    const Running *running = scratch_at(head->worker, plan->running);
    float *factors = scratch_at(head->worker, plan->factors);
    Plane sums = sums_from(head, 0);
    Region region = {head->region.row, 0, {head->region.extent.rows, plan->e}};
    for (int64_t row = 0; row < region.extent.rows; row++) {
        factors[row] = 1 / running[row].sum;
        if (head->job->kernel->attributes.attention.nan_is_zero && !(running[row].sum > 0)) {
            memset((float *)sums.data + row * sums.row_stride, 0, (size_t)plan->e * sizeof(float));
            factors[row] = 0;
        }
    }
    apply_factors(head, sums, region.extent.rows);
    fused_run(&head->job->epilogue, head->worker, &region, sums);
}

static void run_attention(const Job *job, Worker *worker, int64_t index) {
    const AttentionPlan *plan = job->plan;
    int64_t offsets[2] = {0};
    nest_locate(&plan->heads, index / plan->grid.down, offsets);
    Head head = {.job = job,
                 .plan = plan,
                 .worker = worker,
                 .keys = operand_matrix(worker, &job->kernel->inputs[KEYS], offsets[0]),
                 .values = operand_matrix(worker, &job->kernel->inputs[VALUES], offsets[1]),
                 .region = grid_region(&plan->grid, index)};
    stage_queries(&head);
    for (int64_t key = 0; key < plan->n; key += plan->band.columns) {
        head.region.column = key;
        head.region.extent.columns = min_i64(plan->band.columns, plan->n - key);
        attend_to_block(&head);
    }
    write_rows(&head);
}

static bool plan_blocks(Job *job, AttentionPlan *plan) {
    int64_t heads = nest_total(&plan->heads);
    int64_t m = nest_total(&plan->query_nest) / heads;
    int64_t width = job->isa->panel_columns;
    job->work += (double)heads * (double)max_i64(m, LINE_FLOATS) * (double)plan->n *
                 ((double)(plan->d + plan->e) * MULTIPLY_WORK + SOFTMAX_STEPS);
    Cutting cutting = {{BLOCK_QUERIES, 1}, STRIP_ROWS, PACKING_ROWS};
    plan->grid = grid_cut(job, heads, (Extent){m, 1}, cutting);
    int64_t rows = plan->grid.block.rows;
    plan->band = (Extent){even_piece(rows, BAND_QUERIES, STRIP_ROWS),
                          even_piece(plan->n, BLOCK_KEYS, width)};
    plan->score_stride = plan->band.columns + LINE_FLOATS;
    plan->sum_stride = round_up(plan->e, job->isa->lanes);
    plan->queries = job_reserve(job, rows * plan->d, sizeof(float));
    plan->keys = job_reserve(job, plan->d * plan->band.columns, sizeof(float));
    plan->values = job_reserve(job, round_up(plan->e, width) * plan->band.columns, sizeof(float));
    plan->scores = job_reserve(job, plan->band.rows * plan->score_stride, sizeof(float));
    plan->biases = job->kernel->attributes.attention.bias_hides
                       ? job_reserve(job, plan->band.rows * plan->score_stride, sizeof(float))
                       : plan->scores;
    plan->sums = job_reserve(job, rows * plan->sum_stride, sizeof(float));
    plan->running = job_reserve(job, rows, sizeof(Running));
    plan->factors = job_reserve(job, rows, sizeof(float));
    plan->query_rows = job_list_rows(job, rows, plan->d);
    plan->score_rows = job_list_rows(job, plan->band.rows, plan->score_stride);
    job->task_count = plan->grid.count;
    return plan->query_rows && plan->score_rows;
}

bool plan_attention(Job *job) {
    const Kernel *kernel = job->kernel;
    const Shape *shape = &kernel->epilogue.domain;
    const View *views[] = {&kernel->inputs[QUERIES].view, &kernel->inputs[KEYS].view,
                           &kernel->inputs[VALUES].view};
    int last = shape->rank - 1;
    AxisList batch = axis_range(0, last - 1);
    while (batch.count > 0 && views[KEYS]->strides[batch.count - 1] == 0 &&
           views[VALUES]->strides[batch.count - 1] == 0) {
        batch.count--;
    }
    AxisList rows = axis_range(0, last);
    AxisList columns = axis_range(last, last + 1);
    AttentionPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !job_compile_over(job, &job->prologue, &rows, &columns) ||
        !job_compile_over(job, &job->epilogue, &rows, &columns) ||
        !nest_init(&plan->query_nest, job->arena, shape, &rows, views, 1) ||
        !nest_init(&plan->heads, job->arena, shape, &batch, views + KEYS, 2)) {
        return false;
    }
    const Step *bias = &kernel->prologue.steps[kernel->prologue.step_count - 1];
    plan->has_bias = bias->kind != STEP_IMMEDIATE || bias->immediate.real != 0;
    plan->n = views[KEYS]->shape.dims[last - 1];
    plan->d = views[KEYS]->shape.dims[last];
    plan->e = shape->dims[last];
    job->task = run_attention;
    return plan_blocks(job, plan);
}
