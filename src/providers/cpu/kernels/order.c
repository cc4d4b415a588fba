// The row primitives in which order matters: scan, top-k, and the position of an extreme, which is
// a top-1. A task has several short rows, or one long row that it reads in chunks.
#include <limits.h>
#include <math.h>
#include <string.h>

#include "providers/cpu/job.h"

enum {
    CHUNK_ELEMENTS = 4096,
    SCALAR_STEPS = 8,
    FEWEST_LANES = 8, // for a scan that takes them side by side
    MOST_LANES = 1024,
    EXTREME_LANES = 256,
    SHORT_ROW = 64,
    PIECE = 64, // elements that are skipped together if their best is not good enough
    FEWEST_TO_SORT = 128,
    SORTED_SHARE = 8, // a row is sorted whole if one in so many of its elements is wanted
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS
};

typedef struct Candidate {
    uint64_t key; // the higher, the better
    int32_t position;
} Candidate;

typedef struct OrderPlan {
    Class class;
    int64_t rows;
    int64_t length;
    int64_t height; // rows in a task
    int64_t span;   // of a chunk
    int64_t k;
    bool sorts; // `heap` then has room for a row twice over
    size_t x;
    size_t keys;
    size_t heap;
    size_t positions;
} OrderPlan;

static Region chunk_region(const OrderPlan *plan, int64_t index, int64_t start) {
    int64_t row = index * plan->height;
    return (Region){
        row,
        start,
        {min_i64(plan->height, plan->rows - row), min_i64(plan->span, plan->length - start)}};
}

// ---- Scans

// From the second chunk on, the element before the chunk carries the total so far.
static void run_scan(const Job *job, Worker *worker, int64_t index) {
    const OrderPlan *plan = job->plan;
    int64_t size = class_size(plan->class);
    void *carry = scratch_at(worker, plan->x);
    Plane x = dense_plane(element_at(carry, 1, size), plan->span);
    for (int64_t start = 0; start < plan->length; start += plan->span) {
        Region region = chunk_region(plan, index, start);
        fused_run(&job->prologue, worker, &region, x);
        int64_t carried = start > 0;
        for (int64_t row = 0; row < region.extent.rows; row++) {
            plain_loops(plan->class)
                ->scan(element_at(x.data, row * plan->span - carried, size),
                       region.extent.columns + carried, job->kernel->attributes.rows.reduction);
        }
        memcpy(carry, element_at(carry, region.extent.columns, size), (size_t)size);
        fused_run(&job->epilogue, worker, &region, x);
    }
}

// The same for rows that lie side by side in memory, which are the columns of a chunk here.
static void run_scan_across(const Job *job, Worker *worker, int64_t index) {
    const OrderPlan *plan = job->plan;
    int64_t size = class_size(plan->class);
    MapFunction function = reduction_function(job->kernel->attributes.rows.reduction);
    Plane totals = dense_plane(scratch_at(worker, plan->x), plan->height);
    for (int64_t start = 0; start < plan->length; start += plan->span) {
        Region chunk = chunk_region(plan, index, start);
        Region region = {chunk.column, chunk.row, {chunk.extent.columns, chunk.extent.rows}};
        Extent line = {1, region.extent.columns};
        Plane out = plane_from(totals, 1, 0, size);
        Plane x = view_region(job, worker, &region, out);
        for (int64_t row = 0; row < region.extent.rows; row++) {
            if (start + row == 0) {
                plane_move(job->isa, size, out, x, line);
            } else {
                plane_apply(job->isa, function, plan->class, plane_from(out, row, 0, size),
                            plane_from(totals, row, 0, size), plane_from(x, row, 0, size), line);
            }
        }
        plane_move(job->isa, size, totals, plane_from(totals, region.extent.rows, 0, size), line);
        fused_run(&job->epilogue, worker, &region, out);
    }
}

// ---- Top-k

static bool is_worse(Candidate a, Candidate b) {
    return a.key < b.key || (a.key == b.key && a.position > b.position);
}

// The heap has its worst candidate first. This puts `candidate` in place of the one at `at`.
static void sift_down(Candidate *heap, int64_t count, int64_t at, Candidate candidate) {
    for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], candidate)) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = candidate;
}

static void offer_to_best(Candidate *best, const uint64_t *keys, int64_t start, int64_t count) {
    uint64_t key = start > 0 ? best->key : keys[0];
    int64_t position = start > 0 ? best->position : 0;
    for (int64_t i = 0; i < count; i++) {
        position += (start + i - position) & -(int64_t)(keys[i] > key); // a branch would often miss
        key = keys[i] > key ? keys[i] : key;
    }
    *best = (Candidate){key, (int32_t)position};
}

// The first k candidates fill the heap from its end, so that it is in order once it is full.
static void offer_to_heap(Candidate *heap, int64_t k, const uint64_t *keys, int64_t start,
                          int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        Candidate candidate = {keys[i], (int32_t)(start + i)};
        if (start + i < k) {
            sift_down(heap, k, k - 1 - (start + i), candidate);
        } else if (candidate.key > heap[0].key) {
            sift_down(heap, k, 0, candidate);
        }
    }
}

static void drain(Candidate *heap, int64_t k, int32_t *positions) {
    for (int64_t last = k - 1; last >= 0; last--) {
        positions[last] = heap[0].position;
        sift_down(heap, last, 0, heap[last]);
    }
}

// One stable pass of a radix sort.
static void sort_by_digit(Candidate *out, const Candidate *in, int64_t count, int shift) {
    int64_t starts[DIGITS + 1] = {0};
    for (int64_t i = 0; i < count; i++) {
        starts[(in[i].key >> shift) % DIGITS + 1]++;
    }
    for (int digit = 1; digit < DIGITS; digit++) {
        starts[digit] += starts[digit - 1];
    }
    for (int64_t i = 0; i < count; i++) {
        out[starts[(in[i].key >> shift) % DIGITS]++] = in[i];
    }
}

// Sorts by the distance from the best key, and skips the digits in which all of those are zero.
static void sort_row(Candidate *row, int64_t count, int64_t k, int32_t *positions) {
    uint64_t best = 0;
    uint64_t used_bits = 0;
    for (int64_t i = 0; i < count; i++) {
        best = row[i].key > best ? row[i].key : best;
    }
    for (int64_t i = 0; i < count; i++) {
        row[i].key = best - row[i].key;
        used_bits |= row[i].key;
    }
    Candidate *halves[] = {row, row + count};
    int sorted = 0;
    for (int shift = 0; shift < (int)sizeof best * CHAR_BIT; shift += DIGIT_BITS) {
        if ((used_bits >> shift) % DIGITS) {
            sort_by_digit(halves[!sorted], halves[sorted], count, shift);
            sorted = !sorted;
        }
    }
    for (int64_t i = 0; i < k; i++) {
        positions[i] = halves[sorted][i].position;
    }
}

static bool wants_least(const Job *job) {
    Reduction reduction = job->kernel->attributes.rows.reduction;
    return reduction == REDUCE_MIN || reduction == REDUCE_ARG_MIN;
}

static void make_keys(const Job *job, const void *x, int64_t count, uint64_t *keys) {
    const OrderPlan *plan = job->plan;
    plain_loops(plan->class)->sort_keys(x, count, keys);
    if (wants_least(job)) {
        bool nan_wins = job->kernel->attributes.rows.reduction == REDUCE_ARG_MIN &&
                        (plan->class == CLASS_F32 || plan->class == CLASS_F64);
        for (int64_t i = 0; i < count; i++) {
            keys[i] = nan_wins && keys[i] == UINT64_MAX ? UINT64_MAX : ~keys[i];
        }
    }
}

// Offers the `count` elements of a row from `start` on, which begin at x.
static void offer(const Job *job, Worker *worker, const void *x, int64_t start, int64_t count) {
    const OrderPlan *plan = job->plan;
    uint64_t *keys = scratch_at(worker, plan->keys);
    Candidate *heap = scratch_at(worker, plan->heap);
    make_keys(job, x, count, keys);
    if (plan->sorts) {
        for (int64_t i = 0; i < count; i++) {
            heap[start + i] = (Candidate){keys[i], (int32_t)(start + i)};
        }
    } else if (plan->k == 1) {
        offer_to_best(heap, keys, start, count);
    } else {
        offer_to_heap(heap, plan->k, keys, start, count);
    }
}

// The same for float32. Once the heap is full, most pieces of a long row have nothing to offer.
static void offer_by_pieces(const Job *job, Worker *worker, float *x, int64_t start,
                            int64_t count) {
    const OrderPlan *plan = job->plan;
    const Candidate *worst = scratch_at(worker, plan->heap);
    float bests[CHUNK_ELEMENTS / PIECE];
    uint64_t keys[CHUNK_ELEMENTS / PIECE];
    int64_t pieces = count / PIECE;
    job->isa->row_folds[wants_least(job) ? MAP_MIN : MAP_MAX](&(Mapping){
        .out = dense_plane(bests, 0), .in = {dense_plane(x, PIECE)}, .extent = {pieces, PIECE}});
    make_keys(job, bests, pieces, keys);
    for (int64_t piece = 0, at = 0; at < count; piece++, at += PIECE) {
        if (piece == pieces || start + at < plan->k || isnan(bests[piece]) ||
            keys[piece] > worst->key) {
            offer(job, worker, x + at, start + at, min_i64(PIECE, count - at));
        }
    }
}

static void run_top_k(const Job *job, Worker *worker, int64_t index) {
    const OrderPlan *plan = job->plan;
    Candidate *heap = scratch_at(worker, plan->heap);
    int32_t *positions = scratch_at(worker, plan->positions);
    Region region = {0};
    for (int64_t start = 0; start < plan->length; start += plan->span) {
        region = chunk_region(plan, index, start);
        int64_t count = region.extent.columns;
        Plane x =
            view_region(job, worker, &region, dense_plane(scratch_at(worker, plan->x), count));
        for (int64_t row = 0; row < region.extent.rows; row++) {
            void *line = plane_from(x, row, 0, class_size(plan->class)).data;
            if (plan->class == CLASS_F32 && !plan->sorts && count > PIECE) {
                offer_by_pieces(job, worker, line, start, count);
            } else {
                offer(job, worker, line, start, count);
            }
            if (start + count == plan->length && plan->sorts) {
                sort_row(heap, plan->length, plan->k, positions + row * plan->k);
            } else if (start + count == plan->length) {
                drain(heap, plan->k, positions + row * plan->k);
            }
        }
    }
    fused_run(&job->epilogue, worker, &(Region){region.row, 0, {region.extent.rows, plan->k}},
              dense_plane(positions, plan->k));
}

// The positions of the extremes of float32 rows, which are the columns of a chunk here.
static void run_extremes_across(const Job *job, Worker *worker, int64_t index) {
    const OrderPlan *plan = job->plan;
    Extremes extremes = {scratch_at(worker, plan->keys), scratch_at(worker, plan->positions), 0,
                         wants_least(job)};
    for (int64_t lane = 0; lane < round_up(plan->height, job->isa->lanes); lane++) {
        extremes.values[lane] = -INFINITY;
        extremes.positions[lane] = 0;
    }
    Region region = {0};
    for (; extremes.rows < plan->length; extremes.rows += plan->span) {
        Region chunk = chunk_region(plan, index, extremes.rows);
        region = (Region){chunk.column, chunk.row, {chunk.extent.columns, chunk.extent.rows}};
        Plane room = dense_plane(scratch_at(worker, plan->x), region.extent.columns);
        job->isa->track_extremes(extremes, view_region(job, worker, &region, room), region.extent);
    }
    fused_run(&job->epilogue, worker, &(Region){0, region.column, {1, region.extent.columns}},
              dense_plane(extremes.positions, region.extent.columns));
}

// ---- Planning

// Sorts the axes in the order of memory. Returns whether enough rows lie side by side.
static bool order_by_memory(const Kernel *kernel, AxisList *kept) {
    View view = leading_view(&kernel->prologue);
    int order[MAX_RANK];
    view_order(&view, order);
    int64_t lanes = 1;
    kept->count = 0;
    for (int at = 0; at < view.shape.rank; at++) {
        if (kernel->attributes.rows.axes & axis_bit(order[at])) {
            lanes = 1;
        } else {
            kept->axes[kept->count++] = order[at];
            lanes *= view.shape.dims[order[at]];
        }
    }
    return lanes >= FEWEST_LANES;
}

// Whether it is better to take many rows at once, a lane for each.
static bool goes_across(const Kernel *kernel, Class class, AxisList *kept) {
    if (kernel->primitive != PRIM_REDUCE || class != CLASS_F32) {
        return kernel->primitive == PRIM_SCAN && order_by_memory(kernel, kept);
    }
    int64_t rows = shape_count(&kernel->epilogue.domain);
    return order_by_memory(kernel, kept) ||
           (rows >= FEWEST_LANES && shape_count(&kernel->prologue.domain) / rows <= SHORT_ROW);
}

static void plan_top_k(Job *job, OrderPlan *plan) {
    plan->k = nest_total(&job->epilogue.columns);
    plan->sorts = plan->length >= FEWEST_TO_SORT && plan->k * SORTED_SHARE >= plan->length;
    plan->keys = job_reserve(job, plan->span, sizeof(uint64_t));
    plan->heap = job_reserve(job, plan->sorts ? 2 * plan->length : plan->k, sizeof(Candidate));
    plan->positions = job_reserve(job, plan->height * plan->k, sizeof(int32_t));
    job->task = run_top_k;
}

bool plan_order(Job *job) {
    const Kernel *kernel = job->kernel;
    AxisList kept = {0};
    AxisList reduced = {0};
    for (int axis = 0; axis < kernel->prologue.domain.rank; axis++) {
        AxisList *list = kernel->attributes.rows.axes & axis_bit(axis) ? &reduced : &kept;
        list->axes[list->count++] = axis;
    }
    Class class = type_class(kernel->prologue.steps[kernel->prologue.step_count - 1].type);
    bool is_across = goes_across(kernel, class, &kept);
    bool scans = kernel->primitive == PRIM_SCAN;
    const AxisList *rows = is_across ? &reduced : &kept;
    const AxisList *columns = is_across ? &kept : &reduced;
    OrderPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !job_compile_over(job, &job->prologue, rows, columns) ||
        !job_compile_over(job, &job->epilogue, rows, columns)) {
        return false;
    }
    plan->class = class;
    plan->rows = nest_total(is_across ? &job->prologue.columns : &job->prologue.rows);
    plan->length = shape_count(&kernel->prologue.domain) / plan->rows;
    int64_t lanes = is_across ? even_piece(plan->rows, scans ? MOST_LANES : EXTREME_LANES, 1) : 1;
    plan->span = min_i64(plan->length, CHUNK_ELEMENTS / lanes);
    plan->height = min_i64(plan->rows, is_across ? lanes : CHUNK_ELEMENTS / plan->span);
    plan->x = job_reserve(job, plan->height * plan->span + lanes, class_size(plan->class));
    if (scans) {
        job->task = is_across ? run_scan_across : run_scan;
    } else if (is_across) {
        plan->keys = job_reserve(job, EXTREME_LANES, sizeof(float));
        plan->positions = job_reserve(job, EXTREME_LANES, sizeof(int32_t));
        job->task = run_extremes_across;
    } else {
        plan_top_k(job, plan);
    }
    job->task_count = ceil_div(plan->rows, plan->height);
    job->work += (double)plan->rows * (double)plan->length * SCALAR_STEPS;
    return true;
}
