// The row primitives in which order matters: scan, top-k, and the position of an extreme, which is
// a top-1. A task has several short rows, or one long row that it reads in chunks.
#include <string.h>

#include "providers/cpu/job.h"

enum { CHUNK_ELEMENTS = 4096, SCALAR_STEPS = 8 };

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

// The first k candidates fill the heap from its end, so that it is in order once it is full.
static void offer(Candidate *heap, int64_t k, const uint64_t *keys, int64_t start, int64_t count) {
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

static void make_keys(const Job *job, const void *x, int64_t count, uint64_t *keys) {
    const OrderPlan *plan = job->plan;
    Reduction reduction = job->kernel->attributes.rows.reduction;
    plain_loops(plan->class)->sort_keys(x, count, keys);
    if (reduction == REDUCE_MIN || reduction == REDUCE_ARG_MIN) {
        bool nan_wins =
            reduction == REDUCE_ARG_MIN && (plan->class == CLASS_F32 || plan->class == CLASS_F64);
        for (int64_t i = 0; i < count; i++) {
            keys[i] = nan_wins && keys[i] == UINT64_MAX ? UINT64_MAX : ~keys[i];
        }
    }
}

static void run_top_k(const Job *job, Worker *worker, int64_t index) {
    const OrderPlan *plan = job->plan;
    void *x = scratch_at(worker, plan->x);
    uint64_t *keys = scratch_at(worker, plan->keys);
    Candidate *heap = scratch_at(worker, plan->heap);
    int32_t *positions = scratch_at(worker, plan->positions);
    Region region = {0};
    for (int64_t start = 0; start < plan->length; start += plan->span) {
        region = chunk_region(plan, index, start);
        int64_t count = region.extent.columns;
        fused_run(&job->prologue, worker, &region, dense_plane(x, count));
        make_keys(job, x, region.extent.rows * count, keys);
        for (int64_t row = 0; row < region.extent.rows; row++) {
            offer(heap, plan->k, keys + row * count, start, count);
            if (start + count == plan->length) {
                drain(heap, plan->k, positions + row * plan->k);
            }
        }
    }
    fused_run(&job->epilogue, worker, &(Region){region.row, 0, {region.extent.rows, plan->k}},
              dense_plane(positions, plan->k));
}

bool plan_order(Job *job) {
    const Kernel *kernel = job->kernel;
    AxisList kept = {0};
    AxisList reduced = {0};
    for (int axis = 0; axis < kernel->prologue.domain.rank; axis++) {
        AxisList *list = kernel->attributes.rows.axes & axis_bit(axis) ? &reduced : &kept;
        list->axes[list->count++] = axis;
    }
    OrderPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !job_compile_over(job, &job->prologue, &kept, &reduced) ||
        !job_compile_over(job, &job->epilogue, &kept, &reduced)) {
        return false;
    }
    plan->class = type_class(kernel->prologue.steps[kernel->prologue.step_count - 1].type);
    plan->rows = nest_total(&job->prologue.rows);
    plan->length = nest_total(&job->prologue.columns);
    plan->k = nest_total(&job->epilogue.columns);
    plan->span = min_i64(plan->length, CHUNK_ELEMENTS);
    plan->height = min_i64(plan->rows, CHUNK_ELEMENTS / plan->span);
    plan->x = job_reserve(job, plan->height * plan->span + 1, class_size(plan->class));
    if (kernel->primitive != PRIM_SCAN) {
        plan->keys = job_reserve(job, plan->height * plan->span, sizeof(uint64_t));
        plan->heap = job_reserve(job, plan->k, sizeof(Candidate));
        plan->positions = job_reserve(job, plan->height * plan->k, sizeof(int32_t));
    }
    job->task = kernel->primitive == PRIM_SCAN ? run_scan : run_top_k;
    job->task_count = ceil_div(plan->rows, plan->height);
    job->work += (double)plan->rows * (double)plan->length * SCALAR_STEPS;
    return true;
}
