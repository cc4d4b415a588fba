// A kernel, compiled: a number of independent tasks, and what they need to know.
#ifndef TENON_PROVIDERS_CPU_JOB_H
#define TENON_PROVIDERS_CPU_JOB_H

#include "backend/provider.h"
#include "ir/quantisation.h"
#include "providers/cpu/interp/expression.h"

typedef struct Job Job;
typedef void (*Task)(const Job *job, Worker *worker, int64_t index);

struct Job {
    const Kernel *kernel;
    const Isa *isa;
    Arena *arena; // the program's
    int threads;
    const char *name;
    Task task;
    int64_t task_count;
    void (*conclude)(const Job *job, Worker *worker); // after the tasks; may be NULL
    Task second_task; // runs for each index again after `conclude`; may be NULL
    int64_t results;
    double work;          // in all, in simple steps on one element
    size_t scratch_bytes; // for each worker
    FusedExpression prologue;
    FusedExpression epilogue;
    void *plan; // what the primitive's planner has worked out
};

// Less work than this is done sooner by one thread than it is handed to another.
#define SHARED_WORK 4e4
#define MULTIPLY_WORK 0.125 // of one multiply-add in a micro-kernel

// Each fills in a job that has its kernel, and returns false when memory runs out.
bool plan_map(Job *job);
bool plan_rows(Job *job);  // sums and the like, softmax and normalise
bool plan_order(Job *job); // scan, top-k and the positions of extremes
bool plan_scatter(Job *job);
bool plan_matmul(Job *job);    // grouped ones too
bool plan_int8_gemm(Job *job); // matmul and convolution
bool plan_window(Job *job);    // convolution and pooling
bool plan_planar(Job *job);    // the same, where planar_suits says so
bool plan_winograd(Job *job);
bool plan_attention(Job *job);
bool plan_recurrence(Job *job);
bool plan_suppress(Job *job);

bool planar_suits(const Job *job);
bool has_few_outputs(const Isa *isa, const Node *conv); // in a group, so that plan_planar may suit

// Kernels for common cases, which plan_window and plan_rows choose where they suit.
bool depthwise_suits(const Job *job);
bool plan_depthwise(Job *job);
bool image_norm_suits(const Job *job);
bool plan_image_norm(Job *job);
bool samples_suit(const Job *job);
bool plan_samples(Job *job);

Value pack_matmul(const Isa *isa, const Node *node);
Value pack_conv(const Isa *isa, const Node *node);
Value pack_winograd(const Isa *isa, const Node *node, int largest_tile); // NULL if it would not pay

// Input 1 of a quantised GEMM is the weights' integers, as bytes [panel, K / 4, column, 4]. The
// parameters of block-quantised weights are as in QuantisedPanels. Those of an int8 GEMM are int32
// [panel, 1, COLUMN_FACTS, column], and the input's zero point follows them. COLUMN_SCALE has the
// bits of a float32, and is 1 if the result is int32.
enum { INPUT_PARAMETERS = 2, INPUT_ZERO_POINT };
enum { COLUMN_SUM, COLUMN_ZERO_POINT, COLUMN_LARGEST, COLUMN_SCALE, COLUMN_FACTS };
Packing pack_int8(const Isa *isa, const Node *node, const Int8Gemm *gemm);
Packing pack_block_quantised(const Isa *isa, const Node *node, const BlockWeights *weights);
Packing pack_recurrence(const Isa *isa, const Node *node, bool has_int8_dot);

// ---- For the planners

// Zeroed memory that becomes the job's plan.
void *job_new_plan(Job *job, size_t bytes);

// The offset of room in each worker's scratch.
size_t job_reserve(Job *job, int64_t count, int64_t size);

// The offsets of evenly spaced rows, as GemmBlock.rows wants them.
int64_t *job_list_rows(Job *job, int64_t count, int64_t stride);

// These compile the job's prologue or epilogue. job_compile needs its loop nests made already, and
// job_compile_over makes them from the two lists of axes.
bool job_compile(Job *job, FusedExpression *fused);
bool job_compile_over(Job *job, FusedExpression *fused, const AxisList *rows,
                      const AxisList *columns);

// Compiles a window's epilogue with positions as rows and channels as columns, and finds its Chain.
bool job_compile_image(Job *job);

// The size of even pieces, a multiple of `step`, as few as `limit` allows.
static inline int64_t even_piece(int64_t total, int64_t limit, int64_t step) {
    int64_t steps = ceil_div(total, step);
    return ceil_div(steps, ceil_div(steps, max_i64(limit / step, 1))) * step;
}

// ---- For the tasks

static inline void *scratch_at(const Worker *worker, size_t offset) {
    return worker->scratch + offset;
}

// An input's first element, in a type of whole bytes.
void *input_start(const Job *job, const Worker *worker, int input);

// A region of the prologue, not to be written to: where it lies in memory, or else in `room`.
Plane view_region(const Job *job, Worker *worker, const Region *region, Plane room);

// The last two axes of an operand, `offset` elements after its start.
Elements operand_matrix(const Worker *worker, const Operand *operand, int64_t offset);

// ---- What the GEMMs share (kernels/gemm.c)

// Cuts a batch of result matrices into blocks, one for each task. Rows are numbered through the
// whole batch.
typedef struct Grid {
    Extent whole;
    Extent block;
    int64_t down; // blocks
    int64_t across;
    int64_t count; // in all results
} Grid;

// What it costs a block to get its `b`, counted in rows of work: if `b` is packed already, and if
// not.
enum { FETCHING_ROWS = 4, PACKING_ROWS = 24 };

typedef struct Cutting {
    Extent limit; // of a block
    int64_t row_step;
    int64_t extra_rows;
} Cutting;

Grid grid_cut(const Job *job, int64_t results, Extent whole, Cutting cutting);
Region grid_region(const Grid *grid, int64_t index);

// The first column of the next task, which the same thread is likely to run, for prefetching. -1 if
// that task has the same columns, or there is none.
int64_t grid_next_column(const Grid *grid, int64_t index);

// Rearranges [groups, columns, k, taps] into panels: [groups, panel, tap, k, column].
Value pack_panels(const Isa *isa, Value weights);

// Loads the rows of `in` that a nest numbers from `first` on.
void load_rows(const Isa *isa, Plane out, Elements in, const Nest *rows, int64_t first,
               Extent extent);

// Copies a block of k rows into panels, which hold `extent.rows` each.
void load_panels(const Isa *isa, void *panels, Elements in, Extent extent);

// Runs one block of K, and keeps the partial results in `sums`. After the last block it takes the
// result through the epilogue.
void gemm_run(const Job *job, Worker *worker, GemmBlock *gemm, const Region *region, Plane sums,
              bool is_first, bool is_last);

#endif
