// Matmul, plain and grouped. A task is a block of the result, summed over K in blocks that fit the
// caches.
#include <string.h>

#include "ir/build.h"
#include "providers/cpu/job.h"

enum {
    BLOCK_ROWS = 144,
    BLOCK_COLUMNS = 256,
    BLOCK_K = 256,
    K_STEP = 16,
    LONGEST_DOT = 16384,
    SMALL_SIDE = 16,
    FEW_ROWS = 48, // up to here, a decoded panel is kept small enough for the L1 cache
    CACHED_FLOATS = 4096,
    DECODED_ROWS = 288, // decoding a panel costs as much as multiplying a few rows by it
    ROUNDED_BYTES = 256 * 1024,
    MOST_GEMV_ROWS = 3 // so up to here, GEMV reads the integers directly
};

// A part of the result that has one right matrix.
typedef struct Piece {
    Region region;
    int64_t choice;      // of a grouped matmul; else 0
    int64_t column;      // the first among the packed columns of all matrices
    int64_t next_column; // likewise, of what is worth prefetching; or -1
} Piece;

typedef struct MatmulPlan {
    void (*multiply)(const Job *job, Worker *worker, const Piece *piece);
    int64_t groups; // the matrices that rows choose from
    int64_t size;   // of an element in its class
    Grid grid;      // a result has all of a's rows if there is only one b
    int64_t k;
    int64_t k_block;
    int64_t small_rows; // of each result, where the grid has all of them as one
    Nest a_rows;
    Nest b_batches;
    bool reads_in_place;
    size_t offsets; // from here on, scratch
    size_t a;
    size_t b;
    size_t rounded;
    size_t factors;
    size_t sums;
} MatmulPlan;

// Whether the strides of all batch axes are 0.
static bool is_one_matrix(const View *view) {
    for (int axis = 0; axis < view->shape.rank - 2; axis++) {
        if (view->strides[axis] != 0) {
            return false;
        }
    }
    return true;
}

Value pack_matmul(const Isa *isa, const Node *node) {
    Value b = node->inputs[1];
    if (!b->is_constant || b->is_shaped) {
        return NULL;
    }
    if (node->primitive == PRIM_MATMUL) {
        b = lone_matrix(b);
        b = b ? unsqueeze(b, 0) : NULL;
    }
    return b ? pack_panels(isa, unsqueeze(move_axis(b, 2, 1), 3)) : NULL;
}

// Staged rows are padded by a cache line, so that they share no cache sets.
static int64_t staged_stride(const MatmulPlan *plan) {
    return plan->k_block + K_STEP;
}

static void list_rows(const MatmulPlan *plan, const Region *region, int64_t *offsets) {
    for (int64_t row = 0; row < region->extent.rows;) {
        int64_t offset = 0;
        int64_t end = row + nest_locate(&plan->a_rows, region->row + row, &offset);
        for (; row < min_i64(end, region->extent.rows); row++) {
            offsets[row] = plan->reads_in_place ? offset : row * staged_stride(plan);
            offset += nest_stride(&plan->a_rows, 0);
        }
    }
}

static void fetch_a(const Job *job, Worker *worker, const Region *region, int64_t k,
                    GemmBlock *gemm) {
    const MatmulPlan *plan = job->plan;
    Elements a = operand_matrix(worker, &job->kernel->inputs[0], 0);
    a.offset += k * a.column_stride;
    gemm->a = plan->reads_in_place ? elements_plane(&a).data : scratch_at(worker, plan->a);
    if (!plan->reads_in_place) {
        load_rows(job->isa, dense_plane(scratch_at(worker, plan->a), staged_stride(plan)), a,
                  &plan->a_rows, region->row, (Extent){region->extent.rows, gemm->k_count});
    }
}

static QuantisedPanels locate_quantised(const Job *job, const Worker *worker) {
    return (QuantisedPanels){input_start(job, worker, 1),
                             input_start(job, worker, INPUT_PARAMETERS), job->kernel->blocks,
                             ((const MatmulPlan *)job->plan)->k};
}

static void stage_b(const Job *job, Worker *worker, const Piece *piece, int64_t k,
                    GemmBlock *gemm) {
    const MatmulPlan *plan = job->plan;
    const Region *region = &piece->region;
    int64_t width = job->isa->panel_columns;
    void *panels = scratch_at(worker, plan->b);
    gemm->b = panels;
    gemm->panel_stride = gemm->k_count * width;
    if (job->kernel->kind == GEMM_BLOCK_QUANTISED) {
        QuantisedPanels quantised = locate_quantised(job, worker);
        for (int64_t column = 0; column < region->extent.columns; column += width) {
            job->isa->decode_panel(&quantised, (piece->column + column) / width, k, gemm->k_count,
                                   (float *)panels + column * gemm->k_count);
        }
        return;
    }
    const Operand *matrices = &job->kernel->inputs[1];
    Elements b = operand_matrix(worker, matrices, piece->choice * matrices->view.strides[0]);
    nest_locate(&plan->b_batches, region->row / plan->grid.whole.rows, &b.offset);
    b.offset += k * b.row_stride + region->column * b.column_stride;
    load_panels(job->isa, panels, b, (Extent){gemm->k_count, region->extent.columns});
}

static void point_at_b(const Job *job, const Worker *worker, int64_t column, int64_t next_column,
                       int64_t k, GemmBlock *gemm) {
    const MatmulPlan *plan = job->plan;
    int64_t width = job->isa->panel_columns;
    const void *b = input_start(job, worker, 1);
    gemm->b = element_at(b, column * plan->k + k * width, plan->size);
    gemm->panel_stride = plan->k * width;
    if (k + gemm->k_count < plan->k) {
        gemm->next = element_at(gemm->b, plan->k_block * width, plan->size);
    } else if (next_column >= 0) {
        gemm->next = element_at(b, next_column * plan->k, plan->size);
    }
}

static void multiply_panels(const Job *job, Worker *worker, const Piece *piece) {
    static const int64_t one_tap = 0;
    const MatmulPlan *plan = job->plan;
    Region region = piece->region;
    int64_t *offsets = scratch_at(worker, plan->offsets);
    list_rows(plan, &region, offsets);
    Plane sums = dense_plane(scratch_at(worker, plan->sums), plan->grid.block.columns);
    for (int64_t k = 0; k < plan->k; k += plan->k_block) {
        GemmBlock gemm = {.rows = offsets,
                          .taps = &one_tap,
                          .tap_count = 1,
                          .k_count = min_i64(plan->k_block, plan->k - k)};
        fetch_a(job, worker, &region, k, &gemm);
        if (job->kernel->kind == GEMM_PACKED) {
            point_at_b(job, worker, piece->column, piece->next_column, k, &gemm);
        } else {
            stage_b(job, worker, piece, k, &gemm);
        }
        gemm_run(job, worker, &gemm, &region, sums, k == 0, k + plan->k_block >= plan->k);
    }
}

static void multiply_integers(const Job *job, Worker *worker, const Piece *piece) {
    const MatmulPlan *plan = job->plan;
    int64_t width = job->isa->panel_columns;
    Region region = piece->region;
    QuantisedPanels quantised = locate_quantised(job, worker);
    GemmBlock staged = {.k_count = plan->k};
    fetch_a(job, worker, &region, 0, &staged);
    Plane sums = dense_plane(scratch_at(worker, plan->sums), plan->grid.block.columns);
    for (int64_t row = 0; row < region.extent.rows; row++) {
        job->isa->quantised_gemv(
            &quantised, &(QuantisedGemv){.a = (float *)staged.a + row * staged_stride(plan),
                                         .block_sums = scratch_at(worker, plan->b),
                                         .panel = piece->column / width,
                                         .panel_count = ceil_div(region.extent.columns, width),
                                         .out = (float *)sums.data + row * sums.row_stride});
    }
    fused_run(&job->epilogue, worker, &region, sums);
}

static int64_t rounded_stride(const MatmulPlan *plan) {
    return round_up(plan->k, MEMORY_ALIGNMENT) + MEMORY_ALIGNMENT;
}

static void multiply_rounded(const Job *job, Worker *worker, const Piece *piece) {
    const MatmulPlan *plan = job->plan;
    const Region *region = &piece->region;
    QuantisedPanels weights = locate_quantised(job, worker);
    RoundedGemm gemm = {{scratch_at(worker, plan->rounded), rounded_stride(plan),
                         scratch_at(worker, plan->factors)},
                        region->extent,
                        piece->column / job->isa->panel_columns,
                        dense_plane(scratch_at(worker, plan->sums), plan->grid.block.columns)};
    RoundedRows next = gemm.a;
    for (int64_t row = 0; row < region->extent.rows; row++) {
        GemmBlock staged = {.k_count = plan->k};
        fetch_a(job, worker, &(Region){region->row + row, 0, {1, 0}}, 0, &staged);
        job->isa->int8->round_row(&weights, staged.a, &next);
        next.bytes += next.stride;
        next.factors += 2 * (plan->k / weights.format.block);
    }
    job->isa->int8->rounded_gemm(&weights, &gemm);
    fused_run(&job->epilogue, worker, region, gemm.out);
}

static void run_matmul(const Job *job, Worker *worker, int64_t index) {
    const MatmulPlan *plan = job->plan;
    Region region = grid_region(&plan->grid, index);
    plan->multiply(job, worker,
                   &(Piece){region, 0, region.column, grid_next_column(&plan->grid, index)});
}

// Each run of rows with one choice is a GEMM of its own.
static void run_grouped(const Job *job, Worker *worker, int64_t index) {
    const MatmulPlan *plan = job->plan;
    const int32_t *choices = input_start(job, worker, job->kernel->input_count - 1);
    int64_t columns = round_up(plan->grid.whole.columns, job->isa->panel_columns);
    Piece piece = {.region = grid_region(&plan->grid, index), .next_column = -1};
    Region *run = &piece.region;
    for (int64_t end = run->row + run->extent.rows; run->row < end; run->row += run->extent.rows) {
        run->extent.rows = 1;
        while (run->row + run->extent.rows < end &&
               choices[run->row + run->extent.rows] == choices[run->row]) {
            run->extent.rows++;
        }
        piece.choice = min_i64(max_i64(choices[run->row], 0), plan->groups - 1);
        piece.column = piece.choice * columns + run->column;
        plan->multiply(job, worker, &piece);
    }
}

// A task has several whole results, which go through the epilogue together.
static void run_small(const Job *job, Worker *worker, int64_t index) {
    static const int64_t one_tap = 0;
    const MatmulPlan *plan = job->plan;
    Region region = grid_region(&plan->grid, index);
    Extent b_extent = {plan->k, region.extent.columns};
    Plane panel = dense_plane(scratch_at(worker, plan->b), job->isa->panel_columns);
    Plane sums = dense_plane(scratch_at(worker, plan->sums), b_extent.columns);
    int64_t *offsets = scratch_at(worker, plan->offsets);
    GemmBlock gemm = {.extent = {plan->small_rows, b_extent.columns},
                      .taps = &one_tap,
                      .tap_count = 1,
                      .k_count = plan->k,
                      .b = panel.data,
                      .out_stride = sums.row_stride};
    list_rows(plan, &region, offsets);
    fetch_a(job, worker, &region, 0, &gemm);
    memset(panel.data, 0, (size_t)(plan->k * panel.row_stride) * sizeof(float));
    int64_t batch = region.row / plan->small_rows;
    for (int64_t row = 0; row < region.extent.rows; row += plan->small_rows) {
        Elements b = operand_matrix(worker, &job->kernel->inputs[1], 0);
        nest_locate(&plan->b_batches, batch++, &b.offset);
        plane_load(job->isa, panel, &b, b_extent);
        gemm.rows = offsets + row;
        gemm.out = (float *)sums.data + row * sums.row_stride;
        job->isa->gemm(&gemm);
    }
    fused_run(&job->epilogue, worker, &region, sums);
}

static bool are_small(const Job *job, const MatmulPlan *plan, int64_t batches, Extent whole) {
    return HAS_RARE_PATHS && batches > 1 && job->kernel->accumulator == TENON_FLOAT32 &&
           whole.rows <= SMALL_SIDE && plan->k <= 2 * (int64_t)SMALL_SIDE &&
           whole.columns <= job->isa->panel_columns;
}

static void plan_small(Job *job, MatmulPlan *plan, int64_t batches, Extent whole) {
    plan->small_rows = whole.rows;
    plan->k_block = plan->k;
    plan->grid = grid_cut(job, 1, (Extent){batches * whole.rows, whole.columns},
                          (Cutting){{BLOCK_ROWS, BLOCK_COLUMNS}, whole.rows, 0});
    Extent block = plan->grid.block;
    plan->offsets = job_reserve(job, block.rows, sizeof(int64_t));
    plan->a = job_reserve(job, block.rows * staged_stride(plan), sizeof(float));
    plan->b = job_reserve(job, plan->k * block.columns, sizeof(float));
    plan->sums = job_reserve(job, block.rows * block.columns, sizeof(float));
    job->task = run_small;
    job->task_count = plan->grid.count;
}

// With so few columns most lanes of a micro-kernel would idle, so the lanes run along K.
static void run_dots(const Job *job, Worker *worker, int64_t index) {
    const MatmulPlan *plan = job->plan;
    Region region = grid_region(&plan->grid, index);
    Extent extent = region.extent;
    Elements b = operand_matrix(worker, &job->kernel->inputs[1], 0);
    if (job->kernel->kind == GEMM_PACKED) {
        b.row_stride = job->isa->panel_columns;
        b.column_stride = 1;
    }
    nest_locate(&plan->b_batches, region.row / plan->grid.whole.rows, &b.offset);
    float *columns = scratch_at(worker, plan->b);
    plane_load(job->isa, dense_plane(columns, plan->k),
               &(Elements){b.type, b.data, b.offset, b.column_stride, b.row_stride},
               (Extent){extent.columns, plan->k});
    float *sums = scratch_at(worker, plan->sums);
    for (int64_t row = 0, run = 0; row < extent.rows; row += run) {
        Elements a = operand_matrix(worker, &job->kernel->inputs[0], 0);
        a.row_stride = nest_stride(&plan->a_rows, 0);
        run = min_i64(nest_locate(&plan->a_rows, region.row + row, &a.offset), extent.rows - row);
        for (int64_t column = 0; column < extent.columns; column++) {
            job->isa->row_dots(
                &(Mapping){.out = dense_plane(sums + row * extent.columns + column, extent.columns),
                           .in = {elements_plane(&a), dense_plane(columns + column * plan->k, 0)},
                           .extent = {run, plan->k}});
        }
    }
    fused_run(&job->epilogue, worker, &region, dense_plane(sums, extent.columns));
}

static bool has_few_columns(const Job *job, const MatmulPlan *plan, Extent whole) {
    const Kernel *kernel = job->kernel;
    int64_t lanes = job->isa->lanes;
    return kernel->primitive == PRIM_MATMUL && kernel->kind != GEMM_BLOCK_QUANTISED &&
           kernel->inputs[0].type == TENON_FLOAT32 && plan->reads_in_place &&
           whole.columns <= lanes / 4 && plan->k >= 4 * lanes && plan->k <= LONGEST_DOT;
}

static void plan_dots(Job *job, MatmulPlan *plan, int64_t batches, Extent whole) {
    Extent limit = {BLOCK_ROWS, whole.columns};
    plan->grid = grid_cut(job, batches, whole, (Cutting){limit, STRIP_ROWS, FETCHING_ROWS});
    plan->b = job_reserve(job, whole.columns * plan->k, sizeof(float));
    plan->sums = job_reserve(job, plan->grid.block.rows * whole.columns, sizeof(float));
    job->task = run_dots;
    job->task_count = plan->grid.count;
}

// Longer blocks would round too coarsely, and their sums could overflow.
static bool can_round(const Job *job) {
    enum { LONGEST_BLOCK = 256 };
    const Kernel *kernel = job->kernel;
    return kernel->attributes.matmul.may_round && kernel->kind == GEMM_BLOCK_QUANTISED &&
           kernel->blocks.bits == 4 && kernel->blocks.block <= LONGEST_BLOCK &&
           job->isa->int8->rounded_gemm;
}

// Each task rounds its own rows, so it has many columns to spend that on.
static void plan_rounded(Job *job, MatmulPlan *plan, Extent whole) {
    enum { ROW_STEP = 4, COLUMNS = 4 * BLOCK_COLUMNS };
    Extent limit = {min_i64(FEW_ROWS, ROUNDED_BYTES / plan->k), COLUMNS};
    plan->grid = grid_cut(job, 1, whole, (Cutting){limit, ROW_STEP, FETCHING_ROWS});
    Extent block = plan->grid.block;
    plan->k_block = plan->k;
    plan->reads_in_place = false;
    plan->multiply = multiply_rounded;
    plan->a = job_reserve(job, staged_stride(plan), sizeof(float));
    plan->rounded = job_reserve(job, block.rows, rounded_stride(plan));
    plan->factors =
        job_reserve(job, block.rows * (plan->k / job->kernel->blocks.block), 2 * sizeof(float));
    plan->sums = job_reserve(job, block.rows * block.columns, sizeof(float));
    job->task = job->kernel->primitive == PRIM_MATMUL ? run_matmul : run_grouped;
    job->task_count = plan->grid.count;
}

static void plan_blocks(Job *job, MatmulPlan *plan, int64_t batches, Extent whole) {
    bool is_quantised = job->kernel->kind == GEMM_BLOCK_QUANTISED;
    int64_t rows = ceil_div(whole.rows, plan->groups); // for the average matrix
    bool decodes = is_quantised && rows > MOST_GEMV_ROWS;
    Extent limit = decodes ? (Extent){DECODED_ROWS, rows > FEW_ROWS ? BLOCK_COLUMNS / 2 : 1}
                           : (Extent){BLOCK_ROWS, BLOCK_COLUMNS};
    bool stages_b = decodes || job->kernel->kind == GEMM_PLAIN;
    int64_t extra_rows = stages_b ? PACKING_ROWS : FETCHING_ROWS;
    plan->grid = grid_cut(job, batches, whole, (Cutting){limit, STRIP_ROWS, extra_rows});
    Extent block = plan->grid.block;
    // With a single strip nothing is used twice, and long blocks of K stream the weights best.
    bool streams = min_i64(block.rows, rows) <= STRIP_ROWS && !stages_b;
    int64_t k_count = streams ? K_STEP * BLOCK_K : BLOCK_K;
    k_count = decodes && rows <= FEW_ROWS ? CACHED_FLOATS / block.columns : k_count;
    plan->k_block = even_piece(plan->k, k_count, K_STEP);
    plan->multiply = is_quantised && !decodes ? multiply_integers : multiply_panels;
    job->task = job->kernel->primitive == PRIM_MATMUL ? run_matmul : run_grouped;
    job->task_count = plan->grid.count;
    if (is_quantised && !decodes) {
        plan->k_block = plan->k;
        plan->reads_in_place = false;
        plan->b = job_reserve(job, plan->k / job->kernel->blocks.block, sizeof(float));
    } else if (stages_b) {
        plan->b = job_reserve(job, plan->k_block * block.columns, plan->size);
    }
    if (!plan->reads_in_place) {
        plan->a = job_reserve(job, block.rows * staged_stride(plan), plan->size);
    }
    plan->offsets = job_reserve(job, block.rows, sizeof(int64_t));
    plan->sums = job_reserve(job, block.rows * block.columns, plan->size);
}

// Packed matrices are told apart by their panels.
static int64_t count_groups(const Job *job, int64_t columns) {
    const Kernel *kernel = job->kernel;
    int64_t first = kernel->inputs[1].view.shape.dims[0];
    if (kernel->primitive == PRIM_MATMUL) {
        return 1;
    }
    return kernel->kind == GEMM_BLOCK_QUANTISED ? first / ceil_div(columns, job->isa->panel_columns)
                                                : first;
}

bool plan_matmul(Job *job) {
    const Kernel *kernel = job->kernel;
    const Shape *shape = &kernel->epilogue.domain;
    const View *a = &kernel->inputs[0].view;
    const View *b = &kernel->inputs[1].view;
    int last = shape->rank - 1;
    AxisList rows = axis_range(0, last);
    AxisList columns = axis_range(last, last + 1);
    AxisList batch = axis_range(0, kernel->kind != GEMM_PLAIN || is_one_matrix(b) ? 0 : last - 1);
    MatmulPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !job_compile_over(job, &job->epilogue, &rows, &columns) ||
        !nest_init(&plan->a_rows, job->arena, shape, &rows, &a, 1) ||
        !nest_init(&plan->b_batches, job->arena, shape, &batch, &b, 1)) {
        return false;
    }
    fused_match_chain(&job->epilogue);
    int64_t batches = nest_total(&plan->b_batches);
    plan->size = class_size(type_class(kernel->accumulator));
    Extent whole = {shape_product(shape, 0, last) / batches, shape->dims[last]};
    plan->groups = count_groups(job, whole.columns);
    plan->k = a->shape.dims[last];
    plan->reads_in_place = type_is_native(kernel->inputs[0].type) && a->strides[last] == 1;
    double results = (double)max_i64(whole.rows, STRIP_ROWS) * (double)whole.columns;
    job->work += (double)batches * results * (double)plan->k * MULTIPLY_WORK;
    if (kernel->kind == GEMM_BLOCK_QUANTISED && kernel->primitive == PRIM_MATMUL) {
        job->name = kernel->blocks.bits == 4 ? "matmul_4bit" : "matmul_8bit";
    }
    if (can_round(job)) {
        plan_rounded(job, plan, whole);
    } else if (are_small(job, plan, batches, whole)) {
        plan_small(job, plan, batches, whole);
    } else {
        (has_few_columns(job, plan, whole) ? plan_dots : plan_blocks)(job, plan, batches, whole);
    }
    return true;
}
