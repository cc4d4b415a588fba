// Tree ensembles. A task takes a band of rows through every tree, so that a tree is in the cache
// for all of them.
//
// Which way a row goes cannot be predicted, and each step waits for a load. So many walks advance
// together, a level at a time and without branches, and their waits overlap.
#include <math.h>
#include <string.h>

#include "providers/cpu/kernels/classical.h"

enum {
    WALKS = 256,            // that advance together
    BAND_BYTES = 256 << 10, // of a band's keys and sums, which are to stay in the second cache
    MOST_ROWS = 4096,
    STEPS_PER_WALK = 64 // roughly, for sharing the work among threads
};

typedef struct TreesPlan {
    int64_t rows;
    int64_t height; // of a band
    int64_t columns;
    int64_t targets;
    int64_t trees;
    size_t sums;
} TreesPlan;

// One row on its way down one tree.
typedef struct Walk {
    int32_t link;
    int32_t number; // among those that advance together
} Walk;

typedef struct Batch {
    int count;
    int32_t rows[WALKS];  // by number
    int32_t links[WALKS]; // likewise: a root at first, and in the end a leaf
} Batch;

#define INLINE static inline __attribute__((always_inline))

// `is_wide` is a constant wherever this is inlined, and stands for 64-bit types.
INLINE int64_t integer_at(const void *data, int64_t index, bool is_wide) {
    return is_wide ? ((const int64_t *)data)[index] : ((const int32_t *)data)[index];
}

INLINE void descend(Batch *batch, const void *keys, int64_t columns, const void *branches,
                    bool is_wide) {
    Walk walks[WALKS];
    int count = 0;
    for (int at = 0; at < batch->count; at++) {
        walks[count] = (Walk){batch->links[at], at};
        count += batch->links[at] >= 0;
    }
    while (count > 0) {
        int left = 0;
        for (int at = 0; at < count; at++) {
            Walk walk = walks[at];
            int64_t branch = (int64_t)walk.link * BRANCH_FIELDS;
            int64_t column = integer_at(branches, branch + BRANCH_COLUMN, is_wide);
            int64_t key = integer_at(keys, (batch->rows[walk.number] * columns) + column, is_wide);
            bool is_high = key > integer_at(branches, branch + BRANCH_BOUND, is_wide);
            walk.link = (int32_t)integer_at(branches, branch + BRANCH_LOW + is_high, is_wide);
            batch->links[walk.number] = walk.link;
            walks[left] = walk;
            left += walk.link >= 0;
        }
        count = left;
    }
}

#define COMBINE(Real, sums, index, leaves, at, reduction)                                          \
    do {                                                                                           \
        typedef Real Sum;                                                                          \
        Sum weight;                                                                                \
        Sum *sum = (Sum *)(sums) + (index);                                                        \
        memcpy(&weight, (const Real *)(leaves) + (at), sizeof weight);                             \
        bool is_better = (reduction) == REDUCE_MIN ? weight < *sum : weight > *sum;                \
        *sum = (reduction) == REDUCE_SUM ? *sum + weight : is_better ? weight : *sum;              \
    } while (0)

INLINE void add_leaves(const Batch *batch, const void *leaves, int64_t targets, void *sums,
                       Reduction reduction, bool is_wide) {
    for (int at = 0; at < batch->count; at++) {
        int64_t entry = (-1 - (int64_t)batch->links[at]) * LEAF_FIELDS;
        for (bool is_last = false; !is_last; entry += LEAF_FIELDS) {
            uint64_t target = (uint64_t)integer_at(leaves, entry + LEAF_TARGET, is_wide);
            int64_t index = (batch->rows[at] * targets) + (int64_t)(target / 2);
            is_last = target % 2;
            if (is_wide) {
                COMBINE(double, sums, index, leaves, entry + LEAF_WEIGHT, reduction);
            } else {
                COMBINE(float, sums, index, leaves, entry + LEAF_WEIGHT, reduction);
            }
        }
    }
}

// Each row's weights are combined in the order of the trees, however many rows a run has.
INLINE void run_band(const Job *job, Worker *worker, int64_t index, bool is_wide) {
    const TreesPlan *plan = job->plan;
    Reduction reduction = job->kernel->attributes.trees.reduction;
    Region region = {index * plan->height, 0, {0, plan->targets}};
    region.extent.rows = min_i64(plan->height, plan->rows - region.row);
    const void *keys = element_at(input_start(job, worker, TREES_KEYS), region.row * plan->columns,
                                  is_wide ? sizeof(int64_t) : sizeof(int32_t));
    const void *branches = input_start(job, worker, TREES_BRANCHES);
    const void *roots = input_start(job, worker, TREES_ROOTS);
    const void *leaves = input_start(job, worker, TREES_LEAVES);
    void *sums = scratch_at(worker, plan->sums);
    double identity = reduction == REDUCE_SUM ? 0 : reduction == REDUCE_MIN ? INFINITY : -INFINITY;
    for (int64_t at = 0; at < region.extent.rows * plan->targets; at++) {
        if (is_wide) {
            ((double *)sums)[at] = identity;
        } else {
            ((float *)sums)[at] = (float)identity;
        }
    }
    Batch batch;
    for (int64_t tree = 0, row = 0; tree < plan->trees;) {
        for (batch.count = 0; batch.count < WALKS && tree < plan->trees; batch.count++) {
            batch.rows[batch.count] = (int32_t)row;
            batch.links[batch.count] = (int32_t)integer_at(roots, tree, is_wide);
            row = row + 1 < region.extent.rows ? row + 1 : 0;
            tree += row == 0;
        }
        descend(&batch, keys, plan->columns, branches, is_wide);
        if (reduction == REDUCE_SUM) {
            add_leaves(&batch, leaves, plan->targets, sums, REDUCE_SUM, is_wide);
        } else {
            add_leaves(&batch, leaves, plan->targets, sums, reduction, is_wide);
        }
    }
    fused_run(&job->epilogue, worker, &region, dense_plane(sums, plan->targets));
}

static void run_narrow(const Job *job, Worker *worker, int64_t index) {
    run_band(job, worker, index, false);
}

static void run_wide(const Job *job, Worker *worker, int64_t index) {
    run_band(job, worker, index, true);
}

bool plan_trees(Job *job) {
    const Kernel *kernel = job->kernel;
    TreesPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !job_compile_over(job, &job->epilogue, &(AxisList){1, {0}}, &(AxisList){1, {1}})) {
        return false;
    }
    int64_t size = class_size(type_class(kernel->type));
    plan->rows = kernel->epilogue.domain.dims[0];
    plan->targets = kernel->epilogue.domain.dims[1];
    plan->columns = kernel->inputs[TREES_KEYS].view.shape.dims[1];
    plan->trees = kernel->inputs[TREES_ROOTS].view.shape.dims[0];
    int64_t most = min_i64(BAND_BYTES / ((plan->columns + plan->targets) * size), MOST_ROWS);
    int64_t bands = round_up(ceil_div(plan->rows, max_i64(most, 1)), job->threads);
    plan->height = ceil_div(plan->rows, bands);
    plan->sums = job_reserve(job, plan->height * plan->targets, size);
    job->task = kernel->type == TENON_FLOAT64 ? run_wide : run_narrow;
    job->task_count = ceil_div(plan->rows, plan->height);
    job->work += (double)plan->rows * (double)plan->trees * STEPS_PER_WALK;
    return true;
}
