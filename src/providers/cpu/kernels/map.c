// Kernels with no anchor: an expression over the whole output.
#include "providers/cpu/job.h"

// A transposing task is narrow, so that the lines that it has begun to read stay in the cache.
enum { TASK_ELEMENTS = 16384, TASKS_PER_THREAD = 2, TRANSPOSED_COLUMNS = 32, SHARED_COLUMNS = 256 };

typedef struct MapPlan {
    Extent whole;
    Extent block;
    int64_t across; // blocks
} MapPlan;

static void run_map(const Job *job, Worker *worker, int64_t index) {
    const MapPlan *plan = job->plan;
    Region region = {.row = index / plan->across * plan->block.rows,
                     .column = index % plan->across * plan->block.columns};
    region.extent = (Extent){min_i64(plan->block.rows, plan->whole.rows - region.row),
                             min_i64(plan->block.columns, plan->whole.columns - region.column)};
    fused_run(&job->epilogue, worker, &region, (Plane){0});
}

// Whether a take has the same offsets in every row, so that it pays to give a block several rows.
static bool shares_offsets(const FusedExpression *fused) {
    for (int at = 0; at < fused->instruction_count; at++) {
        const Instruction *take = &fused->instructions[at];
        if (take->opcode == OPCODE_TAKE && take->varies_by_row) {
            const Instruction *offsets = &fused->instructions[take->arguments[0]];
            if (offsets->varies_by_column && !offsets->varies_by_row) {
                return true;
            }
        }
    }
    return false;
}

bool plan_map(Job *job) {
    MapPlan *plan = job_new_plan(job, sizeof *plan);
    bool transposes = false;
    if (!plan || !fused_arrange_freely(&job->epilogue, job->arena, &transposes) ||
        !job_compile(job, &job->epilogue)) {
        return false;
    }
    plan->whole = (Extent){nest_total(&job->epilogue.rows), nest_total(&job->epilogue.columns)};
    int64_t share = plan->whole.rows * plan->whole.columns / job->threads / TASKS_PER_THREAD;
    int64_t elements = min_i64(round_up(share + 1, BLOCK_ELEMENTS), TASK_ELEMENTS);
    // A transposing task of bytes is wider, to fill the cache lines that it writes.
    int64_t narrow = TRANSPOSED_COLUMNS * (type_bits(job->kernel->output.type) <= 8 ? 2 : 1);
    plan->block.columns = min_i64(plan->whole.columns, transposes ? narrow : elements);
    if (shares_offsets(&job->epilogue)) {
        int64_t most = max_i64(SHARED_COLUMNS, elements / plan->whole.rows);
        plan->block.columns =
            min_i64(plan->block.columns, even_piece(plan->whole.columns, most, job->isa->lanes));
    }
    plan->block.rows = elements / plan->block.columns;
    plan->across = ceil_div(plan->whole.columns, plan->block.columns);
    job->name = job->epilogue.is_copy ? "copy" : "map";
    job->task = run_map;
    job->task_count = ceil_div(plan->whole.rows, plan->block.rows) * plan->across;
    return true;
}
